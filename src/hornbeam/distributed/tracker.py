"""Introduces a job's workers to each other, and tells them all if one is lost. No data passes through it."""

import secrets
import threading
from contextlib import suppress
from typing import NamedTuple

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
    """Introduces the workers of one job to each other, and gives each its rank.

        tracker = RabitTracker(n_workers=4, host_ip="10.0.0.1")
        tracker.start()
        arguments = tracker.worker_args()  # for each worker's CommunicatorContext
        tracker.wait_for()

    It listens at ``host_ip`` alone, which is loopback if None. Ranks follow the workers' ``dmlc_task_id``,
    after their address if ``sortby`` is "host". All must join within ``timeout`` seconds, or ten minutes if 0.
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

    def worker_args(self) -> dict[str, str | int]:
        """The arguments for ``CommunicatorContext``. They hold the job's secret, so keep them out of logs."""
        return {
            "dmlc_tracker_uri": self._listener.host,
            "dmlc_tracker_port": self._listener.port,
            "secret": self._secret,
        }

    def start(self) -> None:
        """Let workers join. It returns at once."""
        self._listener.open()
        in_background(self._limit_joining)

    def wait_for(self, timeout: float | None = None) -> None:
        """Wait until every worker has finished, and raise ``ClusterError`` if one failed."""
        if not self._ended.wait(timeout or None):
            raise ClusterError(f"the workers have not finished after {timeout} seconds")
        if self._failure:
            raise ClusterError(self._failure)

    def free(self) -> None:
        """Stop listening, and end the job if it is still running."""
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
