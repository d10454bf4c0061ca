"""The running margins of a table that is seen one block at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.spill_store import SpillStore
from hornbeam.data.table import Table
from hornbeam.model.prediction.predictor import Prepared
from hornbeam.model.prediction.running import RunningMargins
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.team import Team


class StreamedMargins(RunningMargins):
    """Training on from a model reads the blocks once. A second reading stores them, for the rounds to come."""

    def __init__(
        self, read: Callable[[], Iterator[Table]], new_store: Callable[[], SpillStore], margins: NDArray[np.float32]
    ) -> None:
        self.margins = margins
        self._read = read
        self._new_store = new_store
        self._was_read = False
        self._stored: tuple[SpillStore, list[Table]] | None = None

    def add(self, trees: list[Tree], precise: frozenset[int], threads: Team) -> None:
        prepared = Prepared(trees, precise)
        start = 0
        for block in self._blocks():
            rows = slice(start, start + block.n_rows)
            start = start + block.n_rows
            margins = np.ascontiguousarray(self.margins[:, rows])
            prepared.run(block, threads, margins=margins)
            self.margins[:, rows] = margins

    def _blocks(self) -> Iterator[Table]:
        if not self._was_read:
            self._was_read = True
            yield from self._read()
            return
        store, blocks = self._stored = self._stored or _spill(self._read(), self._new_store())
        for number, block in enumerate(blocks):
            yield block
            store.release(number)


def _spill(blocks: Iterator[Table], store: SpillStore) -> tuple[SpillStore, list[Table]]:
    """Tables whose values lie on the store. A matrix goes by column, since a tree reads only some."""
    forms = []
    with store.filling():
        for block in blocks:
            matrix = [] if block.dense is None else [block.dense.T]
            if block.sparse is not None:
                matrix = [block.sparse.data, block.sparse.indices, block.sparse.indptr]
            store.put([*block.columns.values(), *matrix])
            forms.append((Table(block.schema, block.n_rows), list(block.columns)))
    return store, [_table_on(store.get(number), *form) for number, form in enumerate(forms)]


def _table_on(arrays: list[NDArray[Any]], empty: Table, features: list[int]) -> Table:
    schema = empty.schema
    n_rows = empty.n_rows
    columns = dict(zip(features, arrays, strict=False))
    matrix = arrays[len(features) :]
    if len(matrix) < 3:
        return Table(schema, n_rows, columns, matrix[0].T if matrix else None)
    from scipy.sparse import csr_array

    return Table(schema, n_rows, columns, sparse=csr_array(tuple(matrix), shape=(n_rows, schema.n_features)))
