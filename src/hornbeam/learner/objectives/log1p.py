"""Squared error of log(1 + label), whose margins are on that scale too."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.objectives.base import (
    Floats,
    LinkFunction,
    LossGradients,
    Pair,
    TrainingLabels,
    elementwise_gradients,
    elementwise_inverse_link,
    weighted_mean,
)
from hornbeam.learner.objectives.log_link import LogOfAmount, finite_exp
from hornbeam.learner.objectives.regression import SquaredError, refuse_huge_labels
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.simd.elementary import ONE, log, log1p

_ABOVE_MINUS_ONE = np.nextafter(np.float32(-1), np.float32(0))


@helper
def _expm1(margin: np.float32) -> np.float32:
    """exp(margin) - 1, finite and above -1. Near 0, Kahan's factor undoes the rounding of the exponential."""
    power = finite_exp(margin)
    if power == ONE:
        return margin
    correction = margin / log(power) if abs(margin) < ONE else ONE
    return max((power - ONE) * correction, _ABOVE_MINUS_ONE)


@helper
def _squared_log1p_error(margin: np.float32, label: np.float32, unit: np.float32, scale: np.float32) -> Pair:
    """``unit`` is 1 plus any centre that has been taken off the labels."""
    return margin - log1p(max(label / unit, _ABOVE_MINUS_ONE)), ONE


class SquaredLog1pError(LogOfAmount):
    name = "reg:squaredlog1perror"
    default_metric = "rmsle"
    link = LinkFunction.LOG1P
    gradient_kernel = elementwise_gradients(_squared_log1p_error)
    inverse_link_kernel = elementwise_inverse_link(_expm1)

    @property
    def _shift(self) -> float:
        return 1.0

    @property
    def parameter(self) -> float:
        return 1.0

    @property
    def _plain_loss(self) -> SquaredError:
        return SquaredError(self.settings).across(self.reducer)

    def check_labels(self, labels: Floats) -> None:
        refuse_labels(self.name, labels, labels <= -1, "above -1")
        refuse_huge_labels(self.name, labels)

    def check_learnable(self, labels: Floats) -> None:
        self._plain_loss.check_learnable(labels)

    def offset(self, labels: Floats) -> NDArray[np.float64] | None:
        """Labels near 0 need none: 1 + label would blur them, but neither the link nor its inverse forms that sum."""
        find_offset = self._plain_loss.offset
        if find_offset(labels) is None and find_offset(np.log1p(labels, dtype=np.float64)) is None:
            return None
        return super().offset(labels)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        mean_log = weighted_mean(np.log1p(labels, dtype=np.float64), weights, self.reducer)
        return np.asarray(np.maximum(np.expm1(mean_log), _ABOVE_MINUS_ONE))

    def to_margin(self, base_score: Floats) -> Floats:
        if not (base_score > -1).all():
            raise ValueError(f"base_score must be above -1 for {self.name}, not {base_score.tolist()}")
        return np.log1p(base_score, dtype=np.float64)

    def fit_constants(self, gradients: LossGradients, training: TrainingLabels) -> None:
        if training.offset is not None:
            gradients.parameters[:] = 1 + training.offset
