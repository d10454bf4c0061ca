"""Carries out a step's jobs, a tile at a time, so that a histogram is searched while it is in cache."""

from typing import Any

from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.histogram import Planes, build_histogram
from hornbeam.learner.cpu.search import search_tile
from hornbeam.learner.growth.fixed_point import PACKED
from hornbeam.learner.growth.state import NONE
from hornbeam.runtime.jit.decorators import helper, task

WHOLE, BUILD_PARTS, JOIN_PARTS = range(3)
"""Phases. One thread may do a job's tile whole. Or each builds a part, and then one thread joins them."""


@helper
def _planes(array: Any, line: int, start: int, count: int) -> Planes:
    return array[0, line, start : start + count], array[1, line, start : start + count]


@helper
def home(state: Buffers, tile: Any, node: int, worker: int) -> Planes:
    """Where a node's histogram of a tile lives."""
    slot = state.growth.work[node].slot
    if slot == NONE:
        return _planes(state.unstored, worker, 0, tile.n_cells)
    return _planes(state.histograms, slot, tile.cell, tile.n_cells)


@helper
def add_cells(state: Buffers, target: Planes, source: Planes, subtract: bool) -> None:
    for plane in range(1 if state.form == PACKED else 2):
        cells = target[plane]
        others = source[plane]
        for i in range(len(cells)):
            cells[i] += -others[i] if subtract else others[i]


@helper
def join_parts(state: Buffers, tile: Any, number: int, out: Planes) -> None:
    for plane in range(1 if state.form == PACKED else 2):
        out[plane].fill(0)
    for part in range(state.n_parts):
        add_cells(state, out, _planes(state.partials, number * state.n_parts + part, tile.cell, tile.n_cells), False)


@task
def run_job(state: Buffers, item: int, worker: int) -> None:
    """An item is (part, tile, job), in that order so that a thread keeps to the same rows and tiles."""
    growth = state.growth
    phase = state.phase
    n_shards = len(state.totals)
    number = item % growth.n_jobs
    tile_number = item // growth.n_jobs % len(state.tiles)
    job = growth.jobs[number]
    tile = state.tiles[tile_number]
    cells = home(state, tile, job.built, worker)
    first_shard = 0
    stop_shard = n_shards
    if phase == BUILD_PARTS:
        part = item // (growth.n_jobs * len(state.tiles))
        first_shard = part * n_shards // state.n_parts
        stop_shard = (part + 1) * n_shards // state.n_parts
        cells = _planes(state.partials, number * state.n_parts + part, tile.cell, tile.n_cells)
    if phase == JOIN_PARTS:
        join_parts(state, tile, number, cells)
    else:
        build_histogram(state, tile, job.built, first_shard, stop_shard, worker, cells)
    for node in (job.built, job.derived):
        if phase == BUILD_PARTS or node == NONE or growth.work[node].search == NONE:
            continue
        if node == job.derived:
            built = cells
            cells = home(state, tile, node, worker)
            add_cells(state, cells, built, True)
        search_tile(state, tile_number, node, cells, worker)
