"""Adds a round's few trees to the margins of a table that is kept, by dealing its rows from node to node.

Masks would not repay their plan, and a walk takes several times as long. Values are kept as integer
*keys*, so that a split is a range or a set of them, as in training. A level's key is its position,
and a number's is its place among all float32 numbers. A missing value has the key after all others.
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
_LEAST_ROWS = 512  # fewer do not repay another thread
_PADDING = 32
_MISSING = 0xFFFFFFFF


class Sieve(Struct):
    """Its trees must split a categorical feature by sets, and any other by float32 thresholds."""

    reader = Ref(TableReader)
    n_levels = Array(np.int64)  # by feature, with one for all that the model does not know; -1 for numbers
    block_rows = Int()
    keys = Array(np.uint32, 3)  # (blocks, features, rows)
    floats = Array(np.float32, 3)  # the same memory
    margins = Array(np.float32, 2)

    trees = Array(np.int64, 2)  # of each: its first node, its first word of sets, and its output
    nodes = Array(NODE)
    values = Array(np.float32, 2)
    sets = Array(np.uint32)

    rows = Array(np.uint32, 3)  # from here on, one part per worker; a node's lie in line (depth % 2)
    waiting = Array(np.int64, 3)  # a stack of (node, depth, start, stop)
    codes = Array(np.uint32, 2)
    words = Array(np.uint32, 2)

    def __init__(self, table: Table, margins: NDArray[np.float32], threads: Team) -> None:
        schema = table.schema
        n_rows = table.n_rows
        self.n_workers = threads.size
        n_blocks = min(threads.size * -(-n_rows // (threads.size * _BLOCK_ROWS)), -(-n_rows // _LEAST_ROWS))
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
            waiting=np.empty((threads.size, block_rows + _PADDING, 4), np.int64),
            codes=np.empty((threads.size, 2 * GATHER_ROWS), np.uint32),
            words=np.empty((threads.size, n_levels.max(initial=0) // 32 + 2 * _PADDING), np.uint32),
        )
        threads.run(_read_keys, self, len(keys))

    def add(self, trees: list[Tree], threads: Team) -> None:
        places = []
        n_nodes = 0
        n_words = 0
        for tree in trees:
            places.append((n_nodes, n_words, tree.output))
            n_nodes = n_nodes + len(tree.nodes)
            n_words = n_words + len(tree.sets)
        self.trees = np.array(places)
        self.nodes = join_nodes(trees)
        self.values = np.concatenate([tree.weighted_values for tree in trees])
        if n_words:
            self.sets = np.concatenate([tree.sets for tree in trees])
        threads.run(_sift_block, self, len(self.keys))


@helper
def _number_key(value: np.float32) -> int:
    return float32_key(value + np.float32(0)) + 2**31 if value == value else _MISSING  # -0.0 is 0.0


@helper
def _block_of(sieve: Sieve, block: int) -> tuple[int, int]:
    start = block * sieve.block_rows
    return start, min(sieve.block_rows, sieve.reader.n_rows - start)


@task
def _read_keys(sieve: Sieve, block: int, worker: int) -> None:
    start, count = _block_of(sieve, block)
    read_block(sieve.reader, start, count, sieve.floats[block])
    for feature in range(len(sieve.n_levels)):
        keys = sieve.keys[block, feature]
        n_levels = sieve.n_levels[feature]
        for i in range(count):
            value = reinterpret(keys[i], np.float32)
            if n_levels < 0:
                keys[i] = _number_key(value)
            else:
                keys[i] = np.int32(min(value, np.float32(n_levels - 1)) if value == value else np.float32(n_levels))


@subroutine
def _send_by_set(
    keys: NDArray[np.uint32], rule: SplitRule, source: Any, target: Any, codes: Any, in_order: bool
) -> int:
    return partition_many_rows(keys, rule, True, source, target, codes, in_order)


@helper
def _send(sieve: Sieve, node: Any, first_word: int, block: int, worker: int, depth: int, start: int, stop: int) -> int:
    """Deal a node's rows to the other line, and count those that go right."""
    keys = sieve.keys[block, node.feature]
    words = sieve.words[worker]
    codes = sieve.codes[worker]
    source = sieve.rows[worker, depth & 1, start:stop]
    target = sieve.rows[worker, 1 - (depth & 1), start:stop]
    if node.categorical:
        levels = sieve.sets[first_word + node.set_start :][: node.set_words]
        rule = categorical_rule(levels, sieve.n_levels[node.feature], not node.missing_left, words)
        return _send_by_set(keys, rule, source, target, codes, depth == 0)
    first = _number_key(np.float32(node.threshold))
    rule = first, _MISSING - first + (not node.missing_left), words
    return partition_many_rows(keys, rule, False, source, target, codes, depth == 0)


@helper
def _push(waiting: NDArray[np.int64], n_waiting: int, node: int, depth: int, start: int, stop: int) -> int:
    """Only a node that has rows waits, so no more wait than there are rows."""
    entry = waiting[n_waiting]
    entry[0], entry[1], entry[2], entry[3] = node, depth, start, stop
    return n_waiting + (start < stop)


@task
def _sift_block(sieve: Sieve, block: int, worker: int) -> None:
    (first_row, count) = _block_of(sieve, block)
    lines = sieve.rows[worker]
    waiting = sieve.waiting[worker]
    for root, first_word, output in sieve.trees:
        for row in range(count):
            lines[0, row] = row
        n_waiting = _push(waiting, 0, 0, 0, 0, count)
        while n_waiting:
            n_waiting -= 1
            number, depth, start, stop = waiting[n_waiting]
            node = sieve.nodes[root + number]
            if node.left != LEAF:
                middle = stop - _send(sieve, node, first_word, block, worker, depth, start, stop)
                n_waiting = _push(waiting, n_waiting, node.right, depth + 1, middle, stop)
                n_waiting = _push(waiting, n_waiting, node.left, depth + 1, start, middle)
                continue
            rows = lines[depth & 1, start:stop]
            for k in range(sieve.values.shape[1]):
                sums = sieve.margins[output + k, first_row:]
                value = sieve.values[root + number, k]
                for i in range(len(rows)):
                    sums[rows[unsigned(i)]] += value
