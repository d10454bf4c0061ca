"""Predicts one small batch after another in the same buffers, because setting up costs more than a few rows do."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import TableReader
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.model.prediction.blocks import BlockPredictor
from hornbeam.model.prediction.predictor import Predictor
from hornbeam.model.prediction.traversal import TRAVERSAL_ROWS, RowPredictor, predict_rows
from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.parallel.row_blocks import RowBlocks
from hornbeam.runtime.parallel.team import Team, team
from hornbeam.runtime.simd.alignment import aligned_empty

FEW_ROWS = 8  # up to here, taking each row through many trees is quicker than taking all rows through each tree


class SmallBatchPredictor:
    """The caller writes ``rows[:n_rows]``, with every feature and NaN for missing, and ``run`` sets ``margins``."""

    def __init__(self, predictor: Predictor, intercept: NDArray[np.float32], n_features: int, n_rows: int) -> None:
        """There is room for at least ``n_rows``. The trees have no precise features."""
        capacity = FEW_ROWS if n_rows <= FEW_ROWS else max(1 << (n_rows - 1).bit_length(), TRAVERSAL_ROWS)
        self.rows = np.empty((capacity, n_features))
        self.margins = aligned_empty((len(intercept), capacity), np.float32)
        self.margins.fill(0)
        self.intercept = intercept
        self._own_thread = Team(1)
        self._predictor = predictor
        self._next: RowBlocks | None = None
        self._row_predictor = RowPredictor(predictor.flat, intercept, self.rows, self.margins)
        self._n_rows = 0
        self._block_predictors: dict[tuple[bool, int], BlockPredictor] = {}

    @cached_property
    def _reader(self) -> TableReader:
        table = Table(Schema(self.rows.shape[1]), len(self.rows), dense=self.rows)
        return TableReader(table, self._predictor.flat.features)

    def run_after_each(self, work: Task, state: RowBlocks) -> None:
        """End each run with a task on its margins, such as a link function. They must fit in one of its blocks."""
        state.run(self._own_thread)  # gives it its buffers
        self._next = state
        self._row_predictor.next_function = work.address
        self._row_predictor.next_state = state.address

    def run(self, n_rows: int, nthread: int | None) -> None:
        if n_rows != self._n_rows:
            self._n_rows = self._row_predictor.n_rows = n_rows
            if self._next:
                self._next.n_rows = n_rows
        if n_rows <= FEW_ROWS or not self._predictor.trees:
            self._own_thread.run(predict_rows, self._row_predictor)
            return
        if self._predictor.is_worth_threads(n_rows):
            with team(nthread) as threads:
                self._run_blocks(n_rows, threads)
        else:
            self._run_blocks(n_rows, self._own_thread)
        if self._next:
            self._next.run(self._own_thread)

    def _run_blocks(self, n_rows: int, threads: Team) -> None:
        predictor = self._predictor
        plan = predictor.plan_for(n_rows, threads)
        if (kind := (plan is None, threads.size)) not in self._block_predictors:
            self._block_predictors[kind] = predictor.block_predictor(
                plan, self._reader, threads.size, margins=self.margins
            )
        self.margins[:, :n_rows] = self.intercept[:, None]
        self._block_predictors[kind].predict(n_rows, threads)
