"""A file as columns of known kinds, and the account of what was understood."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from hornbeam.display.words import counted
from hornbeam.workflow.columns import Column, ColumnReader, Kind
from hornbeam.workflow.files.formats import read_source
from hornbeam.workflow.source import Notes, ReadOptions, listing, one_or_several
from hornbeam.workflow.values.identifiers import is_identifier, is_pandas_index

ADVICE = "mend it, declare it with --missing, or name the column in --text or --drop"


def read_table(
    table: Any, *, drop: Sequence[str] = (), text: Sequence[str] = (), verbose: bool = True, **options: Any
) -> pl.DataFrame:
    """A CSV, TSV, Parquet, xlsx or LIBSVM file as the commands read it, identifiers included.

        flats = read_table("flats.csv", encoding="gbk", missing=["-200"])

    Text becomes categorical. The keywords are the command line's flags, and ``verbose`` prints what was understood.
    """
    settings = ReadOptions(**options)
    source = read_source(table, settings)
    frame, columns = read_columns(ColumnReader(source, settings), drop, text, keep=source.frame.columns)
    if verbose:
        print("\n".join(account(frame.height, columns, "column", list(source.notes))))  # noqa: T201
    return frame


def read_columns(
    reader: ColumnReader, drop: Sequence[str], text: Sequence[str], keep: Sequence[str]
) -> tuple[pl.DataFrame, list[Column]]:
    """All columns but those in ``drop``, empty ones, and identifiers that are in neither ``keep`` nor ``text``."""
    source = reader.source
    unused, categorical, kept = (set(map(source.find, one_or_several(names))) for names in (drop, text, keep))
    columns, values, empty, identifiers = [], [], [], []
    for name in (name for name in source.frame.columns if name not in unused):
        kind = Kind.TEXT if name in categorical else reader.kind(name)
        may_identify = name not in kept and name not in categorical
        if kind is None:
            empty.append(name)
        elif may_identify and (is_pandas_index(name) or (kind is Kind.TEXT and is_identifier(reader.text(name)))):
            identifiers.append(name)
        else:
            column = reader.describe(name, kind)
            read = reader.read(column, ADVICE)
            if kind is Kind.NUMBER and may_identify and is_identifier(read):
                identifiers.append(name)
            else:
                columns.append(column)
                values.append(read)
    note_left_out(source.notes, empty, identifiers)
    return pl.DataFrame(values), columns


def note_left_out(notes: Notes, empty: Sequence[str], identifiers: Sequence[str]) -> None:
    if empty:
        notes.append(f"Columns without values left out: {listing(empty)}.")
    if identifiers:
        notes.append(f"Columns left out as identifiers: {listing(identifiers)}; --keep keeps one.")


def account(n_rows: int, columns: Sequence[Column], noun: str, notes: Sequence[str]) -> list[str]:
    """Lines that say how many rows there are, each column's kind, and what was left out or changed."""
    names = {kind: [column.name for column in columns if column.kind is kind] for kind in sorted(Kind)}
    kinds = [f"  {kind:<9}{listing(of_kind)}" for kind, of_kind in names.items() if of_kind]
    return [f"Read {counted(n_rows, 'row')} with {counted(len(columns), noun)}:", *kinds, *notes]
