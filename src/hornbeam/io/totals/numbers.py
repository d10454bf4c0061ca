"""The numbers in a table's cells, for adding them up. What cannot be read is left to the reader to refuse."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.numbers import ParsedNumbers, parse_numbers
from hornbeam.io.source import Source

Marks = dict[str, str]  # for each column of numbers, its decimal mark: "point" or "comma"

MOST_COLUMNS = 64
_SAMPLE_CELLS = 24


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
            numbers = _parsed(cells)
            if cells and 2 * numbers.looks_numeric.sum() >= len(cells):
                marks[column.name] = decimal or _likely_mark(numbers, top.separator)
    return marks


def read_values(frame: pl.DataFrame, marks: Marks) -> NDArray[np.float64]:
    """(rows, columns in ``marks``), with NaN for whatever is no number, or too large to be summed."""
    values = np.empty((frame.height, len(marks)))
    for position, (name, mark) in enumerate(marks.items()):
        values[:, position] = _numbers(frame[name], mark).to_numpy()
    values[np.abs(values) > 1e100] = np.nan
    return values


def _parsed(cells: list[str]) -> ParsedNumbers:
    return parse_numbers(TextColumn.of_labels("", cells))


def _likely_mark(numbers: ParsedNumbers, separator: str | None) -> str:
    """Where every mark has three digits after it, the sums hold as well if it is taken to group thousands."""
    if shown := numbers.shown():
        return "point" if "point" in shown else "comma"
    return "comma" if separator != "," and any("." in label for label in numbers.column.labels) else "point"


def _numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """The cells as floats under a decimal mark, "point" or "comma", with null for whatever is no number."""
    if cells.dtype != pl.String:
        return cells.cast(pl.Float64)
    with_point = cells if decimal == "point" else cells.str.replace_many({".": "?", ",": "."})
    plain = with_point.cast(pl.Float64, strict=False)
    if plain.count() == cells.count():
        return plain
    rest = (plain.is_null() & cells.is_not_null()).arg_true()
    return plain.scatter(rest, _parsed(cells.gather(rest).to_list()).ways[decimal])
