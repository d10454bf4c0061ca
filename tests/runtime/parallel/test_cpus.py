import math
import os

import pytest

from hornbeam.runtime.parallel import cpus


@pytest.fixture
def machine(monkeypatch):
    """Twelve CPUs in the affinity mask, and no other limit."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(12)), raising=False)
    monkeypatch.setattr(cpus, "_own_quota", lambda: math.inf)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(("requested", "expected"), [(None, 12), (0, 12), (-1, 12), (5, 5), (100, 12)])
def test_affinity_caps_the_threads(machine, requested, expected):
    assert cpus.thread_count(requested) == expected


def test_a_quota_caps_the_threads(machine, monkeypatch):
    monkeypatch.setattr(cpus, "_own_quota", lambda: 3)
    assert [cpus.thread_count(requested) for requested in (None, 2, 8)] == [3, 2, 3]


@pytest.mark.parametrize(("value", "expected"), [("3", 3), ("4,2", 4), ("99", 12), ("0", 12), ("", 12), ("many", 12)])
def test_the_environment_limits_only_the_default(machine, monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert (cpus.thread_count(None), cpus.thread_count(7)) == (expected, 7)


def test_joblibs_workers_keep_to_their_share(monkeypatch):
    joblib = pytest.importorskip("joblib")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(cpus.thread_count)(None)]) == [1]


def version_1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, math.inf),
        (None, {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/jobs/mine\n", {"jobs/mine/cpu.max": "300000 100000", "jobs/other/cpu.max": "100000 100000"}, 3),
        ("0::/jobs/mine\n", {"jobs/mine/cpu.max": "600000 100000", "jobs/cpu.max": "400000 100000"}, 4),
        ("4:cpu,cpuacct:/\n", version_1("cpu", -1), math.inf),
        ("4:cpu,cpuacct:/docker/not-mounted\n", version_1("cpu", 200000), 2),
        ("5:cpuset:/other\n4:cpu,cpuacct:/mine\n", version_1("cpu/mine", 500000) | version_1("cpu/other", 100000), 5),
    ],
)
def test_the_tightest_quota_above_the_process_counts(tmp_path, membership, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    if membership:
        (tmp_path / "membership").write_text(membership)
    assert cpus.container_quota(tmp_path, tmp_path / "membership") == expected


def test_the_machines_memory_is_known_on_every_system():
    assert 2**28 < cpus.physical_memory() < 2**48
