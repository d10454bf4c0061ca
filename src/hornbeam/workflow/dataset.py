"""A file read for training: features of known kinds, and a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.workflow.columns import Column, ColumnReader, Kind
from hornbeam.workflow.files import read_source
from hornbeam.workflow.source import ReadOptions, listing
from hornbeam.workflow.target import Target, read_target

_ADVICE = "mend it, declare it with --missing, or name the column in --text or --drop"


@dataclass(frozen=True)
class Dataset:
    features: pl.DataFrame
    labels: NDArray[np.float64]
    columns: list[Column]
    target: Target
    options: ReadOptions
    notes: list[str]


def read_dataset(
    path: Path,
    target: str,
    options: ReadOptions,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
) -> Dataset:
    """Read every row that has a target. Columns in ``drop`` are left out, and those in ``text`` are categorical."""
    source = read_source(path, options)
    reader = ColumnReader(source, options)
    target = source.find(target)
    unused, categorical = {target, *map(source.find, drop)}, set(map(source.find, text))
    described, labels = read_target(reader, target, task or ("classification" if target in categorical else None))

    absent = pl.Series(np.isnan(labels))
    if absent.any():
        spellings = source.frame[target].filter(absent).drop_nulls().unique().sort().to_list()
        written = f" (written {listing(spellings, 3)}; --not-missing keeps a label)" if spellings else ""
        source.notes.append(f"Rows without a target left out: {absent.sum():,}{written}.")
        source.frame, source.rows = source.frame.filter(~absent), source.rows.filter(~absent)

    columns, features, empty = [], [], []
    for name in (name for name in source.frame.columns if name not in unused):
        if kind := Kind.TEXT if name in categorical else reader.kind(name):
            columns.append(reader.describe(name, kind))
            features.append(reader.read(columns[-1], _ADVICE))
        else:
            empty.append(name)
    if empty:
        source.notes.append(f"Columns without values left out: {listing(empty)}.")
    if not columns:
        raise ValueError(f"{path} has no column to learn from besides the target")
    return Dataset(pl.DataFrame(features), labels[~np.isnan(labels)], columns, described, options, source.notes)
