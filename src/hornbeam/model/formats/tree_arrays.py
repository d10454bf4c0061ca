"""A file's trees as one array per field, checked all at once.

Reading and writing both pass through these arrays. They hold what the file holds: float32 thresholds, and lists of
category codes in place of bit sets.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.formats.document import (
    Counts,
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
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.background import background_thread
from hornbeam.runtime.parallel.cpus import thread_count

_NO_INDEX = 2**31 - 1  # XGBoost's parent of a root, and feature of a pruned node
_UNUSED = np.float32(1e-45)  # XGBoost's threshold where there is none
_PLAIN = -1  # what ``_link`` returns if ``Links.is_plain`` holds
_TANGLED = -2  # and if it does not
_HASHED_TYPES = {"f": "<f4", "i": "<i4", "b": "?"}
_MANY_NODES = 50_000  # fewer are hashed too quickly to repay starting a thread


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

    set_nodes: NDArray[np.intp]
    """The categorical nodes, ascending."""

    codes: RaggedArray
    """The codes that go right at each of those."""

    def leaf_cells(self) -> NDArray[np.bool_]:
        """Which of ``values`` belong to leaves."""
        return _per_value(self.left == LEAF, self.sizes, self.widths)

    @contextmanager
    def digest(self, *others: NDArray[Any]) -> Iterator["hashlib._Hash"]:
        """A hash of all that decides a prediction, complete once the block ends. Files hold it, so keep its recipe.

        Hashing is a third of the work of a save or a load, so for a large model another thread does it meanwhile.
        """
        digest = hashlib.sha256()

        def add(*parts: NDArray[Any]) -> None:
            for part in parts:
                digest.update(part.astype(_HASHED_TYPES[part.dtype.kind], copy=False))

        def add_all() -> None:
            add(self.sizes, self.widths, self.left, self.right, self.feature, self.missing_left, self.categorical)
            add(self.threshold, self.values.compress(self.leaf_cells()), self.codes.lengths, self.codes.values, *others)

        if len(self.left) >= _MANY_NODES and thread_count(None) > 1:
            with background_thread(add_all):
                yield digest
        else:
            add_all()
            yield digest


def _per_value(flags: NDArray[np.bool_], sizes: NDArray[np.int64], widths: NDArray[np.int64]) -> NDArray[np.bool_]:
    return flags if (widths == 1).all() else flags.repeat(widths.repeat(sizes))


def _refuse_first(faults: NDArray[np.bool_], sizes: NDArray[np.int64], problem: str) -> None:
    """Raise for the first node at fault, if there is one."""
    if faults.any():
        starts = starts_of(sizes)
        node = faults.argmax()
        tree = starts.searchsorted(node, "right") - 1
        raise DamagedModelError(f"node {node - starts[tree]} of tree {tree} {problem}")


class Links(NamedTuple):
    """What the children of all trees' nodes say about their shape."""

    parents: NDArray[np.int32]
    """Each node's parent within its tree, or -1 if it has none."""

    n_orphans: NDArray[np.int64]
    """(trees,): how many nodes besides the root have no parent."""

    is_plain: bool
    """Whether every child comes after its parent, and only leaves are orphans. Then every split is reachable."""

    @staticmethod
    def of(left: NDArray[np.int32], right: NDArray[np.int32], sizes: NDArray[np.int64]) -> "Links":
        """It refuses a child that is outside its tree, or has two parents."""
        parents = np.full(len(left), -1, np.int32)
        n_splits = np.empty(len(sizes), np.int64)
        verdict = _link(left, right, sizes, parents, n_splits)
        if verdict >= 0:
            _refuse_first(np.arange(len(left)) == verdict, sizes, "has a child that is the root or is outside the tree")
        n_children = 2 * n_splits
        require(np.count_nonzero(parents >= 0) == n_children.sum(), "a tree has a cycle, or a node with two parents")
        return Links(parents, sizes - 1 - n_children, verdict == _PLAIN)

    def reachable(self, sizes: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which nodes descend from their root. Each pass doubles the distance climbed."""
        roots = starts_of(sizes)[:-1].repeat(sizes)
        above = np.where(self.parents < 0, np.arange(len(roots)), roots + self.parents)
        for _ in range(int(sizes.max(initial=0)).bit_length()):
            above = above[above]
        return np.equal(above, roots)


@kernel
def _link(
    left: NDArray[np.int32],
    right: NDArray[np.int32],
    sizes: NDArray[np.int64],
    parents: NDArray[np.int32],
    n_splits: NDArray[np.int64],
) -> int:
    """Write each child's parent and each tree's number of splits.

    It returns the first node that has a child outside its tree, or else ``_PLAIN`` or ``_TANGLED``. Leaves and splits
    alternate unpredictably, so nothing branches on them: a leaf writes to the root's place, which is reset afterwards.
    """
    is_tangled = False
    root = 0
    for tree in range(len(sizes)):
        size = sizes[tree]
        count = 0
        for node in range(size):
            at = unsigned(root + node)
            is_split = left[at] != LEAF
            low = left[at] * is_split
            high = right[at] * is_split
            if is_split & ((min(low, high) <= 0) | (max(low, high) >= size)):
                return root + node
            # In a tree whose children all come after their parents, a split that has none yet is an orphan.
            is_tangled |= is_split & ((min(low, high) <= node) | ((parents[at] < 0) & (node > 0)))
            parents[unsigned(root + low)] = node
            parents[unsigned(root + high)] = node
            count += is_split
        parents[root] = -1
        n_splits[tree] = count
        root += size
    return _TANGLED if is_tangled else _PLAIN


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
        values: NDArray[Any]
        if dtype is np.float32:
            values = parsed_to_float32(column.values)
        elif dtype is np.bool_ and column.values.dtype == np.uint8:
            values = column.values
        else:
            values = _to_int32(column.values, key)
        if lengths is None or (column.lengths == lengths).all():
            return RaggedArray(values, column.lengths)
        present = column.lengths == lengths
        for tree in np.flatnonzero(~present & ((column.lengths > 0) | (not optional)))[:1]:
            raise DamagedModelError(f"{key} of tree {tree} has {column.lengths[tree]} items, not {lengths[tree]}")
        filled = np.zeros(lengths.sum(), dtype)
        filled[present.repeat(lengths)] = values
        return RaggedArray(filled, column.lengths)

    def per_node(self, key: str, dtype: Any, optional: bool = False) -> NDArray[Any]:
        return self.field(key, dtype, self.sizes, optional).values

    def flags(self, key: str, optional: bool = False) -> NDArray[np.bool_]:
        return self.per_node(key, np.bool_, optional).astype(bool)

    def values(self, leaves: NDArray[np.bool_], conditions: NDArray[np.float32], rows: NDArray[np.int32]) -> Any:
        """A scalar leaf is a split condition. A vector leaf is a row of leaf_weights, or else a base weight."""
        sizes = self.sizes
        widths = self.widths
        if (widths == 1).all():
            return _select(leaves, conditions, self.per_node("base_weights", np.float32))
        weights = self.field("leaf_weights", np.float32, None)
        # A tree must hold a vector for each leaf to go without base weights, so the file's size bounds the memory.
        values = self._base_weights(weights.lengths >= widths * ((sizes + 1) // 2))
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

    def codes(self, categorical: NDArray[np.bool_], set_nodes: NDArray[np.intp]) -> RaggedArray:
        nodes = self.field("categories_nodes", np.int32, None)
        codes = self.field("categories", np.int32, None)
        if not (len(nodes.values) or len(codes.values) or len(set_nodes)):
            return RaggedArray(codes.values, np.empty(0, np.int64))
        segments = self.field("categories_segments", np.int32, nodes.lengths).values.astype(np.int64)
        lengths = self.field("categories_sizes", np.int32, nodes.lengths).values.astype(np.int64)
        inside = (segments >= 0) & (lengths >= 0) & (segments + lengths <= codes.lengths.repeat(nodes.lengths))
        require(inside.all() and lengths.sum() <= len(codes.values), "a category segment lies outside its tree's list")
        require((codes.values >= 0).all(), "a category code is negative")
        inside = (nodes.values >= 0) & (nodes.values < self.sizes.repeat(nodes.lengths))
        require(inside.all(), "categories_nodes names a node outside its tree")
        places = nodes.values + starts_of(self.sizes)[:-1].repeat(nodes.lengths)
        kept = categorical[places]  # a pruned split may keep its list
        require(np.array_equal(places[kept], set_nodes), "categories_nodes disagrees with split_type")
        segments += starts_of(codes.lengths)[:-1].repeat(nodes.lengths)
        if kept.all() and np.array_equal(np.append(segments, len(codes.values)), starts_of(lengths)):
            return RaggedArray(codes.values, lengths)  # they already lie end to end
        return RaggedArray(codes.values[runs(segments[kept], lengths[kept])], lengths[kept])


def _to_int32(values: NDArray[Any], name: str) -> NDArray[np.int32]:
    if values.dtype == np.int32:
        return values
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32)
        require((whole == values).all(), f"{name} should hold 32-bit integers")
    return whole


def _select(flags: NDArray[np.bool_], chosen: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.float32]:
    """``np.where``, by arithmetic on the bits. That is several times faster where the flags have no pattern."""
    bits = chosen.view(np.int32) ^ others.view(np.int32)
    bits *= flags
    bits ^= others.view(np.int32)
    return bits.view(np.float32)


def read_trees(records: ObjectsToRead, n_features: int) -> TreeArrays:
    """The trees of a document, with everything checked that does not depend on the rest of it."""
    reader = _TreeReader(records)
    sizes = reader.sizes
    per_node = reader.per_node
    left = per_node("left_children", np.int32)
    right = per_node("right_children", np.int32)
    leaves = left == LEAF
    splits = ~leaves
    links = Links.of(left, right, sizes)
    if not links.is_plain:  # pruning may leave leaves that no path reaches, but never a split
        _refuse_first(splits & ~links.reachable(sizes), sizes, "is a split that is in a cycle or cut off from the root")
    thresholds = per_node("split_conditions", np.float32)
    values = reader.values(leaves, thresholds, right)
    categorical = reader.flags("split_type", optional=True) & splits
    set_nodes = np.flatnonzero(categorical)
    features = per_node("split_indices", np.int32)
    # Clear what a leaf does not use. Working in place saves the time that new memory takes.
    features *= splits
    right |= -leaves.view(np.int8)
    thresholds.view(np.int32)[:] *= splits ^ categorical
    arrays = TreeArrays(
        sizes,
        reader.widths,
        left,
        right,
        features,
        missing_left=reader.flags("default_left") & splits,
        categorical=categorical,
        threshold=thresholds,
        gain=per_node("loss_changes", np.float32, optional=True),
        cover=per_node("sum_hessian", np.float32, optional=True),
        values=values,
        set_nodes=set_nodes,
        codes=reader.codes(categorical, set_nodes),
    )
    outside = splits & (features.view(np.uint32) >= n_features)  # a negative number is then a huge one
    _refuse_first(outside, sizes, f"splits on a feature that is not among the model's {n_features}")
    _refuse_first(np.isnan(arrays.threshold), sizes, "has a threshold of NaN")
    require(not (arrays.leaf_cells() & ~np.isfinite(arrays.values)).any(), "a leaf's value is infinite or NaN")
    return arrays


def write_trees(arrays: TreeArrays, n_features: int) -> ObjectsToWrite:
    """XGBoost's object for each tree."""
    sizes = arrays.sizes
    starts = starts_of(sizes)[:-1]
    leaves = arrays.left == LEAF
    is_vector = arrays.widths > 1
    parents, n_orphans, _ = Links.of(arrays.left, arrays.right, sizes)
    parents[starts] = np.where(is_vector, -1, _NO_INDEX)
    right = arrays.right
    features = arrays.feature
    missing_left = arrays.missing_left
    first_values = arrays.values
    without_condition = arrays.set_nodes
    columns = _category_columns(arrays)
    if n_orphans.any():
        in_vector_tree = is_vector.repeat(sizes)
        orphans = parents < 0
        orphans[starts] = False
        pruned = orphans & ~in_vector_tree
        parents[orphans] = (np.arange(len(parents)) - starts.repeat(sizes))[orphans] * in_vector_tree[orphans]
        features = np.where(pruned, _NO_INDEX, features)
        missing_left = missing_left | pruned
    if is_vector.any():
        listed = leaves & is_vector.repeat(sizes)
        leaves_before = starts_of(leaves)
        first_values = first_values[starts_of(arrays.widths.repeat(sizes))[:-1]]
        right = np.where(listed, leaves_before[:-1] - leaves_before[starts].repeat(sizes), right).astype(np.int32)
        n_weights = np.add.reduceat(listed, starts, dtype=np.int64) * arrays.widths
        columns["leaf_weights"] = RaggedArray(arrays.values[_per_value(listed, sizes, arrays.widths)], n_weights)
        without_condition = np.flatnonzero(arrays.categorical | listed)
    conditions = _select(leaves, first_values, arrays.threshold)
    conditions[without_condition] = _UNUSED
    per_node: dict[str, NDArray[Any]] = {
        "left_children": arrays.left,
        "right_children": right,
        "parents": parents,
        "split_indices": features,
        "default_left": missing_left.view(np.uint8),
        "split_type": arrays.categorical.view(np.uint8),
        "split_conditions": conditions,
        "loss_changes": arrays.gain,
        "sum_hessian": arrays.cover,
    }
    columns |= {key: RaggedArray(values, sizes) for key, values in per_node.items()}
    columns["base_weights"] = RaggedArray(arrays.values, sizes * arrays.widths)
    counts = {
        "num_deleted": _as_strings(n_orphans * ~is_vector),
        "num_feature": str(n_features),
        "num_nodes": _as_strings(sizes),
        "size_leaf_vector": _as_strings(arrays.widths),
    }
    return ObjectsToWrite(len(sizes), {**columns, "id": np.arange(len(sizes)), "tree_param": counts})


def _as_strings(counts: NDArray[np.int64]) -> Counts | str:
    """A count for each tree. One that all have in common is quicker to write."""
    return str(counts[0]) if len(counts) and (counts == counts[0]).all() else Counts(counts)


def _category_columns(arrays: TreeArrays) -> dict[str, RaggedArray]:
    starts = starts_of(arrays.sizes)
    places = arrays.set_nodes
    first_sets = places.searchsorted(starts)
    n_sets = np.diff(first_sets)
    segments = starts_of(arrays.codes.lengths)
    tree_segments = segments[first_sets]
    return {
        "categories": RaggedArray(arrays.codes.values, np.diff(tree_segments)),
        "categories_nodes": RaggedArray((places - starts[:-1].repeat(n_sets)).astype(np.int32), n_sets),
        "categories_segments": RaggedArray(segments[:-1] - tree_segments[:-1].repeat(n_sets), n_sets),
        "categories_sizes": RaggedArray(arrays.codes.lengths, n_sets),
    }
