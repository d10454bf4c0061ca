"""Contributions and interactions for a table that conforms to the model's schema.

The last feature is the bias: the margin expected when nothing is known about a row.
Values are float32, unless the forest's offset is added to the bias.
"""

import math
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
from hornbeam.model.shap.block import ShapBlock, shap_block_at
from hornbeam.model.shap.exact import PathBlock, exact_method
from hornbeam.model.shap.trees import ShapTrees, shap_trees_of
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_task, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.cpus import physical_memory
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.team import Team, team

Kind = Literal["contributions", "approximate", "interactions"]

_SMALL_BLOCK_ROWS = 16
_LARGE_BLOCK_ROWS = 64
_EXACT_METHODS = {width: exact_method(width) for width in (_SMALL_BLOCK_ROWS, _LARGE_BLOCK_ROWS)}
_APPROXIMATE_METHODS = {width: approximate_method(width) for width in (_SMALL_BLOCK_ROWS, _LARGE_BLOCK_ROWS)}
_MOST_LARGE_VECTORS = 1 << 16  # so that a large block's scratch takes at most 16 MiB
_COLUMNS_AT_ONCE = 96


def fill_values(shap_trees: ShapTrees, table: Table, kind: Kind, result: NDArray[Any], nthread: int | None) -> None:
    """Write all of ``result`` but the bias, on the CPU."""
    with team(nthread) as threads:
        reader = TableReader(table, shap_trees.features, shap_trees.ranks)
        interactions = kind == "interactions"
        if table.n_rows <= _SMALL_BLOCK_ROWS * threads.size and not interactions:
            _fill_few_rows(shap_trees, reader, kind, result, threads)
            return
        n_vectors = 3 * (len(shap_trees.features) + shap_trees.depth * shap_trees.most_points)
        n_vectors += len(shap_trees.pairs[0]) if interactions else 0
        width = (
            _LARGE_BLOCK_ROWS
            if table.n_rows > _SMALL_BLOCK_ROWS * threads.size and n_vectors <= _MOST_LARGE_VECTORS
            else _SMALL_BLOCK_ROWS
        )
        n_workers = threads.size if table.n_rows > width or result.shape[1] > 1 else 1
        _Explainer(shap_trees, kind, width, n_workers).run(reader, result, threads)


def _fill_few_rows(shap_trees: ShapTrees, reader: TableReader, kind: Kind, result: NDArray[Any], threads: Team) -> None:
    """Setting up would cost more than a few rows do, so explainers are kept between calls.

    One block of one output would be a single thread's work. Then the threads share its chunks of trees
    instead, and the chunks' sums are added in their order, which gives the same bits.
    """
    by_chunk = kind == "contributions" and result.shape[1] == 1 and reader.n_rows <= _SMALL_BLOCK_ROWS
    by_chunk = by_chunk and threads.size > 1 and len(shap_trees.chunk_starts) > 2
    idle = _idle_explainers.setdefault(shap_trees, {}).setdefault((kind, threads.size, by_chunk), [])
    try:
        explainer = idle.pop()
    except IndexError:
        explainer = _Explainer(shap_trees, kind, _SMALL_BLOCK_ROWS, threads.size, by_chunk)
    if by_chunk:
        chunks = np.empty((reader.n_rows, len(shap_trees.chunk_starts) - 1, len(shap_trees.features)), np.float32)
        explainer.run(reader, chunks, threads)
        result[:, 0, shap_trees.features] = np.add.accumulate(chunks, axis=1)[:, -1]
    else:
        explainer.run(reader, result, threads)
    idle.append(explainer)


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
    result = allocate(shape, np.dtype(np.float32 if forest.offset is None else np.float64), kind)
    shap_trees = shap_trees_of(forest, rounds)
    if table.n_rows and len(shap_trees.terms):
        check_precision(table, shap_trees.ranks)
        fill(shap_trees, table, kind, result, nthread)
    bias = shap_trees.expected + (forest.intercept if base_margin is None else base_margin.T)
    corner = result[..., -1] if n_axes == 1 else result[..., -1, -1]
    corner[:] = bias if forest.offset is None else bias + forest.offset
    return result


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], kind: Kind) -> NDArray[Any]:
    """Refuse a result larger than the memory. The system might grant it, and kill the process when it is used."""
    size = math.prod(shape) * dtype.itemsize
    if size > (memory := physical_memory()):
        raise ValueError(
            f"SHAP {'interactions' if kind == 'interactions' else 'contributions'} of shape {shape} would take "
            f"{size / 2**30:,.1f} GiB, but this machine has {memory / 2**30:,.1f} GiB; "
            f"each row takes {size / shape[0] / 2**20:,.3f} MiB, so explain fewer rows at a time"
        )
    return np.zeros(shape, dtype)


class _Explainer(Struct):
    """The state of ``_explain_block``, whose item is one output of one block.

    The method is called by its address, so that the reading code, which is large, is compiled only once.
    """

    reader = Ref(TableReader)
    features = Array(np.intp)
    float32_result = Array(np.float32, 3)  # (rows, outputs, cells); only one of these two is set
    float64_result = Array(np.float64, 3)
    n_outputs = Int()
    feature_stride = Int()  # between the cells of consecutive features: 1, or for interactions a diagonal step
    method = Int()
    first_item = Int()
    blocks = Array(np.int64)  # each worker's, by address

    def __init__(self, shap_trees: ShapTrees, kind: Kind, width: int, n_workers: int, by_chunk: bool = False) -> None:
        """With ``by_chunk``, the result has chunks in place of outputs, and columns in place of features."""
        method = (_APPROXIMATE_METHODS if kind == "approximate" else _EXACT_METHODS)[width]
        self._blocks = [PathBlock(shap_trees, width, kind == "interactions") for _ in range(n_workers)]
        self._width = width
        super().__init__(method=method.address, blocks=np.array([block.address for block in self._blocks], np.int64))
        self.features = np.arange(len(shap_trees.features)) if by_chunk else shap_trees.features
        self._first_share = 1024 if by_chunk else 2  # a chunk takes under a millisecond
        for block in self._blocks if by_chunk else ():
            block.term_starts = shap_trees.chunk_starts

    def run(self, reader: TableReader, result: NDArray[Any], threads: Team) -> None:
        """Fill ``result``. No reference to it or to the table is kept, since an explainer may outlive the call."""
        self.reader = reader
        self.n_outputs = result.shape[1]
        self.feature_stride = 1 if result.ndim == 3 else result.shape[2] + 1
        field = "float32_result" if result.dtype == np.float32 else "float64_result"
        setattr(self, field, result.reshape(*result.shape[:2], -1))
        for block in self._blocks:
            block.end = 0
        run_in_time_slices(
            threads, _explain_block, self, -(-reader.n_rows // self._width) * self.n_outputs, self._first_share
        )
        del vars(self)["reader"], vars(self)[field]


_idle_explainers: WeakKeyDictionary[ShapTrees, dict[tuple[Kind, int, bool], list[_Explainer]]] = WeakKeyDictionary()


@helper
def halve_pairs(block: ShapBlock) -> None:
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
def write_block(
    explainer: _Explainer, block: ShapBlock, result: NDArray[Any], start: int, count: int, output: int
) -> None:
    """Copy a block's sums to the result, a few columns at a time, so that they stay in cache from row to row."""
    features = explainer.features
    sums = block.sums
    pairs = block.pairs
    pair_sums = block.pair_sums
    stride = explainer.feature_stride
    for first in range(0, max(len(sums), len(pairs)), _COLUMNS_AT_ONCE):
        for row in range(count):
            cells = result[start + row, output]
            lane = unsigned(row)
            for column in range(first, min(first + _COLUMNS_AT_ONCE, len(sums))):
                cells[unsigned(features[unsigned(column)] * stride)] = sums[unsigned(column), lane]
            for pair in range(first, min(first + _COLUMNS_AT_ONCE, len(pairs))):
                i = features[unsigned(pairs[pair, 0])]
                j = features[unsigned(pairs[pair, 1])]
                cells[unsigned(i * stride + j - i)] = cells[unsigned(j * stride + i - j)] = pair_sums[pair, lane]


@helper
def set_to_zero(sums: NDArray[np.float32]) -> None:
    for column in range(len(sums)):
        for row in range(sums.shape[1]):
            sums[column, row] = 0


@task
def _explain_block(explainer: _Explainer, item: int, worker: int) -> None:
    block = shap_block_at(explainer.blocks[worker])
    width = block.values.shape[1]
    output = (explainer.first_item + item) % explainer.n_outputs
    start = (explainer.first_item + item) // explainer.n_outputs * width
    count = min(width, explainer.reader.n_rows - start)
    if block.end != start + count:  # a worker mostly gets a block's outputs one after another
        read_block(explainer.reader, start, count, block.values)
        block.end = start + count
    set_to_zero(block.sums)
    set_to_zero(block.pair_sums)
    if call_task(explainer.method, explainer.blocks[worker], output, count):
        raise RuntimeError("the SHAP method failed")
    halve_pairs(block)
    if len(explainer.float32_result):
        write_block(explainer, block, explainer.float32_result, start, count, output)
    else:
        write_block(explainer, block, explainer.float64_result, start, count, output)
