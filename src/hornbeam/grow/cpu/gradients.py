"""Measures one tree's gradients, and turns them into integers."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.grow.cpu.buffers import BLOCK_ROWS, Buffers
from hornbeam.grow.draws import draw
from hornbeam.grow.fixed_point import WIDE, is_blurred, is_faint
from hornbeam.runtime.intrinsics import reinterpret, signed
from hornbeam.runtime.jit import helper, summing_helper, task

ALL_ROWS = 1 << 32


@summing_helper
def _sum_and_max(values: NDArray[np.float32]) -> tuple[float, float, int, float]:
    """Of the absolute values; then how many are negative, and the sum of squares. Bits compare in vectors."""
    total, squares, largest, n_negative = 0.0, 0.0, np.int32(0), np.int32(0)
    for i in range(len(values)):
        size = np.float64(abs(values[i]))
        total, squares = total + size, squares + size * size
        largest = max(largest, reinterpret(abs(values[i]), np.int32))
        n_negative = np.int32(n_negative + (values[i] < 0))
    return total, reinterpret(largest, np.float32), int(n_negative), squares


@task
def measure_spread(state: Buffers, shard: int, worker: int) -> None:
    spread = state.spread
    for start in range(state.shard_starts[shard], state.shard_starts[shard + 1], BLOCK_ROWS):
        block, stop = start // BLOCK_ROWS, start + BLOCK_ROWS
        spread[0, block], spread[2, block], _, spread[5, block] = _sum_and_max(state.gradient[start:stop])
        spread[1, block], spread[3, block], spread[4, block], _ = _sum_and_max(state.hessian[start:stop])


@helper
def _round_rows(state: Buffers, shard: int, wide: bool, sampled: bool) -> None:
    start, stop = state.shard_starts[shard], state.shard_starts[shard + 1]
    gradient, hessian = state.gradient[start:stop], state.hessian[start:stop]
    first, second = state.integers[0, start:stop], state.integers[1, start:stop]
    scale_g, scale_h, key, keep_below = state.scale_g, state.scale_h, state.row_key, state.keep_below
    total_g = total_h = n_blurred = n_faint = 0
    for i in range(stop - start):
        kept = 1.0 if not sampled or draw(key, start + i) < keep_below else 0.0
        g, h = gradient[i] * scale_g * kept, hessian[i] * scale_h * kept
        if wide:
            whole_g, whole_h = signed(np.rint(g)), signed(np.rint(h))
            first[i], second[i] = whole_g, whole_h
        else:  # through 32 bits, which AVX2 converts in vectors too
            whole_g, whole_h = signed(np.int32(np.rint(g))), signed(np.int32(np.rint(h)))
            first[i] = (whole_g << 32) + whole_h
            n_blurred += is_blurred(g, h)
            n_faint += is_faint(h)
        total_g += whole_g
        total_h += whole_h
    totals = state.totals[shard]
    totals[0], totals[1], totals[2], totals[3] = total_g, total_h, n_blurred, n_faint


@task
def round_gradients(state: Buffers, shard: int, worker: int) -> None:
    """Write a shard's integers, which are zero for a row left out of the sample, and give the root its rows."""
    _round_rows(state, shard, state.form == WIDE, state.keep_below < ALL_ROWS)
    start, stop = state.shard_starts[shard], state.shard_starts[shard + 1]
    rows = state.rows[0, start:stop]
    for i in range(stop - start):
        rows[i] = start + i
    state.growth.spans[shard, 0, 0], state.growth.spans[shard, 0, 1] = start, stop
