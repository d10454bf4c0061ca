"""Training on Spark and on Dask, against XGBoost's modules for them.

Both engines get two workers of one thread, on loopback. The clock runs from a frame in the engine's memory
to the model, after two rounds on a few rows have loaded the library in each worker.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hornbeam
from benchmarks import generated
from benchmarks.libraries import Settings, xgboost_parameters
from benchmarks.problem import Problem

Train = Callable[[str, dict[str, Any], int, bool], Any]
"""From a library's name, parameters, rounds, and whether to use only a few rows, to a Booster."""

_N_WORKERS = 2
_WARMING_SHARE = 0.05


@contextmanager
def on_dask(folder: Path) -> Iterator[Train]:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster, wait

    options: dict[str, Any] = {"n_workers": _N_WORKERS, "threads_per_worker": 1, "host": "127.0.0.1"}
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        frame = dd.read_parquet(folder).persist()
        wait(frame)

        def train(library: str, parameters: dict[str, Any], rounds: int, few: bool) -> Any:
            module, rows = import_module(f"{library}.dask"), frame.sample(frac=_WARMING_SHARE) if few else frame
            matrix = module.DaskQuantileDMatrix(client, rows.drop(columns="label"), rows["label"])
            return module.train(client, parameters, matrix, rounds)["booster"]

        yield train


@contextmanager
def on_spark(folder: Path) -> Iterator[Train]:
    from pyspark.sql import SparkSession

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    settings: dict[str, Any] = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.memory": "4g"}
    with SparkSession.builder.master(f"local[{_N_WORKERS}]").config(map=settings).getOrCreate() as spark:
        frame = spark.read.parquet(str(folder)).cache()
        frame.count()

        def train(library: str, parameters: dict[str, Any], rounds: int, few: bool) -> Any:
            given = {name: value for name, value in parameters.items() if name not in ("objective", "nthread")}
            estimator = import_module(f"{library}.spark").SparkXGBClassifier(
                features_col=frame.columns[:-1], num_workers=_N_WORKERS, n_estimators=rounds, verbose=False, **given
            )
            return estimator.fit(frame.sample(_WARMING_SHARE) if few else frame).get_booster()

        yield train


def write_partitions(problem: Problem, folder: Path) -> None:
    for number, rows in enumerate(np.array_split(np.arange(len(problem.labels)), _N_WORKERS)):
        frame = pd.DataFrame(problem.features[rows]).add_prefix("x").assign(label=problem.labels[rows])
        frame.to_parquet(folder / f"{number}.parquet", compression=None, use_dictionary=False)


def main(argv: Sequence[str] | None = None) -> None:
    engines = {"dask": on_dask, "spark": on_spark}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.engines", description=__doc__)
    parser.add_argument("engine", choices=engines)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--columns", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--libraries", nargs="+", choices=["hornbeam", "xgboost"], default=["hornbeam", "xgboost"])
    arguments = parser.parse_args(argv)
    problem = generated.dense(arguments.rows, arguments.columns)
    parameters = xgboost_parameters(problem, Settings(threads=1))
    with tempfile.TemporaryDirectory() as folder:
        write_partitions(problem, Path(folder))
        with engines[arguments.engine](Path(folder)) as train:
            for library in arguments.libraries:
                train(library, parameters, 2, True)
                start = time.perf_counter()
                booster = train(library, parameters, arguments.rounds, False)
                seconds, model = time.perf_counter() - start, hornbeam.interop.as_booster(booster)
                loss = problem.loss(model.inplace_predict(problem.held_out_features, validate_features=False))
                print(f"{library}.{arguments.engine}: {seconds:.2f} s, loss {loss:.5f}", flush=True)


if __name__ == "__main__":
    main()
