"""``target_transform="log"``: a regression's loss on log(label + shift), with predictions on the labels' own scale.

The exponential of a mean logarithm estimates a median, which suits MAE but falls short of the mean. Where the metric
scores the mean, each round therefore aims at the logarithms plus a constant: the one that makes the predictions add
up to the labels. The correction ends up in the leaves, so every slice of the model, and XGBoost, has it too.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.objectives.base import (
    Floats,
    InverseLink,
    LossGradients,
    Objective,
    TrainingLabels,
    weighted_mean,
)
from hornbeam.learner.objectives.log_link import LARGEST_AMOUNT, LogOfAmount
from hornbeam.learner.objectives.regression import SquaredError
from hornbeam.learner.objectives.robust import AbsoluteError, QuantileError
from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

_METRICS_OF_THE_MEAN = (
    "rmse",
    *("poisson-deviance", "gamma-deviance", "tweedie-deviance"),
    *("poisson-nloglik", "gamma-nloglik", "tweedie-nloglik"),
)
_LEAST_RATIO = 2.0**-24  # of a label to the centre. Float32 rounds a smaller one to 0


class _ShiftedInverseLink(InverseLink):
    """Writes exp(margin) - shift."""

    def __init__(self, kernel: Task, margins: Floats, shift: float) -> None:
        super().__init__(kernel, margins)
        self._shift = np.float32(shift)

    def run(self, threads: Team) -> None:
        super().run(threads)
        np.subtract(self.outputs, self._shift, out=self.outputs)


class _MeanCorrectedGradients(LossGradients):
    """Squared error against the logarithms plus a correction, which is worked out again in each round."""

    def __init__(self, loss: Objective, margins: Floats, logs: Floats, training: TrainingLabels) -> None:
        super().__init__(loss, margins, logs.copy(), training.weights)
        self._logs = logs
        self._weights = training.weights
        self._reducer = loss.reducer
        self._precision = np.float32 if training.offset is None else np.float64
        self._gap_of_labels = self._gap(logs)

    def _gap(self, logs: Floats) -> NDArray[np.float64]:
        """How far the logarithm of the mean lies above the mean of the logarithms."""
        mean = weighted_mean(np.exp(logs, dtype=self._precision), self._weights, self._reducer)
        mean_log = weighted_mean(logs, self._weights, self._reducer)
        return np.asarray(np.log(mean) - mean_log)

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        correction = self._gap_of_labels - self._gap(self.margins)
        np.add(self._logs, correction.astype(np.float32)[:, None], out=self.labels)
        self.run(threads)


class LogTarget(LogOfAmount):
    """Margins are log(prediction + shift), and the base score is their exponential."""

    row_by_row = False
    log_shift: float

    def __init__(self, loss: Objective, shift: float, metric: str) -> None:
        """``metric`` is the one that early stopping would watch."""
        if not isinstance(loss, SquaredError | AbsoluteError | QuantileError) or loss.n_outputs > 1:
            raise ValueError(
                f"target_transform='log' does not suit this {loss.name}; it takes reg:squarederror, "
                "reg:absoluteerror, reg:pseudohubererror, or reg:quantileerror with one quantile_alpha"
            )
        super().__init__(loss.settings)
        self.name = loss.name  # type: ignore[misc]
        self.default_metric = loss.default_metric
        self.gradient_kernel = loss.gradient_kernel
        self._loss = loss
        self.log_shift = shift
        self._aims_at_mean = isinstance(loss, SquaredError) and metric.partition("@")[0] in _METRICS_OF_THE_MEAN

    def across(self, reducer: Reducer) -> Self:
        copied = super().across(reducer)
        copied._loss = self._loss.across(reducer)
        return copied

    @property
    def n_outputs(self) -> int:
        return self._loss.n_outputs

    def file_block(self) -> dict[str, dict[str, str]]:
        return self._loss.file_block()

    def _logs(self, labels: Floats) -> NDArray[np.float32]:
        return np.asarray(np.log(labels.astype(np.float32).astype(np.float64) + self.log_shift), np.float32)

    def _centred_logs(self, deviations: Floats, centres: NDArray[np.float64]) -> NDArray[np.float32]:
        """The logarithms less the model's offset, from the labels less their centres."""
        return np.log1p(np.maximum(deviations / (centres[:, None] + self.log_shift), _LEAST_RATIO - 1)).astype("f4")

    def check_labels(self, labels: Floats) -> None:
        name = f"target_transform='log' with target_shift={self.log_shift:g}"
        refuse_labels(name, labels, labels > LARGEST_AMOUNT, f"of at most {LARGEST_AMOUNT:g}")
        too_low = labels.astype(np.float32).astype(np.float64) + self.log_shift < 1 / LARGEST_AMOUNT
        refuse_labels(name, labels, too_low, f"above {0 - self.log_shift:g} (a larger target_shift allows lower ones)")

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        if self._aims_at_mean:
            return weighted_mean(labels, weights, self.reducer) + self.log_shift
        if (centres := self.label_offset(self.offset(labels))) is None:
            return np.exp(self._loss.base_score(self._logs(labels), weights))
        logs = self._centred_logs(labels - centres[:, None], centres)
        return np.asarray((centres + self.log_shift) * np.exp(self._loss.base_score(logs, weights), dtype=np.float64))

    def bind(self, margins: Floats, training: TrainingLabels) -> LossGradients:
        centres = training.offset
        logs = self._logs(training.labels) if centres is None else self._centred_logs(training.labels, centres)
        if self._aims_at_mean:
            return _MeanCorrectedGradients(self._loss, margins, logs, training)
        return self._loss.bind(margins, replace(training, labels=logs, offset=None))

    def bind_inverse_link(
        self, kernel: Task, margins: Floats, label_offset: NDArray[np.float64] | None = None
    ) -> InverseLink:
        if label_offset is None:
            return _ShiftedInverseLink(kernel, margins, self.log_shift)
        return super().bind_inverse_link(kernel, margins, label_offset)
