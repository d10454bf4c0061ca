"""A raw table, read whole, and the account of what was understood."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from hornbeam.data.table import Table
from hornbeam.data.text.reading import Reading
from hornbeam.errors import listing
from hornbeam.io.cells import conform_cells, new_reading
from hornbeam.io.columns import Column, Kind, as_frame, as_series, describe_columns
from hornbeam.io.formats import read_source
from hornbeam.io.source import ReadOptions, Source, one_or_several
from hornbeam.io.survey import Survey
from hornbeam.model.display.words import counted


def read_table(
    table: Any, *, drop: Sequence[str] = (), text: Sequence[str] = (), verbose: bool = True, **options: Any
) -> pl.DataFrame:
    """Read a file as the commands read it, identifiers included.

    Parameters
    ----------
    table : path or frame
        A file of any format that ``hornbeam train`` takes, or a pandas, polars or Arrow table.
    drop : list of str
        Columns to leave out.
    text : list of str
        Columns that are categorical, although they look like numbers or dates.
    verbose : bool, default True
        Whether to print what was understood.
    **options
        The command line's flags for reading, such as ``encoding`` and ``missing``.

    Returns
    -------
    polars.DataFrame
        Numbers and dates in their own types, prose as strings, and other text as categories.

    Examples
    --------
    >>> flats = read_table("flats.csv", encoding="gbk", missing=["-200"])
    """
    settings = ReadOptions(**options)
    source = read_source(table, settings)
    reading = new_reading(settings)
    survey = new_survey(source, settings, reading, drop, text, keep=source.frame.columns)
    cells = survey.add(source)
    schema = survey.fit(source.notes, prose=True)
    frame = as_frame(conform_cells(cells, schema.names or (), source, schema, reading))
    if verbose:
        print("\n".join(account(frame.height, describe_columns(schema), "column", list(source.notes))))  # noqa: T201
    for name in frame.columns:  # trees would read long integers as floats, but a user may need all their digits
        if cells[name].exact is not None and frame[name].dtype.is_numeric():
            frame = frame.with_columns(as_series(cells[name]).alias(name).set(frame[name].is_null(), None))
    return frame


def new_survey(
    source: Source,
    options: ReadOptions,
    reading: Reading,
    drop: Sequence[str],
    text: Sequence[str],
    keep: Sequence[str],
) -> Survey:
    """Of all columns but those in ``drop``. The names may be spelled otherwise than in the file."""
    unused, categorical, kept = (set(map(source.find, one_or_several(names))) for names in (drop, text, keep))
    return Survey([name for name in source.frame.columns if name not in unused], options, reading, categorical, kept)


def fit_and_read(
    source: Source,
    options: ReadOptions,
    reading: Reading,
    drop: Sequence[str],
    text: Sequence[str],
    prose: bool = False,
) -> Table:
    """All columns but those in ``drop``, empty ones, and identifiers in neither ``options.keep`` nor ``text``.

    Free text is left out like an identifier, unless the caller can read ``prose``.
    """
    survey = new_survey(source, options, reading, drop, text, options.keep)
    cells = survey.add(source)
    schema = survey.fit(source.notes, prose=prose)
    survey.check_learnable(schema)
    return conform_cells(cells, schema.names or (), source, schema, reading)


def account(n_rows: int, columns: Sequence[Column], noun: str, notes: Sequence[str]) -> list[str]:
    """Lines that say how many rows there are, each column's kind, and what was left out or changed."""
    names = {kind: [column.name for column in columns if column.kind is kind] for kind in sorted(Kind)}
    kinds = [f"  {kind:<9}{listing(of_kind)}" for kind, of_kind in names.items() if of_kind]
    return [f"Read {counted(n_rows, 'row')} with {counted(len(columns), noun)}:", *kinds, *notes]
