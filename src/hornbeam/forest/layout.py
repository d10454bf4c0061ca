"""Trees laid out for a walk without branches.

A node's children lie side by side, and the one that missing values take comes first. A row goes
to the second if ``value * sign >= threshold``, which NaN never satisfies. A leaf is its own first
child and has a threshold of NaN, so a row that arrives early stays there.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.forest.tree import LEAF, Tree, join_nodes
from hornbeam.runtime.intrinsics import reinterpret, unsigned
from hornbeam.runtime.jit import helper, kernel
from hornbeam.runtime.struct import Array, Struct

STEP = np.dtype([("line", "u4"), ("sign", "f4"), ("threshold", "f4"), ("first", "u4")], align=True)

# A row takes the second child only if, besides, its level's bit equals ``wanted``. Levels from
# ``end`` on have a bit of 0, so every value passes the test that is all zeros.
LEVEL_TEST = np.dtype([("start", "u4"), ("end", "f4"), ("wanted", "u4")], align=True)

TREE = np.dtype(
    [(name, "i8") for name in ("root", "first_value", "first_word", "width", "output", "depth", "has_sets")]
)

_BATCH_NODES = 8192  # nodes copied at a time, few enough to stay in cache


class Layout(Struct):
    """Some trees, ready to walk. It reads ``features[i]`` from line ``i`` of a block."""

    trees = Array(TREE)
    steps = Array(STEP)
    level_tests = Array(LEVEL_TEST)
    words = Array(np.uint32)  # the trees' sets, and a spare word
    numbers = Array(np.uint32)  # each step's node number within its tree
    values = Array(np.float32)  # by tree, node number and output, times the tree's weight

    def __init__(self, trees: list[Tree], precise: frozenset[int]) -> None:
        summaries: list[tuple[int, ...]] = []
        batches, n_nodes, n_values, n_words = [(0, 0)], 0, 0, 0
        for tree in trees:
            if n_nodes - batches[-1][1] > _BATCH_NODES:
                batches.append((len(summaries), n_nodes))
            size, width = tree.values.shape
            summaries.append((n_nodes, n_values, n_words, width, tree.output, 0, 0))
            n_nodes, n_values, n_words = n_nodes + size, n_values + size * width, n_words + len(tree.sets)
        values = [tree.values if tree.weight == 1 else tree.values * np.float32(tree.weight) for tree in trees]
        super().__init__(
            trees=np.array(summaries, TREE),
            steps=np.empty(n_nodes, STEP),
            level_tests=np.zeros(n_nodes, LEVEL_TEST),
            words=np.concatenate([*(tree.sets for tree in trees if n_words), np.zeros(1, np.uint32)]),
            numbers=np.empty(n_nodes, np.uint32),
            values=np.concatenate(values or [np.empty(0, np.float32)], axis=None),
        )
        self.ranks = _distinct_thresholds(join_nodes(trees), precise) if precise else {}
        features, lines = np.zeros(1 + n_nodes, np.intp), np.zeros(1 << n_nodes.bit_length(), np.uint32)
        for (start, _), (end, _) in pairwise([*batches, (len(trees), n_nodes)]):
            nodes = join_nodes(trees[start:end])
            for feature, thresholds in self.ranks.items():
                chosen = nodes["feature"] == feature
                nodes["threshold"][chosen] = thresholds.searchsorted(nodes["threshold"][chosen], "right")
            _lay_out(nodes, self.trees[start:end], self.steps, self.level_tests, self.numbers, features, lines)
        self.features = features[1 : 1 + features[0]].copy()


def _distinct_thresholds(nodes: NDArray[Any], features: frozenset[int]) -> dict[int, NDArray[np.float64]]:
    """For the ``Reader``, which gives such a feature as ranks among them. Steps then compare ranks."""
    splits = nodes[(nodes["left"] != LEAF) & ~nodes["categorical"]]
    used = features.intersection(splits["feature"].tolist())
    return {feature: np.unique(splits["threshold"][splits["feature"] == feature]) for feature in used}


@helper
def _just_below(value: np.float32) -> Any:
    """The greatest float32 below a number, or NaN if there is none."""
    bits: int = reinterpret(value if value != 0 else np.float32(-0.0), np.int32)
    return reinterpret(np.int32(bits - 1 if value > 0 else bits + 1), np.float32)


@helper
def _line_of(feature: int, features: NDArray[np.intp], lines: NDArray[np.uint32]) -> int:
    """A feature's line, new if need be. ``features`` holds their count and then the features.

    ``lines`` is a hash table of places in it, so the cost does not follow the table's width.
    """
    slot = feature & (len(lines) - 1)
    while lines[unsigned(slot)] and features[lines[unsigned(slot)]] != feature:
        slot = (slot + 2 * (feature >> 4) + 1) & (len(lines) - 1)
    if not lines[unsigned(slot)]:
        features[0] += 1
        features[features[0]], lines[slot] = feature, features[0]
    return int(lines[unsigned(slot)] - 1)


@kernel
def _lay_out(
    nodes: NDArray[Any],
    trees: NDArray[Any],
    steps: NDArray[Any],
    level_tests: NDArray[Any],
    numbers: NDArray[np.uint32],
    features: NDArray[np.intp],
    lines: NDArray[np.uint32],
) -> None:
    """Visit each tree level by level, with ``numbers`` as the queue. Writes to all but ``nodes``."""
    for tree in trees:
        at, level_end, end, own = tree.root, tree.root + 1, tree.root + 1, nodes[tree.root - trees[0].root :]
        numbers[at] = 0
        while at < end:
            if at == level_end:
                tree.depth, level_end = tree.depth + 1, end
            node, step = own[numbers[unsigned(at)]], steps[unsigned(at)]
            step.line, step.sign, step.threshold, step.first = 0, 1, np.nan, at
            if node.left != LEAF:
                step.line, step.threshold, step.first = _line_of(node.feature, features, lines), node.threshold, end
                numbers[unsigned(end)] = node.left if node.missing_left else node.right
                numbers[unsigned(end + 1)] = node.right if node.missing_left else node.left
                end += 2
                if node.categorical:
                    step.threshold, tree.has_sets, test = 0, 1, level_tests[at]
                    test.start, test.end = tree.first_word + node.set_start, 32 * node.set_words
                    test.wanted = node.missing_left
                elif not node.missing_left:
                    step.sign, step.threshold = -1, -_just_below(step.threshold)
            at += 1
