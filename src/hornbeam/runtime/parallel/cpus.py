"""How many threads to use, and how much memory there is."""

import ctypes
import math
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

DEFAULT_THREADS = ContextVar("nthread", default=0)
"""What ``set_config`` has chosen, if above zero."""


def _group_quota(folder: Path) -> float:
    """The CPUs that one control group allows (version 2, then 1), or infinity."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such file, or a quota of "max"
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def container_quota(root: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> float:
    """The tightest quota of this process's control group and of those above it."""
    return min(map(_group_quota, _own_groups("cpu", root, membership)))


def physical_memory() -> int:
    """The bytes that the machine has."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def usable_memory(root: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    """The bytes that the machine has and this process's control groups allow."""
    limits = [physical_memory()]
    for folder in _own_groups("memory", root, membership):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                limits.append(int((folder / name).read_text()))
    return min(limits)


def _own_groups(controller: str, root: Path, membership: Path) -> list[Path]:
    """A container usually sees its own group as the root. A systemd service or a batch job lies below it."""
    folders = [root, root / controller]
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = root / controller if controllers else root
                group = Path(path.lstrip("/"))
                folders += [top / above for above in (group, *group.parents)]
    return folders


_own_quota = cache(container_quota)


def usable_cpus() -> int:
    """The CPUs that this process's affinity and container allow."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(allowed, _own_quota()))


def thread_count(requested: int | None) -> int:
    """The threads for a user's ``nthread``, never more than the usable CPUs.

    None, zero or less asks for the default, which also obeys ``OMP_NUM_THREADS``: that is how
    joblib, Dask and Spark share a machine between their worker processes.
    """
    if requested is None or requested <= 0:
        requested = DEFAULT_THREADS.get()
    if requested <= 0:
        limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        requested = int(limit) if limit.isdigit() else 0
    return min(requested, usable_cpus()) if requested else usable_cpus()
