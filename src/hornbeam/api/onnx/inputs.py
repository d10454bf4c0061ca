"""A graph's inputs, and their reading by the model's schema. This is ONNX's counterpart of ``conform``.

Whatever an input's type, it is read as float64 with NaN for missing: a number as itself, and a level as its position.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.onnx.graph import Graph, check_encodable
from hornbeam.data.inputs.long_integers import has_long_values
from hornbeam.data.inputs.matching import level_positions
from hornbeam.data.schema import Categories, ReadingRules, Schema
from hornbeam.data.table import Table
from hornbeam.data.text.labels import fold
from hornbeam.data.text.reading import Reading
from hornbeam.model.formats.feature_map import feature_name

_MATRIX_NAME = "features"
_EXACT_IN_FLOAT32 = 2**24
_UNITS = {"datetime": "seconds since 1970-01-01 UTC", "duration": "seconds", "time of day": "seconds since midnight"}
_CASES = (str.lower, str.upper, str.title, str.capitalize)


def column_names(schema: Schema) -> list[str]:
    """The name of each column's input. There are none if the columns have no names and fit in one matrix."""
    if schema.names is None and not any(map(_goes_in_as_text, schema.categories.values())):
        return []
    names = [feature_name(schema, feature) for feature in range(schema.n_features)]
    if "" in names:
        raise ValueError(f"column {names.index('')} has an empty name, which an ONNX input cannot have; rename it")
    check_encodable(names, "the column name")
    return names


class Inputs:
    """Declares a model's inputs. Its methods add the nodes that read some of them."""

    def __init__(self, graph: Graph, names: list[str], schema: Schema, precise: frozenset[int]) -> None:
        """``names`` is from ``column_names``. The features in ``precise`` are compared in float64."""
        self._graph = graph
        self._names = names
        self._schema = schema
        long_levels = {j for j, levels in schema.categories.items() if _needs_float64(levels)}
        self._in_float64 = precise | schema.kinds.keys() | long_levels
        for feature, name in enumerate(names):
            graph.add_input(name, self._type_of(feature), 1, self._describe(feature))
        if not names:
            self._matrix = graph.new_name(_MATRIX_NAME)
            graph.add_input(self._matrix, self._type_of(0), schema.n_features, "numbers, with NaN for missing")

    def numbers(self, features: Sequence[int]) -> str:
        """(rows, features): the values of some numeric features."""
        if not self._names:
            return self._without_markers(self._as_float64(features), self._markers(features[0]))
        columns = [self._without_markers(self._as_float64([j]), self._markers(j)) for j in features]
        return self._graph.apply("Concat", *columns, axis=1)

    def positions(self, feature: int) -> str:
        """(rows, 1): the positions of a categorical feature's levels."""
        levels = self._schema.categories[feature]
        if _goes_in_as_text(levels):
            column = self._names[feature]
            keys, positions = _text_positions(levels, self._schema.rules)
            check_encodable(keys, f"in {self._schema.describe(feature)}, the label")
            if all(key == key.strip() for key in keys):  # or else the padding may be what tells two levels apart
                column = self._without_padding(column)
        else:
            column = self._as_float64([feature])
            keys, positions = self._number_positions(feature)
        unknown = np.array([math.nan if levels.unknown_is_missing else len(levels.labels)], np.float64)
        return self._graph.apply(
            "LabelEncoder", column, keys_tensor=keys, values_tensor=positions, default_tensor=unknown
        )

    def _type_of(self, feature: int) -> type:
        if not self._names:
            return np.float64 if self._in_float64 else np.float32
        if feature in self._schema.categories and _goes_in_as_text(self._schema.categories[feature]):
            return object
        return np.float64 if feature in self._in_float64 else np.float32

    def _describe(self, feature: int) -> str:
        if self._type_of(feature) is object:
            return "a label; an unknown one is missing"
        unit = self._schema.rules.notation(feature).unit
        number = "a fraction, such as 0.05 for 5%" if unit == "%" else f"a number of {unit}" if unit else "a number"
        return f"{_UNITS.get(self._schema.kinds.get(feature, ''), number)}, or NaN for missing"

    def _as_float64(self, features: Sequence[int]) -> str:
        """Any columns of the matrix, or one named column."""
        graph = self._graph
        if self._names:
            return graph.cast(self._names[features[0]], np.float64)
        return graph.cast(graph.apply("Gather", self._matrix, np.array(features, np.int64), axis=1), np.float64)

    def _as_given(self, feature: int, numbers: Any) -> list[float]:
        """Numbers as they arrive through a feature's input, which may round them."""
        with np.errstate(over="ignore"):
            return list(map(float, np.array(numbers, np.float64).astype(self._type_of(feature))))

    def _markers(self, feature: int) -> list[float]:
        """The numbers besides NaN that mean missing."""
        schema = self._schema
        markers = [] if feature in schema.kinds else schema.rules.numeric_markers
        levels = schema.categories.get(feature)
        if not math.isnan(schema.missing) and (levels is None or levels.coded):  # a declared level is never that marker
            markers = [*markers, schema.missing]
        return self._as_given(feature, markers)

    def _without_markers(self, values: str, markers: list[float]) -> str:
        for marker in markers:
            values = self._graph.apply("Where", self._graph.apply("Equal", values, marker), math.nan, values)
        return values

    def _without_padding(self, column: str) -> str:
        """The text without the ASCII spaces around it. No operator trims the other padding that ``predict`` ignores.

        Splitting text into one piece trims its spaces. A batch of blanks has no piece, so the column follows it.
        """
        graph = self._graph
        pieces = graph.apply("StringSplit", graph.apply("Reshape", column, np.array([-1])), n_results=2, maxsplit=0)
        return graph.apply("Gather", graph.apply("Concat", pieces, column, axis=1), np.array([0]), axis=1)

    def _number_positions(self, feature: int) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """The numbers that a categorical feature knows, and the position of each."""
        labels = self._as_given(feature, self._schema.categories[feature].labels)
        position_of = dict(zip(labels, map(float, range(len(labels))), strict=True))
        position_of |= dict.fromkeys([*self._markers(feature), math.nan], math.nan)
        return np.array(list(position_of)), np.array(list(position_of.values()))


def _goes_in_as_text(levels: Categories) -> bool:
    """So do integers that float64 would round, since an input of integers could not say "missing"."""
    return levels.is_text or (levels.labels.dtype.kind in "iu" and has_long_values(levels.labels))


def _needs_float64(levels: Categories) -> bool:
    """Whether float32 could make one level of two numbers."""
    if _goes_in_as_text(levels):
        return False
    labels = levels.labels.astype(np.float64)
    return bool((abs(labels) >= _EXACT_IN_FLOAT32).any()) or len(np.unique(labels.astype(np.float32))) < len(labels)


def _text_positions(levels: Categories, rules: ReadingRules) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """The labels and their usual other spellings, each with the position that the model reads it as, or NaN.

    ONNX cannot fold letter case without a locale, which a server may lack. So the spellings are listed.
    """
    labels = list(map(str, levels.labels.tolist()))
    if not levels.is_text:
        return np.array(labels, object), np.arange(len(labels), dtype=np.float64)
    spellings = [*labels, *map(str.strip, labels)]
    if rules.merges_spellings:
        spellings += [case(text) for label in labels for text in (label, fold(label)) for case in _CASES]
    keys = np.array(list(dict.fromkeys(spellings)), object)
    table = Table(Schema(1, categories={0: Categories(keys)}), len(keys), {0: np.arange(len(keys))})
    positions = level_positions(table, 0, levels, rules, Reading())
    return keys, np.where(positions < 0, math.nan, positions.astype(np.float64))
