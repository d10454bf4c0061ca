"""Reads and writes tables, in the format that the file's extension names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from hornbeam.data.schema import Schema
from hornbeam.formats.atomic import replacing
from hornbeam.workflow.files.delimited import read_delimited
from hornbeam.workflow.files.libsvm import read_sparse
from hornbeam.workflow.files.workbook import read_workbook
from hornbeam.workflow.source import Notes, ReadOptions, Source

_PARQUET = frozenset({".parquet", ".pq"})
_WORKBOOKS = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})
_LIBSVM = frozenset({".libsvm", ".svm", ".svmlight"})
_UNSUPPORTED = frozenset({".zip", ".gz", ".json", ".feather"})
_BYTES_PER_CELL = 4
_TRAINING_BYTES_PER_CELL, _TRAINING_BYTES_PER_CHARACTER = 40, 10  # as read, as converted, and in the folds
_FORMULA_START = r"^\s*[=+\-@]"
_HARMLESS = r"^[+-]?[0-9.]*$"  # a signed number or a bare sign is no formula


def as_path(table: Any) -> Path | None:
    """The file that ``table`` names, or None if it is a frame."""
    return Path(table).expanduser() if isinstance(table, str | os.PathLike) else None


def read_source(table: Any, options: ReadOptions, schema: Schema | None = None) -> Source:
    """All of a file, or of a pandas, polars or Arrow table."""
    [source] = read_parts(table, options, None, schema)
    return source


def read_parts(
    table: Any, options: ReadOptions, part_size: int | None = None, schema: Schema | None = None
) -> Iterator[Source]:
    """The rows in parts of about ``part_size`` bytes of the file, which share their notes and what is settled.

    A workbook or a frame is one part. ``schema`` is that of the model, if any, for which a sparse file is read.
    """
    parts, first = partial(_parts, table, options, part_size, schema), None
    for source in parts():
        if patterns := [name for name in source.frame.columns if name.startswith("^") and name.endswith("$")]:
            raise ValueError(f"rename the column {patterns[0]!r}: polars takes a name between ^ and $ for a pattern")
        first = first or source
        source.settled, source.all_parts = first.settled, parts if part_size else None
        yield source
    if first is None:
        raise ValueError(f"{as_path(table) or 'the table'} has no rows of data")


def _parts(table: Any, options: ReadOptions, part_size: int | None, schema: Schema | None) -> Iterator[Source]:
    path, notes = as_path(table), Notes()
    suffix = path.suffix.lower() if path else ""
    sources: Iterable[Source]
    if path is None:
        sources = [_numbered(_as_polars(table), 0, notes)]
    elif suffix in _UNSUPPORTED:
        raise ValueError(f"{path}: {suffix} tables are not supported; use CSV, TSV, Parquet, xlsx or LIBSVM")
    elif suffix in _PARQUET:
        sources = _read_parquet(path, notes, part_size)
    elif suffix in _WORKBOOKS:
        sources = [read_workbook(path, options, notes)]
    elif suffix in _LIBSVM:
        sources = read_sparse(path, notes, part_size, schema)
    else:
        sources = read_delimited(path, options, notes, part_size)
    return (source for source in sources if not source.frame.is_empty())


def _as_polars(table: Any) -> pl.DataFrame:
    import narwhals

    frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise ValueError(f"expected a path or a pandas, polars or Arrow table, but found {type(table).__name__}")
    if frame.implementation.is_pandas():
        from hornbeam.workflow.files.pandas_frames import from_pandas

        return from_pandas(table)
    return frame.to_polars()


def _numbered(frame: pl.DataFrame, start: int, notes: Notes) -> Source:
    return Source(frame, pl.int_range(start + 1, start + 1 + frame.height, eager=True), notes=notes)


def _read_parquet(path: Path, notes: Notes, part_size: int | None) -> Iterator[Source]:
    with _scanned(path) as (scan, n_rows, width):
        step = max(part_size // (_BYTES_PER_CELL * max(width, 1)) if part_size else n_rows, 1)
        for start in range(0, n_rows, step):
            yield _numbered(scan.slice(start, step).collect(), start, notes)


@contextmanager
def _scanned(path: Path) -> Iterator[tuple[pl.LazyFrame, int, int]]:
    """A Parquet file, with its numbers of rows and columns."""
    with path.open("rb") as file:
        try:
            scan = pl.scan_parquet(file)
            yield scan, scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"{path} is not a readable Parquet file: {error}") from error


def is_csv_or_parquet(path: Path) -> bool:
    return path.suffix.lower() not in _UNSUPPORTED | _WORKBOOKS | _LIBSVM


def memory_to_train(path: Path) -> int:
    """Roughly the bytes that it takes to read a CSV or Parquet file whole, and to train on it."""
    if path.suffix.lower() not in _PARQUET:
        return _TRAINING_BYTES_PER_CHARACTER * path.stat().st_size
    with _scanned(path) as (_, n_rows, width):
        return _TRAINING_BYTES_PER_CELL * n_rows * width


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that would destroy an input or cannot be written."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device; name a file")
    if path.exists() and any(map(path.samefile, inputs)):
        raise ValueError(f"{path} is also an input, and would be overwritten; choose another name")


def write_table(parts: Iterable[pl.DataFrame], path: Path) -> list[str]:
    """Replace ``path`` with the parts, one below the other, or leave it as it was. Returns notes for the user."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED | _WORKBOOKS | _LIBSVM:
        raise ValueError(f"{path}: {suffix} tables cannot be written; use CSV, TSV or Parquet")
    with replacing(path) as file:
        if suffix in _PARQUET:
            _write_parquet(parts, file, path.parent)
        elif _write_delimited(parts, file, "\t" if suffix == ".tsv" else ","):
            return ["Text that a spreadsheet would run as a formula starts with an apostrophe; Parquet keeps it as is."]
    return []


def _write_parquet(parts: Iterable[pl.DataFrame], file: BinaryIO, beside: Path) -> None:
    """Polars cannot append to a Parquet file, but it joins several without loading them."""
    with TemporaryDirectory(prefix=".hornbeam-", dir=beside) as folder:
        pieces = []
        for number, part in enumerate(parts):
            pieces.append(Path(folder, f"{number}.parquet").absolute())
            part.write_parquet(pieces[-1], compression="lz4")
        pl.scan_parquet(pieces, glob=False, hive_partitioning=False).sink_parquet(file)


def _write_delimited(parts: Iterable[pl.DataFrame], file: BinaryIO, separator: str) -> bool:
    """Returns whether any text had to be marked as text."""
    is_marked = False
    for number, part in enumerate(parts):
        plain = part.with_columns((pl.selectors.categorical() | pl.selectors.enum()).cast(pl.String))
        written = plain.with_columns(_as_literal(pl.col(pl.String)))
        written.columns = pl.select(_as_literal(pl.lit(pl.Series(part.columns)))).to_series().to_list()
        is_marked |= not written.equals(plain)
        try:
            file.write(written.write_csv(separator=separator, include_header=number == 0).encode())
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"these columns cannot be written as text ({error}); write Parquet") from error
    return is_marked


def _as_literal(text: pl.Expr) -> pl.Expr:
    formula = text.str.contains(_FORMULA_START) & ~text.str.contains(_HARMLESS)
    return pl.when(formula).then(text.str.replace("^", "'")).otherwise(text)
