"""The growth loop. The policy decides what to do next, and the rows, wherever they are, do it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binned import Binned
from hornbeam.forest.tree import Tree
from hornbeam.grow.columns import ColumnSampler, sample_columns
from hornbeam.grow.cpu.rows import CpuRows
from hornbeam.grow.draws import tree_key
from hornbeam.grow.fixed_point import Spread, Units, choose_units, is_precise, wide_units
from hornbeam.grow.gradient_sample import GradientSampler
from hornbeam.grow.policy import expand, plan_jobs, plant_root
from hornbeam.grow.settings import TreeSettings
from hornbeam.grow.state import Growth
from hornbeam.grow.vector.rows import VectorRows
from hornbeam.runtime.reducer import ALONE, Reducer
from hornbeam.runtime.team import Team

_NOISE_FACTOR = 2.0  # levels must explain as much again as noise does; 1.5 and 4 give much the same loss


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
        place_rows: Callable[[Binned, TreeSettings, Team], Rows] = CpuRows,
        device: Any = None,
        reducer: Reducer = ALONE,
    ) -> None:
        """A ``device`` runs tasks on the rows' arrays in place of the team."""
        self._binned, self._team, self._place_rows, self._runner = binned, team, place_rows, device or team
        self._reducer = reducer
        self.feature_weights: NDArray[np.float32] | None = None
        self._settings: TreeSettings | None = None
        self._sampler: ColumnSampler | None = None
        self._by_gradient: GradientSampler | None = None

    def grow(
        self,
        settings: TreeSettings,
        gradient: Any,
        hessian: Any,
        margin: Any,
        round_number: int,
        output: int,
        parallel: int = 0,
    ) -> Tree:
        """Fit a tree to float32 gradients and hessians of shape (rows,), and add it to ``margin``.

        Arrays of shape (outputs, rows) give a tree whose leaves are vectors.
        """
        if settings is not self._settings:
            self._prepare(settings, gradient)
        rows, growth, sampler, run = self._rows, self._rows.growth, self._sampler, self._team.run
        identity = (settings.seed, round_number, output) + ((parallel,) if parallel else ())
        spread = rows.measure(gradient, hessian, margin)
        if not math.isfinite(spread.sum_g + spread.sum_h):
            raise _not_finite(gradient, hessian, round_number)
        if self._by_gradient:
            kept = self._by_gradient.sample(gradient, hessian, settings.subsample, tree_key("rows", *identity))
            spread = rows.measure(*kept, margin)
        self._round_gradients(settings, spread, identity)
        run(plant_root, growth)
        if sampler:
            sampler.key = tree_key("columns", *identity)
        while True:
            run(plan_jobs, growth)
            if sampler and (settings.masks_each_node or growth.n_nodes == 1):
                run(sample_columns, sampler)
            rows.find_splits()
            growth.make_room()
            run(expand, growth)
            rows.move_rows()
            if not growth.n_splits:
                return growth.tree(output)

    def _prepare(self, settings: TreeSettings, gradient: Any) -> None:
        if self._settings is None or replace(self._settings, learning_rate=settings.learning_rate) != settings:
            place = self._place_rows if gradient.ndim == 1 else partial(VectorRows, n_outputs=len(gradient))
            self._rows = place(self._binned, settings, self._team)
            self._sampler = self._by_gradient = None
            if settings.masks_features:
                self._sampler = ColumnSampler(self._rows.growth, settings, self._binned.schema, self.feature_weights)
            if settings.sampling_method == "gradient_based" and settings.subsample < 1:
                self._by_gradient = GradientSampler(gradient, self._runner, self._reducer)
        self._rows.growth.learning_rate, self._settings = settings.learning_rate, settings

    def _round_gradients(self, settings: TreeSettings, spread: Spread, identity: tuple[int, ...]) -> None:
        growth, units = self._rows.growth, choose_units(spread)
        rate = 1 if self._by_gradient else settings.subsample
        sample = tree_key("rows", *identity) if rate < 1 else 0, int(rate * 2**32)
        growth.root_g, growth.root_h, n_blurred, n_faint = self._rows.round_gradients(units, *sample)
        if not is_precise(units, spread.n_rows, n_blurred, n_faint, settings.reg_lambda + settings.min_child_weight):
            units = wide_units(spread)
            growth.root_g, growth.root_h, _, _ = self._rows.round_gradients(units, *sample)
        growth.unit_g, growth.unit_h = units.g, units.h
        growth.noise = _NOISE_FACTOR * spread.sum_g_squared / spread.sum_h if spread.sum_h else 0.0


def _not_finite(gradient: Any, hessian: Any, round_number: int) -> ValueError:
    at = int(np.isfinite(gradient + 0 * hessian).argmin())
    row, gradient, hessian = at % gradient.shape[-1], gradient.ravel(), hessian.ravel()
    return ValueError(
        f"round {round_number}: row {row} has the gradient {float(gradient[at])} and the hessian "
        f"{float(hessian[at])}. The objective must give finite values; if training diverged, lower learning_rate"
    )
