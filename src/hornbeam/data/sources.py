"""Where a matrix's feature values come from: a copied table, the user's own memory, or an iterator's batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

from hornbeam.data.batches import Batches
from hornbeam.data.fingerprint import fingerprint
from hornbeam.data.inputs.conform import conform, extend
from hornbeam.data.inputs.long_integers import check_integers
from hornbeam.data.partial_schema import PartialSchema, partial_schema_of
from hornbeam.data.schema import Schema
from hornbeam.data.spill_store import DiskSpillStore, SpillStore
from hornbeam.data.table import Table

TableChange = Callable[[Table], Table]


class DataSource(ABC):
    """Feature values that can be read any number of times. A source never changes."""

    schema: Schema
    n_rows: int
    is_sparse: bool

    @abstractmethod
    def table(self) -> Table:
        """All rows at once."""

    @abstractmethod
    def blocks(self) -> Iterator[Table]:
        """Consecutive rows. Each block is valid until the next is asked for."""

    @abstractmethod
    def partial_schema(self) -> PartialSchema:
        """What is needed of these rows to fit a schema to them."""

    @abstractmethod
    def extend(self, schema: Schema) -> Schema:
        """A model's schema, with the new levels that training on these rows would add."""

    @abstractmethod
    def check_integers(self) -> None:
        """Refuse a column of integers that are too long for float64 to tell apart."""

    @abstractmethod
    def renamed(self, change: TableChange) -> Self:
        """The same values, with the feature names or types that ``change`` gives a table."""


class TableSource(DataSource):
    """A table in memory, which nothing else may write to. It is its own only block."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.schema = table.schema
        self.n_rows = table.n_rows
        self.is_sparse = table.sparse is not None

    def table(self) -> Table:
        return self._table

    def blocks(self) -> Iterator[Table]:
        yield self.table()

    def partial_schema(self) -> PartialSchema:
        return partial_schema_of(self._table)

    def extend(self, schema: Schema) -> Schema:
        return extend(schema, self.table())

    def check_integers(self) -> None:
        check_integers(self._table)

    def renamed(self, change: TableChange) -> Self:
        return type(self)(change(self._table))


class BorrowedSource(TableSource):
    """A table in the user's memory. A checksum shows whether the user has changed it since."""

    def __init__(self, table: Table, nthread: int | None) -> None:
        super().__init__(table.copy() if table.is_on_gpu else table)  # on a GPU, a copy takes no time
        self._nthread = nthread
        self._fingerprint = fingerprint(table, nthread)

    def table(self) -> Table:
        """The check reads all values."""
        if fingerprint(self._table, self._nthread) != self._fingerprint:
            raise ValueError(
                "the data of this QuantileDMatrix has changed since it was made; it borrows that memory, "
                "so make it again, or use a DMatrix, which keeps a copy"
            )
        return self._table

    def unchecked(self) -> TableSource:
        """The same table without the check, for use before the user has had a chance to change it."""
        return TableSource(self._table)

    def renamed(self, change: TableChange) -> Self:
        return type(self)(change(self.table()), self._nthread)


class BatchSource(DataSource):
    """A user's iterator, which is run again whenever values are needed.

    What is made from the values, such as their bins, goes to files in ``folder``, or to memory if that is None.
    """

    def __init__(self, batches: Batches, folder: str | None) -> None:
        self._batches = batches
        self.folder = folder
        self.schema = batches.schema
        self.n_rows = batches.n_rows
        self.is_sparse = batches.is_sparse

    def table(self) -> Table:
        if self.folder is not None:
            raise ValueError(
                "this needs all of the table in memory, but an ExtMemQuantileDMatrix only predicts, is scored, and "
                "trains with tree_method='hist' on the CPU; use a QuantileDMatrix, or a DMatrix without a cache_prefix"
            )
        return self._batches.gather()

    def blocks(self) -> Iterator[Table]:
        return self._batches.blocks()

    def conformed_blocks(self, schema: Schema) -> Iterator[Table]:
        """The blocks as the model with this schema reads them."""
        return map(partial(conform, schema=schema), self.blocks())

    def new_store(self) -> SpillStore:
        """An empty place for arrays that are made from the blocks."""
        return SpillStore() if self.folder is None else DiskSpillStore(self.folder)

    def partial_schema(self) -> PartialSchema:
        return self._batches.partial_schema

    def extend(self, schema: Schema) -> Schema:
        is_alike = schema.names == self.schema.names and not self.is_sparse
        complete = set(self.schema.categories if is_alike else ())  # every block lists all levels of these features
        for block in self.blocks():
            schema = extend(schema, block)
            if schema.categories.keys() <= complete and not schema.rules.empty:
                break
        return schema

    def check_integers(self) -> None:
        """Binning checks the first block, which saves running the iterator for it."""

    def renamed(self, change: TableChange) -> Self:
        return type(self)(self._batches.renamed(change), self.folder)
