"""The growth loop. The policy decides what to do next, and the rows, wherever they are, do it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.forest.tree import Tree
from hornbeam.grow.columns import ColumnSampler
from hornbeam.grow.draws import tree_key
from hornbeam.grow.fixed_point import ALL_ROWS, Spread, Units
from hornbeam.grow.gradient_sample import GradientSampler
from hornbeam.grow.settings import TreeSettings
from hornbeam.grow.state import Growth
from hornbeam.grow.steps import DONE, FIND_SPLITS, MEASURE, MOVE_ROWS, NOT_FINITE, ROUND, Course, advance
from hornbeam.grow.vector.rows import VectorRows
from hornbeam.runtime.reducer import ALONE, Reducer
from hornbeam.runtime.team import Team


class Lines(NamedTuple):
    """Float32 arrays of shape (rows,), or (outputs, rows). A tree is fitted to the first two and added to the last."""

    gradient: Any
    hessian: Any
    margin: Any


class Rows(Protocol):
    """The training rows, in whatever shards hold them. Only integer sums leave them."""

    growth: Growth

    def measure(self, gradient: Any, hessian: Any, margin: Any) -> Spread:
        """Take the arrays of the next tree, and measure its gradients."""

    def round_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        """Give the root the sampled rows' integers. Returns their two sums, then the blurred and faint rows."""

    def find_splits(self) -> None:
        """Carry out the jobs, and write the candidates of the searches."""

    def move_rows(self) -> None:
        """Partition the batch of splits and write their children's spans; with none, update the margins."""


class Grower:
    """Grows trees on one binned table, reusing its buffers while the settings allow."""

    def __init__(
        self,
        binned: Binned,
        team: Team,
        place_rows: Callable[[Binned, TreeSettings, Team], Rows] | None,
        device: Any = None,
        reducer: Reducer = ALONE,
    ) -> None:
        """A subclass may place the rows itself. A ``device`` runs tasks on the rows' arrays in place of the team."""
        self._binned, self._team, self._place_rows, self._runner = binned, team, place_rows, device or team
        self._reducer = reducer
        self.feature_weights: NDArray[np.float32] | None = None
        self._settings: TreeSettings | None = None
        self._split: tuple[Lines | None, Sequence[Lines]] = None, ()

    def grow_each(self, settings: TreeSettings, lines: Lines, round_number: int, parallel: int = 0) -> list[Tree]:
        """A tree for each output of (outputs, rows) arrays, or one whose leaves are vectors if the settings ask."""
        if settings.multi_strategy == "multi_output_tree" and len(lines.margin) > 1:
            return [self.grow(settings, lines, round_number, 0, parallel)]
        if self._split[0] is not lines:
            self._split = lines, [Lines(*each) for each in zip(*lines, strict=True)]
        return [self.grow(settings, each, round_number, output, parallel) for output, each in enumerate(self._split[1])]

    def grow(self, settings: TreeSettings, lines: Lines, round_number: int, output: int, parallel: int = 0) -> Tree:
        if settings is not self._settings:
            if not differ_only_in_rate(self._settings, settings):
                self._prepare(settings, lines.gradient)
            self._course.growth.learning_rate, self._settings = settings.learning_rate, settings
        course = self._course
        course.row_key, column_key = sample_keys(settings, round_number, output, parallel)
        if settings.masks_features:
            course.sampler.key = column_key
            course.sampler.round_number = round_number
        if self._by_gradient:
            if not math.isfinite(lines.gradient.sum(dtype=float) + lines.hessian.sum(dtype=float)):
                raise not_finite(lines, round_number)
            kept = self._by_gradient.sample(lines.gradient, lines.hessian, settings.subsample, course.row_key)
            lines = Lines(*kept, lines.margin)
        course.step = MEASURE
        self._take_steps(lines)
        if course.step == NOT_FINITE:
            raise not_finite(lines, round_number)
        return course.growth.tree(output)

    def _take_steps(self, lines: Lines) -> None:
        course, rows, growth = self._course, self._rows, self._rows.growth
        while (step := course.step) < DONE:
            if step == MEASURE:
                course.spread[:] = rows.measure(*lines)
            elif step == ROUND:
                units = Units(course.form, growth.unit_g, growth.unit_h)
                course.totals[:] = rows.round_gradients(units, course.row_key, course.keep_below)
            elif step == FIND_SPLITS:
                rows.find_splits()
            elif step == MOVE_ROWS:
                rows.move_rows()
            else:
                growth.make_room()
            self._team.run(advance, course)

    def _prepare(self, settings: TreeSettings, gradient: Any) -> None:
        self._course = self._new_course(self._place(settings, gradient), settings)
        self._by_gradient = GradientSampler(gradient, self._runner, self._reducer) if settings.by_gradient else None

    def _place(self, settings: TreeSettings, gradient: Any) -> Growth:
        place = self._place_rows if gradient.ndim == 1 else partial(VectorRows, n_outputs=len(gradient))
        assert place is not None
        self._rows = place(self._binned, settings, self._team)
        return self._rows.growth

    def _new_course(self, growth: Growth, settings: TreeSettings) -> Course:
        course = Course(growth=growth, spread=np.empty(len(Spread._fields)), totals=np.empty(4, np.int64))
        course.keep_below = ALL_ROWS if settings.by_gradient else int(settings.subsample * ALL_ROWS)
        course.damping = settings.reg_lambda + settings.min_child_weight
        if settings.masks_features:
            course.sampler = ColumnSampler(growth, settings, self._binned.schema, self.feature_weights)
        return course


def differ_only_in_rate(old: TreeSettings | None, new: TreeSettings) -> bool:
    return old is not None and replace(old, learning_rate=new.learning_rate) == new


def sample_keys(settings: TreeSettings, round_number: int, output: int, parallel: int) -> tuple[int, int]:
    """The keys by which a tree draws its rows and its columns."""
    identity = (settings.seed, round_number, output) + ((parallel,) if parallel else ())
    row_key = tree_key("rows", *identity) if settings.subsample < 1 else 0
    return row_key, tree_key("columns", *identity) if settings.masks_features else 0


def not_finite(lines: Lines, round_number: int) -> ValueError:
    gradient, hessian, _ = lines
    at = int(np.isfinite(gradient + 0 * hessian).argmin())
    row, gradient, hessian = at % gradient.shape[-1], gradient.ravel(), hessian.ravel()
    return ValueError(
        f"round {round_number}: row {row} has the gradient {float(gradient[at])} and the hessian "
        f"{float(hessian[at])}. The objective must give finite values; if training diverged, lower learning_rate"
    )
