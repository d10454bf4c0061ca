"""The order of the steps that make a tree. ``advance`` does the policy's part, and names what the rows do next.

It is compiled, so that rows in memory can take step after step without returning to Python.
"""

import math

import numpy as np

from hornbeam.learner.growth.fixed_point import GradientSummary, Units, choose_units, is_precise, unpacked_units
from hornbeam.learner.growth.policy import expand, plan_jobs, plant_root
from hornbeam.learner.growth.sampling import ColumnSampler, sample_columns
from hornbeam.learner.growth.state import Growth, lacks_room
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct

SUMMARISE, QUANTISE, FIND_SPLITS, PARTITION, MAKE_ROOM, DONE, NOT_FINITE = range(7)
_NOISE_FACTOR = 2.0  # levels must explain as much again as noise does; 1.5 and 4 give much the same loss


class TreeProgress(Struct):
    """Where a tree stands, and what the rows' first two steps are given and give."""

    growth = Ref(Growth)
    sampler = Ref(ColumnSampler)  # set only if the growth has a tree_mask
    step = Int()
    summary = Array(np.float64)  # the fields of a GradientSummary, from SUMMARISE
    form = Int()
    row_key = Int()
    keep_below = Int()  # a row is sampled if its draw is
    totals = Array(np.int64)  # from QUANTISE: the two sums, then the blurred and the faint rows
    damping = Float()


@helper
def _choose_form(progress: TreeProgress) -> int:
    """After SUMMARISE, take the fastest form. After QUANTISE, fall back to the wide one if that lost too much."""
    growth = progress.growth
    given = progress.summary
    totals = progress.totals
    summary = GradientSummary(int(given[0]), given[1], given[2], given[3], given[4], given[5], given[6])
    if not math.isfinite(summary.sum_gradient + summary.sum_hessian):
        return NOT_FINITE
    units = Units(progress.form, growth.gradient_unit, growth.hessian_unit)
    if progress.step == QUANTISE and is_precise(units, summary.n_rows, totals[2], totals[3], progress.damping):
        growth.noise = (
            _NOISE_FACTOR * summary.sum_squared_gradient / summary.sum_hessian if summary.sum_hessian else 0.0
        )
        plant_root(growth, totals[0], totals[1])
        return FIND_SPLITS
    progress.form, growth.gradient_unit, growth.hessian_unit = (
        unpacked_units(summary) if progress.step == QUANTISE else choose_units(summary)
    )
    return QUANTISE


@task
def advance(progress: TreeProgress, item: int, worker: int) -> None:
    """Replace the step just taken by the next."""
    growth = progress.growth
    if progress.step <= QUANTISE:
        progress.step = _choose_form(progress)
    elif progress.step == PARTITION:
        progress.step = FIND_SPLITS if growth.n_splits else DONE
    elif lacks_room(growth):
        progress.step = MAKE_ROOM
    else:
        expand(growth)
        progress.step = PARTITION
    if progress.step == FIND_SPLITS:
        plan_jobs(growth)
        if len(growth.tree_mask) and (len(growth.masks) > 1 or growth.n_nodes == 1):
            sample_columns(progress.sampler)
