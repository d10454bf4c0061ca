"""Deals a table's rows into folds: at random, by group, or in the order of time."""

import heapq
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
            parts = self._periods(np.arange(1, nfold + 1), nfold + 1, "use more, or fewer folds")
            return [(np.flatnonzero(parts < i), np.flatnonzero(parts == i)) for i in range(1, nfold + 1)]
        parts = self._deal(nfold, "use more, or fewer folds")
        return [(np.flatnonzero(parts != i), np.flatnonzero(parts == i)) for i in range(nfold)]

    def hold_out(self) -> tuple[Rows, Rows]:
        """The rows to search on, and about a fifth to score on. In time, that is the latest."""
        advice = "one of those is held out, so use more"
        if self.kind == "time":
            held_out = self._periods(np.array([_HELD_OUT_ONE_IN - 1]), _HELD_OUT_ONE_IN, advice) == 1
        else:
            parts = self._deal(_HELD_OUT_ONE_IN, advice)
            misses = np.abs(np.bincount(parts) - len(parts) // _HELD_OUT_ONE_IN)
            held_out = parts == np.flatnonzero(misses == misses.min())[-1]
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)

    def of(self, rows: Rows) -> Self:
        return replace(self, keys=self.keys[rows])

    def _deal(self, n_parts: int, advice: str) -> NDArray[np.int64]:
        """Each row's part. None is empty."""
        random = np.random.default_rng(self.seed)
        if self.kind == "random":
            _require(len(self.keys), "rows", n_parts, advice)
            return _shuffled_ranks(self.keys, random) % n_parts
        _, groups, sizes = np.unique(self.keys, return_inverse=True, return_counts=True)
        _require(len(sizes), "groups", n_parts, advice)
        parts, loads = np.empty(len(sizes), np.int64), [(0, part) for part in range(n_parts)]
        for group in _shuffled_ranks(-sizes, random).argsort().tolist():  # the largest left goes to the lightest part
            load, part = loads[0]
            parts[group] = part
            heapq.heapreplace(loads, (load + int(sizes[group]), part))
        return parts[groups]

    def _periods(self, cuts: NDArray[np.int64], of: int, advice: str) -> NDArray[np.intp]:
        """Each row's period. One ends near each ``cut / of`` of the rows, keeps equal times together, and has some."""
        _, times, sizes = np.unique(self.keys, return_inverse=True, return_counts=True)
        _require(len(sizes), "different times", len(cuts) + 1, advice)
        nearest, least = np.searchsorted(sizes.cumsum() - sizes / 2, cuts * len(times) / of), np.arange(len(cuts)) + 1
        starts = least + np.maximum.accumulate(nearest - least).clip(0, len(sizes) - len(cuts) - 1)
        return np.searchsorted(starts, times, "right")


def _require(count: int, units: str, n_parts: int, advice: str) -> None:
    if count < n_parts:
        raise ValueError(f"{count:,} {units} cannot be dealt into {n_parts} parts; {advice}")


def _shuffled_ranks(keys: NDArray[np.int64], random: np.random.Generator) -> NDArray[np.int64]:
    """Each key's place in ascending order, with equal ones in a random order."""
    order = random.permutation(len(keys))
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = pl.Series(keys[order]).rank("ordinal").to_numpy() - 1
    return ranks
