"""Run one of the project's tasks: python -m scripts.tasks TASK [ARGUMENTS].

Each task first sets up the virtual environment that it needs. `make TASK ARGS=...` does the same.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from scripts.environments import Environment

TASKS: dict[str, Callable[..., None]] = {}
_IN_PARALLEL = "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile"


def _task(function: Callable[..., None]) -> Callable[..., None]:
    TASKS[function.__name__.replace("_", "-")] = function
    return function


def _for_tests() -> Environment:
    environment = Environment()
    environment.install("test", "--editable", ".[all,dask,spark]", "--group", "test")
    return environment


@_task
def demo(*_: str) -> None:
    """Train and score on real flights."""
    environment = Environment()
    environment.install("demo", "--no-deps", "--group", "demo")
    environment.run("examples.flights", Path("build", "demo"))


@_task
def test(*arguments: str) -> None:
    """Run the tests."""
    environment = _for_tests()
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(java_home, "bin") if java_home else None):
        print("Java is missing: the Spark tests need 17 or later.", flush=True)
    variables = {"PYTHONUTF8": "1"} if os.name == "nt" else {}  # the tests' own files of text are UTF-8
    environment.run("pytest", *_IN_PARALLEL, *arguments, **variables)


@_task
def test_builds(*arguments: str) -> None:
    """Run the slow tests: with bounds checks, and for other processors."""
    _for_tests().run("pytest", "-m", "slow", "tests/builds", *arguments)


@_task
def test_newest_xgboost(*arguments: str) -> None:
    """Run the tests that compare with XGBoost, with its newest version."""
    environment = _for_tests()
    xgboost = environment.install_apart("newest-xgboost", "--no-deps")
    environment.run("pytest", *_IN_PARALLEL, "-m", "xgboost", *arguments, PYTHONPATH=xgboost)


@_task
def test_oldest_numba(*arguments: str) -> None:
    """Check that the oldest supported Numba compiles every kernel, and gives the same bits."""
    environment = _for_tests()
    numba = environment.install_apart("oldest-numba")
    environment.run("pytest", "tests/platforms/test_other_numba.py", *arguments, OTHER_NUMBA=numba)


@_task
def test_tools(*arguments: str) -> None:
    """Try shap, Optuna, MLflow and others, with Hornbeam standing in for XGBoost."""
    environment = Environment(".venv-tools")
    extras = ".[arrow,pandas,plot,shap,sklearn,tune]"
    environment.install("tools", "--no-compile", "--editable", extras, "--group", "tools")
    environment.install_apart("newest-xgboost", "--no-deps")
    environment.run("pytest", "tests/tools", *arguments)


@_task
def test_arm64(*arguments: str) -> None:
    """Check that ARM64 Linux, under qemu, gives the same bits."""
    _for_tests().run("pytest", "tests/platforms/test_arm64.py", *arguments)


@_task
def test_windows(*arguments: str) -> None:
    """Check that Windows, under Wine, gives the same bits and passes the tests of files and sockets."""
    _for_tests().run("pytest", "tests/platforms/test_windows.py", *arguments)


@_task
def lint(*_: str) -> None:
    """Run ruff and strict mypy."""
    environment = _for_tests()
    environment.run("ruff", "check")
    environment.run("ruff", "format", "--check")
    environment.run("mypy")


@_task
def docs(*_: str) -> None:
    """Build the documentation site in build/docs."""
    environment = _for_tests()  # the API reference imports every module
    environment.install("docs", "--group", "docs")
    environment.run("sphinx", "-E", "-W", "--keep-going", "-q", "-b", "html", "docs", "build/docs")


@_task
def ptxas(*_: str) -> None:
    """Install NVIDIA's assembler under .venv/ptxas, for the tests of the GPU's code."""
    Environment().install_apart("ptxas")


@_task
def bench(*arguments: str) -> None:
    """Compare Hornbeam's speed with its rivals'."""
    environment = Environment(".venv-bench")
    environment.install("bench", "--editable", ".[all]", "--group", "bench")
    environment.install("newest-xgboost", "--no-deps", "--group", "newest-xgboost")
    environment.run("benchmarks", *arguments)


@_task
def check_release(*arguments: str) -> None:
    """Build the sdist and the wheel, and try them in clean environments."""
    environment = Environment()
    environment.install("release", "--group", "release")
    environment.run("scripts.check_release", *arguments)


def main(words: list[str]) -> int:
    """Run a task, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="python -m scripts.tasks",
        epilog="\n".join(f"{name:<21}{task.__doc__}" for name, task in TASKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("task", choices=TASKS, metavar="task", help="one of those below")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for pytest, the benchmarks or the release check")
    chosen = parser.parse_args(words)
    try:
        TASKS[chosen.task](*chosen.arguments)
    except subprocess.CalledProcessError as error:  # the command has printed its own error
        return error.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
