"""Sorts only the needed part of a short array of distinct integers, without unpredictable branches."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.intrinsics import count_not_above, unsigned
from hornbeam.runtime.jit import helper

_Integers = NDArray[np.int64]
_SHORT = 32
_LARGEST = np.iinfo(np.int64).max
SORT_SCRATCH = _SHORT + 128  # a short range, and a stack of ranges


@helper
def _sort_short(keys: _Integers, scratch: _Integers) -> None:
    """Put each key at its rank, which a few vector comparisons give."""
    for i in range(_SHORT):
        scratch[i] = keys[i] if i < len(keys) else _LARGEST
    for i in range(len(keys)):
        key = scratch[i]
        keys[unsigned(count_not_above(scratch, 0, key) + count_not_above(scratch, 16, key) - 1)] = key


@helper
def _partition(keys: _Integers) -> int:
    """Move the keys below the median of three to the front, and count them."""
    a, b, c = keys[len(keys) // 4], keys[len(keys) // 2], keys[3 * len(keys) // 4]
    pivot, n_below = max(min(a, b), min(max(a, b), c)), 0
    for i in range(len(keys)):
        key = keys[i]
        keys[i] = keys[unsigned(n_below)]
        keys[unsigned(n_below)] = key
        n_below += key < pivot
    return n_below


@helper
def sort_parts(keys: _Integers, start: int, stop: int, tail: int, scratch: _Integers) -> None:
    """Give ``keys[start:stop]`` and ``keys[tail:]`` their sorted values, and partition the rest around them."""
    low, high, top = 0, len(keys), _SHORT
    while True:
        wanted = (low < stop and high > start) or high > tail
        if wanted and high - low > _SHORT:
            middle = low + _partition(keys[low:high])
            if middle - low < high - middle:  # the longer part waits, which bounds the stack
                scratch[top], scratch[top + 1], high = middle, high, middle
            else:
                scratch[top], scratch[top + 1], low = low, middle, middle
            top += 2
            continue
        if wanted:
            _sort_short(keys[low:high], scratch)
        if top == _SHORT:
            return
        top -= 2
        low, high = scratch[top], scratch[top + 1]
