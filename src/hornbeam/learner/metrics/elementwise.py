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
from hornbeam.learner.objectives.missing_labels import has_missing_labels, label_weights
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
        reducer = evaluation.reducer
        if has_missing_labels(evaluation.labels, reducer):  # each target has weights of its own, with 0 for those
            weights = label_weights(evaluation.labels, evaluation.weights)
            parts = [self._terms(predictions, evaluation, slice(i, i + 1), weights[i]) for i in range(n_outputs)]
            total_weight = reducer.sum(weights.sum(dtype=np.float64))
            if not total_weight:
                raise ValueError(f"{self.name} has nothing to score: every label is missing or has a weight of 0")
        else:
            parts = [self._terms(predictions, evaluation, slice(None), evaluation.weights)]
            of_rows = n_rows if evaluation.weights is None else evaluation.weights.sum(dtype=np.float64)
            total_weight = min(len(evaluation.labels), n_outputs) * reducer.sum(of_rows)

        def score(threads: Team) -> float:
            total = 0.0
            for terms in parts:
                terms.run(threads)
                total += np.add.reduce(terms.sums)
            return self.finish(reducer.sum(total) / total_weight)

        return score

    def _terms(
        self, predictions: NDArray[np.float32], evaluation: EvaluationLabels, outputs: slice, weights: Floats | None
    ) -> TermSums:
        """What adds up the terms of some of the outputs."""
        n_outputs, n_rows = predictions.shape
        terms = TermSums(self.kernel, n_rows, weights)
        terms.predictions = predictions[outputs]
        terms.labels = evaluation.labels[outputs]
        terms.parameters = np.full(n_outputs, self.parameter, float)[outputs]
        terms.offset = (np.zeros(n_outputs) if evaluation.offset is None else evaluation.offset)[outputs]
        terms.lanes = np.empty((terms.n_blocks, _LANES))
        terms.sums = np.empty(terms.n_blocks)
        return terms
