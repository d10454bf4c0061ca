"""Finds the leaves of 512 rows at once, with one bit for each row. The cost follows the nodes.

1. Each distinct comparison ``value >= threshold`` gives a mask, which all trees share. Other tests
   are exclusive ors of these: with ``value >= -inf`` for the rows below a threshold, and of
   ``level >= k`` for each ``k`` at which membership of a set changes.
2. Number a tree's leaves in order. A split lies between two of them, ``k - 1`` and ``k``, and its
   subtree holds those from ``low`` to just before ``high``. The rows at leaf ``k`` or later are
   then those at ``low`` or later if they take the second child, and else those at ``high`` or
   later. So a split costs a few vector operations, whatever the tree's shape.
3. ``find_codes`` turns these masks into a code for each row, under which its leaf is looked up.

A worker's masks are: one for each leaf of the largest tree, an empty one, and the comparisons'.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.prediction.blocks import Pass, block_at
from hornbeam.model.prediction.layout import SET_SIGN, Layout, just_below, number_of
from hornbeam.model.prediction.mask_lanes import (
    MASK_ROWS,
    MASK_WORDS,
    add_sixteen,
    choose_bits,
    compare_line,
    find_codes,
    xor_listed,
)
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import count_ones, reinterpret, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.alignment import aligned_empty

MOST_COMPARISONS = 1 << 18  # their masks take 16 MiB for each thread

_SPLIT = np.dtype([(name, "u4") for name in ("slot", "condition", "flip", "low", "high")], align=True)
_SET = np.dtype([("slot", "i8"), ("first", "i8"), ("stop", "i8")])  # its edges
_PART = np.dtype([(name, "i8") for name in ("first_split", "n_leaves", "first_set", "n_sets")])


class MaskPlan(Struct):
    """A layout's trees as operations on masks. It is unusable if it has ``MOST_COMPARISONS``."""

    layout = Ref(Layout)
    parts = Array(_PART)  # one for each tree
    splits = Array(_SPLIT)  # parents first
    sets = Array(_SET)
    edges = Array(np.uint32)  # the slots of the sets' comparisons
    numbers = Array(np.uint32)  # from a tree's root: node numbers by code
    values = Array(np.float32)  # from a tree's first value: by output and code
    keys = Array(np.int64)  # for ``number_of``: a comparison's line and threshold
    table = Array(np.uint32)
    order = Array(np.intp)  # of the keys, line by line, so that a line stays in cache
    most_leaves = Int()
    n_edges = Int()
    spans = Array(np.int64, 2)  # while planning: each step's first leaf, and its number of leaves

    def __init__(self, layout: Layout, threads: Team) -> None:
        n_steps = len(layout.steps)
        most_steps = int(layout.trees["size"].max())
        super().__init__(layout=layout, most_leaves=(most_steps + 1) // 2, spans=np.empty((most_steps, 2), np.int64))
        threads.run(_count_edges, self)
        n_keys = min(n_steps + self.n_edges, MOST_COMPARISONS)
        self.parts = np.empty(len(layout.trees), _PART)
        self.splits = np.empty(n_steps // 2, _SPLIT)
        self.sets = np.empty(n_steps // 2 if layout.trees["has_sets"].any() else 0, _SET)
        self.edges = np.empty(self.n_edges, np.uint32)
        self.numbers = np.empty_like(layout.numbers)
        self.values = np.empty_like(layout.values)
        self.keys = np.zeros(1 + n_keys, np.int64)
        self.table = np.zeros(2 << n_keys.bit_length(), np.uint32)
        threads.run(_plan, self)
        self.order = self.keys[1 : 1 + self.keys[0]].argsort()
        self.table = np.empty(0, np.uint32)


@helper
def _changes(layout: Layout, test: Any, word: int) -> Any:
    """Bit ``i`` is set if level ``32 * word + i`` takes another child than the level before, or than NaN."""
    bits = np.int64(layout.words[test.start + word]) if 32 * word < test.end else np.int64(0)
    before = np.int64(layout.words[test.start + word - 1] >> 31) if word else np.int64(test.wanted ^ 1)
    return np.uint32(bits ^ (bits << 1 | before))


@task
def _count_edges(plan: MaskPlan, item: int, worker: int) -> None:
    layout = plan.layout
    for tree in layout.trees:
        for at in range(tree.root, tree.root + tree.size * tree.has_sets):
            test = layout.level_tests[at]
            for word in range(int(test.end) // 32 + 1 if layout.steps[at].sign == SET_SIGN else 0):
                plan.n_edges += count_ones(_changes(layout, test, word))


@helper
def _comparison(plan: MaskPlan, line: int, threshold: np.float32) -> int:
    """The slot of a comparison's mask."""
    if plan.keys[0] == MOST_COMPARISONS:
        return 0
    key = np.int64(line) << 32 | np.int64(reinterpret(threshold, np.uint32))
    return (plan.most_leaves + 1 + number_of(int(key), plan.keys, plan.table)) * MASK_WORDS


@helper
def _list_edges(plan: MaskPlan, line: int, test: Any) -> None:
    for word in range(int(test.end) // 32 + 1):
        changes = np.int64(_changes(plan.layout, test, word))
        while changes:
            level = 32 * word + count_ones(~changes & (changes - 1))
            plan.edges[plan.n_edges] = _comparison(plan, line, np.float32(level))
            plan.n_edges += 1
            changes &= changes - 1


@helper
def _find_spans(steps: NDArray[Any], root: int, spans: NDArray[np.int64]) -> None:
    """Children come after their parents, so leaves are counted backwards and numbered forwards."""
    for at in range(len(steps) - 1, -1, -1):
        child = steps[at].first - root
        spans[at, 1] = 1 if child == at else spans[child, 1] + spans[child + 1, 1]
    spans[0, 0] = 0
    for at in range(len(steps)):
        child = steps[at].first - root
        if child != at:
            spans[child, 0], spans[child + 1, 0] = spans[at, 0], spans[at, 0] + spans[child, 1]


@helper
def _place_leaf(plan: MaskPlan, tree: Any, leaf: int, number: int) -> None:
    """Codes are below twice the number of leaves, so they need no more room than the nodes."""
    code = leaf ^ leaf >> 1
    plan.numbers[tree.root + code] = number
    for k in range(tree.width):
        value = plan.layout.values[tree.first_value + number * tree.width + k]
        plan.values[tree.first_value + k * tree.size + code] = value


@task
def _plan(plan: MaskPlan, item: int, worker: int) -> None:
    layout = plan.layout
    spans = plan.spans
    n_splits = 0
    n_sets = 0
    plan.n_edges = 0
    for position in range(len(layout.trees)):
        tree = layout.trees[position]
        part = plan.parts[position]
        steps = layout.steps[tree.root : tree.root + tree.size]
        _find_spans(steps, tree.root, spans)
        part.first_split = n_splits
        part.n_leaves = spans[0, 1]
        part.first_set = n_sets
        for at in range(tree.size):
            step = steps[at]
            low = spans[at, 0]
            high = spans[at, 0] + spans[at, 1]
            if high == low + 1:
                _place_leaf(plan, tree, low, layout.numbers[tree.root + at])
                continue
            split = plan.splits[n_splits]
            n_splits = n_splits + 1
            split.slot = spans[step.first - tree.root + 1, 0] * MASK_WORDS
            split.low = low * MASK_WORDS
            split.high = (high if high < part.n_leaves else plan.most_leaves) * MASK_WORDS
            split.flip = plan.most_leaves * MASK_WORDS
            if step.sign == SET_SIGN:
                own = plan.sets[n_sets]
                n_sets = n_sets + 1
                own.slot = split.slot
                own.first = plan.n_edges
                split.condition = split.slot
                _list_edges(plan, step.line, layout.level_tests[tree.root + at])
                own.stop = plan.n_edges
            elif step.sign > 0 or np.isnan(step.threshold):
                split.condition = _comparison(plan, step.line, step.threshold)
            else:
                split.condition = _comparison(plan, step.line, -just_below(step.threshold))
                split.flip = _comparison(plan, step.line, np.float32(-np.inf))
        part.n_sets = n_sets - part.first_set


class MaskPass(Pass):
    """A pass for many rows, in blocks of ``MASK_ROWS``."""

    plan = Ref(MaskPlan)
    masks = Array(np.uint32, 2)  # (workers, words)
    codes = Array(np.uint16, 2)  # (workers, rows)

    least_rows = MASK_ROWS // 2  # splits cost as much for fewer rows, so smaller blocks would save little

    def __init__(self, plan: MaskPlan, n_workers: int, **results: NDArray[Any]) -> None:
        masks = aligned_empty((n_workers, plan.most_leaves + 1 + len(plan.order), MASK_WORDS), np.uint32)
        masks[:, 0], masks[:, plan.most_leaves] = 0xFFFFFFFF, 0
        codes = aligned_empty((n_workers, 4 * MASK_ROWS), np.uint16)  # workers' rows lie well apart
        super().__init__(plan=plan, masks=masks.reshape(n_workers, -1), codes=codes, **results)


@helper
def _code_place(row: int) -> Any:
    """Where ``find_codes`` leaves a row's code."""
    return unsigned(2 * (row & 255) + (row >> 8))


@helper
def _compare_all(plan: MaskPlan, block: NDArray[np.float32], count: int, masks: NDArray[np.uint32]) -> None:
    keys = plan.keys[1:]
    first = plan.most_leaves + 1
    for number in plan.order:
        key = keys[unsigned(number)]
        threshold = reinterpret(np.uint32(key), np.float32)
        compare_line(masks, (first + number) * MASK_WORDS, block[unsigned(key >> 32)], threshold, count)


@task
def _mask_block(state: MaskPass, item: int, worker: int) -> None:
    plan = state.plan
    margins = state.margins
    leaves = state.leaves
    (start, count, block) = block_at(state, item, worker)
    masks = state.masks[worker]
    codes = state.codes[worker]
    edges = plan.edges
    _compare_all(plan, block, count, masks)
    for position in range(len(plan.parts)):
        tree = plan.layout.trees[position]
        part = plan.parts[position]
        for own in plan.sets[part.first_set : part.first_set + part.n_sets]:
            xor_listed(masks, own.slot, edges, own.first, own.stop)
        splits = plan.splits[part.first_split :]
        for i in range(part.n_leaves - 1):
            split = splits[unsigned(i)]
            choose_bits(masks, split.slot, split.condition, split.flip, split.low, split.high)
        find_codes(masks, part.n_leaves, codes)
        if len(leaves):
            for i in range(count):
                leaves[start + i, position] = plan.numbers[tree.root + codes[_code_place(i)]]
            continue
        for k in range(tree.width):
            values = plan.values[tree.first_value + k * tree.size :]
            sums = margins[tree.output + k, start:]
            for i in range(0, count & -16, 16):
                add_sixteen(sums, i, values, codes, _code_place(i))
            for i in range(count & -16, count):
                sums[unsigned(i)] += values[codes[_code_place(i)]]


MaskPass.work = _mask_block
