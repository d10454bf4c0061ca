"""Likelihoods and deviances of counts and positive amounts. A prediction of 0 or less counts as a tiny one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.metrics.base import EvaluationLabels, Scorer
from hornbeam.learner.metrics.mean import Mean, mean_task
from hornbeam.learner.objectives.base import LossSettings, weighted_mean
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.simd.elementary import exp, log

_LEAST = 1e-16


@helper
def _log(x: float) -> float:
    """The logarithm of a float64 in float32's range, which keeps its precision near 1."""
    rounded = np.float32(min(max(x, 1e-37), 1e37))
    lost = x / np.float64(rounded) - 1
    return np.float64(log(rounded)) + (lost if abs(lost) < 1e-6 else 0.0)


@helper
def _poisson_deviance(mean: float, label: float, option: float) -> float:
    mean = mean if mean > 0 else _LEAST
    return mean - label + label * _log(label / mean)


@helper
def _gamma_surprise(mean: float, label: float, option: float) -> float:
    mean = mean if mean > 0 else _LEAST
    return label / mean + _log(mean)


@helper
def _gamma_deviance(mean: float, label: float, option: float) -> float:
    ratio = label / (mean if mean > 0 else _LEAST)
    return 2 * (ratio - 1 - _log(ratio))


@helper
def _tweedie_surprise(mean: float, label: float, power: float) -> float:
    mean = mean if mean > 0 else _LEAST
    logarithm = _log(mean)
    factor = np.float64(exp(np.float32((1 - power) * logarithm)))
    return mean * factor / (2 - power) - label * (logarithm if power == 1 else factor / (1 - power))


class _NotNegative(Mean):
    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, labels < 0, "of 0 or more")


class PoissonLikelihood(_NotNegative):
    """Half the deviance, plus a part that only the labels decide. The plain formula would cancel for large counts."""

    work = mean_task(_poisson_deviance)

    def bind(self, predictions: NDArray[np.float32], truth: EvaluationLabels) -> Scorer:
        from scipy.special import gammaln, xlogy

        deviance = super().bind(predictions, truth)
        labels = truth.whole_labels().astype(np.float64)
        terms = np.where(
            labels > 1e6,
            np.log(2 * np.pi * np.maximum(labels, 1)) / 2,
            gammaln(labels + 1) + labels - xlogy(labels, labels),
        )
        least = float(weighted_mean(terms, truth.weights, truth.reducer).mean())
        return lambda threads: least + deviance(threads)


class GammaLikelihood(_NotNegative):
    work = mean_task(_gamma_surprise)


class GammaDeviance(Mean):
    work = mean_task(_gamma_deviance)

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        super().check(labels, n_outputs)
        refuse_labels(self.name, labels, labels <= 0, "above 0")


class TweedieLikelihood(_NotNegative):
    work = mean_task(_tweedie_surprise)
    takes_argument = True

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        if argument is not None and not 1 <= argument < 2:
            raise ValueError(f"the metric {name!r} needs a power of at least 1 and below 2")
        super().__init__(name, argument, settings)

    @property
    def option(self) -> float:
        return self.settings.tweedie_variance_power if self.argument is None else self.argument
