"""Finds the columns that say whose a row is and when it happened: ids, and the time axis."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hornbeam.dmatrix import DMatrix
from hornbeam.workflow.fitting.scanning import whole_columns
from hornbeam.workflow.identifiers import is_named_like_identifier

_FEWEST_ROWS = 30  # with fewer, scores and intervals are too rough to tell new rows from others
_FEWEST_VALUES = 3
_MOST_IDS = 3  # each costs some training
_DISTINCT_SHARE = 0.9  # of the rows; an id with as many values names rows, and does not repeat

# These are matched against names in the form of `_words`.
_TIME_AS_A_NUMBER = re.compile(r"\b(date|datetime|timestamp|unix ?time)\b")
_BIRTH = re.compile(r"birth|\b(dob|born|bday)\b|geburt|geboorte|naissance|nacimiento|nascimento|nascita|出生|生日|生年")
_DEADLINE = re.compile(r"expir|deadline|maturity|renew|\b(due|end|ends|until|next)\b")


@dataclass(frozen=True)
class Key:
    """A feature whose new values a model predicts less well than those that it was trained on."""

    kind: Literal["id", "time"]
    feature: int
    name: str
    values: NDArray[np.float64]
    """For each row: a number, a level's position or a time, or else NaN."""


def find_keys(matrix: DMatrix) -> list[Key]:
    """The time axis, if there is one, and then the ids that repeat, from the fewest values to the most."""
    if matrix.num_row() < _FEWEST_ROWS:
        return []
    counts = [(_count_values(key.values), key) for key in named_ids(matrix) if not names_rows(key)]
    counts.sort(key=lambda pair: pair[0])
    ids = [key for count, key in counts if count >= _FEWEST_VALUES][-_MOST_IDS:]
    axis = _time_axis(matrix)
    return ids if axis is None else [axis, *ids]


def named_ids(matrix: DMatrix) -> list[Key]:
    """The features that are named like ids, and hold levels or whole numbers."""
    names, kinds = matrix.schema.names or (), matrix.schema.kinds
    features = [j for j, name in enumerate(names) if is_named_like_identifier(name) and j not in kinds]
    columns = whole_columns(matrix, features).items()
    return [Key("id", j, names[j], values) for j, values in columns if _are_whole(values)]


def names_rows(key: Key) -> bool:
    """Whether nearly every row that has a value has its own."""
    return _count_values(key.values) >= _DISTINCT_SHARE * int(np.count_nonzero(~np.isnan(key.values)))


def _time_axis(matrix: DMatrix) -> Key | None:
    """Of several times, the latest says when a row happened: the others, such as a sign-up, came before.

    A deadline is later still, so it serves only if there is nothing else. A birth never does.
    """
    schema = matrix.schema
    names = schema.names or [f"column {j}" for j in range(schema.n_features if schema.kinds else 0)]
    features = [j for j, name in enumerate(names) if _may_be_time_axis(name, schema.kinds.get(j))]
    columns = whole_columns(matrix, [j for j in features if j not in schema.categories])
    keys = [Key("time", j, names[j], _without_strays(values)) for j, values in columns.items()]
    usable = [key for key in keys if np.isnan(key.values).mean() <= 0.5 and _count_values(key.values) >= _FEWEST_VALUES]

    def preference(key: Key) -> tuple[bool, bool, float]:
        return not _DEADLINE.search(_words(key.name)), key.feature in schema.kinds, float(np.nanmedian(key.values))

    return max(usable, key=preference, default=None)


def _may_be_time_axis(name: str, kind: str | None) -> bool:
    words = _words(name)
    is_time = kind == "datetime" or (kind is None and bool(_TIME_AS_A_NUMBER.search(words)))
    return is_time and not _BIRTH.search(words)


def _words(name: str) -> str:
    """``dueDate`` and ``DUE_DATE`` are both "due date"."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _without_strays(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """NaN for a time far beyond the others, such as 9999-12-31, which would hide where the training period ends."""
    is_finite = np.isfinite(times)
    early, late = np.quantile(times[is_finite], [0.1, 0.9]) if is_finite.any() else (0, 0)
    return np.where(is_finite & (times <= late + 2 * (late - early)), times, np.nan)


def _are_whole(values: NDArray[np.float64]) -> bool:
    present = values[~np.isnan(values)]
    return bool(np.isfinite(present).all() and (present == np.floor(present)).all())


def _count_values(values: NDArray[np.float64]) -> int:
    return len(np.unique(values[~np.isnan(values)]))
