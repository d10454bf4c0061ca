"""The facts about a model that its displays begin with."""

import math
from typing import NamedTuple

from hornbeam.model.display.words import counted, rounded, shortened
from hornbeam.model.formats.feature_map import feature_name
from hornbeam.model.importance import importances
from hornbeam.model.model import Model
from hornbeam.model.nodes import reachable_nodes
from hornbeam.model.tree import LEAF

_MOST_LISTED = 12


class Ranked(NamedTuple):
    """A feature's importance. The share is of all features' scores of the kind that ranks them."""

    name: str
    share: float
    scores: dict[str, float]


def facts(model: Model) -> dict[str, str]:
    """Labels and their visible text. What does not apply is left out."""
    forest = model.forest
    schema = model.schema
    nodes, depth = reachable_nodes(forest.trees)
    splits = nodes["feature"][nodes["left"] != LEAF].tolist()
    outputs = counted(model.n_classes, "class", "classes") if model.n_classes else counted(forest.n_outputs, "output")
    metadata = model.metadata
    found = {
        "Target": shortened(metadata.target_name or "", 60),
        "Classes": _listing([shortened(label, 40) for label in class_names(model)]),
        "Objective": shortened(model.objective, 60) + f", {outputs}" * (forest.n_outputs > 1),
        "Trees": f"{len(forest.trees):,} in {counted(forest.n_rounds, 'round')}, with "
        f"{counted(len(nodes) - len(splits), 'leaf', 'leaves')} and a depth of up to {depth:,}",
        "Features": _features(model, set(splits)),
        "Base score": _listing([rounded(score) for score in model.base_score.tolist()]),
        "Base margin": "needed for prediction" if metadata.needs_base_margin else "",
        "Missing": "" if math.isnan(schema.missing) else f"NaN and {schema.missing:g}",
        "Parameters": _pairs(metadata.parameters),
        "Attributes": _pairs(model.attributes),
    }
    return {label: text for label, text in found.items() if text}


def _features(model: Model, split_on: set[int]) -> str:
    """A column is used if a tree splits on it, or on a feature that is derived from it."""
    schema = model.schema
    categorical = f" and {len(schema.categories):,} categorical" * bool(schema.categories)
    if model.derived is None:
        return f"{schema.n_features:,}, of which {len(split_on):,} used{categorical}"
    columns_of = [(j,) for j in range(schema.n_features)] + [feature.columns for feature in model.derived.features]
    used = {j for feature in split_on for j in columns_of[feature]}
    columns = f"{counted(schema.n_features, 'column')}, of which {len(used):,} used{categorical}"
    return f"{columns}, and {len(model.derived):,} derived from them"


def class_names(model: Model) -> list[str]:
    """A classifier's labels as text, if the model records them."""
    classes = model.metadata.classes
    return [] if classes is None else [str(label) for label in classes.tolist()]


def ranking(model: Model, kind: str, width: int | None) -> list[Ranked]:
    """The features that have a split, the most important first."""
    scores = importances(model)
    total = sum(scores[kind].values())
    return [
        Ranked(
            shortened(feature_name(model.schema, feature), width),
            score / total if 0 < total < math.inf else 0.0,
            {name: of_kind[feature] for name, of_kind in scores.items()},
        )
        for feature, score in sorted(scores[kind].items(), key=lambda item: -item[1])
    ]


def _pairs(values: dict[str, str]) -> str:
    return _listing([shortened(f"{name}={value}", 80) for name, value in values.items()])


def _listing(items: list[str]) -> str:
    return ", ".join(items[:_MOST_LISTED]) + f" and {len(items) - _MOST_LISTED:,} more" * (len(items) > _MOST_LISTED)
