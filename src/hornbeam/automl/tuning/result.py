"""What a search tried, what it chose, and how good that is."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.dataset import Dataset
from hornbeam.automl.fitting.new_rows import NewRowScores
from hornbeam.automl.model import TableModel


@dataclass(frozen=True)
class Trial:
    """One setting, cross-validated. Scores are means over the folds."""

    parameters: dict[str, Any]
    """The values of the parameters that the search may change."""

    rounds: int
    """The best round, counted from 1."""

    score: float
    spread: float
    """The standard deviation of the folds' scores."""

    seconds: float
    train_curve: list[float] = field(repr=False)
    test_curve: list[float] = field(repr=False)
    """The score after each round, which may go on past the best."""

    pruned: bool = False
    """It was given up early, as unpromising or for lack of time."""

    median_gain: float = 0.0
    """Of the first fold's splits: the scale on which ``gamma`` matters."""


@dataclass(frozen=True)
class Step:
    name: str
    varied: tuple[str, ...]
    """The parameters in which the trials differ."""

    trials: list[Trial]
    best: Trial
    """The best so far, which may come from an earlier step."""


@dataclass(frozen=True)
class Tuning:
    """What ``tune`` returns. The first step is the baseline."""

    model: TableModel
    """Trained on all rows with ``parameters``, for ``rounds``."""

    parameters: dict[str, Any]
    rounds: int
    metric: str
    maximize: bool
    steps: list[Step] = field(repr=False)
    dataset: Dataset = field(repr=False)
    held_out_rows: NDArray[np.intp] = field(repr=False)
    """The positions in ``dataset`` of the rows that the search never saw."""

    held_out_predictions: NDArray[Any] = field(repr=False)
    """Values on the target's own scale, or probabilities, from the best setting trained without those rows."""

    scores: dict[str, float]
    """On the held-out rows, as are the next two."""

    baseline_scores: dict[str, float]
    """Of the first step's setting."""

    constant_scores: dict[str, float]
    """Of a constant prediction."""

    new_row_scores: list[NewRowScores]
    """Of the best setting on the latest rows and on new ids, unless ``group`` or ``time`` chose the folds."""
