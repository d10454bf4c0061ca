"""Tells a distant group of rows from outliers that a tree has brought together by chance.

A leaf whose rows are mostly outliers has its minimum among them, however far away that is. So a step is taken whole
only if it is short, or if the leaf has more distant rows than chance explains. Any other step is shortened until it
has *support*: enough rows with residuals of its size.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.objectives.buckets import BUCKETS_A_DOUBLING, EDGES, N_BUCKETS, PLACE_BITS, bits_of_size, size_of_bits
from hornbeam.runtime.jit import helper

_FEWEST_ROWS = 3  # that count as a group
_SHORT = 16  # in units. For a step no longer than this, a majority of _FEWEST_ROWS is support enough
_RUNS_A_DOUBLING = np.array([[1.5], [3.0]])  # for a short step and for a long one; see least_support
_MOST_FAR_LABELS = 0.75  # a leaf with this share of the labels that lie far out has support for a step to them
_SPLITS_A_LEAF = 4  # a tree's search is taken to try every way of choosing this many splits

# A *band* is the buckets around a size. The narrow one shows a tight group, and the wide one a group with a long tail.
_BANDS_BELOW = BUCKETS_A_DOUBLING, 4 * BUCKETS_A_DOUBLING
_BAND_ABOVE = 2 * BUCKETS_A_DOUBLING

_Means = NDArray[np.float32]
_Masses = NDArray[np.float64]


def least_support(deviations: NDArray[np.float64], unit: float) -> NDArray[np.float64]:
    """(2, N_BUCKETS): the support needed to go as far as each bucket, for part of a short step and of a long one.

    ``deviations`` has the labels' weight by bucket of their distance from the median, and ``unit`` is a usual step.
    Where a share p of n labels lie far out, the longest run of them that chance makes has about log(n) / log(1 / p)
    rows. The support that is needed grows by such runs with each doubling of the step.
    """
    at_least = deviations[::-1].cumsum()[::-1]
    total = at_least[0]
    far = at_least[np.maximum(np.arange(N_BUCKETS) - BUCKETS_A_DOUBLING, 0)]  # from half the step's size on
    share = np.clip(far / total, np.finfo(np.float64).tiny, 0.5)
    longest_run = np.maximum(math.log(total) / -np.log(share), 1)
    by_chance = _RUNS_A_DOUBLING * longest_run * np.log2(1 + EDGES / unit)
    return np.minimum(by_chance, np.maximum(_MOST_FAR_LABELS * far, _FEWEST_ROWS))  # type: ignore[no-any-return]


def band_shares(deviations: NDArray[np.float64]) -> NDArray[np.float64]:
    """(2, N_BUCKETS): the share of labels whose distance from the median is in each band around each bucket.

    It is at least one row's share, and at most a half.
    """
    sums = [np.convolve(deviations, np.ones(below + _BAND_ABOVE)) for below in _BANDS_BELOW]
    in_bands = np.array([each[_BAND_ABOVE - 1 :][:N_BUCKETS] for each in sums])
    return np.minimum(np.maximum(in_bands, 1) / deviations.sum(), 0.5)  # type: ignore[no-any-return]


def least_evidence(split_counts: NDArray[np.int64], total_weight: float) -> float:
    """The logarithm of the number of leaves that a tree can choose from, given each feature's possible splits.

    A leaf has at most two bounds on each feature, which matters if there are few features.
    """
    by_search = _SPLITS_A_LEAF * math.log1p(min(float(split_counts.sum()), total_weight))
    return min(by_search, 2 * math.fsum(map(math.log1p, split_counts.tolist())))


@helper
def _bucket(size: np.float32) -> int:
    return bits_of_size(size) >> PLACE_BITS


@helper
def _log_likelihood_ratio(found: float, total: float, share: float) -> float:
    """How strongly it speaks against chance that ``found`` of ``total`` rows are of a kind that has this ``share``."""
    if found < max(_FEWEST_ROWS, share * total):
        return 0.0
    others = total - found
    of_others = others * math.log(others / (total * (1 - share))) if others > 0 else 0.0
    return found * math.log(found / (total * share)) + of_others


@helper
def _evidence(step: np.float32, total: float, loss: Any, means: _Means, masses: _Masses) -> float:
    """The evidence that a leaf has more rows than chance gives, in a band around the residuals that a step leads to.

    A step can end in a gap between residuals, so the band is around the first that lies about as far or further.
    """
    first = 0
    while first < len(means) - 1 and ((means[first] > 0) != (step > 0) or _bucket(means[first]) < _bucket(step) - 1):
        first += 1
    bucket, evidence = _bucket(means[first]), 0.0
    for band in range(len(_BANDS_BELOW)):
        found = 0.0
        for cell in range(len(means)):
            found += masses[cell] * (-_BANDS_BELOW[band] <= _bucket(means[cell]) - bucket < _BAND_ABOVE)
        evidence = max(evidence, _log_likelihood_ratio(found, total, np.float64(loss.band_shares[band, bucket])))
    return evidence


@helper
def supported_step(
    step: np.float32, strictness: float, enough_evidence: float, total: float, loss: Any, means: _Means, masses: _Masses
) -> np.float32:
    """The whole step, or as much of it as has support.

    ``means`` and ``masses`` are a leaf's cells, ascending in size, and ``total`` is their weight. ``strictness`` is a
    factor on the support and the evidence that are needed.
    """
    is_short = abs(step) <= _SHORT * np.float64(loss.unit)
    size, support, cell = abs(step), 0.0, len(means) - 1
    for bucket in range(_bucket(step), loss.first_bucket, -1):
        while cell >= 0 and _bucket(means[cell]) >= bucket:
            support += masses[cell]
            cell -= 1
        if support >= strictness * loss.least_support[0 if is_short else 1, bucket]:
            break
        if is_short and support - (total - support) >= strictness * _FEWEST_ROWS:
            break
        size = size_of_bits(bucket << PLACE_BITS)
    is_in_doubt = size < abs(step) and not is_short
    if is_in_doubt and _evidence(step, total, loss, means, masses) >= strictness * enough_evidence:
        return step
    return size if step > 0 else -size
