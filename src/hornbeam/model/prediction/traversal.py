"""Finds leaves by going down the trees. The cost follows their depth, and there is nothing to prepare.

Several paths are followed together, one depth at a time: those of many rows in one tree, or those of one
row in many trees. The paths do not depend on each other, so the processor overlaps their loads.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import as_float32
from hornbeam.model.prediction.blocks import BlockPredictor, block_at
from hornbeam.model.prediction.flat_trees import CATEGORICAL_SIGN, FlatTrees
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_task, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct

TRAVERSAL_ROWS = 128
_TREES_AT_ONCE = 32


@helper
def _level_goes_second(flat: FlatTrees, position: np.uint32, value: np.float32) -> bool:
    test = flat.level_tests[position]
    bit = np.uint32(0)
    if np.float32(0) <= value < test.end:
        level = np.uint32(np.int32(value))
        bit = np.uint32(flat.bitsets[test.start + (level >> np.uint32(5))] >> (level & np.uint32(31)) & np.uint32(1))
    return bool(bit == test.second_bit)


@helper
def _descend(
    flat: FlatTrees, block: NDArray[np.float32], positions: NDArray[np.uint32], has_categorical: bool, row_step: int
) -> bool:
    """Move each path down to a child, and return whether any was not yet at its leaf.

    ``positions`` (paths,) holds each path's index in ``flat.nodes``, and is updated. ``block`` is (columns, rows).
    ``row_step`` is 1 if each path has a row of its own, and 0 if all read the block's first.
    """
    nodes = flat.nodes
    moved = np.uint32(0)
    for i in range(len(positions)):
        position = positions[unsigned(i)]
        node = nodes[position]
        value = block[node.column, unsigned(i * row_step)]
        goes_second = value * node.sign >= node.threshold
        if has_categorical and node.sign >= CATEGORICAL_SIGN:
            goes_second &= _level_goes_second(flat, position, value)
        moved = np.uint32(moved | (node.first_child ^ position))
        positions[unsigned(i)] = node.first_child + np.uint32(goes_second)
    return bool(moved)


@helper
def _traverse(
    flat: FlatTrees,
    block: NDArray[np.float32],
    positions: NDArray[np.uint32],
    depth: int,
    has_categorical: bool,
    row_step: int,
) -> None:
    """Move the paths to their leaves. With a constant flag, numerical trees get a loop without the test of levels."""
    for _ in range(depth):
        if not (
            _descend(flat, block, positions, True, row_step)
            if has_categorical
            else _descend(flat, block, positions, False, row_step)
        ):
            break


class TraversalPredictor(BlockPredictor):
    """Takes a block's rows through one tree after another. It suits any trees and any number of rows."""

    flat = Ref(FlatTrees)
    positions = Array(np.uint32, 2)  # (workers, rows): the node that each row has reached

    row_multiple = 32  # so that two threads do not write margins in one cache line

    def __init__(self, flat: FlatTrees, n_workers: int, **results: NDArray[Any]) -> None:
        positions = np.empty((n_workers, 4 * TRAVERSAL_ROWS), np.uint32)  # padded, so that threads share no cache lines
        super().__init__(flat=flat, positions=positions, **results)


@task
def _traverse_block(state: TraversalPredictor, item: int, worker: int) -> None:
    """Write the block's rows of ``leaves``, or add to those of ``margins``."""
    flat = state.flat
    margins = state.margins
    leaves = state.leaves
    start, count, block = block_at(state, item, worker)
    positions = state.positions[worker, :count]
    node_ids = flat.node_ids
    for tree_index in range(len(flat.trees)):
        tree = flat.trees[tree_index]
        positions.fill(tree.root)
        _traverse(flat, block, positions, tree.depth, tree.has_categorical, 1)
        if len(leaves):
            for i in range(count):
                leaves[start + i, tree_index] = node_ids[positions[i]]
            continue
        nodes = flat.nodes
        sums = margins[tree.output, start:]
        for i in range(count):
            sums[unsigned(i)] += nodes[positions[unsigned(i)]].threshold
        for k in range(1, tree.n_outputs):
            values = flat.values[tree.first_value + k :]
            n_outputs = unsigned(tree.n_outputs)
            sums = margins[tree.output + k, start:]
            for i in range(count):
                sums[unsigned(i)] += values[node_ids[positions[unsigned(i)]] * n_outputs]


TraversalPredictor.find_leaves = _traverse_block


class RowPredictor(Struct):
    """The state of ``predict_rows``, which takes one row at a time through many trees. It suits a few rows."""

    flat = Ref(FlatTrees)
    features = Array(np.intp)
    intercept = Array(np.float32)
    rows = Array(np.float64, 2)  # (rows, all features), with NaN for missing
    margins = Array(np.float32, 2)  # (outputs, rows)
    n_rows = Int()
    block = Array(np.float32, 2)  # (columns, 1): the current row
    positions = Array(np.uint32)  # (_TREES_AT_ONCE,)
    next_function = Int()  # a task to run on the margins, if any, which saves a call from Python
    next_state = Int()

    def __init__(
        self, flat: FlatTrees, intercept: NDArray[np.float32], rows: NDArray[np.float64], margins: NDArray[np.float32]
    ) -> None:
        super().__init__(flat=flat, features=flat.features, intercept=intercept, rows=rows, margins=margins)
        self.block = np.zeros((max(len(flat.features), 1), 1), np.float32)
        self.positions = np.empty(_TREES_AT_ONCE, np.uint32)


@helper
def _add_leaves(
    flat: FlatTrees, trees: NDArray[Any], positions: NDArray[np.uint32], margins: NDArray[np.float32], row: Any
) -> None:
    """Add the leaves at ``positions``, one for each of ``trees``, to ``margins[:, row]``."""
    nodes = flat.nodes
    total = margins[0, row]
    for i in range(len(trees)):
        tree = trees[i]
        if len(margins) == 1:  # the total stays in a register, since each addition waits for the last
            total += nodes[positions[i]].threshold
            margins[0, row] = total
            continue
        leaf = tree.first_value + flat.node_ids[positions[i]] * tree.n_outputs
        for k in range(tree.n_outputs):
            margins[unsigned(tree.output + k), row] += flat.values[unsigned(leaf + k)]


@task
def predict_rows(state: RowPredictor, item: int, worker: int) -> None:
    """Set ``margins[:, :n_rows]`` from ``rows[:n_rows]``."""
    flat = state.flat
    features = state.features
    rows = state.rows
    block = state.block
    margins = state.margins
    for row in range(state.n_rows):
        for column in range(len(features)):
            block[column, 0] = as_float32(rows[row, unsigned(features[column])], np.nan)
        for output in range(len(margins)):
            margins[output, row] = state.intercept[output]
        for first in range(0, len(flat.trees), _TREES_AT_ONCE):
            trees = flat.trees[first : first + _TREES_AT_ONCE]
            positions = state.positions[: len(trees)]
            depth = 0
            has_categorical = 0
            for i in range(len(trees)):
                positions[i] = trees[i].root
                depth = max(depth, trees[i].depth)
                has_categorical |= trees[i].has_categorical
            _traverse(flat, block, positions, depth, has_categorical != 0, 0)
            _add_leaves(flat, trees, positions, margins, unsigned(row))
    if state.next_function and call_task(state.next_function, state.next_state, item, worker):
        raise RuntimeError("the task that follows prediction failed")
