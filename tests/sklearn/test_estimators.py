"""Fitting and predicting through the estimators."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, mean_absolute_error, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hornbeam as xgb
from hornbeam import XGBClassifier, XGBRegressor, XGBRFClassifier, XGBRFRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 2))
Y = 2 * X[:, 0] + X[:, 1]
NOISY = Y + RANDOM.normal(size=400)
HITS, THIRDS = (Y > 0).astype(int), np.digitize(Y, [-1, 1])
WEIGHTS = RANDOM.integers(0, 4, 400)
FRAME = pd.DataFrame({"a": X[:, 0], "b[0]": X[:, 1], "town": RANDOM.choice(["Ayr", "Rye"], 400)})


def test_importing_hornbeam_leaves_scikit_learn_until_it_is_wanted():
    script = """
import sys, hornbeam
assert "sklearn" not in sys.modules and "XGBRanker" in dir(hornbeam)
sys.modules["sklearn"] = None
hornbeam.XGBClassifier
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert "pip install scikit-learn" in result.stderr
    assert xgb.sklearn.XGBClassifier is XGBClassifier


@pytest.mark.parametrize("name", xgb.sklearn.__all__)
def test_parameters_and_defaults_are_xgboosts(xgboost, name, recwarn):
    ours, theirs = (getattr(library, name)() for library in (xgb, xgboost))
    assert ours.get_params() == theirs.get_params() | {"validation_fraction": None}
    assert repr(ours) == f"{name}()"
    assert inspect.signature(theirs.fit).parameters.keys() <= inspect.signature(ours.fit).parameters.keys()


@pytest.mark.parametrize(("name", "y"), [("XGBRegressor", Y), ("XGBClassifier", HITS)])
def test_results_are_xgboosts(xgboost, name, y):
    rows = np.round(X, 1)
    ours, theirs = (
        getattr(library, name)(n_estimators=4, max_depth=2).fit(rows, y, eval_set=[(rows, y)], verbose=False)
        for library in (xgb, xgboost)
    )
    for result in (lambda m: m.predict(rows), lambda m: m.apply(rows), lambda m: m.feature_importances_):
        np.testing.assert_allclose(result(ours), result(theirs), atol=1e-5, strict=True)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)
    for metric, history in theirs.evals_result()["validation_0"].items():
        np.testing.assert_allclose(ours.evals_result()["validation_0"][metric], history, rtol=1e-5)


@pytest.mark.parametrize(
    "classes",
    [["no", "yes"], [1, 2], [-1, 1], [0, 2], [False, True], [1.0, 5.0], ["a", "b", "c"], [2**60, 2**60 + 1, 2**60 + 2]],
)
@pytest.mark.parametrize("holder", [np.array, list, pd.Series, pd.Categorical, pl.Series])
def test_any_labels_come_back(classes, holder):
    y = np.array(classes)[HITS if len(classes) == 2 else THIRDS]
    model = XGBClassifier(n_estimators=10).fit(X, holder(y.tolist()), eval_set=[(X[:9], y[:9])], verbose=False)
    assert repr(model.classes_.tolist()) == repr(classes)
    assert (model.predict(X) == y).mean() > 0.95
    assert model.predict_proba(X).shape == (400, len(classes))
    assert model.objective == "binary:logistic"


@pytest.mark.parametrize(
    "objective", ["binary:logitraw", "binary:hinge", "multi:softmax", "multi:softprob", "reg:squarederror"]
)
def test_probabilities_are_probabilities_under_any_objective(objective):
    model = XGBClassifier(n_estimators=20, objective=objective).fit(X, HITS)
    chances = model.predict_proba(X)
    assert chances.min() >= 0
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), chances.argmax(axis=1))
    assert model.score(X, HITS) > 0.95


def test_several_labels_to_a_row():
    y = np.c_[X > 0, HITS]
    model = XGBClassifier(n_estimators=10).fit(X, csr_array(y))
    assert (model.predict(X) == y).mean() > 0.98
    assert roc_auc_score(y, cross_val_predict(model, X, y, cv=2, method="predict_proba")) > 0.95


@pytest.mark.parametrize(
    ("rows", "y"), [(X, Y * 1e-5), (X, Y * 1e25), (X, Y + 1e9), (X * 1e-50, Y), (FRAME, Y), (csr_array(X), Y)]
)
def test_units_and_containers_do_not_matter(rows, y):
    assert r2_score(y, XGBRegressor(n_estimators=20).fit(rows, y).predict(rows).astype(float)) > 0.95


def test_columns_are_matched_by_name():
    model = XGBRegressor(n_estimators=5).fit(FRAME, Y)
    assert model.feature_names_in_.tolist() == ["a", "b[0]", "town"]
    np.testing.assert_array_equal(model.predict(FRAME.assign(more=1).iloc[:, ::-1]), model.predict(FRAME))
    np.testing.assert_array_equal(*(model.predict(FRAME.assign(town=town)) for town in ("Wick", None)))
    assert model.feature_importances_.argmax() == 0


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (XGBRegressor(max_dept=1), {}, "did you mean 'max_depth'"),
        (XGBRegressor().set_params(max_dept=1), {}, "did you mean 'max_depth'"),
        (XGBRegressor(eta=0.01, learning_rate=0.9), {}, "same parameter"),
        (XGBRegressor(n_estimators=-5), {}, "whole number from 0"),
        (XGBRegressor(n_estimators=5, num_boost_round=6), {}, "give one"),
        (XGBRegressor(learning_rate=np.nan), {}, "learning_rate"),
        (XGBRegressor(eval_metric="mae"), {"eval_metric": "rmse"}, "give one"),
        (XGBRegressor(early_stopping_rounds=2), {}, "set validation_fraction, or pass eval_set"),
        (XGBRegressor(validation_fraction=1), {}, "between 0 and 1"),
        (XGBRegressor(), {"sample_weight": np.full(400, 1 / 400)}, "too small for min_child_weight"),
        (XGBRegressor(), {"y": np.r_[Y, Y]}, "800 entries.*400 rows"),
        (XGBRegressor(), {"eval_set": (X, Y)}, "list of .X, y. pairs"),
        (XGBRegressor(), {"eval_set": [(X, Y)], "sample_weight_eval_set": WEIGHTS}, "1 pairs, not 400"),
        (XGBRegressor(objective=lambda y, margins: (y * np.nan, y)), {}, "round 0.*row 0"),
        (XGBRFRegressor(early_stopping_rounds=2), {}, "single round"),
        (XGBClassifier(), {"y": ["yes"] * 400}, "all 400 rows.*'yes'"),
        (XGBClassifier(), {"y": np.where(np.arange(400) == 7, np.nan, HITS)}, "1 of 400.*row 7"),
        (XGBClassifier(), {"y": pd.Series(["a", "b", None, "a"] * 100)}, "100 of 400.*row 2"),
        (XGBClassifier(), {"y": pd.Series([True, False, None, True] * 100, dtype="boolean")}, "100 of 400.*row 2"),
        (XGBClassifier(), {"y": Y}, "continuous"),
        (XGBClassifier(), {"eval_set": [(X, THIRDS)]}, r"eval_set\[0\].*not one of the model's classes"),
        (XGBClassifier(eval_metric="auc"), {"eval_set": [(X, 0 * HITS)]}, "two classes"),
    ],
)
def test_mistakes_are_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": HITS} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(("kind", "y"), [(XGBRegressor, Y), (XGBClassifier, THIRDS)])
def test_a_weight_is_so_many_copies(kind, y):
    rows = np.round(X, 1)
    weighted = kind(n_estimators=5, max_depth=3).fit(rows, y, WEIGHTS)
    repeated = clone(weighted).fit(rows.repeat(WEIGHTS, axis=0), y.repeat(WEIGHTS))
    np.testing.assert_allclose(*(model.predict(rows, output_margin=True) for model in (weighted, repeated)), atol=1e-5)


def test_a_base_margin_is_needed_again():
    model = XGBRegressor(n_estimators=20).fit(X, Y + 50, base_margin=np.full(400, 50))
    assert r2_score(Y + 50, model.predict(X, base_margin=np.full(400, 50))) > 0.95
    with pytest.raises(ValueError, match="base_margin"):
        model.predict(X)


@pytest.mark.parametrize(("metric", "best"), [(r2_score, np.argmax), (mean_absolute_error, np.argmin)])
def test_early_stopping_follows_a_functions_direction(metric, best):
    model = XGBRegressor(eval_metric=["rmse", metric], early_stopping_rounds=5)
    model.fit(X[:300], NOISY[:300], eval_set=[(X[300:], NOISY[300:])], verbose=False)
    history = model.evals_result()["validation_0"][metric.__name__]
    assert 2 < model.best_iteration == best(history) == len(history) - 6
    assert model.best_score == pytest.approx(metric(NOISY[300:], model.predict(X[300:])))
    np.testing.assert_array_equal(model.get_booster().inplace_predict(X), model.predict(X))


def test_predictions_stop_at_the_best_round_of_an_uncut_model():
    stopping = xgb.callback.EarlyStopping(5, save_best=False)
    model = XGBRegressor(callbacks=[stopping], validation_fraction=0.3).fit(X, NOISY)
    assert model.get_booster().num_boosted_rounds() == model.best_iteration + 6
    np.testing.assert_array_equal(model.predict(X), model.get_booster()[: model.best_iteration + 1].inplace_predict(X))


def test_validation_fraction_holds_out_a_share_of_each_class(capsys):
    y, seen = np.where(np.arange(400) == 5, "lone", np.where(np.arange(400) < 41, "few", "many")), []

    def watched(labels, chances):
        seen.append(np.bincount(labels.astype(int)).tolist())
        return log_loss(labels, chances, labels=[0, 1, 2])

    model = XGBClassifier(validation_fraction=0.25, early_stopping_rounds=3, eval_metric=watched).fit(FRAME, y)
    assert seen[0] == [10, 0, 90]
    assert model.best_iteration < 90
    assert not capsys.readouterr().out
    assert clone(model).fit(FRAME, y).evals_result() == model.evals_result()
    assert clone(model).set_params(random_state=1).fit(FRAME, y).evals_result() != model.evals_result()


def squared_error(y, margins):
    return margins - y, np.ones_like(y)


def logistic(y, margins, sample_weight):
    chances = expit(margins)
    return (chances - y) * sample_weight, chances * (1 - chances) * sample_weight


@pytest.mark.parametrize(
    ("kind", "loss", "y"), [(XGBRegressor, squared_error, Y + 1000), (XGBClassifier, logistic, HITS)]
)
def test_a_hand_written_loss_is_the_built_in_one(kind, loss, y):
    models = [kind(n_estimators=4, max_depth=2, **params).fit(X, y, WEIGHTS) for params in ({}, {"objective": loss})]
    np.testing.assert_allclose(*(model.predict(X, output_margin=True) for model in models), atol=1e-3)


def test_training_goes_on_with_a_batch_that_lacks_a_class():
    y = np.array(["high", "low", "mid"])[THIRDS]
    first = XGBClassifier(n_estimators=10).fit(X, y)
    second = XGBClassifier(n_estimators=2).fit(X[y != "high"], y[y != "high"], xgb_model=first)
    assert [model.get_booster().num_boosted_rounds() for model in (first, second)] == [10, 12]
    assert second.score(X, y) > 0.95


@pytest.mark.parametrize(("kind", "y"), [(XGBRFRegressor, Y), (XGBRFClassifier, HITS)])
def test_a_random_forest_is_one_round_of_different_trees(kind, y):
    model = kind(n_estimators=7, eta=0.9).fit(X, y)
    assert (model.get_booster().num_boosted_rounds(), len(set(model.get_booster().get_dump()))) == (1, 7)
    assert model.score(X, y) > 0.9


def test_a_grid_search_in_two_processes_reaches_any_parameter():
    pipeline = make_pipeline(StandardScaler(), XGBClassifier(early_stopping_rounds=5, validation_fraction=0.2))
    search = GridSearchCV(pipeline, {"xgbclassifier__eta": [0, 0.3]}, cv=2, n_jobs=2, error_score="raise")
    search.fit(X, np.where(HITS, "yes", "no"))
    assert search.best_params_ == {"xgbclassifier__eta": 0.3}
    assert search.best_score_ > 0.9


def test_calibration():
    y = np.where(NOISY > 0, "yes", "no")
    model = CalibratedClassifierCV(XGBClassifier(n_estimators=10), cv=2).fit(FRAME, y)
    assert log_loss(y, model.predict_proba(FRAME)) < 0.4


def test_metadata_is_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        model = XGBRegressor(n_estimators=3).set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
        folds = [(np.arange(300), np.arange(300, 400))]
        result = cross_validate(make_pipeline(model), X, Y, cv=folds, params={"w": WEIGHTS}, return_estimator=True)
    expected = XGBRegressor(n_estimators=3).fit(X[:300], Y[:300], WEIGHTS[:300])
    np.testing.assert_array_equal(result["estimator"][0].predict(X), expected.predict(X))


class Subclass(XGBRegressor):
    def __init__(self, colour="red", **kwargs):
        super().__init__(**kwargs)
        self.colour = colour


def test_a_subclass_is_cloned_pickled_and_displayed():
    model = clone(Subclass("blue", n_estimators=2, eta=0.5, random_state=np.random.default_rng(0))).fit(X, Y)
    twin = pickle.loads(pickle.dumps(model))
    assert [twin.get_params()[name] for name in ("colour", "n_estimators", "eta")] == ["blue", 2, 0.5]
    np.testing.assert_array_equal(twin.predict(X), model.predict(X))
    assert "blue" in model._repr_html_()


def test_probabilities_under_a_ranking_objective_keep_the_order_of_the_scores():
    features = np.random.default_rng(0).normal(size=(300, 2))
    model = XGBClassifier(objective="rank:pairwise", n_estimators=5).fit(features, features.sum(axis=1) > 0)
    margins = model.predict(features, output_margin=True)
    assert margins.min() < 0
    np.testing.assert_allclose(model.predict_proba(features)[:, 1], expit(margins), rtol=1e-5)


def test_an_estimators_parameters_suit_train():
    features = np.random.default_rng(0).normal(size=(300, 2))
    model = XGBRegressor(n_estimators=3, max_depth=2).fit(features, features[:, 0])
    booster = xgb.train(model.get_params(), xgb.DMatrix(features, features[:, 0]))
    np.testing.assert_array_equal(booster.inplace_predict(features), model.predict(features))


@pytest.mark.parametrize("name", [*xgb.sklearn.__all__, "AutoClassifier", "AutoRegressor"])
def test_the_docstring_describes_each_argument_in_the_signature(name):
    kind = getattr(xgb, name)
    section = inspect.getdoc(kind).split("Parameters\n----------\n")[1].split("\n\n")[0]
    described = [line.partition(" :")[0].lstrip("*") for line in section.splitlines() if not line.startswith(" ")]
    assert sorted(described) == sorted(inspect.signature(kind).parameters)


def test_a_normal_model_is_scored_by_its_mean():
    model = XGBRegressor(objective="reg:normal", n_estimators=5).fit(X, NOISY)
    assert model.score(X, NOISY) == r2_score(NOISY, model.predict(X)[:, 0])


def test_an_estimator_is_imported_without_the_metrics():
    """That module takes longer to import than all the rest."""
    code = "import sys; from hornbeam import XGBRegressor; print('sklearn.metrics' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
