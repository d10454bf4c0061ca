"""Prediction intervals, from the errors that models made on rows that they were not trained on.

Errors usually grow with the prediction, so predictions are divided into bands, each with its own
errors. Within a band this is conformal prediction: of n errors, the k-th has on average a share
k / (n + 1) of new ones below it.

That fails where many labels equal the least or the greatest, as zeros of claims do: an end that lands a
hair's breadth inside misses them all. Such a label is therefore the end itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.forest.model import Model
from hornbeam.params.readers import number

_EXTRA = "intervals"
_MOST_BANDS = 10
_FEWEST_ROWS = 400  # of a band
_MOST_ERRORS = 399  # kept for a band, at even steps of a 400th
_COVERAGE = number("between 0 and 1", lambda value: 0 < value < 1)


def store_errors(model: Model, labels: NDArray[Any], predictions: NDArray[Any]) -> None:
    """Keep what ``intervals`` needs in the model's extras."""
    edges = _band_edges(predictions.astype(np.float64))
    bands, errors = np.searchsorted(edges, predictions, "right"), labels.astype(np.float64) - predictions
    kept = [_thinned(errors[bands == band]) for band in range(len(edges) + 1)]
    limits = [_limit(labels, bands, extreme) for extreme in (np.min, np.max)]
    model.extras[_EXTRA] = {"trees": len(model.forest.trees), "edges": edges, "errors": kept, "limits": limits}


def _limit(labels: NDArray[Any], bands: NDArray[np.intp], extreme: Callable[..., Any]) -> dict[str, Any]:
    """The least or the greatest label, and the share of each band's other rows that have it too."""
    label = extreme(labels)
    shares = np.maximum(np.bincount(bands, labels == label) - 1, 0) / np.bincount(bands)
    outer = extreme([float(label), float(str(label))])  # a float32 may stand for the decimal beside it
    return {"label": float(outer), "shares": shares.round(4).tolist()}


def has_intervals(model: Model) -> bool:
    return _EXTRA in model.extras


def _band_edges(predictions: NDArray[np.float64]) -> list[float]:
    """About as many rows lie between each two. Where many predictions are equal, bands merge."""
    count = min(len(predictions) // _FEWEST_ROWS, _MOST_BANDS)
    edges: list[float] = []
    below = 0
    for edge in np.quantile(predictions, np.arange(1, count) / max(count, 1)).tolist():
        rank = int(np.count_nonzero(predictions < edge))
        if min(rank - below, len(predictions) - rank) >= _FEWEST_ROWS // 2:
            edges.append(edge)
            below = rank
    return edges


def _thinned(errors: NDArray[np.float64]) -> list[float]:
    count = min(len(errors), _MOST_ERRORS)
    chosen = np.quantile(errors, np.arange(1, count + 1) / (count + 1), method="weibull")
    return [float(f"{error:.6g}") for error in chosen]


def intervals(model: Model, features: Any, predictions: NDArray[Any], coverage: float) -> NDArray[np.float64]:
    """(rows, 2) lower and upper ends, which miss about as many rows on either side.

    ``features`` are the rows that were predicted, as ``inplace_predict`` took them, or their ``Table``.
    """
    tail, stored = (1 - _COVERAGE("coverage", coverage)) / 2, model.extras.get(_EXTRA)
    if stored is None:
        raise ValueError("only a regression from AutoRegressor, or `hornbeam train` without parameters, has intervals")
    if stored["trees"] != len(model.forest.trees):
        raise ValueError("the model has been cut or trained on since its intervals were measured; fit it again")
    ends = []
    for errors in stored["errors"]:
        rank = int(tail * (len(errors) + 1) + 1e-9)
        if not rank:
            most = np.floor(1000 - 2000 / (min(map(len, stored["errors"])) + 1)) / 1000
            raise ValueError(f"this model's errors support a coverage of at most {most:g}, not {coverage:g}")
        ends.append((errors[rank - 1], errors[-rank]))
    bands = np.searchsorted(stored["edges"], predictions, "right")
    found: NDArray[np.float64] = predictions[:, None] + np.array(ends)[bands]
    for side, limit in enumerate(stored.get("limits", ())):
        rows, inward = (np.array(limit["shares"]) > tail)[bands], (np.maximum, np.minimum)[side]
        found[rows] = inward(found[rows], limit["label"])
        found[rows, side] = limit["label"]
    return found
