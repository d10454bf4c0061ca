"""Exact path-dependent TreeSHAP by quadrature, with a row in each vector lane.

Let each feature be known with probability t. A Shapley value is the integral, over t from 0 to 1,
of what knowing one feature adds to the expected leaf. That is a polynomial of a degree below the
number of features on a path, so half as many Gauss-Legendre points integrate it exactly.

At a split, let z be the ``fraction`` of the last earlier edge that tests the same feature: the part of
the cover that follows the path at all tests of that feature. Let f = t + z (1 - t). For a row, let
``deviation`` be 0 if it has left the path at any test of this feature, and otherwise (1 if it goes left,
else 0) less the left child's share of the cover. Then, at each point t,

    probability of going left  = left share + deviation * t / f
    reach                      = the product of the probabilities from the root to the split
    expectation                = the children's expectations, weighted by their probabilities; at a leaf, its value
    effect                     = reach * deviation * (z / f^2) * (left expectation - right expectation)

The feature's contribution is the integral of its effects. For its interaction with another feature of the
path, the effect takes a further factor (follows / f - 1) / (1 - t), with the f of that feature's last edge,
where ``follows`` is 1 if the row follows the path at all its tests, and else 0. Probabilities lie in [0, 1]
and f is at least t, so nothing overflows or divides by zero, whatever the covers.

The helpers take a vector ``zero``, whose width is the number of rows in a block.
"""

from typing import Any

import numpy as np

from hornbeam.model.shap.block import ShapBlock, goes_left
from hornbeam.model.shap.trees import NUMERIC, ShapTrees
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array
from hornbeam.runtime.simd.alignment import aligned_zeros
from hornbeam.runtime.simd.vectors import as_vectors, has_bit, is_below, multiply_add, where_nan, zeros

_ONE = np.float32(1)
_VECTOR_WORDS = 24  # a longer set is quicker to test row by row

# The vectors of ``PathBlock.flags`` at each depth. The first two are 1 for the rows that go that way, among those
# that have followed the path at every test of the split's feature. The last is ``follows``, for the depth's edge.
_LEFT, _RIGHT, _DEVIATION, _FOLLOWS, _N_FLAGS = range(5)

# The split at one depth of the path, and whether a deeper split tests the same feature as the edge that leads to it.
PATH_NODE = np.dtype([("index", "u4"), ("is_superseded", "u4")], align=True)


class PathBlock(ShapBlock):
    """A block, and the state of each depth of the current path. Below, ``points`` counts the quadrature points."""

    path = Array(PATH_NODE)  # (depths,)
    inverses = Array(np.float32)  # (depths * points,): 1 / f
    flags = Array(np.float32, 2)  # (depths * _N_FLAGS, width)
    reaches = Array(np.float32, 2)  # (depths * points, width)
    expectations = Array(np.float32, 2)  # (depths * 2 * (1 + points), width): by side, a leaf's value and each point's
    chunk_sums = Array(np.float32, 2)  # (columns, width): the current chunk's contributions

    def __init__(self, shap_trees: ShapTrees, width: int, interactions: bool) -> None:
        super().__init__(shap_trees, width, interactions)
        depth = shap_trees.depth + 1
        n_points = shap_trees.most_points
        self.path = np.zeros(depth + 16, PATH_NODE)
        self.inverses = aligned_zeros(depth * n_points + 32)
        self.flags = aligned_zeros(depth * _N_FLAGS, width)
        self.reaches = aligned_zeros(depth * n_points, width)
        self.expectations = aligned_zeros(depth * 2 * (n_points + 1), width)
        self.chunk_sums = aligned_zeros(len(shap_trees.features), width)


@helper
def _goes_left(block: PathBlock, split: Any, zero: Any) -> Any:
    """1 for the rows that go left, and 0 for the others."""
    values = as_vectors(block.values, zero)[split.column]
    bitsets = block.bitsets
    if split.set_words == NUMERIC:
        left = is_below(values, split.threshold)
    elif split.set_words <= _VECTOR_WORDS:
        left = zero + _ONE
        levels = where_nan(values, 0, values)
        for i in range(split.set_words):
            left = left - has_bit(levels, bitsets[unsigned(split.set_start + i)], i)
    else:
        at = split.depth * _N_FLAGS + _LEFT
        for row in range(block.values.shape[1]):
            block.flags[at, row] = goes_left(split, bitsets, block.values[split.column, row])
        left = as_vectors(block.flags, zero)[at]
    return where_nan(values, split.missing_left, left)


@helper
def split_rows(block: PathBlock, split: Any, rows: Any, zero: Any) -> Any:
    """Write a split's left and right flags for the rows that are 1 in ``rows``, and return the left ones."""
    flags = as_vectors(block.flags, zero)
    at = split.depth * _N_FLAGS
    left = rows * _goes_left(block, split, zero)
    flags[at + _LEFT] = left
    flags[at + _RIGHT] = rows - left
    return left


@helper
def rows_entering(block: PathBlock, split: Any, zero: Any) -> Any:
    """1 for the rows that its parent's ``split_rows`` sent to a split, and 0 for the others."""
    return as_vectors(block.flags, zero)[(split.depth - 1) * _N_FLAGS + split.side] if split.depth else zero + _ONE


@helper
def _follow_edge(block: PathBlock, parent: Any, split: Any, points: Any, zero: Any) -> None:
    """Go from a parent down to a split: write the split's ``follows`` flags, reaches and inverses."""
    flags = as_vectors(block.flags, zero)
    reaches = as_vectors(block.reaches, zero)
    inverses = block.inverses
    n_points = len(points)
    above = parent.depth * _N_FLAGS
    fraction = split.fraction
    flags[above + _N_FLAGS + _FOLLOWS] = flags[above + split.side]
    deviation = flags[above + _DEVIATION] * np.float32(1 - 2 * split.side)
    share = parent.shares[split.side]
    at = split.depth * n_points
    earlier = parent.earlier * n_points
    for q in range(n_points):
        point = points[unsigned(q)]
        probability = multiply_add(deviation, point.t * inverses[unsigned(earlier + q)], share)
        reaches[at + q] = reaches[at - n_points + q] * probability
        inverses[unsigned(at + q)] = _ONE / (point.t + fraction * point.rest)


@helper
def _enter_split(block: PathBlock, split: Any, zero: Any) -> None:
    """Write a split's left and right flags, and its deviation."""
    flags = as_vectors(block.flags, zero)
    at = split.depth * _N_FLAGS
    on_path = flags[split.earlier * _N_FLAGS + _FOLLOWS]
    left = split_rows(block, split, on_path, zero)
    flags[at + _DEVIATION] = left * split.shares[1] - (on_path - left) * split.shares[0]


@helper
def _leave_split(block: PathBlock, split: Any, means: Any, fraction: Any, points: Any, zero: Any) -> None:
    """For a split whose children are done, write its expectations, and add its effects to ``chunk_sums``.

    If interactions are wanted, its effects, without the factor ``deviation``, replace its reaches.
    """
    reaches = as_vectors(block.reaches, zero)
    expectations = as_vectors(block.expectations, zero)
    inverses = block.inverses
    n_points = len(points)
    deviation = as_vectors(block.flags, zero)[split.depth * _N_FLAGS + _DEVIATION]
    has_interactions = len(block.pairs) > 0
    own = (2 * split.depth + split.side) * (n_points + 1)
    left = (2 * split.depth + 2) * (n_points + 1)
    right = left + n_points + 1
    at = split.depth * n_points
    earlier = split.earlier * n_points
    total = zero
    # A leaf's one value is read at every point, by a step of 0: a branch here would often be mispredicted.
    expectations[left] = zero + means[0]
    expectations[right] = zero + means[1]
    left_step = int(split.children[0] > 0)
    right_step = int(split.children[1] > 0)
    left_share = split.shares[0]
    right_share = split.shares[1]
    for q in range(n_points):
        point = points[unsigned(q)]
        inverse = inverses[unsigned(earlier + q)]
        left_expectation = expectations[left + left_step * (q + 1)]
        right_expectation = expectations[right + right_step * (q + 1)]
        difference = left_expectation - right_expectation
        if_unknown = multiply_add(left_expectation, left_share, right_expectation * right_share)
        expectations[own + q + 1] = multiply_add(deviation * (point.t * inverse), difference, if_unknown)
        effect = reaches[at + q] * difference
        weight = point.weight * fraction * inverse * inverse
        total = multiply_add(effect, weight, total)
        if has_interactions:
            reaches[at + q] = effect * (weight / point.rest)
    chunk_sums = as_vectors(block.chunk_sums, zero)
    chunk_sums[split.column] = multiply_add(total, deviation, chunk_sums[split.column])


@helper
def _add_interactions(block: PathBlock, splits: Any, split: Any, n_points: int, zero: Any) -> None:
    """After ``_leave_split``, add to ``pair_sums`` for the split's feature with each other feature of its path."""
    effects = as_vectors(block.reaches, zero)
    flags = as_vectors(block.flags, zero)
    pair_sums = as_vectors(block.pair_sums, zero)
    indices = block.pair_indices[split.column]
    path = block.path
    inverses = block.inverses
    at = split.depth * n_points
    deviation = flags[split.depth * _N_FLAGS + _DEVIATION]
    total = zero
    for q in range(n_points):
        total = total - effects[at + q]
    for edge in range(1, split.depth + 1):
        if not path[unsigned(edge)].is_superseded:
            followed = zero
            for q in range(n_points):
                followed = multiply_add(effects[at + q], inverses[unsigned(edge * n_points + q)], followed)
            pair = indices[unsigned(splits[path[unsigned(edge - 1)].index].column)]
            both = multiply_add(flags[edge * _N_FLAGS + _FOLLOWS], followed, total)
            pair_sums[pair] = multiply_add(both, deviation, pair_sums[pair])


@helper
def _integrate_tree(block: PathBlock, term: Any, zero: Any) -> None:
    """Enter a tree's splits in order, and leave each after the last one below it."""
    splits = block.splits[term.first_split :]
    means = block.means[term.first_mean :]
    path = block.path
    points = block.points[term.first_point : term.first_point + term.n_points]
    as_vectors(block.flags, zero)[_FOLLOWS] = zero + _ONE
    for q in range(len(points)):
        as_vectors(block.reaches, zero)[q] = zero + _ONE
        block.inverses[q] = _ONE
    for index in range(term.n_splits):
        split = splits[unsigned(index)]
        path[unsigned(split.depth)].index = index
        path[unsigned(split.earlier)].is_superseded = 1
        if index:
            _follow_edge(block, splits[path[unsigned(split.depth - 1)].index], split, points, zero)
        _enter_split(block, split, zero)
        next_depth = splits[unsigned(index + 1)].depth if index + 1 < term.n_splits else 0
        for depth in range(split.depth, next_depth - 1, -1):
            finished = path[unsigned(depth)].index
            done = splits[finished]
            earlier = path[unsigned(done.earlier)]
            _leave_split(block, done, means[finished], splits[earlier.index].fraction, points, zero)
            if len(block.pairs):
                _add_interactions(block, splits, done, len(points), zero)
            earlier.is_superseded = 0


@helper
def integrate_terms(block: PathBlock, output: int, zero: Any) -> None:
    """Add one output's values to the sums of a block that is as wide as the vector ``zero``."""
    sums = as_vectors(block.sums, zero)
    chunk_sums = as_vectors(block.chunk_sums, zero)
    for position in range(block.term_starts[output], block.term_starts[output + 1]):
        _integrate_tree(block, block.terms[position], zero)
        if block.terms[position].ends_chunk:
            for column in range(len(block.sums)):
                sums[column] = sums[column] + chunk_sums[column]
                chunk_sums[column] = zero


def exact_method(width: int) -> Task:
    """The method for blocks of ``width`` rows. A row's values are the same at every width."""

    def integrate(block: PathBlock, output: int, n_rows: int) -> None:
        integrate_terms(block, output, zeros(width))

    return Task(integrate, str(width))
