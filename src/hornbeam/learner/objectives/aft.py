"""The accelerated failure time model: a log time is the margin plus scaled noise, and may be censored.

Its labels are two lines, the logarithms of the lower and upper bounds.
"""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import (
    LEAST_HESSIAN,
    Floats,
    LearningTask,
    LossGradients,
    ObjectiveSettings,
    weighted_mean,
)
from hornbeam.learner.objectives.log_link import LogLink
from hornbeam.learner.objectives.log_times import LIKELIHOODS, Likelihood
from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.simd.elementary import ONE, clip

_LEAST_HESSIAN_SHARE = np.float32(0.25)  # of the slope, up to a hessian of 1. Far from a row, the true one may be 0
_BLURRED = 2**-18  # a spread of the log times that leaves float32 only about 30 steps, as a share of their size


def _gradient_kernel(likelihood: Likelihood) -> Task:
    def differentiate(state: LossGradients, item: int, worker: int) -> None:
        start, count, weights = block_of(state, item)
        margins = state.margins[0, start:]
        lowers = state.labels[0, start:]
        uppers = state.labels[1, start:]
        gradients = state.gradients[0, start:]
        hessians = state.hessians[0, start:]
        inverse = ONE / state.options[0]
        for row in range(count):
            i = unsigned(row)
            _, slope, curvature = likelihood((lowers[i] - margins[i]) * inverse, (uppers[i] - margins[i]) * inverse)
            least = clip(abs(slope) * _LEAST_HESSIAN_SHARE, LEAST_HESSIAN, ONE)
            most = ONE + abs(slope)  # no true curvature is higher, but rounding can make one so
            gradients[i] = -slope * inverse * weights[i]
            hessians[i] = clip(curvature, least, most) * inverse * inverse * weights[i]

    return Task(differentiate, likelihood.__name__)


_TASKS = {name: _gradient_kernel(likelihood) for name, likelihood in LIKELIHOODS.items()}


class AcceleratedFailureTime(LogLink):
    """Predicts times."""

    name = "survival:aft"
    task = LearningTask.SURVIVAL
    default_metric = "aft-nloglik"
    takes_bounds = True
    block: ClassVar = {"aft_loss_param": ("aft_loss_distribution", "aft_loss_distribution_scale")}

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings)
        self.gradient_kernel = _TASKS[settings.aft_loss_distribution]

    @property
    def option(self) -> float:
        return self.settings.aft_loss_distribution_scale

    @property
    def n_outputs(self) -> int:
        return 1

    def check_learnable(self, labels: Floats) -> None:
        if not self.reducer.total(np.isfinite(labels).any(axis=1), np.logical_or).all():
            n_rows = self.count_rows(labels)
            raise ValueError(f"{self.name} cannot learn from {n_rows} rows that are all open at the same end")
        lowest, highest = self.extremes(labels[np.isfinite(labels)][None])
        if 0 < highest[0] - lowest[0] < _BLURRED * max(abs(highest[0]), 1):
            raise ValueError(
                f"the bounds lie so close around {np.exp(highest[0]):.4g} that float32 cannot tell their logarithms "
                f"apart; {self.name} needs durations, so subtract each row's time of start"
            )

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        """The geometric mean of the bounds that are not open."""
        known = np.isfinite(labels)
        total = weighted_mean(np.where(known, labels, 0), weights, self.reducer).sum()
        count = weighted_mean(known, weights, self.reducer).sum()
        return np.exp([total / count if count else 0.0])


def log_bounds(lower: Floats | None, upper: Floats | None) -> Floats:
    """Checked labels from a matrix's bounds."""
    if lower is None or upper is None:
        raise ValueError("survival:aft needs both label_lower_bound and label_upper_bound; set them on the DMatrix")
    bad = ((lower < 0) & (lower > -np.inf)) | (lower > np.finfo(np.float32).max) | (upper < lower) | (upper <= 0)
    if bad.any():
        row = bad.argmax()
        raise ValueError(
            f"survival:aft needs a finite lower bound of 0 or more, and an upper bound above 0 and not below it, which "
            f"fails for {np.count_nonzero(bad)} rows; the first is [{lower[row]:g}, {upper[row]:g}], in row {row}"
        )
    with np.errstate(divide="ignore"):
        return np.log([np.maximum(lower, 0), upper], dtype=np.float64)
