"""A pass of some trees over a table, one block of rows at a time.

A block is float32, with a line for each feature that the trees read. A subclass of ``Pass`` brings
the task that finds a block's leaves. It is called by address, so that the reader compiles once.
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

_PADDING = 16  # keeps a block's lines from all falling into the same few cache sets


class Pass(Struct):
    """Fills ``leaves`` if that is set, and else adds to ``margins``."""

    margins = Array(np.float32, 2)  # (outputs, rows)
    leaves = Array(np.int32, 2)  # (rows, trees)
    reader = Ref(TableReader)
    n_rows = Int()
    block_rows = Int()
    blocks = Array(np.float32, 3)  # (workers, lines, rows)
    first_item = Int()
    function = Int()
    state = Int()

    work: ClassVar[Task]
    least_rows: ClassVar[int] = 1
    """A block that is cut short to give each thread one keeps a multiple of this many rows."""

    @classmethod
    def share_of(cls, n_rows: int, n_workers: int) -> int:
        """The rows that fall to each worker."""
        return -(-n_rows // (n_workers * cls.least_rows)) * cls.least_rows

    def open(self, reader: TableReader, most_rows: int, n_workers: int) -> None:
        """Get ready for any number of calls to ``read``, in blocks of up to ``most_rows``."""
        self.function = self.work.address
        self.state = self.address
        self.reader = reader
        self._most_rows = most_rows
        n_held = 1 if reader.n_rows <= min(self.least_rows, most_rows) else n_workers
        padded = most_rows + _PADDING if most_rows > _PADDING else most_rows
        self.blocks = aligned_empty((n_held, max(len(reader.sources), 1), padded), np.float32)
        if len(reader.own_lines) < len(reader.sources):
            self.blocks.fill(reader.absent)

    def read(self, n_rows: int, threads: Team) -> None:
        """Read each block of the first rows, and work on it."""
        self.n_rows, self.block_rows = n_rows, min(self.share_of(n_rows, threads.size), self._most_rows)
        run_in_time_slices(threads, _read_and_work, self, -(-n_rows // self.block_rows), first_share=16)


@helper
def block_at(state: Pass, item: int, worker: int) -> tuple[int, int, NDArray[np.float32]]:
    """A block's first row, its number of rows, and its lines."""
    start = item * state.block_rows
    return start, min(state.block_rows, state.n_rows - start), state.blocks[worker]


@task
def _read_and_work(state: Pass, item: int, worker: int) -> None:
    """A sparse matrix's entries are taken out again, so that the cost follows their number."""
    item += state.first_item
    reader = state.reader
    (start, count, block) = block_at(state, item, worker)
    read_own_lines(reader, start, count, block)
    scatter_entries(reader, start, count, block, False)
    if call_task(state.function, state.state, item, worker):
        raise RuntimeError
    scatter_entries(reader, start, count, block, True)
