"""From a model to a document, as XGBoost 3.4 lays it out."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from hornbeam.data.schema import Schema
from hornbeam.model.formats.additions import ATTRIBUTE, write_additions
from hornbeam.model.formats.document import Document, Encoded
from hornbeam.model.formats.labels import portable_names, write_labels
from hornbeam.model.formats.tree_arrays import write_trees
from hornbeam.model.formats.trees import from_trees, precise_splits
from hornbeam.model.model import Model
from hornbeam.model.tree import LEAF, join_nodes

XGBOOST_VERSION = [3, 4, 1]
_WARNING_KEY = "needs_derived_features_from_hornbeam"
_EXPOSURE_KEY = "needs_exposure_from_hornbeam"
_WITH_LOG_LINK = {"name": "reg:gamma", "reg_loss_param": {"scale_pos_weight": "1"}}

Encoder = Callable[[Any], Iterable[bytes | memoryview]]


def to_document(model: Model, encode: Encoder) -> Document:
    """Its trees come encoded, because that work can go on while their digest is computed."""
    if ATTRIBUTE in model.attributes:
        raise ValueError(f"the attribute name {ATTRIBUTE!r} is reserved for Hornbeam's own use; choose another")
    schema = model.tree_schema
    forest = model.forest
    objective = model.objective_block | {"name": model.objective}
    own_objective = None
    if model.metadata.log_shift is not None:  # XGBoost has no log target, so it is shown an objective with that link
        own_objective = objective
        objective = _WITH_LOG_LINK
    arrays, gain_exponent = from_trees(forest.trees, schema.categories)
    outputs = np.array([tree.output for tree in forest.trees], np.int64)
    weights = np.array([tree.weight for tree in forest.trees], np.float32)
    base_score = np.asarray(model.base_score, np.float32)
    with arrays.digest(outputs, weights, base_score) as digest:
        encoded_trees = Encoded(list(encode(write_trees(arrays, schema.n_features))))
    precise = precise_splits(arrays, forest.precise)
    precise_thresholds = join_nodes(forest.trees if len(precise) else [])["threshold"][precise]
    additions = write_additions(model, digest.hexdigest(), precise_thresholds, gain_exponent, own_objective)
    trees = {
        "cats": write_labels(schema),
        "gbtree_model_param": {"num_parallel_tree": str(model.n_parallel_trees), "num_trees": str(len(forest.trees))},
        "iteration_indptr": list(forest.round_starts),
        "tree_info": outputs.tolist(),
        "trees": encoded_trees,
    }
    if (weights != 1).any():
        trees["weight_drop"] = weights.tolist()
    scores = ",".join(np.format_float_scientific(score, trim="0", exp_digits=1) for score in base_score)
    learner = {
        "attributes": model.attributes | {ATTRIBUTE: additions},
        "feature_names": portable_names(schema.names or ()),
        "feature_types": _feature_types(schema),
        "gradient_booster": {"model": trees, "name": "gbtree"},
        "learner_model_param": {
            "base_score": scores if len(base_score) == 1 else f"[{scores}]",  # before 3.1, XGBoost misreads a list
            "boost_from_average": "0",
            "num_class": str(model.n_classes),
            "num_feature": str(schema.n_features),
            "num_target": str(1 if model.n_classes > 1 else forest.n_outputs),
        },
        "objective": objective,
    }
    if model.derived is not None:
        # treelite would take the features that a row lacks for missing values. It refuses a key that it does not know.
        learner[_WARNING_KEY] = {}
    if model.metadata.exposure_feature is not None:
        learner[_EXPOSURE_KEY] = {}  # treelite would leave the exposure out
    return {"learner": learner, "version": XGBOOST_VERSION}


def _feature_types(schema: Schema) -> list[str]:
    types = list(schema.types or ["float"] * (schema.n_features if schema.categories else 0))
    for j in schema.categories:
        types[j] = "c"
    return types


def differences_in_xgboost(model: Model) -> list[str]:
    """Why XGBoost would score the model's own training data differently, if it would."""
    forest = model.forest
    names = model.schema.names
    causes = []
    if forest.precise:
        nodes = join_nodes(forest.trees)
        used = np.intersect1d(nodes["feature"][nodes["left"] != LEAF], list(forest.precise)).tolist()
        if used:
            shown = ", ".join(repr(names[j]) if names else str(j) for j in used[:5]) + ", ..." * (len(used) > 5)
            causes.append(f"it rounds to float32 the columns that this model splits in float64 ({shown})")
    if shift := model.metadata.log_shift:
        causes.append(f"it does not take target_shift={shift:g} off the predictions")
    if (exposure := model.exposure_name) is not None:
        causes.append(f"it predicts for an exposure of 1, and does not multiply by {exposure!r}")
    if model.metadata.raises_training_rows:
        causes.append("it gives some negative predictions, which this model raises to 0")
    if model.metadata.sparse_zeros_differ:
        causes.append("it takes a sparse matrix's zeros for missing values, which this model tells apart")
    if forest.offset is not None:
        causes.append("it sums predictions in float32, which is too coarse for a target so far from zero")
    if any(levels.coded and (levels.labels >= 2**24).any() for levels in model.schema.categories.values()):
        causes.append(f"it cannot tell category codes apart from {2**24:,} on")
    return causes
