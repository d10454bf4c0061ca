"""A LIBSVM file as a table: ``label``, ``qid`` if it has one, and a column ``fN`` for each index N."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hornbeam.data.schema import Schema
from hornbeam.data.text.notes import Notes
from hornbeam.io.compression import unpacked
from hornbeam.io.source import Source
from hornbeam.model.formats.matrix_files import read_libsvm

_MOST_COLUMNS = 50_000
_MOST_CELLS = 1 << 29
_PART_CELLS = 1 << 22


def read_sparse(path: Path, notes: Notes, part_size: int | None, schema: Schema | None) -> Iterator[Source]:
    """An absent entry is zero. With a model's ``schema``, it is what the model takes it for."""
    start = 0
    least_width = _width(schema)
    for matrix, labels, queries in _matrices(path, part_size):
        width = least_width or matrix.shape[1]  # no tree uses an index that training never saw
        step = max(_PART_CELLS // width if part_size else len(labels), 1)
        if width > _MOST_COLUMNS or step * width > _MOST_CELLS:
            raise ValueError(
                f"{path} makes a table of {len(labels):,} by {width:,}, and the limit is {_MOST_COLUMNS:,} columns "
                f"and {_MOST_CELLS:,} cells; hornbeam.DMatrix('{path}?format=libsvm') keeps it sparse"
            )
        matrix.resize(len(labels), width)
        for first in range(0, len(labels), step):
            rows = slice(first, first + step)
            entries = matrix[rows].tocoo()
            values = np.full(entries.shape, np.nan if schema and schema.absent_is_missing else 0.0, order="F")
            values[entries.row, entries.col] = entries.data
            columns = {"label": labels[rows]} | ({"qid": queries[rows]} if len(queries) == len(labels) else {})
            frame = pl.DataFrame(columns | {f"f{j}": values[:, j] for j in range(width)}, nan_to_null=True)
            yield Source(frame, pl.int_range(start + 1, start + 1 + frame.height, eager=True), notes=notes)
            start += frame.height


def _matrices(path: Path, part_size: int | None) -> Iterator[tuple[Any, Any, Any]]:
    with unpacked(path) as plain:
        for offset in range(0, plain.stat().st_size, part_size) if part_size else [0]:
            try:
                yield read_libsvm(plain, offset=offset, length=part_size or -1)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"cannot read {path} as LIBSVM: {error}") from error


def _width(schema: Schema | None) -> int:
    """How many columns it takes to hold a model's features, of which training may have left some out."""
    if schema is None:
        return 0
    indices = [int(name[1:]) for name in schema.names or () if name[:1] == "f" and name[1:].isdecimal()]
    return max(schema.n_features, max(indices, default=0) + 1)
