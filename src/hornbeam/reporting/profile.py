"""The statistics of a table's columns, alone and together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_BINS = 40
_ON_THE_GRID = 0.9  # the share of the rows that must lie on a grid
_FEWEST_POINTS = 5
_MOST_STEPS = 2000  # on a finer grid, one point more or less in a bar does not show
_MOST_BARS = 12
_GROUPS = 10
_SAMPLE_ROWS = 5000
_MOST_CELLS = 1 << 23


@dataclass(frozen=True)
class Histogram:
    counts: NDArray[Any]
    edges: NDArray[Any]
    """Numbers, or datetimes."""


def in_plain_units(frame: pl.DataFrame) -> pl.DataFrame:
    """With durations and times of day as seconds, and datetimes in microseconds."""
    spans = pl.selectors.duration() | pl.selectors.time()
    return frame.with_columns(
        spans.cast(pl.Duration("us")).to_physical() / 1e6, pl.col(pl.Datetime).dt.cast_time_unit("us")
    )


def as_floats(values: pl.Series) -> Floats:
    """With NaN for what is missing or infinite. A datetime is in microseconds, and a level is its position."""
    numbers = values.to_physical().cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def is_categorical(values: pl.Series) -> bool:
    return values.dtype in (pl.Enum, pl.Boolean)


def is_prose(values: pl.Series) -> bool:
    return values.dtype == pl.String


def histogram(values: pl.Series, weights: Floats | None = None) -> Histogram:
    numbers = as_floats(values)
    is_present = ~np.isnan(numbers)
    numbers = numbers[is_present]
    low, high = (numbers.min(), numbers.max()) if len(numbers) else (0.0, 0.0)
    if low == high:
        edges = low + np.array([-1, 1]) * max(0.5, abs(low) * 1e-9)
    elif grid := _grid_of(numbers):  # each bar spans as many points of the grid as the next
        point, step = grid
        start = point + (np.round((low - point) / step) - 0.5) * step
        n_points = np.floor((high - start) / step) + 1
        per_bar = np.ceil(n_points / _BINS)
        edges = start + step * per_bar * np.arange(np.ceil(n_points / per_bar) + 1)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    bars = np.searchsorted(edges[1:-1], numbers, "right")
    counts = np.bincount(bars, None if weights is None else weights[is_present], len(edges) - 1)
    return Histogram(counts, edges.astype("datetime64[us]") if values.dtype == pl.Datetime else edges)


def _grid_of(numbers: Floats) -> tuple[float, float] | None:
    """One point and the step of the even grid, such as the multiples of 0.5, on which nearly all the numbers lie."""
    sample = np.random.default_rng(0).choice(numbers, _SAMPLE_ROWS) if len(numbers) > _SAMPLE_ROWS else numbers
    distinct, counts = np.unique(sample, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    usual = np.sort(distinct[order[: counts[order].cumsum().searchsorted(_ON_THE_GRID * len(sample)) + 1]])
    for points in (distinct, usual):
        if len(points) >= _FEWEST_POINTS and np.ptp(points) < _MOST_STEPS * (gaps := np.diff(points)).min():
            step = np.ptp(points) / np.round(gaps / gaps.min()).sum()
            places = (points - points[0]) / step
            if np.abs(places - np.round(places)).max() < 0.1:
                return float(points[0]), float(step)
    return (0.0, 1.0) if np.abs(numbers).max() < 2**50 and (numbers % 1 == 0).all() else None


def commonest(values: pl.Series, limit: int = _MOST_BARS) -> dict[str, int]:
    """The counts of the commonest levels, in descending order."""
    counts = values.drop_nulls().alias("level").value_counts().sort(["count", "level"], descending=[True, False])
    return {str(level): count for level, count in counts.head(limit).iter_rows()}


def moments(numbers: Floats) -> dict[str, float | None]:
    values = pl.Series(numbers, nan_to_null=True)
    found: dict[str, Any] = {"mean": values.mean(), "deviation": values.std(), "least": values.min()}
    found |= {"median": values.median(), "greatest": values.max(), "skew": values.skew()}
    return {name: None if value is None or np.isnan(value) else float(value) for name, value in found.items()}


def explained_share(values: pl.Series, outcome: NDArray[Any], weights: Floats | None = None) -> float:
    """The share of the outcome's variance that a column's levels, or deciles, account for beyond chance.

    An outcome of integers holds classes, whose variance is their Gini impurity.
    """
    numbers = as_floats(values)
    absent = np.isnan(numbers)
    if absent.all():
        return 0.0
    if not is_categorical(values):
        present = numbers[~absent]
        cuts = np.quantile(present[:: max(len(present) // _SAMPLE_ROWS, 1)], np.arange(1, _GROUPS) / _GROUPS)
        numbers = np.add(np.searchsorted(cuts, numbers), np.searchsorted(cuts, numbers, "right"), dtype=np.float64)
    groups = np.where(absent, 0, numbers + 1).astype(np.intp)
    weights = np.ones(len(groups)) if weights is None else weights
    sizes = np.bincount(groups, weights)
    divisors = np.where(sizes > 0, sizes, 1)
    whole = weights.sum()
    if outcome.dtype.kind == "i":
        cells = pl.DataFrame({"group": groups, "class": outcome, "size": weights}).group_by("group", "class").sum()
        within = whole - (cells["size"].to_numpy() ** 2 / divisors[cells["group"].to_numpy()]).sum()
        total = whole - (np.bincount(outcome, weights) ** 2).sum() / whole
    else:
        centred = outcome - np.average(outcome, weights=weights)
        total = weights @ centred**2
        within = total - (np.bincount(groups, weights * centred) ** 2 / divisors).sum()
    n_rows = whole**2 / (weights @ weights)  # the number of equal weights that would be as precise
    freedom = n_rows - np.count_nonzero(sizes)
    return max(0.0, float(1 - within / total * (n_rows - 1) / freedom)) if freedom > 0 and total else 0.0


def correlations(frame: pl.DataFrame) -> Floats:
    """Pearson's, each over the rows that have both values. A large table is sampled."""
    most = max(_MOST_CELLS // frame.width, _SAMPLE_ROWS)
    rows = frame.sample(most, seed=0) if frame.height > most else frame
    values = np.column_stack([as_floats(column) for column in rows])
    present = (~np.isnan(values)).astype(np.float64)
    values = np.nan_to_num(values - np.nansum(values, axis=0) / np.maximum(present.sum(axis=0), 1))
    counts = present.T @ present
    sums = values.T @ present
    with np.errstate(all="ignore"):
        squares = (values**2).T @ present
        spread = squares - sums**2 / counts
        spread[spread <= 1e-12 * squares] = np.nan  # a constant, but for rounding
        return np.asarray(np.clip((values.T @ values - sums * sums.T / counts) / np.sqrt(spread * spread.T), -1, 1))
