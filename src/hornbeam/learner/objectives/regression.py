"""Losses for a real-valued target."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.objectives.base import (
    UNWEIGHTED_BLOCK,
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

_BLURRED = 2**13  # at this ratio of centre to spread, float32 has about a thousand steps for the spread
_SAMPLE_ROWS = 1024
_LEAST_BASE = np.float32(1e-7)  # of a logarithm
_LEAST_SHARE = np.float32(1 / 64)
_LEAST_SCALE = np.float32(1 / 4)  # of a row's prediction, so that 16 rows can always form a leaf
_LARGEST, _LEAST = 1e38, 1e-36  # differences of labels, and small fractions of them, must fit float32


@helper
def squared_error(margin: np.float32, label: np.float32, option: np.float32, scale: np.float32) -> Pair:
    return margin - label, ONE


@helper
def squared_log_error(margin: np.float32, label: np.float32, shift: np.float32, scale: np.float32) -> Pair:
    """The hessian is never so small that a row's step would pass its label, so margins stay above -1."""
    wanted = max(label + shift, _LEAST_BASE)
    residual = margin - label
    floor = min(wanted, scale) * _LEAST_SHARE
    predicted = max(margin + shift, floor)
    residual = max(residual, floor - wanted)
    scale = max(scale, predicted * _LEAST_SCALE)  # it never depends on the label, so it moves no leaf's minimum
    size = log1p(min(abs(residual) / min(predicted, wanted), np.float32(_LARGEST)))
    secant = size * (predicted / residual) if residual > predicted * _LEAST_SHARE else ONE
    factor = scale / predicted
    return (size if residual > ZERO else -size) * factor * scale, secant * factor * factor


class Regression(Objective):
    """A loss whose margin is on the scale of the labels."""

    def check_labels(self, labels: Floats) -> None:
        if max(labels.max(initial=0), -labels.min(initial=0)) > _LARGEST:
            refuse_labels(self.name, labels, abs(labels) > _LARGEST, f"of at most {_LARGEST:g} in size")

    def check_learnable(self, labels: Floats) -> None:
        lowest, highest = self.extremes(labels)
        for spread in highest - lowest:
            if 0 < spread < _LEAST:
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
        return median if 0 < (spread or np.ptp(self.extremes(labels[None]))) * _BLURRED < abs(median) else 0.0


class SquaredError(Regression):
    name = "reg:squarederror"
    default_metric = "rmse"
    fixed_block = UNWEIGHTED_BLOCK
    gradient_kernel = elementwise_gradients(squared_error)


class SquaredLogError(Regression):
    name = "reg:squaredlogerror"
    default_metric = "rmsle"
    fixed_block = UNWEIGHTED_BLOCK
    gradient_kernel = elementwise_gradients(squared_log_error)

    def check_labels(self, labels: Floats) -> None:
        refuse_labels(self.name, labels, labels <= -1, "above -1")
        super().check_labels(labels)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.expm1(weighted_mean(np.log1p(labels, dtype=np.float64), weights, self.reducer))

    def fit_constants(self, gradients: LossGradients, targets: TrainingLabels) -> None:
        """The hessian falls with the square of the labels, so the loss is scaled to keep it near 1 for large ones."""
        gradients.options[:] = 1 if targets.offset is None else 1 + targets.offset
        logarithms = np.log(np.maximum(targets.labels + gradients.options[:, None], _LEAST_BASE))
        gradients.scales[:] = np.maximum(np.exp(weighted_mean(logarithms, targets.weights, self.reducer)), 1)


class AsymmetricRegression(Regression):
    """A regression with an output for each level, such as a quantile, all from one column of labels."""

    def __init__(self, settings: ObjectiveSettings, levels: Sequence[float]) -> None:
        super().__init__(settings)
        ((self._parameter,),) = self.block.values()
        if not levels:
            raise ValueError(f"{self.name} needs {self._parameter}, a number from 0 to 1 or a list of them")
        self.levels = levels
        self.ascends = list(levels) == sorted(levels)

    @property
    def option(self) -> Sequence[float]:
        return self.levels

    @property
    def n_outputs(self) -> int:
        return len(self.levels)

    def check_learnable(self, labels: Floats) -> None:
        if not self.ascends:  # only here, since XGBoost once wrote files with levels in any order
            raise ValueError(f"{self._parameter} must ascend, as the outputs do, but it is {list(self.levels)}")
        super().check_learnable(labels)
