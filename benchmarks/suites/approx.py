"""Time from the user's array or frame to a model by tree_method="approx", sketching included."""

from benchmarks.libraries import Library, Settings
from benchmarks.methods import method_job
from benchmarks.problem import Problem
from benchmarks.suites import Job

LIBRARIES = ("hornbeam", "xgboost")


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    return method_job("approx", library, problem, settings)
