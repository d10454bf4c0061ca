"""Losses for a real-valued target."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.objectives.base import (
    UNWEIGHTED_SECTION,
    Floats,
    LossGradients,
    Objective,
    ObjectiveSettings,
    Pair,
    TrainingLabels,
    elementwise_gradients,
    weighted_mean,
)
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.simd.elementary import ONE, ZERO, log1p

_OFFSET_RATIO = 2**13  # at this ratio of centre to spread, float32 has about a thousand steps for the spread
_SAMPLE_ROWS = 1024
_LEAST_LOG_ARGUMENT = np.float32(1e-7)  # the least number whose logarithm is taken
_LEAST_SHARE = np.float32(1 / 64)  # a prediction counts as at least this share of its label
_LEAST_SCALE = np.float32(1 / 4)  # of a row's prediction, so that 16 rows can always form a leaf
_LARGEST = 1e38  # differences of labels must fit float32
_LEAST_SPREAD = 1e-36  # and so must small fractions of them


@helper
def squared_error(margin: np.float32, label: np.float32, parameter: np.float32, scale: np.float32) -> Pair:
    return margin - label, ONE


@helper
def squared_log_error(margin: np.float32, label: np.float32, shift: np.float32, scale: np.float32) -> Pair:
    """The hessian is never so small that a row's step would pass its label, so margins stay above -1."""
    shifted_label = max(label + shift, _LEAST_LOG_ARGUMENT)
    residual = margin - label
    floor = min(shifted_label, scale) * _LEAST_SHARE
    predicted = max(margin + shift, floor)
    residual = max(residual, floor - shifted_label)
    scale = max(scale, predicted * _LEAST_SCALE)  # it never depends on the label, so it moves no leaf's minimum
    size = log1p(min(abs(residual) / min(predicted, shifted_label), np.float32(_LARGEST)))
    secant = size * (predicted / residual) if residual > predicted * _LEAST_SHARE else ONE
    factor = scale / predicted
    return (size if residual > ZERO else -size) * factor * scale, secant * factor * factor


def refuse_huge_labels(objective: str, labels: Floats) -> None:
    if max(np.fmax.reduce(labels, None, initial=0), -np.fmin.reduce(labels, None, initial=0)) > _LARGEST:  # skips NaN
        refuse_labels(objective, labels, abs(labels) > _LARGEST, f"of at most {_LARGEST:g} in size")


class Regression(Objective):
    """A loss whose margin is on the scale of the labels."""

    def check_labels(self, labels: Floats) -> None:
        refuse_huge_labels(self.name, labels)

    def check_learnable(self, labels: Floats) -> None:
        lowest, highest = self.extremes(labels)
        for spread in highest - lowest:
            if 0 < spread < _LEAST_SPREAD:
                raise ValueError(f"the labels span only {spread:g}, too little for a float32 leaf; scale them up")

    def offset(self, labels: Floats) -> NDArray[np.float64] | None:
        offsets = np.array([self._offset(column) for column in labels])
        return offsets if offsets.any() else None

    def _offset(self, labels: Floats) -> float:
        """The median if the usual distance from it is tiny in comparison, else 0. Outliers sway neither."""
        sample = np.sort(self.reducer.concatenate(labels[self.reducer.spaced(len(labels), _SAMPLE_ROWS)]))
        tail = len(sample) // 20
        median = float(sample[len(sample) // 2])
        spread = float(sample[-1 - tail] - sample[tail]) / 4
        return median if 0 < (spread or np.ptp(self.extremes(labels[None]))) * _OFFSET_RATIO < abs(median) else 0.0


class SquaredError(Regression):
    name = "reg:squarederror"
    default_metric = "rmse"
    constant_sections = UNWEIGHTED_SECTION
    gradient_kernel = elementwise_gradients(squared_error)


class SquaredLogError(Regression):
    name = "reg:squaredlogerror"
    default_metric = "rmsle"
    constant_sections = UNWEIGHTED_SECTION
    gradient_kernel = elementwise_gradients(squared_log_error)

    def check_labels(self, labels: Floats) -> None:
        refuse_labels(self.name, labels, labels <= -1, "above -1")
        super().check_labels(labels)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.expm1(weighted_mean(np.log1p(labels, dtype=np.float64), weights, self.reducer))

    def fit_constants(self, gradients: LossGradients, training: TrainingLabels) -> None:
        """The hessian falls with the square of the labels, so the loss is scaled to keep it near 1 for large ones."""
        gradients.parameters[:] = 1 if training.offset is None else 1 + training.offset
        logarithms = np.log(np.maximum(training.labels + gradients.parameters[:, None], _LEAST_LOG_ARGUMENT))
        gradients.scales[:] = np.maximum(np.exp(weighted_mean(logarithms, training.weights, self.reducer)), 1)


class AsymmetricRegression(Regression):
    """A regression with an output for each alpha, a quantile or an expectile, all from one column of labels."""

    def __init__(self, settings: ObjectiveSettings, alphas: Sequence[float]) -> None:
        super().__init__(settings)
        ((self._setting_name,),) = self.saved_settings.values()
        if not alphas:
            raise ValueError(f"{self.name} needs {self._setting_name}, a number from 0 to 1 or a list of them")
        self.alphas = alphas
        self.ascends = list(alphas) == sorted(alphas)

    @property
    def parameter(self) -> Sequence[float]:
        return self.alphas

    @property
    def n_outputs(self) -> int:
        return len(self.alphas)

    def check_learnable(self, labels: Floats) -> None:
        if not self.ascends:  # only here, since XGBoost once wrote files with alphas in any order
            raise ValueError(f"{self._setting_name} must ascend, as the outputs do, but it is {list(self.alphas)}")
        super().check_learnable(labels)
