"""Time from the user's array or frame to a model by tree_method="exact", sorting included. Categories are codes."""

from benchmarks.libraries import Library, Settings
from benchmarks.methods import as_codes, method_job
from benchmarks.problem import Problem
from benchmarks.suites import Job

LIBRARIES = ("hornbeam", "xgboost")


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    return method_job("exact", library, problem.converted(as_codes), settings)
