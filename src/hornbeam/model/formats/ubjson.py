"""Documents as Universal Binary JSON (ubjson.org), written the way XGBoost writes it.

General UBJSON libraries neither write XGBoost's counted, typed arrays nor read them into NumPy.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.formats.document import (
    MAX_NESTING,
    Counts,
    DamagedModelError,
    Encoded,
    ObjectsToRead,
    ObjectsToWrite,
    RaggedArray,
    require,
    split_runs,
)
from hornbeam.model.formats.interleaving import Column, interleave
from hornbeam.model.formats.ubjson_templates import Slot, find_slots

_CODES = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_SCALARS = {ord(marker): struct.Struct(">" + code) for marker, code in _CODES.items()}
_LENGTHS = {marker: _SCALARS[marker] for marker in b"iUIlL"}
_TYPES = {ord(marker): np.dtype(">" + code) for marker, code in _CODES.items()}
_MARKERS = {dtype: marker for marker, dtype in _TYPES.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_INTEGER = struct.Struct(">cq")
_INTEGER_RECORD = np.dtype([("marker", "S1"), ("value", ">i8")])
_Bytes = bytes | memoryview


def encode(document: Any) -> bytes:
    return b"".join(encode_in_parts(document))


def encode_in_parts(document: Any) -> list[_Bytes]:
    parts: list[_Bytes] = []
    _write(document, parts)
    return parts


def _write(value: Any, parts: list[_Bytes]) -> None:
    if isinstance(value, int) and not isinstance(value, bool):
        parts.append(_INTEGER.pack(b"L", value))
    elif isinstance(value, np.ndarray):
        parts += _array_start(value), _INTEGER.pack(b"L", len(value)), _big_endian(value)
    elif isinstance(value, ObjectsToWrite):
        parts += b"[#", _INTEGER.pack(b"L", value.size), interleave(value.size, _pieces(value.members))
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
        if set(map(type, value)) == {int}:  # there are two such lists with an item for each tree
            records = np.empty(len(value), _INTEGER_RECORD)
            records["marker"] = b"L"
            records["value"] = value
            parts.append(records.tobytes())
        else:  # an item that recurs, such as the labels of a numeric feature, is encoded once
            encoded = {identity: encode(item) for identity, item in {id(each): each for each in value}.items()}
            parts += [encoded[id(item)] for item in value]
    elif isinstance(value, Encoded):
        parts += value.parts
    elif value is None or isinstance(value, bool):
        parts.append(b"Z" if value is None else b"T" if value else b"F")
    else:
        parts += b"d", _SCALARS[ord("d")].pack(value)


def _pieces(member: Any) -> Iterator[bytes | Column]:
    """A member of ``ObjectsToWrite``, for ``interleave``."""
    if isinstance(member, RaggedArray):
        yield _array_start(member.values) + b"L"
        items = np.ascontiguousarray(member.values).view(np.uint8)
        yield Column(items, member.lengths, member.values.itemsize) if len(items) else bytes(8)
    elif isinstance(member, dict):
        yield b"{"
        for key in sorted(member):
            yield _counted(key)
            yield from _pieces(member[key])
        yield b"}"
    elif isinstance(member, Counts):
        texts = list(map(str, member.values.tolist()))
        yield b"SL"
        yield Column(np.frombuffer("".join(texts).encode(), np.uint8), np.fromiter(map(len, texts), np.int64))
    elif isinstance(member, np.ndarray):
        yield b"L"
        yield Column(np.empty(0, np.uint8), member, item_size=0)
    else:
        yield encode(member)


def _array_start(array: NDArray[Any]) -> bytes:
    return b"[$%c#" % _MARKERS[array.dtype.newbyteorder(">")]


def _big_endian(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array, array.dtype.newbyteorder(">")).view(np.uint8).data


def _counted(text: str) -> bytes:
    encoded = text.encode()
    return _INTEGER.pack(b"L", len(encoded)) + encoded


def decode(data: bytes | bytearray) -> Any:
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
    def __init__(self, data: bytes | bytearray) -> None:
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
            if len(path) >= MAX_NESTING:
                raise DamagedModelError(f"it is nested more than {MAX_NESTING} deep")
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
        if (scalar := _LENGTHS.get(self.data[start])) is None:
            raise DamagedModelError(f"byte {start} of its UBJSON should begin a length")
        length: int = scalar.unpack_from(self.data, start + 1)[0]
        at = self.at = start + 1 + scalar.size
        if not 0 <= length * item_size <= len(self.data) - at:
            raise DamagedModelError(f"its UBJSON is cut short, or the length {length} at byte {start} is wrong")
        return length

    def _string(self) -> str:
        length = self._length()
        self.at += length
        return self.data[self.at - length : self.at].decode()

    def _typed_array(self) -> Any:
        marker = self.data[self.at]
        self.at += 1
        if marker not in _TYPES or not self._skip(b"#"):
            raise DamagedModelError(f"byte {self.at} of its UBJSON should begin an array of numbers")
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
        return self._integers(length) or self._items(length, inner)

    def _items(self, length: int, path: tuple[str, ...]) -> list[Any]:
        """An item with the same bytes as the one before is shared. Most features of a wide model have no labels."""
        items: list[Any] = []
        previous = b""
        for _ in range(length):
            start = self.at
            if previous and self._slots is None and self.data.startswith(previous, start):
                items.append(items[-1])
                self.at += len(previous)
            else:
                items.append(self.value(path))
                previous = bytes(self.data[start : self.at])
        return items

    def _integers(self, length: int) -> list[int]:
        """A list's items if all are int64, as Hornbeam writes them, and otherwise none."""
        end = self.at + length * _INTEGER.size
        if self._slots is not None or end > len(self.data) or not self.data.startswith(b"L", self.at):
            return []
        if self.data[self.at : end : _INTEGER.size] != b"L" * length:
            return []
        items: list[int] = np.frombuffer(self.data, _INTEGER_RECORD, length, self.at)["value"].tolist()
        self.at = end
        return items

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
            return found.contents(places[key,], arrays[key].dtype.newbyteorder("="))

        def nested(outer: str, key: str) -> list[Any]:
            if (outer, key) not in places:
                return [None] * size
            contents = found.contents(places[outer, key], np.dtype(np.uint8))
            text = contents.values.tobytes().decode("ascii", "replace")
            first = text[: contents.lengths[0]]
            if text == first * size and (contents.lengths == len(first)).all():
                return [first] * size
            return split_runs(text, contents.lengths)

        return ObjectsToRead(size, column, nested)
