"""All trees of a model, and the margin they start from."""

from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Categories, Schema
from hornbeam.model.tree import LEAF, Tree, right_levels, to_words


@dataclass(eq=False)
class Forest:
    """A row's margin starts at the intercept, and each tree adds a leaf to it in float32, in order.

    Training updates its margins by the same steps, so a reloaded model trains on identically.
    """

    intercept: NDArray[np.float32]
    """(outputs,), on the scale of the margin."""

    offset: NDArray[np.float64] | None = None
    """(outputs,), for a target whose spread float32 would blur: it is added in float64, last."""

    precise: frozenset[int] = frozenset()
    """Features compared in float64. The others are rounded to float32 first, as in XGBoost."""

    trees: list[Tree] = field(default_factory=list)
    round_starts: list[int] = field(default_factory=lambda: [0])
    """The position of each round's first tree, and then the number of trees."""

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    @property
    def n_rounds(self) -> int:
        return len(self.round_starts) - 1

    def add_round(self, trees: list[Tree]) -> None:
        self.trees += trees
        self.round_starts.append(len(self.trees))

    def trees_of(self, rounds: range | None = None) -> list[Tree]:
        """The trees of some rounds, or of all."""
        if rounds is None:
            return self.trees[:]
        if rounds and not (0 <= rounds[0] < self.n_rounds and 0 <= rounds[-1] < self.n_rounds):
            raise ValueError(f"rounds {rounds[0]} to {rounds[-1]} were asked for, but the model has {self.n_rounds}")
        if rounds and rounds.step == 1:
            return self.trees[self.round_starts[rounds.start] : self.round_starts[rounds.stop]]
        return [tree for i in rounds for tree in self.trees[self.round_starts[i] : self.round_starts[i + 1]]]

    def sliced(self, rounds: range) -> "Forest":
        """A new forest of some rounds, with the same intercept. Trees never change, so they are shared."""
        part = Forest(self.intercept.copy(), None if self.offset is None else self.offset.copy(), self.precise)
        part.trees = self.trees_of(rounds)
        starts = self.round_starts
        part.round_starts = list(accumulate([starts[i + 1] - starts[i] for i in rounds], initial=0))
        return part

    def adopt(self, old: Schema, new: Schema) -> None:
        """Move to a schema that has all the old one's levels and more, changing no prediction."""
        moves = {
            feature: _LevelMove(levels, new.categories[feature])
            for feature, levels in old.categories.items()
            if not np.array_equal(levels.labels, new.categories[feature].labels)
        }
        if moves:
            self.trees = [_move_levels(tree, moves) for tree in self.trees]

    def make_precise(self, features: frozenset[int]) -> None:
        """Compare more features in float64 from now on, changing no prediction."""
        if added := features - self.precise:
            self.trees = [_widen_thresholds(tree, sorted(added)) for tree in self.trees]
            self.precise |= added


class _LevelMove:
    """Where a feature's old levels lie among its new ones."""

    def __init__(self, old: Categories, new: Categories) -> None:
        self.positions = np.array([new.position_of[label] for label in old.labels.tolist()], np.intp)
        self.follows_missing = np.full(len(new.labels), old.unknown_is_missing)
        self.follows_missing[self.positions] = False


def _move_levels(tree: Tree, moves: dict[int, _LevelMove]) -> Tree:
    nodes = tree.nodes.copy()
    parts = [tree.sets[:0]]
    n_words = 0
    for i in np.flatnonzero(nodes["categorical"] & (nodes["left"] != LEAF)).tolist():
        node = nodes[i]
        words = tree.sets[node["set_start"] :][: node["set_words"]]
        if move := moves.get(int(node["feature"])):
            goes_right = move.follows_missing & ~node["missing_left"]
            levels = right_levels(tree, i)
            goes_right[move.positions[levels[levels < len(move.positions)]]] = True
            words = to_words(goes_right)
        node["set_start"], node["set_words"] = n_words, len(words)
        parts.append(words)
        n_words += len(words)
    return replace(tree, nodes=nodes, sets=np.concatenate(parts))


def _widen_thresholds(tree: Tree, features: list[int]) -> Tree:
    """Lower each threshold to the least float64 that rounds to it."""
    nodes = tree.nodes.copy()
    chosen = np.isin(nodes["feature"], features) & (nodes["left"] != LEAF) & ~nodes["categorical"]
    thresholds = nodes["threshold"][chosen].astype(np.float32)
    with np.errstate(over="ignore"):
        ends = np.array([thresholds, np.nextafter(thresholds, np.float32(-np.inf))], np.float64)
        middle = ends.clip(min=-(2.0**128)).mean(axis=0)  # rounding treats infinity as 2**128
        least = np.where(middle.astype(np.float32) < thresholds, np.nextafter(middle, np.inf), middle)
    nodes["threshold"][chosen] = np.where(np.isinf(thresholds), thresholds, least)
    return replace(tree, nodes=nodes)
