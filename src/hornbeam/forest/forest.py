"""All trees of a model, and the margin they start from."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from hornbeam.forest.tree import Tree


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
