"""Where training's time goes, and how near histograms come to the machine's limit: python -m benchmarks.histograms.

One thread trains, and returns to Python after each step so that the step can be timed. An *addition* puts one
row into one cell. Features with few values share one, so the time per row and feature can be the lower.
"""

import argparse
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

import hornbeam
from benchmarks.cases import find_cases
from benchmarks.libraries import Settings, xgboost_parameters
from benchmarks.problem import Problem
from hornbeam.learner.cpu import driver, grower
from hornbeam.learner.growth import steps
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.team import Team

_CASES = ("one-thread", "shallow", "tall", "wide", "claims", "fremtpl2", "higgs")


@kernel
def _add_bare(words: NDArray[np.uint64], cells: NDArray[np.int64], repeats: int) -> None:
    """Additions alone: no row numbers, no gradients, and everything in the first-level cache."""
    for _ in range(repeats):
        for i in range(len(words)):
            word = words[i]
            for byte in range(8):
                cells[unsigned(264 * byte) + (word >> unsigned(8 * byte) & unsigned(0xFF))] += i


def machine_limit() -> float:
    """The least nanoseconds that an addition takes."""
    words, repeats, times = np.random.default_rng(0).integers(2**64, size=512, dtype=np.uint64), 2000, []
    for _ in range(9):
        cells, start = np.zeros(264 * 8, np.int64), time.perf_counter()
        _add_bare(words, cells, repeats)
        times.append(time.perf_counter() - start)
        if cells.sum() != 8 * repeats * np.arange(len(words)).sum():
            raise RuntimeError("the bare loop lost some additions")
    return 1e9 * min(times) / (8 * repeats * len(words))


def time_steps(problem: Problem, rounds: int) -> Counter[str]:
    """Seconds by kind of step, and the rows and additions that went into histograms."""
    totals: Counter[Any] = Counter()
    lead, parameters = Team.run_nested, xgboost_parameters(problem, Settings(threads=1))

    def lead_and_time(team: Team, work: Any, state: Any) -> None:
        step, growth, start = state.progress.step, state.progress.growth, time.perf_counter()
        is_root, n_rows = growth.n_nodes == 1, growth.n_job_rows
        lead(team, work, state)
        seconds = time.perf_counter() - start
        totals["partition"] += seconds * (step == steps.PARTITION)
        if step == steps.FIND_SPLITS:
            additions = n_rows * int(state.workspace.tiles["n_bundles"].sum())
            totals.update({"histograms": seconds, "rows": n_rows, "additions": additions})
            totals.update({"root": seconds, "root additions": additions} if is_root else {})

    def train() -> Any:
        return hornbeam.train(parameters, hornbeam.QuantileDMatrix(problem.features, problem.labels, nthread=1), rounds)

    expected = train().save_raw()
    with (
        patch.object(driver, "SLICE_NANOSECONDS", 0),
        patch.object(grower, "SLICE_NANOSECONDS", 0),
        patch.object(Team, "run_nested", lead_and_time),
    ):
        start = time.perf_counter()
        booster = train()
        totals.update({"all": time.perf_counter() - start})
    if booster.save_raw() != expected:
        raise RuntimeError("timing the steps changed the model")
    return totals


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, metavar="FOLDER")
    parser.add_argument("--cases", nargs="+", default=_CASES, metavar="NAME", help="dense and unsampled ones")
    parser.add_argument("--rounds", type=int, default=Settings.rounds)
    arguments = parser.parse_args(argv)
    cases = find_cases(arguments.tables, None)
    print(f"The bare loop takes {machine_limit():.2f} ns an addition. Histograms include folding and searching.")
    print(f"{'':12}{'ns/add, root':>14}{'all levels':>12}{'ns/row/feature':>16}{'histograms':>12}{'partition':>11}")
    for name in arguments.cases:
        if isinstance(load := cases[name], str):
            print(f"{name:12}skipped, {load}")
            continue
        problem = load()
        totals = time_steps(problem, arguments.rounds)
        spent, n_values = totals["histograms"], totals["rows"] * problem.features.shape[1]
        print(
            f"{name:12}{1e9 * totals['root'] / totals['root additions']:14.2f}{1e9 * spent / totals['additions']:12.2f}"
            f"{1e9 * spent / n_values:16.2f}{spent / totals['all']:12.0%}{totals['partition'] / totals['all']:11.0%}"
        )


if __name__ == "__main__":
    main()
