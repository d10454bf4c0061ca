import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from hornbeam.learner.objectives.base import LossGradients, ObjectiveSettings
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.runtime.parallel.team import Team

N_ROWS = 9001  # two blocks and a part


def make(name, **settings):
    return OBJECTIVES[name](ObjectiveSettings(**settings))


def derivatives(objective, margins, labels, weights=None):
    state = LossGradients(objective, margins.astype("f4"), labels.astype("f4"), weights)
    state.run(Team(2))
    return state.gradients, state.hessians


def log_loss(margins, labels):
    return np.logaddexp(0, margins) - labels * margins


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("objective", "loss"),
    [
        (make("reg:squarederror"), lambda m, y: (m - y) ** 2 / 2),
        (make("binary:logistic"), log_loss),
        (make("binary:logitraw", scale_pos_weight=3), lambda m, y: log_loss(m, y) * np.where(y == 1, 3, 1)),
    ],
)
def test_pointwise_derivatives_match_finite_differences(objective, loss, weighted):
    rng = np.random.default_rng(0)
    margins, labels = rng.normal(0, 3, (2, N_ROWS)), rng.choice([0, 0.25, 1], (2, N_ROWS))
    weights = rng.random(N_ROWS, "f4") if weighted else None
    below, at, above = (loss(margins + step, labels) * (weights if weighted else 1) for step in (-1e-3, 0, 1e-3))
    gradients, hessians = derivatives(objective, margins, labels, weights)
    np.testing.assert_allclose(gradients, (above - below) / 2e-3, atol=2e-6)
    np.testing.assert_allclose(hessians, (above - 2 * at + below) / 1e-6, atol=2e-6)


def test_softmax_gradients_match_finite_differences_and_bound_the_hessian():
    rng = np.random.default_rng(1)
    margins, labels, weights = (
        rng.normal(0, 3, (4, N_ROWS)),
        rng.integers(4, size=(1, N_ROWS)),
        rng.random(N_ROWS, "f4"),
    )
    gradients, hessians = derivatives(make("multi:softprob", num_class=4), margins, labels, weights)
    for output, step in enumerate(1e-3 * np.eye(4)[:, :, None]):
        below, above = (-np.take_along_axis(log_softmax(m, 0), labels, 0)[0] for m in (margins - step, margins + step))
        np.testing.assert_allclose(gradients[output], weights * (above - below) / 2e-3, atol=2e-6)
    np.testing.assert_allclose(hessians, abs(gradients), atol=1e-15)


def test_extreme_margins_give_finite_derivatives_and_positive_hessians():
    margins = np.array([[-3e38, -200, 200, 3e38], [3e38, 0, 0, 3e38]])
    for objective, labels in [
        (make("binary:logistic"), np.ones((2, 4))),
        (make("multi:softmax", num_class=2), np.ones((1, 4))),
    ]:
        gradients, hessians = derivatives(objective, margins, labels)
        assert (abs(gradients) <= 1).all()
        assert (hessians > 0).all()


def test_links():
    margins = np.random.default_rng(2).normal(0, 5, (3, N_ROWS)).astype("f4")
    np.testing.assert_allclose(make("binary:logistic").predict(margins, 2), expit(margins.astype("f8")), rtol=3e-7)
    np.testing.assert_allclose(make("multi:softprob", num_class=3).predict(margins, 2), softmax(margins, 0), rtol=1e-6)
    np.testing.assert_array_equal(make("multi:softmax", num_class=3).predict(margins, 2)[0], margins.argmax(0))
    np.testing.assert_array_equal(make("binary:logitraw").predict(margins, 2), margins)


@pytest.mark.parametrize(
    "name", ["reg:squarederror", "reg:logistic", "binary:logitraw", "multi:softprob", "reg:tweedie"]
)
def test_gradients_cancel_at_the_intercept(name):
    rng = np.random.default_rng(3)
    objective = make(name, num_class=2, scale_pos_weight=4)
    labels, weights = (rng.random((1, 1000)) < 0.1).astype("f4"), rng.random(1000, "f4")
    intercept = objective.to_margin(objective.base_score(labels, weights))
    gradients, _ = derivatives(objective, np.repeat(intercept[:, None], 1000, 1), labels, weights)
    np.testing.assert_allclose(gradients.mean(axis=1), 0, atol=1e-6)


def test_only_a_target_that_float32_would_blur_gets_an_offset():
    noise, objective = np.random.default_rng(4).normal(size=(1, 5000)), make("reg:squarederror")
    with_outlier = np.where(np.arange(5000) == 0, 1e9, noise)
    for labels in (noise, noise + 5000, noise * 1e25, with_outlier, np.full((1, 9), 0.1)):
        assert objective.offset(labels) is None
    for labels in (noise + 1e9, 1e9 - with_outlier):
        assert objective.offset(labels) == pytest.approx(1e9, abs=1)


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("binary:logistic", [0, -1, 1, 2], "from 0 to 1.* 2 of them; the first is -1, in row 1"),
        ("multi:softprob", [0, 1, 3], "0 to num_class - 1 = 2.* the first is 3, in row 2"),
        ("multi:softprob", [0, 1.5], "whole numbers"),
        ("reg:squarederror", [0, -1e39], "row 1"),
    ],
)
def test_bad_labels_are_counted_and_shown(name, labels, message):
    with pytest.raises(ValueError, match=message):
        make(name, num_class=3).check_labels(np.array([labels], float))
