"""All that a ``DMatrix`` holds, in the form in which training and prediction take it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.binner import BatchBinner, Binner, MakeBinner, TableBinner, bin_rows
from hornbeam.data.blocks import join_tables
from hornbeam.data.info import Info
from hornbeam.data.inputs.conform import conform
from hornbeam.data.partial_schema import extend_across_workers, merge_across_workers
from hornbeam.data.schema import Schema
from hornbeam.data.sources import BatchSource, BorrowedSource, DataSource, TableChange, TableSource
from hornbeam.data.table import Table
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.parallel.team import Team, team

DEFAULT_MAX_BIN = 256


class _BinRequest(NamedTuple):
    max_bin: int
    schema: Schema
    binner: MakeBinner


class MatrixData:
    """The source of the features and the ``Info`` of the rows. It keeps the fitted schema and the latest bins."""

    def __init__(
        self, source: DataSource, info: Info, nthread: int | None = None, max_bin: int = DEFAULT_MAX_BIN
    ) -> None:
        """``max_bin`` applies where the parameters of training name none."""
        self.source = source
        self.info = info
        self.nthread = nthread
        self.max_bin = max_bin
        self._fitted_schema: Schema | None = None
        self._bins: tuple[_BinRequest, Binned] | None = None
        self._sample: tuple[int, Table] | None = None

    @property
    def schema(self) -> Schema:
        """The columns as the user gave them."""
        return self.source.schema

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    def table(self) -> Table:
        """All feature values at once. That may read them all, and is refused if they are meant to stay on disk."""
        return self.source.table()

    def take(self, rows: NDArray[np.intp]) -> "MatrixData":
        """A copy of some rows in memory, without their groups."""
        return MatrixData(TableSource(self.table().take(rows)), self.info.take(rows), self.nthread, self.max_bin)

    def every(self, step: int) -> "MatrixData":
        """As ``take`` of the rows ``[::step]``, wherever they lie. Their values are kept, so they should be few."""
        if self._sample is None or self._sample[0] != step:
            tables = []
            start = 0
            for block in self.source.blocks():
                tables.append(block.take(np.arange(-start % step, block.n_rows, step)))
                start += block.n_rows
            self._sample = step, join_tables(tables)
        info = self.info.take(np.arange(0, self.n_rows, step))
        return MatrixData(TableSource(self._sample[1]), info, self.nthread, self.max_bin)

    def blocks(self) -> Iterator["MatrixData"]:
        """Consecutive rows with their base margins, for prediction. Each is valid until the next is asked for."""
        margins = self.info.base_margin
        start = 0
        for block in self.source.blocks():
            stop = start + block.n_rows
            info = Info(
                block.n_rows, self.schema.n_features, base_margin=None if margins is None else margins[start:stop]
            )
            yield MatrixData(TableSource(block), info, self.nthread)
            start = stop

    def set_info(self, info: Info) -> None:
        by_group = info.weight is not None and len(info.weight) != info.n_rows
        if by_group or info.weight is not self.info.weight:
            self._bins = None  # the cuts are weighted quantiles
        self.info = info

    def rename(self, change: TableChange) -> None:
        """Give the features the names or types that ``change`` gives a table."""
        self.source = self.source.renamed(change)
        self._fitted_schema = None
        self._sample = None
        self._bins = None

    def fitted_schema(self, reducer: Reducer = ALONE) -> Schema:
        """The schema of a model that is first trained on all workers' rows. It says how their text is parsed."""
        if reducer.size > 1:
            own = self.source.partial_schema() if self.n_rows else None
            return merge_across_workers(own, reducer).fitted_schema()
        if self._fitted_schema is None:
            self._fitted_schema = self.source.partial_schema().fitted_schema()
        return self._fitted_schema

    def extended_schema(self, schema: Schema, reducer: Reducer = ALONE) -> Schema:
        """A model's schema, with the new levels that training on all workers' rows would add."""
        if reducer.size > 1:
            own = self.source.extend(schema) if self.n_rows else schema
            return extend_across_workers(schema, own, self.n_rows, self.source.is_sparse, reducer)
        is_from_these_rows = schema is self.schema or schema == self._fitted_schema
        return schema if is_from_these_rows else self.source.extend(schema)

    def binned(
        self,
        max_bin: int,
        threads: Team,
        schema: Schema | None = None,
        reducer: Reducer = ALONE,
        binner: MakeBinner = TableBinner,
    ) -> Binned:
        """The rows as bin codes, in the terms of a model's ``schema`` or else of the fitted one.

        ``binner`` does the work on a table's rows; a GPU has its own. On one machine, the last result is kept.
        Across workers it is not, since a worker that skipped the work would leave the others waiting.
        """
        request = _BinRequest(max_bin, schema or self.fitted_schema(reducer), binner)
        if reducer.size > 1:
            self._bins = None
            return self._bin(self.source, request, threads, reducer)
        bins = self._bins  # read once, since another thread may be training on the same matrix
        if bins is not None and bins[0] == request:
            return bins[1]
        del bins
        return self._bin_and_keep(self.source, request, threads)

    def bin_at_once(self) -> None:
        """Make the bins that training is likely to ask for. This is for a matrix that has only just been made."""
        if self.info.awaits_groups or not self.n_rows:  # the cuts depend on the rows and their weights
            return
        source = self.source.unchecked() if isinstance(self.source, BorrowedSource) else self.source
        with team(self.nthread) as threads:
            self._bin_and_keep(source, _BinRequest(self.max_bin, self.fitted_schema(), TableBinner), threads)

    def latest_bins(self) -> Binned:
        """The bins that were made last or, if there are none, those of the default ``max_bin``."""
        if self._bins is not None:
            return self._bins[1]
        with team(self.nthread) as threads:
            return self.binned(self.max_bin, threads)

    def _bin_and_keep(self, source: DataSource, request: _BinRequest, threads: Team) -> Binned:
        self._bins = None  # frees the old bins first
        binned = self._bin(source, request, threads, ALONE)
        self._bins = request, binned
        return binned

    def _bin(self, source: DataSource, request: _BinRequest, threads: Team, reducer: Reducer) -> Binned:
        weights = self.info.row_weights
        binner: Binner
        if isinstance(source, BatchSource) and request.binner is TableBinner:
            binner = BatchBinner(source, request.schema, weights, threads)
        else:  # a GPU needs all rows at once, even those of an iterator
            binner = request.binner(conform(source.table(), request.schema), weights, threads)
        return bin_rows(binner, request.max_bin, threads, reducer)
