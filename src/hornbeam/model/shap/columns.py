"""SHAP values by the user's columns, also where the trees read derived features.

A derived feature's value is divided among its columns, so a row's values still add up to its margin.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.computing import parts_with_derived
from hornbeam.data.derived.shares import column_shares
from hornbeam.data.table import Table
from hornbeam.model.model import Model
from hornbeam.model.shap.explain import Kind, allocate, explain


def explain_columns(
    model: Model,
    table: Table,
    kind: Kind,
    rounds: range | None,
    base_margin: NDArray[Any] | None,
    nthread: int | None,
    fill: Callable[..., None],
) -> NDArray[np.floating[Any]]:
    """As ``explain``, with an entry for each of the table's columns, and then the bias."""
    forest = model.forest
    if model.derived is None:
        return explain(forest, table, kind, rounds, base_margin, nthread, fill)
    from scipy.sparse import block_diag

    n_columns = model.schema.n_features
    n_axes = 2 if kind == "interactions" else 1
    # The last entry is the bias. A sparse product adds in a fixed order, whatever other rows there are.
    shares = block_diag([column_shares(model.derived, n_columns), [[1.0]]], "csr").T
    shape = (table.n_rows, forest.n_outputs, *[n_columns + 1] * n_axes)
    result = allocate(shape, np.dtype(np.float32 if forest.offset is None else np.float64), kind)
    cells_per_row = forest.n_outputs * shares.shape[1] ** n_axes
    for rows, part in parts_with_derived(table, model.derived, forest.precise, nthread, cells_per_row):
        values = explain(
            forest, part, kind, rounds, None if base_margin is None else base_margin[:, rows], nthread, fill
        )
        for _ in range(n_axes):  # each turn does the last axis, and moves it before the other axis of features
            by_column = (shares @ values.reshape(-1, values.shape[-1]).T).T.reshape(*values.shape[:-1], n_columns + 1)
            values = np.moveaxis(by_column, -1, 2)
        result[rows] = values
    return result
