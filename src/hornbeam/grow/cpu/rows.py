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
_LEAST_CELLS = 256  # a smaller histogram counts as this, for its padding

# Rough nanoseconds, for choosing how to share out a step's histograms.
_ROW, _WORD, _ENTRY = 1.0, 1.4, 1.5  # to add a row to a tile, and each of its words or sparse entries
_PART_CELL = 2.0  # to fold a cell of a shard's part, and pass it to another core
_OTHER_CORES_ROWS = 1.3  # the factor on reading rows that other threads wrote
_LONGEST_JOB = 2.5  # its rows, over the average job's


def count_shards(binned: Binned, team: Team) -> int:
    return max(1, min(team.size, binned.n_rows // _SHARD_ROWS))


def count_slots(binned: Binned, n_outputs: int = 1) -> int:
    """The histograms that may be kept for subtraction."""
    return max(4, HISTOGRAM_BYTES // (8 * n_outputs * max(len(binned.thresholds), _LEAST_CELLS)))


def measure_layer(state: Buffers, *lines: NDArray[np.float32], team: Team) -> None:
    """Take one output's gradients, hessians and margins, and write their ``spread``."""
    state.gradient, state.hessian, state.margin = lines
    team.run(measure_spread, state, len(state.totals))


def round_layer(state: Buffers, units: Units, row_key: int, keep_below: int, team: Team) -> list[int]:
    state.form, state.scale_g, state.scale_h = units.form, 1 / units.g, 1 / units.h
    state.row_key, state.keep_below = row_key, keep_below
    team.run(round_gradients, state, len(state.totals))
    return [sum(column) for column in zip(*state.totals.tolist(), strict=True)]


class LocalRows:
    """The gradients' part of ``grower.Rows``, where one set of buffers holds every row."""

    _state: Buffers
    _team: Team
    _n_rows: int

    def measure(
        self, gradient: NDArray[np.float32], hessian: NDArray[np.float32], margin: NDArray[np.float32]
    ) -> Spread:
        measure_layer(self._state, gradient, hessian, margin, team=self._team)
        return total_spread(self._n_rows, self._state.spread)

    def round_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        return round_layer(self._state, units, row_key, keep_below, self._team)


class CpuRows(LocalRows):
    """See ``grower.Rows``."""

    def __init__(self, binned: Binned, settings: TreeSettings, team: Team) -> None:
        self._team, self._n_rows, self._n_tiles = team, binned.n_rows, len(binned.layout.tiles)
        self._n_shards = count_shards(binned, team)
        self.growth = Growth(binned, settings, self._n_shards, self._n_tiles, count_slots(binned))
        self._state = Buffers(binned, self.growth, team.size)
        tiles, n_entries = binned.layout.tiles, len(binned.codes.row_cells) / binned.n_rows
        self._row_time = float(_ROW * len(tiles) + _WORD * tiles["n_words"].sum() + _ENTRY * n_entries)
        self._part_time = _PART_CELL * len(binned.thresholds)
        self._most_partial_jobs = self._state.partials.shape[1] // self._n_shards if self._n_shards > 1 else 0

    def find_splits(self) -> None:
        state, n_jobs = self._state, self.growth.n_jobs
        n_items = n_jobs * self._n_tiles
        if n_items and n_jobs <= self._most_partial_jobs and self._parts_are_quicker(n_jobs):
            state.phase = BUILD_PARTS
            self._team.run(run_job, state, n_items * self._n_shards)
            state.phase = JOIN_PARTS
        else:
            state.phase = WHOLE
        self._team.run(run_job, state, n_items)

    def _parts_are_quicker(self, n_jobs: int) -> bool:
        """Whole jobs spare each shard the folding, but read other cores' rows, and a long one holds up the rest."""
        work = self.growth.n_job_rows * self._row_time
        longest = work * min(1, _LONGEST_JOB / n_jobs) / self._n_tiles
        return work / self._n_shards + n_jobs * self._part_time < _OTHER_CORES_ROWS * max(
            work / self._team.size, longest
        )

    def move_rows(self) -> None:
        self._team.run(move_rows, self._state, self._n_shards)
