"""Deals a table's rows into folds: at random, by group, or in the order of time."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.params.readers import whole

Rows = NDArray[np.intp]
_HELD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Splitter:
    """``keys`` has a number for each row: its class, its group or its place in time."""

    kind: Literal["random", "group", "time"]
    keys: NDArray[np.int64]
    seed: int

    def folds(self, nfold: int) -> list[tuple[Rows, Rows]]:
        """Training and test rows. In time, each period but the first is predicted from those before it."""
        nfold = whole(2)("nfold", nfold)
        if self.kind == "time":
            parts = self._deal(nfold + 1)
            return [(np.flatnonzero(parts < i), np.flatnonzero(parts == i)) for i in range(1, nfold + 1)]
        parts = self._deal(nfold)
        return [(np.flatnonzero(parts != i), np.flatnonzero(parts == i)) for i in range(nfold)]

    def hold_out(self) -> tuple[Rows, Rows]:
        """The rows to search on, and about a fifth to score on. In time, that is the latest."""
        held_out = self._deal(_HELD_OUT_ONE_IN) == _HELD_OUT_ONE_IN - 1
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)

    def of(self, rows: Rows) -> Self:
        return replace(self, keys=self.keys[rows])

    def _deal(self, n_parts: int) -> NDArray[np.int64]:
        """Each row's part. None is empty."""
        keys, random = pl.Series(self.keys), np.random.default_rng(self.seed)
        if self.kind == "time":  # equal times share their mean rank, so they stay together
            parts = ((keys.rank("average").to_numpy() - 0.5) * n_parts / len(keys)).astype(np.int64)
        elif self.kind == "group":  # the largest first, which evens out the parts
            parts = (_shuffled_ranks(-np.bincount(self.keys), random) % n_parts)[self.keys]
        else:
            parts = _shuffled_ranks(self.keys, random) % n_parts
        if not np.bincount(parts, minlength=n_parts).all():
            units = {"random": "rows", "group": "groups", "time": "different times"}[self.kind]
            count = len(keys) if self.kind == "random" else keys.n_unique()
            raise ValueError(f"{count:,} {units} cannot be dealt into {n_parts} even parts; use more, or fewer folds")
        return np.asarray(parts)


def _shuffled_ranks(keys: NDArray[np.int64], random: np.random.Generator) -> NDArray[np.int64]:
    """Each key's place in ascending order, with equal ones in a random order."""
    order = random.permutation(len(keys))
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = pl.Series(keys[order]).rank("ordinal").to_numpy() - 1
    return ranks
