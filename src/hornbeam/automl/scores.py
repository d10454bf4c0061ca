"""The figures that tell a user how good a model is."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.target import TargetColumn
from hornbeam.learner.metrics.base import EvaluationLabels
from hornbeam.learner.metrics.registry import make_metric
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.runtime.parallel.team import Team

_LEAST_PROBABILITY = 1e-15  # so that one row cannot make the log loss infinite


def class_probabilities(predictions: NDArray[Any]) -> NDArray[Any]:
    """One column per class, also from a binary model, which predicts only the second."""
    return np.column_stack([1 - predictions, predictions]) if predictions.ndim == 1 else predictions


def score(
    target: TargetColumn, labels: NDArray[np.float64], predictions: NDArray[Any], training_labels: NDArray[np.float64]
) -> tuple[dict[str, float], dict[str, float]]:
    """The scores of the predictions, and those of the training labels' mean or class shares."""
    if not target.classes:
        return _errors(labels - predictions), _errors(labels - training_labels.mean())
    shares = np.bincount(training_labels.astype(int), minlength=len(target.classes)) / len(training_labels)
    constant = np.broadcast_to(shares, (len(labels), len(shares)))
    return _class_scores(labels, class_probabilities(predictions)), _class_scores(labels, constant)


def _errors(residuals: NDArray[np.float64]) -> dict[str, float]:
    """The metrics read float32, so they are given residuals of at most 1 in size, and not the labels themselves."""
    _, exponent = math.frexp(abs(residuals).max())
    scaled = np.ldexp(residuals, -exponent)[None]
    zeros = np.zeros(len(residuals))
    return {
        "RMSE": math.ldexp(_evaluate("rmse", scaled, zeros), exponent),
        "MAE": math.ldexp(_evaluate("mae", scaled, zeros), exponent),
    }


def _class_scores(labels: NDArray[np.float64], probabilities: NDArray[Any]) -> dict[str, float]:
    by_class = np.maximum(probabilities.T, _LEAST_PROBABILITY, dtype=np.float32, order="C")
    n_wrong = round(_evaluate("merror", by_class, labels) * len(labels))
    return {"accuracy": (len(labels) - n_wrong) / len(labels), "log loss": _evaluate("mlogloss", by_class, labels)}


def _evaluate(metric: str, predictions: NDArray[Any], labels: NDArray[np.float64]) -> float:
    """A built-in metric of (outputs, rows) predictions and (rows,) labels."""
    evaluation = EvaluationLabels(labels.astype(np.float32)[None])
    return make_metric(metric, LossSettings()).bind(predictions.astype(np.float32, copy=False), evaluation)(Team(1))
