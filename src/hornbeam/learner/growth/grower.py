"""Grows a round's trees: draws each one's samples, and has a row store take the steps of ``steps.py``.

A *row store* holds the binned rows and does all the work on them. The CPU's is in ``cpu/row_store.py``.
"""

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
        self._shape: tuple[int, ...] = ()
        self._arrays: GradientArrays | None = None
        self._arrays_by_output: Sequence[GradientArrays] = ()

    def grow_trees(
        self, settings: TreeSettings, arrays: GradientArrays, round_number: int, parallel_tree: int = 0
    ) -> list[Tree]:
        """Grow a tree for each output, or a single one whose leaves are vectors if the settings ask.

        The arrays are (outputs, rows). ``parallel_tree`` says which of the round's ``num_parallel_tree`` calls this is,
        so that each draws different samples.
        """
        if settings.multi_strategy == "multi_output_tree" and len(arrays.margins) > 1:
            return [self.grow(settings, arrays, round_number, 0, parallel_tree)]
        if arrays is not self._arrays:  # they are usually the same in every round, with new contents
            self._arrays = arrays
            self._arrays_by_output = [GradientArrays(*own) for own in zip(*arrays, strict=True)]
        return [
            self.grow(settings, own, round_number, output, parallel_tree)
            for output, own in enumerate(self._arrays_by_output)
        ]

    def grow(
        self, settings: TreeSettings, arrays: GradientArrays, round_number: int, output: int, parallel_tree: int = 0
    ) -> Tree:
        """Fit one tree to the gradients and hessians, and add its leaf values to ``arrays.margins`` in place.

        The arrays are (rows,), or (outputs, rows) for a tree whose leaves are vectors.
        """
        if arrays.gradients.shape != self._shape:  # split gradients may have another number of outputs in any round
            self._shape = arrays.gradients.shape
            self._settings = None
        if settings is not self._settings:
            self._apply_settings(settings, arrays)
        progress = self._store.progress
        growth = self._store.growth
        growth.row_key, column_key, growth.threshold_key = sample_keys(settings, round_number, output, parallel_tree)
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
        # ``take_steps`` grows the tree. It returns early only to ask for longer arrays, or to let Python see Ctrl-C.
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
        """A subclass may override this to prepare for each tree, as ``ApproxGrower`` does."""
        self._store.set_arrays(arrays)

    def _apply_settings(self, settings: TreeSettings, arrays: GradientArrays) -> None:
        """Make the row store for new settings. A new learning rate alone, as from a schedule, keeps the store."""
        if not differ_only_in_rate(self._settings, settings):
            gradients = arrays.gradients
            self._store = self._make_store(settings, 1 if gradients.ndim == 1 else len(gradients))
            self._configure(self._store, settings)
            self._gradient_sampler = (
                GradientSampler(gradients, self._runner, self._reducer) if settings.samples_by_gradient else None
            )
        self._store.growth.learning_rate = settings.learning_rate
        self._settings = settings

    def _configure(self, store: RowStore, settings: TreeSettings) -> None:
        """Tell a new store how rows and columns are sampled."""
        store.growth.keep_below = ALL_ROWS if settings.samples_by_gradient else int(settings.subsample * ALL_ROWS)
        store.progress.damping = settings.reg_lambda + settings.min_child_weight
        if settings.masks_features:
            schema = self._binned.schema
            store.progress.column_sampler = ColumnSampler(store.growth, settings, schema, self.feature_weights)


def differ_only_in_rate(old: TreeSettings | None, new: TreeSettings) -> bool:
    return old is not None and replace(old, learning_rate=new.learning_rate) == new


def not_finite(arrays: GradientArrays, round_number: int) -> ValueError:
    """The error that names the first row whose gradient or hessian is NaN or infinite."""
    at = int(np.isfinite(arrays.gradients + 0 * arrays.hessians).argmin())  # 0 times an infinity is NaN
    row = at % arrays.gradients.shape[-1]
    gradient = float(arrays.gradients.ravel()[at])
    hessian = float(arrays.hessians.ravel()[at])
    return ValueError(
        f"round {round_number}: row {row} has the gradient {gradient} and the hessian {hessian}. "
        "The objective must give finite values; if training diverged, lower learning_rate"
    )
