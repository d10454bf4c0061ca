"""The steps that make a tree, and the one loop that takes them.

The work is divided in two. A ``RowStore`` does all that touches the rows. The policy (``policy.py``) decides which
nodes to split, from sums alone. They take turns, and talk through a ``Growth`` (``state.py``):

1. ``SUMMARISE``: the store measures the size of the gradients, and the policy chooses integer units for them.
2. ``QUANTISE``: the store turns the gradients into integers, and the policy makes the root from their sums.
3. ``FIND_SPLITS``: the store builds the new nodes' histograms and finds each one's best split. The policy chooses
   a batch of nodes to split.
4. ``PARTITION``: the store sends the batch's rows to their children, and step 3 follows. If the batch is empty,
   the tree is finished, and the store adds its leaf values to the rows' margins.

``step_loop`` calls the store's half of each step, and ``advance`` is the policy's half.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hornbeam.learner.growth.fixed_point import GradientSummary, Units, choose_units, is_precise, unpacked_units
from hornbeam.learner.growth.policy import add_root, choose_splits, plan_jobs
from hornbeam.learner.growth.sampling import ColumnSampler, sample_columns
from hornbeam.learner.growth.state import Growth, lacks_room
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref, Struct
from hornbeam.runtime.parallel.team import Team

SUMMARISE, QUANTISE, FIND_SPLITS, PARTITION, MAKE_ROOM, DONE, NOT_FINITE = range(7)
"""The values of ``TreeProgress.step``. Code compares them by order, and the last three stop the loop.

``MAKE_ROOM`` asks Python for longer arrays, which compiled code cannot allocate.
"""

_NOISE_FACTOR = 2.0  # see ``gain.level_evidence``; 1.5 and 4 give much the same loss
_Store = TypeVar("_Store")


class GradientArrays(NamedTuple):
    """A tree is fitted to the gradients and hessians, and then added to the margins.

    Each is a float32 array of shape (rows,), or (outputs, rows). They are NumPy's arrays, or CuPy's on a GPU.
    """

    gradients: Any
    hessians: Any
    margins: Any


class TreeProgress(Struct):
    """Which step a tree takes next, and the results of its first two."""

    growth = Ref(Growth)
    column_sampler = Ref(ColumnSampler)  # set only if ``growth.tree_mask`` is not empty
    step = Int()
    summary = Array(np.float64)  # (7,): the result of SUMMARISE, as the fields of a GradientSummary
    totals = Array(np.int64)  # (4,): the result of QUANTISE; see ``RowStore.quantise_gradients``
    damping = Float()  # reg_lambda + min_child_weight; an error in a sum of hessians is harmless if far below it

    def __init__(self, growth: Growth) -> None:
        super().__init__(growth=growth, summary=np.empty(len(GradientSummary._fields)), totals=np.empty(4, np.int64))


def step_loop(
    summarise: Callable[[_Store], None],
    quantise: Callable[[_Store], None],
    find_splits: Callable[[_Store], None],
    partition: Callable[[_Store], None],
    next_step: Callable[[_Store], bool],
) -> Callable[[_Store, TreeProgress], None]:
    """Make the loop over a tree's steps. ``next_step`` runs ``advance``, and returns False to pause the loop.

    It is made twice. A table in memory on the CPU uses the compiled loop, whose functions are in ``cpu/driver.py``.
    Everything else uses ``_take_steps_in_python``, which calls the methods of a ``RowStore``.
    """

    def take_steps(store: _Store, progress: TreeProgress) -> None:
        goes_on = True
        while goes_on and progress.step < MAKE_ROOM:
            if progress.step == SUMMARISE:
                summarise(store)
            elif progress.step == QUANTISE:
                quantise(store)
            elif progress.step == FIND_SPLITS:
                find_splits(store)
            else:
                partition(store)
            goes_on = next_step(store)

    return take_steps


class RowStore(ABC):
    """The training rows, wherever they are kept, and a method for each step. Only sums over rows leave it."""

    def __init__(self, growth: Growth, team: Team) -> None:
        self.growth = growth
        self.progress = TreeProgress(growth)
        self._team = team

    @abstractmethod
    def set_arrays(self, arrays: GradientArrays) -> None:
        """Take the gradients, hessians and margins of the next tree."""

    @abstractmethod
    def summarise(self) -> GradientSummary:
        """Measure the gradients and hessians of all rows."""

    @abstractmethod
    def quantise_gradients(self) -> Sequence[int]:
        """Turn the sampled rows' gradients and hessians into integers, in the form and units that ``growth`` has.

        Returns four integers: the sum of the gradients, the sum of the hessians, and the two counts of rows that
        rounding harms (``is_blurred`` and ``is_faint`` in ``fixed_point.py``).
        """

    @abstractmethod
    def find_splits(self) -> None:
        """Build the histograms of ``growth.jobs``, and write ``growth.candidates`` for ``growth.searches``."""

    @abstractmethod
    def partition(self) -> None:
        """Send the rows of ``growth.splits`` to their children, and write the children's ``growth.spans``.

        If there are no splits, add the finished tree to the margins.
        """

    def take_steps(self) -> None:
        """Take steps until the tree ends or needs room. A store may return sooner, and is then called again."""
        _take_steps_in_python(self, self.progress)

    def _note_summary(self) -> None:
        self.progress.summary[:] = self.summarise()

    def _note_totals(self) -> None:
        self.progress.totals[:] = self.quantise_gradients()

    def _next_step(self) -> bool:
        self._team.run(advance, self.progress)
        return True


_take_steps_in_python = step_loop(
    RowStore._note_summary,
    RowStore._note_totals,
    lambda store: store.find_splits(),
    lambda store: store.partition(),
    RowStore._next_step,
)


@task
def advance(progress: TreeProgress, item: int, thread: int) -> None:
    """Do the policy's half of the step in ``progress.step``, and write the next step there.

    It is a task so that it can be called by its address. It runs once, and ignores ``item`` and ``thread``.
    """
    growth = progress.growth
    if progress.step <= QUANTISE:
        progress.step = _settle_units(progress)
    elif progress.step == PARTITION:
        progress.step = FIND_SPLITS if growth.n_splits else DONE
    elif lacks_room(growth):
        progress.step = MAKE_ROOM
    else:  # after FIND_SPLITS, or after the MAKE_ROOM that interrupted it
        choose_splits(growth)
        progress.step = PARTITION
    if progress.step == FIND_SPLITS:
        plan_jobs(growth)
        # Columns are sampled at the root, and again at each step if every node has a mask of its own.
        if len(growth.tree_mask) and (len(growth.masks) > 1 or growth.n_nodes == 1):
            sample_columns(progress.column_sampler)


@helper
def _settle_units(progress: TreeProgress) -> int:
    """After SUMMARISE, choose the units. After QUANTISE, check them and add the root. Returns the next step.

    The fastest form of integers is tried first. If it loses too much, QUANTISE is repeated in the unpacked form.
    """
    growth = progress.growth
    fields = progress.summary
    totals = progress.totals
    summary = GradientSummary(int(fields[0]), fields[1], fields[2], fields[3], fields[4], fields[5], fields[6])
    if not math.isfinite(summary.sum_gradient + summary.sum_hessian):
        return NOT_FINITE
    units = Units(growth.form, growth.gradient_unit, growth.hessian_unit)
    if progress.step == QUANTISE and is_precise(units, summary.n_rows, totals[2], totals[3], progress.damping):
        has_hessians = summary.sum_hessian != 0
        growth.noise = _NOISE_FACTOR * summary.sum_squared_gradient / summary.sum_hessian if has_hessians else 0.0
        add_root(growth, totals[0], totals[1])
        return FIND_SPLITS
    units = unpacked_units(summary) if progress.step == QUANTISE else choose_units(summary)
    growth.form, growth.gradient_unit, growth.hessian_unit = units
    return QUANTISE
