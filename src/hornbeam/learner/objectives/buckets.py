"""Buckets for sizes of any magnitude. They are spaced as floats are, four to each doubling.

The bits of a positive float32 ascend with its value. The highest bits are its *bucket*, and the rest are its *place*
within the bucket.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import reinterpret, signed
from hornbeam.runtime.parallel.reducer import Reducer

PLACE_BITS = 21
BUCKETS_A_DOUBLING = 4
N_BUCKETS = 1 << 31 - PLACE_BITS

EDGES = np.minimum(np.arange(N_BUCKETS, dtype=np.int32) << PLACE_BITS, 0x7F7FFFFF).view(np.float32).astype(np.float64)
"""The least size in each bucket. Those of infinity and NaN have the largest float32 instead."""


@helper
def bits_of_size(value: np.float32) -> int:
    return signed(reinterpret(abs(value), np.int32))  # type: ignore[no-any-return]


@helper
def size_of_bits(bits: int) -> np.float32:
    return np.float32(reinterpret(np.int32(bits), np.float32))


def bucket_of(values: Any) -> NDArray[np.int32]:
    """The bucket of each value's size."""
    return np.abs(values, dtype=np.float32).view(np.int32) >> PLACE_BITS  # type: ignore[no-any-return]


def weight_by_bucket(values: NDArray[Any], weights: NDArray[Any] | None, reducer: Reducer) -> NDArray[np.float64]:
    """(N_BUCKETS,): the weight of all workers' values, by their sizes."""
    return reducer.total(np.bincount(bucket_of(values), weights, N_BUCKETS).astype(np.float64))
