"""Times SHAP from one model file, which XGBoost trains, in each library: python -m benchmarks.explaining."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.problem import Problem, take
from benchmarks.saved import Job, run

_LIBRARIES = ("xgboost", "hornbeam")
_RESULT_CELLS = 1 << 24  # a batch has fewer rows, or none, where its result would be larger


def _requests(problem: Problem, n_rows: int) -> dict[str, tuple[int, dict[str, bool]]]:
    """By job, the number of rows and the options of ``predict``."""
    side, n_outputs = problem.features.shape[1] + 1, problem.n_classes if problem.n_classes > 2 else 1
    fitting = _RESULT_CELLS // (n_outputs * side)
    requests = {
        "contributions": (min(n_rows, fitting), {"pred_contribs": True}),
        "interactions": (min(n_rows // 2, fitting // side), {"pred_interactions": True}),
        "approximate": (min(n_rows, fitting), {"pred_contribs": True, "approx_contribs": True}),
        "one row": (1, {"pred_contribs": True}),
        "eight rows": (8, {"pred_contribs": True}),
    }
    return {kind: request for kind, request in requests.items() if request[0]}


def _job(booster: Any, library: str, rows: Any, options: dict[str, bool]) -> Job:
    matrix = import_module(library).DMatrix(rows, enable_categorical=True)
    return Job(partial(booster.predict, **options), lambda: [matrix])


def _all_jobs(problem: Problem, file: Path, shape: str, n_rows: int) -> Iterator[tuple[str, dict[str, Job]]]:
    boosters = {library: import_module(library).Booster(model_file=file) for library in _LIBRARIES}
    for kind, (count, options) in _requests(problem, n_rows).items():
        rows = take(problem.held_out_features, np.arange(count) % len(problem.held_out_labels))
        yield kind, {library: _job(booster, library, rows, options) for library, booster in boosters.items()}


def main(argv: Sequence[str] | None = None) -> None:
    run(_all_jobs, __doc__, 512, argv)


if __name__ == "__main__":
    main()
