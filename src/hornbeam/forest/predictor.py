"""Margins and leaf numbers, for tables that conform to the model's schema.

A block of rows walks one tree at a time, level by level. The rows do not depend on each other, so
the processor overlaps their steps. Margins are (outputs, rows) throughout.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import Reader, read_source, stored_value
from hornbeam.data.table import Table
from hornbeam.forest.forest import Forest
from hornbeam.forest.layout import Layout
from hornbeam.forest.tree import Tree
from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import helper, task
from hornbeam.runtime.struct import Array, Int, Ref, Struct
from hornbeam.runtime.team import Team, team

_BLOCK_ROWS = 128
_BLOCK_CELLS = 1 << 19  # fewer rows at once where the trees use thousands of features
_LINE_PADDING = 16  # keeps a block's lines from all falling into the same few cache sets

_layouts: WeakKeyDictionary[Forest, tuple[list[Tree], frozenset[int], Layout]] = WeakKeyDictionary()


def predict_margins(
    forest: Forest,
    table: Table,
    rounds: range | None = None,
    base_margin: NDArray[Any] | None = None,
    nthread: int | None = None,
) -> NDArray[np.floating[Any]]:
    """(outputs, rows) margins of some rounds, or of all: float32, unless the offset is added.

    A ``base_margin`` of that shape takes the place of both the intercept and the offset.
    """
    margins = np.empty((forest.n_outputs, table.n_rows), np.float32)
    margins[:] = forest.intercept[:, None] if base_margin is None else base_margin
    layout = _layout_of(forest, rounds)
    with team(nthread) as threads:
        _Walk(margins=margins).run(layout, Reader(table, layout.features, layout.ranks), threads)
    return margins if forest.offset is None or base_margin is not None else margins + forest.offset[:, None]


def predict_leaves(
    forest: Forest, table: Table, rounds: range | None = None, nthread: int | None = None
) -> NDArray[np.int32]:
    """(rows, trees): the number of the leaf that each row reaches."""
    layout = _layout_of(forest, rounds)
    leaves = np.empty((table.n_rows, len(layout.trees)), np.int32)
    with team(nthread) as threads:
        _Walk(leaves=leaves).run(layout, Reader(table, layout.features, layout.ranks), threads)
    return leaves


class RunningMargins:
    """A table's margins while a forest grows. What does not depend on the trees is prepared once.

    ``margins`` is a contiguous (outputs, rows) float32 array, which ``add`` changes in place.
    """

    def __init__(self, table: Table, margins: NDArray[np.float32]) -> None:
        if margins.ndim != 2 or margins.shape[1] != table.n_rows:
            raise ValueError(f"margins must have the shape (outputs, {table.n_rows}), not {margins.shape}")
        self.margins, self._table = margins, table
        self._walk = _Walk(margins=margins)
        self._reader = Reader(table, np.arange(table.schema.n_features))
        self._sources = self._reader.sources
        if table.sparse is not None:
            self._in_matrix = self._reader.line_of >= 0
            self._reader.line_of[:] = -1

    def add(self, trees: list[Tree], precise: frozenset[int], threads: Team) -> None:
        """Add each tree's leaves, in order. ``precise`` is the forest's."""
        layout, reader = Layout(trees, precise), self._reader
        if layout.ranks:
            self._walk.run(layout, Reader(self._table, layout.features, layout.ranks), threads)
            return
        reader.sources = self._sources.take(layout.features)
        if self._table.sparse is None:
            self._walk.run(layout, reader, threads)
            return
        lines = np.flatnonzero(self._in_matrix[layout.features])
        reader.line_of[layout.features[lines]] = lines
        try:
            self._walk.run(layout, reader, threads)
        finally:
            reader.line_of[layout.features] = -1


def _layout_of(forest: Forest, rounds: range | None) -> Layout:
    """The layout last used is kept for as long as the same trees are asked for."""
    trees, kept = forest.trees_of(rounds), _layouts.get(forest)
    if kept is None or kept[0] != trees or kept[1] != forest.precise:
        kept = _layouts[forest] = trees, forest.precise, Layout(trees, forest.precise)
    return kept[2]


class _Walk(Struct):
    """One pass over a table, which fills ``leaves`` if that is set and else adds to ``margins``."""

    layout = Ref(Layout)
    reader = Ref(Reader)
    margins = Array(np.float32, 2)
    leaves = Array(np.int32, 2)
    block_rows = Int()
    own_lines = Array(np.intp)  # the lines that do not come from a sparse matrix
    blocks = Array(np.float32, 3)  # (workers, lines, rows)
    places = Array(np.uint32, 2)  # (workers, rows): the step that each row has reached

    def run(self, layout: Layout, reader: Reader, threads: Team) -> None:
        if not reader.n_rows or not len(layout.trees):
            return
        n_lines = max(len(layout.features), 1)
        rows = min(reader.n_rows, _BLOCK_ROWS, max(_BLOCK_CELLS // n_lines, _LINE_PADDING))
        n_blocks = -(-reader.n_rows // rows)
        n_workers = threads.size if n_blocks > 1 else 1
        self.layout, self.reader, self.block_rows = layout, reader, rows
        self.own_lines = np.flatnonzero(reader.sources["address"])
        padded = rows + _LINE_PADDING if rows > _LINE_PADDING else rows
        self.blocks = np.full((n_workers, n_lines, padded), reader.absent, np.float32)
        self.places = np.empty((n_workers, 4 * _BLOCK_ROWS), np.uint32)  # workers' rows lie well apart
        threads.run(_walk_block, self, n_blocks)


@helper
def _scatter(reader: Reader, start: int, count: int, block: NDArray[np.float32], erase: bool) -> None:
    """Write a sparse matrix's entries to a block, or take them out again.

    The rest of the block is never touched, so the cost follows the stored entries.
    """
    line_of, indptr, indices, absent = reader.line_of, reader.indptr, reader.indices, np.float32(reader.absent)
    for i in range(count if len(line_of) else 0):
        for entry in range(indptr[start + i], indptr[start + i + 1]):
            line = line_of[unsigned(indices[unsigned(entry)])]
            if line >= 0:
                block[unsigned(line), unsigned(i)] = absent if erase else stored_value(reader, entry)


@helper
def _descend(layout: Layout, block: NDArray[np.float32], places: NDArray[np.uint32], has_sets: bool) -> bool:
    """Move every row down one level, and return whether any was not yet at its leaf."""
    steps, level_tests, words, moved = layout.steps, layout.level_tests, layout.words, np.uint32(0)
    for i in range(len(places)):
        place = places[unsigned(i)]
        step = steps[place]
        value = block[step.line, unsigned(i)]
        second = np.uint32(value * step.sign >= step.threshold)
        if has_sets:
            test = level_tests[place]
            capped = value if value < test.end else test.end  # noqa: FURB136 (NaN must give the end)
            level = unsigned(np.int32(capped if capped > np.float32(0) else np.float32(0)))  # noqa: FURB136
            word = words[test.start + (level >> unsigned(5))]
            bit = np.uint32(word >> (level & unsigned(31))) & np.uint32(level < np.uint32(test.end))
            second = np.uint32(second & np.uint32(bit == test.wanted))
        places[unsigned(i)] = step.first + second
        moved = np.uint32(moved | (step.first ^ place))
    return bool(moved)


@helper
def _find_leaves(layout: Layout, tree: Any, block: NDArray[np.float32], places: NDArray[np.uint32]) -> None:
    root, has_sets = tree.root, tree.has_sets
    for i in range(len(places)):
        places[unsigned(i)] = root
    for _ in range(tree.depth):  # the constant gives trees without sets a loop of their own
        if not (_descend(layout, block, places, True) if has_sets else _descend(layout, block, places, False)):
            break


@task
def _walk_block(walk: _Walk, item: int, worker: int) -> None:
    layout, reader, margins, leaves = walk.layout, walk.reader, walk.margins, walk.leaves
    start = item * walk.block_rows
    count = min(walk.block_rows, reader.n_rows - start)
    block, places, numbers = walk.blocks[worker], walk.places[worker, :count], layout.numbers
    for line in walk.own_lines:
        read_source(reader.sources[line], start, count, block[line])
    _scatter(reader, start, count, block, False)
    for position in range(len(layout.trees)):
        tree = layout.trees[position]
        _find_leaves(layout, tree, block, places)
        if len(leaves):
            for i in range(count):
                leaves[start + i, position] = numbers[places[i]]
            continue
        for k in range(tree.width):
            values, width = layout.values[tree.first_value + k :], unsigned(tree.width)
            sums = margins[tree.output + k, start:]
            for i in range(count):
                sums[unsigned(i)] += values[numbers[places[unsigned(i)]] * width]
    _scatter(reader, start, count, block, True)
