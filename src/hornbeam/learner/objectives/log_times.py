"""The likelihood of a log time that is known to lie between two bounds, under three distributions.

A distribution is two helpers of a standardised residual. ``point`` gives minus the log density and its first two
derivatives. ``tail`` gives the log of the chance to lie above, and the hazard. An interval's chance is worked out
from ratios of tails, on the side where they do not cancel, so float32 serves however far off a margin is.
"""

import math
from collections.abc import Callable

import numpy as np

from hornbeam.learner.objectives.base import Pair
from hornbeam.learner.objectives.logistic import sigmoid, softplus
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.simd.elementary import HALF, ONE, TWO, ZERO, clip, exp, log

Triple = tuple[np.float32, np.float32, np.float32]
Likelihood = Callable[[np.float32, np.float32], Triple]
"""From standardised bounds to the loss and its two derivatives as both move up. A point's loss is a density's."""

_LOG_ROOT_TWO_PI = np.float32(math.log(2 * math.pi) / 2)
_NARROW = np.float32(0.03)  # an interval this wide counts as its midpoint, which errs less than a difference
_NEGLIGIBLE = np.float32(-80)  # below it lie subnormal numbers, which some processors are slow at
_MILLS = np.array([  # a Chebyshev fit of (tail / density) / t in t = 1 / (1 + x / 4), good to 1e-7
    0.249999977, 0.250004579, 0.23421813, 0.205266866, 0.143996415,
    0.171137528, -0.099630612, 0.260185152, -0.214039058, 0.0521751879,
], np.float32)  # fmt: skip


@helper
def _normal_point(x: np.float32) -> Triple:
    return HALF * x * x + _LOG_ROOT_TWO_PI, x, ONE


@helper
def _normal_tail(x: np.float32) -> Pair:
    t = ONE / (ONE + HALF * HALF * abs(x))
    c = _MILLS
    high = c[5] + t * (c[6] + t * (c[7] + t * (c[8] + t * c[9])))
    ratio = t * (c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * high)))))
    surprise = _normal_point(x)[0]
    density = exp(max(-surprise, _NEGLIGIBLE))
    rest = ratio if x > ZERO else ONE - density * ratio
    return log(rest) - (surprise if x > ZERO else ZERO), (ONE if x > ZERO else density) / rest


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
def _complement(logarithm: np.float32, chance: np.float32) -> np.float32:
    """1 - chance, which would cancel near 1."""
    x = logarithm
    series = -x * (ONE + x * (HALF + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
    return series if x > np.float32(-0.1) else ONE - chance


def _likelihood(
    point: Callable[[np.float32], Triple], tail: Callable[[np.float32], Pair], least: float, most: float
) -> Likelihood:
    """Beyond ``least`` and ``most`` a distribution counts as flat. It is symmetric if they are."""
    low = np.float32(least)
    high = np.float32(most)
    symmetric = least == -most

    def likelihood(lower: np.float32, upper: np.float32) -> Triple:
        width = upper - lower
        side = -ONE if symmetric & (upper < -lower) else ONE
        a = clip(lower if side > ZERO else -upper, low - TWO, high)
        b = clip(upper if side > ZERO else -lower, low, high + TWO)
        (log_a, hazard_a) = tail(a)
        (log_b, hazard_b) = tail(b)
        beyond = exp(max(log_b - log_a, _NEGLIGIBLE))
        within = max(_complement(log_b - log_a, beyond), np.float32(1e-37))
        at_a = hazard_a / within
        at_b = hazard_b * beyond / within
        slope = at_a - at_b
        curvature = slope * slope + point(b)[1] * at_b - point(a)[1] * at_a
        surprise, point_slope, point_curvature = point(clip(HALF * (lower + upper), low, high))
        narrow = width < _NARROW
        logarithm = log((width if width > ZERO else ONE) if narrow else within)
        loss = (surprise if narrow else -log_a) - logarithm
        return loss, point_slope if narrow else side * slope, point_curvature if narrow else curvature

    likelihood.__name__ = likelihood.__qualname__ = point.__name__.replace("point", "likelihood")
    return helper(likelihood)


LIKELIHOODS = {
    "normal": _likelihood(_normal_point, _normal_tail, -40, 40),
    "logistic": _likelihood(_logistic_point, _logistic_tail, -60, 60),
    "extreme": _likelihood(_extreme_point, _extreme_tail, -60, 12),
}
