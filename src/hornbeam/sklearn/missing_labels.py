"""Scores a regression of several targets, some of whose labels may be missing."""

from typing import Any

import numpy as np

from hornbeam.data.info import read_floats


def r2_of_known_labels(y: Any, predictions: Any, sample_weight: Any) -> float:
    """R², averaged over the targets. Each is scored on the rows that have its label, if there are two or more."""
    from sklearn.metrics import r2_score  # it imports scipy.stats, which would double the time of our import

    labels = read_floats("y", y)
    if labels.ndim == 1 or not np.isnan(labels).any():
        return float(r2_score(y, predictions, sample_weight=sample_weight))
    predictions = np.asarray(predictions)
    if predictions.shape != labels.shape:
        raise ValueError(f"y has the shape {labels.shape}, but the predictions have {predictions.shape}")
    weights = np.ones(len(labels)) if sample_weight is None else read_floats("sample_weight", sample_weight)
    is_scored = ~np.isnan(labels) & (weights > 0)[:, None]
    scores = [
        r2_score(labels[rows, target], predictions[rows, target], sample_weight=weights[rows])
        for target, rows in enumerate(is_scored.T)
        if rows.sum() > 1
    ]
    if not scores:
        raise ValueError("R² needs two labels of one target, but y has fewer that are not missing")
    return float(np.mean(scores))
