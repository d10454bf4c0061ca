"""Workers as processes: one is killed, or each has a network of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hornbeam
from hornbeam.api.callbacks import TrainingCheckPoint
from tests.distributed.jobs import results, share
from tests.distributed.worker import LABEL, N_ROWS, PARAMS, X


def alone(rounds):
    return hornbeam.train(PARAMS, hornbeam.DMatrix(X, LABEL), rounds).save_raw()


@pytest.fixture
def start(tmp_path):
    started = []

    def start_worker(*arguments, prefix=()):
        command = [*prefix, sys.executable, "-m", "tests.distributed.worker", tmp_path, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes))
        return started[-1]

    alone(1)  # compiles what all the workers would
    yield start_worker
    for process in started:
        process.kill()
        process.communicate()


def test_a_killed_worker_stops_the_others_and_training_resumes(tmp_path, start):
    tracker = hornbeam.RabitTracker(3, "127.0.0.1", sortby="task", timeout=100)
    tracker.start()
    (tmp_path / "job.json").write_text(json.dumps(tracker.worker_args()))
    *others, victim = [start(task, 3, 2000) for task in range(3)]
    assert victim.stdout.readline() == "training\n"
    victim.kill()
    for process in others:
        assert "ClusterError: the job has stopped: worker 2 at 127.0.0.1 was lost" in process.communicate(timeout=60)[1]
    with pytest.raises(ConnectionError, match=r"worker 2 .* was lost"):
        tracker.wait_for(60)
    assert not list(tmp_path.glob("final*"))

    latest, bounds = TrainingCheckPoint(tmp_path).latest(), (0, 100, N_ROWS)
    resumed = results(2, lambda rank: hornbeam.train(PARAMS, share(bounds, rank, X, label=LABEL), 3, xgb_model=latest))
    assert resumed[0].num_boosted_rounds() >= 8
    assert resumed[0].save_raw() == alone(resumed[0].num_boosted_rounds())


def ip(command, check=True):
    return subprocess.run(["ip", *command.split()], check=check, capture_output=True).returncode


@pytest.fixture
def namespaces():
    """Three networks on one bridge. They have no way to the machine's own network."""
    names = [f"hornbeam-{os.getpid()}-{number}" for number in range(3)]
    if sys.platform != "linux" or not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")
    if os.geteuid() or ip(f"netns add {names[0]}", check=False):
        pytest.skip("network namespaces need root, and a container that allows them")
    try:
        ip(f"-n {names[0]} link add name hub up type bridge")
        ip(f"-n {names[0]} address add 10.77.0.1/24 dev hub")
        ip(f"-n {names[0]} link set dev lo up")  # the first worker's way to the tracker beside it
        for number, name in enumerate(names[1:], 2):
            ip(f"netns add {name}")
            ip(f"-n {names[0]} link add name port{number} master hub up type veth peer name wire netns {name}")
            ip(f"-n {name} address add 10.77.0.{number}/24 dev wire")
            ip(f"-n {name} link set dev wire up")
        yield names
    finally:
        for name in names:
            ip(f"netns delete {name}", check=False)


def test_workers_in_separate_network_namespaces(tmp_path, namespaces, start):
    workers = [
        start(task, 3, 6, *["10.77.0.1"][task:], prefix=("ip", "netns", "exec", name))
        for task, name in enumerate(namespaces)
    ]
    for task, process in enumerate(workers):
        errors = process.communicate(timeout=120)[1]
        assert process.returncode == 0, errors
        assert (tmp_path / f"final-{task}.ubj").read_bytes() == alone(6)
