"""A user's objective and metrics, from scikit-learn's signatures to those of ``train``."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.learner.boosting.custom import UserMetric, UserObjective
from hornbeam.objective import Objective

Function = Callable[..., Any]


def native_objective(function: Function) -> UserObjective:
    """For ``function(y_true, margins)``. Weights are applied here, unless it takes ``sample_weight``."""
    if isinstance(function, Objective):
        return function
    takes_weights = "sample_weight" in inspect.signature(function).parameters

    def objective(margins: NDArray[Any], matrix: DMatrix) -> Any:
        weights = matrix._data.info.row_weights
        if weights is None:
            return function(matrix.get_label(), margins)
        if takes_weights:
            return function(matrix.get_label(), margins, sample_weight=weights.copy())
        by_row = [np.reshape(values, (len(weights), -1)) for values in function(matrix.get_label(), margins)]
        return [values * weights[:, None] for values in by_row]

    return objective


def split_metrics(eval_metric: Any) -> tuple[list[Any] | None, UserMetric | None]:
    """The names among ``eval_metric``, and one metric for all its functions of (y_true, predictions)."""
    entries = list(eval_metric) if isinstance(eval_metric, list | tuple | set | np.ndarray) else [eval_metric]
    names = [entry for entry in entries if entry is not None and not callable(entry)]
    functions: dict[str, Function] = {}
    for function in filter(callable, entries):
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        functions[f"{name}_{len(functions)}" if name in functions else name] = function

    def metric(predictions: NDArray[Any], matrix: DMatrix) -> list[tuple[str, Any]]:
        return [(name, _score(function, predictions, matrix)) for name, function in functions.items()]

    return names or None, metric if functions else None


def _score(function: Function, predictions: NDArray[Any], matrix: DMatrix) -> Any:
    """A function's value or, where rows have groups, its weighted mean over them."""
    info = matrix._data.info
    labels = matrix.get_label()
    weights = info.row_weights
    if info.group_starts is None:
        return function(labels, predictions, **({} if weights is None else {"sample_weight": weights.copy()}))
    order = np.arange(info.n_rows) if info.group_order is None else info.group_order
    groups = [rows for rows in np.split(order, info.group_starts[1:-1]) if len(rows)]
    scores = [function(labels[rows], predictions[rows]) if len(rows) > 1 else 1.0 for rows in groups]
    return np.average(scores, weights=None if weights is None else [weights[rows].mean() for rows in groups])
