"""From feature values to bin codes. ``bin_rows`` is the only way there, on one machine or on several.

A ``Binner`` makes the two passes over a worker's own rows, wherever they lie: in a table in memory, in an
iterator's batches, or on a GPU (``learner/gpu/binned.py``).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from hornbeam.data.binning.binned import Binned, check_row_count, plan_cells
from hornbeam.data.binning.cuts import choose_cuts
from hornbeam.data.binning.encode import NO_CODES, Codes, encode_table
from hornbeam.data.binning.layout import NARROW, SPARSE, WIDE
from hornbeam.data.binning.pages import Pages
from hornbeam.data.binning.sketch import (
    BlockSketcher,
    Sketch,
    Weights,
    merge_across_workers,
    partial_summary_size,
    sketch_table,
)
from hornbeam.data.binning.transpose import SparseColumns, to_columns
from hornbeam.data.blocks import BLOCK_ROWS, join_tables, slices_of
from hornbeam.data.inputs.long_integers import check_integers
from hornbeam.data.schema import Schema
from hornbeam.data.sources import BatchSource
from hornbeam.data.spill_store import DiskSpillStore
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

PAGE_BYTES = 16 << 20  # for each thread: a page has a fixed cost for each histogram, which this many bytes repay
_ENTRY_BYTES = 32  # while a sparse page is coded: an entry by row and by column, as a value and as a code


class Binner(ABC):
    """The passes over one worker's rows, which are already in the terms of the model's schema."""

    n_rows: int

    @abstractmethod
    def sketch(self, max_bin: int, size: int) -> Sketch:
        """The first pass: summarise each numeric feature in at most ``size`` entries."""

    @abstractmethod
    def encode(self, bins: Binned) -> Any:
        """The second pass: return the ``codes`` that ``bins`` still lacks, and write its ``level_is_seen``."""


MakeBinner = Callable[[Table, Weights, Team], Binner]
"""A device's way to bin a table."""


def bin_rows(binner: Binner, max_bin: int, team: Team, reducer: Reducer) -> Binned:
    """Choose at most ``max_bin`` bins for each numeric feature, by weighted quantiles, and code every row.

    The bins are chosen from the rows of all workers. Only the codes and their number differ between workers.
    """
    check_row_count(binner.n_rows)
    if reducer.size == 1:
        sketch = binner.sketch(max_bin, max_bin)
    else:
        max_bin = reducer.agree({"max_bin": max_bin} if binner.n_rows else {})["max_bin"]
        sketch = merge_across_workers(binner.sketch(max_bin, partial_summary_size(max_bin)), max_bin, team, reducer)
    cuts = choose_cuts(sketch)
    layout, thresholds = plan_cells(sketch, cuts)
    level_is_seen = np.zeros(len(thresholds), np.uint8)
    bins = Binned(sketch.schema, binner.n_rows, cuts, layout, thresholds, level_is_seen, NO_CODES)
    del sketch  # frees the summaries before the codes are allocated
    codes = binner.encode(bins)
    reducer.reduce(level_is_seen, np.maximum)
    return replace(bins, codes=codes)


class TableBinner(Binner):
    """Bins a table in memory."""

    def __init__(self, table: Table, weights: Weights, team: Team) -> None:
        self.n_rows = table.n_rows
        self._table = table.on_host()
        self._by_column = None if table.sparse is None else to_columns(table.sparse, team)
        self._weights = weights
        self._team = team

    def sketch(self, max_bin: int, size: int) -> Sketch:
        return sketch_table(self._table, self._by_column, self._weights, max_bin, size, self._team)

    def encode(self, bins: Binned) -> Codes:
        by_column = self._by_column
        if not self.n_rows and (bins.layout.features["storage"] == SPARSE).any():  # the other workers' rows are sparse
            by_column = SparseColumns.empty(bins.schema.n_features)
        codes, level_is_seen = encode_table(
            self._table, by_column, self._weights, bins.cuts, bins.layout, bins.thresholds, self._team
        )
        np.maximum(bins.level_is_seen, level_is_seen, out=bins.level_is_seen)
        return codes


class BatchBinner(Binner):
    """Runs an iterator once for each pass, and holds one block of its values at a time.

    The codes go to pages on disk if the source has a folder, and otherwise to memory.
    """

    def __init__(self, source: BatchSource, schema: Schema, weights: Weights, team: Team) -> None:
        self.n_rows = source.n_rows
        self._source = source
        self._schema = schema
        self._weights = weights
        self._team = team
        self._entries_per_row = 0.0  # of a sparse table, once it is sketched

    def sketch(self, max_bin: int, size: int) -> Sketch:
        store = self._source.new_store()
        sketcher = BlockSketcher(self.n_rows, self._schema.n_features, max_bin, size, store)
        try:
            with store.filling():
                start = 0
                for block in self._source.conformed_blocks(self._schema):
                    if not start:
                        check_integers(block)
                    sketcher.add(block, self._weights_of(block, start), self._team)
                    start += block.n_rows
                    del block  # so that two batches are never held at once
            sketch = sketcher.merge(self._team)
        finally:
            store.close()
        if sketch.n_stored is not None:
            self._entries_per_row = sketch.n_stored.sum() / self.n_rows
        return sketch

    def encode(self, bins: Binned) -> Codes | Pages:
        blocks = self._source.conformed_blocks(self._schema)
        if self._source.folder is None:
            return self._encode_blocks(blocks, slice(0, self.n_rows), bins)
        row_bytes = 8 * bins.layout.tiles["n_words"].sum() + _ENTRY_BYTES * self._entries_per_row
        blocks_per_page = max(1, int(PAGE_BYTES * self._team.size / (BLOCK_ROWS * max(row_bytes, 8))))
        pages = slices_of(self.n_rows, blocks_per_page * BLOCK_ROWS)
        store = DiskSpillStore(self._source.folder)
        with store.filling():
            for rows in pages:
                # The last page runs the iterator to its end, where it is checked for further batches.
                own_blocks = blocks if rows is pages[-1] else islice(blocks, blocks_per_page)
                store.put(self._encode_blocks(own_blocks, rows, bins))
        return Pages(store, pages)

    def _encode_blocks(self, blocks: Iterator[Table], rows: slice, bins: Binned) -> Codes:
        """Dense blocks are coded one by one. Sparse ones are joined first, since their codes are no smaller."""
        if self._source.is_sparse:
            return self._encode_table(join_tables([block.copy() for block in blocks]), rows.start, bins)
        features, tiles = bins.layout
        n_rows = rows.stop - rows.start
        whole = NO_CODES._replace(
            words=np.empty(n_rows * tiles["n_words"].sum(), np.uint32),
            narrow_columns=np.empty((np.count_nonzero(features["storage"] == NARROW), n_rows), np.uint8),
            wide_columns=np.empty((np.count_nonzero(features["storage"] == WIDE), n_rows), np.uint16),
        )
        start = 0
        for block in blocks:
            codes = self._encode_table(block, rows.start + start, bins)
            count = block.n_rows
            for first_word, n_words in tiles[["word", "n_words"]].tolist():
                words = codes.words[count * first_word :][: count * n_words]
                whole.words[n_rows * first_word + start * n_words :][: len(words)] = words
            whole.narrow_columns[:, start : start + count] = codes.narrow_columns
            whole.wide_columns[:, start : start + count] = codes.wide_columns
            start += count
            del block
        return whole

    def _encode_table(self, table: Table, start: int, bins: Binned) -> Codes:
        return TableBinner(table, self._weights_of(table, start), self._team).encode(bins)

    def _weights_of(self, table: Table, start: int) -> Weights:
        return None if self._weights is None else self._weights[start : start + table.n_rows]
