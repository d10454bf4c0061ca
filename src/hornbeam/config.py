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

__all__ = ["build_info", "config_context", "get_config", "set_config"]

_READERS = {"nthread": whole(-(2**31)), "use_cuda_async_pool": flag, "use_rmm": flag, "verbosity": whole(0, 3)}
_SETTINGS: dict[str, ContextVar[Any]] = {
    "nthread": DEFAULT_THREADS,
    "use_cuda_async_pool": ContextVar("use_cuda_async_pool", default=False),
    "use_rmm": ContextVar("use_rmm", default=False),
    "verbosity": ContextVar("verbosity", default=1),
}


def get_config() -> dict[str, Any]:
    """Return the global settings that are in force in this thread.

    Returns
    -------
    dict
        The value of each setting that ``set_config`` takes. An ``nthread`` of 0 stands for all usable CPUs.

    Examples
    --------
    >>> import hornbeam
    >>> hornbeam.get_config()
    {'nthread': 0, 'use_cuda_async_pool': False, 'use_rmm': False, 'verbosity': 1}
    """
    return {name: setting.get() for name, setting in _SETTINGS.items()}


def set_config(
    *,
    nthread: int | None = None,
    verbosity: int | None = None,
    use_rmm: bool | None = None,
    use_cuda_async_pool: bool | None = None,
    **others: Any,
) -> None:
    """Change global settings for this thread. A setting that is not given stays as it is.

    Parameters
    ----------
    nthread : int, optional
        The number of threads for calls that name none themselves. It is 0 at first, which stands for all usable CPUs,
        within the limit of ``OMP_NUM_THREADS``.
    verbosity : {0, 1, 2, 3}, optional
        A value of 0 silences the notice that kernels are being compiled, for the rest of the process. Other values have
        no effect. It is 1 at first.
    use_rmm : bool, optional
        It has no effect, and is accepted because XGBoost takes it.
    use_cuda_async_pool : bool, optional
        It has no effect, and is accepted because XGBoost takes it.
    **others : object
        Any other name is refused, with a guess at the one that was meant.

    Raises
    ------
    ValueError
        If a setting is unknown, or its value is not allowed. Nothing is changed then.

    Examples
    --------
    >>> import hornbeam
    >>> hornbeam.set_config(nthread=2)
    >>> hornbeam.get_config()["nthread"]
    2
    >>> hornbeam.set_config(nthread=0)
    """
    for name in others:
        raise unknown("setting", name, _READERS)
    given = {"nthread": nthread, "verbosity": verbosity, "use_rmm": use_rmm, "use_cuda_async_pool": use_cuda_async_pool}
    checked = {name: _READERS[name](name, value) for name, value in given.items() if value is not None}
    for name, value in checked.items():
        _SETTINGS[name].set(value)
    if checked.get("verbosity") == 0:
        notice.silence()


@contextmanager
def config_context(
    *,
    nthread: int | None = None,
    verbosity: int | None = None,
    use_rmm: bool | None = None,
    use_cuda_async_pool: bool | None = None,
    **others: Any,
) -> Iterator[None]:
    """Change global settings for the length of a ``with`` block.

    Parameters
    ----------
    nthread : int, optional
        The number of threads for calls in the block that name none themselves. 0 stands for all usable CPUs.
    verbosity : {0, 1, 2, 3}, optional
        A value of 0 silences the notice that kernels are being compiled, and it stays silent after the block.
    use_rmm, use_cuda_async_pool : bool, optional
        They have no effect, and are accepted because XGBoost takes them.
    **others : object
        Any other name is refused with a ``ValueError``.

    Returns
    -------
    context manager
        When the block ends, even by an error, it restores the settings that were in force before.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> with hornbeam.config_context(nthread=1):
    ...     booster = hornbeam.train({}, data)
    """
    old = get_config()
    set_config(nthread=nthread, verbosity=verbosity, use_rmm=use_rmm, use_cuda_async_pool=use_cuda_async_pool, **others)
    try:
        yield
    finally:
        set_config(**old)


def build_info() -> dict[str, Any]:
    """Describe the installation, as a bug report needs it.

    Returns
    -------
    dict
        ``python``, ``numpy``, ``numba`` and ``llvmlite`` are versions. ``cpu`` is the processor that kernels are
        compiled for, and ``usable_cpus`` is how many this process may use. ``USE_CUDA`` says whether CuPy is installed.
        XGBoost's other flags, such as ``USE_OPENMP``, are always False.

    Examples
    --------
    >>> import hornbeam
    >>> hornbeam.build_info()["usable_cpus"] >= 1
    True
    """
    from importlib.metadata import version

    absent = dict.fromkeys(("DEBUG", "USE_FEDERATED", "USE_NCCL", "USE_OPENMP", "USE_RMM"), False)
    host = {"python": platform.python_version(), "cpu": machine.target().cpu, "usable_cpus": usable_cpus()}
    versions = {name: version(name) for name in ("numpy", "numba", "llvmlite")}
    return absent | {"USE_CUDA": find_spec("cupy") is not None} | host | versions
