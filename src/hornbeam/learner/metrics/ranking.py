"""Scores of the order within each group, averaged over the groups by their weights."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.metrics import curves
from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.metrics.curves import precision_integral
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.learner.query_groups import Groups, check_grades, end_of_ties, position_at, require_groups
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

_ALL = 2**31 - 1


class _Sums(Struct):
    """A sum for each group, which its metric divides by the best possible one."""

    groups = Ref(Groups)
    cut = Int()
    gains = Array(np.float64)  # by place
    discounts = Array(np.float64)  # by position
    n_better = Array(np.int64)  # by place: the rows of the group that have a higher label
    counts = Array(np.int64)  # by place, for a task's own use
    sums = Array(np.float64)


def _group_task(summed: Callable[[_Sums, int, int], float]) -> Task:
    """The task for a helper that sums over a range of ranks."""

    def add_up(state: _Sums, item: int, worker: int) -> None:
        groups = state.groups
        for group in range(groups.batches[item], groups.batches[item + 1]):
            start = groups.starts[group]
            state.sums[group] = summed(state, start, min(groups.starts[group + 1], start + state.cut))

    return Task(add_up, summed.__name__)


@helper
def _discounted_gain(state: _Sums, start: int, stop: int) -> float:
    total = 0.0
    for rank in range(start, stop):
        total += state.gains[unsigned(start + position_at(state.groups, rank))] * state.discounts[rank - start]
    return total


@helper
def _precisions_at_hits(state: _Sums, start: int, stop: int) -> float:
    total = hits = 0.0
    for rank in range(start, stop):
        label = state.groups.labels[unsigned(start + position_at(state.groups, rank))]
        hits += label
        total += label * hits / (rank - start + 1)
    return total


@helper
def _precision_area(state: _Sums, start: int, stop: int) -> float:
    area = 0.0
    positives = 0.0
    rank = start
    while rank < stop:
        end = end_of_ties(state.groups, rank, stop)
        before = positives
        for tied in range(rank, end):
            positives += state.groups.labels[start + position_at(state.groups, tied)]
        area += precision_integral(before, rank - start - before, positives, end - start - positives)
        rank = end
    return area


@helper
def _better_ones_counted(state: _Sums, start: int, first: int, end: int) -> int:
    """Over some ranks, the sum of the rows with a higher label that the Fenwick tree in ``counts`` holds."""
    total = 0
    for rank in range(first, end):
        node = state.n_better[start + position_at(state.groups, rank)]
        while node:
            total += state.counts[start + node - 1]
            node &= node - 1
    return total


@helper
def _pairs_in_order(state: _Sums, start: int, stop: int) -> float:
    """The pairs whose better row has the higher score. A tie counts half."""
    state.counts[start:stop].fill(0)
    halves = 0
    rank = start
    while rank < stop:
        end = end_of_ties(state.groups, rank, stop)
        halves += _better_ones_counted(state, start, rank, end)
        for tied in range(rank, end):
            node = state.n_better[start + position_at(state.groups, tied)] + 1
            while node <= stop - start:
                state.counts[start + node - 1] += 1
                node += node & -node
        halves += _better_ones_counted(state, start, rank, end)
        rank = end
    return halves / 2


def _open(name: str, predictions: NDArray[np.float32], truth: EvaluationLabels, cut: int, binary: bool) -> _Sums:
    if len(predictions) != 1:
        raise ValueError(f"{name} ranks the rows of a group by one score, but the model has {len(predictions)} outputs")
    labels = truth.whole_labels().astype(np.float32, copy=False)
    if binary:
        refuse_labels(name, labels, (labels != 0) & (labels != 1), "that are 0 or 1")
    require_groups(name, truth.group_starts, truth.reducer)
    groups = Groups(labels[0], truth.weights, truth.group_starts, truth.group_order)
    return _Sums(groups=groups, cut=cut, sums=np.empty(len(groups.sizes)))


def _scorer(
    work: Task,
    state: _Sums,
    scores: NDArray[np.float32],
    ideals: NDArray[Any],
    weights: NDArray[Any],
    empty: float,
    reducer: Reducer,
) -> Scorer:
    """``empty`` is the score of a group whose best possible sum is 0."""
    shares = weights / reducer.sum(weights.sum())
    factors = shares / np.where(ideals > 0, ideals, np.inf)
    constant = empty * shares[ideals <= 0].sum()

    def score(threads: Team) -> float:
        state.groups.rank(scores, threads)
        threads.run(work, state, state.groups.n_batches)
        return reducer.sum(np.add.reduce(state.sums * factors) + constant)

    return score


class _OfTopRanks(Metric):
    """It looks at as many ranks as its argument says. A group without a relevant row scores 1, or 0 after a "-"."""

    maximize = True
    takes_argument = True
    work: ClassVar[Task] = _group_task(_discounted_gain)
    binary: ClassVar[bool] = True

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        if argument is not None and (argument < 1 or argument % 1):
            raise ValueError(f"the metric {name!r} needs a whole number of ranks, 1 or more, after the '@'")
        super().__init__(name, argument, settings)

    def prepare(self, state: _Sums, truth: EvaluationLabels) -> NDArray[Any]:
        """Give the task what it needs, and return each group's best possible sum."""
        raise NotImplementedError

    def bind(self, predictions: NDArray[np.float32], truth: EvaluationLabels) -> Scorer:
        state = _open(self.name, predictions, truth, int(min(self.argument or _ALL, _ALL)), self.binary)
        ideals = self.prepare(state, truth)
        empty = 0.0 if self.name.endswith("-") else 1.0
        return _scorer(self.work, state, predictions[0], ideals, state.groups.weights, empty, truth.reducer)


class NormalizedGain(_OfTopRanks):
    binary = False

    def prepare(self, state: _Sums, truth: EvaluationLabels) -> NDArray[Any]:
        check_grades(self.name, truth.labels, self.settings.ndcg_exp_gain)
        state.gains, state.discounts, ideals = state.groups.discounted_gains(self.settings.ndcg_exp_gain, state.cut)
        return ideals


class AveragePrecision(_OfTopRanks):
    work = _group_task(_precisions_at_hits)

    def prepare(self, state: _Sums, truth: EvaluationLabels) -> NDArray[Any]:
        return np.asarray(np.minimum(state.groups.total(state.groups.labels), state.cut))


class Precision(_OfTopRanks):
    def prepare(self, state: _Sums, truth: EvaluationLabels) -> NDArray[Any]:
        state.gains = state.groups.labels.astype(np.float64)
        state.discounts = np.ones(state.groups.sizes.max(initial=0))
        return np.asarray(np.minimum(state.groups.sizes, state.cut))


def _area_scorer(
    name: str, work: Task, state: _Sums, scores: NDArray[np.float32], ideals: NDArray[Any], reducer: Reducer
) -> Scorer:
    """Groups with a single label have no curve, and are left out."""
    weights = np.where(ideals > 0, state.groups.weights, 0)
    if not reducer.any(weights.any()):
        _, count = reducer.place(len(weights))
        raise ValueError(f"{name} needs a group with two different labels, but each of the {count} has one")
    return _scorer(work, state, scores, ideals, weights, 0.0, reducer)


class RocArea(curves.RocArea):
    """Within a group, it is the share of the pairs with different labels that are in the right order."""

    work = _group_task(_pairs_in_order)

    def bind(self, predictions: NDArray[np.float32], truth: EvaluationLabels) -> Scorer:
        if truth.group_starts is None:
            return super().bind(predictions, truth)
        state = _open(self.name, predictions, truth, _ALL, binary=False)
        state.n_better, state.counts = state.groups.rivals()
        ideals = state.groups.total(state.n_better)
        return _area_scorer(self.name, self.work, state, predictions[0], ideals, truth.reducer)


class PrecisionRecallArea(curves.PrecisionRecallArea):
    work = _group_task(_precision_area)

    def bind(self, predictions: NDArray[np.float32], truth: EvaluationLabels) -> Scorer:
        if truth.group_starts is None:
            return super().bind(predictions, truth)
        state = _open(self.name, predictions, truth, _ALL, binary=True)
        positives = state.groups.total(state.groups.labels)
        ideals = positives * (positives < state.groups.sizes)
        return _area_scorer(self.name, self.work, state, predictions[0], ideals, truth.reducer)
