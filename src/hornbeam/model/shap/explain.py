"""Contributions and interactions for a table that conforms to the model's schema.

The last feature is the bias: the margin expected when nothing is known about a row.
Values are float32, unless the forest's offset is added to the bias.
"""

import math
import os
from collections.abc import Callable
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import TableReader, read_block
from hornbeam.data.table import Table
from hornbeam.model.forest import Forest
from hornbeam.model.prediction.ranks import check_precision
from hornbeam.model.shap.approximate import approximate_method
from hornbeam.model.shap.block import Block, block_at
from hornbeam.model.shap.exact import PathBlock, exact_method
from hornbeam.model.shap.layout import ShapLayout, layout_of
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_task, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.team import Team, team

Kind = Literal["contributions", "approximate", "interactions"]

_NARROW, _WIDE = 16, 64  # rows in a block
_EXACT_METHODS = {width: exact_method(width) for width in (_NARROW, _WIDE)}
_APPROXIMATE_METHODS = {width: approximate_method(width) for width in (_NARROW, _WIDE)}
_WIDE_LINES = 1 << 16  # a wide block has at most this many lines of scratch, which is 16 MiB
_TILE = 96


def fill_values(layout: ShapLayout, table: Table, kind: Kind, result: NDArray[Any], nthread: int | None) -> None:
    """Write all of ``result`` but the bias, on the CPU."""
    with team(nthread) as threads:
        reader = TableReader(table, layout.features, layout.ranks)
        interactions = kind == "interactions"
        if table.n_rows <= _NARROW * threads.size and not interactions:
            _fill_few(layout, reader, kind, result, threads)
            return
        n_lines = 3 * (len(layout.features) + layout.depth * layout.most_points)
        n_lines += len(layout.pairs[0]) if interactions else 0
        width = _WIDE if table.n_rows > _NARROW * threads.size and n_lines <= _WIDE_LINES else _NARROW
        n_workers = threads.size if table.n_rows > width or result.shape[1] > 1 else 1
        _Job(layout, kind, width, n_workers).run(reader, result, threads)


def _fill_few(layout: ShapLayout, reader: TableReader, kind: Kind, result: NDArray[Any], threads: Team) -> None:
    """Setting up would cost more than a few rows do, so jobs are kept.

    Where one thread would have all the work, the runs are shared out, and then added in their order.
    """
    by_run = kind == "contributions" and result.shape[1] == 1 and reader.n_rows <= _NARROW
    by_run = by_run and threads.size > 1 and len(layout.run_starts) > 2
    idle = _idle_jobs.setdefault(layout, {}).setdefault((kind, threads.size, by_run), [])
    try:
        job = idle.pop()
    except IndexError:
        job = _Job(layout, kind, _NARROW, threads.size, by_run)
    if by_run:
        runs = np.empty((reader.n_rows, len(layout.run_starts) - 1, len(layout.features)), np.float32)
        job.run(reader, runs, threads)
        result[:, 0, layout.features] = np.add.accumulate(runs, axis=1)[:, -1]
    else:
        job.run(reader, result, threads)
    idle.append(job)


def explain(
    forest: Forest,
    table: Table,
    kind: Kind = "contributions",
    rounds: range | None = None,
    base_margin: NDArray[Any] | None = None,
    nthread: int | None = None,
    fill: Callable[..., None] = fill_values,
) -> NDArray[np.floating[Any]]:
    """(rows, outputs, features + 1) values, with that last axis twice for interactions.

    An (outputs, rows) ``base_margin`` takes the place of the intercept, but not of the offset.
    """
    n_axes = 2 if kind == "interactions" else 1
    shape = (table.n_rows, forest.n_outputs, *[table.schema.n_features + 1] * n_axes)
    result = _allocate(shape, np.dtype(np.float32 if forest.offset is None else np.float64), kind)
    layout = layout_of(forest, rounds)
    if table.n_rows and len(layout.terms):
        check_precision(table, layout.ranks)
        fill(layout, table, kind, result, nthread)
    bias = layout.expected + (forest.intercept if base_margin is None else base_margin.T)
    corner = result[..., -1] if n_axes == 1 else result[..., -1, -1]
    corner[:] = bias if forest.offset is None else bias + forest.offset
    return result


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any], kind: Kind) -> NDArray[Any]:
    """The system may grant more than it has, and end the process when that is used, so ask it first."""
    size = math.prod(shape) * dtype.itemsize
    if hasattr(os, "sysconf") and size > (memory := os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")):
        raise ValueError(
            f"SHAP {'interactions' if kind == 'interactions' else 'contributions'} of shape {shape} would take "
            f"{size / 2**30:,.1f} GiB, but this machine has {memory / 2**30:,.1f} GiB; "
            f"each row takes {size / shape[0] / 2**20:,.3f} MiB, so explain fewer rows at a time"
        )
    return np.zeros(shape, dtype)


class _Job(Struct):
    """An item is one output of one block. Methods are called by address, so the reader compiles only once."""

    reader = Ref(TableReader)
    features = Array(np.intp)
    narrow_result = Array(np.float32, 3)  # (rows, outputs, cells); only one of these two is set
    wide_result = Array(np.float64, 3)
    n_outputs = Int()
    line_step = Int()  # between the cells of consecutive features: 1, or along the diagonal
    method = Int()
    first_item = Int()
    blocks = Array(np.int64)  # each worker's, by address

    def __init__(self, layout: ShapLayout, kind: Kind, width: int, n_workers: int, by_run: bool = False) -> None:
        """With ``by_run``, the result has runs in place of outputs, and lines in place of features."""
        method = (_APPROXIMATE_METHODS if kind == "approximate" else _EXACT_METHODS)[width]
        self._blocks = [PathBlock(layout, width, kind == "interactions") for _ in range(n_workers)]
        self._width = width
        super().__init__(method=method.address, blocks=np.array([block.address for block in self._blocks], np.int64))
        self.features = np.arange(len(layout.features)) if by_run else layout.features
        self._first_share = 1024 if by_run else 2  # a run takes under a millisecond
        for block in self._blocks if by_run else ():
            block.term_starts = layout.run_starts

    def run(self, reader: TableReader, result: NDArray[Any], threads: Team) -> None:
        """The job then lets go of the caller's rows and result."""
        self.reader = reader
        self.n_outputs = result.shape[1]
        self.line_step = 1 if result.ndim == 3 else result.shape[2] + 1
        field = "narrow_result" if result.dtype == np.float32 else "wide_result"
        setattr(self, field, result.reshape(*result.shape[:2], -1))
        for block in self._blocks:
            block.end = 0
        run_in_time_slices(
            threads, _explain_block, self, -(-reader.n_rows // self._width) * self.n_outputs, self._first_share
        )
        del vars(self)["reader"], vars(self)[field]


_idle_jobs: WeakKeyDictionary[ShapLayout, dict[tuple[Kind, int, bool], list[_Job]]] = WeakKeyDictionary()


@helper
def halve_pairs(block: Block) -> None:
    """Half of an interaction goes to each of its features, and comes out of that one's own effect."""
    sums = block.sums
    pairs = block.pairs
    pair_sums = block.pair_sums
    for pair in range(len(pairs)):
        first = sums[pairs[pair, 0]]
        second = sums[pairs[pair, 1]]
        shared = pair_sums[pair]
        for row in range(len(shared)):
            shared[row] *= np.float32(0.5)
            first[row] -= shared[row]
            second[row] -= shared[row]


@helper
def write_block(job: _Job, block: Block, result: NDArray[Any], start: int, count: int, output: int) -> None:
    """Copy a block's sums to the result, a few lines at a time, so that they stay in cache from row to row."""
    features = job.features
    sums = block.sums
    pairs = block.pairs
    pair_sums = block.pair_sums
    step = job.line_step
    for first in range(0, max(len(sums), len(pairs)), _TILE):
        for row in range(count):
            cells = result[start + row, output]
            lane = unsigned(row)
            for line in range(first, min(first + _TILE, len(sums))):
                cells[unsigned(features[unsigned(line)] * step)] = sums[unsigned(line), lane]
            for pair in range(first, min(first + _TILE, len(pairs))):
                i = features[unsigned(pairs[pair, 0])]
                j = features[unsigned(pairs[pair, 1])]
                cells[unsigned(i * step + j - i)] = cells[unsigned(j * step + i - j)] = pair_sums[pair, lane]


@helper
def clear_lines(lines: NDArray[np.float32]) -> None:
    for line in range(len(lines)):
        for row in range(lines.shape[1]):
            lines[line, row] = 0


@task
def _explain_block(job: _Job, item: int, worker: int) -> None:
    block = block_at(job.blocks[worker])
    width = block.values.shape[1]
    output = (job.first_item + item) % job.n_outputs
    start = (job.first_item + item) // job.n_outputs * width
    count = min(width, job.reader.n_rows - start)
    if block.end != start + count:  # a worker mostly gets a block's outputs one after another
        read_block(job.reader, start, count, block.values)
        block.end = start + count
    clear_lines(block.sums)
    clear_lines(block.pair_sums)
    if call_task(job.method, job.blocks[worker], output, count):
        raise RuntimeError
    halve_pairs(block)
    if len(job.narrow_result):
        write_block(job, block, job.narrow_result, start, count, output)
    else:
        write_block(job, block, job.wide_result, start, count, output)
