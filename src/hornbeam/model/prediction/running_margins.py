"""The margins of a table, such as an evaluation set, kept up to date as each round adds trees."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.spill_store import SpillStore
from hornbeam.data.table import Table
from hornbeam.model.prediction.evaluation_update import PartitionPredictor
from hornbeam.model.prediction.predictor import Predictor
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.team import Team

_MOST_COPIED_CELLS = 1 << 26


class RunningMargins:
    """The first ``add`` is an ordinary prediction, since it may bring a whole model and be the only one.

    Later calls bring a round's few trees. A ``PartitionPredictor`` is quicker for those. It holds a copy of the
    table, so it is not used for one that is sparse or huge.

    ``margins`` is a contiguous (outputs, rows) float32 array, which ``add`` changes in place.
    """

    def __init__(self, table: Table, margins: NDArray[np.float32]) -> None:
        if margins.ndim != 2 or margins.shape[1] != table.n_rows:
            raise ValueError(f"margins must have the shape (outputs, {table.n_rows}), not {margins.shape}")
        self.margins = margins
        self._table = table.on_host()
        self._may_copy = False
        self._partitioner: PartitionPredictor | None = None

    def add(self, trees: list[Tree], precise: frozenset[int], threads: Team) -> None:
        """Add each tree's leaves, in order. ``precise`` is the forest's."""
        table = self._table
        if self._may_copy and not precise and len({tree.values.shape[1] for tree in trees}) == 1:
            if self._partitioner is None or self._partitioner.n_workers < threads.size:
                self._partitioner = PartitionPredictor(table, self.margins, threads)
            self._partitioner.add(trees, threads)
        else:
            Predictor(trees, precise).run(table, threads, margins=self.margins)
            self._may_copy = table.sparse is None and 0 < table.n_rows * table.schema.n_features <= _MOST_COPIED_CELLS


class StreamedMargins(RunningMargins):
    """The second ``add`` copies the blocks to a store, so that later rounds need not run the user's iterator.

    The first does not, because a training set needs only one, to catch up with an earlier model.
    """

    def __init__(
        self, read: Callable[[], Iterator[Table]], new_store: Callable[[], SpillStore], margins: NDArray[np.float32]
    ) -> None:
        self.margins = margins
        self._read = read
        self._new_store = new_store
        self._was_read = False
        self._stored: tuple[SpillStore, list[Table]] | None = None

    def add(self, trees: list[Tree], precise: frozenset[int], threads: Team) -> None:
        prepared = Predictor(trees, precise)
        start = 0
        for block in self._blocks():
            rows = slice(start, start + block.n_rows)
            start += block.n_rows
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
    """Tables whose values lie in the store. A dense matrix is stored by column, since a tree reads only some."""
    forms = []
    with store.filling():
        for block in blocks:
            matrix = [] if block.dense is None else [block.dense.T]
            if block.sparse is not None:
                matrix = [block.sparse.data, block.sparse.indices, block.sparse.indptr]
            store.put([*block.columns.values(), *matrix])
            forms.append((Table(block.schema, block.n_rows), list(block.columns)))
    return store, [_stored_table(store.get(number), *form) for number, form in enumerate(forms)]


def _stored_table(arrays: list[NDArray[Any]], empty: Table, features: list[int]) -> Table:
    schema = empty.schema
    n_rows = empty.n_rows
    columns = dict(zip(features, arrays, strict=False))
    matrix = arrays[len(features) :]
    if len(matrix) < 3:
        return Table(schema, n_rows, columns, matrix[0].T if matrix else None)
    from scipy.sparse import csr_array

    return Table(schema, n_rows, columns, sparse=csr_array(tuple(matrix), shape=(n_rows, schema.n_features)))
