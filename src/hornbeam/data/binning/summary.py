"""Weighted, mergeable quantile summaries of many columns at once.

A summary holds ascending values, each with the weight of the rows from it up to the next. One
operation, ``summarise``, makes the summary of a block of rows, merges summaries, and chooses the
final bins. It keeps every distinct value if there are at most ``limit``. Otherwise it has exactly
``limit`` entries, chosen by ``thinning.py``. No entry that stands for several values then holds more
than about ``3 / limit`` of the weight, which bounds the error in any rank, and far less in the tails.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.thinning import thin
from hornbeam.data.hashing import HASH_MIXER
from hornbeam.runtime.jit.decorators import helper, kernel
from hornbeam.runtime.jit.intrinsics import reinterpret, unsigned
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.simd.sorting import RADIX_COUNTS, float_key, key_float, radix_sort

GROUP_VALUES = 1 << 18  # features are summarised, merged and sent in groups of about this many values
_Floats = NDArray[np.float64]
_Keys = NDArray[np.int64]
_NO_KEY = np.iinfo(np.int64).min
_SLOT_BITS = 12
HASH_SLOTS = 1 << _SLOT_BITS
_FEW_VALUES = 1024
_LEAST_COUNTED = HASH_SLOTS  # fewer values do not repay clearing the table


class QuantileSummary(NamedTuple):
    """``values`` and ``weights`` have the shape (columns, entries). A short summary is padded with weightless NaN."""

    values: _Floats
    weights: _Floats
    highest: _Floats
    """(columns,), NaN where a column has no values."""

    is_thinned: NDArray[np.bool_]
    """(columns,), true where some entry stands for several values."""

    @classmethod
    def empty(cls, n_columns: int, n_entries: int) -> "QuantileSummary":
        shape = n_columns, n_entries
        return cls(np.full(shape, np.nan), np.zeros(shape), np.full(n_columns, np.nan), np.zeros(n_columns, bool))


def summarise(values: _Floats, weights: _Floats | None, limit: int) -> QuantileSummary:
    """Summarise each column in at most ``limit`` entries, leaving out NaN and whatever has no weight.

    ``values`` has the shape (columns, rows), and ``weights`` either that or (1, rows).
    """
    n_columns, length = values.shape
    weights = np.empty((n_columns, 0)) if weights is None else weights
    summary = QuantileSummary.empty(n_columns, min(limit, length))
    scratch = np.empty((2, length), np.int64), np.empty((2, length)), np.empty(RADIX_COUNTS, np.uint32)
    table = np.empty((2, HASH_SLOTS), np.int64)
    kept, kept_weights, highest, is_thinned = summary
    _summarise_columns(values, weights, *scratch, table, kept, kept_weights, highest, is_thinned)
    return summary


def merge(parts: Sequence[QuantileSummary], limit: int) -> QuantileSummary:
    """One summary of the rows behind all the parts."""
    merged = summarise(np.hstack([part.values for part in parts]), np.hstack([part.weights for part in parts]), limit)
    return merged._replace(
        highest=np.fmax.reduce([part.highest for part in parts]),
        is_thinned=np.logical_or.reduce([part.is_thinned for part in (merged, *parts)]),
    )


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
        slot = unsigned(bits) * HASH_MIXER >> unsigned(64 - _SLOT_BITS)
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
def collapse(keys: _Keys, weights: _Floats, sums: _Floats) -> tuple[int, float]:
    """Move the distinct ones of sorted keys to the front, and write their weights to ``sums``.

    Returns their number and their total weight. ``weights`` is empty if all are 1.
    """
    count = 0
    previous = _NO_KEY
    run_weight = 0.0
    total = 0.0 if len(weights) else float(len(keys))
    for i in range(len(keys)):
        key = keys[i]
        count += key != previous
        if len(weights):
            total += weights[i]
            run_weight = run_weight * (key == previous) + weights[i]
            sums[unsigned(count - 1)] = run_weight
        else:  # note where each run of equal keys ends, which is faster than adding up ones
            sums[unsigned(count - 1)] = i + 1
        keys[unsigned(count - 1)] = previous = key
    below = 0.0
    for i in range(0 if len(weights) else count):
        run_end = sums[i]
        sums[i] = run_end - below
        below = run_end
    return count, total


@subroutine
def summarise_column(
    values: _Floats,
    weights: _Floats,
    scratch: tuple[_Keys, _Floats, NDArray[np.uint32], _Keys],
    kept: _Floats,
    kept_weights: _Floats,
) -> tuple[float, bool]:
    """Write a column's entries of a ``QuantileSummary`` to ``kept`` and ``kept_weights``, and return its other fields.

    ``weights`` is empty if all are 1. ``scratch`` has the radix sort's two buffers (2, at least rows), for keys and for
    weights; its digit counts (RADIX_COUNTS,); and the hash table (2, HASH_SLOTS).
    """
    keys, key_weights, counts, table = scratch
    may_count = len(weights) == 0 and len(values) >= _LEAST_COUNTED
    count = n_weights = _count_distinct(values, table, keys[0], key_weights[0]) if may_count else -1
    if count < 0:
        count = _gather(values, weights, keys[0], key_weights[0])
        n_weights = len(weights)
    sorted_buffer = radix_sort(keys, key_weights[:, :n_weights], count, counts)
    spare = 1 - sorted_buffer
    count, total = collapse(keys[sorted_buffer, :count], key_weights[sorted_buffer, :n_weights], key_weights[spare])
    thin(keys[sorted_buffer, :count], key_weights[spare], total, keys[spare], kept, kept_weights)
    kept[count:].fill(np.nan)
    kept_weights[count:].fill(0)
    return key_float(keys[sorted_buffer, count - 1]) if count else np.nan, count > len(kept)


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
    is_thinned: NDArray[np.bool_],
) -> None:
    """Write the arrays of a ``QuantileSummary``: ``kept``, ``kept_weights``, ``highest`` and ``is_thinned``.

    ``values`` is (columns, rows). ``weights`` is the same, or (1, rows), or has no rows. The rest is scratch space.
    """
    scratch = keys, key_weights, counts, table
    for column in range(len(values)):
        highest[column], is_thinned[column] = summarise_column(
            values[column], weights[column % len(weights)], scratch, kept[column], kept_weights[column]
        )
