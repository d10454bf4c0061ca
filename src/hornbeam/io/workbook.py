"""Reads a sheet of a workbook. A formula counts as the value that was saved with it."""

import datetime as dt
import xml.etree.ElementTree as ET
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import polars as pl

from hornbeam.data.text.labels import spelled_among_text
from hornbeam.data.text.notes import Notes
from hornbeam.errors import listing, setting
from hornbeam.io.compression import content_suffix, unpacked
from hornbeam.io.header import SAMPLE_ROWS, find_header, named_table
from hornbeam.io.source import ReadOptions, Source
from hornbeam.runtime.optional import require

_Range = tuple[tuple[int, int], tuple[int, int]]  # the first and the last (row, column), counted from 0
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_workbook(path: Path, options: ReadOptions, keeps_empty_rows: bool) -> Source:
    notes = Notes()
    with unpacked(path) as plain, plain.open("rb") as file:
        rows, merged = _read_rows(file, path, options, keeps_empty_rows, notes)
    rows = rows[: max(len(rows) - (options.skip_footer or 0), 0)]
    sample = [list(map(_text, row)) for row in rows[options.skip_rows or 0 :][:SAMPLE_ROWS]]
    header = find_header(sample, options, notes, keeps_empty_rows)
    start = header.n_rows_above_values
    _fill_down(rows, merged, start)
    cells = pl.DataFrame({str(j): _column([row[j] for row in rows[start:]]) for j in range(len(header.names))})
    return named_table(cells, header, start, None, notes, spacers=[] if keeps_empty_rows else None)


def _read_rows(
    file: IO[bytes], path: Path, options: ReadOptions, keeps_empty_rows: bool, notes: Notes
) -> tuple[list[list[Any]], list[_Range]]:
    """A sheet's cells, and the ranges of them that are merged."""
    calamine = require("python_calamine", "reading a workbook", "python-calamine")
    suffix = content_suffix(path)
    sheet = options.sheet
    has_tables = suffix in (".xlsx", ".xlsm") and zipfile.is_zipfile(file)
    file.seek(0)
    try:
        workbook = calamine.CalamineWorkbook.from_filelike(file, load_tables=has_tables)
        names = workbook.sheet_names
        if sheet is None:
            shown = [each for each in workbook.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible]
            sheet = (shown or workbook.sheets_metadata)[0].name
            if len(shown) > 1:
                notes.append(f"The sheet {sheet!r} is read, of {listing(names)}; {setting('sheet')} names another.")
        elif sheet not in names:
            raise ValueError(f"{path} has no sheet {sheet!r}; it has {listing(names)}")
        page = workbook.get_sheet_by_name(sheet, load_merged_cells=suffix != ".ods")
        rows = list(page.to_python(skip_empty_area=False))
        if has_tables and len(rows) > 1:
            # A program that writes a table's total row cannot compute it, and saves zeros.
            is_open = options.totals != "keep" and options.skip_footer is None
            may_be_total = is_open and all(isinstance(cell, str) or cell == 0 for cell in rows[-1])
            height = _declared_height(workbook, sheet) if may_be_total or keeps_empty_rows else 0
            if may_be_total and 0 in rows[-1] and height == len(rows) - 1:
                notes.append(f"Row {len(rows)} is left out as the total row of an Excel table.")
                rows.pop()
            rows += [[""] * len(rows[0]) for _ in range(len(rows), height)]
        return rows, _merged_in_ods(file, sheet) if suffix == ".ods" else page.merged_cell_ranges
    except (calamine.CalamineError, zipfile.BadZipFile, ET.ParseError) as error:
        raise ValueError(f"{path} is not a readable workbook: {error}") from error


def _declared_height(workbook: Any, sheet: str) -> int:
    """Where the values of the sheet's Excel tables end. Only that shows empty rows at the bottom to be records."""
    tables = map(workbook.get_table_by_name, workbook.table_names)
    return max((table.end[0] + 1 for table in tables if table.sheet == sheet and table.end), default=0)


def _merged_in_ods(file: IO[bytes], sheet: str) -> list[_Range]:
    """Calamine does not report these. The format writes a run of equal rows or cells once, with their number."""
    merged: list[_Range] = []
    row = 0
    with zipfile.ZipFile(file) as archive, archive.open("content.xml") as content:
        for _, element in ET.iterparse(content):
            if element.tag == f"{_ODS}table":
                if element.get(f"{_ODS}name") == sheet:
                    return merged
                merged = []
                row = 0
            elif element.tag == f"{_ODS}table-row":
                column = 0
                for cell in element:
                    n_cells = int(cell.get(f"{_ODS}number-columns-repeated", 1))
                    last_row = row + int(cell.get(f"{_ODS}number-rows-spanned", 1)) - 1
                    if last_row > row:
                        merged += [((row, each), (last_row, each)) for each in range(column, column + n_cells)]
                    column += n_cells
                row += int(element.get(f"{_ODS}number-rows-repeated", 1))
                element.clear()
    return []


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
        is_whole = all(value % 1 == 0 and abs(value) < 2**53 for value in values if value is not None)
        return numbers.cast(pl.Int64) if is_whole else numbers
    if types in ({dt.timedelta}, {dt.time}):
        return pl.Series(values)
    return pl.Series(
        [spelled_among_text(cell) if isinstance(cell, float) else _text(cell) or None for cell in cells],
        dtype=pl.String,
    )


def _text(cell: Any) -> str:
    """A line break is a line feed, as in a CSV file. Some writers leave a carriage return as its escape."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell).replace("_x000D_", "\r").replace("\r\n", "\n").replace("\r", "\n").strip()
