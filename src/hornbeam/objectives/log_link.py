"""Poisson, Tweedie and gamma deviance: one family, whose variance is a power of the mean from 1 to 2.

The gradient is ``mean ** (2 - power) - label * mean ** (1 - power)``. The hessian is XGBoost 3.5's blend of those
two terms, which is the second derivative at the power 1.5, and keeps a leaf within 3 of zero at any power.
"""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.objectives.base import (
    UNWEIGHTED_BLOCK,
    Floats,
    Gradients,
    Objective,
    ObjectiveSettings,
    Targets,
    weighted_mean,
)
from hornbeam.objectives.pointwise import Pair, gradient_task, link_task
from hornbeam.runtime.elementary import ONE, TWO, clip, exp
from hornbeam.runtime.jit import helper

_THREE, _THIRD = np.float32(3), np.float32(1 / 3)
_SATURATED = np.float32(80)
_LARGEST, _LEAST_MEAN = 1e34, 1e-34  # just inside exp(±_SATURATED)
_LEAST_HESSIAN = 0.25  # of a usual row with a label above zero


@helper
def _tweedie(margin: np.float32, label: np.float32, power: np.float32, scale: np.float32) -> Pair:
    margin = clip(margin, -_SATURATED, _SATURATED)
    observed, expected = label * exp((ONE - power) * margin) * scale, exp((TWO - power) * margin) * scale
    return expected - observed, (power * observed + (_THREE - power) * expected) * _THIRD


class LogLink(Objective):
    """Margins are the logarithms of predictions."""

    link_task = link_task(exp)

    def to_margin(self, base_score: Floats) -> Floats:
        if not (base_score > 0).all():
            raise ValueError(f"base_score must be above 0 for {self.name}, not {base_score.tolist()}")
        return np.log(base_score, dtype=np.float64)


class _Deviance(LogLink):
    gradient_task = gradient_task(_tweedie)

    def check_labels(self, labels: Floats) -> None:
        refuse_labels(self.name, labels, (labels < 0) | (labels > _LARGEST), f"from 0 to {_LARGEST:g}")

    def check_learnable(self, labels: Floats) -> None:
        if not self.reducer.any(labels.any()):
            raise ValueError(f"{self.name} needs a label above 0, but all {self.count_rows(labels)} rows have 0")

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.maximum(weighted_mean(labels, weights, self.reducer), _LEAST_MEAN)

    def fit_constants(self, gradients: Gradients, targets: Targets) -> None:
        """Labels in a tiny unit give hessians that ``min_child_weight`` would never let split. Counts never do."""
        labels, weights = targets.labels, targets.weights
        sums, counts = self.reducer.total([labels.sum(axis=1, dtype=np.float64), np.count_nonzero(labels, axis=1)])
        weight = 1 if weights is None else max(1, weighted_mean(weights[None], None, self.reducer).item())
        hessians = (sums / np.maximum(counts, 1)) ** (2 - gradients.options) * weight
        gradients.scales[:] = np.maximum(_LEAST_HESSIAN / np.where(hessians > 0, hessians, 1), 1)


class Poisson(_Deviance):
    name = "count:poisson"
    default_metric = "poisson-nloglik"
    fixed_block: ClassVar = {"poisson_regression_param": {"max_delta_step": "0.7"}}

    @property
    def option(self) -> float:
        return 1.0


class Gamma(_Deviance):
    name = "reg:gamma"
    default_metric = "gamma-deviance"
    fixed_block = UNWEIGHTED_BLOCK

    @property
    def option(self) -> float:
        return 2.0

    def check_labels(self, labels: Floats) -> None:
        refuse_labels(self.name, labels, labels <= 0, "above 0")
        super().check_labels(labels)


class Tweedie(_Deviance):
    name = "reg:tweedie"
    block: ClassVar = {"tweedie_regression_param": ("tweedie_variance_power",)}

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings)
        self.default_metric = f"tweedie-nloglik@{settings.tweedie_variance_power:g}"

    @property
    def option(self) -> float:
        return self.settings.tweedie_variance_power
