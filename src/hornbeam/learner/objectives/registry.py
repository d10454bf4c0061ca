"""The objectives by name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.aft import AcceleratedFailureTime
from hornbeam.learner.objectives.base import Objective
from hornbeam.learner.objectives.cox import Cox
from hornbeam.learner.objectives.expectile import ExpectileError
from hornbeam.learner.objectives.hinge import Hinge
from hornbeam.learner.objectives.log_link import Gamma, Poisson, Tweedie
from hornbeam.learner.objectives.logistic import BinaryLogistic, LogisticRegression, LogitRaw
from hornbeam.learner.objectives.ranking import MapRanking, NdcgRanking, PairwiseRanking
from hornbeam.learner.objectives.regression import SquaredError, SquaredLogError
from hornbeam.learner.objectives.robust import AbsoluteError, PseudoHuberError, QuantileError
from hornbeam.learner.objectives.softmax import Softmax, SoftProbability

OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind
    for kind in (
        *(SquaredError, SquaredLogError, AbsoluteError, PseudoHuberError, QuantileError, ExpectileError),
        *(Poisson, Gamma, Tweedie, Cox, AcceleratedFailureTime),
        *(LogisticRegression, BinaryLogistic, LogitRaw, Hinge, SoftProbability, Softmax),
        *(NdcgRanking, PairwiseRanking, MapRanking),
    )
} | {"reg:linear": SquaredError}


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
