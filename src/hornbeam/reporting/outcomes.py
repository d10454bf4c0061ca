"""Predictions beside true values, and the statistics that compare the two. All of them are weighted."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.reporting.profile import Floats

_MOST_TIMES = 1000
_PERIODS = 200
_CALENDAR_PERIODS = {"1m": 60, "1h": 3600, "1d": 86_400, "1w": 604_800, "1mo": 2_629_800, "1y": 31_557_600}  # seconds


@dataclass(frozen=True)
class Outcomes:
    """Each array has an entry for each row. Weights and exposures are positive, and are 1 if the table has none."""

    labels: Floats
    """Values, or the positions of classes."""

    predictions: Floats
    """Expected totals over the rows' exposures, or a (rows, classes) array of probabilities."""

    weights: Floats
    exposures: Floats

    @property
    def sizes(self) -> Floats:
        """How much each row counts towards a rate."""
        return self.weights * self.exposures

    @property
    def rates(self) -> Floats:
        """The predictions for one unit of exposure."""
        return self.predictions / self.exposures

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.labels[rows], self.predictions[rows], self.weights[rows], self.exposures[rows])

    def of_class(self, position: int) -> Self:
        """Whether each row is of one class, and the probability of that."""
        return replace(self, labels=(self.labels == position) * 1.0, predictions=self.predictions[:, position])

    def of_chosen_class(self) -> Self:
        """Whether each row is of its likeliest class, and the probability of that."""
        is_right = self.labels == self.predictions.argmax(axis=1)
        return replace(self, labels=is_right * 1.0, predictions=self.predictions.max(axis=1))


def quantiles(values: Floats, shares: Any, weights: Floats) -> Floats:
    """The least values at or below which the given shares of the weight lie."""
    return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


def by_key(outcomes: Outcomes, keys: pl.Series) -> pl.DataFrame:
    """For each ``key`` in ascending order: its ``rows``, its ``size``, and its ``actual`` and ``predicted`` rates.

    ``error`` is the standard error of the difference between the two rates. Rows with a null key are left out.
    """
    sums = pl.DataFrame(
        {
            "key": keys,
            "size": outcomes.sizes,
            "actual": outcomes.weights * outcomes.labels,
            "predicted": outcomes.weights * outcomes.predictions,
        }
    )
    size = pl.col("size")
    difference = pl.col("actual") - pl.col("predicted")
    centred = difference - size * difference.sum() / size.sum()
    grouped = sums.drop_nulls("key").group_by("key")
    return grouped.agg(
        size.sum(),
        pl.col("actual", "predicted").sum() / size.sum(),
        rows=pl.len(),
        error=centred.pow(2).sum().sqrt() / size.sum(),
    ).sort("key")


def tenths_of(outcomes: Outcomes) -> NDArray[np.intp]:
    """Each row's tenth of the total size, in the order of the predicted rates. Equal rates stay together."""
    rates = _ordering(outcomes)
    return np.searchsorted(quantiles(rates, np.arange(1, 10) / 10, outcomes.sizes), rates)


def by_tenth(outcomes: Outcomes) -> pl.DataFrame:
    return by_key(outcomes, pl.Series(tenths_of(outcomes)))


def by_period(outcomes: Outcomes, times: pl.Series) -> pl.DataFrame:
    """As ``by_key`` for each time or, if there are too many to draw, for each period. ``times`` has a value."""
    if times.n_unique() <= _MOST_TIMES:
        return by_key(outcomes, times)
    span = np.ptp(times.drop_nulls().to_physical().to_numpy())
    if times.dtype == pl.Datetime:
        fitting = (name for name, seconds in _CALENDAR_PERIODS.items() if span / 1e6 / seconds <= _MOST_TIMES)
        return by_key(outcomes, times.dt.truncate(next(fitting, "1y")))
    step = span / _PERIODS
    return by_key(outcomes, times - (times - times.min()) % step)


def lorenz_curve(outcomes: Outcomes) -> tuple[Floats, Floats]:
    """From the lowest predicted rate up: the cumulative share of the size, and that of the actual total."""
    _, sizes, totals = _running_sums(_ordering(outcomes), outcomes.sizes, outcomes.weights * outcomes.labels)
    return sizes / sizes[-1], totals / totals[-1]


def gini(outcomes: Outcomes) -> float:
    """Twice the area between the Lorenz curve and the diagonal."""
    sizes, totals = lorenz_curve(outcomes)
    return float(1 - 2 * np.trapezoid(totals, sizes))


def _ordering(outcomes: Outcomes) -> Floats:
    """The rates as float32, as a model predicts them, so that dividing by the exposure does not break ties."""
    rates = outcomes.rates
    return rates if (outcomes.exposures == 1).all() else rates.astype(np.float32).astype(np.float64)


def _running_sums(keys: Floats, first: Floats, second: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct keys, and two cumulative sums over them. Each sum begins with an extra zero."""
    distinct, positions = np.unique(keys, return_inverse=True)
    return distinct, np.cumsum(np.bincount(positions + 1, first)), np.cumsum(np.bincount(positions + 1, second))


@dataclass(frozen=True)
class ThresholdCurve:
    """What is flagged at each threshold, from one that flags no row down to one that flags all."""

    thresholds: Floats
    true_positives: Floats
    false_positives: Floats

    @classmethod
    def of(cls, outcomes: Outcomes) -> Self:
        """The labels are 0 and 1, and both occur."""
        positives = outcomes.weights * outcomes.labels
        negated, hits, false_alarms = _running_sums(-outcomes.predictions, positives, outcomes.weights - positives)
        return cls(np.append(np.inf, -negated), hits, false_alarms)

    @property
    def flagged(self) -> Floats:
        return self.true_positives + self.false_positives

    @property
    def recall(self) -> Floats:
        return self.true_positives / float(self.true_positives[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return self.false_positives / float(self.false_positives[-1])

    @property
    def precision(self) -> Floats:
        """It is NaN where no row is flagged."""
        return np.append(np.nan, self.true_positives[1:] / self.flagged[1:])

    @property
    def f1(self) -> Floats:
        return 2 * self.true_positives / (self.flagged + float(self.true_positives[-1]))

    @property
    def accuracy(self) -> Floats:
        true_negatives = float(self.false_positives[-1]) - self.false_positives
        return (self.true_positives + true_negatives) / float(self.flagged[-1])

    @property
    def roc_area(self) -> float:
        return float(np.trapezoid(self.recall, self.false_positive_rate))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall) @ self.precision[1:])

    def position(self, threshold: float) -> int:
        """The entry that flags the rows with a probability of at least ``threshold``."""
        return int(np.count_nonzero(self.thresholds >= threshold)) - 1
