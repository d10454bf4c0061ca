"""Writes a list of objects with the same keys, such as a model's trees, in compiled code.

The values of a key are encoded for all objects at once, as one column. Each object's share of each column is then
copied to its place, after the bytes that all objects have in common there, such as the key itself.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper, kernel
from hornbeam.runtime.jit.intrinsics import unsigned

_COUNT_SIZE = 8


class Column(NamedTuple):
    """What differs between the objects at one place."""

    items: NDArray[np.uint8]
    """The bytes of all objects' items, end to end."""

    counts: NDArray[np.int64]
    """(objects,): how many items each has."""

    item_size: int = 1
    """In bytes. Items of 4 or 8 are numbers, which are written big-endian. With 0, only the count is written."""

    writes_counts: bool = True
    """Whether an object's items follow their count, as a big-endian int64."""


def interleave(n_objects: int, pieces: Iterable[bytes | Column]) -> memoryview:
    """The objects end to end. Each is made of all the pieces in order: bytes as they are, and its share of a column."""
    steps: list[tuple[bytes, Column]] = []
    shared = b""
    for piece in pieces:
        if isinstance(piece, Column):
            steps.append((shared, piece))
            shared = b""
        else:
            shared += piece
    steps.append((shared, Column(np.empty(0, np.uint8), np.zeros(n_objects, np.int64), writes_counts=False)))
    item_sizes = np.array([column.item_size for _, column in steps])
    sizes = item_sizes @ np.array([column.counts for _, column in steps])
    sizes += sum(len(before) + _COUNT_SIZE * column.writes_counts for before, column in steps)
    cursors = sizes.cumsum() - sizes
    out = np.empty(sizes.sum(), np.uint8)
    for before, column in steps:
        _write_column(np.frombuffer(before, np.uint8), *column, cursors, out)
    return out.data


@kernel
def _write_column(
    before: NDArray[np.uint8],
    items: NDArray[np.uint8],
    counts: NDArray[np.int64],
    item_size: int,
    writes_counts: bool,
    cursors: NDArray[np.int64],
    out: NDArray[np.uint8],
) -> None:
    """Append ``before`` and a share of a ``Column`` to each object. ``cursors`` follow their ends in ``out``."""
    start = 0
    for item in range(len(counts)):
        at = cursors[item]
        for i in range(len(before)):
            out[unsigned(at + i)] = before[i]
        at += len(before)
        if writes_counts:
            for i in range(_COUNT_SIZE):
                out[unsigned(at + i)] = counts[item] >> 8 * (_COUNT_SIZE - 1 - i)
            at += _COUNT_SIZE
        length = counts[item] * item_size
        copy_swapped(items[start : start + length], out[at : at + length], item_size)
        start += length
        cursors[item] = at + length


@helper
def copy_swapped(source: NDArray[np.uint8], target: NDArray[np.uint8], item_size: int) -> None:
    """Copy items with the bytes of each reversed, which turns little-endian numbers into big-endian ones and back."""
    if item_size == 4:  # nearly all of a file; LLVM makes vector shuffles of these shifts
        words = source.view(np.uint32)
        swapped = target.view(np.uint32)
        for i in range(len(words)):
            word = np.uint32(words[i] << 16 | words[i] >> 16)
            swapped[i] = np.uint32((word & 0x00FF00FF) << 8 | word >> 8 & 0x00FF00FF)
    elif item_size == 1:
        for i in range(len(source)):
            target[i] = source[i]
    else:
        for i in range(len(source)):
            target[i] = source[unsigned(i ^ (item_size - 1))]
