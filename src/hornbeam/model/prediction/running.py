"""A table's margins while a forest grows."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.model.prediction.evaluation_update import Sieve
from hornbeam.model.prediction.predictor import Prepared
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.team import Team

_MOST_KEPT_CELLS = 1 << 26


class RunningMargins:
    """A table that is not sparse or huge is kept from its second reading on. The first catches up with a model.

    ``margins`` is a contiguous (outputs, rows) float32 array, which ``add`` changes in place.
    """

    def __init__(self, table: Table, margins: NDArray[np.float32]) -> None:
        if margins.ndim != 2 or margins.shape[1] != table.n_rows:
            raise ValueError(f"margins must have the shape (outputs, {table.n_rows}), not {margins.shape}")
        self.margins = margins
        self._table = table.on_host()
        self._may_keep = False
        self._sieve: Sieve | None = None

    def add(self, trees: list[Tree], precise: frozenset[int], threads: Team) -> None:
        """Add each tree's leaves, in order. ``precise`` is the forest's."""
        table = self._table
        if self._may_keep and not precise and len({tree.values.shape[1] for tree in trees}) == 1:
            if self._sieve is None or self._sieve.n_workers < threads.size:
                self._sieve = Sieve(table, self.margins, threads)
            self._sieve.add(trees, threads)
        else:
            Prepared(trees, precise).run(table, threads, margins=self.margins)
            self._may_keep = table.sparse is None and 0 < table.n_rows * table.schema.n_features <= _MOST_KEPT_CELLS
