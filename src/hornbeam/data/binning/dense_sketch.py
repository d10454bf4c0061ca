"""Summarises a table's dense columns, a block of rows at a time, and merges the blocks' summaries.

It reads the user's memory in place, and as float64, since a ``TableReader`` would round the values to float32. Each
thread reuses one block's scratch space, since for a small table fresh memory would take as long as the sorting.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.summary import HASH_SLOTS, QuantileSummary, summarise_column
from hornbeam.data.blocks import BLOCK_ROWS
from hornbeam.data.reader import SOURCE, describe_source, make_source_reader
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import load_at, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.sorting import RADIX_COUNTS

_LINE_BYTES = 64  # columns whose values lie further apart are read in groups, so that a cache line serves several
_GROUP_COLUMNS = 8
_CACHED_ROWS = 256  # of a group, which stay in cache while one column after another is read


class _SketchState(Struct):
    first_item = Int()
    columns = Array(SOURCE)
    n_rows = Int()
    weights = Array(np.float32)  # empty without weights

    # The blocks' summaries, and the merged ones.
    kept = Array(np.float64, 2)  # (columns, blocks * entries)
    kept_weights = Array(np.float64, 2)
    highest = Array(np.float64, 2)  # (columns, blocks)
    is_thinned = Array(np.bool_, 2)
    has_missing = Array(np.bool_, 2)
    merged = Array(np.float64, 2)  # (columns, entries)
    merged_weights = Array(np.float64, 2)

    # Scratch space for each thread. ``summarise_column`` describes the last four.
    values = Array(np.float64, 3)  # (threads, columns of a group, rows of a block)
    row_weights = Array(np.float64, 2)
    keys = Array(np.int64, 3)
    key_weights = Array(np.float64, 3)
    counts = Array(np.uint32, 2)
    tables = Array(np.int64, 3)


def summarise_dense(
    table: Table,
    features: NDArray[np.intp],
    weights: NDArray[np.float32] | None,
    block_size: int,
    size: int,
    team: Team,
) -> tuple[QuantileSummary, NDArray[np.bool_]]:
    """The features' summaries of at most ``size`` entries, and whether each has missing values.

    The table is in the host's memory and has rows. If it has several blocks, each is first summarised in
    ``block_size`` entries.
    """
    stored = [table.stored(j) for j in features.tolist()]
    columns = np.array([describe_source(each, table.missing_marker(-1, each.dtype)) for each in stored], SOURCE)
    n_blocks = -(-table.n_rows // BLOCK_ROWS)
    block_rows = min(table.n_rows, BLOCK_ROWS)
    width = n_blocks * min(block_rows, size if n_blocks == 1 else block_size)  # entries in all of a column's blocks
    group_size = _group_size(columns, table.n_rows, team.size)
    state = _SketchState(
        columns=columns,
        n_rows=table.n_rows,
        weights=np.empty(0, np.float32) if weights is None else np.ascontiguousarray(weights, np.float32),
        kept=np.empty((len(columns), width)),
        kept_weights=np.empty((len(columns), width)),
        highest=np.empty((len(columns), n_blocks)),
        is_thinned=np.empty((len(columns), n_blocks), bool),
        has_missing=np.empty((len(columns), n_blocks), bool),
        values=np.empty((team.size, group_size, block_rows)),
        row_weights=np.empty((team.size, 0 if weights is None else block_rows)),
        keys=np.empty((team.size, 2, max(block_rows, width)), np.int64),
        key_weights=np.empty((team.size, 2, max(block_rows, width))),
        counts=np.empty((team.size, RADIX_COUNTS), np.uint32),
        tables=np.empty((team.size, 2, HASH_SLOTS), np.int64),
    )
    run_in_time_slices(team, _summarise_block, state, n_blocks * -(-len(columns) // group_size), first_share=64)
    entries = state.kept, state.kept_weights
    if n_blocks > 1:
        state.merged, state.merged_weights = np.empty((2, len(columns), min(size, width)))
        entries = state.merged, state.merged_weights
        run_in_time_slices(team, _merge_blocks, state, len(columns), first_share=16)
    summary = QuantileSummary(*entries, np.fmax.reduce(state.highest, axis=1), state.is_thinned.any(axis=1))
    return summary, state.has_missing.any(axis=1)


def _group_size(columns: NDArray[Any], n_rows: int, n_threads: int) -> int:
    """How many columns a thread takes at a time."""
    if len(columns) * n_rows <= BLOCK_ROWS:  # too little work to wake another thread for
        return len(columns)
    if abs(columns["stride"][0]) <= _LINE_BYTES:
        return 1
    return min(_GROUP_COLUMNS, -(-len(columns) // n_threads))


@helper
def _convert(column: Any, kind: Any, size: int, start: int, count: int, out: NDArray[np.float64]) -> None:
    """As the function of this name in ``data/reader.py``, but without rounding."""
    stride = column.stride
    marker = column.marker
    address = column.address + start * stride
    for i in range(count):
        value = np.float64(load_at(address, i * stride, kind))
        out[i] = np.nan if value == marker else value


_read = make_source_reader(_convert, "float64")


@task
def _summarise_block(state: _SketchState, item: int, worker: int) -> None:
    """Write the summaries of one group of columns in one block of rows."""
    values = state.values[worker]
    block, group = divmod(state.first_item + item, -(-len(state.columns) // len(values)))
    first = group * len(values)
    columns = state.columns[first : first + len(values)]
    start = block * BLOCK_ROWS
    n_rows = min(BLOCK_ROWS, state.n_rows - start)
    for row in range(0, n_rows, _CACHED_ROWS):
        for i in range(len(columns)):
            out = values[i, row : min(row + _CACHED_ROWS, n_rows)]
            _read(columns[i], start + row, len(out), out)
    weights = state.row_weights[worker, :n_rows]
    for row in range(len(weights)):
        weights[row] = state.weights[unsigned(start + row)]
    block_size = state.kept.shape[1] // state.highest.shape[1]
    entries = slice(block * block_size, (block + 1) * block_size)
    scratch = state.keys[worker], state.key_weights[worker], state.counts[worker], state.tables[worker]
    for i in range(len(columns)):
        own = values[i, :n_rows]
        has_missing = False
        for row in range(n_rows):
            has_missing |= own[row] != own[row]
        state.has_missing[first + i, block] = has_missing
        state.highest[first + i, block], state.is_thinned[first + i, block] = summarise_column(
            own, weights, scratch, state.kept[first + i, entries], state.kept_weights[first + i, entries]
        )


@task
def _merge_blocks(state: _SketchState, item: int, worker: int) -> None:
    """Write one column's merged summary."""
    column = state.first_item + item
    scratch = state.keys[worker], state.key_weights[worker], state.counts[worker], state.tables[worker]
    _, is_thinned = summarise_column(
        state.kept[column], state.kept_weights[column], scratch, state.merged[column], state.merged_weights[column]
    )
    state.is_thinned[column, 0] |= is_thinned
