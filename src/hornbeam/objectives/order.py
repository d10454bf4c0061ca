"""What needs the labels in order: quantiles, and the ranks of survival times."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hornbeam.objectives.base import Floats
from hornbeam.runtime.jit import kernel
from hornbeam.runtime.sorting import RADIX_COUNTS, float_key, radix_sort


@kernel
def _sort(
    values: NDArray[np.float64], keys: NDArray[np.int64], rows: NDArray[np.int64], counts: NDArray[np.uint32]
) -> int:
    for row in range(len(values)):
        keys[0, row], rows[0, row] = float_key(values[row]), row
    return radix_sort(keys, rows, len(values), counts)


def ascending_order(values: Floats) -> NDArray[np.int64]:
    """A stable ``argsort``, several times as fast as NumPy's."""
    keys, rows = np.empty((2, 2, len(values)), np.int64)
    return np.asarray(rows[_sort(values.astype(np.float64), keys, rows, np.empty(RADIX_COUNTS, np.uint32))])


def weighted_quantiles(values: Floats, weights: Floats | None, levels: Sequence[float]) -> NDArray[np.float64]:
    """For each level, the first value at which that share of the weight is reached. It minimises the pinball loss."""
    if weights is None:
        ranks = np.maximum(np.ceil(np.multiply(levels, len(values))).astype(np.intp) - 1, 0)
        return np.array([np.partition(values, rank)[rank] for rank in ranks], np.float64)
    order = ascending_order(values)
    masses = weights[order].cumsum(dtype=np.float64)
    wanted = np.maximum(np.multiply(levels, masses[-1]), np.finfo(np.float64).tiny)  # above rows without weight
    return np.asarray(values[order[masses.searchsorted(wanted)]], np.float64)
