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
_LEVELLING_STEPS = 16
_SLOT_BITS = 12
_FEW_VALUES = 1024
_LEAST_TALLIED = 1 << _SLOT_BITS  # fewer values do not repay clearing the table
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class QuantileSummary(NamedTuple):
    """One line per column. Entries past a line's end are NaN, with no weight."""

    values: _Floats
    weights: _Floats
    highest: _Floats
    """(columns,), NaN where a column has no values."""


def summarise(values: _Floats, weights: _Floats | None, limit: int) -> QuantileSummary:
    """Summarise each line of ``values``, but for NaN and weightless entries. One line of weights may serve all."""
    n_lines, length = values.shape
    weights = np.empty((n_lines, 0)) if weights is None else weights
    shape = n_lines, min(limit, length)
    summary = QuantileSummary(np.full(shape, np.nan), np.zeros(shape), np.full(n_lines, np.nan))
    scratch = np.empty((2, length), np.int64), np.empty((2, length)), np.empty(RADIX_COUNTS, np.uint32)
    _summarise_lines(values, weights, *scratch, np.empty((2, 1 << _SLOT_BITS), np.int64), *summary)
    return summary


def merge(parts: Sequence[QuantileSummary], limit: int) -> QuantileSummary:
    """One summary of the rows behind all the parts."""
    merged = summarise(np.hstack([part.values for part in parts]), np.hstack([part.weights for part in parts]), limit)
    return merged._replace(highest=np.fmax.reduce([part.highest for part in parts]))


@helper
def _gather(values: _Floats, weights: _Floats, keys: _Keys, loads: _Floats) -> int:
    """Write the keys and weights of the entries that count, and count them."""
    count = 0
    for i in range(len(values)):
        keys[unsigned(count)], counts = float_key(values[i]), values[i] == values[i]
        if len(weights):
            loads[unsigned(count)], counts = weights[i], counts & (weights[i] > 0)
        count += counts
    return count


@helper
def _tally(values: _Floats, table: _Keys, keys: _Keys, loads: _Floats) -> int:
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
                slots[slot], counts[slot], n_distinct = bits, 0, n_distinct + 1
                break
            slot = (slot + unsigned(1)) & unsigned(len(slots) - 1)
        counts[slot] += 1
    count = 0
    for at in range(len(slots)):
        value = reinterpret(slots[at], np.float64)
        keys[unsigned(count)], loads[unsigned(count)] = float_key(value), counts[at]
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
        else:  # where each run ends, which needs no chain of additions
            sums[unsigned(count - 1)] = i + 1
        keys[unsigned(count - 1)] = previous = key
    below = 0.0
    for i in range(0 if len(weights) else count):
        sums[i], below = sums[i] - below, sums[i]
    return count


@helper
def _step(sums: _Floats, count: int, limit: int) -> float:
    """The weight of an entry, when a heavy value counts as two entries however heavy it is.

    This spends the entries that a common value, such as zero, would have wasted on the others.
    """
    step = np.inf
    for _ in range(_LEVELLING_STEPS):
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
    """Fill a summary from distinct keys and their weights: an entry begins where a weight's middle passes a step."""
    step = _step(sums, count, len(kept)) if count > len(kept) else 0.0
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
def _summarise_lines(
    values: _Floats,
    weights: _Floats,
    keys: _Keys,
    loads: _Floats,
    counts: NDArray[np.uint32],
    table: _Keys,
    kept: _Floats,
    kept_weights: _Floats,
    highest: _Floats,
) -> None:
    for line in range(len(values)):
        may_tally = weights.shape[1] == 0 and values.shape[1] >= _LEAST_TALLIED
        count = n_loads = _tally(values[line], table, keys[0], loads[0]) if may_tally else -1
        if count < 0:
            count = _gather(values[line], weights[line % len(weights)], keys[0], loads[0])
            n_loads = weights.shape[1]
        side = radix_sort(keys, loads[:, :n_loads], count, counts)
        count = collapse(keys[side, :count], loads[side, :n_loads], loads[1 - side])
        thin(keys[side], loads[1 - side], count, kept[line], kept_weights[line])
        if count:
            highest[line] = key_float(keys[side, count - 1])
