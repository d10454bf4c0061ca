"""The figures that tell a user how good a model is."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.exposure import variance_power
from hornbeam.automl.roles import Floats
from hornbeam.automl.target import TargetColumn
from hornbeam.learner.metrics.base import EvaluationLabels, Metric
from hornbeam.learner.metrics.ranking import AveragePrecision, NormalizedGain, Precision
from hornbeam.learner.metrics.registry import make_metric
from hornbeam.learner.objectives.base import LearningTask, LossSettings
from hornbeam.learner.params.parse import Params, default_metric
from hornbeam.runtime.parallel.team import Team

Scores = dict[str, float]

ACTUAL_OVER_EXPECTED = "actual/expected"
ALWAYS_SCORED = ("rmse", "mae", "logloss", "mlogloss", "error", "merror")
"""The metrics that ``score`` gives under plainer names."""

_OF_QUERIES = AveragePrecision, NormalizedGain, Precision
_LEAST_PROBABILITY = 1e-15  # so that one row cannot make the log loss infinite


def class_probabilities(predictions: NDArray[Any]) -> NDArray[Any]:
    """One column per class, also from a binary model, which predicts only the second."""
    return np.column_stack([1 - predictions, predictions]) if predictions.ndim == 1 else predictions


def orders_queries(params: Params) -> bool:
    """Whether the objective or a metric orders the rows of each query."""
    has_ranking_metric = any(isinstance(each, _OF_QUERIES) for each in params.metrics)
    return params.objective.task is LearningTask.RANKING or has_ranking_metric


def score(
    target: TargetColumn,
    labels: Floats,
    predictions: NDArray[Any],
    training_labels: Floats,
    *,
    weights: Floats | None = None,
    exposures: Floats | None = None,
    training_weights: Floats | None = None,
    training_exposures: Floats | None = None,
    params: Params | None = None,
) -> tuple[Scores, Scores]:
    """The scores of the predictions, and those of the training labels' mean, rate or class shares.

    Labels and predictions are totals. ``params`` adds their metrics and the objective's own, and for counts and
    amounts, the mean deviance and actual over expected.
    """
    if target.classes:
        counts = np.bincount(training_labels.astype(int), training_weights, len(target.classes))
        shares = np.broadcast_to(counts / counts.sum(), (len(labels), len(counts)))
        constant = shares[:, 1] if predictions.ndim == 1 else shares
    else:
        constant = np.full(len(labels), np.average(training_labels, weights=training_weights))
        if exposures is not None and training_exposures is not None:
            constant *= exposures / np.average(training_exposures, weights=training_weights)
    return _scores(target, labels, predictions, weights, params), _scores(target, labels, constant, weights, params)


def mean_deviance(labels: Floats, predictions: NDArray[Any], power: float, weights: Floats | None = None) -> float:
    return float(np.average(deviances(labels, predictions, power), weights=weights))


def deviances(labels: Floats, predictions: NDArray[Any], power: float) -> Floats:
    """Each row's Tweedie deviance, which is Poisson's at a ``power`` of 1 and gamma's at 2."""
    means = predictions.astype(np.float64)
    log_ratios = np.log(np.where(labels > 0, labels / means, 1))
    if power == 1:
        halves = labels * log_ratios - labels + means
    elif power == 2:
        halves = labels / means - 1 - log_ratios
    else:
        of_labels = labels ** (2 - power) / ((1 - power) * (2 - power))
        halves = of_labels - labels * means ** (1 - power) / (1 - power) + means ** (2 - power) / (2 - power)
    return np.asarray(2 * halves)


def _scores(
    target: TargetColumn, labels: Floats, predictions: NDArray[Any], weights: Floats | None, params: Params | None
) -> Scores:
    if weights is not None and not weights.any():
        raise ValueError("the rows to score all have a weight of 0; leave such rows out of the table")
    if target.classes:
        scores = _class_scores(labels, class_probabilities(predictions), weights)
    else:
        scores = _errors(labels - predictions, weights)
    if params is None or orders_queries(params):
        return scores
    if (power := variance_power(params.objective)) is not None:
        name = {1.0: "Poisson", 2.0: "Gamma"}.get(power, "Tweedie")
        scores[f"{name} deviance"] = mean_deviance(labels, predictions, power, weights)
        expected = np.average(predictions.astype(np.float64), weights=weights)
        scores[ACTUAL_OVER_EXPECTED] = float(np.average(labels, weights=weights) / expected)
    by_output = np.ascontiguousarray(np.atleast_2d(predictions.T))
    has_two_labels = np.ptp(labels if weights is None else labels[weights > 0]) > 0  # as an AUC needs
    for metric in (*params.metrics, default_metric(params.objective)):
        is_of_predictions = not (metric.takes_bounds or metric.takes_variance)
        if metric.name not in ALWAYS_SCORED and is_of_predictions and (has_two_labels or not metric.maximize):
            scores[metric.name] = _evaluate(metric, by_output, labels, weights)
    return scores


def _errors(residuals: Floats, weights: Floats | None) -> Scores:
    """The metrics read float32, so they are given residuals of at most 1 in size, and not the labels themselves."""
    _, exponent = math.frexp(abs(residuals).max())
    scaled = np.ldexp(residuals, -exponent)[None]
    zeros = np.zeros(len(residuals))
    return {
        name.upper(): math.ldexp(_evaluate(make_metric(name, LossSettings()), scaled, zeros, weights), exponent)
        for name in ("rmse", "mae")
    }


def _class_scores(labels: Floats, probabilities: NDArray[Any], weights: Floats | None) -> Scores:
    by_class = np.maximum(probabilities.T, _LEAST_PROBABILITY, dtype=np.float32, order="C")
    accuracy = float(np.average(by_class.argmax(axis=0) == labels, weights=weights))
    log_loss = _evaluate(make_metric("mlogloss", LossSettings()), by_class, labels, weights)
    return {"accuracy": accuracy, "log loss": log_loss}


def _evaluate(metric: Metric, predictions: NDArray[Any], labels: Floats, weights: Floats | None) -> float:
    """A built-in metric of (outputs, rows) predictions and (rows,) labels."""
    evaluation = EvaluationLabels(
        labels.astype(np.float32)[None], None if weights is None else weights.astype(np.float32)
    )
    return metric.bind(predictions.astype(np.float32, copy=False), evaluation)(Team(1))
