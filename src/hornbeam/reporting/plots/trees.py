"""One tree as a picture."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hornbeam.api.booster import Booster, as_booster
from hornbeam.api.docstrings import with_entries_of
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


@with_entries_of(Booster.get_dump)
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
    """Draw one of a model's trees with matplotlib. It needs the extra ``plot``, but not the Graphviz program.

    Branches that would not be legible are folded into dashed boxes, beginning with those of least gain. A folded branch
    shows the number of its node, and ``node`` draws the tree from there.

    Parameters
    ----------
    booster : Booster, estimator or path
        A model from Hornbeam or XGBoost.
    fmap
        As for ``Booster.get_dump``.
    num_trees : int, optional
        The older name of ``tree_idx``.
    rankdir : {"TB", "LR", "BT", "RL"}, optional
        The direction from the root to the leaves: top to bottom, left to right, or the reverse of either. By default,
        it is whichever of the first two fits better.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, a new figure is made.
    with_stats : bool, default=False
        Whether to show each split's gain, and each node's cover, which is the sum of its rows' hessians.
    tree_idx : int, default=0
        The number of the tree. The first is 0, and the last is -1.
    node : int, default=0
        The number of the node to draw from. The root is 0.
    max_depth : int, optional
        Whatever lies more than this many splits below ``node`` is folded. By default, that depends on the room.
    max_leaves : int, optional
        The greatest number of leaves to draw, whether or not they are legible. By default, as many as are legible are
        drawn, up to 64.
    yes_color : str, optional
        The colour of the edges for the answer "yes". By default, they are blue.
    no_color : str, optional
        The colour of the edges for the answer "no". By default, they are a reddish brown.
    condition_node_params : dict, optional
        The style of the splits' boxes. Only the key ``fillcolor`` has an effect.
    leaf_node_params : dict, optional
        The style of the leaves' boxes. Only the key ``fillcolor`` has an effect. By default, leaves run from purple,
        below zero, to green.
    **kwargs : object
        Any other argument is ignored, with a warning. Graphviz's attributes are for ``to_graphviz``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the model has no such tree or node.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> ax = hornbeam.plot_tree(hornbeam.train({"max_depth": 2}, data), tree_idx=3, with_stats=True)
    >>> ax.figure.savefig("tree.svg")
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


@with_entries_of(plot_tree)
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
    """Describe a whole tree in Graphviz's language, with the names of its categories. It needs the extra ``plot``.

    Parameters
    ----------
    booster, fmap, num_trees
        As for ``plot_tree``.
    rankdir : {"TB", "LR", "BT", "RL"}, optional
        The direction from the root to the leaves: top to bottom, which is the default, left to right, or the reverse of
        either.
    yes_color, no_color
        As for ``plot_tree``.
    condition_node_params : dict, optional
        Graphviz's attributes for the splits, such as ``{"shape": "ellipse"}``. By default, they are rounded boxes.
    leaf_node_params : dict, optional
        Graphviz's attributes for the leaves.
    with_stats, tree_idx
        As for ``plot_tree``.
    **kwargs : object
        Graphviz's attributes for the whole graph, such as ``bgcolor``.

    Returns
    -------
    graphviz.Source
        The graph. A notebook displays it, and its ``render`` writes a picture. Both need Graphviz's ``dot`` program.

    Raises
    ------
    ValueError
        If the model has no such tree.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> booster = hornbeam.train({}, data, 3)
    >>> graph = hornbeam.to_graphviz(booster, rankdir="LR")
    >>> "age < 3" in graph.source
    True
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
    weighted = replace(tree, values=tree.weighted_values)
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
