"""Gives a chosen split its threshold, sends the rows to its children, and at last adds the leaves to the margins."""

from typing import Any

import numpy as np

from hornbeam.data.partition import send_rows
from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.partition import add_leaf
from hornbeam.learner.cpu.scan import sums_at
from hornbeam.learner.growth.exact.lists import LEARN, LEFT, Entries, Lists, count_below, entries_of
from hornbeam.learner.growth.fixed_point import LOW_HALF, WIDE
from hornbeam.learner.growth.state import NONE
from hornbeam.model.tree import LEAF
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned

_CLEARANCE = 1e-6  # XGBoost's, in a threshold that parts all values from the missing


@helper
def _row_sums(state: Buffers, entry: int) -> tuple[int, int]:
    return sums_at((state.integers[0], state.integers[1]), entry & LOW_HALF, state.form != WIDE)


@helper
def _neighbours(state: Buffers, work: Any, column: Any, entries: Entries) -> tuple[int, int]:
    """The nearest cells on each side of a node's split that have rows in the sample, with weight.

    Where a side has no value, its cell lies outside the column's values.
    """
    highest_left = column.cell + work.split.bin
    common = column.cell + column.common
    below = above = count_below(entries, highest_left + 1)
    while below and _row_sums(state, entries[below - 1]) == (0, 0):
        below -= 1
    while above < len(entries) and _row_sums(state, entries[above]) == (0, 0):
        above += 1
    low = entries[below - 1] >> 32 if below else column.cell - 1
    high = entries[above] >> 32 if above < len(entries) else column.cell + column.n_values
    if low < common < high:
        rest_g = work.g
        rest_h = work.h
        for entry in entries:
            g, h = _row_sums(state, entry)
            rest_g = rest_g - g
            rest_h = rest_h - h
        if rest_g or rest_h:
            return (common, high) if common <= highest_left else (low, common)
    return low, high


@helper
def _rounded(value: float, column: Any) -> float:
    return value if column.precise else np.float64(np.float32(value))


@helper
def _threshold(values: Any, column: Any, low: int, high: int) -> float:
    """Midway between two cells' values, or well clear of the only one; above the lower in any case."""
    has_low = low >= column.cell
    has_high = high < column.cell + column.n_values
    lower = values[low] if has_low else np.nan
    upper = values[high] if has_high else np.inf
    if has_low and has_high:
        threshold = _rounded(lower / 2 + upper / 2, column)
    else:
        clearance = _rounded(abs(lower if has_low else upper) + _CLEARANCE, column)
        threshold = _rounded(lower + clearance if has_low else upper - clearance, column)
    return float(threshold if threshold > lower or not has_low else upper)


@helper
def _goes_right(value: float, threshold: float, missing_right: bool) -> bool:
    return (value >= threshold) | (missing_right & (value != value))


@task
def route_rows(lists: Lists, item: int, worker: int) -> None:
    """Carry out a split of the batch. When there is none the tree is whole: the items are then its nodes."""
    state = lists.buffers
    growth = lists.buffers.growth
    node = growth.splits[item] if growth.n_splits else item
    work = growth.work[node]
    record = growth.nodes[node]
    values = growth.thresholds
    if record.left == LEAF or growth.work[record.left].has_span:
        return
    column = lists.columns[work.split.position]
    entries = entries_of(lists, node, lists.tile_of[work.split.position])[0]
    entries = entries[count_below(entries, column.cell) : count_below(entries, column.cell + column.n_values + 1)]
    low, high = _neighbours(state, work, column, entries)
    threshold = record.threshold = _threshold(values, column, low, high)
    if lists.default_direction != LEARN:
        record.missing_left = lists.default_direction == LEFT
    elif work.split.missing_left == NONE and lists.absent_is_zero and not column.has_missing:
        record.missing_left = threshold > 0
    start = growth.spans[0, node, 0]
    stop = growth.spans[0, node, 1]
    missing_right = not record.missing_left
    source = state.rows[work.depth & 1, start:stop]
    target = state.rows[1 - (work.depth & 1), start:stop]
    goes_right = lists.goes_right[worker]
    usual = _goes_right(values[column.cell + column.common], threshold, missing_right)
    for i in range(len(source)):
        goes_right[source[i]] = usual
    for i in range(len(entries)):
        value = values[unsigned(entries[i] >> 32)]
        goes_right[unsigned(entries[i] & LOW_HALF)] = _goes_right(value, threshold, missing_right)
    spans = growth.spans[0, record.left :]
    lists.line_of[node] = worker
    middle = stop - send_rows(goes_right, (1, 1, state.sets[worker]), False, source, target)
    spans[0, 0], spans[0, 1], spans[1, 0], spans[1, 1] = start, middle, middle, stop


@task
def add_leaves(lists: Lists, item: int, worker: int) -> None:
    """Add to each grown leaf's rows its value, or that of the ancestor that pruning left in its place."""
    state = lists.buffers
    growth = lists.buffers.growth
    for leaf in lists.leaves:
        node = leaf
        while node and growth.nodes[growth.work[node].parent].left == LEAF:
            node = growth.work[node].parent
        add_leaf(state, leaf, growth.spans, growth.values[node, 0])
