"""Where each feature's bins lie, in the rows and in a histogram.

A row's *code* in a feature is its bin, or the number of bins if it is missing. Features are
grouped into *tiles*, each small enough that its histogram stays in cache while rows stream by:

- ``NARROW``: up to 16 bytes a row. Features with few codes share a byte, a *bundle*, as the digits
  of a mixed-radix number, so that one addition serves them all.
- ``WIDE``: the same with 16 bits a bundle, for features of more than 256 codes.
- ``SPARSE``: only the stored entries of columns that are mostly absent. A row lists its entries' raw cells in
  64-bit *packets*. A packet holds four, or two in a tile of more than ``MOST_SHORT_CELLS``. Unused places in a row's
  last packet name *spare* cells, whose sums are thrown away.

A histogram has one *cell* for each bin of each feature. Gradients are first added to a tile's *raw* cells, of which
there is one for each value that a bundle can take. Those are then summed into the cells of the bundle's features.
Features that cannot split are left out. A *word* is always 32 bits.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NARROW, WIDE, SPARSE = range(3)
BYTE_STRIDE = 264  # raw cells per byte: at exactly 256, the bytes' commonest cells would share a cache set
TILE_BUNDLES = 16  # at 256 cells each, they fill a 32 KiB cache
MOST_SHORT_CELLS = 1 << 16
SPARE_CELLS = 32  # they end a sparse tile's raw cells; with just one, each addition to it would wait for the last
_WIDE_TILE_CELLS = 32_768
_SPARSE_TILE_CELLS = 32_768
_SPARSE_TILE_ENTRIES = 8  # a tile costs each row a look-up, which this many entries repay

FEATURE = np.dtype(
    [
        ("index", "i4"),  # the feature's number in the table
        ("n_bins", "i4"),
        ("n_codes", "i4"),  # one more than n_bins if it has missing values
        ("absent_code", "i4"),  # of an entry that a sparse table does not store; -1 if it is dense
        ("categorical", "?"),
        ("storage", "u1"),  # of its column; a narrow one may lie in a wide tile
        ("column", "i4"),  # among the features of its storage
        ("cell", "i8"),  # its first cell in a histogram
        ("raw", "i4"),  # its bundle's first raw cell, within the tile
        ("place", "i4"),  # the place value of its digit in the bundle
        ("word", "i4"),  # a row's word holds the sum of (code * multiplier + addend) over its features
        ("multiplier", "u4"),
        ("addend", "u4"),
    ],
    align=True,
)
TILE = np.dtype(
    [
        ("storage", "i8"),
        ("first", "i8"),  # its features are features[first:stop]
        ("stop", "i8"),
        ("word", "i8"),  # its first word of a row; for a sparse tile, its number among those
        ("n_words", "i8"),
        ("n_bundles", "i8"),
        ("n_raw", "i8"),
        ("cell", "i8"),
        ("n_cells", "i8"),
        ("n_indicators", "i8"),  # a sparse tile's first features, whose two codes tell only whether a row has an entry
    ]
)


class BinLayout(NamedTuple):
    """Features in the order of their tiles. Sparse ones come last."""

    features: NDArray[Any]
    tiles: NDArray[Any]

    @property
    def set_words(self) -> int:
        """The 32-bit words that hold a set of any categorical feature's levels."""
        return -(-int(self.features["n_bins"][self.features["categorical"]].max(initial=0)) // 32)


def plan_layout(features: NDArray[Any], entries_per_row: float) -> BinLayout:
    """Group features into tiles, and fill in the fields of ``FEATURE`` that follow ``storage``.

    ``entries_per_row`` is the mean number of entries that a row has in the sparse features.
    """
    is_sparse = features["storage"] == SPARSE
    parts = [*_dense_tiles(features[~is_sparse]), *_sparse_tiles(features[is_sparse], entries_per_row)]
    placed = np.zeros(len(features), FEATURE)
    tiles = np.zeros(len(parts), TILE)
    first = word = cell = n_sparse = 0
    for number, (members, storage, n_words, n_bundles, n_raw) in enumerate(parts):
        stop = first + len(members)
        n_cells = members["n_bins"].sum()
        members["word"] += word
        placed[first:stop] = members
        first_word = n_sparse if storage == SPARSE else word
        tiles[number] = storage, first, stop, first_word, n_words, n_bundles, n_raw, cell, n_cells, 0
        first = stop
        word += n_words
        cell += n_cells
        n_sparse += storage == SPARSE
    placed["cell"] = _offsets(placed["n_bins"])
    for storage in (NARROW, WIDE, SPARSE):
        alike = placed["storage"] == storage
        placed["column"][alike] = np.arange(np.count_nonzero(alike))
    return BinLayout(placed, tiles)


_Tile = tuple[NDArray[Any], int, int, int, int]  # its features, storage, words a row, bundles and raw cells


def _offsets(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.asarray(np.cumsum(sizes, dtype=np.int64) - sizes)


_Bundle = list[tuple[int, int]]  # the (position, place) of features that share a number, highest digit first


def _bundles(n_codes: list[int]) -> Iterator[_Bundle]:
    """Begin each with the largest feature left, and add the largest that keep it within a byte."""
    unplaced = sorted(range(len(n_codes)), key=n_codes.__getitem__)
    while unplaced:
        bundle = [(unplaced.pop(), 1)]
        place = n_codes[bundle[0][0]]
        while fitting := bisect_right(unplaced, 256 // place, key=n_codes.__getitem__):
            bundle.append((unplaced.pop(fitting - 1), place))
            place *= n_codes[bundle[-1][0]]
        yield bundle[::-1]


def _dense_tiles(features: NDArray[Any]) -> Iterator[_Tile]:
    """Bundles of 16 bits come first. Bytes fill up the last tile of those, which may save a pass over the rows."""
    n_codes = features["n_codes"].tolist()
    bundles = list(_bundles(n_codes))
    sizes = [n_codes[bundle[0][0]] * bundle[0][1] for bundle in bundles]
    start = 0
    while start < len(bundles) and sizes[start] > 256:
        stop = start + 1
        while stop < min(len(bundles), start + TILE_BUNDLES) and sum(sizes[start : stop + 1]) <= _WIDE_TILE_CELLS:
            stop += 1
        yield _dense_tile(features, bundles[start:stop], WIDE, (1 + _offsets(np.array([*sizes[start:stop], 0]))))
        start = stop
    n_words = -(-(len(bundles) - start) // 4)
    n_tiles = -(-4 * n_words // TILE_BUNDLES)
    for tile in range(n_tiles):
        first = n_words * tile // n_tiles
        last = n_words * (tile + 1) // n_tiles
        raw = np.arange(4 * (last - first) + 1) * BYTE_STRIDE
        yield _dense_tile(features, bundles[start + 4 * first : start + 4 * last], NARROW, raw)


def _dense_tile(features: NDArray[Any], bundles: list[_Bundle], storage: int, raw: NDArray[np.int64]) -> _Tile:
    """``raw`` has each bundle's first raw cell, and then their end. A wide bundle is stored with that offset added."""
    number, position, place = np.array([(i, *digit) for i, bundle in enumerate(bundles) for digit in bundle]).T
    members = features[position]
    per_word = 4 if storage == NARROW else 2
    shift = 32 // per_word * (number % per_word)
    members["raw"] = raw[number]
    members["place"] = place
    members["word"] = number // per_word
    members["multiplier"] = place << shift
    members["addend"] = np.where((place == 1) & (storage == WIDE), raw[number] << shift, 0)
    return members, storage, -(-len(bundles) // per_word), len(bundles), raw[-1]


def _sparse_tiles(features: NDArray[Any], entries_per_row: float) -> Iterator[_Tile]:
    n_tiles = max(1, round(entries_per_row / _SPARSE_TILE_ENTRIES))
    tile = _offsets(features["n_codes"]) // max(_SPARSE_TILE_CELLS, -(-int(features["n_codes"].sum()) // n_tiles))
    for members in np.split(features, np.flatnonzero(np.diff(tile)) + 1) if len(features) else ():
        members["raw"] = _offsets(members["n_codes"])
        members["place"] = 1
        yield members, SPARSE, 0, 0, members["n_codes"].sum() + SPARE_CELLS
