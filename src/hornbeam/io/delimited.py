"""Reads a CSV or TSV file, whole or in parts. Rows are numbered from 1 at the top of the file."""

import csv
import io
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from hornbeam.data.text.notes import Notes
from hornbeam.errors import setting
from hornbeam.io.compression import open_text
from hornbeam.io.header import SAMPLE_ROWS, find_header, named_table, usual_width
from hornbeam.io.source import ReadOptions, Source

_SEPARATORS = "\t;|,"  # the comma loses a tie, since it may be a decimal mark
_SAMPLE_CHARACTERS = 1 << 22
_LONGEST_CELL = 1 << 27  # characters; it bounds what an unmatched quote makes the reader hold
_PADDING = " \t\v\f"
_WIDE_TABLE = 100  # columns, from which one call for all cells beats a call for each column
_BLOCK_BYTES = 1 << 18
_MOST_CELLS_EXAMINED = 100  # in each column, of those that may hold rows
_MANY_LINES = r"\n.*\n.*\n"  # more than will each have a row's separators by chance
_NUMBER = re.compile(r"-?\d[\d.,]*")
_CELL_LIMIT_LOCK = threading.Lock()


def read_delimited(path: Path, options: ReadOptions, part_size: int | None, keeps_empty_rows: bool) -> Iterator[Source]:
    """Parts of about ``part_size`` characters, with every cell as text without its padding, or null if empty.

    With ``keeps_empty_rows``, a row that has all its separators and no value is a record. A blank line is none,
    except in a table of one column, which has no other way to show an empty row.
    """
    with open_text(path, options.encoding) as file:
        notes = Notes()
        head = _read_lines(file, _SAMPLE_CHARACTERS).removeprefix("\ufeff")
        top = head if len(head) >= _SAMPLE_CHARACTERS - 1 else _without_footer(head, options.skip_footer)
        separator, sample = _find_separator(top, options)
        header = find_header(sample, options, notes, keeps_empty_rows)
        start = header.n_rows_above_values
        text = _without_first_rows(head, separator, start)
        while True:
            if part_size is None:
                text += file.read()
            else:
                text = _with_last_row(text, file, separator, start)
            following = "" if part_size is None else _read_lines(file, part_size)
            is_last = part_size is None or len(following) < part_size
            if is_last:
                text = _without_footer(text + following, options.skip_footer)
            if is_last and len(header.names) > 1 and text.endswith("\n\n"):
                text = text.rstrip("\n")
            cells, blank_lines = _read_cells(text, separator, start, len(header.names))
            yield named_table(cells, header, start, separator, notes, blank_lines if keeps_empty_rows else None)
            if is_last:
                return
            text = following
            start += cells.height


def _find_separator(top: str, options: ReadOptions) -> tuple[str, list[list[str]]]:
    """The separator, and the first rows after ``skip_rows`` as it splits them."""
    marks = options.separator or [mark for mark in _SEPARATORS if mark in top] or _SEPARATORS[0]
    samples = {mark: _sample(top, mark, options.skip_rows or 0) for mark in marks}
    separator = max(samples, key=lambda mark: _regularity(samples[mark]))
    if not options.separator and not _regularity(samples[separator]):  # one column, in which a comma is no separator
        separator = _SEPARATORS[0]
        return separator, _sample(top, separator, options.skip_rows or 0)
    return separator, samples[separator]


def _without_first_rows(text: str, separator: str, n_rows: int) -> str:
    lines = _Lines(text)
    with _records(lines, separator) as records:
        for _ in islice(records, n_rows):
            pass
    return text[lines.end :]


class _Lines:
    """A text's lines. StringIO would first copy all of it, to give the few that are wanted."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.end = 0  # of the latest line given

    def __iter__(self) -> Iterator[str]:
        while (start := self.end) < len(self._text):
            self.end = self._text.find("\n", start) + 1 or len(self._text)
            yield self._text[start : self.end]


def _read_lines(file: TextIO, size: int) -> str:
    return file.read(size) + file.readline()


def _with_last_row(text: str, file: TextIO, separator: str, start: int) -> str:
    """Whole lines as whole rows: a quoted field may go on in the lines that follow."""
    if '"' not in text:
        return text
    lines = io.StringIO(text)
    rest = []

    def further_lines() -> Iterator[str]:
        for line in iter(file.readline, ""):
            rest.append(line)
            yield line

    with _records(chain(lines, further_lines()), separator, start) as records:
        for _ in records:
            if lines.tell() == len(text):
                break
    return text + "".join(rest)


def _without_footer(text: str, n_lines: int | None) -> str:
    if not n_lines:
        return text
    kept, *footer = text.rstrip("\n").rsplit("\n", n_lines)
    if len(footer) < n_lines:
        raise ValueError(f"{setting('skip_footer', n_lines)} reaches too far into the table")
    return kept


@contextmanager
def _records(
    lines: Iterable[str], separator: str, start: int = 0, strict: bool = False
) -> Iterator[Iterator[list[str]]]:
    """The rows as the standard parser splits them. Its limit on a cell is the whole process's, so it is put back."""

    def records() -> Iterator[list[str]]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        done = start
        try:
            for done, record in enumerate(reader, start + 1):  # noqa: B007
                yield record
        except csv.Error as error:
            raise ValueError(f"row {done + 1} has an unmatched quote or an overlong field ({error})") from error

    with _CELL_LIMIT_LOCK:
        usual_limit = csv.field_size_limit(_LONGEST_CELL)
        try:
            yield records()
        finally:
            csv.field_size_limit(usual_limit)


def _sample(text: str, separator: str, start: int) -> list[list[str]]:
    with _records(_Lines(text), separator) as records:
        return [list(map(str.strip, record)) for record in islice(records, start, start + SAMPLE_ROWS)]


def _regularity(sample: list[list[str]]) -> int:
    """How well a separator explains the sample. One that splits nothing explains nothing."""
    width, count = usual_width(sample)
    return count if width > 1 else 0


def _read_cells(text: str, separator: str, start: int, width: int) -> tuple[pl.DataFrame, list[int]]:
    """The rows, each checked to have ``width`` fields, and the positions of those that are blank lines.

    The file has ``start`` rows before them.
    """
    schema = dict.fromkeys(map(str, range(width)), pl.String())
    is_quoted = '"' in text
    encoded = text.encode()
    cells = None
    blank_lines: list[int] = []
    # Polars is fast, but pads a short row, names no row in its errors and misses a quote after a space.
    # Where any of these may have happened, the rows go through the standard parser first.
    if not is_quoted or f'{separator} "' not in text:
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_csv(encoded, has_header=False, separator=separator, schema=schema)
    if cells is None or (cells[:, -1].has_nulls() and not _has_all_separators(text, separator, cells)):
        regular, blank_lines = _regularise(text, separator, start, width)
        cells = pl.read_csv(regular, has_header=False, schema=schema) if regular else pl.DataFrame(schema=schema)
        is_quoted = True
    if is_quoted and width > 1 and _count_lines(encoded) > cells.height:  # some cell has a line break
        _refuse_merged_rows(cells, separator, start)
    if is_quoted or not text.isascii() or any(blank in text for blank in _PADDING if blank != separator):
        cells = _without_padding(cells)
    return cells, blank_lines


def _count_lines(encoded: bytes) -> int:
    """NumPy counts several times faster than ``str.count``. Blocks keep its temporary array small."""
    codes = np.frombuffer(encoded, np.uint8)[:-1]
    blocks = np.array_split(codes, 1 + len(codes) // _BLOCK_BYTES)
    return 1 + sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def _refuse_merged_rows(cells: pl.DataFrame, separator: str, start: int) -> None:
    """In a file that was saved without quoting, two stray quotes make one cell of all the rows between them."""
    has_line_break = cells.select(pl.all().str.contains("\n", literal=True).fill_null(False))
    for column in np.flatnonzero(has_line_break.select(pl.all().any()).row(0)).tolist():
        suspects = _cells_with_separators(cells[:, column], has_line_break[:, column], separator, cells.width)
        if not suspects:
            continue
        others = np.setdiff1d(np.arange(min(cells.height, SAMPLE_ROWS)), suspects)
        forms = _usual_forms(cells[others])
        for position in suspects:
            cell = cells[position, column]
            if _holds_rows(cell, column, forms, separator):
                beginning = '"' + cell.partition("\n")[0].partition(separator)[0]
                n_lines = cell.count("\n") + 1
                raise ValueError(
                    f"row {start + position + 1} has a quote, in {beginning!r:.40}, that makes one cell of {n_lines} "
                    "lines, although each looks like a row; remove the stray quotes or save the file with quoting. "
                    "If the lines are one cell, save the table as Parquet or as a workbook"
                )


def _cells_with_separators(column: pl.Series, has_line_break: pl.Series, separator: str, width: int) -> list[int]:
    """The positions of the first cells that have a row's number of separators for each of their line breaks."""

    def matching(positions: pl.Series) -> pl.Series:
        texts = column.gather(positions)
        n_breaks = texts.str.count_matches("\n+")  # a blank line is no row
        return positions.filter(texts.str.count_matches(separator, literal=True) == n_breaks * (width - 1))

    first = has_line_break.arg_true().head(_MOST_CELLS_EXAMINED)
    # If any of these has another number, the column holds prose, and a short cell may match by chance.
    short = first.to_list() if matching(first).equals(first) else []
    long = matching(column.str.contains(_MANY_LINES).arg_true()).head(_MOST_CELLS_EXAMINED)
    return sorted({*short, *long})


def _form(cell: str) -> str:
    """What stays the same from row to row in a column of numbers, dates or codes."""
    return _NUMBER.sub("0", cell.strip())


def _usual_forms(rows: pl.DataFrame) -> list[set[str]]:
    """For each column, the forms of its values, or none if they are too varied to tell what belongs there."""
    forms = [set(map(_form, column.drop_nulls())) for column in rows]
    return [each if 2 * len(each) <= rows.height else set() for each in forms]


def _holds_rows(cell: str, column: int, forms: list[set[str]], separator: str) -> bool:
    """Whether the cell's lines split into the table's columns, with values such as those columns have."""
    width = len(forms)
    # The first line begins, and the last one ends, outside the cell.
    lines = (separator * column + cell + separator * (width - 1 - column)).split("\n")
    rows = [line.split(separator) for line in lines if line]
    if any(len(row) != width for row in rows):
        return False
    telling = [other for other in range(width) if forms[other] and other != column]
    fits = [_form(row[other]) in forms[other] for row in rows[:SAMPLE_ROWS] for other in telling if row[other].strip()]
    if fits:
        return 2 * sum(fits) > len(fits)
    # In prose, a comma or a semicolon is followed by a space or ends the line.
    n_as_in_prose = cell.count(f"{separator} ") + cell.count(f"{separator}\n")
    return separator not in ",;" or 2 * n_as_in_prose < cell.count(separator)


def _has_all_separators(text: str, separator: str, cells: pl.DataFrame) -> bool:
    """Whether counting proves that no row was short. A quoted separator, or one that ends the text, could hide one."""
    is_countable = '"' not in text and not text.endswith(separator)
    return is_countable and text.count(separator) == cells.height * (cells.width - 1)


def _without_padding(cells: pl.DataFrame) -> pl.DataFrame:
    stripped = pl.all().str.strip_chars().replace("", None)
    if cells.width < _WIDE_TABLE or cells.height > cells.width:
        return cells.select(stripped)
    stacked = pl.concat(cells.get_columns(), rechunk=True).to_frame().select(stripped).to_series()
    return pl.DataFrame({name: stacked.slice(j * cells.height, cells.height) for j, name in enumerate(cells.columns)})


def _regularise(text: str, separator: str, start: int, width: int) -> tuple[bytes, list[int]]:
    """The rows as standard CSV with ``width`` fields each, and the positions of the blank lines among them."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    blank_lines = []
    with _records(io.StringIO(text), separator, start, strict=True) as records:
        for position, record in enumerate(records):
            if len(record) != width and "".join(record if len(record) < width else record[width:]).strip():
                raise ValueError(
                    f"row {start + position + 1} has {len(record)} fields where the table has {width}: "
                    f"{separator.join(record)!r:.60}; mend that row, "
                    f"or use {setting('separator')}, {setting('skip_rows')} or {setting('skip_footer')}"
                )
            if len(record) < width and width > 1:
                blank_lines.append(position)
            writer.writerow(record[:width] if len(record) >= width else [""] * width)
    return out.getvalue().encode(), blank_lines
