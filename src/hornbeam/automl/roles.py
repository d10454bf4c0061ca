"""Columns that are not there to be learned from: a row's weight, its exposure, its group and its time."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.automl.target import cite
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.schema import Schema
from hornbeam.data.splitting.splitter import Rows, Split, Splitter
from hornbeam.data.table import Table
from hornbeam.data.text.labels import fold
from hornbeam.data.text.notes import Notes
from hornbeam.data.text.reading import Reading
from hornbeam.errors import setting
from hornbeam.io.cells import conform_cells, read_features
from hornbeam.io.columns import Kind, describe_columns
from hornbeam.io.source import ReadOptions, Source, one_or_several
from hornbeam.io.survey import Survey

Floats = NDArray[np.float64]

_ARRAYS = ("weights", "exposures", "groups", "times", "is_validation")


@dataclass(frozen=True)
class RoleNames:
    """The column that has each role, if one does."""

    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        for role, name in self.given().items():
            if not isinstance(name, str):
                raise TypeError(f"{role} must be the name of a column, not {type(name).__name__}")
        if self.group is not None and self.time is not None:
            raise ValueError("folds follow either group or time; give one")

    def given(self) -> dict[str, str]:
        return {role: name for role, name in asdict(self).items() if name is not None}

    def found_in(self, source: Source, target: str | None = None) -> Self:
        """As the table spells them. No column may have two roles, of which the target is one."""
        role_of = {target: "target"}
        found = {role: source.find(name) for role, name in self.given().items()}
        for role, name in found.items():
            if role_of.setdefault(name, role) != role:
                raise ValueError(f"the column {name!r} cannot be both the {role_of[name]} and the {role}")
        return replace(self, **found)

    def not_features(self) -> list[str]:
        """The time stays a feature."""
        return [name for role, name in self.given().items() if role != "time"]

    def keeping_time(self, options: ReadOptions) -> ReadOptions:
        """Options under which the time is never left out as an identifier."""
        return options if self.time is None else replace(options, keep=[*one_or_several(options.keep), self.time])


NO_ROLES = RoleNames()


@dataclass(frozen=True)
class Roles:
    """The values of the columns with a role. Each array has an entry for each row."""

    names: RoleNames = NO_ROLES
    weights: Floats | None = None
    exposures: Floats | None = None
    groups: Rows | None = None
    """The rank of each row's group."""

    times: Floats | None = None
    """Seconds, or the column's own numbers."""

    is_validation: NDArray[np.bool_] | None = None
    """Whether the row is from the user's own validation set, which no model is trained on."""

    schemas: Mapping[str, Schema] = field(default_factory=dict, repr=False)
    """How the columns of the weight, the exposure and the time are read, by role."""

    @property
    def exposure_schema(self) -> Schema | None:
        return self.schemas.get("exposure")

    @property
    def times_are_dates(self) -> bool:
        return "time" in self.schemas and self.schemas["time"].kinds.get(0) == "datetime"

    def take(self, rows: Rows) -> Self:
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        return replace(self, **{name: values[rows] for name, values in arrays.items() if values is not None})

    def followed_by(self, validation: "Roles", n_rows: int, n_validation_rows: int) -> Self:
        """With the rows of a validation set after these. Their groups count as new ones."""
        changes: dict[str, Any] = {"is_validation": np.arange(n_rows + n_validation_rows) >= n_rows}
        for name in ("weights", "exposures", "times"):
            if (own := getattr(self, name)) is not None:
                changes[name] = np.concatenate([own, getattr(validation, name)])
        if self.groups is not None and validation.groups is not None:
            changes["groups"] = np.concatenate([self.groups, validation.groups + self.groups.max() + 1])
        return replace(self, **changes)

    @property
    def own_split(self) -> Split | None:
        """The training rows and those of the user's validation set, if there is one."""
        if self.is_validation is None:
            return None
        return np.flatnonzero(~self.is_validation), np.flatnonzero(self.is_validation)

    @property
    def decide_folds(self) -> bool:
        """Whether the user has said which rows validation is to predict."""
        return self.groups is not None or self.times is not None or self.is_validation is not None

    def splitter(self, data: MatrixData, stratify: bool, seed: int) -> Splitter:
        """In the order of time, or else at random with each group kept whole."""
        if self.times is not None:
            return Splitter.in_time(self.times, seed)
        return Splitter.at_random(data, stratify, seed, self.groups)

    def totals(self, rates: NDArray[Any], rows: Rows | slice = slice(None)) -> NDArray[Any]:
        """Some rows' values for their own exposures, from those for an exposure of 1."""
        return rates if self.exposures is None else rates * self.exposures[rows]

    def account(self) -> list[str]:
        sentences = {
            "weight": "Column {!r} is each row's weight, and is not a feature.",
            "exposure": "Column {!r} is the exposure: predictions are in proportion to it.",
            "group": "Column {!r} decides the folds, and is not a feature.",
        }
        return [sentences[role].format(name) for role, name in self.names.given().items() if role in sentences]


def read_roles(
    source: Source, names: RoleNames, options: ReadOptions, reading: Reading, training: Roles | None = None
) -> Roles:
    """From the table's rows as they are now. ``names`` are spelled as in the table.

    For a validation set, ``training`` has the training rows' roles, whose units and order of dates then apply.
    """
    values = {}
    schemas = {}
    for role, name in names.given().items():
        if role == "group":
            values[role] = _group_ranks(source.frame[name], options)
        else:
            if training is None:
                column = _fit_column(source, role, name, options, reading)
            else:
                column = read_features(source, [name], training.schemas[role], reading)
            values[role] = column.values(0)
            schemas[role] = column.schema
        _check_values(source, role, name, values[role])
    return Roles(
        names,
        weights=values.get("weight"),
        exposures=values.get("exposure"),
        groups=np.unique(values["group"], return_inverse=True)[1] if "group" in values else None,
        times=values.get("time"),
        schemas=schemas,
    )


def _group_ranks(ids: pl.Series, options: ReadOptions) -> Floats:
    """The rank of each row's group, or NaN. Text never becomes floats, which could merge two long ids."""
    if ids.dtype.is_float():
        ids = ids.fill_nan(None)
    elif not ids.dtype.is_numeric() and not ids.dtype.is_temporal():
        rules = options.rules()
        ids = ids.cast(pl.String).str.strip_chars().replace(list(rules.markers), None)
        if (whole := ids.cast(pl.Int64, strict=False)).null_count() == ids.null_count():
            ids = whole
        elif rules.merges_spellings:
            ids = ids.replace({label: fold(label) for label in ids.drop_nulls().unique()})
    return ids.rank("dense").cast(pl.Float64).to_numpy()


def _fit_column(source: Source, role: str, name: str, options: ReadOptions, reading: Reading) -> Table:
    """A table of one feature."""
    survey = Survey([name], options, reading, text=[], keep=[name])
    cells = survey.add(source)
    schema = survey.fit(Notes())
    if not schema.n_features:
        raise ValueError(f"{role} must name a column with values, and {name!r} has none")
    kind = describe_columns(schema)[0].kind
    if role == "time" and kind not in (Kind.NUMBER, Kind.DATETIME):
        raise ValueError(f"the time column {name!r} holds {kind}, which has no order; it needs dates or numbers")
    if role in ("weight", "exposure") and kind not in (Kind.NUMBER, Kind.BOOLEAN):
        raise ValueError(f"the {role} column {name!r} holds {kind}; {setting(role)} needs numbers")
    return conform_cells(cells, [name], source, schema, reading)


def _check_values(source: Source, role: str, name: str, values: Floats) -> None:
    if n_missing := np.count_nonzero(np.isnan(values)):
        raise ValueError(f"the {role} column {name!r} is missing in {n_missing:,} rows; fill or remove them")
    if role == "exposure" and (is_faulty := np.isinf(values) | (values <= 0)).any():
        raise ValueError(f"{cite(source, name, is_faulty)} cannot be an exposure, which is finite and above 0")
    if role == "weight" and (is_faulty := np.isinf(values) | (values < 0)).any():
        raise ValueError(f"{cite(source, name, is_faulty)} cannot be a weight, which is finite and 0 or more")
    if role == "weight" and not values.any():
        raise ValueError(f"the weight column {name!r} is 0 in every row")
