"""Reads a CSV or TSV file, whole or in parts. Rows are numbered from 1 at the top of the file."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from hornbeam.workflow.files.header import SAMPLE_ROWS, find_header, named_table, refuse_totals, usual_width
from hornbeam.workflow.source import Notes, ReadOptions, Source

_SEPARATORS = "\t;|,"  # the comma loses a tie, since it may be a decimal mark
_SAMPLE_CHARACTERS = 1 << 22
_PADDING = " \t\v\f"


def read_delimited(path: Path, options: ReadOptions, notes: Notes, part_size: int | None) -> Iterator[Source]:
    """Parts of about ``part_size`` characters, with every cell as text without its padding, or null if empty."""
    try:
        file = path.open(encoding=options.encoding)
    except LookupError as error:
        raise ValueError(f"--encoding {options.encoding!r} is not a known text encoding") from error
    with file:
        try:
            yield from _parts(file, options, notes, part_size)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {options.encoding} text; name its encoding with --encoding, "
                "such as cp1252, gbk or utf-16"
            ) from error


def _parts(file: TextIO, options: ReadOptions, notes: Notes, part_size: int | None) -> Iterator[Source]:
    head = _read_lines(file, _SAMPLE_CHARACTERS).removeprefix("\ufeff")
    top = head if len(head) >= _SAMPLE_CHARACTERS - 1 else _without_footer(head, options.skip_footer)
    skipped, top_lines = options.skip_rows or 0, io.StringIO(top)
    separator = options.separator or max(_SEPARATORS, key=lambda mark: _regularity(_sample(top_lines, mark, skipped)))
    names, start = find_header(_sample(top_lines, separator, skipped), options, notes)
    lines = io.StringIO(head)
    for _ in islice(_records(lines, separator), start):
        pass
    text = lines.read()
    while True:
        if part_size is None:
            text += file.read()
        else:
            text = _with_last_row(text, file, separator, start)
        following = "" if part_size is None else _read_lines(file, part_size)
        is_last = part_size is None or len(following) < part_size
        if is_last:
            text = _without_footer(text + following, options.skip_footer)
        cells = _read_cells(text, separator, start, len(names))
        source = named_table(cells, names, start, separator, notes)
        if is_last and options.skip_footer is None:
            refuse_totals(source)
        yield source
        if is_last:
            return
        text, start = following, start + cells.height


def _read_lines(file: TextIO, size: int) -> str:
    return file.read(size) + file.readline()


def _with_last_row(text: str, file: TextIO, separator: str, start: int) -> str:
    """Whole lines as whole rows: a quoted field may go on in the lines that follow."""
    if '"' not in text:
        return text
    lines, rest = io.StringIO(text), []

    def further_lines() -> Iterator[str]:
        for line in iter(file.readline, ""):
            rest.append(line)
            yield line

    for _ in _records(chain(lines, further_lines()), separator, start):
        if lines.tell() == len(text):
            break
    return text + "".join(rest)


def _without_footer(text: str, n_lines: int | None) -> str:
    kept, *footer = text.rstrip("\n").rsplit("\n", n_lines or 0)
    if len(footer) < (n_lines or 0):
        raise ValueError(f"--skip-footer {n_lines} reaches too far into the table")
    return kept


def _records(lines: Iterable[str], separator: str, start: int = 0, strict: bool = False) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    done = start
    try:
        for done, record in enumerate(reader, start + 1):  # noqa: B007
            yield record
    except csv.Error as error:
        raise ValueError(f"row {done + 1} has an unmatched quote or an overlong field ({error})") from error


def _sample(lines: TextIO, separator: str, start: int) -> list[list[str]]:
    lines.seek(0)
    records = _records(lines, separator)
    return [[cell.strip() for cell in record] for record in islice(records, start, start + SAMPLE_ROWS)]


def _regularity(sample: list[list[str]]) -> int:
    """How well a separator explains the sample. One that splits nothing explains nothing."""
    width, count = usual_width(sample)
    return count if width > 1 else 0


def _read_cells(text: str, separator: str, start: int, width: int) -> pl.DataFrame:
    """The rows, each checked to have ``width`` fields. The file has ``start`` rows before them."""
    schema = {str(position): pl.String for position in range(width)}
    is_quoted, cells = '"' in text, None
    # Polars is fast, but pads a short row, names no row in its errors and misses a quote after a space.
    # Where any of these may have happened, the rows go through the standard parser first.
    if not is_quoted or f'{separator} "' not in text:
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_csv(text.encode(), has_header=False, separator=separator, schema=schema)
    if cells is None or cells[:, -1].has_nulls():
        regular = _regularise(text, separator, start, width).encode()
        cells = pl.read_csv(regular, has_header=False, schema=schema) if regular else pl.DataFrame(schema=schema)
        is_quoted = True
    if is_quoted or not text.isascii() or any(blank in text for blank in _PADDING if blank != separator):
        return cells.select(pl.all().str.strip_chars().replace("", None))
    return cells


def _regularise(text: str, separator: str, start: int, width: int) -> str:
    """The rows as standard CSV with ``width`` fields each."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    for row, record in enumerate(_records(io.StringIO(text), separator, start, strict=True), start + 1):
        if len(record) != width and "".join(record if len(record) < width else record[width:]).strip():
            raise ValueError(
                f"row {row} has {len(record)} fields where the table has {width}: {separator.join(record)!r:.60}; "
                "mend that row, or use --separator, --skip-rows or --skip-footer"
            )
        writer.writerow(record[:width] if len(record) >= width else [""] * width)
    return out.getvalue()
