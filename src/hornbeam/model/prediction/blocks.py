"""What the two algorithms for many rows share: threads read a table in blocks of rows, and predict each block.

A block is a float32 array (columns, rows), with a column for each feature that the trees use. A subclass of
``BlockPredictor`` supplies the task that finds a block's leaves. That task is called by its address, so
that the reading code, which is large, is compiled once and not once for each algorithm.
"""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import TableReader, read_own_lines, scatter_entries
from hornbeam.runtime.jit.decorators import Task, helper, task
from hornbeam.runtime.jit.intrinsics import call_task
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.alignment import aligned_empty

_PADDING = 16  # keeps a block's columns from all falling into the same few cache sets


class BlockPredictor(Struct):
    """Fills ``leaves`` if that is set, and else adds to ``margins``."""

    margins = Array(np.float32, 2)  # (outputs, rows)
    leaves = Array(np.int32, 2)  # (rows, trees)
    reader = Ref(TableReader)
    n_rows = Int()
    block_rows = Int()
    blocks = Array(np.float32, 3)  # (workers, columns, rows)
    first_item = Int()  # for ``run_in_time_slices``
    function = Int()  # the address of ``find_leaves``
    state = Int()  # the address of this struct

    find_leaves: ClassVar[Task]
    row_multiple: ClassVar[int] = 1
    """When blocks are made smaller so that every thread has one, their rows stay a multiple of this."""

    @classmethod
    def rows_per_worker(cls, n_rows: int, n_workers: int) -> int:
        return -(-n_rows // (n_workers * cls.row_multiple)) * cls.row_multiple

    def allocate(self, reader: TableReader, most_rows: int, n_workers: int) -> None:
        """Make the blocks, of up to ``most_rows`` rows. They serve any number of calls to ``predict``."""
        self.function = self.find_leaves.address
        self.state = self.address
        self.reader = reader
        self._most_rows = most_rows
        n_blocks = 1 if reader.n_rows <= min(self.row_multiple, most_rows) else n_workers
        padded = most_rows + _PADDING if most_rows > _PADDING else most_rows
        self.blocks = aligned_empty((n_blocks, max(len(reader.sources), 1), padded), np.float32)
        if len(reader.own_lines) < len(reader.sources):
            self.blocks.fill(reader.absent)

    def predict(self, n_rows: int, threads: Team) -> None:
        """Predict the reader's first ``n_rows`` rows."""
        self.n_rows = n_rows
        self.block_rows = min(self.rows_per_worker(n_rows, threads.size), self._most_rows)
        run_in_time_slices(threads, _predict_block, self, -(-n_rows // self.block_rows), first_share=16)


@helper
def block_at(state: BlockPredictor, item: int, worker: int) -> tuple[int, int, NDArray[np.float32]]:
    """A block's first row, its number of rows, and its values (columns, rows)."""
    start = item * state.block_rows
    return start, min(state.block_rows, state.n_rows - start), state.blocks[worker]


@task
def _predict_block(state: BlockPredictor, item: int, worker: int) -> None:
    """Read a block and find its leaves. A sparse matrix's entries are then erased, which costs less than a fill."""
    item += state.first_item
    reader = state.reader
    start, count, block = block_at(state, item, worker)
    read_own_lines(reader, start, count, block)
    scatter_entries(reader, start, count, block, False)
    if call_task(state.function, state.state, item, worker):
        raise RuntimeError("finding the leaves failed")
    scatter_entries(reader, start, count, block, True)
