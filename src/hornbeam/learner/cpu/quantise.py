"""The SUMMARISE and QUANTISE steps: measure a tree's gradients, and turn them into integers.

``growth/fixed_point.py`` explains the integers. Both tasks take one shard as their item.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.workspace import BLOCK_ROWS, RowNumbers, Workspace
from hornbeam.learner.growth.fixed_point import UNPACKED, is_blurred, is_faint, power_above
from hornbeam.learner.growth.sampling import ALL_ROWS, draw
from hornbeam.runtime.jit.decorators import helper, summing_helper, task
from hornbeam.runtime.jit.intrinsics import reinterpret, signed, unsigned
from hornbeam.runtime.jit.subroutines import subroutine

_SUM_GRADIENT, _SUM_HESSIAN, _MAX_GRADIENT, _MAX_HESSIAN, _N_NEGATIVE, _SUM_SQUARES = range(6)  # in workspace.summary


@task
def summarise_gradients(workspace: Workspace, shard: int, thread: int) -> None:
    """Write ``workspace.summary`` for each block of the shard."""
    summary = workspace.summary
    gradients = workspace.gradients[workspace.output]
    hessians = workspace.hessians[workspace.output]
    for start in range(workspace.shard_starts[shard], workspace.shard_starts[shard + 1], BLOCK_ROWS):
        block = start // BLOCK_ROWS
        total, largest, _, squares = _measure(gradients[start : start + BLOCK_ROWS])
        summary[_SUM_GRADIENT, block] = total
        summary[_MAX_GRADIENT, block] = largest
        summary[_SUM_SQUARES, block] = squares
        total, largest, n_negative, _ = _measure(hessians[start : start + BLOCK_ROWS])
        summary[_SUM_HESSIAN, block] = total
        summary[_MAX_HESSIAN, block] = largest
        summary[_N_NEGATIVE, block] = n_negative


@summing_helper
def _measure(values: NDArray[np.float32]) -> tuple[float, float, int, float]:
    """The sum and the maximum of the absolute values, the count of negative ones, and the sum of squares."""
    total = 0.0
    squares = 0.0
    largest = np.int32(0)  # positive floats are ordered as their bits are, and only an integer maximum vectorises
    n_negative = np.int32(0)
    for i in range(len(values)):
        size = np.float64(abs(values[i]))
        total = total + size
        squares = squares + size * size
        largest = max(largest, reinterpret(abs(values[i]), np.int32))
        n_negative = np.int32(n_negative + (values[i] < 0))
    return total, reinterpret(largest, np.float32), int(n_negative), squares


@task
def quantise_gradients(workspace: Workspace, shard: int, thread: int) -> None:
    """Write the shard's ``integers``, ``totals`` and ``bounds``, and list its rows as the root's.

    A row that ``subsample`` leaves out gets zeros.
    """
    growth = workspace.growth
    if growth.keep_below < ALL_ROWS:
        _quantise_sample(workspace, shard)
    else:
        _quantise_rows(workspace, shard, growth.form == UNPACKED, False)
    _write_bounds(workspace, shard)
    start = workspace.shard_starts[shard]
    stop = workspace.shard_starts[shard + 1]
    rows = workspace.rows[0, start:stop]
    spans = growth.spans[shard * workspace.spans_per_shard :]
    middle = stop
    if workspace.spans_per_shard == 1:
        for i in range(len(rows)):
            rows[i] = start + i
    else:
        middle -= _list_zero_rows_last(workspace, start, rows)
        spans[1, 0, 0], spans[1, 0, 1] = middle, stop
    spans[0, 0, 0], spans[0, 0, 1] = start, middle


@helper
def _two_factors(scale: float) -> tuple[np.float32, np.float32]:
    """A power of two, which may be too large or small for float32, as the product of two that are not."""
    root = power_above(np.sqrt(scale))
    return np.float32(root), np.float32(scale / root)


@helper
def _quantise_rows(workspace: Workspace, shard: int, unpacked: bool, sampled: bool) -> None:
    """Write the shard's ``integers`` and ``totals``."""
    growth = workspace.growth
    start = workspace.shard_starts[shard]
    stop = workspace.shard_starts[shard + 1]
    gradients = workspace.gradients[workspace.output, start:stop]
    hessians = workspace.hessians[workspace.output, start:stop]
    first_plane = workspace.integers[0, start:stop]
    second_plane = workspace.integers[1, start:stop]
    gradient_scale = _two_factors(1 / growth.gradient_unit)
    hessian_scale = _two_factors(1 / growth.hessian_unit)
    first_row = workspace.first_row + start
    key = growth.row_key
    keep_below = growth.keep_below
    total_gradient = total_hessian = 0
    n_blurred = n_faint = np.uint32(0)
    for i in range(len(first_plane)):
        gradient = gradients[i] * gradient_scale[0] * gradient_scale[1]
        hessian = hessians[i] * hessian_scale[0] * hessian_scale[1]
        if sampled and draw(key, first_row + i) >= keep_below:
            gradient = hessian = np.float32(0)
        if unpacked:
            integer_gradient = signed(np.rint(gradient))
            integer_hessian = signed(np.rint(hessian))
            first_plane[i], second_plane[i] = integer_gradient, integer_hessian
        else:  # by way of int32, since AVX2 has no vector conversion to int64
            integer_gradient = signed(np.int32(np.rint(gradient)))
            integer_hessian = signed(np.int32(np.rint(hessian)))
            first_plane[i] = (integer_gradient << 32) + integer_hessian
            n_blurred = np.uint32(n_blurred + is_blurred(gradient, hessian))
            n_faint = np.uint32(n_faint + is_faint(hessian))
        total_gradient += integer_gradient
        total_hessian += integer_hessian
    totals = workspace.totals[shard]
    totals[0], totals[1] = total_gradient, total_hessian
    totals[2], totals[3] = n_blurred, n_faint


@subroutine
def _quantise_sample(workspace: Workspace, shard: int) -> None:
    """A subroutine, so that it is compiled only if rows are ever sampled."""
    _quantise_rows(workspace, shard, workspace.growth.form == UNPACKED, True)


@helper
def _write_bounds(workspace: Workspace, shard: int) -> None:
    """Write ``workspace.bounds``, which hold for gradients and hessians alike. Rounding adds less than 1 to a row."""
    summary = workspace.summary
    gradient_scale = 1 / workspace.growth.gradient_unit
    hessian_scale = 1 / workspace.growth.hessian_unit
    start = workspace.shard_starts[shard]
    stop = workspace.shard_starts[shard + 1]
    total = 0.0
    largest = 0.0
    for block in range(start // BLOCK_ROWS, -(-stop // BLOCK_ROWS)):
        block_sum = max(summary[_SUM_GRADIENT, block] * gradient_scale, summary[_SUM_HESSIAN, block] * hessian_scale)
        block_max = max(summary[_MAX_GRADIENT, block] * gradient_scale, summary[_MAX_HESSIAN, block] * hessian_scale)
        total += block_sum + BLOCK_ROWS
        largest = max(largest, block_max + 1)
    workspace.bounds[shard, 0] = total
    workspace.bounds[shard, 1] = largest


@subroutine
def _list_zero_rows_last(workspace: Workspace, start: int, rows: RowNumbers) -> int:
    """Write the row numbers from ``start`` to ``rows``, with those whose integers are zero last. Returns their count.

    Each is written at both ends of the free space, and one end keeps it, so there is no branch to mispredict.
    """
    first_plane = workspace.integers[0, start:]
    second_plane = workspace.integers[int(workspace.growth.form == UNPACKED), start:]
    n_zero = 0
    for i in range(len(rows)):
        rows[unsigned(i - n_zero)] = rows[unsigned(len(rows) - 1 - n_zero)] = start + i
        n_zero += first_plane[i] | second_plane[i] == 0
    return n_zero
