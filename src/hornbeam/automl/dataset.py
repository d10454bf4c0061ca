"""A raw table read for training: features with a fitted schema, and a target."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.automl.exposure import training_targets, with_exposure
from hornbeam.automl.roles import NO_ROLES, Floats, RoleNames, Roles, read_roles
from hornbeam.automl.scores import Scores, score
from hornbeam.automl.target import TargetColumn, read_target, reread_target
from hornbeam.data.blocks import join_tables
from hornbeam.data.schema import Schema
from hornbeam.data.splitting.splitter import Split
from hornbeam.data.table import Table
from hornbeam.data.text.notes import Notes
from hornbeam.data.text.reading import Reading
from hornbeam.errors import listing, setting
from hornbeam.io.cells import new_reading, read_features
from hornbeam.io.columns import Column, as_frame, describe_columns
from hornbeam.io.formats import read_source
from hornbeam.io.source import ReadOptions, Source, one_or_several
from hornbeam.io.table import account, fit_and_read
from hornbeam.learner.params.parse import build_params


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
        return DMatrix(self.table, self.labels, weight=self.weights, nthread=nthread)

    def as_rates(self, params: Mapping[str, Any]) -> Self:
        """With the labels and the weights that stand in for an exposure, if there is one."""
        labels, weights = training_targets(self.labels, self.roles, params)
        return replace(self, labels=labels, roles=replace(self.roles, weights=weights, exposures=None))

    def score(self, split: Split, predictions: NDArray[Any], params: Mapping[str, Any]) -> tuple[Scores, Scores]:
        """The scores of the predictions for a split's test rows, and those of a constant from its training rows."""
        training, test = map(self.roles.take, split)
        return score(
            self.target,
            self.labels[split[1]],
            predictions,
            self.labels[split[0]],
            weights=test.weights,
            exposures=test.exposures,
            training_weights=training.weights,
            training_exposures=training.exposures,
            params=build_params(params),
        )

    @property
    def n_training_rows(self) -> int:
        """All but those of the user's validation set."""
        split = self.roles.own_split
        return len(self.labels if split is None else split[0])

    def account(self, inferred: bool) -> list[str]:
        """Lines that say what was understood. ``inferred`` is whether the task was."""
        name = self.target.name
        classes = self.target.classes
        task = f"classification of {name!r} into {listing(classes)}" if classes else f"regression of {name!r}"
        remark = f" (inferred; {setting('task')} overrides it)" if inferred else ""
        notes = [*self.notes, *self.roles.account()]
        return [*account(self.n_training_rows, self.columns, "feature", notes), f"Task: {task}{remark}."]


def read_dataset(
    table: Any,
    target: str,
    options: ReadOptions,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
    prose: bool = False,
    roles: RoleNames = NO_ROLES,
    validation: Any = None,
) -> Dataset:
    """The rows of a file or frame that have a target. ``drop`` leaves columns out; ``text`` makes them categorical.

    The rows of a ``validation`` table follow the others, and are read as a model would read them.
    """
    source = read_source(table, options)
    reading = new_reading(options)
    target = source.find(target)
    categorical = set(map(source.find, one_or_several(text)))
    described, labels = read_labels(source, target, task, target in categorical, options, reading)
    names = roles.found_in(source, target)
    values = read_labelled_roles(source, labels, names, options, reading)
    keep_labelled(source, labels)
    options = names.keeping_time(options)
    unused = [target, *one_or_several(drop), *names.not_features()]
    features = fit_and_read(source, options, reading, unused, text, prose)
    check_has_features(features.schema, source.notes)
    dataset = Dataset(features, labels[~np.isnan(labels)], described, list(source.notes), roles=values)
    return dataset if validation is None else _with_validation(dataset, validation, options)


def _with_validation(dataset: Dataset, table: Any, options: ReadOptions) -> Dataset:
    with naming_validation():
        source = read_source(table, options)
        reading = new_reading(options)
        target = replace(dataset.target, name=source.find(dataset.target.name))
        labels = reread_target(source, target, dataset.table.schema.rules, reading)
        if np.isnan(labels).all() or np.isinf(labels).any():
            raise ValueError(f"the target {target.name!r} must have values, and no infinite ones")
        names = dataset.roles.names.found_in(source)
        roles = read_labelled_roles(source, labels, names, options, reading, dataset.roles)
        keep_labelled(source, labels)
        joined = followed_by(dataset.table, source, reading)
    n_rows = source.frame.height
    notes = [f"Validation rows: {n_rows:,} of {len(labels):,}.", *(f"In validation: {note}" for note in source.notes)]
    return Dataset(
        joined,
        np.concatenate([dataset.labels, labels[~np.isnan(labels)]]),
        dataset.target,
        [*dataset.notes, *notes],
        roles=dataset.roles.followed_by(roles, len(dataset.labels), n_rows),
    )


@contextmanager
def naming_validation() -> Iterator[None]:
    """Within it, an error says that it is about the validation set."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in the validation set, {error}") from error


def followed_by(table: Table, source: Source, reading: Reading) -> Table:
    """A table, and then the rows of ``source`` as its schema reads them."""
    names = list(map(source.find, table.schema.names or ()))
    return join_tables([table, read_features(source, names, table.schema, reading)])


def read_labelled_roles(
    source: Source,
    labels: NDArray[np.float64],
    names: RoleNames,
    options: ReadOptions,
    reading: Reading,
    training: Roles | None = None,
) -> Roles:
    """The roles of the rows that have a label. A row with a weight of 0 is left out too: its label becomes NaN."""
    if not names.given():
        return Roles()
    labelled = replace(source, frame=source.frame[list(names.given().values())])
    keep_labelled(labelled, labels)
    roles = read_roles(labelled, names, options, reading, training)
    if roles.weights is None or roles.weights.all():
        return roles
    is_idle = roles.weights == 0
    labels[np.flatnonzero(~np.isnan(labels))[is_idle]] = np.nan
    source.notes.append(f"Rows with a weight of 0 left out: {is_idle.sum():,}.")
    return roles.take(np.flatnonzero(~is_idle))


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
