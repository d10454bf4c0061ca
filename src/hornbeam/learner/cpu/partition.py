"""The PARTITION step: send a shard's rows to their nodes' children, or add the finished tree to their margins.

The rows of a split whose children are both leaves are never partitioned. When the tree is finished, each such row is
tested and given its leaf's value in one pass.

Partitioning moves only row numbers. It reads a node's from ``workspace.rows[parity]``, where ``parity`` is that of its
depth, and writes the children's to the same range of ``workspace.rows[1 - parity]``.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.layout import SPARSE, WIDE
from hornbeam.data.partition import SplitRule, categorical_rule, goes_right, partition_many_rows
from hornbeam.learner.cpu.sparse import clear_flags, set_flags
from hornbeam.learner.cpu.workspace import FeatureRecord, Workspace
from hornbeam.model.tree import LEAF
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import load_at, signed, unsigned
from hornbeam.runtime.jit.subroutines import subroutine


@task
def partition_shard(workspace: Workspace, shard: int, thread: int) -> None:
    """Partition the shard's rows in each of ``growth.splits``. If there are none, add the tree to their margins."""
    growth = workspace.growth
    finished = growth.n_splits == 0
    spans = growth.spans[shard * workspace.spans_per_shard :][: workspace.spans_per_shard]
    for i in range(growth.n_nodes if finished else growth.n_splits):
        node = i if finished else growth.splits[i]
        stats = growth.stats[node]
        left = growth.nodes[node].left
        if stats.has_span and left == LEAF:  # only in a finished tree, since a batch holds no leaves
            add_to_margins(workspace, node, spans, growth.values[node, 0])
        elif stats.has_span and not growth.stats[left].has_span:  # a split whose rows have not been partitioned
            apply_split(workspace, node, shard, thread, finished)


@helper
def apply_split(workspace: Workspace, node: int, shard: int, thread: int, to_margins: bool) -> None:
    """Apply a node's split to the rows that a shard has in it.

    This writes the children's ``workspace.rows`` and ``growth.spans``. With ``to_margins``, both children are leaves,
    and it instead adds each row's leaf value to ``workspace.margins``.
    """
    feature = workspace.features[workspace.growth.stats[node].split.position]
    rule = _rule_of(workspace, node, workspace.sets[thread])
    if feature.storage == SPARSE:
        _apply_sparse(workspace, feature, rule, node, shard, thread, to_margins)
    elif feature.storage == WIDE and feature.categorical:
        _apply_categorical(workspace, workspace.wide_columns[feature.column], rule, node, shard, thread, to_margins)
    elif feature.storage == WIDE:
        _apply_numeric(workspace, workspace.wide_columns[feature.column], rule, node, shard, thread, to_margins)
    elif feature.categorical:
        _apply_categorical(workspace, workspace.narrow_columns[feature.column], rule, node, shard, thread, to_margins)
    else:
        _apply_numeric(workspace, workspace.narrow_columns[feature.column], rule, node, shard, thread, to_margins)


@helper
def _rule_of(workspace: Workspace, node: int, words: NDArray[np.uint32]) -> SplitRule:
    """Which codes go right at a node. A missing value's code is the one after the bins. ``words`` is scratch space."""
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
def _apply_to_column(
    workspace: Workspace,
    column: NDArray[Any],
    rule: SplitRule,
    is_categorical: bool,
    node: int,
    shard: int,
    thread: int,
    to_margins: bool,
) -> None:
    """As ``apply_split``, given the feature's (rows,) codes."""
    growth = workspace.growth
    parity = growth.stats[node].depth & 1
    left = growth.nodes[node].left
    in_order = node == 0 and workspace.spans_per_shard == 1  # the root's row numbers are then consecutive
    for spans in growth.spans[shard * workspace.spans_per_shard :][: workspace.spans_per_shard]:
        start = spans[node, 0]
        stop = spans[node, 1]
        rows = workspace.rows[parity, start:stop]
        if to_margins:
            margins = workspace.margins[workspace.output]
            # The right child's value follows the left's. With an index into ``values``, LLVM would branch on the side.
            leaf_values = signed(growth.values[left].ctypes.data)
            for i in range(len(rows)):
                row = rows[unsigned(i)]
                side = goes_right(signed(column[row]), rule, is_categorical)
                margins[row] += load_at(leaf_values, 4 * side, np.float32)
        else:
            target = workspace.rows[1 - parity, start:stop]
            middle = stop - partition_many_rows(
                column, rule, is_categorical, rows, target, workspace.gathered_codes[thread], in_order
            )
            spans[left, 0], spans[left, 1] = start, middle
            spans[left + 1, 0], spans[left + 1, 1] = middle, stop


@subroutine
def _apply_numeric(
    workspace: Workspace, column: NDArray[Any], rule: SplitRule, node: int, shard: int, thread: int, to_margins: bool
) -> None:
    _apply_to_column(workspace, column, rule, False, node, shard, thread, to_margins)


@subroutine
def _apply_categorical(
    workspace: Workspace, column: NDArray[Any], rule: SplitRule, node: int, shard: int, thread: int, to_margins: bool
) -> None:
    _apply_to_column(workspace, column, rule, True, node, shard, thread, to_margins)


@subroutine
def _apply_sparse(
    workspace: Workspace, feature: FeatureRecord, rule: SplitRule, node: int, shard: int, thread: int, to_margins: bool
) -> None:
    """A sparse feature has no column of codes, so ``workspace.flags`` stands in for one."""
    flag_rule = set_flags(workspace, feature, rule, shard)
    _apply_numeric(workspace, workspace.flags, flag_rule, node, shard, thread, to_margins)
    clear_flags(workspace, feature, shard)


@helper
def add_to_margins(workspace: Workspace, node: int, spans: NDArray[np.int64], value: np.float32) -> None:
    """Add a value to ``workspace.margins`` of a node's rows. ``spans`` is (shards, nodes, 2)."""
    margins = workspace.margins[workspace.output]
    parity = workspace.growth.stats[node].depth & 1
    for shard in range(len(spans)):
        rows = workspace.rows[parity, spans[shard, node, 0] : spans[shard, node, 1]]
        for i in range(len(rows)):
            margins[rows[unsigned(i)]] += value
