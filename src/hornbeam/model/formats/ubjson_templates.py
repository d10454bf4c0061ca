"""Reads a UBJSON list of objects with the same keys, such as a model's trees, in compiled code.

Such objects differ only in their values: numbers, strings and typed arrays, whose places are called slots here. The
bytes between the slots are keys and type markers. The first object's serve as a template, which all others must match.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.formats.document import RaggedArray
from hornbeam.model.formats.interleaving import copy_swapped
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.jit.intrinsics import prefetch_far, unsigned

# A part of the template gives the size of the items in the slot after it, or one of these.
_NUMBER = 0  # a single number follows, with its type marker
_NOTHING = -1  # the object ends
_FETCHED_AHEAD = 4096  # bytes
_CACHE_LINE = 64
_NUMBER_SIZES = np.zeros(256, np.int64)
_NUMBER_SIZES[list(b"iUIlLdD")] = 1, 1, 2, 4, 8, 4, 8


class Slot(NamedTuple):
    """A value of the first object, and the bytes that it takes from its marker on."""

    path: tuple[str, ...]
    start: int
    end: int
    value: Any


@dataclass(frozen=True)
class SlotSpans:
    """Where the objects' slots lie."""

    data: NDArray[np.uint8]
    spans: NDArray[np.int64]
    """(slots, objects, 2): the start and the length in bytes of a string's or an array's contents."""

    end: int

    def contents(self, slot: int, dtype: np.dtype[Any]) -> RaggedArray:
        """One slot's items from every object, in the machine's byte order."""
        lengths = self.spans[slot, :, 1] // dtype.itemsize
        joined = np.empty(lengths.sum(), dtype)
        if len(joined):
            _gather(self.data, self.spans[slot], dtype.itemsize, joined.view(np.uint8))
        return RaggedArray(joined, lengths)


def find_slots(data: bytes | bytearray, slots: list[Slot], start: int, end: int, n_objects: int) -> SlotSpans | None:
    """Find the slots of all objects, given those of the first, or return None if one does not fit the template."""
    if len(slots) * n_objects > len(data):  # a slot takes a byte at least
        return None
    template = []
    at = start
    for slot in slots:
        if isinstance(slot.value, np.ndarray):
            template.append((at, slot.start + len("[$d#"), slot.value.itemsize))
        else:
            template.append(
                (at, slot.start + len("S"), 1) if isinstance(slot.value, str) else (at, slot.start, _NUMBER)
            )
        at = slot.end
    template.append((at, end, _NOTHING))
    array = np.frombuffer(data, np.uint8)
    spans = np.zeros((len(slots), n_objects, 2), np.int64)
    end = _match_template(array, np.array(template, np.int64), spans)
    return SlotSpans(array, spans, end) if end >= 0 else None


@kernel
def _match_template(data: NDArray[np.uint8], template: NDArray[np.int64], spans: NDArray[np.int64]) -> int:
    """Check each object against the first, and return where the last one ends, or -1 if one differs or is cut short.

    data : (bytes,) the whole file.
    template : (slots + 1, 3) the start and the end of the first object's bytes before each slot and after the last,
        and the size of that slot's items.
    spans : (slots, objects, 2), written: the start and the length in bytes of each string's or array's contents.
    """
    at = int(template[0, 0])
    fetched = at
    for item in range(spans.shape[1]):
        for part in range(len(template)):
            # Each length tells where the next is, so without this every slot would wait for main memory in turn.
            while fetched < min(at + _FETCHED_AHEAD, len(data)):
                prefetch_far(data, fetched)
                fetched += _CACHE_LINE
            start = template[part, 0]
            length = template[part, 1] - template[part, 0]
            item_size = template[part, 2]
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
                spans[part, item, 0] = at + 9  # a length takes 9 bytes: the marker L, and an int64
                spans[part, item, 1] = count * item_size
                at += 9 + count * item_size
    return at


@kernel
def _gather(data: NDArray[np.uint8], spans: NDArray[np.int64], item_size: int, joined: NDArray[np.uint8]) -> None:
    """Write the (objects, 2) spans of ``data``, each a start and a length, end to end into ``joined``."""
    at = 0
    for item in range(len(spans)):
        start = spans[item, 0]
        length = spans[item, 1]
        copy_swapped(data[start : start + length], joined[at : at + length], item_size)
        at += length
