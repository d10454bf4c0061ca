"""The steps between a ``Booster``'s prediction methods and the kernels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.small_batches import SmallBatches
from hornbeam.data.derived.computing import parts_with_derived
from hornbeam.data.inputs.conform import conform, find_columns
from hornbeam.data.inputs.frames import open_frame
from hornbeam.data.inputs.tables import to_model_table, to_table
from hornbeam.data.schema import Categories, Schema
from hornbeam.data.table import Table
from hornbeam.learner.backends.choice import backend_for
from hornbeam.learner.boosting.start import base_margins
from hornbeam.learner.params.parse import Params
from hornbeam.model.exposure import log_exposures
from hornbeam.model.model import Model
from hornbeam.model.prediction.predictor import predict_leaves, predict_margins
from hornbeam.model.shap.columns import explain_columns
from hornbeam.model.shap.explain import Kind

FRAME_CODES = "reads_frame_codes"
"""An attribute of a model from XGBoost's pickle that has no category labels, as all before version 3.1.

XGBoost gives such a model each categorical column's codes, whatever the labels are, so Hornbeam does too.
"""


def model_table(model: Model, data: Any, missing: float | None, by_name: bool) -> Table:
    """An array, a sparse matrix, a frame or a table, as the model reads it. It may have no rows."""
    if has_no_rows(data):
        return _without_rows(model.schema, data, by_name)
    if FRAME_CODES in model.attributes:
        data = _with_frame_codes(to_table(data, missing=missing))
    return to_model_table(data, model.schema, missing=missing, by_name=by_name)


def has_no_rows(data: Any) -> bool:
    shape: tuple[Any, ...] = getattr(data, "shape", ())
    return len(shape) == 2 and isinstance(shape[0], int) and shape[0] == 0


def _without_rows(schema: Schema, data: Any, by_name: bool) -> Table:
    """The columns are checked all the same, so that a mistake shows before the first row comes."""
    frame = open_frame(data)
    if by_name and schema.names and frame is not None and frame.names:
        find_columns(frame.names, schema.names, schema.rules.merges_names)
    elif data.shape[1] != schema.n_features:
        raise ValueError(f"the data has {data.shape[1]} columns, but the model has {schema.n_features}")
    return conform(Table(Schema(schema.n_features), 0), schema)


def _with_frame_codes(table: Table) -> Table:
    """Each column of a categorical type as its codes. Plain text has none, so it stays and is refused later."""
    codes = {
        j: Categories(np.arange(len(levels.labels)), coded=True)
        for j, levels in table.schema.categories.items()
        if levels.declared and not levels.coded
    }
    return replace(table, schema=replace(table.schema, categories=table.schema.categories | codes))


def rounds_in(model: Model, iteration_range: tuple[int, int] | None) -> range | None:
    """The rounds that XGBoost's ``iteration_range`` stands for, or None for all."""
    start, stop = (0, 0) if iteration_range is None else iteration_range
    if start == stop == 0:
        return None
    n_rounds = model.forest.n_rounds
    if not 0 <= start <= (stop or n_rounds) <= n_rounds:
        raise ValueError(f"iteration_range is {iteration_range}, but the model has {n_rounds} rounds")
    return range(start, stop or n_rounds)


def predict_table(
    model: Model,
    params: Params,
    table: Table,
    rounds: range | None,
    base_margin: NDArray[Any] | None,
    output_margin: bool,
    small_batches: SmallBatches | None = None,
) -> NDArray[Any]:
    """(rows, outputs) predictions or margins. ``small_batches`` is tried first."""
    is_bare_array = type(table.dense) is np.ndarray and not table.columns and math.isnan(table.schema.missing)
    if small_batches is not None and base_margin is None:
        values = None
        if model.derived is not None:
            values = small_batches.predict_with_derived(model, params, table, rounds, output_margin)
        elif is_bare_array:
            values = small_batches.predict(model, params, np.asarray(table.dense), rounds, output_margin)
        if values is not None:
            return values
    forest = model.forest
    start = base_margins(model, base_margin)
    run_trees = backend_for(params.device).run_trees
    margins = [
        predict_margins(forest, part, rounds, _of_rows(start, rows), params.nthread, run_trees)
        for rows, part in parts_with_derived(table, model.derived, forest.precise, params.nthread)
    ]
    values = margins[0] if len(margins) == 1 else np.concatenate(margins, axis=1)
    if start is not None and forest.offset is not None:
        values = values + forest.offset[:, None]
    if (feature := model.metadata.exposure_feature) is not None:
        values = values + log_exposures(table, feature).astype(values.dtype)
    if not output_margin:
        values = params.objective.predict(values, params.nthread)
        values = np.maximum(values, 0) if model.metadata.never_negative else values
    return np.ascontiguousarray(values.T)


def _of_rows(margins: NDArray[np.float32] | None, rows: slice) -> NDArray[np.float32] | None:
    return None if margins is None else margins[:, rows]


def leaf_indices(
    model: Model, params: Params, table: Table, rounds: range | None, strict_shape: bool
) -> NDArray[np.float32]:
    """(rows, trees) node numbers or, with ``strict_shape``, (rows, rounds, outputs, parallel trees)."""
    run_trees = backend_for(params.device).run_trees
    parts = parts_with_derived(table, model.derived, model.forest.precise, params.nthread)
    by_part = [predict_leaves(model.forest, part, rounds, params.nthread, run_trees) for _, part in parts]
    leaves = np.concatenate(by_part, dtype=np.float32)
    if not strict_shape:
        return leaves[:, 0] if leaves.shape[1] == 1 else leaves
    n_rounds = model.forest.n_rounds if rounds is None else len(rounds)
    n_groups = leaves.shape[1] // max(n_rounds * model.n_parallel_trees, 1)
    if n_rounds * n_groups * model.n_parallel_trees != leaves.shape[1]:
        raise ValueError("the model's rounds do not all have num_parallel_tree trees; leave out strict_shape")
    return leaves.reshape(table.n_rows, n_rounds, n_groups, model.n_parallel_trees)


def shap_values(
    model: Model,
    params: Params,
    table: Table,
    rounds: range | None,
    base_margin: NDArray[Any] | None,
    interactions: bool = False,
    approximate: bool = False,
) -> NDArray[Any]:
    """(rows, outputs, features + 1) contributions. Interactions have that last axis twice."""
    if interactions and approximate:
        raise ValueError("there are no approximate interactions; leave out approx_contribs to get exact ones")
    kind: Kind = "interactions" if interactions else "approximate" if approximate else "contributions"
    start = base_margins(model, base_margin)
    values = explain_columns(model, table, kind, rounds, start, params.nthread, backend_for(params.device).fill_shap)
    if (feature := model.metadata.exposure_feature) is not None:
        own = values[:, :, feature, feature] if interactions else values[:, :, feature]
        own += log_exposures(table, feature)[:, None]
    return values
