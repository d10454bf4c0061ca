"""The GPU's memory and launches, through CuPy. All work goes to the current stream, in order."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hornbeam.learner.gpu.block import DeviceKernel, task_kernel
from hornbeam.learner.gpu.ptx import ENTRY, LEAST_CAPABILITY, ptx_of
from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.jit.struct import Struct
from hornbeam.runtime.parallel.team import Team

DeviceArray = Any
"""A CuPy array. One of records has a last axis more, which holds each record's bytes."""

_FEW_ITEMS = 1 << 16  # these go a warp to a block, to reach every multiprocessor
_WARP = 32
_STAGED_BYTES = 32 << 20
_PIECE_BYTES = 4 << 20
_MOST_COPIERS = 12


class Device:
    """One GPU. CUDA works on each thread's current device, so every method first makes this one current."""

    def __init__(self, name: str) -> None:
        """``name`` is a checked ``device`` parameter. Without a number, it means the device that is now current."""
        try:
            import cupy
        except ImportError as error:
            raise ValueError(f"device={name!r} needs CuPy: install Hornbeam's 'cuda13' or 'cuda12' extra") from error
        _, _, number = name.partition(":")
        try:
            n_gpus = cupy.cuda.runtime.getDeviceCount()
            if number and int(number) >= n_gpus:
                raise ValueError(f"device={name!r} was asked for, but the visible GPUs are numbered 0 to {n_gpus - 1}")
            self._gpu = cupy.cuda.Device(int(number) if number else None)
            capability = int(self._gpu.compute_capability)
        except RuntimeError as error:
            raise ValueError(f"device={name!r} was asked for, but no GPU can be used: {error}") from error
        if capability < LEAST_CAPABILITY:
            raise ValueError(f"the GPU has compute capability {capability / 10}; {LEAST_CAPABILITY / 10} is needed")
        self._cupy = cupy
        self._loaded: dict[tuple[DeviceKernel, type], Any] = {}
        self.n_processors: int = self._gpu.attributes["MultiProcessorCount"]

    def check_holds(self, array: DeviceArray) -> None:
        """Refuse a user's array that lies on another GPU."""
        if (other := array.device.id) != self._gpu.id:
            raise ValueError(
                f"the data is on GPU {other}, but device='cuda:{self._gpu.id}'; move it, or use device='cuda:{other}'"
            )

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        shape = shape if isinstance(shape, tuple) else (shape,)
        dtype = np.dtype(dtype)
        self._gpu.use()
        try:
            return self._cupy.empty(*(((*shape, dtype.itemsize), np.uint8) if dtype.names else (shape, dtype)))
        except MemoryError:
            raise MemoryError(
                f"the GPU has too little memory: {np.prod(shape) * dtype.itemsize / 2**20:,.0f} MiB more are needed "
                f"and {self.free_bytes() / 2**20:,.0f} MiB are free; use fewer rows or columns, or device='cpu'"
            ) from None

    def free_bytes(self) -> int:
        """What can still be allocated, within the limit of CuPy's pool if it has one."""
        self._gpu.use()
        pool = self._cupy.get_default_memory_pool()
        free = self._gpu.mem_info[0] + pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    def clear(self, array: DeviceArray) -> None:
        self._gpu.use()
        array.data.memset_async(0, array.nbytes)

    def copy_in(self, target: DeviceArray, source: NDArray[Any]) -> None:
        """Write a contiguous array to the start of one on the device. The source is free again on return."""
        self._gpu.use()
        target.data.copy_from_host_async(source.ctypes.data, source.nbytes)

    def copy_out(self, target: NDArray[Any], source: DeviceArray) -> None:
        """Fill a contiguous array from the start of one on the device, once all work so far is done."""
        self._gpu.use()
        source.data.copy_to_host_async(target.ctypes.data, target.nbytes)
        self._cupy.cuda.get_current_stream().synchronize()

    def launch(self, kernel: DeviceKernel, state: Struct, n_blocks: int, n_threads: int = 0, n_items: int = 0) -> None:
        """Start a kernel on the state as it now is."""
        if n_blocks:
            self._gpu.use()
            function = self._loaded.get((kernel, type(state))) or self._load(kernel, type(state))
            size = n_threads or kernel.n_threads
            function((n_blocks,), (size,), (state.record, n_items, size), shared_mem=kernel.shared_bytes)

    def _load(self, kernel: DeviceKernel, state: type[Struct]) -> Any:
        with tempfile.TemporaryDirectory() as folder:  # CuPy takes PTX only from a file
            path = Path(folder, "kernel.ptx")
            path.write_bytes(ptx_of(kernel, state))
            function = self._cupy.RawModule(path=str(path)).get_function(ENTRY)
        function.max_dynamic_shared_size_bytes = kernel.shared_bytes
        self._loaded[kernel, state] = function
        return function

    def run(self, work: Task, state: Struct, n_items: int) -> None:
        """Start a CPU task with a thread for each item."""
        kernel = task_kernel(work)
        size = min(kernel.n_threads, _WARP) if n_items < _FEW_ITEMS else kernel.n_threads
        self.launch(kernel, state, -(-n_items // size), size, n_items)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        array = self.empty(shape, dtype)
        self.clear(array)
        return array

    def upload(self, array: NDArray[Any], team: Team | None = None) -> DeviceArray:
        copy = self.empty(array.shape, array.dtype)
        array = np.ascontiguousarray(array)
        if team and array.nbytes > _STAGED_BYTES:
            self._stage(array, copy, team, to_device=True)
        else:
            self.copy_in(copy, array)
        return copy

    def download(self, array: DeviceArray, team: Team | None = None) -> NDArray[Any]:
        copy = np.empty(array.shape, array.dtype)
        if team and array.nbytes > _STAGED_BYTES:
            self._stage(copy, array, team, to_device=False)
        else:
            self.copy_out(copy, array)
        return copy

    def _stage(self, array: NDArray[Any], on_device: DeviceArray, team: Team, to_device: bool) -> None:
        """Copy through a pinned buffer per thread: three times as fast as the driver's single one."""
        cuda = self._cupy.cuda
        memory = array.reshape(-1).view(np.uint8)
        n_threads = min(team.size, _MOST_COPIERS)
        self._gpu.use()
        cuda.get_current_stream().synchronize()

        def copy_pieces(thread: int) -> None:
            with on_device.device, cuda.Stream(non_blocking=True) as stream:
                pinned = np.frombuffer(cuda.alloc_pinned_memory(_PIECE_BYTES), np.uint8, _PIECE_BYTES)
                for start in range(thread * _PIECE_BYTES, len(memory), n_threads * _PIECE_BYTES):
                    piece = memory[start : start + _PIECE_BYTES]
                    pointer = on_device.data + start
                    if to_device:
                        pinned[: len(piece)] = piece
                    (pointer.copy_from_host_async if to_device else pointer.copy_to_host_async)(
                        pinned.ctypes.data, len(piece)
                    )
                    stream.synchronize()
                    if not to_device:
                        piece[:] = pinned[: len(piece)]

        team.map(copy_pieces, range(n_threads))
