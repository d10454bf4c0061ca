"""For ``tree_method="approx"``: moves the cuts to the quantiles of new weights, without sorting again.

Only features with more values than bins take part, and each keeps its number of bins, so the
layout stands. With ``B`` bins, the value at each ``k / B`` of the weight begins a bin. So a bin,
its lowest value aside, holds at most ``1 / B`` of the weight: the sketch has no further error.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.encode import Codes
from hornbeam.data.binning.layout import FEATURE, NARROW, SPARSE, TILE, WIDE, BinLayout
from hornbeam.data.binning.presort import COLUMN, presort
from hornbeam.data.binning.transpose import to_rows
from hornbeam.data.blocks import slices_of
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array, Float, Int, Struct
from hornbeam.runtime.parallel.team import Team

_BLOCK_ROWS = 1024
_ROW = 0xFFFFFFFF
_Integers = NDArray[np.int64]


class _RecutState(Struct):
    columns = Array(COLUMN)
    positions = Array(np.int64)  # of each column, among the features
    values = Array(np.float64)
    entries = Array(np.int64)
    cell_starts = Array(np.int64)  # each cell's first entry
    weights = Array(np.float32)
    total = Float()

    features = Array(FEATURE)
    tiles = Array(TILE)  # the dense ones whose codes change
    thresholds = Array(np.float64)
    n_rows = Int()
    words = Array(np.uint32)
    narrow_columns = Array(np.uint8, 2)
    wide_columns = Array(np.uint16, 2)
    column_starts = Array(np.int64)
    column_rows = Array(np.uint32)
    column_cells = Array(np.int32)

    cumulative = Array(np.float64, 2)  # (threads, entries): a column's cumulative weights; all below are by thread too
    first_ranks = Array(np.int64, 2)  # (threads, codes): the rank of each bin's lowest value
    row_codes = Array(np.uint16, 2)  # (threads, rows): stands in for a sparse feature's column
    tile_words = Array(np.uint32, 2)  # (threads, words of a tile * rows of a block)


class Recutter:
    """Holds ``binned``, a copy whose thresholds and codes ``recut`` rewrites in place. Its ``cuts`` do not change."""

    def __init__(self, table: Table, binned: Binned, max_bin: int, team: Team) -> None:
        self._most_fixed_bins = max(1, max_bin // 4)  # a feature of no more bins has one for each value
        layout = BinLayout(binned.layout.features.copy(), binned.layout.tiles.copy())
        if self._most_fixed_bins < 2:  # a new cut may put zero into the upper of two bins
            layout.tiles["n_indicators"] = 0
        codes = Codes._make(array.copy() for array in binned.codes)
        self.binned = replace(binned, layout=layout, thresholds=binned.thresholds.copy(), codes=codes)
        self._table = table
        self._team = team
        self._changes_sparse = False

    @cached_property
    def _state(self) -> _RecutState:
        """Sorting the columns waits for the first ``recut``, which never comes if the weights do not change."""
        table = self._table
        team = self._team
        codes = self.binned.codes
        features, tiles = self.binned.layout
        positions = np.zeros(table.schema.n_features, np.int64)
        positions[features["index"]] = np.arange(len(features))
        may_be_thinned = ~features["categorical"] & (features["n_bins"] > self._most_fixed_bins)
        numeric = np.sort(features["index"][may_be_thinned]).astype(np.intp)
        columns, values, entries = presort(table, numeric, self.binned.cuts.precise, team)
        columns = columns[columns["n_values"] > features["n_bins"][positions[columns["index"]]]]
        positions = positions[columns["index"]]
        changed = tiles[np.unique(np.searchsorted(tiles["stop"], positions, "right"))]
        self._changes_sparse = bool((changed["storage"] == SPARSE).any())
        return _RecutState(
            columns=columns,
            positions=positions,
            values=values,
            entries=entries,
            cell_starts=_cell_starts(entries, len(values)),
            features=features,
            tiles=changed[changed["storage"] != SPARSE],
            thresholds=self.binned.thresholds,
            n_rows=table.n_rows,
            **{name: array for name, array in codes._asdict().items() if not name.startswith("row_")},
            cumulative=np.empty((team.size, (columns["stop"] - columns["start"]).max(initial=0) + 16)),
            first_ranks=np.empty((team.size, features["n_bins"].max(initial=0) + 16), np.int64),
            row_codes=np.empty((team.size, table.n_rows), np.uint16),
            tile_words=np.empty((team.size, _BLOCK_ROWS * changed["n_words"].max(initial=0)), np.uint32),
        )

    def recut(self, weights: NDArray[np.float32]) -> None:
        """Cut by the rows' absolute weights."""
        state = self._state
        codes = self.binned.codes
        if not len(state.columns):
            return
        state.weights = np.abs(weights)
        state.total = float(state.weights.sum(dtype=np.float64))
        self._team.run(_recut_column, state, len(state.columns))
        self._team.run(_pack_block, state, -(-state.n_rows // _BLOCK_ROWS) if len(state.tiles) else 0)
        if self._changes_sparse:
            by_column = codes.column_starts, codes.column_rows, codes.column_cells
            _, codes.row_cells[:] = to_rows(self.binned.layout, state.n_rows, *by_column, self._team)


def _cell_starts(entries: _Integers, n_cells: int) -> _Integers:
    starts = np.zeros(n_cells + 1, np.int64)
    for part in slices_of(len(entries), 1 << 16):
        cells = entries[part] >> 32
        counts = np.bincount(cells - cells[0])
        starts[cells[0] + 1 :][: len(counts)] += counts
    return np.cumsum(starts, out=starts)


@helper
def _choose_first_ranks(
    state: _RecutState, column: Any, n_bins: int, cumulative: NDArray[np.float64], first_ranks: _Integers
) -> None:
    """Write the rank of each bin's lowest value. Where quantiles coincide, the bins take the values next to them."""
    entries = state.entries[column.start : column.stop]
    weights = state.weights
    total = 0.0
    cumulative[0] = 0.0
    for i in range(len(entries)):
        total += weights[unsigned(entries[i] & _ROW)]
        cumulative[unsigned(i + 1)] = total
    starts = state.cell_starts[column.cell :]
    offset = column.start
    n_values = column.n_values
    common = column.common
    rest = max(state.total - total, 0.0)
    step = (cumulative[starts[n_values] - offset] + rest * (common < n_values)) / n_bins
    first_ranks[:n_bins].fill(0)
    length = n_values
    while length > 1:  # all the binary searches advance together, so that none waits for memory
        half = length >> 1
        for code in range(1, n_bins):
            rank = first_ranks[code] + half
            below = cumulative[unsigned(starts[unsigned(rank)] - offset)] + rest * (rank > common)
            first_ranks[code] += half * (below <= code * step)
        length -= half
    for code in range(1, n_bins):
        first_ranks[code] = min(max(first_ranks[code], first_ranks[code - 1] + 1), n_values - n_bins + code)
    first_ranks[n_bins] = n_values  # the cell for missing
    first_ranks[n_bins + 1] = n_values + 1


@helper
def _write_codes(state: _RecutState, column: Any, first_ranks: _Integers, codes: NDArray[Any]) -> None:
    """Write to ``codes`` (rows,) the bin of each row that has an entry in this column."""
    starts = state.cell_starts[column.cell :]
    entries = state.entries
    for code in range(len(first_ranks) - 1):
        for entry in range(starts[first_ranks[code]], starts[first_ranks[code + 1]]):
            codes[unsigned(entries[unsigned(entry)] & _ROW)] = code


@task
def _recut_column(state: _RecutState, item: int, worker: int) -> None:
    """Write one feature's new ``thresholds``, and its codes by column."""
    column = state.columns[item]
    feature = state.features[state.positions[item]]
    n_bins = feature.n_bins
    first_ranks = state.first_ranks[worker, : feature.n_bins + 2]
    _choose_first_ranks(state, column, n_bins, state.cumulative[worker], first_ranks)
    common = np.int64(column.common == column.n_values)
    zero = 0
    for code in range(1, n_bins):
        cut = state.thresholds[feature.cell + code - 1] = state.values[column.cell + first_ranks[code]]
        common = common + (first_ranks[code] <= column.common)
        zero = zero + (cut <= 0)
    if 0 <= feature.absent_code < n_bins:
        feature.absent_code = zero
    if feature.storage == NARROW:
        state.narrow_columns[feature.column].fill(common)
        _write_codes(state, column, first_ranks, state.narrow_columns[feature.column])
    elif feature.storage == WIDE:
        state.wide_columns[feature.column].fill(common)
        _write_codes(state, column, first_ranks, state.wide_columns[feature.column])
    else:
        start = state.column_starts[feature.column]
        stop = state.column_starts[feature.column + 1]
        rows = state.column_rows[start:stop]
        cells = state.column_cells[start:stop]
        codes = state.row_codes[worker]
        for i in range(len(rows)):
            codes[rows[i]] = common
        _write_codes(state, column, first_ranks, codes)
        raw = feature.raw
        for i in range(len(rows)):
            cells[i] = raw + codes[rows[i]]


@helper
def _add_codes(codes: NDArray[Any], feature: Any, feature_word: NDArray[np.uint32]) -> None:
    multiplier = feature.multiplier
    addend = feature.addend
    for i in range(len(codes)):
        feature_word[i] += codes[i] * multiplier + addend


@task
def _pack_block(state: _RecutState, block: int, worker: int) -> None:
    """Write a block's rows of codes from the columns."""
    start = block * _BLOCK_ROWS
    tile_words = state.tile_words[worker]
    stop = min(start + _BLOCK_ROWS, state.n_rows)
    for tile in state.tiles:
        n_words = tile.n_words
        tile_words[: n_words * _BLOCK_ROWS].fill(0)
        for feature in state.features[tile.first : tile.stop]:
            feature_word = tile_words[(feature.word - tile.word) * _BLOCK_ROWS :]
            if feature.storage == NARROW:
                _add_codes(state.narrow_columns[feature.column, start:stop], feature, feature_word)
            else:
                _add_codes(state.wide_columns[feature.column, start:stop], feature, feature_word)
        words = state.words[state.n_rows * tile.word + start * n_words :]
        for word in range(n_words):
            feature_word = tile_words[word * _BLOCK_ROWS :]
            for i in range(stop - start):
                words[unsigned(i * n_words + word)] = feature_word[i]
