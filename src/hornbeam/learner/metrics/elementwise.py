"""Metrics that are a weighted mean of one term for each row.

A block's terms are added into a fixed number of float64 lanes, and the lanes and blocks in order.
That vectorises, yet gives the same sum on any machine and with any number of threads.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.objectives.base import Floats
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array
from hornbeam.runtime.parallel.row_blocks import RowBlocks, block_of
from hornbeam.runtime.parallel.team import Team

_LANES = 256
_Term = Callable[[float, float, float], float]


class TermSums(RowBlocks):
    """``run`` writes each block's weighted sum of terms to ``sums``."""

    predictions = Array(np.float32, 2)  # (outputs, rows)
    labels = Array(np.float32, 2)  # (columns, rows)
    offset = Array(np.float64)  # (outputs,): added back to both
    parameters = Array(np.float64)  # (outputs,): the metric's parameter, such as a threshold
    lanes = Array(np.float64, 2)  # (blocks, _LANES)
    sums = Array(np.float64)  # (blocks,)


@helper
def add_terms(
    term: _Term, values: Floats, labels: Floats, offset: float, parameter: float, state: TermSums, item: int
) -> None:
    """Add a block's ``term(value, label, parameter)`` to ``sums[item]``. Both arrays begin at its first row."""
    _, count, weights = block_of(state, item)
    lanes = state.lanes[item]
    total = 0.0
    for lane in range(_LANES):
        lanes[unsigned(lane)] = 0
    for first in range(0, count, _LANES):
        for lane in range(min(_LANES, count - first)):
            i = unsigned(first + lane)
            value = term(values[i] + offset, labels[i] + offset, parameter)
            lanes[unsigned(lane)] += value * weights[i] if weights[i] > 0 else 0.0
    for lane in range(_LANES):
        total += lanes[unsigned(lane)]
    state.sums[item] += total


def elementwise_sum(term: _Term) -> Task:
    """A metric's ``kernel`` from a helper ``(prediction, label, parameter) -> term``. It sums over every output."""

    def sum_terms(state: TermSums, item: int, worker: int) -> None:
        start, _, _ = block_of(state, item)
        state.sums[item] = 0
        for output in range(len(state.predictions)):
            predictions = state.predictions[output, start:]
            labels = state.labels[output, start:]
            add_terms(term, predictions, labels, state.offset[output], state.parameters[output], state, item)

    return Task(sum_terms, term.__name__)


class ElementwiseMetric(Metric):
    """A weighted mean of terms, which ``finish`` turns into the score."""

    kernel: Task
    """Writes one block's entry of ``sums`` in a ``TermSums``."""

    @property
    def parameter(self) -> float | Sequence[float]:
        """The number that the term depends on, if there is one. Each output may have its own."""
        return 0.0

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        """Refuse labels that the term is not defined for."""
        if len(labels) != n_outputs:
            raise ValueError(f"{self.name} does not suit a multiclass model; use mlogloss, merror, auc or aucpr")

    def finish(self, mean: float) -> float:
        return mean

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        n_outputs, n_rows = predictions.shape
        self.check(evaluation.original_labels(), n_outputs)
        terms = TermSums(self.kernel, n_rows, evaluation.weights)
        terms.predictions = predictions
        terms.labels = evaluation.labels
        terms.parameters = np.full(n_outputs, self.parameter, float)
        terms.offset = np.zeros(n_outputs) if evaluation.offset is None else evaluation.offset
        terms.lanes = np.empty((terms.n_blocks, _LANES))
        terms.sums = np.empty(terms.n_blocks)
        n_terms = min(len(evaluation.labels), n_outputs)
        total = evaluation.reducer.sum
        total_weight = n_terms * total(
            n_rows if evaluation.weights is None else evaluation.weights.sum(dtype=np.float64)
        )

        def score(threads: Team) -> float:
            terms.run(threads)
            return self.finish(total(np.add.reduce(terms.sums)) / total_weight)

        return score
