"""A table's features as a user sees them: the kind of each column, and its values in a polars frame."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.data.inputs.columns import InputColumn
from hornbeam.data.inputs.frames import open_frame
from hornbeam.data.schema import PROSE, Schema
from hornbeam.data.table import Table
from hornbeam.data.text.dates import spell_times
from hornbeam.data.text.labels import spelled
from hornbeam.model.formats.feature_map import feature_name, feature_type

_NANOSECOND_RANGE = 9e9  # seconds


class Kind(StrEnum):
    NUMBER = "number"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATETIME = "datetime"
    PROSE = "prose"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind


def describe_columns(schema: Schema) -> list[Column]:
    return [Column(feature_name(schema, j), _kind(schema, j)) for j in range(schema.n_features)]


def _kind(schema: Schema, feature: int) -> Kind:
    if feature in schema.categories:
        return Kind.TEXT
    if schema.kinds.get(feature) == PROSE:
        return Kind.PROSE
    if schema.kinds.get(feature) == "datetime":
        return Kind.DATETIME
    return Kind.BOOLEAN if feature_type(schema, feature) == "i" else Kind.NUMBER


def as_frame(table: Table) -> pl.DataFrame:
    """The values in polars' types, with null for missing. A model reads the frame as it reads the table."""
    schema = table.schema
    columns = {}
    for j in range(schema.n_features):
        if schema.kinds.get(j) == PROSE:  # without its texts, it is as the trees read it
            as_read = pl.Series(table.stored(j), nan_to_null=True)
            texts = table.texts.get(j)
            columns[feature_name(schema, j)] = as_read if texts is None else pl.Series(texts.tolist(), dtype=pl.String)
            continue
        levels = schema.categories.get(j)
        values = table.stored(j) if levels is not None or np.isnan(schema.missing) else table.values(j)
        if levels is not None:  # XGBoost's models have a position beyond their levels, for unknown codes
            values = np.where(values < len(levels.labels), values, -1)
        columns[feature_name(schema, j)] = as_series(
            InputColumn(values, feature_type(schema, j), levels, schema.kinds.get(j))
        )
    return pl.DataFrame(columns)


def from_pandas(frame: Any) -> pl.DataFrame:
    """A pandas frame in polars' types. Polars' own conversion needs pyarrow, and refuses columns of mixed objects."""
    opened = open_frame(frame)
    columns = {}
    assert opened is not None
    assert opened.names is not None
    for j, name in enumerate(opened.names):
        if name in columns:
            raise ValueError(f"several columns are named {name!r}; give each column its own name")
        try:
            columns[name] = as_series(opened.column(j))
        except ValueError:  # it is raised again if the column is used
            columns[name] = pl.Series(frame.iloc[:, j].tolist(), dtype=pl.Object)
    return pl.DataFrame(columns)


def labels_as_text(labels: NDArray[Any], kind: str | None) -> list[str]:
    """Numbers or times as labels that are matched with them again."""
    if labels.dtype.kind in "OUT":
        return list(labels.tolist())
    return list(map(spelled, labels.tolist())) if kind is None else spell_times(labels, kind)


def as_series(column: InputColumn) -> pl.Series:
    """One column in polars' types."""
    values = column.values
    if column.categories is not None:
        labels = labels_as_text(column.categories.labels, column.kind)
        dtype = pl.Enum(labels) if column.categories.declared else pl.String
        return pl.Series([*labels, None], dtype=dtype).gather(values.astype(np.int32))
    if column.kind is not None:
        return _as_times(values, column.kind)
    if column.exact is not None:
        return pl.Series(column.exact(), strict=False)
    series = pl.Series(values, nan_to_null=bool(np.isnan(values).any()))  # the option is slow, even with nothing to do
    if column.feature_type == "i":
        return series.cast(pl.Boolean)
    is_whole = column.feature_type == "int" and values.dtype.kind == "f" and not (values[values == values] % 1).any()
    return series.cast(pl.Int64) if is_whole and not (np.abs(values) >= 2**63).any() else series


def _as_times(seconds: NDArray[np.float64], kind: str) -> pl.Series:
    """In microseconds, unless that would change a value."""
    is_missing = ~np.isfinite(seconds)
    present = np.where(is_missing, 0, seconds)
    whole = np.floor(present)
    microseconds = np.round((present - whole) * 1e6)
    has_nanoseconds = (microseconds / 1e6 + whole != present).any() and np.abs(whole).max() < _NANOSECOND_RANGE
    per_second = 10**9 if has_nanoseconds or kind == "time of day" else 10**6
    ticks = whole.astype(np.int64) * per_second + np.round((present - whole) * per_second).astype(np.int64)
    unit: Any = "ns" if per_second == 10**9 else "us"
    dtype = {"datetime": pl.Datetime(unit), "duration": pl.Duration(unit), "time of day": pl.Time()}[kind]
    return pl.Series(ticks).set(pl.Series(is_missing), None).cast(dtype)
