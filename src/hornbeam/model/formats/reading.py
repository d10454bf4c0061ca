"""From a document to a model. All that a kernel will index is checked on the way."""

import re
import struct
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Categories, Schema
from hornbeam.model.forest import Forest
from hornbeam.model.formats import ubjson
from hornbeam.model.formats.additions import (
    ATTRIBUTE,
    DataAdditions,
    TreeAdditions,
    read_additions,
    read_data_additions,
    read_tree_additions,
)
from hornbeam.model.formats.derived import read_derived
from hornbeam.model.formats.document import (
    DamagedModelError,
    Document,
    ObjectsToRead,
    count,
    integers,
    list_of,
    member,
    numbers,
    parsed_to_float32,
    plain,
    require,
    to_float32,
)
from hornbeam.model.formats.labels import parse_labels, portable_names, read_labels
from hornbeam.model.formats.metadata import read_metadata
from hornbeam.model.formats.tree_arrays import TreeArrays, read_trees
from hornbeam.model.formats.trees import distinct_features, precise_splits, to_trees, used_codes
from hornbeam.model.limits import MAX_FEATURES, MAX_NODES, MAX_OUTPUTS, MAX_PARALLEL_TREES
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree

InterceptRule = Callable[[Model], NDArray[Any]]


def from_document(document: Document, intercept_of: InterceptRule) -> Model:
    learner = member(document, "learner", dict)
    attributes = member(learner, "attributes", dict, {})
    attributes = {key: member(attributes, key, str) for key in attributes}
    additions = read_additions(attributes)  # first, since a newer format may differ anywhere
    parameters = member(learner, "learner_model_param", dict)
    booster = _tree_booster(learner)
    n_features = count(parameters, "num_feature", MAX_FEATURES)
    n_classes = count(parameters, "num_class", MAX_OUTPUTS)
    n_outputs = max(n_classes, count(parameters, "num_target", MAX_OUTPUTS, "1"), 1)
    sizes = member(booster, "gbtree_model_param", dict)
    n_parallel = max(count(sizes, "num_parallel_tree", MAX_PARALLEL_TREES, "1"), 1)
    base_score = _base_score(parameters, n_outputs)

    arrays = read_trees(_records(booster), n_features)
    outputs = _outputs(booster, arrays, n_outputs)
    weights = _weights(booster, len(arrays.sizes))
    of_data = read_data_additions(additions, n_features)
    of_trees = read_tree_additions(additions, n_features, n_outputs)
    labels = read_labels(member(booster, "cats", dict, {}), n_features)

    def build(of_trees: TreeAdditions) -> tuple[Schema, list[Tree]]:
        schema = _schema(learner, labels, arrays, of_data, of_trees)
        precise = precise_splits(arrays, of_trees.precise)
        exact = of_trees.thresholds
        require(np.array_equal(to_float32(exact), arrays.threshold[precise]), "its float64 thresholds are wrong")
        return schema, to_trees(arrays, schema.categories, outputs, weights, (precise, exact), of_trees.gain_exponent)

    built = None
    if of_trees.digest is not None:
        # The digest nearly always matches, so the trees are built while it is computed. Until then, a fault may only
        # mean that the additions are outdated. A real one is met again below.
        with arrays.digest(outputs, weights, base_score) as digest, suppress(DamagedModelError):
            built = build(of_trees)
        if of_trees.digest != digest.hexdigest():
            of_trees = _discard_outdated(of_trees)
            built = None
    schema, trees = built or build(of_trees)
    round_starts = _round_starts(booster, len(trees), n_outputs * n_parallel)

    schema, derived = read_derived(of_data.derived, schema)
    require(max(of_trees.precise, default=-1) < schema.n_features, "a derived feature is compared in float64")

    objective = of_data.own_objective or plain(member(learner, "objective", dict))
    _check_writable(objective)
    model = Model(
        schema,
        Forest(np.full(n_outputs, np.nan, np.float32), of_trees.offset, of_trees.precise, trees, round_starts),
        member(objective, "name", str),
        {key: block for key, block in objective.items() if key != "name"},
        base_score,
        n_classes,
        n_parallel,
        {key: text for key, text in attributes.items() if key != ATTRIBUTE},
        read_metadata(of_data.extras | of_trees.extras, schema.n_features, n_outputs),
        derived,
    )
    model.forest.intercept[:] = to_float32(
        np.asarray(intercept_of(model)) if of_trees.intercept is None else of_trees.intercept
    )
    require(np.isfinite(model.forest.intercept).all(), "its intercept is infinite or NaN")
    return model


def _check_writable(objective: Document) -> None:
    """An objective's block is kept as it is found, and JSON's numbers have no bounds."""
    try:
        ubjson.encode(objective)
    except (OverflowError, struct.error, UnicodeEncodeError):
        raise DamagedModelError("its objective has a number out of range, or text that is not Unicode") from None


def _discard_outdated(of_trees: TreeAdditions) -> TreeAdditions:
    """Another program has changed the trees, so what Hornbeam recorded about them no longer holds."""
    if len(of_trees.thresholds) or of_trees.offset is not None:
        warnings.warn(
            "another program has changed this model since Hornbeam saved it, so it now predicts in float32, as in "
            "XGBoost; to keep its float64 precision, slice it or train on in Hornbeam",
            stacklevel=4,
        )
    return TreeAdditions()


def _tree_booster(learner: Document) -> Document:
    """The object that holds the trees. Older files wrap it in another for dropout."""
    booster = member(learner, "gradient_booster", dict)
    name = member(booster, "name", str)
    if name not in ("gbtree", "dart"):
        raise ValueError(f"the model's booster is {name!r:.40}; Hornbeam reads only tree models (gbtree and dart)")
    if "gbtree" not in booster:
        return member(booster, "model", dict)
    return member(member(booster, "gbtree", dict), "model", dict) | {"weight_drop": booster.get("weight_drop", [])}


def _records(booster: Document) -> ObjectsToRead:
    trees = booster.get("trees")
    records = trees if isinstance(trees, ObjectsToRead) else ObjectsToRead.of(list_of(booster, "trees", dict))
    declared = count(booster["gbtree_model_param"], "num_trees", MAX_NODES)
    require(declared == records.size, f"it declares {declared} trees and holds {records.size}")
    return records


def _base_score(parameters: Document, n_outputs: int) -> NDArray[np.float32]:
    text = member(parameters, "base_score", str)
    try:
        scores = np.broadcast_to([float(score) for score in text.strip("[]").split(",")], n_outputs)
    except ValueError:
        raise DamagedModelError(f"base_score should be 1 or {n_outputs} numbers, not {text!r:.40}") from None
    return parsed_to_float32(scores)


def _outputs(booster: Document, arrays: TreeArrays, n_outputs: int) -> NDArray[np.int64]:
    outputs = integers(booster, "tree_info")
    require(len(outputs) == len(arrays.sizes), "tree_info should have one item for each tree")
    for tree in np.flatnonzero((outputs < 0) | (outputs > n_outputs - arrays.widths))[:1]:
        raise DamagedModelError(f"tree {tree} adds to an output that is not among the model's {n_outputs}")
    return outputs


def _weights(booster: Document, n_trees: int) -> NDArray[np.float32]:
    weights = parsed_to_float32(numbers(booster, "weight_drop"))
    require(
        len(weights) in (0, n_trees) and np.isfinite(weights).all(), "weight_drop should have a number for each tree"
    )
    return weights if len(weights) else np.ones(n_trees, np.float32)


def _round_starts(booster: Document, n_trees: int, per_round: int) -> list[int]:
    starts: list[int] = integers(booster, "iteration_indptr").tolist() or list(range(0, n_trees + 1, per_round))
    require(starts[0] == 0 and starts[-1] == n_trees and starts == sorted(starts), "its rounds do not fit its trees")
    return starts


def _schema(
    learner: Document,
    labels: dict[int, NDArray[Any]],
    arrays: TreeArrays,
    of_data: DataAdditions,
    of_trees: TreeAdditions,
) -> Schema:
    n_features = int(learner["learner_model_param"]["num_feature"])
    names = list_of(learner, "feature_names", str)
    types = list_of(learner, "feature_types", str)
    require(
        {len(names), len(types)} <= {0, n_features}, f"it should have {n_features} feature names and types, or none"
    )
    if of_data.names:
        originals = [of_data.names.get(j, name) for j, name in enumerate(names)]
        names = originals if portable_names(tuple(originals)) == names else names  # unless renamed since
    require(not re.search("[\ud800-\udfff]", "".join(names)), "a feature's name is not valid Unicode")
    require(len(set(names)) == len(names), "two features have the same name")
    categorical = {j for j, kind in enumerate(types) if kind == "c"} | set(labels) | set(of_trees.coded)
    categorical |= set(distinct_features(arrays.feature.take(arrays.set_nodes)))
    categories = {
        j: _levels(j, labels.get(j, np.empty(0, object)), of_data) for j in sorted(categorical)
    } | of_trees.coded
    if of_trees.digest is None:  # XGBoost does not record which bare codes it has seen
        bare = used_codes(arrays, sorted(categorical - set(labels)))
        categories |= {j: Categories(codes, coded=True, unknown_is_missing=False) for j, codes in bare.items()}
    return Schema(
        n_features,
        tuple(names) or None,
        tuple(types) or None,
        categories,
        of_data.kinds,
        of_data.missing,
        of_trees.absent_is_missing,
        rules=of_data.rules,
    )


def _levels(feature: int, labels: NDArray[Any], of_data: DataAdditions) -> Categories:
    if feature in of_data.label_types:
        labels = parse_labels(labels, of_data.label_types[feature])
    require(len(set(labels.tolist())) == len(labels), f"feature {feature} has the same category label twice")
    return Categories(labels)
