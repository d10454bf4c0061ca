"""Reads and writes tables, in the format that the file's extension names."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl

from hornbeam.data.schema import Schema
from hornbeam.data.text.notes import Notes
from hornbeam.io.columns import from_pandas
from hornbeam.io.compression import (
    compressing,
    content_suffix,
    copied,
    is_compressed,
    named_suffix,
    plain_size,
)
from hornbeam.io.delimited import read_delimited
from hornbeam.io.libsvm import read_sparse
from hornbeam.io.source import ReadOptions, Source
from hornbeam.io.totals.parts import without_totals
from hornbeam.io.typed import FEATHER, JSON_LINES, PARQUET, count_cells, read_columnar, read_json_lines
from hornbeam.io.workbook import read_workbook
from hornbeam.model.formats.atomic import replacing

_COLUMNAR = PARQUET | FEATHER
_WORKBOOKS = frozenset({".xlsx", ".xlsm", ".xls", ".ods"})
_LIBSVM = frozenset({".libsvm", ".svm", ".svmlight"})
_ARCHIVES = frozenset({".7z", ".rar", ".tar", ".tgz", ".zst", ".lz4", ".gz", ".bz2", ".xz", ".zip"})
_COMPRESSIBLE = frozenset({".csv", ".tsv", ".txt", ".jsonl", ".ndjson"})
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
    """The rows in parts of about ``part_size`` bytes of the file, which share their notes.

    A workbook or a frame is one part. ``schema`` is that of the model, if the table is read for one. It says what
    a sparse file's absent entries are, and makes a row of empty cells a record, which needs its prediction.
    """
    has_rows = False
    for source in _parts(table, options, part_size, schema):
        if patterns := [name for name in source.frame.columns if name.startswith("^") and name.endswith("$")]:
            raise ValueError(f"rename the column {patterns[0]!r}: polars takes a name between ^ and $ for a pattern")
        has_rows = True
        yield source
    if not has_rows:
        raise ValueError(f"{as_path(table) or 'the table'} has no rows of data")


def _parts(table: Any, options: ReadOptions, part_size: int | None, schema: Schema | None) -> Iterator[Source]:
    path = as_path(table)
    sources = _read_file(path, options, part_size, schema) if path else _numbered([_as_polars(table)])
    return (source for source in sources if source.frame.height)


def _read_file(path: Path, options: ReadOptions, part_size: int | None, schema: Schema | None) -> Iterator[Source]:
    suffix = _format(path)
    if suffix in _ARCHIVES:
        raise ValueError(f"{path}: a {suffix} archive cannot be read; unpack it and name the table")
    if suffix in _COLUMNAR:
        return _numbered(read_columnar(path, part_size))
    if suffix in JSON_LINES:
        return _numbered(read_json_lines(path, options.encoding, part_size))
    if suffix in _LIBSVM:
        return read_sparse(path, Notes(), part_size, schema)
    keeps_empty_rows = schema is not None
    if suffix in _WORKBOOKS:
        return without_totals(lambda: iter([read_workbook(path, options, keeps_empty_rows)]), options)
    return _read_text(path, options, part_size, keeps_empty_rows)


def _read_text(path: Path, options: ReadOptions, part_size: int | None, keeps_empty_rows: bool) -> Iterator[Source]:
    """The search for totals may read the parts twice, which a pipe does not allow, so that is copied first."""
    with copied(path) if part_size and not path.is_file() else nullcontext(path) as readable:
        yield from without_totals(partial(read_delimited, readable, options, part_size, keeps_empty_rows), options)


def _format(path: Path) -> str:
    """The extension of the format that an input holds."""
    return ".parquet" if path.is_dir() else content_suffix(path)


def _as_polars(table: Any) -> pl.DataFrame:
    import narwhals

    frame = narwhals.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise ValueError(f"expected a path or a pandas, polars or Arrow table, but found {type(table).__name__}")
    if frame.implementation.is_pandas():
        return from_pandas(table)
    return frame.to_polars()


def _numbered(frames: Iterable[pl.DataFrame]) -> Iterator[Source]:
    notes = Notes()
    start = 0
    for frame in frames:
        yield Source(frame, pl.int_range(start + 1, start + 1 + frame.height, eager=True), notes=notes)
        start += frame.height


def is_read_in_parts(path: Path) -> bool:
    """Whether the table can be trained on a part at a time."""
    return _format(path) not in _WORKBOOKS | _LIBSVM


def memory_to_train(path: Path) -> int:
    """Roughly the bytes that it takes to read such a table whole, and to train on it."""
    suffix = _format(path)
    if suffix in _COLUMNAR:
        return _TRAINING_BYTES_PER_CELL * count_cells(path)
    return 0 if suffix in _ARCHIVES else _TRAINING_BYTES_PER_CHARACTER * plain_size(path)


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that would destroy an input, cannot be written or is misnamed."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device; name a file")
    if path.suffix.lower() in _ARCHIVES and not (is_compressed(path) and named_suffix(path) in _COMPRESSIBLE):
        raise ValueError(
            f"cannot write {path}: only a table of text is compressed, under a name like out.csv.gz, .bz2, .xz or "
            f".zip; leave out {path.suffix}"
        )
    for given in inputs:
        if path.exists() and path.samefile(given):
            raise ValueError(f"{path} is also an input, and would be overwritten; choose another name")
        if path.suffix.lower() in PARQUET and path.resolve().is_relative_to(given.resolve()):
            raise ValueError(f"{path} would become a part of the input {given}; write it outside that folder")


def write_table(parts: Iterable[pl.DataFrame], path: Path) -> list[str]:
    """Replace ``path`` with the parts, one below the other, or leave it as it was. Returns notes for the user."""
    suffix = named_suffix(path)
    if suffix in {".json"} | _ARCHIVES | _WORKBOOKS | _LIBSVM:
        raise ValueError(f"{path}: {suffix} tables cannot be written; use .csv, .tsv, .parquet, .feather or .jsonl")
    with replacing(path) as draft, compressing(draft, path) as file:
        if suffix in _COLUMNAR:
            _write_columnar(parts, file, path)
        elif suffix in JSON_LINES:
            file.writelines(part.write_ndjson().encode() for part in parts)
        elif _write_delimited(parts, file, "\t" if suffix == ".tsv" else ","):
            return ["Text that a spreadsheet would run as a formula starts with an apostrophe; Parquet keeps it as is."]
    return []


def _write_columnar(parts: Iterable[pl.DataFrame], file: IO[bytes], path: Path) -> None:
    """Polars cannot append to a Parquet or Feather file, but it joins several without loading them."""
    with TemporaryDirectory(prefix=".hornbeam-", dir=path.parent) as folder:
        pieces = []
        for number, part in enumerate(parts):
            pieces.append(Path(folder, f"{number}.parquet").absolute())
            encoded = io.BytesIO()  # Python writes the bytes, as it reports a full disk as an OSError
            part.write_parquet(encoded, compression="lz4")
            pieces[-1].write_bytes(encoded.getvalue())
        joined = pl.scan_parquet(pieces, glob=False, hive_partitioning=False)
        try:
            if named_suffix(path) in FEATHER:
                joined.sink_ipc(file)
            else:
                joined.sink_parquet(file)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise OSError(f"cannot write {path}: {error}") from error


def _write_delimited(parts: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> bool:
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
