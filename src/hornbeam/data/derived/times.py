"""The parts of a datetime, such as its weekday, and the span between two. Datetimes are seconds since 1970, in UTC.

They are computed in float64, since float32 would round a datetime to two minutes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import TIME_PARTS, TimePart
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import helper, kernel

_HOUR, _WEEKDAY, _DAY, _MONTH, _SEASON, _DAYS_BETWEEN = range(len(TIME_PARTS))
_SECONDS_PER_DAY = 86_400.0
_DAYS_SINCE_MARCH_OF_YEAR_0 = 719_468.0  # on the first day of 1970
_DAYS_PER_400_YEARS = 146_097.0


def write_time_part(feature: TimePart, table: Table, out: NDArray[np.float32]) -> None:
    """Write the feature's value for each of the table's rows to ``out``."""
    first = table.values(feature.columns[0])
    last = table.values(feature.columns[-1]) if len(feature.columns) > 1 else first
    _write(TIME_PARTS.index(feature.part), first, last, out)


@kernel
def _write(part: int, first: NDArray[np.float64], last: NDArray[np.float64], out: NDArray[np.float32]) -> None:
    for row in range(len(out)):
        value = np.float32(time_part(part, first[row], last[row]))
        out[row] = value if abs(value) < np.float32(np.inf) else np.float32(np.nan)


@helper
def time_part(part: int, first: Any, last: Any) -> Any:
    """``TIME_PARTS[part]`` of the datetime ``last``, or the days from ``first`` to it.

    It uses only arithmetic and ``np.floor``, so that the export to ONNX can run it on tensors. Years are counted from
    March, which puts the leap day last, as in Howard Hinnant's ``civil_from_days``.
    """
    if part == _DAYS_BETWEEN:
        return (last - first) / _SECONDS_PER_DAY
    days = np.floor(last / _SECONDS_PER_DAY)
    if part == _HOUR:
        return (last - days * _SECONDS_PER_DAY) / 3600
    if part == _WEEKDAY:
        since_a_monday = days + 3
        return since_a_monday - 7 * np.floor(since_a_monday / 7)
    days = days + _DAYS_SINCE_MARCH_OF_YEAR_0
    of_cycle = days - _DAYS_PER_400_YEARS * np.floor(days / _DAYS_PER_400_YEARS)
    leap_days = np.floor(of_cycle / 1460) - np.floor(of_cycle / 36_524) + np.floor(of_cycle / 146_096)
    years = np.floor((of_cycle - leap_days) / 365)
    of_year = of_cycle - (365 * years + np.floor(years / 4) - np.floor(years / 100))
    months_since_march = np.floor((5 * of_year + 2) / 153)  # any five months from March or August have 153 days
    if part == _DAY:
        return of_year - np.floor((153 * months_since_march + 2) / 5) + 1
    if part == _SEASON:
        return np.floor(months_since_march / 3)
    return months_since_march + 3 - 12 * np.floor(months_since_march / 10)
