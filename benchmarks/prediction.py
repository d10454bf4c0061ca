"""Times prediction from one model file, which XGBoost trains, in each library: python -m benchmarks.prediction."""

import argparse
import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import report
from benchmarks.cases import find_cases
from benchmarks.libraries import Settings, xgboost_parameters
from benchmarks.measure import Measurement
from benchmarks.problem import Problem, take

SHAPES: dict[str, tuple[int, dict[str, Any]]] = {  # the number of trees, and their parameters
    "1000x4": (1000, {"max_depth": 4}),
    "100x6": (100, {"max_depth": 6}),
    "1000x6": (1000, {"max_depth": 6}),
    "300x8": (300, {"max_depth": 8}),
    "100x12": (100, {"max_depth": 12}),
    "200xlossguide": (200, {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 127}),
}
_TRAINING_ROWS, _SINGLE_ROWS, _LOADED_TREES = 50_000, 1000, 1000
_SETTLING_SECONDS = 0.02  # for the last library's threads to stop spinning


class Job(NamedTuple):
    """The clock covers a call for each input. The inputs are made anew for each run, off the clock."""

    call: Callable[[Any], Any]
    inputs: Callable[[], list[Any]]


def _train(problem: Problem, shape: str, settings: Settings, file: Path) -> None:
    xgboost, (n_trees, parameters), problem = import_module("xgboost"), SHAPES[shape], problem.head(_TRAINING_ROWS)
    matrix = xgboost.QuantileDMatrix(problem.features, problem.labels, enable_categorical=True)
    rounds = -(-n_trees // (problem.n_classes if problem.n_classes > 2 else 1))
    xgboost.train(xgboost_parameters(problem, settings) | parameters, matrix, rounds).save_model(file)


def _jobs(library: str, file: Path, batch: Any, with_loading: bool) -> dict[str, Job]:
    module = import_module(library)
    booster = module.Booster(model_file=file)
    if library == "hessboost":  # its own API, timed on batches only
        return {"inplace_predict": Job(booster.predict, lambda: [batch])}
    head = take(batch, np.arange(min(_SINGLE_ROWS, batch.shape[0])))
    jobs = {
        "inplace_predict": Job(booster.inplace_predict, lambda: [batch]),
        "predict": Job(booster.predict, lambda: [module.DMatrix(batch, enable_categorical=True)]),
    }
    if isinstance(head, np.ndarray | pd.DataFrame):
        frame = pd.DataFrame(head)
        rows = np.ascontiguousarray(frame.apply(_codes), np.float32)[:, None]
        jobs["NumPy row"] = Job(partial(booster.inplace_predict, validate_features=False), lambda: list(rows))
        jobs["frame row"] = Job(booster.inplace_predict, lambda: [frame.iloc[[i]] for i in range(len(frame))[::20]])
    if with_loading:
        jobs["load and predict"] = Job(
            lambda data: module.Booster(model_file=file).inplace_predict(data), lambda: [head]
        )
    return jobs


def _codes(column: pd.Series) -> pd.Series:
    """A column as a bare array holds it: text by its position, and other labels as themselves."""
    if column.dtype != "category" or column.cat.categories.dtype.kind in "iuf":
        return column.astype(np.float32)
    return column.cat.codes.where(column.notna())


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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.prediction", description=__doc__)
    add = parser.add_argument
    add("--tables", type=Path, metavar="FOLDER", help="the real tables; a case without its table is skipped")
    add("--models", type=Path, metavar="FOLDER", help="keep the trained models here, and use those that it has")
    add("--cases", nargs="+", choices=find_cases(None, None), metavar="NAME", help="default: all")
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="trees x depth (default: all)")
    add("--rows", type=int, default=50_000, help="in a batch: the held-out rows, repeated if need be")
    add("--threads", type=int, default=Settings.threads)
    add("--repeats", type=int, default=3, help="the median is reported (default: 3)")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    os.environ.update(OMP_NUM_THREADS=str(arguments.threads), RAYON_NUM_THREADS=str(arguments.threads))
    libraries = ["xgboost", "hornbeam", *filter(find_spec, ["hessboost"])]
    cases = find_cases(arguments.tables, None)
    results: dict[str, dict[str, report.Runs]] = {}
    for name in arguments.cases or cases:
        if isinstance(load := cases[name], str):
            print(f"{name}: skipped, {load}")
            continue
        problem = load()
        batch = take(problem.held_out_features, np.arange(arguments.rows) % len(problem.held_out_labels))
        for shape in arguments.shapes:
            print(f"\n{name}, {shape}: microseconds a call", flush=True)
            with TemporaryDirectory() as folder:
                file = Path(arguments.models or folder, f"{name}-{shape}.ubj")
                if not file.exists():
                    _train(problem, shape, Settings(arguments.threads), file)
                jobs = {
                    library: _jobs(library, file, batch, SHAPES[shape][0] == _LOADED_TREES) for library in libraries
                }
                for kind in jobs["xgboost"]:
                    runs = _measure(
                        {library: own[kind] for library, own in jobs.items() if kind in own}, arguments.repeats
                    )
                    results.setdefault(kind, {})[f"{name} {shape}"] = runs
                    times = (
                        f"{library} {1e6 * median(run.seconds for run in own):,.1f}" for library, own in runs.items()
                    )
                    print(f"  {kind:20}{', '.join(times)}")
    for kind, measured in results.items():
        print(f"\n{kind}, against XGBoost:\n{report.summary_table(report.summarise(measured, 'xgboost'))}")


if __name__ == "__main__":
    main()
