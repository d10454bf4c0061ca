"""Trains on a dataset and scores the result on rows that it has not seen.

A fifth of the rows is set aside, and scores a model that was trained without it. The model that is kept
is then trained in the same way on all rows. A validation set of the user's takes the place of that fifth.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.callbacks import EvalsLog
from hornbeam.api.matrix import DMatrix
from hornbeam.api.training import train
from hornbeam.automl.dataset import Dataset
from hornbeam.automl.exposure import remember_roles, with_log_link
from hornbeam.automl.intervals import has_intervals, intervals
from hornbeam.automl.model import TableModel
from hornbeam.automl.new_rows import NEW_ROWS_STAGE, NewRowScores, Predict, score_key, validate_keys
from hornbeam.automl.progress import stage_bars
from hornbeam.automl.recipe import LEFT_TO_THE_USER, Budget, Curves, TrainedModel, train_by_recipe
from hornbeam.automl.roles import RoleNames, Roles
from hornbeam.automl.scores import orders_queries
from hornbeam.automl.target import TargetColumn
from hornbeam.data.splitting.splitter import Rows, Splitter
from hornbeam.errors import setting
from hornbeam.learner.objectives.registry import task_of
from hornbeam.learner.params.parse import build_params, read_params

GROWING, STOPPING, HELD_OUT = range(3)
"""What a row is used for: growing trees, early stopping, or the final score."""

TESTED_COVERAGE = 0.9
_PATTERN = np.array([GROWING, GROWING, HELD_OUT, STOPPING, GROWING, GROWING, GROWING, HELD_OUT, GROWING, GROWING])
_FEWEST_ROWS = 10
_FEWEST_TO_TEST_COVERAGE = 20
_LEARNING_RATE = 0.1
_MOST_ROUNDS = 2000
_PATIENCE = 30
_TRIAL_SHARE = 0.4  # of a time limit, for the model that is scored
_VALIDATING = "Validating"
_FINISHING = "Training on all rows"


@dataclass(frozen=True)
class Fit:
    """What ``fit`` returns. The fields that a ``Tuning`` has too mean the same there."""

    model: TableModel
    """Trained on all rows."""

    scored_model: TableModel = field(repr=False)
    """The one that made ``held_out_predictions``."""

    rounds: int
    metric: str
    curves: Curves = field(repr=False)
    """The metric after each round, while the scored model was trained."""

    dataset: Dataset = field(repr=False)
    held_out_rows: Rows = field(repr=False)
    """The positions in ``dataset`` of the rows that the scored model was trained without."""

    held_out_predictions: NDArray[Any] = field(repr=False)
    """Values on the target's own scale, or probabilities."""

    scores: dict[str, float]
    constant_scores: dict[str, float]
    """Of a constant prediction, on the same rows."""

    coverage: float | None
    """The share of held-out rows inside their intervals of ``TESTED_COVERAGE``, if there are any."""

    new_row_scores: list[NewRowScores]
    """On the latest rows, if the table has a time, and on rows with a new value of each id that repeats."""


def _parts(splitter: Splitter, has_classes: bool) -> NDArray[np.int64]:
    """Each row's part. A class's first rows are for growing trees, so every class has one.

    In the order of time, the held-out rows are the latest, and those for early stopping come just before them.
    """
    if splitter.kind == "time":
        known, _ = splitter.hold_out_fifth()
        parts = np.full(len(splitter.keys), HELD_OUT)
        parts[known] = GROWING
        parts[known[splitter.take(known).hold_out_fifth()[1]]] = STOPPING
        return parts
    parts = splitter.round_robin(_PATTERN)
    if len(parts) < _FEWEST_ROWS or STOPPING not in parts:
        rows = f"{len(splitter.units()[0])} {'rows' if splitter.together is None else 'different rows'}"
        per_class = ", and 4 of one class" if has_classes else ""
        raise ValueError(f"{rows} are too few to hold some out: it takes {_FEWEST_ROWS}{per_class}")
    return parts


def fit(
    dataset: Dataset,
    parameters: Mapping[str, Any],
    rounds: int | None = None,
    progress: bool = False,
    budget: Budget | None = None,
) -> Fit:
    """Train by the recipe, unless ``rounds`` or XGBoost's ``parameters`` say how. ``progress`` shows bars.

    A ``budget`` is for the recipe, and covers both of its models.
    """
    began = time.monotonic()
    params = dataset_parameters(read_params(parameters), dataset)
    check_queries(params, dataset)
    check_one_output(params)
    if dataset.roles.groups is not None and is_ranking(params):
        raise ValueError(f"a ranking takes each group for a query; use `cv` or `tune` with {setting('group')}")
    rounds = params.pop("num_boost_round", None) if rounds is None else rounds
    by_recipe = takes_recipe(params, rounds) and not dataset.is_paged
    if budget is not None and not by_recipe:
        cause = "the table is trained on from disk" if dataset.is_paged else "rounds or a tree's parameters are given"
        raise ValueError(f"--effort and --time-limit are for training without settings, but {cause}; leave them out")
    roles = dataset.roles
    everything = (dataset if by_recipe else dataset.as_rates(params)).matrix(params.get("nthread"))
    has_classes = bool(dataset.target.classes)
    splitter = roles.splitter(everything._data, has_classes, abs(params.get("seed", 0)))
    if roles.is_validation is None:
        parts = _parts(splitter, has_classes)
    else:
        parts = np.where(roles.is_validation, HELD_OUT, GROWING)
    known = np.flatnonzero(parts != HELD_OUT)
    held_out = np.flatnonzero(parts == HELD_OUT)
    train(params | {"early_stopping_rounds": None}, everything, 0)  # names a bad label by its row in the whole table
    if by_recipe:
        trial, final = _train_by_recipe(params, everything, roles, known, budget or Budget(), began, progress)
    else:
        params = {"learning_rate": _LEARNING_RATE} | params
        trial, final = _train_plainly(params, everything, roles, splitter, parts, rounds, progress)
    scored = everything.slice(held_out)
    predictions = roles.totals(trial.booster.predict(scored), held_out)
    # A validation set gives the intervals their errors, so it cannot test them.
    coverage = None if roles.own_split else _coverage(trial, scored, predictions, dataset.labels[held_out])
    return Fit(
        TableModel(remember_roles(final.booster, roles), dataset.target),
        TableModel(remember_roles(trial.booster, roles), dataset.target),
        final.booster.num_boosted_rounds(),
        _metric(params),
        trial.curves,
        dataset,
        held_out,
        predictions,
        *dataset.score((known, held_out), predictions, params),
        coverage,
        [] if roles.decide_folds else [score_key(test, dataset, params) for test in final.key_tests],
    )


def _train_by_recipe(
    params: dict[str, Any], matrix: DMatrix, roles: Roles, known: Rows, budget: Budget, began: float, progress: bool
) -> tuple[TrainedModel, TrainedModel]:
    """The model that is scored, and the one that is kept."""
    validating = _VALIDATING if progress else None
    if roles.own_split:
        trial = train_by_recipe(params, matrix, budget.left_since(began), validating, curves=True, roles=roles)
        return trial, TrainedModel(trial.booster.copy(), {})
    for_trial = budget.part(_TRIAL_SHARE)
    trial = train_by_recipe(
        params, matrix.slice(known), for_trial, validating, test_keys=False, curves=True, roles=roles.take(known)
    )
    finishing = _FINISHING if progress else None
    test_keys = None if roles.decide_folds else True
    return trial, train_by_recipe(params, matrix, budget.left_since(began), finishing, test_keys, roles=roles)


def _train_plainly(
    params: dict[str, Any],
    matrix: DMatrix,
    roles: Roles,
    splitter: Splitter,
    parts: NDArray[np.int64],
    rounds: int | None,
    progress: bool,
) -> tuple[TrainedModel, TrainedModel]:
    """The model that is scored, and the one that is kept. Each is one run of ``train``."""
    params = dict(params)
    patience = params.pop("early_stopping_rounds", _PATIENCE)
    trial = _train_with_given_params(params, matrix, parts, rounds, patience, _VALIDATING if progress else None)
    if roles.own_split:
        return trial, TrainedModel(trial.booster.copy(), {})
    rounds = trial.booster.num_boosted_rounds()
    booster = train(params, matrix, rounds, callbacks=stage_bars(_FINISHING if progress else None, rounds))
    predict = predicting_after(params, matrix, rounds, progress)
    return trial, TrainedModel(
        booster, {}, [] if roles.decide_folds else validate_keys(matrix, splitter, roles, predict)
    )


def takes_recipe(parameters: Mapping[str, Any], rounds: int | None) -> bool:
    """Whether the user's settings leave it to the recipe how to train."""
    return rounds is None and read_params(parameters).keys() <= LEFT_TO_THE_USER


def predicting_after(params: Mapping[str, Any], matrix: DMatrix, rounds: int, progress: bool) -> Predict:
    """Predicts the test rows of a split, after training one plain model on the others."""

    def predict(train_rows: Rows, test_rows: Rows) -> NDArray[Any]:
        bars = stage_bars(NEW_ROWS_STAGE if progress else None, rounds)
        return train(params, matrix.slice(train_rows), rounds, callbacks=bars).predict(matrix.slice(test_rows))

    return predict


def _metric(params: Mapping[str, Any]) -> str:
    metrics = build_params(params).metrics
    if not metrics:
        raise ValueError("validation needs a metric; leave out disable_default_eval_metric, or give eval_metric")
    return metrics[-1].name


def _train_with_given_params(
    params: dict[str, Any],
    matrix: DMatrix,
    parts: NDArray[np.int64],
    rounds: int | None,
    patience: int,
    stage: str | None,
) -> TrainedModel:
    """Without ``rounds``, the stopping rows choose them. With it, they grow trees, and the held-out are watched.

    A validation set of the user's is held out, and chooses the rounds too.
    """
    growing = parts == GROWING if rounds is None else parts != HELD_OUT
    watched = parts == (STOPPING if rounds is None and STOPPING in parts else HELD_OUT)
    sets = {"training": matrix.slice(np.flatnonzero(growing)), "validation": matrix.slice(np.flatnonzero(watched))}
    metric = _metric(params)
    log = EvalsLog()
    booster = train(
        params,
        sets["training"],
        _MOST_ROUNDS if rounds is None else rounds,
        [(part, name) for name, part in sets.items()],
        early_stopping_rounds=patience if rounds is None else None,
        evals_result=log,
        verbose_eval=False,
        callbacks=stage_bars(stage, rounds),
    )
    return TrainedModel(booster, {name: scores[metric] for name, scores in log.items()})


def _coverage(
    trial: TrainedModel, scored: DMatrix, predictions: NDArray[Any], labels: NDArray[np.float64]
) -> float | None:
    if not has_intervals(trial.booster._model) or len(labels) < _FEWEST_TO_TEST_COVERAGE:
        return None
    lower, upper = intervals(trial.booster._model, scored._data.table(), predictions, TESTED_COVERAGE).T
    return float(np.mean((lower <= labels) & (labels <= upper)))


def is_ranking(params: Mapping[str, Any]) -> bool:
    """Whether the objective or a metric orders the rows of each query."""
    return orders_queries(build_params(params))


def check_queries(params: Mapping[str, Any], dataset: Dataset) -> None:
    """Without groups, all rows are one query, which a table that names its queries cannot mean."""
    if any(column.name == "qid" for column in dataset.columns) and is_ranking(params):
        raise ValueError(
            f"the ranking would take the column 'qid' for a feature; use `cv` or `tune` with {setting('group', 'qid')}"
        )


def check_one_output(params: Mapping[str, Any]) -> None:
    objective = build_params(params).objective
    if objective.n_outputs > 1 and not objective.n_classes:
        raise ValueError(
            f"{objective.name} is set up for {objective.n_outputs} outputs, and one column can score only one; "
            "train a model for each, or use hornbeam.train in Python"
        )


def settled_task(task: str | None, parameters: Mapping[str, Any] | None, roles: RoleNames) -> str | None:
    """The task that was given, or that an exposure or an objective implies. None leaves it to the target's values."""
    if task is not None:
        return task
    if roles.exposure is not None:
        return "regression"
    of_objective = task_of(read_params(parameters).get("objective"))
    return of_objective and ("classification" if of_objective.is_classification else "regression")


def dataset_parameters(parameters: Mapping[str, Any], dataset: Dataset) -> dict[str, Any]:
    """The user's parameters, with the objective that the task and any exposure call for."""
    if dataset.exposures is None:
        return task_parameters(parameters, dataset.target)
    if dataset.target.classes:
        raise ValueError(f"{setting('exposure')} is for counts and amounts, but the task is classification")
    return with_log_link(parameters, dataset.labels)


def task_parameters(parameters: Mapping[str, Any], target: TargetColumn) -> dict[str, Any]:
    """The user's parameters, with the task's objective."""
    params = dict(parameters)
    if not target.classes:
        if (task := task_of(params.get("objective"))) and task.is_classification:
            raise ValueError(
                f"objective {params['objective']!r} does not suit regression; use {setting('task', 'classification')}"
            )
        return params
    needed: dict[str, Any] = {"objective": "binary:logistic"}
    if len(target.classes) > 2:
        needed = {"objective": "multi:softprob", "num_class": len(target.classes)}
    for name, value in needed.items():
        if params.setdefault(name, value) != value:
            raise ValueError(
                f"{len(target.classes)} classes need {name}={value}, not {params[name]}; "
                f"leave the parameter out, or use {setting('task', 'regression')}"
            )
    return params
