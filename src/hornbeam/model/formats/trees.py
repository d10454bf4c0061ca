"""Between a file's arrays and ``Tree`` objects, whose sets hold positions and not codes."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Categories
from hornbeam.model.formats.document import RaggedArray, require, split_runs, starts_of, to_float32
from hornbeam.model.formats.tree_arrays import Links, TreeArrays
from hornbeam.model.limits import MAX_NODES, MAX_SET_WORDS
from hornbeam.model.tree import LEAF, NODE, Tree, join_nodes
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.jit.intrinsics import count_ones, lowest_bit, reinterpret, unsigned

_BATCH_NODES = 16_384  # records that are joined at a time, so that the copy stays in cache
_FEW_FEATURES = 2**16  # with fewer, a table with a place for each feature is quicker than sorting


def distinct_features(features: NDArray[np.int32]) -> list[int]:
    """Those that occur, ascending."""
    are_few = features.max(initial=0) < _FEW_FEATURES
    found: list[int] = (np.flatnonzero(np.bincount(features)) if are_few else np.unique(features)).tolist()
    return found


def _n_levels(features: NDArray[np.int32], categories: dict[int, Categories]) -> NDArray[np.int64]:
    """The number of levels of each of some categorical features, which may repeat."""
    if (last := max(categories)) >= _FEW_FEATURES:
        return np.array([len(categories[feature].labels) for feature in features.tolist()], np.int64)
    table = np.zeros(last + 1, np.int64)
    table[list(categories)] = [len(levels.labels) for levels in categories.values()]
    return table.take(features)


def _renumbers(levels: Categories) -> bool:
    """Whether a file's codes for these levels differ from their positions."""
    return levels.coded and not np.array_equal(levels.labels, np.arange(len(levels.labels)))


def _code_features(arrays: TreeArrays) -> NDArray[np.int32]:
    return arrays.feature.take(arrays.set_nodes).repeat(arrays.codes.lengths)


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
    links = arrays.left, arrays.right, arrays.feature
    _fill_nodes(*links, arrays.missing_left, arrays.categorical, arrays.threshold, arrays.gain, arrays.cover, nodes)
    if gain_exponent:
        with np.errstate(invalid="ignore", over="ignore"):  # statistics are not checked, so may be any bits
            nodes["gain"] = np.ldexp(nodes["gain"], gain_exponent)
    nodes["threshold"][precise[0]] = precise[1]
    sets = _pack_sets(arrays, categories, nodes).split() if categories else [np.empty(0, np.uint32)] * len(outputs)
    if (arrays.widths == 1).all():
        values = split_runs(arrays.values[:, None], arrays.sizes)
    else:
        flat = split_runs(arrays.values, arrays.sizes * arrays.widths)
        values = [part.reshape(-1, width) for part, width in zip(flat, arrays.widths.tolist(), strict=True)]
    return list(map(Tree, split_runs(nodes, arrays.sizes), values, sets, outputs.tolist(), weights.tolist()))


@kernel
def _fill_nodes(
    left: NDArray[np.int32],
    right: NDArray[np.int32],
    feature: NDArray[np.int32],
    missing_left: NDArray[np.bool_],
    categorical: NDArray[np.bool_],
    threshold: NDArray[np.float32],
    gain: NDArray[np.float32],
    cover: NDArray[np.float32],
    nodes: NDArray[Any],
) -> None:
    """Write the fields of ``TreeArrays`` into ``NODE`` records, in one pass."""
    for i in range(len(nodes)):
        node = nodes[i]
        node.left = left[i]
        node.right = right[i]
        node.feature = feature[i]
        node.missing_left = missing_left[i]
        node.categorical = categorical[i]
        node.threshold = threshold[i]
        node.gain = gain[i]
        node.cover = cover[i]


def _pack_sets(arrays: TreeArrays, categories: dict[int, Categories], nodes: NDArray[Any]) -> RaggedArray:
    """Each tree's ``sets``. Also points the nodes at them."""
    numeric = distinct_features(arrays.feature.compress((arrays.left != LEAF) ^ arrays.categorical))
    require(categories.keys().isdisjoint(numeric), "a feature is split both as a number and as a category")
    places = arrays.set_nodes
    positions = _positions(arrays, categories)
    lengths = arrays.codes.lengths
    highest = np.empty(len(places), np.int32)
    _set_bits(positions, lengths, highest, np.empty(0, np.uint32))
    n_levels = _n_levels(arrays.feature.take(places), categories)
    require((highest < n_levels).all(), "a split lists a category that has no label")
    n_words = (highest >> 5) + 1
    starts = starts_of(n_words)
    require(starts[-1] <= MAX_SET_WORDS, f"its category sets need more than the limit of {4 * MAX_SET_WORDS:,} bytes")
    words = np.zeros(starts[-1], np.uint32)
    _set_bits(positions, lengths, highest, words)
    first_sets = places.searchsorted(starts_of(arrays.sizes))
    nodes["set_start"][places] = starts[:-1] - starts[first_sets[:-1]].repeat(np.diff(first_sets))
    nodes["set_words"][places] = n_words
    return RaggedArray(words, np.diff(starts[first_sets]))


@kernel
def _set_bits(
    positions: NDArray[np.int32], lengths: NDArray[np.int64], highest: NDArray[np.int32], words: NDArray[np.uint32]
) -> None:
    """Find the highest position of each set, and set the positions' bits unless ``words`` is empty.

    positions : the sets' lists end to end, which have these ``lengths``.
    highest : (sets,), written. It is -1 for an empty set.
    words : zeros, written: the sets end to end, each with just enough words.
    """
    start = 0
    first_word = 0
    for item in range(len(lengths)):
        top = -1
        for i in range(start, start + lengths[item]):
            position = positions[unsigned(i)]
            top = max(top, position)
            if len(words):
                words[unsigned(first_word + (position >> 5))] |= 1 << (position & 31)
        highest[item] = top
        start += lengths[item]
        first_word += (top >> 5) + 1


def _positions(arrays: TreeArrays, categories: dict[int, Categories]) -> NDArray[np.int32]:
    """The position of each listed code among its feature's levels."""
    if not any(map(_renumbers, categories.values())):
        return arrays.codes.values
    positions = arrays.codes.values.copy()
    for feature, places in _by_feature(_code_features(arrays)):
        if _renumbers(levels := categories[feature]):
            require(np.isin(positions[places], levels.labels).all(), f"feature {feature} lacks a code of its splits")
            order = levels.labels.argsort()
            positions[places] = order[levels.labels.searchsorted(positions[places], sorter=order)]
    return positions


def from_trees(trees: list[Tree], categories: dict[int, Categories]) -> tuple[TreeArrays, int]:
    """The arrays, and the power of two taken out of the gains.

    Gains go with the square of the target, so they can leave float32's range when nothing else does.
    Nodes that pruning cut off become leaves.
    """
    records = [tree.nodes for tree in trees]
    sizes = np.fromiter(map(len, records), np.int64, len(trees))
    starts = starts_of(sizes)
    n_nodes = int(starts[-1])
    if n_nodes > MAX_NODES or (categories and sum(len(tree.sets) for tree in trees) > MAX_SET_WORDS):
        raise ValueError(
            f"the model is too large for a file, which holds {MAX_NODES:,} nodes and {4 * MAX_SET_WORDS:,} bytes of "
            "category sets; save fewer rounds, as in booster[:n]"
        )
    integers = np.empty((3, n_nodes), np.int32)
    flags = np.empty((2, n_nodes), bool)
    floats = np.empty((3, n_nodes), np.float32)
    set_records = [np.empty(0, NODE)]
    set_places = [np.empty(0, np.intp)]
    largest_gain = 0.0
    firsts = starts[:-1].searchsorted(np.arange(0, n_nodes, _BATCH_NODES)).tolist()
    for first, last in pairwise(sorted({*firsts, len(trees)})):
        nodes = join_nodes(trees[first:last])
        batch = slice(starts[first], starts[last])
        largest_gain = max(largest_gain, _split_fields(nodes, batch.start, integers, flags, floats))
        if 2 * np.count_nonzero(integers[0, batch] != LEAF) + last - first != len(nodes):  # some nodes have no parent
            links = Links.of(integers[0, batch], integers[1, batch], sizes[first:last])
            nodes["left"][~links.reachable(sizes[first:last])] = LEAF
            _split_fields(nodes, batch.start, integers, flags, floats)
        if categories:
            places = np.flatnonzero(flags[1, batch])
            set_records.append(nodes.take(places))
            set_places.append(batch.start + places)
    left, right, feature = integers
    missing_left, categorical = flags
    threshold, gain, cover = floats
    _, exponent = math.frexp(largest_gain)
    if -80 <= exponent <= 127:
        exponent = 0
    else:
        gain = to_float32(np.ldexp(join_nodes(trees)["gain"], -exponent))
    set_nodes = np.concatenate(set_places)
    owners = np.arange(len(trees)).repeat(np.diff(set_nodes.searchsorted(starts)))
    codes = right_codes(trees, np.frombuffer(b"".join(set_records), NODE), owners, categories)
    values = join_values(trees)
    widths = np.array(
        [1] * len(trees) if len(values) == n_nodes else [tree.values.shape[1] for tree in trees], np.int64
    )
    fields = left, right, feature, missing_left, categorical, threshold, gain, cover
    return TreeArrays(sizes, widths, *fields, values, set_nodes, codes), exponent


@kernel
def _split_fields(
    nodes: NDArray[Any], start: int, integers: NDArray[np.int32], flags: NDArray[np.bool_], floats: NDArray[np.float32]
) -> float:
    """Write ``NODE`` records as fields of ``TreeArrays``, from the node ``start`` on. It returns the largest gain.

    integers : (3, all nodes), written: left, right and feature.
    flags : (2, all nodes), written: missing_left and categorical.
    floats : (3, all nodes), written: threshold, gain and cover.
    """
    largest_gain = 0.0
    for i in range(len(nodes)):
        node = nodes[i]
        at = unsigned(start + i)
        is_split = node.left != LEAF
        is_numeric = is_split & (not node.categorical)
        integers[0, at] = node.left
        integers[1, at] = (node.right - LEAF) * is_split + LEAF
        integers[2, at] = node.feature * is_split
        flags[0, at] = node.missing_left & is_split
        flags[1, at] = node.categorical & is_split
        # Leaves and splits alternate unpredictably, so the threshold is cleared by its bits and not by a branch.
        bits = reinterpret(np.float32(node.threshold), np.int32)
        floats[0, at] = reinterpret(np.int32(bits * is_numeric), np.float32)
        floats[1, at] = node.gain
        floats[2, at] = node.cover
        if node.gain > largest_gain:
            largest_gain = node.gain
    return largest_gain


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
    firsts = starts_of(np.fromiter(map(len, sets), np.int64, len(sets))).take(owners) + nodes["set_start"]
    features = np.ascontiguousarray(nodes["feature"])
    n_levels = np.minimum(_n_levels(features, categories), 32 * nodes["set_words"].astype(np.int64))
    words = np.concatenate(sets)
    lengths = np.empty(len(nodes), np.int64)
    _list_bits(words, firsts, n_levels, lengths, np.empty(0, np.int32))
    codes = np.empty(lengths.sum(), np.int32)
    _list_bits(words, firsts, n_levels, lengths, codes)
    if any(map(_renumbers, categories.values())):
        for feature, places in _by_feature(features.repeat(lengths)):
            if categories[feature].coded:
                codes[places] = categories[feature].labels[codes[places]]
        codes = (np.sort(np.arange(len(nodes)).repeat(lengths) << 32 | codes) & 0xFFFFFFFF).astype(np.int32)
    return RaggedArray(codes, lengths)


@kernel
def _list_bits(
    words: NDArray[np.uint32],
    firsts: NDArray[np.int64],
    n_bits: NDArray[np.int64],
    lengths: NDArray[np.int64],
    positions: NDArray[np.int32],
) -> None:
    """Count the set bits among the first ``n_bits`` of each set, and list them unless ``positions`` is empty.

    firsts : (sets,) each set's first word.
    lengths : (sets,), written: the counts.
    positions : written, the sets' lists end to end.
    """
    n_listed = 0
    for item in range(len(firsts)):
        count = 0
        for i in range((n_bits[item] + 31) >> 5):
            word = np.int64(words[firsts[item] + i]) & ((1 << min(n_bits[item] - 32 * i, 32)) - 1)
            count += count_ones(word)
            while word != 0 and n_listed < len(positions):
                positions[unsigned(n_listed)] = 32 * i + lowest_bit(word)
                n_listed += 1
                word &= word - 1
        lengths[item] = count
