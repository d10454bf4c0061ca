"""Hinge loss, which predicts 0 or 1 and no probability.

Its corner is rounded off between the margins 0 and 1. With a sharp one, the many rows that settle at 1 flip in and
out of the loss, and trees are spent on following them.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_non_binary
from hornbeam.learner.objectives.base import (
    Floats,
    LearningTask,
    Objective,
    Pair,
    elementwise_gradients,
    elementwise_inverse_link,
    weighted_mean,
)
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.simd.elementary import ONE, TWO, ZERO, clip


@helper
def _hinge(margin: np.float32, label: np.float32, parameter: np.float32, scale: np.float32) -> Pair:
    side = TWO * label - ONE
    shortfall = ONE - margin * side
    return -side * clip(shortfall, ZERO, ONE), ONE if shortfall > ZERO else ZERO


@helper
def _is_positive(margin: np.float32) -> np.float32:
    return ONE if margin > ZERO else ZERO


class Hinge(Objective):
    name = "binary:hinge"
    task = LearningTask.BINARY
    predicts_classes = True
    default_metric = "error"
    gradient_kernel = elementwise_gradients(_hinge)
    inverse_link_kernel = elementwise_inverse_link(_is_positive)

    def check_labels(self, labels: Floats) -> None:
        refuse_non_binary(self.name, labels)

    def check_learnable(self, labels: Floats) -> None:
        self.refuse_one_class(labels)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.sign(weighted_mean(labels, weights, self.reducer) - 0.5)
