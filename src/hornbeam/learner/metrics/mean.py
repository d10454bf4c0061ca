"""Metrics that are a weighted mean of one term for each row.

A block's terms are added into a fixed number of float64 lanes, and the lanes and blocks in order.
That vectorises, yet gives the same sum on any machine and with any number of threads.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array
from hornbeam.runtime.parallel.row_blocks import RowBlocks, block_of
from hornbeam.runtime.parallel.team import Team

_LANES = 256


class Terms(RowBlocks):
    """``run`` writes each block's weighted sum of terms to ``sums``."""

    predictions = Array(np.float32, 2)
    labels = Array(np.float32, 2)
    offset = Array(np.float64)
    options = Array(np.float64)
    lanes = Array(np.float64, 2)  # (blocks, _LANES)
    sums = Array(np.float64)


@helper
def add_terms(term: Any, values: Any, labels: Any, offset: float, option: float, state: Terms, item: int) -> None:
    """Add a block's ``term(value, label, option)`` to its sum. Both arrays begin at its first row."""
    _, count, weights = block_of(state, item)
    lanes = state.lanes[item]
    total = 0.0
    for lane in range(_LANES):
        lanes[unsigned(lane)] = 0
    for first in range(0, count, _LANES):
        for lane in range(min(_LANES, count - first)):
            i = unsigned(first + lane)
            value = term(values[i] + offset, labels[i] + offset, option)
            lanes[unsigned(lane)] += value * weights[i] if weights[i] > 0 else 0.0
    for lane in range(_LANES):
        total += lanes[unsigned(lane)]
    state.sums[item] += total


def mean_task(term: Callable[[float, float, float], float]) -> Task:
    """The task for a helper ``(prediction, label, option) -> term``, over every output."""

    def sum_terms(state: Terms, item: int, worker: int) -> None:
        start, _, _ = block_of(state, item)
        state.sums[item] = 0
        for output in range(len(state.predictions)):
            predictions = state.predictions[output, start:]
            labels = state.labels[output, start:]
            add_terms(term, predictions, labels, state.offset[output], state.options[output], state, item)

    return Task(sum_terms, term.__name__)


class Mean(Metric):
    """A weighted mean of terms, which ``finish`` turns into the score."""

    work: Task

    @property
    def option(self) -> float | Sequence[float]:
        """The number that the term depends on, if there is one. Each output may have its own."""
        return 0.0

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        """Refuse labels that the term is not defined for."""
        if len(labels) != n_outputs:
            raise ValueError(f"{self.name} does not suit a multiclass model; use mlogloss, merror, auc or aucpr")

    def finish(self, mean: float) -> float:
        return mean

    def bind(self, predictions: NDArray[np.float32], truth: EvaluationLabels) -> Scorer:
        n_outputs, n_rows = predictions.shape
        self.check(truth.whole_labels(), n_outputs)
        terms = Terms(self.work, n_rows, truth.weights)
        terms.predictions = predictions
        terms.labels = truth.labels
        terms.options = np.full(n_outputs, self.option, float)
        terms.offset = np.zeros(n_outputs) if truth.offset is None else truth.offset
        terms.lanes = np.empty((terms.n_blocks, _LANES))
        terms.sums = np.empty(terms.n_blocks)
        n_terms = min(len(truth.labels), n_outputs)
        total = truth.reducer.sum
        mass = n_terms * total(n_rows if truth.weights is None else truth.weights.sum(dtype=np.float64))

        def score(threads: Team) -> float:
            terms.run(threads)
            return self.finish(total(np.add.reduce(terms.sums)) / mass)

        return score
