"""The part of a tree that fits a display, in words. The branches that gain least are folded."""

import heapq
from dataclasses import dataclass, field
from numbers import Integral
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Schema
from hornbeam.model.ceilings import with_infinite_ceilings
from hornbeam.model.display.summary import class_names
from hornbeam.model.display.words import condition, counted, rounded, shortened
from hornbeam.model.forest import Forest
from hornbeam.model.formats.feature_map import feature_type
from hornbeam.model.model import Model
from hornbeam.model.nodes import Node, walk
from hornbeam.model.tree import LEAF, Tree


@dataclass(eq=False)
class ShownNode:
    """A split, a leaf, or a folded branch. Its text is on one line and has no control characters."""

    node: Node
    answer: str
    """The parent's answer that leads here, such as "no, missing". The root has none."""

    text: str = ""
    value: float | None = None
    """What a leaf adds to the margin, if that is one number."""

    children: list["ShownNode"] = field(default_factory=list)
    """Yes, then no."""

    @property
    def is_folded(self) -> bool:
        return not self.node.is_leaf and not self.children

    @property
    def statistics(self) -> str:
        gain = "" if self.node.is_leaf else f"gain {rounded(self.node.gain)}, "
        return f"{gain}cover {rounded(self.node.cover)}"


class _Branch(NamedTuple):
    """All that lies below a node: its leaves, the range of their values, and the gain of its splits."""

    n_leaves: int
    least: float
    most: float
    gain: float


def tree_at(model: Model, number: int) -> Tree:
    """A tree by its number, which may count from the end.

    Thresholds are adjusted for display. That of an integer feature becomes the least integer that goes right, which
    beyond 2**24 can be lower than the float32 in the file. That of a split on missing values alone becomes infinite.
    """
    trees = model.forest.trees
    if not isinstance(number, Integral) or not -len(trees) <= int(number) < len(trees):
        raise ValueError(f"there is no tree {number!r}: the model has {counted(len(trees), 'tree')}, numbered from 0")
    used = np.unique(trees[number].nodes["feature"][trees[number].nodes["left"] != LEAF]).tolist()
    alone = Forest(
        model.forest.intercept, precise=model.forest.precise, trees=[with_infinite_ceilings(model, trees[number])]
    )
    columns = [j for j in used if j < model.schema.n_features]
    alone.make_precise(frozenset(j for j in columns if feature_type(model.schema, j) == "int"))
    return alone.trees[0]


def heading(model: Model, number: int) -> str:
    """Such as "Tree 4 (class 1): 31 leaves, depth 6"."""
    tree = tree_at(model, number)
    depths = [node.depth for node in walk(tree) if node.is_leaf]
    is_one_of_several = tree.values.shape[1] < model.forest.n_outputs
    classes = class_names(model)
    name = shortened(classes[tree.output], 40) if len(classes) == model.n_classes > 0 else tree.output
    output = f" ({'class' if model.n_classes else 'output'} {name})" if is_one_of_several else ""
    size = f"{counted(len(depths), 'leaf', 'leaves')}, depth {max(depths)}"
    return f"Tree {number % len(model.forest.trees)}{output}: {size}"


def fold_tree(
    schema: Schema,
    tree: Tree,
    root: int = 0,
    max_depth: int | None = None,
    max_leaves: int | None = None,
    width: int | None = None,
) -> list[ShownNode]:
    """The entries from ``root`` down, each before its children. A folded branch counts as one of ``max_leaves``."""
    if root not in {node.number for node in walk(tree)}:
        raise ValueError(f"the tree has no node {root!r}")
    for name, limit in (("max_depth", max_depth), ("max_leaves", max_leaves)):
        if limit is not None and limit < 1:
            raise ValueError(f"{name} must be 1 or more, not {limit!r}")
    nodes = {node.number: node for node in walk(tree, root)}
    branches = _branches(tree, nodes)
    opened = _splits_to_show(nodes, branches, root, max_depth, max_leaves)
    weighted_values = tree.weighted_values
    entries = []
    waiting = [ShownNode(nodes[root], "")]
    while waiting:
        entries.append(entry := waiting.pop())
        node = entry.node
        if node.is_leaf:
            values = weighted_values[node.number].tolist()
            entry.text = _leaf(values, width)
            entry.value = values[0] if len(values) == 1 else None
        elif node.number in opened:
            entry.text, yes = condition(schema, tree, node, width)
            for child, answer in ((yes, "yes"), (node.left + node.right - yes, "no")):
                entry.children.append(ShownNode(nodes[child], answer + ", missing" * (child == node.missing)))
            waiting += reversed(entry.children)
        else:
            count, least, most, _ = branches[node.number]
            entry.text = f"{count:,} leaves, {least:+.3g} to {most:+.3g}"
    return entries


def _splits_to_show(
    nodes: dict[int, Node], branches: dict[int, _Branch], root: int, max_depth: int | None, max_leaves: int | None
) -> set[int]:
    """The splits that are not folded. From the root down, the branch with the most gain below it is opened next."""
    opened: set[int] = set()
    waiting = [(0.0, 0, root)]
    while waiting and (max_leaves is None or len(opened) + 1 < max_leaves):
        node = nodes[heapq.heappop(waiting)[-1]]
        if not node.is_leaf and node.depth != max_depth:
            opened.add(node.number)
            for child in (node.left, node.right):
                heapq.heappush(waiting, (-branches[child].gain, node.depth, child))
    return opened


def _branches(tree: Tree, nodes: dict[int, Node]) -> dict[int, _Branch]:
    values = tree.weighted_values
    lows = values.min(axis=1).tolist()
    highs = values.max(axis=1).tolist()
    branches: dict[int, _Branch] = {}
    for number, node in reversed(nodes.items()):
        if node.is_leaf:
            branches[number] = _Branch(1, lows[number], highs[number], 0.0)
        else:
            left = branches[node.left]
            right = branches[node.right]
            extremes = min(left.least, right.least), max(left.most, right.most)
            branches[number] = _Branch(left.n_leaves + right.n_leaves, *extremes, node.gain + left.gain + right.gain)
    return branches


def _leaf(values: list[float], width: int | None) -> str:
    texts = ["+" * (value > 0) + rounded(value) for value in values]
    if width is not None and len(texts) > 4:
        texts[3:-1] = ["…"]
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
