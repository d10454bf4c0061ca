"""The numbers in a table's cells, read just well enough to add them up."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.workflow.source import Source

Marks = dict[str, str]  # for each column of numbers, its decimal mark: "point" or "comma"

MOST_COLUMNS = 64
_SAMPLE_CELLS = 24
_NUMBER_LIKE = re.compile(
    r"\(?[^\w(<>~]{0,3}(?:[A-Z]{1,3}\W{1,2})?\d[\d\s.,']*(?:[eE][+-]?\d+)?(?:\s?[^\d\s-]{0,4})\)?"
)
_DECIMAL_COMMA = re.compile(r",(?:\d{1,2}|\d{4,})\b|\.\d{3}[.,]\d|\b0,")
_DECIMAL_POINT = re.compile(r"\.(?:\d{1,2}|\d{4,})\b|,\d{3}[.,]\d|\b0\.")


def number_columns(top: Source, decimal: str | None) -> Marks:
    """The columns whose first values are mostly numbers. Of a very wide table, only the first and last are examined."""
    names = top.frame.columns
    if len(names) > MOST_COLUMNS:
        names = names[: MOST_COLUMNS // 2] + names[-MOST_COLUMNS // 2 :]
    marks = {}
    for column in top.frame[names]:
        if column.dtype.is_numeric():
            marks[column.name] = "point"
        elif column.dtype == pl.String:
            cells = (column.drop_nulls() if column.has_nulls() else column).head(_SAMPLE_CELLS).to_list()
            numbers = [cell for cell in cells if len(cell) < 40 and _NUMBER_LIKE.fullmatch(cell)]
            if numbers and 2 * len(numbers) >= len(cells):
                marks[column.name] = decimal or _likely_mark(" ".join(numbers), top.separator)
    return marks


def read_values(frame: pl.DataFrame, marks: Marks) -> NDArray[np.float64]:
    """(rows, columns in ``marks``), with NaN for whatever is no number, or too large to be summed."""
    values = np.empty((frame.height, len(marks)))
    for position, (name, mark) in enumerate(marks.items()):
        values[:, position] = _numbers(frame[name], mark).to_numpy()
    values[np.abs(values) > 1e100] = np.nan
    return values


def _likely_mark(numbers: str, separator: str | None) -> str:
    """Where every mark has three digits after it, the sums hold as well if it is taken to group thousands."""
    if _DECIMAL_POINT.search(numbers):
        return "point"
    return "comma" if _DECIMAL_COMMA.search(numbers) or ("." in numbers and separator != ",") else "point"


def _numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """The cells as floats under a decimal mark, "point" or "comma", with null for whatever is no number."""
    plain = cells.cast(pl.Float64, strict=False)
    if cells.dtype != pl.String or (decimal == "point" and plain.count() == cells.count()):
        return plain
    rest = cells.is_not_null().arg_true() if decimal == "comma" else (plain.is_null() & cells.is_not_null()).arg_true()
    text = cells.gather(rest)
    digits = text.str.replace_all("[^0-9.]" if decimal == "point" else "[^0-9,]", "").str.replace(",", ".")
    sizes = digits.cast(pl.Float64, strict=False)
    is_negative = text.str.contains("[-(\u2212]")
    signed = sizes.zip_with(~is_negative, -sizes).set(text.str.contains(r"^\p{L}{4}|[0-9][-/:][0-9]"), None)
    return plain.scatter(rest, signed)
