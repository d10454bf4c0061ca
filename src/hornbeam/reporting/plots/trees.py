"""One tree as a picture."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hornbeam.api.booster import as_booster
from hornbeam.model.display.folding import fold_tree, heading, tree_at
from hornbeam.model.display.words import condition
from hornbeam.model.formats.dumps.dot import DotStyle, dump_dot
from hornbeam.model.formats.dumps.nodes import Nodes
from hornbeam.model.formats.feature_map import FeatureMap, shown_features
from hornbeam.model.nodes import walk
from hornbeam.runtime.optional import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_YES, _NO = "#2b6ca3", "#b5532a"
_DIRECTIONS = ("TB", "LR", "BT", "RL")
_LEAF_LIMITS = (64, 48, 32, 24, 16, 12, 8, 6, 4, 2)
_TEXT_WIDTH = 44
_DOT_WIDTH = 200  # dot cannot lay out a label of any length


def plot_tree(
    booster: Any,
    *,
    fmap: FeatureMap = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    ax: "Axes | None" = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    node: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, Any] | None = None,
    leaf_node_params: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> "Axes":
    """Draw a tree with matplotlib alone.

        plot_tree(booster, tree_idx=3).figure.savefig("tree.svg")

    What would not be legible is folded, beginning with the branches of least gain; ``max_leaves`` overrides that.
    A folded branch shows its number, and ``node`` draws from there. ``rankdir`` is "TB", "LR", "BT" or "RL", and by
    default whichever of the first two fits better. Of the two ``params``, only ``fillcolor`` has an effect.
    """
    require("matplotlib", "plot_tree")
    from hornbeam.reporting.plots.drawing import Colors, draw, first_legible

    if kwargs:
        warnings.warn(f"plot_tree ignores {', '.join(kwargs)}; to_graphviz takes Graphviz's attributes", stacklevel=2)
    model = as_booster(booster)._model
    number = _tree_number(tree_idx, num_trees)
    schema = shown_features(model, fmap)
    tree = tree_at(model, number)
    directions = _DIRECTIONS[:2] if rankdir is None else [_direction(rankdir)]
    part = partial(fold_tree, schema, tree, node, width=_TEXT_WIDTH)
    leaf_limits = _LEAF_LIMITS if max_leaves is None else [max_leaves]
    depths = [None, 6, 3] if max_depth is max_leaves is None else [max_depth]  # one long path can use up the room
    candidates = [
        first_legible((part(depth, limit) for limit in leaf_limits), directions, with_stats, ax) for depth in depths
    ]
    layout = max(candidates, key=lambda layout: len(layout.boxes))
    title = heading(model, number) + f"; from node {node}" * (node != 0)
    if any(entry.is_folded for entry in layout.boxes):
        title += "\nPass node= to open a dashed branch"
    fills = [(params or {}).get("fillcolor") for params in (condition_node_params, leaf_node_params)]
    return draw(layout, ax, title, Colors(yes_color or _YES, no_color or _NO, *fills))


def to_graphviz(
    booster: Any,
    *,
    fmap: FeatureMap = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, Any] | None = None,
    leaf_node_params: Mapping[str, Any] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """A whole tree as a ``graphviz.Source``, with category names. Rendering it takes Graphviz's ``dot`` program.

    The two ``params`` are Graphviz's attributes for splits and for leaves, and other keywords are the graph's.
    """
    graphviz = require("graphviz", "to_graphviz")
    model = as_booster(booster)._model
    schema = shown_features(model, fmap)
    tree = tree_at(model, _tree_number(tree_idx, num_trees))
    style = DotStyle(
        [condition(schema, tree, node, _DOT_WIDTH) for node in walk(tree) if not node.is_leaf],
        (yes_color or _YES, no_color or _NO),
        colors_mean_answers=True,
        graph=kwargs | ({} if rankdir is None else {"rankdir": _direction(rankdir)}),
        splits=condition_node_params or {"shape": "box", "style": "rounded"},
        leaves=leaf_node_params or {},
    )
    weighted = replace(tree, values=tree.values * np.float32(tree.weight))
    return graphviz.Source(dump_dot(Nodes(schema, [weighted]), with_stats, style)[0])


def _tree_number(tree_idx: int, num_trees: int | None) -> int:
    """``num_trees`` is XGBoost's older name for ``tree_idx``."""
    if num_trees is not None and tree_idx not in (0, num_trees):
        raise ValueError(f"tree_idx={tree_idx} and num_trees={num_trees} are the same argument; give one")
    return tree_idx if num_trees is None else num_trees


def _direction(rankdir: str) -> str:
    direction = "TB" if rankdir == "UT" else rankdir  # XGBoost's default was once spelled so
    if direction not in _DIRECTIONS:
        raise ValueError(f"rankdir must be one of {', '.join(_DIRECTIONS)}, not {rankdir!r}")
    return direction
