"""One measurement in a process of its own, so that no library sees another's threads or memory."""

import copy
import ctypes
import gc
import os
import pickle
import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks.libraries import LIBRARIES, Settings

MEMORY_NOTE = (
    "Memory is the peak resident size in MiB, on Linux only. 'process' is all of it: Python, the table, the library\n"
    "and its work. 'added' is the part above the level reached with the table loaded and a 1,000-row model trained."
)


@dataclass(frozen=True)
class Measurement:
    seconds: float
    added_mib: float | None
    process_mib: float | None
    loss: float


def measure(suite: str, library: str, problem_file: Path, settings: Settings) -> Measurement:
    """Run a suite's job once on a pickled problem."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_measure_here, suite, library, problem_file, settings).result()


def _measure_here(suite: str, name: str, problem_file: Path, settings: Settings) -> Measurement:
    # Some steps, such as hessboost's binning, take no thread count but these.
    os.environ.update(OMP_NUM_THREADS=str(settings.threads), RAYON_NUM_THREADS=str(settings.threads))
    prepare, library = import_module(f"benchmarks.suites.{suite}").prepare, LIBRARIES[name]
    with problem_file.open("rb") as file:
        problem = copy.deepcopy(pickle.load(file))  # a copy owns its memory, as a user's array does
    brief = replace(settings, rounds=2)
    prepare(library, problem.head(1000), brief)()
    release_memory()
    reset_peak()
    before = resident("VmRSS")
    prepare(library, problem, brief)()  # loads the code that only a large table needs
    release_memory()
    job = prepare(library, problem, settings)
    start = time.perf_counter()
    held_out_loss = job()
    seconds = time.perf_counter() - start
    peak = resident("VmHWM")
    return Measurement(seconds, peak - before if peak and before else None, peak, held_out_loss())


def release_memory() -> None:
    """Hand freed memory back to the system: reusing it would hide a later allocation."""
    gc.collect()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def reset_peak() -> None:
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")


def resident(field: str) -> float | None:
    status = Path("/proc/self/status").read_text() if sys.platform == "linux" else ""
    match = re.search(rf"{field}:\s*(\d+) kB", status)
    return int(match[1]) / 1024 if match else None
