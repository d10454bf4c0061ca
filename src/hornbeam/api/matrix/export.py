"""A matrix's values and cuts, in the forms in which XGBoost hands them out."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.cuts import Cuts
from hornbeam.data.inputs.levels import label_values
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def count_present(table: Table) -> int:
    if table.sparse is not None:
        return int(present_values(table).nnz)
    return sum(int(np.count_nonzero(~np.isnan(table.values(j)))) for j in range(table.schema.n_features))


def present_values(table: Table) -> "csr_matrix":
    from scipy.sparse import csr_matrix

    if table.sparse is not None:
        entries = table.sparse.tocoo()
        kept = ~np.isnan(entries.data) & (entries.data != table.missing_marker(-1, entries.dtype))
        values = entries.data[kept]
        places = (entries.row[kept], entries.col[kept])
    else:
        matrix = np.empty((table.n_rows, table.schema.n_features), np.float32)
        for j in range(table.schema.n_features):
            levels = table.schema.categories.get(j)
            matrix[:, j] = label_values(levels, table.columns[j]) if levels and levels.coded else table.values(j)
        kept = ~np.isnan(matrix)
        values = matrix[kept]
        places = divmod(np.flatnonzero(kept), table.schema.n_features)
    return csr_matrix((values, places), (table.n_rows, table.schema.n_features), np.float32)


def bin_edges(cuts: Cuts, schema: Schema) -> tuple[NDArray[np.uint64], NDArray[Any]]:
    edges = [np.concatenate([[-np.inf], cuts.of(j), [np.inf]]) for j in range(schema.n_features)]
    for j, levels in schema.categories.items():
        edges[j] = levels.labels if levels.coded else np.arange(len(levels.labels))
    starts = np.cumsum([0, *map(len, edges)]).astype(np.uint64)
    return starts, np.concatenate(edges, dtype=np.float64 if cuts.precise else np.float32)
