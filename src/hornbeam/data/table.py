"""Feature values in the few forms that inner code knows."""

import zlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.gpu_arrays import to_host
from hornbeam.data.schema import Schema

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Table:
    """Feature ``j`` is ``columns[j]`` if that exists, and else column ``j`` of a matrix.

    Arrays may have any strides and belong to the user. They hold float32, float64, uint8 or signed
    integers, in native byte order. NaN and ``schema.missing`` are missing; infinities are
    ordinary values. A categorical feature is always in ``columns``, as signed integers: the
    position of each row's level in the schema, or -1 for missing.
    """

    schema: Schema
    n_rows: int
    columns: dict[int, NDArray[Any]] = field(default_factory=dict)
    dense: NDArray[Any] | None = None
    """A NumPy array, or a CuPy array if the user's was on a GPU."""

    sparse: "csr_array | None" = None
    """Float32 or float64 values, int32 or int64 indices, sorted and without duplicates."""

    texts: dict[int, NDArray[np.object_]] = field(default_factory=dict)
    """For each feature of prose, each row's string or None. The feature's stored values are all NaN."""

    @property
    def absent(self) -> float:
        """The value of an entry that the sparse matrix does not store."""
        return self.schema.absent

    @property
    def is_on_gpu(self) -> bool:
        return self.dense is not None and not isinstance(self.dense, np.ndarray)

    def on_host(self) -> "Table":
        """The same values in the host's memory."""
        return replace(self, dense=to_host(self.dense)) if self.is_on_gpu else self

    def missing_marker(self, feature: int, dtype: np.dtype[Any]) -> float:
        """The stored value that means missing in a feature held as ``dtype``, besides NaN."""
        if feature in self.schema.categories:
            return -1.0
        return float(np.float32(self.schema.missing)) if dtype == np.float32 else self.schema.missing

    def stored(self, feature: int) -> NDArray[Any]:
        """One feature in its own type, missing markers and all. It may be the user's memory."""
        if feature in self.columns:
            return self.columns[feature]
        if self.dense is not None:
            return np.asarray(to_host(self.dense[:, feature]))
        assert self.sparse is not None
        entries = self.sparse[:, [feature]].tocoo()
        stored = np.full(self.n_rows, self.absent, entries.dtype)
        stored[entries.row] = entries.data
        return stored

    def type_of(self, feature: int) -> np.dtype[Any]:
        """The type in which a feature is stored."""
        holder: Any = self.columns.get(feature, self.sparse if self.dense is None else self.dense)
        dtype: np.dtype[Any] = holder.dtype
        return dtype

    def is_empty(self, feature: int) -> bool:
        """Whether all of a feature's values are missing."""
        if feature in self.texts:
            return not any(self.texts[feature])
        stored = self.stored(feature)
        marker = self.missing_marker(feature, stored.dtype)
        first = stored[0] if len(stored) else marker
        return bool((first != first or first == marker) and ((stored != stored) | (stored == marker)).all())

    def values(self, feature: int) -> NDArray[np.float64]:
        """A copy of one feature at full precision, with NaN for missing. Prose gives a checksum of each text."""
        if feature in self.texts:
            return np.fromiter(map(_checksum, self.texts[feature]), np.float64, self.n_rows)
        stored = self.stored(feature)
        values = stored.astype(np.float64)
        values[values == self.missing_marker(feature, stored.dtype)] = np.nan
        return values

    def take(self, rows: NDArray[np.intp]) -> "Table":
        """A copy of the given rows."""
        return self._apply(len(rows), lambda array: array[rows])

    def copy(self) -> "Table":
        """A table that shares no memory with this one. A matrix keeps its layout."""
        return self._apply(self.n_rows, deepcopy)

    def _apply(self, n_rows: int, function: Callable[[Any], Any]) -> "Table":
        dense = None if self.dense is None else function(self.dense)
        sparse = None if self.sparse is None else function(self.sparse)
        columns = {j: function(column) for j, column in self.columns.items()}
        texts = {j: function(column) for j, column in self.texts.items()}
        return Table(self.schema, n_rows, columns, dense, sparse, texts)


def _checksum(text: str | None) -> float:
    return np.nan if text is None else len(text) * 2.0**32 + zlib.crc32(text.encode(errors="replace"))
