"""The base class of the objectives, and the records and kernels that they share.

Margins, gradients and hessians are float32 arrays of shape (outputs, rows). Labels are
(columns, rows): one column for each output, a single one that holds classes, or two bounds.

Adding an objective
-------------------
1. Subclass ``Objective``, and set ``name`` and ``default_metric``. Set ``task`` and ``link`` too, unless it is a
   regression whose margin is its prediction.
2. If a row's derivatives depend on that row alone, write them as one ``@helper`` and set
   ``gradient_kernel = elementwise_gradients(that helper)``, as ``hinge.py`` does. It then runs on threads and on a GPU.
   If they need more, such as a statistic of all rows, a sort or groups, set ``row_by_row = False`` and return a
   subclass of ``LossGradients`` from ``bind``, as ``cox.py`` does. That always runs on the CPU.
3. If predictions differ from margins, set ``inverse_link_kernel``, and override ``to_margin`` with the link itself.
   Override ``base_score`` unless the best constant is the mean, and ``check_labels`` if some labels are invalid.
4. List the class in ``registry.py``. A new parameter is a field of ``ObjectiveSettings``, an entry in
   ``params/table.py``, and a name in the class's ``saved_settings``.

If Newton steps do not suit the loss, its ``LossGradients`` has a ``line_search``, which sets each new tree's leaves.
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
Pair = tuple[np.float32, np.float32]
LEAST_HESSIAN = np.float32(1e-16)
UNWEIGHTED_SECTION = {"reg_loss_param": {"scale_pos_weight": "1"}}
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
    """log(prediction), or log(prediction + ``log_shift``) if the objective has that."""

    LOG1P = auto()
    """log(1 + prediction)."""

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
    """The shared parameters, and those that only objectives read."""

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
    """(columns, rows)."""

    weights: Floats | None = None
    """(rows,), also where they were given by group."""

    group_starts: NDArray[np.int64] | None = None
    """Where each group starts, and then the number of rows. Rows count in ``group_order``, if there is one."""

    group_order: NDArray[np.intp] | None = None
    """(rows,): the row numbers, group after group. None if the rows are in that order already."""

    saved: Mapping[str, Any] = field(default_factory=dict)
    """The objective's entry in the model, with whatever ``LossGradients.learned`` has put there."""

    offset: NDArray[np.float64] | None = None
    """(outputs,): already subtracted from the labels, as its link is from the margins. See ``Objective.offset``."""

    min_child_weight: float = 1.0
    """The sum of hessians that a leaf needs."""


class LossGradients(RowBlocks):
    """An objective bound to one set of rows. ``compute`` writes ``gradients`` and ``hessians`` from ``margins``."""

    line_search: LineSearch | None = None
    """Set if the gradients choose only a tree's splits. ``compute`` then prepares it to find the leaves' values."""

    units: Floats | None = None
    """(outputs,): set if the gradients are in different units, which a tree with vector leaves must not add up."""

    margins = Array(np.float32, 2)  # (outputs, rows), which the trainer updates in place
    labels = Array(np.float32, 2)  # (columns, rows)
    gradients = Array(np.float32, 2)  # (outputs, rows), times the rows' weights
    hessians = Array(np.float32, 2)  # (outputs, rows), times the rows' weights
    parameters = Array(np.float32)  # (outputs,): the objective's parameter, such as the Tweedie power
    scales = Array(np.float32)  # (outputs,): a factor on the loss, set by fit_constants to keep hessians near 1

    def __init__(self, objective: "Objective", margins: Floats, labels: Floats, weights: Floats | None) -> None:
        super().__init__(objective.gradient_kernel, margins.shape[1], weights)
        self.margins = margins
        self.labels = labels
        self.parameters = np.full(len(margins), objective.parameter, np.float32)
        self.scales = np.ones(len(margins), np.float32)
        self.gradients = np.empty_like(margins)
        self.hessians = np.empty_like(margins)

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        """Write ``gradients`` and ``hessians``. A second call with the same margins and round must give the same."""
        self.run(threads)

    def learned(self) -> dict[str, Any]:
        """Entries for the model's objective, asked for once after each round. Their keys are in ``learned_keys``."""
        return {}

    def share_margins(self) -> None:
        """If ``margins`` is a copy on a GPU, copy it back into the array that the constructor was given."""


class InverseLink(RowBlocks):
    """``run`` fills ``outputs`` with the probabilities or means that the margins stand for."""

    margins = Array(np.float32, 2)  # (outputs, rows)
    outputs = Array(np.float32, 2)  # (outputs, rows)

    def __init__(self, kernel: Task, margins: Floats) -> None:
        super().__init__(kernel, margins.shape[1])
        self.margins = margins
        self.outputs = np.empty_like(margins)


class Objective:
    """A loss. The defaults here suit a regression whose margin is its prediction."""

    name: ClassVar[str]
    task: ClassVar[LearningTask] = LearningTask.REGRESSION
    link: ClassVar[LinkFunction] = LinkFunction.IDENTITY
    default_metric: str
    gradient_kernel: Task
    """Writes the gradients and hessians of a block of rows in a ``LossGradients``."""

    inverse_link_kernel: Task | None = None
    """Writes the outputs of a block of rows in an ``InverseLink``. None if they would equal the margins."""

    log_shift: float | None = None
    """Set if the loss is taken on log(label + log_shift)."""

    row_by_row: ClassVar[bool] = True
    """Whether ``gradient_kernel`` alone gives the gradients."""

    takes_bounds: ClassVar[bool] = False
    """Its labels are made from a matrix's lower and upper bounds."""

    predicts_margins: ClassVar[bool] = False
    """Predictions skip the inverse link, which then serves only the metrics that need probabilities."""

    predicts_classes: ClassVar[bool] = False
    """A prediction is the number of the likeliest class."""

    predicts_variance: ClassVar[bool] = False
    """Its two outputs are a mean and the logarithm of a variance."""

    saved_settings: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The settings that a model file lists with the objective, by section."""

    constant_sections: ClassVar[dict[str, dict[str, str]]] = {}
    """Sections without which older versions of XGBoost cannot load the model. They have no effect here."""

    learned_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of the objective's entry in a model file that ``LossGradients.learned`` fills in."""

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
        """A copy whose statistics cover the rows of all workers."""
        copied = copy.copy(self)
        copied.reducer = reducer
        return copied

    def bind(self, margins: Floats, training: TrainingLabels) -> LossGradients:
        """Get ready to differentiate, on the CPU, an array of margins that changes in place."""
        gradients = LossGradients(self, margins, training.labels, training.weights)
        self.fit_constants(gradients, training)
        return gradients

    def fit_constants(self, gradients: LossGradients, training: TrainingLabels) -> None:
        """Set those ``parameters`` and ``scales`` that follow from the labels, once before training."""

    @property
    def parameter(self) -> float | Sequence[float]:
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
        return self.constant_sections | {
            section: {name: _text(getattr(self.settings, name)) for name in names}
            for section, names in self.saved_settings.items()
        }

    def check_labels(self, labels: Floats) -> None:
        """Refuse finite labels that the loss is not defined for."""

    def check_learnable(self, labels: Floats) -> None:
        """Refuse labels that a new model can learn nothing from."""

    def offset(self, labels: Floats) -> NDArray[np.float64] | None:
        """(outputs,): a constant to subtract from the margins during training, or None.

        Labels such as timestamps vary so little around a large value that float32 margins could not tell them apart.
        """
        return None

    def label_offset(self, offset: NDArray[np.float64] | None) -> NDArray[np.float64] | None:
        """What to subtract from labels and predictions, when ``offset`` is subtracted from the margins."""
        return offset

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        """The best constant for each output, on the scale on which XGBoost stores it."""
        return weighted_mean(labels, weights, self.reducer)

    def to_margin(self, base_score: Floats) -> Floats:
        """The link function, for (outputs,) base scores."""
        return base_score

    def bind_inverse_link(
        self, kernel: Task, margins: Floats, label_offset: NDArray[np.float64] | None = None
    ) -> InverseLink:
        """Get ready to run ``inverse_link_kernel`` on an array of margins that changes in place."""
        return InverseLink(kernel, margins)

    def inverse_link_in_float64(self, margins: Floats) -> Floats:
        """The predictions for (outputs, rows) float64 margins, which include a model's offset."""
        raise ValueError(f"the model has an offset, which {self.name} cannot have")

    def predict(self, margins: Floats, nthread: int | None) -> Floats:
        """The (outputs, rows) predictions for (outputs, rows) margins."""
        if self.inverse_link_kernel is None or self.predicts_margins:
            return margins
        if margins.dtype == np.float64:
            return self.inverse_link_in_float64(margins)
        inverse_link = self.bind_inverse_link(self.inverse_link_kernel, margins)
        with team(nthread) as threads:
            inverse_link.run(threads)
        return inverse_link.outputs

    def refuse_one_class(self, labels: Floats) -> None:
        """Raise an error if all rows have the same label."""
        lowest, highest = self.extremes(labels)
        if (lowest == highest).all():
            raise ValueError(
                f"{self.name} needs more than one class, but all {self.count_rows(labels)} rows, "
                f"from row 0 on, have the label {lowest[0]:g}"
            )

    def extremes(self, labels: Floats) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The lowest and the highest label of each column, over all workers."""
        bounds = np.array([-labels.min(axis=1, initial=np.inf), labels.max(axis=1, initial=-np.inf)], np.float64)
        self.reducer.reduce(bounds, np.maximum)
        return -bounds[0], bounds[1]

    def count_rows(self, labels: Floats) -> int:
        return self.reducer.place(labels.shape[1])[1]


def _text(setting: str | float | Sequence[float]) -> str:
    if isinstance(setting, str):
        return setting
    return (
        f"[{','.join(repr(float(entry)) for entry in setting)}]" if isinstance(setting, Sequence) else f"{setting:.9g}"
    )


def weighted_mean(values: NDArray[Any], weights: Floats | None, reducer: Reducer = ALONE) -> NDArray[np.float64]:
    """The (columns,) float64 means of (columns, rows) values. It avoids BLAS, whose sums depend on its threads."""
    terms = values if weights is None else np.multiply(values, weights, dtype=np.float64)
    total_weight = values.shape[1] if weights is None else weights.sum(-1, np.float64)
    return np.asarray(reducer.total(terms.sum(axis=1, dtype=np.float64)) / reducer.total(total_weight))


def elementwise_gradients(derivatives: Callable[[np.float32, np.float32, np.float32, np.float32], Pair]) -> Task:
    """A ``gradient_kernel`` from a helper ``(margin, label, parameter, scale) -> (gradient, hessian)``.

    The kernel multiplies both by the row's weight.
    """

    def differentiate(state: LossGradients, item: int, worker: int) -> None:
        start, count, weights = block_of(state, item)
        for output in range(len(state.margins)):
            parameter = state.parameters[output]
            scale = state.scales[output]
            margins = state.margins[output, start:]
            labels = state.labels[output, start:]
            gradients = state.gradients[output, start:]
            hessians = state.hessians[output, start:]
            for row in range(count):
                i = unsigned(row)
                gradient, hessian = derivatives(margins[i], labels[i], parameter, scale)
                gradients[i] = gradient * weights[i]
                hessians[i] = hessian * weights[i]

    return Task(differentiate, derivatives.__name__)


def elementwise_inverse_link(function: Callable[[np.float32], np.float32]) -> Task:
    """An ``inverse_link_kernel`` from a helper ``margin -> prediction``."""

    def transform(state: InverseLink, item: int, worker: int) -> None:
        start, count, _ = block_of(state, item)
        for output in range(len(state.margins)):
            margins = state.margins[output, start:]
            outputs = state.outputs[output, start:]
            for row in range(count):
                outputs[unsigned(row)] = function(margins[unsigned(row)])

    return Task(transform, function.__name__)
