"""Exported models give the predictions of every objective and estimator."""

import sys

import numpy as np
import pytest

import hornbeam as xgb
from hornbeam.learner.objectives.base import LearningTask, LinkFunction
from hornbeam.learner.objectives.logistic import LogisticRegression
from hornbeam.learner.objectives.registry import OBJECTIVES
from tests.api.onnx.scoring import assert_agrees, outputs_of

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4))
Y = X[:, 0] * X[:, 1] + X[:, 2]
X[RANDOM.random(X.shape) < 0.1] = np.nan
AMOUNTS = np.exp(Y / 2)
CLASSES = np.digitize(Y, [-0.5, 0.5])
SETTINGS = {
    "reg:quantileerror": {"quantile_alpha": [0.45, 0.5, 0.55]},
    "reg:expectileerror": {"expectile_alpha": [0.1, 0.5, 0.9]},
}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_every_objective_agrees(name):
    kind = OBJECTIVES[name]
    params = {"objective": name} | SETTINGS.get(name, {})
    if kind.takes_bounds:
        fields = {"label_lower_bound": AMOUNTS, "label_upper_bound": 2 * AMOUNTS}
    elif kind.task is LearningTask.MULTICLASS:
        fields = {"label": CLASSES}
        params["num_class"] = 3
    elif kind.task is LearningTask.RANKING:
        fields = {"label": Y > 0, "qid": np.arange(400) // 20}
    else:
        fields = {"label": Y > 0 if kind.task is LearningTask.BINARY or kind.link is LinkFunction.LOGIT else AMOUNTS}
    booster = xgb.train(params, xgb.DMatrix(X, **fields), 10)
    assert np.ptp(booster.inplace_predict(X)) > 0
    assert_agrees(booster, X)


def test_an_unknown_inverse_link_is_refused(monkeypatch):
    booster = xgb.train({"objective": "reg:logistic"}, xgb.DMatrix(X, Y > 0), 1)
    monkeypatch.setattr(LogisticRegression, "link", LinkFunction.IDENTITY)
    with pytest.raises(ValueError, match="objective reg:logistic cannot be exported"):
        booster.to_onnx()


@pytest.mark.parametrize(
    ("params", "labels"),
    [
        ({"target_transform": "log"}, AMOUNTS),
        ({"target_transform": "log", "target_shift": 2}, AMOUNTS - 2),
        ({"target_transform": "log", "objective": "reg:quantileerror", "quantile_alpha": 0.8}, AMOUNTS),
        ({"objective": "binary:logistic"}, np.c_[Y > 0, Y > 1]),
        ({"objective": "reg:expectileerror", "expectile_alpha": 0.8}, Y),
    ],
)
def test_transformed_and_several_targets_agree(params, labels):
    assert_agrees(xgb.train(params, xgb.DMatrix(X, labels), 10), X)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:gamma"},
        {"objective": "reg:normal"},
        {"objective": "reg:squaredlog1perror"},
        {"target_transform": "log", "target_shift": 5},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]},
    ],
)
def test_distant_targets_keep_their_digits(params):
    booster = xgb.train(params, xgb.DMatrix(X, 1.7e9 + 100 * Y), 10)
    expected = booster.inplace_predict(X, strict_shape=True)
    np.testing.assert_allclose(*outputs_of(booster.to_onnx(), X), expected, rtol=1e-13, strict=True)


@pytest.mark.parametrize("objective", ["count:poisson", "binary:logistic", "reg:squaredlog1perror"])
def test_a_base_margin_is_an_input_and_may_be_extreme(objective):
    booster = xgb.train({"objective": objective}, xgb.DMatrix(X, Y > 0, base_margin=Y / 3), 5)
    assert_agrees(booster, X, base_margin=np.linspace(-1000, 1000, 400))
    margins = np.linspace(-60, 5, 400)
    (found,) = outputs_of(booster.to_onnx(), X, base_margin=margins)
    np.testing.assert_allclose(found[:, 0], booster.inplace_predict(X, base_margin=margins), rtol=2e-6)


def test_a_base_margin_of_distant_targets_keeps_its_digits():
    margins = 1.7e9 + np.c_[Y, Y] / 2
    booster = xgb.train({}, xgb.DMatrix(X, 1.7e9 + np.c_[Y, -Y], base_margin=margins), 5)
    (found,) = outputs_of(booster.to_onnx(), X, base_margin=margins)
    np.testing.assert_array_equal(found, booster.inplace_predict(X, base_margin=margins))


def test_tiny_predictions_of_the_log1p_link_keep_their_digits():
    booster = xgb.train({"objective": "reg:squaredlog1perror"}, xgb.DMatrix(X, 1e-13 * AMOUNTS), 5)
    np.testing.assert_allclose(outputs_of(booster.to_onnx(), X)[0][:, 0], booster.inplace_predict(X), rtol=1e-6)


def test_a_custom_objective_agrees():
    assert_agrees(xgb.train({}, xgb.DMatrix(X, Y), 5, obj=lambda margins, _: (margins - Y, np.ones(400))), X)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (xgb.XGBClassifier(), np.where(Y > 0, "né", "yes")),
        (xgb.XGBClassifier(), Y > 0),
        (xgb.XGBClassifier(), 10 * CLASSES - 5),
        (xgb.XGBClassifier(), np.c_[Y > 0, Y > 1]),
        (xgb.XGBClassifier(objective="multi:softmax"), CLASSES.astype(float)),
        (xgb.XGBClassifier(objective="multi:softprob"), Y > 0),
        (xgb.XGBClassifier(objective="binary:hinge"), Y > 0),
        (xgb.XGBClassifier(objective="binary:logitraw"), Y > 0),
        (xgb.XGBClassifier(objective="reg:squarederror"), Y > 0),
        (xgb.XGBClassifier(objective=lambda y, margins: (margins - 2 * y + 1, np.ones(len(y)))), Y > 0),
        (xgb.XGBRFClassifier(), CLASSES),
        (xgb.AutoClassifier(), np.array(["low", "mid", "top"])[CLASSES]),
    ],
)
def test_a_classifier_gives_labels_and_then_probabilities(model, labels):
    found, probabilities = outputs_of(model.fit(X, labels).to_onnx(), X)
    assert found.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)


def test_an_estimator_stops_at_its_best_round_and_uses_its_missing():
    model = xgb.XGBRegressor(n_estimators=10).fit(X, Y).set_params(missing=-999)
    model.get_booster().best_iteration = 3
    rows = np.nan_to_num(X, nan=-999)
    expected = model.get_booster()[:4].inplace_predict(X)
    np.testing.assert_array_equal(model.predict(rows), expected)
    np.testing.assert_array_equal(outputs_of(model.to_onnx(), rows)[0][:, 0], expected)


def test_without_the_library_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match="pip install onnx"):
        xgb.train({}, xgb.DMatrix(X, Y), 1).to_onnx()
