"""Feeds a table's numeric columns to the sketch, in groups of columns and fixed blocks of rows.

The blocks are the same for every container and thread count, and so are the summaries.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.summary import QuantileSummary, merge, summarise
from hornbeam.data.blocks import BLOCK_ROWS, slices_of
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.team import Team

_GROUP_VALUES = 1 << 18
_MOST_LONG_COLUMNS = 128  # in a group: all their entries may fall into the same block
_CACHED_ROWS = 1024
_DETAIL = 8  # entries per bin in a block's summary: ranks are right to a quarter of a bin


class FeatureSummaries(NamedTuple):
    """What the survey learned of a group of features."""

    features: NDArray[np.intp]
    summary: QuantileSummary
    has_missing: NDArray[np.bool_]


def block_limit(max_bin: int) -> int:
    """The size of a block's summary."""
    return _DETAIL * max(max_bin, 128)


def survey(
    table: Table, by_column: Any, weights: NDArray[Any] | None, max_bin: int, team: Team, size: int | None = None
) -> list[FeatureSummaries]:
    """Summarise each numeric feature in ``size`` entries, or ``max_bin``. ``by_column`` is the sparse matrix as CSC."""
    groups = list(_group(table, by_column, block_limit(max_bin), team.size))

    def survey_block(job: tuple[NDArray[np.intp], slice]) -> FeatureSummaries:
        features, rows = job
        row_weights = None if weights is None else weights[None, rows].astype(np.float64)
        if by_column is None or features[0] in table.columns:
            values = _dense_block(table, features, rows)
        else:
            values, row_weights = _sparse_block(table, _cut_out(by_column, features, rows), row_weights)
        has_missing = np.isnan(values).any(axis=1)
        limit = (size or max_bin) if rows.stop - rows.start == table.n_rows else block_limit(max_bin)
        return FeatureSummaries(features, summarise(values, row_weights, limit), has_missing)

    def combine(parts: list[FeatureSummaries]) -> FeatureSummaries:
        if len(parts) == 1:
            return parts[0]
        has_missing = np.any([part.has_missing for part in parts], axis=0)
        return FeatureSummaries(
            parts[0].features, merge([part.summary for part in parts], size or max_bin), has_missing
        )

    jobs = [[(features, rows) for rows in slices_of(table.n_rows, length)] for features, length in groups]
    found = iter(team.map(survey_block, [job for group in jobs for job in group]))
    parts = [[next(found) for _ in group] for group in jobs]
    return team.map(combine, parts) if table.n_rows > BLOCK_ROWS else [group[0] for group in parts]


def _group(table: Table, by_column: Any, limit: int, n_threads: int) -> Iterator[tuple[NDArray[np.intp], int]]:
    """Groups of features that are about equally long, each with its rows per block."""
    numeric = np.ones(table.schema.n_features, bool)
    numeric[list(table.schema.categories)] = False
    if by_column is not None:
        stored = numeric.copy()
        stored[list(table.columns)] = False
        numeric &= ~stored
        length_class = np.frexp(np.diff(by_column.indptr))[1]
        for power in np.unique(length_class[stored]).tolist():
            features = np.flatnonzero(stored & (length_class == power))
            short = 1 << power <= limit  # no block could be thinned, so one block gives the same
            n_blocks = -(-table.n_rows // BLOCK_ROWS)
            size = _GROUP_VALUES >> power if short else min(_GROUP_VALUES * n_blocks >> power, _MOST_LONG_COLUMNS)
            for part in slices_of(len(features), max(1, size)):
                yield features[part], table.n_rows if short else BLOCK_ROWS
    features = np.flatnonzero(numeric)
    size = _GROUP_VALUES // min(table.n_rows, BLOCK_ROWS)
    if len(features) * table.n_rows > BLOCK_ROWS:
        size = min(size, -(-len(features) // n_threads))
    for part in slices_of(len(features), size):
        yield features[part], BLOCK_ROWS


def _dense_block(table: Table, features: NDArray[np.intp], rows: slice) -> NDArray[Any]:
    """(features, rows), with NaN for missing."""
    columns = [table.stored(j)[rows] for j in features.tolist()]
    values = np.empty((len(columns), len(columns[0])))
    matrix = table.dense
    first = features[0]
    stop = features[-1] + 1
    if isinstance(matrix, np.ndarray) and stop - first == len(features) and table.columns.keys().isdisjoint(features):
        for part in slices_of(values.shape[1], _CACHED_ROWS):  # or each column would fetch a row-major matrix again
            values[:, part] = matrix[rows][part, first:stop].T
    else:
        np.stack(columns, out=values, casting="unsafe")
    if not np.isnan(table.schema.missing):
        for line, column in zip(values, columns, strict=True):
            line[line == table.missing_marker(-1, column.dtype)] = np.nan
    return values


def _cut_out(by_column: Any, features: NDArray[np.intp], rows: slice) -> Any:
    """``by_column[:, features][rows]``, without reading the entries of other rows. Each column's rows ascend."""
    n_rows = rows.stop - rows.start
    indices = by_column.indices
    if n_rows == by_column.shape[0]:
        return by_column[:, features]
    bounds = np.array([rows.start, rows.stop], indices.dtype)
    columns = zip(by_column.indptr[features].tolist(), by_column.indptr[features + 1].tolist(), strict=True)
    runs = [slice(*(first + indices[first:last].searchsorted(bounds))) for first, last in columns]
    data, places = (np.concatenate([array[run] for run in runs]) for array in (by_column.data, indices))
    starts = np.cumsum([0, *(run.stop - run.start for run in runs)])
    return type(by_column)((data, places - rows.start, starts), shape=(n_rows, len(features)))


def _sparse_block(
    table: Table, block: Any, row_weights: NDArray[np.float64] | None
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Each column's stored entries and then one for all the absent ones, padded with weightless zeros."""
    n_rows = block.shape[0]
    counts = np.diff(block.indptr)
    stored = np.arange(counts.max() + 1) < counts[:, None]
    values = np.zeros(stored.shape)
    weights = np.zeros(stored.shape)
    values[stored] = np.where(block.data == table.missing_marker(-1, block.dtype), np.nan, block.data)
    if row_weights is None:
        weights[stored], weights[:, -1] = 1, n_rows - counts
    else:
        weights[stored] = row_weights[0, block.indices]
        any_absent = np.count_nonzero(weights, axis=1) < np.count_nonzero(row_weights)
        weights[:, -1] = np.where(any_absent, row_weights.sum() - weights.sum(axis=1), 0.0)
    values[:, -1] = np.where(counts < n_rows, table.absent, 0.0)
    return values, weights
