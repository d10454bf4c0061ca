"""Measures one tree's gradients, and turns them into the integers that the CPU would."""

import numpy as np

from hornbeam.learner.gpu.block import Block, add_to, device_kernel, sync
from hornbeam.learner.gpu.grow.buffers import Buffers
from hornbeam.learner.growth.fixed_point import LOW_HALF, UNPACKED, is_blurred, is_faint
from hornbeam.learner.growth.sampling import draw
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed

_THREADS = 256


@device_kernel(_THREADS, 8 * 6 * _THREADS)
def summarise_gradients(state: Buffers, block: Block) -> None:
    sum_g = sum_h = max_g = max_h = n_negative = squares = 0.0
    for row in range(block.index * block.size + block.thread, len(state.gradient), state.summary.shape[1] * block.size):
        g = abs(np.float64(state.gradient[row]))
        h = np.float64(state.hessian[row])
        sum_g = sum_g + g
        sum_h = sum_h + abs(h)
        max_g = max(max_g, g)
        max_h = max(max_h, abs(h))
        n_negative = n_negative + (h < 0)
        squares = squares + g * g
    for field, value in enumerate((sum_g, sum_h, max_g, max_h, n_negative, squares)):
        block.floats[6 * block.thread + field] = value
    sync(block)
    for field in range(block.thread, 6, block.size):
        result = 0.0
        for thread in range(block.size):
            value = block.floats[6 * thread + field]
            result = max(result, value) if 2 <= field < 4 else result + value
        state.summary[field, block.index] = result


@helper
def unpack(pair: int) -> tuple[np.int32, np.int32]:
    """A row's gradient and hessian, or one half of each."""
    return np.int32(pair >> 32), np.int32(pair)


@device_kernel(_THREADS, 8 * 4 * _THREADS)
def quantise_gradients(state: Buffers, block: Block) -> None:
    """Write the integers, which are zero for a row left out of the sample, and give the root its rows."""
    total_g = total_h = n_blurred = n_faint = 0
    scale_g = 1 / state.gradient_unit
    scale_h = 1 / state.hessian_unit
    for row in range(block.index * block.size + block.thread, len(state.gradient), state.summary.shape[1] * block.size):
        kept = 1.0 if draw(state.row_key, row) < state.keep_below else 0.0
        g = state.gradient[row] * scale_g * kept
        h = state.hessian[row] * scale_h * kept
        whole_g = signed(np.rint(g))
        whole_h = signed(np.rint(h))
        state.integers[0, row], state.rows[0, row] = (whole_g << 32) + (whole_h & LOW_HALF), row
        if state.form == UNPACKED:  # the low halves are signed, so the high ones round to nearest
            state.integers[1, row] = (whole_g - np.int32(whole_g)) + ((whole_h - np.int32(whole_h)) >> 32 & LOW_HALF)
        total_g = total_g + whole_g
        total_h = total_h + whole_h
        n_blurred = n_blurred + is_blurred(g, h)
        n_faint = n_faint + is_faint(h)
    for field, value in enumerate((total_g, total_h, n_blurred, n_faint)):
        block.longs[4 * block.thread + field] = value
    sync(block)
    for field in range(block.thread, 4, block.size):
        total = 0
        for thread in range(block.size):
            total += block.longs[4 * thread + field]
        add_to(state.totals, field, total)
