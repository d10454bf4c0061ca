"""Finds the columns that say whose a row is and when it happened: ids, and the time axis."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.splitting.scanning import whole_columns
from hornbeam.data.text.identifiers import is_named_like_identifier

_FEWEST_ROWS = 30  # with fewer, scores and intervals are too rough to tell new rows from others
_FEWEST_VALUES = 3
_MOST_IDS = 3  # testing each one takes a few more trainings
_DISTINCT_SHARE = 0.9  # of the rows; an id with as many values is a row number, not a group

# These are matched against names in the form of `_words`.
_TIME_AS_A_NUMBER = re.compile(r"\b((?<!\bto )date|datetime|timestamp|unix ?time)\b")  # but not "sales to date"
_MAYBE_A_TIME = re.compile(r"\b(time|ts|dt|epoch|day|month|period|created|at$)\b")  # the values must show it too
_BIRTH = re.compile(r"birth|\b(dob|born|bday)\b|geburt|geboorte|naissance|nacimiento|nascimento|nascita|出生|生日|生年")
_DEADLINE = re.compile(r"expir|deadline|maturity|renew|\b(due|end|ends|until|next)\b")

_DATE_DIGITS = (6, 8, 10, 12, 14)  # from yyyymm to yyyymmddHHMMSS
_DATE_FIELDS = ((1, 12), (1, 31), (0, 23), (0, 59), (0, 59))  # the ranges of the pairs of digits after the year
_YEARS = (1900, 2100)
_UNIX_SECONDS = (6e8, 2.6e9)  # from 1989 to 2052
_MOSTLY = 0.9  # of the values; the others may stand for "unknown" or "never"


@dataclass(frozen=True)
class KeyColumn:
    """A feature whose new values a model predicts less well than those that it was trained on."""

    kind: Literal["id", "time"]
    feature: int
    name: str
    values: NDArray[np.float64]
    """For each row: a number, a level's position or a time, or else NaN."""

    date_digits: int = 0
    """For dates written as numbers, such as 8 for 20241231. ``values`` then holds what ``even_times`` makes of them."""


def find_key_columns(data: MatrixData, time: str | None = None) -> list[KeyColumn]:
    """The time axis, if there is one, and then the ids that repeat, from the fewest values to the most.

    ``time`` is the column that the user has named as the axis.
    """
    if data.n_rows < _FEWEST_ROWS:
        return []
    counts = [(_count_values(key.values), key) for key in named_ids(data) if not is_unique_per_row(key)]
    counts.sort(key=lambda pair: pair[0])
    ids = [key for count, key in counts if count >= _FEWEST_VALUES][-_MOST_IDS:]
    axis = _time_axis(data, time)
    return ids if axis is None else [axis, *(key for key in ids if key.feature != axis.feature)]


def named_ids(data: MatrixData) -> list[KeyColumn]:
    """The features that are named like ids, and hold levels or whole numbers."""
    names = data.schema.names or ()
    kinds = data.schema.kinds
    features = [j for j, name in enumerate(names) if is_named_like_identifier(name) and j not in kinds]
    columns = whole_columns(data, features).items()
    return [KeyColumn("id", j, names[j], values) for j, values in columns if _are_whole(values)]


def is_unique_per_row(key: KeyColumn) -> bool:
    """Whether nearly every row that has a value has its own."""
    return _count_values(key.values) >= _DISTINCT_SHARE * int(np.count_nonzero(~np.isnan(key.values)))


def even_times(values: NDArray[np.float64], date_digits: int) -> NDArray[np.float64]:
    """Dates written as numbers in years, so that 20250101 is a day after 20241231. Without digits, the values."""
    if not date_digits:
        return values
    years, fields = _split_dates(values, date_digits)
    length = 1.0
    for field, (least, most) in zip(fields, _DATE_FIELDS, strict=False):
        length /= most - least + 1
        years = years + (field - least) * length
    return years


def _split_dates(
    values: NDArray[np.float64], date_digits: int
) -> tuple[NDArray[np.float64], list[NDArray[np.float64]]]:
    """The years, and each further pair of digits."""
    with np.errstate(invalid="ignore"):  # an infinity becomes NaN
        fields = [values // 10.0**place % 100 for place in range(date_digits - 6, -1, -2)]
        return values // 10.0 ** (date_digits - 4), fields


def _count_date_digits(values: NDArray[np.float64]) -> int:
    """How many digits the numbers have if they are dates such as 20241231, or else 0."""
    for date_digits in _DATE_DIGITS:
        years, fields = _split_dates(values, date_digits)
        ranges = zip([years, *fields], [_YEARS, *_DATE_FIELDS], strict=False)
        if all(_are_mostly_within(field, *bounds) for field, bounds in ranges):
            return date_digits
    return 0


def _are_unix_times(values: NDArray[np.float64]) -> bool:
    """In seconds, milliseconds, microseconds or nanoseconds."""
    return any(_are_mostly_within(values / 1000.0**power, *_UNIX_SECONDS) for power in range(4))


def _are_mostly_within(values: NDArray[np.float64], least: float, most: float) -> bool:
    n_within = np.count_nonzero((least <= values) & (values <= most))
    return bool(n_within > _MOSTLY * np.count_nonzero(~np.isnan(values)))


def _time_axis(data: MatrixData, time: str | None) -> KeyColumn | None:
    """Of several times, the latest says when a row happened: the others, such as a sign-up, came before.

    A deadline is later still, so it serves only if there is nothing else. A birth never does.
    """
    schema = data.schema
    names = schema.names or [f"column {j}" for j in range(schema.n_features if schema.kinds else 0)]
    features = [j for j, name in enumerate(names) if _may_be_time_axis(name, schema.kinds.get(j))]
    if time is not None:
        features = [j for j, name in enumerate(names) if name == time]
    columns = whole_columns(data, [j for j in features if j not in schema.categories])
    keys = []
    for j, values in columns.items():
        is_number = j not in schema.kinds
        date_digits = _count_date_digits(values) if is_number else 0
        is_named = time is not None or _TIME_AS_A_NUMBER.search(_words(names[j]))
        if not is_number or date_digits or is_named or _are_unix_times(values):
            keys.append(KeyColumn("time", j, names[j], _without_outliers(even_times(values, date_digits)), date_digits))
    usable = [key for key in keys if np.isnan(key.values).mean() <= 0.5 and _count_values(key.values) >= _FEWEST_VALUES]

    def preference(key: KeyColumn) -> tuple[bool, bool, float]:
        return not _DEADLINE.search(_words(key.name)), key.feature in schema.kinds, float(np.nanmedian(key.values))

    return max(usable, key=preference, default=None)


def _may_be_time_axis(name: str, kind: str | None) -> bool:
    words = _words(name)
    is_named = bool(_TIME_AS_A_NUMBER.search(words) or _MAYBE_A_TIME.search(words))
    is_time = kind == "datetime" or (kind is None and is_named)
    return is_time and not _BIRTH.search(words)


def _words(name: str) -> str:
    """``dueDate`` and ``DUE_DATE`` are both "due date"."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _without_outliers(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """NaN for a time far beyond the others, such as 9999-12-31, which would hide where the training period ends."""
    is_finite = np.isfinite(times)
    early, late = np.quantile(times[is_finite], [0.1, 0.9]) if is_finite.any() else (0, 0)
    return np.where(is_finite & (times <= late + 2 * (late - early)), times, np.nan)


def _are_whole(values: NDArray[np.float64]) -> bool:
    present = values[~np.isnan(values)]
    return bool(np.isfinite(present).all() and (present == np.floor(present)).all())


def _count_values(values: NDArray[np.float64]) -> int:
    return len(np.unique(values[~np.isnan(values)]))
