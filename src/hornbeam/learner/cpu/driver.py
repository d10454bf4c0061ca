"""The fast path for a table in memory: the loop of ``growth/steps.py``, compiled.

Each step shares out the same tasks as ``CpuRowStore`` does. Returning to Python between the steps would double the
time of a small tree.

The tasks are called by address, so a search for their callers does not lead here. They are:

- SUMMARISE: ``summarise_gradients`` in ``quantise.py``, for each shard.
- QUANTISE: ``quantise_gradients`` in ``quantise.py``, for each shard.
- FIND_SPLITS: ``run_job`` in ``jobs.py``, for each job and tile.
- PARTITION: ``partition_shard`` in ``partition.py``, for each shard.
- After each of those: ``advance`` in ``growth/steps.py``, once.
"""

import numpy as np

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.cpu.jobs import BUILD_PARTS, BUILD_WHOLE, JOIN_PARTS, run_job
from hornbeam.learner.cpu.partition import partition_shard
from hornbeam.learner.cpu.quantise import quantise_gradients, summarise_gradients
from hornbeam.learner.cpu.workspace import Workspace
from hornbeam.learner.growth.fixed_point import add_summaries
from hornbeam.learner.growth.steps import TreeProgress, advance, step_loop
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.parallel.team import Team, WorkQueue, parallel_for

SLICE_NANOSECONDS = 1e8  # the driver returns to Python about this often, since only Python can see Ctrl-C
_STEP_TASKS = summarise_gradients, quantise_gradients, run_job, partition_shard  # in the order of the steps' numbers

# Rough costs in nanoseconds. They end the time slices, and choose how threads share a step's histograms.
_ROW_COST = 1.0  # to visit a row in one tile
_WORD_COST = 1.1  # to add one 32-bit word of its codes
_PACKET_COST = 1.5  # to add one packet of its sparse entries
_PART_CELL_COST = 2.0  # to finish one cell of a part, and pass it to another core
_OTHER_CORES_ROWS = 1.3  # how much slower it is to read rows that other threads partitioned
_LONGEST_JOB = 2.5  # a step's longest job has about this many times the rows of its average job


def row_nanoseconds(binned: Binned) -> float:
    """Roughly the time to add one row to a histogram."""
    tiles = binned.layout.tiles
    n_packets = len(binned.codes.row_cells) / binned.n_rows
    return float(_ROW_COST * len(tiles) + _WORD_COST * tiles["n_words"].sum() + _PACKET_COST * n_packets)


class Driver(Struct):
    """What the compiled loop works on. It calls tasks by address, so that each is compiled only once."""

    progress = Ref(TreeProgress)
    workspace = Ref(Workspace)
    work_queue = Ref(WorkQueue)  # where the team's threads look for work
    progress_address = Int()
    workspace_address = Int()
    step_tasks = Array(np.int64)  # (4,): the address of each step's task
    advance_task = Int()
    row_time = Float()  # see ``row_nanoseconds``
    slice_time = Float()  # the estimated nanoseconds of work between returns to Python; no clock is read
    time_left = Float()  # of this time slice

    def __init__(self, binned: Binned, progress: TreeProgress, workspace: Workspace, team: Team) -> None:
        super().__init__(
            progress=progress,
            workspace=workspace,
            work_queue=team.queue,
            progress_address=progress.address,
            workspace_address=workspace.address,
            step_tasks=np.array([each.address for each in _STEP_TASKS]),
            advance_task=advance.address,
            row_time=row_nanoseconds(binned),
            slice_time=SLICE_NANOSECONDS,
        )


@helper
def _run_step_task(driver: Driver, n_items: int) -> None:
    """Have the team run the current step's task for each of ``n_items``."""
    parallel_for(driver.work_queue, driver.step_tasks[driver.progress.step], driver.workspace_address, n_items)


@helper
def _summarise(driver: Driver) -> None:
    workspace = driver.workspace
    n_shards = len(workspace.totals)
    _run_step_task(driver, n_shards)
    driver.progress.summary[0] = workspace.gradients.shape[1]  # the summary's n_rows
    add_summaries(workspace.summary, driver.progress.summary[1:])


@helper
def _quantise(driver: Driver) -> None:
    by_shard = driver.workspace.totals
    totals = driver.progress.totals
    _run_step_task(driver, len(by_shard))
    for field in range(len(totals)):
        totals[field] = 0
        for shard in range(len(by_shard)):
            totals[field] += by_shard[shard, field]


@helper
def _find_splits(driver: Driver) -> None:
    """Run ``run_job`` for each job and tile, to build and search the histograms.

    A thread gets whole jobs, or a part of the rows of every job, whichever looks faster. Parts keep a thread to its
    own rows and share the work evenly, but each part costs a pass over all cells.
    """
    workspace = driver.workspace
    growth = driver.progress.growth
    n_jobs = growth.n_jobs
    n_parts = workspace.n_parts
    n_items = n_jobs * len(workspace.tiles)
    rows_time = growth.n_job_rows * driver.row_time
    cells_time = n_jobs * _PART_CELL_COST * len(growth.thresholds)
    workspace.phase = BUILD_WHOLE
    if n_items and n_parts > 1 and n_jobs * n_parts <= workspace.partials.shape[1]:
        longest_item = rows_time * min(1.0, _LONGEST_JOB / n_jobs) / len(workspace.tiles)
        time_if_whole = _OTHER_CORES_ROWS * max(rows_time / driver.work_queue.n_threads, longest_item)
        if rows_time / n_parts + cells_time < time_if_whole:
            workspace.phase = BUILD_PARTS
            _run_step_task(driver, n_items * n_parts)
            workspace.phase = JOIN_PARTS
    _run_step_task(driver, n_items)
    driver.time_left -= rows_time + cells_time


@helper
def _partition(driver: Driver) -> None:
    growth = driver.progress.growth
    n_shards = len(driver.workspace.totals)
    _run_step_task(driver, n_shards)
    for node in growth.splits[: growth.n_splits]:  # in a lopsided tree, this step takes most of the time
        driver.time_left -= _ROW_COST * growth.stats[node].n_rows


@helper
def _next_step(driver: Driver) -> bool:
    """Run ``advance``, and return whether the time slice goes on. ``call_task`` returns nonzero if its task failed."""
    if call_task(driver.advance_task, driver.progress_address, 0, 0):
        raise RuntimeError
    return driver.time_left > 0


_take_steps = helper(step_loop(_summarise, _quantise, _find_splits, _partition, _next_step))


@task
def run_time_slice(driver: Driver, item: int, thread: int) -> None:
    """Take steps until the tree ends or needs room, or the time slice is over."""
    driver.time_left = driver.slice_time
    _take_steps(driver, driver.progress)
