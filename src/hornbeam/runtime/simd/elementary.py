"""``exp`` and ``log`` in float32, good to about one unit in the last place.

The C library's versions keep a loop from vectorising and differ between machines. These use only
IEEE additions, multiplications and divisions in a fixed order, so they give the same bits everywhere.
"""

import math

import numpy as np

from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import reinterpret

ZERO = np.float32(0)
HALF = np.float32(0.5)
ONE = np.float32(1)
TWO = np.float32(2)

_LN2_HEAD = np.float32(355 / 512)  # so few bits that its product with any exponent is exact
_LN2_TAIL = np.float32(math.log(2) - 355 / 512)
_LOG2_E = np.float32(1 / math.log(2))
_ROUNDER = np.float32(1.5 * 2**23)  # adding it leaves the nearest integer in the lowest bits
_ROUNDER_BITS = int(_ROUNDER.view(np.int32))
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_LEAST_NORMAL = np.finfo(np.float32).tiny


@helper
def clip(x: np.float32, low: np.float32, high: np.float32) -> np.float32:
    """The nearest value in a range. NaN stays NaN."""
    raised = max(x, low)
    return min(raised, high)


@helper
def _power_of_two(exponent: np.int32) -> np.float32:
    return np.float32(reinterpret(np.int32((exponent + 127) << 23), np.float32))


@helper
def exp(x: np.float32) -> np.float32:
    """Writes x as k ln 2 + r, and sums the Taylor series of the small r."""
    x = clip(x, np.float32(-104), np.float32(89))
    rounded = x * _LOG2_E + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LN2_HEAD - k * _LN2_TAIL
    square = r * r
    high = np.float32(1 / 24) + r * np.float32(1 / 120) + square * (np.float32(1 / 720) + r * np.float32(1 / 5040))
    series = ONE + (r + square * (HALF + r * np.float32(1 / 6) + square * high))
    exponent = np.int32(reinterpret(rounded, np.int32) - _ROUNDER_BITS)
    half = np.int32(exponent >> 1)  # in two factors, since 2 ** k itself may be out of range
    return series * _power_of_two(half) * _power_of_two(np.int32(exponent - half))


@helper
def log(x: np.float32) -> np.float32:
    """Writes x as 2 ** k (1 + f), and sums the series of 2 atanh(f / (2 + f))."""
    subnormal = x < _LEAST_NORMAL
    bits = reinterpret(x * (np.float32(2**24) if subnormal else ONE), np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
    f = np.float32(reinterpret(np.int32(bits - (exponent << 23)), np.float32)) - ONE
    k = np.float32(exponent) - (np.float32(24) if subnormal else ZERO)
    s = f / (TWO + f)
    z = s * s
    half_square = HALF * f * f
    series = z * (np.float32(2 / 3) + z * (np.float32(2 / 5) + z * (np.float32(2 / 7) + z * np.float32(2 / 9))))
    result = k * _LN2_HEAD + (f - (half_square - (s * (half_square + series) + k * _LN2_TAIL)))
    result = result if x < np.float32(np.inf) else x
    result = np.float32(-np.inf) if x == ZERO else result
    return np.float32(np.nan) if x < ZERO else result


@helper
def log1p(x: np.float32) -> np.float32:
    """log(1 + x) for a finite x above -1, with the rounding of that sum put back."""
    total = ONE + x
    return log(total) + (x - (total - ONE)) / total
