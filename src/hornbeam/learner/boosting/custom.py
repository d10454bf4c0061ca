"""Objectives and metrics that the user has written. They see (rows,) or (rows, outputs) arrays, on the host."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.info import Info
from hornbeam.data.matrix_data import MatrixData
from hornbeam.learner.boosting.split_gradients import SplitGradients
from hornbeam.learner.boosting.start import base_margins, checked_labels
from hornbeam.learner.objectives.base import Floats, Objective
from hornbeam.learner.params.parse import Params
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.runtime.parallel.reducer import Reducer

UserMatrix = Any
"""The ``DMatrix`` that the user passed in. It is only handed back to the user's functions."""

_ROUNDING_SHARE = 1e-5  # of a score's size; a smaller difference between two scores may be rounding


class RoundAwareObjective(ABC):
    """The base of ``hornbeam.objective.Objective``. Unlike a plain function, it is also told the round."""

    @abstractmethod
    def __call__(self, iteration: int, y_pred: NDArray[Any], dtrain: UserMatrix) -> tuple[Any, Any]: ...


UserObjective = Callable[[NDArray[Any], UserMatrix], tuple[Any, Any]] | RoundAwareObjective
UserMetric = Callable[[NDArray[Any], UserMatrix], Any]
"""It returns (name, value), or a list of such pairs."""


def by_row(values: Floats) -> Floats:
    """A copy of (outputs, rows) values, in the shape that ``predict`` gives."""
    return np.array(values[0] if len(values) == 1 else values.T, order="C")


def whole_margins(margins: Floats, forest: Forest) -> Floats:
    """The margins that training keeps, with the forest's offset put back."""
    return margins if forest.offset is None else margins + forest.offset[:, None]


def stand_in_labels(matrix: MatrixData, params: Params, n_outputs: int | None) -> Floats | None:
    """Zeros, if the labels do not suit the named objective and no built-in metric reads them.

    A custom objective may then use them as it likes, as when it fits a mean and a spread to one column.
    """
    if params.metrics or params.objective.takes_bounds:
        return None
    try:
        checked_labels(matrix.info, params.objective, n_outputs)
        is_unsuited = False
    except ValueError:
        is_unsuited = True
    n_columns = 1 if params.objective.n_classes else params.objective.n_outputs or n_outputs or 1
    return np.zeros((n_columns, matrix.n_rows), np.float32) if params.reducer.any(is_unsuited) else None


class CustomObjective:
    """A user's objective on one matrix, in one round."""

    def __init__(self, function: UserObjective, matrix: UserMatrix, info: Info, iteration: int) -> None:
        if not callable(function):
            raise ValueError(f"a custom objective must be a function, not {function!r}; names go in params")
        self._function = function
        self._matrix = matrix
        self._info = info
        self._iteration = iteration

    def gradients(self, margins: Floats, round_number: int) -> tuple[tuple[Floats, Floats], SplitGradients | None]:
        """Finite gradients and hessians in the margins' (outputs, rows) shape, and any that choose the splits."""
        pair = self._call(margins)
        results = _by_output("gradient", pair[0], margins.shape), _by_output("hessian", pair[1], margins.shape)
        for kind, values in zip(("gradient", "hessian"), results, strict=True):
            if not (finite := np.isfinite(values)).all():
                row, output = np.argwhere(~finite.T)[0]
                raise ValueError(
                    f"round {round_number}: the custom objective gave the {kind} {values[output, row]} for row {row}, "
                    f"whose margin is {margins[output, row]:g}; it must give values that are finite in float32"
                )
        split_grad = getattr(self._function, "split_grad", None)  # of a ``TreeObjective``
        reduced = split_grad(self._iteration, *pair) if split_grad else None
        return results, None if reduced is None else _checked_split_gradients(reduced, margins.shape[1])

    def _call(self, margins: Floats) -> tuple[Any, Any]:
        function = self._function
        if isinstance(function, RoundAwareObjective):
            pair = function(self._iteration, by_row(margins), self._matrix)
        else:
            pair = function(by_row(margins), self._matrix)
        gradient, hessian = _as_pair("a custom objective", pair)
        labels = self._info.label
        if labels is None or labels.shape != margins.T.shape or not (is_missing := np.isnan(labels)).any():
            return gradient, hessian
        return (  # a missing label has neither, whatever the function made of its NaN
            np.where(is_missing, 0, _by_output("gradient", gradient, margins.shape).T),
            np.where(is_missing, 0, _by_output("hessian", hessian, margins.shape).T),
        )

    def choose_start(self, model: Model, objective: Objective) -> Model:
        """A new model at its estimated base score, or at XGBoost's 0.5 if this loss is flatter there.

        The estimate suits a margin on the scale of the named objective, and the user's may have another.
        """
        if base_margins(model, self._info.base_margin) is not None:
            return model
        half = np.full_like(model.base_score, 0.5)
        plain = replace(model, forest=Forest(objective.to_margin(half).astype(np.float32)), base_score=half)
        return min(model, plain, key=lambda each: self._slope(each, objective.reducer))

    def _slope(self, model: Model, reducer: Reducer) -> float:
        forest = model.forest
        margins = whole_margins(np.repeat(forest.intercept[:, None], self._info.n_rows, axis=1), forest)
        with np.errstate(all="ignore"):
            gradients = _by_output("gradient", self._call(margins)[0], margins.shape)
            slope = np.abs(reducer.total(gradients.sum(axis=1, dtype=np.float64))).sum()
        return float(slope) if np.isfinite(slope) else np.inf


def _as_pair(source: str, pair: Any) -> tuple[Any, Any]:
    try:
        gradient, hessian = pair
    except (TypeError, ValueError):
        raise ValueError(f"{source} must return (gradient, hessian), not {pair!r:.60}") from None
    return gradient, hessian


def _checked_split_gradients(pair: Any, n_rows: int) -> SplitGradients:
    gradient, hessian = _as_pair("split_grad", pair)
    shape = np.shape(gradient)
    if shape != np.shape(hessian) or shape[:1] != (n_rows,) or len(shape) > 2 or 0 in shape[1:]:
        raise ValueError(
            f"split_grad must return two arrays of one shape, ({n_rows},) or ({n_rows}, k), "
            f"not {shape} and {np.shape(hessian)}"
        )
    by_component = math.prod(shape[1:]), n_rows
    return _by_output("gradient", gradient, by_component), _by_output("hessian", hessian, by_component)


def _by_output(kind: str, given: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
    n_outputs, n_rows = shape
    with np.errstate(over="ignore"):
        values = np.asarray(given, np.float32)
    if values.shape not in ((n_rows, n_outputs), (n_rows * n_outputs,), (n_rows * n_outputs, 1)):
        expected = (n_rows,) if n_outputs == 1 else (n_rows, n_outputs)
        raise ValueError(f"the custom {kind} has the shape {values.shape}, but the margins have {expected}")
    return np.ascontiguousarray(values.reshape(n_rows, n_outputs).T)


def custom_scores(metric: UserMetric, predictions: Floats, matrix: UserMatrix) -> dict[str, float]:
    """What a user's metric says of some predictions, by name."""
    result = metric(predictions, matrix)
    try:
        pairs = [result] if isinstance(result[0], str) else result
        return {str(name): float(value) for name, value in pairs}
    except (TypeError, ValueError, LookupError):
        raise ValueError(f"a custom metric must return (name, number) or a list of them, not {result!r:.60}") from None


def find_directions(metric: UserMetric, like: Floats, matrix: UserMatrix, labels: Floats, raw: bool) -> dict[str, bool]:
    """Whether higher is better, for each score that tells predictions near the labels from worse ones.

    ``like`` is a real prediction, and ``raw`` says whether it is a margin.
    """

    def scores_of(predictions: Floats) -> dict[str, float]:
        with suppress(ValueError, ArithmeticError), warnings.catch_warnings(action="ignore"):
            return custom_scores(metric, predictions, matrix)
        return {}

    good = _near_labels(labels, like, raw)
    of_good = scores_of(good)
    of_shuffled = scores_of(np.random.default_rng(0).permutation(good))
    of_biased: list[dict[str, float]] = []
    of_nudged: list[dict[str, float]] = []
    # The numbers of classes cannot be moved a little. Workers must decide alike, since a metric may exchange sums.
    if current_reducer().any((like % 1).any()):
        of_biased = [scores_of((good + end) / 2) for end in (good.min(initial=np.inf), good.max(initial=-np.inf))]
        of_nudged = [scores_of(np.nextafter(good, good.dtype.type(end))) for end in (-np.inf, np.inf)]
    directions = {}
    for name, score in of_good.items():
        biased, nudged = ([scores.get(name, math.nan) for scores in trials] for trials in (of_biased, of_nudged))
        if (direction := _is_higher_better(score, of_shuffled.get(name, math.nan), biased, nudged)) is not None:
            directions[name] = direction
    return directions


def _is_higher_better(good: float, shuffled: float, biased: list[float], nudged: list[float]) -> bool | None:
    """From the scores of good predictions, of the same ones shuffled, and of ones that are too low and too high.

    ``nudged`` has the scores of the good ones with their last bit changed. If that turns the verdict, as it does for
    the share of labels below their predictions, it rested on ties. None means that the scores do not tell.
    """
    changes = [good - score for score in biased if math.isfinite(score)]
    rounding = _ROUNDING_SHARE * max(abs(each) for each in (good, *changes))
    if abs(good - shuffled) > rounding:
        is_higher = good > shuffled
        return None if any(score < shuffled if is_higher else score > shuffled for score in nudged) else is_higher
    verdicts = [change > 0 for change in changes if abs(change) > rounding]  # of a score of totals, such as the bias
    return verdicts[0] if len(verdicts) == 2 and verdicts[0] == verdicts[1] else None


def _near_labels(labels: Floats, like: Floats, raw: bool) -> Floats:
    if labels.shape != like.shape:  # classes, or several estimates of one label
        is_class = np.isin(labels, np.arange(like.shape[-1])).all()
        labels = labels[:, None] == np.arange(like.shape[-1]) if is_class else np.resize(labels, like.T.shape).T
    if np.isin(labels, (0, 1)).all() and (raw or (like % 1).any()):  # short of certainty, where logarithms fail
        return np.asarray(4.0 * labels - 2 if raw else 0.8 * labels + 0.2 * labels.mean(), like.dtype)
    return labels.astype(like.dtype)
