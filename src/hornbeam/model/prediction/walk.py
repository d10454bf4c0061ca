"""Finds leaves by walking, at a cost that follows the depth and with nothing to prepare.

Many rows walk one tree, or one row walks many trees, level by level. The walkers do not depend on
each other, so the processor overlaps their steps.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import as_float32
from hornbeam.model.prediction.blocks import Pass, block_at
from hornbeam.model.prediction.layout import SET_SIGN, Layout
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_task, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct

WALK_ROWS = 128
_TREES_AT_ONCE = 32


@helper
def _has_wanted_bit(layout: Layout, place: np.uint32, value: np.float32) -> bool:
    test = layout.level_tests[place]
    bit = np.uint32(0)
    if np.float32(0) <= value < test.end:
        level = np.uint32(np.int32(value))
        bit = np.uint32(layout.words[test.start + (level >> np.uint32(5))] >> (level & np.uint32(31)) & np.uint32(1))
    return bool(bit == test.wanted)


@helper
def _descend(
    layout: Layout, block: NDArray[np.float32], places: NDArray[np.uint32], has_sets: bool, across: int
) -> bool:
    """Move every walker down one level, and return whether any was not yet at its leaf.

    ``across`` is 1 if each walker has a row of its own, and 0 if all read the block's first.
    """
    steps = layout.steps
    moved = np.uint32(0)
    for i in range(len(places)):
        place = places[unsigned(i)]
        step = steps[place]
        value = block[step.line, unsigned(i * across)]
        second = value * step.sign >= step.threshold
        if has_sets and step.sign >= SET_SIGN:
            second &= _has_wanted_bit(layout, place, value)
        moved = np.uint32(moved | (step.first ^ place))
        places[unsigned(i)] = step.first + np.uint32(second)
    return bool(moved)


@helper
def _walk(
    layout: Layout, block: NDArray[np.float32], places: NDArray[np.uint32], depth: int, has_sets: bool, across: int
) -> None:
    for _ in range(depth):  # the constant gives trees without sets a loop of their own
        if not (
            _descend(layout, block, places, True, across)
            if has_sets
            else _descend(layout, block, places, False, across)
        ):
            break


class Walk(Pass):
    """A pass for any trees and any number of rows."""

    layout = Ref(Layout)
    places = Array(np.uint32, 2)  # (workers, rows): the step that each row has reached

    least_rows = 32  # threads that wrote their margins closer together would slow each other

    def __init__(self, layout: Layout, n_workers: int, **results: NDArray[Any]) -> None:
        places = np.empty((n_workers, 4 * WALK_ROWS), np.uint32)  # workers' rows lie well apart
        super().__init__(layout=layout, places=places, **results)


@task
def _walk_block(walk: Walk, item: int, worker: int) -> None:
    layout = walk.layout
    margins = walk.margins
    leaves = walk.leaves
    (start, count, block) = block_at(walk, item, worker)
    places = walk.places[worker, :count]
    numbers = layout.numbers
    for position in range(len(layout.trees)):
        tree = layout.trees[position]
        places.fill(tree.root)
        _walk(layout, block, places, tree.depth, tree.has_sets, 1)
        if len(leaves):
            for i in range(count):
                leaves[start + i, position] = numbers[places[i]]
            continue
        steps = layout.steps
        sums = margins[tree.output, start:]
        for i in range(count):
            sums[unsigned(i)] += steps[places[unsigned(i)]].threshold
        for k in range(1, tree.width):
            values = layout.values[tree.first_value + k :]
            width = unsigned(tree.width)
            sums = margins[tree.output + k, start:]
            for i in range(count):
                sums[unsigned(i)] += values[numbers[places[unsigned(i)]] * width]


Walk.work = _walk_block


class RowWalk(Struct):
    """``walk_rows`` sets the first ``margins`` from the first ``rows``, one row at a time."""

    layout = Ref(Layout)
    features = Array(np.intp)
    intercept = Array(np.float32)
    rows = Array(np.float64, 2)  # (rows, all features), with NaN for missing
    margins = Array(np.float32, 2)  # (outputs, rows)
    n_rows = Int()
    block = Array(np.float32, 2)
    places = Array(np.uint32)
    next_function = Int()  # a task to run on the margins, if any, which saves a call from Python
    next_state = Int()

    def __init__(
        self, layout: Layout, intercept: NDArray[np.float32], rows: NDArray[np.float64], margins: NDArray[np.float32]
    ) -> None:
        super().__init__(layout=layout, features=layout.features, intercept=intercept, rows=rows, margins=margins)
        self.block = np.zeros((max(len(layout.features), 1), 1), np.float32)
        self.places = np.empty(_TREES_AT_ONCE, np.uint32)


@helper
def _add_leaves(
    layout: Layout, trees: NDArray[Any], places: NDArray[np.uint32], margins: NDArray[np.float32], row: Any
) -> None:
    steps = layout.steps
    total = margins[0, row]
    for i in range(len(trees)):
        tree = trees[i]
        if len(margins) == 1:  # in a register, since each sum waits for the last
            total += steps[places[i]].threshold
            margins[0, row] = total
            continue
        leaf = tree.first_value + layout.numbers[places[i]] * tree.width
        for k in range(tree.width):
            margins[unsigned(tree.output + k), row] += layout.values[unsigned(leaf + k)]


@task
def walk_rows(walk: RowWalk, item: int, worker: int) -> None:
    layout = walk.layout
    features = walk.features
    rows = walk.rows
    block = walk.block
    margins = walk.margins
    for row in range(walk.n_rows):
        for line in range(len(features)):
            block[line, 0] = as_float32(rows[row, unsigned(features[line])], np.nan)
        for output in range(len(margins)):
            margins[output, row] = walk.intercept[output]
        for first in range(0, len(layout.trees), _TREES_AT_ONCE):
            trees = layout.trees[first : first + _TREES_AT_ONCE]
            places = walk.places[: len(trees)]
            depth = 0
            has_sets = 0
            for i in range(len(trees)):
                places[i], depth, has_sets = trees[i].root, max(depth, trees[i].depth), has_sets | trees[i].has_sets
            _walk(layout, block, places, depth, has_sets != 0, 0)
            _add_leaves(layout, trees, places, margins, unsigned(row))
    if walk.next_function and call_task(walk.next_function, walk.next_state, item, worker):
        raise RuntimeError
