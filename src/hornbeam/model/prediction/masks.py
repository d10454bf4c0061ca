"""Finds the leaves of 512 rows at once, with bit masks that have one bit for each row.

Every split is evaluated for all rows, so the cost follows the number of nodes, and not the depth.
A ``MaskPlan`` takes a moment to make, so this pays only for many rows.

1. Each distinct comparison ``value >= threshold`` gives a mask, which all trees share. Other tests are
   exclusive ors of these. ``value < threshold`` is that with ``value >= -inf``, so that NaN fails it. Membership
   of a set of levels is that of ``level >= k`` for each *boundary* ``k``: a level at which membership changes.
2. Number a tree's leaves from first child to second, and let mask ``k`` hold the rows that end at leaf ``k`` or
   later. Each split lies between two leaves, ``k - 1`` and ``k``, and its subtree holds the leaves from ``low``
   to just before ``high``. Then, for each row, ``mask[k] = mask[low] if it takes the second child else mask[high]``.
   So a split costs a few vector operations, whatever the tree's shape.
3. ``find_codes`` turns these masks into each row's leaf number, as a Gray *code*, by which values are looked up.

A worker's masks lie in this order: one for each leaf of the largest tree, an empty one, and one for each comparison.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.prediction.blocks import BlockPredictor, block_at
from hornbeam.model.prediction.flat_trees import CATEGORICAL_SIGN, FlatTrees, index_of_key, just_below
from hornbeam.model.prediction.mask_operations import (
    MASK_ROWS,
    MASK_WORDS,
    add_leaf_values,
    choose_bits,
    compare_column,
    find_codes,
    xor_listed,
)
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import count_ones, reinterpret, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.alignment import aligned_empty

MOST_COMPARISONS = 1 << 18  # their masks take 16 MiB for each thread

# The slots of five masks: the split's own, two whose exclusive or is its test, and those of step 2 above.
_SPLIT = np.dtype([(name, "u4") for name in ("slot", "condition", "flip", "low", "high")], align=True)
# A categorical split's slot, and its range of ``MaskPlan.boundaries``.
_LEVEL_SET = np.dtype([("slot", "i8"), ("first", "i8"), ("stop", "i8")])
_MASK_TREE = np.dtype([(name, "i8") for name in ("first_split", "n_leaves", "first_set", "n_sets")])


class MaskPlan(Struct):
    """Trees as operations on masks. A plan that reaches ``MOST_COMPARISONS`` is incomplete, and must not be used."""

    flat = Ref(FlatTrees)
    trees = Array(_MASK_TREE)  # (n_trees,)
    splits = Array(_SPLIT)  # parents first
    sets = Array(_LEVEL_SET)
    boundaries = Array(np.uint32)  # the slots of the comparisons that the sets need
    node_ids = Array(np.uint32)  # as in ``flat``, but each tree's by code
    values = Array(np.float32)  # as in ``flat``, but each tree's by output and code
    keys = Array(np.int64)  # for ``index_of_key``: a comparison is (column << 32) + the bits of its threshold
    table = Array(np.uint32)
    order = Array(np.intp)  # the comparisons column by column, so that a column stays in cache
    most_leaves = Int()
    n_boundaries = Int()
    leaf_ranges = Array(np.int64, 2)  # (a tree's nodes, 2), while planning: each one's first leaf and count of leaves

    def __init__(self, flat: FlatTrees, threads: Team) -> None:
        n_nodes = len(flat.nodes)
        most_nodes = int(flat.trees["n_nodes"].max())
        super().__init__(flat=flat, most_leaves=(most_nodes + 1) // 2, leaf_ranges=np.empty((most_nodes, 2), np.int64))
        threads.run(_count_boundaries, self)
        n_keys = min(n_nodes + self.n_boundaries, MOST_COMPARISONS)
        self.trees = np.empty(len(flat.trees), _MASK_TREE)
        self.splits = np.empty(n_nodes // 2, _SPLIT)
        self.sets = np.empty(n_nodes // 2 if flat.trees["has_categorical"].any() else 0, _LEVEL_SET)
        self.boundaries = np.empty(self.n_boundaries, np.uint32)
        self.node_ids = np.empty_like(flat.node_ids)
        self.values = np.empty_like(flat.values)
        self.keys = np.zeros(1 + n_keys, np.int64)
        self.table = np.zeros(2 << n_keys.bit_length(), np.uint32)
        threads.run(_make_plan, self)
        self.order = self.keys[1 : 1 + self.keys[0]].argsort()
        self.table = np.empty(0, np.uint32)


@helper
def _boundary_bits(flat: FlatTrees, test: Any, word: int) -> Any:
    """Bit ``i`` is set if level ``32 * word + i`` takes another child than the level before (level 0: than NaN)."""
    bits = np.int64(flat.bitsets[test.start + word]) if 32 * word < test.end else np.int64(0)
    before = np.int64(flat.bitsets[test.start + word - 1] >> 31) if word else np.int64(test.second_bit ^ 1)
    return np.uint32(bits ^ (bits << 1 | before))


@task
def _count_boundaries(plan: MaskPlan, item: int, worker: int) -> None:
    """Set ``plan.n_boundaries``, so that Python can allocate room for them."""
    flat = plan.flat
    for tree in flat.trees:
        for at in range(tree.root, tree.root + tree.n_nodes * tree.has_categorical):
            test = flat.level_tests[at]
            for word in range(int(test.end) // 32 + 1 if flat.nodes[at].sign == CATEGORICAL_SIGN else 0):
                plan.n_boundaries += count_ones(_boundary_bits(flat, test, word))


@helper
def _comparison_slot(plan: MaskPlan, column: int, threshold: np.float32) -> int:
    """The slot of the mask of ``value >= threshold``. A new comparison is added to the plan."""
    if plan.keys[0] == MOST_COMPARISONS:
        return 0
    key = np.int64(column) << 32 | np.int64(reinterpret(threshold, np.uint32))
    return (plan.most_leaves + 1 + index_of_key(int(key), plan.keys, plan.table)) * MASK_WORDS


@helper
def _list_boundaries(plan: MaskPlan, column: int, test: Any) -> None:
    """Append a categorical split's comparisons to ``plan.boundaries``."""
    for word in range(int(test.end) // 32 + 1):
        remaining = np.int64(_boundary_bits(plan.flat, test, word))
        while remaining:
            level = 32 * word + count_ones(~remaining & (remaining - 1))
            plan.boundaries[plan.n_boundaries] = _comparison_slot(plan, column, np.float32(level))
            plan.n_boundaries += 1
            remaining &= remaining - 1


@helper
def _find_leaf_ranges(nodes: NDArray[Any], root: int, leaf_ranges: NDArray[np.int64]) -> None:
    """Write a tree's ``leaf_ranges``. Children follow their parents, so count backwards and number forwards."""
    for at in range(len(nodes) - 1, -1, -1):
        child = nodes[at].first_child - root
        leaf_ranges[at, 1] = 1 if child == at else leaf_ranges[child, 1] + leaf_ranges[child + 1, 1]
    leaf_ranges[0, 0] = 0
    for at in range(len(nodes)):
        child = nodes[at].first_child - root
        if child != at:
            leaf_ranges[child, 0] = leaf_ranges[at, 0]
            leaf_ranges[child + 1, 0] = leaf_ranges[at, 0] + leaf_ranges[child, 1]


@helper
def _store_leaf(plan: MaskPlan, tree: Any, leaf: int, node_id: int) -> None:
    """Write a leaf's id and values under its code. A code is below the tree's number of nodes, so it fits."""
    code = leaf ^ leaf >> 1
    plan.node_ids[tree.root + code] = node_id
    for k in range(tree.n_outputs):
        value = plan.flat.values[tree.first_value + node_id * tree.n_outputs + k]
        plan.values[tree.first_value + k * tree.n_nodes + code] = value


@task
def _make_plan(plan: MaskPlan, item: int, worker: int) -> None:
    """Fill the plan's arrays, other than ``order``."""
    flat = plan.flat
    leaf_ranges = plan.leaf_ranges
    n_splits = 0
    n_sets = 0
    plan.n_boundaries = 0
    for tree_index in range(len(flat.trees)):
        tree = flat.trees[tree_index]
        mask_tree = plan.trees[tree_index]
        nodes = flat.nodes[tree.root : tree.root + tree.n_nodes]
        _find_leaf_ranges(nodes, tree.root, leaf_ranges)
        mask_tree.first_split = n_splits
        mask_tree.n_leaves = leaf_ranges[0, 1]
        mask_tree.first_set = n_sets
        for at in range(tree.n_nodes):
            node = nodes[at]
            low = leaf_ranges[at, 0]
            high = leaf_ranges[at, 0] + leaf_ranges[at, 1]
            if high == low + 1:
                _store_leaf(plan, tree, low, flat.node_ids[tree.root + at])
                continue
            split = plan.splits[n_splits]
            n_splits += 1
            split.slot = leaf_ranges[node.first_child - tree.root + 1, 0] * MASK_WORDS
            split.low = low * MASK_WORDS
            split.high = (high if high < mask_tree.n_leaves else plan.most_leaves) * MASK_WORDS
            split.flip = plan.most_leaves * MASK_WORDS
            if node.sign == CATEGORICAL_SIGN:
                level_set = plan.sets[n_sets]
                n_sets += 1
                level_set.slot = split.slot
                level_set.first = plan.n_boundaries
                split.condition = split.slot
                _list_boundaries(plan, node.column, flat.level_tests[tree.root + at])
                level_set.stop = plan.n_boundaries
            elif node.sign > 0 or np.isnan(node.threshold):
                split.condition = _comparison_slot(plan, node.column, node.threshold)
            else:
                split.condition = _comparison_slot(plan, node.column, -just_below(node.threshold))
                split.flip = _comparison_slot(plan, node.column, np.float32(-np.inf))
        mask_tree.n_sets = n_sets - mask_tree.first_set


class MaskPredictor(BlockPredictor):
    """Predicts by a plan, in blocks of ``MASK_ROWS``."""

    plan = Ref(MaskPlan)
    masks = Array(np.uint32, 2)  # (workers, words)
    codes = Array(np.uint16, 2)  # (workers, rows)

    row_multiple = MASK_ROWS // 2  # splits cost as much for fewer rows, so smaller blocks would save little

    def __init__(self, plan: MaskPlan, n_workers: int, **results: NDArray[Any]) -> None:
        masks = aligned_empty((n_workers, plan.most_leaves + 1 + len(plan.order), MASK_WORDS), np.uint32)
        masks[:, 0] = 0xFFFFFFFF  # every row ends at leaf 0 or later
        masks[:, plan.most_leaves] = 0
        codes = aligned_empty((n_workers, 4 * MASK_ROWS), np.uint16)  # padded, so that threads share no cache lines
        super().__init__(plan=plan, masks=masks.reshape(n_workers, -1), codes=codes, **results)


@helper
def _code_index(row: int) -> Any:
    """Where ``find_codes`` leaves a row's code."""
    return unsigned(2 * (row & 255) + (row >> 8))


@helper
def _compare_all(plan: MaskPlan, block: NDArray[np.float32], count: int, masks: NDArray[np.uint32]) -> None:
    """Write the mask of every comparison, for the first ``count`` rows of a block (columns, rows)."""
    keys = plan.keys[1:]
    first = plan.most_leaves + 1
    for number in plan.order:
        key = keys[unsigned(number)]
        threshold = reinterpret(np.uint32(key), np.float32)
        compare_column(masks, (first + number) * MASK_WORDS, block[unsigned(key >> 32)], threshold, count)


@task
def _predict_by_masks(state: MaskPredictor, item: int, worker: int) -> None:
    """Write the block's rows of ``leaves``, or add to those of ``margins``."""
    plan = state.plan
    margins = state.margins
    leaves = state.leaves
    start, count, block = block_at(state, item, worker)
    masks = state.masks[worker]
    codes = state.codes[worker]
    boundaries = plan.boundaries
    _compare_all(plan, block, count, masks)
    for tree_index in range(len(plan.trees)):
        tree = plan.flat.trees[tree_index]
        mask_tree = plan.trees[tree_index]
        for level_set in plan.sets[mask_tree.first_set : mask_tree.first_set + mask_tree.n_sets]:
            xor_listed(masks, level_set.slot, boundaries, level_set.first, level_set.stop)
        splits = plan.splits[mask_tree.first_split :]
        for i in range(mask_tree.n_leaves - 1):
            split = splits[unsigned(i)]
            choose_bits(masks, split.slot, split.condition, split.flip, split.low, split.high)
        find_codes(masks, mask_tree.n_leaves, codes)
        if len(leaves):
            for i in range(count):
                leaves[start + i, tree_index] = plan.node_ids[tree.root + codes[_code_index(i)]]
            continue
        for k in range(tree.n_outputs):
            values = plan.values[tree.first_value + k * tree.n_nodes :]
            sums = margins[tree.output + k, start:]
            for i in range(0, count & -16, 16):
                add_leaf_values(sums, i, values, codes, _code_index(i))
            for i in range(count & -16, count):
                sums[unsigned(i)] += values[codes[_code_index(i)]]


MaskPredictor.find_leaves = _predict_by_masks
