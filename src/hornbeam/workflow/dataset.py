"""A file read for training: features of known kinds, and a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.workflow.columns import Column, ColumnReader
from hornbeam.workflow.files import read_source
from hornbeam.workflow.source import ReadOptions, listing, one_or_several
from hornbeam.workflow.table import account, read_columns
from hornbeam.workflow.target import Target, read_target


@dataclass(frozen=True)
class Dataset:
    features: pl.DataFrame
    labels: NDArray[np.float64]
    columns: list[Column]
    target: Target
    options: ReadOptions
    notes: list[str]

    def account(self, inferred: bool) -> list[str]:
        """Lines that say what was understood. ``inferred`` is whether the task was."""
        name, classes = self.target.name, self.target.classes
        task = f"classification of {name!r} into {listing(classes)}" if classes else f"regression of {name!r}"
        lines = account(len(self.labels), self.columns, "feature", self.notes)
        return [*lines, f"Task: {task}{' (inferred; --task overrides it)' if inferred else ''}."]


def read_dataset(
    table: Any,
    target: str,
    options: ReadOptions,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
) -> Dataset:
    """The rows of a file or frame that have a target. ``drop`` leaves columns out; ``text`` makes them categorical."""
    source = read_source(table, options)
    reader = ColumnReader(source, options)
    target = source.find(target)
    categorical = set(map(source.find, one_or_several(text)))
    described, labels = read_target(reader, target, task or ("classification" if target in categorical else None))

    absent = pl.Series(np.isnan(labels))
    if absent.any():
        spellings = source.frame[target].filter(absent).drop_nulls().unique().sort().to_list()
        written = f" (written {listing(spellings, 3)}; --not-missing keeps a label)" if spellings else ""
        source.notes.append(f"Rows without a target left out: {absent.sum():,}{written}.")
        source.frame, source.rows = source.frame.filter(~absent), source.rows.filter(~absent)

    features, columns = read_columns(reader, [target, *one_or_several(drop)], text, options.keep)
    if not columns:
        left_out = "".join(f" {note}" for note in source.notes)
        raise ValueError(f"the table has no column to learn from besides the target.{left_out}")
    return Dataset(features, labels[~np.isnan(labels)], columns, described, options, list(source.notes))
