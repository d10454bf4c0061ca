"""Integers beyond 2**53, which float64 rounds. Trees compare features as floats, so close ones would merge."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table

EXACT_INTEGERS = 2**53
_SAMPLE_ROWS = 1024
_MERGED_SHARE = 1 / 8  # fewer merged values than this are chance
_ENOUGH_VALUES = 256  # as many as a feature has bins


def has_long_values(values: NDArray[Any]) -> bool:
    """Whether any is 2**53 or more in size."""
    if not values.size:
        return False
    return bool(np.fmax.reduce(values, None) >= EXACT_INTEGERS or np.fmin.reduce(values, None) <= -EXACT_INTEGERS)


def check_told_apart(title: str, integers: Sequence[Any] | NDArray[Any]) -> None:
    """Refuse a column of which float64 would merge many values, as a sample shows. None stands for missing."""
    sample = integers[:: -(-len(integers) // _SAMPLE_ROWS)]
    distinct = sorted(set(sample.tolist() if isinstance(sample, np.ndarray) else sample) - {None})
    if len(set(map(float, distinct))) < min((1 - _MERGED_SHARE) * len(distinct), _ENOUGH_VALUES):
        raise ValueError(
            f"{title} holds integers such as {distinct[len(distinct) // 2]}, which are too "
            "long for float64 to tell apart; subtract a constant from them, or make the column categorical"
        )


def check_matrix(matrix: Any) -> None:
    """The same for each column of a sparse matrix of integers, before it becomes floats."""
    if has_long_values(matrix.data):
        columns = matrix.tocsc()
        for j, values in enumerate(np.split(columns.data, columns.indptr[1:-1])):
            if has_long_values(values):
                check_told_apart(f"column {j}", values)


def check_integers(table: Table) -> None:
    """The same for a table's int64 columns, which are borrowed as they are and so are checked only in training."""
    step = -(-table.n_rows // _SAMPLE_ROWS)
    dense = table.dense
    features = [j for j, column in table.columns.items() if column.dtype == np.int64]
    if isinstance(dense, np.ndarray) and dense.dtype == np.int64:
        features += np.flatnonzero(np.abs(dense[::step]).max(axis=0) > EXACT_INTEGERS).tolist()
    for j in features:
        if has_long_values(sample := table.stored(j)[::step]):
            check_told_apart(table.schema.describe(j), sample)
