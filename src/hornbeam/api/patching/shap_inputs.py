"""Reading the rows that shap is given as ``predict`` reads them.

shap takes columns by position, and a category's number for its code. ``predict`` matches columns by name, and levels by
label. The functions here turn the second form into the first.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.prediction import model_table
from hornbeam.data.inputs.conform import find_columns
from hornbeam.data.inputs.frames import open_frame
from hornbeam.data.inputs.matching import labels_overlap_positions
from hornbeam.data.inputs.tables import to_table
from hornbeam.data.schema import Categories, Schema
from hornbeam.data.table import Table
from hornbeam.data.text.labels import fold, positions_by_value
from hornbeam.errors import listing
from hornbeam.model.model import Model

# shap passes encoded rows back to its model's ``predict``, which must not encode them again. So their dtype has a mark.
# A subclass of ndarray would not do, since shap's compiled code refuses it.
_ENCODED = np.dtype(np.float32, metadata={"encoded_for_shap": True})


def is_data_frame(rows: Any) -> bool:
    """Whether the rows are in a pandas frame, the only kind whose names shap puts on the values."""
    return hasattr(rows, "iloc") and rows.ndim == 2


def moved_columns(schema: Schema, rows: Any) -> list[int] | None:
    """The position of each of the model's columns in a pandas frame. None if the rows can be read by position."""
    names = _column_names(rows, schema.n_features)
    if schema.names is None or names is None or names == schema.names:
        return None
    is_renamed = set(map(fold, names)).isdisjoint(map(fold, schema.names))  # as a frame may be for a plot
    if is_renamed and len(names) == schema.n_features:
        return None
    columns = find_columns(names, schema.names, schema.rules.merges_names)
    if columns == list(range(len(names))):
        return None
    if not is_data_frame(rows):
        raise ValueError(
            f"the data has the columns {listing(names, 6)}, and shap would take them for the model's "
            f"{listing(schema.names, 6)}; pass just those, in that order, or pass a pandas DataFrame"
        )
    return columns


def _column_names(rows: Any, n_features: int) -> tuple[str, ...] | None:
    if hasattr(rows, "num_col"):  # a DMatrix
        return rows.feature_names and tuple(rows.feature_names)
    if hasattr(rows, "iloc") and rows.ndim == 1:  # a Series is one row, unless it is the model's only column
        return tuple(map(str, rows.index)) if n_features > 1 else None
    frame = open_frame(rows)
    return None if frame is None else frame.names


def encode_rows(model: Model, rows: Any, missing: float | None) -> NDArray[Any]:
    """Rows in the model's order, as the numbers that its file splits on, with NaN for missing. One row may be 1-D."""
    if isinstance(rows, np.ndarray) and rows.dtype.metadata == _ENCODED.metadata:
        return rows
    if getattr(rows, "ndim", 2) == 1:
        matrix = rows.to_frame().T.infer_objects() if hasattr(rows, "iloc") else rows.reshape(1, -1)
        return encode_rows(model, matrix, missing).reshape(-1)
    table = _with_codes_as_levels(to_table(rows, missing=missing), model.schema)
    table = model_table(model, table, missing, by_name=False)
    encoded = np.column_stack([table.values(j) for j in range(model.schema.n_features)])
    for j, levels in model.schema.categories.items():
        if levels.coded:  # the file lists these levels by their codes, and all others by their positions
            unknown_code = levels.labels.max(initial=-1) + 1
            encoded[:, j] = np.append(levels.labels, [unknown_code, np.nan])[table.columns[j]]
    return encoded.astype(_ENCODED)


def _with_codes_as_levels(table: Table, schema: Schema) -> Table:
    """shap's manual says to pass a category's codes, so they are accepted wherever they cannot be its labels."""
    if table.schema.n_features != schema.n_features:
        return table  # it is refused later
    columns = dict(table.columns)
    categories = dict(table.schema.categories)
    for j, levels in schema.categories.items():
        if j not in categories and _are_codes(values := table.values(j), levels):
            columns[j] = np.nan_to_num(values, nan=-1).astype(np.int32)
            categories[j] = levels
    return replace(table, columns=columns, schema=replace(table.schema, categories=categories))


def _are_codes(values: NDArray[np.float64], levels: Categories) -> bool:
    n_levels = len(levels.labels)
    position_of = positions_by_value(levels) if levels.is_text else levels.position_of
    if levels.coded or labels_overlap_positions(position_of, n_levels):
        return False
    present = values[~np.isnan(values)]
    return bool(np.isin(present, np.arange(n_levels)).all() and not np.isin(present, list(position_of)).all())


def in_frame_order(values: NDArray[Any], columns: list[int], n_columns: int, n_feature_axes: int) -> NDArray[Any]:
    """Move each feature's values to its place among a frame's columns. A column that the model does not use gets 0.

    ``values`` has an axis of rows, then one or two axes of features, and then perhaps an axis of outputs.
    """
    n_rows = len(values)
    shape = (n_rows, *[n_columns] * n_feature_axes, *values.shape[1 + n_feature_axes :])
    moved = np.zeros(shape, values.dtype)
    moved[np.ix_(np.arange(n_rows), *[columns] * n_feature_axes)] = values
    return moved
