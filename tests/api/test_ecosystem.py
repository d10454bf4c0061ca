"""Models in and out of XGBoost, and the recipes of docs/ecosystem.md."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as xgb
from hornbeam.interop import as_booster, without_labels
from tests.docs.pages import blocks_of
from tests.model.derived_models import as_numbers, flats, with_derived_features
from tests.model.display.models import table, trained

FRAME, Y = table()
CODES, TREELITE = (block.code for block in blocks_of("docs/ecosystem.md")[:2])
TASKS = {
    "regression": ({}, Y),
    "binary": ({"objective": "binary:logistic"}, Y > 5),
    "classes": ({"objective": "multi:softprob", "num_class": 3}, np.digitize(Y, [3, 6])),
    "fractions": ({"objective": "reg:logistic"}, Y > 5),
    "targets": ({}, np.c_[Y, -Y]),
}


def fitted(task, frame=FRAME):
    params, labels = TASKS[task]
    return xgb.train(params, xgb.DMatrix(frame, labels), 5)


@pytest.mark.parametrize("task", TASKS)
def test_a_model_goes_to_xgboost_and_back(xgboost, task):
    ours = fitted(task)
    theirs = ours.to_xgboost()
    assert type(theirs) is xgboost.Booster
    np.testing.assert_allclose(theirs.inplace_predict(FRAME), ours.inplace_predict(FRAME), atol=2e-6)
    assert as_booster(theirs).save_raw() == ours.save_raw()


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (lambda: xgb.DMatrix(pd.DataFrame({"id": 10**12 + FRAME.rooms}), Y), "float64 .'id'."),
        (lambda: xgb.DMatrix(FRAME, Y + 1e9), "far from zero"),
        (lambda: xgb.DMatrix(FRAME, Y, missing=-999), "missing=-999"),
    ],
)
def test_a_model_that_xgboost_would_score_differently_is_refused(matrix, cause):
    with pytest.raises(ValueError, match=cause):
        xgb.train({}, matrix(), 2).to_xgboost()


def test_an_xgboost_too_old_for_labels_is_refused(xgboost, monkeypatch):
    monkeypatch.setattr(xgboost, "__version__", "3.0.5")
    with pytest.raises(ValueError, match=r"3\.1 or later"):
        trained().to_xgboost()


def test_an_estimator_predicts_the_same_on_every_route(xgboost):
    rows = FRAME.fillna({"size": -999})
    model = xgboost.XGBRegressor(missing=-999, early_stopping_rounds=3, learning_rate=1)
    model.fit(rows[:60], Y[:60], eval_set=[(rows[60:], Y[60:])], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    loaded = trained()
    loaded.load_model(model)
    for booster in (as_booster(model), xgb.Booster(model_file=model), loaded):
        np.testing.assert_allclose(booster.inplace_predict(rows), model.predict(rows), atol=1e-5)
        assert booster.best_iteration == model.best_iteration


def test_training_goes_on_from_xgboosts_booster(xgboost):
    theirs = xgboost.train({}, xgboost.DMatrix(FRAME, Y), 2)
    ours = xgb.train({}, xgb.DMatrix(FRAME, Y), 3, xgb_model=theirs)
    assert (ours.get_dump()[:2], ours.num_boosted_rounds()) == (theirs.get_dump(), 5)


def test_any_object_with_a_booster_is_taken_and_left_unchanged():
    booster = trained()
    holder = type("Holder", (), {"get_booster": lambda self: booster})()
    assert as_booster(holder) is as_booster(booster) is booster
    assert xgb.train({}, xgb.DMatrix(FRAME, Y), 1, xgb_model=holder).num_boosted_rounds() == 4
    assert booster.num_boosted_rounds() == 3


@pytest.mark.parametrize(("model", "found"), [({}, "found dict"), (3, "found int"), (xgb.Booster, "the class Booster")])
def test_other_objects_are_not_models(model, found):
    with pytest.raises(ValueError, match=found):
        xgb.Booster(model_file=model)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a recipe for rows with an unknown label, and compares it with the model that has labels."""
    monkeypatch.chdir(tmp_path)

    def run(recipe, task):
        training = FRAME.assign(town=FRAME.town.mask(FRAME.index % 9 == 0))
        booster, frame = fitted(task, training), FRAME.assign(town=FRAME.town.cat.rename_categories({"Rye": "Wick"}))
        names = {"booster": booster, "frame": frame}
        exec(CODES + recipe, names)
        wanted = booster.inplace_predict(frame)
        np.testing.assert_allclose(names["predictions"].reshape(wanted.shape), wanted, atol=1e-5)

    return run


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("ending", ["json", "ubj"])
def test_treelite_predicts_the_same(follow, task, ending):
    follow(TREELITE.replace("model.json", f"model.{ending}"), task)


@pytest.mark.parametrize("is_frame", [True, False])
def test_xgboost_refuses_the_columns_alone_and_matches_on_all_features(xgboost, is_frame, tmp_path):
    rows = flats()[0] if is_frame else as_numbers(flats()[0])
    with_derived_features(rows).save_model(tmp_path / "model.json")
    ours = xgb.AutoRegressor().load_model(tmp_path / "model.json")
    with pytest.raises(ValueError, match="cannot compute the model's derived features"):
        ours.get_booster().to_xgboost()
    theirs = xgboost.Booster(model_file=tmp_path / "model.json")
    with pytest.raises(ValueError, match=r"feature[ _]names"):
        theirs.predict(xgboost.DMatrix(rows))
    with pytest.raises(ValueError, match="mismatch"):
        theirs.inplace_predict(rows)
    np.testing.assert_allclose(theirs.inplace_predict(ours.features(rows)), ours.predict(rows), atol=1e-5)


def test_the_recipe_for_treelite_needs_the_derived_features(tmp_path, monkeypatch):
    """treelite itself would take them for missing."""
    monkeypatch.chdir(tmp_path)
    frame = flats()[0]
    model = xgb.AutoRegressor().load_model(with_derived_features())
    with pytest.raises(KeyError, match="price / area"):
        exec(CODES, {"booster": model, "frame": frame})
    names = {"booster": model, "frame": model.features(frame).to_pandas()}
    exec(CODES + TREELITE, names)
    np.testing.assert_allclose(names["predictions"].ravel(), model.predict(frame), atol=1e-5)
    np.testing.assert_array_equal(without_labels(model)[0].inplace_predict(names["rows"]), model.predict(frame))


@pytest.mark.parametrize("ending", ["json", "ubj"])
def test_treelite_refuses_the_file_of_a_model_with_derived_features(tmp_path, ending):
    treelite = pytest.importorskip("treelite")
    with_derived_features(as_numbers(flats()[0])).save_model(tmp_path / f"model.{ending}")
    with pytest.raises(treelite.TreeliteError):
        treelite.frontend.load_xgboost_model(tmp_path / f"model.{ending}")
