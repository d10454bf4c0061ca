"""The rows of a binned table with several gradients each."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.partition import move_rows
from hornbeam.learner.cpu.rows import build_parts, count_slots, measure_layer, round_layer
from hornbeam.learner.cpu.shards import plan_shards
from hornbeam.learner.growth.fixed_point import Spread, Units, total_spread
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import WORK, Growth, lengthened
from hornbeam.learner.growth.vector.layers import Layers, partition_last, sum_children, sum_root
from hornbeam.learner.growth.vector.search import search_job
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
        self._layers = [Buffers(binned, growth, shards, team.size, len(growth.jobs)) for _ in range(n_outputs)]
        first = self._layers[0]
        for layer in self._layers:
            for name in _SHARED:
                setattr(layer, name, getattr(first, name))
        self._state = Layers(
            growth=growth,
            first=first,
            addresses=np.array([layer.address for layer in self._layers]),
            work=np.empty((n_outputs, len(growth.nodes)), WORK),
            covers=np.empty_like(first.keys),
            projections=np.empty_like(first.scores),
            missing=np.empty((team.size, n_outputs, 2), np.int64),
        )

    def measure(self, gradient: _Lines, hessian: _Lines, margin: _Lines) -> Spread:
        for layer, *lines in zip(self._layers, gradient, hessian, margin, strict=True):
            measure_layer(layer, *lines, team=self._team)
        return total_spread(gradient.size, np.hstack([layer.spread for layer in self._layers]))

    def round_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        totals = [round_layer(layer, units, row_key, keep_below, self._team) for layer in self._layers]
        return [0, *(sum(column) for column in list(zip(*totals, strict=True))[1:])]

    def find_splits(self) -> None:
        run = self._team.run
        n_items = self.growth.n_jobs * self._n_tiles
        if self.growth.n_nodes == 1:
            run(sum_root, self._state, len(self._layers))
        for layer in self._layers:
            build_parts(layer, self._team)
        run(search_job, self._state, n_items)

    def move_rows(self) -> None:
        self._state.work = lengthened(self._state.work, len(self.growth.nodes), axis=1)
        if self.growth.n_splits:
            self._team.run(move_rows, self._layers[0], self._n_shards)
        else:
            self._team.run(partition_last, self._state, self._n_shards)
        self._team.run(sum_children, self._state, len(self._layers))
