"""Training without settings.

Each member of a small portfolio is cross-validated until more rounds stop helping, and the out-of-fold predictions
decide its share. The result is the calibrated average of the folds' models, as one forest.
"""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.booster import Booster
from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import matrix_of
from hornbeam.api.training import train
from hornbeam.automl.blending import Blend, blend, folds_within
from hornbeam.automl.exposure import training_targets, variance_power
from hornbeam.automl.intervals import store_errors
from hornbeam.automl.members import MemberTrainer, TrainedMember
from hornbeam.automl.new_rows import NEW_ROWS_STAGE, KeyTest, TestedSplit, validate_keys
from hornbeam.automl.portfolio import EFFORTS, PARTS
from hornbeam.automl.recent_changes import shows_change, split_within
from hornbeam.automl.refitting import refit
from hornbeam.automl.roles import Roles
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.splitting.key_columns import find_key_columns
from hornbeam.data.splitting.splitter import Rows, Split, Splitter
from hornbeam.learner.objectives.base import LearningTask, LinkFunction
from hornbeam.learner.params.parse import build_params, read_params
from hornbeam.learner.params.readers import choice, number
from hornbeam.model.averaging import average, pool_features
from hornbeam.model.model import Model

LEFT_TO_THE_USER = frozenset({
    "objective", "num_class", "eval_metric", "target_transform", "target_shift", "seed", "nthread", "device",
    "tweedie_variance_power", "monotone_constraints", "interaction_constraints",
})  # fmt: skip
"""The parameters that say what to learn and where, but not how."""

_LARGE = 100_000  # with more rows than this, the models that test new rows are trained on only some of them
_THINNING = 4  # namely on one in this many
_SHARE_BEFORE_KEYS = 0.55  # of a time limit, where those models are still to come
_SHARE_BEFORE_REFITTING = 0.6  # likewise, where the members are to be trained again
_MOST_PERIODS = 5  # that are validated; earlier ones would be predicted from less than half of the rows

Curves = dict[str, list[float]]
"""A score after each round, under names such as "validation, shallow"."""


@dataclass(frozen=True)
class Budget:
    """How much work the recipe may do."""

    effort: str = "default"
    time_limit: float | None = None
    """In seconds."""

    def __post_init__(self) -> None:
        choice(*EFFORTS)("effort", self.effort)
        if self.time_limit is not None:
            number("above 0", lambda value: value > 0)("time_limit", self.time_limit)

    @property
    def reads_prose(self) -> bool:
        return EFFORTS[self.effort].derives

    def part(self, share: float) -> "Budget":
        """The same effort, with a share of the time."""
        return Budget(self.effort, self.time_limit and self.time_limit * share)

    def left_since(self, began: float) -> "Budget":
        """What remains of the time, counted from a reading of ``time.monotonic``. It is never quite nothing."""
        return Budget(self.effort, self.time_limit and max(self.time_limit - (time.monotonic() - began), 1e-9))


@dataclass(frozen=True)
class TrainedModel:
    booster: Booster
    curves: Curves
    key_tests: Sequence[KeyTest] = ()


def train_by_recipe(
    parameters: Mapping[str, Any],
    matrix: DMatrix,
    budget: Budget,
    stage: str | None = None,
    test_keys: bool | None = None,
    curves: bool = False,
    roles: Roles | None = None,
) -> TrainedModel:
    """``parameters`` are among ``LEFT_TO_THE_USER``. A ``stage`` labels the progress bars.

    ``test_keys`` is whether to test on new ids and later rows. By default a regression does, for its intervals.
    Learning ``curves`` take extra time, and are empty unless they are asked for.

    The weights are the matrix's own, and all other ``roles`` are for its rows. With an exposure, the matrix has the
    totals, and the result predicts rates until it is given to ``remember_roles``.
    """
    began = time.monotonic()
    values = _with_loss(read_params(parameters))
    params = build_params(values)
    is_classes = params.objective.task.is_classification
    matrix, roles = _without_idle_rows(matrix, roles or Roles())
    labels = np.asarray(matrix._data.info.label)
    splitter = roles.splitter(matrix._data, is_classes, abs(params.tree.seed))
    matrix = _as_trained_on(matrix, roles, values)
    booster = train(values, matrix, 0)
    model = booster._model
    own_split = roles.own_split
    has_intervals = not is_classes and labels.ndim == 1
    test_keys = (has_intervals if test_keys is None else test_keys) and own_split is None
    is_count_or_amount = variance_power(params.objective) is not None and labels.ndim == 1
    effort = EFFORTS[budget.effort].for_counts() if is_count_or_amount else EFFORTS[budget.effort]
    class_sizes = np.unique(labels, return_counts=True)[1].tolist() if is_classes else ()
    n_folds = effort.n_folds(matrix.num_row(), matrix.num_col(), class_sizes)
    splits = [own_split] if own_split else _splits(splitter, n_folds, needs_each_class=params.metrics[-1].maximize)
    keys = find_key_columns(matrix._data, roles.names.time)
    # Arithmetic on an id means nothing, and that on a time would not carry over to later rows.
    left_out = [*model.schema.kinds, *(key.feature for key in keys)]
    units = splitter.units()[1]
    trainer = MemberTrainer(values, effort, matrix, model.schema, units, left_out)
    seconds = (budget.time_limit or math.inf) * (_SHARE_BEFORE_KEYS if keys and test_keys else 1)
    is_refitted = own_split is not None or splitter.kind == "time" or (is_count_or_amount and n_folds == 1)
    deadline = began + seconds * (_SHARE_BEFORE_REFITTING if is_refitted else 1)

    portfolio = effort.members_for(matrix.num_row(), matrix.num_col(), model.n_classes)
    n_usual_folds = len(splits)
    if splitter.kind == "time" and own_split is None:
        within = split_within(splits[-1], splitter.keys)
        n_needed = len(class_sizes) if params.metrics[-1].maximize else 1  # such as the AUC needs each class
        can_be_scored = len(np.unique(labels[within[1]])) >= n_needed
        if can_be_scored and shows_change(trainer, portfolio[0], splits[-1], within, deadline):
            splits.append(within)

    members: list[TrainedMember] = []
    for member in portfolio:
        if not members or time.monotonic() < deadline:
            to_beat = min((each.loss for each in members), default=math.inf)
            members.append(trainer.cross_validate(member, splits, to_beat, deadline, stage, curves))
    validated = np.concatenate([test_rows for _, test_rows in splits])
    margins = [each.margins for each in members]
    # After a recent change, the usual folds' errors are mostly that change, and would mislead the calibration.
    blended = blend(model, params, matrix._data.take(validated), margins, calibrates=len(splits) == n_usual_folds)
    if own_split is not None:
        rows = own_split[0]
        trainer = MemberTrainer(values, effort, matrix.slice(rows), model.schema, _renumbered(units[rows]), left_out)
    kept = refit(trainer, members, blended.shares, n_folds, began + seconds, stage) if is_refitted else members
    _take_trees(model, kept, blended, effort.most_cost(model.n_classes))
    if is_count_or_amount:
        shift = _balance(booster, matrix, labels, roles)
        blended = replace(blended, margins=blended.margins + shift)

    tests = []
    if test_keys:
        predict = partial(_quick_predictions, trainer, members, blended, booster, matrix.get_label(), stage)
        tests = validate_keys(matrix, splitter, roles, predict, for_intervals=not is_classes)
    if has_intervals:
        ends = np.cumsum([len(test_rows) for _, test_rows in splits])
        parts = np.split(roles.totals(_predictions(booster, blended.margins), validated), ends[:-1])
        tested = [TestedSplit(*split, part) for split, part in zip(splits, parts, strict=True)]
        store_errors(model, labels, tested[:n_usual_folds], units, tests)
    if params.objective.task is LearningTask.REGRESSION and not (labels < 0).any():
        _rule_out_negative_predictions(booster, matrix)
    named = {f"{name}, {each.member.name}": curve for each in members for name, curve in each.curves.items()}
    return TrainedModel(booster, named, tests)


def _rule_out_negative_predictions(booster: Booster, matrix: DMatrix) -> None:
    """Also note whether that changes a training row's prediction, since XGBoost would then score it differently."""
    objective = booster._params.objective
    metadata = booster._model.metadata
    is_positive = objective.link is LinkFunction.LOG and not objective.log_shift
    metadata.raises_training_rows = not is_positive and bool((booster.predict(matrix) < 0).any())
    metadata.never_negative = True


def _balance(booster: Booster, matrix: DMatrix, labels: NDArray[Any], roles: Roles) -> float:
    """Make a log link's predictions add up to the training labels. Returns what that adds to the margins.

    An average of logarithms lies below the logarithm of the average, so a blend would otherwise predict too little.
    """
    weights = np.ones(len(labels)) if roles.weights is None else roles.weights
    if roles.is_validation is not None:
        weights = weights * ~roles.is_validation
    expected = roles.totals(booster.predict(matrix))
    ratio = float(np.average(labels, weights=weights) / np.average(expected, weights=weights))
    model = booster._model
    model.forest = replace(model.forest, intercept=model.forest.intercept + np.float32(math.log(ratio)))
    model.base_score = model.base_score * np.float32(ratio)
    return math.log(ratio)


def _renumbered(units: Rows) -> Rows:
    """From 0 on, without gaps."""
    return np.unique(units, return_inverse=True)[1]


def _take_trees(model: Model, members: Sequence[TrainedMember], blended: Blend, most_cost: float) -> None:
    """Give a model without trees those of the chosen members' folds, and the derived features that they use."""
    kept = folds_within([member.forests for member in members], blended.shares, most_cost)
    chosen = [(member, fold) for member, folds in zip(members, kept, strict=True) for fold in folds]
    forests, model.derived = pool_features(
        [member.forests[fold] for member, fold in chosen],
        [member.derived[fold] for member, fold in chosen],
        model.schema.n_features,
    )
    shares = [share / len(folds) for share, folds in zip(blended.shares, kept, strict=True) for _ in folds]
    model.forest = average(forests, shares, model.forest, blended.calibration)


def _quick_predictions(
    trainer: MemberTrainer,
    members: Sequence[TrainedMember],
    blended: Blend,
    booster: Booster,
    labels: NDArray[Any],
    stage: str | None,
    train_rows: Rows,
    test_rows: Rows,
) -> NDArray[Any]:
    """Predictions for the test rows by a cheaper approximation of the recipe's model, trained on the training rows."""
    if len(labels) > _LARGE:
        kept = np.sort(np.random.default_rng(abs(booster._params.tree.seed)).permutation(train_rows)[::_THINNING])
        train_rows = kept if np.ptp(labels[kept]) else train_rows
    margins = [
        share * trainer.predict_split(member, (train_rows, test_rows), stage and NEW_ROWS_STAGE)
        for member, share in zip(members, blended.shares, strict=True)
        if share
    ]
    return _predictions(booster, blended.calibration.applied(np.sum(margins, axis=0)))


def _predictions(booster: Booster, margins: NDArray[Any]) -> NDArray[Any]:
    """From (outputs, rows) margins, in the shape that ``Booster.predict`` gives."""
    params = booster._params
    precision = np.float32 if booster._model.forest.offset is None else np.float64
    values = params.objective.predict(np.ascontiguousarray(margins, precision), params.nthread)
    return values[0] if len(values) == 1 else values.T


def _with_loss(values: dict[str, Any]) -> dict[str, Any]:
    """MAE asks for medians, which a log target comes near by itself."""
    if values.get("eval_metric", [])[-1:] == ["mae"] and values.get("target_transform") != "log":
        return {"objective": "reg:absoluteerror"} | values
    return values


def _without_idle_rows(matrix: DMatrix, roles: Roles) -> tuple[DMatrix, Roles]:
    """Rows without weight take no part. The roles get the matrix's weights."""
    if (weights := matrix._data.info.row_weights) is None:
        return matrix, roles
    rows = np.flatnonzero(weights)
    return matrix.slice(rows), replace(roles, weights=weights.astype(np.float64)).take(rows)


def _as_trained_on(matrix: DMatrix, roles: Roles, values: Mapping[str, Any]) -> DMatrix:
    """With rates for labels if there is an exposure, and weights of about 1, which the recipe's penalties suit."""
    labels, weights = training_targets(np.asarray(matrix._data.info.label), roles, values)
    if weights is None:
        return matrix
    info = matrix._data.info.updated(label=labels, weight=weights / weights.mean())
    return matrix_of(MatrixData(matrix._data.source, info, values.get("nthread")))


def _splits(splitter: Splitter, n_folds: int, needs_each_class: bool) -> list[Split]:
    """The latest periods, or stratified folds. The only row of a class, with its repeats, is always trained on.

    A metric such as the AUC ``needs_each_class`` in each part, so a rare class then makes the parts fewer.
    """
    if splitter.kind == "time":
        n_periods = min(PARTS, max(2, len(np.unique(splitter.keys))))
        return splitter.folds(n_periods - 1)[-min(n_folds, _MOST_PERIODS) :]
    counts = np.bincount(splitter.keys[splitter.units()[0]])
    is_alone = counts[splitter.keys] == 1
    others = np.flatnonzero(~is_alone)
    alone = np.flatnonzero(is_alone)
    if not len(others):
        raise ValueError("validation needs two rows (of one class, if there are classes), and each has only 1 sample")
    splitter = splitter.take(others)
    counts = counts[counts > 1]
    splits = splitter.folds(min(PARTS, int(counts.min() if needs_each_class else counts.sum())))[:n_folds]
    return [(np.concatenate([others[kept], alone]), others[held]) for kept, held in splits]
