"""Fits a model's schema to the table that it is first trained on.

Text is categorical. But text that holds a quantity in many different values, such as prices or timestamps, would teach
a model nothing as levels, so it is read as numbers. The decision rests on the distinct labels and their counts alone,
so that it is the same whether the rows come at once, in batches or from several workers.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import PLAIN, Notation, ReadingRules, Schema
from hornbeam.data.text.column import TextColumn
from hornbeam.data.text.fitting import TextKind, feature_type, find_kind, fit_notation, may_be_quantities
from hornbeam.data.text.identifiers import is_named_like_code
from hornbeam.data.text.numbers import ParsedNumbers
from hornbeam.data.text.reading import Reading

_FEW_LEVELS = 20  # so few are levels, whatever they look like
_MANY_LEVELS = 100
_ROWS_TO_LEARN = 10  # a level can be learned from so many rows
_FEWEST_ROWS = 3  # or from so few, where there is other reason to take it for a label
_COMMONEST = 3  # labels that may fill a column, as 0 does, and say nothing of the others
_NEARLY_ALL = 0.9
_PADDED_SHARE = 0.02
_PADDED = re.compile(r"0[0-9]|[0-9]{16,}$")  # a leading zero, or more digits than a float holds
_SURELY_QUANTITY = re.compile(r"[^0-9A-Za-z.+-]")  # a space, a comma, a currency or the like


def fit_schema(schema: Schema, counts: Mapping[int, NDArray[np.intp]], empty: frozenset[int]) -> Schema:
    """``schema`` is the table's, and is returned if nothing needs parsing.

    ``counts`` has the rows of each label, for the features of plain text. The features in ``empty`` have no value.
    """
    reading = Reading()
    findings: dict[int, TextKind] = {}
    for feature, own_counts in counts.items():
        labels = schema.categories[feature].labels
        if len(labels) > _FEW_LEVELS and may_be_quantities(labels):
            column = TextColumn(schema.describe(feature), labels.tolist(), np.maximum(own_counts, 1)).stripped()
            finding = find_kind(column, reading)
            name = schema.names[feature] if schema.names else ""
            if not (isinstance(finding.parsed, ParsedNumbers) and _are_labels(finding.parsed, name)):
                findings[feature] = finding
    fitted = {feature: each for feature, finding in findings.items() if (each := _fit(finding, reading))}
    empty -= {*schema.categories, *schema.prose}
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
        kinds=schema.kinds | {feature: kind for feature in fitted if (kind := findings[feature].time_kind)},
        rules=ReadingRules(notations, empty=empty),
    )


def _rows_to_a_label(column: TextColumn) -> float:
    return float(np.sort(column.counts)[: max(len(column.counts) - _COMMONEST, 1)].mean())


def _are_labels(numbers: ParsedNumbers, name: str) -> bool:
    """Whether numbers were made text on purpose, as postcodes, versions and other codes are."""
    column = numbers.column.select(numbers.is_readable)
    if not column.labels or 2 * column.where(_SURELY_QUANTITY.search).sum() > len(column.labels):
        return not column.labels
    if is_named_like_code(name) or column.where(_PADDED.match).mean() > _PADDED_SHARE:
        return True
    rows_to_a_label = _rows_to_a_label(column)
    if (numbers.lowest % 1 > 0).any():
        return len(column.labels) < _MANY_LEVELS and rows_to_a_label >= _ROWS_TO_LEARN
    has_one_length = len(set(map(len, column.labels))) == 1
    return rows_to_a_label >= (_FEWEST_ROWS if has_one_length else _ROWS_TO_LEARN)


def _fit(finding: TextKind, reading: Reading) -> tuple[Notation, NDArray[np.float64]] | None:
    """A column that cannot be read stays levels, unless it is evidently a quantity and would be lost that way."""
    parsed = finding.parsed
    if parsed is None:
        return None
    try:
        return fit_notation(parsed, reading, reading.advice(is_training=True))
    except ValueError:
        is_quantity = parsed.is_readable.mean() >= _NEARLY_ALL or (parsed.lowest % 1 > 0).mean() > 0.5
        rows_needed = _ROWS_TO_LEARN if len(parsed.column.labels) >= _MANY_LEVELS else _FEWEST_ROWS
        if is_quantity and _rows_to_a_label(parsed.column) < rows_needed:
            raise
        return None
