"""Time of three-fold cross-validation, from the user's array or frame to the table. The loss is the table's last."""

from collections.abc import Callable
from importlib import import_module

from benchmarks.libraries import Library, Settings, xgboost_parameters
from benchmarks.problem import Problem
from benchmarks.suites import Job

LIBRARIES = ("hornbeam", "xgboost")


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    module = import_module(library.module)
    import_module("pandas")  # for the table

    def job() -> Callable[[], float]:
        matrix = module.DMatrix(problem.features, problem.labels, enable_categorical=True, nthread=settings.threads)
        table = module.cv(xgboost_parameters(problem, settings), matrix, settings.rounds, nfold=3)
        return lambda: float(table.iloc[-1, -2])

    return job
