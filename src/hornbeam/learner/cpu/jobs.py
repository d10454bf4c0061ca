"""Carries out a step's jobs, a tile at a time, so that a histogram is searched while it is in cache."""

from typing import Any

from hornbeam.learner.cpu.histogram import Planes, build_histogram
from hornbeam.learner.cpu.search import search_tile
from hornbeam.learner.cpu.workspace import Workspace
from hornbeam.learner.growth.fixed_point import PACKED
from hornbeam.learner.growth.state import NONE
from hornbeam.runtime.jit.decorators import helper, task

WHOLE, BUILD_PARTS, JOIN_PARTS = range(3)
"""Phases. One thread may do a job's tile whole. Or each builds a part, and then one thread joins them."""


@helper
def _planes(array: Any, line: int, start: int, count: int) -> Planes:
    return array[0, line, start : start + count], array[1, line, start : start + count]


@helper
def home(workspace: Workspace, tile: Any, node: int, worker: int) -> Planes:
    """Where a node's histogram of a tile lives."""
    slot = workspace.growth.stats[node].slot
    if slot == NONE:
        return _planes(workspace.unstored, worker, 0, tile.n_cells)
    return _planes(workspace.histograms, slot, tile.cell, tile.n_cells)


@helper
def add_cells(workspace: Workspace, target: Planes, source: Planes, subtract: bool) -> None:
    for plane in range(1 if workspace.form == PACKED else 2):
        cells = target[plane]
        others = source[plane]
        for i in range(len(cells)):
            cells[i] += -others[i] if subtract else others[i]


@helper
def join_parts(workspace: Workspace, tile: Any, number: int, out: Planes) -> None:
    for plane in range(1 if workspace.form == PACKED else 2):
        out[plane].fill(0)
    for part in range(workspace.n_parts):
        add_cells(
            workspace,
            out,
            _planes(workspace.partials, number * workspace.n_parts + part, tile.cell, tile.n_cells),
            False,
        )


@task
def run_job(workspace: Workspace, item: int, worker: int) -> None:
    """An item is (part, tile, job), in that order so that a thread keeps to the same rows and tiles."""
    growth = workspace.growth
    phase = workspace.phase
    n_shards = len(workspace.totals)
    number = item % growth.n_jobs
    tile_number = item // growth.n_jobs % len(workspace.tiles)
    job = growth.jobs[number]
    tile = workspace.tiles[tile_number]
    cells = home(workspace, tile, job.built, worker)
    first_shard = 0
    stop_shard = n_shards
    if phase == BUILD_PARTS:
        part = item // (growth.n_jobs * len(workspace.tiles))
        first_shard = part * n_shards // workspace.n_parts
        stop_shard = (part + 1) * n_shards // workspace.n_parts
        cells = _planes(workspace.partials, number * workspace.n_parts + part, tile.cell, tile.n_cells)
    if phase == JOIN_PARTS:
        join_parts(workspace, tile, number, cells)
    else:
        build_histogram(workspace, tile, job.built, first_shard, stop_shard, worker, cells)
    for node in (job.built, job.derived):
        if phase == BUILD_PARTS or node == NONE or growth.stats[node].search == NONE:
            continue
        if node == job.derived:
            built = cells
            cells = home(workspace, tile, node, worker)
            add_cells(workspace, cells, built, True)
        search_tile(workspace, tile_number, node, cells, worker)
