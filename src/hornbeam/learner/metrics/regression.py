"""Errors, likelihoods and deviances of a real-valued target."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.metrics.base import EvaluationLabels, Scorer
from hornbeam.learner.metrics.elementwise import ElementwiseMetric, TermSums, add_terms, elementwise_sum
from hornbeam.learner.objectives.base import LossSettings, weighted_mean
from hornbeam.learner.objectives.missing_labels import label_weights
from hornbeam.learner.objectives.normal import inverse_deviation
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.simd.elementary import exp, log, log1p

_ABOVE_MINUS_ONE = -1 + 1e-6


@helper
def _squared_error(prediction: float, label: float, parameter: float) -> float:
    return (prediction - label) * (prediction - label)


@helper
def _squared_log_error(prediction: float, label: float, parameter: float) -> float:
    """A prediction of -1 or less, which has no logarithm, counts as one just above -1."""
    raised = max(prediction, _ABOVE_MINUS_ONE)
    smaller = min(raised, label)
    difference = np.float64(log1p(np.float32(abs(raised - label) / (1 + smaller))))
    return difference * difference


@helper
def _absolute_error(prediction: float, label: float, parameter: float) -> float:
    return abs(prediction - label)


@helper
def _relative_error(prediction: float, label: float, parameter: float) -> float:
    return abs((prediction - label) / label)


@helper
def _pseudo_huber_error(prediction: float, label: float, slope: float) -> float:
    """slope² (sqrt(1 + (error / slope)²) - 1), in a form that does not cancel for small errors."""
    square = (prediction - label) * (prediction - label)
    return square / (math.sqrt(1 + square / (slope * slope)) + 1)


@helper
def _pinball(prediction: float, label: float, alpha: float) -> float:
    return abs(prediction - label) * (1 - alpha if prediction > label else alpha)


@helper
def _expectile_loss(prediction: float, label: float, alpha: float) -> float:
    return abs(prediction - label) * _pinball(prediction, label, alpha)


class RootMeanSquaredError(ElementwiseMetric):
    kernel = elementwise_sum(_squared_error)

    def finish(self, mean: float) -> float:
        return math.sqrt(mean)


class RootMeanSquaredLogError(RootMeanSquaredError):
    kernel = elementwise_sum(_squared_log_error)

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, labels <= -1, "above -1")


class MeanAbsoluteError(ElementwiseMetric):
    kernel = elementwise_sum(_absolute_error)


class MeanAbsolutePercentageError(ElementwiseMetric):
    kernel = elementwise_sum(_relative_error)

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, labels == 0, "other than 0")


class MeanPseudoHuberError(ElementwiseMetric):
    kernel = elementwise_sum(_pseudo_huber_error)

    @property
    def parameter(self) -> float:
        return self.settings.huber_slope


class _AsymmetricLoss(ElementwiseMetric):
    """A mean over the outputs, each with its own alpha."""

    setting_name: ClassVar[str]

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        super().__init__(name, argument, settings)
        if not self.parameter:
            raise ValueError(f"the metric {name} needs {self.setting_name}, a number from 0 to 1 for each output")

    @property
    def parameter(self) -> Sequence[float]:
        return list(getattr(self.settings, self.setting_name))

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        if len(self.parameter) not in (1, n_outputs):
            raise ValueError(
                f"{self.setting_name} has {len(self.parameter)} entries, but the model has {n_outputs} outputs"
            )


class PinballLoss(_AsymmetricLoss):
    kernel = elementwise_sum(_pinball)
    setting_name = "quantile_alpha"


class ExpectileLoss(_AsymmetricLoss):
    kernel = elementwise_sum(_expectile_loss)
    setting_name = "expectile_alpha"


@helper
def _squared_residual_plus(residual: float, log_variance: float, parameter: float) -> float:
    return residual * residual + log_variance


@task
def _sum_normal_terms(state: TermSums, item: int, worker: int) -> None:
    """Each row adds its log variance, and the square of its residual in standard deviations."""
    start, count, _ = block_of(state, item)
    labels = state.labels[0, start:]
    means = state.predictions[0, start:]
    log_variances = state.predictions[1, start:]
    residuals = state.scratch[worker, 0]
    for row in range(count):
        i = unsigned(row)
        residuals[i] = (labels[i] - means[i]) * inverse_deviation(log_variances[i])
    state.sums[item] = 0
    add_terms(_squared_residual_plus, residuals, log_variances, 0.0, 0.0, state, item)


class NormalLikelihood(ElementwiseMetric):
    kernel = _sum_normal_terms
    takes_variance = True

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        """Any labels suit, and the parameters allow this metric only for a mean and a log variance."""

    def finish(self, mean: float) -> float:
        return (mean + math.log(2 * math.pi)) / 2


_LEAST_MEAN = 1e-16
_SERIES_LIMIT = 0.5  # below it, eight terms of the exponential's series are as precise as float32


@helper
def _log(x: float) -> float:
    """The logarithm of a float64 in float32's range, which keeps its precision near 1."""
    rounded = np.float32(min(max(x, 1e-37), 1e37))
    lost = x / np.float64(rounded) - 1
    return np.float64(log(rounded)) + (lost if abs(lost) < 1e-6 else 0.0)


@helper
def _half_poisson_deviance(mean: float, label: float, parameter: float) -> float:
    mean = mean if mean > 0 else _LEAST_MEAN
    return mean - label + label * _log(label / mean)


@helper
def _gamma_loss(mean: float, label: float, parameter: float) -> float:
    mean = mean if mean > 0 else _LEAST_MEAN
    return label / mean + _log(mean)


@helper
def _gamma_deviance(mean: float, label: float, parameter: float) -> float:
    ratio = label / (mean if mean > 0 else _LEAST_MEAN)
    return 2 * (ratio - 1 - _log(ratio))


@helper
def _tweedie_loss(mean: float, label: float, power: float) -> float:
    mean = mean if mean > 0 else _LEAST_MEAN
    logarithm = _log(mean)
    factor = np.float64(exp(np.float32((1 - power) * logarithm)))
    return mean * factor / (2 - power) - label * (logarithm if power == 1 else factor / (1 - power))


@helper
def _power_less_one(logarithm: float, exponent: float) -> float:
    """(x ** exponent - 1) / exponent from the logarithm of x, which is its limit at an exponent of 0."""
    product = exponent * logarithm
    if abs(product) < _SERIES_LIMIT:  # the subtraction would cancel
        series = 1.0
        for order in range(8, 1, -1):
            series = 1 + series * product * (1 / order)
        return logarithm * series
    return (np.float64(exp(np.float32(product))) - 1) / exponent


@helper
def _tweedie_deviance(mean: float, label: float, power: float) -> float:
    """Written in label / mean, so that it keeps its precision for large amounts, and for powers near 1 or 2."""
    mean = mean if mean > 0 else _LEAST_MEAN
    ratio = label / mean
    logarithm = _log(ratio)
    of_ratio = ratio * _power_less_one(logarithm, 1 - power) - _power_less_one(logarithm, 2 - power)
    unit = np.float64(exp(np.float32((2 - power) * _log(mean))))
    return 2 * unit * (of_ratio if label > 0 else 1 / (2 - power))


class _NotNegative(ElementwiseMetric):
    """A likelihood of counts or amounts. A prediction of 0 or less counts as a tiny one."""

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, labels < 0, "of 0 or more")


class PoissonLikelihood(_NotNegative):
    """Half the deviance, plus a part that only the labels decide. The plain formula would cancel for large counts."""

    kernel = elementwise_sum(_half_poisson_deviance)

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        from scipy.special import gammaln, xlogy

        deviance = super().bind(predictions, evaluation)
        labels = evaluation.original_labels().astype(np.float64)
        terms = np.where(
            labels > 1e6,
            np.log(2 * np.pi * np.maximum(labels, 1)) / 2,
            gammaln(labels + 1) + labels - xlogy(labels, labels),
        )
        weights = label_weights(labels, evaluation.weights).ravel()
        of_labels = weighted_mean(np.nan_to_num(terms).reshape(1, -1), weights, evaluation.reducer).item()
        return lambda threads: of_labels + deviance(threads)


class PoissonDeviance(_NotNegative):
    kernel = PoissonLikelihood.kernel

    def finish(self, mean: float) -> float:
        return 2 * mean


class GammaLikelihood(_NotNegative):
    kernel = elementwise_sum(_gamma_loss)


class GammaDeviance(ElementwiseMetric):
    kernel = elementwise_sum(_gamma_deviance)

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, labels <= 0, "above 0")


class TweedieLikelihood(_NotNegative):
    kernel = elementwise_sum(_tweedie_loss)
    takes_argument = True

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        if argument is not None and not 1 <= argument < 2:
            raise ValueError(f"the metric {name!r} needs a power of at least 1 and below 2")
        super().__init__(name, argument, settings)

    @property
    def parameter(self) -> float:
        return self.settings.tweedie_variance_power if self.argument is None else self.argument


class TweedieDeviance(TweedieLikelihood):
    kernel = elementwise_sum(_tweedie_deviance)
