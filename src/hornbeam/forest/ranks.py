"""Lets float32 kernels compare a precise feature: its values and thresholds both become ranks among the thresholds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.forest.tree import LEAF, Tree, join_nodes

Ranks = dict[int, NDArray[np.float64]]
"""By feature, its distinct thresholds, ascending. A ``Reader`` takes this."""


def distinct_thresholds(trees: Sequence[Tree], precise: frozenset[int]) -> Ranks:
    if not precise:
        return {}
    nodes = join_nodes(trees)
    splits = nodes[(nodes["left"] != LEAF) & ~nodes["categorical"]]
    used = precise.intersection(splits["feature"].tolist())
    return {feature: np.unique(splits["threshold"][splits["feature"] == feature]) for feature in used}


def with_ranks(nodes: NDArray[Any], ranks: Ranks) -> NDArray[Any]:
    """Contiguous nodes whose thresholds are ranks. The given ones stay as they are."""
    nodes = nodes.copy() if ranks else np.ascontiguousarray(nodes)
    for feature, thresholds in ranks.items():
        chosen = nodes["feature"] == feature
        nodes["threshold"][chosen] = thresholds.searchsorted(nodes["threshold"][chosen], "right")
    return nodes
