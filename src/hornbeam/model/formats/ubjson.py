"""Documents as Universal Binary JSON (ubjson.org), written the way XGBoost writes it.

General UBJSON libraries neither write XGBoost's counted, typed arrays nor read them into NumPy.
"""

import struct
from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.formats.document import (
    MAX_NESTING,
    DamagedModelError,
    ObjectsToRead,
    ObjectsToWrite,
    RaggedArray,
    require,
    split_runs,
)
from hornbeam.model.formats.ubjson_templates import Slot, find_slots

_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_SCALARS = {ord(marker): struct.Struct(">" + code) for marker, code in _CODES.items()}
_TYPES = {ord(marker): np.dtype(">" + code) for marker, code in _CODES.items()}
_MARKERS = {dtype: marker for marker, dtype in _TYPES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_INTEGER = struct.Struct(">cq")
_Bytes = bytes | memoryview


def encode(document: Any) -> bytes:
    parts: list[_Bytes] = []
    _write(document, parts)
    return b"".join(parts)


def _write(value: Any, parts: list[_Bytes]) -> None:
    if isinstance(value, int) and not isinstance(value, bool):
        parts.append(_INTEGER.pack(b"L", value))
    elif isinstance(value, np.ndarray):
        parts += _array_start(value), _INTEGER.pack(b"L", len(value)), _big_endian(value)
    elif isinstance(value, ObjectsToWrite):
        _write_objects(value, parts)
    elif isinstance(value, str):
        parts += b"S", _counted(value)
    elif isinstance(value, dict):
        parts.append(b"{")
        for key in sorted(value):
            parts.append(_counted(key))
            _write(value[key], parts)
        parts.append(b"}")
    elif isinstance(value, list):
        parts += b"[#", _INTEGER.pack(b"L", len(value))
        for item in value:
            _write(item, parts)
    elif value is None or isinstance(value, bool):
        parts.append(b"Z" if value is None else b"T" if value else b"F")
    else:
        parts += b"d", _SCALARS[ord("d")].pack(value)


def _write_objects(objects: ObjectsToWrite, parts: list[_Bytes]) -> None:
    """As a list of dicts is written, but an array's bytes are swapped for all objects at once."""
    chunks: list[Iterable[_Bytes]] = []
    shared = b"{"  # what all objects have in common since the last chunk
    for key, member in sorted(objects.members.items()):
        shared += _counted(key)
        if not isinstance(member, RaggedArray):  # an item that many objects share is encoded once
            encoded = {
                identity: shared + encode(item) for identity, item in {id(each): each for each in member}.items()
            }
            chunks.append([encoded[id(item)] for item in member])
        elif len(member.values):
            start = shared + _array_start(member.values)
            lengths = member.lengths.tolist()
            heads = {length: start + _INTEGER.pack(b"L", length) for length in set(lengths)}
            chunks.append(map(heads.__getitem__, lengths))
            chunks.append(split_runs(_big_endian(member.values), member.lengths * member.values.itemsize))
        else:
            shared += _array_start(member.values) + _INTEGER.pack(b"L", 0)
            continue
        shared = b""
    parts += b"[#", _INTEGER.pack(b"L", objects.size)
    parts += chain.from_iterable(zip(*chunks, [shared + b"}"] * objects.size, strict=True))


def _array_start(array: NDArray[Any]) -> bytes:
    return b"[$%c#" % _MARKERS[array.dtype.newbyteorder(">")]


def _big_endian(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder(">")).view(np.uint8).data


def _counted(text: str) -> bytes:
    encoded = text.encode()
    return _INTEGER.pack(b"L", len(encoded)) + encoded


def decode(data: bytes) -> Any:
    """A document. If its "trees" all have the same keys, they come as ``ObjectsToRead``."""
    decoder = _Decoder(data)
    try:
        document = decoder.value(())
    except (IndexError, struct.error):
        raise DamagedModelError("its UBJSON is cut short") from None
    except UnicodeDecodeError:
        raise DamagedModelError(f"a string before byte {decoder.at} is not UTF-8") from None
    require(decoder.at == len(data), f"its UBJSON ends at byte {decoder.at}, but more follows")
    return document


class _Decoder:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0
        self._slots: list[Slot] | None = None

    def value(self, path: tuple[str, ...]) -> Any:
        start = self.at
        marker = self.data[self.at]
        self.at += 1
        value: Any
        if scalar := _SCALARS.get(marker):
            (value,) = scalar.unpack_from(self.data, self.at)
            self.at += scalar.size
        elif marker == ord("S"):
            value = self._string()
        elif marker in _CONSTANTS:
            value = _CONSTANTS[marker]
        elif marker == ord("[") and self._skip(b"$"):
            value = self._typed_array()
        elif marker in b"[{":
            require(len(path) < MAX_NESTING, f"it is nested more than {MAX_NESTING} deep")
            return self._list(path) if marker == ord("[") else self._object(path)
        else:
            raise DamagedModelError(f"byte {start} of its UBJSON begins no value")
        if self._slots is not None:
            self._slots.append(Slot(path, start, self.at, value))
        return value

    def _skip(self, marker: bytes) -> bool:
        found = self.data.startswith(marker, self.at)
        self.at += found
        return found

    def _length(self, item_size: int = 1) -> int:
        """A declared length, which the rest of the data must be able to hold."""
        start = self.at
        marker = self.data[self.at]
        if marker not in b"iUIlL":
            raise DamagedModelError(f"byte {start} of its UBJSON should begin a length")
        length: int = _SCALARS[marker].unpack_from(self.data, start + 1)[0]
        self.at += 1 + _SCALARS[marker].size
        if not 0 <= length * item_size <= len(self.data) - self.at:
            raise DamagedModelError(f"its UBJSON is cut short, or the length {length} at byte {start} is wrong")
        return length

    def _string(self) -> str:
        length = self._length()
        self.at += length
        return self.data[self.at - length : self.at].decode()

    def _typed_array(self) -> Any:
        marker = self.data[self.at]
        self.at += 1
        require(marker in _TYPES and self._skip(b"#"), f"byte {self.at} of its UBJSON should begin an array of numbers")
        length = self._length(_TYPES[marker].itemsize)
        array = np.frombuffer(self.data, _TYPES[marker], length, self.at)
        self.at += array.nbytes
        return array

    def _object(self, path: tuple[str, ...]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        while not self._skip(b"}"):
            key = self._string()
            members[key] = self.value((*path, key))
        return members

    def _list(self, path: tuple[str, ...]) -> list[Any] | ObjectsToRead:
        inner = (*path, "")
        if not self._skip(b"#"):
            items = []
            while not self._skip(b"]"):
                items.append(self.value(inner))
            return items
        length = self._length()
        if length and path[-1:] == ("trees",) and path.count("trees") == 1:
            start = self.at
            if records := self._records(length, inner):
                return records
            self.at = start
        return [self.value(inner) for _ in range(length)]

    def _records(self, size: int, path: tuple[str, ...]) -> ObjectsToRead | None:
        """Read trees that all have the first one's template, many times faster than one by one."""
        start = self.at
        slots = self._slots = []
        first = self.value(path)
        self._slots = None
        if not isinstance(first, dict):
            return None
        arrays = {key: value for key, value in first.items() if key not in ("id", "tree_param")}
        if not all(isinstance(value, np.ndarray) for value in arrays.values()):
            return None
        found = find_slots(self.data, slots, start, self.at, size)
        if found is None:
            return None
        self.at = found.end
        places = {slot.path[len(path) :]: i for i, slot in enumerate(slots)}

        def column(key: str) -> RaggedArray:
            if key not in arrays:
                return RaggedArray(np.empty(0), np.zeros(size, np.int64))
            contents = found.contents(places[key,])
            return RaggedArray(contents.values.view(arrays[key].dtype), contents.lengths // arrays[key].itemsize)

        def nested(outer: str, key: str) -> list[Any]:
            if (outer, key) not in places:
                return [None] * size
            contents = found.contents(places[outer, key])
            text = contents.values.tobytes().decode("ascii", "replace")
            return split_runs(text, contents.lengths)

        return ObjectsToRead(size, column, nested)
