"""The untuned models that ``auto.py`` compares. Each is fitted on one thread, and gives a function that predicts."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import KFold, StratifiedKFold

import hornbeam
from benchmarks.problem import Problem, take

Predict = Callable[[Any], NDArray[Any]]
"""Gives values, or a probability for each class."""

_FOLDS = 5
_PATIENCE = 50


def _hornbeam(effort: str, problem: Problem) -> Predict:
    kind = hornbeam.AutoClassifier if problem.n_classes else hornbeam.AutoRegressor
    return _predicting(kind(effort=effort, n_jobs=1).fit(problem.features, problem.labels), problem)


def _catboost_model(problem: Problem) -> Any:
    catboost = import_module("catboost")
    kind = catboost.CatBoostClassifier if problem.n_classes else catboost.CatBoostRegressor
    return kind(cat_features=_categorical(problem.features), thread_count=1, verbose=False, allow_writing_files=False)


def _catboost(problem: Problem) -> Predict:
    model = _catboost_model(problem).fit(problem.features, problem.labels)
    return partial(_predicting(model, problem), thread_count=1)  # type: ignore[call-arg]


def _bagged_catboost(problem: Problem) -> Predict:
    """The mean of five models, each of which stops early on the fold that it was not trained on."""
    features = problem.features
    labels = problem.labels
    folds = (StratifiedKFold if problem.n_classes else KFold)(_FOLDS, shuffle=True, random_state=0)
    members: list[Any] = []
    for kept, held in folds.split(labels, labels):
        stopping = {"eval_set": (take(features, held), labels[held]), "early_stopping_rounds": _PATIENCE}
        model = _catboost_model(problem).fit(take(features, kept), labels[kept], **stopping)
        members.append(_predicting(model, problem))
    return lambda rows: np.mean([predict(rows, thread_count=1) for predict in members], axis=0)


def _chimeraboost(problem: Problem) -> Predict:
    module = import_module("chimeraboost")
    kind = module.ChimeraBoostClassifier if problem.n_classes else module.ChimeraBoostRegressor
    model = kind(thread_count=1, random_state=0)
    model.fit(problem.features, problem.labels, cat_features=_categorical(problem.features) or None)
    return _predicting(model, problem)


def _predicting(model: Any, problem: Problem) -> Predict:
    predict: Predict = model.predict_proba if problem.n_classes else model.predict
    return predict


def _categorical(features: Any) -> list[int]:
    types = getattr(features, "dtypes", ())
    return [position for position, kind in enumerate(types) if kind.kind == "O"]


def levels_as_text(features: Any) -> Any:
    """The rivals take no missing value in a categorical column. Converting it is not counted in their time."""
    if not (positions := _categorical(features)):
        return features
    names = features.columns[positions]
    return features.assign(**{name: features[name].astype(object).map(str).astype("category") for name in names})


EFFORTS = {effort: partial(_hornbeam, effort) for effort in ("fast", "default", "best")}
RIVALS = {"catboost": _catboost, "bagged-catboost": _bagged_catboost, "chimeraboost": _chimeraboost}
