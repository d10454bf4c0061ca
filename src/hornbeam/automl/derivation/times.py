"""Chooses the parts of a table's datetimes that a model reads."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from hornbeam.data.derived.features import TimePart
from hornbeam.data.derived.times import write_time_part
from hornbeam.data.table import Table

_MOST_COLUMNS = 8  # of datetimes, since the spans between them grow as the square
_TRIMMED = 0.005  # the share of times at each end that do not count towards the period, such as a 1900 for "unknown"

_LEAST_DAYS = {"hour": 2, "weekday": 14, "day": 90, "month": 400, "season": 400}
"""How long a period the training rows must cover for each part. Until a part has come round again, it only stands for
the time itself, and its next turn would be predicted like the start of the period."""


def choose_time_parts(table: Table, columns: Sequence[int]) -> list[TimePart]:
    """For the ``columns`` of datetimes, the parts that recur and vary in the table, and the spans between them."""
    columns = columns[:_MOST_COLUMNS]
    candidates = [TimePart("days_between", pair) for pair in combinations(columns, 2)]
    for j in columns:
        seconds = table.values(j)
        if len(seconds := seconds[np.isfinite(seconds)]):
            n_days = np.ptp(np.quantile(seconds, [_TRIMMED, 1 - _TRIMMED])) / 86_400
            candidates += [TimePart(part, (j,)) for part, least in _LEAST_DAYS.items() if n_days >= least]
    return [feature for feature in candidates if _varies(feature, table)]


def _varies(feature: TimePart, table: Table) -> bool:
    values = np.empty(table.n_rows, np.float32)
    write_time_part(feature, table, values)
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))
