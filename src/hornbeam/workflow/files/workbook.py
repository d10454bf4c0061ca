"""Reads a sheet of a workbook. A formula counts as the value that was saved with it."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from hornbeam.runtime.optional import require
from hornbeam.workflow.files.header import SAMPLE_ROWS, find_header, named_table, refuse_totals
from hornbeam.workflow.source import Notes, ReadOptions, Source, listing

_Range = tuple[tuple[int, int], tuple[int, int]]  # the first and the last (row, column), counted from 0


def read_workbook(path: Path, options: ReadOptions, notes: Notes) -> Source:
    rows, merged = _read_rows(path, options.sheet, notes)
    rows = rows[: max(len(rows) - (options.skip_footer or 0), 0)]
    sample = [list(map(_text, row)) for row in rows[options.skip_rows or 0 :][:SAMPLE_ROWS]]
    names, start = find_header(sample, options, notes)
    _fill_down(rows, merged, start)
    cells = pl.DataFrame({str(j): _column([row[j] for row in rows[start:]]) for j in range(len(names))})
    source = named_table(cells, names, start, None, notes)
    if options.skip_footer is None:
        refuse_totals(source)
    return source


def _read_rows(path: Path, sheet: str | None, notes: Notes) -> tuple[list[list[Any]], list[_Range]]:
    """A sheet's cells, and the ranges of them that are merged."""
    calamine = require("python_calamine", "reading a workbook", "python-calamine")
    with path.open("rb") as file:
        try:
            workbook = calamine.CalamineWorkbook.from_filelike(file)
            names = workbook.sheet_names
            if sheet is None:
                shown = [each for each in workbook.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible]
                sheet = (shown or workbook.sheets_metadata)[0].name
                if len(shown) > 1:
                    notes.append(f"The sheet {sheet!r} is read, of {listing(names)}; --sheet names another.")
            elif sheet not in names:
                raise ValueError(f"{path} has no sheet {sheet!r}; it has {listing(names)}")
            has_merges = path.suffix.lower() != ".ods"  # calamine cannot read those
            page = workbook.get_sheet_by_name(sheet, load_merged_cells=has_merges)
            return list(page.to_python(skip_empty_area=False)), page.merged_cell_ranges if has_merges else []
        except calamine.CalamineError as error:
            raise ValueError(f"{path} is not a readable workbook: {error}") from error


def _fill_down(rows: list[list[Any]], merged: list[_Range], start: int) -> None:
    """Give a cell that is merged down several rows of values, as pandas writes an index, to each of them."""
    for (first, column), (last, _) in merged:
        if start <= first < len(rows) and column < len(rows[first]):
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]


def _column(cells: Sequence[Any]) -> pl.Series:
    """Numbers, durations and times of day keep their type if they fill a column. All else is examined as text."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        numbers = pl.Series(values, dtype=pl.Float64)
        return numbers.cast(pl.Int64) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers
    if types in ({dt.timedelta}, {dt.time}):
        return pl.Series(values)
    return pl.Series([_text(cell) or None for cell in cells], dtype=pl.String)


def _text(cell: Any) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
