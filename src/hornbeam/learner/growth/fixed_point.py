"""Gradients as integers, so that their sums do not depend on order, thread or machine.

Each tree chooses its own power-of-two units, and the fastest of three forms that is precise enough:

- ``PACKED``: a row's gradient and hessian are the halves of one int64, and no sum can overflow them.
- ``SPILLED``: the same for more rows than that allows; sums move to two int64s before they overflow.
- ``WIDE``: an int64 each, for few rows, or where outliers or weights would blur the other rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import reinterpret

PACKED, SPILLED, WIDE = range(3)
LOW_HALF = 0xFFFFFFFF
PACKED_LIMIT = 2**31 - 1  # of either half of a packed sum
ALL_ROWS = 1 << 32  # every draw is below it

_FEW_ROWS = 1024
_MOST_SPILLED = 2**22 - 1  # units in the largest row, so that hundreds can be summed between spills
_LEAST_MEAN = 1 << 12  # units in the average row, at least
_LEAST_SQUEEZED_MEAN = 1 << 9  # the same, where the largest row dictates the units
_COARSE = np.float32(8)  # units; a value below this is known to less than 6%
_BLURRED_SHARE = 1 / 32
_OUTLIER = 1024


class Spread(NamedTuple):
    """Sums and maxima of the absolute gradients and hessians of all rows."""

    n_rows: int
    sum_g: float
    sum_h: float
    max_g: float
    max_h: float
    n_negative_h: float
    sum_g_squared: float


def total_spread(n_rows: int, parts: NDArray[np.float64]) -> Spread:
    """The spread of all rows, from a column of the last six fields for each part of them."""
    sum_g, sum_h, _, _, n_negative_h, sum_g_squared = np.add.reduce(parts, 1).tolist()
    _, _, max_g, max_h, _, _ = np.maximum.reduce(parts, 1).tolist()
    return Spread(n_rows, sum_g, sum_h, max_g, max_h, n_negative_h, sum_g_squared)


class Units(NamedTuple):
    """A form, and what the integer 1 stands for."""

    form: int
    g: float
    h: float


@helper
def power_above(bound: float) -> float:
    """The least power of two above a bound, or 1 for 0."""
    return 2 * reinterpret(reinterpret(bound, np.int64) & (0x7FF << 52), np.float64) if bound else 1.0


@helper
def wide_units(spread: Spread) -> Units:
    return Units(WIDE, power_above(spread.sum_g / 2**62), power_above(spread.sum_h / 2**62))


@helper
def choose_units(spread: Spread) -> Units:
    """The units to try first; ``is_precise`` has the last word."""
    n_rows, sum_g, sum_h, max_g, max_h, n_negative_h, _ = spread
    if n_rows < _FEW_ROWS or n_negative_h or max_g * sum_h > _OUTLIER * max_h * sum_g:
        return wide_units(spread)
    room = 2**31 - n_rows  # rounding may add half a unit to each row
    if room >= 2 * _LEAST_MEAN * n_rows:
        return Units(PACKED, power_above(sum_g / room), power_above(sum_h / room))
    g = power_above(max(sum_g / (2 * _LEAST_MEAN * n_rows), max_g / _MOST_SPILLED))
    h = power_above(max(sum_h / (2 * _LEAST_MEAN * n_rows), max_h / _MOST_SPILLED))
    if min(sum_g / g, sum_h / h) < _LEAST_SQUEEZED_MEAN * n_rows:  # rows of a common class would all round one way
        return wide_units(spread)
    return Units(SPILLED, g, h)


@helper
def is_precise(units: Units, n_rows: int, n_blurred: int, n_faint: int, damping: float) -> bool:
    """Whether few rows lost their gradients, and what the hessians lost is nothing beside ``damping``."""
    return units.form == WIDE or (n_blurred <= _BLURRED_SHARE * n_rows and n_faint * units.h <= damping / 8)


@helper
def is_blurred(g: float, h: float) -> bool:
    """Whether a row, in units, matters by its hessian but has a gradient too small to be told well."""
    return bool((abs(g) > np.float32(0)) & (abs(g) < _COARSE) & (np.float32(16) * abs(g) < h))


@helper
def is_faint(h: float) -> bool:
    return bool((h > np.float32(0)) & (h < _COARSE))
