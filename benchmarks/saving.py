"""Times saving, loading, pickling and copying a model, against XGBoost: python -m benchmarks.saving.

Each library trains its own model. The clock covers one call, whose result must then predict as that model does.
"""

import argparse
import copy
import os
import pickle
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

_LIBRARIES = ("xgboost", "hornbeam")
_N_ROWS = 5000
_SETTLING_SECONDS = 0.01  # for the last library's threads to stop spinning


class Job(NamedTuple):
    call: Callable[[], Any]
    to_model: Callable[[Any], Any] = lambda result: result
    """Opens what the call made, off the clock."""


def _table(has_categories: bool) -> tuple[pd.DataFrame, Any]:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(_N_ROWS, 12)).astype(np.float32)).add_prefix("x")
    labels = frame["x0"] * frame["x1"] + np.sin(3 * frame["x2"]) + random.normal(size=_N_ROWS)
    for n_levels in (3, 8, 20, 60) if has_categories else ():
        codes = random.integers(n_levels, size=_N_ROWS)
        frame[f"of {n_levels}"] = pd.Categorical.from_codes(codes, [f"level {i}" for i in range(n_levels)])
        labels += random.normal(size=n_levels)[codes]
    return frame, labels


def _jobs(model: Any, stem: Path) -> dict[str, Job]:
    def load(source: Any) -> Any:
        loaded = type(model)()
        loaded.load_model(source)
        return loaded

    def save(path: Path) -> Path:
        model.save_model(path)
        return path

    jobs = {}
    for encoding in ("ubj", "json"):
        path = stem.with_suffix(f".{encoding}")
        jobs[f"save .{encoding}"] = Job(partial(save, path), load)
        jobs[f"load .{encoding}"] = Job(partial(load, path))
        if hasattr(model, "save_raw"):
            jobs[f"raw {encoding}"] = Job(partial(model.save_raw, encoding), load)
    jobs["dumps"] = Job(partial(pickle.dumps, model), pickle.loads)
    jobs["loads"] = Job(partial(pickle.loads, pickle.dumps(model)))
    jobs["deepcopy"] = Job(partial(copy.deepcopy, model))
    return jobs


def _speedups(models: dict[str, Any], rows: pd.DataFrame, folder: Path, repeats: int) -> dict[str, float]:
    """XGBoost's median time over Hornbeam's, for each job. The libraries take turns, and the first turn is checked."""

    def predict(model: Any) -> Any:
        return model.inplace_predict(rows) if hasattr(model, "inplace_predict") else model.predict(rows)

    jobs = {library: _jobs(model, folder / library) for library, model in models.items()}
    speedups = {}
    for kind in jobs["xgboost"]:
        seconds: dict[str, list[float]] = {library: [] for library in models}
        for turn in range(1 + repeats):
            for library, model in models.items():
                job = jobs[library][kind]
                time.sleep(_SETTLING_SECONDS)
                start = time.perf_counter()
                result = job.call()
                seconds[library].append(time.perf_counter() - start)
                if turn == 0:
                    np.testing.assert_array_equal(predict(job.to_model(result)), predict(model), f"{library}, {kind}")
                del result
        speedups[kind] = statistics.median(seconds["xgboost"][1:]) / statistics.median(seconds["hornbeam"][1:])
    return speedups


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--trees", type=int, nargs="+", default=[1000, 100])
    add("--depths", type=int, nargs="+", default=[4, 6, 8])
    add("--columns", nargs="+", choices=["numeric", "categorical"], default=["numeric", "categorical"])
    add("--threads", type=int, default=2)
    add("--repeats", type=int, default=3, help="the median is reported (default: 3)")
    add("--folder", type=Path, help="where the files are written (default: the temporary folder)")
    arguments = parser.parse_args(argv)
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)
    results = {}
    for columns in arguments.columns:
        frame, labels = _table(columns == "categorical")
        for n_trees in arguments.trees:
            for depth in arguments.depths:
                settings = {"n_estimators": n_trees, "max_depth": depth, "learning_rate": 0.03}
                estimators = {
                    library: import_module(library).XGBRegressor(**settings, enable_categorical=True).fit(frame, labels)
                    for library in _LIBRARIES
                }
                trained = {library: estimator.get_booster() for library, estimator in estimators.items()}
                loaded = {library: type(own)(model_file=own.save_raw()) for library, own in trained.items()}
                for name, models in {"trained": trained, "loaded": loaded, "estimator": estimators}.items():
                    with TemporaryDirectory(dir=arguments.folder) as folder:
                        speedups = _speedups(models, frame[:100], Path(folder), arguments.repeats)
                    results[f"{n_trees}x{depth} {columns}, {name}"] = speedups
    print("Hornbeam's speed, as a multiple of XGBoost's:")
    print(pd.DataFrame(results).T.to_string(float_format="{:.2f}".format, na_rep=""))


if __name__ == "__main__":
    main()
