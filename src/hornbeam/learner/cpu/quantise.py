"""Measures one tree's gradients, and turns them into integers."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.workspace import BLOCK_ROWS, Workspace
from hornbeam.learner.growth.fixed_point import ALL_ROWS, UNPACKED, is_blurred, is_faint, power_above
from hornbeam.learner.growth.sampling import draw
from hornbeam.runtime.jit.decorators import helper, summing_helper, task
from hornbeam.runtime.jit.intrinsics import reinterpret, signed, unsigned
from hornbeam.runtime.jit.subroutines import subroutine

_Floats = NDArray[np.float32]


@summing_helper
def _sum_and_max(values: _Floats) -> tuple[float, float, int, float]:
    """Of the absolute values; then how many are negative, and the sum of squares. Bits compare in vectors."""
    total = 0.0
    squares = 0.0
    largest = np.int32(0)
    n_negative = np.int32(0)
    for i in range(len(values)):
        size = np.float64(abs(values[i]))
        total = total + size
        squares = squares + size * size
        largest = max(largest, reinterpret(abs(values[i]), np.int32))
        n_negative = np.int32(n_negative + (values[i] < 0))
    return total, reinterpret(largest, np.float32), int(n_negative), squares


@task
def summarise_gradients(workspace: Workspace, shard: int, worker: int) -> None:
    summary = workspace.summary
    gradients = workspace.gradients[workspace.output]
    hessians = workspace.hessians[workspace.output]
    for start in range(workspace.shard_starts[shard], workspace.shard_starts[shard + 1], BLOCK_ROWS):
        block = start // BLOCK_ROWS
        stop = start + BLOCK_ROWS
        summary[0, block], summary[2, block], _, summary[5, block] = _sum_and_max(gradients[start:stop])
        summary[1, block], summary[3, block], summary[4, block], _ = _sum_and_max(hessians[start:stop])


@helper
def _factors(scale: float) -> tuple[np.float32, np.float32]:
    """A power of two, which may lie beyond float32, as the product of two that do not."""
    root = power_above(np.sqrt(scale))
    return np.float32(root), np.float32(scale / root)


@helper
def _round_rows(workspace: Workspace, shard: int, wide: bool, sampled: bool) -> None:
    start = workspace.shard_starts[shard]
    stop = workspace.shard_starts[shard + 1]
    gradients = workspace.gradients[workspace.output, start:stop]
    hessians = workspace.hessians[workspace.output, start:stop]
    first = workspace.integers[0, start:stop]
    second = workspace.integers[1, start:stop]
    gradient_scale = _factors(workspace.scale_g)
    hessian_scale = _factors(workspace.scale_h)
    key = workspace.row_key
    keep_below = workspace.keep_below
    total_gradient = total_hessian = 0
    n_blurred = n_faint = np.uint32(0)
    for i in range(len(first)):
        gradient = gradients[i] * gradient_scale[0] * gradient_scale[1]
        hessian = hessians[i] * hessian_scale[0] * hessian_scale[1]
        if sampled and draw(key, start + i) >= keep_below:
            gradient = hessian = np.float32(0)
        if wide:
            integer_gradient = signed(np.rint(gradient))
            integer_hessian = signed(np.rint(hessian))
            first[i], second[i] = integer_gradient, integer_hessian
        else:  # through 32 bits, which AVX2 converts in vectors too
            integer_gradient = signed(np.int32(np.rint(gradient)))
            integer_hessian = signed(np.int32(np.rint(hessian)))
            first[i] = (integer_gradient << 32) + integer_hessian
            n_blurred = np.uint32(n_blurred + is_blurred(gradient, hessian))
            n_faint = np.uint32(n_faint + is_faint(hessian))
        total_gradient += integer_gradient
        total_hessian += integer_hessian
    totals = workspace.totals[shard]
    totals[0], totals[1], totals[2], totals[3] = total_gradient, total_hessian, n_blurred, n_faint


@subroutine
def _round_sample(workspace: Workspace, shard: int) -> None:
    _round_rows(workspace, shard, workspace.form == UNPACKED, True)


@helper
def _note_sizes(workspace: Workspace, shard: int) -> None:
    """Bound either half of the sum of a shard's integers, and of one of them. Rounding adds less than 1 to each."""
    summary = workspace.summary
    start = workspace.shard_starts[shard]
    stop = workspace.shard_starts[shard + 1]
    whole = largest = 0.0
    for block in range(start // BLOCK_ROWS, -(-stop // BLOCK_ROWS)):
        whole += max(summary[0, block] * workspace.scale_g, summary[1, block] * workspace.scale_h) + BLOCK_ROWS
        largest = max(largest, max(summary[2, block] * workspace.scale_g, summary[3, block] * workspace.scale_h) + 1)
    workspace.sizes[shard, 0], workspace.sizes[shard, 1] = whole, largest


@subroutine
def _set_idle_rows_aside(workspace: Workspace, start: int, rows: NDArray[np.uint32]) -> int:
    """List at the back the rows whose integers are zero, and count them."""
    first = workspace.integers[0, start:]
    second = workspace.integers[int(workspace.form == UNPACKED), start:]
    n_idle = 0
    for i in range(len(rows)):
        rows[unsigned(i - n_idle)] = rows[unsigned(len(rows) - 1 - n_idle)] = start + i
        n_idle += first[i] | second[i] == 0
    return n_idle


@task
def quantise_gradients(workspace: Workspace, shard: int, worker: int) -> None:
    """Write a shard's integers, which are zero for a row left out of the sample, and give the root its rows."""
    if workspace.keep_below < ALL_ROWS:
        _round_sample(workspace, shard)
    else:
        _round_rows(workspace, shard, workspace.form == UNPACKED, False)
    _note_sizes(workspace, shard)
    start = workspace.shard_starts[shard]
    stop = workspace.shard_starts[shard + 1]
    rows = workspace.rows[0, start:stop]
    spans = workspace.growth.spans[shard * workspace.spans_per_shard :]
    middle = stop
    if workspace.spans_per_shard == 1:
        for i in range(len(rows)):
            rows[i] = start + i
    else:
        middle -= _set_idle_rows_aside(workspace, start, rows)
        spans[1, 0, 0], spans[1, 0, 1] = middle, stop
    spans[0, 0, 0], spans[0, 0, 1] = start, middle
