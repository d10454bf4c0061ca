"""Absolute, pseudo-Huber and quantile losses, which grow only linearly with a residual.

Their curvature is next to nothing, so a Newton step says nothing of where the minimum is. Gradients choose only a
tree's splits (``smoothing.py``), and a line search then finds each leaf's value (``line_search.py``).
"""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import (
    Floats,
    InverseLink,
    LossGradients,
    ObjectiveSettings,
    TrainingLabels,
    weighted_mean,
)
from hornbeam.learner.objectives.quantiles import weighted_quantiles
from hornbeam.learner.objectives.regression import AsymmetricRegression, Regression
from hornbeam.learner.objectives.smoothing import SmoothedGradients, differentiate
from hornbeam.runtime.jit.decorators import task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of


class AbsoluteError(Regression):
    name = "reg:absoluteerror"
    default_metric = "mae"
    gradient_kernel = differentiate
    row_by_row = False

    def bind(self, margins: Floats, training: TrainingLabels) -> LossGradients:
        return SmoothedGradients(self, margins, training, [0.5] * len(margins), None)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.concatenate([weighted_quantiles(column, weights, [0.5], self.reducer) for column in labels])


class PseudoHuberError(AbsoluteError):
    name = "reg:pseudohubererror"
    default_metric = "mphe"
    saved_settings: ClassVar = {"pseudo_huber_param": ("huber_slope",)}

    def bind(self, margins: Floats, training: TrainingLabels) -> LossGradients:
        return SmoothedGradients(self, margins, training, [0.5] * len(margins), abs(self.settings.huber_slope))

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        """One step from the median, which reaches the mean if the slope is wide."""
        medians = super().base_score(labels, weights)
        residuals = labels - medians[:, None]
        curvatures = (1.0 if weights is None else weights) / np.sqrt(1 + (residuals / self.settings.huber_slope) ** 2)
        return medians + weighted_mean(residuals, curvatures, self.reducer)


@task
def _sort_outputs(state: InverseLink, item: int, worker: int) -> None:
    """Write each row's margins to ``outputs`` in ascending order, by an insertion sort that has no branch."""
    start, count, _ = block_of(state, item)
    for output in range(len(state.margins)):
        margins = state.margins[output, start:]
        highs = state.outputs[output, start:]
        for row in range(count):
            highs[unsigned(row)] = margins[unsigned(row)]
        for earlier in range(output):
            lows = state.outputs[earlier, start:]
            for row in range(count):
                i = unsigned(row)
                lows[i], highs[i] = min(lows[i], highs[i]), max(lows[i], highs[i])


class QuantileError(AsymmetricRegression):
    """Several quantiles are sorted in each row, so that they never cross."""

    name = "reg:quantileerror"
    default_metric = "quantile"
    gradient_kernel = differentiate
    row_by_row = False
    saved_settings: ClassVar = {"quantile_loss_param": ("quantile_alpha",)}

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings, settings.quantile_alpha)
        self.inverse_link_kernel = _sort_outputs if len(self.alphas) > 1 and self.ascends else None

    def bind(self, margins: Floats, training: TrainingLabels) -> LossGradients:
        return SmoothedGradients(self, margins, training, self.alphas, None)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return weighted_quantiles(labels[0], weights, self.alphas, self.reducer)

    def predict(self, margins: Floats, nthread: int | None) -> Floats:
        if self.inverse_link_kernel and margins.dtype == np.float64:
            return np.sort(margins, axis=0)
        return super().predict(margins, nthread)
