"""Where each feature's bins lie, in the rows and in a histogram.

A row's *code* in a feature is its bin, or the number of bins if it is missing. Features are
grouped into *tiles*, each small enough that its histogram stays in cache while rows stream by:

- ``NARROW``: up to 16 bytes a row. Features with few codes share a byte, as the digits of a
  mixed-radix number, so that one addition serves them all.
- ``WIDE``: 16 bits a feature, for more than 256 codes.
- ``SPARSE``: only the stored entries of columns that are mostly absent.

Rows are added to a tile's *raw* cells, one per value of a byte or code. These are then folded
into the histogram proper, which has one *cell* per bin. Features that cannot split are left out.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NARROW, WIDE, SPARSE = range(3)
MAX_CODES = 65_535
BYTE_STRIDE = 264  # raw cells per byte: at exactly 256, the bytes' commonest cells would share a cache set
_TILE_WORDS = 4  # 16 bytes of 256 cells fill a 32 KiB cache
_WIDE_TILE_CELLS = 6144
_SPARSE_TILE_CELLS = 32_768
_SPARSE_TILE_ENTRIES = 8  # a tile costs each row a look-up, which this many entries repay

FEATURE = np.dtype(
    [
        ("index", "i4"),  # in the table
        ("n_bins", "i4"),
        ("n_codes", "i4"),
        ("absent_code", "i4"),  # of an entry that a sparse table does not store; -1 if it is dense
        ("categorical", "?"),
        ("storage", "u1"),
        ("column", "i4"),  # among the features of its storage
        ("cell", "i8"),
        ("raw", "i4"),  # within its tile
        ("place", "i4"),  # raw cells per code
        ("word", "i4"),  # a row's word holds the sum of (code * multiplier + addend) over its features
        ("multiplier", "u4"),
        ("addend", "u4"),
    ],
    align=True,
)
TILE = np.dtype(
    [
        ("storage", "i8"),
        ("first", "i8"),  # its features are first to stop
        ("stop", "i8"),
        ("word", "i8"),  # its first word of a row; for a sparse tile, its number among those
        ("n_words", "i8"),
        ("n_raw", "i8"),
        ("cell", "i8"),
        ("n_cells", "i8"),
    ]
)


class Layout(NamedTuple):
    """Features in the order of their tiles. Sparse ones come last."""

    features: NDArray[Any]
    tiles: NDArray[Any]


def plan_layout(features: NDArray[Any], entries_per_row: float) -> Layout:
    """Place features that have their fields up to ``storage``. The average is of the sparse ones."""
    narrow, wide, sparse = (features[features["storage"] == kind] for kind in (NARROW, WIDE, SPARSE))
    parts = [*_narrow_tiles(narrow), *_wide_tiles(wide), *_sparse_tiles(sparse, entries_per_row)]
    placed, tiles = np.zeros(len(features), FEATURE), np.zeros(len(parts), TILE)
    first = word = cell = n_sparse = 0
    for number, (members, n_words, n_raw) in enumerate(parts):
        storage, stop, n_cells = members["storage"][0], first + len(members), members["n_bins"].sum()
        members["word"] += word
        placed[first:stop] = members
        tiles[number] = storage, first, stop, n_sparse if storage == SPARSE else word, n_words, n_raw, cell, n_cells
        first, word, cell, n_sparse = stop, word + n_words, cell + n_cells, n_sparse + (storage == SPARSE)
    placed["cell"] = _offsets(placed["n_bins"])
    placed["column"] = np.concatenate([np.arange(len(kind)) for kind in (narrow, wide, sparse)])
    return Layout(placed, tiles)


_Tile = tuple[NDArray[Any], int, int]  # its features, words a row and raw cells


def _offsets(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.asarray(np.cumsum(sizes, dtype=np.int64) - sizes)


def _bundles(n_codes: list[int]) -> Iterator[list[tuple[int, int]]]:
    """Fill bytes with the largest features that fit: (position, place) each, highest digit first."""
    waiting = sorted(range(len(n_codes)), key=n_codes.__getitem__)
    while waiting:
        bundle, place = [], 1
        while fitting := bisect_right(waiting, 256 // place, key=n_codes.__getitem__):
            position = waiting.pop(fitting - 1)
            bundle.append((position, place))
            place *= n_codes[position]
        yield bundle[::-1]


def _narrow_tiles(features: NDArray[Any]) -> Iterator[_Tile]:
    bundles = list(_bundles(features["n_codes"].tolist()))
    n_words = -(-len(bundles) // 4)
    n_tiles = -(-n_words // _TILE_WORDS)
    for tile in range(n_tiles):
        start, stop = n_words * tile // n_tiles, n_words * (tile + 1) // n_tiles
        digits = [(byte, *digit) for byte, bundle in enumerate(bundles[4 * start : 4 * stop]) for digit in bundle]
        byte, position, place = np.array(digits).T
        members = features[position]
        members["raw"], members["place"] = byte * BYTE_STRIDE, place
        members["word"], members["multiplier"] = byte // 4, place << 8 * (byte % 4)
        yield members, stop - start, 4 * (stop - start) * BYTE_STRIDE


def _runs(features: NDArray[Any], n_raw: int) -> Iterator[NDArray[Any]]:
    """Runs of features with about ``n_raw`` codes in all. Raw cell 0 of each takes what is not wanted."""
    sizes = features["n_codes"]
    alone = sizes > n_raw
    ends = (np.diff(_offsets(sizes) // n_raw) > 0) | alone[1:]
    for members in np.split(features, np.flatnonzero(ends) + 1) if len(features) else ():
        members["raw"], members["place"] = 1 + _offsets(members["n_codes"]), 1
        yield members


def _wide_tiles(features: NDArray[Any]) -> Iterator[_Tile]:
    for members in _runs(features, _WIDE_TILE_CELLS):
        half = np.arange(len(members))
        members["word"], members["multiplier"] = half // 2, 1 << 16 * (half % 2)
        members["addend"] = members["raw"] * members["multiplier"]
        yield members, -(-len(members) // 2), 1 + members["n_codes"].sum()


def _sparse_tiles(features: NDArray[Any], entries_per_row: float) -> Iterator[_Tile]:
    n_tiles = max(1, round(entries_per_row / _SPARSE_TILE_ENTRIES))
    for members in _runs(features, max(_SPARSE_TILE_CELLS, -(-int(features["n_codes"].sum()) // n_tiles))):
        yield members, 0, 1 + members["n_codes"].sum()
