"""Training from files through a ``DataIter``: against XGBoost's external memory, and under a cap on memory.

The table lies in NumPy files of 50,000 rows. The clock runs from those files to the model, binning
included, in a process that has already trained two rounds on the first few. Linux only.
"""

import argparse
import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.libraries import Settings, xgboost_parameters
from benchmarks.measure import resident
from benchmarks.problem import Problem

_BATCH_ROWS = 50_000
_WARMING_BATCHES = 2
_MIB = 1 << 20
_ROUTES = ("memory", "pages", "capped", "xgboost")


def write_batches(n_rows: int, n_columns: int, dtype: str, held_out: Path) -> None:
    """Write the batches beside the file of at most 200,000 held-out rows, which comes last."""
    from benchmarks import generated  # here, so that pandas is not in the measured processes

    problem, folder = generated.dense(n_rows, n_columns), held_out.parent
    for number, start in enumerate(range(0, n_rows, _BATCH_ROWS)):
        np.save(folder / f"{number:05}.features.npy", problem.features[start : start + _BATCH_ROWS].astype(dtype))
        np.save(folder / f"{number:05}.labels.npy", problem.labels[start : start + _BATCH_ROWS])
    np.savez(held_out, features=problem.held_out_features[:200_000], labels=problem.held_out_labels[:200_000])


def _matrix(module: Any, route: str, paths: list[Path], threads: int) -> Any:
    def labels_of(path: Path) -> Any:
        return np.load(path.with_name(path.name.replace("features", "labels")))

    class Files(module.DataIter):  # type: ignore[misc]
        at = 0

        def reset(self) -> None:
            self.at = 0

        def next(self, input_data: Callable[..., None]) -> bool:
            if self.at == len(paths):
                return False
            input_data(data=np.load(paths[self.at]), label=labels_of(paths[self.at]))
            self.at += 1
            return True

    if route == "memory":
        features = np.concatenate([np.load(path, "r") for path in paths])
        return module.QuantileDMatrix(features, np.concatenate([*map(labels_of, paths)]), nthread=threads)
    return module.ExtMemQuantileDMatrix(Files(cache_prefix=str(paths[0].with_name("cache"))), nthread=threads)


def _train(
    route: str, folder: Path, parameters: dict[str, Any], rounds: int, group: Path | None
) -> tuple[float, float, float | None, bytes]:
    if group is not None:
        (group / "cgroup.procs").write_text(str(os.getpid()))
    module = import_module("xgboost" if route == "xgboost" else "hornbeam")
    paths = sorted(folder.glob("*.features.npy"))
    module.train(parameters, _matrix(module, route, paths[:_WARMING_BATCHES], parameters["nthread"]), 2)
    start = time.perf_counter()
    matrix = _matrix(module, route, paths, parameters["nthread"])
    binning = time.perf_counter() - start
    booster = module.train(parameters, matrix, rounds)
    return time.perf_counter() - start, binning, resident("VmHWM"), bytes(booster.save_raw())


@contextmanager
def memory_group(parent: Path, cap: int, folder: Path) -> Iterator[Path]:
    """A new control group without swap. The table leaves the file cache, so that the group pays for reading it."""
    for path in folder.glob("*.npy"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    group = Path(tempfile.mkdtemp(prefix="hornbeam-", dir=parent))
    try:
        first_version = {"memory.limit_in_bytes": cap, "memory.swappiness": 0}
        limits = {"memory.max": cap, "memory.swap.max": 0} if (group / "memory.max").exists() else first_version
        for name, value in limits.items():
            (group / name).write_text(str(value))
        yield group
    finally:
        group.rmdir()


def report(route: str, folder: Path, problem: Problem, settings: Settings, group: Path | None = None) -> None:
    import hornbeam

    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        job = process.submit(_train, route, folder, xgboost_parameters(problem, settings), settings.rounds, group)
        seconds, binning, peak, file = job.result()
    booster = hornbeam.Booster(model_file=file)
    loss, digest = problem.loss(booster.inplace_predict(problem.held_out_features)), hashlib.sha256(file).hexdigest()
    print(
        f"{route:8} {seconds:7.2f} s, {binning:6.2f} of them binning; peak resident {peak:5.0f} MiB; "
        f"loss {loss:.5f}; model {digest[:8]}",
        flush=True,
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.external_memory", description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--columns", type=int, default=30)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--routes", nargs="*", choices=_ROUTES, default=["memory", "pages", "xgboost"])
    parser.add_argument("--folder", type=Path, help="keep the generated tables here, for later runs")
    parser.add_argument("--cgroup", type=Path, help="for 'capped': a memory control group in which to make another")
    arguments = parser.parse_args(argv)
    if "capped" in arguments.routes and arguments.cgroup is None:
        parser.error("the route 'capped' needs --cgroup")
    raw, settings = (
        arguments.rows * arguments.columns * np.dtype(arguments.dtype).itemsize,
        Settings(2, arguments.rounds),
    )
    with tempfile.TemporaryDirectory() as name:
        folder = (arguments.folder or Path(name)) / f"{arguments.rows}x{arguments.columns}-{arguments.dtype}"
        if not (held_out := folder / "held-out.npz").exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_batches(arguments.rows, arguments.columns, arguments.dtype, held_out)
        with np.load(held_out) as arrays:
            problem = Problem(None, np.empty(0, np.float32), arrays["features"], arrays["labels"], 2)
        print(f"{arguments.rows:,} x {arguments.columns}: {raw / _MIB:.0f} MiB, a quarter is {raw / 4 / _MIB:.0f}")
        for route in arguments.routes:
            if route == "capped":
                with memory_group(arguments.cgroup, raw // 4, folder) as group:
                    report(route, folder, problem, settings, group)
            else:
                report(route, folder, problem, settings)


if __name__ == "__main__":
    main()
