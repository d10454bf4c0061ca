"""The column to predict: which task it poses, and its values as the numbers that boosting needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.workflow.columns import Column, ColumnReader, Kind

_MOST_NUMBERED_CLASSES = 20
_MOST_CLASSES = 1000


@dataclass(frozen=True)
class Target:
    name: str
    classes: Sequence[str | int | float | bool] = ()
    """The user's labels, in the order of the model's outputs. Regression has none."""


def read_target(reader: ColumnReader, name: str, task: str | None) -> tuple[Target, NDArray[np.float64]]:
    """The target and each row's value or class position, with NaN where it is missing.

    ``task`` is "regression", "classification", or None to infer it.
    """
    values = _read_values(reader, name, task)
    distinct = values.drop_nulls().unique().sort()
    if len(distinct) < 2:
        raise ValueError(f"the target {name!r} needs at least two different values, and has {len(distinct)}")
    if task == "regression" or (task is None and not _looks_like_classes(distinct)):
        return Target(name), values.cast(pl.Float64).to_numpy()
    check_class_count(name, len(distinct), values.count(), "use --task regression")
    positions = values.to_physical().rank("dense").cast(pl.Float64) - 1
    return Target(name, (distinct.cast(pl.Int64) if _is_whole(distinct) else distinct).to_list()), positions.to_numpy()


def check_class_count(name: str, n_classes: int, n_rows: int, way_out: str) -> None:
    if n_classes < 2:
        raise ValueError(f"the target {name!r} has {n_classes} class, and needs at least two")
    if n_classes > min(_MOST_CLASSES, max(2, n_rows // 2)):
        raise ValueError(
            f"the target {name!r} has {n_classes:,} classes in {n_rows:,} rows; classification takes "
            f"at most {_MOST_CLASSES:,}, and one for every two rows; for a quantity, {way_out}"
        )


def _read_values(reader: ColumnReader, name: str, task: str | None) -> pl.Series:
    kind = Kind.NUMBER if task == "regression" else reader.kind(name) or Kind.NUMBER
    if kind is Kind.DATETIME and task is None:
        raise ValueError(f"the target {name!r} holds dates; predict a number, such as the days from a start date")
    if task != "regression" and reader.source.frame[name].dtype == pl.String:
        text = reader.text(name)
        codes = text.str.contains("^0[0-9]+$").any() and text.n_unique() <= _MOST_NUMBERED_CLASSES
        plain = text.cast(pl.Float64, strict=False).count() == text.count()
        if kind is not Kind.NUMBER or codes or (task and not plain):  # as text, labels keep their spelling
            kind = Kind.TEXT
    if kind is not Kind.NUMBER:
        return reader.read(reader.describe(name, kind))
    advice = "mend it, declare it with --missing, leave out notes with --skip-footer, or use --task classification"
    values = reader.read(Column(name, kind), advice)
    if values.is_infinite().any():
        raise ValueError(f"{reader.source.cite(values, values.is_infinite())} cannot be a target")
    return values


def _is_whole(values: pl.Series) -> bool:
    return values.dtype.is_integer() or (values.dtype.is_float() and ((values % 1 == 0) & (values.abs() < 2**53)).all())


def _looks_like_classes(distinct: pl.Series) -> bool:
    """Labels, two whole numbers, or a short unbroken run of whole numbers."""
    if not distinct.dtype.is_numeric():
        return True
    unbroken = distinct[-1] - distinct[0] == len(distinct) - 1
    return _is_whole(distinct) and (len(distinct) == 2 or (unbroken and len(distinct) <= _MOST_NUMBERED_CLASSES))
