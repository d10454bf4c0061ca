"""Measures one tree's gradients, and turns them into the integers that the CPU would."""

import numpy as np

from hornbeam.learner.gpu.block import ThreadBlock, add_to, device_kernel, sync
from hornbeam.learner.gpu.grow.workspace import DeviceWorkspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, UNPACKED, is_blurred, is_faint
from hornbeam.learner.growth.sampling import draw
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed

_THREADS = 256


@device_kernel(_THREADS, 8 * 6 * _THREADS)
def summarise_gradients(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Write this block's column of ``summary``."""
    sum_gradient = sum_hessian = max_gradient = max_hessian = n_negative = squares = 0.0
    for row in range(block.index * block.size + block.thread, len(state.gradient), state.summary.shape[1] * block.size):
        gradient = abs(np.float64(state.gradient[row]))
        hessian = np.float64(state.hessian[row])
        sum_gradient = sum_gradient + gradient
        sum_hessian = sum_hessian + abs(hessian)
        max_gradient = max(max_gradient, gradient)
        max_hessian = max(max_hessian, abs(hessian))
        n_negative = n_negative + (hessian < 0)
        squares = squares + gradient * gradient
    for field, value in enumerate((sum_gradient, sum_hessian, max_gradient, max_hessian, n_negative, squares)):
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
def quantise_gradients(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Write ``integers``, which are zero for a row outside the sample, and the root's ``rows``. Add to ``totals``."""
    total_gradient = total_hessian = n_blurred = n_faint = 0
    gradient_scale = 1 / state.gradient_unit
    hessian_scale = 1 / state.hessian_unit
    for row in range(block.index * block.size + block.thread, len(state.gradient), state.summary.shape[1] * block.size):
        kept = 1.0 if draw(state.row_key, row) < state.keep_below else 0.0
        gradient = state.gradient[row] * gradient_scale * kept
        hessian = state.hessian[row] * hessian_scale * kept
        integer_gradient = signed(np.rint(gradient))
        integer_hessian = signed(np.rint(hessian))
        state.integers[0, row] = (integer_gradient << 32) + (integer_hessian & LOW_HALF)
        state.rows[0, row] = row
        if state.form == UNPACKED:  # the low halves are signed, so the high ones round to nearest
            high_gradient = integer_gradient - np.int32(integer_gradient)
            high_hessian = integer_hessian - np.int32(integer_hessian)
            state.integers[1, row] = high_gradient + (high_hessian >> 32 & LOW_HALF)
        total_gradient = total_gradient + integer_gradient
        total_hessian = total_hessian + integer_hessian
        n_blurred = n_blurred + is_blurred(gradient, hessian)
        n_faint = n_faint + is_faint(hessian)
    for field, value in enumerate((total_gradient, total_hessian, n_blurred, n_faint)):
        block.longs[4 * block.thread + field] = value
    sync(block)
    for field in range(block.thread, 4, block.size):
        total = 0
        for thread in range(block.size):
            total += block.longs[4 * thread + field]
        add_to(state.totals, field, total)
