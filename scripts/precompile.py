"""Compile what common first jobs need into a folder: python -m scripts.precompile FOLDER.

Building a wheel runs this, and the folder becomes ``hornbeam/_precompiled``. Its files are entries of the kernel
cache, for the building machine's processor and for each baseline of its architecture, such as x86-64-v3.

One process runs the jobs, to learn which tasks and kernels they reach. Then a process for each processor compiles
those without running them, so a machine with AVX2 can make code for AVX-512.
"""

import argparse
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

import hornbeam as xgb
from hornbeam.cli import warmup
from hornbeam.runtime.jit import cache, machine, notice
from hornbeam.runtime.jit.decorators import Kernel, Task
from hornbeam.runtime.parallel.team import _run_or_serve

_ROWS_AND_ROUNDS = (200, 3), (2000, 100), (70_000, 3)  # the size of a job decides which loops it takes


def run_common_jobs() -> None:
    """Regression and classification, on numbers and on categories, as ``train`` and the estimators do them."""
    random = np.random.default_rng(0)
    for n_rows, n_rounds in _ROWS_AND_ROUNDS:
        numbers = random.normal(size=(n_rows, 9))
        y = numbers[:, 0] + numbers[:, 1]
        levels = np.column_stack([y > 0, np.digitize(y, np.linspace(-3, 3, 30)), random.integers(0, 999, n_rows)])
        problems: list[tuple[dict[str, Any], Any]] = [
            ({}, y),
            ({"subsample": 0.8, "colsample_bytree": 0.8}, y),
            ({"objective": "binary:logistic", "eval_metric": ["logloss", "auc"]}, y > 0),
            ({"objective": "multi:softprob", "num_class": 3}, np.digitize(y, [-1, 1])),
        ]
        for params, labels in problems:
            _fit_and_predict(params, n_rounds, numbers, labels, None)
            _fit_and_predict(params, n_rounds, levels, labels, ["c", "c", "q"])


def _fit_and_predict(params: dict[str, Any], n_rounds: int, X: Any, y: Any, feature_types: list[str] | None) -> None:
    for kind in xgb.DMatrix, xgb.QuantileDMatrix:
        matrix = kind(X, y, feature_types=feature_types)
        held_out = xgb.DMatrix(X[::2], y[::2], feature_types=feature_types)
        booster = xgb.train(params, matrix, n_rounds, evals=[(held_out, "held out")], verbose_eval=False)
        booster.predict(xgb.DMatrix(X, feature_types=feature_types))
    loaded = pickle.loads(pickle.dumps(booster))
    for n_rows in 1, 50, len(X):
        loaded.inplace_predict(X[:n_rows])


class Loaded(NamedTuple):
    """What a process has loaded."""

    signatures: dict[str, list[Any]]
    """The argument types of each entry point, by its name."""
    files: dict[str, Path]
    """Their entries, by the names that they get in the folder."""


def _compile_without_running(signatures: dict[str, list[Any]]) -> None:
    """Compile some tasks and kernels, and all their subroutines, which the user's Numba may be unable to add."""
    warmup.import_compiled_modules()
    for entry in warmup.cpu_entry_points():
        for signature in signatures.get(entry.cache.name, ()):
            if isinstance(entry, Task):
                _ = entry.address
            elif isinstance(entry, Kernel):
                entry.address_of(signature, "kernel", signature)
    for step in warmup.subroutine_steps():
        step()


def serve() -> None:
    """A child process reads the signatures to compile, or None to run the jobs, and writes a ``Loaded``."""
    notice.silence()
    if signatures := pickle.load(sys.stdin.buffer):
        _compile_without_running(signatures)
    else:
        run_common_jobs()
        _ = _run_or_serve.address  # only several threads reach it, and this machine may have one core
    entries = warmup.cpu_entry_points()
    signatures = {entry.cache.name: list(entry.addresses) for entry in entries}
    files = {name: path for entry in entries for name, path in entry.cache.files.items()}
    pickle.dump(Loaded(signatures, files), sys.stdout.buffer)


def _in_child(scratch: Path, processor: tuple[str, str], signatures: dict[str, list[Any]] | None) -> Any:
    """Run ``serve`` with its cache in ``scratch``. Naming the processor keeps a baseline's code from standing in."""
    cpu, features = processor
    variables = {"NUMBA_CACHE_DIR": str(scratch), "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    script = "import sys; sys.path[:] = sys.argv[1:]; from scripts.precompile import serve; serve()"
    command = [sys.executable, "-c", script, *sys.path]
    answer = subprocess.check_output(command, input=pickle.dumps(signatures), env=os.environ | variables)
    return pickle.loads(answer)


def precompile(folder: Path) -> None:
    """Replace the folder's entries. Those that the package already has are not compiled again."""
    own = machine.target().cpu, machine.target().features
    processors = [*((name, machine.named_features(name)) for name in machine.baselines()), own]
    with TemporaryDirectory() as name, ThreadPoolExecutor() as threads:
        scratch = Path(name)
        signatures = _in_child(scratch, own, None).signatures
        results = list(threads.map(lambda processor: _in_child(scratch, processor, signatures), processors))
        files = {name: path for result in results for name, path in result.files.items()}
        new_index = scratch / "hornbeam" / cache.IMPORT_INDEX
        files[cache.IMPORT_INDEX] = new_index if new_index.exists() else cache.PRECOMPILED / cache.IMPORT_INDEX
        contents = {name: path.read_bytes() for name, path in files.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("*.nbc"):
        old.unlink()
    for name, content in contents.items():
        (folder / name).write_bytes(content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    precompile(parser.parse_args().folder)
