"""Approximate contributions: each split on a row's path is credited with the change in the mean leaf."""

from hornbeam.forest.shap.block import Block, goes_left
from hornbeam.forest.shap.layout import mean_of
from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import task


@task
def credit_paths(block: Block, output: int, n_rows: int) -> None:
    values, sums, words = block.values, block.sums, block.words
    for position in range(block.term_starts[output], block.term_starts[output + 1]):
        term = block.terms[position]
        splits, means = block.splits[term.first_split :], block.means[term.first_mean :]
        root_mean = mean_of(splits[0], means, 0)
        for row in range(n_rows):
            place, before = 0, root_mean
            while place >= 0:
                split = splits[unsigned(place)]
                cell = unsigned(split.line), unsigned(row)
                side = unsigned(not goes_left(split, words, values[cell]))
                after = means[unsigned(place), side]
                sums[cell] += after - before
                place, before = split.children[side], after
