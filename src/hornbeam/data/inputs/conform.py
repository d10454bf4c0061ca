"""Puts a table in a model's terms: its columns, in its order, read by its rules, with its levels.

This is the one way from a table to the trees. Every route that trains, predicts or explains passes through it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.inputs.levels import check_codes, label_values
from hornbeam.data.inputs.matching import level_positions, match_levels
from hornbeam.data.inputs.parsing import blank_markers, check_percentages, parse_text, with_texts
from hornbeam.data.schema import MAX_LEVELS, Categories, Schema
from hornbeam.data.table import Table
from hornbeam.data.text.labels import fold, positions_by_value
from hornbeam.data.text.reading import Reading
from hornbeam.errors import listing


def conform(table: Table, schema: Schema, *, by_name: bool = True, reading: Reading | None = None) -> Table:
    """The table as the model with ``schema`` reads it. Values are copied only where they change.

    Columns are matched by name if both sides have names and ``by_name`` is set, and else by
    position. The result has the model's schema, with the table's ``missing`` if it has one.
    A caller that has the user's word on the table, or that wants notes, passes a ``reading``.
    """
    if table.schema is schema:
        return table
    if not table.n_rows:  # that of a worker without rows, which knows no columns
        columns: dict[int, NDArray[Any]] = dict.fromkeys(schema.categories, np.empty(0, np.int8))
        texts = dict.fromkeys(schema.prose, np.empty(0, object))
        return Table(schema, 0, columns, np.empty((0, schema.n_features), np.float32), texts=texts)
    rules = schema.rules
    schema = _with_missing(schema, table.schema.missing)
    has_fractions = bool(table.schema.rules.percentages)  # it has been read before
    table = _without_unknown_types(_aligned(table, schema, by_name), rules.empty)
    _check_kinds(table, schema)
    if schema.prose:
        table = with_texts(table, schema)
    if rules.numeric_markers:
        table = blank_markers(table, rules.numeric_markers)
    if rules.percentages and not has_fractions:
        check_percentages(table, rules)
    if table.schema.categories or schema.categories:
        table = _with_levels(table, schema, reading)
    return Table(schema, table.n_rows, table.columns, table.dense, table.sparse, table.texts)


def _with_levels(table: Table, schema: Schema, reading: Reading | None) -> Table:
    """The model's levels as their positions, and any other categorical column as numbers."""
    own = table.schema.categories
    targets = schema.categories
    pending = [j for j in targets if reading is not None or j not in own or not _same_labels(own[j], targets[j])]
    numeric = own.keys() - targets.keys()
    if not pending and not numeric:
        return table
    reading = reading or Reading()
    table = parse_text(table, schema, own.keys() & {*pending, *numeric}, reading)
    columns = dict(table.columns)
    for j in pending:
        columns[j] = level_positions(table, j, targets[j], schema.rules, reading)
    for j in numeric & table.schema.categories.keys():
        columns[j] = label_values(table.schema.categories[j], table.columns[j])
    return Table(table.schema, table.n_rows, columns, table.dense, table.sparse, table.texts)


def extend(schema: Schema, table: Table) -> Schema:
    """The schema for training on from a model: the table's new levels follow the model's own."""
    known = schema.missing
    given = table.schema.missing
    if not (math.isnan(known) or math.isnan(given) or known == given):
        raise ValueError(
            f"the model was trained with missing={known:g}, but this data has missing={given:g}, and a model "
            f"remembers only one such value; write the missing values as NaN or as {known:g}"
        )
    schema = _with_missing(schema, given)
    table = _aligned(table, schema, by_name=True)
    if filled := {j for j in schema.rules.empty if not table.is_empty(j)}:  # from now on, they are numbers
        schema = replace(schema, rules=replace(schema.rules, empty=schema.rules.empty - filled))
    table = _without_unknown_types(table, schema.rules.empty)
    _check_kinds(table, schema)
    reading = Reading()
    table = parse_text(table, schema, schema.categories.keys() & table.schema.categories.keys(), reading)
    categories = dict(schema.categories)
    for j, target in schema.categories.items():
        match = match_levels(table, j, target, schema.rules, reading)
        new = match.labels[match.found == -1]
        if not len(new):
            continue
        if target.coded:
            check_codes(match.positions, match.labels, schema.describe(j))
        if new.dtype.kind == "f" and target.labels.dtype.kind in "iu" and all(map(float.is_integer, new.tolist())):
            new = new.astype(np.int64)
        if len(target.labels) + len(new) > MAX_LEVELS:
            raise ValueError(
                f"{schema.describe(j)} would have {len(target.labels) + len(new)} levels, and the limit is "
                f"{MAX_LEVELS}; merge its rare levels"
            )
        categories[j] = replace(target, labels=np.concatenate([target.labels, new]) if len(target.labels) else new)
    return schema if categories == schema.categories else replace(schema, categories=categories)


def find_columns(names: Sequence[str], wanted: Sequence[str], merges_names: bool = False) -> list[int]:
    """The position in ``names`` of each of a model's features."""
    position = dict(zip(names, range(len(names)), strict=True))
    if merges_names and not position.keys() >= set(wanted):
        position |= _respelled(names, [name for name in wanted if name not in position])
    if lacking := [name for name in wanted if name not in position]:
        raise ValueError(
            f"the data lacks {len(lacking)} of the model's {len(wanted)} columns: {listing(lacking, 6)}; "
            f"its own columns are {listing(names, 6)}"
        )
    if len(set(names)) < len(names):
        counts = Counter(names)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise ValueError(f"several columns are named {listing(repeated, 6)}; give each column its own name")
    return [position[name] for name in wanted]


def _respelled(names: Sequence[str], wanted: Iterable[str]) -> dict[str, int]:
    """The positions of those wanted names that just one of ``names`` spells in another way."""
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[fold(name)].append(position)
    return {name: positions[fold(name)][0] for name in wanted if len(positions[fold(name)]) == 1}


def _with_missing(schema: Schema, missing: float) -> Schema:
    return schema if math.isnan(missing) or missing == schema.missing else replace(schema, missing=missing)


def _aligned(table: Table, schema: Schema, by_name: bool) -> Table:
    """The model's columns in its order and with its reading of missing, but with their own levels."""
    own = table.schema
    if by_name and own.names is not None and schema.names is not None and own.names != schema.names:
        table = select_features(table, find_columns(own.names, schema.names, schema.rules.merges_names))
        own = table.schema
    if own.open_ended and own.n_features != schema.n_features and table.sparse is not None and not own.names:
        entries = table.sparse.copy()
        entries.resize(table.n_rows, schema.n_features)  # no tree uses a feature that training never saw
        own = Schema(schema.n_features, missing=own.missing)
        table = Table(own, table.n_rows, sparse=entries)
    if own.n_features != schema.n_features:
        raise ValueError(f"the data has {own.n_features} columns, but the model has {schema.n_features} features")
    columns = table.columns
    categories = own.categories
    if table.sparse is not None and categories:  # read again, since an absent entry may now mean something else
        columns = {}
        categories = {}
        own = replace(own, types=None)
    names = own.names or schema.names
    own = Schema(own.n_features, names, own.types, categories, own.kinds, schema.missing, schema.absent_is_missing)
    return Table(own, table.n_rows, columns, table.dense, table.sparse, table.texts)


def select_features(table: Table, sources: list[int]) -> Table:
    """Some features of a table that has names, in the given order."""
    own = table.schema
    assert own.names is not None
    schema = replace(
        own,
        n_features=len(sources),
        names=tuple(map(own.names.__getitem__, sources)),
        types=own.types and tuple(map(own.types.__getitem__, sources)),
        categories=_renumbered(own.categories, sources),
        kinds=_renumbered(own.kinds, sources),
        rules=replace(own.rules, notations=_renumbered(own.rules.notations, sources), empty=frozenset()),
    )
    if table.sparse is None:
        columns = {j: table.stored(source) for j, source in enumerate(sources)}
        return Table(schema, table.n_rows, columns, texts=_renumbered(table.texts, sources))
    sparse = table.sparse[:, sources].sorted_indices()
    return Table(schema, table.n_rows, _renumbered(table.columns, sources), sparse=sparse)


def _renumbered(entries: Mapping[int, Any], sources: list[int]) -> dict[int, Any]:
    return {j: entries[source] for j, source in enumerate(sources) if source in entries} if entries else {}


def _without_unknown_types(table: Table, empty: frozenset[int]) -> Table:
    """A feature that was empty in training may now hold text or times. No tree reads it, so they are missing."""
    own = table.schema
    unknown = [j for j in empty if j in own.categories or j in own.kinds]
    if not unknown:
        return table
    categories = {j: levels for j, levels in own.categories.items() if j not in empty}
    kinds = {j: kind for j, kind in own.kinds.items() if j not in empty}
    columns = table.columns | dict.fromkeys(unknown, np.full(table.n_rows, np.nan, np.float32))
    return replace(table, schema=replace(own, categories=categories, kinds=kinds), columns=columns)


def _check_kinds(table: Table, schema: Schema) -> None:
    """Refuse times for numbers, and the like. Text is no such fault, since it is yet to be parsed."""
    own = table.schema
    if own.kinds == schema.kinds:
        return
    for j in sorted(own.kinds.keys() | schema.kinds.keys()):
        given = _kind(own, j)
        trained = _kind(schema, j)
        if given in (trained, "text") or table.is_empty(j):
            continue
        if trained == "text" and positions_by_value(schema.categories[j], given):
            continue
        if trained == "number" and given != "datetime" and schema.rules.lacks_notations:  # it held them as seconds
            continue
        raise ValueError(
            f"{schema.describe(j)} holds values of the kind {given}, but the model was trained on the kind "
            f"{trained}; convert the column"
        )


def _kind(schema: Schema, feature: int) -> str:
    is_text = feature in schema.categories and schema.categories[feature].is_text
    return schema.kinds.get(feature, "text" if is_text else "number")


def _same_labels(source: Categories, target: Categories) -> bool:
    """Bare codes never count as the same, since one of them may be the marker of a missing value."""
    if source.coded:
        return False
    return source is target or (
        len(source.labels) == len(target.labels) and source.labels.tolist() == target.labels.tolist()
    )
