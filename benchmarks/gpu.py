"""A large machine against XGBoost: training, prediction and SHAP on its GPU, or training on 1, 4 and all cores.

Each clock starts from a float32 array on the host, with kernels already compiled. All runs share a
process, because a table of gigabytes and a CUDA context take long to set up.
"""

import argparse
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from statistics import median
from typing import Any

import numpy as np

from benchmarks import generated, report
from benchmarks.libraries import Settings, xgboost_parameters
from benchmarks.measure import Measurement
from benchmarks.problem import Problem

# The library, its kind of matrix, and whether CuPy first copies the table to the GPU.
_CPU_ROUTES = {"hornbeam": ("hornbeam", "QuantileDMatrix", False), "xgboost": ("xgboost", "QuantileDMatrix", False)}
_GPU_ROUTES = _CPU_ROUTES | {
    "xgboost DMatrix": ("xgboost", "DMatrix", False),
    "xgboost via CuPy": ("xgboost", "QuantileDMatrix", True),
}
_SHAP_ROWS = 100_000


def _train(route: tuple[str, str, bool], problem: Problem, settings: Settings) -> Any:
    library, features = import_module(route[0]), problem.features
    features = import_module("cupy").asarray(features) if route[2] else features
    matrix = getattr(library, route[1])(features, problem.labels, nthread=settings.threads)
    return library.train(xgboost_parameters(problem, settings), matrix, settings.rounds)


def _timed(job: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def compare_training(routes: Mapping[str, Any], problem: Problem, settings: Settings, repeats: int) -> Any:
    """Returns the last route's model."""
    print(f"\n{problem.describe()}; {settings}", flush=True)
    runs: dict[str, list[Measurement]] = {name: [] for name in routes}
    for route in routes.values():
        _train(route, problem.head(100_000), replace(settings, rounds=2))
    for name, route in list(routes.items()) * repeats:
        model, seconds = _timed(partial(_train, route, problem, settings))
        loss = problem.loss(model.inplace_predict(problem.held_out_features))
        runs[name].append(Measurement(seconds, None, None, loss))
    print(report.case_table(runs, "xgboost"), flush=True)
    return model


def _predict(library: Any, model: Any, rows: Any, options: dict[str, bool]) -> Any:
    return model.predict(library.DMatrix(rows), **options)


def compare_prediction(model_file: bytearray, problem: Problem, repeats: int) -> None:
    """Both libraries load one file, and must agree."""
    for rows, options in ((problem.held_out_features, {}), (problem.features[:_SHAP_ROWS], {"pred_contribs": True})):
        results, times = [], []
        for library in map(import_module, _CPU_ROUTES):
            model = library.Booster({"device": "cuda"}, model_file=model_file)
            job = partial(_predict, library, model, rows, options)
            results.append(job())
            times.append(median(_timed(job)[1] for _ in range(repeats)))
        np.testing.assert_allclose(results[0], results[1], atol=1e-4)
        print(
            f"  predict {len(rows):,} rows {options}: hornbeam {times[0]:.3f} s, xgboost {times[1]:.3f} s", flush=True
        )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported (default: 3)")
    arguments, n_cores = parser.parse_args(argv), os.cpu_count() or 1
    if arguments.device == "cuda":
        for shape in ((10_000_000, 28), (1_000_000, 500)):
            problem = generated.dense(*shape).with_parameters(max_depth=8)
            model = compare_training(_GPU_ROUTES, problem, Settings(n_cores, device="cuda"), arguments.repeats)
            compare_prediction(model.save_raw(), problem, arguments.repeats)
        return
    for shape in ((1_000_000, 28), (50_000, 500)):
        problem = generated.dense(*shape)
        for threads in sorted({1, min(4, n_cores), n_cores}):
            compare_training(_CPU_ROUTES, problem, Settings(threads), arguments.repeats)


if __name__ == "__main__":
    main()
