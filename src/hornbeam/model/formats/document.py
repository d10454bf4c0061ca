"""The form between a model and its bytes, and checked ways to read it.

A document is made of dicts, lists, strings, numbers and one-dimensional arrays. Nothing in one
that was read from a file is trusted until it has passed through a function of this module.
"""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Document = dict[str, Any]
_Kind = TypeVar("_Kind")

MAX_NESTING = 32
_DROPPED_BITS = np.uint64(2**29 - 1)  # of a float64's fraction, which float32 lacks
_HALFWAY = np.uint64(2**28)


class DamagedModelError(ValueError):
    """The bytes begin like a model but do not hold a sound one."""

    def __str__(self) -> str:
        return f"the model is damaged: {super().__str__()}"


def require(holds: bool | np.bool_, problem: str) -> None:
    if not holds:
        raise DamagedModelError(problem)


def member(parent: Document, key: str, kind: type[_Kind], default: _Kind | None = None) -> _Kind:
    """A member of a given type. Without a default it must be there."""
    value = parent.get(key, default)
    if not isinstance(value, kind):
        require(value is not None, f"{key} is missing")
        raise DamagedModelError(f"{key} should be of type {kind.__name__}, not {type(value).__name__}")
    return value


def list_of(parent: Document, key: str, kind: type[_Kind]) -> list[_Kind]:
    """A list whose items all have one type, or an empty one if it is absent."""
    items = member(parent, key, list, [])
    require(set(map(type, items)) <= {kind}, f"every item of {key} should be of type {kind.__name__}")
    return items


def by_feature(parent: Document, key: str, kind: type, n_features: int) -> dict[int, Any]:
    """An object whose keys are the numbers of features, and whose values all have one type."""
    items = member(parent, key, dict)
    return {parse_count(j, f"a feature in {key}", n_features - 1): member(items, j, kind) for j in items}


def count(parent: Document, key: str, limit: int, default: str | None = None) -> int:
    """A whole number that XGBoost keeps as a string."""
    return parse_count(member(parent, key, str, default), key, limit)


def parse_count(text: Any, name: str, limit: int) -> int:
    if not (isinstance(text, str) and text.isdecimal() and len(text) < 20 and int(text) <= limit):
        raise DamagedModelError(f"{name} should be a whole number from 0 to {limit:,}, not {text!r:.40}")
    return int(text)


def integers(parent: Document, key: str) -> NDArray[np.int64]:
    """An array of integers, or an empty one if it is absent. Those past 2**63 wrap around."""
    items = parent.get(key)
    if isinstance(items, np.ndarray) and items.dtype.kind in "iu":
        return items.astype(np.int64)
    items = list_of(parent, key, int)
    try:
        return np.array(items, np.int64)
    except OverflowError:
        return np.array([item % 2**64 for item in items], np.uint64).view(np.int64)


def numbers(parent: Document, key: str) -> NDArray[np.float64]:
    """An array of numbers, or an empty one if it is absent."""
    return RaggedArray.of([parent.get(key, [])], key).values.astype(np.float64)


def to_float32(values: NDArray[Any]) -> NDArray[np.float32]:
    """Round quietly: a value too large becomes infinite. An array of float32 is not copied."""
    if values.dtype == np.float32:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float32)


def parsed_to_float32(values: NDArray[Any]) -> NDArray[np.float32]:
    """Round a line of numbers that were parsed as float64 to the float32 that is nearest to their text.

    Text such as 7.038531e-26 parses to a float64 exactly halfway between two float32 numbers, which a cast would
    round to the even one. The float64's shortest text shows on which side the number lay.
    """
    rounded = to_float32(values)
    if values.dtype == np.float64:
        for i in np.flatnonzero(values.view(np.uint64) & _DROPPED_BITS == _HALFWAY).tolist():
            value = float(values[i])
            if math.isfinite(value) and (side := Decimal(repr(value)).compare(Decimal(value))):
                rounded[i] = to_float32(np.nextafter(values[i], float(side) * math.inf))
    return rounded


def plain(value: Any, depth: int = 0) -> Any:
    """A copy of part of a document, with lists for arrays."""
    require(depth <= MAX_NESTING, f"it is nested more than {MAX_NESTING} deep")
    if isinstance(value, dict):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item, depth + 1) for item in value]
    require(not isinstance(value, ObjectsToRead), "it has trees in the wrong place")
    return value.tolist() if isinstance(value, np.ndarray) else value


def starts_of(lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Where each run begins when runs of these lengths lie end to end, and then where the last ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(dtype=np.int64, out=starts[1:])
    return starts


def runs(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> Any:
    """``range(start, start + length)`` for each pair, end to end."""
    ends = starts_of(lengths)
    return np.arange(ends[-1], dtype=np.int64) + (starts - ends[:-1]).repeat(lengths)


def split_runs(items: Any, lengths: NDArray[Any]) -> list[Any]:
    """The slices of a sequence in which runs of these lengths lie end to end."""
    return [items[start:end] for start, end in pairwise(starts_of(lengths).tolist())]


@dataclass(frozen=True)
class RaggedArray:
    """Arrays of different lengths, one from each of many objects, laid end to end."""

    values: NDArray[Any]
    lengths: NDArray[np.int64]

    @staticmethod
    def of(arrays: list[Any], name: str) -> "RaggedArray":
        require(set(map(type, arrays)) <= {list, np.ndarray}, f"{name} should be an array")
        lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
        values = array("d")  # it reads a list several times faster than NumPy does
        try:
            for items in arrays:
                values.fromlist(items if isinstance(items, list) else items.tolist())
        except (TypeError, OverflowError):
            raise DamagedModelError(f"{name} should hold only numbers") from None
        return RaggedArray(np.frombuffer(values), lengths)

    def split(self) -> list[NDArray[Any]]:
        return split_runs(self.values, self.lengths)


@dataclass(frozen=True)
class Encoded:
    """A part of a document that is already in the file's encoding."""

    parts: list[bytes | memoryview]


@dataclass(frozen=True)
class Counts:
    """A whole number from each of many objects, which XGBoost keeps as a string."""

    values: NDArray[np.int64]


@dataclass(frozen=True)
class ObjectsToWrite:
    """A list of objects with the same keys, such as a file's trees."""

    size: int
    members: Document
    """Under each key, the values of all objects: a ``RaggedArray``, an array with an int64 for each, or ``Counts``.

    A string is the same for all of them, and a dict holds further keys.
    """


@dataclass(frozen=True)
class ObjectsToRead:
    """A list of objects with the same keys. It is read a key at a time, so that a check covers all of them at once."""

    size: int
    column: Callable[[str], RaggedArray]
    """The arrays under a key, which the caller may change. An object that lacks the key has an empty one."""

    nested: Callable[[str, str], list[Any]]
    """The values under a key within a key, with None where there is none."""

    @staticmethod
    def of(objects: list[Document]) -> "ObjectsToRead":
        return ObjectsToRead(
            len(objects),
            lambda key: RaggedArray.of([item.get(key, []) for item in objects], key),
            lambda outer, key: [member(item, outer, dict).get(key) for item in objects],
        )
