"""Numeric columns sorted once, for the tree methods "exact" and "approx".

Each column has a *cell* for each of its distinct values, ascending, and then one for missing. An
*entry* is ``(cell << 32) + row``, so ascending entries run by column, then value, then row. The
rows of a column's *common* cell have no entries: their sums are what is left of a total. That cell
is the one of a sparse matrix's absent entries, or else the one with most rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.cuts import finite, is_blurred
from hornbeam.data.blocks import slices_of
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper, kernel
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.sorting import RADIX_COUNTS, float_key, key_float, radix_sort

_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]
_GROUP_VALUES = 1 << 16
_MOST_CELLS = 2**31 - 1

COLUMN = np.dtype(
    [
        ("index", "i8"),  # the feature's number in the table
        ("cell", "i8"),  # its first cell
        ("n_values", "i8"),
        ("common", "i8"),  # counted from its first cell
        ("start", "i8"),  # of its entries
        ("stop", "i8"),
        ("has_missing", "?"),
        ("precise", "?"),  # whether its values are float64
    ],
    align=True,
)


class Presorted(NamedTuple):
    columns: NDArray[Any]
    values: _Floats
    """Of each cell; NaN for missing."""

    entries: _Integers


class _StoredColumns(NamedTuple):
    """Some columns' stored values, end to end."""

    index: NDArray[np.intp]  # type: ignore[assignment]
    starts: _Integers
    rows: _Integers
    values: _Floats


def presort(table: Table, features: NDArray[np.intp], precise: frozenset[int] | None, team: Team) -> Presorted:
    """Sort numeric features. Values are rounded to float32 except in ``precise``; None finds those from the values."""
    table = table.on_host()
    by_column = None if table.sparse is None else table.sparse.tocsc()
    in_sparse = ~np.isin(features, list(table.columns)) & (by_column is not None)
    dense = features[~in_sparse]
    sparse = features[in_sparse]
    groups = [(dense[part], None) for part in slices_of(len(dense), max(1, _GROUP_VALUES // table.n_rows))]
    if by_column is not None and len(sparse):
        number = np.cumsum(np.diff(by_column.indptr)[sparse]) // _GROUP_VALUES
        groups += [(index, by_column) for index in np.split(sparse, np.flatnonzero(np.diff(number)) + 1)]

    def sort_group(group: tuple[NDArray[np.intp], Any]) -> Presorted:
        with np.errstate(over="ignore", invalid="ignore"):
            stored = _read(table, *group)
            wide = _find_blurred(table, stored) if precise is None else np.isin(stored.index, list(precise))
            return _sort(table, stored, wide)

    return _join(team.map(sort_group, groups))


def _read(table: Table, index: NDArray[np.intp], by_column: Any) -> _StoredColumns:
    if by_column is None:
        starts = np.arange(len(index) + 1) * table.n_rows
        rows = np.tile(np.arange(table.n_rows), len(index))
        return _StoredColumns(index, starts, rows, np.concatenate([table.values(j) for j in index.tolist()]))
    part = by_column[:, index]
    values = np.where(part.data == table.missing_marker(-1, part.dtype), np.nan, part.data).astype(np.float64)
    return _StoredColumns(index, part.indptr.astype(np.int64), part.indices.astype(np.int64), values)


def _find_blurred(table: Table, stored: _StoredColumns) -> NDArray[np.bool_]:
    """Which columns float32 would blur."""
    blurred = np.zeros(len(stored.index), bool)
    if (np.abs(stored.values - stored.values.astype(np.float32)) > 0).any():
        columns, values, _ = _sort(table, stored, ~blurred)
        rounded = finite(values, np.float32)
        merges = np.logical_or.reduceat(np.append(rounded[1:] == rounded[:-1], False), columns["cell"])
        for i in np.flatnonzero(merges).tolist():
            blurred[i] = is_blurred(values[None, columns["cell"][i] :][:, : columns["n_values"][i]])[0]
    return blurred


def _sort(table: Table, stored: _StoredColumns, precise: NDArray[np.bool_]) -> Presorted:
    values = finite(stored.values, np.float32)
    lengths = np.diff(stored.starts)
    if precise.any():
        values = np.where(np.repeat(precise, lengths), finite(stored.values, np.float64), values)
    columns = np.zeros(len(lengths), COLUMN)
    columns["index"] = stored.index
    columns["precise"] = precise
    cells = np.empty(len(values) + 2 * len(columns))
    entries = np.empty(len(values), np.int64)
    keys, key_rows = np.empty((2, 2, lengths.max() + 1), np.int64)
    scratch = keys, key_rows, np.empty(RADIX_COUNTS, np.uint32)
    _sort_columns(stored.starts, stored.rows, values, table.n_rows, table.absent, *scratch, columns, cells, entries)
    last = columns[-1]
    return Presorted(columns, cells[: last["cell"] + last["n_values"] + 1].copy(), entries[: last["stop"]])


def _join(parts: list[Presorted]) -> Presorted:
    """Empties the list, so that each part is freed once it is copied."""
    column, cell, entry = (sum(len(part[i]) for part in parts) for i in range(3))
    if cell > _MOST_CELLS:
        raise ValueError(f"the table has over {_MOST_CELLS:,} distinct values to sort; use tree_method='hist'")
    whole = Presorted(np.empty(column, COLUMN), np.empty(cell), np.empty(entry, np.int64))
    while parts:
        columns, values, entries = parts.pop()
        column = column - len(columns)
        cell = cell - len(values)
        entry = entry - len(entries)
        for name, offset in (("cell", cell), ("start", entry), ("stop", entry)):
            columns[name] += offset
        whole.columns[column:][: len(columns)] = columns
        whole.values[cell:][: len(values)] = values
        np.add(entries, cell << 32, out=whole.entries[entry:][: len(entries)])
    return whole


@helper
def _number_values(keys: _Integers, values: _Floats) -> tuple[int, int, int, int]:
    """Replace sorted keys by their ranks, and write the distinct values.

    Returns how many there are, the rank and the length of the longest run, and the rank of zero.
    """
    rank = -1
    previous = 0
    run = 0
    commonest = 0
    longest = 0
    zero = 0
    for i in range(len(keys)):
        is_new = (i == 0) | (keys[i] != previous)
        rank = rank + is_new
        run = 1 if is_new else run + 1
        previous = keys[i]
        keys[i] = rank
        values[rank] = key_float(previous)
        commonest = rank if run > longest else commonest
        longest = max(run, longest)
        zero = rank if previous == 0 else zero
    return rank + 1, commonest, longest, zero


@kernel
def _sort_columns(
    starts: _Integers,
    rows: _Integers,
    values: _Floats,
    n_rows: int,
    absent: float,
    keys: _Integers,
    key_rows: _Integers,
    counts: NDArray[np.uint32],
    columns: NDArray[Any],
    cells: _Floats,
    entries: _Integers,
) -> None:
    """Write the arrays of a ``Presorted``: ``columns``, ``cells`` (its values) and ``entries``.

    The first three arguments are those of a ``_StoredColumns``. ``keys`` and ``key_rows``, of shape
    (2, longest column + 1), and ``counts`` are scratch space for the radix sort.
    """
    cell = at = 0
    for number in range(len(columns)):
        column = columns[number]
        start = starts[number]
        stop = starts[number + 1]
        count = 0
        for i in range(start, stop):
            keys[0, count] = float_key(values[i])
            key_rows[0, count] = rows[i]
            count += values[i] == values[i]
        n_missing = stop - start - count
        any_absent = stop - start < n_rows
        if any_absent and absent == 0:  # one made-up entry, so that the absent entries' zero gets a cell
            keys[0, count] = 0
            count += 1
        sorted_buffer = radix_sort(keys, key_rows, count, counts)
        n_values, common, longest, zero = _number_values(keys[sorted_buffer, :count], cells[cell:])
        if any_absent:
            common = zero if absent == 0 else n_values
        elif n_missing > longest:
            common = n_values
        column.cell = cell
        column.n_values = n_values
        column.common = common
        column.start = at
        for i in range(count):
            if keys[sorted_buffer, i] != common:
                entries[at] = ((cell + keys[sorted_buffer, i]) << 32) + key_rows[sorted_buffer, i]
                at += 1
        for i in range(start, stop if n_missing and common != n_values else start):
            if values[i] != values[i]:
                entries[at] = ((cell + n_values) << 32) + rows[i]
                at += 1
        column.stop = at
        column.has_missing = n_missing > 0 or common == n_values
        cells[cell + n_values] = np.nan
        cell += n_values + 1
