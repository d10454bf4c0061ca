"""Tells a distant group of rows from outliers that a tree has brought together by chance.

A leaf whose rows are mostly outliers has its minimum among them, however far away that is. So a long step needs
*support*: enough of the leaf's rows must have residuals of that size.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.buckets import (
    BUCKETS_A_DOUBLING,
    EDGES,
    N_BUCKETS,
    PLACE_BITS,
    bits_of_size,
    size_of_bits,
)
from hornbeam.runtime.jit.decorators import helper

_FEWEST_ROWS = 3  # that count as a group
_RUNS_A_DOUBLING = 1.5
_MOST_OF_THEM = 0.75
_CLEAR_RUNS = 3  # a majority of so many runs is no chance
_CLEAR_ROWS = 10  # nor is one of so many rows
_NEAR = 16  # in units. A group that is no further from its minimum may always go there


def least_support(deviations: NDArray[np.float64], unit: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For a step in each bucket, the support that suffices, and the majority over the leaf's other rows that does.

    ``deviations`` has the labels' weight by bucket of their distance from the median, and ``unit`` is a usual step.
    Where a share p of n labels lie far out, their longest run by chance has about log(n) / log(1 / p) rows. The
    support grows by such runs with each doubling of the step, but need not exceed most of those far labels.
    """
    at_least = deviations[::-1].cumsum()[::-1]
    total = at_least[0]
    far = at_least[np.maximum(np.arange(N_BUCKETS) - BUCKETS_A_DOUBLING, 0)]  # from half the step's size on
    share = np.clip(far / total, np.finfo(np.float64).tiny, 0.5)
    longest_run = np.maximum(math.log(total) / -np.log(share), 1)
    by_chance = _RUNS_A_DOUBLING * longest_run * np.log2(1 + EDGES / unit)
    support = np.minimum(by_chance, np.maximum(_MOST_OF_THEM * far, _FEWEST_ROWS))
    return support, np.minimum(_CLEAR_RUNS * longest_run, _CLEAR_ROWS)


@helper
def supported_step(
    bits: int, strictness: float, total: float, loss: Any, means: NDArray[np.float32], masses: NDArray[np.float64]
) -> int:
    """Shorten a step, bucket by bucket, until it has support. Both steps are given by the bits of their sizes.

    ``means`` and ``masses`` are a leaf's cells, ascending in size, and ``total`` is their weight. ``strictness`` is a
    factor on the support that is needed.
    """
    support = 0.0
    cell = len(means) - 1
    is_near = size_of_bits(bits) <= _NEAR * np.float64(loss.unit)
    for bucket in range(bits >> PLACE_BITS, loss.first_bucket, -1):
        while cell >= 0 and bits_of_size(means[cell]) >> PLACE_BITS >= bucket:
            support += masses[cell]
            cell -= 1
        majority = support - (total - support)
        least_majority = _FEWEST_ROWS if is_near else loss.least_majority[bucket]
        if support >= strictness * loss.least_support[bucket] or majority >= strictness * least_majority:
            break
        bits = bucket << PLACE_BITS
    return bits
