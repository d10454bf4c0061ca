"""What every objective offers.

Margins, gradients and hessians are float32 arrays of shape (outputs, rows). Labels are
(columns, rows): one column for each output, a single one that holds classes, or two bounds.

An objective that needs only a row's own margins and label names a ``gradient_kernel``, which runs on any
device. One that needs more, such as a statistic of all rows, a sort or groups, sets ``row_by_row`` to
False and returns its own kind of ``LossGradients`` from ``bind``. That always runs on the CPU.
If Newton steps do not suit the loss, those have a ``line_search``, by which each new tree's leaves are refitted.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.line_search import LineSearch
from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.parallel.row_blocks import RowBlocks, block_of
from hornbeam.runtime.parallel.team import Team, team

Floats = NDArray[np.floating[Any]]
LEAST_HESSIAN = np.float32(1e-16)
UNWEIGHTED_BLOCK = {"reg_loss_param": {"scale_pos_weight": "1"}}
UNSET_PAIR_COUNT = 2**32 - 1  # as XGBoost's files write it


class LearningTask(Enum):
    """The kind of problem that an objective solves."""

    REGRESSION = auto()
    BINARY = auto()
    MULTICLASS = auto()
    RANKING = auto()
    SURVIVAL = auto()

    @property
    def is_classification(self) -> bool:
        return self in (LearningTask.BINARY, LearningTask.MULTICLASS)


class LinkFunction(Enum):
    """The scale of the margins, and so of leaf values and SHAP values."""

    IDENTITY = auto()
    """That of the labels, or a score that has no unit. Several quantiles or expectiles are also kept from crossing."""

    LOG = auto()
    """The logarithm of the prediction, plus the objective's ``log_shift`` if it has one."""

    LOGIT = auto()
    """The log odds."""

    MULTINOMIAL_LOGIT = auto()
    """A score for each class, whose softmax is its probability."""


@dataclass(frozen=True)
class LossSettings:
    """Validated parameters that objectives and metrics share, under XGBoost's names and with its defaults."""

    huber_slope: float = 1.0
    tweedie_variance_power: float = 1.5
    quantile_alpha: Sequence[float] = ()
    expectile_alpha: Sequence[float] = ()
    aft_loss_distribution: str = "normal"
    aft_loss_distribution_scale: float = 1.0
    ndcg_exp_gain: bool = True


@dataclass(frozen=True)
class ObjectiveSettings(LossSettings):
    """Those, and the objectives' own."""

    num_class: int = 0
    scale_pos_weight: float = 1.0
    lambdarank_pair_method: str = "topk"
    lambdarank_num_pair_per_sample: int = UNSET_PAIR_COUNT
    lambdarank_normalization: bool = True
    lambdarank_score_normalization: bool = True
    lambdarank_unbiased: bool = False
    lambdarank_bias_norm: float = 1.0


@dataclass(frozen=True, eq=False)
class TrainingLabels:
    """What an objective is fitted to. Rows are in the caller's order."""

    labels: Floats
    weights: Floats | None = None
    """One for each row, also where they were given by group."""

    group_starts: NDArray[np.int64] | None = None
    """Where each group starts, and then the number of rows. Rows count in ``group_order``, if there is one."""

    group_order: NDArray[np.intp] | None = None
    saved: Mapping[str, Any] = field(default_factory=dict)
    """The objective's entry in the model, with whatever ``LossGradients.learned`` has put there."""

    offset: NDArray[np.float64] | None = None
    """(outputs,): what has been taken off the labels. The margins have lost the margin that stands for it."""

    min_child_weight: float = 1.0
    """The sum of hessians that a leaf needs."""


class LossGradients(RowBlocks):
    """``compute`` fills ``gradients`` and ``hessians`` from the margins as they then are."""

    line_search: LineSearch | None = None
    """Set if the gradients choose only a tree's splits. ``compute`` then prepares it to find the leaves' values."""

    margins = Array(np.float32, 2)
    labels = Array(np.float32, 2)
    gradients = Array(np.float32, 2)
    hessians = Array(np.float32, 2)
    options = Array(np.float32)  # for each output, the objective's option
    scales = Array(np.float32)  # for each output, a size that the objective takes from the data

    def __init__(self, objective: "Objective", margins: Floats, labels: Floats, weights: Floats | None) -> None:
        super().__init__(objective.gradient_kernel, margins.shape[1], weights)
        self.margins = margins
        self.labels = labels
        self.options = np.full(len(margins), objective.option, np.float32)
        self.scales = np.ones(len(margins), np.float32)
        self.gradients = np.empty_like(margins)
        self.hessians = np.empty_like(margins)

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        """A round may be computed more than once, and must then give the same."""
        self.run(threads)

    def learned(self) -> dict[str, Any]:
        """Entries for the model's objective, asked for once after each round. Their keys are in ``saves``."""
        return {}

    def share_margins(self) -> None:
        """Bring the margins that were given up to date, if ``margins`` is a copy on another device."""


class InverseLink(RowBlocks):
    """``run`` fills ``outputs`` with the probabilities or means that the margins stand for."""

    margins = Array(np.float32, 2)
    outputs = Array(np.float32, 2)

    def __init__(self, work: Task, margins: Floats) -> None:
        super().__init__(work, margins.shape[1])
        self.margins = margins
        self.outputs = np.empty_like(margins)


class Objective:
    """A loss. The defaults here suit a regression whose margin is its prediction."""

    name: ClassVar[str]
    task: ClassVar[LearningTask] = LearningTask.REGRESSION
    link: ClassVar[LinkFunction] = LinkFunction.IDENTITY
    default_metric: str
    gradient_kernel: Task
    inverse_link_kernel: Task | None = None

    log_shift: float | None = None
    """Set if the loss is taken on log(label + log_shift)."""

    row_by_row: ClassVar[bool] = True
    """Whether ``gradient_kernel`` alone gives the gradients."""

    takes_bounds: ClassVar[bool] = False
    """Its labels are made from a matrix's lower and upper bounds."""

    predicts_margins: ClassVar[bool] = False
    """Predictions skip the link, which then serves only the metrics that need probabilities."""

    predicts_classes: ClassVar[bool] = False
    """A prediction is the number of the likeliest class."""

    block: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The settings that a model file lists with the objective, by section."""

    fixed_block: ClassVar[dict[str, dict[str, str]]] = {}
    """Sections without which older versions of XGBoost cannot load the model. They have no effect here."""

    saves: ClassVar[tuple[str, ...]] = ()
    """The keys of that entry that training fills in."""

    works_across_workers: ClassVar[bool] = True
    reducer: Reducer = ALONE
    """Every statistic of the labels goes through it, as a worker has only some of the rows, or none."""

    def __init__(self, settings: ObjectiveSettings) -> None:
        self.settings = settings

    @classmethod
    def predicts_probabilities(cls) -> bool:
        """Whether the predictions are the probabilities of classes."""
        return cls.task.is_classification and not (cls.predicts_margins or cls.predicts_classes)

    @classmethod
    def predicts_scores(cls) -> bool:
        """Whether the predictions have no bounds, and favour the second of two classes when above zero."""
        return cls.predicts_margins or cls.task is LearningTask.RANKING

    def across(self, reducer: Reducer) -> Self:
        """The same loss, of the rows of all workers."""
        twin = copy.copy(self)
        twin.reducer = reducer
        return twin

    def bind(self, margins: Floats, targets: TrainingLabels) -> LossGradients:
        """Get ready to differentiate, on the CPU, an array of margins that changes in place."""
        gradients = LossGradients(self, margins, targets.labels, targets.weights)
        self.fit_constants(gradients, targets)
        return gradients

    def fit_constants(self, gradients: LossGradients, targets: TrainingLabels) -> None:
        """Set those ``options`` and ``scales`` that follow from the labels, once before training."""

    @property
    def option(self) -> float | Sequence[float]:
        """The setting that the gradient depends on, if there is one. Each output may have its own."""
        return 0.0

    @property
    def n_classes(self) -> int:
        """The number of outputs if they are exclusive classes, and otherwise 0."""
        return 0

    @property
    def n_outputs(self) -> int:
        """The number of outputs if the objective decides it, and 0 if each column of labels has one."""
        return self.n_classes

    def file_block(self) -> dict[str, dict[str, str]]:
        """The objective's entry in a model file, without its name."""
        return self.fixed_block | {
            section: {name: _text(getattr(self.settings, name)) for name in names}
            for section, names in self.block.items()
        }

    def check_labels(self, labels: Floats) -> None:
        """Refuse finite labels that the loss is not defined for."""

    def check_learnable(self, labels: Floats) -> None:
        """Refuse labels that a new model can learn nothing from."""

    def offset(self, labels: Floats) -> NDArray[np.float64] | None:
        """What to take off the margins so that float32 keeps their spread, if that is needed."""
        return None

    def label_offset(self, offset: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
        """What is taken off the labels and the predictions, when ``offset`` is taken off the margins."""
        return offset

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        """The best constant for each output, on the scale on which XGBoost stores it."""
        return weighted_mean(labels, weights, self.reducer)

    def to_margin(self, base_score: Floats) -> Floats:
        """The margin that a base score stands for."""
        return base_score

    def bind_inverse_link(
        self, work: Task, margins: Floats, label_offset: NDArray[np.float64] | None = None
    ) -> InverseLink:
        """Get ready to run ``inverse_link_kernel`` on an array of margins that changes in place."""
        return InverseLink(work, margins)

    def inverse_link_in_float64(self, margins: Floats) -> Floats:
        """The link of margins that include a model's offset."""
        raise ValueError(f"the model has an offset, which {self.name} cannot have")

    def predict(self, margins: Floats, nthread: int | None) -> Floats:
        """(outputs, rows) predictions."""
        if self.inverse_link_kernel is None or self.predicts_margins:
            return margins
        if margins.dtype == np.float64:
            return self.inverse_link_in_float64(margins)
        link = self.bind_inverse_link(self.inverse_link_kernel, margins)
        with team(nthread) as threads:
            link.run(threads)
        return link.outputs

    def refuse_one_class(self, labels: Floats) -> None:
        """Raise an error if all rows have the same label."""
        lowest, highest = self.extremes(labels)
        if (lowest == highest).all():
            raise ValueError(
                f"{self.name} needs more than one class, but all {self.count_rows(labels)} rows, "
                f"from row 0 on, have the label {lowest[0]:g}"
            )

    def extremes(self, labels: Floats) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The lowest and the highest entry of each line."""
        own = np.array([-labels.min(axis=1, initial=np.inf), labels.max(axis=1, initial=-np.inf)], np.float64)
        self.reducer.reduce(own, np.maximum)
        return -own[0], own[1]

    def count_rows(self, labels: Floats) -> int:
        return self.reducer.place(labels.shape[1])[1]


def _text(setting: str | float | Sequence[float]) -> str:
    if isinstance(setting, str):
        return setting
    return (
        f"[{','.join(repr(float(entry)) for entry in setting)}]" if isinstance(setting, Sequence) else f"{setting:.9g}"
    )


def weighted_mean(values: NDArray[Any], weights: Floats | None, reducer: Reducer = ALONE) -> NDArray[np.float64]:
    """The mean of each line, in float64. It avoids BLAS, whose sums depend on its threads."""
    terms = values if weights is None else np.multiply(values, weights, dtype=np.float64)
    mass = values.shape[1] if weights is None else weights.sum(-1, np.float64)
    return np.asarray(reducer.total(terms.sum(axis=1, dtype=np.float64)) / reducer.total(mass))


Pair = tuple[np.float32, np.float32]


def elementwise_gradients(derivatives: Callable[[np.float32, np.float32, np.float32, np.float32], Pair]) -> Task:
    """The task for a helper ``(margin, label, option, scale) -> (gradient, hessian)``. It applies the weights."""

    def differentiate(state: LossGradients, item: int, worker: int) -> None:
        start, count, weights = block_of(state, item)
        for output in range(len(state.margins)):
            option = state.options[output]
            scale = state.scales[output]
            margins = state.margins[output, start:]
            labels = state.labels[output, start:]
            gradients = state.gradients[output, start:]
            hessians = state.hessians[output, start:]
            for row in range(count):
                i = unsigned(row)
                gradient, hessian = derivatives(margins[i], labels[i], option, scale)
                gradients[i], hessians[i] = gradient * weights[i], hessian * weights[i]

    return Task(differentiate, derivatives.__name__)


def elementwise_inverse_link(function: Callable[[np.float32], np.float32]) -> Task:
    """The task for a helper ``margin -> output``."""

    def transform(state: InverseLink, item: int, worker: int) -> None:
        start, count, _ = block_of(state, item)
        for output in range(len(state.margins)):
            margins = state.margins[output, start:]
            outputs = state.outputs[output, start:]
            for row in range(count):
                outputs[unsigned(row)] = function(margins[unsigned(row)])

    return Task(transform, function.__name__)
