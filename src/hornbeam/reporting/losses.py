"""The loss of each row, in the measure that suits a model."""

from dataclasses import dataclass

import numpy as np

from hornbeam.automl.exposure import variance_power
from hornbeam.automl.model import TableModel
from hornbeam.automl.scores import deviances
from hornbeam.learner.boosting.stored import objective_of
from hornbeam.reporting.outcomes import Outcomes
from hornbeam.reporting.profile import Floats

_LEAST = 1e-15  # so that one row cannot make a loss infinite


@dataclass(frozen=True)
class Loss:
    name: str
    power: float | None = None
    """For a deviance, the power of the mean to which the variance is proportional."""

    def of_rows(self, labels: Floats, predictions: Floats) -> Floats:
        if predictions.ndim == 2:
            return -np.log(np.maximum(predictions[np.arange(len(labels)), labels.astype(np.intp)], _LEAST))
        if self.power is not None:
            return deviances(labels, np.maximum(predictions, _LEAST), self.power)
        return np.abs(labels - predictions) if self == ABSOLUTE_ERROR else (labels - predictions) ** 2

    def mean(self, outcomes: Outcomes) -> float:
        return float(np.average(self.of_rows(outcomes.labels, outcomes.predictions), weights=outcomes.weights))


ABSOLUTE_ERROR = Loss("absolute error")


def loss_for(model: TableModel, labels: Floats) -> Loss:
    """The model's own deviance, if it has one and the labels lie in its range."""
    if model.target.classes:
        return Loss("log loss")
    objective = objective_of(model.booster._model)
    power = variance_power(objective)
    if power is not None and (labels.min() > 0 or (labels.min() == 0 and power < 2)):
        return Loss({1.0: "Poisson deviance", 2.0: "gamma deviance"}.get(power, "Tweedie deviance"), power)
    return ABSOLUTE_ERROR if objective.default_metric == "mae" else Loss("squared error")
