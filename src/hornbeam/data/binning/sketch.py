"""The first pass of binning: a quantile summary of each numeric feature, from which its cuts are chosen.

Each block of ``BLOCK_ROWS`` rows is summarised by itself, and the blocks' summaries are then merged. The blocks do
not depend on the type of the input, the size of its batches or the number of threads, so neither does the result.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.dense_sketch import summarise_dense
from hornbeam.data.binning.summary import QuantileSummary, merge, summarise
from hornbeam.data.binning.transpose import SparseColumns, to_columns
from hornbeam.data.blocks import BLOCK_ROWS, slices_of
from hornbeam.data.schema import Schema
from hornbeam.data.spill_store import SpillStore
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

Weights = NDArray[np.float32] | None
"""One for each row, or None if all rows weigh the same."""

_GROUP_VALUES = 1 << 18  # features are summarised, merged and sent in groups of about this many values
_MOST_LONG_COLUMNS = 128  # in a group of sparse columns, since all their entries may fall into the same block
_DENSE_GROUP = 128  # features whose summaries stay in cache while their cuts are chosen
_ENTRIES_PER_BIN = 8  # in a summary that is still to be merged, so that ranks are right to a quarter of a bin


class FeatureSummaries(NamedTuple):
    """A group of features, with one row of ``summary`` and one entry of ``has_missing`` for each."""

    features: NDArray[np.intp]
    summary: QuantileSummary
    has_missing: NDArray[np.bool_]


class Sketch(NamedTuple):
    """All that must be known of some rows to choose their bins."""

    schema: Schema
    n_rows: int
    groups: list[FeatureSummaries]
    """Together they cover the numeric features."""

    categorical_has_missing: NDArray[np.bool_]
    """(features,): true for each categorical feature that has a missing value."""

    n_stored: NDArray[np.int64] | None
    """(features,): the entries that a sparse table stores of each feature. None for a dense table."""


def partial_summary_size(max_bin: int) -> int:
    """The entries in the summary of a block or of a worker's rows, which is still to be merged with others."""
    return _ENTRIES_PER_BIN * max(max_bin, 128)


def categorical_has_missing(table: Table) -> NDArray[np.bool_]:
    """The field of ``Sketch``."""
    has_missing = np.zeros(table.schema.n_features, bool)
    for j in table.schema.categories:
        has_missing[j] = table.columns[j].min(initial=0) < 0
    return has_missing


def sketch_table(
    table: Table, by_column: SparseColumns | None, weights: Weights, max_bin: int, size: int, team: Team
) -> Sketch:
    """Summarise each numeric feature in at most ``size`` entries. ``by_column`` has the table's sparse matrix."""
    block_size = partial_summary_size(max_bin)
    is_numeric = np.full(table.schema.n_features, table.n_rows > 0)
    is_numeric[list(table.schema.categories)] = False
    is_sparse = np.zeros_like(is_numeric)
    groups = []
    n_stored = None
    if by_column is not None:
        is_sparse = is_numeric.copy()
        is_sparse[list(table.columns)] = False
        groups += _sketch_sparse(table, by_column, is_sparse, weights, block_size, size, team)
        n_stored = np.diff(by_column.starts)
        n_stored[list(table.columns)] = table.n_rows
    if len(dense := np.flatnonzero(is_numeric & ~is_sparse)):
        summary, has_missing = summarise_dense(table.on_host(), dense, weights, block_size, size, team)
        for some in slices_of(len(dense), _DENSE_GROUP):
            part = QuantileSummary._make(field[some] for field in summary)
            groups.append(FeatureSummaries(dense[some], part, has_missing[some]))
    return Sketch(table.schema, table.n_rows, groups, categorical_has_missing(table), n_stored)


def _sketch_sparse(
    table: Table,
    by_column: SparseColumns,
    is_wanted: NDArray[np.bool_],
    weights: Weights,
    block_size: int,
    size: int,
    team: Team,
) -> list[FeatureSummaries]:
    """The groups of the wanted features, which lie in the sparse matrix."""

    def summarise_block(job: tuple[NDArray[np.intp], slice]) -> FeatureSummaries:
        features, rows = job
        row_weights = None if weights is None else weights[None, rows].astype(np.float64)
        values, row_weights = _sparse_block(table, by_column, features, rows, row_weights)
        has_missing = np.isnan(values).any(axis=1)
        is_only_block = rows.stop - rows.start == table.n_rows
        summary = summarise(values, row_weights, size if is_only_block else block_size)
        return FeatureSummaries(features, summary, has_missing)

    def merge_blocks(blocks: list[FeatureSummaries]) -> FeatureSummaries:
        if len(blocks) == 1:
            return blocks[0]
        has_missing = np.any([block.has_missing for block in blocks], axis=0)
        return FeatureSummaries(blocks[0].features, merge([block.summary for block in blocks], size), has_missing)

    constant = _summarise_constant(table, by_column, is_wanted, weights, size)
    is_left = is_wanted.copy()
    for group in constant:
        is_left[group.features] = False
    plan = _group_sparse(by_column, is_left, table.n_rows, block_size)
    jobs = [[(features, rows) for rows in slices_of(table.n_rows, block_rows)] for features, block_rows in plan]
    results = iter(team.map(summarise_block, [job for group in jobs for job in group]))
    by_group = [[next(results) for _ in group] for group in jobs]
    groups = team.map(merge_blocks, by_group) if table.n_rows > BLOCK_ROWS else [blocks[0] for blocks in by_group]
    return groups + constant


def _summarise_constant(
    table: Table, by_column: SparseColumns, is_wanted: NDArray[np.bool_], weights: Weights, size: int
) -> list[FeatureSummaries]:
    """The group of the wanted features whose entries are all equal, if there are any. It needs no sort."""
    counts = np.diff(by_column.starts)
    features = np.flatnonzero(counts)
    firsts = by_column.starts[features]
    stored = by_column.values_at(firsts)
    is_constant = is_wanted[features]
    if not by_column.is_uniform:
        is_constant &= np.minimum.reduceat(by_column.values, firsts) == np.maximum.reduceat(by_column.values, firsts)
    if not is_constant.any():
        return []
    counts = counts[features]
    stored_weights = counts.astype(np.float64)
    absent_weights = table.n_rows - stored_weights
    if weights is not None:
        entry_weights = weights[by_column.rows]
        stored_weights = np.add.reduceat(entry_weights, firsts, dtype=np.float64)
        any_absent = np.add.reduceat(entry_weights != 0, firsts, dtype=np.int64) < np.count_nonzero(weights)
        absent_weights = np.where(any_absent, weights.sum(dtype=np.float64) - stored_weights, 0.0)
    absent = np.where(counts < table.n_rows, table.absent, 0.0)
    values = np.column_stack([_with_missing(table, stored), absent])[is_constant]
    summary = summarise(values, np.column_stack([stored_weights, absent_weights])[is_constant], size)
    return [FeatureSummaries(features[is_constant], summary, np.isnan(values).any(axis=1))]


def _with_missing(table: Table, stored: NDArray[Any]) -> NDArray[Any]:
    """Entries of the sparse matrix, with NaN for missing."""
    marker = table.missing_marker(-1, stored.dtype)
    return stored if np.isnan(marker) else np.where(stored == marker, np.nan, stored)


def _group_sparse(
    by_column: SparseColumns, is_wanted: NDArray[np.bool_], n_rows: int, block_size: int
) -> Iterator[tuple[NDArray[np.intp], int]]:
    """Groups of the wanted features that store about equally many values, each with the rows to take at a time."""
    n_blocks = -(-n_rows // BLOCK_ROWS)
    powers = np.frexp(np.diff(by_column.starts))[1]  # a column stores fewer than 2**power entries
    for power in np.unique(powers[is_wanted]).tolist():
        features = np.flatnonzero(is_wanted & (powers == power))
        if 1 << power <= block_size:  # no block's summary would drop a value, so all rows can go at once
            group_size = _GROUP_VALUES >> power
            block_rows = n_rows
        else:
            group_size = min(_GROUP_VALUES * n_blocks >> power, _MOST_LONG_COLUMNS)
            block_rows = BLOCK_ROWS
        for group in slices_of(len(features), max(1, group_size)):
            yield features[group], block_rows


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


class BlockSketcher:
    """Makes the sketch of a table that is seen one block at a time. It equals ``sketch_table`` of the whole.

    The blocks' summaries wait in a store, so that only a few features' need be in memory to merge them.
    Call ``add`` for each block while the store is filling, and then ``merge``.
    """

    def __init__(self, n_rows: int, n_features: int, max_bin: int, size: int, store: SpillStore) -> None:
        self._n_rows = n_rows
        self._max_bin = max_bin
        self._size = size
        self._store = store
        self._n_entries = np.zeros(n_features, np.int64)  # in all blocks' summaries
        self._highest = np.full(n_features, np.nan)
        self._is_thinned = np.zeros(n_features, bool)
        self._has_missing = np.zeros(n_features, bool)
        self._categorical_has_missing = np.zeros(n_features, bool)
        self._n_stored: NDArray[np.int64] | None = None

    def add(self, block: Table, weights: Weights, team: Team) -> None:
        """Store a block's summaries end to end: where each feature's starts, its length, and the entries."""
        by_column = None if block.sparse is None else to_columns(block.sparse, team)
        size = self._size if self._n_rows <= BLOCK_ROWS else partial_summary_size(self._max_bin)
        sketch = sketch_table(block, by_column, weights, self._max_bin, size, team)
        self._schema = sketch.schema
        self._categorical_has_missing |= sketch.categorical_has_missing
        if sketch.n_stored is not None:
            self._n_stored = sketch.n_stored + (0 if self._n_stored is None else self._n_stored)
        starts = np.zeros_like(self._n_entries)
        lengths = np.zeros_like(self._n_entries)
        entries = [np.empty((2, 0))]  # values above their weights
        end = 0
        for features, summary, has_missing in sketch.groups:
            self._has_missing[features] |= has_missing
            self._highest[features] = np.fmax(self._highest[features], summary.highest)
            self._is_thinned[features] |= summary.is_thinned
            is_used = ~np.isnan(summary.values)
            counts = is_used.sum(axis=1)
            lengths[features] = counts
            starts[features] = end + counts.cumsum() - counts
            entries.append(np.stack([summary.values[is_used], summary.weights[is_used]]))
            end += counts.sum()
        self._n_entries += lengths
        self._store.put([starts, lengths, np.hstack(entries)])

    def merge(self, team: Team) -> Sketch:
        groups = team.map(self._merge_group, list(self._group_features()))
        return Sketch(self._schema, self._n_rows, groups, self._categorical_has_missing, self._n_stored)

    def _group_features(self) -> Iterator[NDArray[np.intp]]:
        """Groups of features with about equally many entries. A categorical feature has none."""
        powers = np.frexp(self._n_entries)[1]
        for power in np.unique(powers).tolist():
            features = np.flatnonzero(powers == power)
            yield from (features[group] for group in slices_of(len(features), max(1, _GROUP_VALUES >> power)))

    def _merge_group(self, features: NDArray[np.intp]) -> FeatureSummaries:
        width = self._n_entries[features].max() + 1
        joined = np.zeros((2, len(features), width))  # each feature's values, and its weights, from block after block
        flat = joined.reshape(2, -1)
        ends = np.arange(len(features)) * width
        for block in range(len(self._store)):
            starts, lengths, entries = self._store.get(block)
            counts = lengths[features]
            if len(features) == 1:
                flat[:, ends[0] :][:, : counts[0]] = entries[:, starts[features[0]] :][:, : counts[0]]
            else:
                within_feature = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
                targets = np.repeat(ends, counts) + within_feature
                sources = np.repeat(starts[features], counts) + within_feature
                flat[0, targets] = entries[0, sources]
                flat[1, targets] = entries[1, sources]
            ends += counts
            self._store.release(block)
        summary = summarise(joined[0], joined[1], self._size)
        is_thinned = summary.is_thinned | self._is_thinned[features]
        summary = summary._replace(highest=self._highest[features], is_thinned=is_thinned)
        return FeatureSummaries(features, summary, self._has_missing[features])


def merge_across_workers(own: Sketch, max_bin: int, team: Team, reducer: Reducer) -> Sketch:
    """The sketch of all workers' rows, with at most ``max_bin`` entries for each feature.

    A worker's own groups of features depend on its rows and threads, but all must send the same groups.
    So the features are grouped afresh, by the total length of their summaries.
    """
    schema = own.schema
    lengths = np.zeros(schema.n_features, np.int64)
    has_missing = np.zeros(schema.n_features, bool)
    for group in own.groups:
        lengths[group.features] = np.count_nonzero(group.summary.weights, axis=1)
        has_missing[group.features] = group.has_missing
    reducer.reduce(lengths)
    reducer.reduce(has_missing, np.logical_or)
    widths = np.minimum(1 << np.frexp(lengths)[1].astype(np.int64), partial_summary_size(max_bin))
    widths[list(schema.categories)] = 0
    groups = []
    for width in np.unique(widths[widths > 0]).tolist():
        alike = np.flatnonzero(widths == width)
        for some in slices_of(len(alike), max(1, _GROUP_VALUES // width)):
            features = alike[some]
            merged = reducer.merge(tuple(_summary_of(own, features, width)), _merge_sent_summaries)
            groups.append(FeatureSummaries(features, QuantileSummary._make(merged), has_missing[features]))
    groups = team.map(lambda group: group._replace(summary=merge([group.summary], max_bin)), groups)
    n_stored = None
    if reducer.any(own.n_stored is not None):  # a worker without rows does not know that the table is sparse
        n_stored = reducer.total(np.zeros_like(lengths) if own.n_stored is None else own.n_stored)
    _, n_rows = reducer.place(own.n_rows)
    return Sketch(schema, n_rows, groups, reducer.total(own.categorical_has_missing, np.logical_or), n_stored)


def _merge_sent_summaries(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
    """Summaries travel between workers as plain tuples."""
    return tuple(merge([QuantileSummary(*left), QuantileSummary(*right)], left[0].shape[1]))


def _summary_of(sketch: Sketch, wanted: NDArray[np.intp], width: int) -> QuantileSummary:
    """The summaries of some ascending features, padded to ``width`` entries."""
    result = QuantileSummary.empty(len(wanted), width)
    for features, summary, _ in sketch.groups:
        places = np.minimum(wanted.searchsorted(features), len(wanted) - 1)
        sources = np.flatnonzero(wanted[places] == features)
        targets = places[sources]
        used = slice(min(width, summary.values.shape[1]))
        result.values[targets, used] = summary.values[sources, used]
        result.weights[targets, used] = summary.weights[sources, used]
        result.highest[targets] = summary.highest[sources]
        result.is_thinned[targets] = summary.is_thinned[sources]
    return result
