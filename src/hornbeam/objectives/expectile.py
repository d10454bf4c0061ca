"""Squared error that weighs the two signs of a residual differently.

With several levels, the first margin is the lowest expectile, and the softplus of each other one is the gap up
to the next, as in XGBoost. So they never cross.
"""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.objectives.base import Floats, Gradients, Link, ObjectiveSettings, weighted_mean
from hornbeam.objectives.logistic import sigmoid, softplus
from hornbeam.objectives.regression import AtLevels
from hornbeam.runtime.elementary import ONE, ZERO
from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import helper, task
from hornbeam.runtime.rows import block_of

_LEAST_GAP = np.float32(1e-6)


@helper
def _stack(margins: Floats, expectiles: Floats, start: int, count: int) -> None:
    lowest, first = margins[0, start:], expectiles[0, start:]
    for row in range(count):
        first[unsigned(row)] = lowest[unsigned(row)]
    for output in range(1, len(margins)):
        gaps, below, line = margins[output, start:], expectiles[output - 1, start:], expectiles[output, start:]
        for row in range(count):
            i = unsigned(row)
            line[i] = below[i] + _LEAST_GAP + softplus(gaps[i])


@task
def _stack_expectiles(state: Link, item: int, worker: int) -> None:
    start, count, _ = block_of(state, item)
    _stack(state.margins, state.outputs, start, count)


@task
def _differentiate(state: Gradients, item: int, worker: int) -> None:
    """A margin moves its own expectile and all above it, so their derivatives add up from the top."""
    start, count, weights = block_of(state, item)
    labels, sum_g, sum_h = state.labels[0, start:], state.scratch[worker, 0], state.scratch[worker, 1]
    _stack(state.margins, state.gradients, start, count)
    for row in range(count):
        sum_g[unsigned(row)], sum_h[unsigned(row)] = 0, 0
    for output in range(len(state.margins) - 1, -1, -1):
        margins, level = state.margins[output, start:], state.options[output]
        gradients, hessians = state.gradients[output, start:], state.hessians[output, start:]
        for row in range(count):
            i = unsigned(row)
            residual = gradients[i] - labels[i]
            share = ONE - level if residual >= ZERO else level
            g, h, slope = sum_g[i] + share * residual, sum_h[i] + share, sigmoid(margins[i]) if output else ONE
            sum_g[i], sum_h[i], gradients[i], hessians[i] = g, h, slope * g * weights[i], slope * slope * h * weights[i]


class ExpectileError(AtLevels):
    name = "reg:expectileerror"
    default_metric = "expectile"
    gradient_task = _differentiate
    block: ClassVar = {"expectile_loss_param": ("expectile_alpha",)}

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings, settings.expectile_alpha)
        self.link_task = _stack_expectiles if len(self.levels) > 1 else None

    def check_learnable(self, labels: Floats) -> None:
        super().check_learnable(labels)
        if self.link_task and (offset := self.offset(labels)) is not None:
            raise ValueError(
                f"the labels lie so close around {offset[0]:g} that float32 cannot tell several expectiles apart; "
                "subtract that from them, or train a model for each expectile_alpha"
            )

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        """One Newton step from the mean, as in XGBoost."""
        mean, levels = weighted_mean(labels[:1], weights, self.reducer), np.array(self.levels)
        residuals = labels[:1] - mean
        above = weighted_mean(residuals > 0, weights, self.reducer)
        excess = weighted_mean(np.maximum(residuals, 0), weights, self.reducer)
        curvatures = levels * above + (1 - levels) * (1 - above)
        return np.maximum.accumulate(mean + (2 * levels - 1) * excess / np.where(curvatures > 0, curvatures, 1))

    def to_margin(self, base_score: Floats) -> Floats:
        gaps = np.maximum(np.diff(base_score.astype(np.float64)) - _LEAST_GAP, _LEAST_GAP)
        return np.concatenate([base_score[:1], gaps + np.log(-np.expm1(-gaps))])
