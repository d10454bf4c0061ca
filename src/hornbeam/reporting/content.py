"""What a report on a model is made from, whether that was just trained or is read from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from hornbeam.automl.model import TableModel
from hornbeam.automl.new_rows import NewRowScores
from hornbeam.data.table import Table
from hornbeam.reporting.outcomes import Outcomes
from hornbeam.reporting.profile import Floats
from hornbeam.reporting.table_summary import TableSummary


@dataclass(frozen=True)
class ScoredRows:
    """The rows on which a model is judged."""

    model: TableModel
    """The one that predicted them. After training, it is the model that was made without them."""

    features: Table
    outcomes: Outcomes
    constant: float
    """The mean label for one unit of exposure, which a regression is compared with."""

    weight: str | None = None
    exposure: str | None = None
    """The names of those columns."""

    times: pl.Series | None = None
    groups: pl.Series | None = None


@dataclass(frozen=True)
class ReportContent:
    model: TableModel
    features: Table
    sizes: Floats
    """For each row of ``features``, its weight times its exposure."""

    data: TableSummary
    origin: str
    """Which rows the scores and errors come from."""

    exposure: str | None = None
    scored: ScoredRows | None = None
    scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    metric: str = ""
    rounds: int | None = None
    """Where the curves chose to stop. A fitted model may be an average of several, each with its own."""

    new_row_scores: Sequence[NewRowScores] = ()
