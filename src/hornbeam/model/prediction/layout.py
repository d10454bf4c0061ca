"""Trees laid out for a walk, in which comparing numbers takes no branch.

A node's children lie side by side, and the one that missing values take comes first. A row goes
to the second if ``value * sign >= threshold``, which NaN never satisfies. A leaf is its own first
child and has a sign of NaN, so a row that arrives early stays there. Its threshold is its first
value, which saves two loads.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.prediction.ranks import distinct_thresholds, with_ranks
from hornbeam.model.tree import LEAF, Tree, join_nodes
from hornbeam.runtime.jit.decorators import helper, kernel
from hornbeam.runtime.jit.intrinsics import reinterpret, unsigned
from hornbeam.runtime.jit.struct import Array, Struct

STEP = np.dtype([("line", "u4"), ("sign", "f4"), ("threshold", "f4"), ("first", "u4")], align=True)

# A categorical step has this sign and a threshold of 0. A row takes its second child only if, besides,
# its level's bit equals ``wanted``. Levels from ``end`` on have a bit of 0.
SET_SIGN = np.float32(2)
LEVEL_TEST = np.dtype([("start", "u4"), ("end", "f4"), ("wanted", "u4")], align=True)

TREE = np.dtype(
    [(name, "i8") for name in ("root", "first_value", "first_word", "width", "output", "depth", "has_sets", "size")]
)  # the size leaves out pruned nodes

_GOLDEN = 0x61C8864680B583EB  # a multiplier that spreads keys over a hash table
_BATCH_NODES = 8192  # nodes copied at a time, few enough to stay in cache


class Layout(Struct):
    """Some trees, ready to walk. It reads ``features[i]`` from line ``i`` of a block."""

    trees = Array(TREE)
    steps = Array(STEP)
    level_tests = Array(LEVEL_TEST)  # set only for categorical steps
    words = Array(np.uint32)  # the trees' sets, and a spare word
    numbers = Array(np.uint32)  # each step's node number within its tree
    values = Array(np.float32)  # by tree, node number and output, times the tree's weight

    def __init__(self, trees: list[Tree], precise: frozenset[int]) -> None:
        summaries: list[tuple[int, ...]] = []
        batches = [(0, 0)]
        n_nodes = 0
        n_values = 0
        n_words = 0
        for tree in trees:
            if n_nodes - batches[-1][1] > _BATCH_NODES:
                batches.append((len(summaries), n_nodes))
            size, width = tree.values.shape
            summaries.append((n_nodes, n_values, n_words, width, tree.output, 0, 0, 0))
            n_nodes = n_nodes + size
            n_values = n_values + size * width
            n_words = n_words + len(tree.sets)
        values = [tree.weighted_values for tree in trees]
        super().__init__(
            trees=np.array(summaries, TREE),
            steps=np.empty(n_nodes, STEP),
            level_tests=np.empty(n_nodes, LEVEL_TEST),
            words=np.concatenate([*(tree.sets for tree in trees if n_words), np.zeros(1, np.uint32)]),
            numbers=np.empty(n_nodes, np.uint32),
            values=np.concatenate(values or [np.empty(0, np.float32)], axis=None),
        )
        self.ranks = distinct_thresholds(trees, precise)
        features = np.zeros(1 + n_nodes, np.int64)
        lines = np.zeros(1 << n_nodes.bit_length(), np.uint32)
        for (start, _), (end, _) in pairwise([*batches, (len(trees), n_nodes)]):
            nodes = with_ranks(join_nodes(trees[start:end]), self.ranks)
            _lay_out(
                nodes, self.values, self.trees[start:end], self.steps, self.level_tests, self.numbers, features, lines
            )
        self.features = features[1 : 1 + features[0]].copy()


@helper
def just_below(value: np.float32) -> Any:
    """The greatest float32 below a number, or NaN if there is none."""
    bits: int = reinterpret(value if value != 0 else np.float32(-0.0), np.int32)
    return reinterpret(np.int32(bits - 1 if value > 0 else bits + 1), np.float32)


@helper
def number_of(key: int, keys: NDArray[np.int64], table: NDArray[np.uint32]) -> int:
    """A key's number, new if need be. ``keys`` holds their count and then the keys.

    ``table`` is a hash table of places in it, whose length is a power of two that it never fills.
    """
    slot = key * _GOLDEN >> 32 & (len(table) - 1)
    while table[unsigned(slot)] and keys[table[unsigned(slot)]] != key:
        slot = (slot + 1) & (len(table) - 1)
    if not table[unsigned(slot)]:
        keys[0] += 1
        keys[keys[0]], table[slot] = key, keys[0]
    return int(table[unsigned(slot)] - 1)


@kernel
def _lay_out(
    nodes: NDArray[Any],
    values: NDArray[np.float32],
    trees: NDArray[Any],
    steps: NDArray[Any],
    level_tests: NDArray[Any],
    numbers: NDArray[np.uint32],
    features: NDArray[np.int64],
    lines: NDArray[np.uint32],
) -> None:
    """Visit each tree level by level, with ``numbers`` as the queue. Writes to all but the first two."""
    for tree in trees:
        at = tree.root
        level_end = tree.root + 1
        end = tree.root + 1
        own = nodes[tree.root - trees[0].root :]
        numbers[at] = 0
        while at < end:
            if at == level_end:
                tree.depth = tree.depth + 1
                level_end = end
            node = own[numbers[unsigned(at)]]
            step = steps[unsigned(at)]
            step.line = 0
            step.sign = np.nan
            step.first = at
            step.threshold = values[unsigned(tree.first_value + numbers[unsigned(at)] * tree.width)]
            if node.left != LEAF:
                step.line = number_of(node.feature, features, lines)
                step.sign = 1
                step.threshold = node.threshold
                step.first = end
                numbers[unsigned(end)] = node.left if node.missing_left else node.right
                numbers[unsigned(end + 1)] = node.right if node.missing_left else node.left
                end += 2
                if node.categorical:
                    step.sign = SET_SIGN
                    step.threshold = 0
                    tree.has_sets = 1
                    test = level_tests[at]
                    test.start = tree.first_word + node.set_start
                    test.end = 32 * node.set_words
                    test.wanted = node.missing_left
                elif not node.missing_left:
                    step.sign = -1
                    step.threshold = -just_below(step.threshold)
            at += 1
        tree.size = end - tree.root
