"""A model's derived features as ONNX nodes. This is ONNX's counterpart of ``data/derived/computing.py``.

A threshold may equal a training row's value, so each feature takes the same float32 operations in the same order as
there. Features of one form are computed together. Tensors are (features, rows), since whole lines are quick to gather.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from hornbeam.api.onnx.graph import Graph
from hornbeam.api.onnx.trees import FeatureMatrix
from hornbeam.data.derived.features import (
    FARTHEST,
    OPERATIONS,
    SCALED_BOUND,
    TIME_PARTS,
    DerivedFeature,
    DerivedFeatures,
    Pair,
    Projection,
    TargetStatistic,
    TimePart,
)
from hornbeam.data.derived.times import time_part

_OPERATORS = dict(zip(OPERATIONS, ("Add", "Sub", "Mul", "Div"), strict=True))
_OF_UFUNCS = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "floor": "Floor"}
_UNSEEN = -1


def add_derived(
    graph: Graph, columns: FeatureMatrix, derived: DerivedFeatures, numbers: Sequence[int]
) -> FeatureMatrix:
    """The matrix with the derived features added. ``numbers`` are those by which the trees know them."""
    by_form: dict[str, dict[int, DerivedFeature]] = defaultdict(dict)
    for number, feature in zip(numbers, derived.features, strict=True):
        by_form[_form(feature)][number] = feature
    nodes = _DerivedNodes(graph, columns, derived)
    blocks = [nodes.of_one_form(list(features.values())) for features in by_form.values()]
    values = graph.cast(graph.apply("Transpose", graph.apply("Concat", *blocks, axis=0)), np.float64)
    return FeatureMatrix(
        graph.apply("Concat", columns.tensor, values, axis=1),
        np.concatenate([columns.features, *map(list, by_form.values())]),
        np.pad(columns.n_levels, (0, len(derived))),
    )


def _form(feature: DerivedFeature) -> str:
    """Features with the same form take the same nodes."""
    if isinstance(feature, TimePart):
        return feature.part
    return feature.operation if isinstance(feature, Pair) else f"{type(feature).__name__} of {len(feature.columns)}"


def _single(value: float) -> NDArray[np.float32]:
    return np.array(value, np.float32)


class _Tensor(NDArrayOperatorsMixin):
    """A float64 tensor on which arithmetic adds nodes to a graph."""

    def __init__(self, graph: Graph, name: str) -> None:
        self._graph = graph
        self.name = name

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "_Tensor":
        inputs = [each.name if isinstance(each, _Tensor) else float(each) for each in operands]
        return _Tensor(self._graph, self._graph.apply(_OF_UFUNCS[ufunc.__name__], *inputs))


class _DerivedNodes:
    def __init__(self, graph: Graph, columns: FeatureMatrix, derived: DerivedFeatures) -> None:
        self._graph = graph
        self._columns = columns
        rounded = graph.apply("Transpose", graph.cast(columns.tensor, np.float32))
        largest = _single(float(np.finfo(np.float32).max))
        self._values = graph.apply("Where", graph.apply("Greater", rounded, largest), largest, rounded)
        self._scaled_position = {j: position for position, j in enumerate(derived.scalings)}
        self._scaled = self._scaled_columns(derived) if derived.scalings else ""

    def of_one_form(self, features: list[DerivedFeature]) -> str:
        """(features, rows), for features that differ only in their columns and their constants."""
        if pairs := [each for each in features if isinstance(each, Pair)]:
            return self._pairs(pairs)
        if projections := [each for each in features if isinstance(each, Projection)]:
            return self._projections(projections)
        if parts := [each for each in features if isinstance(each, TimePart)]:
            return self._time_parts(parts)
        return self._statistics([each for each in features if isinstance(each, TargetStatistic)])

    def _lines(self, columns: Sequence[int]) -> str:
        return self._graph.apply("Gather", self._values, self._columns.columns_of(np.array(columns)))

    def _pairs(self, pairs: list[Pair]) -> str:
        graph = self._graph
        left = self._lines([pair.columns[0] for pair in pairs])
        right = self._lines([pair.columns[1] for pair in pairs])
        return self._finite_or_missing(graph.apply(_OPERATORS[pairs[0].operation], left, right))

    def _time_parts(self, parts: list[TimePart]) -> str:
        graph = self._graph

        def seconds(which: int) -> _Tensor:
            positions = self._columns.columns_of(np.array([part.columns[which] for part in parts]))
            return _Tensor(
                graph, graph.apply("Transpose", graph.apply("Gather", self._columns.tensor, positions, axis=1))
            )

        values = time_part.py_func(TIME_PARTS.index(parts[0].part), seconds(0), seconds(-1))  # type: ignore[attr-defined]
        return self._finite_or_missing(graph.cast(values.name, np.float32))

    def _finite_or_missing(self, values: str) -> str:
        return self._graph.apply("Where", self._graph.apply("IsInf", values), _single(np.nan), values)

    def _scaled_columns(self, derived: DerivedFeatures) -> str:
        graph = self._graph
        centres = np.array([[scaling.centre] for scaling in derived.scalings.values()], np.float32)
        factors = np.array([[scaling.factor] for scaling in derived.scalings.values()], np.float32)
        distance = graph.apply("Mul", graph.apply("Sub", self._lines(list(derived.scalings)), centres), factors)
        distance = graph.apply("Where", graph.apply("IsNaN", distance), _single(0), distance)
        distance = graph.apply("Clip", distance, _single(-FARTHEST), _single(FARTHEST))
        relative = graph.apply("Mul", distance, _single(1 / SCALED_BOUND))
        square = graph.apply("Add", graph.apply("Mul", relative, relative), _single(1))
        # A runtime's float32 root may be an approximation. That of float64 rounds to the exact one.
        root = graph.cast(graph.apply("Sqrt", graph.cast(square, np.float64)), np.float32)
        return graph.apply("Div", distance, root)

    def _projections(self, projections: list[Projection]) -> str:
        """``MatMul`` and ``ReduceSum`` may add in any order, and ``CumSum`` may not."""
        graph = self._graph
        positions = np.array([[self._scaled_position[j] for j in each.columns] for each in projections])
        weights = np.array([each.weights for each in projections], np.float32)
        terms = graph.apply("Mul", graph.apply("Gather", self._scaled, positions.T), weights.T[:, :, None])
        return graph.apply("Gather", graph.apply("CumSum", terms, 0), -1)

    def _statistics(self, statistics: list[TargetStatistic]) -> str:
        """``LabelEncoder`` looks up one number, so a key is matched a column at a time.

        A *prefix* is a statistic together with the first values of one of its keys. Each step looks up the number of
        the prefix so far, combined with the code of the next value. That stays small for any number of columns.
        """
        graph = self._graph
        keys = np.concatenate([each.keys for each in statistics])
        key_prefixes = np.arange(len(statistics)).repeat([len(each.keys) for each in statistics])
        row_prefixes: str | NDArray[np.int64] = np.arange(len(statistics))[:, None]
        for step, key_values in enumerate(keys.T):
            distinct, key_codes = np.unique(key_values, return_inverse=True)
            lines = self._lines([each.columns[step] for each in statistics])
            row_codes = self._positions(lines, distinct, unseen=len(distinct))
            radix = len(distinct) + 1
            known, key_prefixes = np.unique(key_prefixes * radix + key_codes, return_inverse=True)
            combined = graph.apply("Add", graph.apply("Mul", row_prefixes, radix), row_codes)
            row_prefixes = self._positions(combined, known, _UNSEEN)  # later steps keep an unseen prefix negative
        values = np.zeros(len(keys) + 1, np.float32)  # the last is that of an unseen key
        values[key_prefixes] = np.concatenate([each.values for each in statistics])
        return graph.apply("Gather", values, row_prefixes)

    def _positions(self, tensor: str, known: NDArray[np.generic], unseen: int) -> str:
        """Each element's position among the ``known`` values, which may include NaN."""
        return self._graph.apply(
            "LabelEncoder",
            tensor,
            keys_tensor=known,
            values_tensor=np.arange(len(known)),
            default_tensor=np.array([unseen]),
        )
