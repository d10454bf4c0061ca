"""From the arguments of a matrix's constructor to the data that it holds."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hornbeam.api.prediction import has_no_rows
from hornbeam.data.batches import Batches, DataIter
from hornbeam.data.info import Info
from hornbeam.data.inputs.frames import check_same_order, open_frame
from hornbeam.data.inputs.tables import to_table, with_titles
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.schema import Schema
from hornbeam.data.sources import BatchSource, BorrowedSource, DataSource, TableSource
from hornbeam.data.spill_store import DiskSpillStore
from hornbeam.data.table import Table
from hornbeam.model.formats.matrix_files import read_matrix

_INDEXED_FIELDS = ("label", "weight", "base_margin", "qid", "label_lower_bound", "label_upper_bound")

Storage = Literal["copy", "borrow", "disk"]
"""How a matrix holds its values. To borrow from an iterator is to run it again, and only an iterator's go to disk."""


def read_data(
    data: Any,
    storage: Storage,
    fields: Mapping[str, Any],
    *,
    missing: float | None,
    feature_names: Iterable[str] | None = None,
    feature_types: Iterable[str] | None = None,
    nthread: int | None,
) -> MatrixData:
    """Read features of any kind. ``fields`` has labels and the like, and overrides those of a file or an iterator."""
    source: DataSource
    if isinstance(data, DataIter):
        folder = folder_for_pages(data.cache_prefix) if storage == "disk" else None
        batches = Batches(data, missing, partial(with_titles, names=listed(feature_names), types=listed(feature_types)))
        source = TableSource(batches.gather()) if storage == "copy" else BatchSource(batches, folder)
        return MatrixData(source, batches.info.updated(**fields), nthread)
    fields_in_file: dict[str, Any] = {}
    if isinstance(data, str | os.PathLike):
        table, fields_in_file = read_matrix(data, missing)
        table = with_titles(table, feature_names, feature_types)
    elif has_no_rows(data):
        table = with_titles(_without_rows(data), feature_names, feature_types)
    else:
        table = to_table(data, missing=missing, feature_names=feature_names, feature_types=feature_types)
    check_same_order(data, **{name: fields.get(name) for name in _INDEXED_FIELDS})
    info = Info(table.n_rows, table.schema.n_features).updated(**fields_in_file).updated(**fields)
    source = TableSource(table.copy()) if storage == "copy" else BorrowedSource(table, nthread)
    return MatrixData(source, info, nthread)


def _without_rows(data: Any) -> Table:
    """Only the number and the names of the columns, since their types cannot be told without values."""
    frame = open_frame(data)
    names = tuple(frame.names) if frame is not None and frame.names else None
    return Table(Schema(data.shape[1], names), 0, dense=np.empty(data.shape, np.float32))


def folder_for_pages(cache_prefix: str | None) -> str:
    prefix = Path(cache_prefix or tempfile.gettempdir()).resolve()
    folder = str(prefix if prefix.is_dir() else prefix.parent)
    DiskSpillStore(folder)  # refuses a folder that cannot be written to, before any data is read
    return folder


def listed(names: Iterable[str] | None) -> Iterable[str] | None:
    """Feature names or types, in a form that can be read again for each batch."""
    return names if names is None or isinstance(names, str) else tuple(names)


def check_split_mode(data_split_mode: int) -> None:
    if data_split_mode != 0:
        raise ValueError(f"data_split_mode is {data_split_mode!r}, but data can be split by rows only (0)")
