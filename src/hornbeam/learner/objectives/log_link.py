"""Poisson, Tweedie and gamma deviance: one family, whose variance is a power of the mean from 1 to 2.

The gradient is ``mean ** (2 - power) - label * mean ** (1 - power)``. The hessian is XGBoost 3.5's blend of those
two terms, which is the second derivative at the power 1.5, and keeps a leaf within 3 of zero at any power.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.objectives.base import (
    UNWEIGHTED_SECTION,
    Floats,
    InverseLink,
    LinkFunction,
    LossGradients,
    Objective,
    ObjectiveSettings,
    Pair,
    TrainingLabels,
    elementwise_gradients,
    elementwise_inverse_link,
    weighted_mean,
)
from hornbeam.learner.objectives.regression import SquaredError
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import ONE, TWO, clip, exp

_THREE = np.float32(3)
_THIRD = np.float32(1 / 3)
_SATURATED = np.float32(80)
LARGEST_AMOUNT = 1e34  # just below exp(_SATURATED)
_LEAST_MEAN = 1e-34  # just above exp(-_SATURATED)
_LEAST_HESSIAN = 0.25  # of a usual row with a label above zero
LEAST_MARGIN = np.float32(-103)  # float32 has no exponential beyond these two
MOST_MARGIN = np.float32(88.72)
_LEAST_SHARE = 1 / 1024  # of a centre. A smaller label would lose most of its digits when the centre is taken off


@helper
def finite_exp(margin: np.float32) -> np.float32:
    """Never 0 and never infinite, however far the trees' leaves add up for an unusual row."""
    return exp(clip(margin, LEAST_MARGIN, MOST_MARGIN))


@helper
def _tweedie(margin: np.float32, label: np.float32, power: np.float32, scale: np.float32) -> Pair:
    margin = clip(margin, -_SATURATED, _SATURATED)
    observed = label * exp((ONE - power) * margin) * scale
    expected = exp((TWO - power) * margin) * scale
    return expected - observed, (power * observed + (_THREE - power) * expected) * _THIRD


class LogLink(Objective):
    """Margins are the logarithms of predictions."""

    link = LinkFunction.LOG
    inverse_link_kernel = elementwise_inverse_link(finite_exp)

    def to_margin(self, base_score: Floats) -> Floats:
        if not (base_score > 0).all():
            raise ValueError(f"base_score must be above 0 for {self.name}, not {base_score.tolist()}")
        return np.log(base_score, dtype=np.float64)


class _CentredInverseLink(InverseLink):
    """Writes each prediction less the centre of its output."""

    def __init__(self, kernel: Task, margins: Floats, shifted_centres: NDArray[np.float64]) -> None:
        super().__init__(kernel, margins)
        self._shifted_centres = shifted_centres[:, None]

    def run(self, threads: Team) -> None:
        self.outputs[:] = self._shifted_centres * np.expm1(self.margins, dtype=np.float64)


class LogOfAmount(LogLink):
    """A log link whose labels are amounts, on the scale of the predictions.

    The float32 logarithms of amounts such as 1.7e9 + 1000 x are almost all equal. Such a model learns around a
    *centre*: its offset is log(centre + shift), and the centre itself is taken off the labels.
    """

    @property
    def _shift(self) -> float:
        return self.log_shift or 0.0

    def offset(self, labels: Floats) -> NDArray[np.float64] | None:
        lowest = self.extremes(labels)[0] + self._shift
        if not (lowest > 0).any():
            return None
        amounts = np.maximum(labels.astype(np.float64) + self._shift, _LEAST_MEAN)
        find_offset = SquaredError(self.settings).across(self.reducer).offset
        medians = np.zeros(len(labels))  # of the columns whose predictions or whose margins float32 would blur
        if (of_margins := find_offset(np.log(amounts))) is not None:
            medians = np.where(of_margins != 0, np.exp(of_margins), 0)
        if (of_predictions := find_offset(amounts)) is not None:
            medians = np.where(of_predictions != 0, of_predictions, medians)
        is_centred = (medians > 0) & (lowest >= medians * _LEAST_SHARE)
        if not is_centred.any():
            return None
        fallback = np.maximum(lowest, _LEAST_MEAN)  # every column needs a centre once one has it
        return np.log(self._rounded(np.where(is_centred, medians, fallback) - self._shift) + self._shift)

    def label_offset(self, offset: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
        return None if offset is None else self._rounded(np.exp(offset) - self._shift)

    @staticmethod
    def _rounded(centres: NDArray[np.float64]) -> NDArray[np.float64]:
        """A centre is a float32 number, so that a label of 0 is exactly 0 again when the centre is put back."""
        return centres.astype(np.float32).astype(np.float64)

    def bind_inverse_link(
        self, kernel: Task, margins: Floats, label_offset: NDArray[np.float64] | None = None
    ) -> InverseLink:
        return (
            InverseLink(kernel, margins)
            if label_offset is None
            else _CentredInverseLink(kernel, margins, label_offset + self._shift)
        )

    def inverse_link_in_float64(self, margins: Floats) -> Floats:
        return np.asarray(np.exp(margins.clip(LEAST_MARGIN, MOST_MARGIN)) - self._shift)


class _CentredDeviance(LossGradients):
    """``_tweedie`` in float64, for labels and margins from which the centre has been subtracted."""

    def __init__(
        self, objective: Objective, margins: Floats, training: TrainingLabels, centres: NDArray[np.float64]
    ) -> None:
        super().__init__(objective, margins, training.labels, None)
        self._centres = centres[:, None]
        self._amounts = np.maximum(training.labels + self._centres, 0)
        objective.fit_constants(self, replace(training, labels=self._amounts))
        self._weights = self.scales[:, None] * (1 if training.weights is None else training.weights)

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        power = np.float64(self.parameters[0])
        means = self._centres * np.exp(self.margins, dtype=np.float64)
        factors = self._weights * means ** (1 - power)
        self.gradients[:] = factors * (means - self._amounts)
        self.hessians[:] = factors * (power * self._amounts + (3 - power) * means) / 3


class _Deviance(LogOfAmount):
    gradient_kernel = elementwise_gradients(_tweedie)

    def bind(self, margins: Floats, training: TrainingLabels) -> LossGradients:
        if training.offset is None:
            return super().bind(margins, training)
        return _CentredDeviance(self, margins, training, training.offset)

    def check_labels(self, labels: Floats) -> None:
        refuse_labels(self.name, labels, (labels < 0) | (labels > LARGEST_AMOUNT), f"from 0 to {LARGEST_AMOUNT:g}")

    def check_learnable(self, labels: Floats) -> None:
        if not self.reducer.any(labels.any()):
            raise ValueError(f"{self.name} needs a label above 0, but all {self.count_rows(labels)} rows have 0")

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.maximum(weighted_mean(labels, weights, self.reducer), _LEAST_MEAN)

    def fit_constants(self, gradients: LossGradients, training: TrainingLabels) -> None:
        """Scale up the loss of labels in a tiny unit, whose hessians would never reach ``min_child_weight``."""
        labels = training.labels
        weights = training.weights
        sums, counts = self.reducer.total([labels.sum(axis=1, dtype=np.float64), np.count_nonzero(labels, axis=1)])
        weight = 1 if weights is None else max(1, weighted_mean(weights[None], None, self.reducer).item())
        hessians = (sums / np.maximum(counts, 1)) ** (2 - gradients.parameters) * weight
        gradients.scales[:] = np.maximum(_LEAST_HESSIAN / np.where(hessians > 0, hessians, 1), 1)


class Poisson(_Deviance):
    name = "count:poisson"
    default_metric = "poisson-nloglik"
    constant_sections: ClassVar = {"poisson_regression_param": {"max_delta_step": "0.7"}}

    @property
    def parameter(self) -> float:
        return 1.0


class Gamma(_Deviance):
    name = "reg:gamma"
    default_metric = "gamma-deviance"
    constant_sections = UNWEIGHTED_SECTION

    @property
    def parameter(self) -> float:
        return 2.0

    def check_labels(self, labels: Floats) -> None:
        refuse_labels(self.name, labels, labels <= 0, "above 0")
        super().check_labels(labels)


class Tweedie(_Deviance):
    name = "reg:tweedie"
    saved_settings: ClassVar = {"tweedie_regression_param": ("tweedie_variance_power",)}

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings)
        self.default_metric = f"tweedie-nloglik@{settings.tweedie_variance_power:g}"

    @property
    def parameter(self) -> float:
        return self.settings.tweedie_variance_power
