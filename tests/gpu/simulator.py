"""Runs the GPU's kernels on the CPU: a few real threads to a block, real barriers, and NumPy for memory."""

import ctypes
import functools
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as llvm
import numpy as np

from hornbeam.learner.gpu.block import BARRIER, ThreadBlock, sync
from hornbeam.learner.gpu.device import Device
from hornbeam.learner.gpu.ptx import ptx_of
from hornbeam.runtime.jit.decorators import Task, helper, task
from hornbeam.runtime.jit.intrinsics import atomic_add, atomic_load, call_procedure
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct

N_THREADS = 3
SCHED_YIELD = ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value
GARBAGE = 0x5B  # fresh memory is full of it, as a device's may be


class SimulatedBlock(ThreadBlock):
    arrivals = Array(np.int64)  # at barriers so far, and whether a thread has failed
    sched_yield = Int()


@task
def barrier(block: SimulatedBlock):
    arrivals = block.arrivals
    opens_at = (atomic_add(arrivals, 0, 1) // N_THREADS + 1) * N_THREADS
    while atomic_load(arrivals, 0) < opens_at and not atomic_load(arrivals, 1):
        call_procedure(block.sched_yield)


llvm.add_symbol(BARRIER, barrier.address)


@functools.cache
def launcher(kernel, state_type):
    """The Struct and the task with which one thread runs its part of every block."""
    assert b".extern .func" not in ptx_of(kernel, state_type), "a GPU has no C library to call"
    body, shares = helper(kernel.function), kernel.shared_bytes > 0
    name = f"{kernel.function.__name__}_{kernel.variant}_{state_type.__name__}"
    launch_type = type(f"Launch_{name}", (Struct,), {"state": Ref(state_type), "block": Ref(SimulatedBlock)})

    def run_blocks(launch: launch_type, n_blocks):
        for index in range(n_blocks):
            launch.block.index = n_blocks - 1 - index  # no kernel may count on the order
            body(launch.state, launch.block)
            if shares:
                sync(launch.block)

    return launch_type, Task(run_blocks, name)


class Simulator(Device):
    n_processors = 2

    def __init__(self, name="cuda"):
        self._pool = ThreadPoolExecutor(N_THREADS)

    def empty(self, shape, dtype):
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = GARBAGE
        return array

    def free_bytes(self):
        return 64 << 20

    def clear(self, array):
        array[...] = 0

    def copy_in(self, target, source):
        assert source.flags.c_contiguous
        assert source.nbytes <= target.nbytes
        ctypes.memmove(target.ctypes.data, source.ctypes.data, source.nbytes)

    def copy_out(self, target, source):
        assert target.flags.c_contiguous
        assert target.nbytes <= source.nbytes
        ctypes.memmove(target.ctypes.data, source.ctypes.data, target.nbytes)

    def _stage(self, array, twin, team, inward):
        (self.copy_in(twin, array) if inward else self.copy_out(array, twin))

    def launch(self, kernel, state, n_blocks, n_threads=0, n_items=0):
        launch_type, work = launcher(kernel, type(state))
        call, arrivals, shared = work.call, np.zeros(2, np.int64), self.empty(-(-kernel.shared_bytes // 8), np.int64)
        views = {"ints": shared.view(np.int32), "longs": shared, "floats": shared.view(np.float64)}

        def run_thread(thread):
            block = SimulatedBlock(thread=thread, size=N_THREADS, n_items=n_items, arrivals=arrivals, **views)
            launch, block.sched_yield = launch_type(state=state, block=block), SCHED_YIELD
            failed = call(launch.address, -(-n_items // N_THREADS) or n_blocks) > 0
            if failed:
                arrivals[1] = 1  # opens every barrier, so that the others end too
            return failed

        assert not any(list(self._pool.map(run_thread, range(N_THREADS)))), f"{kernel.function.__name__} failed"
