"""One small batch after another through the same buffers, so that nothing is set up twice."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import TableReader
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.model.prediction.blocks import Pass
from hornbeam.model.prediction.predictor import Prepared
from hornbeam.model.prediction.walk import WALK_ROWS, RowWalk, walk_rows
from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.parallel.row_blocks import RowBlocks
from hornbeam.runtime.parallel.team import Team, team
from hornbeam.runtime.simd.alignment import aligned_empty

FEW_ROWS = 8  # up to here, a row that walks many trees is quicker than many rows that walk a tree


class Batch:
    """``run`` sets the first ``margins`` from the first ``rows``, which have every feature, with NaN for missing."""

    def __init__(self, prepared: Prepared, intercept: NDArray[np.float32], n_features: int, n_rows: int) -> None:
        """There is room for at least ``n_rows``. The trees have no precise features."""
        room = FEW_ROWS if n_rows <= FEW_ROWS else max(1 << (n_rows - 1).bit_length(), WALK_ROWS)
        self.rows = np.empty((room, n_features))
        self.margins = aligned_empty((len(intercept), room), np.float32)
        self.margins.fill(0)
        self.intercept = intercept
        self._caller = Team(1)
        self._prepared = prepared
        self._next: RowBlocks | None = None
        self._row_walk = RowWalk(prepared.layout, intercept, self.rows, self.margins)
        self._n_rows = 0
        self._passes: dict[tuple[bool, int], Pass] = {}

    @cached_property
    def _reader(self) -> TableReader:
        table = Table(Schema(self.rows.shape[1]), len(self.rows), dense=self.rows)
        return TableReader(table, self._prepared.layout.features)

    def follow_with(self, work: Task, state: RowBlocks) -> None:
        """End each run with a task on its margins, which must fit in one of the task's blocks."""
        state.run(self._caller)  # gives it its buffers
        self._next, self._row_walk.next_function, self._row_walk.next_state = state, work.address, state.address

    def run(self, n_rows: int, nthread: int | None) -> None:
        if n_rows != self._n_rows:
            self._n_rows = self._row_walk.n_rows = n_rows
            if self._next:
                self._next.n_rows = n_rows
        if n_rows <= FEW_ROWS or not self._prepared.trees:
            self._caller.run(walk_rows, self._row_walk)
            return
        if self._prepared.repays_threads(n_rows):
            with team(nthread) as threads:
                self._run_blocks(n_rows, threads)
        else:
            self._run_blocks(n_rows, self._caller)
        if self._next:
            self._next.run(self._caller)

    def _run_blocks(self, n_rows: int, threads: Team) -> None:
        prepared = self._prepared
        plan = self._prepared.plan_for(n_rows, threads)
        if (kind := (plan is None, threads.size)) not in self._passes:
            self._passes[kind] = prepared.new_pass(plan, self._reader, threads.size, margins=self.margins)
        self.margins[:, :n_rows] = self.intercept[:, None]
        self._passes[kind].read(n_rows, threads)
