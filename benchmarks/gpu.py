"""Training on a large machine against XGBoost: on its GPU, and on 1, 4 and all of its cores.

The clock runs from a float32 array on the host to the model, with kernels already compiled. All
runs share a process, because a table of gigabytes and a CUDA context take long to set up.
"""

import argparse
import os
import time
from collections.abc import Sequence
from dataclasses import replace

from benchmarks import generated, report
from benchmarks.libraries import LIBRARIES, Settings
from benchmarks.measure import Measurement
from benchmarks.problem import Problem

_NAMES = ("hornbeam", "xgboost")


def compare(problem: Problem, settings: Settings, repeats: int) -> None:
    print(f"\n{problem.describe()}; {settings}", flush=True)
    runs: dict[str, list[Measurement]] = {name: [] for name in _NAMES}
    for name in _NAMES:
        LIBRARIES[name].train(problem.head(100_000), replace(settings, rounds=2))
    for name in _NAMES * repeats:
        start = time.perf_counter()
        predict = LIBRARIES[name].train(problem, settings)
        seconds = time.perf_counter() - start
        runs[name].append(Measurement(seconds, None, None, problem.loss(predict(problem.held_out_features))))
    print(report.case_table(runs, "xgboost"), flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported (default: 3)")
    arguments, n_cores = parser.parse_args(argv), os.cpu_count() or 1
    if arguments.device == "cuda":
        for shape in ((10_000_000, 28), (1_000_000, 500)):
            compare(replace(generated.dense(*shape), depth=8), Settings(n_cores, device="cuda"), arguments.repeats)
        return
    for shape in ((1_000_000, 28), (50_000, 500)):
        problem = generated.dense(*shape)
        for threads in sorted({1, min(4, n_cores), n_cores}):
            compare(problem, Settings(threads), arguments.repeats)


if __name__ == "__main__":
    main()
