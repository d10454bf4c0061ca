"""Areas under the ROC curve and the precision-recall curve.

Each prediction becomes a 64-bit key. The high half orders it, highest first, and the low half is
the row's weight, negated for a negative row. One NumPy sort of plain integers, which is
vectorised, then puts all that a scan needs in order.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.metrics.base import Metric, Scorer, Truth
from hornbeam.runtime.elementary import ZERO, log1p
from hornbeam.runtime.intrinsics import reinterpret, unsigned
from hornbeam.runtime.jit import Task, helper, task
from hornbeam.runtime.rows import Rows, block_of
from hornbeam.runtime.struct import Array
from hornbeam.runtime.team import Team

_THREADED_SORT_ROWS = 50_000  # below it, starting threads costs more than they save


class _Curves(Rows):
    """One curve for each output. ``run`` fills ``keys``."""

    predictions = Array(np.float32, 2)
    signed_weights = Array(np.float32, 2)
    keys = Array(np.int64, 2)
    areas = Array(np.float64)


@task
def _pack(state: _Curves, item: int, worker: int) -> None:
    start, count, _ = block_of(state, item)
    for output in range(len(state.keys)):
        predictions, weights = state.predictions[output, start:], state.signed_weights[output, start:]
        keys = state.keys[output, start:]
        for row in range(count):
            i = unsigned(row)
            bits = np.int64(reinterpret(ZERO - predictions[i], np.int32))  # both zeros become +0
            keys[i] = ((bits ^ 0x7FFFFFFF if bits < 0 else bits) << 32) | np.int64(reinterpret(weights[i], np.uint32))


def _scan_task(segment: Callable[[float, float, float, float], float]) -> Task:
    """The task for a helper that gives the area between two points (positives, negatives) of a curve."""

    def scan(state: _Curves, output: int, worker: int) -> None:
        keys, area = state.keys[output], 0.0
        positives = negatives = positives_before = negatives_before = 0.0
        for row in range(len(keys)):
            key = keys[unsigned(row)]
            if (key ^ keys[unsigned(max(row - 1, 0))]) >> 32:
                area += segment(positives_before, negatives_before, positives, negatives)
                positives_before, negatives_before = positives, negatives
            bits = np.int32(key)  # masks, since a branch on the label would be guessed wrong
            positives += reinterpret(np.int32(bits & ~(bits >> 31)), np.float32)
            negatives -= reinterpret(np.int32(bits & (bits >> 31)), np.float32)
        state.areas[output] = area + segment(positives_before, negatives_before, positives, negatives)

    return Task(scan, segment.__name__)


@helper
def _trapezoid(positives_before: float, negatives_before: float, positives: float, negatives: float) -> float:
    return (negatives - negatives_before) * (positives + positives_before) * 0.5


@helper
def _precision_integral(positives_before: float, negatives_before: float, positives: float, negatives: float) -> float:
    """The integral of precision over the positives, with the negatives growing in proportion."""
    if positives == positives_before:
        return 0.0
    before, gained = positives_before + negatives_before, positives - positives_before
    step = gained + (negatives - negatives_before)
    share = gained / step
    growth = np.float64(log1p(np.float32(step / before))) if before > 0 else 0.0
    return share * (gained + (positives_before - before * share) * growth)


class _Area(Metric):
    """Classes count by their weight, each against the rest. Several label columns count equally."""

    maximize = True
    scan: ClassVar[Task]

    def whole(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        """The area that perfect predictions reach."""
        raise NotImplementedError

    def bind(self, predictions: NDArray[np.float32], truth: Truth) -> Scorer:
        n_outputs, n_rows = predictions.shape
        multiclass = len(truth.labels) != n_outputs
        labels = truth.labels if truth.offset is None else truth.labels + truth.offset[:, None]
        if not multiclass:
            refuse_labels(self.name, labels, (labels != 0) & (labels != 1), "that are 0 or 1")
        is_positive = labels == (np.arange(n_outputs)[:, None] if multiclass else 1)
        weights = np.float32(1) if truth.weights is None else truth.weights
        curves = _Curves(_pack, n_rows)
        curves.predictions, curves.signed_weights = predictions, np.where(is_positive, weights, -weights)
        curves.keys, curves.areas = np.empty(predictions.shape, np.int64), np.empty(n_outputs)
        factors = self._factors(curves.signed_weights, multiclass)

        def score(threads: Team) -> float:
            curves.run(threads)
            if n_rows < _THREADED_SORT_ROWS:
                curves.keys.sort()
            else:
                threads.map(np.ndarray.sort, list(curves.keys))
            threads.run(self.scan, curves, n_outputs)
            return float(np.add.reduce(curves.areas * factors))

        return score

    def _factors(self, signed_weights: NDArray[np.float32], multiclass: bool) -> NDArray[np.float64]:
        """What each curve's area is multiplied by. A class without rows counts for nothing."""
        positives = np.maximum(signed_weights, 0).sum(axis=1, dtype=np.float64)
        negatives = -np.minimum(signed_weights, 0).sum(axis=1, dtype=np.float64)
        defined = (positives > 0) & (negatives > 0)
        if not (defined.any() if multiclass else defined.all()):
            raise ValueError(f"{self.name} needs rows of two classes, but all {signed_weights.shape[1]} rows have one")
        shares = positives / positives.sum() if multiclass else 1 / len(positives)
        return np.asarray(shares / np.where(defined, self.whole(positives, negatives), np.inf))


class RocArea(_Area):
    scan = _scan_task(_trapezoid)

    def whole(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        return positives * negatives


class PrecisionRecallArea(_Area):
    scan = _scan_task(_precision_integral)

    def whole(self, positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> NDArray[np.float64]:
        return positives
