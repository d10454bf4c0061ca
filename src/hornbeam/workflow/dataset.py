"""A file read for training: features of known kinds, and a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.dmatrix import DMatrix
from hornbeam.workflow.columns import Column, ColumnReader
from hornbeam.workflow.files.formats import read_source
from hornbeam.workflow.source import Notes, ReadOptions, Source, listing, one_or_several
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
    is_paged: ClassVar[bool] = False

    def matrix(self, nthread: int | None) -> DMatrix:
        return DMatrix(self.features, self.labels, nthread=nthread)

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
    described, labels = read_labels(reader, target, task, target in categorical)
    keep_labelled(source, labels)
    features, columns = read_columns(reader, [target, *one_or_several(drop)], text, options.keep)
    check_has_columns(columns, source.notes)
    return Dataset(features, labels[~np.isnan(labels)], columns, described, options, list(source.notes))


def read_labels(
    reader: ColumnReader, target: str, task: str | None, is_text: bool
) -> tuple[Target, NDArray[np.float64]]:
    """As ``read_target``, with a note about the rows that have none."""
    described, labels = read_target(reader, target, task or ("classification" if is_text else None))
    source, absent = reader.source, pl.Series(np.isnan(labels))
    if absent.any():
        spellings = source.frame[target].filter(absent).drop_nulls().unique().sort().to_list()
        written = f" (written {listing(spellings, 3)}; --not-missing keeps a label)" if spellings else ""
        source.notes.append(f"Rows without a target left out: {absent.sum():,}{written}.")
    return described, labels


def keep_labelled(source: Source, labels: NDArray[np.float64]) -> None:
    if (absent := pl.Series(np.isnan(labels))).any():
        source.frame, source.rows = source.frame.filter(~absent), source.rows.filter(~absent)


def check_has_columns(columns: Sequence[Column], notes: Notes) -> None:
    if not columns:
        left_out = "".join(f" {note}" for note in notes)
        raise ValueError(f"the table has no column to learn from besides the target.{left_out}")
