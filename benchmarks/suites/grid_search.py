"""Time for scikit-learn's GridSearchCV over four settings and three folds, and the refit, one fit after another."""

from functools import partial

from benchmarks.estimators import held_out_loss, make_estimator
from benchmarks.libraries import Library, Settings
from benchmarks.problem import Problem
from benchmarks.suites import Job

LIBRARIES = ("hornbeam", "xgboost")


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    from sklearn.model_selection import GridSearchCV

    depth = problem.parameters["max_depth"]
    grid = {"max_depth": [max(depth - 2, 0), depth], "min_child_weight": [1, 10]}
    search = GridSearchCV(make_estimator(library, problem, settings), grid, cv=3, error_score="raise")
    return lambda: partial(held_out_loss, search.fit(problem.features, problem.labels), problem)
