"""Lets float32 kernels compare a *precise* feature: one that float32 would blur, such as an id or a timestamp.

Its values and its thresholds are both replaced by their ranks among the thresholds, which keeps every comparison.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.model.tree import LEAF, Tree, join_nodes

Ranks = dict[int, NDArray[np.float64]]
"""By feature, its distinct thresholds, ascending. A ``TableReader`` takes this."""


def distinct_thresholds(trees: Sequence[Tree], precise: frozenset[int]) -> Ranks:
    if not precise:
        return {}
    nodes = join_nodes(trees)
    splits = nodes[(nodes["left"] != LEAF) & ~nodes["categorical"]]
    used = precise.intersection(splits["feature"].tolist())
    return {feature: np.unique(splits["threshold"][splits["feature"] == feature]) for feature in used}


def check_precision(table: Table, ranks: Ranks) -> None:
    """Refuse a precise feature in float32 if its rounding may have carried a value across a threshold."""
    for feature, thresholds in ranks.items():
        if table.type_of(feature) != np.float32:
            continue
        with np.errstate(over="ignore"):
            rounded = thresholds.astype(np.float32)
        doubtful = rounded[np.isfinite(rounded) & ((rounded != thresholds) | (np.abs(rounded) >= 2**24))]
        if (is_doubtful := np.isin(table.stored(feature), doubtful)).any():
            raise ValueError(
                f"{table.schema.describe(feature)} is float32, which cannot hold the digits that the model splits on, "
                f"as in row {is_doubtful.argmax()}; pass it as float64 or as integers, without a float32 step before"
            )


def with_ranks(nodes: NDArray[Any], ranks: Ranks) -> NDArray[Any]:
    """Contiguous nodes whose thresholds are ranks. The given ones stay as they are."""
    nodes = nodes.copy() if ranks else np.ascontiguousarray(nodes)
    for feature, thresholds in ranks.items():
        chosen = nodes["feature"] == feature
        nodes["threshold"][chosen] = thresholds.searchsorted(nodes["threshold"][chosen], "right")
    return nodes
