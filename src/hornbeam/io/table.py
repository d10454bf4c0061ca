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
    """Read a file as the commands and ``tune`` read it, but keep its columns of identifiers.

    It finds the separator and the header, and parses numbers, units and dates. Where a file could mean two things, it
    raises an error that names the option that decides.

    Parameters
    ----------
    table : path or frame
        A file of delimited text, Parquet, Feather, JSON Lines or LIBSVM, which may be compressed, or a workbook. It may
        also be a pandas, polars or Arrow table.
    drop : list of str, default=()
        Columns to leave out.
    text : list of str, default=()
        Columns that are categorical, although they look like numbers or dates.
    verbose : bool, default=True
        Whether to print what was understood.
    **options : object
        How to read the table, where it does not show that itself. These are the command line's flags.

        - ``encoding`` is the encoding of a text file, such as ``"cp1252"``. The default is ``"utf-8"``.
        - ``separator`` is the character between fields.
        - ``sheet`` is the name of a workbook's sheet. The default is the first visible one.
        - ``skip_rows`` and ``skip_footer`` are the numbers of rows to skip above the header and at the end.
        - ``no_header=True`` says that the first row holds values, and ``header_rows`` is the number of header rows.
        - ``totals`` is ``"drop"`` or ``"keep"``, for rows that sum other rows.
        - ``decimal`` is ``"point"`` or ``"comma"``.
        - ``date_order`` is ``"day-first"``, ``"month-first"`` or ``"year-first"``.
        - ``case`` is ``"fold"`` or ``"keep"``, for labels that differ only in their letter case.
        - ``missing`` lists further values that mean missing, and ``not_missing`` lists usual ones, such as ``"NA"``,
          that do not.
        - ``keep`` lists columns that look like identifiers, but that training should use as features.

    Returns
    -------
    polars.DataFrame
        Numbers and dates have their own types. Prose is strings, and other text is categories.

    Raises
    ------
    ValueError
        If the table cannot be read, or could be read in two ways. The message names the row, the value and the option.

    Examples
    --------
    >>> import hornbeam
    >>> with open("flats.csv", "w") as file:
    ...     print("area;price", file=file)
    ...     print("48,5;90", file=file)
    ...     print("75,0;-1", file=file)
    >>> hornbeam.read_table("flats.csv", missing=[-1], verbose=False).to_dicts()
    [{'area': 48.5, 'price': 90}, {'area': 75.0, 'price': None}]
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
