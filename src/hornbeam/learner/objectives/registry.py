"""The objectives by name.

Code elsewhere asks an objective for its ``task`` and ``link``, and never reads them off its name.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.aft import AcceleratedFailureTime
from hornbeam.learner.objectives.base import LearningTask, Objective
from hornbeam.learner.objectives.cox import Cox
from hornbeam.learner.objectives.expectile import ExpectileError
from hornbeam.learner.objectives.hinge import Hinge
from hornbeam.learner.objectives.log1p import SquaredLog1pError
from hornbeam.learner.objectives.log_link import Gamma, Poisson, Tweedie
from hornbeam.learner.objectives.logistic import BinaryLogistic, LogisticRegression, LogitRaw
from hornbeam.learner.objectives.normal import Normal
from hornbeam.learner.objectives.ranking import MapRanking, NdcgRanking, PairwiseRanking
from hornbeam.learner.objectives.regression import SquaredError, SquaredLogError
from hornbeam.learner.objectives.robust import AbsoluteError, PseudoHuberError, QuantileError
from hornbeam.learner.objectives.softmax import Softmax, SoftProbability

OBJECTIVES: dict[str, type[Objective]] = {
    kind.name: kind
    for kind in (
        *(SquaredError, SquaredLogError, AbsoluteError, PseudoHuberError, QuantileError, ExpectileError),
        *(SquaredLog1pError, Normal, Poisson, Gamma, Tweedie, Cox, AcceleratedFailureTime),
        *(LogisticRegression, BinaryLogistic, LogitRaw, Hinge, SoftProbability, Softmax),
        *(NdcgRanking, PairwiseRanking, MapRanking),
    )
} | {"reg:linear": SquaredError}


def task_of(name: object) -> LearningTask | None:
    """The task of the objective that a user has named, or None if there is no such objective."""
    objective = OBJECTIVES.get(str(name))
    return objective.task if objective else None


def as_probabilities(name: str, predictions: NDArray[Any]) -> NDArray[Any]:
    """A classifier's probabilities, whichever objective trained it. The class numbers of multi:softmax do not suit."""
    objective = OBJECTIVES[name]
    if objective.predicts_probabilities():
        return predictions
    if objective.predicts_scores():
        return np.asarray(np.exp(-np.logaddexp(0, -predictions)))  # the logistic function, without overflow
    return predictions.clip(0, 1)
