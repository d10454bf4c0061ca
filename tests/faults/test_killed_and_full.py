"""A process that dies, or runs out of room, while it writes."""

import errno
import signal

import numpy as np
import pytest

import hornbeam as xgb
from hornbeam.api.callbacks import TrainingCheckPoint

PARAMS = {"subsample": 0.7, "colsample_bynode": 0.7, "rate_drop": 0.2}


def matrix():
    features = np.random.default_rng(0).normal(size=(2000, 5))
    return xgb.DMatrix(features, features[:, 0] * features[:, 1])


TRAIN = """
    import resource, signal, sys
    from tests.faults.test_killed_and_full import *
    folder, booster = sys.argv[1], xgb.train(PARAMS, matrix(), 12)
    size = len(booster.save_raw())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
"""


def test_a_run_killed_inside_a_checkpoint_resumes_to_the_same_model(start, tmp_path):
    """Left to its default, the signal for a file that is too long ends the process in the middle of the write."""
    script = """
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    xgb.train(PARAMS, matrix(), 30, callbacks=[TrainingCheckPoint(folder, interval=5)])
    """
    assert start(TRAIN + script, tmp_path).wait(600) == -signal.SIGXFSZ
    assert len(list(tmp_path.glob(".hornbeam-*.tmp"))) == 1
    latest = TrainingCheckPoint(tmp_path).latest()
    assert latest.name == "model_10.ubj"
    assert xgb.train(PARAMS, matrix(), 19, xgb_model=latest).save_raw() == xgb.train(PARAMS, matrix(), 30).save_raw()


def test_a_file_that_is_saved_over_and_over_is_whole_at_every_moment_and_after_a_kill(start, tmp_path):
    script = """
    while True:
        for part in booster, booster[:3]:
            part.save_model(folder + "/model.ubj")
        if size:
            size = print("saved")
    """
    child, path, seen = start(TRAIN + script, tmp_path), tmp_path / "model.ubj", set()
    assert child.stdout.readline() == "saved\n"
    while len(seen) < 2 and child.poll() is None:
        seen |= {path.read_bytes() for _ in range(3000)}
    child.kill()
    assert child.wait() == -signal.SIGKILL
    assert {xgb.Booster(model_file=data).num_boosted_rounds() for data in seen | {path.read_bytes()}} == {3, 12}


def test_a_full_disk_is_an_error_that_keeps_the_old_files(start, finish, tmp_path):
    script = """
    checkpoint = TrainingCheckPoint(folder, interval=1)
    writers = [booster.save_model, booster.dump_model, matrix().save_binary]
    writers.append(lambda path: xgb.train(PARAMS, matrix(), 2, callbacks=[checkpoint]))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    for write in writers:
        with pytest.raises(OSError, match="model_1.ubj") as caught:
            write(folder + "/model_1.ubj")
        print(caught.value.errno == errno.EFBIG)
    """
    (tmp_path / "model_1.ubj").write_text("old")
    assert finish(start(TRAIN + script, tmp_path)) == ["True"] * 4
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_full_device_is_an_error():
    with pytest.raises(OSError, match="No space") as caught:
        xgb.train({}, matrix(), 1).save_model("/dev/full")
    assert caught.value.errno == errno.ENOSPC
