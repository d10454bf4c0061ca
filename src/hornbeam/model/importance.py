"""How much the trees use each feature, and where they split it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.shares import column_shares
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model
from hornbeam.model.nodes import as_saved, reachable_nodes
from hornbeam.model.tree import LEAF

MEANINGS = {
    "weight": "number of splits",
    "gain": "mean loss reduction per split",
    "cover": "mean sum of hessians per split",
    "total_gain": "loss reduction of all splits",
    "total_cover": "sum of hessians of all splits",
}
"""The kinds of importance, under XGBoost's names."""


def importances(model: Model) -> dict[str, dict[int, float]]:
    """For each kind of importance, the score of each column that has a split, in the columns' order.

    A split on a derived feature is divided among the columns that it reads.
    """
    nodes, _ = reachable_nodes(model.forest.trees)
    splits = nodes["left"] != LEAF
    features, owners, counts = np.unique(nodes["feature"][splits], return_inverse=True, return_counts=True)
    scores: dict[str, NDArray[Any]] = {"weight": counts.astype(float)}
    for name in ("gain", "cover"):
        scores[f"total_{name}"] = np.bincount(owners, as_saved(nodes[name][splits]))
    if model.derived is not None:
        shares = column_shares(model.derived, model.schema.n_features)[features]
        features = np.flatnonzero(counts @ shares)
        scores = {kind: (totals @ shares)[features] for kind, totals in scores.items()}
    for name in ("gain", "cover"):
        scores[name] = scores[f"total_{name}"] / scores["weight"]
    return {kind: dict(zip(features.tolist(), scores[kind].tolist(), strict=True)) for kind in MEANINGS}


def thresholds_of(forest: Forest, feature: int) -> NDArray[np.float64]:
    """The threshold of every split on a numeric feature."""
    nodes, _ = reachable_nodes(forest.trees)
    return np.asarray(nodes["threshold"][(nodes["left"] != LEAF) & (nodes["feature"] == feature)])
