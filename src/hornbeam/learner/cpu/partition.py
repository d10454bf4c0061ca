"""Sends a shard's rows to their children, and at last adds the leaves to their margins."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.layout import SPARSE, WIDE
from hornbeam.data.partition import SplitRule, categorical_rule, goes_right, partition_many_rows
from hornbeam.learner.cpu.workspace import FeatureRecord, RowNumbers, Workspace
from hornbeam.model.tree import LEAF
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import signed, unsigned
from hornbeam.runtime.jit.subroutines import subroutine


@helper
def _rule_of(workspace: Workspace, node: int, words: NDArray[np.uint32]) -> SplitRule:
    """A missing value's code is the one after the bins."""
    record = workspace.growth.nodes[node]
    split = workspace.growth.stats[node].split
    n_bins = signed(workspace.features[split.position].n_bins)
    missing_right = signed(not record.missing_left)
    if record.categorical:
        return categorical_rule(
            workspace.growth.sets[record.set_start :][: record.set_words], n_bins, not record.missing_left, words
        )
    return split.bin + 1, n_bins - split.bin - 1 + missing_right, words


@helper
def _follow(
    workspace: Workspace,
    column: NDArray[Any],
    rule: SplitRule,
    is_set: bool,
    node: int,
    shard: int,
    thread: int,
    last: bool,
) -> None:
    growth = workspace.growth
    side = growth.stats[node].depth & 1
    left = growth.nodes[node].left
    in_order = node == 0 and workspace.spans_per_shard == 1
    for spans in growth.spans[shard * workspace.spans_per_shard :][: workspace.spans_per_shard]:
        start = spans[node, 0]
        stop = spans[node, 1]
        rows = workspace.rows[side, start:stop]
        if last:
            margin = workspace.margins[workspace.output]
            pair = growth.values[left:]
            for i in range(len(rows)):
                row = rows[unsigned(i)]
                margin[row] += pair[unsigned(goes_right(signed(column[row]), rule, is_set)), 0]
        else:
            target = workspace.rows[1 - side, start:stop]
            middle = stop - partition_many_rows(column, rule, is_set, rows, target, workspace.codes[thread], in_order)
            spans[left, 0], spans[left, 1], spans[left + 1, 0], spans[left + 1, 1] = start, middle, middle, stop


@subroutine
def _follow_range(
    workspace: Workspace, column: Any, rule: SplitRule, node: int, shard: int, thread: int, last: bool
) -> None:
    _follow(workspace, column, rule, False, node, shard, thread, last)


@subroutine
def _follow_set(
    workspace: Workspace, column: Any, rule: SplitRule, node: int, shard: int, thread: int, last: bool
) -> None:
    _follow(workspace, column, rule, True, node, shard, thread, last)


@helper
def _first_entry_from(rows: RowNumbers, low: int, high: int, row: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@subroutine
def _follow_sparse(
    workspace: Workspace, feature: FeatureRecord, rule: SplitRule, node: int, shard: int, thread: int, last: bool
) -> None:
    """Flag the shard's rows that part from the absent entries, follow the flags, and clear them again."""
    rows = workspace.column_rows
    cells = workspace.column_cells
    flags = workspace.flags
    low = workspace.column_starts[feature.column]
    high = workspace.column_starts[feature.column + 1]
    low = _first_entry_from(rows, low, high, workspace.shard_starts[shard])
    high = _first_entry_from(rows, low, high, workspace.shard_starts[shard + 1])
    usual = goes_right(signed(feature.absent_code), rule, feature.categorical)
    for entry in range(low, high):
        flags[rows[entry]] = goes_right(signed(cells[entry] - feature.raw), rule, feature.categorical) != usual
    _follow_range(workspace, flags, (1 - usual, 1, rule[2]), node, shard, thread, last)
    for entry in range(low, high):
        flags[rows[entry]] = 0


@helper
def follow_split(workspace: Workspace, node: int, shard: int, thread: int, last: bool) -> None:
    """Partition a node's rows; or, if it is the ``last`` on their way, add its children's values."""
    feature = workspace.features[workspace.growth.stats[node].split.position]
    rule = _rule_of(workspace, node, workspace.sets[thread])
    if feature.storage == SPARSE:
        _follow_sparse(workspace, feature, rule, node, shard, thread, last)
    elif feature.storage == WIDE and feature.categorical:
        _follow_set(workspace, workspace.wide_columns[feature.column], rule, node, shard, thread, last)
    elif feature.storage == WIDE:
        _follow_range(workspace, workspace.wide_columns[feature.column], rule, node, shard, thread, last)
    elif feature.categorical:
        _follow_set(workspace, workspace.narrow_columns[feature.column], rule, node, shard, thread, last)
    else:
        _follow_range(workspace, workspace.narrow_columns[feature.column], rule, node, shard, thread, last)


@helper
def add_leaf(workspace: Workspace, node: int, spans: NDArray[np.int64], value: np.float32) -> None:
    """Add a value to the margins of the rows that some lines of spans have in a node."""
    margin = workspace.margins[workspace.output]
    side = workspace.growth.stats[node].depth & 1
    for line in range(len(spans)):
        rows = workspace.rows[side, spans[line, node, 0] : spans[line, node, 1]]
        for i in range(len(rows)):
            margin[rows[unsigned(i)]] += value


@task
def partition_shard(workspace: Workspace, shard: int, thread: int) -> None:
    """Partition the batch of splits. When there is none the tree is whole: add it to the margins."""
    growth = workspace.growth
    finished = growth.n_splits == 0
    spans = growth.spans[shard * workspace.spans_per_shard :][: workspace.spans_per_shard]
    for scan in range(growth.n_nodes if finished else growth.n_splits):
        node = scan if finished else growth.splits[scan]
        stats = growth.stats[node]
        left = growth.nodes[node].left
        if stats.has_span and left == LEAF:
            add_leaf(workspace, node, spans, growth.values[node, 0])
        elif stats.has_span and not growth.stats[left].has_span:
            follow_split(workspace, node, shard, thread, finished)
