"""Times a new process that imports, fits 2,000 x 9 and predicts: python -m benchmarks.cold_start.

The clock covers the whole process. Hornbeam is timed in three states:

- first: the cache is empty, and the package is as it was installed, with the code that its build compiled.
- cold: that code is ignored too, so everything is compiled.
- warm: the cache is as the cold run left it.

Python's bytecode is compiled beforehand, as pip does when it installs.
"""

import argparse
import compileall
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

_JOBS = {
    "native": "predictions = xgb.train({}, xgb.DMatrix(X, y), 100).predict(xgb.DMatrix(new_X))",
    "estimator": "predictions = xgb.XGBRegressor().fit(X, y).predict(new_X)",
    "frame": "from pandas import DataFrame\n"
    "predictions = xgb.XGBRegressor().fit(DataFrame(X), y).predict(DataFrame(new_X))",
}
_SCRIPT = """
import sys
import numpy as np
import {library} as xgb
X, new_X = np.random.default_rng(0).normal(size=(2, 2000, 9))
y, new_y = X[:, 0] + X[:, 1], new_X[:, 0] + new_X[:, 1]
{job}
status = open("/proc/self/status").read() if sys.platform == "linux" else "VmHWM: nan"
print(1 - np.mean((predictions - new_y) ** 2) / new_y.var(), status.split("VmHWM:")[1].split()[0])
print(int("numba" in sys.modules))
"""
_LEAST_R2 = 0.98


class Run(NamedTuple):
    seconds: float
    peak_mib: float
    r2: float
    """On held-out rows."""
    has_compiled: bool


def run_process(library: str, job: str, cache: str, use_precompiled: bool = True) -> Run:
    command = [sys.executable, "-c", _SCRIPT.format(library=library, job=_JOBS[job])]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache, "HORNBEAM_PRECOMPILED": str(int(use_precompiled))}
    start = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"{library} failed:\n{done.stderr.decode()}")
    r2, peak_kib, has_compiled = map(float, done.stdout.split())
    if not r2 > _LEAST_R2:
        raise RuntimeError(f"{library} did not learn: its held-out R² is {r2}")
    return Run(seconds, peak_kib / 1024, r2, bool(has_compiled))


def compare(job: str, repeats: int, warm_repeats: int) -> dict[str, list[Run]]:
    """The libraries take turns."""
    runs: dict[str, list[Run]] = {"xgboost": [], "hornbeam, warm": [], "hornbeam, first": [], "hornbeam, cold": []}
    for _ in range(repeats):
        with TemporaryDirectory() as cache:
            runs["hornbeam, first"].append(run_process("hornbeam", job, cache))
        with TemporaryDirectory() as cache:
            runs["hornbeam, cold"].append(run_process("hornbeam", job, cache, use_precompiled=False))
            for _ in range(warm_repeats):
                runs["xgboost"].append(run_process("xgboost", job, cache))
                runs["hornbeam, warm"].append(run_process("hornbeam", job, cache))
    return runs


def table(job: str, runs: dict[str, list[Run]]) -> str:
    lines = [f"{job:18}{'seconds':>9}{'range':>14}{'time':>8}{'peak MiB':>10}{'compiled':>10}{'R2':>8}"]
    base = median(run.seconds for run in runs["xgboost"])
    for name, own in runs.items():
        times, peaks, scores, compiled = zip(*own, strict=True)
        seconds, spread = median(times), f"{min(times):.2f}-{max(times):.2f}"
        lines.append(
            f"  {name:16}{seconds:9.2f}{spread:>14}{seconds / base:7.2f}x{median(peaks):10.0f}"
            f"{'yes' if any(compiled) else 'no':>10}{min(scores):8.4f}"
        )
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=_JOBS, default=list(_JOBS))
    parser.add_argument("--repeats", type=int, default=3, help="first and cold runs (default: 3)")
    parser.add_argument("--warm-repeats", type=int, default=3, help="warm runs after each cold one (default: 3)")
    arguments = parser.parse_args(argv)
    for library in ("hornbeam", "xgboost"):
        if (found := find_spec(library)) is None or found.origin is None:
            parser.error(f"{library} is not installed")
        compileall.compile_dir(Path(found.origin).parent, quiet=2)
    for job in arguments.jobs:
        runs = compare(job, arguments.repeats, arguments.warm_repeats)
        print(table(job, runs))
        if runs["hornbeam, first"][0].has_compiled:
            print("The first run compiled: the source has changed since it was installed, or it was never built.")


if __name__ == "__main__":
    main()
