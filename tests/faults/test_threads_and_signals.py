import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import hornbeam as xgb
from hornbeam.api.callbacks import TrainingCallback
from hornbeam.data.binning import sparse_sketch
from hornbeam.runtime.parallel import cpus

FEATURES = np.random.default_rng(0).normal(size=(9000, 6)).astype(np.float32)
LABELS = FEATURES[:, 0] * FEATURES[:, 1]


@pytest.fixture(autouse=True)
def three_cpus(monkeypatch):
    monkeypatch.setattr(cpus, "usable_cpus", lambda: 3)


def fit(matrix=None, seed=0, **options):
    matrix = xgb.DMatrix(FEATURES, LABELS) if matrix is None else matrix
    return xgb.train({"seed": seed, "subsample": 0.8}, matrix, 8, [(matrix, "train")], verbose_eval=False, **options)


def answers(booster, stop=0):
    few = xgb.DMatrix(FEATURES[:100])
    return [
        booster.inplace_predict(FEATURES, iteration_range=(0, stop)).tobytes(),
        booster.inplace_predict(FEATURES[stop : stop + 1], iteration_range=(0, stop)).tobytes(),
        booster.predict(few, pred_contribs=True, iteration_range=(0, stop)).tobytes(),
        booster.save_raw(),
    ]


def test_ctrl_c_stops_each_long_job_and_the_process_works_on(start, finish):
    words = finish(start("from tests.faults.interrupting import main; main()"))
    delays = dict(zip(words[::2], map(float, words[1::2]), strict=True))
    assert len(delays) == 7
    assert max(delays.values()) < 1, delays


def test_eight_threads_share_a_matrix_and_a_model():
    def work(number):
        return [answers(fit(matrix, number)), *(answers(shared, (number + turn) % 8) for turn in range(8))]

    matrix, shared = xgb.DMatrix(FEATURES, LABELS), fit()
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(work, range(8)))
    assert together == [work(number) for number in range(8)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_trains_and_predicts():
    def keep_busy():
        while not done.is_set():
            answers(fit(matrix))
            answers(shared)

    def child():
        os._exit(not answers(fit(matrix)) == answers(shared) == expected)

    matrix, shared, done = xgb.DMatrix(FEATURES, LABELS), fit(), threading.Event()
    expected = answers(shared)
    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        children = [multiprocessing.get_context("fork").Process(target=child, daemon=True) for _ in range(8)]
        for process in children:
            process.start()
        done.set()
        busy.result()
    for process in children:
        process.join(20)
    assert [process.exitcode for process in children] == [0] * 8


def fail(*arguments):
    raise ZeroDivisionError


class Failing(TrainingCallback):
    after_iteration = fail


@pytest.mark.parametrize("options", [{"callbacks": [Failing()]}, {"obj": fail}, {"custom_metric": fail}])
def test_an_error_in_a_callback_reaches_the_caller_and_spoils_nothing(options):
    expected, matrix = fit().save_raw(), xgb.DMatrix(FEATURES, LABELS)
    with pytest.raises(ZeroDivisionError):
        fit(matrix, **options)
    assert fit(matrix).save_raw() == expected


def test_an_error_in_a_worker_reaches_the_caller_and_spoils_nothing(monkeypatch):
    features = sparse.csr_matrix(np.where(FEATURES > 1.5, FEATURES, 0))
    expected, matrix = fit(xgb.DMatrix(features, LABELS)).inplace_predict(features), xgb.DMatrix(features, LABELS)
    with monkeypatch.context() as patch:
        patch.setattr(sparse_sketch, "summarise", fail)  # the workers call it for each block of sparse columns
        with pytest.raises(ZeroDivisionError):
            fit(matrix)
    np.testing.assert_array_equal(fit(matrix).inplace_predict(features), expected)
