"""One worker's connections: to the tracker, and to its *partners*, the workers that it exchanges data with."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NoReturn

from hornbeam.distributed.channel import CHANNEL_ERRORS, TIMED_OUT, Channel, Listener, connect, in_background
from hornbeam.errors import ClusterError

_CAUSE_SECONDS = 5.0  # how long the tracker may take to say why a partner has gone
_MAX_MESSAGE_CHARACTERS = 10_000


class Communicator:
    """Joins a job, holds the channels, and turns any failure into a ``ClusterError`` that names the first cause.

    A background thread reads the tracker's messages. When one reports a failure, that thread shuts the channels down,
    so that a worker that is waiting for a partner wakes up.
    """

    def __init__(self, secret: bytes, timeout: float) -> None:
        self.rank = 0
        self.size = 0
        self.channels: dict[int, Channel] = {}
        self._secret = secret
        self._timeout = timeout
        self._failure = ""
        self._addresses: list[tuple[str, int]] = []
        self._changed = threading.Condition()

    def join(
        self, host: str, port: int, task: str, own_port: int, partners_of: Callable[[int, int], Iterable[int]]
    ) -> None:
        """Register with the tracker, and wait until all workers have, and the partners are connected.

        The worker listens at the address from which it reaches the tracker, and only until then.
        """
        try:
            self._tracker = connect(host, port, self._secret)
        except CHANNEL_ERRORS as error:
            raise ClusterError(
                f"the tracker at {host}:{port} cannot be joined ({error!r}); "
                "it must have been started, and the arguments must be its worker_args()"
            ) from error
        self._tracker.keep_alive()
        self._listening = in_background(self._listen)
        try:
            self._connect_partners(
                Listener(self._tracker.own_host, own_port, self._secret, self._on_connect), task, partners_of
            )
        except BaseException as error:
            self.fail(f"could not join: {error}")
            self.leave()
            raise

    def _connect_partners(
        self, listener: Listener, task: str, partners_of: Callable[[int, int], Iterable[int]]
    ) -> None:
        try:
            listener.open()
            self._tracker.send(task, listener.host, listener.port)
            self._wait_until(lambda: self.size > 0)
            partners = list(partners_of(self.rank, self.size))
            for partner in partners:
                if partner < self.rank:
                    self._connect_to(partner)
            self._wait_until(lambda: len(self.channels) == len(partners))
        finally:
            listener.close()

    def _connect_to(self, partner: int) -> None:
        host, port = self._addresses[partner]
        try:
            channel = connect(host, port, self._secret)
            channel.send(self.rank)
        except CHANNEL_ERRORS as error:
            self._await_cause()
            self.raise_if_failed()
            raise ClusterError(f"worker {partner} cannot be reached at {host}:{port} ({error!r})") from error
        self._add_channel(partner, channel)

    def _on_connect(self, channel: Channel) -> None:
        self._add_channel(channel.receive()[0], channel)

    def _add_channel(self, partner: int, channel: Channel) -> None:
        channel.set_timeout(self._timeout)
        with self._changed:
            self.channels[partner] = channel
            self._changed.notify_all()

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._failure or ready(), self._timeout):
                raise ClusterError(f"the other workers did not join within {self._timeout:g} seconds")
        self.raise_if_failed()

    def _listen(self) -> None:
        try:
            while (message := self._tracker.receive())[0] == "start":
                with self._changed:
                    _, self.rank, self._addresses = message
                    self.size = len(self._addresses)
                    self._changed.notify_all()
            self._stop(message[1])
        except CHANNEL_ERRORS:
            self._stop("the tracker was lost: its process ended, or its machine cannot be reached")

    def _stop(self, failure: str) -> None:
        with self._changed:
            self._failure = self._failure or failure
            for channel in self.channels.values():
                channel.shutdown()
            self._changed.notify_all()

    def _await_cause(self) -> None:
        """Give the tracker time to report the cause: a partner may have left only because another worker failed."""
        with self._changed:
            self._changed.wait_for(lambda: self._failure, _CAUSE_SECONDS)

    def raise_if_failed(self) -> None:
        """Raise the job's failure, if there is one."""
        if self._failure:
            raise ClusterError(f"the job has stopped: {self._failure}")

    def raise_lost(self, partner: int, error: BaseException) -> NoReturn:
        """Raise a ``ClusterError`` that says why reading from a partner, or writing to it, failed."""
        if isinstance(error, TIMED_OUT):
            self.fail(f"waited {self._timeout:g} seconds for worker {partner}; if that is too short, raise the timeout")
        self._await_cause()
        self.fail(f"lost its link to worker {partner}, which may have left early; all must make the same calls")
        raise ClusterError(f"the job has stopped: {self._failure}") from None

    def print_on_tracker(self, text: str) -> None:
        self.raise_if_failed()
        self._tracker.send("print", text[:_MAX_MESSAGE_CHARACTERS])

    def fail(self, what_happened: str) -> None:
        """End the job for all, unless it has ended."""
        if not self._failure:
            with suppress(OSError):
                self._tracker.send("failed", what_happened[:_MAX_MESSAGE_CHARACTERS])
            self._stop(f"worker {self.rank} {what_happened}")

    def leave(self) -> None:
        with suppress(OSError):
            self._tracker.send("finished")
        self._tracker.shutdown()
        self._listening.join()
        for channel in (self._tracker, *self.channels.values()):
            channel.close()
