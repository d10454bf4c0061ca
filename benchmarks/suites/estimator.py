"""Time of an estimator's fit, with the held-out rows as its eval_set, which is scored after every round."""

from functools import partial

from benchmarks.estimators import held_out_loss, make_estimator
from benchmarks.libraries import Library, Settings
from benchmarks.problem import Problem
from benchmarks.suites import Job

LIBRARIES = ("hornbeam", "xgboost")


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    estimator, watched = (
        make_estimator(library, problem, settings),
        (problem.held_out_features, problem.held_out_labels),
    )
    return lambda: partial(
        held_out_loss, estimator.fit(problem.features, problem.labels, eval_set=[watched], verbose=False), problem
    )
