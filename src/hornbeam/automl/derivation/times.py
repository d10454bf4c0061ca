"""Chooses the parts of a table's datetimes that a model reads.

Validation on random folds cannot judge them. Trees would use the day of the month to follow a trend within each month,
and would then predict the next month's first day like the earlier, lower ones. So where the level drifts, a slow
cycle must be seen to recur.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import TimePart
from hornbeam.data.derived.times import write_time_part
from hornbeam.data.table import Table

_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]

_MOST_COLUMNS = 8  # of datetimes, since the spans between them grow as the square
_TRIMMED = 0.005  # the share of times at each end that do not count, such as a 1900 for "unknown"
_FARTHEST = 1e15  # seconds, which NumPy's dates still hold
_LEAST_DAYS = {"hour": 2, "weekday": 14}  # that the training rows must cover
_LEAST_STEADY_DAYS = 80
_MOST_CORRELATION = 0.6  # between consecutive days, where the level counts as steady
_ODD_DISTANCE = 8  # in median distances, which for normal noise is over five standard deviations
_LEAST_REPEATS = 6  # of days or months that came round again
_LEAST_EVIDENCE = 6  # standard deviations by which the F statistic must exceed 1; it is high, since days are correlated


def choose_time_parts(table: Table, columns: Sequence[int], targets: Sequence[_Floats]) -> list[TimePart]:
    """For the ``columns`` of datetimes, the parts that recur and vary in the table, and the spans between them."""
    columns = columns[:_MOST_COLUMNS]
    candidates = [TimePart("days_between", pair) for pair in combinations(columns, 2)]
    for j in columns:
        candidates += [TimePart(part, (j,)) for part in _recurring_parts(table.values(j), targets)]
    return [feature for feature in candidates if _varies(feature, table)]


def _varies(feature: TimePart, table: Table) -> bool:
    values = np.empty(table.n_rows, np.float32)
    write_time_part(feature, table, values)
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))


def _recurring_parts(seconds: _Floats, targets: Sequence[_Floats]) -> list[str]:
    is_usual = np.abs(seconds) < _FARTHEST
    if not is_usual.any():
        return []
    first, last = np.quantile(seconds[is_usual], [_TRIMMED, 1 - _TRIMMED], method="nearest")
    is_usual = (first <= seconds) & (seconds <= last)
    parts = [part for part, least in _LEAST_DAYS.items() if last - first >= least * 86_400]
    days, day_of_row = np.unique(seconds[is_usual] // 86_400, return_inverse=True)
    days = days.astype(np.int64)
    months_of_days = days.astype("M8[D]").astype("M8[M]")
    days_of_month = days - months_of_days.astype("M8[D]").astype(np.int64)
    months, month_of_day = np.unique(months_of_days.astype(np.int64), return_inverse=True)
    daily = [_means(day_of_row, target[is_usual]) for target in targets]
    less_weekdays = [means - _means(days % 7, means)[days % 7] for means in daily]
    has_holidays = len(days) >= _LEAST_STEADY_DAYS and any(_has_odd_days(month_of_day, own) for own in less_weekdays)
    if has_holidays or any(_recurs(days, days_of_month, means, reach=15) for means in less_weekdays):
        parts.append("day")
    if any(_recurs(months, months % 12, _means(month_of_day, means), reach=6) for means in daily):
        parts += ["month", "season"]
    return parts


def _has_odd_days(months: _Integers, daily: _Floats) -> bool:
    """Whether some days, such as holidays, lie far from a level that is steady within each month.

    The day of the month lets trees set such days apart. Without it, a holiday at the end of the training period would
    set the level of all that follows. The level is steady unless one day's distance from it foretells the next day's.
    """
    distances = daily - _means(months, daily)[months]
    drifts = (distances[1:] * distances[:-1]).sum() > _MOST_CORRELATION * np.square(distances).sum()
    return bool(not drifts and np.abs(distances).max() > _ODD_DISTANCE * np.median(np.abs(distances)))


def _recurs(times: _Integers, phases: _Integers, values: _Floats, reach: int) -> bool:
    """Whether values at the same phase of a cycle are alike, by an analysis of variance.

    ``times`` ascend, and ``reach`` is half a cycle. A straight trend is taken off first, and then the moving average.
    """
    n_phases = len(np.unique(phases))
    if n_phases < 2 or len(times) - n_phases < _LEAST_REPEATS:
        return False
    centred = times - times.mean()
    values = values - centred * (centred * values).sum() / (centred * centred).sum()
    starts = times.searchsorted(times - reach)
    stops = times.searchsorted(times + reach, "right")
    sums = np.concatenate([[0], values.cumsum()])
    deviations = values - (sums[stops] - sums[starts]) / (stops - starts)
    of_phase = _means(phases, deviations)[phases]
    between = np.square(of_phase - deviations.mean()).sum() / (n_phases - 1)
    within = np.square(deviations - of_phase).sum() / (len(times) - n_phases)
    return bool(between > within * (1 + _LEAST_EVIDENCE * math.sqrt(2 / (n_phases - 1))))


def _means(groups: _Integers, values: _Floats) -> _Floats:
    """By the groups' numbers, and 0 for one without values."""
    return np.asarray(np.bincount(groups, values) / np.bincount(groups).clip(1), np.float64)
