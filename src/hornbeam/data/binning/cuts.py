"""The thresholds between each feature's bins.

A cut is the lowest training value of the bin above it, as in XGBoost. Cuts are float32 numbers,
except in a *precise* feature: one, such as an id or a timestamp, whose bins float32 would merge.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.sketch import Sketch
from hornbeam.data.binning.summary import QuantileSummary

_NOISE = 1e-14  # values this close, relative to their size, are one value computed in two ways
_BLURRED_SHARE = 1 / 8  # fewer merged bins than this are chance, and not worth leaving float32 for
_BYTE = 256


@dataclass(frozen=True, eq=False)
class Cuts:
    """Feature ``j`` has the cuts ``values[starts[j]:starts[j + 1]]``; a categorical one has none."""

    values: NDArray[np.float64]
    starts: NDArray[np.int64]
    ceilings: NDArray[np.float64]
    """(features,): a threshold above all of a feature's values, to split them from the missing. NaN without values."""

    has_missing: NDArray[np.bool_]
    precise: frozenset[int]

    def of(self, feature: int) -> NDArray[np.float64]:
        return self.values[self.starts[feature] : self.starts[feature + 1]]


def choose_cuts(sketch: Sketch) -> Cuts:
    """Each value of a feature's summary, but for the lowest, becomes a cut."""
    n_features = sketch.schema.n_features
    counts = np.zeros(n_features, np.int64)
    ceilings = np.full(n_features, np.nan)
    has_missing = sketch.categorical_has_missing.copy()
    precise = np.zeros(n_features, bool)
    chosen = []
    with np.errstate(over="ignore", invalid="ignore"):
        for features, summary, missing in sketch.groups:
            has_missing[features] |= missing
            blurred = is_blurred(summary.values, summary)
            precise[features] = blurred
            values = np.where(blurred[:, None], finite(summary.values, np.float64), finite(summary.values, np.float32))
            is_cut = values[:, 1:] > values[:, :-1]
            if values.shape[1] == _BYTE:
                _make_room_for_missing(is_cut, summary.weights, missing & summary.is_thinned)
            counts[features] = is_cut.sum(axis=1)
            chosen.append((features, is_cut, values[:, 1:][is_cut]))
            ceiling = np.where(summary.highest < 0, 1e-5, 2 * summary.highest + 1e-5)  # XGBoost's last cut
            ceilings[features] = np.where(blurred, ceiling, ceiling.astype(np.float32))
    starts = np.concatenate([[0], np.cumsum(counts)])
    flat = np.empty(starts[-1])
    for features, is_cut, values in chosen:
        flat[(starts[features, None] + is_cut.cumsum(axis=1) - 1)[is_cut]] = values
    return Cuts(flat, starts, ceilings, has_missing, frozenset(np.flatnonzero(precise).tolist()))


def finite(values: NDArray[np.float64], kind: type[np.floating]) -> NDArray[np.float64]:
    """Round to ``kind``. As in the reader, positive infinity becomes the largest finite number."""
    return np.minimum(values.astype(kind), np.finfo(kind).max).astype(np.float64)


def is_blurred(values: NDArray[np.float64], summary: QuantileSummary | None = None) -> NDArray[np.bool_]:
    """Whether float32 would merge too many of a feature's values. They are (features, entries), and ascend.

    ``summary`` is the one that they come from, unless they are all the feature's values.
    """
    rounded = finite(values, np.float32)
    gaps = np.diff(values)
    merged = (rounded[:, 1:] == rounded[:, :-1]) & (gaps > 0)
    if not merged.any():
        return np.zeros(len(values), bool)
    is_far = merged & (gaps >= 1)
    whole_numbers_merged = is_far.any(axis=1)
    if summary is not None:  # a tail's narrow bins can merge by chance, so it takes the weight of a usual bin
        lost_weight = (summary.weights[:, :-1] * is_far).sum(axis=1)
        whole_numbers_merged &= ~summary.is_thinned | (2 * lost_weight >= np.median(summary.weights, axis=1))
    lowest_alike = np.maximum.accumulate(np.where(merged, values[:, :1], values[:, 1:]), axis=1)
    merged &= values[:, 1:] - lowest_alike > _NOISE * np.abs(values[:, 1:])  # many tiny steps are no noise
    return np.asarray(whole_numbers_merged | (merged.sum(axis=1) > _BLURRED_SHARE * (gaps > 0).sum(axis=1)))


def _make_room_for_missing(is_cut: NDArray[np.bool_], weights: NDArray[np.float64], crowded: NDArray[np.bool_]) -> None:
    """Join two light neighbours of 256 inexact bins, so that the missing code fits in a byte too.

    They are sought among the middle half of the bins, since those of the tails are light by design.
    """
    features = np.flatnonzero(crowded & is_cut.all(axis=1))
    first = _BYTE // 4
    middle = weights[features, first:-first]
    is_cut[features, first + (middle[:, 1:] + middle[:, :-1]).argmin(axis=1)] = False
