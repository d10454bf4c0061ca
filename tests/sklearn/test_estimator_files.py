"""Estimators saved, loaded, and exchanged with XGBoost's."""

import numpy as np
import pytest

import hornbeam as xgb

RANDOM = np.random.default_rng(0)
X = np.where(RANDOM.random((400, 2)) < 0.2, -999, RANDOM.normal(size=(400, 2)))
Y = np.where(X == -999, 1, X) @ [2, 1] + RANDOM.normal(size=400)
THIRDS = np.digitize(Y, [-1, 1])
CASES = {
    "regression": ("XGBRegressor", Y, {}),
    "binary": ("XGBClassifier", (Y > 0).astype(int), {}),
    "classes": ("XGBClassifier", THIRDS, {}),
    "labels": ("XGBClassifier", np.c_[Y > 0, Y > 1, Y < 2].astype(int), {}),
    "forest": ("XGBRFRegressor", Y, {}),
    "ranking": ("XGBRanker", THIRDS, {"group": [20] * 20}),
}
pytestmark = pytest.mark.filterwarnings("ignore:.XGBRF.*deprecated")


def assert_same(first, second):
    for method in ("predict", "predict_proba") if hasattr(first, "predict_proba") else ("predict",):
        np.testing.assert_allclose(getattr(first, method)(X), getattr(second, method)(X), atol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_models_pass_both_ways(xgboost, tmp_path, case):
    name, y, arguments = CASES[case]
    for writer, reader in ((xgb, xgboost), (xgboost, xgb)):
        written, read = getattr(writer, name)(n_estimators=4, missing=-999), getattr(reader, name)(missing=-999)
        written.fit(X, y, **arguments).save_model(tmp_path / "model.json")
        read.load_model(tmp_path / "model.json")
        assert_same(written, read)
    assert read.n_estimators == (4 if case == "forest" else None)
    exported = read.to_xgboost()
    assert type(exported) is type(written)
    assert_same(exported, written)


def test_a_model_that_xgboost_stopped_early_predicts_with_its_best_rounds(xgboost, tmp_path):
    theirs, ours = xgboost.XGBRegressor(early_stopping_rounds=3), xgb.XGBRegressor()
    theirs.fit(X[:99], Y[:99], eval_set=[(X[99:], Y[99:])], verbose=False).save_model(tmp_path / "model.ubj")
    ours.load_model(tmp_path / "model.ubj")
    assert ours.best_iteration == theirs.best_iteration < ours.get_booster().num_boosted_rounds() - 1
    assert_same(ours, theirs)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, rtol=1e-5)


@pytest.mark.parametrize(
    "classes",
    [["é", "b\\u", "c"], np.array(["x", "y", "z"], object), [-1, 4, 2**60], np.arange(3).astype("datetime64[D]")],
)
def test_labels_and_parameters_survive_a_file(tmp_path, classes):
    params = {"n_estimators": 4, "missing": -999, "max_depth": 2, "random_state": 3, "validation_fraction": 0.2}
    y = np.asarray(classes)[THIRDS]
    model, loaded = xgb.XGBClassifier(eta=0.5, **params).fit(X, y), xgb.XGBClassifier()
    model.save_model(tmp_path / "model.ubj")
    loaded.load_model(tmp_path / "model.ubj")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    assert (params | {"learning_rate": 0.5}).items() <= loaded.get_params().items()
    np.testing.assert_array_equal(loaded.fit(X, y).predict_proba(X), model.predict_proba(X))


def test_another_kind_of_estimator_is_not_loaded(tmp_path):
    xgb.XGBRegressor(n_estimators=1).fit(X, Y).save_model(tmp_path / "model.json")
    with pytest.raises(TypeError, match="is a regressor"):
        xgb.XGBClassifier().load_model(tmp_path / "model.json")


def test_labels_that_xgboost_would_lose_are_not_exported():
    with pytest.raises(ValueError, match=r"0, 1, \.\.\. for the labels \[1, 2, 3\]"):
        xgb.XGBClassifier(n_estimators=1).fit(X, THIRDS + 1).to_xgboost()


def test_a_booster_can_be_put_in():
    model = xgb.XGBClassifier()
    model._Booster = booster = xgb.train({"num_class": 3}, xgb.DMatrix(X, THIRDS), 2)
    assert model.get_booster() is booster
    np.testing.assert_array_equal(model.predict(X), booster.inplace_predict(X))


def test_an_estimator_keeps_the_parameters_it_was_given_until_it_has_a_model(tmp_path):
    first = xgb.XGBRegressor(n_estimators=3, eta=0.5, max_depth=2, objective="reg:pseudohubererror").fit(X, Y)
    first.save_model(path := tmp_path / "model.json")
    model = xgb.XGBRegressor(n_estimators=4, eta=0.1, objective="reg:absoluteerror")
    model.load_model(path)
    expected = xgb.train({"eta": 0.1}, xgb.DMatrix(X, Y), 4, xgb_model=path)
    np.testing.assert_array_equal(model.fit(X, Y, xgb_model=path).predict(X), expected.inplace_predict(X))
    model.load_model(path)
    np.testing.assert_array_equal(model.fit(X, Y).predict(X), first.predict(X))


def test_a_forest_keeps_its_own_size_and_takes_the_rest(tmp_path):
    class Wrapped(xgb.XGBRFRegressor):
        def __init__(self, *, subsample=None, **kwargs):
            super().__init__(**kwargs)

    xgb.XGBRFRegressor(n_estimators=3, subsample=0.5).fit(X, Y).save_model(tmp_path / "model.json")
    model = Wrapped(n_estimators=7)
    model.load_model(tmp_path / "model.json")
    assert (model.n_estimators, model.subsample) == (7, 0.5)


def test_a_checkpoint_has_the_classifiers_labels(tmp_path):
    saver, resumed = xgb.callback.TrainingCheckPoint(tmp_path, interval=2), xgb.XGBClassifier()
    xgb.XGBClassifier(n_estimators=5, callbacks=[saver]).fit(X, THIRDS + 1)
    resumed.load_model(saver.latest())
    assert set(resumed.predict(X)) == {1, 2, 3}


def test_set_params_reaches_the_booster_but_leaves_the_meaning_of_its_trees():
    rows = np.random.default_rng(0).normal(size=(50, 2))
    model = xgb.XGBRegressor(n_estimators=2).fit(rows, np.exp(rows[:, 0]))
    before = model.predict(rows)
    model.set_params(max_depth=3, eta=0.5, eval_metric=["mae", len], objective="count:poisson", base_score=9.0)
    assert model.get_booster()._values.items() >= {"max_depth": 3, "learning_rate": 0.5, "eval_metric": ["mae"]}.items()
    np.testing.assert_array_equal(model.predict(rows), before)
    model.set_params(max_depth=-1)
    with pytest.raises(ValueError, match="max_depth"):
        model.fit(rows, np.exp(rows[:, 0]))
