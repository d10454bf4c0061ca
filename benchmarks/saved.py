"""What the benchmarks of saved models share: XGBoost trains a file for each case and shape, and all load it."""

import argparse
import os
import time
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from benchmarks import report
from benchmarks.cases import find_cases
from benchmarks.libraries import Settings, xgboost_parameters
from benchmarks.measure import Measurement
from benchmarks.problem import Problem

SHAPES: dict[str, tuple[int, dict[str, Any]]] = {  # the number of trees, and their parameters
    "1000x4": (1000, {"max_depth": 4}),
    "100x6": (100, {"max_depth": 6}),
    "1000x6": (1000, {"max_depth": 6}),
    "300x8": (300, {"max_depth": 8}),
    "100x12": (100, {"max_depth": 12}),
    "200xlossguide": (200, {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 127}),
}
_TRAINING_ROWS = 50_000
_SETTLING_SECONDS = 0.02  # for the last library's threads to stop spinning


class Job(NamedTuple):
    """The clock covers a call for each input. The inputs are made anew for each run, off the clock."""

    call: Callable[[Any], Any]
    inputs: Callable[[], list[Any]]


Jobs = Callable[[Problem, Path, str, int], Iterator[tuple[str, dict[str, Job]]]]
"""From a problem, a model file, its shape and the rows of a batch: each kind of job, by library."""


def _train(problem: Problem, shape: str, settings: Settings, file: Path) -> None:
    xgboost, (n_trees, parameters), problem = import_module("xgboost"), SHAPES[shape], problem.head(_TRAINING_ROWS)
    matrix = xgboost.QuantileDMatrix(problem.features, problem.labels, enable_categorical=True)
    rounds = -(-n_trees // (problem.n_classes if problem.n_classes > 2 else 1))
    xgboost.train(xgboost_parameters(problem, settings) | parameters, matrix, rounds).save_model(file)


def _measure(jobs: dict[str, Job], repeats: int) -> dict[str, list[Measurement]]:
    """Seconds per call, the libraries taking turns. The first turn only warms up. Their results must agree."""
    runs: dict[str, list[Measurement]] = {library: [] for library in jobs}
    results = {}
    for turn in range(1 + repeats):
        for library, job in jobs.items():
            inputs = job.inputs()
            time.sleep(_SETTLING_SECONDS)
            start = time.perf_counter()
            results[library] = [job.call(data) for data in inputs]
            seconds = (time.perf_counter() - start) / len(inputs)
            runs[library] += [Measurement(seconds, None, None, 0)] if turn else []
            wanted = results["xgboost"]
            np.testing.assert_allclose(results[library], wanted, 0, 1e-5 * np.abs(wanted).max(), err_msg=library)
    return runs


def _parser(description: str | None, n_rows: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--tables", type=Path, metavar="FOLDER", help="the real tables; a case without its table is skipped")
    add("--models", type=Path, metavar="FOLDER", help="keep the trained models here, and use those that it has")
    add("--cases", nargs="+", choices=find_cases(None, None), metavar="NAME", help="default: all")
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="trees x depth (default: all)")
    add("--rows", type=int, default=n_rows, help="in a batch: the held-out rows, repeated if need be")
    add("--threads", type=int, default=Settings.threads)
    add("--repeats", type=int, default=3, help="the median is reported (default: 3)")
    return parser


def run(make_jobs: Jobs, description: str | None, n_rows: int, argv: Sequence[str] | None) -> None:
    """Time the jobs on every case and shape, and summarise each kind."""
    arguments = _parser(description, n_rows).parse_args(argv)
    os.environ.update(OMP_NUM_THREADS=str(arguments.threads), RAYON_NUM_THREADS=str(arguments.threads))
    cases = find_cases(arguments.tables, None)
    results: dict[str, dict[str, report.Runs]] = {}
    for name in arguments.cases or cases:
        if isinstance(load := cases[name], str):
            print(f"{name}: skipped, {load}")
            continue
        problem = load()
        for shape in arguments.shapes:
            print(f"\n{name}, {shape}: microseconds a call", flush=True)
            with TemporaryDirectory() as folder:
                file = Path(arguments.models or folder, f"{name}-{shape}.ubj")
                if not file.exists():
                    _train(problem, shape, Settings(arguments.threads), file)
                for kind, jobs in make_jobs(problem, file, shape, arguments.rows):
                    runs = results.setdefault(kind, {})[f"{name} {shape}"] = _measure(jobs, arguments.repeats)
                    times = (f"{library} {1e6 * report.typical(own).seconds:,.1f}" for library, own in runs.items())
                    print(f"  {kind:20}{', '.join(times)}", flush=True)
    for kind, measured in results.items():
        print(f"\n{kind}, against XGBoost:\n{report.summary_table(report.summarise(measured, 'xgboost'))}")
