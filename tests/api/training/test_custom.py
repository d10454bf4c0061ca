import numpy as np
import pytest
from sklearn.metrics import log_loss, r2_score

import hornbeam as xgb
from tests.gpu.conftest import cuda  # noqa: F401

RNG = np.random.default_rng(0)
X = RNG.integers(0, 40, (400, 3)) / 10
Y = (2 * X[:, 0] + X[:, 1] + RNG.normal(0, 1, 400)).astype(np.float32)
CLASSES = np.digitize(Y, [4, 8])


def squared(margins, matrix):
    return margins - matrix.get_label(), np.ones_like(margins)


def softmax(margins, matrix):
    shares = np.exp(margins) / np.exp(margins).sum(axis=1, keepdims=True)
    return shares - np.eye(3)[matrix.get_label().astype(int)], 2 * shares * (1 - shares)


def poisson(margins, matrix):
    return np.exp(margins) - matrix.get_label(), np.exp(margins)


@pytest.mark.parametrize("labels", [Y, Y + 1000, Y.astype(float) + 1e9, np.c_[Y, 500 - Y]])
def test_a_hand_written_squared_error_is_the_built_in_one(labels):
    matrix = xgb.DMatrix(X, labels)
    custom, built_in = (xgb.train({"subsample": 0.8}, matrix, 8, obj=obj).predict(matrix) for obj in (squared, None))
    np.testing.assert_allclose(custom, built_in, rtol=0, atol=1e-5)


def test_a_margin_on_another_scale_starts_where_xgboost_does(xgboost):
    params, labels = {"max_delta_step": 0.7, "max_depth": 3}, np.abs(Y) * 100
    ours, theirs = (lib.train(params, lib.DMatrix(X, labels), 40, obj=poisson) for lib in (xgb, xgboost))
    np.testing.assert_allclose(ours.inplace_predict(X), theirs.inplace_predict(X), rtol=1e-3)


@pytest.mark.parametrize("shape", [(400, 3), (1200,), (1200, 1)])
def test_several_outputs_agree_with_xgboost(xgboost, shape):
    params = {"objective": "multi:softprob", "num_class": 3, "base_score": 0.5, "max_depth": 2}
    ours = xgb.train(params, xgb.DMatrix(X, CLASSES), 4, obj=lambda *args: [v.reshape(shape) for v in softmax(*args)])
    theirs = xgboost.train(params, xgboost.DMatrix(X, CLASSES), 4, obj=softmax)
    np.testing.assert_allclose(ours.inplace_predict(X), theirs.inplace_predict(X), atol=1e-5)


def test_a_gpu_takes_custom_gradients(cuda):  # noqa: F811
    matrix = xgb.DMatrix(X, Y)
    models = [xgb.train({"device": device, "max_depth": 2}, matrix, 2, obj=squared) for device in (cuda, "cpu")]
    assert models[0].get_dump() == models[1].get_dump()


def test_boost_and_an_objective_object_match_a_function():
    class Squared(xgb.objective.TreeObjective):
        def __call__(self, iteration, y_pred, dtrain):
            seen.append(iteration)
            return squared(y_pred, dtrain)

    matrix, params, seen = xgb.DMatrix(X, Y), {"base_score": 1}, []
    by_hand = xgb.Booster(params, [matrix])
    for i in range(3):
        gradient, hessian = squared(by_hand.predict(matrix, output_margin=True), matrix)
        by_hand.boost(matrix, i, grad=gradient, hess=hessian)
    assert by_hand.get_dump() == xgb.train(params, matrix, 3, obj=Squared()).get_dump()
    assert by_hand.get_dump() == xgb.train(params, matrix, 3).get_dump()
    assert seen == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"obj": lambda m, d: (np.where(np.arange(400) == 7, np.nan, m), m * 0 + 1)}, "round 0.*gradient nan.*row 7"),
        ({"obj": lambda m, d: (m, np.full(400, 1e300))}, "hessian inf for row 0"),
        ({"obj": lambda m, d: (m[1:], m)}, r"shape \(399,\).*\(400,\)"),
        ({"obj": lambda m, d: m}, r"\(gradient, hessian\)"),
        ({"feval": lambda p, d: 0.5}, r"\(name, number\)"),
        ({"feval": print, "custom_metric": print}, "give one"),
        ({"feval": lambda p, d: ("size", len(p)), "early_stopping_rounds": 2}, "pass maximize"),
    ],
)
def test_faulty_functions_are_named(options, message):
    matrix = xgb.DMatrix(X, Y)
    with pytest.raises(ValueError, match=message):
        xgb.train({}, matrix, 3, [(matrix, "train")], verbose_eval=False, **options)


@pytest.mark.parametrize(
    ("params", "labels", "score", "best"),
    [
        ({}, Y, r2_score, np.argmax),
        ({}, Y, lambda y, p: np.abs(y - p).mean(), np.argmin),
        ({"objective": "binary:logistic"}, Y > 6, lambda y, p: np.mean(y == (p > 0.5)), np.argmax),
        ({"objective": "multi:softprob", "num_class": 3}, CLASSES, log_loss, np.argmin),
        ({"objective": "multi:softmax", "num_class": 3}, CLASSES, lambda y, p: np.mean(y == p), np.argmax),
    ],
)
def test_early_stopping_finds_which_way_a_custom_metric_runs(params, labels, score, best):
    train, valid, log = xgb.DMatrix(X[:200], labels[:200]), xgb.DMatrix(X[200:], labels[200:]), {}
    options = {"feval": lambda p, d: ("precise", score(d.get_label(), p)), "evals_result": log, "verbose_eval": False}
    booster = xgb.train(params, train, 50, [(valid, "valid")], early_stopping_rounds=5, **options)
    assert booster.best_iteration == best(log["valid"]["precise"])
    assert booster.best_score == pytest.approx(score(labels[200:], booster.predict(valid)))


def test_a_metric_gets_margins_only_beside_a_custom_objective():
    matrix, params = xgb.DMatrix(X, CLASSES), {"objective": "multi:softprob", "num_class": 3}
    for obj in (None, softmax):
        log = {}
        options = {"custom_metric": lambda p, d: [("low", p.min()), ("high", p.max())], "evals_result": log}
        booster = xgb.train(params, matrix, 2, [(matrix, "train")], obj=obj, verbose_eval=False, **options)
        assert list(log["train"]) == ["mlogloss", "low", "high"]
        assert log["train"]["low"][-1] == booster.predict(matrix, output_margin=obj is not None).min()


@pytest.mark.parametrize("outputs", [{"num_class": 2}, {"num_target": 2}])
def test_two_outputs_may_be_fitted_to_one_label(outputs):
    def both(margins, matrix):
        return margins - np.c_[Y, -Y], np.ones_like(margins)

    matrix, log = xgb.DMatrix(X, Y), {}
    options = {"obj": both, "feval": lambda p, d: ("gap", np.abs(p[:, 1] + d.get_label()).mean()), "evals_result": log}
    params = outputs | {"disable_default_eval_metric": 1}
    booster = xgb.train(params, matrix, 10, [(xgb.DMatrix(X, Y), "copy")], verbose_eval=False, **options)
    expected = xgb.train({"base_score": 0.5}, xgb.DMatrix(X, np.c_[Y, -Y]), 10).predict(matrix)
    np.testing.assert_allclose(booster.predict(matrix, output_margin=True), expected, atol=1e-5)
    assert log["copy"]["gap"][-1] == pytest.approx(np.abs(expected[:, 1] + Y).mean())
