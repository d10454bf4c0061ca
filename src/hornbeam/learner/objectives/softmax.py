"""Log loss over exclusive classes, with a margin for each."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.objectives.base import (
    LEAST_HESSIAN,
    Floats,
    InverseLink,
    LearningTask,
    LinkFunction,
    LossGradients,
    Objective,
    ObjectiveSettings,
)
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.simd.elementary import ONE, ZERO, clip, exp

_LEAST_SHARE = 1e-6  # keeps the intercept of a class without rows finite
_NEGLIGIBLE = np.float32(-70)  # below it lie subnormal numbers, which some processors are slow at


@helper
def _exponentiate(margins: Floats, powers: Floats, tops: Floats, totals: Floats, start: int, count: int) -> None:
    """Write exp(margin - the row's top margin) to ``powers``, for ``count`` rows from ``start`` on.

    ``margins`` and ``powers`` are (classes, rows). The (count,) arrays ``tops`` and ``totals`` receive each row's
    top margin and its sum of powers.
    """
    for row in range(count):
        tops[unsigned(row)] = -np.inf
        totals[unsigned(row)] = 0
    for output in range(len(margins)):
        class_margins = margins[output, start:]
        for row in range(count):
            i = unsigned(row)
            tops[i] = max(tops[i], class_margins[i])
    for output in range(len(margins)):
        class_margins = margins[output, start:]
        class_powers = powers[output, start:]
        for row in range(count):
            i = unsigned(row)
            power = exp(clip(class_margins[i] - tops[i], _NEGLIGIBLE, ZERO))
            class_powers[i] = power
            totals[i] += power


@task
def _differentiate(state: LossGradients, item: int, worker: int) -> None:
    """Write a block's gradients and hessians.

    The hessian is the gradient's size, as in XGBoost 3.5. No leaf then exceeds the learning rate.
    """
    start, count, weights = block_of(state, item)
    labels = state.labels[0, start:]
    totals = state.scratch[worker, 0]
    _exponentiate(state.margins, state.gradients, state.scratch[worker, 1], totals, start, count)
    for output in range(len(state.margins)):
        gradients = state.gradients[output, start:]
        hessians = state.hessians[output, start:]
        for row in range(count):
            i = unsigned(row)
            gradient = gradients[i] / totals[i] - (ONE if labels[i] == np.float32(output) else ZERO)
            gradients[i] = gradient * weights[i]
            hessians[i] = clip(abs(gradient), LEAST_HESSIAN, ONE) * weights[i]


@task
def _softmax(state: InverseLink, item: int, worker: int) -> None:
    """Write a block's probabilities to ``outputs``."""
    start, count, _ = block_of(state, item)
    totals = state.scratch[worker, 0]
    _exponentiate(state.margins, state.outputs, state.scratch[worker, 1], totals, start, count)
    for output in range(len(state.margins)):
        outputs = state.outputs[output, start:]
        for row in range(count):
            outputs[unsigned(row)] /= totals[unsigned(row)]


class SoftProbability(Objective):
    name = "multi:softprob"
    task = LearningTask.MULTICLASS
    link = LinkFunction.MULTINOMIAL_LOGIT
    default_metric = "mlogloss"
    gradient_kernel = _differentiate
    inverse_link_kernel = _softmax
    saved_settings: ClassVar = {"softmax_multiclass_param": ("num_class",)}

    def __init__(self, settings: ObjectiveSettings) -> None:
        if settings.num_class < 2:
            raise ValueError(f"{self.name} needs num_class, the number of classes, to be 2 or more")
        super().__init__(settings)

    @property
    def n_classes(self) -> int:
        return self.settings.num_class

    def check_labels(self, labels: Floats) -> None:
        bad = (labels < 0) | (labels >= self.n_classes) | (labels != np.floor(labels))
        refuse_labels(self.name, labels, bad, f"that are whole numbers from 0 to num_class - 1 = {self.n_classes - 1}")

    def check_learnable(self, labels: Floats) -> None:
        self.refuse_one_class(labels)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        class_weights = self.reducer.total(
            np.bincount(labels[0].astype(np.intp), weights, self.n_classes).astype(np.float64)
        )
        logarithms = np.log(class_weights / class_weights.sum() + _LEAST_SHARE)
        return np.asarray(logarithms - logarithms.mean())


class Softmax(SoftProbability):
    """Predicts the likeliest class."""

    name = "multi:softmax"
    predicts_classes = True

    def predict(self, margins: Floats, nthread: int | None) -> Floats:
        return np.asarray(margins.argmax(axis=0, keepdims=True), np.float32)
