"""Turns a numeric feature's raw cells into the cumulative sums that a histogram holds."""

from typing import Any

from hornbeam.learner.cpu.workspace import Cells
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import has_wide_vectors, intrinsic, unsigned
from hornbeam.runtime.jit.lazy_imports import cgutils, types
from hornbeam.runtime.simd.lanes import I64, Lanes


def _make_vector_mover(n_lanes: int) -> Any:
    """An intrinsic like ``move_cumulative_sums``, for whole vectors. Shifts and additions give the sums within one."""

    def define(_: Any, source: Any, n_vectors: Any, target: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            cells, sums = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 2))
            zeros = Lanes.zeros(builder, I64, n_lanes)
            carried = cgutils.alloca_once_value(builder, zeros.value)
            with cgutils.for_range(builder, arguments[1]) as loop:
                at = builder.mul(loop.index, I64(n_lanes))
                values = Lanes.load(builder, builder.gep(cells, [at]), n_lanes)
                zeros.store(builder.gep(cells, [at]))
                for half in (1, 2, 4)[: n_lanes.bit_length() - 1]:  # each upper half gets the sum of its lower half
                    picks = [lane // half * half - 1 if lane & half else n_lanes for lane in range(n_lanes)]
                    values += values.shuffle(zeros, picks)
                before = Lanes(builder, builder.load(carried))
                (values + before).store(builder.gep(sums, [at]))
                builder.store((before + values.shuffle(values, [n_lanes - 1] * n_lanes)).value, carried)

        return types.void(source, types.int64, target), emit

    return intrinsic(define)


_move_fours = _make_vector_mover(4)
_move_eights = _make_vector_mover(8)


@helper
def move_cumulative_sums(source: Cells, target: Cells) -> None:
    """Write the cumulative sums of ``source`` to ``target``, and zeros to ``source``. The two may be one array."""
    n_moved = len(target) & (-8 if has_wide_vectors() else -4)
    if has_wide_vectors():
        _move_eights(source, n_moved >> 3, target)
    else:
        _move_fours(source, n_moved >> 2, target)
    running = target[unsigned(n_moved - 1)] if n_moved else 0
    for i in range(n_moved, len(target)):
        running += source[unsigned(i)]
        source[unsigned(i)] = 0
        target[unsigned(i)] = running
