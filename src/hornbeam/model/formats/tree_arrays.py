"""A file's trees as one array per field, checked all at once.

Reading and writing both pass through these arrays. They hold what the file holds: float32 thresholds, and lists of
category codes in place of bit sets.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.formats.document import (
    DamagedModelError,
    ObjectsToRead,
    ObjectsToWrite,
    RaggedArray,
    parse_count,
    parsed_to_float32,
    require,
    runs,
    starts_of,
)
from hornbeam.model.limits import MAX_NODES
from hornbeam.model.tree import LEAF

_NO_INDEX = 2**31 - 1  # XGBoost's parent of a root, and feature of a pruned node
_UNUSED = np.float32(1e-45)  # XGBoost's threshold where there is none
_COUNTS = ("num_deleted", "num_feature", "num_nodes", "size_leaf_vector")


@dataclass(frozen=True, eq=False)
class TreeArrays:
    """Arrays run over the nodes of all trees. A leaf's split is all zeros and its children are ``LEAF``."""

    sizes: NDArray[np.int64]
    """(trees,): the number of nodes."""

    widths: NDArray[np.int64]
    """(trees,): the number of values at a node."""

    left: NDArray[np.int32]
    right: NDArray[np.int32]
    feature: NDArray[np.int32]
    missing_left: NDArray[np.bool_]
    categorical: NDArray[np.bool_]
    threshold: NDArray[np.float32]
    gain: NDArray[np.float32]
    cover: NDArray[np.float32]
    values: NDArray[np.float32]
    """``Tree.values``, flattened."""

    codes: RaggedArray
    """The codes that go right at each categorical node."""

    def leaf_cells(self) -> NDArray[np.bool_]:
        """Which of ``values`` belong to leaves."""
        return _per_value(self.left == LEAF, self.sizes, self.widths)

    def digest(self, *others: NDArray[Any]) -> str:
        """A hash of all that decides a prediction. Files hold it, so it can never change."""
        parts: list[NDArray[Any]] = [self.sizes, self.widths, self.left, self.right, self.feature]
        parts += self.missing_left, self.categorical, self.threshold, self.values.compress(self.leaf_cells())
        digest = hashlib.sha256()
        for part in (*parts, self.codes.lengths, self.codes.values, *others):
            digest.update(part.astype({"f": "<f4", "i": "<i4", "b": "?"}[part.dtype.kind], copy=False))
        return digest.hexdigest()


def _per_value(flags: NDArray[np.bool_], sizes: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.bool_]:
    return flags if (widths == 1).all() else flags.repeat(widths.repeat(sizes))


def _refuse_first(faults: NDArray[np.bool_], sizes: NDArray[np.int64], problem: str) -> None:
    """Raise for the first node at fault, if there is one."""
    if faults.any():
        starts = starts_of(sizes)
        node = faults.argmax()
        tree = starts.searchsorted(node, "right") - 1
        raise DamagedModelError(f"node {node - starts[tree]} of tree {tree} {problem}")


def find_parents(left: NDArray[np.int32], right: NDArray[np.int32], sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each node's parent, counted over all trees. A node that has none is its own."""
    splits = np.flatnonzero(left != LEAF)
    roots = starts_of(sizes)[:-1].repeat(sizes)[splits]
    parents = np.arange(len(left))
    parents[roots + left[splits]] = parents[roots + right[splits]] = splits
    return parents


def find_reachable(parents: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Which nodes descend from their root. Each pass doubles the distance climbed."""
    for _ in range(int(sizes.max(initial=0)).bit_length()):
        parents, nearer = parents[parents], parents
        if np.array_equal(parents, nearer):
            break
    return np.equal(parents, starts_of(sizes)[:-1].repeat(sizes))


class _TreeReader:
    """Takes the fields of a file's trees, refusing any of the wrong length or type."""

    def __init__(self, records: ObjectsToRead) -> None:
        self.records = records
        self.sizes = self._counts("num_nodes", None)
        self.widths = self._counts("size_leaf_vector", "1").clip(min=1)
        require((self.sizes > 0).all(), "a tree has no nodes")
        require(self.sizes.sum() <= MAX_NODES, f"it has more than the limit of {MAX_NODES:,} nodes")

    def _counts(self, key: str, default: str | None) -> NDArray[np.int64]:
        texts = self.records.nested("tree_param", key)
        require(set(map(type, texts)) <= {str, type(None)}, f"{key} should be a string")
        parsed = {text: parse_count(default if text is None else text, key, MAX_NODES) for text in set(texts)}
        return np.fromiter(map(parsed.__getitem__, texts), np.int64, len(texts))

    def field(self, key: str, dtype: Any, lengths: NDArray[np.int64] | None, optional: bool = False) -> RaggedArray:
        """A field of the given lengths, if any. Trees that lack an optional one get zeros."""
        column = self.records.column(key)
        values = parsed_to_float32(column.values) if dtype is np.float32 else _to_int32(column.values, key)
        if lengths is None or np.array_equal(column.lengths, lengths):
            return RaggedArray(values, column.lengths)
        present = column.lengths == lengths
        for tree in np.flatnonzero(~present & ((column.lengths > 0) | (not optional)))[:1]:
            raise DamagedModelError(f"{key} of tree {tree} has {column.lengths[tree]} items, not {lengths[tree]}")
        filled = np.zeros(lengths.sum(), dtype)
        filled[present.repeat(lengths)] = values
        return RaggedArray(filled, column.lengths)

    def per_node(self, key: str, dtype: Any, optional: bool = False) -> NDArray[Any]:
        return self.field(key, dtype, self.sizes, optional).values

    def check_shape(self, left: NDArray[np.int32], right: NDArray[np.int32], splits: NDArray[np.bool_]) -> None:
        """Every split must be reached from the root by exactly one path. Pruning may leave leaves that are not."""
        sizes = self.sizes
        starts = starts_of(self.sizes)[:-1]
        inner = np.flatnonzero(splits)
        n_inner = np.add.reduceat(splits, starts, dtype=np.int64)
        roots = starts.repeat(n_inner)
        limits = sizes.repeat(n_inner)
        has_parent = np.zeros(len(left), bool)
        faults = np.zeros(len(left), bool)
        descends = True
        for side in (left, right):
            children = side.take(inner)
            faults[inner[(children <= 0) | (children >= limits)]] = True
            _refuse_first(faults, sizes, "has a child that is the root or is outside the tree")
            has_parent[places := children + roots] = True
            descends &= bool((places > inner).all())
        require(np.count_nonzero(has_parent) == 2 * len(inner), "a tree has a cycle, or a node with two parents")
        has_parent[starts] = True
        reachable = has_parent if descends else find_reachable(find_parents(left, right, sizes), sizes)
        _refuse_first(splits & ~reachable, sizes, "is a split that is in a cycle or cut off from the root")

    def values(self, leaves: NDArray[np.bool_], conditions: NDArray[np.float32], rows: NDArray[np.int32]) -> Any:
        """A scalar leaf is a split condition. A vector leaf is a row of leaf_weights, or else a base weight."""
        sizes = self.sizes
        widths = self.widths
        if (widths == 1).all():
            return np.where(leaves, conditions, self.per_node("base_weights", np.float32))
        weights = self.field("leaf_weights", np.float32, None)
        values = self._base_weights(weights.lengths > 0)
        node_widths = widths.repeat(sizes)
        cells = starts_of(node_widths)[:-1]
        scalar = leaves & (node_widths == 1)
        values[cells[scalar]] = conditions[scalar]
        listed = leaves & ((weights.lengths > 0) & (widths > 1)).repeat(sizes)
        outside = (rows < 0) | (rows >= (weights.lengths // widths).repeat(sizes))
        _refuse_first(listed & outside, sizes, "refers to a leaf weight that is not there")
        sources = starts_of(weights.lengths)[:-1].repeat(sizes) + rows * node_widths
        values[runs(cells[listed], node_widths[listed])] = weights.values[runs(sources[listed], node_widths[listed])]
        return values

    def _base_weights(self, lists_leaves: NDArray[np.bool_]) -> NDArray[np.float32]:
        """A weight for each node and output, or zeros for a tree that XGBoost grew on fewer split gradients.

        Such a tree's base weights are those of the split gradients, and only its leaf_weights are of the outputs.
        """
        full_lengths = self.sizes * self.widths
        given = self.field("base_weights", np.float32, None).lengths
        is_reduced = lists_leaves & (self.widths > 1) & (given != full_lengths) & (given % self.sizes == 0)
        lengths = np.where(is_reduced, given, full_lengths)
        stored = self.field("base_weights", np.float32, lengths).values
        if not is_reduced.any():
            return stored
        values = np.zeros(full_lengths.sum(), np.float32)
        values[(~is_reduced).repeat(full_lengths)] = stored[(~is_reduced).repeat(lengths)]
        return values

    def codes(self, categorical: NDArray[np.bool_]) -> RaggedArray:
        nodes = self.field("categories_nodes", np.int32, None)
        codes = self.field("categories", np.int32, None)
        segments = self.field("categories_segments", np.int32, nodes.lengths).values.astype(np.int64)
        lengths = self.field("categories_sizes", np.int32, nodes.lengths).values.astype(np.int64)
        inside = (segments >= 0) & (lengths >= 0) & (segments + lengths <= codes.lengths.repeat(nodes.lengths))
        require(inside.all() and lengths.sum() <= len(codes.values), "a category segment lies outside its tree's list")
        require((codes.values >= 0).all(), "a category code is negative")
        inside = (nodes.values >= 0) & (nodes.values < self.sizes.repeat(nodes.lengths))
        require(inside.all(), "categories_nodes names a node outside its tree")
        places = nodes.values + starts_of(self.sizes)[:-1].repeat(nodes.lengths)
        kept = categorical[places]  # a pruned split may keep its list
        require(np.array_equal(places[kept], np.flatnonzero(categorical)), "categories_nodes disagrees with split_type")
        segments += starts_of(codes.lengths)[:-1].repeat(nodes.lengths)
        return RaggedArray(codes.values[runs(segments[kept], lengths[kept])], lengths[kept])


def _to_int32(values: NDArray[Any], name: str) -> NDArray[np.int32]:
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
        require(np.can_cast(values.dtype, np.int32) or (whole == values).all(), f"{name} should hold 32-bit integers")
    return whole


def read_trees(records: ObjectsToRead, n_features: int) -> TreeArrays:
    """The trees of a document, with everything checked that does not depend on the rest of it."""
    reader = _TreeReader(records)
    sizes = reader.sizes
    per_node = reader.per_node
    left = per_node("left_children", np.int32)
    right = per_node("right_children", np.int32)
    splits = left != LEAF
    reader.check_shape(left, right, splits)
    conditions = per_node("split_conditions", np.float32)
    categorical = (per_node("split_type", np.int32, optional=True) != 0) & splits
    arrays = TreeArrays(
        sizes,
        reader.widths,
        left,
        right=(right + 1) * splits - 1,
        feature=per_node("split_indices", np.int32) * splits,
        missing_left=(per_node("default_left", np.int32) != 0) & splits,
        categorical=categorical,
        threshold=(conditions.view(np.int32) * (splits & ~categorical)).view(np.float32),
        gain=per_node("loss_changes", np.float32, optional=True),
        cover=per_node("sum_hessian", np.float32, optional=True),
        values=reader.values(~splits, conditions, right),
        codes=reader.codes(categorical),
    )
    outside = splits & ((arrays.feature < 0) | (arrays.feature >= n_features))
    _refuse_first(outside, sizes, f"splits on a feature that is not among the model's {n_features}")
    _refuse_first(np.isnan(arrays.threshold), sizes, "has a threshold of NaN")
    require(not (arrays.leaf_cells() & ~np.isfinite(arrays.values)).any(), "a leaf's value is infinite or NaN")
    return arrays


def write_trees(arrays: TreeArrays, n_features: int) -> ObjectsToWrite:
    """XGBoost's object for each tree."""
    sizes = arrays.sizes
    starts = starts_of(arrays.sizes)[:-1]
    leaves = arrays.left == LEAF
    roots = starts.astype(np.int32).repeat(sizes)
    numbers = np.arange(len(roots), dtype=np.int32) - roots
    parents = find_parents(arrays.left, arrays.right, sizes).astype(np.int32) - roots
    vector = (arrays.widths > 1).repeat(sizes)
    pruned = (parents == numbers) & (numbers > 0) & ~vector
    parents[pruned] = 0
    parents[starts] = np.where(arrays.widths > 1, -1, _NO_INDEX)
    right = arrays.right
    first_values = arrays.values
    columns = _category_columns(arrays, numbers)
    if (listed := leaves & vector).any():
        leaves_before = starts_of(leaves)
        first_values = first_values[starts_of(arrays.widths.repeat(sizes))[:-1]]
        right = np.where(listed, leaves_before[:-1] - leaves_before[roots], right).astype(np.int32)
        n_weights = np.add.reduceat(listed, starts, dtype=np.int64) * arrays.widths
        columns["leaf_weights"] = RaggedArray(arrays.values[_per_value(listed, sizes, arrays.widths)], n_weights)
    conditions = np.where(leaves, first_values, arrays.threshold)
    conditions[arrays.categorical | listed] = _UNUSED
    per_node = {
        "left_children": arrays.left,
        "right_children": right,
        "parents": parents,
        "split_indices": np.where(pruned, _NO_INDEX, arrays.feature),
        "default_left": (arrays.missing_left | pruned).view(np.uint8),
        "split_type": arrays.categorical.view(np.uint8),
        "split_conditions": conditions,
        "loss_changes": arrays.gain,
        "sum_hessian": arrays.cover,
    }
    columns |= {key: RaggedArray(values, sizes) for key, values in per_node.items()}
    columns["base_weights"] = RaggedArray(arrays.values, sizes * arrays.widths)
    n_pruned = np.add.reduceat(pruned, starts, dtype=np.int64)
    counts = list(
        zip(n_pruned.tolist(), [n_features] * len(sizes), sizes.tolist(), arrays.widths.tolist(), strict=True)
    )
    blocks = {each: dict(zip(_COUNTS, map(str, each), strict=True)) for each in set(counts)}
    return ObjectsToWrite(
        len(sizes), {**columns, "id": list(range(len(sizes))), "tree_param": [blocks[each] for each in counts]}
    )


def _category_columns(arrays: TreeArrays, numbers: NDArray[np.int64]) -> dict[str, RaggedArray]:
    n_sets = np.add.reduceat(arrays.categorical, starts_of(arrays.sizes)[:-1], dtype=np.int64)
    segments = starts_of(arrays.codes.lengths)
    tree_segments = segments[starts_of(n_sets)]
    return {
        "categories": RaggedArray(arrays.codes.values, np.diff(tree_segments)),
        "categories_nodes": RaggedArray(numbers[arrays.categorical].astype(np.int32), n_sets),
        "categories_segments": RaggedArray(segments[:-1] - tree_segments[:-1].repeat(n_sets), n_sets),
        "categories_sizes": RaggedArray(arrays.codes.lengths, n_sets),
    }
