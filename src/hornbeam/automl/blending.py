"""Chooses what goes into the recipe's model: the members' shares, the calibration, and the folds that are kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.matrix_data import MatrixData
from hornbeam.learner.boosting.start import less_offset
from hornbeam.learner.boosting.tracked import TrackedSet
from hornbeam.learner.metrics.base import Metric
from hornbeam.learner.objectives.base import LinkFunction
from hornbeam.learner.params.parse import Params, default_metric
from hornbeam.model.averaging import Calibration
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model
from hornbeam.runtime.parallel.team import team

_PICKS_PER_MEMBER = 3
_EXTRA_PICKS = 1  # for each member that was picked; they draw the shares towards equal, which suits a noisy score
_NODES_PER_TREE = 35  # in prediction, a tree costs as much as this many nodes, besides its own
_SLOPES = np.arange(0, 66) / 50  # to try; they reach 0, since a model that has learned only noise is best left out


@dataclass(frozen=True)
class Blend:
    shares: list[float]
    """For each member. They add up to 1, and some may be 0."""

    calibration: Calibration
    margins: NDArray[Any]
    """(outputs, rows): those of the calibrated blend."""


def blend(
    start: Model, params: Params, validated: MatrixData, margins: Sequence[NDArray[Any]], calibrates: bool = True
) -> Blend:
    """From each member's out-of-fold ``margins``, (outputs, rows), for ``validated``. ``start`` has no trees."""
    tracked = TrackedSet(start, params, validated)
    objective = params.objective

    def loss(candidate: NDArray[Any], metric: Metric = params.metrics[-1]) -> float:
        tracked.margins[:] = less_offset(candidate, start.forest.offset)
        return tracked.score((metric,), threads)[0] * (-1 if metric.maximize else 1)

    def mixed(amounts: NDArray[np.float64]) -> NDArray[Any]:
        return np.asarray(sum(share * own for share, own in zip(amounts / amounts.sum(), margins, strict=True)))

    with team(params.nthread) as threads:
        picks = np.zeros(len(margins))
        one_more = np.eye(len(margins))
        for _ in range(1 + _PICKS_PER_MEMBER * len(margins)):  # greedy selection with replacement
            picks += min(one_more, key=lambda pick: loss(mixed(picks + pick)))
        amounts = np.where(picks, picks + _EXTRA_PICKS, 0)
        blended = mixed(amounts)
        calibration = Calibration(1.0, _centre(blended, params, validated))
        if calibrates and (objective.task.is_classification or objective.link is LinkFunction.IDENTITY):
            own_loss = default_metric(objective)  # a metric such as the AUC would not notice the slope
            candidates = [Calibration(slope, calibration.centre) for slope in _SLOPES.tolist()]
            calibration = min(candidates, key=lambda each: loss(each.applied(blended), own_loss))
    return Blend((amounts / amounts.sum()).tolist(), calibration, calibration.applied(blended))


def _centre(margins: NDArray[Any], params: Params, validated: MatrixData) -> NDArray[np.float64]:
    """For each output, the margin about which a small change of slope leaves the mean prediction as it is."""
    row_weights = validated.info.row_weights
    weights = np.ones(margins.shape) * (1 if row_weights is None else row_weights)
    if params.objective.task.is_classification:
        probabilities = params.objective.predict(np.ascontiguousarray(margins, np.float32), params.nthread)
        weights *= probabilities * (1 - probabilities) + 1e-12
    return np.asarray(np.average(margins, axis=1, weights=weights), np.float64)


def prediction_cost(forest: Forest) -> int:
    """A number in proportion to the time that a forest takes to predict a large batch."""
    return sum(len(tree.nodes) + _NODES_PER_TREE for tree in forest.trees)


def folds_within(forests: Sequence[Sequence[Forest]], shares: Sequence[float], most_cost: float) -> list[list[int]]:
    """For each member, the folds whose forests are kept. A member with a share keeps one, even past ``most_cost``.

    A member's ``n`` models add noise to the blend in proportion to ``share**2 / n``. So the model that is left out
    next is the one that adds least of that for the cost that it saves.
    """
    costs = [prediction_cost(own[0]) for own in forests]
    counts = [len(own) if share else 0 for own, share in zip(forests, shares, strict=True)]
    while np.dot(costs, counts) > most_cost and max(counts) > 1:
        candidates = [i for i, count in enumerate(counts) if count > 1]
        counts[min(candidates, key=lambda i: shares[i] ** 2 / (counts[i] * (counts[i] - 1) * costs[i]))] -= 1
    firsts = np.cumsum([0, *counts]).tolist()  # the members keep different folds, so that no rows are left out of all
    return [
        sorted((first + i) % len(own) for i in range(count))
        for own, first, count in zip(forests, firsts, counts, strict=False)
    ]
