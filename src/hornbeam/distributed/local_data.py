"""One worker's rows of a data set, from the batches that Spark or Dask hands over to a matrix."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix.matrix import DMatrix, checked_max_bin, matrix_of
from hornbeam.api.matrix.reading import folder_for_pages, read_data
from hornbeam.data.batches import DataIter
from hornbeam.data.spill_store import DiskSpillStore
from hornbeam.data.splitting.scanning import chosen_blocks
from hornbeam.data.splitting.splitter import Rows
from hornbeam.distributed.collective import empty_matrix
from hornbeam.runtime.parallel.current import current_reducer

Part = dict[str, Any]
"""A partition or a batch: ``data``, and the other arguments of ``DMatrix`` that have an entry for each row."""

CachePrefix = str | os.PathLike[str] | None


def count_rows(part: Part) -> int:
    return int(part["data"].shape[0])


def checked_cache_prefix(cache_prefix: CachePrefix) -> str | None:
    """Only its type is checked: the folder is on the workers' machines."""
    if cache_prefix is not None and not (isinstance(cache_prefix, str | os.PathLike) and cache_prefix):
        raise ValueError(f"cache_prefix must name a folder on the workers, or be None, not {cache_prefix!r}")
    return None if cache_prefix is None else os.fspath(cache_prefix)


class LocalData:
    """Collects a worker's parts, of which there may be none, and makes one matrix of them.

    Without a ``cache_prefix``, the parts stay in memory until the matrix has copied them. With one, each is written to
    a private file as it arrives, and the matrix is one of pages on disk, which reads a part at a time from that file.
    Only the labels stay in memory meanwhile.
    """

    def __init__(self, options: dict[str, Any], cache_prefix: str | None = None) -> None:
        """``options`` are the arguments of ``QuantileDMatrix`` that hold for all parts."""
        self.n_rows = 0
        self._options = options
        self._folder = None if cache_prefix is None else folder_for_pages(cache_prefix)
        self._store = None if self._folder is None else DiskSpillStore(self._folder)
        self._parts: list[Part] = []  # without their labels
        self._labels: list[Any] = []

    @classmethod
    def from_parts(cls, parts: Iterable[Part], options: dict[str, Any], cache_prefix: str | None = None) -> "LocalData":
        local = cls(options, cache_prefix)
        with local.filling():
            for part in parts:
                local.append(part)
        return local

    def filling(self) -> AbstractContextManager[None]:
        """All calls of ``append`` must be within this context."""
        return nullcontext() if self._store is None else self._store.filling()

    def append(self, part: Part) -> None:
        if not count_rows(part):
            return
        self.n_rows += count_rows(part)
        self._labels.append(part.get("label"))
        part = part | {"label": None}
        if self._store is None:
            self._parts.append(part)
        else:
            self._store.put([np.frombuffer(pickle.dumps(part, pickle.HIGHEST_PROTOCOL), np.uint8)])

    def take_labels(self) -> NDArray[Any]:
        """Remove the labels from the parts. Without rows, they have the type and width of another worker's."""
        labels = np.concatenate([np.asarray(each) for each in self._labels]) if self._labels else None
        self._labels = [None] * len(self._labels)
        forms = current_reducer().gather(None if labels is None else (labels.shape[1:], labels.dtype.str))
        if not any(forms):
            raise ValueError("the data is empty: no worker has a row of it")
        shape, kind = next(filter(None, forms))
        return np.empty((0, *shape), kind) if labels is None else labels

    def take_matrix(self, **further: Any) -> DMatrix:
        """Make the matrix, and let go of the parts. ``further`` has more arguments for it."""
        if not self.n_rows:
            return empty_matrix()
        read_parts = partial(_read_parts, self._parts, self._store, self._labels)
        self._parts = []
        self._labels = []
        return self._read_matrix(read_parts, **self._options | further)

    def take_rows(self, matrix: DMatrix, rows: Rows) -> DMatrix:
        """Some ascending rows of the matrix that this has made, without groups. If that is on disk, so are they."""
        if self._folder is None:
            return matrix.slice(rows, allow_groups=True)
        data = matrix._data
        taken = self._read_matrix(lambda: ({"data": block} for _, block in chosen_blocks(data, rows)))
        taken._data.set_info(data.info.take(rows))
        return taken

    def _read_matrix(
        self,
        read_parts: Callable[[], Iterator[Part]],
        missing: float | None = None,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        max_bin: int | None = None,
        **fields: Any,
    ) -> DMatrix:
        """What ``DMatrix`` or ``ExtMemQuantileDMatrix`` would hold, but not yet binned: an evaluation set never is."""
        data = read_data(
            _PartIterator(read_parts, self._folder),
            "copy" if self._folder is None else "disk",
            fields,
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types,
            nthread=None,
        )
        data.max_bin = checked_max_bin(max_bin, None)
        return matrix_of(data)


def _read_parts(in_memory: list[Part], store: DiskSpillStore | None, labels: list[Any]) -> Iterator[Part]:
    for number, label in enumerate(labels):
        if store is None:
            yield in_memory[number] | {"label": label}
        else:
            part = pickle.loads(store.get(number)[0].data)  # this process wrote it, to a file without a name
            store.release(number)
            yield part | {"label": label}


class _PartIterator(DataIter):
    _is_one_table = True

    def __init__(self, read_parts: Callable[[], Iterator[Part]], cache_prefix: str | None) -> None:
        super().__init__(cache_prefix)
        self._read_parts = read_parts

    def reset(self) -> None:
        self._remaining = self._read_parts()

    def next(self, input_data: Callable[..., None]) -> bool:
        part = next(self._remaining, None)
        if part is not None:
            input_data(**part)
        return part is not None
