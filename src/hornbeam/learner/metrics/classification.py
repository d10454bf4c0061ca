"""Log loss and error rate, for two classes and for many."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.metrics.mean import Mean, Terms, add_terms, mean_task
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.simd.elementary import clip, log

_LEAST = np.float32(1e-16)
_MOST = np.float32(np.inf)


@helper
def _surprise(probability: float, label: float, option: float) -> float:
    return -np.float64(log(clip(np.float32(probability), _LEAST, _MOST)))


@helper
def _log_loss(probability: float, label: float, option: float) -> float:
    return label * _surprise(probability, label, option) + (1 - label) * _surprise(1 - probability, label, option)


@helper
def _error(prediction: float, label: float, threshold: float) -> float:
    return 1 - label if prediction > threshold else label


@helper
def _differs(chosen: float, label: float, option: float) -> float:
    return 0.0 if chosen == label else 1.0


@task
def _sum_surprises(state: Terms, item: int, worker: int) -> None:
    start, count, _ = block_of(state, item)
    predictions = state.predictions
    labels = state.labels[0, start:]
    of_label = state.scratch[worker, 0]
    for row in range(count):
        of_label[unsigned(row)] = predictions[unsigned(np.int32(labels[unsigned(row)])), unsigned(start + row)]
    state.sums[item] = 0
    add_terms(_surprise, of_label, labels, 0.0, 0.0, state, item)


@task
def _sum_wrong_classes(state: Terms, item: int, worker: int) -> None:
    start, count, _ = block_of(state, item)
    tops = state.scratch[worker, 0]
    chosen = state.scratch[worker, 1]
    for row in range(count):
        tops[unsigned(row)], chosen[unsigned(row)] = -np.inf, -1
    for output in range(len(state.predictions)):
        line = state.predictions[output, start:]
        for row in range(count):
            i = unsigned(row)
            value = line[i]
            top = tops[i]
            best = chosen[i]
            tops[i], chosen[i] = (max(top, value)), (np.float32(output) if value > top else best)
    state.sums[item] = 0
    add_terms(_differs, chosen, state.labels[0, start:], 0.0, 0.0, state, item)


class _Binary(Mean):
    @property
    def needs_probabilities(self) -> bool:
        return self.argument is None  # a threshold of the user's is on the scale of the predictions

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, (labels < 0) | (labels > 1), "from 0 to 1")


class LogLoss(_Binary):
    work = mean_task(_log_loss)


class ErrorRate(_Binary):
    work = mean_task(_error)
    takes_argument = True

    @property
    def option(self) -> float:
        return 0.5 if self.argument is None else float(np.float32(self.argument))


class _Multiclass(Mean):
    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        if len(labels) == n_outputs:
            raise ValueError(f"{self.name} needs multi:softprob or multi:softmax; use {self.name[1:]} for two classes")
        bad = (labels < 0) | (labels >= n_outputs) | (labels != np.floor(labels))
        refuse_labels(self.name, labels, bad, f"that are whole numbers from 0 to {n_outputs - 1}")


class MulticlassLogLoss(_Multiclass):
    work = _sum_surprises


class MulticlassErrorRate(_Multiclass):
    work = _sum_wrong_classes
