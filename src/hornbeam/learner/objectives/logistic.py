"""Log loss on the log-odds, for labels between 0 and 1."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.objectives.base import (
    LEAST_HESSIAN,
    Floats,
    LearningTask,
    LinkFunction,
    LossGradients,
    Objective,
    Pair,
    TrainingLabels,
    elementwise_gradients,
    elementwise_inverse_link,
    weighted_mean,
)
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.simd.elementary import ONE, ZERO, clip, exp, log1p

_LEAST_BASE_SCORE = np.float32(1e-6)
_SATURATED = np.float32(80)  # beyond it lie subnormal numbers, which some processors are slow at
_LEAST_HESSIAN_SHARE = np.float32(1 / 8)  # of the gradient's size, where labels are scarce. It keeps leaves within 8
_LEAST_SCALE = 2  # of the loss, where labels are scarce. At 2, four such rows can form a leaf
_MOST_SCALE = 1e12


@helper
def sigmoid(margin: np.float32) -> np.float32:
    return ONE / (ONE + exp(clip(-margin, -_SATURATED, _SATURATED)))


@helper
def softplus(x: np.float32) -> np.float32:
    """log(1 + exp(x))."""
    return max(x, ZERO) + log1p(exp(-min(abs(x), _SATURATED)))


@helper
def logistic(margin: np.float32, label: np.float32, positive_weight: np.float32, scale: np.float32) -> Pair:
    """``scale`` is above 1 where labels are scarce. Otherwise these are the loss's own derivatives."""
    probability = sigmoid(margin)
    weight = (positive_weight if label == ONE else ONE) * scale
    gradient = probability - label
    least = max(abs(gradient) * (_LEAST_HESSIAN_SHARE if scale > ONE else ZERO), LEAST_HESSIAN)
    return gradient * weight, clip(probability * (ONE - probability), least, ONE) * weight


class LogisticRegression(Objective):
    name = "reg:logistic"
    link = LinkFunction.LOGIT
    default_metric = "rmse"
    gradient_kernel = elementwise_gradients(logistic)
    inverse_link_kernel = elementwise_inverse_link(sigmoid)
    saved_settings: ClassVar = {"reg_loss_param": ("scale_pos_weight",)}

    @property
    def parameter(self) -> float:
        return self.settings.scale_pos_weight

    def check_labels(self, labels: Floats) -> None:
        refuse_labels(self.name, labels, (labels < 0) | (labels > 1), "from 0 to 1")

    def _with_class_weights(self, labels: Floats, weights: Floats | None) -> Floats | None:
        if self.parameter == 1:
            return weights
        return np.where(labels == 1, self.parameter, 1.0) * (1.0 if weights is None else weights)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return weighted_mean(labels, self._with_class_weights(labels, weights), self.reducer)

    def fit_constants(self, gradients: LossGradients, training: TrainingLabels) -> None:
        """Raise the hessians of *scarce* labels: a class of few rows, or probabilities that are all tiny.

        A class is scarce if its rows start with hessians that add up to less than 1 and than ``min_child_weight``.
        No tree could then give it a leaf of its own, even if one feature marked exactly those rows.
        """
        labels = training.labels
        weights = self._with_class_weights(labels, training.weights)
        total_weight = self.reducer.total(labels.shape[1] if weights is None else weights.sum(-1, np.float64))
        means = weighted_mean(labels, weights, self.reducer)
        shares = np.minimum(means, 1 - means)  # of the rarer class
        start_hessians = total_weight * shares * means * (1 - means)  # of that class
        is_scarce = (shares > 0) & (shares < 0.25) & (start_hessians < min(training.min_child_weight, 1))
        if is_scarce.any():
            is_rare = labels != (means > 0.5)[:, None]
            usual_labels = shares[is_scarce] / weighted_mean(is_rare, weights, self.reducer)[is_scarce]
            gradients.scales[is_scarce] = np.clip(0.25 / usual_labels, _LEAST_SCALE, _MOST_SCALE)

    def to_margin(self, base_score: Floats) -> Floats:
        if not ((base_score >= 0) & (base_score <= 1)).all():
            raise ValueError(f"base_score must be a probability for {self.name}, not {base_score.tolist()}")
        return _logit(base_score)


class BinaryLogistic(LogisticRegression):
    name = "binary:logistic"
    task = LearningTask.BINARY
    default_metric = "logloss"

    def check_learnable(self, labels: Floats) -> None:
        self.refuse_one_class(labels)


class LogitRaw(BinaryLogistic):
    """Predictions and the base score are log-odds."""

    name = "binary:logitraw"
    predicts_margins = True

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return _logit(super().base_score(labels, weights))

    def to_margin(self, base_score: Floats) -> Floats:
        return base_score


def _logit(probability: Floats) -> NDArray[np.float64]:
    """The odds are rounded to float32 as in XGBoost, so that a file means the same margin to both."""
    inside = np.clip(probability.astype(np.float32), _LEAST_BASE_SCORE, ONE - _LEAST_BASE_SCORE)
    return np.asarray(-np.log(ONE / inside - ONE, dtype=np.float64))
