"""Dropout (DART): which trees sit out a round, and what they and the new trees weigh afterwards."""

import hashlib
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.forest import Forest
from hornbeam.model.tree import Tree


@dataclass(frozen=True)
class DropoutSettings:
    """Validated parameters of dropout, under XGBoost's names and with its defaults."""

    rate_drop: float = 0.0
    skip_drop: float = 0.0
    one_drop: bool = False
    sample_type: str = "uniform"
    normalize_type: str = "tree"

    @property
    def is_active(self) -> bool:
        return (self.rate_drop > 0 or self.one_drop) and self.skip_drop < 1

    def choose(self, forest: Forest, seed: int) -> list[int]:
        """The positions of the trees that sit out the forest's next round."""
        if not self.is_active or not forest.trees:
            return []
        stream = hashlib.shake_128(repr(("dropout", seed, forest.n_rounds)).encode())
        draws = np.frombuffer(stream.digest(4 * (len(forest.trees) + 2)), "<u4") / 2**32
        if draws[0] < self.skip_drop:
            return []
        shares = weights_of(forest.trees) if self.sample_type == "weighted" else np.ones(len(forest.trees))
        dropped: list[int] = np.flatnonzero(draws[2:] * shares.mean() < self.rate_drop * shares).tolist()
        if self.one_drop and not dropped:
            ends = shares.cumsum()
            return [int(np.searchsorted(ends, draws[1] * ends[-1]))]
        return dropped

    def factors(self, n_dropped: int, learning_rate: float) -> tuple[float, float]:
        """On the weights of the dropped trees, and of the new ones."""
        if not n_dropped:
            return 1.0, 1.0
        count = n_dropped if self.normalize_type == "tree" else 1
        return count / (count + learning_rate), 1 / (count + learning_rate)


def weights_of(trees: list[Tree]) -> NDArray[np.float64]:
    return np.fromiter(map(attrgetter("weight"), trees), np.float64, len(trees))


def reweighted(trees: list[Tree], positions: list[int] | range, factor: float) -> list[Tree]:
    """The trees, with some weights multiplied. They are rounded to float32, as a file holds them."""
    result = trees[:]
    chosen = [trees[i] for i in positions]
    weights = (weights_of(chosen) * factor).astype(np.float32).tolist()
    for i, tree, weight in zip(positions, chosen, weights, strict=True):
        result[i] = Tree(tree.nodes, tree.values, tree.sets, tree.output, weight)  # replace() takes twice as long
    return result
