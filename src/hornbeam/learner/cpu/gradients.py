"""Measures one tree's gradients, and turns them into integers."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.shards import BLOCK_ROWS
from hornbeam.learner.growth.draws import draw
from hornbeam.learner.growth.fixed_point import ALL_ROWS, WIDE, is_blurred, is_faint, power_above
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
def measure_spread(state: Buffers, shard: int, worker: int) -> None:
    spread = state.spread
    gradient = state.gradients[state.output]
    hessian = state.hessians[state.output]
    for start in range(state.shard_starts[shard], state.shard_starts[shard + 1], BLOCK_ROWS):
        block = start // BLOCK_ROWS
        stop = start + BLOCK_ROWS
        spread[0, block], spread[2, block], _, spread[5, block] = _sum_and_max(gradient[start:stop])
        spread[1, block], spread[3, block], spread[4, block], _ = _sum_and_max(hessian[start:stop])


@helper
def _factors(scale: float) -> tuple[np.float32, np.float32]:
    """A power of two, which may lie beyond float32, as the product of two that do not."""
    root = power_above(np.sqrt(scale))
    return np.float32(root), np.float32(scale / root)


@helper
def _round_rows(state: Buffers, shard: int, wide: bool, sampled: bool) -> None:
    start = state.shard_starts[shard]
    stop = state.shard_starts[shard + 1]
    gradient = state.gradients[state.output, start:stop]
    hessian = state.hessians[state.output, start:stop]
    first = state.integers[0, start:stop]
    second = state.integers[1, start:stop]
    by_g = _factors(state.scale_g)
    by_h = _factors(state.scale_h)
    key = state.row_key
    keep_below = state.keep_below
    total_g = total_h = 0
    n_blurred = n_faint = np.uint32(0)
    for i in range(len(first)):
        g = gradient[i] * by_g[0] * by_g[1]
        h = hessian[i] * by_h[0] * by_h[1]
        if sampled and draw(key, start + i) >= keep_below:
            g = h = np.float32(0)
        if wide:
            whole_g = signed(np.rint(g))
            whole_h = signed(np.rint(h))
            first[i], second[i] = whole_g, whole_h
        else:  # through 32 bits, which AVX2 converts in vectors too
            whole_g = signed(np.int32(np.rint(g)))
            whole_h = signed(np.int32(np.rint(h)))
            first[i] = (whole_g << 32) + whole_h
            n_blurred = np.uint32(n_blurred + is_blurred(g, h))
            n_faint = np.uint32(n_faint + is_faint(h))
        total_g += whole_g
        total_h += whole_h
    totals = state.totals[shard]
    totals[0], totals[1], totals[2], totals[3] = total_g, total_h, n_blurred, n_faint


@subroutine
def _round_sample(state: Buffers, shard: int) -> None:
    _round_rows(state, shard, state.form == WIDE, True)


@helper
def _note_sizes(state: Buffers, shard: int) -> None:
    """Bound either half of the sum of a shard's integers, and of one of them. Rounding adds less than 1 to each."""
    spread = state.spread
    start = state.shard_starts[shard]
    stop = state.shard_starts[shard + 1]
    whole = largest = 0.0
    for block in range(start // BLOCK_ROWS, -(-stop // BLOCK_ROWS)):
        whole += max(spread[0, block] * state.scale_g, spread[1, block] * state.scale_h) + BLOCK_ROWS
        largest = max(largest, max(spread[2, block] * state.scale_g, spread[3, block] * state.scale_h) + 1)
    state.sizes[shard, 0], state.sizes[shard, 1] = whole, largest


@subroutine
def _set_idle_rows_aside(state: Buffers, start: int, rows: NDArray[np.uint32]) -> int:
    """List at the back the rows whose integers are zero, and count them."""
    first = state.integers[0, start:]
    second = state.integers[int(state.form == WIDE), start:]
    n_idle = 0
    for i in range(len(rows)):
        rows[unsigned(i - n_idle)] = rows[unsigned(len(rows) - 1 - n_idle)] = start + i
        n_idle += first[i] | second[i] == 0
    return n_idle


@task
def round_gradients(state: Buffers, shard: int, worker: int) -> None:
    """Write a shard's integers, which are zero for a row left out of the sample, and give the root its rows."""
    if state.keep_below < ALL_ROWS:
        _round_sample(state, shard)
    else:
        _round_rows(state, shard, state.form == WIDE, False)
    _note_sizes(state, shard)
    start = state.shard_starts[shard]
    stop = state.shard_starts[shard + 1]
    rows = state.rows[0, start:stop]
    spans = state.growth.spans[shard * state.spans_per_shard :]
    middle = stop
    if state.spans_per_shard == 1:
        for i in range(len(rows)):
            rows[i] = start + i
    else:
        middle -= _set_idle_rows_aside(state, start, rows)
        spans[1, 0, 0], spans[1, 0, 1] = middle, stop
    spans[0, 0, 0], spans[0, 0, 1] = start, middle
