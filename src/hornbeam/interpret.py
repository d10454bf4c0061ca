"""Exact SHAP values in one call, for a model from Hornbeam or XGBoost.

values, bias = interpret.shap_values(model, X)
shap.plots.beeswarm(interpret.explanation(model, X))
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api import prediction
from hornbeam.api.booster import as_booster
from hornbeam.api.matrix import DMatrix
from hornbeam.data.table import Table
from hornbeam.errors import unsupported
from hornbeam.runtime.optional import require

__all__ = ["explanation", "shap_values"]


def shap_values(
    model: Any,
    X: Any,
    *,
    X_background: Any = None,
    output_margin: bool = False,
    iteration_range: tuple[int, int] | None = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> tuple[NDArray[Any], NDArray[Any]]:
    """(rows, features) values and (rows,) biases, which sum to the margin.

    With several outputs they are (rows, outputs, features) and (rows, outputs). ``X`` is an array, a
    frame, a sparse matrix or a DMatrix. As in XGBoost, ``output_margin`` has no effect.
    """
    if X_background is not None:
        raise unsupported("X_background; its SHAP values take the training rows as the background")
    _, contributions = _contributions(model, X, iteration_range, missing, validate_features)
    return contributions[..., :-1], contributions[..., -1]


def explanation(
    model: Any,
    X: Any,
    *,
    iteration_range: tuple[int, int] | None = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> Any:
    """A ``shap.Explanation`` for the shap package's plots, with feature names and category labels.

    Several outputs make a last axis, as shap has it: ``explanation(model, X)[..., 2]`` is class 2.
    """
    shap = require("shap", "interpret.explanation")
    table, contributions = _contributions(model, X, iteration_range, missing, validate_features)
    data = _as_numbers(table)
    return shap.Explanation(
        np.moveaxis(contributions[..., :-1], -1, 1),
        base_values=contributions[..., -1],
        data=data,
        display_data=_with_labels(data, table) if table.schema.categories else None,
        feature_names=list(table.schema.names or (f"f{j}" for j in range(table.schema.n_features))),
    )


def _contributions(
    model: Any, X: Any, iteration_range: tuple[int, int] | None, missing: float | None, by_name: bool
) -> tuple[Table, NDArray[Any]]:
    """The rows as the model reads them, and their contributions."""
    if iteration_range and iteration_range[1] and hasattr(model, "get_booster"):  # it may reach past the best round
        if missing is None and not isinstance(X, DMatrix):
            missing = getattr(model, "missing", None)
        model = model.get_booster()
    booster = as_booster(model)
    if isinstance(X, DMatrix):
        if missing is not None:
            raise ValueError("a DMatrix has its own missing; pass missing only with an array or a frame")
        table = prediction.model_table(booster._model, X._data.table(), math.nan, by_name)
        base_margin = X._data.info.base_margin
    else:
        marker = math.nan if missing is None else missing
        table = prediction.model_table(booster._model, X, marker, by_name)
        base_margin = None
    rounds = prediction.rounds_in(booster._model, iteration_range)
    values = prediction.shap_values(booster._model, booster._params, table, rounds, base_margin)
    return table, values[:, 0] if values.shape[1] == 1 else values


def _as_numbers(table: Table) -> NDArray[np.float64]:
    """(rows, features), with NaN for missing and a level's position for a category."""
    data = np.full((table.n_rows, table.schema.n_features), table.absent)
    if table.sparse is not None:  # all at once, since taking a column costs a pass over the entries
        entries = table.sparse.tocoo()
        is_missing = entries.data == table.missing_marker(-1, entries.dtype)
        data[entries.row, entries.col] = np.where(is_missing, np.nan, entries.data)
    for j in range(table.schema.n_features) if table.sparse is None else table.columns:
        data[:, j] = np.nan if j in table.texts else table.values(j)
    return data


def _with_labels(data: NDArray[np.float64], table: Table) -> NDArray[np.object_]:
    """shap takes a column for categories only if it is text throughout."""
    shown = data.astype(object)
    for j, levels in table.schema.categories.items():
        labels = np.array([*map(str, levels.labels.tolist()), "(unknown)", "(missing)"], object)
        shown[:, j] = labels[np.nan_to_num(data[:, j], nan=-1).astype(np.intp)]
    return shown
