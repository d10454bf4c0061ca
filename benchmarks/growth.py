"""How Hornbeam's cost grows with a problem, and under too many threads: python -m benchmarks.growth [NAME ...]."""

import argparse
import os
import pickle
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import hornbeam
from benchmarks import generated
from benchmarks.libraries import LIBRARIES, Settings
from benchmarks.measure import Measurement, measure, reset_peak, resident
from benchmarks.problem import Problem
from hornbeam.runtime.parallel import cpus

_N_PROCESSES = 4
_Case = tuple[Problem, int]  # with its number of rounds


def _classes(n_classes: int) -> Problem:
    random = np.random.default_rng(0)
    labels = np.arange(10_000) % n_classes
    features = 2 * random.normal(size=(n_classes, 10))[labels] + random.normal(size=(len(labels), 10))
    return Problem.split(features.astype(np.float32), labels, n_classes)


def _levels(n_levels: int) -> Problem:
    random = np.random.default_rng(0)
    codes = random.integers(n_levels, size=(4, 500_000))
    frame = pd.DataFrame({f"c{j}": pd.Categorical.from_codes(line, range(n_levels)) for j, line in enumerate(codes)})
    return Problem.split(frame, (codes[0] < 32) * 8 + random.normal(size=n_levels)[codes[1]], n_classes=0)


_AXES: dict[str, tuple[int, int, Callable[[int], _Case]]] = {
    "rows": (200_000, 2_000_000, lambda size: (generated.dense(size, 20), 20)),
    "columns": (200, 2_000, lambda size: (generated.dense(20_000, size), 20)),
    "sparse-rows": (200_000, 2_000_000, lambda size: (generated.sparse(size, 1_000, 10), 10)),
    "sparse-columns": (100_000, 1_000_000, lambda size: (generated.sparse(50_000, size), 10)),
    "classes": (50, 500, lambda size: (_classes(size), 5)),
    "levels": (6_000, 60_000, lambda size: (_levels(size), 20)),
    "trees": (500, 5_000, lambda size: (generated.dense(5_000, 20), size)),
    "one-drop": (200, 2_000, lambda size: (generated.dense(5_000, 20).with_parameters(one_drop=True), size)),
    "rate-drop": (200, 2_000, lambda size: (generated.dense(5_000, 20).with_parameters(rate_drop=0.1), size)),
    "depth": (10, 20, lambda size: (generated.dense(500_000, 20).with_parameters(max_depth=size), 5)),
}


def _measure_checked(problem: Problem, rounds: int) -> Measurement:
    """The model must beat the best constant on the held-out rows."""
    with TemporaryDirectory() as folder:
        Path(folder, "problem").write_bytes(pickle.dumps(problem))
        result = measure(
            "training", "hornbeam", Path(folder, "problem"), Settings(rounds=rounds, eta=min(0.1, 20 / rounds))
        )
    labels = problem.held_out_labels
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    if not result.loss < (constant := -shares @ np.log(shares) if problem.n_classes else labels.std()):
        raise SystemExit(f"the loss is {result.loss}, and a constant's is {constant}")
    return result


def _grow(axis: str) -> str:
    low, high, make = _AXES[axis]
    small, large = (_measure_checked(*make(size)) for size in (low, high))
    line = f"{low:,} to {high:,}: {small.seconds:.3f} to {large.seconds:.3f} s ({large.seconds / small.seconds:.1f}x)"
    if small.added_mib and large.added_mib:
        line += f", {small.added_mib:.0f} to {large.added_mib:.0f} MiB ({large.added_mib / small.added_mib:.1f}x)"
    return line


def _train_with_the_others(threads: int, barrier: Any) -> tuple[float, float]:
    cpus.usable_cpus = lambda: threads  # Hornbeam would not start more threads than there are cores
    problem, train = generated.dense(100_000, 28), LIBRARIES["hornbeam"].train
    train(problem, Settings(threads, rounds=2))
    barrier.wait()
    start = time.perf_counter()
    predict = train(problem, Settings(threads, rounds=200))
    return time.perf_counter() - start, problem.loss(predict(problem.held_out_features))


def _oversubscribe() -> str:
    """The slowest of four processes. With 2 threads each they fill the cores that they see, and with 4 twice over."""
    seconds: dict[int, list[float]] = {1: [], 2: [], 4: []}
    losses, context = set(), get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(_N_PROCESSES, context) as pool:
        barrier = manager.Barrier(_N_PROCESSES)
        for threads in [*seconds] * 3:
            results = list(pool.map(partial(_train_with_the_others, threads), [barrier] * _N_PROCESSES))
            seconds[threads].append(max(time for time, _ in results))
            losses |= {loss for _, loss in results}
    if len(losses) != 1:
        raise SystemExit(f"the models differ: their losses are {losses}")
    base = median(seconds[1])
    parts = (f"{threads} each {median(runs):.2f} s ({median(runs) / base:.2f}x)" for threads, runs in seconds.items())
    return f"{_N_PROCESSES} processes on {os.cpu_count()} cores, threads: {', '.join(parts)}"


def _pass_two_billion_cells() -> str:
    """The only telling column is the last, and the label depends on it in the last rows alone, past cell 2**31."""
    n_rows, n_columns, tail = 2_200_000, 1_000, 40_000
    pattern = np.random.default_rng(0).integers(0, 20, (1_000, n_columns), np.int8)  # 20 codes take a byte each
    features, labels = np.tile(pattern, (n_rows // len(pattern), 1)), np.zeros(n_rows, np.float32)
    features[-tail:, -1], labels[-tail:] = 20, 1
    reset_peak()
    start = time.perf_counter()
    booster = hornbeam.train({"eta": 1, "lambda": 0, "max_depth": 2}, hornbeam.DMatrix(features, labels), 1)
    seconds = time.perf_counter() - start
    if not np.allclose(booster.inplace_predict(features), labels, atol=1e-3):
        raise SystemExit("the model has not learned the last rows")
    return f"{features.size:,} cells: {seconds:.1f} s, {resident('VmHWM'):.0f} MiB in the process"


def main(argv: Sequence[str] | None = None) -> None:
    jobs: dict[str, Callable[[], str]] = {axis: partial(_grow, axis) for axis in _AXES}
    jobs |= {"oversubscription": _oversubscribe, "cells": _pass_two_billion_cells}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(jobs)}; all by default")
    for name in parser.parse_args(argv).names or jobs:
        print(f"{name}: {jobs[name]()}", flush=True)


if __name__ == "__main__":
    main()
