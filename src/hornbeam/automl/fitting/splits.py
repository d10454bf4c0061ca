"""Deals a table's rows into folds: at random, by group, or in the order of time."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.automl.fitting.repeats import find_repeats
from hornbeam.learner.params.readers import whole

Rows = NDArray[np.intp]
Split = tuple[Rows, Rows]
"""The rows to train on, and those to test on."""

_HELD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Splitter:
    """``keys`` has a number for each row: its class, its group or its place in time."""

    kind: Literal["random", "group", "time"]
    keys: NDArray[np.int64]
    seed: int
    together: Rows | None = None
    """For a random split: rows with the same number here are a set, which has one key and stays together."""

    @classmethod
    def at_random(cls, matrix: DMatrix, stratify: bool, seed: int) -> Self:
        """Rows that repeat one another stay together. With ``stratify``, each class is dealt evenly."""
        classes = np.zeros(matrix.num_row(), np.int64)
        if stratify:
            classes = np.unique(matrix.get_label(), return_inverse=True)[1].astype(np.int64)
        repeats = find_repeats(matrix)
        return cls("random", classes if repeats is None else _rarest_class(classes, repeats), seed, repeats)

    def folds(self, nfold: int) -> list[Split]:
        """Training and test rows. In time, each period but the first is predicted from those before it."""
        nfold = whole(2)("nfold", nfold)
        if self.kind == "time":
            parts = self._periods(np.arange(1, nfold + 1), nfold + 1, "use more, or fewer folds")
            return [(np.flatnonzero(parts < i), np.flatnonzero(parts == i)) for i in range(1, nfold + 1)]
        parts = self._deal(nfold, "use more, or fewer folds")
        return [(np.flatnonzero(parts != i), np.flatnonzero(parts == i)) for i in range(nfold)]

    def hold_out(self) -> Split:
        """The rows to search on, and about a fifth to score on. In time, that is the latest."""
        advice = "one of those is held out, so use more"
        if self.kind == "time":
            held_out = self._periods(np.array([_HELD_OUT_ONE_IN - 1]), _HELD_OUT_ONE_IN, advice) == 1
        else:
            parts = self._deal(_HELD_OUT_ONE_IN, advice)
            misses = np.abs(np.bincount(parts) - len(parts) // _HELD_OUT_ONE_IN)
            held_out = parts == np.flatnonzero(misses == misses.min())[-1]
        return np.flatnonzero(~held_out), np.flatnonzero(held_out)

    def forward(self, tenths: Sequence[int]) -> list[Split]:
        """In time: for each of ``tenths``, about that share of the rows, and all later ones. Few times give fewer."""
        cuts = np.array(tenths[-(len(np.unique(self.keys)) - 1) :])
        periods = self._periods(cuts, 10, "use more")
        return [(np.flatnonzero(periods <= i), np.flatnonzero(periods > i)) for i in range(len(cuts))]

    def in_turn(self, turns: NDArray[np.int64]) -> NDArray[np.int64]:
        """At random: each row's part. Each class's rows go to the parts in ``turns``, again and again."""
        classes, ranks, sets = self._shuffled()
        starts = np.searchsorted(np.sort(classes), classes)
        parts: NDArray[np.int64] = turns[(ranks - starts) % len(turns)][sets]
        return parts

    def share(self, fraction: float) -> Split:
        """At random: the rows to keep, and about ``fraction`` of each class to test on. Each class keeps a row."""
        firsts, sets = self.distinct()
        classes = self.keys[firsts]
        random = np.random.default_rng(self.seed)
        is_tested = np.zeros(len(firsts), bool)
        for label in np.unique(classes):
            members = random.permutation(np.flatnonzero(classes == label))
            is_tested[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
        return np.flatnonzero(~is_tested[sets]), np.flatnonzero(is_tested[sets])

    def distinct(self) -> tuple[Rows, Rows]:
        """The first row of each set, and each row's set. Without ``together``, each row is a set."""
        if self.together is None:
            rows = np.arange(len(self.keys))
            return rows, rows
        return np.unique(self.together, return_index=True, return_inverse=True)[1:]

    def of(self, rows: Rows) -> Self:
        return replace(self, keys=self.keys[rows], together=None if self.together is None else self.together[rows])

    def _shuffled(self) -> tuple[NDArray[np.int64], NDArray[np.int64], Rows]:
        """Each set's class and its place in the order of dealing, and each row's set.

        The order is by class, then from the largest set to the smallest, so that the parts come out even.
        """
        firsts, sets = self.distinct()
        classes = order = self.keys[firsts]
        if self.together is not None:
            sizes = np.bincount(sets)
            order = classes * (sizes.max() + 1) - sizes
        return classes, _shuffled_ranks(order, np.random.default_rng(self.seed)), sets

    def _deal(self, n_parts: int, advice: str) -> NDArray[np.int64]:
        """Each row's part. None is empty."""
        if self.kind == "random":
            _, ranks, sets = self._shuffled()
            _require(len(ranks), "rows" if self.together is None else "different rows", n_parts, advice)
            return (ranks % n_parts)[sets]
        _, groups, sizes = np.unique(self.keys, return_inverse=True, return_counts=True)
        _require(len(sizes), "groups", n_parts, advice)
        ranks = _shuffled_ranks(-sizes, np.random.default_rng(self.seed))
        parts = np.empty(len(sizes), np.int64)
        loads = [(0, part) for part in range(n_parts)]
        for group in ranks.argsort().tolist():  # the largest left goes to the lightest part
            load, part = loads[0]
            parts[group] = part
            heapq.heapreplace(loads, (load + int(sizes[group]), part))
        return parts[groups]

    def _periods(self, cuts: NDArray[np.int64], of: int, advice: str) -> NDArray[np.intp]:
        """Each row's period. One ends near each ``cut / of`` of the rows, keeps equal times together, and has some."""
        _, times, sizes = np.unique(self.keys, return_inverse=True, return_counts=True)
        _require(len(sizes), "different times", len(cuts) + 1, advice)
        nearest = np.searchsorted(sizes.cumsum() - sizes / 2, cuts * len(times) / of)
        least = np.arange(len(cuts)) + 1
        starts = least + np.maximum.accumulate(nearest - least).clip(0, len(sizes) - len(cuts) - 1)
        return np.searchsorted(starts, times, "right")


def _rarest_class(classes: NDArray[np.int64], repeats: Rows) -> NDArray[np.int64]:
    """For each row, the rarest class among the rows that it repeats: that one most needs to be dealt evenly."""
    by_rarity = np.argsort(np.bincount(classes), kind="stable")
    rarest = np.full(len(classes), len(by_rarity))
    np.minimum.at(rarest, repeats, by_rarity.argsort()[classes])
    found: NDArray[np.int64] = by_rarity[rarest[repeats]]
    return found


def _require(count: int, units: str, n_parts: int, advice: str) -> None:
    if count < n_parts:
        raise ValueError(f"{count:,} {units} cannot be dealt into {n_parts} parts; {advice}")


def _shuffled_ranks(keys: NDArray[np.int64], random: np.random.Generator) -> NDArray[np.int64]:
    """Each key's place in ascending order, with equal ones in a random order."""
    order = random.permutation(len(keys))
    ranks = np.empty(len(keys), np.int64)
    ranks[order[np.argsort(keys[order], kind="stable")]] = np.arange(len(keys))
    return ranks
