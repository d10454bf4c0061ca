"""Approximate contributions: each split on a row's path is credited with the change in the mean leaf.

Either each row walks its own path, or all rows visit every split together, a row in each vector
lane, and those off the path add zeros. The two give the same bits.
"""

from typing import Any

import numpy as np

from hornbeam.model.shap.block import Block, goes_left
from hornbeam.model.shap.exact import PathBlock, divide_rows, rows_entering
from hornbeam.model.shap.layout import mean_of
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.simd.vectors import as_vectors, multiply_add, zeros

_SPLITS_FOR_A_WALK = 12  # visiting this many splits takes about as long as one row's walk


@helper
def _walk_paths(block: Block, term: Any, n_rows: int) -> None:
    values = block.values
    sums = block.sums
    words = block.words
    splits = block.splits[term.first_split :]
    means = block.means[term.first_mean :]
    root_mean = np.float32(mean_of(splits[0], means, 0))
    for row in range(n_rows):
        place = 0
        before = root_mean
        while place >= 0:
            split = splits[unsigned(place)]
            cell = unsigned(split.line), unsigned(row)
            side = unsigned(not goes_left(split, words, values[cell]))
            after = means[unsigned(place), side]
            sums[cell] += after - before
            place = split.children[side]
            before = after


@helper
def _visit_splits(block: PathBlock, term: Any, zero: Any) -> None:
    splits = block.splits[term.first_split :]
    means = block.means[term.first_mean :]
    sums = as_vectors(block.sums, zero)
    for i in range(term.n_splits):
        place = unsigned(i)
        split = splits[place]
        on_path = rows_entering(block, split, zero)
        left = divide_rows(block, split, on_path, zero)
        right = on_path - left
        before = np.float32(mean_of(split, means, place))
        total = multiply_add(left, means[place, 0] - before, sums[split.line])
        sums[split.line] = multiply_add(right, means[place, 1] - before, total)


@helper
def credit_row(block: Block, output: int) -> None:
    """Add one output's values to the sums of a block of one row."""
    for position in range(block.term_starts[output], block.term_starts[output + 1]):
        _walk_paths(block, block.terms[position], 1)


def approximate_method(width: int) -> Task:
    """The method for blocks of ``width`` rows."""

    def credit(block: PathBlock, output: int, n_rows: int) -> None:
        for position in range(block.term_starts[output], block.term_starts[output + 1]):
            term = block.terms[position]
            if term.n_splits <= n_rows * _SPLITS_FOR_A_WALK:
                _visit_splits(block, term, zeros(width))
            else:
                _walk_paths(block, term, n_rows)

    return Task(credit, str(width))
