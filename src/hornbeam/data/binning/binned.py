"""A table as bin codes: all that training reads of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.cuts import Cuts, choose_cuts
from hornbeam.data.binning.encode import encode_table
from hornbeam.data.binning.layout import FEATURE, NARROW, SPARSE, WIDE, BinLayout, plan_layout
from hornbeam.data.binning.sketch import survey
from hornbeam.data.schema import MAX_LEVELS, Schema
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.team import Team

MAX_ROWS = 2**32 - 1
_SPARSE_BELOW = 1 / 8  # a stored entry costs about as much as eight dense ones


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
    """``encode.Codes``, or those of a device."""

    @property
    def has_missing(self) -> bool:
        """Whether a feature has missing values, or a level without weight, which counts as missing."""
        features = self.layout.features
        is_level = features["categorical"].repeat(features["n_bins"])
        return bool(self.cuts.has_missing.any() or (is_level.any() and not self.level_is_seen[is_level].all()))


def bin_table(table: Table, weights: NDArray[np.float32] | None, max_bin: int, team: Team) -> Binned:
    """Choose at most ``max_bin`` bins per numeric feature, by weighted quantiles, and code every row."""
    check_row_count(table)
    table = table.on_host()
    by_column = None if table.sparse is None else table.sparse.tocsc()
    cuts = choose_cuts(table, survey(table, by_column, weights, max_bin, team))
    layout, thresholds = plan_cells(table, cuts, None if by_column is None else np.diff(by_column.indptr))
    codes, level_is_seen = encode_table(table, by_column, weights, cuts, layout, thresholds, team)
    return Binned(table.schema, table.n_rows, cuts, layout, thresholds, level_is_seen, codes)


def check_row_count(table: Table) -> None:
    if table.n_rows > MAX_ROWS:
        raise ValueError(f"the table has {table.n_rows:,} rows; one machine trains on at most {MAX_ROWS:,}")


def plan_cells(table: Table, cuts: Cuts, n_stored: NDArray[Any] | None) -> tuple[BinLayout, NDArray[np.float64]]:
    """The layout, and each cell's threshold. ``n_stored`` counts a sparse table's entries by column."""
    features = _describe_features(table, cuts)
    layout = plan_layout(features, 0.0 if n_stored is None else _mark_sparse(features, table, cuts, n_stored))
    return layout, cell_thresholds(layout, cuts)


def _describe_features(table: Table, cuts: Cuts) -> NDArray[Any]:
    """A record for each feature that could split, stored densely."""
    schema = table.schema
    features = np.zeros(schema.n_features, FEATURE)
    features["index"], features["absent_code"] = np.arange(schema.n_features), -1
    features["n_bins"] = np.diff(cuts.starts) + ~np.isnan(cuts.ceilings)
    features["n_bins"][list(schema.categories)] = [len(levels.labels) for levels in schema.categories.values()]
    features["categorical"][list(schema.categories)] = True
    features["n_codes"] = features["n_bins"] + cuts.has_missing
    features["storage"] = np.where(features["n_codes"] > 256, WIDE, NARROW)
    if features["n_bins"].max(initial=0) > MAX_LEVELS:
        j = int(features["n_bins"].argmax())
        what, remedy = ("levels", "drop it or group them") if j in schema.categories else ("bins", "lower max_bin")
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


def _mark_sparse(features: NDArray[Any], table: Table, cuts: Cuts, n_stored: NDArray[Any]) -> float:
    """Note the code of an absent entry, choose the features to keep sparse, and count their entries per row."""
    index = features["index"]
    if np.isnan(table.absent):
        features["absent_code"] = features["n_bins"]
    else:
        not_positive = np.concatenate([[0], np.cumsum(cuts.values <= 0)])
        features["absent_code"] = np.diff(not_positive[cuts.starts])[index]
        for position in np.flatnonzero(features["categorical"]):
            zero = np.flatnonzero(table.schema.categories[index[position]].labels == 0)
            features["absent_code"][position] = zero[0] if len(zero) else -1
    sparse = (n_stored[index] < _SPARSE_BELOW * table.n_rows) & ~np.isin(index, [*table.columns, *cuts.precise])
    features["storage"][sparse] = SPARSE
    return float(n_stored[index[sparse]].sum() / table.n_rows)
