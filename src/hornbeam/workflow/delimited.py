"""Finds the table in a CSV or TSV file: its separator, its header and its rows.

Rows are numbered from 1 at the top of the file, as a spreadsheet numbers them.
"""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from hornbeam.workflow.source import ReadOptions, Source, fold

_SEPARATORS = "\t;|,"  # the comma loses a tie, since it may be a decimal mark
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1 << 22
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "合计", "合計"})


def read_delimited(path: Path, options: ReadOptions) -> Source:
    """Every cell as text without its padding. Empty cells are null, and empty rows are left out."""
    text = _decode(path, options.encoding).rstrip("\n")
    if options.skip_footer:
        text = text.rsplit("\n", options.skip_footer)[0]
    start = options.skip_rows or 0
    separator = options.separator or max(_SEPARATORS, key=lambda mark: _regularity(_sample(text, mark, start)))
    sample = _sample(text, separator, start)
    if not any(map(_filled, sample)):
        raise ValueError(f"{path} has no rows")
    titles = _count_titles(sample, guess=options.skip_rows is None and not options.no_header)
    start += titles
    names = [f"column_{i + 1}" for i in range(len(sample[titles]))] if options.no_header else sample[titles]
    _check_names(names, start + 1)
    notes = [f"The table starts on row {start + 1}; --skip-rows overrides that."] if titles else []
    start += not options.no_header

    frame = _read_cells(text, separator, start, len(names))
    frame = frame.select(pl.all().str.strip_chars().replace("", None))
    used = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not used.all():
        notes.append(f"Empty rows left out: {(~used).sum():,}.")
    for position, name in enumerate(names):
        if not name and frame[:, position].count():
            notes.append(f"Column {position + 1} has no name and is left out.")
    frame = frame.filter(used).select(pl.nth(position).alias(name) for position, name in enumerate(names) if name)
    source = Source(frame, used.arg_true() + start + 1, separator, notes)
    if options.skip_footer is None and frame.height > 2:
        _refuse_totals(source)
    return source


def _decode(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text; name its encoding with --encoding, such as cp1252, gbk or utf-16"
        ) from error
    except LookupError as error:
        raise ValueError(f"--encoding {encoding!r} is not a known text encoding") from error


def _records(lines: io.StringIO, separator: str, strict: bool = False) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    done = 0
    try:
        for done, record in enumerate(reader, 1):  # noqa: B007
            yield record
    except csv.Error as error:
        raise ValueError(f"row {done + 1} has an unmatched quote or an overlong field ({error})") from error


def _sample(text: str, separator: str, start: int) -> list[list[str]]:
    records = _records(io.StringIO(text[:_SAMPLE_CHARACTERS]), separator)
    return [[cell.strip() for cell in record] for record in islice(records, start, start + _SAMPLE_ROWS)]


def _filled(record: list[str]) -> int:
    return sum(map(bool, record))


def _usual_width(sample: list[list[str]]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    widths = Counter(len(record) for record in sample if _filled(record))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _regularity(sample: list[list[str]]) -> int:
    """How well a separator explains the sample. One that splits nothing explains nothing."""
    width, count = _usual_width(sample)
    return count if width > 1 else 0


def _count_titles(sample: list[list[str]], guess: bool) -> int:
    """The rows above the table: empty ones and, if guessing, titles and ``key, value`` details."""
    width, _ = _usual_width(sample)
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
            "if that row is not the header, use --skip-rows or --no-header"
        )


def _read_cells(text: str, separator: str, start: int, width: int) -> pl.DataFrame:
    """The rows after the first ``start``, each checked to have ``width`` fields."""
    schema = {str(position): pl.String for position in range(width)}
    lines = io.StringIO(text)
    for _ in islice(_records(lines, separator), start):
        pass
    body = lines.read()
    # Polars is fast, but pads a short row, names no row in its errors and misses a quote after a space.
    # Where any of these may have happened, the rows go through the standard parser first.
    if f'{separator} "' not in body:
        try:
            frame = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=schema)
            if not frame[:, -1].has_nulls():
                return frame
        except pl.exceptions.PolarsError:
            pass
    regular = _regularise(text, separator, start, width)
    return pl.read_csv(regular.encode(), has_header=False, schema=schema) if regular else pl.DataFrame(schema=schema)


def _regularise(text: str, separator: str, start: int, width: int) -> str:
    """The rows as standard CSV with ``width`` fields each."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    records = enumerate(_records(io.StringIO(text), separator, strict=True), 1)
    for row, record in islice(records, start, None):
        if len(record) != width and "".join(record if len(record) < width else record[width:]).strip():
            raise ValueError(
                f"row {row} has {len(record)} fields where the table has {width}: {separator.join(record)!r:.60}; "
                "mend that row, or use --separator, --skip-rows or --skip-footer"
            )
        writer.writerow(record[:width] if len(record) >= width else [""] * width)
    return out.getvalue()


def _refuse_totals(source: Source) -> None:
    for column in source.frame:
        label = column[-1]
        if label and fold(label).rstrip(":") in _TOTALS and (column == label).sum() == 1:
            raise ValueError(
                f"row {source.rows[-1]} looks like a row of totals ({label!r}); "
                "leave it out with --skip-footer 1, or keep it with --skip-footer 0"
            )
