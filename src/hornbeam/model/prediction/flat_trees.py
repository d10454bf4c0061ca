"""Trees in the form that prediction reads: flat arrays of nodes, in which a numerical split needs no branch.

A node's children lie side by side, and the one that missing values take comes first. A row goes to
the second if ``value * sign >= threshold``, which NaN never satisfies. Where missing values go right,
the sign is -1, which reverses the comparison.

A leaf is its own first child and has a sign of NaN, so a row that reaches it stays there while others
go deeper. Its ``threshold`` holds its first value, which saves two loads.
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

FLAT_NODE = np.dtype([("column", "u4"), ("sign", "f4"), ("threshold", "f4"), ("first_child", "u4")], align=True)

# A categorical split has this sign and a threshold of 0, so every value that is not missing passes the comparison.
CATEGORICAL_SIGN = np.float32(2)

# The row then takes the second child if its level's bit, in the bitset at word ``start``, equals ``second_bit``.
# The bitset holds the levels below ``end``; the bit of any other is 0.
LEVEL_TEST = np.dtype([("start", "u4"), ("end", "f4"), ("second_bit", "u4")], align=True)

FLAT_TREE = np.dtype(
    [
        ("root", "i8"),  # where its part begins in ``nodes``, ``level_tests`` and ``node_ids``
        ("first_value", "i8"),  # in ``values``
        ("first_word", "i8"),  # in ``bitsets``
        ("n_outputs", "i8"),  # 1, unless its leaves are vectors
        ("output", "i8"),  # the first that it adds to
        ("depth", "i8"),
        ("has_categorical", "i8"),
        ("n_nodes", "i8"),  # without those that were pruned
    ]
)

_HASH_MULTIPLIER = 0x61C8864680B583EB  # Fibonacci hashing
_BATCH_NODES = 8192  # nodes copied at a time, few enough to stay in cache


class FlatTrees(Struct):
    """Some trees, ready to predict. A node's ``column`` is the place of its feature in ``features``."""

    trees = Array(FLAT_TREE)  # (n_trees,)
    nodes = Array(FLAT_NODE)  # (n_nodes,): each tree's in breadth-first order
    level_tests = Array(LEVEL_TEST)  # (n_nodes,): set only for categorical splits
    bitsets = Array(np.uint32)  # those of all categorical splits, and a spare word
    node_ids = Array(np.uint32)  # (n_nodes,): each node's id in its ``Tree``
    values = Array(np.float32)  # by tree, node id and output, times the tree's weight

    def __init__(self, trees: list[Tree], precise: frozenset[int]) -> None:
        summaries: list[tuple[int, ...]] = []
        batches = [(0, 0)]
        n_nodes = 0
        n_values = 0
        n_words = 0
        for tree in trees:
            if n_nodes - batches[-1][1] > _BATCH_NODES:
                batches.append((len(summaries), n_nodes))
            size, n_outputs = tree.values.shape
            summaries.append((n_nodes, n_values, n_words, n_outputs, tree.output, 0, 0, 0))
            n_nodes += size
            n_values += size * n_outputs
            n_words += len(tree.sets)
        values = [tree.weighted_values for tree in trees]
        super().__init__(
            trees=np.array(summaries, FLAT_TREE),
            nodes=np.empty(n_nodes, FLAT_NODE),
            level_tests=np.empty(n_nodes, LEVEL_TEST),
            bitsets=np.concatenate([*(tree.sets for tree in trees if n_words), np.zeros(1, np.uint32)]),
            node_ids=np.empty(n_nodes, np.uint32),
            values=np.concatenate(values or [np.empty(0, np.float32)], axis=None),
        )
        self.ranks = distinct_thresholds(trees, precise)
        features = np.zeros(1 + n_nodes, np.int64)
        table = np.zeros(1 << n_nodes.bit_length(), np.uint32)
        for (start, _), (end, _) in pairwise([*batches, (len(trees), n_nodes)]):
            source = with_ranks(join_nodes(trees[start:end]), self.ranks)
            batch = self.trees[start:end]
            _flatten(source, self.values, batch, self.nodes, self.level_tests, self.node_ids, features, table)
        self.features = features[1 : 1 + features[0]].copy()


@helper
def just_below(value: np.float32) -> Any:
    """The greatest float32 below a number, or NaN if there is none."""
    bits: int = reinterpret(value if value != 0 else np.float32(-0.0), np.int32)
    return reinterpret(np.int32(bits - 1 if value > 0 else bits + 1), np.float32)


@helper
def index_of_key(key: int, keys: NDArray[np.int64], table: NDArray[np.uint32]) -> int:
    """The position of a key among the distinct keys so far. A new key is added to both arrays.

    ``keys`` holds their count and then the keys. ``table`` is a hash table of indices into ``keys``, with 0
    for an empty slot. Its length is a power of two, and more than the number of keys.
    """
    slot = key * _HASH_MULTIPLIER >> 32 & (len(table) - 1)
    while table[unsigned(slot)] and keys[table[unsigned(slot)]] != key:
        slot = (slot + 1) & (len(table) - 1)
    if not table[unsigned(slot)]:
        keys[0] += 1
        keys[keys[0]] = key
        table[slot] = keys[0]
    return int(table[unsigned(slot)] - 1)


@kernel
def _flatten(
    source: NDArray[Any],
    values: NDArray[np.float32],
    trees: NDArray[Any],
    nodes: NDArray[Any],
    level_tests: NDArray[Any],
    node_ids: NDArray[np.uint32],
    features: NDArray[np.int64],
    table: NDArray[np.uint32],
) -> None:
    """Copy some trees breadth first, with ``node_ids`` as the queue. Writes all but the first two arguments.

    ``source`` has the ``NODE`` records of ``trees``, end to end. ``features`` and ``table`` are the arrays of
    ``index_of_key``, which gives each feature its column. The others are the fields of ``FlatTrees``.
    """
    for tree in trees:
        at = tree.root
        depth_end = tree.root + 1
        end = tree.root + 1
        originals = source[tree.root - trees[0].root :]
        node_ids[at] = 0
        while at < end:
            if at == depth_end:
                tree.depth += 1
                depth_end = end
            original = originals[node_ids[unsigned(at)]]
            node = nodes[unsigned(at)]
            node.column = 0
            node.sign = np.nan
            node.first_child = at
            node.threshold = values[unsigned(tree.first_value + node_ids[unsigned(at)] * tree.n_outputs)]
            if original.left != LEAF:
                node.column = index_of_key(original.feature, features, table)
                node.sign = 1
                node.threshold = original.threshold
                node.first_child = end
                node_ids[unsigned(end)] = original.left if original.missing_left else original.right
                node_ids[unsigned(end + 1)] = original.right if original.missing_left else original.left
                end += 2
                if original.categorical:
                    node.sign = CATEGORICAL_SIGN
                    node.threshold = 0
                    tree.has_categorical = 1
                    test = level_tests[at]
                    test.start = tree.first_word + original.set_start
                    test.end = 32 * original.set_words
                    test.second_bit = original.missing_left
                elif not original.missing_left:  # value < threshold, written as -value >= -just_below(threshold)
                    node.sign = -1
                    node.threshold = -just_below(node.threshold)
            at += 1
        tree.n_nodes = end - tree.root
