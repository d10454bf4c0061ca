"""A curve over the rows of several workers, from a summary whose size does not depend on theirs.

With the two classes weighted alike, ``_N_EDGES`` evenly spaced quantiles of the scores are found exactly. Each is a
cell, and so is each gap between them, whose rows count as tied. A gap holds under 1 / _N_EDGES of the weight, so
the area under the ROC curve is off by at most 1 / (2 * _N_EDGES).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.metrics.base import Scorer
from hornbeam.learner.objectives.order import ascending_order, values_at_masses
from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.jit.struct import Array, Float, Struct
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

_N_EDGES = 2048


class Curve(NamedTuple):
    """A worker's rows, whose weights are negative for the negatives, and all workers' weight in the two classes."""

    scores: NDArray[np.float32]
    signed_weights: NDArray[np.float32]
    totals: NDArray[np.float64]


class _Points(Struct):
    positives = Array(np.float64)
    negatives = Array(np.float64)
    area = Float()


def points_task(segment: Callable[[float, float, float, float], float]) -> Task:
    """The task for a helper that gives the area between two points (positives, negatives) of a curve."""

    def sum_segments(state: _Points, item: int, worker: int) -> None:
        positives = state.positives
        negatives = state.negatives
        for i in range(1, len(positives)):
            state.area += segment(positives[i - 1], negatives[i - 1], positives[i], negatives[i])

    return Task(sum_segments, segment.__name__)


def shared_scorer(work: Task, curves: list[Curve], factors: NDArray[np.float64], reducer: Reducer) -> Scorer:
    """The sum of the curves' areas, each times its factor."""

    def area(curve: Curve, threads: Team) -> float:
        positives, negatives = _points(curve, reducer)
        state = _Points(positives=positives, negatives=negatives, area=0.0)
        threads.run(work, state)
        return float(state.area)

    return lambda threads: float(np.add.reduce(factors * [area(curve, threads) for curve in curves]))


def _points(curve: Curve, reducer: Reducer) -> NDArray[np.float64]:
    """(2, points): the positives and negatives down to each cell's end, from zero."""
    scores, signed_weights, totals = curve
    order = ascending_order(-scores)
    ordered = -scores[order]
    signed = signed_weights[order]
    passed = np.zeros((2, len(order) + 1))
    np.cumsum([np.maximum(signed, 0), np.maximum(-signed, 0)], axis=1, dtype=np.float64, out=passed[:, 1:])
    balanced = (passed[0] / totals[0] + passed[1] / totals[1]) / 2
    edges = values_at_masses(ordered, balanced, (np.arange(_N_EDGES) + 0.5) / _N_EDGES, reducer)
    edges = edges[np.append(True, edges[1:] > edges[:-1])]
    ends = np.stack([ordered.searchsorted(edges, "left"), ordered.searchsorted(edges, "right")], axis=1)
    return reducer.total(passed[:, np.concatenate([[0], ends.ravel(), [len(order)]])])
