"""Trains on a dataset and scores the result on rows that it has not seen.

A fifth of the rows is set aside, and scores a model that was trained without it. The model that is kept
is then trained in the same way on all rows.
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
from hornbeam.automl.intervals import has_intervals, intervals
from hornbeam.automl.model import TableModel
from hornbeam.automl.new_rows import NEW_ROWS_STAGE, NewRowScores, Predict, score_key, validate_keys
from hornbeam.automl.progress import stage_bars
from hornbeam.automl.recipe import LEFT_TO_THE_USER, Budget, Curves, TrainedModel, train_by_recipe
from hornbeam.automl.scores import score
from hornbeam.automl.target import TargetColumn
from hornbeam.data.splitting.splitter import Rows, Splitter
from hornbeam.errors import setting
from hornbeam.learner.metrics.ranking import AveragePrecision, NormalizedGain, Precision
from hornbeam.learner.objectives.base import LearningTask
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
_OF_QUERIES = AveragePrecision, NormalizedGain, Precision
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
    """Each row's part. A class's first rows are for growing trees, so every class has one."""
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
    params = task_parameters(read_params(parameters), dataset.target)
    labels = dataset.labels
    check_queries(params, dataset)
    check_one_output(params)
    rounds = params.pop("num_boost_round", None) if rounds is None else rounds
    everything = dataset.matrix(params.get("nthread"))
    has_classes = bool(dataset.target.classes)
    splitter = Splitter.at_random(everything._data, has_classes, abs(params.get("seed", 0)))
    parts = _parts(splitter, has_classes)
    known = np.flatnonzero(parts != HELD_OUT)
    held_out = np.flatnonzero(parts == HELD_OUT)
    validating = _VALIDATING if progress else None
    finishing = _FINISHING if progress else None
    train(params | {"early_stopping_rounds": None}, everything, 0)  # names a bad label by its row in the whole table
    if takes_recipe(params, rounds) and not dataset.is_paged:
        budget = budget or Budget()
        for_trial = budget.part(_TRIAL_SHARE)
        trial = train_by_recipe(params, everything.slice(known), for_trial, validating, test_keys=False, curves=True)
        final = train_by_recipe(params, everything, budget.left_since(began), finishing, test_keys=True)
        booster = final.booster
        tests = final.key_tests
    elif budget is not None:
        cause = "the table is trained on from disk" if dataset.is_paged else "rounds or a tree's parameters are given"
        raise ValueError(f"--effort and --time-limit are for training without settings, but {cause}; leave them out")
    else:
        params = {"learning_rate": _LEARNING_RATE} | params
        patience = params.pop("early_stopping_rounds", _PATIENCE)
        trial = _train_with_given_params(params, everything, parts, rounds, patience, validating)
        rounds = trial.booster.num_boosted_rounds()
        booster = train(params, everything, rounds, callbacks=stage_bars(finishing, rounds))
        tests = validate_keys(everything, splitter, predicting_after(params, everything, rounds, progress))
    scored = everything.slice(held_out)
    predictions = trial.booster.predict(scored)
    return Fit(
        TableModel(booster, dataset.target),
        TableModel(trial.booster, dataset.target),
        booster.num_boosted_rounds(),
        _metric(params),
        trial.curves,
        dataset,
        held_out,
        predictions,
        *score(dataset.target, labels[held_out], predictions, labels[known]),
        _coverage(trial, scored, predictions, labels[held_out]),
        [score_key(test, dataset.target, labels) for test in tests],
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
    """Without ``rounds``, the stopping rows choose them. With it, they grow trees, and the held-out are watched."""
    growing = parts == GROWING if rounds is None else parts != HELD_OUT
    watched = parts == (STOPPING if rounds is None else HELD_OUT)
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
    built = build_params(params)
    return built.objective.task is LearningTask.RANKING or any(isinstance(each, _OF_QUERIES) for each in built.metrics)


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
