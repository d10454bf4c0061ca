"""The figures that tell a user how good a model is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.target import Target


def class_probabilities(predictions: NDArray[Any]) -> NDArray[Any]:
    """One column per class, also from a binary model, which predicts only the second."""
    return np.column_stack([1 - predictions, predictions]) if predictions.ndim == 1 else predictions


def score(
    target: Target, labels: NDArray[np.float64], predictions: NDArray[Any], training_labels: NDArray[np.float64]
) -> tuple[dict[str, float], dict[str, float]]:
    """The scores of the predictions, and those of the training labels' mean or class shares."""
    if not target.classes:
        return _errors(labels - predictions), _errors(labels - training_labels.mean())
    shares = np.bincount(training_labels.astype(int), minlength=len(target.classes)) / len(training_labels)
    constant = np.broadcast_to(shares, (len(labels), len(shares)))
    return _class_scores(labels, class_probabilities(predictions)), _class_scores(labels, constant)


def _errors(residuals: NDArray[np.float64]) -> dict[str, float]:
    return {"RMSE": float(np.sqrt(np.mean(residuals**2))), "MAE": float(np.mean(np.abs(residuals)))}


def _class_scores(labels: NDArray[np.float64], probabilities: NDArray[Any]) -> dict[str, float]:
    of_truth = probabilities[np.arange(len(labels)), labels.astype(int)].astype(np.float64)
    return {
        "accuracy": float(np.mean(probabilities.argmax(axis=1) == labels)),
        "log loss": float(-np.mean(np.log(np.maximum(of_truth, 1e-15)))),
    }
