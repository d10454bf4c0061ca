"""Trains on a dataset and scores the result honestly.

One part of the rows grows trees, a second chooses how many, and a third, which had no say in
either, gives the score. The model that is kept is then trained on all rows.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hornbeam
from hornbeam.callback import TrainingCallback
from hornbeam.workflow.dataset import Dataset
from hornbeam.workflow.model import TableModel
from hornbeam.workflow.scores import score
from hornbeam.workflow.target import Target

Progress = Callable[[str, int | None], AbstractContextManager[TrainingCallback]]
"""Given a stage's name and its rounds, if known, provides a callback for the length of the stage."""

GROWING, STOPPING, HELD_OUT = range(3)
_DEAL = np.array([GROWING, GROWING, HELD_OUT, STOPPING, GROWING, GROWING, GROWING, HELD_OUT, GROWING, GROWING])
_FEWEST_ROWS = 10
_MOST_ROUNDS = 2000
_PATIENCE = 30


@dataclass(frozen=True)
class Fit:
    model: TableModel
    rounds: int
    held_out_rows: int
    scores: dict[str, float]
    baseline: dict[str, float]
    """The scores of a constant prediction on the same rows."""


def split_rows(labels: NDArray[np.float64], stratify: bool, seed: int) -> NDArray[np.int64]:
    """Each row's part. Shuffled rows are dealt class by class, so every class has a row to grow trees on."""
    order = np.random.default_rng(seed).permutation(len(labels))
    strata = labels if stratify else np.zeros(len(labels))
    order = order[np.argsort(strata[order], kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
    parts = np.empty(len(order), np.int64)
    parts[order] = _DEAL[rank % len(_DEAL)]
    if len(labels) < _FEWEST_ROWS or STOPPING not in parts:
        per_class = ", and 4 of one class" if stratify else ""
        raise ValueError(f"{len(labels)} rows are too few to hold some out: it takes {_FEWEST_ROWS}{per_class}")
    return parts


def fit(dataset: Dataset, parameters: Mapping[str, Any], rounds: int | None, progress: Progress) -> Fit:
    """Train with XGBoost's ``parameters``, for ``rounds`` or else until more stop helping."""
    params = _complete(parameters, dataset.target)
    parts = split_rows(dataset.labels, bool(dataset.target.classes), abs(int(params.get("seed", 0))))
    held_out = parts == HELD_OUT

    def matrix(rows: NDArray[np.bool_]) -> hornbeam.DMatrix:
        return hornbeam.DMatrix(dataset.features.filter(rows), dataset.labels[rows])

    with progress("Validating", rounds) as callback:
        if rounds is None:
            trial = hornbeam.train(
                params,
                matrix(parts == GROWING),
                _MOST_ROUNDS,
                evals=[(matrix(parts == STOPPING), "validation")],
                early_stopping_rounds=_PATIENCE,
                verbose_eval=False,
                callbacks=[callback],
            )
            rounds = trial.num_boosted_rounds()
        else:
            trial = hornbeam.train(params, matrix(~held_out), rounds, callbacks=[callback])
    predictions = trial.inplace_predict(dataset.features.filter(held_out))
    scores, baseline = score(dataset.target, dataset.labels[held_out], predictions, dataset.labels[~held_out])
    with progress("Training on all rows", rounds) as callback:
        everything = hornbeam.DMatrix(dataset.features, dataset.labels)
        booster = hornbeam.train(params, everything, rounds, callbacks=[callback])
    model = TableModel(booster, dataset.columns, dataset.target, dataset.options)
    return Fit(model, rounds, int(held_out.sum()), scores, baseline)


def _complete(parameters: Mapping[str, Any], target: Target) -> dict[str, Any]:
    """The user's parameters, with the task's objective and a learning rate that suits early stopping."""
    params = dict(parameters)
    if "learning_rate" not in params:
        params.setdefault("eta", 0.1)
    if not target.classes:
        if str(params.get("objective")).startswith(("binary:", "multi:")):
            raise ValueError(f"objective {params['objective']!r} does not suit regression; use --task classification")
        return params
    needed: dict[str, Any] = {"objective": "binary:logistic"}
    if len(target.classes) > 2:
        needed = {"objective": "multi:softprob", "num_class": len(target.classes)}
    for name, value in needed.items():
        if params.setdefault(name, value) != value:
            raise ValueError(
                f"{len(target.classes)} classes need {name}={value}, not {params[name]}; "
                "leave the parameter out, or use --task regression"
            )
    return params
