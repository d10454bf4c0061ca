"""Permutation importance and partial dependence: what a model predicts when one column is changed.

Both predict many times, so they take a sample of the rows, which is smaller for a larger model or a wider table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.automl.model import TableModel
from hornbeam.automl.scores import class_probabilities
from hornbeam.data.table import Table
from hornbeam.reporting.losses import Loss
from hornbeam.reporting.outcomes import Outcomes, quantiles
from hornbeam.reporting.profile import Floats, as_floats, is_categorical

Rows = NDArray[np.intp]

_WORK = 500_000_000  # rows predicted times their cost, for all permutations together
_FEATURE_COST = 2  # of reading or deriving a feature, where a tree costs 1
_CHARACTER_COST = 20  # of prose
_FEWEST_ROWS = 100
_MOST_PERMUTED_ROWS = 100_000
_MOST_REPEATS = 5
_MOST_AVERAGED_ROWS = 1000
_MOST_CURVES = 8  # that share the work of partial dependence
_GRID_POINTS = 20
_MOST_LEVELS = 10
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def predict(model: TableModel, features: Table) -> Floats:
    """A regression's predictions, or (rows, classes) probabilities."""
    values = model.values(features).astype(np.float64)
    return class_probabilities(values) if model.target.classes else values


def sample_rows(n_rows: int, most: int) -> Rows:
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def _affordable_rows(model: TableModel, features: Table, n_predictions: int) -> int:
    inner = model.booster._model
    cost = len(inner.forest.trees) + _FEATURE_COST * inner.tree_schema.n_features
    for texts in features.texts.values():
        sample = texts[sample_rows(len(texts), _FEWEST_ROWS)]
        cost += _CHARACTER_COST * sum(len(text or "") for text in sample) // len(sample)
    return max(_WORK // (cost * n_predictions), _FEWEST_ROWS)


def _reordered(features: Table, feature: int, order: Rows) -> Table:
    if feature in features.texts:
        return replace(features, texts=features.texts | {feature: features.texts[feature][order]})
    return with_column(features, feature, features.stored(feature)[order])


def with_column(features: Table, feature: int, values: NDArray[Any]) -> Table:
    return replace(features, columns=features.columns | {feature: values})


@dataclass(frozen=True)
class PermutationImportance:
    n_rows: int
    loss: float
    """The mean loss before any column is shuffled."""

    rises: Floats
    """For each feature that was asked for, how much shuffling it adds to the mean loss."""

    errors: Floats
    """The standard errors of the rises, over the rows."""


def permutation_importance(
    model: TableModel, features: Table, factors: Floats, outcomes: Outcomes, loss: Loss, chosen: Sequence[int]
) -> PermutationImportance:
    """Shuffle each chosen feature in turn. A regression's predictions are multiplied by ``factors``."""
    affordable = min(_affordable_rows(model, features, len(chosen)), _MOST_PERMUTED_ROWS)
    rows = sample_rows(features.n_rows, affordable)
    n_repeats = min(affordable // len(rows), _MOST_REPEATS)
    features = features.take(rows)
    outcomes = outcomes.take(rows)
    shares = outcomes.weights / outcomes.weights.sum()

    def losses(table: Table) -> Floats:
        values = predict(model, table)
        return loss.of_rows(outcomes.labels, values if values.ndim == 2 else values * factors[rows])

    before = losses(features)
    random = np.random.default_rng(0)
    rises = np.empty(len(chosen))
    errors = np.empty(len(chosen))
    for k, feature in enumerate(chosen):
        shuffled = (_reordered(features, feature, random.permutation(len(rows))) for _ in range(n_repeats))
        changes = np.mean([losses(table) - before for table in shuffled], axis=0)
        rises[k] = shares @ changes
        errors[k] = np.linalg.norm(shares * (changes - rises[k]))
    return PermutationImportance(len(rows), float(shares @ before), rises, errors)


@dataclass(frozen=True)
class Grid:
    """The points at which one column's partial dependence is computed."""

    points: pl.Series
    """Numbers, datetimes, or the names of levels. Null stands for a missing value."""

    sources: list[Rows]
    """For each point, the rows that lend their values of the column."""

    aspect: str = ""
    """What the points are, if they are not the column's own values."""


def grids(column: pl.Series, sizes: Floats) -> list[Grid]:
    """The commonest levels or values across the range. A datetime gets periods, and its hours and weekdays too."""
    numbers = as_floats(column)
    present = np.flatnonzero(~np.isnan(numbers))
    if not len(present):
        return []
    if column.dtype == pl.Datetime:
        return _time_grids(column, numbers, present)
    distinct, firsts, positions = np.unique(numbers[present], return_index=True, return_inverse=True)
    if is_categorical(column):
        firsts = firsts[np.argsort(-np.bincount(positions, sizes[present]), kind="stable")[:_MOST_LEVELS]]
    elif len(distinct) > _GRID_POINTS:
        shares = np.sqrt(np.bincount(positions, sizes[present]))  # so that one common value does not take all points
        cuts = quantiles(distinct, np.linspace(0.02, 0.98, _GRID_POINTS), shares)
        firsts = firsts[np.unique(distinct.searchsorted(cuts))]
    rows = np.append(present[firsts], column.is_null().arg_true().head(1).to_numpy()).astype(np.intp)
    points = column.gather(rows)
    return [Grid(points.cast(pl.String) if is_categorical(column) else points, list(rows[:, None]))]


def _time_grids(column: pl.Series, numbers: Floats, present: Rows) -> list[Grid]:
    """A single moment would show the effect of its hour, so each point stands for many rows' times."""
    times = column.gather(present)
    _, days = np.unique(times.dt.date().to_numpy(), return_inverse=True)
    n_days = int(days.max()) + 1
    periods = _rows_by(days * min(_GRID_POINTS, n_days) // n_days, present)
    middles = np.array([np.median(numbers[rows]) for rows in periods.values()])
    hours = _rows_by(times.dt.hour().to_numpy(), present)
    weekdays = _rows_by(times.dt.weekday().to_numpy(), present)
    found = [
        Grid(pl.Series(middles.astype("datetime64[us]")), list(periods.values())),
        Grid(pl.Series(list(hours)), list(hours.values()), "hour"),
        Grid(pl.Series([_WEEKDAYS[day - 1] for day in weekdays]), list(weekdays.values()), "weekday"),
    ]
    return [grid for grid in found if len(grid.points) > 1]


def _rows_by(keys: NDArray[Any], rows: Rows) -> dict[int, Rows]:
    return {int(key): rows[keys == key] for key in np.unique(keys)}


def partial_dependence(model: TableModel, features: Table, sizes: Floats, feature: int, grid: Grid) -> Floats:
    """(points, outputs): the mean prediction when every row is given the point's value of one feature."""
    most = min(_affordable_rows(model, features, 2 * _MOST_CURVES * _GRID_POINTS), _MOST_AVERAGED_ROWS)
    rows = sample_rows(features.n_rows, most)
    sample = features.take(rows)
    stored = features.stored(feature)
    random = np.random.default_rng(0)
    means = []
    for sources in grid.sources:
        changed = with_column(sample, feature, stored[random.choice(sources, len(rows))])
        means.append(np.average(predict(model, changed), axis=0, weights=sizes[rows]))
    return np.reshape(means, (len(means), -1))
