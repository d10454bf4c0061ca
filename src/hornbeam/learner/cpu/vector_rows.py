"""The rows of a binned table with several gradients each."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.cpu.partition import partition_shard
from hornbeam.learner.cpu.rows import build_parts, count_slots, measure_layer, round_layer
from hornbeam.learner.cpu.vector_leaves import VectorWorkspace, partition_last, search_job, sum_children, sum_root
from hornbeam.learner.cpu.workspace import Workspace, plan_shards
from hornbeam.learner.growth.fixed_point import GradientSummary, Units, total_summary
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import NODE_STATS, Growth, lengthened
from hornbeam.runtime.parallel.team import Team

_SHARED = ("rows", "flags", "raw", "scores", "keys", "ordered", "sets")
_Lines = NDArray[np.float32]


class VectorRows:
    """See ``grower.Rows``. Its arrays are (outputs, rows), and all outputs share one pair of units."""

    def __init__(self, binned: Binned, settings: TreeSettings, team: Team, n_outputs: int) -> None:
        self._team = team
        self._n_rows = binned.n_rows
        self._n_tiles = len(binned.layout.tiles)
        n_threads = team.size if binned.n_rows > len(binned.thresholds) else 1  # each part folds every cell
        shards = plan_shards(binned.n_rows, settings, n_threads)._replace(spans_per_shard=1)  # outputs share the spans
        self._n_shards = shards.n_shards
        n_slots = count_slots(binned, n_outputs)
        self.growth = growth = Growth(binned, settings, self._n_shards, self._n_tiles, n_slots, n_slots // 16 + 1)
        growth.values = np.empty((len(growth.nodes), n_outputs), np.float32)
        growth.least_hessian *= n_outputs  # min_child_weight is of the mean
        self._workspaces = [Workspace(binned, growth, shards, team.size, len(growth.jobs)) for _ in range(n_outputs)]
        first = self._workspaces[0]
        for workspace in self._workspaces:
            for name in _SHARED:
                setattr(workspace, name, getattr(first, name))
        self._state = VectorWorkspace(
            growth=growth,
            first=first,
            addresses=np.array([workspace.address for workspace in self._workspaces]),
            stats=np.empty((n_outputs, len(growth.nodes)), NODE_STATS),
            covers=np.empty_like(first.keys),
            projections=np.empty_like(first.scores),
            missing=np.empty((team.size, n_outputs, 2), np.int64),
        )

    def summarise(self, gradient: _Lines, hessian: _Lines, margin: _Lines) -> GradientSummary:
        for workspace, *lines in zip(self._workspaces, gradient, hessian, margin, strict=True):
            measure_layer(workspace, *lines, team=self._team)
        return total_summary(gradient.size, np.hstack([workspace.summary for workspace in self._workspaces]))

    def quantise_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        totals = [round_layer(workspace, units, row_key, keep_below, self._team) for workspace in self._workspaces]
        return [0, *(sum(column) for column in list(zip(*totals, strict=True))[1:])]

    def find_splits(self) -> None:
        run = self._team.run
        n_items = self.growth.n_jobs * self._n_tiles
        if self.growth.n_nodes == 1:
            run(sum_root, self._state, len(self._workspaces))
        for workspace in self._workspaces:
            build_parts(workspace, self._team)
        run(search_job, self._state, n_items)

    def partition(self) -> None:
        self._state.stats = lengthened(self._state.stats, len(self.growth.nodes), axis=1)
        if self.growth.n_splits:
            self._team.run(partition_shard, self._workspaces[0], self._n_shards)
        else:
            self._team.run(partition_last, self._state, self._n_shards)
        self._team.run(sum_children, self._state, len(self._workspaces))
