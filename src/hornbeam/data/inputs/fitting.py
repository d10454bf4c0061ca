"""Fits a model's schema to the table that it is first trained on.

Text is categorical. But text that holds a quantity in many different values, such as prices or timestamps, would teach
a model nothing as levels, so it is read as numbers. The decision rests on the distinct labels and the number of rows
alone, so that it is the same whether the rows come at once, in batches or from several workers.
"""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import PLAIN, Notation, ReadingRules, Schema
from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.fitting import Finding, feature_type, find_kind, fit_notation, may_be_quantities
from hornbeam.data.text.reading import Reading

_FEW_LEVELS = 20  # so few are levels, whatever they look like
_ROWS_TO_LEARN = 10  # a level can be learned from so many rows
_ROWS_TO_AN_ID = 3
_NEARLY_ALL = 0.9
_WHOLE = re.compile(r"[+-]?[0-9]+")
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")  # leading zeros, or more digits than a float holds


def fit_schema(schema: Schema, n_rows: int, empty: frozenset[int]) -> Schema:
    """``schema`` is the table's, and is returned if nothing needs parsing. The features in ``empty`` have no value."""
    reading = Reading()
    findings: dict[int, Finding] = {}
    for feature, levels in schema.categories.items():
        if not levels.declared and len(levels.labels) > _FEW_LEVELS and may_be_quantities(levels.labels):
            column = TextColumn.of_labels(schema.describe(feature), levels.labels.tolist())
            if not _are_ids(column.stripped(), n_rows):
                findings[feature] = find_kind(column.stripped(), reading)
    fitted = {feature: each for feature, finding in findings.items() if (each := _fit(finding, n_rows, reading))}
    empty -= schema.categories.keys()
    if not fitted:
        return replace(schema, rules=replace(schema.rules, empty=empty)) if empty - schema.rules.empty else schema
    types = list(schema.types or ["c" if j in schema.categories else "float" for j in range(schema.n_features)])
    for feature, (notation, values) in fitted.items():
        types[feature] = feature_type(findings[feature], notation, values)
    notations = {feature: notation for feature, (notation, _) in fitted.items() if notation != PLAIN}
    return replace(
        schema,
        types=tuple(types),
        categories={feature: levels for feature, levels in schema.categories.items() if feature not in fitted},
        kinds=schema.kinds | {feature: "datetime" for feature in fitted if findings[feature].kind == "datetime"},
        rules=ReadingRules(notations, empty=empty),
    )


def _are_ids(column: TextColumn, n_rows: int) -> bool:
    """Whether the labels are whole numbers that were made text on purpose, as postcodes are.

    A stray word among them suggests a reader's accident instead, and then it takes more repeats to be convinced.
    """
    whole = column.select(column.where(_WHOLE.fullmatch))
    if len(whole.labels) < _NEARLY_ALL * len(column.labels) or not all(
        map(_is_word, set(column.labels) - set(whole.labels))
    ):
        return False
    rows_needed = _ROWS_TO_AN_ID if len(whole.labels) == len(column.labels) else _ROWS_TO_LEARN
    return n_rows >= rows_needed * len(column.labels) or any(map(_CODE.fullmatch, whole.labels))


def _is_word(label: str) -> bool:
    return not any(mark in label for mark in ".,") or not any(map(str.isdecimal, label))


def _fit(finding: Finding, n_rows: int, reading: Reading) -> tuple[Notation, NDArray[np.float64]] | None:
    """A column that cannot be read stays levels, unless it is evidently a quantity and would be lost that way."""
    parsed = finding.parsed
    if parsed is None:
        return None
    try:
        return fit_notation(parsed, reading, reading.advice(is_training=True))
    except ValueError:
        n_labels = len(parsed.column.labels)
        is_quantity = parsed.is_readable.sum() >= _NEARLY_ALL * n_labels or 2 * (parsed.lowest % 1 > 0).sum() > n_labels
        if is_quantity and n_rows < _ROWS_TO_LEARN * n_labels:
            raise
        return None
