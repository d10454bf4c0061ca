"""Time from the user's array or frame to a model by tree_method="exact", sorting included. Categories are codes."""

from benchmarks.libraries import Library, Settings
from benchmarks.methods import Job, method_job, without_categories
from benchmarks.problem import Problem


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    return method_job("exact", library, without_categories(problem), settings)
