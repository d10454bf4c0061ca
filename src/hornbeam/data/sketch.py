"""Weighted, mergeable quantile summaries of many columns at once.

A summary holds ascending values, each with the weight of the rows from it up to the next. One
operation, ``summarise``, makes the summary of a block of rows, merges summaries, and chooses the
final bins. It keeps every distinct value if there are at most ``limit``. Otherwise no entry that
stands for several values holds more than ``2 / limit`` of the weight, which bounds the error in
any rank, and a value that holds more than that has an entry to itself.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import helper, kernel

_Floats = NDArray[np.float64]
_LEVELLING_STEPS = 16


class Summary(NamedTuple):
    """One line per column. Entries past a line's end are NaN, with no weight."""

    values: _Floats
    weights: _Floats
    highest: _Floats
    """(columns,), NaN where a column has no values."""


def summarise(values: NDArray[Any], weights: _Floats | None, limit: int) -> Summary:
    """Summarise each line of ``values``, which is overwritten. NaN and weightless entries are left out."""
    if weights is None:
        values.sort(axis=1)
        weights = np.empty((len(values), 0))
    else:
        absent = np.isnan(values)
        values[absent] = np.inf  # a NaN would send argsort down its slow path
        order = values.argsort(axis=1)
        order += np.arange(0, values.size, values.shape[1])[:, None]
        values, weights = values.take(order), np.where(absent, 0.0, weights).take(order)
    shape = len(values), min(limit, values.shape[1])
    summary = Summary(np.full(shape, np.nan), np.zeros(shape), np.full(len(values), np.nan))
    _summarise_sorted(values.astype(np.float64, copy=False), weights, np.empty(values.shape[1] + 1), *summary)
    return summary


def merge(parts: Sequence[Summary], limit: int) -> Summary:
    """One summary of the rows behind all the parts."""
    merged = summarise(np.hstack([part.values for part in parts]), np.hstack([part.weights for part in parts]), limit)
    return merged._replace(highest=np.fmax.reduce([part.highest for part in parts]))


@helper
def _collapse(values: _Floats, weights: _Floats, sums: _Floats) -> int:
    """Move the distinct values to the front, write their weights to ``sums``, and count them."""
    count, previous, total = 0, np.nan, 0.0
    for i in range(len(values)):
        value = values[unsigned(i)]
        weight = weights[unsigned(i)] if len(weights) else 1.0
        if weight > 0 and value == value:
            count += int(value != previous)
            total = total * (value == previous) + weight
            values[unsigned(count - 1)] = value + 0.0  # which turns -0.0 into 0.0
            sums[unsigned(count - 1)] = total
            previous = value
    return count


@helper
def _step(sums: _Floats, count: int, limit: int) -> float:
    """The weight of an entry, when a heavy value counts as two entries however heavy it is.

    This spends the entries that a common value, such as zero, would have wasted on the others.
    """
    step = np.inf
    for _ in range(_LEVELLING_STEPS):
        light, heavy, largest = 0.0, 0, 0.0
        for i in range(count):
            weight = sums[unsigned(i)]
            if weight > 2 * step:
                heavy += 1
            else:
                light += weight
                largest = max(largest, weight)
        if 2 * heavy >= limit:
            break
        step = light / (limit - 2 * heavy)
        if largest <= 2 * step:
            break
    return step


@helper
def summarise_line(values: _Floats, weights: _Floats, sums: _Floats, kept: _Floats, kept_weights: _Floats) -> float:
    """Fill ``kept`` and ``kept_weights`` from one sorted column, and return its highest value."""
    count, limit = _collapse(values, weights, sums), len(kept)
    step = _step(sums, count, limit) if count > limit else 0.0
    at, below, boundary, total = -1, 0.0, 0.0, 0.0
    for i in range(count):
        weight = sums[unsigned(i)]
        share = min(weight, 2 * step)
        middle = below + share / 2
        if middle >= boundary and at + 1 < limit:
            at, total = at + 1, 0.0
            kept[at] = values[unsigned(i)]
            if step > 0:
                boundary = (np.floor(middle / step) + 1) * step
        below += share
        total += weight
        kept_weights[unsigned(at)] = total
    return values[count - 1] if count else np.nan


@kernel
def _summarise_sorted(
    values: _Floats, weights: _Floats, sums: _Floats, kept: _Floats, kept_weights: _Floats, highest: _Floats
) -> None:
    for line in range(len(values)):
        highest[line] = summarise_line(values[line], weights[line], sums, kept[line], kept_weights[line])
