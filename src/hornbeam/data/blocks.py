"""Tables of any lengths, cut and joined into blocks of a fixed number of rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table

BLOCK_ROWS = 1 << 15  # a column of a block sorts within the second-level cache


def slices_of(count: int, size: int) -> list[slice]:
    """Consecutive slices of at most ``size`` items, which together cover ``count``."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def in_blocks(tables: Iterable[Table]) -> Iterator[Table]:
    """Blocks of tables that share a schema. Each may be borrowed, and is valid until the next is asked for."""
    pending: list[Table] = []
    n_pending = 0
    for table in tables:
        start = 0
        while table.n_rows - start >= BLOCK_ROWS - n_pending:
            stop = start + BLOCK_ROWS - n_pending
            yield join_tables([*pending, rows_of(table, start, stop)])
            pending = []
            n_pending = 0
            start = stop
        if start < table.n_rows:
            pending.append(rows_of(table, start, table.n_rows).copy())  # its owner may reuse the memory
            n_pending += table.n_rows - start
        del table  # so that two batches are never held at once
    if pending:
        yield join_tables(pending)


def rows_of(table: Table, start: int, stop: int) -> Table:
    return table if stop - start == table.n_rows else table._apply(stop - start, lambda array: array[start:stop])


def join_tables(tables: Sequence[Table]) -> Table:
    """The rows of tables that share a schema, one table after another."""
    first = tables[0]
    if len(tables) == 1:
        return first
    joined = Table(first.schema, sum(table.n_rows for table in tables))
    own_columns: Iterable[int] = sorted({j for table in tables for j in table.columns})
    if first.sparse is not None:
        from scipy.sparse import vstack

        matrices: list[Any] = [table.sparse for table in tables]
        values = _joined(first, [matrix.data for matrix in matrices])
        joined = replace(joined, sparse=vstack(matrices, "csr"))
        assert joined.sparse is not None
        joined.sparse.data = values
    elif len(dense := [table.dense for table in tables if table.dense is not None]) == len(tables):
        joined = replace(joined, dense=_joined(first, dense))
    else:
        own_columns = range(first.schema.n_features)
    for j in own_columns:
        parts = [table.stored(j) for table in tables]
        joined.columns[j] = np.concatenate(parts) if j in first.schema.categories else _joined(first, parts)
    for j in first.texts:
        joined.texts[j] = np.concatenate([table.texts[j] for table in tables])
    return joined


def _joined(table: Table, arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """A marker of missing values may not survive a change of type, so it then becomes NaN."""
    if len({array.dtype for array in arrays}) > 1 and not np.isnan(table.schema.missing):
        arrays = [np.where(array == table.missing_marker(-1, array.dtype), np.nan, array) for array in arrays]
    return np.concatenate(arrays)
