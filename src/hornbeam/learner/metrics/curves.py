"""Areas under the ROC curve and the precision-recall curve."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.metrics.binned_curves import Curve, points_task, shared_scorer
from hornbeam.learner.metrics.ranked import Ranked, masses_of
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import log1p


def _scan_task(segment: Callable[[float, float, float, float], float]) -> Task:
    """The task for a helper that gives the area between two points (positives, negatives) of a curve."""

    def scan(state: Ranked, item: int, worker: int) -> None:
        output, bucket = divmod(item, state.areas.shape[1])
        keys = state.keys[output, 1, state.starts[output, bucket] : state.starts[output, bucket + 1]]
        positives = negatives = area = 0.0
        for earlier in range(bucket):
            positives += state.masses[output, earlier, 0]
            negatives += state.masses[output, earlier, 1]
        positives_before = positives
        negatives_before = negatives
        for row in range(len(keys)):
            key = keys[unsigned(row)]
            if (key ^ keys[unsigned(max(row - 1, 0))]) >> 32:
                area += segment(positives_before, negatives_before, positives, negatives)
                positives_before = positives
                negatives_before = negatives
            positive, negative = masses_of(key)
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

    def whole(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        """The area that perfect predictions reach."""
        raise NotImplementedError

    def bind(self, predictions: NDArray[np.float32], truth: EvaluationLabels) -> Scorer:
        n_outputs = len(predictions)
        multiclass = len(truth.labels) != n_outputs
        labels = truth.whole_labels()
        if not multiclass:
            refuse_labels(self.name, labels, (labels != 0) & (labels != 1), "that are 0 or 1")
        is_positive = labels == (np.arange(n_outputs)[:, None] if multiclass else 1)
        weights = np.float32(1) if truth.weights is None else truth.weights
        signed_weights = np.where(is_positive, weights, -weights)
        parts = np.maximum(signed_weights, 0), -np.minimum(signed_weights, 0)
        totals = truth.reducer.total([part.sum(axis=1, dtype=np.float64) for part in parts])
        factors = self._factors(totals[0], totals[1], truth.reducer.place(labels.shape[1])[1], multiclass)
        if truth.reducer.size > 1:
            curves = [Curve(predictions[k], signed_weights[k], totals[:, k]) for k in np.flatnonzero(factors)]
            return shared_scorer(self.scan_points, curves, factors[factors != 0], truth.reducer)
        ranked = Ranked(predictions, signed_weights)

        def score(threads: Team) -> float:
            ranked.sort(threads)
            threads.run(self.scan, ranked, ranked.areas.size)
            return float(np.add.reduce(np.add.reduce(ranked.areas, 1) * factors))

        return score

    def _factors(
        self, positives: NDArray[np.float64], negatives: NDArray[np.float64], n_rows: int, multiclass: bool
    ) -> NDArray[np.float64]:
        """What each curve's area is multiplied by. A class without rows counts for nothing."""
        defined = (positives > 0) & (negatives > 0)
        if not (defined.any() if multiclass else defined.all()):
            raise ValueError(f"{self.name} needs rows of two classes, but all {n_rows} rows have one")
        shares = positives / positives.sum() if multiclass else 1 / len(positives)
        return np.asarray(shares / np.where(defined, self.whole(positives, negatives), np.inf))


class RocArea(_Area):
    scan = _scan_task(_trapezoid)
    scan_points = points_task(_trapezoid)

    def whole(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        return positives * negatives


class PrecisionRecallArea(_Area):
    scan = _scan_task(precision_integral)
    scan_points = points_task(precision_integral)

    def whole(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        return positives
