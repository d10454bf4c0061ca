"""Trees laid out for a walk without branches.

A node's children lie side by side, and the one that missing values take comes first. A row goes
to the second if ``value * sign >= threshold``, which NaN never satisfies. A leaf is its own first
child and has a threshold of NaN, so a row that arrives early stays there.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.forest.tree import LEAF, Tree, join_nodes
from hornbeam.runtime.intrinsics import reinterpret
from hornbeam.runtime.jit import helper, kernel
from hornbeam.runtime.struct import Array, Struct

STEP = np.dtype([("line", "u4"), ("sign", "f4"), ("threshold", "f4"), ("first", "u4")], align=True)

# A row takes the second child only if its level's bit is set as well. The bit at ``end`` stands
# for all levels from there on. Other nodes point at word 0, in which every bit is set.
LEVEL_TEST = np.dtype([("start", "u4"), ("end", "f4")], align=True)

_TREE_INPUTS = ("n_nodes", "n_words", "width", "output")
_TREE_RESULTS = ("root", "first_value", "depth", "has_sets")
TREE = np.dtype([(name, "i8") for name in _TREE_INPUTS + _TREE_RESULTS], align=True)


class Layout(Struct):
    """Some trees, ready to walk. It reads ``features[i]`` from line ``i`` of a block."""

    trees = Array(TREE)
    steps = Array(STEP)
    level_tests = Array(LEVEL_TEST)
    words = Array(np.uint32)
    numbers = Array(np.uint32)  # each step's node number within its tree
    values = Array(np.float32)  # by tree, node number and output, times the tree's weight

    def __init__(self, trees: list[Tree], precise: frozenset[int]) -> None:
        nodes = join_nodes(trees)
        splits = nodes["left"] != LEAF
        self.features: NDArray[np.intp] = np.unique(nodes["feature"][splits]).astype(np.intp)
        self.ranks = {j: _rank_thresholds(nodes, splits, j) for j in precise if j in self.features}
        values = [tree.values if tree.weight == 1 else tree.values * np.float32(tree.weight) for tree in trees]
        sets = np.concatenate([np.empty(0, np.uint32), *(tree.sets for tree in trees)])
        super().__init__(
            trees=np.array([(len(t.nodes), len(t.sets), t.values.shape[1], t.output, 0, 0, 0, 0) for t in trees], TREE),
            steps=np.empty(len(nodes), STEP),
            level_tests=np.zeros(len(nodes), LEVEL_TEST),
            words=np.empty(1 + int((nodes["set_words"][nodes["categorical"]] + 1).sum()), np.uint32),
            numbers=np.empty(len(nodes), np.uint32),
            values=np.concatenate([np.empty(0, np.float32), *values], axis=None),
        )
        nodes["feature"] = self.features.searchsorted(nodes["feature"])
        _lay_out(nodes, sets, self.trees, self.steps, self.level_tests, self.words, self.numbers)


def _rank_thresholds(nodes: NDArray[Any], splits: NDArray[np.bool_], feature: int) -> NDArray[np.float64]:
    """Replace a feature's thresholds by their ranks, and return the distinct ones for the ``Reader``."""
    chosen = splits & (nodes["feature"] == feature) & ~nodes["categorical"]
    thresholds, ranks = np.unique(nodes["threshold"][chosen], return_inverse=True)
    nodes["threshold"][chosen] = ranks + 1
    return thresholds


@helper
def _just_below(value: np.float32) -> Any:
    """The greatest float32 below a value, or NaN if there is none."""
    bits = reinterpret(value if value != 0 else np.float32(-0.0), np.int32)
    return reinterpret(np.int32(bits - 1 if value > 0 else bits + 1), np.float32) if value == value else value


@helper
def _set_test(node: Any, sets: NDArray[np.uint32], test: Any, words: NDArray[np.uint32], start: int) -> int:
    """Copy a node's set to ``words``, as the levels that go to the second child. Return its end."""
    flip = np.uint32(0 if node.missing_left else 0xFFFFFFFF)
    for i in range(node.set_words):
        words[start + i] = sets[node.set_start + i] ^ flip
    words[start + node.set_words] = flip
    test.start, test.end = start, 32 * node.set_words
    return int(start + node.set_words + 1)


@kernel
def _lay_out(
    nodes: NDArray[Any],
    sets: NDArray[np.uint32],
    trees: NDArray[Any],
    steps: NDArray[Any],
    level_tests: NDArray[Any],
    words: NDArray[np.uint32],
    numbers: NDArray[np.uint32],
) -> None:
    """Visit each tree level by level, with ``numbers`` as the queue. Fills all from ``trees`` on."""
    root, first_value, first_word, n_words = 0, 0, 0, 1
    words[0] = 0xFFFFFFFF
    for tree in trees:
        tree.root, tree.first_value, numbers[root] = root, first_value, 0
        at, level_end, end = root, root + 1, root + 1
        while at < end:
            if at == level_end:
                tree.depth, level_end = tree.depth + 1, end
            node, step = nodes[root + numbers[at]], steps[at]
            step.line, step.sign, step.threshold, step.first = 0, 1, np.nan, at
            if node.left != LEAF:
                step.line, step.threshold, step.first = node.feature, node.threshold, end
                numbers[end] = node.left if node.missing_left else node.right
                numbers[end + 1] = node.right if node.missing_left else node.left
                end += 2
                if node.categorical:
                    step.threshold, tree.has_sets = 0, 1
                    n_words = _set_test(node, sets[first_word:], level_tests[at], words, n_words)
                elif not node.missing_left:
                    step.sign, step.threshold = -1, -_just_below(step.threshold)
            at += 1
        root += tree.n_nodes
        first_value += tree.n_nodes * tree.width
        first_word += tree.n_words
