"""Reads and writes tables, in the format that the file's extension names."""

import io
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from hornbeam.formats.atomic import write_atomically
from hornbeam.workflow.delimited import read_delimited
from hornbeam.workflow.source import ReadOptions, Source

_PARQUET = frozenset({".parquet", ".pq"})
_UNSUPPORTED = frozenset({".xlsx", ".xls", ".ods", ".zip", ".gz", ".json", ".libsvm", ".feather"})
_FORMULA_START = r"^\s*[=+\-@]"
_HARMLESS = r"^[+-]?[0-9.]*$"  # a signed number or a bare sign is no formula


def read_source(path: Path, options: ReadOptions) -> Source:
    """The columns of a Parquet file, or of a delimited text file under any other extension."""
    if _is_parquet(path):
        with path.open("rb") as file:
            try:
                frame = pl.read_parquet(file)
            except pl.exceptions.PolarsError as error:
                raise ValueError(f"{path} is not a readable Parquet file: {error}") from error
        source = Source(frame, pl.int_range(1, frame.height + 1, eager=True))
    else:
        source = read_delimited(path, options)
    if source.frame.is_empty():
        raise ValueError(f"{path} has no rows of data")
    return source


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in _UNSUPPORTED:
        raise ValueError(f"{path}: {path.suffix} tables are not supported; use CSV, TSV or Parquet")
    return path.suffix.lower() in _PARQUET


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that would destroy an input or cannot be written."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device; name a file")
    if path.exists() and any(map(path.samefile, inputs)):
        raise ValueError(f"{path} is also an input, and would be overwritten; choose another name")


def write_table(frame: pl.DataFrame, path: Path) -> list[str]:
    """Replace ``path`` with the whole table, or leave it as it was. Returns notes for the user."""
    content = io.BytesIO()
    if _is_parquet(path):
        written = frame
        written.write_parquet(content)
    else:
        written = frame.with_columns(_as_literal(pl.col(pl.String)))
        written.write_csv(content, separator="\t" if path.suffix.lower() == ".tsv" else ",")
    write_atomically(path, content.getvalue())
    if written.equals(frame):
        return []
    return ["Text that a spreadsheet would run as a formula starts with an apostrophe; Parquet keeps it unchanged."]


def _as_literal(text: pl.Expr) -> pl.Expr:
    formula = text.str.contains(_FORMULA_START) & ~text.str.contains(_HARMLESS)
    return pl.when(formula).then(text.str.replace("^", "'")).otherwise(text)
