"""One tree, in the form that users inspect and save. Prediction builds its own layouts from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import unsigned

LEAF = -1

NODE = np.dtype(
    [
        ("left", "i4"),  # LEAF at a leaf
        ("right", "i4"),
        ("feature", "i4"),
        ("missing_left", "?"),
        ("categorical", "?"),
        ("threshold", "f8"),  # a number goes left if it is below this
        ("set_start", "i4"),  # the words of Tree.sets that hold a categorical node's set
        ("set_words", "i4"),
        ("gain", "f8"),  # twice the paper's, as in XGBoost
        ("cover", "f8"),  # the sum of the hessians
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes carry XGBoost's numbers, with the root at 0. A pruned node stays, unreachable."""

    nodes: NDArray[Any]
    """One ``NODE`` record each."""

    values: NDArray[np.float32]
    """(nodes, width): what a leaf adds to the margin, learning rate included. At an inner node
    it is XGBoost's base weight, which lacks the learning rate. The width is 1 unless the leaves
    are vectors."""

    sets: NDArray[np.uint32]
    """Bit ``i % 32`` of word ``set_start + i // 32`` is set if the level at position ``i`` goes
    right. Levels beyond a node's words go left."""

    output: int = 0
    """The first of the ``width`` outputs that the tree adds to."""

    weight: float = 1.0
    """A factor on every leaf, which dropout uses."""

    @property
    def weighted_values(self) -> NDArray[np.float32]:
        return self.values if self.weight == 1 else self.values * np.float32(self.weight)


def join_nodes(trees: Sequence[Tree]) -> NDArray[Any]:
    """A copy of all the trees' nodes, end to end. ``np.concatenate`` is slow on records."""
    return np.frombuffer(bytearray().join([np.ascontiguousarray(tree.nodes) for tree in trees]), NODE)


@helper
def is_in_set(sets: NDArray[np.uint32], set_start: int, level: int) -> bool:
    """Whether a level's bit is set, so that it goes right. The level must lie within the set's words."""
    return bool(sets[unsigned(set_start + (level >> 5))] >> (level & 31) & 1)


def right_levels(tree: Tree, node: int) -> NDArray[np.intp]:
    """The positions of the levels that a categorical node sends right, ascending."""
    start = tree.nodes["set_start"][node]
    n_words = tree.nodes["set_words"][node]
    return set_bits(tree.sets[start : start + n_words])


def set_bits(words: NDArray[np.uint32]) -> NDArray[np.intp]:
    """The numbers of the bits that are set, ascending."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little").view(bool))


def to_words(flags: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """A set's words, from a flag for each level."""
    padded = np.concatenate([flags, np.zeros(-len(flags) % 32, bool)])
    return np.packbits(padded, bitorder="little").view("<u4").astype(np.uint32)
