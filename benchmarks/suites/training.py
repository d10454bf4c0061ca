"""Time from the user's array or frame to the model, binning included, with kernels already compiled."""

from collections.abc import Callable

from benchmarks.libraries import Library, Settings
from benchmarks.problem import Problem
from benchmarks.suites import Job


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    def job() -> Callable[[], float]:
        predict = library.train(problem, settings)
        return lambda: problem.loss(predict(problem.held_out_features))

    return job
