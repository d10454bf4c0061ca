"""Reads a UBJSON list of like objects in compiled code.

The objects of such a list differ only in their slots: numbers, strings and typed arrays. The bytes
between the slots, which are keys and markers, are the frame that they share.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.formats.document import Column
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.jit.intrinsics import unsigned

_NUMBER, _NOTHING = 0, -1  # in place of an item size: a marked number follows, or the next object
_NUMBER_SIZES = np.zeros(256, np.int64)
_NUMBER_SIZES[list(b"iUIlLdD")] = 1, 1, 2, 4, 8, 4, 8


@dataclass(frozen=True)
class Slot:
    """A value of the first object, and the bytes that it takes from its marker on."""

    path: tuple[str, ...]
    start: int
    end: int
    value: Any


@dataclass(frozen=True)
class Found:
    """Where the objects' slots lie."""

    data: NDArray[np.uint8]
    spans: NDArray[np.int64]
    """(slots, objects, 2): the start and the length in bytes of a string's or an array's contents."""

    end: int

    def contents(self, slot: int) -> Column:
        """One slot's bytes from every object."""
        lengths = self.spans[slot, :, 1]
        joined = np.empty(lengths.sum(), np.uint8)
        _gather(self.data, self.spans[slot], joined)
        return Column(joined, lengths)


def follow_frame(data: bytes, slots: list[Slot], start: int, end: int, n_objects: int) -> Found | None:
    """Find the slots of all objects, given those of the first, or return None if a frame differs."""
    if len(slots) * n_objects > len(data):  # a slot takes a byte at least
        return None
    pieces = []
    at = start
    for slot in slots:
        if isinstance(slot.value, np.ndarray):
            pieces.append((at, slot.start + len("[$d#"), slot.value.itemsize))
        else:
            pieces.append((at, slot.start + len("S"), 1) if isinstance(slot.value, str) else (at, slot.start, _NUMBER))
        at = slot.end
    pieces.append((at, end, _NOTHING))
    array = np.frombuffer(data, np.uint8)
    spans = np.zeros((len(slots), n_objects, 2), np.int64)
    end = _follow(array, np.array(pieces, np.int64), spans)
    return Found(array, spans, end) if end >= 0 else None


@kernel
def _follow(data: NDArray[np.uint8], pieces: NDArray[np.int64], spans: NDArray[np.int64]) -> int:
    """Fill ``spans`` and return the last object's end, or -1. A piece is (start, end, item size)."""
    at = int(pieces[0, 0])
    for item in range(spans.shape[1]):
        for piece in range(len(pieces)):
            start = pieces[piece, 0]
            length = pieces[piece, 1] - pieces[piece, 0]
            item_size = pieces[piece, 2]
            if at + length + (9 if item_size > 0 else 1) > len(data):
                return -1
            differences = 0
            for i in range(length):
                differences |= data[unsigned(at + i)] ^ data[unsigned(start + i)]
            at += length
            if differences or (item_size == _NUMBER and not _NUMBER_SIZES[data[at]]):
                return -1
            if item_size == _NUMBER:
                at += 1 + _NUMBER_SIZES[data[at]]
            elif item_size > 0:
                count = np.int64(0)
                for i in range(1, 9):
                    count = count << 8 | np.int64(data[at + i])
                if data[at] != ord("L") or not 0 <= count <= (len(data) - at - 9) // item_size:
                    return -1
                spans[piece, item, 0], spans[piece, item, 1] = at + 9, count * item_size
                at += 9 + count * item_size
    return at


@kernel
def _gather(data: NDArray[np.uint8], spans: NDArray[np.int64], joined: NDArray[np.uint8]) -> None:
    at = 0
    for item in range(len(spans)):
        start = spans[item, 0]
        length = spans[item, 1]
        for i in range(length):
            joined[unsigned(at + i)] = data[unsigned(start + i)]
        at += length
