"""Under every objective and default settings, each group of rows gets the prediction that minimises its loss.

A table has one feature, which names a row's group. The losses are written here from their definitions, and SciPy finds
their minima. Cox's likelihood and the ranking losses have no finite minimum on such groups, so their order is checked.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import optimize, special, stats

import hornbeam as hb
from hornbeam.learner.objectives.registry import OBJECTIVES

pytestmark = pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")
ROUNDS = 100


def amounts(shape):
    """Three groups of labels of 0 or more, in ascending order of their means."""
    random = np.random.default_rng(0)
    if shape == "skewed":
        return [random.lognormal(centre, 2, 301) for centre in (0, 2, 5)]
    if shape == "zero-heavy":
        return [random.lognormal(centre, 1, 301) * (random.random(301) < share) for centre, share in ZERO_HEAVY]
    if shape in ("tiny", "huge"):
        return [random.lognormal(centre, 1, 301) * (1e-9 if shape == "tiny" else 1e15) for centre in (0, 2, 5)]
    if shape == "far from zero":
        return [1.7e9 + random.normal(centre, 100, 301) for centre in (0, 1000, 5000)]
    sizes = {"rare and high": (601, 375, 25), "rare and low": (25, 375, 601)}[shape]
    centres = (0, 1, 9) if shape == "rare and high" else (0, 8, 9)
    return [random.lognormal(centre, 0.5, size) for centre, size in zip(centres, sizes, strict=True)]


ZERO_HEAVY = ((0, 0.3), (3, 0.1), (5, 0.6))  # each group's centre, and its share of labels above 0
POSITIVE = ("skewed", "tiny", "huge", "rare and high", "rare and low", "far from zero")
AMOUNTS = (*POSITIVE, "zero-heavy")

CLASS_COUNTS = {
    "skewed": [(2990, 10), (150, 150), (10, 290)],
    "zero-heavy": [(5000, 0), (295, 5), (100, 200)],
    "rare": [(600, 0), (370, 0), (0, 30)],
    "very rare": [(10_000, 0), (10_000, 5), (2, 18)],
    "rarely 0": [(25, 0), (0, 375), (0, 600)],
}
MULTICLASS_COUNTS = {
    "skewed": [(2980, 15, 5), (100, 150, 50), (10, 30, 260)],
    "rare": [(5000, 0, 0), (100, 400, 0), (0, 0, 5)],
}


def classes(shape, counts=CLASS_COUNTS):
    return [np.arange(len(group), dtype=float).repeat(group) for group in counts[shape]]


def probabilities(shape):
    return [labels / 1e6 for labels in amounts("skewed")] if shape == "fractions" else amounts("tiny")


def minimum_between_labels(loss, labels):
    """The search runs over a share of the labels' range, so that its tolerance suits any unit."""
    lowest, spread = labels.min(), np.ptp(labels)
    found = optimize.minimize_scalar(
        lambda share: loss(lowest + share * spread, labels).sum(), bounds=(0, 1), options={"xatol": 1e-10}
    )
    return lowest + found.x * spread


def squared(prediction, y):
    return (y - prediction) ** 2


def absolute(prediction, y):
    return abs(y - prediction)


def pinball(level):
    return lambda prediction, y: np.maximum(level * (y - prediction), (level - 1) * (y - prediction))


def pseudo_huber(prediction, y):
    return (y - prediction) ** 2 / (1 + np.hypot(1, y - prediction))  # sqrt(1 + r²) - 1, without cancelling


def tilted_square(level):
    return lambda prediction, y: np.where(y > prediction, level, 1 - level) * (y - prediction) ** 2


def squared_log(prediction, y):
    return (np.log1p(y) - np.log1p(prediction)) ** 2


def on_logarithms(loss):
    return lambda prediction, y: loss(0, np.log(y / prediction))


def poisson(prediction, y):
    excess = (y - prediction) / prediction  # the deviances are written in it, so that 1.7e9 + x does not cancel
    return prediction * (special.xlog1py(1 + excess, excess) - excess)


def gamma(prediction, y):
    excess = (y - prediction) / prediction
    return excess - np.log1p(excess)


def tweedie(power):
    def loss(prediction, y):
        excess = (y - prediction) / prediction
        grown = np.expm1(special.xlog1py(2 - power, excess))
        return prediction ** (2 - power) * (grown / (2 - power) - excess) / (1 - power)

    return loss


def log_loss(probability, y):
    return -special.xlogy(y, probability) - special.xlog1py(1 - y, -probability)


def failure_time(law):
    return lambda prediction, y: -law.logpdf(np.log(y / prediction))


def scalar_minima(*losses):
    """A reference with an output for each loss."""
    return lambda labels: [minimum_between_labels(loss, labels) for loss in losses]


def hinge_class(labels):
    found = optimize.minimize_scalar(lambda m: np.maximum(1 - (2 * labels - 1) * m, 0).sum(), bounds=(-1, 1))
    return [float(found.x > 0)]


def softmax_probabilities(labels):
    found = optimize.minimize(lambda m: -special.log_softmax(m)[labels.astype(int)].mean(), np.zeros(3), tol=1e-8)
    return special.softmax(found.x)


def mean_and_deviation(predictions):
    return np.column_stack([predictions[:, 0], np.exp(predictions[:, 1] / 2)])


@dataclass
class Case:
    objective: str
    minimiser: Callable
    """From a group's labels to the best value of each output."""

    shapes: tuple[str, ...] = AMOUNTS
    groups: Callable = amounts
    params: dict = field(default_factory=dict)
    to_prediction: Callable = np.asarray
    slack_rows: float = 0.0
    """A probability may be off by so many rows of its group: ``min_child_weight`` stops it short of 0 and 1."""


def expectiles(*levels, shapes=AMOUNTS):
    minima = scalar_minima(*map(tilted_square, levels))
    return Case("reg:expectileerror", minima, shapes, params={"expectile_alpha": levels})


def quantiles(*levels):
    return Case("reg:quantileerror", scalar_minima(*map(pinball, levels)), params={"quantile_alpha": levels})


def aft(noise, law):
    return Case(
        "survival:aft", scalar_minima(failure_time(law)), POSITIVE[:-1], params={"aft_loss_distribution": noise}
    )


def logistic(objective, **options):
    return Case(objective, scalar_minima(log_loss), tuple(CLASS_COUNTS), classes, **options)


def multiclass(objective, minimiser, **options):
    shapes = tuple(MULTICLASS_COUNTS)
    return Case(objective, minimiser, shapes, lambda s: classes(s, MULTICLASS_COUNTS), {"num_class": 3}, **options)


LOG_TARGET = {"target_transform": "log", "eval_metric": "mae"}
VECTOR_LEAVES = {"multi_strategy": "multi_output_tree"}
IN_UNITS_NEAR_ONE = ("skewed", "zero-heavy", "huge", "rare and high", "rare and low")  # the others are refused
CASES = {
    "squared": Case("reg:squarederror", scalar_minima(squared)),
    "linear": Case("reg:linear", scalar_minima(squared), ("skewed",)),
    "squared log": Case("reg:squaredlogerror", scalar_minima(squared_log)),
    "squared log1p": Case("reg:squaredlog1perror", scalar_minima(squared_log)),
    "normal": Case("reg:normal", stats.norm.fit, to_prediction=mean_and_deviation),
    "normal, vector leaves": Case("reg:normal", stats.norm.fit, params=VECTOR_LEAVES, to_prediction=mean_and_deviation),
    "log target": Case("reg:squarederror", scalar_minima(on_logarithms(squared)), POSITIVE, params=LOG_TARGET),
    "absolute": Case("reg:absoluteerror", scalar_minima(absolute)),
    "pseudo-Huber": Case("reg:pseudohubererror", scalar_minima(pseudo_huber)),
    "quantile": quantiles(0.9),
    "quantiles": quantiles(0.1, 0.5, 0.9),
    "low expectile": expectiles(0.01),
    "high expectile": expectiles(0.99),
    "expectiles": expectiles(0.1, 0.5, 0.9, shapes=IN_UNITS_NEAR_ONE),
    "many expectiles": expectiles(*np.arange(1, 20) / 20, shapes=IN_UNITS_NEAR_ONE),
    "poisson": Case("count:poisson", scalar_minima(poisson)),
    "gamma": Case("reg:gamma", scalar_minima(gamma), POSITIVE),
    "tweedie": Case("reg:tweedie", scalar_minima(tweedie(1.5))),
    "tweedie 1.1": Case("reg:tweedie", scalar_minima(tweedie(1.1)), params={"tweedie_variance_power": 1.1}),
    "aft normal": aft("normal", stats.norm),
    "aft logistic": aft("logistic", stats.logistic),
    "aft extreme": aft("extreme", stats.gumbel_l),
    "logistic": logistic("binary:logistic", slack_rows=1.5),
    "log-odds": logistic("binary:logitraw", slack_rows=1.5, to_prediction=special.expit),
    "probabilities": Case("reg:logistic", scalar_minima(log_loss), ("fractions", "tiny"), probabilities),
    "hinge": Case("binary:hinge", hinge_class, ("zero-heavy", "rare", "very rare", "rarely 0"), classes),
    "softprob": multiclass("multi:softprob", softmax_probabilities, slack_rows=1.5),
    "softmax": multiclass("multi:softmax", lambda labels: [softmax_probabilities(labels).argmax()]),
}
RANKERS = ["rank:ndcg", "rank:pairwise", "rank:map"]


def fitted(params, groups, **fields):
    """Each group's predictions, from a model that has been saved and loaded."""
    X = np.arange(len(groups)).repeat(list(map(len, groups)))[:, None]
    y = np.concatenate(groups)
    is_aft = params["objective"] == "survival:aft"
    labels = {"label_lower_bound": y, "label_upper_bound": y} if is_aft else {"label": y}
    booster = hb.Booster(model_file=hb.train(params, hb.DMatrix(X, **labels, **fields), ROUNDS).save_raw())
    predictions = booster.inplace_predict(np.arange(len(groups))[:, None], strict_shape=True)
    assert np.isfinite(predictions).all()
    return predictions.astype(np.float64)


def test_every_objective_has_a_case():
    assert {case.objective for case in CASES.values()} | {"survival:cox", *RANKERS} == set(OBJECTIVES)


@pytest.mark.parametrize(("name", "shape"), [(name, shape) for name, case in CASES.items() for shape in case.shapes])
def test_each_group_gets_the_minimiser_of_its_loss(name, shape):
    case = CASES[name]
    groups = case.groups(shape)
    wanted = np.array([case.minimiser(labels) for labels in groups])
    found = case.to_prediction(fitted({"objective": case.objective} | case.params, groups))
    for labels, own_found, own_wanted in zip(groups, found, wanted, strict=True):
        size = labels.std() if shape == "far from zero" else np.maximum(abs(own_wanted), labels.mean() / 100)
        assert (abs(own_found - own_wanted) <= 0.03 * size + case.slack_rows / len(labels)).all(), (found, wanted)


@pytest.mark.parametrize("censored_share", [0, 0.9])
@pytest.mark.parametrize("shape", POSITIVE[:-1])
def test_cox_puts_the_groups_in_the_order_of_their_risk(shape, censored_share):
    random = np.random.default_rng(1)
    groups = [np.where(random.random(len(t)) < censored_share * (len(t) > 100), -t, t) for t in amounts(shape)]
    hazards = fitted({"objective": "survival:cox"}, groups)[:, 0]
    assert hazards[0] > hazards[1] > hazards[2] > 0


@pytest.mark.parametrize("shape", ["skewed", "zero-heavy", "rare", "very rare"])
@pytest.mark.parametrize("objective", RANKERS)
def test_rankers_put_the_groups_in_the_order_of_their_relevance(objective, shape):
    groups = classes(shape)
    n_rows = sum(map(len, groups))
    scores = fitted({"objective": objective}, groups, qid=np.random.default_rng(2).integers(n_rows // 20, size=n_rows))
    relevance = np.array([labels.mean() for labels in groups])
    assert (np.diff(scores[:, 0])[np.diff(relevance) > 0] > 0).all()
