"""Jobs of many seconds, each stopped by a real SIGINT. ``python -m tests.faults.interrupting`` prints the delays."""

import os
import signal
import sys
import threading
import time
from dataclasses import replace

import numpy as np

import hornbeam as xgb

RANDOM = np.random.default_rng(0)
FEATURES, LABELS = RANDOM.normal(size=(4000, 8)).astype(np.float32), RANDOM.normal(size=4000)


def repeated(n_rows, n_columns):
    """A table that takes little memory: each row is the last, moved by one."""
    return np.lib.stride_tricks.sliding_window_view(RANDOM.random(n_rows + n_columns - 1, np.float32), n_columns)


def long_jobs(scale):
    """By name, each job. At a small scale they only load their kernels."""
    booster = xgb.train({"max_depth": 9}, xgb.DMatrix(FEATURES, LABELS), 20)
    booster._model.forest = replace(booster._model.forest, trees=booster._model.forest.trees * 50)
    booster._model.forest.round_starts = list(range(1001))
    n_rows = int(200_000 * scale)
    labels = RANDOM.normal(size=n_rows)
    wide, narrow = xgb.DMatrix(repeated(n_rows, int(3000 * scale)), labels), xgb.DMatrix(repeated(n_rows, 8), labels)
    tall, unlimited = repeated(25 * n_rows, 8), {"max_depth": 0, "grow_policy": "lossguide", "lambda": 0}
    xgb.train({}, narrow, 1)
    one_query = xgb.DMatrix(repeated(n_rows // 2, 2), labels[: n_rows // 2] > 0)
    pairs = {"objective": "rank:ndcg", "lambdarank_num_pair_per_sample": n_rows // 10, "nthread": 1}
    return {
        "binning": lambda: xgb.train({}, wide, 1),
        "tree": lambda: xgb.train(unlimited, narrow, 1),
        "prediction": lambda: booster.inplace_predict(tall),
        "contributions": lambda: booster.predict(narrow, pred_contribs=True),
        "interactions": lambda: booster.predict(narrow, pred_interactions=True),
        "ranking-top": lambda: xgb.train(pairs, one_query, 1),
        "ranking-drawn": lambda: xgb.train(pairs | {"lambdarank_pair_method": "mean"}, one_query, 1),
    }


def delay_of(job, after, clock):
    """Seconds from the signal to the KeyboardInterrupt, on a clock of CPU time, which ignores a busy machine."""

    def interrupt():
        sent.append(time.clock_gettime(clock))
        os.kill(os.getpid(), signal.SIGINT)

    sent = []
    threading.Timer(after, interrupt).start()
    try:
        job()
    except KeyboardInterrupt:
        return time.clock_gettime(clock) - sent[0]
    raise AssertionError("the job ended before the signal")


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background process inherits it ignored
    before = xgb.train({}, xgb.DMatrix(FEATURES, LABELS), 5).save_raw()
    for job in long_jobs(0.002).values():
        job()
    for name, job in long_jobs(1).items():
        is_on_one_other_thread = name.startswith("ranking")
        own_clock = time.pthread_getcpuclockid(threading.get_ident())
        clock = time.CLOCK_PROCESS_CPUTIME_ID if is_on_one_other_thread else own_clock
        sys.stdout.write(f"{name} {delay_of(job, 0.4, clock):.3f}\n")
    assert xgb.train({}, xgb.DMatrix(FEATURES, LABELS), 5).save_raw() == before


if __name__ == "__main__":
    main()
