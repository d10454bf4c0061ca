"""Splits a table's rows for validation: at random, by group, or in the order of time.

``cv``, ``validation_fraction``, the recipe, ``tune`` and the commands all take their rows from a ``Splitter``. Users'
models depend on the rows that a seed gives, so each method must keep drawing the same random numbers.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.matrix_data import MatrixData

Rows = NDArray[np.intp]
Split = tuple[Rows, Rows]
"""The rows to train on, and those to test on."""

_HELD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Splitter:
    """How to split the rows of one table.

    A random split moves *units* of rows that must stay together, such as a query or the copies of a row.
    """

    kind: Literal["random", "group", "time"]
    keys: NDArray[np.int64]
    """(rows,) By ``kind``: each row's class, its group, or the rank of its time."""

    seed: int
    together: Rows | None = None
    """(rows,) Rows with the same number here are one unit, and have one key. If None, each row is a unit."""

    @classmethod
    def of_groups(cls, n_rows: int, groups: Rows | None, seed: int) -> Self:
        """A random splitter without classes, whose units are the groups, if there are any, or else the rows."""
        return cls("random", np.zeros(n_rows, np.int64), seed, groups)

    @classmethod
    def in_time(cls, times: NDArray[np.float64], seed: int) -> Self:
        """Later rows are predicted from earlier ones."""
        return cls("time", np.unique(times, return_inverse=True)[1].astype(np.int64), seed)

    @classmethod
    def at_random(cls, data: MatrixData, stratify: bool, seed: int, groups: Rows | None = None) -> Self:
        """Rows of a group, or else rows that repeat, stay together. With ``stratify``, each class is spread evenly."""
        from hornbeam.data.splitting.repeats import find_repeats  # here, to keep `import hornbeam` quick

        classes = np.zeros(data.n_rows, np.int64)
        if stratify and data.info.label is not None:
            classes = np.unique(data.info.label, return_inverse=True)[1].astype(np.int64)
        repeats = find_repeats(data) if groups is None else np.unique(groups, return_inverse=True)[1]
        return cls("random", classes if repeats is None else _rarest_class(classes, repeats), seed, repeats)

    def take(self, rows: Rows) -> Self:
        """The splitter of a table that has only these rows."""
        return replace(self, keys=self.keys[rows], together=None if self.together is None else self.together[rows])

    def units(self) -> tuple[Rows, Rows]:
        """The first row of each unit, and each row's unit."""
        if self.together is None:
            rows = np.arange(len(self.keys))
            return rows, rows
        return np.unique(self.together, return_index=True, return_inverse=True)[1:]

    def folds(self, n_folds: int) -> list[Split]:
        """Two or more folds of even size. In time, each period but the first is predicted from those before it."""
        if self.kind == "time":
            periods = self._periods(np.arange(1, n_folds + 1), n_folds + 1, "use more, or fewer folds")
            return [(np.flatnonzero(periods < i), np.flatnonzero(periods == i)) for i in range(1, n_folds + 1)]
        parts = self._even_parts(n_folds, "use more, or fewer folds")
        return [_split_by(parts == i) for i in range(n_folds)]

    def xgboost_folds(self, n_folds: int, shuffle: bool) -> list[Split]:
        """The folds that ``xgboost.cv`` makes with this seed: equal numbers of units, whatever their sizes and classes.

        ``together`` must number the units from 0.
        """
        unit_of_row = np.arange(len(self.keys)) if self.together is None else self.together
        n_units = int(unit_of_row.max()) + 1
        order = np.random.RandomState(self.seed).permutation(n_units) if shuffle else np.arange(n_units)
        parts = np.empty(n_units, np.intp)
        for number, units in enumerate(np.array_split(order, n_folds)):
            parts[units] = number
        parts = parts[unit_of_row]
        return [_split_by(parts == i) for i in range(n_folds)]

    def hold_out_fifth(self) -> Split:
        """Test on the one of five folds that is nearest to a fifth of the rows. In time, that is the latest."""
        advice = "one of those is held out, so use more"
        if self.kind == "time":
            return _split_by(self._periods(np.array([_HELD_OUT_ONE_IN - 1]), _HELD_OUT_ONE_IN, advice) == 1)
        parts = self._even_parts(_HELD_OUT_ONE_IN, advice)
        distances = np.abs(np.bincount(parts) - len(parts) // _HELD_OUT_ONE_IN)
        return _split_by(parts == np.flatnonzero(distances == distances.min())[-1])

    def hold_out_fraction(self, fraction: float) -> Split:
        """At random: test on about ``fraction`` of each class's units. Each class keeps one for training."""
        first_rows, unit_of_row = self.units()
        classes = self.keys[first_rows]
        random = np.random.default_rng(self.seed)
        is_tested = np.zeros(len(first_rows), bool)
        for label in np.unique(classes):
            units = random.permutation(np.flatnonzero(classes == label))
            n_tested = min(max(round(fraction * len(units)), 1), len(units) - 1)
            is_tested[units[:n_tested]] = True
        return _split_by(is_tested[unit_of_row])

    def forward_splits(self, tenths: Sequence[int]) -> list[Split]:
        """In time: for each of ``tenths``, train on about that share of the rows, and test on all later ones.

        If there are too few different times, the first of ``tenths`` are left out.
        """
        cuts = np.array(tenths[-(len(np.unique(self.keys)) - 1) :])
        periods = self._periods(cuts, 10, "use more")
        return [_split_by(periods > i) for i in range(len(cuts))]

    def round_robin(self, pattern: NDArray[np.int64]) -> NDArray[np.int64]:
        """At random: each row's part. A class's units go to the parts that ``pattern`` lists, over and over."""
        classes, ranks, unit_of_row = self._shuffled_units()
        class_starts = np.searchsorted(np.sort(classes), classes)
        parts: NDArray[np.int64] = pattern[(ranks - class_starts) % len(pattern)][unit_of_row]
        return parts

    def _shuffled_units(self) -> tuple[NDArray[np.int64], NDArray[np.int64], Rows]:
        """Each unit's class, each unit's rank in the order in which parts are assigned, and each row's unit.

        The order is by class, then from the largest unit to the smallest so that parts come out even, then random.
        """
        first_rows, unit_of_row = self.units()
        classes = self.keys[first_rows]
        sort_keys = classes
        if self.together is not None:
            sizes = np.bincount(unit_of_row)
            sort_keys = classes * (sizes.max() + 1) - sizes
        return classes, _shuffled_ranks(sort_keys, self.seed), unit_of_row

    def _even_parts(self, n_parts: int, advice: str) -> NDArray[np.int64]:
        """Each row's part. No part is empty."""
        if self.kind == "random":
            _, ranks, unit_of_row = self._shuffled_units()
            _require(len(ranks), "rows" if self.together is None else "different rows", n_parts, advice)
            return (ranks % n_parts)[unit_of_row]
        _, group_of_row, sizes = np.unique(self.keys, return_inverse=True, return_counts=True)
        _require(len(sizes), "groups", n_parts, advice)
        parts = np.empty(len(sizes), np.int64)
        smallest_first = [(0, part) for part in range(n_parts)]  # a heap of each part's (rows so far, number)
        for group in _shuffled_ranks(-sizes, self.seed).argsort().tolist():  # from the largest group down
            n_rows, part = smallest_first[0]
            parts[group] = part
            heapq.heapreplace(smallest_first, (n_rows + int(sizes[group]), part))
        return parts[group_of_row]

    def _periods(self, cuts: NDArray[np.int64], denominator: int, advice: str) -> NDArray[np.intp]:
        """Each row's period. One ends near each ``cut / denominator`` of the rows, but never between equal times."""
        _, times, sizes = np.unique(self.keys, return_inverse=True, return_counts=True)
        _require(len(sizes), "different times", len(cuts) + 1, advice)
        nearest = np.searchsorted(sizes.cumsum() - sizes / 2, cuts * len(times) / denominator)
        # Move the starts just enough to leave each period at least one time.
        earliest = np.arange(len(cuts)) + 1
        starts = earliest + np.maximum.accumulate(nearest - earliest).clip(0, len(sizes) - len(cuts) - 1)
        return np.searchsorted(starts, times, "right")


def _split_by(is_tested: NDArray[np.bool_]) -> Split:
    return np.flatnonzero(~is_tested), np.flatnonzero(is_tested)


def _rarest_class(classes: NDArray[np.int64], repeats: Rows) -> NDArray[np.int64]:
    """For each row, the rarest class among the rows that it repeats: that one most needs to be spread evenly."""
    by_rarity = np.argsort(np.bincount(classes), kind="stable")
    rarest = np.full(len(classes), len(by_rarity))
    np.minimum.at(rarest, repeats, by_rarity.argsort()[classes])
    found: NDArray[np.int64] = by_rarity[rarest[repeats]]
    return found


def _require(count: int, units: str, n_parts: int, advice: str) -> None:
    if count < n_parts:
        raise ValueError(f"{count:,} {units} cannot be split into {n_parts} parts; {advice}")


def _shuffled_ranks(keys: NDArray[np.int64], seed: int) -> NDArray[np.int64]:
    """Each key's place in ascending order, with equal ones in a random order."""
    order = np.random.default_rng(seed).permutation(len(keys))
    ranks = np.empty(len(keys), np.int64)
    ranks[order[np.argsort(keys[order], kind="stable")]] = np.arange(len(keys))
    return ranks
