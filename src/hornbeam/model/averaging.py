"""Several forests as one, whose margin is the weighted mean of theirs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import DerivedFeature, DerivedFeatures
from hornbeam.model.forest import Forest
from hornbeam.model.formats.document import split_runs
from hornbeam.model.tree import LEAF, Tree, join_nodes


@dataclass(frozen=True)
class Calibration:
    """Stretches margins about a centre. For probabilities, the slope is one over the usual temperature."""

    slope: float
    centre: NDArray[np.float64]
    """(outputs,)"""

    def applied(self, margins: NDArray[Any]) -> NDArray[np.float64]:
        """Of (outputs, rows) margins."""
        centre = self.centre[:, None]
        return np.asarray(centre + self.slope * (margins - centre))


def average(
    forests: Sequence[Forest], shares: Sequence[float], start: Forest, calibration: Calibration | None = None
) -> Forest:
    """The forests read the same features and have a tree for each output in a round. The shares add up to 1.

    The result has the intercept of ``start``. The forests' rounds are interleaved in proportion, so
    its first rounds are an average of their first rounds.
    """
    calibration = calibration or Calibration(1.0, _starting_margin(start))
    precise = frozenset[int]().union(*(forest.precise for forest in forests))
    rounds: list[tuple[float, list[Tree]]] = []
    for forest, share in zip(forests, shares, strict=True):
        own = replace(forest)
        own.make_precise(precise)
        # What this forest starts from, beyond the shared start, goes into its first round's leaves.
        gaps = calibration.applied(_starting_margin(forest)[:, None])[:, 0] - _starting_margin(start)
        added = [gaps[tree.output] if number < own.n_outputs else 0.0 for number, tree in enumerate(own.trees)]
        own.trees = _weighted(own.trees, share, calibration.slope, np.array(added))
        rounds += [(number / own.n_rounds, own.trees_of(range(number, number + 1))) for number in range(own.n_rounds)]
    result = Forest(start.intercept, start.offset, precise)
    for _, trees in sorted(rounds, key=lambda pair: pair[0]):
        result.add_round(trees)
    return result


def pool_features(
    forests: Sequence[Forest], derived: Sequence[DerivedFeatures | None], n_columns: int
) -> tuple[list[Forest], DerivedFeatures | None]:
    """One list of the derived features that any tree uses, and the forests with their features numbered by it.

    Each forest reads the columns and then its own ``derived``, which must all scale a column in the same way.
    """
    number_of: dict[DerivedFeature, int] = {}
    scalings = {j: scaling for own in derived if own for j, scaling in own.scalings.items()}
    renumbered = []
    for forest, own in zip(forests, derived, strict=True):
        if own is None:
            renumbered.append(forest)
            continue
        nodes = join_nodes(forest.trees)
        is_split = nodes["left"] != LEAF
        numbers = np.arange(n_columns + len(own))
        used = np.unique(nodes["feature"][is_split])
        for feature in used[used >= n_columns].tolist():
            numbers[feature] = number_of.setdefault(own.features[feature - n_columns], n_columns + len(number_of))
        nodes["feature"][is_split] = numbers[nodes["feature"][is_split]]
        trees = [
            Tree(part, tree.values, tree.sets, tree.output)
            for tree, part in zip(forest.trees, _by_tree(nodes, forest.trees), strict=True)
        ]
        renumbered.append(replace(forest, trees=trees))
    return renumbered, DerivedFeatures.of(list(number_of), scalings)


def _starting_margin(forest: Forest) -> NDArray[np.float64]:
    return forest.intercept.astype(np.float64) + (0.0 if forest.offset is None else forest.offset)


def _weighted(trees: list[Tree], share: float, slope: float, added: NDArray[np.float64]) -> list[Tree]:
    """Each leaf becomes ``share * (slope * leaf + added)``, where ``added`` has an entry for each tree.

    Gains are multiplied by the share too, so that importance follows what the trees count for.
    """
    if not trees:
        return []
    nodes = join_nodes(trees)
    nodes["gain"] *= share
    values = np.concatenate([tree.values for tree in trees])
    changed = share * (values * np.float64(slope) + added.repeat([len(tree.nodes) for tree in trees])[:, None])
    values = np.where((nodes["left"] == LEAF)[:, None], changed, values).astype(np.float32)
    parts = zip(trees, _by_tree(nodes, trees), _by_tree(values, trees), strict=True)
    return [Tree(own_nodes, own_values, tree.sets, tree.output) for tree, own_nodes, own_values in parts]


def _by_tree(of_nodes: NDArray[Any], trees: Sequence[Tree]) -> list[NDArray[Any]]:
    """Each tree's part of an array over all their nodes."""
    return split_runs(of_nodes, np.array([len(tree.nodes) for tree in trees], np.int64))
