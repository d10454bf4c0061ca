"""Log loss and error rate, for two classes and for many, and the median significance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels, refuse_non_binary
from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.metrics.elementwise import ElementwiseMetric, TermSums, add_terms, elementwise_sum
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.learner.objectives.quantiles import ascending_order
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import clip, log

_LEAST = np.float32(1e-16)
_MOST = np.float32(np.inf)


@helper
def _negative_log(probability: float, label: float, parameter: float) -> float:
    return -np.float64(log(clip(np.float32(probability), _LEAST, _MOST)))


@helper
def _log_loss(probability: float, label: float, parameter: float) -> float:
    return label * _negative_log(probability, label, parameter) + (1 - label) * _negative_log(
        1 - probability, label, parameter
    )


@helper
def _error(prediction: float, label: float, threshold: float) -> float:
    return 1 - label if prediction > threshold else label


@helper
def _differs(chosen: float, label: float, parameter: float) -> float:
    return 0.0 if chosen == label else 1.0


@task
def _sum_log_losses(state: TermSums, item: int, worker: int) -> None:
    """Write a block's sum of -log(the probability of each row's own class)."""
    start, count, _ = block_of(state, item)
    predictions = state.predictions
    labels = state.labels[0, start:]
    of_label = state.scratch[worker, 0]
    for row in range(count):
        of_label[unsigned(row)] = predictions[unsigned(np.int32(labels[unsigned(row)])), unsigned(start + row)]
    state.sums[item] = 0
    add_terms(_negative_log, of_label, labels, 0.0, 0.0, state, item)


@task
def _sum_wrong_classes(state: TermSums, item: int, worker: int) -> None:
    """Write the weight of a block's rows whose likeliest class is not their own."""
    start, count, _ = block_of(state, item)
    tops = state.scratch[worker, 0]
    chosen = state.scratch[worker, 1]
    for row in range(count):
        tops[unsigned(row)] = -np.inf
        chosen[unsigned(row)] = -1
    for output in range(len(state.predictions)):
        probabilities = state.predictions[output, start:]
        for row in range(count):
            i = unsigned(row)
            value = probabilities[i]
            top = tops[i]
            best = chosen[i]
            tops[i] = max(top, value)
            chosen[i] = np.float32(output) if value > top else best
    state.sums[item] = 0
    add_terms(_differs, chosen, state.labels[0, start:], 0.0, 0.0, state, item)


class _Binary(ElementwiseMetric):
    @property
    def needs_probabilities(self) -> bool:
        return self.argument is None  # a threshold of the user's is on the scale of the predictions

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, (labels < 0) | (labels > 1), "from 0 to 1")


class LogLoss(_Binary):
    kernel = elementwise_sum(_log_loss)


class ErrorRate(_Binary):
    kernel = elementwise_sum(_error)
    takes_argument = True

    @property
    def parameter(self) -> float:
        return 0.5 if self.argument is None else float(np.float32(self.argument))


class _Multiclass(ElementwiseMetric):
    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        if len(labels) == n_outputs:
            raise ValueError(f"{self.name} needs multi:softprob or multi:softmax; use {self.name[1:]} for two classes")
        bad = (labels < 0) | (labels >= n_outputs) | (labels != np.floor(labels))
        refuse_labels(self.name, labels, bad, f"that are whole numbers from 0 to {n_outputs - 1}")


class MulticlassLogLoss(_Multiclass):
    kernel = _sum_log_losses


class MulticlassErrorRate(_Multiclass):
    kernel = _sum_wrong_classes


_EXTRA_BACKGROUND = 10.0


class MedianSignificance(Metric):
    """The approximate median significance of the Higgs boson challenge.

    ``ams@r`` selects the share ``r`` of the rows that score highest, and ``ams@0`` the best selection.
    """

    maximize = True
    takes_argument = True

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        if argument is None or not 0 <= argument <= 1:
            raise ValueError(f"the metric {name!r} needs the share of rows to select, from 0 to 1, as in 'ams@0.15'")
        super().__init__(name, argument, settings)
        self._share = np.float32(argument)

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        evaluation.require_one_machine(self.name)
        if len(predictions) != 1:
            raise ValueError(f"{self.name} needs a model with one output, not {len(predictions)}")
        refuse_non_binary(self.name, evaluation.labels)
        n_rows = predictions.size
        weights = 1 if evaluation.weights is None else evaluation.weights
        class_weights = np.array([evaluation.labels[0] * weights, (1 - evaluation.labels[0]) * weights], np.float64)
        n_selected = int(self._share * np.float32(n_rows)) or n_rows

        def score(threads: Team) -> float:
            order = ascending_order(-predictions[0])
            if n_selected < n_rows:
                return float(_significance(*class_weights[:, order[:n_selected]].sum(axis=1)))
            ends_of_ties = np.flatnonzero(np.diff(predictions[0, order]))
            return float(_significance(*class_weights[:, order].cumsum(axis=1)[:, ends_of_ties]).max(initial=0))

        return score


def _significance(signal: NDArray[np.float64], background: NDArray[np.float64]) -> NDArray[np.float64]:
    background = background + _EXTRA_BACKGROUND
    return np.asarray(np.sqrt(2 * np.maximum((signal + background) * np.log1p(signal / background) - signal, 0)))
