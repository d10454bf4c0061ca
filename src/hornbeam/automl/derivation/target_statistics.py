"""Target statistics: the mean target of the rows that share a level, or a combination of a few columns' values.

A row must never see its own label in a feature, or the trees would learn to read it back. So a training row's value
comes from other folds of the training rows, and a validation row's from the training rows alone. The saved model has
the statistics of all rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.derivation.sampling import draw_sets
from hornbeam.data.derived.features import TargetStatistic
from hornbeam.data.derived.lookup import hashes_of
from hornbeam.data.splitting.splitter import Rows
from hornbeam.data.table import Table

_Floats = NDArray[np.float64]

INNER_FOLDS = 10
_PRIOR_ROWS = 10  # each mean is taken as if it had this many more rows, with the average target
_FEWEST_LEVELS = 3  # a split parts two levels as well as any statistic can
_MOST_SINGLES = 48  # statistics of one column
_MOST_CROSSED_VALUES = 32  # of a numeric column that takes part in crosses
_MOST_CROSSED_COLUMNS = 3
_MOST_KEYS = 30_000  # of a cross, since the model file lists them
_LEAST_ROWS_PER_KEY = 1.5  # on average; in a finer cross, most rows would be alone
_DECIMALS = 4  # that the model keeps


class Target(NamedTuple):
    """What a statistic measures."""

    output: int | None
    """As in ``TargetStatistic``."""

    values: _Floats
    """(rows,), with a mean of 0 and a standard deviation of 1."""


@dataclass(frozen=True)
class _Groups:
    keys: NDArray[np.float32]
    """(groups, columns): the distinct combinations of values."""

    of_row: Rows
    has_levels: NDArray[np.bool_]
    """(groups,): false where a level is missing. An unseen level is read as missing, so both must score the average."""


class TargetStatistics:
    """Makes the statistics of one table.

    The ``weights`` are about 1. ``odds`` says how promising each column is, and ``n_values`` how many values each
    numeric one that may be used has.
    """

    def __init__(
        self,
        table: Table,
        targets: list[Target],
        weights: _Floats,
        odds: _Floats,
        n_values: dict[int, int],
    ) -> None:
        self._table = table
        self._targets = targets
        self._weights = weights
        self._odds = odds
        self._few_valued = [j for j, count in n_values.items() if 1 < count <= _MOST_CROSSED_VALUES]
        self._groups: dict[tuple[int, ...], _Groups] = {}
        self._statistics: dict[tuple[int, ...], list[TargetStatistic]] = {}
        self._measured: dict[TargetStatistic, _Floats] = {}

    def of_single_columns(self) -> list[TargetStatistic]:
        """Those of the most promising categorical columns."""
        categories = self._table.schema.categories
        columns = [j for j, levels in categories.items() if len(levels.labels) >= _FEWEST_LEVELS]
        columns.sort(key=lambda j: -self._odds[j])
        return [each for j in columns[: _MOST_SINGLES // len(self._targets)] for each in self._of_columns((j,))]

    def of_crosses(self, count: int, with_numbers: bool, random: np.random.Generator) -> list[TargetStatistic]:
        """About ``count`` statistics of two or three columns that are categorical, or numeric with few values."""
        pool = np.array([*self._table.schema.categories, *(self._few_valued if with_numbers else ())], np.intp)
        n_crosses = -(-count // len(self._targets))
        if len(pool) < 2:
            return []
        drawn = pool[draw_sets(np.tile(self._odds[pool], (n_crosses, 1)), _MOST_CROSSED_COLUMNS, random)].tolist()
        sizes = random.integers(2, _MOST_CROSSED_COLUMNS + 1, n_crosses)
        crosses = dict.fromkeys(tuple(sorted(columns[:size])) for columns, size in zip(drawn, sizes, strict=True))
        most_keys = min(_MOST_KEYS, self._table.n_rows / _LEAST_ROWS_PER_KEY)
        kept = [columns for columns in crosses if len(self._groups_of(columns).keys) <= most_keys]
        return [each for columns in kept for each in self._of_columns(columns)]

    def without_own_labels(
        self, statistic: TargetStatistic, train_rows: Rows, inner_folds: Rows, test_rows: Rows
    ) -> tuple[_Floats, _Floats]:
        """A statistic's values for the training and the test rows of a split.

        ``inner_folds`` has a number below ``INNER_FOLDS`` for each of the training rows.
        """
        groups = self._groups_of(statistic.columns)
        shape = len(groups.keys), INNER_FOLDS
        cells = groups.of_row[train_rows] * INNER_FOLDS + inner_folds
        weights = self._weights[train_rows]
        weighted_targets = weights * self._measured[statistic][train_rows]
        cell_weights = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        cell_sums = np.bincount(cells, weighted_targets, shape[0] * shape[1]).reshape(shape)
        group_weights = cell_weights.sum(axis=1, keepdims=True)
        group_sums = cell_sums.sum(axis=1, keepdims=True)
        has_levels = groups.has_levels[:, None]
        from_other_folds = _shrunken_deviations(group_sums - cell_sums, group_weights - cell_weights) * has_levels
        from_all_folds = _shrunken_deviations(group_sums, group_weights) * has_levels
        return from_other_folds.ravel()[cells], from_all_folds.ravel()[groups.of_row[test_rows]]

    def _of_columns(self, columns: tuple[int, ...]) -> list[TargetStatistic]:
        """One for each output, from all rows. They are kept, so that models that drew the same columns share them."""
        if columns not in self._statistics:
            groups = self._groups_of(columns)
            weights = np.bincount(groups.of_row, self._weights)
            keys = groups.keys[groups.has_levels]
            self._statistics[columns] = []
            for output, target in self._targets:
                values = _shrunken_deviations(np.bincount(groups.of_row, self._weights * target), weights)
                rounded = values[groups.has_levels].round(_DECIMALS).astype(np.float32)
                statistic = TargetStatistic(columns, output, keys, rounded)
                self._statistics[columns].append(statistic)
                self._measured[statistic] = target
        return self._statistics[columns]

    def _groups_of(self, columns: tuple[int, ...]) -> _Groups:
        if columns not in self._groups:
            values = as_read(self._table, columns)
            _, first_rows, of_row = np.unique(hashes_of(values), return_index=True, return_inverse=True)
            keys = values[:, first_rows].T
            is_categorical = [j in self._table.schema.categories for j in columns]
            has_levels = ~np.isnan(keys[:, is_categorical]).any(axis=1)
            self._groups[columns] = _Groups(keys, of_row.astype(np.int32), has_levels)
        return self._groups[columns]


def as_read(table: Table, columns: tuple[int, ...]) -> NDArray[np.float32]:
    """(columns, rows) values as the trees read them: in float32, where plus infinity is the largest number."""
    with np.errstate(over="ignore"):
        values = np.array([table.values(j) for j in columns], np.float32).reshape(len(columns), table.n_rows)
    return np.minimum(values, np.finfo(np.float32).max)


def _shrunken_deviations(sums: _Floats, weights: _Floats) -> _Floats:
    """How far each group's mean lies from that of all groups, which run along the first axis."""
    average = sums.sum(axis=0) / np.maximum(weights.sum(axis=0), np.finfo(float).tiny)
    return np.asarray((sums - weights * average) / (weights + _PRIOR_ROWS))
