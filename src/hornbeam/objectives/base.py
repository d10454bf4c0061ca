"""What every objective offers.

Margins, gradients and hessians are float32 arrays of shape (outputs, rows). Labels are
(columns, rows): one column for each output, a single one that all outputs share, or two bounds.

An objective that needs only a row's own margins and label names a ``gradient_task``, which runs on any
device. One that needs more, such as a statistic of all rows, a sort or groups, sets ``row_by_row`` to
False and returns its own kind of ``Gradients`` from ``bind``. That always runs on the CPU.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit import Task
from hornbeam.runtime.rows import Rows
from hornbeam.runtime.struct import Array, Float
from hornbeam.runtime.team import Team, team

Floats = NDArray[np.floating[Any]]
LEAST_HESSIAN = np.float32(1e-16)


@dataclass(frozen=True)
class ObjectiveSettings:
    """Validated parameters of the objectives, under XGBoost's names and with its defaults."""

    num_class: int = 0
    scale_pos_weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Targets:
    """What an objective is fitted to. Rows are in the caller's order."""

    labels: Floats
    weights: Floats | None = None
    """One for each row, also where they were given by group."""

    group_starts: NDArray[np.int64] | None = None
    """Where each group starts, and then the number of rows. Rows count in ``group_order``, if there is one."""

    group_order: NDArray[np.intp] | None = None
    saved: Mapping[str, Any] = field(default_factory=dict)
    """The objective's entry in the model, with whatever ``Gradients.learned`` has put there."""


class Gradients(Rows):
    """``compute`` fills ``gradients`` and ``hessians`` from the margins as they then are."""

    margins = Array(np.float32, 2)
    labels = Array(np.float32, 2)
    gradients = Array(np.float32, 2)
    hessians = Array(np.float32, 2)
    option = Float()

    def __init__(self, objective: "Objective", margins: Floats, labels: Floats, weights: Floats | None) -> None:
        super().__init__(objective.gradient_task, margins.shape[1], weights)
        self.margins, self.labels, self.option = margins, labels, objective.option
        self.gradients, self.hessians = np.empty_like(margins), np.empty_like(margins)

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        """A round may be computed more than once, and must then give the same."""
        self.run(threads)

    def learned(self) -> dict[str, Any]:
        """Entries for the model's objective, asked for once after each round. Their keys are in ``saves``."""
        return {}

    def share_margins(self) -> None:
        """Bring the margins that were given up to date, if ``margins`` is a copy on another device."""


class Link(Rows):
    """``run`` fills ``outputs`` with the probabilities or means that the margins stand for."""

    margins = Array(np.float32, 2)
    outputs = Array(np.float32, 2)

    def __init__(self, work: Task, margins: Floats) -> None:
        super().__init__(work, margins.shape[1])
        self.margins, self.outputs = margins, np.empty_like(margins)


class Objective:
    """A loss. The defaults here suit a regression whose margin is its prediction."""

    name: ClassVar[str]
    default_metric: ClassVar[str]
    gradient_task: ClassVar[Task]
    link_task: ClassVar[Task | None] = None

    row_by_row: ClassVar[bool] = True
    """Whether ``gradient_task`` alone gives the gradients."""

    predicts_margins: ClassVar[bool] = False
    """Predictions skip the link, which then serves only the metrics that need probabilities."""

    block: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The settings that a model file lists with the objective, by section."""

    saves: ClassVar[tuple[str, ...]] = ()
    """The keys of that entry that training fills in."""

    def __init__(self, settings: ObjectiveSettings) -> None:
        self.settings = settings

    def bind(self, margins: Floats, targets: Targets) -> Gradients:
        """Get ready to differentiate, on the CPU, an array of margins that changes in place."""
        return Gradients(self, margins, targets.labels, targets.weights)

    @property
    def option(self) -> float:
        """The setting that the gradient depends on, if there is one."""
        return 0.0

    @property
    def n_classes(self) -> int:
        """The number of outputs if they are exclusive classes, and otherwise 0."""
        return 0

    def file_block(self) -> dict[str, dict[str, str]]:
        """The objective's entry in a model file, without its name."""
        return {
            section: {name: f"{getattr(self.settings, name):.9g}" for name in names}
            for section, names in self.block.items()
        }

    def check_labels(self, labels: Floats) -> None:
        """Refuse finite labels that the loss is not defined for."""

    def check_learnable(self, labels: Floats) -> None:
        """Refuse labels that a new model can learn nothing from."""

    def offset(self, labels: Floats) -> NDArray[np.float64] | None:
        """What to take off the labels so that float32 keeps their spread, if that is needed."""
        return None

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        """The best constant for each output, on the scale on which XGBoost stores it."""
        return weighted_mean(labels, weights)

    def to_margin(self, base_score: Floats) -> Floats:
        """The margin that a base score stands for."""
        return base_score

    def predict(self, margins: Floats, nthread: int | None) -> Floats:
        """(outputs, rows) predictions."""
        if self.link_task is None or self.predicts_margins:
            return margins
        link = Link(self.link_task, margins)
        with team(nthread) as threads:
            link.run(threads)
        return link.outputs

    def refuse_one_class(self, labels: Floats) -> None:
        """Raise an error if all rows have the same label."""
        if (labels == labels[:, :1]).all():
            raise ValueError(
                f"{self.name} needs more than one class, but all {labels.shape[1]} rows, "
                f"from row 0 on, have the label {labels[0, 0]:g}"
            )


def weighted_mean(values: Floats, weights: Floats | None) -> NDArray[np.float64]:
    """The mean of each line, in float64. It avoids BLAS, whose sums depend on its threads."""
    if weights is None:
        return np.asarray(values.mean(axis=1, dtype=np.float64))
    return np.asarray(np.multiply(values, weights, dtype=np.float64).sum(axis=1) / weights.sum(-1, np.float64))
