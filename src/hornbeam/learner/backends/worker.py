"""The CPU of one worker, which bins and grows on its share of the rows in step with the others."""

from functools import partial
from typing import Any

from hornbeam.data.binning.binned import Binned
from hornbeam.data.parts.workers import bin_share
from hornbeam.data.table import Table
from hornbeam.learner.backends.cpu import Processor
from hornbeam.learner.cpu.workers import WorkerRows
from hornbeam.learner.growth.grower import Grower
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team


class WorkerProcessor(Processor):
    """The CPU of one worker. Each training has its own, so that no worker finds bins in a cache and goes on alone."""

    def __init__(self, reducer: Reducer) -> None:
        super().__init__()
        self._reducer = reducer

    def bin(self, table: Table, weights: Any, max_bin: int, threads: Team) -> Binned:
        max_bin = self._reducer.agree({"max_bin": max_bin} if table.n_rows else {})["max_bin"]
        return bin_share(table, weights, max_bin, threads, self._reducer)

    def grower(self, binned: Binned, threads: Team) -> Grower:
        return Grower(binned, threads, partial(WorkerRows, reducer=self._reducer), reducer=self._reducer)
