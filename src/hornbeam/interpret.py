"""Exact SHAP values in one call, for a model from Hornbeam or XGBoost."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api import prediction
from hornbeam.api.booster import as_booster
from hornbeam.api.docstrings import with_entries_of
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
    """Divide each row's prediction among its features, by exact SHAP values.

    The values are on the scale of the margin: log-odds for a binary classifier, and not probability. They are those of
    path-dependent TreeSHAP, so the training rows serve as the background.

    Parameters
    ----------
    model : Booster, estimator or path
        A model from Hornbeam or XGBoost.
    X : array, sparse matrix, frame or DMatrix
        The rows to explain. To give them a base margin, put it in a ``DMatrix``.
    X_background : None, optional
        A background data set is not supported, so any value but None is refused.
    output_margin : bool, default=False
        It has no effect, since the values always add up to the margin.
    iteration_range : (int, int), optional
        The first round to use, and the one after the last. By default, these are the rounds that the model predicts
        with.
    missing : float, optional
        A value that means missing, as NaN always does. By default, it is the model's own. It cannot be given with a
        ``DMatrix``, which has its own.
    validate_features : bool, default=True
        Whether to match columns by name, where both the model and the data have names. If False, they are matched by
        position.

    Returns
    -------
    values : ndarray of shape (n_rows, n_features) or (n_rows, n_outputs, n_features)
        Each feature's contribution. The features are in the model's order, even if the columns of ``X`` are not.
    bias : ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The base value, so that ``values.sum(axis=-1) + bias`` is the margin.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> booster = hornbeam.train({"max_depth": 3}, data, 20)
    >>> values, bias = hornbeam.interpret.shap_values(booster, X)
    >>> bool(abs(values.sum(axis=1) + bias - booster.inplace_predict(X)).max() < 0.001)
    True
    >>> sorted(X.columns[abs(values).mean(axis=0).argsort()[-2:]])  # the two features that matter most
    ['bmi', 's5']
    """
    if X_background is not None:
        raise unsupported("X_background; its SHAP values take the training rows as the background")
    _, contributions = _contributions(model, X, iteration_range, missing, validate_features)
    return contributions[..., :-1], contributions[..., -1]


@with_entries_of(shap_values)
def explanation(
    model: Any,
    X: Any,
    *,
    iteration_range: tuple[int, int] | None = None,
    missing: float | None = None,
    validate_features: bool = True,
) -> Any:
    """Compute SHAP values in the form that the plots of the shap package take. It needs the extra ``shap``.

    Parameters
    ----------
    model, X, iteration_range, missing, validate_features
        As for ``shap_values``.

    Returns
    -------
    shap.Explanation
        The values, with the features' names, their data and any category labels. Several outputs make a last axis, so
        ``explanation(model, X)[..., 2]`` explains class 2.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> explained = hornbeam.interpret.explanation(hornbeam.train({"max_depth": 3}, data, 20), X)
    >>> explained.shape  # ready for shap.plots.beeswarm(explained)
    (442, 10)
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
