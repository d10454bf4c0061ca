"""Training with dropout, at a cost that follows the dropped trees and not the whole forest."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.custom import CustomObjective
from hornbeam.boosting.tracked import TrackedSet
from hornbeam.boosting.trainer import Trainer
from hornbeam.dmatrix import DMatrix
from hornbeam.forest.dropout import reweighted
from hornbeam.forest.running import RunningMargins
from hornbeam.forest.tree import LEAF, Tree
from hornbeam.grow.settings import TreeSettings
from hornbeam.runtime.jit import kernel
from hornbeam.runtime.team import Team

_MOST_KEPT_BYTES = 1 << 30  # past this, a set walks its later trees again whenever their weights change
_GRID_BITS = 36  # below the first tree's largest leaf. That leaves float64 17 bits above it
_FEW_ADDITIONS = 1 << 20

_Change = tuple[NDArray[Any], NDArray[np.float64], NDArray[np.float64]]


@kernel
def _add_leaves(leaves: NDArray[Any], values: NDArray[np.float64], sums: NDArray[np.float64]) -> None:
    for row in range(len(leaves)):
        sums[row] += values[leaves[row]]


class ReweightedSet(TrackedSet):
    """Keeps each row's leaf in each tree, so that a change of weight is one look-up a row.

    Weighted leaves are rounded to a grid on which float64 sums are exact. The margins thus depend on
    the trees and not on their history, and a reloaded model trains on identically.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._start, self._sums = self.margins.copy(), np.zeros(self.margins.shape)
        self._numbers = np.empty_like(self.margins[:1])
        self._shown: list[Tree] = []
        self._leaves: dict[int, NDArray[Any]] = {}
        self._unit, self._kept_bytes = 0.0, 0

    def follow(self, matrix: DMatrix) -> RunningMargins:
        if self._running is None:
            self._running = matrix.running_margins(self._model.schema, self._numbers, self._processor)
        return self._running

    def catch_up(self, matrix: DMatrix, threads: Team) -> None:
        self.follow(matrix)
        self.show(self._model.forest.trees, threads)

    def show(self, trees: list[Tree], threads: Team) -> None:
        """Make the margins those of the trees shown last at other weights, and of any that follow them."""
        changes: list[_Change] = []
        for position, tree in enumerate(trees):
            old = self._shown[position] if position < len(self._shown) else None
            if tree is not old:
                values = self._on_grid(tree) if old is None else self._on_grid(tree) - self._on_grid(old)
                leaves = self._leaves_of(position, tree, threads)
                changes += [(leaves, line, self._sums[tree.output + k]) for k, line in enumerate(values)]
                if position not in self._leaves:
                    self._apply(changes, threads)
        self._apply(changes, threads)
        self._shown = trees[:]
        np.add(self._start, self._sums, out=self.margins, casting="same_kind")

    def _on_grid(self, tree: Tree) -> NDArray[np.float64]:
        """(width, leaves) weighted values."""
        values = np.ascontiguousarray(tree.values[tree.nodes["left"] == LEAF].T, np.float64)
        if not self._unit and values.any():
            self._unit = math.ldexp(1, math.frexp(np.abs(values).max())[1] - _GRID_BITS)
        return np.rint(values * (tree.weight / self._unit)) * self._unit if self._unit else values

    def _leaves_of(self, position: int, tree: Tree, threads: Team) -> NDArray[Any]:
        """Each row's leaf, counted among the leaves. It is the margin of a tree whose values are those counts."""
        if position in self._leaves:
            return self._leaves[position]
        assert self._running is not None
        counts = np.cumsum(tree.nodes["left"] == LEAF) - 1
        numbered = replace(tree, values=counts.astype(np.float32)[:, None], output=0, weight=1.0)
        self._numbers.fill(0)
        self._running.add([numbered], self._model.forest.precise, threads)
        leaves: NDArray[Any] = self._numbers[0].astype(np.min_scalar_type(counts[-1]))
        if self._kept_bytes + leaves.nbytes <= _MOST_KEPT_BYTES:
            self._leaves[position], self._kept_bytes = leaves, self._kept_bytes + leaves.nbytes
        return leaves

    def _apply(self, changes: list[_Change], threads: Team) -> None:
        """Carry out the changes, and empty their list."""

        def add(rows: slice) -> None:
            for leaves, values, sums in changes:
                _add_leaves(leaves[rows], values, sums[rows])

        n_rows = self._sums.shape[1]
        if n_rows * len(changes) < _FEW_ADDITIONS:
            add(slice(None))
        else:
            share = -(-n_rows // threads.size)
            threads.map(add, [slice(start, start + share) for start in range(0, n_rows, share)])
        changes.clear()


class DropoutTrainer(Trainer):
    """Fits each round to the margins of the trees that are not dropped."""

    _set_kind = ReweightedSet
    training_set: ReweightedSet

    def add_round(self, settings: TreeSettings, custom: CustomObjective | None) -> None:
        forest = self.model.forest
        self._dropped = self._params.dropout.choose(forest, settings.seed)
        if self._dropped:
            self._show(reweighted(forest.trees, self._dropped, 0))
        super().add_round(settings, custom)

    def _keep(self, trees: list[Tree], settings: TreeSettings) -> None:
        forest = self.model.forest
        of_old, of_new = self._params.dropout.factors(len(self._dropped), settings.learning_rate)
        trees = reweighted(trees, range(len(trees)), of_new)
        forest.trees = reweighted(forest.trees, self._dropped, of_old)
        forest.add_round(trees)
        self._show(forest.trees)

    def _show(self, trees: list[Tree]) -> None:
        self.training_set.show(trees, self._threads)
        self._processor.copy_in(self._gradients.margins, self.training_set.margins)
