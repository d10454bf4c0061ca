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
from hornbeam.learner.backends.cpu import Backend
from hornbeam.learner.growth.gain import Rules, child_bounds, leaf_score, leaf_weight
from hornbeam.learner.growth.grower import Grower
from hornbeam.learner.growth.settings import TreeSettings, monotone_directions
from hornbeam.learner.growth.steps import GradientArrays
from hornbeam.learner.objectives.base import Floats, LossGradients
from hornbeam.learner.objectives.line_search import LineSearch
from hornbeam.learner.objectives.outliers import least_evidence
from hornbeam.model.tree import LEAF, Tree
from hornbeam.runtime.jit.decorators import helper, kernel, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array, Float, Int, Ref
from hornbeam.runtime.parallel.row_blocks import RowBlocks, block_of
from hornbeam.runtime.parallel.team import Team

_MOST_LEAVES = 1 << 23  # so that a float32 holds every node's number


def with_numbered_leaves(settings: TreeSettings) -> TreeSettings:
    """Settings under which a grower adds each row's leaf number to its margin."""
    return replace(settings, numbers_leaves=True, max_leaves=min(settings.max_leaves or _MOST_LEAVES, _MOST_LEAVES))


def count_splits(binned: Binned) -> NDArray[np.int64]:
    """For each feature, one less than its bins or levels. Missing values count as a bin."""
    features = binned.layout.features
    n_bins = np.zeros(binned.schema.n_features, np.int64)
    n_bins[features["index"]] = features["n_bins"]
    return np.maximum(n_bins + binned.cuts.has_missing - 1, 0)


class Refitter(RowBlocks):
    """Grows trees and refits their leaves. A *step* is a leaf's value before the learning rate.

    ``margins`` are those on the host, and ``gradients`` may have a copy of them on another device. ``split_counts`` are
    those of ``count_splits``.
    """

    search = Ref(LineSearch)  # it has the tree's nodes, each row's leaf, and each leaf's step
    margins = Array(np.float32, 2)  # (outputs, rows)
    directions = Array(np.int8)  # of the monotone constraints, by feature
    learning_rate = Float()
    max_step = Float()
    values = Array(np.float32, 2)  # (nodes, width): the tree's
    column = Int()  # of those values
    order = Array(np.intp)  # the nodes, parents first
    ranges = Array(np.float64, 2)  # (nodes, 2): the lowest and the highest step below a node
    bounds = Array(np.float64, 2)  # (nodes, 2): those that the constraints allow there

    def __init__(
        self,
        gradients: LossGradients,
        margins: Floats,
        schema: Schema,
        split_counts: NDArray[np.int64],
        backend: Backend,
        threads: Team,
    ) -> None:
        super().__init__(_add_leaves, margins.shape[1])
        assert gradients.line_search is not None
        self.search = gradients.line_search
        self.search.least_evidence = least_evidence(split_counts, self.search.total_weight)
        self.margins = margins
        self.order = np.empty(0, np.intp)
        self._arrays = GradientArrays(gradients.gradients, gradients.hessians, np.empty_like(gradients.margins))
        backend.copy_in(self._arrays.margins, np.zeros_like(margins))
        self._device_margins = gradients.margins
        self._schema = schema
        self._two_valued = tuple(np.flatnonzero(split_counts == 1).tolist())
        self._backend = backend
        self._threads = threads
        self._settings: TreeSettings | None = None

    def grow_trees(self, grower: Grower, settings: TreeSettings, round_number: int, parallel: int) -> list[Tree]:
        """As ``Grower.grow_trees``: the trees of all outputs, which are in the margins on return."""
        self._adopt(settings)
        trees = grower.grow_trees(self._numbering, self._arrays, round_number, parallel)
        leaves = self._backend.on_host(self._arrays.margins)
        for tree in trees:
            for column in range(tree.values.shape[1]):
                self.refit(tree, leaves[tree.output + column], settings, column)
                self.run(self._threads)
        if leaves is not self._arrays.margins:  # a copy from another device, which is all zeros again
            self._backend.copy_in(self._arrays.margins, leaves)
            self._backend.copy_in(self._device_margins, self.margins)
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
            rotated = self._features_to_rotate(settings)
            self._numbering = replace(with_numbered_leaves(settings), rotated_features=rotated)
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
    n_seen = 0
    n_found = 1
    while n_seen < n_found:
        node = nodes[order[n_seen]]
        if node.left != LEAF:
            order[n_found], order[n_found + 1] = node.left, node.right
            n_found += 2
        n_seen += 1
    return n_found


@helper
def _find_ranges(state: Refitter, order: NDArray[np.intp]) -> None:
    """Write ``state.ranges``, from the leaves upward."""
    steps = state.search.steps
    ranges = state.ranges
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
    highest_below = state.ranges[below, 1]
    lowest_above = state.ranges[above, 0]
    return float(min(max(0.0, min(highest_below, lowest_above)), max(highest_below, lowest_above)))


@helper
def _bound_steps(state: Refitter, order: NDArray[np.intp]) -> None:
    """Clip the leaves' steps by ``max_delta_step`` and the monotone constraints."""
    steps = state.search.steps
    bounds = state.bounds
    bounds[0, 0], bounds[0, 1] = -state.max_step, state.max_step
    for i in order:
        node = state.search.nodes[i]
        lower = bounds[i, 0]
        upper = bounds[i, 1]
        if node.left == LEAF:
            steps[i] = min(max(steps[i], lower), upper)
        else:
            direction = state.directions[node.feature]
            middle = min(max(_meeting_point(state, node, direction), lower), upper)
            children = child_bounds((0.0, 0.0, 0.0, lower, upper), middle, direction)
            bounds[node.left, 0], bounds[node.left, 1], bounds[node.right, 0], bounds[node.right, 1] = children


@task
def _set_values(state: Refitter, item: int, thread: int) -> None:
    """A split's value, which pruning would give it as a leaf, is the mean of its children's steps by their covers."""
    nodes = state.search.nodes
    steps = state.search.steps
    order = state.order[: list_from_root(nodes, state.order)]
    _find_ranges(state, order)
    _bound_steps(state, order)
    for place in range(len(order) - 1, -1, -1):
        i = order[place]
        left = nodes[i].left
        right = nodes[i].right
        if left != LEAF and nodes[i].cover > 0:
            steps[i] = (steps[left] * nodes[left].cover + steps[right] * nodes[right].cover) / nodes[i].cover
    for i in range(len(nodes)):
        state.values[i, state.column] = steps[i] * (state.learning_rate if nodes[i].left == LEAF else 1.0)


@task
def _add_leaves(state: Refitter, block: int, thread: int) -> None:
    """Add each row's leaf to its margin, and leave a zero for the next tree's number."""
    start, count, _ = block_of(state, block)
    margins = state.margins[state.search.output, start:]
    leaves = state.search.leaves[start:]
    values = state.values[:, state.column]
    for row in range(count):
        i = unsigned(row)
        margins[i] += values[unsigned(np.int32(leaves[i]))]
    leaves[:count].fill(0)


def newton_steps(
    nodes: NDArray[Any], sum_gradients: NDArray[Any], sum_hessians: NDArray[Any], settings: TreeSettings
) -> NDArray[np.float64]:
    """Each node's best weight, from the (nodes,) float64 sums of the leaves.

    It writes the sums of the splits too, and each node's cover and gain.
    """
    bound = settings.max_delta_step or math.inf
    rules = float(settings.reg_lambda), float(settings.reg_alpha), 0.0, -bound, bound
    weights = np.zeros(len(nodes))
    _refresh(nodes, sum_gradients, sum_hessians, rules, np.zeros(len(nodes), np.intp), np.zeros(len(nodes)), weights)
    return weights


@kernel
def _refresh(
    nodes: NDArray[Any],
    sum_gradients: NDArray[np.float64],
    sum_hessians: NDArray[np.float64],
    rules: Rules,
    order: NDArray[np.intp],
    scores: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> None:
    """Add the leaves' sums up to the root, and write each node's cover and gain, and ``weights``.

    All arrays are (nodes,). ``order`` and ``scores`` are scratch space.
    """
    for place in range(list_from_root(nodes, order) - 1, -1, -1):
        i = order[place]
        node = nodes[i]
        if node.left != LEAF:
            sum_gradients[i] = sum_gradients[node.left] + sum_gradients[node.right]
            sum_hessians[i] = sum_hessians[node.left] + sum_hessians[node.right]
        node.cover = sum_hessians[i]
        weights[i] = leaf_weight(sum_gradients[i], sum_hessians[i], rules)
        scores[i] = leaf_score(sum_gradients[i], sum_hessians[i], weights[i], rules)
        if node.left != LEAF:
            node.gain = scores[node.left] + scores[node.right] - scores[i]
