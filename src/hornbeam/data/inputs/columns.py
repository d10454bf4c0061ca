"""One column of any NumPy type, as numbers that the reader knows or as levels."""

import datetime as dt
import decimal
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.inputs.long_integers import EXACT_INTEGERS, has_long_values
from hornbeam.data.reader import READABLE_TYPES
from hornbeam.data.schema import Categories
from hornbeam.data.text.labels import spelled, spelled_among_text

_FEATURE_TYPES = {"f": "float", "i": "int", "u": "int", "b": "i"}
_TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)


class InputColumn(NamedTuple):
    """Values in a form that ``Table`` allows, and their entries in the schema."""

    values: NDArray[Any]
    feature_type: str
    categories: Categories | None = None
    kind: str | None = None
    exact: Callable[[], list[Any]] | None = None
    """If the values are floats that may have rounded long integers: gives those integers, with None for missing."""

    def with_exact(self, exact: Callable[[], list[Any]]) -> "InputColumn":
        """For numbers that did not come as floats."""
        is_rounded = self.values.dtype.kind == "f" and self.kind is None and has_long_values(self.values)
        return self._replace(exact=exact) if is_rounded else self

    def as_exact_levels(self) -> "InputColumn":
        """Long integers as levels, which keep all their digits."""
        assert self.exact is not None
        integers = [None if value is None else int(value) for value in self.exact()]
        labels = sorted({value for value in integers if value is not None})
        position_of: dict[int | None, int] = {label: position for position, label in enumerate(labels)}
        positions = np.array([position_of.get(value, -1) for value in integers], position_type(len(labels)))
        if labels[0] < -(2**63) or labels[-1] >= (2**63 if labels[0] < 0 else 2**64):
            return from_text(positions, list(map(str, labels)), declared=True)
        return InputColumn(positions, "c", Categories(np.array(labels, np.int64 if labels[-1] < 2**63 else np.uint64)))


class DeclaredLevels(NamedTuple):
    """What a categorical column's declared labels become."""

    categories: Categories
    kind: str | None = None

    def column(self, positions: NDArray[Any]) -> InputColumn:
        return InputColumn(positions, "c", self.categories, self.kind)


def position_type(n_levels: int) -> np.dtype[Any]:
    """The narrowest signed integer that holds -1 and every position up to ``n_levels``."""
    return np.min_scalar_type(-n_levels - 1)


def recode(positions: NDArray[Any], new_positions: NDArray[Any]) -> NDArray[Any]:
    """Replace each position ``i`` by ``new_positions[i]``. Missing stays missing."""
    lookup = np.empty(len(new_positions) + 1, position_type(int(new_positions.max(initial=0))))
    lookup[:-1] = new_positions
    lookup[-1] = -1
    return lookup.take(positions)


def from_array(array: NDArray[Any]) -> InputColumn:
    """Convert a column. A matrix converts whole, unless it holds text or objects."""
    kind = array.dtype.kind
    if isinstance(array, np.ma.MaskedArray):
        return _from_masked(array)
    if kind in _FEATURE_TYPES:
        if array.dtype in READABLE_TYPES:
            return InputColumn(array, _FEATURE_TYPES[kind])
        column = InputColumn(_readable(array), _FEATURE_TYPES[kind])
        return column.with_exact(array.tolist) if kind == "u" else column
    if kind in "Mm":
        return InputColumn(_seconds(array), "float", None, "datetime" if kind == "M" else "duration")
    if kind in "OUST":
        return _from_objects(array.tolist())
    raise ValueError(f"values of type {array.dtype} are not numbers, times or text")


def from_text(positions: NDArray[Any], labels: Sequence[str], declared: bool = False) -> InputColumn:
    """Levels in the order of their distinct labels, so that the order of the rows does not matter."""
    order = np.array(sorted(range(len(labels)), key=labels.__getitem__), np.intp)
    return from_sorted_text(positions, order, np.array(labels, object)[order], declared)


def from_sorted_text(positions: NDArray[Any], order: NDArray[Any], labels: NDArray[Any], declared: bool) -> InputColumn:
    """``labels`` ascend, and ``order`` has the position that stands for each of them in the rows."""
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    return InputColumn(recode(positions, ranks), "c", Categories(labels, declared=declared))


def declared_levels(labels: NDArray[Any]) -> DeclaredLevels:
    """The levels that a column's type declares, in their declared order."""
    column = from_array(labels)
    if column.exact is not None:
        column = column.as_exact_levels()
    if column.categories is not None:
        values = column.categories.labels[column.values]
        distinct = len(column.categories.labels) == len(values)
    else:
        values = column.values.astype(np.float64 if column.values.dtype.kind == "f" else np.int64)
        distinct = len(np.unique(values)) == len(values)
    if not distinct:
        raise ValueError("two of its categories have the same label; merge or rename them")
    return DeclaredLevels(Categories(values), column.kind)


def _readable(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == np.bool_:
        return array.view(np.uint8)
    native = array.dtype.newbyteorder("=")
    if native in READABLE_TYPES:
        return array.astype(native)
    if native.kind == "f":
        return array.astype(np.float32 if native.itemsize < 4 else np.float64)
    if native.itemsize == 8 and array.max(initial=0) >= 2**63:
        return array.astype(np.float64)
    return array.astype(np.int32 if native.itemsize < 4 else np.int64)


def _from_masked(array: "np.ma.MaskedArray[Any, Any]") -> InputColumn:
    mask = np.ma.getmaskarray(array)
    values = np.asarray(array.data)
    if not mask.any():
        return from_array(values)
    if values.dtype.kind in "OUST":
        return from_array(np.where(mask, np.array(None), values))
    column = from_array(values)
    filled = column.values.astype(np.result_type(column.values.dtype, np.float32))
    filled[mask] = np.nan
    column = column._replace(values=filled)
    return column.with_exact(array.tolist) if values.dtype.kind in "iu" else column


def _seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """Whole seconds and their fraction are converted apart, so every unit rounds the same way."""
    unit = np.datetime_data(times.dtype)[0]
    if unit not in _TICKS_PER_SECOND:
        unit = "ns" if unit in ("ps", "fs", "as") else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    per_second = _TICKS_PER_SECOND.get(unit, 1)
    whole = ticks // per_second
    seconds: NDArray[np.float64] = (ticks - whole * per_second) / float(per_second) + whole
    seconds[np.isnat(times)] = np.nan
    return seconds


def _from_objects(objects: list[Any]) -> InputColumn:
    """Python objects are converted once for each distinct one."""
    try:
        seen = {value: position for position, value in enumerate(dict.fromkeys(objects))}
    except TypeError as error:
        raise ValueError(f"its values are not numbers, times or text ({error})") from None
    positions = np.fromiter(map(seen.__getitem__, objects), np.intp, len(objects))
    return from_distinct(positions, list(seen))


def from_distinct(positions: NDArray[Any], distinct: list[Any]) -> InputColumn:
    """A column given as positions in a list of distinct Python objects, with -1 for missing."""
    if set(map(type, distinct)) == {str}:
        return from_text(positions, distinct)
    present = np.array([not _is_null(value) for value in distinct], np.bool_)
    positions = recode(positions, np.where(present, present.cumsum() - 1, -1))
    scalars = [_scalar(value) for value, keep in zip(distinct, present, strict=True) if keep]
    kinds = {kind for kind, _ in scalars}
    if "text" in kinds and kinds <= {"text", "number"}:
        texts = [value if kind == "text" else spelled_among_text(value) for kind, value in scalars]
        labels, places = np.unique(np.array(texts, object), return_inverse=True)  # 1 and "1" are one level
        return from_text(recode(positions, places), labels.tolist())
    if len(kinds) > 1:
        raise ValueError(f"it mixes values of these kinds: {', '.join(sorted(kinds))}")
    if present.all() and positions.min(initial=0) >= 0 and (whole := _long_integers(distinct)) is not None:
        return InputColumn(whole[positions], "int")
    values = np.array([*(float(value) for _, value in scalars), np.nan])[positions]
    plain = [value for _, value in scalars]
    is_boolean = bool(plain) and all(isinstance(value, bool | np.bool_) for value in plain)
    column = InputColumn(values, "i" if is_boolean else "float", None, next(iter(kinds - {"number"}), None))
    if all(isinstance(value, numbers.Integral | decimal.Decimal) for value in plain):
        return column.with_exact(lambda: [plain[at] if at >= 0 else None for at in positions.tolist()])
    return column


def _long_integers(distinct: list[Any]) -> NDArray[np.int64] | None:
    """The values, if they are integers that int64 holds and float64 would round."""
    if all(isinstance(value, numbers.Integral) for value in distinct):
        largest = max((abs(int(value)) for value in distinct), default=0)
        return np.array(distinct, np.int64) if EXACT_INTEGERS < largest < 2**63 else None
    return None


def _is_null(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _scalar(value: Any) -> tuple[str, Any]:
    """The kind of a Python object, and its text or number."""
    if isinstance(value, str | bytes):
        return "text", value.decode() if isinstance(value, bytes) else value
    if isinstance(value, np.datetime64 | np.timedelta64):
        column = from_array(np.array([value]))
        return str(column.kind), column.values[0]
    if isinstance(value, _NUMBERS):
        return "number", value
    if isinstance(value, dt.datetime):
        aware = value if value.tzinfo else value.replace(tzinfo=dt.UTC)
        return "datetime", _elapsed(aware - _EPOCH)
    if isinstance(value, dt.date):
        return "datetime", _elapsed(value - _EPOCH.date())
    if isinstance(value, dt.timedelta):
        return "duration", _elapsed(value)
    if isinstance(value, dt.time):
        return "time of day", value.hour * 3600 + value.minute * 60 + value.second + value.microsecond / 10**6
    if type(value).__name__ == "Interval":
        return "text", _interval_label(value)
    raise ValueError(f"{value!r} ({type(value).__name__}) is not a number, a time or text")


def _elapsed(span: dt.timedelta) -> float:
    nanoseconds = span.microseconds * 1000 + getattr(span, "nanoseconds", 0)  # pandas adds the latter
    return span.days * 86400 + span.seconds + nanoseconds / 10**9


def _interval_label(interval: Any) -> str:
    left = spelled(interval.left)
    right = spelled(interval.right)
    return f"{'[' if interval.closed_left else '('}{left}, {right}{']' if interval.closed_right else ')'}"
