"""Lets compiled code read a table of any types and memory layout, a block of rows at a time.

A block is a float32 array of shape (features, rows), so it is the table transposed. To keep the two apart, the
block's rows are called *lines*: each holds one feature. Columns are described by address, stride and type, so the
user's memory is read in place and one compiled form serves every input.

A row-major matrix of floats is read in *strips* of 4 columns and 16 rows, which are transposed in vector registers.
Reading one column at a time would take a scalar load, and in a wide matrix a cache miss, for every value.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import intrinsic, load_at, unsigned
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.jit.struct import Array, Float, Int, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.simd.lanes import I64, Lanes

_TYPES = {np.dtype(name): code for code, name in enumerate(("f4", "f8", "i1", "i2", "i4", "i8", "u1"))}
_FLOAT32, _FLOAT64, _INT8, _INT16, _INT32, _INT64, _UINT8, _IN_SPARSE = range(8)
_LARGEST = np.finfo(np.float32).max
READABLE_TYPES = frozenset(_TYPES)
SOURCE = np.dtype([("address", "i8"), ("stride", "i8"), ("type", "i8"), ("marker", "f8")])
"""Where a column's values lie, their type, and the value besides NaN that means missing."""

_STRIP_COLUMNS = 4
_STRIP_ROWS = 16
_LEAST_ROWS = 128  # for fewer, planning the strips takes longer than it saves


class TableReader(Struct):
    """Reads distinct features of a table. Line ``i`` of a block is ``features[i]``."""

    sources = Array(SOURCE)  # (lines,): where each line's values are
    n_rows = Int()
    own_lines = Array(np.intp)  # the lines that are stored densely; the last n_in_strips are read in strips
    n_in_strips = Int()
    strips = Array(np.int64, 2)  # (strips, 5), from _plan_strips
    line_of = Array(np.int32)  # sparse only: each column's line, or -1
    indptr = Array(np.int64)
    indices = Array(np.int32)
    entries = Array(SOURCE)  # one element, which describes the values of a sparse matrix or of the strips
    absent = Float()

    def __init__(
        self, table: Table, features: NDArray[np.intp], ranks: Mapping[int, NDArray[np.float64]] | None = None
    ) -> None:
        """A feature in ``ranks`` is read as the number of its sorted values at or below each row's.

        Kernels compare in float32, which would merge such a feature's values, but keeps their ranks apart.
        """
        table = table.on_host()
        sources = np.zeros(len(features), SOURCE)
        super().__init__(sources=sources, n_rows=table.n_rows)
        self._table = table
        self._ranked = {j: _rank(table.values(j), steps) for j, steps in (ranks or {}).items()}
        if table.dense is not None:
            sources[:] = describe_source(table.dense, table.missing_marker(-1, table.dense.dtype))
            sources["address"] += features * table.dense.strides[1]
        elif table.sparse is not None:
            sources["type"] = _IN_SPARSE
        for line, j in enumerate(features.tolist() if table.columns or self._ranked else ()):
            if j in self._ranked:
                sources[line] = describe_source(self._ranked[j], np.nan)
            elif j in table.columns:
                sources[line] = describe_source(table.columns[j], table.missing_marker(j, table.columns[j].dtype))
        if table.sparse is not None:
            lines = np.flatnonzero(sources["type"] == _IN_SPARSE)
            self.line_of = np.full(table.schema.n_features, -1, np.int32)
            self.line_of[features[lines]] = lines
            self.indptr = np.ascontiguousarray(table.sparse.indptr, np.int64)
            self.indices = np.ascontiguousarray(table.sparse.indices, np.int32)
            self.entries = np.array(
                [describe_source(table.sparse.data, table.missing_marker(-1, table.sparse.dtype))], SOURCE
            )
            self.absent = table.absent
        self.own_lines = sources["address"].nonzero()[0]
        if table.dense is not None and _suits_strips(table.dense):
            self._use_strips(table.dense, features)

    def _use_strips(self, matrix: NDArray[Any], features: NDArray[np.intp]) -> None:
        in_matrix = np.ones(matrix.shape[1], bool)
        in_matrix[[*self._table.columns, *self._ranked]] = False
        lines = in_matrix[features].nonzero()[0]
        others = (~in_matrix[features]).nonzero()[0]
        self.own_lines = np.concatenate([others, lines])
        self.n_in_strips = len(lines)
        self.strips = _plan_strips(matrix, features[lines], lines)
        self.entries = np.array([describe_source(matrix, self._table.missing_marker(-1, matrix.dtype))], SOURCE)


def describe_source(array: NDArray[Any], marker: float) -> tuple[int, int, int, float]:
    """A ``SOURCE`` record. It does not keep the array alive."""
    return array.ctypes.data, array.strides[0], _TYPES[array.dtype], marker


def _rank(values: NDArray[np.float64], steps: NDArray[np.float64]) -> NDArray[np.float32]:
    ranks = np.searchsorted(steps, np.minimum(values, np.finfo(np.float64).max), "right")
    return np.where(np.isnan(values), np.nan, ranks).astype(np.float32)


def _suits_strips(matrix: NDArray[Any]) -> bool:
    n_rows, n_columns = matrix.shape
    is_row_major = matrix.strides[1] == matrix.itemsize
    return is_row_major and matrix.dtype.kind == "f" and n_rows >= _LEAST_ROWS and n_columns >= _STRIP_COLUMNS


def _plan_strips(matrix: NDArray[Any], columns: NDArray[np.intp], lines: NDArray[np.intp]) -> NDArray[np.int64]:
    """For each strip that has a wanted column: its offset in bytes, then each column's line, or -1."""
    firsts = np.minimum(columns // _STRIP_COLUMNS * _STRIP_COLUMNS, matrix.shape[1] - _STRIP_COLUMNS)
    distinct = np.flatnonzero(np.bincount(firsts))
    strips = np.full((len(distinct), 1 + _STRIP_COLUMNS), -1, np.int64)
    strips[:, 0] = distinct * matrix.itemsize
    strips[distinct.searchsorted(firsts), 1 + columns - firsts] = lines
    return strips


def _joined(parts: list[Lanes]) -> Lanes:
    while len(parts) > 1:
        parts = [
            left.shuffle(right, range(2 * left.count)) for left, right in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _transposed(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> list[Lanes]:
    """Transpose within each group of four lanes, which every instruction set does cheaply."""

    def mixed(left: Lanes, right: Lanes, *picks: int) -> Lanes:
        return left.shuffle(right, [group + pick for group in range(0, _STRIP_ROWS, 4) for pick in picks])

    halves = [(mixed(a, b, i, 16 + i, i + 1, 17 + i), mixed(c, d, i, 16 + i, i + 1, 17 + i)) for i in (0, 2)]
    return [mixed(top, bottom, i, i + 1, 16 + i, 17 + i) for top, bottom in halves for i in (0, 2)]


@intrinsic
def _read_strip(_: Any, address: Any, stride: Any, marker: Any, lines: Any, block: Any, row: Any) -> Any:
    """Write 16 rows to ``block[lines, row:]``, converted by the rules of ``as_float32``. ``marker`` has their type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, stride, marker, _, _, row = arguments
        lines, block = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (3, 4))

        def load_row(i: int) -> Lanes:
            pointer = builder.inttoptr(builder.add(address, builder.mul(stride, I64(i))), marker.type.as_pointer())
            return Lanes.load(builder, pointer, _STRIP_COLUMNS)

        def converted(values: Lanes) -> Lanes:
            is_marked = Lanes(builder, builder.fcmp_ordered("==", values.value, values.like(marker)))
            if marker.type != ir.FloatType():
                values = Lanes(builder, builder.fptrunc(values.value, ir.VectorType(ir.FloatType(), _STRIP_ROWS)))
            largest = Lanes(builder, values.like(float(np.finfo(np.float32).max)))
            return (~is_marked).select((largest < values).select(largest, values), np.nan)

        rows = [converted(_joined([load_row(i) for i in range(first, _STRIP_ROWS, 4)])) for first in range(4)]
        for column, values in enumerate(_transposed(*rows)):
            line = builder.load(builder.gep(lines.data, [I64(column)]))
            with builder.if_then(builder.icmp_signed(">=", line, I64(0))):
                place = builder.add(builder.mul(line, builder.extract_value(block.shape, 1)), row)
                values.store(builder.gep(block.data, [place]))

    return types.void(types.int64, types.int64, marker, lines, block, types.int64), emit


@helper
def as_float32(value: Any, marker: float) -> np.float32:
    """Positive infinity becomes the largest number, so that an infinite threshold is above every value."""
    rounded = np.float32(np.nan) if value == marker else np.float32(value)
    return _LARGEST if rounded > _LARGEST else rounded  # noqa: FURB136 (min might drop a NaN)


@helper
def _convert(source: Any, kind: Any, size: int, start: int, count: int, out: NDArray[np.float32]) -> None:
    """Write ``count`` values to ``out``, with NaN for missing. Each is a ``kind``, of ``size`` bytes."""
    stride = source.stride
    marker = source.marker
    address = source.address + start * stride
    if stride == size:  # a constant stride lets the loop vectorise
        for i in range(count):
            value = load_at(address, i * size, kind)
            out[unsigned(i)] = as_float32(value, marker)
    else:
        for i in range(count):
            value = load_at(address, i * stride, kind)
            out[unsigned(i)] = as_float32(value, marker)


def make_source_reader(convert: Callable[..., None], variant: str) -> Callable[..., None]:
    """A helper ``read(source, start, count, out)``, which calls ``convert`` with the source's type as a constant.

    ``convert`` is a helper with the arguments of ``_convert``. ``variant`` names it in the cache of compiled code.
    """

    def read_integers(source: Any, start: int, count: int, out: NDArray[Any]) -> None:
        if source.type == _INT8:
            convert(source, np.int8, 1, start, count, out)
        elif source.type == _INT16:
            convert(source, np.int16, 2, start, count, out)
        elif source.type == _INT32:
            convert(source, np.int32, 4, start, count, out)
        elif source.type == _INT64:
            convert(source, np.int64, 8, start, count, out)
        else:
            convert(source, np.uint8, 1, start, count, out)

    integer_reader = subroutine(read_integers, variant)

    @helper
    def read(source: Any, start: int, count: int, out: NDArray[Any]) -> None:
        if source.type == _FLOAT32:
            convert(source, np.float32, 4, start, count, out)
        elif source.type == _FLOAT64:
            convert(source, np.float64, 8, start, count, out)
        else:
            integer_reader(source, start, count, out)

    return read


_read_source = make_source_reader(_convert, "float32")


@helper
def _stored_value(reader: TableReader, entry: int) -> np.float32:
    """An entry of the sparse matrix, with NaN for missing."""
    source = reader.entries[0]
    address = source.address + entry * source.stride
    value = np.float64(load_at(address, 0, np.float32)) if source.type == _FLOAT32 else load_at(address, 0, np.float64)
    return as_float32(value, source.marker)


@helper
def _read_strips(reader: TableReader, start: int, count: int, block: NDArray[np.float32]) -> None:
    source = reader.entries[0]
    strips = reader.strips
    for first in range(0, count, _STRIP_ROWS):
        row = min(first, count - _STRIP_ROWS)  # the last rows overlap those before
        for i in range(len(strips)):
            address = source.address + (start + row) * source.stride + strips[i, 0]
            lines = strips[i, 1:]
            if source.type == _FLOAT32:
                _read_strip(address, source.stride, np.float32(source.marker), lines, block, row)
            else:
                _read_strip(address, source.stride, source.marker, lines, block, row)


@subroutine
def read_own_lines(reader: TableReader, start: int, count: int, block: NDArray[np.float32]) -> None:
    """As ``read_block``, but leaves alone the lines of a sparse matrix."""
    n_in_strips = reader.n_in_strips if count >= _STRIP_ROWS else 0
    if n_in_strips:
        _read_strips(reader, start, count, block)
    for line in reader.own_lines[: len(reader.own_lines) - n_in_strips]:
        _read_source(reader.sources[line], start, count, block[line])


@helper
def scatter_entries(reader: TableReader, start: int, count: int, block: NDArray[np.float32], erase: bool) -> None:
    """Write the entries that a sparse matrix stores to ``block``, or with ``erase`` set them back to absent."""
    line_of = reader.line_of
    indptr = reader.indptr
    indices = reader.indices
    absent = np.float32(reader.absent)
    for i in range(count if len(line_of) else 0):
        for entry in range(indptr[start + i], indptr[start + i + 1]):
            line = line_of[unsigned(indices[unsigned(entry)])]
            if line >= 0:
                block[unsigned(line), unsigned(i)] = absent if erase else _stored_value(reader, entry)


@helper
def read_block(reader: TableReader, start: int, count: int, block: NDArray[np.float32]) -> None:
    """Write ``count`` rows from row ``start`` to ``block``, contiguous and of shape (features, at least count)."""
    for line in range(len(reader.sources)):
        if reader.sources[line].type == _IN_SPARSE:
            block[line, :count].fill(reader.absent)
    read_own_lines(reader, start, count, block)
    scatter_entries(reader, start, count, block, False)
