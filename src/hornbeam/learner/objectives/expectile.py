"""Squared error that weighs the two signs of a residual differently.

With several alphas, the first margin is the lowest expectile, and the softplus of each other one is the gap up
to the next, as in XGBoost. So they never cross.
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
from hornbeam.learner.objectives.logistic import sigmoid, softplus
from hornbeam.learner.objectives.regression import AsymmetricRegression
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.simd.elementary import ONE, ZERO, clip

LEAST_GAP = np.float32(1e-6)
_CLOSED = np.float32(-16)  # a gap's margin is pulled back up to this, below which its softplus adds nothing
_LEAST_HESSIAN_SHARE = np.float32(0.25)  # of the size of a gap's gradient
_LEAST_HESSIAN = 0.05  # of a usual row, so that 20 rows can always form a leaf
_LEAST_SLOPE = np.float32(1 / 64)  # down to it, a narrow gap is weighted up to the hessian of a wide one
_LEAST_SPREAD = 1e-5  # of the labels, for several alphas


@helper
def _stack(margins: Floats, expectiles: Floats, start: int, count: int) -> None:
    """Write ``expectiles`` for ``count`` rows from ``start`` on. Both arrays are (outputs, rows)."""
    lowest = margins[0, start:]
    first = expectiles[0, start:]
    for row in range(count):
        first[unsigned(row)] = lowest[unsigned(row)]
    for output in range(1, len(margins)):
        gaps = margins[output, start:]
        below = expectiles[output - 1, start:]
        current = expectiles[output, start:]
        for row in range(count):
            i = unsigned(row)
            current[i] = below[i] + LEAST_GAP + softplus(gaps[i])


@task
def _stack_expectiles(state: InverseLink, item: int, worker: int) -> None:
    start, count, _ = block_of(state, item)
    _stack(state.margins, state.outputs, start, count)


@task
def _differentiate(state: LossGradients, item: int, worker: int) -> None:
    """Write a block's gradients and hessians. A gap's gradient is that of its expectile less that of the one below.

    A step in the lower margins already moves this expectile, so the true gradient would count that part again for
    every output. Nor is the gradient multiplied by the softplus's slope, or a closed gap could never reopen.
    """
    start, count, weights = block_of(state, item)
    labels = state.labels[0, start:]
    below = state.scratch[worker, 0]
    _stack(state.margins, state.gradients, start, count)
    for row in range(count):
        below[unsigned(row)] = 0
    for output in range(len(state.margins)):
        margins = state.margins[output, start:]
        alpha = state.parameters[output]
        scale = state.scales[output]
        gradients = state.gradients[output, start:]
        hessians = state.hessians[output, start:]
        for row in range(count):
            i = unsigned(row)
            residual = gradients[i] - labels[i]
            hessian = ONE - alpha if residual >= ZERO else alpha
            own_gradient = hessian * residual
            gradient = own_gradient - below[i]
            below[i] = own_gradient
            weight = scale * weights[i]
            if output:
                # A narrow gap is about exp(margin), so a long Newton step would overshoot.
                slope = sigmoid(margins[i])
                hessian = clip(abs(gradient) * _LEAST_HESSIAN_SHARE, hessian * slope, hessian)
                gradient += hessian * min(margins[i] - _CLOSED, ZERO)
                weight /= max(slope, _LEAST_SLOPE)
            gradients[i] = gradient * weight
            hessians[i] = hessian * weight


class ExpectileError(AsymmetricRegression):
    name = "reg:expectileerror"
    default_metric = "expectile"
    gradient_kernel = _differentiate
    saved_settings: ClassVar = {"expectile_loss_param": ("expectile_alpha",)}

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings, settings.expectile_alpha)
        self.inverse_link_kernel = _stack_expectiles if len(self.alphas) > 1 else None

    def check_learnable(self, labels: Floats) -> None:
        super().check_learnable(labels)
        if self.inverse_link_kernel and (offset := self.offset(labels)) is not None:
            raise ValueError(
                f"the labels lie so close around {offset[0]:g} that float32 cannot tell several expectiles apart; "
                "subtract that from them, or train a model for each expectile_alpha"
            )
        if self.inverse_link_kernel and 0 < (spread := self._spread(labels, None)) < _LEAST_SPREAD:
            raise ValueError(
                f"the labels differ from their mean by only about {spread:.2g}, but several expectiles always lie "
                f"{LEAST_GAP:g} apart or more; scale the labels up, or train a model for each expectile_alpha"
            )

    def _spread(self, labels: Floats, weights: Floats | None) -> float:
        """The mean distance of the labels from their mean."""
        mean = weighted_mean(labels[:1], weights, self.reducer)
        return float(weighted_mean(abs(labels[:1] - mean), weights, self.reducer)[0])

    def fit_constants(self, gradients: LossGradients, training: TrainingLabels) -> None:
        """Scale up the loss of extreme alphas and of narrow gaps, whose hessians would not reach min_child_weight."""
        alphas = np.array(self.alphas)
        hessians = np.minimum(alphas, 1 - alphas)
        if self.inverse_link_kernel:
            hessians[1:] *= np.minimum(
                self._spread(training.labels, training.weights) * np.diff(alphas) / _LEAST_SLOPE, 1
            )
        gradients.scales[:] = np.maximum(_LEAST_HESSIAN / np.where(hessians > 1e-12, hessians, 1), 1)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        """One Newton step from the mean, as in XGBoost."""
        mean = weighted_mean(labels[:1], weights, self.reducer)
        alphas = np.array(self.alphas)
        residuals = labels[:1] - mean
        above = weighted_mean(residuals > 0, weights, self.reducer)
        excess = weighted_mean(np.maximum(residuals, 0), weights, self.reducer)
        curvatures = alphas * above + (1 - alphas) * (1 - above)
        return np.maximum.accumulate(mean + (2 * alphas - 1) * excess / np.where(curvatures > 0, curvatures, 1))

    def to_margin(self, base_score: Floats) -> Floats:
        gaps = np.maximum(np.diff(base_score.astype(np.float64)) - LEAST_GAP, LEAST_GAP)
        return np.concatenate([base_score[:1], gaps + np.log(-np.expm1(-gaps))])
