"""A raw table read for training: features with a fitted schema, and a target."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.automl.exposure import with_exposure
from hornbeam.automl.roles import Floats, Roles
from hornbeam.automl.target import TargetColumn, read_target
from hornbeam.data.inputs.conform import select_features
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.data.text.notes import Notes
from hornbeam.data.text.reading import Reading
from hornbeam.errors import listing, setting
from hornbeam.io.cells import new_reading
from hornbeam.io.columns import Column, as_frame, describe_columns
from hornbeam.io.formats import read_source
from hornbeam.io.source import ReadOptions, Source, one_or_several
from hornbeam.io.table import account, fit_and_read


@dataclass(frozen=True)
class Dataset:
    table: Table
    """The features. Their schema becomes the model's."""

    labels: NDArray[np.float64]
    target: TargetColumn
    notes: list[str]
    roles: Roles = field(default_factory=Roles, kw_only=True)
    is_paged: ClassVar[bool] = False

    @property
    def weights(self) -> Floats | None:
        return self.roles.weights

    @property
    def exposures(self) -> Floats | None:
        return self.roles.exposures

    @property
    def times(self) -> Floats | None:
        return self.roles.times

    @cached_property
    def model_table(self) -> Table:
        """What the finished model predicts from: ``table``, and then any exposure."""
        return with_exposure(self.table, self.roles)

    @cached_property
    def columns(self) -> list[Column]:
        return describe_columns(self.table.schema)

    @cached_property
    def features(self) -> pl.DataFrame:
        return as_frame(self.table)

    def matrix(self, nthread: int | None) -> DMatrix:
        return DMatrix(self.table, self.labels, nthread=nthread)

    def without(self, name: str, note: str) -> Self:
        """The same rows without one feature."""
        kept = [j for j, column in enumerate(self.columns) if column.name != name]
        return replace(self, table=select_features(self.table, kept), notes=[*self.notes, note])

    def account(self, inferred: bool) -> list[str]:
        """Lines that say what was understood. ``inferred`` is whether the task was."""
        name = self.target.name
        classes = self.target.classes
        task = f"classification of {name!r} into {listing(classes)}" if classes else f"regression of {name!r}"
        remark = f" (inferred; {setting('task')} overrides it)" if inferred else ""
        return [*account(len(self.labels), self.columns, "feature", self.notes), f"Task: {task}{remark}."]


def read_dataset(
    table: Any,
    target: str,
    options: ReadOptions,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
    prose: bool = False,
) -> Dataset:
    """The rows of a file or frame that have a target. ``drop`` leaves columns out; ``text`` makes them categorical."""
    source = read_source(table, options)
    reading = new_reading(options)
    target = source.find(target)
    categorical = set(map(source.find, one_or_several(text)))
    described, labels = read_labels(source, target, task, target in categorical, options, reading)
    keep_labelled(source, labels)
    features = fit_and_read(source, options, reading, [target, *one_or_several(drop)], text, prose)
    check_has_features(features.schema, source.notes)
    return Dataset(features, labels[~np.isnan(labels)], described, list(source.notes))


def read_labels(
    source: Source, target: str, task: str | None, is_text: bool, options: ReadOptions, reading: Reading
) -> tuple[TargetColumn, NDArray[np.float64]]:
    """As ``read_target``, with a note about the rows that have none."""
    described, labels = read_target(source, target, task or ("classification" if is_text else None), options, reading)
    if (absent := pl.Series(np.isnan(labels))).any():
        spellings = source.frame[target].filter(absent).drop_nulls().unique().sort().to_list()
        written = f" (written {listing(spellings, 3)}; {setting('not_missing')} keeps a label)" if spellings else ""
        source.notes.append(f"Rows without a target left out: {absent.sum():,}{written}.")
    return described, labels


def keep_labelled(source: Source, labels: NDArray[np.float64]) -> None:
    if (absent := pl.Series(np.isnan(labels))).any():
        source.keep_rows(~absent)


def check_has_features(schema: Schema, notes: Notes) -> None:
    if not schema.n_features:
        left_out = "".join(f" {note}" for note in notes)
        raise ValueError(f"the table has no column to learn from besides the target.{left_out}")
