"""Puts rows in order of falling prediction, on several threads, for a scan along a curve.

Each prediction becomes a 64-bit key. The high half orders it, and the low half is the row's weight, negated for a
negative row. Keys are scattered into buckets of neighbouring predictions, and each bucket is radix-sorted on the high
half. Equal predictions share a bucket, and the buckets do not depend on the number of threads.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import count_not_above, reinterpret, signed, unsigned
from hornbeam.runtime.jit.struct import Array, Struct
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import ZERO
from hornbeam.runtime.simd.sorting import SORT_SCRATCH, sort_parts

_DIGIT_BITS = 11  # three passes cover 32 bits, and a pass's counters fit the first cache
_N_DIGITS = 1 << _DIGIT_BITS
_MOST_BUCKETS = 16  # one vector comparison finds a key's bucket
_BUCKET_ROWS = 65_536  # scattering adds two thirds to the work, which pays once the keys outgrow the cache
_SAMPLES = 32  # for each bucket, to place the bounds between them


class SortedPredictions(Struct):
    """After ``sort``, ``keys[output, 1]`` is in order. Threads share the input as one range of rows for each bucket."""

    predictions = Array(np.float32, 2)  # (outputs, rows)
    signed_weights = Array(np.float32, 2)  # (outputs, rows), negative for the negative class
    keys = Array(np.int64, 3)  # (outputs, 2, rows): two buffers, which the passes alternate between
    bounds = Array(np.int64, 2)  # (outputs, _MOST_BUCKETS): the least high half of each bucket but the first
    counts = Array(np.int64, 3)  # (outputs, parts, _MOST_BUCKETS)
    starts = Array(np.int64, 2)  # (outputs, buckets + 1)
    class_weights = Array(np.float64, 3)  # (outputs, buckets, 2): the weight of the positives, and of the negatives
    offsets = Array(np.uint32, 3)  # (threads, passes, digits): where the next key with a digit goes
    areas = Array(np.float64, 2)  # (outputs, buckets), for a scan to fill

    def __init__(self, predictions: NDArray[np.float32], signed_weights: NDArray[np.float32]) -> None:
        super().__init__(predictions=predictions, signed_weights=signed_weights)
        n_outputs, n_rows = predictions.shape
        n_buckets = min(1 << (max(n_rows // _BUCKET_ROWS, 1).bit_length() - 1), _MOST_BUCKETS)
        self.keys = np.empty((n_outputs, 2, n_rows), np.int64)
        self.areas = np.empty((n_outputs, n_buckets))
        self.bounds = np.full((n_outputs, _MOST_BUCKETS), np.iinfo(np.int64).max)
        self.counts = np.empty((n_outputs, n_buckets, _MOST_BUCKETS), np.int64)
        self.starts = np.full((n_outputs, n_buckets + 1), n_rows) * (np.arange(n_buckets + 1) > 0)
        self.class_weights = np.zeros((n_outputs, n_buckets, 2))
        self.offsets = np.empty((0, 3, _N_DIGITS), np.uint32)

    def sort(self, threads: Team) -> None:
        if len(self.offsets) < threads.size:
            self.offsets = np.empty((threads.size, 3, _N_DIGITS), np.uint32)
        n_outputs, n_buckets = self.areas.shape
        if n_buckets > 1:
            threads.run(_choose_bounds, self, n_outputs)
            threads.run(_count_part, self, self.areas.size)
            self.starts[:, 1:] = self.counts[:, :, :n_buckets].sum(axis=1).cumsum(axis=1)
            threads.run(_scatter_part, self, self.areas.size)
        threads.run(_sort_bucket, self, self.areas.size)


@helper
def _high_half(prediction: np.float32) -> int:
    bits: int = signed(reinterpret(ZERO - prediction, np.int32))  # both zeros become +0
    return (~bits if bits < 0 else bits | 0x80000000) & 0xFFFFFFFF


@helper
def _pack(state: SortedPredictions, output: int, buffer: int, start: int, stop: int) -> None:
    """Write the keys of a range of rows to ``keys[output, buffer]``."""
    predictions = state.predictions[output, start:]
    weights = state.signed_weights[output, start:]
    keys = state.keys[output, buffer, start:]
    for row in range(stop - start):
        i = unsigned(row)
        keys[i] = (_high_half(predictions[i]) << 32) | signed(reinterpret(weights[i], np.uint32))


@helper
def class_weights_of(key: int) -> tuple[float, float]:
    """A row's weight as a positive and as a negative. It uses masks, as a branch would be mispredicted."""
    bits = np.int32(key)
    positive = np.int32(bits & ~(bits >> 31))
    negative = np.int32(bits & (bits >> 31))
    return np.float64(reinterpret(positive, np.float32)), -np.float64(reinterpret(negative, np.float32))


@helper
def _sum_class_weights(keys: NDArray[np.int64]) -> tuple[float, float]:
    positives = negatives = 0.0
    for row in range(len(keys)):
        positive, negative = class_weights_of(keys[unsigned(row)])
        positives = positives + positive
        negatives = negatives + negative
    return positives, negatives


@task
def _choose_bounds(state: SortedPredictions, output: int, worker: int) -> None:
    """Write ``bounds[output]`` from a sample, which is sorted in the unused keys. Low bits keep entries distinct."""
    predictions = state.predictions[output]
    n_buckets = state.areas.shape[1]
    sample = state.keys[output, 0, : n_buckets * _SAMPLES]
    step = len(predictions) // (n_buckets * _SAMPLES)
    for i in range(len(sample)):
        sample[i] = (_high_half(predictions[i * step]) << 16) + i
    sort_parts(sample, 0, len(sample), len(sample), state.keys[output, 1, :SORT_SCRATCH])
    for bucket in range(1, n_buckets):
        state.bounds[output, bucket - 1] = sample[bucket * _SAMPLES] >> 16


@helper
def _part_of(state: SortedPredictions, item: int) -> tuple[int, int, int, int]:
    """The output, the part, and its range of rows."""
    n_parts = state.areas.shape[1]
    n_rows = state.keys.shape[2]
    part = item % n_parts
    return item // n_parts, part, n_rows * part // n_parts, n_rows * (part + 1) // n_parts


@task
def _count_part(state: SortedPredictions, item: int, worker: int) -> None:
    """Write a part's keys to buffer 1, and how many belong in each bucket to ``counts``."""
    output, part, start, stop = _part_of(state, item)
    _pack(state, output, 1, start, stop)
    keys = state.keys[output, 1, start:stop]
    n_before = 0
    for bucket in range(state.areas.shape[1]):
        bound = state.bounds[output, bucket]
        n_below = 0
        for row in range(len(keys)):
            n_below += ((keys[unsigned(row)] >> 32) & 0xFFFFFFFF) < bound
        state.counts[output, part, bucket] = n_below - n_before
        n_before = n_below


@task
def _scatter_part(state: SortedPredictions, item: int, worker: int) -> None:
    """Copy a part's keys from buffer 1 to their buckets in buffer 0."""
    output, part, start, stop = _part_of(state, item)
    source = state.keys[output, 1, start:stop]
    target = state.keys[output, 0]
    bounds = state.bounds[output]
    next_index = state.offsets[worker, 0]
    for bucket in range(state.areas.shape[1]):
        next_index[bucket] = state.starts[output, bucket]
        for earlier in range(part):
            next_index[bucket] += state.counts[output, earlier, bucket]
    for row in range(len(source)):
        key = source[unsigned(row)]
        chosen = unsigned(count_not_above(bounds, 0, (key >> 32) & 0xFFFFFFFF))
        index = next_index[chosen]
        target[index] = key
        next_index[chosen] = index + 1


@helper
def _digit(key: int, number: int) -> Any:
    return (unsigned(key) >> unsigned(32 + _DIGIT_BITS * number)) & unsigned(_N_DIGITS - 1)


@task
def _sort_bucket(state: SortedPredictions, item: int, worker: int) -> None:
    """Radix-sort a bucket from buffer 0 into buffer 1, and write its ``class_weights`` for later buckets' scans."""
    output, bucket, _, _ = _part_of(state, item)
    start = state.starts[output, bucket]
    stop = state.starts[output, bucket + 1]
    offsets = state.offsets[worker]
    if state.areas.shape[1] == 1:
        _pack(state, output, 0, start, stop)
    if bucket < state.areas.shape[1] - 1:
        state.class_weights[output, bucket, 0], state.class_weights[output, bucket, 1] = _sum_class_weights(
            state.keys[output, 0, start:stop]
        )
    for number in range(3):
        offsets[number].fill(0)
    for key in state.keys[output, 0, start:stop]:
        for number in range(3):
            offsets[number, _digit(key, number)] += 1
    for number in range(3):
        next_index = offsets[number]
        target = state.keys[output, 1 - number % 2]
        total = start
        for digit in range(_N_DIGITS):
            count = next_index[digit]
            next_index[digit] = total
            total = total + count
        for key in state.keys[output, number % 2, start:stop]:
            index = next_index[_digit(key, number)]
            target[index] = key
            next_index[_digit(key, number)] = index + 1
