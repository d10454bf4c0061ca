"""Areas under the ROC curve and the precision-recall curve.

Each prediction becomes a 64-bit key. The high half orders it, highest first, and the low half is
the row's weight, negated for a negative row. A radix sort on the high half then puts all that a
scan needs in order. NumPy's sort of the keys took 9 to 42 ns a row, against 5 for all of AUC.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels, unsupported
from hornbeam.metrics.base import Metric, Scorer, Truth
from hornbeam.runtime.elementary import ZERO, log1p
from hornbeam.runtime.intrinsics import reinterpret, unsigned
from hornbeam.runtime.jit import Task, helper
from hornbeam.runtime.struct import Array, Struct
from hornbeam.runtime.team import Team

_DIGIT_BITS = 11  # three passes cover 32 bits, and a pass's counters fit the first cache
_N_DIGITS = 1 << _DIGIT_BITS


class _Curves(Struct):
    """One curve for each output."""

    predictions = Array(np.float32, 2)
    signed_weights = Array(np.float32, 2)
    keys = Array(np.int64, 3)  # (workers, 2, rows)
    places = Array(np.uint32, 3)  # (workers, passes, digits)
    areas = Array(np.float64)


@helper
def _digit(key: int, number: int) -> Any:
    return (unsigned(key) >> unsigned(32 + _DIGIT_BITS * number)) & unsigned(_N_DIGITS - 1)


@helper
def _pack(predictions: NDArray[np.float32], weights: NDArray[np.float32], keys: NDArray[np.int64]) -> None:
    for row in range(len(keys)):
        i = unsigned(row)
        bits = np.int64(reinterpret(ZERO - predictions[i], np.int32))  # both zeros become +0
        keys[i] = ((~bits if bits < 0 else bits | 0x80000000) << 32) | np.int64(reinterpret(weights[i], np.uint32))


@helper
def _sort(keys: NDArray[np.int64], places: NDArray[np.uint32]) -> None:
    """Sort ``keys[0]`` into ``keys[1]``, by their high halves, lowest digit first."""
    for number in range(3):
        for digit in range(_N_DIGITS):
            places[number, digit] = 0
    for key in keys[0]:
        for number in range(3):
            places[number, _digit(key, number)] += 1
    for number in range(3):
        next_place, target, total = places[number], keys[1 - number % 2], 0
        for digit in range(_N_DIGITS):
            next_place[digit], total = total, total + next_place[digit]
        for key in keys[number % 2]:
            place = next_place[_digit(key, number)]
            target[place], next_place[_digit(key, number)] = key, place + 1


def _scan_task(segment: Callable[[float, float, float, float], float]) -> Task:
    """The task for a helper that gives the area between two points (positives, negatives) of a curve."""

    def scan(state: _Curves, output: int, worker: int) -> None:
        _pack(state.predictions[output], state.signed_weights[output], state.keys[worker, 0])
        _sort(state.keys[worker], state.places[worker])
        keys, area = state.keys[worker, 1], 0.0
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
        if truth.group_starts is not None:
            raise unsupported(f"{self.name} within groups; leave out group and qid to score all rows together")
        n_outputs, n_rows = predictions.shape
        multiclass = len(truth.labels) != n_outputs
        labels = truth.labels if truth.offset is None else truth.labels + truth.offset[:, None]
        if not multiclass:
            refuse_labels(self.name, labels, (labels != 0) & (labels != 1), "that are 0 or 1")
        is_positive = labels == (np.arange(n_outputs)[:, None] if multiclass else 1)
        weights = np.float32(1) if truth.weights is None else truth.weights
        signed_weights = np.where(is_positive, weights, -weights)
        curves = _Curves(predictions=predictions, signed_weights=signed_weights, areas=np.empty(n_outputs))
        factors, n_buffers = self._factors(signed_weights, multiclass), 0

        def score(threads: Team) -> float:
            nonlocal n_buffers
            if n_buffers < (n_workers := threads.size if n_outputs > 1 else 1):
                curves.keys = np.empty((n_workers, 2, n_rows), np.int64)
                curves.places, n_buffers = np.empty((n_workers, 3, _N_DIGITS), np.uint32), n_workers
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
