"""The base class of the metrics.

Adding a metric
---------------
1. If it is a weighted mean over the rows, write one row's term as a ``@helper``, subclass ``ElementwiseMetric`` and set
   ``kernel = elementwise_sum(that helper)``, as ``regression.py`` does. Override ``check`` if some labels are invalid.
2. Otherwise subclass ``Metric``, and write ``bind``. Its totals must go through ``evaluation.reducer``, unless it calls
   ``evaluation.require_one_machine``.
3. Set ``maximize`` if higher is better, and ``takes_argument`` if its name may end in "@" and a number.
4. List the class in ``registry.py``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import unsupported
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.parallel.team import Team

Scorer = Callable[[Team], float]
"""Computes a metric of the predictions that it was bound to, which change in place between calls."""


@dataclass(frozen=True, eq=False)
class EvaluationLabels:
    """What predictions are scored against."""

    labels: NDArray[np.float32]
    """(columns, rows): a column for each output, or a single one that holds classes."""

    weights: NDArray[np.float32] | None = None
    """(rows,)."""

    offset: NDArray[np.float64] | None = None
    """(outputs,): a constant already subtracted from both the labels and the predictions."""

    group_starts: NDArray[np.int64] | None = None
    group_order: NDArray[np.intp] | None = None
    """Both as in ``TrainingLabels``."""

    reducer: Reducer = ALONE
    """A score is that of the rows of all workers."""

    def original_labels(self) -> NDArray[np.floating[Any]]:
        """The labels as the user gave them."""
        return self.labels if self.offset is None else self.labels + self.offset[:, None]

    def require_one_machine(self, metric: str) -> None:
        if self.reducer.size > 1:
            raise unsupported(f"{metric} across workers, as it needs all rows in order; choose another eval_metric")


class Metric:
    """A score, under a name such as "error@0.7". ``argument`` is the number after the "@"."""

    maximize: ClassVar[bool] = False
    takes_argument: ClassVar[bool] = False
    takes_bounds: ClassVar[bool] = False
    """Its labels are the logarithms of lower and upper bounds, as those of survival:aft are."""

    takes_variance: ClassVar[bool] = False
    """It scores both outputs of reg:normal. The other metrics score the mean."""

    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        self.name = name
        self.argument = argument
        self.settings = settings

    @property
    def needs_probabilities(self) -> bool:
        """Whether the inverse link is applied even under an objective that predicts margins."""
        return False

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        """Check the labels, and return a function that scores the (outputs, rows) array as it then is."""
        raise NotImplementedError
