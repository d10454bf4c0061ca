"""The CPU of one worker, which bins and grows on its share of the rows in step with the others."""

from functools import partial

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.pages import Pages
from hornbeam.learner.backends.cpu import Processor
from hornbeam.learner.cpu.workers import WorkerRows
from hornbeam.learner.growth.grower import Grower
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team


class WorkerProcessor(Processor):
    """The CPU of one worker."""

    def __init__(self, reducer: Reducer) -> None:
        super().__init__()
        self._reducer = reducer

    def grower(self, binned: Binned, threads: Team) -> Grower:
        if isinstance(binned.codes, Pages):
            raise ValueError("an ExtMemQuantileDMatrix trains only on one machine's CPU; use a QuantileDMatrix")
        return Grower(binned, threads, partial(WorkerRows, reducer=self._reducer), reducer=self._reducer)
