"""Settings that hold for all calls in a thread, and facts about the installation."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

from hornbeam.errors import unknown
from hornbeam.learner.params.readers import flag, whole
from hornbeam.runtime.jit import machine, notice
from hornbeam.runtime.parallel.cpus import DEFAULT_THREADS, usable_cpus

_READERS = {"nthread": whole(-(2**31)), "use_cuda_async_pool": flag, "use_rmm": flag, "verbosity": whole(0, 3)}
_SETTINGS: dict[str, ContextVar[Any]] = {
    "nthread": DEFAULT_THREADS,
    "use_cuda_async_pool": ContextVar("use_cuda_async_pool", default=False),
    "use_rmm": ContextVar("use_rmm", default=False),
    "verbosity": ContextVar("verbosity", default=1),
}


def get_config() -> dict[str, Any]:
    """The settings in force."""
    return {name: setting.get() for name, setting in _SETTINGS.items()}


def set_config(**new_config: Any) -> None:
    """Change some settings.

    ``nthread`` serves calls that name no thread count, and a ``verbosity`` of 0 silences the notice
    of compiling for the rest of the process. The others have no effect.
    """
    for name in new_config.keys() - _READERS.keys():
        raise unknown("setting", name, _READERS)
    checked = {name: _READERS[name](name, value) for name, value in new_config.items() if value is not None}
    for name, value in checked.items():
        _SETTINGS[name].set(value)
    if checked.get("verbosity") == 0:
        notice.silence()


@contextmanager
def config_context(**new_config: Any) -> Iterator[None]:
    """As ``set_config``, until the block ends."""
    old = get_config()
    set_config(**new_config)
    try:
        yield
    finally:
        set_config(**old)


def build_info() -> dict[str, Any]:
    """What kernels are compiled with and for. ``USE_CUDA`` says whether CuPy is installed."""
    from importlib.metadata import version

    absent = dict.fromkeys(("DEBUG", "USE_FEDERATED", "USE_NCCL", "USE_OPENMP", "USE_RMM"), False)
    host = {"python": platform.python_version(), "cpu": machine.target().cpu, "usable_cpus": usable_cpus()}
    versions = {name: version(name) for name in ("numpy", "numba", "llvmlite")}
    return absent | {"USE_CUDA": find_spec("cupy") is not None} | host | versions
