"""The nodes that rows can reach, for those who read trees. Nothing here recurses, so any depth will do."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.tree import LEAF, Tree, join_nodes


class Node(NamedTuple):
    """A node's record as Python values, with its place in the tree."""

    number: int
    depth: int
    left: int
    right: int
    feature: int
    missing_left: bool
    categorical: bool
    threshold: float
    gain: float
    cover: float

    @property
    def is_leaf(self) -> bool:
        return self.left == LEAF

    @property
    def missing(self) -> int:
        """The child that a missing value goes to."""
        return self.left if self.missing_left else self.right


def as_saved(statistics: NDArray[np.float64]) -> NDArray[np.float64]:
    """Gains or covers with a file's 24 bits, so that a model reads the same before and after a save."""
    fractions, exponents = np.frexp(statistics)
    return np.asarray(np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents))


def walk(tree: Tree, root: int = 0) -> Iterator[Node]:
    """A node and all below it: each before its children, and the left branch first."""
    columns = {name: tree.nodes[name] for name in Node._fields[2:]}
    columns |= {name: as_saved(columns[name]) for name in ("gain", "cover")}
    records = list(zip(*(column.tolist() for column in columns.values()), strict=True))
    waiting = [(root, 0)]
    while waiting:
        number, depth = waiting.pop()
        node = Node(number, depth, *records[number])
        yield node
        if not node.is_leaf:
            waiting += [(node.right, depth + 1), (node.left, depth + 1)]


def reachable_nodes(trees: Sequence[Tree]) -> tuple[NDArray[Any], int]:
    """The records of all the trees, without those that pruning cut off, and the greatest depth."""
    nodes = join_nodes(trees)
    sizes = np.array([len(tree.nodes) for tree in trees], np.intp)
    roots = sizes.cumsum() - sizes
    reached = np.zeros(len(nodes), bool)
    level = roots
    depth = -1
    while len(level):
        reached[level] = True
        splits = nodes["left"][level] != LEAF
        level = level[splits]
        roots = np.tile(roots[splits], 2)
        level = np.concatenate([nodes["left"][level], nodes["right"][level]]) + roots
        depth += 1
    return nodes if reached.all() else nodes[reached], max(depth, 0)
