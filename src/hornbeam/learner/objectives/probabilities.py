"""A classifier's probabilities, whichever objective it was trained by."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def predicts_scores(objective: str) -> bool:
    """Whether an objective's predictions have no bounds, and favour the second class when above zero."""
    return objective == "binary:logitraw" or objective.startswith("rank:")


def as_probabilities(objective: str, predictions: NDArray[Any]) -> NDArray[Any]:
    """A probability for each prediction. Those of ``multi:softmax`` are classes, and do not suit."""
    if objective in ("binary:logistic", "multi:softprob"):
        return predictions
    if predicts_scores(objective):
        return np.asarray(np.exp(-np.logaddexp(0, -predictions)))  # the logistic function, without overflow
    return predictions.clip(0, 1)
