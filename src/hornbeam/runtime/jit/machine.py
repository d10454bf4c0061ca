"""The processor that code is compiled for, and the loading of that code into this process.

Numba's ``NUMBA_CPU_NAME``, ``NUMBA_CPU_FEATURES``, ``NUMBA_ENABLE_AVX`` and ``NUMBA_BOUNDSCHECK`` are obeyed.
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

    @property
    def has_avx512(self) -> bool:
        return "+avx512f" in self.features.split(",") or self.cpu == "x86-64-v4"


@cache
def target() -> Target:
    """This processor, unless another is named. A named one has its own features, and none of this one's."""
    cpu = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES", named_features(cpu) if cpu else _host_features())
    checks_bounds = is_switched_on("NUMBA_BOUNDSCHECK", default=False)
    return Target(llvm.get_process_triple(), cpu or llvm.get_host_cpu_name(), features, checks_bounds)


def named_features(cpu: str) -> str:
    """What is changed in LLVM's description of a named processor.

    Under x86-64-v4, LLVM would vectorise loops for half a register, which trains about 5% slower on AMD's Zen 5.
    """
    return "-prefer-256-bit" if cpu == "x86-64-v4" else ""


def is_switched_on(variable: str, default: bool) -> bool:
    """Read an environment variable as Numba reads its switches: what is not an integer counts as not set."""
    try:
        return int(os.environ.get(variable, "")) != 0
    except ValueError:
        return default


def _host_features() -> str:
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system
        return ""
    if "avx" not in features or is_switched_on("NUMBA_ENABLE_AVX", default=True):
        return str(features.flatten())
    features.update({name: False for name in features if name.startswith("avx")})
    return f"{features.flatten()},-avx"  # it comes last, or a feature that implies AVX, such as FMA, would restore it


_X86_64_V2 = {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
_X86_64_V3 = _X86_64_V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_X86_64_V4 = _X86_64_V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}


def baselines() -> dict[str, set[str]]:
    """LLVM's names for the common ground of many processors of this architecture, and the features that each needs.

    The most demanding comes last.
    """
    if target().triple.startswith("x86_64"):
        return {"x86-64-v3": _X86_64_V3, "x86-64-v4": _X86_64_V4}
    return {"generic": set()}


@cache
def baseline_target() -> Target | None:
    """The baseline whose code can stand in for the target's, if any. A processor that the user names has none."""
    present = {feature[1:] for feature in target().features.split(",") if feature.startswith("+")}
    runnable = [name for name, needed in baselines().items() if needed <= present]
    if not runnable or os.environ.get("NUMBA_CPU_NAME"):
        return None
    if "avx512f" in present and runnable[-1] != "x86-64-v4":
        return None  # its own code would pass vectors to a subroutine in wider registers than the baseline's expects
    return Target(target().triple, runnable[-1], named_features(runnable[-1]), target().checks_bounds)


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
