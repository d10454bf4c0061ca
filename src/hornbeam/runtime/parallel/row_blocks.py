"""Work on weighted rows, in blocks whose bounds do not depend on the number of threads."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.parallel.team import Team

BLOCK_ROWS = 4096
_ONES = np.ones(BLOCK_ROWS, np.float32)


class RowBlocks(Struct):
    """Base class for the state of a task whose items are blocks of rows. The task calls ``block_of``."""

    n_rows = Int()
    block_rows = Int()
    weights = Array(np.float32)  # (n_rows,), or one block of ones
    weight_step = Int()  # 0 without weights: every block then reads the same ones, and one loop serves both
    scratch = Array(np.float32, 3)  # (workers, 2, BLOCK_ROWS), for a task's own use

    def __init__(self, work: Task, n_rows: int, weights: NDArray[np.float32] | None = None) -> None:
        super().__init__(n_rows=n_rows, block_rows=BLOCK_ROWS, weights=_ONES if weights is None else weights)
        self.weight_step = 0 if weights is None else BLOCK_ROWS
        self.n_blocks = -(-n_rows // BLOCK_ROWS)
        self._work = work
        self._n_workers = 0

    def run(self, threads: Team) -> None:
        """Run the task on every block."""
        if threads.size > self._n_workers:
            self.scratch = np.empty((threads.size, 2, BLOCK_ROWS), np.float32)
            self._n_workers = threads.size
        if self.n_blocks:
            threads.run(self._work, self, self.n_blocks)


@helper
def block_of(rows: RowBlocks, item: int) -> tuple[int, int, NDArray[np.float32]]:
    """A block's first row, its number of rows, and their weights."""
    start = item * rows.block_rows
    return start, min(rows.block_rows, rows.n_rows - start), rows.weights[item * rows.weight_step :]
