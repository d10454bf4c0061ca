"""Metrics for a real-valued target."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.metrics.mean import Mean, mean_task
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.simd.elementary import log1p

_ABOVE_MINUS_ONE = -1 + 1e-6


@helper
def _squared_error(prediction: float, label: float, option: float) -> float:
    return (prediction - label) * (prediction - label)


@helper
def _squared_log_error(prediction: float, label: float, option: float) -> float:
    """A prediction of -1 or less, which has no logarithm, counts as one just above -1."""
    raised = max(prediction, _ABOVE_MINUS_ONE)
    smaller = min(raised, label)
    difference = np.float64(log1p(np.float32(abs(raised - label) / (1 + smaller))))
    return difference * difference


@helper
def _absolute_error(prediction: float, label: float, option: float) -> float:
    return abs(prediction - label)


@helper
def _relative_error(prediction: float, label: float, option: float) -> float:
    return abs((prediction - label) / label)


@helper
def _pseudo_huber_error(prediction: float, label: float, slope: float) -> float:
    """slope² (sqrt(1 + (error / slope)²) - 1), in a form that does not cancel for small errors."""
    square = (prediction - label) * (prediction - label)
    return square / (math.sqrt(1 + square / (slope * slope)) + 1)


@helper
def _pinball(prediction: float, label: float, level: float) -> float:
    return abs(prediction - label) * (1 - level if prediction > label else level)


@helper
def _tilted_square(prediction: float, label: float, level: float) -> float:
    return abs(prediction - label) * _pinball(prediction, label, level)


class RootMeanSquaredError(Mean):
    work = mean_task(_squared_error)

    def finish(self, mean: float) -> float:
        return math.sqrt(mean)


class RootMeanSquaredLogError(RootMeanSquaredError):
    work = mean_task(_squared_log_error)

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, labels <= -1, "above -1")


class MeanAbsoluteError(Mean):
    work = mean_task(_absolute_error)


class MeanAbsolutePercentageError(Mean):
    work = mean_task(_relative_error)

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, labels == 0, "other than 0")


class MeanPseudoHuberError(Mean):
    work = mean_task(_pseudo_huber_error)

    @property
    def option(self) -> float:
        return self.settings.huber_slope


class _AtLevels(Mean):
    """A mean over the outputs, each at its own level."""

    parameter: ClassVar[str]

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        super().__init__(name, argument, settings)
        if not self.option:
            raise ValueError(f"the metric {name} needs {self.parameter}, a number from 0 to 1 for each output")

    @property
    def option(self) -> Sequence[float]:
        return list(getattr(self.settings, self.parameter))

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        if len(self.option) not in (1, n_outputs):
            raise ValueError(f"{self.parameter} has {len(self.option)} entries, but the model has {n_outputs} outputs")


class PinballLoss(_AtLevels):
    work = mean_task(_pinball)
    parameter = "quantile_alpha"


class ExpectileLoss(_AtLevels):
    work = mean_task(_tilted_square)
    parameter = "expectile_alpha"
