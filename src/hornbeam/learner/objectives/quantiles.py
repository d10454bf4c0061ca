"""What needs the labels in order: quantiles, and the ranks of survival times."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import Floats
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.simd.sorting import RADIX_COUNTS, float_key, radix_sort


@kernel
def _sort(
    values: NDArray[np.float64], keys: NDArray[np.int64], rows: NDArray[np.int64], counts: NDArray[np.uint32]
) -> int:
    """Sort in the (2, rows) buffers ``keys`` and ``rows``, and return which half of them holds the result."""
    for row in range(len(values)):
        keys[0, row] = float_key(values[row])
        rows[0, row] = row
    return radix_sort(keys, rows, len(values), counts)


def ascending_order(values: Floats) -> NDArray[np.int64]:
    """A stable ``argsort``, several times as fast as NumPy's."""
    keys, rows = np.empty((2, 2, len(values)), np.int64)
    return np.asarray(rows[_sort(values.astype(np.float64), keys, rows, np.empty(RADIX_COUNTS, np.uint32))])


def weighted_quantiles(
    values: Floats, weights: Floats | None, alphas: Sequence[float], reducer: Reducer = ALONE
) -> NDArray[np.float64]:
    """For each alpha, the first value at which that share of the weight is reached. It minimises the pinball loss."""
    if weights is None and reducer.size == 1:
        ranks = np.maximum(np.ceil(np.multiply(alphas, len(values))).astype(np.intp) - 1, 0)
        return np.array([np.partition(values, rank)[rank] for rank in ranks], np.float64)
    order = ascending_order(values)
    cumulative = np.arange(1.0, len(values) + 1) if weights is None else weights[order].cumsum(dtype=np.float64)
    total = reducer.total(cumulative[-1:].sum())
    wanted = np.maximum(np.multiply(alphas, total), np.finfo(np.float64).tiny)  # above rows without weight
    if reducer.size == 1:
        return np.asarray(values[order[cumulative.searchsorted(wanted)]], np.float64)
    return values_at_weights(values[order].astype(np.float64), np.append(0, cumulative), wanted, reducer)


def values_at_weights(
    ordered: NDArray[Any], below: NDArray[np.float64], wanted: NDArray[np.float64], reducer: Reducer
) -> NDArray[Any]:
    """The lowest values at which all workers' cumulative weight reaches each of ``wanted``, found one bit at a time.

    ``ordered`` has this worker's ascending floats, and ``below[i]`` the weight of the first ``i`` of them.
    """
    kind = np.dtype(f"u{ordered.itemsize}").type
    sign = kind(1 << 8 * ordered.itemsize - 1)

    def value_of(keys: NDArray[Any]) -> NDArray[Any]:
        """Keys count the floats in order, with NaNs at both ends. The low ones stand for minus infinity."""
        values = np.where(keys >= sign, keys ^ sign, ~keys).view(ordered.dtype)
        return np.where(np.isnan(values) & (keys < sign), -np.inf, values)

    keys = np.zeros(len(wanted), kind)
    bit = sign
    while bit:
        cumulative = reducer.total(below[ordered.searchsorted(value_of(keys | (bit - kind(1))), "right")])
        keys[cumulative < wanted] |= bit
        bit >>= kind(1)
    return np.asarray(value_of(keys) + 0)  # never minus zero
