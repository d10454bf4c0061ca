"""Turns cells into running sums."""

from typing import Any

from hornbeam.learner.cpu.adding import Cells
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import has_wide_vectors, intrinsic, unsigned
from hornbeam.runtime.jit.lazy_imports import cgutils, types
from hornbeam.runtime.simd.lanes import I64, Lanes

_WIDTH = 8


@intrinsic
def _move_vectors(_: Any, source: Any, n_vectors: Any, target: Any) -> Any:
    """As ``move_running_sums``, for whole vectors. Each is summed in three shifts."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells, sums = (context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 2))
        zeros = Lanes.zeros(builder, I64, _WIDTH)
        carried = cgutils.alloca_once_value(builder, zeros.value)
        with cgutils.for_range(builder, arguments[1]) as loop:
            at = builder.mul(loop.index, I64(_WIDTH))
            values = Lanes.load(builder, builder.gep(cells, [at]), _WIDTH)
            zeros.store(builder.gep(cells, [at]))
            for shift in (1, 2, 4):
                values += zeros.shuffle(values, range(_WIDTH - shift, 2 * _WIDTH - shift))
            before = Lanes(builder, builder.load(carried))
            (values + before).store(builder.gep(sums, [at]))
            builder.store((before + values.shuffle(values, [_WIDTH - 1] * _WIDTH)).value, carried)

    return types.void(source, types.int64, target), emit


@helper
def move_running_sums(source: Cells, target: Cells) -> None:
    """Fill ``target`` with the running sums of the cells, and clear those. The two may be one array."""
    n_vectors = len(target) // _WIDTH if has_wide_vectors() else 0
    _move_vectors(source, n_vectors, target)
    running = target[n_vectors * _WIDTH - 1] if n_vectors else 0
    for i in range(n_vectors * _WIDTH, len(target)):
        running += source[unsigned(i)]
        source[unsigned(i)] = 0
        target[unsigned(i)] = running
