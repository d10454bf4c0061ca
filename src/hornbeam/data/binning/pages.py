"""Bins a table that is seen one block at a time, into memory or into pages on disk.

A page holds the codes of some consecutive rows, laid out as if they were a table of their own.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.batch_sketch import BlockSurvey
from hornbeam.data.binning.binned import Binned, check_row_count, plan_cells
from hornbeam.data.binning.cuts import choose_cuts
from hornbeam.data.binning.encode import NO_CODES, Codes, encode_table
from hornbeam.data.binning.layout import NARROW, WIDE
from hornbeam.data.blocks import BLOCK_ROWS, join_tables, slices_of
from hornbeam.data.inputs.long_integers import check_integers
from hornbeam.data.spill_store import DiskSpillStore, SpillStore
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.background import background_thread
from hornbeam.runtime.parallel.team import Team

PAGE_BYTES = 16 << 20  # for each thread, which folds every histogram once per page
_ENTRY_BYTES = 32  # while a sparse page is coded: an entry by row and by column, as a value and as a code

_Weights = NDArray[np.float32] | None


class Pages:
    """The ``codes`` of a table on disk. Page ``i`` holds the rows ``rows[i]``."""

    def __init__(self, store: DiskSpillStore, rows: list[slice]) -> None:
        self._store = store
        self.rows = rows
        store.read_in_bulk()
        self.codes = [Codes(*store.get(number)) for number in range(len(rows))]

    def visit(self, needed: Callable[[Codes], Iterable[NDArray[Any]]], backwards: bool) -> Iterator[int]:
        """Each page's number. Meanwhile a thread lets the page before go, and reads what is needed of the next."""
        order = range(len(self.rows))[:: -1 if backwards else 1]

        def turn_page(place: int) -> None:
            if place:
                self._store.release(order[place - 1])
            if place + 1 < len(order):
                self._store.fetch(needed(self.codes[order[place + 1]]))

        self._store.fetch(needed(self.codes[order[0]]))
        if len(order) == 1:
            yield 0
            return
        for place, number in enumerate(order):
            with background_thread(partial(turn_page, place)):
                yield number
        self._store.release(order[-1])


class BlockBinner:
    """Chooses bins from one run through the blocks, and codes the rows in another."""

    def __init__(self, read: Callable[[], Iterator[Table]], n_rows: int, weights: _Weights, team: Team) -> None:
        """``read`` gives the survey's blocks."""
        self._read = read
        self._n_rows = n_rows
        self._weights = weights
        self._team = team

    def choose_bins(self, n_features: int, max_bin: int, store: SpillStore) -> None:
        """The summaries wait on the store, which is then closed."""
        survey = BlockSurvey(self._n_rows, n_features, max_bin, store)
        try:
            with store.filling():
                for number, block in enumerate(self._read()):
                    if not number:
                        check_integers(block)
                    survey.add(block, self._weights_from(number * BLOCK_ROWS, block), self._team)
                    schema = block.schema
                    self._is_sparse = block.sparse is not None
                    del block
            findings = survey.merge(self._team)
        finally:
            store.close()
        # Cuts and layout read only a table's size, its schema, and which features have columns of their own.
        shape = Table(schema, self._n_rows, dict.fromkeys(schema.categories, np.zeros(1, np.int8)))
        cuts = choose_cuts(shape, findings)
        check_row_count(shape)
        layout, thresholds = plan_cells(shape, cuts, survey.n_stored if self._is_sparse else None)
        self._n_stored = int(survey.n_stored.sum())
        unseen = np.zeros(len(thresholds), np.uint8)
        self._bins = Binned(schema, self._n_rows, cuts, layout, thresholds, unseen, NO_CODES)

    def in_memory(self) -> Binned:
        return replace(self._bins, codes=self._encode(self._read(), slice(0, self._n_rows)))

    def in_pages(self, store: DiskSpillStore) -> Binned:
        tiles = self._bins.layout.tiles
        row_bytes = 8 * tiles["n_words"].sum() + _ENTRY_BYTES * self._n_stored / self._n_rows
        n_blocks = max(1, int(PAGE_BYTES * self._team.size / (BLOCK_ROWS * max(row_bytes, 8))))
        pages = slices_of(self._n_rows, n_blocks * BLOCK_ROWS)
        source = self._read()
        with store.filling():
            for rows in pages:
                store.put(self._encode(source if rows is pages[-1] else islice(source, n_blocks), rows))
        return replace(self._bins, codes=Pages(store, pages))

    def _weights_from(self, start: int, table: Table) -> _Weights:
        return None if self._weights is None else self._weights[start : start + table.n_rows]

    def _encode(self, source: Iterator[Table], rows: slice) -> Codes:
        """Dense blocks are coded one by one. Sparse ones are joined first, since their codes are no smaller."""
        if self._is_sparse:
            return self._encode_table(join_tables([block.copy() for block in source]), rows.start)
        (features, tiles) = self._bins.layout
        n_rows = rows.stop - rows.start
        start = 0
        whole = NO_CODES._replace(
            words=np.empty(n_rows * tiles["n_words"].sum(), np.uint32),
            narrow_columns=np.empty((np.count_nonzero(features["storage"] == NARROW), n_rows), np.uint8),
            wide_columns=np.empty((np.count_nonzero(features["storage"] == WIDE), n_rows), np.uint16),
        )
        for block in source:
            part = self._encode_table(block, rows.start + start)
            count = block.n_rows
            for word, n_words in tiles[["word", "n_words"]].tolist():
                words = part.words[count * word :][: count * n_words]
                whole.words[n_rows * word + start * n_words :][: len(words)] = words
            whole.narrow_columns[:, start : start + count] = part.narrow_columns
            whole.wide_columns[:, start : start + count] = part.wide_columns
            start += count
            del block
        return whole

    def _encode_table(self, table: Table, start: int) -> Codes:
        bins = self._bins
        by_column = None if table.sparse is None else table.sparse.tocsc()
        weights = self._weights_from(start, table)
        codes, seen = encode_table(table, by_column, weights, bins.cuts, bins.layout, bins.thresholds, self._team)
        np.maximum(bins.level_is_seen, seen, out=bins.level_is_seen)
        return codes
