"""Finds the table among a file's rows: the titles above it, its header, its empty rows and a row of totals.

Rows are numbered from 1 at the top of the file, as a spreadsheet numbers them.
"""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from hornbeam.workflow.source import Notes, ReadOptions, Source, fold

SAMPLE_ROWS = 200
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "合计", "合計"})


def find_header(sample: list[list[str]], options: ReadOptions, notes: Notes) -> tuple[list[str], int]:
    """The columns' names, and how many rows come before the values. The sample starts after ``skip_rows``."""
    if not any(map(_filled, sample)):
        raise ValueError("the file has no rows")
    titles = _count_titles(sample, guess=options.skip_rows is None and not options.no_header)
    start = (options.skip_rows or 0) + titles
    names = [f"column_{i + 1}" for i in range(len(sample[titles]))] if options.no_header else sample[titles]
    _check_names(names, start + 1)
    if titles:
        notes.append(f"The table starts on row {start + 1}; --skip-rows overrides that.")
    return names, start + (not options.no_header)


def named_table(cells: pl.DataFrame, names: Sequence[str], start: int, separator: str | None, notes: Notes) -> Source:
    """The cells that follow ``start`` rows, without empty rows and nameless columns."""
    rows = pl.int_range(start + 1, start + 1 + cells.height, eager=True)
    if all(column.has_nulls() for column in cells):
        used = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        notes.count("Empty rows are left out", len(used) - int(used.sum()))
        cells, rows = cells.filter(used), rows.filter(used)
    for position, name in enumerate(names):
        if not name and cells[:, position].count():
            notes.append(f"Column {position + 1} has no name and is left out.")
    frame = pl.DataFrame([column.alias(name) for column, name in zip(cells, names, strict=True) if name])
    flags = f"--skip-rows, --no-header or {'--separator' if separator else '--sheet'}"
    return Source(frame, rows, separator, notes, layout_flags=flags)


def refuse_totals(source: Source) -> None:
    for column in source.frame if source.frame.height > 2 else ():
        label = column[-1]
        if isinstance(label, str) and fold(label).rstrip(":") in _TOTALS and (column == label).sum() == 1:
            raise ValueError(
                f"row {source.rows[-1]} looks like a row of totals ({label!r}); "
                "leave it out with --skip-footer 1, or keep it with --skip-footer 0"
            )


def usual_width(sample: list[list[str]]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it."""
    widths = Counter(len(record) for record in sample if _filled(record))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _filled(record: list[str]) -> int:
    return sum(map(bool, record))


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
            "if that row is not the header, use --skip-rows or --no-header"
        )
