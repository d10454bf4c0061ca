"""Sorts for compiled code, free of unpredictable branches.

NumPy's vectorised sort is no substitute: on some processors with AVX-512 it takes 20 ns a value.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import count_not_above, reinterpret, signed, unsigned

_Integers = NDArray[np.int64]
_Counts = NDArray[np.uint32]
_SHORT = 32
_LARGEST = np.iinfo(np.int64).max
SORT_SCRATCH = _SHORT + 128  # a short range, and a stack of ranges
_DIGIT_BITS = 12
RADIX_COUNTS = 1 << _DIGIT_BITS


@helper
def _sort_short(keys: _Integers, scratch: _Integers) -> None:
    """Put each key at its rank, which a few vector comparisons give."""
    for i in range(_SHORT):
        scratch[i] = keys[i] if i < len(keys) else _LARGEST
    for i in range(len(keys)):
        key = scratch[i]
        rank = count_not_above(scratch, 0, key) + (count_not_above(scratch, 16, key) if len(keys) > 16 else 0)
        keys[unsigned(rank - 1)] = key


@helper
def _split_at_pivot(keys: _Integers) -> int:
    """Move the keys below the median of three to the front, and count them."""
    first = keys[len(keys) // 4]
    second = keys[len(keys) // 2]
    third = keys[3 * len(keys) // 4]
    pivot = max(min(first, second), min(max(first, second), third))
    n_below = 0
    for i in range(len(keys)):
        key = keys[i]
        keys[i] = keys[unsigned(n_below)]
        keys[unsigned(n_below)] = key
        n_below += key < pivot
    return n_below


@helper
def sort_parts(keys: _Integers, start: int, stop: int, tail: int, scratch: _Integers) -> None:
    """A partial quicksort of distinct keys, in place: ``[start:stop]`` and ``[tail:]`` end as a full sort leaves them.

    ``scratch`` (SORT_SCRATCH,) is overwritten.
    """
    low = 0
    high = len(keys)
    top = _SHORT
    while True:
        wanted = (low < stop and high > start) or high > tail
        if wanted and high - low > _SHORT:
            middle = low + _split_at_pivot(keys[low:high])
            if middle - low < high - middle:  # the longer part waits, which bounds the stack
                scratch[top] = middle
                scratch[top + 1] = high
                high = middle
            else:
                scratch[top] = low
                scratch[top + 1] = middle
                low = middle
            top += 2
            continue
        if wanted:
            _sort_short(keys[low:high], scratch)
        if top == _SHORT:
            return
        top -= 2
        low = scratch[top]
        high = scratch[top + 1]


@helper
def float_key(value: float) -> int:
    """An integer in the order of the floats. It ends in as many zeros as the float does, and -0.0 is 0.0."""
    size: int = reinterpret(abs(np.float64(value)), np.int64)
    return -size if value < 0 else size


@helper
def float32_key(value: np.float32) -> int:
    """A signed 32-bit integer in the order of the floats, with -0.0 just below 0.0."""
    bits: int = signed(reinterpret(value, np.int32))
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@helper
def key_float(key: int) -> float:
    """The float that a key was made from."""
    size: float = reinterpret(abs(key), np.float64)
    return -size if key < 0 else size


@helper
def _varying_bits(keys: _Integers) -> tuple[int, int, int]:
    """The least key, and the range of bits in which the keys' distances from it differ."""
    least = keys[0]
    most = keys[0]
    differing = 0
    for i in range(len(keys)):
        least = min(least, keys[i])
        most = max(most, keys[i])
        differing = differing | (keys[i] ^ keys[0])
    low = 0
    high = 0
    while differing and not (differing >> low) & 1:
        low += 1
    while high < 64 and unsigned(most - least) >> unsigned(high):
        high += 1
    return least, low, high


@helper
def _sort_by_bits(
    keys: _Integers, payloads: NDArray[Any], side: int, count: int, least: int, low: int, high: int, counts: _Counts
) -> int:
    """Stably sort ``keys[side]`` by bits ``low`` to ``high`` of ``key - least``. Returns the side that they end on."""
    widest = 4
    while widest < _DIGIT_BITS and 4 << widest < count:
        widest += 1
    for n_left in range(-(-(high - low) // widest), 0, -1):
        width = -(-(high - low) // n_left)
        source = keys[side]
        target = keys[1 - side]
        mask = (1 << width) - 1
        payload_source = payloads[side]
        payload_target = payloads[1 - side]
        start = 0
        counts[: mask + 1].fill(0)
        for i in range(count):
            counts[(unsigned(source[i] - least) >> unsigned(low)) & unsigned(mask)] += 1
        for digit in range(mask + 1):
            n_with_digit = counts[digit]
            counts[digit] = start
            start += n_with_digit
        for i in range(count):
            key = source[i]
            bucket = (unsigned(key - least) >> unsigned(low)) & unsigned(mask)
            at = counts[bucket]
            counts[bucket] = at + 1
            target[at] = key
            if len(payload_source):
                payload_target[at] = payload_source[i]
        low = low + width
        side = 1 - side
    return side


@helper
def _finish_sorting(keys: _Integers, payloads: NDArray[Any]) -> bool:
    """Sort nearly sorted keys by insertion, stably. Gives up, and returns False, if that takes too many moves."""
    n_moves = 0
    for i in range(1, len(keys)):
        at = i
        while at and keys[unsigned(at - 1)] > keys[unsigned(at)]:
            keys[at - 1], keys[at] = keys[at], keys[at - 1]
            if len(payloads):
                payloads[at - 1], payloads[at] = payloads[at], payloads[at - 1]
            at = at - 1
            n_moves = n_moves + 1
        if n_moves > len(keys):
            return False
    return True


@helper
def radix_sort(keys: _Integers, payloads: NDArray[Any], count: int, counts: _Counts) -> int:
    """Stably sort ``keys[0, :count]``, and return the side, 0 or 1, for which ``keys[side, :count]`` is the result.

    ``keys`` is (2, >= count): each pass writes from one side to the other. ``payloads`` is the same, and moves
    with the keys, or is (2, 0). ``counts`` (RADIX_COUNTS,) is overwritten.

    Only the bits that vary are sorted on, so float32 values take three passes and small whole
    numbers one or two. So do most float64 values, which their highest bits tell apart.
    """
    if count < 2:
        return 0
    least, low, high = _varying_bits(keys[0, :count])
    side = 0
    first = max(low, high - 3 * _DIGIT_BITS)
    while True:
        side = _sort_by_bits(keys, payloads, side, count, least, first, high, counts)
        if first == low or _finish_sorting(keys[side, :count], payloads[side]):
            return side
        first = low
