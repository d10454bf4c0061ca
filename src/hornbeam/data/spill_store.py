"""Stores for arrays that are written once and read many times: in memory, or spilled to a private file."""

import mmap
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 64
_BULK_BYTES = 2 << 20
_Place = tuple[int, tuple[int, ...], np.dtype[Any]]  # an array's offset in the file, its shape and its type


class SpillStore:
    """Numbered groups of arrays, in memory. ``put`` them all inside ``with store.filling()``, then ``get``."""

    def __init__(self) -> None:
        self._groups: list[list[NDArray[Any]]] = []

    def __len__(self) -> int:
        return len(self._groups)

    @contextmanager
    def filling(self) -> Iterator[None]:
        yield

    def put(self, arrays: Iterable[NDArray[Any]]) -> None:
        self._groups.append([np.array(array, order="C") for array in arrays])

    def get(self, number: int) -> list[NDArray[Any]]:
        return self._groups[number]

    def release(self, number: int) -> None:
        """Let a group leave memory until it is next read. Its arrays stay valid."""

    def close(self) -> None:
        self._groups = []


class DiskSpillStore(SpillStore):
    """The file has no name and only its owner's permissions, so it vanishes with this object or the process."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder
        self._places: list[list[_Place]] = []
        self._bounds = [0]
        with self._naming_the_folder():
            self._file = tempfile.TemporaryFile(prefix="hornbeam-", dir=self._folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @contextmanager
    def _naming_the_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot write pages to {self._folder!r} ({error.strerror}, after {self._bounds[-1]:,} bytes); "
                "make room, or choose another folder with the iterator's cache_prefix",
            ) from error

    @contextmanager
    def filling(self) -> Iterator[None]:
        """After an error the space is free at once, although the traceback still refers to this object."""
        try:
            yield
            with self._naming_the_folder():
                self._file.truncate(self._bounds[-1] + 1)
                self._map = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            self._groups = [
                [np.ndarray(shape, kind, self._map, offset) for offset, shape, kind in places]
                for places in self._places
            ]
        finally:
            self._file.close()  # the map keeps the contents

    def put(self, arrays: Iterable[NDArray[Any]]) -> None:
        """Plain writes report a full disk as an error, where writes to a map would end the process."""
        end = self._bounds[-1]
        places = []
        for array in arrays:
            start = _rounded_up(end, _ALIGNMENT)
            places.append((start, array.shape, array.dtype))
            rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            end = start + array.nbytes
            with self._naming_the_folder():
                self._file.seek(start)
                while len(rest):
                    rest = rest[self._file.write(rest.data) :]
        self._places.append(places)
        self._bounds.append(_rounded_up(end, mmap.PAGESIZE))

    def release(self, number: int) -> None:
        self._advise("MADV_DONTNEED", *self._bounds[number : number + 2])

    def read_in_bulk(self) -> None:
        """Have the system read and map 2 MiB at a time, which halves its work on long arrays."""
        self._advise("MADV_HUGEPAGE", 0, len(self._map))

    def fetch(self, arrays: Iterable[NDArray[Any]]) -> None:
        """Read contiguous parts of the groups into memory. Short ones are requested first, so no more is read."""
        parts = [array.reshape(-1).view(np.uint8) for array in arrays]
        first = self._groups[0][0].ctypes.data
        for part in parts:
            if 0 < len(part) < _BULK_BYTES:
                self._advise("MADV_WILLNEED", start := part.ctypes.data - first, start + len(part))
        for part in parts:  # touching a byte of each memory page waits until it has been read
            part[:: mmap.PAGESIZE].max(initial=0)

    def _advise(self, advice: str, start: int, stop: int) -> None:
        start -= start % mmap.PAGESIZE
        with suppress(AttributeError, OSError):  # a system may lack any of these hints, and reads work without them
            self._map.madvise(getattr(mmap, advice), start, stop - start)

    def close(self) -> None:
        super().close()
        vars(self).pop("_map", None)  # arrays that are still in use keep it open


def _rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
