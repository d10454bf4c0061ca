"""Areas under the ROC curve and the precision-recall curve.

On one machine the rows are sorted (``auc_sorting.py``) and scanned, and the area is exact.

Across workers the curve comes from a summary whose size does not depend on the number of rows.
With the two classes weighted alike, ``_N_EDGES`` evenly spaced quantiles of the scores are found exactly. Each is a
bin, and so is each gap between them, whose rows count as tied. A gap holds under 1 / _N_EDGES of the weight, so
the area under the ROC curve is off by at most 1 / (2 * _N_EDGES).
"""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_non_binary
from hornbeam.learner.metrics.auc_sorting import SortedPredictions, class_weights_of
from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.objectives.quantiles import ascending_order, values_at_weights
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array, Float, Struct
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import log1p

_N_EDGES = 2048


class LocalCurve(NamedTuple):
    """A worker's rows, whose weights are negative for the negatives, and all workers' weight in the two classes."""

    scores: NDArray[np.float32]
    signed_weights: NDArray[np.float32]
    totals: NDArray[np.float64]


class _Points(Struct):
    positives = Array(np.float64)  # (points,): cumulative weights
    negatives = Array(np.float64)  # (points,)
    area = Float()


def points_kernel(segment: Callable[[float, float, float, float], float]) -> Task:
    """The kernel that adds up ``area``, from a helper that gives the area between two neighbouring points."""

    def sum_segments(state: _Points, item: int, worker: int) -> None:
        positives = state.positives
        negatives = state.negatives
        for i in range(1, len(positives)):
            state.area += segment(positives[i - 1], negatives[i - 1], positives[i], negatives[i])

    return Task(sum_segments, segment.__name__)


def distributed_scorer(
    kernel: Task, curves: list[LocalCurve], factors: NDArray[np.float64], reducer: Reducer
) -> Scorer:
    """The sum of the curves' areas, each times its factor."""

    def area(curve: LocalCurve, threads: Team) -> float:
        positives, negatives = _points(curve, reducer)
        state = _Points(positives=positives, negatives=negatives, area=0.0)
        threads.run(kernel, state)
        return float(state.area)

    return lambda threads: float(np.add.reduce(factors * [area(curve, threads) for curve in curves]))


def _points(curve: LocalCurve, reducer: Reducer) -> NDArray[np.float64]:
    """(2, points): the positives and negatives down to each bin's end, from zero."""
    scores, signed_weights, totals = curve
    order = ascending_order(-scores)
    ordered = -scores[order]
    signed = signed_weights[order]
    passed = np.zeros((2, len(order) + 1))
    np.cumsum([np.maximum(signed, 0), np.maximum(-signed, 0)], axis=1, dtype=np.float64, out=passed[:, 1:])
    balanced = (passed[0] / totals[0] + passed[1] / totals[1]) / 2
    edges = values_at_weights(ordered, balanced, (np.arange(_N_EDGES) + 0.5) / _N_EDGES, reducer)
    edges = edges[np.append(True, edges[1:] > edges[:-1])]
    ends = np.stack([ordered.searchsorted(edges, "left"), ordered.searchsorted(edges, "right")], axis=1)
    return reducer.total(passed[:, np.concatenate([[0], ends.ravel(), [len(order)]])])


def _scan_kernel(segment: Callable[[float, float, float, float], float]) -> Task:
    """The kernel that writes one sorted bucket's entry of ``areas``.

    ``segment`` is a helper that gives the area between two points (positives, negatives) of the curve.
    """

    def scan(state: SortedPredictions, item: int, worker: int) -> None:
        output, bucket = divmod(item, state.areas.shape[1])
        keys = state.keys[output, 1, state.starts[output, bucket] : state.starts[output, bucket + 1]]
        positives = negatives = area = 0.0
        for earlier in range(bucket):
            positives += state.class_weights[output, earlier, 0]
            negatives += state.class_weights[output, earlier, 1]
        positives_before = positives
        negatives_before = negatives
        for row in range(len(keys)):
            key = keys[unsigned(row)]
            if (key ^ keys[unsigned(max(row - 1, 0))]) >> 32:
                area += segment(positives_before, negatives_before, positives, negatives)
                positives_before = positives
                negatives_before = negatives
            positive, negative = class_weights_of(key)
            positives = positives + positive
            negatives = negatives + negative
        state.areas[output, bucket] = area + segment(positives_before, negatives_before, positives, negatives)

    return Task(scan, segment.__name__)


@helper
def _trapezoid(positives_before: float, negatives_before: float, positives: float, negatives: float) -> float:
    return (negatives - negatives_before) * (positives + positives_before) * 0.5


@helper
def precision_integral(positives_before: float, negatives_before: float, positives: float, negatives: float) -> float:
    """The integral of precision over the positives, with the negatives growing in proportion."""
    if positives == positives_before:
        return 0.0
    before = positives_before + negatives_before
    gained = positives - positives_before
    step = gained + (negatives - negatives_before)
    share = gained / step
    growth = np.float64(log1p(np.float32(step / before))) if before > 0 else 0.0
    return share * (gained + (positives_before - before * share) * growth)


class _Area(Metric):
    """Classes count by their weight, each against the rest. Several label columns count equally."""

    maximize = True
    scan: ClassVar[Task]
    scan_points: ClassVar[Task]
    """In place of ``scan``, across workers."""

    def perfect_area(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        """The area that perfect predictions reach."""
        raise NotImplementedError

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        n_outputs = len(predictions)
        multiclass = len(evaluation.labels) != n_outputs
        labels = evaluation.original_labels()
        if not multiclass:
            refuse_non_binary(self.name, labels)
        is_positive = labels == (np.arange(n_outputs)[:, None] if multiclass else 1)
        weights = np.float32(1) if evaluation.weights is None else evaluation.weights
        signed_weights = np.where(is_positive, weights, -weights)
        parts = np.maximum(signed_weights, 0), -np.minimum(signed_weights, 0)
        totals = evaluation.reducer.total([part.sum(axis=1, dtype=np.float64) for part in parts])
        factors = self._factors(totals[0], totals[1], evaluation.reducer.place(labels.shape[1])[1], multiclass)
        if evaluation.reducer.size > 1:
            curves = [LocalCurve(predictions[k], signed_weights[k], totals[:, k]) for k in np.flatnonzero(factors)]
            return distributed_scorer(self.scan_points, curves, factors[factors != 0], evaluation.reducer)
        by_prediction = SortedPredictions(predictions, signed_weights)

        def score(threads: Team) -> float:
            by_prediction.sort(threads)
            threads.run(self.scan, by_prediction, by_prediction.areas.size)
            return float(np.add.reduce(np.add.reduce(by_prediction.areas, 1) * factors))

        return score

    def _factors(
        self, positives: NDArray[np.float64], negatives: NDArray[np.float64], n_rows: int, multiclass: bool
    ) -> NDArray[np.float64]:
        """What each curve's area is multiplied by. A class without rows counts for nothing."""
        defined = (positives > 0) & (negatives > 0)
        if not (defined.any() if multiclass else defined.all()):
            raise ValueError(f"{self.name} needs rows of two classes, but all {n_rows} rows have one")
        shares = positives / positives.sum() if multiclass else 1 / len(positives)
        return np.asarray(shares / np.where(defined, self.perfect_area(positives, negatives), np.inf))


class UngroupedRocArea(_Area):
    scan = _scan_kernel(_trapezoid)
    scan_points = points_kernel(_trapezoid)

    def perfect_area(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        return positives * negatives


class UngroupedPrecisionRecallArea(_Area):
    scan = _scan_kernel(precision_integral)
    scan_points = points_kernel(precision_integral)

    def perfect_area(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        return positives
