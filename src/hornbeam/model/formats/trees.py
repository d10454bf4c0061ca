"""Between a file's arrays and ``Tree`` objects, whose sets hold positions and not codes."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Categories
from hornbeam.model.formats.document import RaggedArray, require, runs, starts_of, to_float32
from hornbeam.model.formats.tree_arrays import TreeArrays, find_parents, find_reachable
from hornbeam.model.limits import MAX_NODES, MAX_SET_WORDS
from hornbeam.model.tree import LEAF, NODE, Tree, join_nodes, set_bits

_SHARED_FIELDS = ("left", "right", "feature", "missing_left", "categorical", "threshold", "gain", "cover")
_CHUNK = 4096  # records filled at a time, so that each is fetched from memory once and not per field


def _code_features(arrays: TreeArrays) -> NDArray[np.int32]:
    return arrays.feature[arrays.categorical].repeat(arrays.codes.lengths)


def _by_feature(features: NDArray[np.int32]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each feature that occurs, with the places where it does."""
    order = features.argsort(kind="stable")
    distinct, starts = np.unique(features[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)


def used_codes(arrays: TreeArrays, features: list[int]) -> dict[int, NDArray[np.int64]]:
    """For each of some features, the codes that any split lists, ascending."""
    found = dict.fromkeys(features, np.empty(0, np.int64))
    for feature, places in _by_feature(_code_features(arrays)) if features else ():
        if feature in found:
            found[feature] = np.unique(arrays.codes.values[places]).astype(np.int64)
    return found


def precise_splits(arrays: TreeArrays, precise: frozenset[int]) -> NDArray[np.intp]:
    """The nodes whose thresholds are float64."""
    if not precise:
        return np.empty(0, np.intp)
    return np.flatnonzero(np.isin(arrays.feature, list(precise)) & (arrays.left != LEAF) & ~arrays.categorical)


def to_trees(
    arrays: TreeArrays,
    categories: dict[int, Categories],
    outputs: NDArray[np.int64],
    weights: NDArray[np.float32],
    precise: tuple[NDArray[np.intp], NDArray[np.float64]],
    gain_exponent: int,
) -> list[Tree]:
    """``precise`` holds some nodes and their thresholds. The trees are views of a few large arrays."""
    nodes = np.zeros(len(arrays.left), NODE)
    with np.errstate(invalid="ignore", over="ignore"):  # statistics are not checked, so may be any bits
        for start, name in product(range(0, len(nodes), _CHUNK), _SHARED_FIELDS):
            nodes[name][start : start + _CHUNK] = getattr(arrays, name)[start : start + _CHUNK]
        if gain_exponent:
            nodes["gain"] = np.ldexp(nodes["gain"], gain_exponent)
    nodes["threshold"][precise[0]] = precise[1]
    sets = _pack_sets(arrays, categories, nodes)
    flat = RaggedArray(arrays.values, arrays.sizes * arrays.widths).split()
    values = [part.reshape(-1, width) for part, width in zip(flat, arrays.widths.tolist(), strict=True)]
    return list(
        map(Tree, RaggedArray(nodes, arrays.sizes).split(), values, sets.split(), outputs.tolist(), weights.tolist())
    )


def _pack_sets(arrays: TreeArrays, categories: dict[int, Categories], nodes: NDArray[Any]) -> RaggedArray:
    """Each tree's ``sets``. Also points the nodes at them."""
    positions = _positions(arrays, categories)
    lengths = arrays.codes.lengths
    n_words = np.zeros(len(lengths), np.int64)
    n_words[lengths > 0] = np.maximum.reduceat(positions, starts_of(lengths)[:-1][lengths > 0]) // 32 + 1
    starts = starts_of(n_words)
    require(starts[-1] <= MAX_SET_WORDS, f"its category sets need more than the limit of {4 * MAX_SET_WORDS:,} bytes")
    words = np.zeros(starts[-1], np.uint32)
    np.bitwise_or.at(
        words, starts[:-1].repeat(lengths) + (positions >> 5), np.uint32(1) << (positions & 31).astype("u4")
    )
    places = np.flatnonzero(arrays.categorical)
    first_sets = places.searchsorted(starts_of(arrays.sizes))
    nodes["set_start"][places] = starts[:-1] - starts[first_sets[:-1]].repeat(np.diff(first_sets))
    nodes["set_words"][places] = n_words
    return RaggedArray(words, np.diff(starts[first_sets]))


def _positions(arrays: TreeArrays, categories: dict[int, Categories]) -> NDArray[np.int32]:
    """The position of each listed code among its feature's levels."""
    positions = arrays.codes.values.copy()
    if not categories:
        return positions
    on_levels = np.isin(arrays.feature, list(categories)) & (arrays.left != LEAF)
    require(np.array_equal(on_levels, arrays.categorical), "a feature is split both as a number and as a category")
    features = _code_features(arrays)
    if any(levels.coded for levels in categories.values()):
        for feature, places in _by_feature(features):
            if (levels := categories[feature]).coded:
                require(
                    np.isin(positions[places], levels.labels).all(), f"feature {feature} lacks a code of its splits"
                )
                order = levels.labels.argsort()
                positions[places] = order[levels.labels.searchsorted(positions[places], sorter=order)]
    used, places = np.unique(arrays.feature[arrays.categorical], return_inverse=True)
    n_levels = np.array([len(categories[feature].labels) for feature in used.tolist()])[places]
    require((positions < n_levels.repeat(arrays.codes.lengths)).all(), "a split lists a category that has no label")
    return positions


def from_trees(trees: list[Tree], categories: dict[int, Categories]) -> tuple[TreeArrays, NDArray[np.float64], int]:
    """The arrays, every node's threshold in float64, and the power of two taken out of the gains.

    Gains go with the square of the target, so they can leave float32's range when nothing else does.
    Nodes that pruning cut off become leaves.
    """
    sizes = np.array([len(tree.nodes) for tree in trees], np.int64)
    if sizes.sum() > MAX_NODES or sum(len(tree.sets) for tree in trees) > MAX_SET_WORDS:
        raise ValueError(
            f"the model is too large for a file, which holds {MAX_NODES:,} nodes and {4 * MAX_SET_WORDS:,} bytes of "
            "category sets; save fewer rounds, as in booster[:n]"
        )
    nodes = join_nodes(trees)
    splits = nodes["left"] != LEAF
    if 2 * np.count_nonzero(splits) + len(trees) != len(nodes):  # some nodes have no parent
        splits &= find_reachable(find_parents(nodes["left"], nodes["right"], sizes), sizes)
    categorical = nodes["categorical"] & splits
    thresholds = np.where(splits & ~categorical, nodes["threshold"], 0)
    _, exponent = math.frexp(nodes["gain"].max(initial=0))
    exponent = 0 if -80 <= exponent <= 127 else exponent
    arrays = TreeArrays(
        sizes,
        widths=np.array([tree.values.shape[1] for tree in trees], np.int64),
        left=np.where(splits, nodes["left"], LEAF),
        right=np.where(splits, nodes["right"], LEAF),
        feature=nodes["feature"] * splits,
        missing_left=nodes["missing_left"] & splits,
        categorical=categorical,
        threshold=to_float32(thresholds),
        gain=to_float32(np.ldexp(nodes["gain"], -exponent)),
        cover=to_float32(nodes["cover"]),
        values=join_values(trees),
        codes=right_codes(trees, nodes[categorical], np.arange(len(trees)).repeat(sizes)[categorical], categories),
    )
    return arrays, thresholds, exponent


def join_values(trees: list[Tree]) -> NDArray[np.float32]:
    """All the trees' values, end to end."""
    return np.concatenate([np.empty(0, np.float32), *(tree.values for tree in trees)], axis=None)


def right_codes(
    trees: list[Tree], nodes: NDArray[Any], owners: NDArray[np.intp], categories: dict[int, Categories]
) -> RaggedArray:
    """The codes that go right at each of some categorical nodes, ascending. ``owners`` has each one's tree."""
    if not len(nodes):
        return RaggedArray(np.empty(0, np.int32), np.empty(0, np.int64))
    sets = [tree.sets for tree in trees]
    n_words = nodes["set_words"]
    firsts = starts_of(np.array(list(map(len, sets))))[owners] + nodes["set_start"]
    words = np.concatenate(sets)[runs(firsts, n_words)]
    filled = np.flatnonzero(words)
    bits = set_bits(words[filled])
    word_of = filled[bits >> 5]
    node_of = np.arange(len(nodes)).repeat(n_words)[word_of]
    codes = (word_of - starts_of(n_words)[node_of]) << 5 | bits & 31
    features, feature_of = np.unique(nodes["feature"], return_inverse=True)
    levels = [categories[feature] for feature in features.tolist()]
    n_levels = np.array([len(each.labels) for each in levels])
    feature_of = feature_of[node_of]
    if not (known := codes < n_levels[feature_of]).all():
        codes = codes[known]
        node_of = node_of[known]
        feature_of = feature_of[known]
    if any(each.coded for each in levels):
        labels = [each.labels.astype(np.int64) if each.coded else np.arange(len(each.labels)) for each in levels]
        codes = np.concatenate(labels)[starts_of(n_levels)[feature_of] + codes]
        codes = np.sort(node_of << 32 | codes) & 0xFFFFFFFF
    return RaggedArray(codes.astype(np.int32), np.bincount(node_of, minlength=len(nodes)))
