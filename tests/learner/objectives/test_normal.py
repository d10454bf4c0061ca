"""``reg:normal`` and its metric."""

import numpy as np
import pytest
from scipy import stats

import hornbeam as hb

pytestmark = pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")
NORMAL = {"objective": "reg:normal", "max_depth": 3, "eta": 0.1}


def table(seed=0):
    """One feature decides the mean, and another the noise."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (4000, 3))
    return X, random.normal(2 * X[:, 0], np.exp(X[:, 1]) / 2)


def loss(predictions, y, weights=None):
    means, log_variances = predictions.astype("f8").T
    return -np.average(stats.norm.logpdf(y, means, np.exp(log_variances / 2)), weights=weights)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize(("factor", "shift"), [(1, 0), (1e-20, 0), (1e5, 0), (1e25, 0), (1, 1e9)])
def test_new_rows_get_almost_their_true_likelihood_in_any_unit(strategy, factor, shift):
    (X, y), (X_new, y_new) = table(), table(1)
    booster = hb.train(NORMAL | {"multi_strategy": strategy}, hb.DMatrix(X, y * factor + shift), 80)
    truth = np.column_stack([2 * X_new[:, 0], 2 * X_new[:, 1] - np.log(4)])
    found = loss(booster.inplace_predict(X_new), y_new * factor + shift) - np.log(factor)
    assert found < loss(truth, y_new) + 0.05  # a constant variance would add 0.3


@pytest.mark.parametrize("shift", [0, 1e9])
def test_the_likelihood_scores_both_outputs_and_other_metrics_the_mean(shift):
    (X, y), weights, history = table(), np.linspace(0, 2, 4000), {}
    y = y + shift
    matrix = hb.DMatrix(X, y, weight=weights)
    params = NORMAL | {"eval_metric": ["mae", "normal-nloglik"]}
    booster = hb.train(params, matrix, 5, [(matrix, "own")], evals_result=history, verbose_eval=False)
    predictions = booster.predict(matrix)
    assert history["own"]["normal-nloglik"][-1] == pytest.approx(loss(predictions, y, weights), rel=1e-5)
    assert history["own"]["mae"][-1] == pytest.approx(np.average(abs(predictions[:, 0] - y), weights=weights), rel=1e-5)


@pytest.mark.parametrize("step", [0, 5])
def test_labels_without_noise_get_a_small_finite_variance(step):
    X = np.arange(200.0)[:, None] % 2
    y = 7 + step * X[:, 0]
    means, log_variances = hb.train({"objective": "reg:normal"}, hb.DMatrix(X, y), 300).inplace_predict(X).T
    np.testing.assert_allclose(means, y, rtol=1e-6)
    assert ((log_variances > -30) & (log_variances < -20)).all()


@pytest.mark.newest_xgboost
def test_labels_of_variance_one_give_the_first_trees_of_xgboost(xgboost):
    X, y = table()
    X, y = X.round(1), y / y.std()
    ours, theirs = (module.train(NORMAL, module.DMatrix(X, y), 3).inplace_predict(X) for module in (hb, xgboost))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
