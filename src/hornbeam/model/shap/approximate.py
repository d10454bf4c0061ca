"""Approximate contributions: each split on a row's path is credited with the change in the mean leaf.

Either each row follows its own path, or all rows visit every split together, a row in each vector
lane, and those off the path add zeros. The two give the same bits.
"""

from typing import Any

import numpy as np

from hornbeam.model.shap.block import ShapBlock, goes_left
from hornbeam.model.shap.exact import PathBlock, rows_entering, split_rows
from hornbeam.model.shap.trees import mean_of
from hornbeam.runtime.jit.decorators import Task, helper
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.simd.vectors import as_vectors, multiply_add, zeros

_SPLITS_PER_PATH = 12  # visiting this many splits takes about as long as following one row's path


@helper
def _follow_each_path(block: ShapBlock, term: Any, n_rows: int) -> None:
    """Add one tree's values to ``block.sums``, a row at a time."""
    values = block.values
    sums = block.sums
    bitsets = block.bitsets
    splits = block.splits[term.first_split :]
    means = block.means[term.first_mean :]
    root_mean = np.float32(mean_of(splits[0], means, 0))
    for row in range(n_rows):
        index = 0
        before = root_mean
        while index >= 0:
            split = splits[unsigned(index)]
            cell = unsigned(split.column), unsigned(row)
            side = unsigned(not goes_left(split, bitsets, values[cell]))
            after = means[unsigned(index), side]
            sums[cell] += after - before
            index = split.children[side]
            before = after


@helper
def _visit_splits(block: PathBlock, term: Any, zero: Any) -> None:
    """Add one tree's values to ``block.sums``, for all rows together."""
    splits = block.splits[term.first_split :]
    means = block.means[term.first_mean :]
    sums = as_vectors(block.sums, zero)
    for i in range(term.n_splits):
        index = unsigned(i)
        split = splits[index]
        on_path = rows_entering(block, split, zero)
        left = split_rows(block, split, on_path, zero)
        right = on_path - left
        before = np.float32(mean_of(split, means, index))
        total = multiply_add(left, means[index, 0] - before, sums[split.column])
        sums[split.column] = multiply_add(right, means[index, 1] - before, total)


@helper
def approximate_row(block: ShapBlock, output: int) -> None:
    """Add one output's values to the sums of a block of one row."""
    for position in range(block.term_starts[output], block.term_starts[output + 1]):
        _follow_each_path(block, block.terms[position], 1)


def approximate_method(width: int) -> Task:
    """The method for blocks of ``width`` rows."""

    def approximate(block: PathBlock, output: int, n_rows: int) -> None:
        for position in range(block.term_starts[output], block.term_starts[output + 1]):
            term = block.terms[position]
            if term.n_splits <= n_rows * _SPLITS_PER_PATH:
                _visit_splits(block, term, zeros(width))
            else:
                _follow_each_path(block, term, n_rows)

    return Task(approximate, str(width))
