"""Gradients as integers, so that their sums do not depend on order, thread or machine.

Each tree chooses its own power-of-two units, and the fastest of three forms that is precise enough:

- ``PACKED``: a row's gradient and hessian are the halves of one int64, and no sum can overflow them.
- ``SPILLED``: the same for more rows than that allows; sums move to two int64s before they overflow.
- ``UNPACKED``: an int64 each, for few rows, or where outliers or weights would leave the other rows too few bits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper, kernel
from hornbeam.runtime.jit.intrinsics import reinterpret

PACKED, SPILLED, UNPACKED = range(3)
LOW_HALF = 0xFFFFFFFF
PACKED_LIMIT = 2**31 - 1  # of either half of a packed sum

_FEW_ROWS = 1024  # fewer rows are always unpacked, which costs them little
_MOST_SPILLED = 2**22 - 1  # the largest row's integer, so that hundreds of rows can be summed between spills
_LEAST_MEAN = 1 << 12  # the average row's integer is at least this
_LEAST_SQUEEZED_MEAN = 1 << 9  # the average may fall to this where the largest row forces coarser units
_COARSE = np.float32(8)  # rounding can change a smaller value by more than 6%
_BLURRED_SHARE = 1 / 32  # of the rows; with more, the tree is unpacked
_OUTLIER = 1024  # a tree is unpacked if max / sum of the gradients is over this many times that of the hessians


class GradientSummary(NamedTuple):
    """Sums and maxima of the absolute gradients and hessians of all rows."""

    n_rows: int
    sum_gradient: float
    sum_hessian: float
    max_gradient: float
    max_hessian: float
    n_negative_hessians: float
    sum_squared_gradient: float


@helper
def add_summaries(parts: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """Combine the (6, parts) summaries of parts of the rows into ``out``, (6,). Neither has ``n_rows``."""
    for field in range(len(parts)):
        is_maximum = 2 <= field <= 3  # max_gradient and max_hessian
        so_far = 0.0
        for value in parts[field]:
            so_far = max(so_far, value) if is_maximum else so_far + value
        out[field] = so_far


@kernel
def _add_summaries(parts: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    add_summaries(parts, out)


def total_summary(n_rows: int, parts: NDArray[np.float64]) -> GradientSummary:
    """As ``add_summaries``, from Python."""
    fields = np.empty(len(parts))
    _add_summaries(np.ascontiguousarray(parts), fields)
    return GradientSummary(n_rows, *fields.tolist())


class Units(NamedTuple):
    """A form, and what the integer 1 stands for."""

    form: int
    gradient: float
    hessian: float


@helper
def power_above(bound: float) -> float:
    """The least power of two above a bound, or 1 for 0."""
    return 2 * reinterpret(reinterpret(bound, np.int64) & (0x7FF << 52), np.float64) if bound else 1.0


@helper
def unpacked_units(summary: GradientSummary) -> Units:
    """The finest units in which no sum can overflow an int64."""
    return Units(UNPACKED, power_above(summary.sum_gradient / 2**62), power_above(summary.sum_hessian / 2**62))


@helper
def choose_units(summary: GradientSummary) -> Units:
    """The fastest form that is likely to be precise enough, and its units. ``is_precise`` checks the result."""
    n_rows, sum_gradient, sum_hessian, max_gradient, max_hessian, n_negative_hessians, _ = summary
    if n_rows < _FEW_ROWS or n_negative_hessians or max_gradient * sum_hessian > _OUTLIER * max_hessian * sum_gradient:
        return unpacked_units(summary)
    room = 2**31 - n_rows  # rounding may add half a unit to each row
    if room >= 2 * _LEAST_MEAN * n_rows:
        return Units(PACKED, power_above(sum_gradient / room), power_above(sum_hessian / room))
    gradient_unit = power_above(max(sum_gradient / (2 * _LEAST_MEAN * n_rows), max_gradient / _MOST_SPILLED))
    hessian_unit = power_above(max(sum_hessian / (2 * _LEAST_MEAN * n_rows), max_hessian / _MOST_SPILLED))
    if min(sum_gradient / gradient_unit, sum_hessian / hessian_unit) < _LEAST_SQUEEZED_MEAN * n_rows:
        return unpacked_units(summary)  # the rows of a common class would all be rounded the same way
    return Units(SPILLED, gradient_unit, hessian_unit)


@helper
def is_precise(units: Units, n_rows: int, n_blurred: int, n_faint: int, damping: float) -> bool:
    """Whether few rows are ``is_blurred``, and the error of the ``is_faint`` hessians is far below ``damping``."""
    return units.form == UNPACKED or (n_blurred <= _BLURRED_SHARE * n_rows and n_faint * units.hessian <= damping / 8)


@helper
def is_blurred(gradient: float, hessian: float) -> bool:
    """Whether rounding would lose much of a row's gradient, though its hessian counts. Both are in units."""
    return bool(
        (abs(gradient) > np.float32(0)) & (abs(gradient) < _COARSE) & (np.float32(16) * abs(gradient) < hessian)
    )


@helper
def is_faint(hessian: float) -> bool:
    """Whether rounding would lose much of a row's hessian, which is in units."""
    return bool((hessian > np.float32(0)) & (hessian < _COARSE))
