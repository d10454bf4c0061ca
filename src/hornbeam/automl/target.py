"""The column to predict: which task it poses, and its values as the numbers that boosting needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.data.schema import Categories, Notation, ReadingRules, Schema
from hornbeam.data.table import Table
from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.fitting import TextKind, as_numbers
from hornbeam.data.text.notes import Notes
from hornbeam.data.text.reading import Reading
from hornbeam.errors import listing, setting
from hornbeam.io.cells import conform_cells, read_features, title_of
from hornbeam.io.source import ReadOptions, Source
from hornbeam.io.survey import Survey
from hornbeam.model.classes import Classes

_MOST_NUMBERED_CLASSES = 20
_MOST_CLASSES = 1000
_SAMPLE_ROWS = 1000
_CLASS_LABEL = re.compile(r"0[0-9]+|[0-9.]+ ?[^\W\d_]+")  # such as "007", "4G" and "5 stars"


@dataclass(frozen=True)
class TargetColumn:
    name: str
    classes: Sequence[str | int | float | bool] = ()
    """The user's labels, in the order of the model's outputs. Regression has none."""

    notation: Notation | None = None
    """How its numbers were written, if training read them."""


def read_target(
    source: Source, name: str, task: str | None, options: ReadOptions, reading: Reading
) -> tuple[TargetColumn, NDArray[np.float64]]:
    """The target and each row's value or class position, with NaN where it is missing.

    ``task`` is "regression", "classification", or None to infer it.
    """
    table = _read_values(source, name, task, options, reading)
    values = table.values(0) if table.columns else np.full(table.n_rows, np.nan)
    levels = table.schema.categories.get(0)
    is_present = ~np.isnan(values)
    if np.isinf(values).any():
        raise ValueError(f"{cite(source, name, np.isinf(values))} cannot be a target")
    present = table.stored(0)[is_present] if table.columns else values[is_present]
    distinct = np.unique(present)
    if len(distinct) < 2:
        raise ValueError(f"the target {name!r} needs at least two different values, and has {len(distinct)}")
    notation = table.schema.rules.notation(0)
    if levels is None and (task == "regression" or (task is None and not _looks_like_classes(distinct))):
        return TargetColumn(name, notation=notation), values
    check_class_count(name, len(distinct), len(present), f"use {setting('task', 'regression')}")
    if levels is not None:
        labels = levels.labels[distinct]
    elif table.schema.types == ("i",):
        labels = distinct.astype(np.bool_)
    else:
        labels = distinct.astype(np.int64) if _are_whole(distinct) else distinct
    classes = Classes.fit(labels)
    values[is_present] = classes.encode(labels)[distinct.searchsorted(present)]
    return TargetColumn(name, classes.tolist(), notation), values


def check_class_count(name: str, n_classes: int, n_rows: int, way_out: str) -> None:
    if n_classes < 2:
        raise ValueError(f"the target {name!r} has {n_classes} class, and needs at least two")
    if n_classes > min(_MOST_CLASSES, max(2, n_rows // 2)):
        raise ValueError(
            f"the target {name!r} has {n_classes:,} classes in {n_rows:,} rows; classification takes "
            f"at most {_MOST_CLASSES:,}, and one for every two rows; for a quantity, {way_out}"
        )


def _read_values(source: Source, name: str, task: str | None, options: ReadOptions, reading: Reading) -> Table:
    """The target as a table of one feature, or of none if it has no values."""
    series = source.frame[name]
    is_datetime = series.dtype in (pl.Date, pl.Datetime)
    survey = Survey([name], options, reading, text=[name] if is_datetime else [], keep=[name])
    if task != "regression" and series.head(_SAMPLE_ROWS).n_unique() <= _MOST_CLASSES // 2:
        survey.keep_spelling(name)  # as text, labels keep their leading zeros
    cells = survey.add(source)
    findings = survey.findings()
    if (text := survey.text_of(name)) is not None and name in findings:
        if task is None and (is_datetime or findings[name].kind == "datetime"):
            raise ValueError(f"the target {name!r} holds dates; predict a number, such as the days from a start date")
        findings[name] = _finding(text, findings[name], task, reading)
    advice = (
        f"mend it, declare it with {setting('missing')}, leave out notes with {setting('skip_footer')}, "
        f"or use {setting('task', 'classification')}"
    )
    schema = survey.fit(Notes(), findings, advice)
    return conform_cells(cells, schema.names or (), source, schema, reading)


def _finding(text: TextColumn, found: TextKind, task: str | None, reading: Reading) -> TextKind:
    """Numbers or text. Classes keep their spelling, unless they are plain numbers."""
    if task == "regression":
        return found if found.kind == "number" else as_numbers(text, reading)
    if found.kind != "number":
        return found if task is None and found.time_kind else TextKind("text")
    are_codes = len(text.labels) <= _MOST_NUMBERED_CLASSES and any(map(_CLASS_LABEL.fullmatch, text.labels))
    if are_codes or (task and pl.Series(text.labels).cast(pl.Float64, strict=False).has_nulls()):
        return TextKind("text")
    return found


def _are_whole(values: NDArray[Any]) -> bool:
    return values.dtype.kind != "f" or bool(((values % 1 == 0) & (np.abs(values) < 2**53)).all())


def _looks_like_classes(distinct: NDArray[Any]) -> bool:
    """Two whole numbers, or a short unbroken run of them."""
    unbroken = float(distinct[-1]) - float(distinct[0]) == len(distinct) - 1
    return _are_whole(distinct) and (len(distinct) == 2 or (unbroken and len(distinct) <= _MOST_NUMBERED_CLASSES))


def reread_target(source: Source, target: TargetColumn, rules: ReadingRules, reading: Reading) -> NDArray[np.float64]:
    """A model's target in another table: its values or the positions of its classes, with NaN where it is missing."""
    name = target.name
    classes = target.classes
    rules = replace(
        rules,
        notations={0: target.notation or Notation()},
        markers=tuple(marker for marker in rules.markers if marker not in classes),  # a class may be called NA
        empty=frozenset(),
        lacks_notations=target.notation is None,
    )
    if not classes:
        schema = Schema(1, (name,), kinds=_time_kinds(source.frame[name]), rules=rules)
        return read_features(source, [name], schema, reading).values(0)
    labels = np.array(classes, object if isinstance(classes[0], str) else np.result_type(np.array(classes), np.int64))
    schema = Schema(1, (name,), ("c",), {0: Categories(labels, unknown_is_missing=False)}, rules=rules)
    positions = read_features(source, [name], schema, reading).values(0)
    if (is_strange := positions == len(classes)).any():
        raise ValueError(f"{cite(source, name, is_strange)} is not one of the model's classes, {listing(classes)}")
    return positions


def _time_kinds(series: pl.Series) -> dict[int, str]:
    """A target of durations is predicted as seconds."""
    if series.dtype == pl.Time:
        return {0: "time of day"}
    is_written_out = series.dtype == pl.String and series.str.contains(":", literal=True).any()
    return {0: "duration"} if is_written_out or series.dtype == pl.Duration else {}


def cite(source: Source, name: str, is_faulty: NDArray[np.bool_]) -> str:
    """The start of a message about the first faulty row."""
    first = int(is_faulty.argmax())
    n_others = int(is_faulty.sum()) - 1
    others = f" (and {n_others:,} more)" if n_others else ""
    return f"{title_of(name)}, row {source.rows[first]}{others}: {source.frame[name][first]!r:.80}"
