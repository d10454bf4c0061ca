"""Time from the user's array or frame to a model by tree_method="approx", sketching included."""

from benchmarks.libraries import Library, Settings
from benchmarks.methods import Job, method_job
from benchmarks.problem import Problem


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    return method_job("approx", library, problem, settings)
