"""Turns values into bin codes, stored twice: by row for histograms, and by column for partitions."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.cuts import Cuts
from hornbeam.data.binning.layout import FEATURE, NARROW, SPARSE, TILE, WIDE, BinLayout
from hornbeam.data.reader import TableReader, read_block
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper, kernel, task
from hornbeam.runtime.jit.intrinsics import count_not_above, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.team import Team

if TYPE_CHECKING:
    from scipy.sparse import csc_array

_WINDOW = 16  # cuts compared in one vector operation
_BLOCK_VALUES = 1 << 15


class Codes(NamedTuple):
    """The codes of a table's rows, placed as ``layout`` describes."""

    words: NDArray[np.uint32]
    """Flat. A dense tile is a (rows, n_words) array that begins at ``rows * tile.word``."""

    narrow_columns: NDArray[np.uint8]
    """(narrow features, rows)."""

    wide_columns: NDArray[np.uint16]
    """(wide features, rows)."""

    row_starts: NDArray[np.int64]
    """(sparse tiles, rows + 1): where a row's entries lie in ``row_cells``."""

    row_cells: NDArray[np.int32]
    """The raw cell of each entry."""

    column_starts: NDArray[np.int64]
    """Where a sparse feature's entries lie in the next two, by ascending row."""

    column_rows: NDArray[np.uint32]
    column_cells: NDArray[np.int32]


NO_CODES = Codes(
    np.empty(0, np.uint32),
    np.empty((0, 0), np.uint8),
    np.empty((0, 0), np.uint16),
    np.empty((0, 0), np.int64),
    np.empty(0, np.int32),
    np.empty(0, np.int64),
    np.empty(0, np.uint32),
    np.empty(0, np.int32),
)


class _EncodeState(Struct):
    reader = Ref(TableReader)
    first_item = Int()
    features = Array(FEATURE)
    tiles = Array(TILE)
    search_cuts = Array(np.float32)
    weights = Array(np.float32)  # empty without weights
    words = Array(np.uint32)
    narrow_columns = Array(np.uint8, 2)
    wide_columns = Array(np.uint16, 2)
    level_is_seen = Array(np.uint8, 2)  # (threads, cells); the arrays below also have a part for each thread
    pivots = Array(np.float32, 2)
    values = Array(np.float32, 3)  # (threads, features, rows of a block)
    codes = Array(np.uint32, 3)  # (threads, 1 + words of a tile, rows of a block)


def encode_table(
    table: Table,
    by_column: "csc_array | None",
    weights: NDArray[np.float32] | None,
    cuts: Cuts,
    layout: BinLayout,
    thresholds: NDArray[np.float64],
    team: Team,
) -> tuple[Codes, NDArray[np.uint8]]:
    """Code every row. Also tells, per cell, whether a level occurs in a row with weight."""
    storage = layout.features["storage"]
    n_rows = table.n_rows
    dense = layout.features[storage != SPARSE]
    tiles = layout.tiles[layout.tiles["storage"] != SPARSE]
    block_rows = int(np.clip(_BLOCK_VALUES // max(1, len(dense)) // 64 * 64, 64, 1024))
    encoder = _EncodeState(
        reader=TableReader(table, dense["index"].astype(np.intp), {j: cuts.of(j) for j in cuts.precise}),
        features=dense,
        tiles=tiles,
        search_cuts=_search_cuts(layout, thresholds, cuts.precise),
        weights=np.empty(0, np.float32) if weights is None else np.ascontiguousarray(weights, np.float32),
        words=np.empty(n_rows * tiles["n_words"].sum(), np.uint32),
        narrow_columns=np.empty((np.count_nonzero(storage == NARROW), n_rows), np.uint8),
        wide_columns=np.empty((np.count_nonzero(storage == WIDE), n_rows), np.uint16),
        level_is_seen=np.zeros((team.size, len(thresholds)), np.uint8),
        pivots=np.empty((team.size, 4 * _WINDOW), np.float32),
        values=np.empty((team.size, len(dense), block_rows + _WINDOW), np.float32),  # padded, to spread over the cache
        codes=np.empty((team.size, 1 + tiles["n_words"].max(initial=0), block_rows), np.uint32),
    )
    run_in_time_slices(team, _encode_block, encoder, -(-n_rows // block_rows) if len(dense) else 0, first_share=32)
    sparse = _encode_sparse(table, by_column, layout, encoder.search_cuts, team)
    codes = Codes(encoder.words, encoder.narrow_columns, encoder.wide_columns, *sparse)
    return codes, encoder.level_is_seen.max(axis=0)


def _search_cuts(layout: BinLayout, thresholds: NDArray[np.float64], precise: frozenset[int]) -> NDArray[np.float32]:
    """The cuts that the reader's values are compared with, and a window of NaN after each feature's."""
    features = layout.features
    padding = np.repeat(np.arange(len(features)) * _WINDOW, features["n_bins"])
    cuts = np.full(len(thresholds) + _WINDOW * len(features), np.nan, np.float32)
    with np.errstate(over="ignore"):
        cuts[np.arange(len(thresholds)) + padding] = thresholds
    starts = features["cell"] + _WINDOW * np.arange(len(features))
    for position in np.flatnonzero(np.isin(features["index"], list(precise))) if precise else ():
        n_bins = features["n_bins"][position]
        cuts[starts[position] :][:n_bins] = np.arange(1, n_bins + 1)  # such a feature is read as ranks
    cuts[starts + features["n_bins"] - 1] = np.nan  # a ceiling is no cut
    return cuts


@helper
def _find_bins(
    values: NDArray[np.float32],
    cuts: NDArray[np.float32],
    n_bins: int,
    pivots: NDArray[np.float32],
    codes: NDArray[np.uint32],
) -> None:
    """Write each value's bin to ``codes``: the number of cuts at or below it, or ``n_bins`` for NaN.

    This is a binary search whose first and last steps each compare 16 cuts in one vector operation.
    ``values`` and ``codes`` are (rows,). ``cuts`` is padded with NaN, and ``pivots`` is scratch space for 16.
    """
    count = len(values)
    length = (n_bins + _WINDOW - 1) // _WINDOW
    if n_bins <= _WINDOW + 1:
        codes.fill(0)
    else:
        for i in range(_WINDOW):
            pivots[i] = cuts[min((i + 1) * length, n_bins) - 1]
        for i in range(count):
            codes[i] = min(count_not_above(pivots, 0, values[i]) * length, n_bins - length)
    while length > _WINDOW:
        half = length >> 1
        probes = cuts[half - 1 :]
        for i in range(count):
            codes[i] += np.uint32(half) if probes[codes[i]] <= values[i] else np.uint32(0)
        length -= half
    for i in range(count):
        codes[i] += count_not_above(cuts, codes[i], values[i])
    for i in range(count):
        codes[i] = codes[i] if values[i] == values[i] else np.uint32(n_bins)


@helper
def _find_levels(
    values: NDArray[np.float32], weights: NDArray[np.float32], seen: NDArray[np.uint8], codes: NDArray[np.uint32]
) -> None:
    """Write a categorical feature's ``codes``, and mark in ``seen`` (levels,) the levels of the rows with weight."""
    count = len(values)
    n_levels = len(seen)
    for i in range(count):
        codes[i] = np.int32(values[i] if values[i] == values[i] else np.float32(n_levels))
    unseen = 0
    for level in range(n_levels):
        unseen += seen[level] == 0
    for i in range(count if unseen else 0):
        if codes[i] < n_levels and (len(weights) == 0 or weights[i] > 0):
            seen[codes[i]] = 1


@helper
def _copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@helper
def _encode_feature(state: _EncodeState, position: int, start: int, stop: int, worker: int) -> None:
    """Find one feature's codes for a block of rows, and store them in its column too."""
    feature = state.features[position]
    values = state.values[worker, position, : stop - start]
    codes = state.codes[worker, 0, : stop - start]
    if feature.categorical:
        seen = state.level_is_seen[worker, feature.cell : feature.cell + feature.n_bins]
        _find_levels(values, state.weights[start:stop], seen, codes)
    else:
        _find_bins(
            values, state.search_cuts[feature.cell + _WINDOW * position :], feature.n_bins, state.pivots[worker], codes
        )
    if feature.storage == NARROW:
        _copy(codes, state.narrow_columns[feature.column, start:stop])
    else:
        _copy(codes, state.wide_columns[feature.column, start:stop])


@task
def _encode_block(state: _EncodeState, block: int, worker: int) -> None:
    """Write a block of rows to ``words``, and to the columns of the features that are stored densely."""
    codes = state.codes[worker, 0]
    tile_words = state.codes[worker, 1:]
    n_rows = state.reader.n_rows
    start = (state.first_item + block) * tile_words.shape[1]
    stop = min(start + tile_words.shape[1], n_rows)
    read_block(state.reader, start, stop - start, state.values[worker])
    for tile in state.tiles:
        n_words = tile.n_words
        for word in range(n_words):
            tile_words[word].fill(0)
        for position in range(tile.first, tile.stop):
            _encode_feature(state, position, start, stop, worker)
            feature = state.features[position]
            feature_word = tile_words[feature.word - tile.word]
            multiplier = feature.multiplier
            addend = feature.addend
            for i in range(stop - start):
                feature_word[i] += codes[i] * multiplier + addend
        words = state.words[n_rows * tile.word + start * n_words :]
        for word in range(n_words):
            for i in range(stop - start):
                words[unsigned(i * n_words + word)] = tile_words[word, i]


@kernel
def _encode_entries(
    features: NDArray[Any],
    first: int,
    search_cuts: NDArray[np.float32],
    starts: NDArray[np.int64],
    values: NDArray[np.float32],
    pivots: NDArray[np.float32],
    cells: NDArray[np.uint32],
) -> None:
    """Write the raw cell of each entry of a sparse tile to ``cells``, which is as long as ``values``.

    Column ``j`` of the tile is feature ``first + j`` of the layout, and has ``values[starts[j]:starts[j + 1]]``.
    """
    for column in range(len(features)):
        feature = features[column]
        start = starts[column]
        stop = starts[column + 1]
        cuts = search_cuts[feature.cell + _WINDOW * (first + column) :]
        _find_bins(values[start:stop], cuts, feature.n_bins, pivots, cells[start:stop])
        for entry in range(start, stop):
            cells[entry] += feature.raw


def _encode_sparse(
    table: Table, by_column: Any, layout: BinLayout, search_cuts: NDArray[np.float32], team: Team
) -> tuple[NDArray[Any], ...]:
    """The last five arrays of ``Codes``."""
    tiles = layout.tiles[layout.tiles["storage"] == SPARSE]
    index = layout.features["index"][layout.features["storage"] == SPARSE]
    starts = np.zeros(1 + len(index), np.int64)
    if len(index):
        np.cumsum(np.diff(by_column.indptr)[index], out=starts[1:])
    row_starts = np.empty((len(tiles), table.n_rows + 1), np.int64)
    row_cells = np.empty(starts[-1], np.int32)
    rows = np.empty(starts[-1], np.uint32)
    cells = np.empty(starts[-1], np.int32)

    def encode_tile(tile: Any) -> None:
        features = layout.features[tile["first"] : tile["stop"]]
        part = by_column[:, features["index"]]
        entries = slice(starts[features["column"][0]], starts[features["column"][-1] + 1])
        with np.errstate(over="ignore"):
            values = part.data.astype(np.float32)
        values[part.data == table.missing_marker(-1, part.dtype)] = np.nan
        part.data = cells[entries]
        rows[entries] = part.indices
        offsets = part.indptr.astype(np.int64)
        pivots = np.empty(_WINDOW, np.float32)
        _encode_entries(features, tile["first"], search_cuts, offsets, values, pivots, part.data.view(np.uint32))
        by_row = part.tocsr()
        row_cells[entries] = by_row.data
        row_starts[tile["word"]] = by_row.indptr + entries.start

    team.map(encode_tile, list(tiles))
    return row_starts, row_cells, starts, rows, cells
