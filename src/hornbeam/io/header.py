"""Finds the table among a file's rows: the titles above it, its header, repeats of the header, and empty rows.

Rows are numbered from 1 at the top of the file, as a spreadsheet numbers them.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.notes import Notes
from hornbeam.data.text.numbers import parse_numbers
from hornbeam.errors import setting
from hornbeam.io.source import ReadOptions, Source

SAMPLE_ROWS = 200
_MOST_SUBHEADERS = 3
_CERTAIN = 1e-4  # the chance that an ordinary row looks as much like column numbers
_DOUBTFUL = 0.05
_QUANTITY = re.compile(r"[^\w(\[]{0,2}\d[\d .,:/'+eETZ-]*\W?")  # a number, a date or a time
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_COLUMN_NUMBER = re.compile(r"[(\[-]?([0-9]{1,5})(?:[)\]]|\.0?)?")  # a spreadsheet turns (1) into -1
_NO_VALUE = re.compile(r"(?i)[-.?\u2013\u2014]*|<?n[./]?[ad]\.?>?|nan|null|none|unknown|missing|[+-]?inf\w*|#.*[!?A]")


@dataclass(frozen=True)
class Header:
    names: list[str]
    """Empty for a column without a name."""

    n_rows_above_values: int
    rows: list[list[str]]
    """The names and the rows below them, such as units, to recognise where joined files repeat them."""


def find_header(sample: list[list[str]], options: ReadOptions, notes: Notes, keeps_empty_rows: bool) -> Header:
    """The sample holds the file's first rows after ``skip_rows``."""
    if not any(map(_filled, sample)):
        raise ValueError("the file has no rows")
    titles = _count_titles(sample, guess=options.skip_rows is None and not options.no_header)
    width = len(sample[titles])
    while options.no_header and keeps_empty_rows and titles and max(len(sample[titles - 1]), 1) == width:
        titles -= 1
    start = (options.skip_rows or 0) + titles
    if titles:
        notes.append(f"The table starts on row {start + 1}; {setting('skip_rows')} overrides that.")
    if options.no_header:
        return Header([f"column_{i + 1}" for i in range(width)], start, [])
    names = sample[titles]
    _check_names(names, start + 1)
    n_rows = options.header_rows or 1 + _count_subheaders(sample[titles:], start + 1, options, notes)
    # Names that are all numbers, as pandas gives an array's columns, may well be a row's values too.
    can_repeat = _filled(names) > 1 and not all(map(_QUANTITY.fullmatch, filter(None, names)))
    return Header(names, start + n_rows, sample[titles : titles + n_rows] if can_repeat else [])


def named_table(
    cells: pl.DataFrame, header: Header, start: int, separator: str | None, notes: Notes, spacers: Sequence[int] | None
) -> Source:
    """The cells that follow ``start`` rows, without nameless columns, repeated headers and empty rows.

    ``spacers`` are the positions of the empty rows to leave out, or None for all of them.
    """
    rows = pl.int_range(start + 1, start + 1 + cells.height, eager=True)
    empty = _empty_rows(cells) if spacers is None else spacers
    notes.count("Empty rows are left out", len(empty))
    repeats = _repeated_headers(cells, header, start)
    notes.count("Repeats of the header are left out", len(repeats), [start + 1 + position for position in repeats])
    if len(empty) or repeats:
        is_kept = np.ones(cells.height, bool)
        is_kept[[*empty, *repeats]] = False
        cells = cells.filter(is_kept)
        rows = rows.filter(pl.Series(is_kept))
    for position, name in enumerate(header.names):
        if not name and cells[:, position].count():
            notes.append(f"Column {position + 1} has no name and is left out.")
    frame = cells[[column for column, name in zip(cells.columns, header.names, strict=True) if name]]
    frame.columns = list(filter(None, header.names))
    flags = f"{setting('skip_rows')}, {setting('no_header', True)} or {setting('separator' if separator else 'sheet')}"
    return Source(frame, rows, separator, notes, layout_flags=flags)


def usual_width(sample: list[list[str]]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    widths = Counter(len(record) for record in sample if _filled(record))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _filled(record: list[str]) -> int:
    return len(record) - record.count("")


def _count_titles(sample: list[list[str]], guess: bool) -> int:
    """The rows above the table: empty ones and, if guessing, titles and ``key, value`` details."""
    width, _ = usual_width(sample)
    fullest = max(_filled(record) for record in sample if len(record) == width)

    def starts_table(record: list[str]) -> bool:
        if not guess or (record[:1] == [""] and _filled(record) == width - 1):  # a header above an unnamed index
            return _filled(record) > 0
        return _filled(record) > fullest / 2 and (_filled(record) > 2 or len(record) >= width)

    return next(position for position, record in enumerate(sample) if starts_table(record))


def _check_names(names: list[str], row: int) -> None:
    name, count = Counter(filter(None, names)).most_common(1)[0]
    if count > 1:
        raise ValueError(
            f"the header on row {row} has {name!r} {count} times; rename the columns or, "
            f"if that row is not the header, use {setting('skip_rows')} or {setting('no_header', True)}"
        )


def _empty_rows(cells: pl.DataFrame) -> NDArray[np.intp]:
    is_empty = np.ones(cells.height, bool)
    for column in cells:
        if not column.has_nulls() or not is_empty.any():
            return np.empty(0, np.intp)
        is_empty &= column.is_null().to_numpy()
    return np.flatnonzero(is_empty)


def _repeated_headers(cells: pl.DataFrame, header: Header, start: int) -> list[int]:
    """The positions of the header's rows where they come again, as in files that were joined or printed in pages."""
    if not header.rows:
        return []
    names = header.names
    # Two columns are compared, since one may have its own name or another's among its labels.
    named = [position for position, name in enumerate(names) if name]
    last = cells[:, named[-1]]
    other = cells[:, named[-2]]
    if last.dtype != pl.String or other.dtype != pl.String:
        return []
    spellings = list(filter(None, names))
    suspects = last.is_in(spellings).arg_true()
    if len(suspects):
        suspects = suspects.filter(other.gather(suspects).str.strip_chars('\ufeff"').is_in(spellings))

    def texts(position: int) -> list[str]:
        row = [str(cell or "") for cell in cells.row(position)]
        return [row[0].removeprefix("\ufeff").strip('"'), *row[1:]]  # each joined file brings its byte-order mark

    # A part may begin within a repeated header.
    firsts = range(min(len(header.rows) - 1, cells.height))
    found = [position for position in firsts if texts(position) in header.rows[1:]]
    for position in suspects:
        row = texts(position)
        if row == names:
            below = range(position, min(position + len(header.rows), cells.height))
            found += [each for each in below if texts(each) == header.rows[each - position]]
        elif sorted(row) == sorted(names):
            raise ValueError(
                f"row {start + 1 + position} repeats the header with the columns in another order; "
                "give the files that were joined the same order"
            )
    return sorted(set(found))


def _count_subheaders(table: list[list[str]], header_row: int, options: ReadOptions, notes: Notes) -> int:
    """How many rows below the names hold the columns' numbers or units. ``table`` starts with the names."""
    names = table[0]
    for count, row in enumerate(table[1 : 1 + _MOST_SUBHEADERS]):
        if len(row) != len(names):
            return count
        below = [record for record in table[count + 2 :] if len(record) == len(row) and _filled(record)]
        values = [record for record in below if record != row and record != names]
        chance = _chance_of_numbering(row, values)
        if chance > _DOUBTFUL and not _holds_units(row, values, options.missing):
            return count
        number = header_row + count + 1
        shown = f"{', '.join(row)!r:.40}"
        if _CERTAIN < chance <= _DOUBTFUL:
            raise ValueError(
                f"row {number} ({shown}) may number the columns; leave it out with "
                f"{setting('header_rows', count + 2)}, or keep it with {setting('header_rows', count + 1)}"
            )
        notes.append(
            f"Row {number} ({shown}) is left out as a part of the header; {setting('header_rows')} overrides that."
        )
    return min(len(table) - 1, _MOST_SUBHEADERS)


def _chance_of_numbering(row: list[str], values: list[list[str]]) -> float:
    """1 unless the row counts its columns. Otherwise, how likely a row of values is to be as unlike the others.

    The columns of labels at the left may have a letter or nothing in place of a number.
    """
    matches = [_COLUMN_NUMBER.fullmatch(cell) for cell in row]
    numbers = {position: int(match[1]) for position, match in enumerate(matches) if match}
    if len(numbers) < 2 or not values:
        return 1.0
    first = min(numbers)
    is_counting = all(number - position == numbers[first] - first for position, number in numbers.items())
    has_gap = any(row[end] or any(record[end] for record in values) for end in range(first + len(numbers), len(row)))
    is_alone = not has_gap and all(len(cell.strip("()")) < 2 for cell in row[:first])
    if not is_counting or not is_alone or numbers[first] > first + 1:
        return 1.0

    def resembles(cell: str, position: int) -> bool:
        own = row[position]
        if position not in numbers:
            return len(cell) == len(own)
        if _BRACKETED.fullmatch(own):
            return bool(_BRACKETED.fullmatch(cell))
        match = _COLUMN_NUMBER.fullmatch(cell)
        return match is not None and int(match[1]) <= 10 * max(numbers[position], 1)

    is_unlike = []
    for position in range(first + len(numbers)):
        column = [record[position] for record in values]
        is_unlike.append(any(column) and not any(resembles(cell, position) for cell in column))
    if any(_BRACKETED.fullmatch(cell) for cell in row[first:]) and all(is_unlike[first:]):
        return 0.0
    # One odd cell is ordinary, unless it is the empty corner that such a row often has. Two prove nothing alone.
    has_corner = is_unlike[0] and not row[0]
    n_unlike = sum(is_unlike)
    if n_unlike < 2 and not (has_corner and len(numbers) > 2):
        return 1.0
    chance = math.pow(len(values) + 1, -n_unlike)
    if has_corner:
        return min(chance, _DOUBTFUL)
    return chance if n_unlike > 2 else max(chance, _DOUBTFUL)


def _holds_units(row: list[str], values: list[list[str]], missing: Sequence[str]) -> bool:
    """Whether the row has words above columns of numbers, and nothing that could be a value."""

    def is_value(cell: str) -> bool:
        return not _NO_VALUE.fullmatch(cell) and cell not in missing

    filled = [position for position, cell in enumerate(row) if is_value(cell)]
    if any(_QUANTITY.fullmatch(row[position]) for position in filled):
        return False
    units = []
    for position in filled:
        # The rows just below may be further rows of the header.
        column = [record[position] for record in values[min(_MOST_SUBHEADERS, len(values) // 2) :]]
        column = list(filter(is_value, column))
        if column and all(map(_QUANTITY.fullmatch, column)):
            units.append(row[position])
        elif not _BRACKETED.fullmatch(row[position]):
            return False
    if units and parse_numbers(TextColumn.of_labels("", units)).looks_numeric.all():  # such as ($5.00) or 12 kg
        return False
    # A single word may be a faulty value, unless it is a sign such as $ or [kg], or the row is otherwise empty.
    is_alone = row.count("") == len(row) - len(units) > 1
    return len(set(units)) > 1 or any(is_alone or (not unit[0].isalnum() and not unit[-1].isalnum()) for unit in units)
