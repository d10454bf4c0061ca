"""Several forests as one, whose margin is the weighted mean of theirs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.forest import Forest
from hornbeam.model.tree import LEAF, Tree


def average(forests: Sequence[Forest], shares: Sequence[float], start: Forest) -> Forest:
    """The forests read the same schema and have a tree for each output in a round. The shares add up to 1.

    The result has the intercept of ``start``. The forests' rounds are interleaved in proportion, so
    its first rounds are an average of their first rounds.
    """
    precise = frozenset[int]().union(*(forest.precise for forest in forests))
    rounds: list[tuple[float, list[Tree]]] = []
    for forest, share in zip(forests, shares, strict=True):
        own = replace(forest)
        gap = _level(forest) - _level(start)
        own.make_precise(precise)
        for number in range(own.n_rounds):
            trees = own.trees_of(range(number, number + 1))
            scaled = [_scaled(tree, 0.0 if number else gap[tree.output], share) for tree in trees]
            rounds.append((number / own.n_rounds, scaled))
    result = Forest(start.intercept, start.offset, precise)
    for _, trees in sorted(rounds, key=lambda pair: pair[0]):
        result.add_round(trees)
    return result


def _level(forest: Forest) -> NDArray[np.float64]:
    return forest.intercept.astype(np.float64) + (0.0 if forest.offset is None else forest.offset)


def _scaled(tree: Tree, added: float, share: float) -> Tree:
    is_leaf = (tree.nodes["left"] == LEAF)[:, None]
    values = np.where(is_leaf, (tree.values + np.float64(added)) * share, tree.values)
    return replace(tree, values=values.astype(np.float32))
