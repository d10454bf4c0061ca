"""Turns one feature's numbers into levels, and its levels into numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.inputs.columns import recode
from hornbeam.data.schema import Categories
from hornbeam.data.table import Table

_CODE_LIMIT = 2**31  # a model file holds codes as int32


def distinct_values(table: Table, feature: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's position among a numeric feature's distinct values, or -1, and those values ascending."""
    values: NDArray[Any] = table.values(feature)
    absent = np.isnan(values)
    present = values[~absent]
    if len(present) and present.min() >= 0 and present.max() <= max(table.n_rows, 1024):
        whole = np.where(absent, -1, values).astype(np.intp)
        if np.array_equal(whole[~absent], present):  # small codes are counted, which is far quicker than sorting
            used = np.bincount(whole + 1)[1:] > 0
            return recode(whole, used.cumsum() - 1), np.flatnonzero(used)
    stored = table.stored(feature)
    if stored.dtype == np.int64:  # float64 would merge long identifiers
        values = stored
        present = stored[~absent]
    distinct = np.unique(present)
    return recode(np.where(absent, -1, np.searchsorted(distinct, values)), np.arange(len(distinct))), distinct


def as_codes(table: Table, feature: int) -> tuple[NDArray[Any], Categories]:
    """A numeric feature that the user declared categorical. Only the codes in use become levels."""
    positions, codes = distinct_values(table, feature)
    check_codes(positions, codes, table.schema.describe(feature))
    return positions, Categories(codes.astype(np.int64), coded=True)


def check_codes(positions: NDArray[Any], codes: NDArray[Any], column: str) -> None:
    """Refuse numeric labels that a model file cannot hold as codes."""
    wrong = (codes < 0) | (codes >= _CODE_LIMIT) | (codes != np.floor(codes))
    if wrong.any():
        first = int(wrong.argmax())
        raise ValueError(
            f"{column} has the feature type 'c', so it must hold whole numbers from 0 to "
            f"{_CODE_LIMIT - 1}, but row {int((positions == first).argmax())} holds {codes[first]}; "
            "name a marker with missing=, or pass a frame's categorical column"
        )


def label_values(categories: Categories, positions: NDArray[Any]) -> NDArray[np.float64]:
    """The numeric label at each position, with NaN for missing."""
    return np.append(categories.labels, np.nan).take(positions)


def as_numbers(table: Table, feature: int, reason: str) -> NDArray[np.float64]:
    """A categorical feature as the values of its labels. ``reason`` says why numbers are needed."""
    categories = table.schema.categories[feature]
    positions = table.columns[feature]
    if not categories.is_text:
        return label_values(categories, positions)
    if positions.max() >= 0:
        example = categories.labels[positions.max()]
        raise ValueError(f"{table.schema.describe(feature)} holds text, such as {example!r}, but {reason}")
    return np.full(table.n_rows, np.nan)
