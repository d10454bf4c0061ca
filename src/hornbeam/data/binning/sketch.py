"""The first pass of binning: a quantile summary of each numeric feature, from which its cuts are chosen.

Each block of ``BLOCK_ROWS`` rows is summarised by itself, and the blocks' summaries are then merged. The blocks do
not depend on the type of the input, the size of its batches or the number of threads, so neither does the result.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.dense_sketch import summarise_dense
from hornbeam.data.binning.sparse_sketch import summarise_sparse
from hornbeam.data.binning.summary import GROUP_VALUES, QuantileSummary, merge, summarise
from hornbeam.data.binning.transpose import SparseColumns, to_columns
from hornbeam.data.blocks import BLOCK_ROWS, slices_of
from hornbeam.data.schema import Schema
from hornbeam.data.spill_store import SpillStore
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

Weights = NDArray[np.float32] | None
"""One for each row, or None if all rows weigh the same."""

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
    """(features,): true for each categorical feature that has a missing value."""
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
    groups: list[FeatureSummaries] = []
    n_stored = None
    if by_column is not None:
        is_sparse = is_numeric.copy()
        is_sparse[list(table.columns)] = False
        sparse = np.flatnonzero(is_sparse)
        groups += map(
            FeatureSummaries._make, summarise_sparse(table, by_column, sparse, weights, block_size, size, team)
        )
        n_stored = np.diff(by_column.starts)
        n_stored[list(table.columns)] = table.n_rows
    if len(dense := np.flatnonzero(is_numeric & ~is_sparse)):
        summary, has_missing = summarise_dense(table.on_host(), dense, weights, block_size, size, team)
        for some in slices_of(len(dense), _DENSE_GROUP):
            part = QuantileSummary._make(field[some] for field in summary)
            groups.append(FeatureSummaries(dense[some], part, has_missing[some]))
    return Sketch(table.schema, table.n_rows, groups, categorical_has_missing(table), n_stored)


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
            yield from (features[group] for group in slices_of(len(features), max(1, GROUP_VALUES >> power)))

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
        for some in slices_of(len(alike), max(1, GROUP_VALUES // width)):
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
