"""A model as an ONNX graph: its inputs, the matrix of features, the trees, and then the inverse link."""

from typing import Any

import numpy as np

from hornbeam.api.onnx import links
from hornbeam.api.onnx.derived import add_derived
from hornbeam.api.onnx.graph import Graph, check_encodable
from hornbeam.api.onnx.inputs import Inputs, column_names
from hornbeam.api.onnx.trees import FeatureMatrix, add_trees, used_features
from hornbeam.data.derived.features import DerivedFeatures
from hornbeam.data.schema import Schema
from hornbeam.learner.boosting.stored import objective_of
from hornbeam.learner.objectives.base import LearningTask
from hornbeam.model.model import Model


def to_onnx(model: Model, is_classifier: bool = False) -> Any:
    """An ``onnx.ModelProto`` that gives a Booster's predictions, or a classifier's labels and probabilities."""
    if model.schema.prose:
        raise ValueError(
            f"{model.schema.describe(model.schema.prose[0])} holds prose, whose words an ONNX graph cannot read; "
            "train without that column, or with effort='fast'"
        )
    objective = objective_of(model)
    names = column_names(model.schema)
    graph = Graph(reserved=names)
    inputs = Inputs(graph, names, model.schema, model.forest.precise)
    matrix = _feature_matrix(graph, inputs, model)
    margins = _margins(graph, model, matrix)
    if (exposure := model.metadata.exposure_feature) is not None:
        margins = graph.apply("Add", margins, graph.apply("Log", inputs.numbers([exposure])))
    dtype = _margin_type(model)
    if is_classifier:
        _add_class_outputs(graph, model, links.probabilities(graph, objective, margins))
    else:
        is_class_number = objective.task is LearningTask.MULTICLASS and objective.predicts_classes
        values = links.predictions(graph, objective, margins)
        values = graph.cast(graph.apply("Max", values, 0.0) if model.metadata.never_negative else values, dtype)
        graph.add_output("predictions", values, dtype, (1 if is_class_number else model.forest.n_outputs,))
    return graph.finish()


def _feature_matrix(graph: Graph, inputs: Inputs, model: Model) -> FeatureMatrix:
    """The features that the trees split on, and the columns from which any of those are derived."""
    n_columns = model.schema.n_features
    used = used_features(model.forest)
    numbers = [number for number in used if number >= n_columns]
    derived = model.derived and DerivedFeatures.of(
        [model.derived.features[number - n_columns] for number in numbers], model.derived.scalings
    )
    if derived is None:
        return _column_matrix(graph, inputs, model.schema, used)
    read = set(used).difference(numbers).union(*(feature.columns for feature in derived.features))
    return add_derived(graph, _column_matrix(graph, inputs, model.schema, sorted(read)), derived, numbers)


def _column_matrix(graph: Graph, inputs: Inputs, schema: Schema, features: list[int]) -> FeatureMatrix:
    """The given columns side by side."""
    numeric = [j for j in features if j not in schema.categories]
    categorical = {j: schema.categories[j] for j in features if j in schema.categories}
    blocks = [inputs.numbers(numeric)] if numeric else []
    blocks += map(inputs.positions, categorical)
    n_levels = [len(levels.labels) + (not levels.unknown_is_missing) for levels in categorical.values()]
    tensor = graph.apply("Concat", *blocks, axis=1)
    return FeatureMatrix(tensor, np.array([*numeric, *categorical]), np.array([0] * len(numeric) + n_levels))


def _margin_type(model: Model) -> type:
    """That of Hornbeam's own margins and predictions."""
    return np.float32 if model.forest.offset is None else np.float64


def _margins(graph: Graph, model: Model, matrix: FeatureMatrix) -> str:
    """(rows, outputs) float64 margins, which include the offset."""
    forest = model.forest
    start = _base_margin(graph, model) if model.metadata.needs_base_margin else forest.intercept
    margins = graph.cast(add_trees(graph, forest, matrix, start), np.float64)
    return margins if forest.offset is None else graph.apply("Add", margins, forest.offset)


def _base_margin(graph: Graph, model: Model) -> str:
    """Declare the input, and return it less the offset."""
    forest = model.forest
    name = graph.new_name("base_margin")
    graph.add_input(name, _margin_type(model), forest.n_outputs, "each row's starting margin")
    return name if forest.offset is None else graph.cast(graph.apply("Sub", name, forest.offset), np.float32)


def _add_class_outputs(graph: Graph, model: Model, of_outputs: str) -> None:
    """Add what ``predict`` and ``predict_proba`` give, from the probability of each of the model's outputs."""
    n_outputs = model.forest.n_outputs
    n_classes = max(n_outputs, 2)
    probabilities = graph.cast(of_outputs, np.float32)
    if n_outputs == 1:
        of_first = graph.apply("Sub", np.ones(1, np.float32), probabilities)
        probabilities = graph.apply("Concat", of_first, probabilities, axis=1)
    if n_outputs > 1 and not model.n_classes:  # a row may have several labels
        is_likely = graph.apply("Greater", probabilities, np.array(0.5, np.float32))
        graph.add_output("label", graph.cast(is_likely, np.int64), np.int64, (n_outputs,))
    else:
        classes = model.metadata.classes
        labels = np.array(classes.tolist() if classes else range(n_classes))
        if labels.dtype.kind in "OU":
            labels = labels.astype(str).astype(object)
            check_encodable(labels, "the class")
        likeliest = graph.apply("ArgMax", probabilities, axis=1, keepdims=0)
        graph.add_output("label", graph.apply("Gather", labels, likeliest), labels.dtype, ())
    graph.add_output("probabilities", probabilities, np.float32, (n_classes,))
