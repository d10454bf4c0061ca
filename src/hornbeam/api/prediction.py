"""The steps between a ``Booster``'s prediction methods and the kernels. Tables have the model's columns already."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.small_batches import SmallBatches
from hornbeam.data.table import Table
from hornbeam.learner.backends.choice import backend_for
from hornbeam.learner.boosting.start import base_margins
from hornbeam.learner.params.parse import Params
from hornbeam.model.model import Model
from hornbeam.model.prediction.predictor import predict_leaves, predict_margins
from hornbeam.model.shap.explain import Kind, explain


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
    """(rows, outputs) predictions or margins. ``small_batches`` is tried first if the table is a bare array."""
    is_bare_array = type(table.dense) is np.ndarray and not table.columns and math.isnan(table.schema.missing)
    if small_batches is not None and is_bare_array and base_margin is None:
        values = small_batches.predict(model, params, np.asarray(table.dense), rounds, output_margin)
        if values is not None:
            return values
    forest = model.forest
    start = base_margins(model, base_margin)
    values = predict_margins(forest, table, rounds, start, params.nthread, backend_for(params.device).run_trees)
    if start is not None and forest.offset is not None:
        values = values + forest.offset[:, None]
    if not output_margin:
        values = params.objective.predict(values, params.nthread)
    return np.ascontiguousarray(values.T)


def leaf_indices(
    model: Model, params: Params, table: Table, rounds: range | None, strict_shape: bool
) -> NDArray[np.float32]:
    """(rows, trees) node numbers or, with ``strict_shape``, (rows, rounds, outputs, parallel trees)."""
    run_trees = backend_for(params.device).run_trees
    leaves = predict_leaves(model.forest, table, rounds, params.nthread, run_trees).astype(np.float32)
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
    return explain(model.forest, table, kind, rounds, start, params.nthread, backend_for(params.device).fill_shap)
