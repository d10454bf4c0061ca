"""Jobs whose workers are threads of the test's process, linked over loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np

import hornbeam
from hornbeam import collective


def outcomes(n_workers, work, **arguments):
    """What ``work(rank)`` returns or raises on each worker."""
    tracker = hornbeam.RabitTracker(n_workers, "127.0.0.1", sortby="task", timeout=30)
    tracker.start()

    def run(task):
        try:
            given = tracker.worker_args() | {"dmlc_task_id": task, "dmlc_timeout": 200} | arguments
            with collective.CommunicatorContext(**given):
                return work(collective.get_rank())
        except ValueError as error:
            return error

    try:
        with ThreadPoolExecutor(n_workers) as pool:
            found = list(pool.map(run, range(n_workers)))
        with suppress(collective.ClusterError):
            tracker.wait_for(30)
        return found
    finally:
        tracker.free()


def results(n_workers, work, **arguments):
    found = outcomes(n_workers, work, **arguments)
    errors = [each for each in found if isinstance(each, Exception)]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, collective.ClusterError))
    return found


def messages(n_workers, work, **arguments):
    """The text of the error that every worker must raise."""
    found = outcomes(n_workers, work, **arguments)
    assert all(isinstance(each, ValueError) for each in found), found
    return [str(each) for each in found]


def share(bounds, rank, data, **fields):
    """A worker's matrix of the rows between its bounds."""
    rows = slice(bounds[rank], bounds[rank + 1])
    if rows.start == rows.stop:
        return collective.empty_matrix()
    return hornbeam.DMatrix(data[rows], **{name: values[rows] for name, values in fields.items()})


def coarse_table(n_rows, seed=0):
    """Features with fewer values than bins, some missing, and a signal in them."""
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(n_rows, 6)) * 20).astype(np.float32) / 20
    signal = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(3 * X[:, 3]) + rng.normal(size=n_rows) / 2
    X[rng.random(X.shape) < 0.03] = np.nan
    X[: n_rows // 2, 5] = np.nan
    return X, signal
