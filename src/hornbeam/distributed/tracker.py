"""Introduces a job's workers to each other, and tells them all if one is lost. No data passes through it."""

import secrets
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from hornbeam.distributed.channel import CHANNEL_ERRORS, Channel, Listener, in_background
from hornbeam.errors import ClusterError
from hornbeam.learner.params.readers import whole

_JOINING_SECONDS = 600


class _Worker(NamedTuple):
    channel: Channel
    task: str
    host: str
    port: int


class RabitTracker:
    """The meeting point for the workers of one job, which gives each its rank and tells all if one fails.

    You need it only to start workers of your own, since the Spark and Dask interfaces make one for you. No training
    data passes through it. Workers prove that they know the job's secret, but their traffic is not encrypted.

    Parameters
    ----------
    n_workers : int
        The number of workers that will join.
    host_ip : str, optional
        The one address to listen at, which all workers must be able to reach. By default it is 127.0.0.1, which serves
        only workers on this machine.
    port : int, default=0
        The port to listen at. With 0, the system chooses a free one.
    sortby : {"host", "task"}, default="host"
        How the ranks are ordered. "task" follows the workers' ``dmlc_task_id``. "host" follows their addresses first,
        and then that id.
    timeout : int, default=0
        The number of seconds within which all workers must join. 0 stands for ten minutes.

    Examples
    --------
    Here the workers are two threads, and each trains on half of the rows.

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> tracker = hornbeam.RabitTracker(n_workers=2, sortby="task")
    >>> tracker.start()
    >>> def work(number):
    ...     with hornbeam.collective.CommunicatorContext(**tracker.worker_args(), dmlc_task_id=number):
    ...         return hornbeam.train({}, hornbeam.DMatrix(X[number::2], y[number::2]), 5)
    >>> with ThreadPoolExecutor(2) as pool:
    ...     first, second = pool.map(work, range(2))
    >>> tracker.wait_for()
    >>> first.get_dump() == second.get_dump()
    True
    """

    def __init__(
        self, n_workers: int, host_ip: str | None = None, port: int = 0, *, sortby: str = "host", timeout: int = 0
    ) -> None:
        if sortby not in ("host", "task"):
            raise ValueError(f"sortby must be 'host' or 'task', not {sortby!r}")
        self._n_workers = whole(1)("n_workers", n_workers)
        self._by_host = sortby == "host"
        self._timeout = whole(0)("timeout", timeout) or _JOINING_SECONDS
        self._secret = secrets.token_hex(32)
        self._workers: list[_Worker] = []
        self._n_finished = 0
        self._failure = ""
        self._lock = threading.RLock()
        self._all_joined = threading.Event()
        self._ended = threading.Event()
        self._listener = Listener(host_ip or "127.0.0.1", port, self._secret.encode(), self._serve)

    def worker_args(self) -> dict[str, Any]:
        """Return what a worker needs in order to join the job.

        Returns
        -------
        dict
            Keywords for each worker's ``CommunicatorContext``: the tracker's address and port, and the job's secret.
            Keep them out of logs.
        """
        return {
            "dmlc_tracker_uri": self._listener.host,
            "dmlc_tracker_port": self._listener.port,
            "secret": self._secret,
        }

    def start(self) -> None:
        """Let the workers join. The tracker runs in the background, so this returns at once."""
        self._listener.open()
        in_background(self._limit_joining)

    def wait_for(self, timeout: float | None = None) -> None:
        """Wait until every worker has finished.

        Parameters
        ----------
        timeout : float, optional
            The greatest number of seconds to wait. By default, or with 0, there is no limit.

        Raises
        ------
        ClusterError
            If a worker failed or did not join, or if the time ran out.
        """
        if not self._ended.wait(timeout or None):
            raise ClusterError(f"the workers have not finished after {timeout} seconds")
        if self._failure:
            raise ClusterError(self._failure)

    def free(self) -> None:
        """Stop listening, and end the job for all workers if it is still running."""
        self._end("the tracker was shut down before the job had finished")

    def _limit_joining(self) -> None:
        if not self._all_joined.wait(self._timeout):
            self._end(f"only {len(self._workers)} of {self._n_workers} workers joined within {self._timeout} seconds")

    def _serve(self, channel: Channel) -> None:
        """Register one worker, and read its messages until it finishes or fails."""
        worker = _Worker(channel, *channel.receive())
        channel.keep_alive()
        if self._register(worker):
            try:
                while (message := channel.receive())[0] == "print":
                    print(message[1], flush=True)  # noqa: T201
            except CHANNEL_ERRORS:
                message = ["failed", "was lost: its process was killed, or its machine cannot be reached"]
            with self._lock:
                self._n_finished += 1
                if message[0] == "failed":
                    self._end(f"worker {self._workers.index(worker)} at {worker.host} {message[1]}")
                elif self._n_finished == self._n_workers:
                    self._end("")
        channel.close()

    def _register(self, worker: _Worker) -> bool:
        with self._lock:
            if self._all_joined.is_set():
                worker.channel.send("failed", self._failure or f"the job already has its {self._n_workers} workers")
                return False
            self._workers.append(worker)
            if len(self._workers) == self._n_workers:
                self._workers.sort(key=self._rank_order)
                addresses = [(each.host, each.port) for each in self._workers]
                for rank, each in enumerate(self._workers):
                    with suppress(OSError):  # its own thread reports the loss
                        each.channel.send("start", rank, addresses)
                self._all_joined.set()
            return True

    def _rank_order(self, worker: _Worker) -> tuple[str, int, str]:
        """Shorter task ids come first, so that "9" is before "10"."""
        return worker.host if self._by_host else "", len(worker.task), worker.task

    def _end(self, failure: str) -> None:
        """End the job. Only the first failure is reported to the workers, since any others follow from it."""
        with self._lock:
            if self._ended.is_set():
                return
            self._failure = failure
            for worker in self._workers if failure else ():
                with suppress(OSError):
                    worker.channel.send("failed", failure)
            self._listener.close()
            self._all_joined.set()
            self._ended.set()
