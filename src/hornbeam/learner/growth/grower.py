"""Grows a round's trees: draws each one's samples, and has a row store take the steps of ``steps.py``."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.growth.sampling import ALL_ROWS, ColumnSampler, GradientSampler, Runner, sample_keys
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.steps import DONE, MAKE_ROOM, NOT_FINITE, SUMMARISE, GradientArrays, RowStore, advance
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.parallel.team import Team


class Grower:
    """Grows trees on one binned table. Its row store serves tree after tree, until the settings change.

    ``make_store(settings, n_outputs)`` makes the store for trees with that many values in a leaf. ``device`` is the
    GPU, if the gradients lie on one.
    """

    def __init__(
        self,
        binned: Binned,
        team: Team,
        make_store: Callable[[TreeSettings, int], RowStore],
        device: Runner | None = None,
        reducer: Reducer = ALONE,
    ) -> None:
        self.feature_weights: NDArray[np.float32] | None = None
        self._binned = binned
        self._team = team
        self._make_store = make_store
        self._runner = device or team
        self._reducer = reducer
        self._settings: TreeSettings | None = None
        self._arrays: GradientArrays | None = None
        self._arrays_by_output: Sequence[GradientArrays] = ()

    def grow_each(
        self, settings: TreeSettings, arrays: GradientArrays, round_number: int, parallel: int = 0
    ) -> list[Tree]:
        """A tree for each output of (outputs, rows) arrays, or one whose leaves are vectors if the settings ask.

        ``parallel`` counts the calls within a round, up to ``num_parallel_tree``. Each draws other samples.
        """
        if settings.multi_strategy == "multi_output_tree" and len(arrays.margins) > 1:
            return [self.grow(settings, arrays, round_number, 0, parallel)]
        if arrays is not self._arrays:  # they are usually the same in every round, with new contents
            self._arrays = arrays
            self._arrays_by_output = [GradientArrays(*own) for own in zip(*arrays, strict=True)]
        return [
            self.grow(settings, own, round_number, output, parallel)
            for output, own in enumerate(self._arrays_by_output)
        ]

    def grow(
        self, settings: TreeSettings, arrays: GradientArrays, round_number: int, output: int, parallel: int = 0
    ) -> Tree:
        """Fit one tree to the gradients and hessians, and add it to the margins."""
        if settings is not self._settings:
            self._adopt(settings, arrays)
        progress = self._store.progress
        growth = self._store.growth
        growth.row_key, column_key = sample_keys(settings, round_number, output, parallel)
        if settings.masks_features:
            progress.column_sampler.key = column_key
            progress.column_sampler.round_number = round_number
        if self._gradient_sampler:
            gradients, hessians, margins = arrays
            if not math.isfinite(gradients.sum(dtype=float) + hessians.sum(dtype=float)):
                raise not_finite(arrays, round_number)
            sampled = self._gradient_sampler.sample(gradients, hessians, settings.subsample, growth.row_key)
            arrays = GradientArrays(*sampled, margins)
        self._set_arrays(arrays)
        progress.step = SUMMARISE
        while (step := progress.step) < DONE:
            if step == MAKE_ROOM:
                growth.make_room()
                self._team.run(advance, progress)
            else:
                self._store.take_steps()
        if step == NOT_FINITE:
            raise not_finite(arrays, round_number)
        return growth.tree(output)

    def _set_arrays(self, arrays: GradientArrays) -> None:
        self._store.set_arrays(arrays)

    def _adopt(self, settings: TreeSettings, arrays: GradientArrays) -> None:
        """Get ready for new settings. A new learning rate alone, as from a schedule, keeps the store."""
        if not differ_only_in_rate(self._settings, settings):
            gradients = arrays.gradients
            self._store = self._make_store(settings, 1 if gradients.ndim == 1 else len(gradients))
            self._configure(self._store, settings)
            self._gradient_sampler = (
                GradientSampler(gradients, self._runner, self._reducer) if settings.by_gradient else None
            )
        self._store.growth.learning_rate = settings.learning_rate
        self._settings = settings

    def _configure(self, store: RowStore, settings: TreeSettings) -> None:
        """Tell a new store how rows and columns are sampled."""
        store.growth.keep_below = ALL_ROWS if settings.by_gradient else int(settings.subsample * ALL_ROWS)
        store.progress.damping = settings.reg_lambda + settings.min_child_weight
        if settings.masks_features:
            schema = self._binned.schema
            store.progress.column_sampler = ColumnSampler(store.growth, settings, schema, self.feature_weights)


def differ_only_in_rate(old: TreeSettings | None, new: TreeSettings) -> bool:
    return old is not None and replace(old, learning_rate=new.learning_rate) == new


def not_finite(arrays: GradientArrays, round_number: int) -> ValueError:
    """The error that names the first row whose gradient or hessian is NaN or infinite."""
    at = int(np.isfinite(arrays.gradients + 0 * arrays.hessians).argmin())
    row = at % arrays.gradients.shape[-1]
    gradient = float(arrays.gradients.ravel()[at])
    hessian = float(arrays.hessians.ravel()[at])
    return ValueError(
        f"round {round_number}: row {row} has the gradient {gradient} and the hessian {hessian}. "
        "The objective must give finite values; if training diverged, lower learning_rate"
    )
