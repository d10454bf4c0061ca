"""A table as bin codes: all that training reads of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.cuts import Cuts
from hornbeam.data.binning.layout import FEATURE, NARROW, SPARSE, WIDE, BinLayout, plan_layout
from hornbeam.data.binning.sketch import Sketch
from hornbeam.data.schema import MAX_LEVELS, Schema

MAX_ROWS = 2**32 - 1
_SPARSE_BELOW = 1 / 8  # a stored entry costs about as much as a dense byte, which holds eight features of two codes


@dataclass(frozen=True, eq=False)
class Binned:
    """The bins of a table's features, and its rows' codes."""

    schema: Schema
    n_rows: int
    cuts: Cuts
    layout: BinLayout
    thresholds: NDArray[np.float64]
    """Per cell of a histogram: the value below which a row is in that bin or a lower one."""

    level_is_seen: NDArray[np.uint8]
    """Per cell of a categorical feature: whether a row with weight has that level."""

    codes: Any
    """``Codes`` in memory, ``Pages`` on disk, or a GPU's own form."""

    @property
    def has_missing(self) -> bool:
        """Whether a feature has missing values, or a level without weight, which counts as missing."""
        features = self.layout.features
        is_level = features["categorical"].repeat(features["n_bins"])
        return bool(self.cuts.has_missing.any() or (is_level.any() and not self.level_is_seen[is_level].all()))


def check_row_count(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"the table has {n_rows:,} rows; one machine trains on at most {MAX_ROWS:,}")


def plan_cells(sketch: Sketch, cuts: Cuts) -> tuple[BinLayout, NDArray[np.float64]]:
    """The layout, and each cell's threshold."""
    features = _describe_features(sketch.schema, cuts)
    layout = plan_layout(features, 0.0) if sketch.n_stored is None else _plan_sparse(features, sketch, cuts)
    return layout, cell_thresholds(layout, cuts)


def _describe_features(schema: Schema, cuts: Cuts) -> NDArray[Any]:
    """A record for each feature that could split, stored densely."""
    features = np.zeros(schema.n_features, FEATURE)
    features["index"] = np.arange(schema.n_features)
    features["absent_code"] = -1
    features["n_bins"] = np.diff(cuts.starts) + ~np.isnan(cuts.ceilings)
    features["n_bins"][list(schema.categories)] = [len(levels.labels) for levels in schema.categories.values()]
    features["categorical"][list(schema.categories)] = True
    features["n_codes"] = features["n_bins"] + cuts.has_missing
    features["storage"] = np.where(features["n_codes"] > 256, WIDE, NARROW)
    if features["n_bins"].max(initial=0) > MAX_LEVELS:
        j = int(features["n_bins"].argmax())
        what = "levels" if j in schema.categories else "bins"
        remedy = "drop it or group them" if j in schema.categories else "lower max_bin"
        raise ValueError(
            f"{schema.describe(j)} has {features['n_bins'][j]:,} {what}; the limit is {MAX_LEVELS:,}: {remedy}"
        )
    return features[features["n_codes"] > 1]


def cell_thresholds(layout: BinLayout, cuts: Cuts) -> NDArray[np.float64]:
    """Each numeric feature's cuts and then its ceiling, at its cells."""
    thresholds = np.zeros(layout.features["n_bins"].sum())
    numeric = layout.features[~layout.features["categorical"]]
    cell_of_cut = np.zeros(len(cuts.ceilings), np.int64)
    cell_of_cut[numeric["index"]] = numeric["cell"] - cuts.starts[numeric["index"]]
    thresholds[np.repeat(cell_of_cut, np.diff(cuts.starts)) + np.arange(len(cuts.values))] = cuts.values
    thresholds[numeric["cell"] + numeric["n_bins"] - 1] = cuts.ceilings[numeric["index"]]
    return thresholds


def _plan_sparse(features: NDArray[Any], sketch: Sketch, cuts: Cuts) -> BinLayout:
    """The layout of a sparse table. It writes each feature's ``absent_code``, and which are stored as ``SPARSE``."""
    assert sketch.n_stored is not None
    index = features["index"]
    n_stored = sketch.n_stored[index]
    _write_absent_codes(features, sketch.schema, cuts)
    sparse = (n_stored < _SPARSE_BELOW * sketch.n_rows) & ~np.isin(index, list(cuts.precise))
    features["storage"][sparse] = SPARSE
    is_indicator = np.zeros(sketch.schema.n_features, bool)
    indicator_bins, absent_code = (1, 1) if np.isnan(sketch.schema.absent) else (2, 0)
    is_indicator[index] = (
        sparse
        & (features["n_codes"] == 2)
        & (features["n_bins"] == indicator_bins)
        & (features["absent_code"] == absent_code)
    )
    # With features of one size together, loops over their bins are well predicted. The commonest share cache lines.
    order = np.lexsort((-n_stored * sparse, features["n_codes"] * sparse, ~is_indicator[index]))
    layout = plan_layout(features[order], float(n_stored[sparse].sum() / sketch.n_rows))
    n_before = np.concatenate([[0], is_indicator[layout.features["index"]].cumsum()])
    layout.tiles["n_indicators"] = n_before[layout.tiles["stop"]] - n_before[layout.tiles["first"]]
    return layout


def _write_absent_codes(features: NDArray[Any], schema: Schema, cuts: Cuts) -> None:
    if np.isnan(schema.absent):
        features["absent_code"] = features["n_bins"]
        return
    index = features["index"]
    not_positive = np.concatenate([[0], np.cumsum(cuts.values <= 0)])
    features["absent_code"] = np.diff(not_positive[cuts.starts])[index]
    for position in np.flatnonzero(features["categorical"]):
        zero = np.flatnonzero(schema.categories[index[position]].labels == 0)
        features["absent_code"][position] = zero[0] if len(zero) else -1
