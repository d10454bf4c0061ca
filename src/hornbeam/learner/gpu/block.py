"""GPU kernels as Numba functions: ``function(state, block)``, run by every thread of every block.

They call the same helpers as the CPU's kernels, so each formula is written once. ``state`` is a
``Struct`` without references, passed by value. A kernel strides over its work by ``block.size``,
so it is right for any number of threads. A *lane* is one index of such a loop: on a GPU each lane has its own thread.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import call_llvm, element_pointer, intrinsic
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.jit.struct import Array, Int, Struct

BARRIER = "hornbeam_barrier"


class ThreadBlock(Struct):
    """A thread's block, and its index within it. The three arrays are views of the block's shared memory."""

    index = Int()  # CUDA's blockIdx.x
    thread = Int()  # threadIdx.x
    size = Int()  # blockDim.x
    n_items = Int()  # of a task
    ints = Array(np.int32)
    longs = Array(np.int64)
    floats = Array(np.float64)


class DeviceKernel:
    """A function of a ``Struct`` and a ``ThreadBlock``, with the threads and shared memory that it wants."""

    def __init__(self, function: Callable[..., None], n_threads: int, shared_bytes: int = 0, variant: str = "") -> None:
        self.function = function
        self.n_threads = n_threads
        self.shared_bytes = shared_bytes
        self.variant = variant


def device_kernel(n_threads: int, shared_bytes: int = 0) -> Callable[[Callable[..., None]], DeviceKernel]:
    return lambda function: DeviceKernel(function, n_threads, shared_bytes)


@cache
def task_kernel(work: Task) -> DeviceKernel:
    """A kernel that gives each item of a CPU task a thread, which is also its own worker."""
    body = helper(work.function)

    def run_items(state: Struct, block: ThreadBlock) -> None:
        item = block.index * block.size + block.thread
        if item < block.n_items:
            body(state, item, item)

    return DeviceKernel(run_items, 256, variant=work.cache.name)


@intrinsic
def sync(_: Any, block: Any) -> Any:
    """Wait until all the block's threads are here, and see what they wrote."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        call_llvm(builder, BARRIER, ir.VoidType(), list(arguments))

    return types.void(block), emit


@intrinsic
def add_to(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add atomically to the integer at a flat index, in no particular order, and return what it held."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.atomic_rmw(
            "add", element_pointer(context, builder, signature, arguments), arguments[2], "monotonic"
        )

    return array.dtype(array, index, array.dtype), emit


@intrinsic
def load_aligned(_: Any, address: Any, kind: Any) -> Any:
    """Read a number from an address. A GPU would read one that may be unaligned a byte at a time."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], context.get_value_type(kind.dtype).as_pointer()))

    return kind.dtype(types.int64, kind), emit
