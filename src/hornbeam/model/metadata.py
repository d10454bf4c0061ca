"""What a model records beside its trees and its columns. ``formats/metadata.py`` reads and writes it."""

from dataclasses import dataclass, field
from typing import Any

from hornbeam.data.schema import Notation
from hornbeam.model.classes import Classes


@dataclass(frozen=True)
class LabelLimit:
    """The least or the greatest training label."""

    label: float
    shares: list[float]
    """For each band of predictions, the share of its rows that have this label."""


@dataclass(frozen=True)
class ErrorBands:
    """Errors on held-out rows, which are divided into bands by their predictions."""

    edges: list[float]
    """The predictions at which one band ends and the next begins."""

    errors: list[list[float]]
    """For each band, evenly spaced quantiles of label minus prediction, ascending."""

    limits: list[LabelLimit]
    """The least label and the greatest. Models from Hornbeam 0.1.0 have neither."""

    log_shift: float | None = None
    """If set, the errors are differences of logarithms, taken after adding this to the label and the prediction."""


@dataclass(frozen=True)
class NewIdErrors:
    """The errors of rows whose value in a column of ids was not seen in training."""

    feature: int
    includes: list[int]
    """Other id features that were new in the same rows, so that these errors cover theirs too."""

    known: list[float]
    bands: ErrorBands


@dataclass(frozen=True)
class LaterTimeErrors:
    """The errors of rows from after the training period."""

    feature: int
    includes: list[int]
    """As in ``NewIdErrors``."""

    date_digits: int
    """The number of digits of a date that is written as a number, such as 20241231, or else 0."""

    last: float
    """The latest time in training."""

    horizons: dict[float, ErrorBands]
    """By how long after the training rows the held-out rows came, ascending."""


@dataclass(frozen=True)
class IntervalErrors:
    """What prediction intervals are computed from."""

    n_trees: int
    """The model's size when the errors were measured. They say nothing of a model that was cut or trained on."""

    usual: ErrorBands
    keys: list[NewIdErrors | LaterTimeErrors]


@dataclass
class Metadata:
    """The defaults describe a model from XGBoost.

    Fields are given new values, and their old values are never changed, so copies of a model may share those.
    """

    parameters: dict[str, Any] = field(default_factory=dict)
    """The training parameters, by their main names. A load drops them if another program has changed the trees."""

    log_shift: float | None = None
    """If the margins are log(prediction + shift), the shift."""

    needs_base_margin: bool = False
    """The model was trained with a base margin, so its predictions need one."""

    sparse_zeros_differ: bool = False
    """The trees may send a sparse matrix's absent zeros and its missing values different ways, as XGBoost cannot."""

    ceilings: dict[int, float] = field(default_factory=dict)
    """By feature, the threshold that splits missing values from all others. Only displays read them."""

    classes: Classes | None = None
    """A classifier's labels, whether an estimator or the command line trained it."""

    target_name: str | None = None
    """The column that was predicted, if the model was trained on a raw table."""

    target_notation: Notation | None = None
    """How that column's numbers were written."""

    exposure_feature: int | None = None
    """The column whose logarithm is added to every margin. No tree splits on it."""

    weight_name: str | None = None
    time_name: str | None = None
    """The columns that had these roles in training. Predictions do not depend on either role."""

    never_negative: bool = False
    """No label was negative, so a prediction or an interval's end below 0 is raised to 0. Margins are not."""

    raises_training_rows: bool = False
    """That changes the predictions of some of the training rows."""

    intervals: IntervalErrors | None = None

    estimator_settings: dict[str, int | float | str] = field(default_factory=dict)
    """In a file from an estimator, its arguments that are not a Booster's, such as ``early_stopping_rounds``."""

    unrecognized: dict[str, Any] = field(default_factory=dict)
    """A file's entries that this version does not know. They are written back as they were found."""
