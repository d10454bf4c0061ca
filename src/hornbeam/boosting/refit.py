"""Gives a grown tree's leaves the values that the objective's line search finds, within the constraints.

The grower is asked to add each leaf's number to zeros in place of the margins. That tells each row's leaf on any
device and under any ``tree_method``, and no grower needs to know more about refitting.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.schema import Schema
from hornbeam.forest.tree import LEAF, Tree
from hornbeam.grow.constraints import monotone_directions
from hornbeam.grow.gain import child_bounds
from hornbeam.grow.grower import Grower, Lines
from hornbeam.grow.settings import TreeSettings
from hornbeam.objectives.base import Floats, Gradients
from hornbeam.objectives.line_search import LineSearch
from hornbeam.objectives.outliers import least_evidence
from hornbeam.processors.cpu import Processor
from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import helper, task
from hornbeam.runtime.rows import Rows, block_of
from hornbeam.runtime.struct import Array, Float, Int, Ref
from hornbeam.runtime.team import Team

_MOST_LEAVES = 1 << 23  # so that a float32 holds every node's number


def count_splits(binned: Binned) -> NDArray[np.int64]:
    """For each feature, one less than its bins or levels. Missing values count as a bin."""
    features, n_bins = binned.layout.features, np.zeros(binned.schema.n_features, np.int64)
    n_bins[features["index"]] = features["n_bins"]
    return np.maximum(n_bins + binned.cuts.has_missing - 1, 0)


class Refitter(Rows):
    """``margins`` are those on the host. ``gradients`` may have a copy of them on another device.

    ``split_counts`` are those of ``count_splits``.
    """

    search = Ref(LineSearch)  # it has the tree's nodes, each row's leaf, and each leaf's step
    margins = Array(np.float32, 2)
    directions = Array(np.int8)  # of the monotone constraints, by feature
    learning_rate = Float()
    max_step = Float()
    values = Array(np.float32, 2)  # the tree's
    column = Int()  # of those values
    order = Array(np.intp)  # the nodes, parents first
    ranges = Array(np.float64, 2)  # (nodes, 2): the lowest and the highest step below a node
    bounds = Array(np.float64, 2)  # (nodes, 2): those that the constraints allow there

    def __init__(
        self,
        gradients: Gradients,
        margins: Floats,
        schema: Schema,
        split_counts: NDArray[np.int64],
        processor: Processor,
        threads: Team,
    ) -> None:
        super().__init__(_add_leaves, margins.shape[1])
        assert gradients.line_search is not None
        self.search = gradients.line_search
        self.search.least_evidence = least_evidence(split_counts, self.search.total_weight)
        self.margins = margins
        self.order = np.empty(0, np.intp)
        self._lines = Lines(gradients.gradients, gradients.hessians, np.empty_like(gradients.margins))
        processor.copy_in(self._lines.margin, np.zeros_like(margins))
        self._device_margins = gradients.margins
        self._schema = schema
        self._two_valued = tuple(np.flatnonzero(split_counts == 1).tolist())
        self._processor = processor
        self._threads = threads
        self._settings: TreeSettings | None = None

    def grow_each(self, grower: Grower, settings: TreeSettings, round_number: int, parallel: int) -> list[Tree]:
        """As ``Grower.grow_each``: the trees of all outputs, which are in the margins on return."""
        self._adopt(settings)
        trees = grower.grow_each(self._numbering, self._lines, round_number, parallel)
        leaves = self._processor.on_host(self._lines.margin)
        for tree in trees:
            for column in range(tree.values.shape[1]):
                self.refit(tree, leaves[tree.output + column], settings, column)
                self.run(self._threads)
        if leaves is not self._lines.margin:  # a copy from another device, which is all zeros again
            self._processor.copy_in(self._lines.margin, leaves)
            self._processor.copy_in(self._device_margins, self.margins)
        return trees

    def refit(self, tree: Tree, leaves: NDArray[np.float32], settings: TreeSettings, column: int = 0) -> None:
        """Write one column of a tree's values. ``leaves`` has each row's node."""
        self._adopt(settings)
        penalties = settings.reg_lambda, settings.reg_alpha
        self.search.find_steps(tree.nodes, leaves, tree.output + column, penalties, self._threads)
        if len(self.order) < len(tree.nodes):
            self.order = np.empty(2 * len(tree.nodes), np.intp)
            self.ranges, self.bounds = np.empty((2, len(self.order), 2))
        self.values = tree.values
        self.column = column
        self._threads.run(_set_values, self)

    def _adopt(self, settings: TreeSettings) -> None:
        if settings is not self._settings:
            self._settings = settings
            max_leaves = min(settings.max_leaves or _MOST_LEAVES, _MOST_LEAVES)
            rotated = self._features_to_rotate(settings)
            self._numbering = replace(settings, numbers_leaves=True, max_leaves=max_leaves, rotated_features=rotated)
            self.directions = monotone_directions(settings.monotone_constraints, self._schema)
            self.learning_rate = settings.learning_rate
            self.max_step = settings.max_delta_step or math.inf

    def _features_to_rotate(self, settings: TreeSettings) -> tuple[int, ...]:
        """The two-valued features, if there are too many for one tree to split off a group with each.

        Groups at their minimum can then take all of the splits in every round. The other groups share one leaf, which
        has no step that suits them all. Leaving out most of those features at times gives every group its turn.
        """
        most_depth, most_leaves = settings.limits(_MOST_LEAVES)
        return self._two_valued if len(self._two_valued) > min(most_depth, most_leaves - 1) else ()


@helper
def list_from_root(nodes: NDArray[Any], order: NDArray[np.intp]) -> int:
    """Write to ``order`` the nodes that the root leads to, parents first, and count them."""
    order[0] = 0
    n_seen, n_found = 0, 1
    while n_seen < n_found:
        node = nodes[order[n_seen]]
        if node.left != LEAF:
            order[n_found], order[n_found + 1] = node.left, node.right
            n_found += 2
        n_seen += 1
    return n_found


@helper
def _find_ranges(state: Refitter, order: NDArray[np.intp]) -> None:
    steps, ranges = state.search.steps, state.ranges
    for place in range(len(order) - 1, -1, -1):
        i = order[place]
        node = state.search.nodes[i]
        if node.left == LEAF:
            ranges[i, 0] = ranges[i, 1] = min(max(steps[i], -state.max_step), state.max_step)
        else:
            ranges[i, 0] = min(ranges[node.left, 0], ranges[node.right, 0])
            ranges[i, 1] = max(ranges[node.left, 1], ranges[node.right, 1])


@helper
def _meeting_point(state: Refitter, node: Any, direction: int) -> float:
    """Where a monotone constraint parts two children: the median of zero and of the two steps that face each other.

    No leaf is then pushed past its own step or away from it, so the loss cannot rise.
    """
    below, above = (node.left, node.right) if direction > 0 else (node.right, node.left)
    highest_below, lowest_above = state.ranges[below, 1], state.ranges[above, 0]
    return float(min(max(0.0, min(highest_below, lowest_above)), max(highest_below, lowest_above)))


@helper
def _bound_steps(state: Refitter, order: NDArray[np.intp]) -> None:
    """Clip the leaves' steps by ``max_delta_step`` and the monotone constraints."""
    steps, bounds = state.search.steps, state.bounds
    bounds[0, 0], bounds[0, 1] = -state.max_step, state.max_step
    for i in order:
        node, lower, upper = state.search.nodes[i], bounds[i, 0], bounds[i, 1]
        if node.left == LEAF:
            steps[i] = min(max(steps[i], lower), upper)
        else:
            direction = state.directions[node.feature]
            middle = min(max(_meeting_point(state, node, direction), lower), upper)
            children = child_bounds((0.0, 0.0, 0.0, lower, upper), middle, direction)
            bounds[node.left, 0], bounds[node.left, 1], bounds[node.right, 0], bounds[node.right, 1] = children


@task
def _set_values(state: Refitter, item: int, worker: int) -> None:
    """A split's value, which pruning would give it as a leaf, is the mean of its children's steps by their covers."""
    nodes, steps = state.search.nodes, state.search.steps
    order = state.order[: list_from_root(nodes, state.order)]
    _find_ranges(state, order)
    _bound_steps(state, order)
    for place in range(len(order) - 1, -1, -1):
        i = order[place]
        left, right = nodes[i].left, nodes[i].right
        if left != LEAF and nodes[i].cover > 0:
            steps[i] = (steps[left] * nodes[left].cover + steps[right] * nodes[right].cover) / nodes[i].cover
    for i in range(len(nodes)):
        state.values[i, state.column] = steps[i] * (state.learning_rate if nodes[i].left == LEAF else 1.0)


@task
def _add_leaves(state: Refitter, block: int, worker: int) -> None:
    """Add each row's leaf to its margin, and leave a zero for the next tree's number."""
    start, count, _ = block_of(state, block)
    margins, leaves = state.margins[state.search.output, start:], state.search.leaves[start:]
    values = state.values[:, state.column]
    for row in range(count):
        i = unsigned(row)
        margins[i] += values[unsigned(np.int32(leaves[i]))]
    leaves[:count].fill(0)
