"""The approximate median significance of the Higgs boson challenge."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.learner.objectives.order import ascending_order
from hornbeam.runtime.parallel.team import Team

_EXTRA_BACKGROUND = 10.0


class MedianSignificance(Metric):
    """``ams@r`` selects the share ``r`` of the rows that score highest, and ``ams@0`` the best selection."""

    maximize = True
    takes_argument = True

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        if argument is None or not 0 <= argument <= 1:
            raise ValueError(f"the metric {name!r} needs the share of rows to select, from 0 to 1, as in 'ams@0.15'")
        super().__init__(name, argument, settings)
        self._share = np.float32(argument)

    def bind(self, predictions: NDArray[np.float32], truth: EvaluationLabels) -> Scorer:
        truth.require_one_machine(self.name)
        if len(predictions) != 1:
            raise ValueError(f"{self.name} needs a model with one output, not {len(predictions)}")
        refuse_labels(self.name, truth.labels, (truth.labels != 0) & (truth.labels != 1), "that are 0 or 1")
        n_rows = predictions.size
        weights = 1 if truth.weights is None else truth.weights
        masses = np.array([truth.labels[0] * weights, (1 - truth.labels[0]) * weights], np.float64)
        n_selected = int(self._share * np.float32(n_rows)) or n_rows

        def score(threads: Team) -> float:
            order = ascending_order(-predictions[0])
            if n_selected < n_rows:
                return float(_significance(*masses[:, order[:n_selected]].sum(axis=1)))
            cuts = np.flatnonzero(np.diff(predictions[0, order]))
            return float(_significance(*masses[:, order].cumsum(axis=1)[:, cuts]).max(initial=0))

        return score


def _significance(signal: NDArray[np.float64], background: NDArray[np.float64]) -> NDArray[np.float64]:
    background = background + _EXTRA_BACKGROUND
    return np.asarray(np.sqrt(2 * np.maximum((signal + background) * np.log1p(signal / background) - signal, 0)))
