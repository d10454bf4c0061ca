import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import poisson
from sklearn import metrics as reference

from hornbeam.learner.metrics.base import EvaluationLabels
from hornbeam.learner.metrics.registry import make_metric
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.runtime.parallel.team import Team

N_ROWS = 9001  # two blocks and a part


def score(name, predictions, labels, weights=None, offset=None):
    truth = EvaluationLabels(np.atleast_2d(labels).astype("f4"), weights, offset)
    scorer = make_metric(name, LossSettings(huber_slope=2)).bind(np.atleast_2d(predictions).astype("f4"), truth)
    alone, threaded = scorer(Team(1)), scorer(Team(3))
    assert alone == threaded
    return alone


@pytest.fixture(params=[False, True], ids=["plain", "weighted"])
def weights(request):
    return np.random.default_rng(0).integers(4, size=N_ROWS).astype("f4") / 3 if request.param else None


@pytest.mark.parametrize("offset", [0.0, 1e9])
@pytest.mark.parametrize(
    ("name", "term", "power"),
    [
        ("rmse", lambda p, y: (p - y) ** 2, 0.5),
        ("rmsle", lambda p, y: np.log1p((p - y) / (1 + y)) ** 2, 0.5),
        ("mae", lambda p, y: abs(p - y), 1),
        ("mape", lambda p, y: abs(p - y) / y, 1),
        ("mphe", lambda p, y: 4 * (np.sqrt(1 + (p - y) ** 2 / 4) - 1), 1),
    ],
)
def test_regression_metrics_match_their_formulas(name, term, power, weights, offset):
    predictions, labels = np.random.default_rng(1).exponential(3, (2, 2, N_ROWS)).astype("f4").astype("f8")
    wanted = np.average(term(predictions + offset, labels + offset).mean(axis=0), weights=weights) ** power
    assert score(name, predictions, labels, weights, np.full(2, offset)) == pytest.approx(wanted, rel=1e-6, abs=0)


def test_binary_metrics_match_scikit_learn(weights):
    rng = np.random.default_rng(2)
    chances = rng.uniform(0.01, 0.99, N_ROWS).round(2).astype("f4")  # with ties, and values at the thresholds
    labels = rng.random(N_ROWS) < chances
    wanted = {
        "logloss": reference.log_loss(labels, chances, sample_weight=weights),
        "error": np.average(labels != (chances > 0.5), weights=weights),
        "error@0.7": np.average(labels != (chances > np.float32(0.7)), weights=weights),
        "auc": reference.roc_auc_score(labels, chances, sample_weight=weights),
    }
    assert {name: score(name, chances, labels, weights) for name in wanted} == pytest.approx(wanted, rel=1e-6)


def test_multiclass_metrics_match_scikit_learn(weights):
    rng = np.random.default_rng(3)
    labels = rng.choice(3, N_ROWS, p=[0.6, 0.3, 0.1])
    chances = softmax(rng.normal(size=(3, N_ROWS)) + np.eye(3)[:, labels], axis=0).copy("C")
    wanted = {
        "mlogloss": reference.log_loss(labels, chances.T, sample_weight=weights),
        "merror": np.average(labels != chances.argmax(axis=0), weights=weights),
        "auc": reference.roc_auc_score(labels, chances.T, multi_class="ovr", average="weighted", sample_weight=weights),
    }
    assert {name: score(name, chances, labels, weights) for name in wanted} == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("decimals", [0, 6])
def test_areas_match_xgboost_on_margins_of_either_sign(xgboost, weights, decimals):
    rng = np.random.default_rng(4)
    labels = rng.random(N_ROWS) < 0.2
    margins = (rng.normal(size=N_ROWS) + labels).round(decimals)  # rounding gives both zeros
    matrix = xgboost.DMatrix(np.zeros((N_ROWS, 1)), labels, weight=weights, base_margin=margins)
    for name in ("auc", "aucpr"):
        wanted = float(xgboost.train({"eval_metric": name}, matrix, 0).eval(matrix).rpartition(":")[2])
        assert score(name, margins, labels, weights) == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize(("n_rows", "decimals"), [(140_000, 6), (270_000, 2), (140_000, -2)])
def test_areas_of_many_rows_add_up_over_buckets(n_rows, decimals):
    rng = np.random.default_rng(6)
    labels, weights = rng.random((2, n_rows)) < 0.3, rng.random(n_rows, "f4")
    margins = (rng.normal(size=(2, n_rows)) + labels).round(decimals).astype("f4")  # -2 makes them all equal
    wanted = reference.roc_auc_score(labels.T, margins.T, sample_weight=weights.astype("f8"))
    assert score("auc", margins, labels, weights) == pytest.approx(wanted, rel=1e-9)


def test_a_class_without_rows_does_not_count_in_the_area():
    assert score("auc", [[0.8, 0.1], [0.1, 0.8], [0.1, 0.1]], [0, 1]) == 1


def test_certain_mistakes_have_a_finite_log_loss():
    assert score("logloss", [0, 1], [1, 0]) == pytest.approx(-np.log(1e-16))


@pytest.mark.parametrize(
    ("name", "predictions", "labels", "message"),
    [
        ("auc", [0.1, 0.2], [1, 1], "two classes"),
        ("aucpr", [0.1, 0.2], [0, 2], "0 or 1.* row 1"),
        ("mape", [1, 1], [1, 0], "other than 0.* row 1"),
        ("rmsle", [1, 1], [-1, 0], "above -1.* row 0"),
        ("logloss", [1, 1], [0, 3], "from 0 to 1"),
        ("logloss", [[1, 1], [0, 0]], [0, 1], "use mlogloss"),
        ("merror", [1, 1], [0, 1], "use error"),
        ("mlogloss", [[1, 1], [0, 0]], [0, 2], "from 0 to 1"),
    ],
)
def test_labels_that_do_not_suit_are_refused(name, predictions, labels, message):
    with pytest.raises(ValueError, match=message):
        score(name, predictions, labels)


@pytest.mark.parametrize(
    "name", ["poisson-nloglik", "gamma-nloglik", "gamma-deviance", "tweedie-nloglik@1.3", "ams@0.15", "ams@0"]
)
def test_likelihoods_and_significance_match_xgboost(xgboost, weights, name):
    predictions, labels = np.random.default_rng(5).uniform(0.1, 9, (2, N_ROWS))
    labels = labels < predictions if name.startswith("ams") else labels
    matrix = xgboost.DMatrix(np.zeros((N_ROWS, 1)), labels, weight=weights, base_margin=predictions)
    wanted = float(xgboost.train({"eval_metric": name}, matrix, 0).eval(matrix).rpartition(":")[2])
    assert score(name, predictions, labels, weights) == pytest.approx(wanted, rel=1e-5)


def test_the_poisson_likelihood_of_large_counts_does_not_cancel():
    means = np.array([2.0**12, 2.0**23])
    assert score("poisson-nloglik", means, means + 64) == pytest.approx(-poisson.logpmf(means + 64, means).mean(), 1e-5)


def test_interval_accuracy_counts_predictions_within_their_bounds():
    bounds = [[-np.inf, 0, 1, 1], [0, np.inf, 2, 2]]
    assert score("interval-regression-accuracy", np.exp([-1, -1, 1.5, 3]), bounds, np.float32([1, 2, 3, 4])) == 0.4


@pytest.mark.parametrize(("unit", "spread"), [(1, 1), (1e-6, 1), (1e7, 0.01)])
@pytest.mark.parametrize(
    ("name", "power"),
    [
        ("poisson-deviance", 1),
        ("tweedie-deviance", 1.5),
        *((f"tweedie-deviance@{power}", power) for power in (1, 1.001, 1.3, 1.99)),
    ],
)
def test_deviances_match_scikit_learn(name, power, unit, spread, weights):
    predictions, labels = (unit * np.random.default_rng(3).lognormal(0, spread, (2, N_ROWS))).astype("f4").astype("f8")
    if spread == 1:
        labels[::3] = 0
    wanted = reference.mean_tweedie_deviance(labels, predictions, sample_weight=weights, power=power)
    assert score(name, predictions, labels, weights) == pytest.approx(wanted, rel=1e-5, abs=0)
