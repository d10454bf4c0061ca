"""Training with dropout, at a cost that follows the dropped trees and not the whole forest."""

import math
from dataclasses import replace
from itertools import compress, count
from operator import is_not
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.matrix_data import MatrixData
from hornbeam.learner.boosting.custom import CustomObjective
from hornbeam.learner.boosting.tracked import TrackedSet
from hornbeam.learner.boosting.trainer import Trainer
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.model.dropout import reweighted, weights_of
from hornbeam.model.prediction.running_margins import RunningMargins
from hornbeam.model.tree import LEAF, Tree
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import load_at, unsigned
from hornbeam.runtime.jit.struct import Array, Float, Int, Struct, address_of
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.team import Team

_MOST_KEPT_BYTES = 1 << 30  # past this, a set walks its later trees again whenever their weights change
_GRID_BITS = 36  # the grid is this many bits finer than the first tree's largest leaf, so sums may be 2^17 times it
_BLOCK_ROWS = 4096  # their sums stay in the first cache while every changed tree is added
_LOOKUPS_IN_A_SLICE = 1 << 26

_TREE_RECORD = np.dtype(
    [
        ("leaves", "i8"),  # the address of each row's leaf, counted among the leaves; 0 if they are not kept
        ("leaf_bytes", "i8"),  # 1, 2 or 4
        ("values", "i8"),  # the address of the leaves' (width, n_leaves) float32 values
        ("n_leaves", "i8"),
        ("width", "i8"),
        ("output", "i8"),
        ("weight", "f8"),  # at which the tree is in the sums
    ]
)


class _Reweighting(Struct):
    """Brings some trees to new weights in ``sums``. An item is a block of rows."""

    trees = Array(_TREE_RECORD)
    new_weights = Array(np.float64)
    unit = Float()  # of the grid
    first_item = Int()
    changes = Array(np.float64, 2)  # (threads, leaves), for the task's own use
    sums = Array(np.float64, 2)  # (outputs, rows), written


@helper
def _add_by_leaf(address: int, kind: Any, size: int, changes: NDArray[np.float64], sums: NDArray[np.float64]) -> None:
    """Add each row's change. The rows' leaves lie at ``address``, as integers of a ``kind`` that has ``size`` bytes."""
    for row in range(len(sums)):
        sums[unsigned(row)] += changes[unsigned(load_at(address, size * row, kind))]


@task
def _reweight(state: _Reweighting, item: int, thread: int) -> None:
    """Add to ``state.sums``, for one block of rows, the change that each tree's new weight makes."""
    start = (state.first_item + item) * _BLOCK_ROWS
    changes = state.changes[thread]
    for position in range(len(state.trees)):
        tree = state.trees[position]
        old = tree.weight / state.unit
        new = state.new_weights[position] / state.unit
        leaves = tree.leaves + tree.leaf_bytes * start
        for column in range(tree.width):
            for leaf in range(tree.n_leaves):
                value = np.float64(load_at(tree.values, 4 * (column * tree.n_leaves + leaf), np.float32))
                changes[unsigned(leaf)] = (np.rint(value * new) - np.rint(value * old)) * state.unit
            sums = state.sums[tree.output + column, start : start + _BLOCK_ROWS]
            if tree.leaf_bytes == 1:
                _add_by_leaf(leaves, np.uint8, 1, changes, sums)
            elif tree.leaf_bytes == 2:
                _add_by_leaf(leaves, np.uint16, 2, changes, sums)
            else:
                _add_by_leaf(leaves, np.uint32, 4, changes, sums)


class ReweightedSet(TrackedSet):
    """Keeps each row's leaf in each tree, so that a change of weight is one look-up a row.

    Weighted leaves are rounded to a grid on which float64 sums are exact. The margins thus depend on
    the trees and not on their history, and a reloaded model trains on identically.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._start = self.margins.copy()
        self._reweighting = _Reweighting(sums=np.zeros(self.margins.shape))
        self._numbers = np.empty_like(self.margins[:1])
        self._trees: list[Tree] = []  # those in the margins
        self._records = np.zeros(0, _TREE_RECORD)  # one for each of those, and then spare ones
        self._kept: list[NDArray[Any]] = []  # the arrays whose addresses the records hold
        self._kept_bytes = 0
        self._unit = 0.0

    def margin_updater(self, matrix: MatrixData) -> RunningMargins:
        if self._running is None:
            self._running = self._running_margins(matrix, self._numbers)
        return self._running

    def catch_up(self, matrix: MatrixData, threads: Team) -> None:
        self.margin_updater(matrix)
        trees = self._model.forest.trees
        self.set_trees(trees, list(compress(count(), map(is_not, trees, self._trees))), threads)

    def set_trees(self, trees: list[Tree], changed: list[int], threads: Team) -> None:
        """Make the margins those of ``trees``: the trees set last, some with other weights, and any later ones."""
        added = range(len(self._trees), len(trees))
        self._trees = trees[:]
        for position in added:
            self._add_record(position, threads)
        positions = [*changed, *added]
        self.reweight(positions, weights_of([trees[i] for i in positions]), threads)

    def reweight(self, positions: list[int], weights: NDArray[np.float64], threads: Team) -> None:
        """Put some of the set's trees into the margins at other weights."""
        records = self._records.take(positions)
        is_kept = records["leaves"] != 0
        self._apply(records.compress(is_kept), weights[is_kept], threads)
        for i in np.flatnonzero(~is_kept).tolist():
            leaves = self._find_leaves(self._trees[positions[i]], threads)
            records["leaves"][i] = address_of(leaves)
            self._apply(records[i : i + 1], weights[i : i + 1], threads)
        self._records["weight"][positions] = weights
        np.add(self._start, self._reweighting.sums, out=self.margins, casting="same_kind")

    def _add_record(self, position: int, threads: Team) -> None:
        """Describe a new tree, which is not yet in the sums."""
        tree = self._trees[position]
        values = np.ascontiguousarray(tree.values[tree.nodes["left"] == LEAF].T, np.float32)
        self._kept.append(values)
        if not self._unit and values.any():
            self._unit = math.ldexp(1, math.frexp(np.abs(values).max())[1] - _GRID_BITS)
        width, n_leaves = values.shape
        leaf_bytes = np.min_scalar_type(n_leaves - 1).itemsize
        leaves_address = 0
        if self._kept_bytes + leaf_bytes * self._numbers.size <= _MOST_KEPT_BYTES:
            self._kept.append(leaves := self._find_leaves(tree, threads))
            self._kept_bytes += leaves.nbytes
            leaves_address = address_of(leaves)
        if position == len(self._records):
            self._records = np.concatenate([self._records, np.zeros(position + 1, _TREE_RECORD)])
        self._records[position] = leaves_address, leaf_bytes, address_of(values), n_leaves, width, tree.output, 0.0

    def _find_leaves(self, tree: Tree, threads: Team) -> NDArray[Any]:
        """Each row's leaf, counted among the leaves. It is the margin of a tree whose values are those counts."""
        assert self._running is not None
        counts = np.cumsum(tree.nodes["left"] == LEAF) - 1
        numbered = replace(tree, values=counts.astype(np.float32)[:, None], output=0, weight=1.0)
        self._numbers.fill(0)
        self._running.add([numbered], self._model.forest.precise, threads)
        return np.asarray(self._numbers[0].astype(np.min_scalar_type(counts[-1])))

    def _apply(self, records: NDArray[Any], weights: NDArray[np.float64], threads: Team) -> None:
        if not len(records) or not self._unit:  # without a unit, all leaves so far are 0
            return
        state = self._reweighting
        state.trees = records
        state.new_weights = weights
        state.unit = self._unit
        state.changes = np.empty((threads.size, records["n_leaves"].max()))
        first_share = max(_LOOKUPS_IN_A_SLICE // (_BLOCK_ROWS * int(records["width"].sum())), 1)
        run_in_time_slices(threads, _reweight, state, -(-self._numbers.size // _BLOCK_ROWS), first_share)


class DropoutTrainer(Trainer):
    """Fits each round to the margins of the trees that are not dropped."""

    _tracked_class = ReweightedSet
    training_set: ReweightedSet

    def add_round(self, settings: TreeSettings, custom: CustomObjective | None) -> None:
        forest = self.model.forest
        self._dropped = self._params.dropout.choose(forest, settings.seed)
        if self._dropped:
            self.training_set.reweight(self._dropped, np.zeros(len(self._dropped)), self._threads)
            self._copy_margins_to_backend()
        super().add_round(settings, custom)

    def _add_to_model(self, trees: list[Tree], settings: TreeSettings) -> None:
        forest = self.model.forest
        of_old, of_new = self._params.dropout.factors(len(self._dropped), settings.learning_rate)
        trees = reweighted(trees, range(len(trees)), of_new)
        forest.trees = reweighted(forest.trees, self._dropped, of_old)
        forest.add_round(trees)
        self.training_set.set_trees(forest.trees, self._dropped, self._threads)
        self._copy_margins_to_backend()

    def _copy_margins_to_backend(self) -> None:
        self._backend.copy_in(self._bound_objective.margins, self.training_set.margins)
