"""The survey of a table that is seen one block at a time. It finds exactly what the survey of the whole would.

The blocks' summaries wait on a store, and are merged for a few features at a time.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.sketch import FeatureSummaries, block_limit, survey
from hornbeam.data.binning.summary import summarise
from hornbeam.data.blocks import BLOCK_ROWS, slices_of
from hornbeam.data.spill_store import SpillStore
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.team import Team

_MERGED_ENTRIES = 1 << 18


class BlockSurvey:
    """``add`` each block while the store is filling, and then ``merge``."""

    def __init__(self, n_rows: int, n_features: int, max_bin: int, store: SpillStore) -> None:
        self._max_bin = max_bin
        self._store = store
        self._limit = max_bin if n_rows <= BLOCK_ROWS else block_limit(max_bin)
        self._lengths = np.zeros(n_features, np.int64)
        self._highest = np.full(n_features, np.nan)
        self.has_missing = np.zeros(n_features, bool)
        self.n_stored = np.zeros(n_features, np.int64)
        """Of a sparse table: the entries in each column."""

    def add(self, block: Table, weights: NDArray[np.float32] | None, team: Team) -> None:
        """Shelve a block's summaries without padding: where each feature's starts, its length, and the entries."""
        by_column = None if block.sparse is None else block.sparse.tocsc()
        if by_column is not None:
            self.n_stored += np.diff(by_column.indptr)
        for j in block.schema.categories:
            self.has_missing[j] |= block.columns[j].min() < 0
        starts, lengths = np.zeros((2, len(self._lengths)), np.int64)
        entries = [np.empty((2, 0))]
        n_entries = 0
        for features, summary, has_missing in survey(block, by_column, weights, self._limit, team):
            self.has_missing[features] |= has_missing
            self._highest[features] = np.fmax(self._highest[features], summary.highest)
            used = ~np.isnan(summary.values)
            lengths[features] = counts = used.sum(axis=1)
            starts[features] = n_entries + counts.cumsum() - counts
            entries.append(np.stack([summary.values[used], summary.weights[used]]))
            n_entries += counts.sum()
        self._lengths += lengths
        self._store.put([starts, lengths, np.hstack(entries)])

    def merge(self, team: Team) -> list[FeatureSummaries]:
        """What ``survey`` returns. A feature without values, such as a categorical one, has an empty summary."""
        return team.map(self._merge_group, list(self._groups()))

    def _groups(self) -> Iterator[NDArray[np.intp]]:
        length_class = np.frexp(self._lengths)[1]
        for power in np.unique(length_class).tolist():
            features = np.flatnonzero(length_class == power)
            yield from (features[part] for part in slices_of(len(features), max(1, _MERGED_ENTRIES >> power)))

    def _merge_group(self, features: NDArray[np.intp]) -> FeatureSummaries:
        lines: Any = np.zeros((2, len(features), self._lengths[features].max() + 1))
        flat = lines.reshape(2, -1)
        ends = np.arange(len(features)) * lines.shape[2]
        for number in range(len(self._store)):
            starts, lengths, entries = self._store.get(number)
            counts = lengths[features]
            if len(features) == 1:
                flat[:, ends[0] :][:, : counts[0]] = entries[:, starts[features[0]] :][:, : counts[0]]
            else:
                steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
                targets = np.repeat(ends, counts) + steps
                sources = np.repeat(starts[features], counts) + steps
                flat[0, targets], flat[1, targets] = entries[0, sources], entries[1, sources]
            ends += counts
            self._store.release(number)
        summary = summarise(lines[0], lines[1], self._max_bin)._replace(highest=self._highest[features])
        return FeatureSummaries(features, summary, self.has_missing[features])
