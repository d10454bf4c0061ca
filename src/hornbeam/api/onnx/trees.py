"""A forest as ``TreeEnsemble`` nodes, whose margins equal Hornbeam's bit for bit.

Hornbeam adds leaves in float32, one tree after another. A runtime's own sum has another order and precision, and over
thousands of trees the two drift apart. So each tree writes its leaf to a column of its own, and ``CumSum`` adds them
up. The trees are taken in batches, which bounds the number of columns that are held at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.onnx.graph import Graph
from hornbeam.model.forest import Forest
from hornbeam.model.tree import LEAF, NODE, Tree, join_nodes, set_bits

_TREES_AT_ONCE = 64
_AT_MOST = 0  # TreeEnsemble's modes
_BELOW = 1
_MEMBER = 6
_NO_LEVEL = -1.0
"""A member of every set. No set is then empty, and ONNX Runtime never rewrites one as a chain of splits."""


@dataclass(frozen=True)
class FeatureMatrix:
    """What the trees read."""

    tensor: str
    """(rows, columns) float64, with NaN for missing and positions for levels."""

    features: NDArray[np.intp]
    """(columns,): the feature that each column holds."""

    n_levels: NDArray[np.intp]
    """(columns,): the number of positions that a categorical column may hold."""

    def columns_of(self, features: NDArray[Any]) -> NDArray[np.intp]:
        order = self.features.argsort()
        return np.asarray(order[self.features[order].searchsorted(features)])


def used_features(forest: Forest) -> list[int]:
    """Those that the trees split on, ascending. A forest without splits uses the first, to learn the number of rows."""
    nodes = join_nodes(forest.trees)
    return np.unique(nodes["feature"][nodes["left"] != LEAF]).tolist() or [0]


def add_trees(graph: Graph, forest: Forest, matrix: FeatureMatrix, start: str | NDArray[np.float32]) -> str:
    """The (rows, outputs) float32 margins, without the offset. ``start`` is such a tensor, or one row for all."""
    n_outputs = forest.n_outputs
    shape = graph.apply("Concat", graph.apply("Shape", matrix.tensor, end=1), np.array([n_outputs]), axis=0)
    margins = graph.apply("Expand", start, shape)
    for batch in _batches(forest, int(matrix.features[0])):
        rows = _after(graph, margins, matrix.tensor)  # or a runtime may find all batches' leaves before it adds any
        leaves = graph.apply("TreeEnsemble", rows, **_ensemble(batch, forest.precise, matrix))
        terms = graph.apply("Concat", margins, graph.cast(leaves, np.float32), axis=1)
        steps = graph.apply("Reshape", terms, np.array([-1, 1 + len(batch) // n_outputs, n_outputs]))
        margins = graph.apply("Gather", graph.apply("CumSum", steps, 1), -1, axis=1)
    return margins


def _after(graph: Graph, earlier: str, matrix: str) -> str:
    """The same matrix, neither changed nor copied, but not ready until the ``earlier`` matrix is."""
    zeros = graph.apply("Mul", graph.apply("Shape", earlier), 0)
    return graph.apply("Reshape", matrix, graph.apply("Add", graph.apply("Shape", matrix), zeros))


def _batches(forest: Forest, any_feature: int) -> Iterator[list[Tree]]:
    """Trees with scalar leaves, in steps that have one tree for each output. Trees of zeros fill any gaps."""
    zero = _constant_tree(0, any_feature)
    by_output: list[list[Tree]] = [[] for _ in range(forest.n_outputs)]
    for tree in forest.trees:
        if tree.values.shape[1] == 1 and tree.weight == 1 and tree.nodes[0]["left"] != LEAF:  # as nearly all are
            by_output[tree.output].append(tree)
            continue
        for output, values in enumerate(tree.weighted_values.T, tree.output):
            if tree.nodes["left"][0] == LEAF:
                by_output[output].append(_constant_tree(values[0], any_feature))
            else:
                by_output[output].append(Tree(tree.nodes, values[:, None], tree.sets))
    steps = list(zip_longest(*by_output, fillvalue=zero)) or [(zero,) * forest.n_outputs]
    n_steps = max(_TREES_AT_ONCE // forest.n_outputs, 1)
    for first in range(0, len(steps), n_steps):
        yield [tree for step in steps[first : first + n_steps] for tree in step]


def _constant_tree(value: float, any_feature: int) -> Tree:
    """In ONNX, every tree's root is a split."""
    nodes = np.zeros(3, NODE)
    nodes["left"] = 1, LEAF, LEAF
    nodes["right"] = 2, LEAF, LEAF
    nodes["feature"] = any_feature
    return Tree(nodes, np.full((3, 1), value, np.float32), np.empty(0, np.uint32))


def _joined(trees: Sequence[Tree], sizes: NDArray[np.intp], precise: frozenset[int]) -> Tree:
    """The trees end to end, with their nodes and sets renumbered, and with thresholds for unrounded float64 values."""
    nodes = join_nodes(trees)
    is_split = nodes["left"] != LEAF
    roots = _starts(sizes).repeat(sizes)[is_split]
    nodes["left"][is_split] += roots
    nodes["right"][is_split] += roots
    nodes["set_start"] += _starts(np.array([len(tree.sets) for tree in trees])).repeat(sizes)
    whole = Tree(nodes, np.concatenate([tree.values for tree in trees]), np.concatenate([tree.sets for tree in trees]))
    forest = Forest(np.zeros(1, np.float32), precise=precise, trees=[whole])
    forest.make_precise(frozenset(np.unique(nodes["feature"]).tolist()))
    return forest.trees[0]


def _ensemble(trees: Sequence[Tree], precise: frozenset[int], matrix: FeatureMatrix) -> dict[str, Any]:
    """The attributes of a ``TreeEnsemble`` whose target ``i`` is the leaf of tree ``i``."""
    sizes = np.array([len(tree.nodes) for tree in trees])
    whole = _joined(trees, sizes, precise)
    is_leaf = whole.nodes["left"] == LEAF
    numbers = np.where(is_leaf, is_leaf.cumsum(), (~is_leaf).cumsum()) - 1  # ONNX numbers splits and leaves apart
    splits = whole.nodes[~is_leaf]
    columns = matrix.columns_of(splits["feature"])
    is_categorical = splits["categorical"]
    modes = np.where(splits["threshold"] == np.inf, _AT_MOST, _BELOW)  # for Hornbeam, even infinity is below infinity
    modes[is_categorical] = _MEMBER
    left_if_true = np.ones(len(splits), np.bool_)
    sets = {}
    if is_categorical.any():
        n_levels = matrix.n_levels[columns[is_categorical]]
        sets["membership_values"], left_if_true[is_categorical] = _members(splits[is_categorical], whole.sets, n_levels)
    if_true = np.where(left_if_true, splits["left"], splits["right"])
    if_false = np.where(left_if_true, splits["right"], splits["left"])
    integers = {
        "tree_roots": numbers[_starts(sizes)],
        "nodes_featureids": columns,
        "nodes_truenodeids": numbers[if_true],
        "nodes_trueleafs": is_leaf[if_true],
        "nodes_falsenodeids": numbers[if_false],
        "nodes_falseleafs": is_leaf[if_false],
        "nodes_missing_value_tracks_true": splits["missing_left"] == left_if_true,
        "leaf_targetids": np.arange(len(trees)).repeat(sizes)[is_leaf],
    }
    return {
        "n_targets": len(trees),
        "nodes_modes": modes.astype(np.uint8),
        "nodes_splits": np.where(is_categorical, 0.0, splits["threshold"]),
        "leaf_weights": whole.values[is_leaf, 0].astype(np.float64),
        **sets,
        **{name: values.astype(np.int64).tolist() for name, values in integers.items()},
    }


def _members(
    splits: NDArray[Any], sets: NDArray[np.uint32], n_levels: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The positions on each categorical split's smaller side, with NaN after each split's, and whether that is left."""
    sets = np.append(sets, np.uint32(0))  # the word of any level beyond a split's own words
    bits_before = _starts(np.bitwise_count(sets).astype(np.intp))
    n_right = bits_before[splits["set_start"] + splits["set_words"]] - bits_before[splits["set_start"]]
    lists_left = 2 * n_right > n_levels
    n_words = np.where(lists_left, -(-n_levels // 32), splits["set_words"])
    split_of_word = np.arange(len(splits)).repeat(n_words)
    places = np.arange(len(split_of_word)) - _starts(n_words)[split_of_word]
    is_stored = places < splits["set_words"][split_of_word]
    words = sets[np.where(is_stored, splits["set_start"][split_of_word] + places, -1)]
    words = np.where(lists_left[split_of_word], ~words, words)
    filled = np.flatnonzero(words)
    word_numbers, bits = np.divmod(set_bits(words[filled]), 32)
    owners = split_of_word[filled[word_numbers]]
    positions = 32 * places[filled[word_numbers]] + bits
    is_level = positions < n_levels[owners]
    ends = np.bincount(owners[is_level], minlength=len(splits)).cumsum()
    endings = np.tile([_NO_LEVEL, np.nan], len(splits))
    return np.insert(positions[is_level].astype(np.float64), ends.repeat(2), endings), lists_left


def _starts(sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    return sizes.cumsum() - sizes
