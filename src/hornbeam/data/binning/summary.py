"""Weighted, mergeable quantile summaries of many columns at once.

A summary holds ascending values, each with the weight of the rows from it up to the next. One
operation, ``summarise``, makes the summary of a block of rows, merges summaries, and chooses the
final bins. It keeps every distinct value if there are at most ``limit``. Otherwise no entry that
stands for several values holds more than ``2 / limit`` of the weight, which bounds the error in
any rank, and a value that holds more than that has an entry to itself.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper, kernel
from hornbeam.runtime.jit.intrinsics import reinterpret, unsigned
from hornbeam.runtime.simd.sorting import RADIX_COUNTS, float_key, key_float, radix_sort

_Floats = NDArray[np.float64]
_Keys = NDArray[np.int64]
_NO_KEY = np.iinfo(np.int64).min
_MOST_REFINEMENTS = 16
_SLOT_BITS = 12
_FEW_VALUES = 1024
_LEAST_COUNTED = 1 << _SLOT_BITS  # fewer values do not repay clearing the table
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # for Fibonacci hashing


class QuantileSummary(NamedTuple):
    """``values`` and ``weights`` have the shape (columns, entries). A short summary is padded with weightless NaN."""

    values: _Floats
    weights: _Floats
    highest: _Floats
    """(columns,), NaN where a column has no values."""


def summarise(values: _Floats, weights: _Floats | None, limit: int) -> QuantileSummary:
    """Summarise each column in at most ``limit`` entries, leaving out NaN and whatever has no weight.

    ``values`` has the shape (columns, rows), and ``weights`` either that or (1, rows).
    """
    n_columns, length = values.shape
    weights = np.empty((n_columns, 0)) if weights is None else weights
    shape = n_columns, min(limit, length)
    summary = QuantileSummary(np.full(shape, np.nan), np.zeros(shape), np.full(n_columns, np.nan))
    scratch = np.empty((2, length), np.int64), np.empty((2, length)), np.empty(RADIX_COUNTS, np.uint32)
    _summarise_columns(values, weights, *scratch, np.empty((2, 1 << _SLOT_BITS), np.int64), *summary)
    return summary


def merge(parts: Sequence[QuantileSummary], limit: int) -> QuantileSummary:
    """One summary of the rows behind all the parts."""
    merged = summarise(np.hstack([part.values for part in parts]), np.hstack([part.weights for part in parts]), limit)
    return merged._replace(highest=np.fmax.reduce([part.highest for part in parts]))


@helper
def _gather(values: _Floats, weights: _Floats, keys: _Keys, key_weights: _Floats) -> int:
    """Write the sort keys and the weights of the values that are present and have weight. Returns their number.

    A key is an integer that sorts as its float does. ``weights`` is empty if all are 1.
    """
    count = 0
    for i in range(len(values)):
        keys[unsigned(count)] = float_key(values[i])
        is_kept = values[i] == values[i]
        if len(weights):
            key_weights[unsigned(count)] = weights[i]
            is_kept = is_kept & (weights[i] > 0)
        count += is_kept
    return count


@helper
def _count_distinct(values: _Floats, table: _Keys, keys: _Keys, key_weights: _Floats) -> int:
    """As ``_gather``, with each distinct value once and its count as its weight; or -1 if there are many.

    Most columns of real tables have few values, and a hash table counts those in a quarter of a sort's time.
    """
    slots = table[0]
    counts = table[1]
    n_distinct = 0
    slots.fill(_NO_KEY)
    for i in range(len(values)):
        bits = reinterpret(values[i] + 0.0, np.int64)  # -0.0 is 0.0
        slot = unsigned(bits) * _MIXER >> unsigned(64 - _SLOT_BITS)
        while slots[slot] != bits:
            if slots[slot] == _NO_KEY:
                if n_distinct == _FEW_VALUES:
                    return -1
                slots[slot] = bits
                counts[slot] = 0
                n_distinct += 1
                break
            slot = (slot + unsigned(1)) & unsigned(len(slots) - 1)
        counts[slot] += 1
    count = 0
    for at in range(len(slots)):
        value = reinterpret(slots[at], np.float64)
        keys[unsigned(count)] = float_key(value)
        key_weights[unsigned(count)] = counts[at]
        count += (slots[at] != _NO_KEY) & (value == value)
    return count


@helper
def collapse(keys: _Keys, weights: _Floats, sums: _Floats) -> int:
    """Move the distinct ones of sorted keys to the front, write their weights to ``sums``, and count them."""
    count = 0
    previous = _NO_KEY
    total = 0.0
    for i in range(len(keys)):
        key = keys[i]
        count += key != previous
        if len(weights):
            total = total * (key == previous) + weights[i]
            sums[unsigned(count - 1)] = total
        else:  # note where each run of equal keys ends, which is faster than adding up ones
            sums[unsigned(count - 1)] = i + 1
        keys[unsigned(count - 1)] = previous = key
    below = 0.0
    for i in range(0 if len(weights) else count):
        run_end = sums[i]
        sums[i] = run_end - below
        below = run_end
    return count


@helper
def _weight_per_entry(sums: _Floats, count: int, limit: int) -> float:
    """The weight that each of ``limit`` entries should stand for, given the weights of ``count`` distinct values.

    A very common value, such as zero, needs only one entry. So its weight counts as two steps at most, and the
    step is shrunk until the other values share the rest of the entries.
    """
    step = np.inf
    for _ in range(_MOST_REFINEMENTS):
        light = 0.0
        heavy = 0
        largest = 0.0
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
def thin(keys: _Keys, sums: _Floats, count: int, kept: _Floats, kept_weights: _Floats) -> None:
    """Write a summary to ``kept`` and ``kept_weights``, from ``count`` ascending distinct keys and their weights.

    A value begins a new entry if the cumulative weight at its middle has passed the next multiple of the step.
    """
    step = _weight_per_entry(sums, count, len(kept)) if count > len(kept) else 0.0
    at = -1
    below = 0.0
    boundary = 0.0
    total = 0.0
    for i in range(count):
        share = min(sums[i], 2 * step)
        middle = below + share / 2
        if middle >= boundary and at + 1 < len(kept):
            at = at + 1
            total = 0.0
            kept[at] = key_float(keys[i])
            if step > 0:
                boundary = (np.floor(middle / step) + 1) * step
        below += share
        total += sums[i]
        kept_weights[unsigned(at)] = total


@kernel
def _summarise_columns(
    values: _Floats,
    weights: _Floats,
    keys: _Keys,
    key_weights: _Floats,
    counts: NDArray[np.uint32],
    table: _Keys,
    kept: _Floats,
    kept_weights: _Floats,
    highest: _Floats,
) -> None:
    """Write the three arrays of a ``QuantileSummary``: ``kept``, ``kept_weights`` and ``highest``.

    ``values`` is (columns, rows). ``weights`` is the same, or (1, rows), or has no rows. The rest is scratch space:
    ``keys`` and ``key_weights`` (2, rows) are the radix sort's two buffers, ``counts`` is its digit counts, and
    ``table`` (2, slots) is the hash table.
    """
    for column in range(len(values)):
        may_count = weights.shape[1] == 0 and values.shape[1] >= _LEAST_COUNTED
        count = n_weights = _count_distinct(values[column], table, keys[0], key_weights[0]) if may_count else -1
        if count < 0:
            count = _gather(values[column], weights[column % len(weights)], keys[0], key_weights[0])
            n_weights = weights.shape[1]
        sorted_buffer = radix_sort(keys, key_weights[:, :n_weights], count, counts)
        count = collapse(
            keys[sorted_buffer, :count], key_weights[sorted_buffer, :n_weights], key_weights[1 - sorted_buffer]
        )
        thin(keys[sorted_buffer], key_weights[1 - sorted_buffer], count, kept[column], kept_weights[column])
        if count:
            highest[column] = key_float(keys[sorted_buffer, count - 1])
