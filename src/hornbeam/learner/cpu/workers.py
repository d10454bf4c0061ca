"""One worker's rows, in a tree that several workers grow together.

Each builds its part of a step's histograms, the parts are summed across workers, and each then searches the sums.
All thus choose the same splits, and none need be sent. The policy and the searches see the rows of all workers as
a single shard: ``growth.spans`` holds this worker's own shards only while its rows are worked on.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.cpu.partition import partition_shard
from hornbeam.learner.cpu.rows import build_parts, count_slots, measure_layer, round_layer, search_sums
from hornbeam.learner.cpu.workspace import Workspace, plan_shards
from hornbeam.learner.growth.fixed_point import PACKED, GradientSummary, Units, total_summary
from hornbeam.learner.growth.sampling import key_from
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import Growth, lengthened
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

_STEP_BYTES = 32 << 20  # of one part's histograms in a step


class WorkerRows:
    """See ``grower.Rows``."""

    def __init__(self, binned: Binned, settings: TreeSettings, team: Team, reducer: Reducer) -> None:
        shards = plan_shards(binned.n_rows, settings, team.size)
        self._team = team
        self._reducer = reducer
        self._n_shards = shards.n_shards
        self._first_row, self._n_rows = reducer.place(binned.n_rows)
        self._n_tiles = len(binned.layout.tiles)
        self._n_cells = len(binned.thresholds)
        most_batch = _STEP_BYTES // (32 * self._n_cells + 1)
        whole = replace(binned, n_rows=self._n_rows)
        self.growth = growth = Growth(whole, settings, shards.n_spans, self._n_tiles, count_slots(binned), most_batch)
        self._state = Workspace(binned, growth, shards, team.size, partial_jobs=len(growth.jobs))
        self._own_spans = growth.spans
        self._all_spans = np.zeros((1, *growth.spans.shape[1:]), np.int64)
        self._all_spans[0, 0, 1] = self._n_rows
        self._parts = self._state.partials.reshape(-1)
        self._sums = np.empty(len(self._parts) // shards.n_parts, np.int64)

    def summarise(
        self, gradient: NDArray[np.float32], hessian: NDArray[np.float32], margin: NDArray[np.float32]
    ) -> GradientSummary:
        measure_layer(self._state, gradient, hessian, margin, team=self._team)
        blocks = self._state.summary
        own = total_summary(len(gradient), blocks) if len(gradient) else GradientSummary(0, *[0.0] * len(blocks))
        if not math.isfinite(own.sum_gradient + own.sum_hessian):  # only this worker can name the row
            return own
        return total_summary(self._n_rows, np.array(self._reducer.gather(own[1:])).T)

    def quantise_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        self.growth.spans = self._own_spans
        totals = round_layer(self._state, units, key_from(row_key, self._first_row), keep_below, self._team)
        self.growth.spans = self._all_spans
        return list(self._reducer.total(np.array(totals, np.int64)).tolist())

    def find_splits(self) -> None:
        state = self._state
        growth = self.growth
        n_parts = self._state.n_parts
        n_jobs = growth.n_jobs
        n_planes = 1 if state.form == PACKED else 2
        if not n_jobs * self._n_tiles:
            return
        sums = parts = self._histograms(self._parts, n_jobs * n_parts)
        state.partials = parts
        growth.spans = self._own_spans
        build_parts(state, self._team)
        if n_parts > 1:
            sums = self._histograms(self._sums, n_jobs)
            np.add.reduce(parts[:n_planes].reshape(n_planes, n_jobs, n_parts, -1), 2, out=sums[:n_planes])
        self._reducer.reduce(sums[:n_planes])
        growth.spans = self._all_spans
        search_sums(state, sums, self._team)

    def _histograms(self, memory: NDArray[np.int64], count: int) -> NDArray[np.int64]:
        """(planes, count, cells) with no gaps, so that they can be sent as they lie."""
        return memory[: 2 * count * self._n_cells].reshape(2, count, -1)

    def partition(self) -> None:
        growth = self.growth
        self._all_spans = growth.spans  # a large tree has lengthened them
        growth.spans = self._own_spans = lengthened(self._own_spans, len(growth.nodes), axis=1)
        self._team.run(partition_shard, self._state, self._n_shards)
        growth.spans = self._all_spans
        if growth.n_splits:
            children = growth.nodes["left"][growth.splits[: growth.n_splits], None] + np.arange(2)
            spans = self._own_spans[:, children].sum(axis=0)
            self._all_spans[0, children, 1] = self._reducer.total(spans[..., 1] - spans[..., 0])
