"""Reads a matrix's values a block of rows at a time, whether they are in memory or on disk."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.blocks import rows_of
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.table import Table

_BLOCK_ROWS = 1 << 13  # few enough to stay in the processor's cache while one column after another is read


def blocks(data: MatrixData) -> Iterator[tuple[slice, Table]]:
    """Consecutive rows, and their values, which are valid until the next are asked for."""
    offset = 0
    for table in data.source.blocks():
        for start in range(0, table.n_rows, _BLOCK_ROWS):
            stop = min(start + _BLOCK_ROWS, table.n_rows)
            yield slice(offset + start, offset + stop), rows_of(table, start, stop).on_host()
        offset += table.n_rows


def chosen_blocks(data: MatrixData, rows: NDArray[np.intp]) -> Iterator[tuple[slice, Table]]:
    """Copies of the given rows, which must ascend, a block at a time. Each comes with its slice of ``rows``."""
    for span, block in blocks(data):
        first, last = np.searchsorted(rows, [span.start, span.stop]).tolist()
        if last > first:
            yield slice(first, last), block.take(rows[first:last] - span.start)


def whole_columns(data: MatrixData, features: Sequence[int]) -> dict[int, NDArray[np.float64]]:
    """Some features of all rows, as ``Table.values`` gives them."""
    columns = {feature: np.empty(data.n_rows) for feature in features}
    for span, block in blocks(data) if features else ():
        for feature, values in columns.items():
            values[span] = block.values(feature)
    return columns
