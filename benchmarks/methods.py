"""Training by a ``tree_method`` other than ``hist``, for the libraries that have XGBoost's interface."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from benchmarks.libraries import Library, Settings, xgboost_parameters
from benchmarks.problem import Problem
from benchmarks.suites import Job


def method_job(method: str, library: Library, problem: Problem, settings: Settings) -> Job:
    module, parameters = import_module(library.module), xgboost_parameters(problem, settings) | {"tree_method": method}

    def job() -> Callable[[], float]:
        matrix = module.DMatrix(problem.features, problem.labels, enable_categorical=True, nthread=settings.threads)
        booster = module.train(parameters, matrix, settings.rounds)
        return lambda: problem.loss(booster.inplace_predict(problem.held_out_features))

    return job


def as_codes(features: Any) -> Any:
    """Each categorical column as its codes."""
    if not hasattr(features, "iloc"):
        return features
    return features.assign(**{name: column.cat.codes for name, column in features.select_dtypes("category").items()})
