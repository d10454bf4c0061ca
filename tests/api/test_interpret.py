import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hornbeam as xgb
from hornbeam import interpret

MODELS = {
    "binary": {"objective": "binary:logistic", "max_depth": 8},
    "lossguide": {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 60},
    "classes": {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "subsample": 0.7},
    "vectors": {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
    "dropout": {"booster": "dart", "rate_drop": 0.5},
    "pruned": {"tree_method": "exact", "gamma": 2},
}
OPTIONS = {
    "exact": {"pred_contribs": True},
    "approximate": {"pred_contribs": True, "approx_contribs": True},
    "interactions": {"pred_interactions": True},
}


@pytest.fixture(scope="module")
def flats():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 4)), columns=["area", "age", "floor", "noise"])
    town = rng.integers(-1, 6, 600)
    frame["town"] = pd.Categorical.from_codes(town, ["Ayr", "Bath", "Cork", "Derby", "Ely", "Fife"])
    price = frame["area"] * frame["age"] + town % 3 + frame["floor"] + rng.normal(size=600) / 4
    frame.loc[rng.random(600) < 0.2, "age"] = np.nan
    return frame, price.to_numpy()


def fit(library, flats, name, rounds=6):
    (frame, price), params = flats, MODELS[name]
    frame = frame.drop(columns="town") if name == "pruned" else frame
    label = np.digitize(price, [0, 1.5]) if "num_class" in params else price > 1 if name == "binary" else price
    return library.train(
        {**params, "nthread": 1}, library.DMatrix(frame, label, enable_categorical=True), rounds
    ), frame


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("name", MODELS)
def test_values_and_shapes_equal_xgboosts(xgboost, flats, name, kind):
    theirs, frame = fit(xgboost, flats, name)
    ours, frame = xgb.Booster(model_file=theirs.save_raw()), frame[:100]
    margin = np.random.default_rng(0).normal(size=(100, 3) if "num_class" in MODELS[name] else 100)
    if (name, kind) == ("vectors", "approximate"):  # XGBoost has none
        totals = ours.predict(xgb.DMatrix(frame), **OPTIONS[kind]).sum(axis=2)
        np.testing.assert_allclose(totals, theirs.inplace_predict(frame, predict_type="margin"), atol=1e-5)
        return
    for base_margin, more in ((None, {}), (margin, {"strict_shape": True, "iteration_range": (0, 4)})):
        expected = theirs.predict(xgboost.DMatrix(frame, base_margin=base_margin), **OPTIONS[kind], **more)
        values = ours.predict(xgb.DMatrix(frame, base_margin=base_margin), **OPTIONS[kind], **more)
        np.testing.assert_allclose(values, expected, atol=1e-5, strict=True)


def test_shap_values_of_xgboosts_models_equal_its_own(xgboost, flats):
    from xgboost.interpret import shap_values

    frame, price = flats
    plain = frame.drop(columns="town").fillna(-999)
    stopped = xgboost.XGBRegressor(missing=-999, early_stopping_rounds=3, learning_rate=1, n_jobs=1)
    stopped.fit(plain[:400], price[:400], eval_set=[(plain[400:], price[400:])], verbose=False)
    beyond_best = {"iteration_range": (0, stopped.best_iteration + 3)}
    classes = xgboost.XGBClassifier(n_estimators=3, n_jobs=1).fit(plain, np.digitize(price, [0, 1.5])).get_booster()
    for model, options in ((classes, {}), (stopped, {}), (stopped, beyond_best)):
        expected = shap_values(model, plain, **options)
        for ours, theirs in zip(interpret.shap_values(model, plain, **options), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


def test_every_form_of_input_gives_the_same_values(flats):
    X, price = flats[0].drop(columns="town").to_numpy().clip(min=0), flats[1]
    booster = xgb.train({}, xgb.DMatrix(X, price), 5)
    values, bias = interpret.shap_values(booster, X)
    np.testing.assert_allclose(values.sum(axis=1) + bias, booster.inplace_predict(X), atol=1e-5)
    for data, missing in ((xgb.DMatrix(X), None), (sparse.csr_array(X), None), (np.nan_to_num(X, nan=-1), -1)):
        np.testing.assert_array_equal(interpret.shap_values(booster, data, missing=missing)[0], values)


def test_values_follow_the_models_columns_and_a_targets_offset(flats):
    frame, price = flats
    booster = xgb.train({}, xgb.DMatrix(frame, price + 1e9), 5)
    values, bias = interpret.shap_values(booster, frame[frame.columns[::-1]])
    np.testing.assert_array_equal(values, interpret.shap_values(booster, frame)[0])
    np.testing.assert_allclose(values.sum(axis=1) + bias, booster.inplace_predict(frame), atol=1e-5, rtol=0)


def test_what_cannot_be_answered_is_refused(flats, monkeypatch):
    booster, frame = fit(xgb, flats, "binary")
    with pytest.raises(ValueError, match="no approximate interactions"):
        booster.predict(xgb.DMatrix(frame), pred_interactions=True, approx_contribs=True)
    with pytest.raises(ValueError, match="X_background"):
        interpret.shap_values(booster, frame, X_background=frame)
    with pytest.raises(ValueError, match="its own missing"):
        interpret.shap_values(booster, xgb.DMatrix(frame), missing=0)
    with pytest.raises(ValueError, match="6 rounds"):
        interpret.shap_values(booster, frame, iteration_range=(0, 7))
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match="pip install shap"):
        interpret.explanation(booster, frame)


@pytest.fixture
def shap():
    pytest.importorskip("matplotlib").use("Agg")
    return pytest.importorskip("shap")


def words_of(plot, *arguments, **options):
    """The text on the axes of one of shap's plots."""
    from matplotlib import pyplot as plt

    plot(*arguments, show=False, **options)
    figure = plt.gcf()
    figure.canvas.draw()
    texts = [text for axes in figure.axes for text in (*axes.get_xticklabels(), *axes.get_yticklabels(), *axes.texts)]
    plt.close("all")
    return " ".join(text.get_text() for text in texts)


def test_shaps_plots_show_names_and_labels(shap, flats):
    booster, frame = fit(xgb, flats, "binary")
    explained = interpret.explanation(booster, frame)
    row = int(np.flatnonzero(frame["town"] == "Cork")[0])
    assert "Cork = town" in words_of(shap.plots.waterfall, explained[row])
    assert "town = Cork" in words_of(shap.plots.force, explained[row], matplotlib=True, contribution_threshold=0)
    assert {"Ayr", "Ely"} <= set(words_of(shap.plots.scatter, explained[:, "town"], color=explained).split())
    assert "Derby" in words_of(shap.plots.scatter, explained[:, "area"], color=explained[:, "town"])
    for plot in (shap.plots.beeswarm, shap.plots.bar, shap.plots.violin, shap.plots.heatmap):
        assert set(frame) <= set(words_of(plot, explained[:50]).split())


def test_an_explanation_of_classes_is_laid_out_as_shaps_own(shap, xgboost, flats):
    X, classes = flats[0].drop(columns="town"), np.digitize(flats[1], [0, 1.5])
    model = xgboost.XGBClassifier(n_estimators=4, n_jobs=1).fit(X, classes)
    ours, theirs = interpret.explanation(model, X), shap.TreeExplainer(model)(X)
    for part in ("values", "base_values", "data"):
        np.testing.assert_allclose(getattr(ours, part), getattr(theirs, part), atol=1e-5)
    assert ours.feature_names == theirs.feature_names
    assert "area" in words_of(shap.plots.waterfall, ours[0, :, 2])


def test_an_explanation_of_a_sparse_matrix_holds_its_values(shap, flats):
    X = flats[0].drop(columns="town").to_numpy().clip(min=0)
    booster = xgb.train({}, xgb.DMatrix(X, flats[1]), 2)
    explained = interpret.explanation(booster, sparse.csr_array(np.nan_to_num(X, nan=-1)), missing=-1)
    np.testing.assert_array_equal(explained.data, X)
    assert explained.feature_names == ["f0", "f1", "f2", "f3"]
