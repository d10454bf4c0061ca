"""Scores of the order within each group, averaged over the groups by their weights."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_non_binary
from hornbeam.learner.metrics.auc import UngroupedPrecisionRecallArea, UngroupedRocArea, precision_integral
from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.learner.query_groups import QueryGroups, check_grades, end_of_ties, position_at, require_groups
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

_ALL = 2**31 - 1


class _GroupSums(Struct):
    """A sum for each group, which its metric divides by the best possible one."""

    groups = Ref(QueryGroups)
    top_k = Int()  # the number of ranks that count
    gains = Array(np.float64)  # by place
    discounts = Array(np.float64)  # by position
    n_better = Array(np.int64)  # by place: the rows of the group that have a higher label
    counts = Array(np.int64)  # by place, scratch space for a Fenwick tree
    sums = Array(np.float64)  # by group


def _group_kernel(summed: Callable[[_GroupSums, int, int], float]) -> Task:
    """The kernel that writes ``sums`` for a batch of groups, from a helper that sums over a range of ranks."""

    def add_up(state: _GroupSums, item: int, worker: int) -> None:
        groups = state.groups
        for group in range(groups.batches[item], groups.batches[item + 1]):
            start = groups.starts[group]
            state.sums[group] = summed(state, start, min(groups.starts[group + 1], start + state.top_k))

    return Task(add_up, summed.__name__)


@helper
def _discounted_gain(state: _GroupSums, start: int, stop: int) -> float:
    total = 0.0
    for rank in range(start, stop):
        total += state.gains[unsigned(start + position_at(state.groups, rank))] * state.discounts[rank - start]
    return total


@helper
def _precisions_at_hits(state: _GroupSums, start: int, stop: int) -> float:
    total = hits = 0.0
    for rank in range(start, stop):
        label = state.groups.labels[unsigned(start + position_at(state.groups, rank))]
        hits += label
        total += label * hits / (rank - start + 1)
    return total


@helper
def _precision_area(state: _GroupSums, start: int, stop: int) -> float:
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
def _count_better_rows(state: _GroupSums, start: int, first: int, end: int) -> int:
    """Over some ranks, the sum of the rows with a higher label that the Fenwick tree in ``counts`` holds."""
    total = 0
    for rank in range(first, end):
        node = state.n_better[start + position_at(state.groups, rank)]
        while node:
            total += state.counts[start + node - 1]
            node &= node - 1
    return total


@helper
def _pairs_in_order(state: _GroupSums, start: int, stop: int) -> float:
    """The pairs whose better row has the higher score. A tie counts half."""
    state.counts[start:stop].fill(0)
    halves = 0
    rank = start
    while rank < stop:
        end = end_of_ties(state.groups, rank, stop)
        halves += _count_better_rows(state, start, rank, end)
        for tied in range(rank, end):
            node = state.n_better[start + position_at(state.groups, tied)] + 1
            while node <= stop - start:
                state.counts[start + node - 1] += 1
                node += node & -node
        halves += _count_better_rows(state, start, rank, end)
        rank = end
    return halves / 2


def _new_sums(
    name: str, predictions: NDArray[np.float32], evaluation: EvaluationLabels, top_k: int, binary: bool
) -> _GroupSums:
    if len(predictions) != 1:
        raise ValueError(f"{name} ranks the rows of a group by one score, but the model has {len(predictions)} outputs")
    labels = evaluation.original_labels().astype(np.float32, copy=False)
    if binary:
        refuse_non_binary(name, labels)
    require_groups(name, evaluation.group_starts, evaluation.reducer)
    groups = QueryGroups(labels[0], evaluation.weights, evaluation.group_starts, evaluation.group_order)
    return _GroupSums(groups=groups, top_k=top_k, sums=np.empty(len(groups.sizes)))


def _scorer(
    kernel: Task,
    state: _GroupSums,
    scores: NDArray[np.float32],
    ideals: NDArray[Any],
    weights: NDArray[Any],
    empty_score: float,
    reducer: Reducer,
) -> Scorer:
    """``empty_score`` is the score of a group whose best possible sum is 0."""
    shares = weights / reducer.sum(weights.sum())
    factors = shares / np.where(ideals > 0, ideals, np.inf)
    constant = empty_score * shares[ideals <= 0].sum()

    def score(threads: Team) -> float:
        state.groups.rank(scores, threads)
        threads.run(kernel, state, state.groups.n_batches)
        return reducer.sum(np.add.reduce(state.sums * factors) + constant)

    return score


class _TopKMetric(Metric):
    """It looks at as many ranks as its argument says. A group without a relevant row scores 1, or 0 after a "-"."""

    maximize = True
    takes_argument = True
    kernel: ClassVar[Task] = _group_kernel(_discounted_gain)
    binary: ClassVar[bool] = True

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        if argument is not None and (argument < 1 or argument % 1):
            raise ValueError(f"the metric {name!r} needs a whole number of ranks, 1 or more, after the '@'")
        super().__init__(name, argument, settings)

    def prepare(self, state: _GroupSums, evaluation: EvaluationLabels) -> NDArray[Any]:
        """Give the kernel what it needs, and return each group's best possible sum."""
        raise NotImplementedError

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        state = _new_sums(self.name, predictions, evaluation, int(min(self.argument or _ALL, _ALL)), self.binary)
        ideals = self.prepare(state, evaluation)
        empty_score = 0.0 if self.name.endswith("-") else 1.0
        return _scorer(
            self.kernel, state, predictions[0], ideals, state.groups.weights, empty_score, evaluation.reducer
        )


class NormalizedGain(_TopKMetric):
    binary = False

    def prepare(self, state: _GroupSums, evaluation: EvaluationLabels) -> NDArray[Any]:
        check_grades(self.name, evaluation.labels, self.settings.ndcg_exp_gain)
        state.gains, state.discounts, ideals = state.groups.discounted_gains(self.settings.ndcg_exp_gain, state.top_k)
        return ideals


class AveragePrecision(_TopKMetric):
    kernel = _group_kernel(_precisions_at_hits)

    def prepare(self, state: _GroupSums, evaluation: EvaluationLabels) -> NDArray[Any]:
        return np.asarray(np.minimum(state.groups.total(state.groups.labels), state.top_k))


class Precision(_TopKMetric):
    def prepare(self, state: _GroupSums, evaluation: EvaluationLabels) -> NDArray[Any]:
        state.gains = state.groups.labels.astype(np.float64)
        state.discounts = np.ones(state.groups.sizes.max(initial=0))
        return np.asarray(np.minimum(state.groups.sizes, state.top_k))


def _area_scorer(
    name: str, kernel: Task, state: _GroupSums, scores: NDArray[np.float32], ideals: NDArray[Any], reducer: Reducer
) -> Scorer:
    """Groups with a single label have no curve, and are left out."""
    weights = np.where(ideals > 0, state.groups.weights, 0)
    if not reducer.any(weights.any()):
        _, count = reducer.place(len(weights))
        raise ValueError(f"{name} needs a group with two different labels, but each of the {count} has one")
    return _scorer(kernel, state, scores, ideals, weights, 0.0, reducer)


class RocArea(UngroupedRocArea):
    """Within a group, it is the share of the pairs with different labels that are in the right order."""

    kernel = _group_kernel(_pairs_in_order)

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        if evaluation.group_starts is None:
            return super().bind(predictions, evaluation)
        state = _new_sums(self.name, predictions, evaluation, _ALL, binary=False)
        state.n_better, state.counts = state.groups.label_counts()
        ideals = state.groups.total(state.n_better)
        return _area_scorer(self.name, self.kernel, state, predictions[0], ideals, evaluation.reducer)


class PrecisionRecallArea(UngroupedPrecisionRecallArea):
    kernel = _group_kernel(_precision_area)

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        if evaluation.group_starts is None:
            return super().bind(predictions, evaluation)
        state = _new_sums(self.name, predictions, evaluation, _ALL, binary=True)
        positives = state.groups.total(state.groups.labels)
        ideals = positives * (positives < state.groups.sizes)
        return _area_scorer(self.name, self.kernel, state, predictions[0], ideals, evaluation.reducer)
