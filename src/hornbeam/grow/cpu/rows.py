"""The rows of a binned table in memory, worked on by a team of threads."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binned import Binned
from hornbeam.grow.cpu.buffers import BLOCK_ROWS, Buffers
from hornbeam.grow.cpu.gradients import measure_spread, round_gradients
from hornbeam.grow.cpu.jobs import BUILD_PARTS, JOIN_PARTS, WHOLE, run_job
from hornbeam.grow.cpu.partition import move_rows
from hornbeam.grow.fixed_point import Spread, Units, total_spread
from hornbeam.grow.settings import TreeSettings
from hornbeam.grow.state import HISTOGRAM_BYTES, Growth
from hornbeam.runtime.team import Team

_SHARD_ROWS = 2 * BLOCK_ROWS  # fewer do not repay a hand-over between threads
_ROWS_PER_CELL = 0.5  # with more, passing histograms between cores is cheaper than passing rows


def count_shards(binned: Binned, team: Team) -> int:
    return max(1, min(team.size, binned.n_rows // _SHARD_ROWS))


def measure_layer(state: Buffers, *lines: NDArray[np.float32], team: Team) -> None:
    """Take one output's gradients, hessians and margins, and write their ``spread``."""
    state.gradient, state.hessian, state.margin = lines
    team.run(measure_spread, state, len(state.totals))


def round_layer(state: Buffers, units: Units, row_key: int, keep_below: int, team: Team) -> list[int]:
    state.form, state.scale_g, state.scale_h = units.form, 1 / units.g, 1 / units.h
    state.row_key, state.keep_below = row_key, keep_below
    team.run(round_gradients, state, len(state.totals))
    return [sum(column) for column in zip(*state.totals.tolist(), strict=True)]


class CpuRows:
    """See ``grower.Rows``."""

    def __init__(self, binned: Binned, settings: TreeSettings, team: Team) -> None:
        self._team, self._n_rows, self._n_tiles = team, binned.n_rows, len(binned.layout.tiles)
        self._n_shards = count_shards(binned, team)
        n_slots = max(4, HISTOGRAM_BYTES // (8 * len(binned.thresholds) + 1))
        self.growth = Growth(binned, settings, self._n_shards, self._n_tiles, n_slots)
        self._state = Buffers(binned, self.growth, team.size)
        self._rows_for_parts = _ROWS_PER_CELL * len(binned.thresholds) * (self._n_shards - 1)
        self._most_partial_jobs = self._state.partials.shape[1] // self._n_shards if self._n_shards > 1 else 0

    def measure(
        self, gradient: NDArray[np.float32], hessian: NDArray[np.float32], margin: NDArray[np.float32]
    ) -> Spread:
        measure_layer(self._state, gradient, hessian, margin, team=self._team)
        return total_spread(self._n_rows, self._state.spread)

    def round_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        return round_layer(self._state, units, row_key, keep_below, self._team)

    def find_splits(self) -> None:
        state, n_jobs = self._state, self.growth.n_jobs
        n_items = n_jobs * self._n_tiles
        if n_jobs <= self._most_partial_jobs and self.growth.n_job_rows >= self._rows_for_parts * n_jobs:
            state.phase = BUILD_PARTS
            self._team.run(run_job, state, n_items * self._n_shards)
            state.phase = JOIN_PARTS
        else:
            state.phase = WHOLE
        self._team.run(run_job, state, n_items)

    def move_rows(self) -> None:
        self._team.run(move_rows, self._state, self._n_shards)
