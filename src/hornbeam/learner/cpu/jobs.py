"""The FIND_SPLITS step: for each job, build a node's histogram, subtract it for the sibling's, and search both.

This is done one tile of features at a time, so that a histogram is searched while it is still in cache.
"""

from hornbeam.learner.cpu.histogram import build_histogram
from hornbeam.learner.cpu.search import search_tile
from hornbeam.learner.cpu.workspace import Cells, Planes, TileRecord, Workspace
from hornbeam.learner.growth.fixed_point import PACKED
from hornbeam.learner.growth.state import NONE
from hornbeam.runtime.jit.decorators import helper, task

BUILD_WHOLE, BUILD_PARTS, JOIN_PARTS = range(3)
"""The values of ``workspace.phase``, which say what ``run_job`` does.

- ``BUILD_WHOLE``: build the histogram from all rows, and search it.
- ``BUILD_PARTS``: build it from one part of the rows, into ``workspace.partials``.
- ``JOIN_PARTS``: add up ``workspace.summands``, and search the sum.
"""


@task
def run_job(workspace: Workspace, item: int, thread: int) -> None:
    """Do one tile of one job, and write the candidates of its nodes for that tile.

    Items are numbered by (part, tile, job), so that a thread's consecutive items read the same rows and codes.
    """
    growth = workspace.growth
    phase = workspace.phase
    n_shards = len(workspace.totals)
    job_number = item % growth.n_jobs
    tile_number = item // growth.n_jobs % len(workspace.tiles)
    job = growth.jobs[job_number]
    tile = workspace.tiles[tile_number]
    cells = histogram_of(workspace, tile, job.built, thread)
    first_shard = 0
    stop_shard = n_shards
    if phase == BUILD_PARTS:
        part = item // (growth.n_jobs * len(workspace.tiles))
        first_shard = part * n_shards // workspace.n_parts
        stop_shard = (part + 1) * n_shards // workspace.n_parts
        cells = _planes(workspace.partials, job_number * workspace.n_parts + part, tile.cell, tile.n_cells)
    if phase == JOIN_PARTS:
        join_parts(workspace, tile, job_number, cells)
    else:
        build_histogram(workspace, tile, job.built, first_shard, stop_shard, thread, cells)
    for node in (job.built, job.derived):
        if phase == BUILD_PARTS or node == NONE or growth.stats[node].search == NONE:
            continue
        if node == job.derived:  # its slot holds the parent's histogram, so subtracting the sibling's leaves its own
            sibling = cells
            cells = histogram_of(workspace, tile, node, thread)
            add_cells(workspace, cells, sibling, True)
        search_tile(workspace, tile_number, node, cells, thread)


@helper
def _planes(histograms: Cells, number: int, start: int, count: int) -> Planes:
    """``count`` cells from ``start`` of the histogram ``number``, in an array of shape (planes, histograms, cells).

    An array of packed sums may have only one plane, which is then returned twice.
    """
    last_plane = len(histograms) - 1
    return histograms[0, number, start : start + count], histograms[last_plane, number, start : start + count]


@helper
def histogram_of(workspace: Workspace, tile: TileRecord, node: int, thread: int) -> Planes:
    """A node's cells in a tile: in its slot, or if it has none, in the thread's scratch space."""
    slot = workspace.growth.stats[node].slot
    if slot == NONE:
        return _planes(workspace.unstored, thread, 0, tile.n_cells)
    return _planes(workspace.histograms, slot, tile.cell, tile.n_cells)


@helper
def add_cells(workspace: Workspace, target: Planes, source: Planes, subtract: bool) -> None:
    """Add ``source`` to ``target``, or subtract it."""
    for plane in range(1 if workspace.growth.form == PACKED else 2):
        cells = target[plane]
        others = source[plane]
        for i in range(len(cells)):
            cells[i] += -others[i] if subtract else others[i]


@helper
def join_parts(workspace: Workspace, tile: TileRecord, job_number: int, out: Planes) -> None:
    """Write to ``out`` the sum of a job's summands in a tile."""
    for plane in range(1 if workspace.growth.form == PACKED else 2):
        out[plane].fill(0)
    first = job_number * workspace.n_summands
    for number in range(first, first + workspace.n_summands):
        add_cells(workspace, out, _planes(workspace.summands, number, tile.cell, tile.n_cells), False)
