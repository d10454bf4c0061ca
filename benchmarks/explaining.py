"""Times SHAP from one model file, which XGBoost trains, in each library: python -m benchmarks.explaining."""

import os
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import report
from benchmarks.cases import find_cases
from benchmarks.libraries import Settings
from benchmarks.prediction import Job, _measure, _parser, _train
from benchmarks.problem import Problem, take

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


def _compare(problem: Problem, file: Path, n_rows: int, repeats: int) -> dict[str, report.Runs]:
    boosters, results = {library: import_module(library).Booster(model_file=file) for library in _LIBRARIES}, {}
    for kind, (count, options) in _requests(problem, n_rows).items():
        rows = take(problem.held_out_features, np.arange(count) % len(problem.held_out_labels))
        jobs = {library: _job(booster, library, rows, options) for library, booster in boosters.items()}
        results[kind] = _measure(jobs, repeats)
        times = (f"{library} {1e3 * report.typical(runs).seconds:,.2f}" for library, runs in results[kind].items())
        print(f"  {kind:15}{count:6} rows: {', '.join(times)}", flush=True)
    return dict(results)


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    parser.prog, parser.description = "python -m benchmarks.explaining", __doc__
    parser.set_defaults(rows=512)
    arguments = parser.parse_args(argv)
    os.environ.update(OMP_NUM_THREADS=str(arguments.threads))
    cases = find_cases(arguments.tables, None)
    results: dict[str, dict[str, report.Runs]] = {}
    for name in arguments.cases or cases:
        if isinstance(load := cases[name], str):
            print(f"{name}: skipped, {load}")
            continue
        problem = load()
        for shape in arguments.shapes:
            print(f"\n{name}, {shape}: milliseconds a call")
            with TemporaryDirectory() as folder:
                file = Path(arguments.models or folder, f"{name}-{shape}.ubj")
                if not file.exists():
                    _train(problem, shape, Settings(arguments.threads), file)
                for kind, runs in _compare(problem, file, arguments.rows, arguments.repeats).items():
                    results.setdefault(kind, {})[f"{name} {shape}"] = runs
    for kind, measured in results.items():
        print(f"\n{kind}, against XGBoost:\n{report.summary_table(report.summarise(measured, 'xgboost'))}")


if __name__ == "__main__":
    main()
