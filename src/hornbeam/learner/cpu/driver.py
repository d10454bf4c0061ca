"""Takes a tree's steps on rows in memory without leaving compiled code. Python would double a small tree's time."""

import numpy as np

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.gradients import measure_spread, round_gradients
from hornbeam.learner.cpu.jobs import BUILD_PARTS, JOIN_PARTS, WHOLE, run_job
from hornbeam.learner.cpu.partition import move_rows
from hornbeam.learner.growth.steps import FIND_SPLITS, MAKE_ROOM, MEASURE, ROUND, Course, advance
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import call_task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.parallel.team import Board, Team, share_out

TURN_NANOSECONDS = 1e8  # by the estimates below; Python sees Ctrl-C only between turns
_TASKS = measure_spread, round_gradients, run_job, move_rows, advance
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
    course = Ref(Course)
    buffers = Ref(Buffers)
    board = Ref(Board)
    course_address = Int()
    buffers_address = Int()
    functions = Array(np.int64)
    row_time = Float()
    turn_time = Float()

    def __init__(self, binned: Binned, course: Course, buffers: Buffers, team: Team) -> None:
        super().__init__(course=course, buffers=buffers, board=team.board, row_time=row_nanoseconds(binned))
        self.course_address = course.address
        self.buffers_address = buffers.address
        self.turn_time = TURN_NANOSECONDS
        self.functions = np.array([each.address for each in _TASKS])


@helper
def _share(driver: Driver, n_items: int) -> None:
    share_out(driver.board, driver.functions[driver.course.step], driver.buffers_address, n_items)


@helper
def _measure(driver: Driver) -> None:
    state = driver.buffers
    total = driver.course.spread
    _share(driver, len(state.totals))
    total[0] = state.gradients.shape[1]
    for field in range(len(state.spread)):
        parts = state.spread[field]
        so_far = 0.0
        for block in range(len(parts)):
            so_far = max(so_far, parts[block]) if 2 <= field <= 3 else so_far + parts[block]
        total[1 + field] = so_far


@helper
def _round(driver: Driver) -> None:
    state = driver.buffers
    course = driver.course
    state.form = course.form
    state.scale_g = 1 / course.growth.unit_g
    state.scale_h = 1 / course.growth.unit_h
    state.row_key = course.row_key
    state.keep_below = course.keep_below
    _share(driver, len(state.totals))
    for field in range(len(course.totals)):
        course.totals[field] = 0
        for shard in range(len(state.totals)):
            course.totals[field] += state.totals[shard, field]


@helper
def _find_splits(driver: Driver) -> float:
    """Returns a rough time. Whole jobs spare each part the folding, but read other cores' rows and may be uneven."""
    state = driver.buffers
    growth = driver.course.growth
    n_jobs = growth.n_jobs
    n_parts = state.n_parts
    n_items = growth.n_jobs * len(state.tiles)
    adding = growth.n_job_rows * driver.row_time
    folding = n_jobs * _PART_CELL * len(growth.thresholds)
    state.phase = WHOLE
    if n_items and n_parts > 1 and n_jobs * n_parts <= state.partials.shape[1]:
        longest = adding * min(1.0, _LONGEST_JOB / n_jobs) / len(state.tiles)
        if adding / n_parts + folding < _OTHER_CORES_ROWS * max(adding / driver.board.n_threads, longest):
            state.phase = BUILD_PARTS
            _share(driver, n_items * n_parts)
            state.phase = JOIN_PARTS
    _share(driver, n_items)
    return float(adding + folding)


@helper
def _move_rows(driver: Driver) -> float:
    """Returns a rough time. In a lopsided tree, this step takes the most."""
    growth = driver.course.growth
    n_rows = 0
    _share(driver, len(driver.buffers.totals))
    for node in growth.splits[: growth.n_splits]:
        n_rows += growth.work[node].n_rows
    return _ROW * n_rows


@task
def take_turn(driver: Driver, item: int, worker: int) -> None:
    """Take steps until the tree ends, needs room, or has had its turn."""
    course = driver.course
    spent = 0.0
    while course.step < MAKE_ROOM:
        if course.step == MEASURE:
            _measure(driver)
        elif course.step == ROUND:
            _round(driver)
        elif course.step == FIND_SPLITS:
            spent += _find_splits(driver)
        else:
            spent += _move_rows(driver)
        if call_task(driver.functions[_ADVANCE], driver.course_address, 0, 0):
            raise RuntimeError
        if spent >= driver.turn_time:
            return
