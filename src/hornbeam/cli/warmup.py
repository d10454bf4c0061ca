"""Compile everything now, so that no later process has to."""

import argparse
import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

from hornbeam.cli.rehearsal import rehearse
from hornbeam.runtime.jit import cache, machine, notice, subroutines
from hornbeam.runtime.jit.decorators import EntryPoint, Task, all_entry_points

_PACKAGE = Path(__file__).parents[1]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none: the environment chooses the folder and the processor."""


def run(arguments: argparse.Namespace) -> None:
    notice.silence()
    os.environ[cache.USE_PRECOMPILED] = "0"  # precompiled code may be for a baseline, and not for this very processor
    print(f"Compiling for {machine.target().cpu}. This takes up to a minute.")
    import_compiled_modules()
    for step in _steps():
        step()
        if any(entry.addresses and not entry.cache.folder for entry in cpu_entry_points()):
            tried = " or ".join(map(str, cache.folders()))
            raise OSError(f"the cache cannot be written to {tried}; set NUMBA_CACHE_DIR to a folder that can be")
    folders = sorted({str(entry.cache.folder) for entry in cpu_entry_points() if entry.addresses})
    print(f"The cache is ready in {' and '.join(folders)}.")


def _is_for_the_cpu(module: str) -> bool:
    return module.startswith("hornbeam.") and not module.startswith("hornbeam.learner.gpu.")


def cpu_entry_points() -> list[EntryPoint]:
    """The tasks, kernels and subroutines that a process without a GPU may need."""
    return [entry for entry in all_entry_points if _is_for_the_cpu(entry.function.__module__)]


def import_compiled_modules() -> None:
    """Import the modules that define compiled functions. Some of the others need optional packages."""
    for path in sorted(_PACKAGE.rglob("*.py")):
        module = ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts)
        if _is_for_the_cpu(module) and b"\nfrom hornbeam.runtime.jit.decorators import" in path.read_bytes():
            import_module(module)


def _steps() -> Iterator[Callable[[], object]]:
    """A task's types are declared, a kernel's are those of a real call, and a subroutine's are in its callers' code."""
    for entry in cpu_entry_points():
        if isinstance(entry, Task):
            yield partial(getattr, entry, "address")
    yield rehearse
    yield from subroutine_steps()


def subroutine_steps() -> Iterator[Callable[[], object]]:
    """Steps that compile every subroutine that the loaded code may call, directly or not."""
    done: set[bytes] = set()
    while waiting := {request for entry in cpu_entry_points() for request in entry.requests} - done:
        yield from (partial(subroutines.address_for, request) for request in waiting)
        done |= waiting
