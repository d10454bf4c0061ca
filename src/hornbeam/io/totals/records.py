"""Tells totals from records whose amount is a sum too, such as the payment of a customer's invoices.

A total has nothing of its own. Each of its cells is empty, is a label, or follows from the rows that it sums, as a
mean, a ratio or a count does. A record has its own date, its own clerk and its own measurements.
"""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hornbeam.io.totals.numbers import MOST_COLUMNS, Marks

Verdict = Literal["totals", "doubtful", "records"]
_Rows = NDArray[np.intp]

_SUMS_OF_ONE_AMOUNT = 3  # columns, such as net, tax and gross
_LEAST_LEAD = 2  # of the columns with their own values over the summed ones, to be sure of records
_MOST_LABELS_COMPARED = 200  # of each group
_DIGITS = re.compile(r"\d+")


def judge_sums(
    frame: pl.DataFrame, marks: Marks, values: NDArray[np.float64], rows: list[int], groups: Sequence[_Rows]
) -> Verdict:
    """What the ``rows`` are, each of which sums its group of rows in some column. ``values`` holds the numbers."""
    # A value may resemble its group's by chance, the more often the larger the group is.
    least_unlike = max(1.0, sum(0.5 / (len(group) + 1) for group in groups))
    terms = np.concatenate(groups)
    n_summed = 0
    n_own = 0
    has_gap = False
    for column in frame[frame.columns[:MOST_COLUMNS]]:
        has_gap |= column.gather(rows).count() == 0 < column.gather(terms).count()
        if column.dtype == pl.String and column.name not in marks and _varies(column.gather(rows)):
            n_own += _count_own_labels(column, rows, groups) >= least_unlike
    for numbers in values.T:
        sums = np.array([np.nansum(numbers[group]) for group in groups])
        is_sum = np.isclose(numbers[rows], sums, rtol=0.02, atol=0)
        if is_sum.mean() > 0.5:
            n_summed += bool(sums.any())
        elif _varies(pl.Series(numbers[rows], nan_to_null=True)):
            n_unlike = sum(
                _is_own_number(numbers[row], numbers[group]) for row, group in zip(rows, groups, strict=True)
            )
            n_own += n_unlike >= least_unlike
    if not n_own or n_summed > _SUMS_OF_ONE_AMOUNT * n_own:
        return "totals"
    is_plain = len(rows) > 1 and not has_gap and n_own >= n_summed + _LEAST_LEAD
    return "records" if is_plain else "doubtful"


def _varies(cells: pl.Series) -> bool:
    """What all the rows have in common is their label. A single row cannot show that."""
    return len(cells) == 1 or cells.drop_nulls().n_unique() > 1


def _is_own_number(value: float, terms: NDArray[np.float64]) -> bool:
    """Whether the value is no count, nor within the terms' range as any mean or ratio of sums is. Zero fills a gap."""
    terms = terms[~np.isnan(terms)]
    if not len(terms) or value in (0, len(terms)):
        return False
    return bool(value < terms.min() or value > terms.max())


def _count_own_labels(column: pl.Series, rows: list[int], groups: Sequence[_Rows]) -> int:
    """The rows whose text is written like that of ordinary rows, but for its digits, and that their group lacks."""
    ordinary = column.gather(np.concatenate([group[:_MOST_LABELS_COMPARED] for group in groups]))
    forms = {_DIGITS.sub("0", label) for label in ordinary.drop_nulls().unique()}
    return sum(
        label is not None and _DIGITS.sub("0", label) in forms and label not in column.gather(group)
        for label, group in zip(column.gather(rows), groups, strict=True)
    )
