"""Chooses where a column is cut, when it has more distinct values than there are bins.

Between two neighbouring values lies a *gap*, whose size is their weight, magnified in the column's two tails. The
gaps are added up in order, and a cut falls wherever the sum passes another *step*. No gap counts for more than one
step, and the step is such that the sum holds one for each cut. So every bin is used, however many rows are tied,
and a very common value has a cut on each side.

Only the order of the values and their weights count. An outlier takes no more bins than any other highest value.
Gaps are integers, so that their sums are the same in any order and on any device.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import reinterpret, unsigned
from hornbeam.runtime.simd.sorting import key_float

_Floats = NDArray[np.float64]
_Integers = NDArray[np.int64]
_TAIL = 0.04  # gaps count about double at this share of the weight from either end
_TIP_BINS = 0.25  # they grow little further within this part of an average bin from the end,
_LEAST_TIP = 0.001  # or within this share of the weight
_WHOLE_WEIGHT = float(1 << 45)  # in the units of the gaps, of which none then reaches 2**52
_ROUNDER = float(1 << 52)  # a smaller number added to this is rounded to an integer, which is in the sum's low bits
_NO_LIMIT = np.iinfo(np.int64).max
_MOST_REFINEMENTS = 32


@helper
def _measure_gaps(sums: _Floats, total: float, n_bins: int, gaps: _Integers) -> None:
    """Write the size of the gap above each value but the highest. ``sums`` has the values' weights.

    In a tail, gaps grow as the inverse of the weight beyond them, so each halving of it gets about as many bins.
    """
    tip = max(_TIP_BINS / n_bins, _LEAST_TIP)
    per_weight = 1 / total
    below = 0.0
    for i in range(len(gaps)):  # a loop of its own, so that the next one is vectorised
        below += sums[i]
        gaps[i] = reinterpret(below, np.int64)
    for i in range(len(gaps)):
        rank = reinterpret(gaps[i], np.float64) * per_weight
        share = (sums[i] + sums[i + 1]) * per_weight
        size = share * _WHOLE_WEIGHT * (1 + _TAIL / (rank * (1 - rank) + tip))
        gaps[i] = reinterpret(size + (_ROUNDER + 1), np.int64) - reinterpret(_ROUNDER, np.int64)  # at least 1


@helper
def _find_step(gaps: _Integers, n_cuts: int) -> int:
    """The step at which the gaps add up to ``n_cuts`` steps, if none counts for more than one."""
    step = _NO_LIMIT
    n_capped = -1
    for _ in range(_MOST_REFINEMENTS):
        uncapped = 0
        n_above = 0
        for i in range(len(gaps)):
            n_above += gaps[i] > step
            uncapped += gaps[i] * (gaps[i] <= step)
        if n_above == n_capped:
            break
        n_capped = n_above
        step = -(-uncapped // (n_cuts - n_capped))  # rounded up, so that there is never a cut too many
    return step


@helper
def thin(keys: _Integers, sums: _Floats, total: float, gaps: _Integers, kept: _Floats, kept_weights: _Floats) -> None:
    """Write each bin's lowest value to ``kept``, and its weight to ``kept_weights``.

    ``keys`` are the sort keys of the distinct values, ascending. ``sums`` begins with their weights, which add up to
    ``total``. ``gaps`` is scratch space, at least as long as ``keys``.
    """
    count = len(keys)
    limit = len(kept)
    if count <= limit:
        for i in range(count):
            kept[i] = key_float(keys[i])
            kept_weights[i] = sums[i]
        return
    _measure_gaps(sums, total, limit, gaps[: count - 1])
    step = _find_step(gaps[: count - 1], limit - 1)
    progress = step // 2  # this treats both ends alike
    at = 0
    weight = sums[0]
    kept[0] = key_float(keys[0])
    for i in range(count - 1):
        progress += min(gaps[i], step)
        if progress >= step or count - i == limit - at:  # or else there are only as many values left as bins
            progress -= step
            kept_weights[unsigned(at)] = weight
            at += 1
            kept[unsigned(at)] = key_float(keys[i + 1])
            weight = 0.0
        weight += sums[i + 1]
    kept_weights[at] = weight
