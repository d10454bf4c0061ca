"""The order of the steps that make a tree. ``advance`` does the policy's part, and names what the rows do next.

It is compiled, so that rows in memory can take step after step without returning to Python.
"""

import math

import numpy as np

from hornbeam.learner.growth.columns import ColumnSampler, sample_columns
from hornbeam.learner.growth.fixed_point import Spread, Units, choose_units, is_precise, wide_units
from hornbeam.learner.growth.policy import expand, plan_jobs, plant_root
from hornbeam.learner.growth.state import Growth, lacks_room
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct

MEASURE, ROUND, FIND_SPLITS, MOVE_ROWS, MAKE_ROOM, DONE, NOT_FINITE = range(7)
_NOISE_FACTOR = 2.0  # levels must explain as much again as noise does; 1.5 and 4 give much the same loss


class Course(Struct):
    """Where a tree stands, and what the rows' first two steps are given and give."""

    growth = Ref(Growth)
    sampler = Ref(ColumnSampler)  # set only if the growth has a tree_mask
    step = Int()
    spread = Array(np.float64)  # the fields of a Spread, from MEASURE
    form = Int()
    row_key = Int()
    keep_below = Int()  # a row is sampled if its draw is
    totals = Array(np.int64)  # from ROUND: the two sums, then the blurred and the faint rows
    damping = Float()


@helper
def _choose_form(course: Course) -> int:
    """After MEASURE, take the fastest form. After ROUND, fall back to the wide one if that lost too much."""
    growth = course.growth
    given = course.spread
    totals = course.totals
    spread = Spread(int(given[0]), given[1], given[2], given[3], given[4], given[5], given[6])
    if not math.isfinite(spread.sum_g + spread.sum_h):
        return NOT_FINITE
    units = Units(course.form, growth.unit_g, growth.unit_h)
    if course.step == ROUND and is_precise(units, spread.n_rows, totals[2], totals[3], course.damping):
        growth.noise = _NOISE_FACTOR * spread.sum_g_squared / spread.sum_h if spread.sum_h else 0.0
        plant_root(growth, totals[0], totals[1])
        return FIND_SPLITS
    course.form, growth.unit_g, growth.unit_h = wide_units(spread) if course.step == ROUND else choose_units(spread)
    return ROUND


@task
def advance(course: Course, item: int, worker: int) -> None:
    """Replace the step just taken by the next."""
    growth = course.growth
    if course.step <= ROUND:
        course.step = _choose_form(course)
    elif course.step == MOVE_ROWS:
        course.step = FIND_SPLITS if growth.n_splits else DONE
    elif lacks_room(growth):
        course.step = MAKE_ROOM
    else:
        expand(growth)
        course.step = MOVE_ROWS
    if course.step == FIND_SPLITS:
        plan_jobs(growth)
        if len(growth.tree_mask) and (len(growth.masks) > 1 or growth.n_nodes == 1):
            sample_columns(course.sampler)
