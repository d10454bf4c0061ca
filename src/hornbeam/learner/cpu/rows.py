"""The rows of a binned table in memory, and the steps as Python takes them."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.cpu.jobs import BUILD_PARTS, JOIN_PARTS, run_job
from hornbeam.learner.cpu.quantise import quantise_gradients, summarise_gradients
from hornbeam.learner.cpu.workspace import Workspace, plan_shards
from hornbeam.learner.growth.fixed_point import Units
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import HISTOGRAM_BYTES, Growth
from hornbeam.runtime.parallel.team import Team

_LEAST_SLOTS = 4
_LEAST_CELLS = 256  # a smaller histogram counts as this, for its padding


def count_slots(binned: Binned, n_sharers: int = 1) -> int:
    """The histograms that may be kept for subtraction, by each of those who share the memory."""
    return max(_LEAST_SLOTS, _slots_in_budget(binned) // n_sharers)


def most_sharers(binned: Binned) -> int:
    """How many trees may grow at once, each with its own histograms, within the memory that one may have."""
    return max(1, _slots_in_budget(binned) // _LEAST_SLOTS)


def _slots_in_budget(binned: Binned) -> int:
    return HISTOGRAM_BYTES // (8 * max(len(binned.thresholds), _LEAST_CELLS))


def place_in_memory(binned: Binned, settings: TreeSettings, n_threads: int, n_sharers: int = 1) -> Workspace:
    shards = plan_shards(binned.n_rows, settings, n_threads)
    growth = Growth(binned, settings, shards.n_spans, len(binned.layout.tiles), count_slots(binned, n_sharers))
    return Workspace(binned, growth, shards, n_threads)


def measure_layer(state: Workspace, *lines: NDArray[np.float32], team: Team) -> None:
    """Take one output's gradients, hessians and margins, and write their ``spread``."""
    state.take(*lines)
    team.run(summarise_gradients, state, len(state.totals))


def round_layer(state: Workspace, units: Units, row_key: int, keep_below: int, team: Team) -> list[int]:
    state.form = units.form
    state.scale_g = 1 / units.gradient
    state.scale_h = 1 / units.hessian
    state.row_key = row_key
    state.keep_below = keep_below
    team.run(quantise_gradients, state, len(state.totals))
    return [sum(column) for column in zip(*state.totals.tolist(), strict=True)]


def build_parts(state: Workspace, team: Team) -> None:
    """Write each part of each job's histogram to ``partials``."""
    state.phase = BUILD_PARTS
    team.run(run_job, state, state.growth.n_jobs * len(state.tiles) * state.n_parts)


def search_sums(state: Workspace, sums: NDArray[np.int64], team: Team) -> None:
    """Finish the jobs from (planes, jobs, cells) histograms that were summed elsewhere."""
    own = state.partials, state.n_parts
    state.partials = sums
    state.n_parts = 1
    state.phase = JOIN_PARTS
    team.run(run_job, state, state.growth.n_jobs * len(state.tiles))
    state.partials, state.n_parts = own
