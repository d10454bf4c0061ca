"""The processor that code is compiled for, and the loading of that code into this process.

Numba's variables ``NUMBA_CPU_NAME``, ``NUMBA_CPU_FEATURES`` and ``NUMBA_BOUNDSCHECK`` are obeyed.
"""

# Compiling imports these two, which take locks at a fork. Ours must be taken first, and later hooks run first.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

lock = threading.RLock()
"""Held while compiling or loading."""

held_over_fork: list[Any] = [lock]
"""Locks that a child must not inherit from another thread. Whoever adds one holds the first."""


def _before_fork() -> None:
    for each in held_over_fork:
        each.acquire()


def _after_fork() -> None:
    for each in held_over_fork[::-1]:
        each.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


class Target(NamedTuple):
    """All that machine code depends on, besides its source and the compiler."""

    triple: str
    cpu: str
    features: str
    checks_bounds: bool


@cache
def target() -> Target:
    """This processor, unless another is named. A named one has its own features, and none of this one's."""
    cpu = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if cpu else _host_features())
    checks_bounds = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"
    return Target(llvm.get_process_triple(), cpu or llvm.get_host_cpu_name(), features, checks_bounds)


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot list them on every system
        return ""


@cache
def target_machine() -> Any:
    """LLVM's code generator, with the settings that its loader needs."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features, _ = target()
    family = llvm.Target.from_triple(triple)
    if family.name == "x86-64":  # or a name that LLVM does not know would end the process, where a warning will do
        features = f"+64bit,{features}"
    relocation = {"x86": "static", "ppc": "pic"}.get(family.name[:3], "default")
    return family.create_target_machine(cpu, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())


def load(symbol: str, object_file: bytes) -> int:
    """Link machine code into this process for good, and return the address of a function in it."""
    with lock:
        _engine().add_object_file(llvm.ObjectFileRef.from_data(object_file))
        _engine().finalize_object()
        return int(_engine().get_function_address(symbol))
