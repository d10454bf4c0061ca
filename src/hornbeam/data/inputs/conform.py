"""Puts a table in a model's terms: its columns, in its order, with its levels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.inputs.columns import recode, spelled
from hornbeam.data.inputs.levels import as_numbers, check_codes, distinct_values
from hornbeam.data.schema import MAX_LEVELS, Categories, Schema
from hornbeam.data.table import Table


def conform(table: Table, schema: Schema, *, by_name: bool = True) -> Table:
    """The table as the model with ``schema`` reads it. Values are copied only where they change.

    Columns are matched by name if both sides have names and ``by_name`` is set, and else by
    position. The result has the model's schema, with the table's ``missing`` if it has one.
    """
    if table.schema is schema:
        return table
    if not table.n_rows:  # that of a worker without rows, which knows no columns
        columns: dict[int, NDArray[Any]] = dict.fromkeys(schema.categories, np.empty(0, np.int8))
        return Table(schema, 0, columns, np.empty((0, schema.n_features), np.float32))
    schema = _with_missing(schema, table.schema.missing)
    table = _aligned(table, schema, by_name)
    columns = dict(table.columns)
    for j, target in schema.categories.items():
        source = table.schema.categories.get(j)
        if source is None or source.coded or not _same_labels(source, target):
            columns[j] = _positions(table, j, target)
    for j in table.schema.categories.keys() - schema.categories.keys():
        columns[j] = as_numbers(table, j, "the model was trained on numbers there")
    return Table(schema, table.n_rows, columns, table.dense, table.sparse)


def extend(schema: Schema, table: Table) -> Schema:
    """The schema for training on from a model: the table's new levels follow the model's own."""
    known, given = schema.missing, table.schema.missing
    if not (math.isnan(known) or math.isnan(given) or known == given):
        raise ValueError(
            f"the model was trained with missing={known:g}, but this data has missing={given:g}, and a model "
            f"remembers only one such value; write the missing values as NaN or as {known:g}"
        )
    schema = _with_missing(schema, given)
    table = _aligned(table, schema, by_name=True)
    categories = dict(schema.categories)
    for j, target in schema.categories.items():
        positions, labels, by_position = _levels(table, j, target)
        new = labels[_find(labels, target) < 0]
        if by_position or not len(new):
            continue
        if target.coded:
            check_codes(positions, labels, schema.describe(j))
        if new.dtype.kind == "f" and target.labels.dtype.kind in "iu" and all(map(float.is_integer, new.tolist())):
            new = new.astype(np.int64)
        if len(target.labels) + len(new) > MAX_LEVELS:
            raise ValueError(
                f"{schema.describe(j)} would have {len(target.labels) + len(new)} levels, and the limit is "
                f"{MAX_LEVELS}; merge its rare levels"
            )
        categories[j] = replace(target, labels=np.concatenate([target.labels, new]) if len(target.labels) else new)
    return schema if categories == schema.categories else replace(schema, categories=categories)


def find_columns(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """The position in ``names`` of each of a model's features."""
    position = dict(zip(names, range(len(names)), strict=True))
    if lacking := [name for name in wanted if name not in position]:
        raise ValueError(
            f"the data lacks {len(lacking)} of the model's {len(wanted)} columns: {_some(lacking)}; "
            f"its own columns are {_some(names)}"
        )
    if len(position) < len(names):
        counts = Counter(names)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise ValueError(f"several columns are named {_some(repeated)}; give each column its own name")
    return [position[name] for name in wanted]


def _with_missing(schema: Schema, missing: float) -> Schema:
    return schema if math.isnan(missing) or missing == schema.missing else replace(schema, missing=missing)


def _some(items: Sequence[Any]) -> str:
    return ", ".join(map(repr, items[:6])) + (", ..." if len(items) > 6 else "")


def _aligned(table: Table, schema: Schema, by_name: bool) -> Table:
    """The model's columns in its order and with its reading of missing, but with their own levels."""
    own = table.schema
    if by_name and own.names is not None and schema.names is not None and own.names != schema.names:
        table = _select(table, find_columns(own.names, schema.names))
        own = table.schema
    if own.open_ended and own.n_features != schema.n_features and table.sparse is not None and not own.names:
        entries = table.sparse.copy()
        entries.resize(table.n_rows, schema.n_features)  # no tree uses a feature that training never saw
        own = Schema(schema.n_features, missing=own.missing)
        table = Table(own, table.n_rows, sparse=entries)
    if own.n_features != schema.n_features:
        raise ValueError(f"the data has {own.n_features} columns, but the model has {schema.n_features} features")
    if own.kinds != schema.kinds:
        _check_kinds(table, schema)
    columns, categories = table.columns, own.categories
    if table.sparse is not None and categories:  # read again, since an absent entry may now mean something else
        columns, categories = {}, {}
        own = replace(own, types=None)
    names = own.names or schema.names
    own = Schema(own.n_features, names, own.types, categories, own.kinds, schema.missing, schema.absent_is_missing)
    return Table(own, table.n_rows, columns, table.dense, table.sparse)


def _select(table: Table, sources: list[int]) -> Table:
    own = table.schema
    assert own.names is not None
    schema = replace(
        own,
        n_features=len(sources),
        names=tuple(map(own.names.__getitem__, sources)),
        types=own.types and tuple(map(own.types.__getitem__, sources)),
        categories=_renumbered(own.categories, sources),
        kinds=_renumbered(own.kinds, sources),
    )
    if table.sparse is None:
        return Table(schema, table.n_rows, {j: table.stored(source) for j, source in enumerate(sources)})
    sparse = table.sparse[:, sources].sorted_indices()
    return Table(schema, table.n_rows, _renumbered(table.columns, sources), sparse=sparse)


def _renumbered(entries: dict[int, Any], sources: list[int]) -> dict[int, Any]:
    return {j: entries[source] for j, source in enumerate(sources) if source in entries} if entries else {}


def _check_kinds(table: Table, schema: Schema) -> None:
    for j in sorted(table.schema.kinds.keys() | schema.kinds.keys()):
        given, trained = _kind(table.schema, j), _kind(schema, j)
        if given != trained and not np.isnan(table.values(j)).all():
            raise ValueError(
                f"{schema.describe(j)} holds values of the kind {given}, but the model was trained on the kind "
                f"{trained}; convert the column"
            )


def _kind(schema: Schema, feature: int) -> str:
    is_text = feature in schema.categories and schema.categories[feature].is_text
    return schema.kinds.get(feature, "text" if is_text else "number")


def _same_labels(source: Categories, target: Categories) -> bool:
    return source is target or (
        len(source.labels) == len(target.labels) and source.labels.tolist() == target.labels.tolist()
    )


def _find(labels: NDArray[Any], target: Categories) -> NDArray[np.intp]:
    """Each label's position among the model's, or -1."""
    position_of = target.position_of
    found = np.array([position_of.get(label, -1) for label in labels.tolist()], np.intp)
    if labels.dtype.kind == target.labels.dtype.kind == "f" and found.min(initial=0) < 0:
        _find_across_precisions(labels, target.labels, found)
    return found


def _find_across_precisions(labels: NDArray[Any], known: NDArray[Any], found: NDArray[np.intp]) -> None:
    """Add to ``found`` the fractions that one side holds in float32: its 0.1 is not float64's."""
    with np.errstate(over="ignore"):
        rounded, known_rounded = labels.astype(np.float32), known.astype(np.float32)
    position_of = {value: position for position, value in enumerate(known_rounded.tolist())}
    for i in np.flatnonzero((found < 0) & (rounded != np.floor(rounded))).tolist():
        position = position_of.get(float(rounded[i]))
        if position is not None and (rounded[i] == labels[i] or known_rounded[position] == known[position]):
            found[i] = position


def _positions(table: Table, feature: int, target: Categories) -> NDArray[Any]:
    positions, labels, by_position = _levels(table, feature, target)
    if by_position:
        found = np.where((labels >= 0) & (labels < len(target.labels)), labels, -1).astype(np.intp)
    else:
        found = _find(labels, target)
    if not target.unknown_is_missing:
        found[found < 0] = len(target.labels)
    return positions if np.array_equal(found, np.arange(len(found))) else recode(positions, found)


def _levels(table: Table, feature: int, target: Categories) -> tuple[NDArray[Any], NDArray[Any], bool]:
    """A feature's positions and labels, and whether those labels are positions among the model's."""
    schema = table.schema
    source = schema.categories.get(feature)
    if source is None:
        if not target.coded and schema.missing in target.position_of:  # a declared level is never the marker
            table = replace(table, schema=replace(schema, missing=math.nan))
        positions, labels = distinct_values(table, feature)
    else:
        positions, labels = table.columns[feature], source.labels
        if source.coded and (kept := labels != schema.missing).sum() < len(labels):
            positions, labels = recode(positions, np.where(kept, kept.cumsum() - 1, -1)), labels[kept]
    is_text, is_plain = source is not None and source.is_text, source is None or source.coded
    is_bare = source.coded if source is not None else schema.types is None
    if not len(target.labels) and not target.coded:
        return positions, labels, False
    if is_text == target.is_text:
        if is_plain and not target.coded:
            is_likely = is_bare and (source is not None or schema.absent_is_missing)
            _refuse_positions(labels, target, schema.describe(feature), is_likely)
        elif target.coded and source is not None and not source.coded:
            _refuse_labels(target, source, schema.describe(feature))
        return positions, labels, False
    if positions.max() < 0:
        return positions, labels[:0], False
    if is_text:
        known = "bare codes; pass the codes it was trained on" if target.coded else "numbers; convert the column"
        raise ValueError(
            f"{schema.describe(feature)} holds text, such as {labels[positions.max()]!r}, "
            f"but the model's levels are {known}"
        )
    if not is_bare or (labels != np.floor(labels)).any():
        raise ValueError(
            f"{schema.describe(feature)} holds numbers, but the model's levels are text "
            f"({_some(target.labels.tolist())}); pass the labels, or their positions in a bare array"
        )
    _refuse_spellings(labels, target, schema.describe(feature), source is None and feature in table.columns)
    return positions, labels, True


def _refuse_spellings(numbers: NDArray[Any], target: Categories, column: str, were_objects: bool) -> None:
    """Bare numbers are positions among text labels, unless they spell those labels and hardly suit as positions."""
    for number in numbers.tolist():
        is_position = 0 <= number < len(target.labels) and not were_objects
        if not is_position and target.position_of.get(spelled(number), number) != number:
            raise ValueError(
                f"{column} holds the number {spelled(number)}, but the model's level is the text {spelled(number)!r}; "
                "pass the labels as text"
            )


def _may_be_positions(numbers: NDArray[Any], levels: Categories, is_likely: bool) -> bool:
    """Whether numbers suit as positions among some levels, and not as labels; or, if that ``is_likely``, as both."""
    found = _find(numbers, levels)
    differs = found != numbers if is_likely else found < 0
    return bool(differs.any() and np.isin(numbers, np.arange(len(levels.labels))).all())


def _refuse_positions(numbers: NDArray[Any], target: Categories, column: str, is_likely: bool) -> None:
    """Plain numbers are labels. Positions are likely in a column of type "c", or an array for XGBoost's model."""
    if _may_be_positions(numbers, target, is_likely):
        raise ValueError(
            f"{column} holds {_some(numbers.tolist())}, which may be positions or labels: the model's "
            f"levels are {_some(target.labels.tolist())}; pass the labels in a categorical column"
        )


def _refuse_labels(target: Categories, source: Categories, column: str) -> None:
    """A model's bare codes are labels too. XGBoost's file lists only those that split, so it shows less."""
    if _may_be_positions(target.labels, source, is_likely=not target.unknown_is_missing):
        raise ValueError(
            f"{column} has the levels {_some(source.labels.tolist())}, and the model's bare codes "
            f"({_some(target.labels.tolist())}) may be their positions or labels; pass the codes it was trained on"
        )
