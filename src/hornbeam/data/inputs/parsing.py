"""Applies a model's reading rules to a table's columns: text becomes numbers, and markers become missing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.inputs.columns import recode
from hornbeam.data.inputs.levels import label_values
from hornbeam.data.inputs.long_integers import EXACT_INTEGERS
from hornbeam.data.schema import Categories, ReadingRules, Schema
from hornbeam.data.table import Table
from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.reading import Reading


def parse_text(table: Table, schema: Schema, features: Iterable[int], reading: Reading) -> Table:
    """Of some categorical features, parse those that hold text where the model has numbers or numeric levels."""
    own = table.schema
    texts = {
        j: TextColumn.of(own.describe(j), own.categories[j].labels, table.columns[j], reading.rows)
        for j in sorted(features)
        if own.categories[j].is_text and not _takes_text(schema.categories.get(j))
    }
    if not texts:
        return table
    from hornbeam.data.text.values import read_values

    columns = dict(table.columns)
    categories = dict(own.categories)
    for j, values in read_values(texts, schema, reading).items():
        if j in schema.categories and not schema.categories[j].coded:
            columns[j], categories[j] = _as_levels(columns[j], texts[j].labels, values)
        else:
            columns[j] = np.append(values, np.nan).take(columns[j])
            del categories[j]
    return replace(table, schema=replace(own, categories=categories), columns=columns)


def with_texts(table: Table, schema: Schema) -> Table:
    """The table with its text in ``texts`` wherever the model has prose. Such text is never matched to levels."""
    own = table.schema
    categories = dict(own.categories)
    texts = {}
    for j in schema.prose:
        levels = categories.pop(j, None)
        if j in table.texts:
            texts[j] = table.texts[j]
        elif levels is None or not levels.is_text:  # its type is unknown, since all of it is missing
            texts[j] = np.full(table.n_rows, None)
        else:
            stripped = map(str.strip, levels.labels.tolist())
            distinct = [text if text and text not in schema.rules.marker_set else None for text in stripped]
            texts[j] = np.array([*distinct, None], object)[table.columns[j]]
    columns = table.columns | dict.fromkeys(texts, np.full(table.n_rows, np.nan, np.float32))
    return replace(table, schema=replace(own, categories=categories), columns=columns, texts=texts)


def _takes_text(levels: Categories | None) -> bool:
    return levels is not None and (levels.is_text or not (len(levels.labels) or levels.coded))


def _as_levels(
    positions: NDArray[Any], labels: list[str], values: NDArray[np.float64]
) -> tuple[NDArray[Any], Categories]:
    """The labels' values as levels. Long integers keep all their digits."""
    is_present = ~np.isnan(values)
    numbers: NDArray[Any] = values[is_present]
    if (np.abs(numbers) >= EXACT_INTEGERS).any():
        digits = [label.strip() for label, present in zip(labels, is_present.tolist(), strict=True) if present]
        if all(text.removeprefix("-").isdecimal() and -(2**63) <= int(text) < 2**64 for text in digits):
            numbers = np.array(list(map(int, digits)), np.int64 if numbers.min() < 0 else np.uint64)
    distinct, places = np.unique(numbers, return_inverse=True)
    new_positions = np.full(len(values), -1)
    new_positions[is_present] = places
    return recode(positions, new_positions), Categories(distinct)


def blank_markers(table: Table, markers: Sequence[float]) -> Table:
    """The table with NaN for some numbers, among its plain numbers and its numeric labels."""
    own = table.schema
    columns = dict(table.columns)
    for j, values in table.columns.items():
        if j in own.kinds:
            continue
        levels = own.categories.get(j)
        if levels is None:
            columns[j] = _blanked(values, markers)
        elif not levels.is_text:
            columns[j] = recode(values, np.where(np.isin(levels.labels, markers), -1, np.arange(len(levels.labels))))
    sparse = table.sparse
    if sparse is not None and 0 in markers:
        return blank_markers(replace(table, dense=sparse.toarray(), sparse=None), markers)
    if sparse is not None:
        sparse = type(sparse)((_blanked(sparse.data, markers), sparse.indices, sparse.indptr), sparse.shape)
    dense = None if table.dense is None else _blanked(table.dense, markers)
    return replace(table, columns=columns, dense=dense, sparse=sparse)


def _blanked(values: Any, markers: Sequence[float]) -> Any:
    """An array on the host or on a GPU. It is copied only if it holds a marker."""
    is_marker = values == markers[0]
    for marker in markers[1:]:
        is_marker |= values == marker
    if not is_marker.any():
        return values
    blanked = values.astype(np.result_type(values.dtype, np.float32))
    blanked[is_marker] = np.nan
    return blanked


def check_percentages(table: Table, rules: ReadingRules) -> None:
    """Where the model was trained on percentages, numbers that are not text must be fractions."""
    from hornbeam.data.text.numbers import check_fractions

    for j in rules.percentages:
        levels = table.schema.categories.get(j)
        if levels is None or not levels.is_text:
            numbers = table.values(j) if levels is None else label_values(levels, table.columns[j])
            are_whole = (table.type_of(j) if levels is None else levels.labels.dtype).kind != "f"
            check_fractions(table.schema.describe(j), numbers, are_whole, rules.notation(j))
