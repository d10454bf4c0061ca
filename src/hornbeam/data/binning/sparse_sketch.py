"""Summarises the columns of a sparse matrix. A column's absent entries count as one, with the weight of them all.

Most sparse columns hold ones or small counts. Those are *tallied*: one pass finds the weight of each distinct value,
and only these few values are sorted. The other columns are sorted in groups of similar length.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.summary import GROUP_VALUES, QuantileSummary, merge, summarise
from hornbeam.data.binning.transpose import SparseColumns
from hornbeam.data.blocks import BLOCK_ROWS, slices_of
from hornbeam.data.hashing import HASH_MIXER
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import load_at, reinterpret, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.parallel.team import Team

_MOST_LONG_COLUMNS = 128  # in a group of sorted columns, since all their entries may fall into the same block
_MOST_TALLIED = 48  # distinct values of a column
_SLOT_BITS = 9
_ITEM_ENTRIES = 1 << 16  # a thread tallies columns with about this many at a time
_FREE = 255  # marks an unused slot of the hash table

_Group = tuple[NDArray[np.intp], QuantileSummary, NDArray[np.bool_]]
"""Some features, their summaries, and whether each has missing values."""


def summarise_sparse(
    table: Table,
    by_column: SparseColumns,
    features: NDArray[np.intp],
    weights: NDArray[np.float32] | None,
    block_size: int,
    size: int,
    team: Team,
) -> list[_Group]:
    """The features' summaries of at most ``size`` entries. A block's summary has ``block_size``."""

    def summarise_block(job: tuple[NDArray[np.intp], slice]) -> _Group:
        group, rows = job
        row_weights = None if weights is None else weights[None, rows].astype(np.float64)
        values, row_weights = _sparse_block(table, by_column, group, rows, row_weights)
        is_only_block = rows.stop - rows.start == table.n_rows
        summary = summarise(values, row_weights, size if is_only_block else block_size)
        return group, summary, np.isnan(values).any(axis=1)

    def merge_blocks(blocks: list[_Group]) -> _Group:
        if len(blocks) == 1:
            return blocks[0]
        groups, summaries, has_missing = zip(*blocks, strict=True)
        return groups[0], merge(summaries, size), np.any(has_missing, axis=0)

    tallied = _summarise_few_values(table, by_column, features, weights, size, team)
    others = features[~np.isin(features, tallied[0])]
    plan = _group_by_length(by_column, others, table.n_rows, block_size)
    jobs = [[(group, rows) for rows in slices_of(table.n_rows, block_rows)] for group, block_rows in plan]
    results = iter(team.map(summarise_block, [job for group in jobs for job in group]))
    by_group = [[next(results) for _ in group] for group in jobs]
    groups = team.map(merge_blocks, by_group) if table.n_rows > BLOCK_ROWS else [blocks[0] for blocks in by_group]
    return [*groups, tallied] if len(tallied[0]) else groups


class _TallyState(Struct):
    features = Array(np.intp)
    items = Array(np.int64)  # (items + 1,): where each item's features begin
    starts = Array(np.int64)  # the fields of ``SparseColumns``, with its values by address
    rows = Array(np.uint32)
    values_address = Int()
    value_bytes = Int()
    is_uniform = Int()
    row_weights = Array(np.float32)  # empty without weights

    values = Array(np.float64, 2)  # (features, at most _MOST_TALLIED): each one's distinct values
    weights = Array(np.float64, 2)
    n_values = Array(np.int64)  # (features,), or -1 if there was no room for them
    n_weighted = Array(np.int64)  # (features,): the entries that have weight
    slots = Array(np.uint8, 2)  # (threads, slots): a hash table of places in ``values``


def _summarise_few_values(
    table: Table,
    by_column: SparseColumns,
    features: NDArray[np.intp],
    weights: NDArray[np.float32] | None,
    size: int,
    team: Team,
) -> _Group:
    """The group of those features whose values are few enough to tally. One with few entries is left to be sorted."""
    room = 1 if by_column.is_uniform else _MOST_TALLIED
    counts = np.diff(by_column.starts)[features]
    features, counts = features[counts >= room], counts[counts >= room]
    firsts = (counts.cumsum() - counts).searchsorted(np.arange(0, counts.sum(), _ITEM_ENTRIES))
    state = _TallyState(
        features=features,
        items=np.append(firsts, len(features)),
        starts=by_column.starts,
        rows=by_column.rows,
        values_address=by_column.values.ctypes.data,
        value_bytes=by_column.values.itemsize,
        is_uniform=by_column.is_uniform,
        row_weights=np.empty(0, np.float32) if weights is None else np.ascontiguousarray(weights, np.float32),
        values=np.zeros((len(features), room)),
        weights=np.zeros((len(features), room)),
        n_values=np.empty(len(features), np.int64),
        n_weighted=np.empty(len(features), np.int64),
        slots=np.empty((team.size, 1 << _SLOT_BITS), np.uint8),
    )
    team.run(_tally_columns, state, len(firsts))
    are_few = state.n_values >= 0
    used = slice(state.n_values.max(initial=1))
    stored = _with_missing(table, state.values[are_few, used].astype(by_column.values.dtype))
    stored_weights = state.weights[are_few, used]
    stored[np.arange(used.stop) >= state.n_values[are_few, None]] = 0  # padding is never missing
    n_weighted = table.n_rows if weights is None else np.count_nonzero(weights)
    total = table.n_rows if weights is None else weights.sum(dtype=np.float64)
    absent_weights = np.where(state.n_weighted[are_few] < n_weighted, total - stored_weights.sum(axis=1), 0.0)
    values = np.column_stack([stored, np.where(counts[are_few] < table.n_rows, table.absent, 0.0)])
    summary = summarise(values, np.column_stack([stored_weights, absent_weights]), size)
    return features[are_few], summary, np.isnan(values).any(axis=1)


@task
def _tally_columns(state: _TallyState, item: int, worker: int) -> None:
    for number in range(state.items[item], state.items[item + 1]):
        state.n_values[number], state.n_weighted[number] = _tally(state, number, state.slots[worker])


@helper
def _tally(state: _TallyState, number: int, slots: NDArray[np.uint8]) -> tuple[int, int]:
    """Write a feature's ``values`` and ``weights``, and return its ``n_values`` and ``n_weighted``."""
    values = state.values[number]
    weights = state.weights[number]
    row_weights = state.row_weights
    rows = state.rows
    start = state.starts[state.features[number]]
    stop = state.starts[state.features[number] + 1]
    if state.is_uniform and len(row_weights) == 0:
        values[0] = _value_at(state, 0)
        weights[0] = stop - start
        return 1, stop - start
    slots.fill(_FREE)
    n_values = 0
    n_weighted = 0
    for entry in range(start, stop):
        value = _value_at(state, 0 if state.is_uniform else entry)
        bits = reinterpret(value, np.int64)  # unlike the value, they equal themselves if it is NaN
        slot = unsigned(bits) * HASH_MIXER >> unsigned(64 - _SLOT_BITS)
        while slots[slot] != _FREE and reinterpret(values[slots[slot]], np.int64) != bits:
            slot = (slot + unsigned(1)) & unsigned(len(slots) - 1)
        if slots[slot] == _FREE:
            if n_values == len(values):
                return -1, 0
            slots[slot] = n_values
            values[n_values] = value
            n_values += 1
        weight = row_weights[rows[unsigned(entry)]] if len(row_weights) else 1.0
        weights[slots[slot]] += weight
        n_weighted += weight != 0
    return n_values, n_weighted


@helper
def _value_at(state: _TallyState, entry: int) -> np.float64:
    if state.value_bytes == 4:
        return np.float64(load_at(state.values_address, 4 * entry, np.float32))
    return np.float64(load_at(state.values_address, 8 * entry, np.float64))


def _with_missing(table: Table, stored: NDArray[Any]) -> NDArray[Any]:
    """Entries of the sparse matrix, with NaN for missing."""
    marker = table.missing_marker(-1, stored.dtype)
    return stored if np.isnan(marker) else np.where(stored == marker, np.nan, stored)


def _group_by_length(
    by_column: SparseColumns, features: NDArray[np.intp], n_rows: int, block_size: int
) -> Iterator[tuple[NDArray[np.intp], int]]:
    """Groups of features that store about equally many values, each with the rows to take at a time."""
    n_blocks = -(-n_rows // BLOCK_ROWS)
    powers = np.frexp(np.diff(by_column.starts)[features])[1]  # a column stores fewer than 2**power entries
    for power in np.unique(powers).tolist():
        alike = features[powers == power]
        if 1 << power <= block_size:  # no block's summary would drop a value, so all rows can go at once
            group_size = GROUP_VALUES >> power
            block_rows = n_rows
        else:
            group_size = min(GROUP_VALUES * n_blocks >> power, _MOST_LONG_COLUMNS)
            block_rows = BLOCK_ROWS
        for group in slices_of(len(alike), max(1, group_size)):
            yield alike[group], block_rows


def _entries_in(
    by_column: SparseColumns, features: NDArray[np.intp], rows: slice, n_rows: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """How many entries each feature has in some of the ``n_rows``, and where they all are, feature after feature."""
    starts = by_column.starts[features]
    stops = by_column.starts[features + 1]
    if rows.stop - rows.start < n_rows:
        bounds = np.array([rows.start, rows.stop], np.uint32)
        columns = zip(starts.tolist(), stops.tolist(), strict=True)
        starts, stops = np.array([first + by_column.rows[first:last].searchsorted(bounds) for first, last in columns]).T
    counts = stops - starts
    return counts, np.repeat(stops - counts.cumsum(), counts) + np.arange(counts.sum())


def _sparse_block(
    table: Table,
    by_column: SparseColumns,
    features: NDArray[np.intp],
    rows: slice,
    row_weights: NDArray[np.float64] | None,
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Each column's stored entries and then one for all the absent ones, padded with weightless zeros."""
    n_rows = rows.stop - rows.start
    counts, entries = _entries_in(by_column, features, rows, table.n_rows)
    stored = np.arange(counts.max() + 1) < counts[:, None]
    values = np.zeros(stored.shape)
    weights = np.zeros(stored.shape)
    values[stored] = _with_missing(table, by_column.values_at(entries))
    if row_weights is None:
        weights[stored] = 1
        weights[:, -1] = n_rows - counts
    else:
        weights[stored] = row_weights[0, by_column.rows[entries] - rows.start]
        any_absent = np.count_nonzero(weights, axis=1) < np.count_nonzero(row_weights)
        weights[:, -1] = np.where(any_absent, row_weights.sum() - weights.sum(axis=1), 0.0)
    values[:, -1] = np.where(counts < n_rows, table.absent, 0.0)
    return values, weights
