"""Exact path-dependent TreeSHAP by quadrature, with a row in each vector lane.

Let each feature be known with probability t. A Shapley value is the integral, over t from 0 to 1,
of what knowing one feature adds to the expected leaf. That is a polynomial of a degree below the
number of features on a path, so half as many Gauss-Legendre points integrate it exactly.

At a split, let z be the ``fraction`` of the earlier entry that tests the same feature, and let
f = t + z (1 - t). For a row, let ``pull`` be 0 if it has left the path at any test of this
feature, and otherwise (1 if it goes left, else 0) less the left share. Then, at each point,

    the chance of going left    = left share + pull t / f
    reach                       = the product of the chances from the root to the split
    outcome                     = the children's outcomes, weighed by their chances; at a leaf, its value
    effect                      = reach pull (z / f^2) (left outcome - right outcome)

The feature's contribution is the integral of its effects. Its interaction with another feature of
the path takes a further factor, (follows / f - 1) / (1 - t), from that one's last entry. Chances
lie in [0, 1] and f is at least t, so nothing overflows or divides by zero, whatever the covers.
"""

from typing import Any

import numpy as np

from hornbeam.model.shap.block import Block, goes_left
from hornbeam.model.shap.layout import NUMERIC, ShapLayout
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array
from hornbeam.runtime.simd.alignment import aligned_zeros
from hornbeam.runtime.simd.vectors import as_vectors, has_bit, is_below, multiply_add, where_nan, zeros

_ONE = np.float32(1)
_VECTOR_WORDS = 24  # a longer set is quicker to test row by row
_LEFT, _RIGHT, _PULL, _FOLLOWS, _N_FLAGS = range(5)
LEVEL = np.dtype([("place", "u4"), ("hidden", "u4")], align=True)


class PathBlock(Block):
    """A block, and the state of each depth of the current path. ``n`` is the tree's number of points."""

    levels = Array(LEVEL)  # the split, and whether a deeper one tests the same feature as its entry
    inverses = Array(np.float32)  # n for each entry: 1 / f
    flags = Array(np.float32, 2)  # the rows still on the path that go left and right, the pull, who follows the entry
    reaches = Array(np.float32, 2)  # n for each split
    outcomes = Array(np.float32, 2)  # n for each side, and one more that holds a leaf's value
    recent = Array(np.float32, 2)  # by line: effects not yet in the sums

    def __init__(self, layout: ShapLayout, width: int, interactions: bool) -> None:
        super().__init__(layout, width, interactions)
        depth = layout.depth + 1
        n_points = layout.most_points
        self.levels = np.zeros(depth + 16, LEVEL)
        self.inverses = aligned_zeros(depth * n_points + 32)
        self.flags = aligned_zeros(depth * _N_FLAGS, width)
        self.reaches = aligned_zeros(depth * n_points, width)
        self.outcomes = aligned_zeros(depth * 2 * (n_points + 1), width)
        self.recent = aligned_zeros(len(layout.features), width)


@helper
def _test(block: PathBlock, split: Any, zero: Any) -> Any:
    """1 for the rows that go left, and 0 for the others."""
    values = as_vectors(block.values, zero)[split.line]
    words = block.words
    if split.set_words == NUMERIC:
        left = is_below(values, split.threshold)
    elif split.set_words <= _VECTOR_WORDS:
        left = zero + _ONE
        levels = where_nan(values, 0, values)
        for i in range(split.set_words):
            left = left - has_bit(levels, words[unsigned(split.set_start + i)], i)
    else:
        at = split.depth * _N_FLAGS + _LEFT
        for row in range(block.values.shape[1]):
            block.flags[at, row] = goes_left(split, words, block.values[split.line, row])
        left = as_vectors(block.flags, zero)[at]
    return where_nan(values, split.missing_left, left)


@helper
def divide_rows(block: PathBlock, split: Any, rows: Any, zero: Any) -> Any:
    """Note which of some rows go to each side of a split, and return those that go left."""
    flags = as_vectors(block.flags, zero)
    at = split.depth * _N_FLAGS
    left = rows * _test(block, split, zero)
    flags[at + _LEFT], flags[at + _RIGHT] = left, rows - left
    return left


@helper
def rows_entering(block: PathBlock, split: Any, zero: Any) -> Any:
    """The rows that were last sent down a split's entry."""
    return as_vectors(block.flags, zero)[(split.depth - 1) * _N_FLAGS + split.side] if split.depth else zero + _ONE


@helper
def _cross(block: PathBlock, parent: Any, split: Any, points: Any, zero: Any) -> None:
    """Go down a split's entry."""
    flags = as_vectors(block.flags, zero)
    reaches = as_vectors(block.reaches, zero)
    inverses = block.inverses
    n = len(points)
    above = parent.depth * _N_FLAGS
    fraction = split.fraction
    flags[above + _N_FLAGS + _FOLLOWS] = flags[above + split.side]
    pull = flags[above + _PULL] * np.float32(1 - 2 * split.side)
    share = parent.shares[split.side]
    at = split.depth * n
    earlier = parent.earlier * n
    for q in range(n):
        point = points[unsigned(q)]
        chance = multiply_add(pull, point.t * inverses[unsigned(earlier + q)], share)
        reaches[at + q] = reaches[at - n + q] * chance
        inverses[unsigned(at + q)] = _ONE / (point.t + fraction * point.rest)


@helper
def _enter(block: PathBlock, split: Any, zero: Any) -> None:
    flags = as_vectors(block.flags, zero)
    at = split.depth * _N_FLAGS
    on_path = flags[split.earlier * _N_FLAGS + _FOLLOWS]
    left = divide_rows(block, split, on_path, zero)
    flags[at + _PULL] = left * split.shares[1] - (on_path - left) * split.shares[0]


@helper
def _leave(block: PathBlock, split: Any, means: Any, fraction: Any, points: Any, zero: Any) -> None:
    """Credit a split whose children are done, and pass its outcome up. Effects, less the pull, replace its reach."""
    reaches = as_vectors(block.reaches, zero)
    outcomes = as_vectors(block.outcomes, zero)
    inverses = block.inverses
    n = len(points)
    pull = as_vectors(block.flags, zero)[split.depth * _N_FLAGS + _PULL]
    keep = len(block.pairs) > 0
    own = (2 * split.depth + split.side) * (n + 1)
    left = (2 * split.depth + 2) * (n + 1)
    right = left + n + 1
    at = split.depth * n
    earlier = split.earlier * n
    total = zero
    # A leaf's one value is read at every point, by a step of 0: a branch here would often be mispredicted.
    outcomes[left], outcomes[right] = zero + means[0], zero + means[1]
    left_step = int(split.children[0] > 0)
    right_step = int(split.children[1] > 0)
    left_share = split.shares[0]
    right_share = split.shares[1]
    for q in range(n):
        point = points[unsigned(q)]
        inverse = inverses[unsigned(earlier + q)]
        left_outcome = outcomes[left + left_step * (q + 1)]
        right_outcome = outcomes[right + right_step * (q + 1)]
        gap = left_outcome - right_outcome
        blind = multiply_add(left_outcome, left_share, right_outcome * right_share)
        outcomes[own + q + 1] = multiply_add(pull * (point.t * inverse), gap, blind)
        effect = reaches[at + q] * gap
        weight = point.weight * fraction * inverse * inverse
        total = multiply_add(effect, weight, total)
        if keep:
            reaches[at + q] = effect * (weight / point.rest)
    recent = as_vectors(block.recent, zero)
    recent[split.line] = multiply_add(total, pull, recent[split.line])


@helper
def _interact(block: PathBlock, splits: Any, split: Any, n: int, zero: Any) -> None:
    """Credit a split that has just been left to its pairs with the other features of its path."""
    effects = as_vectors(block.reaches, zero)
    flags = as_vectors(block.flags, zero)
    pair_sums = as_vectors(block.pair_sums, zero)
    places = block.pair_places[split.line]
    levels = block.levels
    inverses = block.inverses
    at = split.depth * n
    pull = flags[split.depth * _N_FLAGS + _PULL]
    total = zero
    for q in range(n):
        total = total - effects[at + q]
    for entry in range(1, split.depth + 1):
        if not levels[unsigned(entry)].hidden:
            followed = zero
            for q in range(n):
                followed = multiply_add(effects[at + q], inverses[unsigned(entry * n + q)], followed)
            pair = places[unsigned(splits[levels[unsigned(entry - 1)].place].line)]
            both = multiply_add(flags[entry * _N_FLAGS + _FOLLOWS], followed, total)
            pair_sums[pair] = multiply_add(both, pull, pair_sums[pair])


@helper
def _tour(block: PathBlock, term: Any, zero: Any) -> None:
    """Enter a tree's splits in order, and leave each after the last one below it."""
    splits = block.splits[term.first_split :]
    means = block.means[term.first_mean :]
    levels = block.levels
    points = block.points[term.first_point : term.first_point + term.n_points]
    as_vectors(block.flags, zero)[_FOLLOWS] = zero + _ONE
    for q in range(len(points)):
        as_vectors(block.reaches, zero)[q], block.inverses[q] = zero + _ONE, _ONE
    for place in range(term.n_splits):
        split = splits[unsigned(place)]
        levels[unsigned(split.depth)].place, levels[unsigned(split.earlier)].hidden = place, 1
        if place:
            _cross(block, splits[levels[unsigned(split.depth - 1)].place], split, points, zero)
        _enter(block, split, zero)
        next_depth = splits[unsigned(place + 1)].depth if place + 1 < term.n_splits else 0
        for depth in range(split.depth, next_depth - 1, -1):
            finished = levels[unsigned(depth)].place
            done = splits[finished]
            earlier = levels[unsigned(done.earlier)]
            _leave(block, done, means[finished], splits[earlier.place].fraction, points, zero)
            if len(block.pairs):
                _interact(block, splits, done, len(points), zero)
            earlier.hidden = 0


@helper
def integrate_terms(block: PathBlock, output: int, zero: Any) -> None:
    """Add one output's values to the sums of a block that is as wide as the vector ``zero``."""
    sums = as_vectors(block.sums, zero)
    recent = as_vectors(block.recent, zero)
    for position in range(block.term_starts[output], block.term_starts[output + 1]):
        _tour(block, block.terms[position], zero)
        if block.terms[position].ends_run:
            for line in range(len(block.sums)):
                sums[line], recent[line] = sums[line] + recent[line], zero


def exact_method(width: int) -> Task:
    """The method for blocks of ``width`` rows. A row's values are the same at every width."""

    def integrate(block: PathBlock, output: int, n_rows: int) -> None:
        integrate_terms(block, output, zeros(width))

    return Task(integrate, str(width))
