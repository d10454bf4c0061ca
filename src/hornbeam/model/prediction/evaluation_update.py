"""Adds a round's few trees to an evaluation set's margins, by partitioning its rows at each node, as training does.

For so few trees, masks would not repay their plan, and a traversal takes several times as long. The table
is copied once as integer *keys*, so that a split is a range or a set of them, like a split on bins. A level's
key is its position, and a number's is its rank among all float32 numbers. A missing value has the last key.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.partition import GATHER_ROWS, SplitRule, categorical_rule, partition_many_rows
from hornbeam.data.reader import TableReader, read_block
from hornbeam.data.table import Table
from hornbeam.model.tree import LEAF, NODE, Tree, join_nodes
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import reinterpret, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.sorting import float32_key

_BLOCK_ROWS = 8192  # enough that a deep node still has a few dozen
_LEAST_BLOCK_ROWS = 512  # fewer do not repay another thread
_PADDING = 32
_MISSING = 0xFFFFFFFF


class PartitionPredictor(Struct):
    """Holds a table's keys. The trees must split a categorical feature by sets, and any other by float32 thresholds."""

    reader = Ref(TableReader)
    n_levels = Array(np.int64)  # by feature, with one for all that the model does not know; -1 for numbers
    block_rows = Int()
    keys = Array(np.uint32, 3)  # (blocks, features, rows)
    floats = Array(np.float32, 3)  # the same memory, which values are read into before they become keys
    margins = Array(np.float32, 2)  # (outputs, rows)

    # The trees that are being added, end to end.
    trees = Array(np.int64, 2)  # (trees, 3): its first node, its first word of sets, and its output
    nodes = Array(NODE)
    values = Array(np.float32, 2)  # (nodes, outputs of a tree)
    sets = Array(np.uint32)

    # Scratch. The first axis is the worker.
    rows = Array(np.uint32, 3)  # (workers, 2, rows): a node's rows lie in buffer (depth % 2)
    stack = Array(np.int64, 3)  # (workers, rows, 4): the nodes yet to visit, as (node id, depth, start, stop)
    codes = Array(np.uint32, 2)  # for ``partition_many_rows``
    words = Array(np.uint32, 2)  # the bitset of the current split

    def __init__(self, table: Table, margins: NDArray[np.float32], threads: Team) -> None:
        schema = table.schema
        n_rows = table.n_rows
        self.n_workers = threads.size
        n_blocks = min(threads.size * -(-n_rows // (threads.size * _BLOCK_ROWS)), -(-n_rows // _LEAST_BLOCK_ROWS))
        block_rows = -(-n_rows // n_blocks)
        n_levels = np.full(schema.n_features, -1)
        n_levels[list(schema.categories)] = [len(levels.labels) + 1 for levels in schema.categories.values()]
        keys = np.empty((-(-n_rows // block_rows), schema.n_features, block_rows + _PADDING), np.uint32)
        super().__init__(
            reader=TableReader(table, np.arange(schema.n_features)),
            n_levels=n_levels,
            block_rows=block_rows,
            keys=keys,
            floats=keys.view(np.float32),
            margins=margins,
            rows=np.empty((threads.size, 2, block_rows + _PADDING), np.uint32),
            stack=np.empty((threads.size, block_rows + _PADDING, 4), np.int64),
            codes=np.empty((threads.size, 2 * GATHER_ROWS), np.uint32),
            words=np.empty((threads.size, n_levels.max(initial=0) // 32 + 2 * _PADDING), np.uint32),
        )
        threads.run(_read_keys, self, len(keys))

    def add(self, trees: list[Tree], threads: Team) -> None:
        starts = []
        n_nodes = 0
        n_words = 0
        for tree in trees:
            starts.append((n_nodes, n_words, tree.output))
            n_nodes += len(tree.nodes)
            n_words += len(tree.sets)
        self.trees = np.array(starts)
        self.nodes = join_nodes(trees)
        self.values = np.concatenate([tree.weighted_values for tree in trees])
        if n_words:
            self.sets = np.concatenate([tree.sets for tree in trees])
        threads.run(_add_trees, self, len(self.keys))


@helper
def _number_key(value: np.float32) -> int:
    return float32_key(value + np.float32(0)) + 2**31 if value == value else _MISSING  # -0.0 is 0.0


@helper
def _block_of(state: PartitionPredictor, block: int) -> tuple[int, int]:
    start = block * state.block_rows
    return start, min(state.block_rows, state.reader.n_rows - start)


@task
def _read_keys(state: PartitionPredictor, block: int, worker: int) -> None:
    """Write ``keys[block]``."""
    start, count = _block_of(state, block)
    read_block(state.reader, start, count, state.floats[block])
    for feature in range(len(state.n_levels)):
        keys = state.keys[block, feature]
        n_levels = state.n_levels[feature]
        for i in range(count):
            value = reinterpret(keys[i], np.float32)
            if n_levels < 0:
                keys[i] = _number_key(value)
            else:
                keys[i] = np.int32(min(value, np.float32(n_levels - 1)) if value == value else np.float32(n_levels))


@subroutine
def _partition_categorical(
    keys: NDArray[np.uint32], rule: SplitRule, source: Any, target: Any, codes: Any, in_order: bool
) -> int:
    return partition_many_rows(keys, rule, True, source, target, codes, in_order)


@helper
def _partition_node(
    state: PartitionPredictor, node: Any, first_word: int, block: int, worker: int, depth: int, start: int, stop: int
) -> int:
    """Partition a node's rows into the other buffer, and count those that go right."""
    keys = state.keys[block, node.feature]
    words = state.words[worker]
    codes = state.codes[worker]
    source = state.rows[worker, depth & 1, start:stop]
    target = state.rows[worker, 1 - (depth & 1), start:stop]
    if node.categorical:
        levels = state.sets[first_word + node.set_start :][: node.set_words]
        rule = categorical_rule(levels, state.n_levels[node.feature], not node.missing_left, words)
        return _partition_categorical(keys, rule, source, target, codes, depth == 0)
    first = _number_key(np.float32(node.threshold))
    rule = first, _MISSING - first + (not node.missing_left), words
    return partition_many_rows(keys, rule, False, source, target, codes, depth == 0)


@helper
def _push(stack: NDArray[np.int64], n_stacked: int, node: int, depth: int, start: int, stop: int) -> int:
    """Returns the new height. A node without rows is left off, so the stack is never higher than the rows."""
    entry = stack[n_stacked]
    entry[0] = node
    entry[1] = depth
    entry[2] = start
    entry[3] = stop
    return n_stacked + (start < stop)


@task
def _add_trees(state: PartitionPredictor, block: int, worker: int) -> None:
    """Add each tree's leaves to the margins of one block's rows."""
    first_row, count = _block_of(state, block)
    buffers = state.rows[worker]
    stack = state.stack[worker]
    for root, first_word, output in state.trees:
        for row in range(count):
            buffers[0, row] = row
        n_stacked = _push(stack, 0, 0, 0, 0, count)
        while n_stacked:
            n_stacked -= 1
            node_id, depth, start, stop = stack[n_stacked]
            node = state.nodes[root + node_id]
            if node.left != LEAF:
                middle = stop - _partition_node(state, node, first_word, block, worker, depth, start, stop)
                n_stacked = _push(stack, n_stacked, node.right, depth + 1, middle, stop)
                n_stacked = _push(stack, n_stacked, node.left, depth + 1, start, middle)
                continue
            rows = buffers[depth & 1, start:stop]
            for k in range(state.values.shape[1]):
                sums = state.margins[output + k, first_row:]
                value = state.values[root + node_id, k]
                for i in range(len(rows)):
                    sums[rows[unsigned(i)]] += value
