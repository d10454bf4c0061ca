"""The accelerated failure time model: a log time is the margin plus scaled noise, and may be censored.

Its labels are (2, rows): the logarithms of the lower and upper bounds.

A distribution is two helpers of a standardised residual. ``point`` gives minus the log density and its first two
derivatives. ``tail`` gives the log of the survival function, and the hazard. An interval's probability
is worked out from ratios of tails, on the side where they do not cancel, so float32 is precise enough at any margin.
"""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import (
    LEAST_HESSIAN,
    Floats,
    LearningTask,
    LossGradients,
    ObjectiveSettings,
    Pair,
    weighted_mean,
)
from hornbeam.learner.objectives.log_link import LogLink
from hornbeam.learner.objectives.logistic import sigmoid, softplus
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.simd.elementary import HALF, ONE, TWO, ZERO, clip, exp, log

Triple = tuple[np.float32, np.float32, np.float32]
Likelihood = Callable[[np.float32, np.float32], Triple]
"""From standardised bounds to the loss and its two derivatives as both move up. Equal bounds use the density."""

_LOG_ROOT_TWO_PI = np.float32(math.log(2 * math.pi) / 2)
_NARROW = np.float32(0.03)  # an interval this wide counts as its midpoint, which errs less than a difference
_NEGLIGIBLE = np.float32(-80)  # below it lie subnormal numbers, which some processors are slow at
_MILLS_RATIO = np.array([  # a Chebyshev fit of (tail / density) / t in t = 1 / (1 + x / 4), good to 1e-7
    0.249999977, 0.250004579, 0.23421813, 0.205266866, 0.143996415,
    0.171137528, -0.099630612, 0.260185152, -0.214039058, 0.0521751879,
], np.float32)  # fmt: skip


@helper
def _normal_point(x: np.float32) -> Triple:
    return HALF * x * x + _LOG_ROOT_TWO_PI, x, ONE


@helper
def _normal_tail(x: np.float32) -> Pair:
    t = ONE / (ONE + HALF * HALF * abs(x))
    c = _MILLS_RATIO
    high = c[5] + t * (c[6] + t * (c[7] + t * (c[8] + t * c[9])))
    ratio = t * (c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * high)))))
    point_loss = _normal_point(x)[0]
    density = exp(max(-point_loss, _NEGLIGIBLE))
    rest = ratio if x > ZERO else ONE - density * ratio
    return log(rest) - (point_loss if x > ZERO else ZERO), (ONE if x > ZERO else density) / rest


@helper
def _logistic_point(x: np.float32) -> Triple:
    below = sigmoid(x)
    return TWO * softplus(x) - x, TWO * below - ONE, TWO * below * (ONE - below)


@helper
def _logistic_tail(x: np.float32) -> Pair:
    return -softplus(x), sigmoid(x)


@helper
def _extreme_point(x: np.float32) -> Triple:
    power = exp(x)
    return power - x, power - ONE, power


@helper
def _extreme_tail(x: np.float32) -> Pair:
    power = exp(x)
    return -power, power


@helper
def _complement(logarithm: np.float32, probability: np.float32) -> np.float32:
    """1 - probability. Near 1 the subtraction would cancel, so a series in its ``logarithm`` is used."""
    x = logarithm
    series = -x * (ONE + x * (HALF + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
    return series if x > np.float32(-0.1) else ONE - probability


def _likelihood(
    point: Callable[[np.float32], Triple], tail: Callable[[np.float32], Pair], least: float, most: float
) -> Likelihood:
    """Beyond ``least`` and ``most`` a distribution counts as flat. It is symmetric if ``least == -most``."""
    low = np.float32(least)
    high = np.float32(most)
    symmetric = least == -most

    def likelihood(lower: np.float32, upper: np.float32) -> Triple:
        width = upper - lower
        side = -ONE if symmetric & (upper < -lower) else ONE
        a = clip(lower if side > ZERO else -upper, low - TWO, high)
        b = clip(upper if side > ZERO else -lower, low, high + TWO)
        log_a, hazard_a = tail(a)
        log_b, hazard_b = tail(b)
        beyond = exp(max(log_b - log_a, _NEGLIGIBLE))
        within = max(_complement(log_b - log_a, beyond), np.float32(1e-37))
        at_a = hazard_a / within
        at_b = hazard_b * beyond / within
        slope = at_a - at_b
        curvature = slope * slope + point(b)[1] * at_b - point(a)[1] * at_a
        point_loss, point_slope, point_curvature = point(clip(HALF * (lower + upper), low, high))
        narrow = width < _NARROW
        logarithm = log((width if width > ZERO else ONE) if narrow else within)
        loss = (point_loss if narrow else -log_a) - logarithm
        return loss, point_slope if narrow else side * slope, point_curvature if narrow else curvature

    likelihood.__name__ = likelihood.__qualname__ = point.__name__.replace("point", "likelihood")
    return helper(likelihood)


LIKELIHOODS = {
    "normal": _likelihood(_normal_point, _normal_tail, -40, 40),
    "logistic": _likelihood(_logistic_point, _logistic_tail, -60, 60),
    "extreme": _likelihood(_extreme_point, _extreme_tail, -60, 12),
}


_LEAST_HESSIAN_SHARE = np.float32(0.25)  # of the slope, up to a hessian of 1. Far from a row, the true one may be 0
_LEAST_SPREAD = 2**-18  # a spread of the log times that leaves float32 only about 30 steps, as a share of their size


def _gradient_kernel(likelihood: Likelihood) -> Task:
    """The kernel that writes a block's gradients and hessians under one distribution."""

    def differentiate(state: LossGradients, item: int, worker: int) -> None:
        start, count, weights = block_of(state, item)
        margins = state.margins[0, start:]
        lowers = state.labels[0, start:]
        uppers = state.labels[1, start:]
        gradients = state.gradients[0, start:]
        hessians = state.hessians[0, start:]
        inverse_scale = ONE / state.parameters[0]
        for row in range(count):
            i = unsigned(row)
            _, slope, curvature = likelihood(
                (lowers[i] - margins[i]) * inverse_scale, (uppers[i] - margins[i]) * inverse_scale
            )
            least = clip(abs(slope) * _LEAST_HESSIAN_SHARE, LEAST_HESSIAN, ONE)
            most = ONE + abs(slope)  # no true curvature is higher, but rounding can make one so
            gradients[i] = -slope * inverse_scale * weights[i]
            hessians[i] = clip(curvature, least, most) * inverse_scale * inverse_scale * weights[i]

    return Task(differentiate, likelihood.__name__)


_GRADIENT_KERNELS = {name: _gradient_kernel(likelihood) for name, likelihood in LIKELIHOODS.items()}


class AcceleratedFailureTime(LogLink):
    """Predicts times."""

    name = "survival:aft"
    task = LearningTask.SURVIVAL
    default_metric = "aft-nloglik"
    takes_bounds = True
    saved_settings: ClassVar = {"aft_loss_param": ("aft_loss_distribution", "aft_loss_distribution_scale")}

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings)
        self.gradient_kernel = _GRADIENT_KERNELS[settings.aft_loss_distribution]

    @property
    def parameter(self) -> float:
        return self.settings.aft_loss_distribution_scale

    @property
    def n_outputs(self) -> int:
        return 1

    def check_learnable(self, labels: Floats) -> None:
        if not self.reducer.total(np.isfinite(labels).any(axis=1), np.logical_or).all():
            n_rows = self.count_rows(labels)
            raise ValueError(f"{self.name} cannot learn from {n_rows} rows that are all open at the same end")
        lowest, highest = self.extremes(labels[np.isfinite(labels)][None])
        if 0 < highest[0] - lowest[0] < _LEAST_SPREAD * max(abs(highest[0]), 1):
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
    """The (2, rows) labels for a matrix's bounds, which are checked."""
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
