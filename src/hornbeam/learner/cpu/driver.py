"""Takes a tree's steps on rows in memory without leaving compiled code. Python would double a small tree's time."""

import numpy as np

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.cpu.jobs import BUILD_PARTS, JOIN_PARTS, WHOLE, run_job
from hornbeam.learner.cpu.partition import partition_shard
from hornbeam.learner.cpu.quantise import quantise_gradients, summarise_gradients
from hornbeam.learner.cpu.workspace import Workspace
from hornbeam.learner.growth.steps import FIND_SPLITS, MAKE_ROOM, QUANTISE, SUMMARISE, TreeProgress, advance
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.parallel.team import Team, WorkQueue, parallel_for

TURN_NANOSECONDS = 1e8  # by the estimates below; Python sees Ctrl-C only between turns
_TASKS = summarise_gradients, quantise_gradients, run_job, partition_shard, advance
_ADVANCE = len(_TASKS) - 1  # the others are in the order of the steps

# Rough nanoseconds, for choosing how to share out a step's histograms.
_ROW, _WORD, _ENTRY = 1.0, 1.1, 1.5  # to add a row to a tile, and each of its words or sparse entries
_PART_CELL = 2.0  # to fold a cell of a part, and pass it to another core
_OTHER_CORES_ROWS = 1.3  # the factor on reading rows that other threads wrote
_LONGEST_JOB = 2.5  # its rows, over the average job's


def row_nanoseconds(binned: Binned) -> float:
    """Roughly the time to add one row to a histogram."""
    tiles = binned.layout.tiles
    n_entries = len(binned.codes.row_cells) / binned.n_rows
    return float(_ROW * len(tiles) + _WORD * tiles["n_words"].sum() + _ENTRY * n_entries)


class Driver(Struct):
    progress = Ref(TreeProgress)
    workspace = Ref(Workspace)
    queue = Ref(WorkQueue)
    progress_address = Int()
    workspace_address = Int()
    functions = Array(np.int64)
    row_time = Float()
    turn_time = Float()

    def __init__(self, binned: Binned, progress: TreeProgress, workspace: Workspace, team: Team) -> None:
        super().__init__(progress=progress, workspace=workspace, queue=team.queue, row_time=row_nanoseconds(binned))
        self.progress_address = progress.address
        self.workspace_address = workspace.address
        self.turn_time = TURN_NANOSECONDS
        self.functions = np.array([each.address for each in _TASKS])


@helper
def _share(driver: Driver, n_items: int) -> None:
    parallel_for(driver.queue, driver.functions[driver.progress.step], driver.workspace_address, n_items)


@helper
def _measure(driver: Driver) -> None:
    state = driver.workspace
    total = driver.progress.summary
    _share(driver, len(state.totals))
    total[0] = state.gradients.shape[1]
    for field in range(len(state.summary)):
        parts = state.summary[field]
        so_far = 0.0
        for block in range(len(parts)):
            so_far = max(so_far, parts[block]) if 2 <= field <= 3 else so_far + parts[block]
        total[1 + field] = so_far


@helper
def _round(driver: Driver) -> None:
    state = driver.workspace
    progress = driver.progress
    state.form = progress.form
    state.scale_g = 1 / progress.growth.gradient_unit
    state.scale_h = 1 / progress.growth.hessian_unit
    state.row_key = progress.row_key
    state.keep_below = progress.keep_below
    _share(driver, len(state.totals))
    for field in range(len(progress.totals)):
        progress.totals[field] = 0
        for shard in range(len(state.totals)):
            progress.totals[field] += state.totals[shard, field]


@helper
def _find_splits(driver: Driver) -> float:
    """Returns a rough time. Whole jobs spare each part the folding, but read other cores' rows and may be uneven."""
    state = driver.workspace
    growth = driver.progress.growth
    n_jobs = growth.n_jobs
    n_parts = state.n_parts
    n_items = growth.n_jobs * len(state.tiles)
    adding = growth.n_job_rows * driver.row_time
    folding = n_jobs * _PART_CELL * len(growth.thresholds)
    state.phase = WHOLE
    if n_items and n_parts > 1 and n_jobs * n_parts <= state.partials.shape[1]:
        longest = adding * min(1.0, _LONGEST_JOB / n_jobs) / len(state.tiles)
        if adding / n_parts + folding < _OTHER_CORES_ROWS * max(adding / driver.queue.n_threads, longest):
            state.phase = BUILD_PARTS
            _share(driver, n_items * n_parts)
            state.phase = JOIN_PARTS
    _share(driver, n_items)
    return float(adding + folding)


@helper
def _move_rows(driver: Driver) -> float:
    """Returns a rough time. In a lopsided tree, this step takes the most."""
    growth = driver.progress.growth
    n_rows = 0
    _share(driver, len(driver.workspace.totals))
    for node in growth.splits[: growth.n_splits]:
        n_rows += growth.stats[node].n_rows
    return _ROW * n_rows


@task
def take_turn(driver: Driver, item: int, worker: int) -> None:
    """Take steps until the tree ends, needs room, or has had its turn."""
    progress = driver.progress
    spent = 0.0
    while progress.step < MAKE_ROOM:
        if progress.step == SUMMARISE:
            _measure(driver)
        elif progress.step == QUANTISE:
            _round(driver)
        elif progress.step == FIND_SPLITS:
            spent += _find_splits(driver)
        else:
            spent += _move_rows(driver)
        if call_task(driver.functions[_ADVANCE], driver.progress_address, 0, 0):
            raise RuntimeError
        if spent >= driver.turn_time:
            return
