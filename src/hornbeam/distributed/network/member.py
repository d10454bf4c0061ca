"""One worker's place in a job: its link to the tracker, and those to its partners."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NoReturn

from hornbeam.distributed.network.links import LINK_ERRORS, Door, Link, connect, in_background
from hornbeam.errors import ClusterError

_CAUSE_SECONDS = 5.0  # how long the tracker may take to say why a partner has gone
_MOST_TEXT = 10_000


class Member:
    """A thread listens to the tracker. On word of a failure it cuts the links, which ends any wait on them."""

    def __init__(self, secret: bytes, timeout: float) -> None:
        self.rank = 0
        self.size = 0
        self.links: dict[int, Link] = {}
        self._secret = secret
        self._timeout = timeout
        self._failure = ""
        self._addresses: list[tuple[str, int]] = []
        self._changed = threading.Condition()

    def join(
        self, host: str, port: int, task: str, own_port: int, partners_of: Callable[[int, int], Iterable[int]]
    ) -> None:
        """Wait for all workers. It listens only until its partners have called, at its address to the tracker."""
        try:
            self._tracker = connect(host, port, self._secret)
        except LINK_ERRORS as error:
            raise ClusterError(
                f"the tracker at {host}:{port} cannot be joined ({error!r}); "
                "it must have been started, and the arguments must be its worker_args()"
            ) from error
        self._tracker.watch_host()
        self._listening = in_background(self._listen)
        try:
            self._meet(Door(self._tracker.own_host, own_port, self._secret, self._admit), task, partners_of)
        except BaseException as error:
            self.fail(f"could not join: {error}")
            self.leave()
            raise

    def _meet(self, door: Door, task: str, partners_of: Callable[[int, int], Iterable[int]]) -> None:
        try:
            door.open()
            self._tracker.tell(task, door.host, door.port)
            self._wait_until(lambda: self.size > 0)
            partners = list(partners_of(self.rank, self.size))
            for partner in partners:
                if partner < self.rank:
                    self._call(partner)
            self._wait_until(lambda: len(self.links) == len(partners))
        finally:
            door.close()

    def _call(self, partner: int) -> None:
        host, port = self._addresses[partner]
        try:
            link = connect(host, port, self._secret)
            link.tell(self.rank)
        except LINK_ERRORS as error:
            self._await_cause()
            self.check()
            raise ClusterError(f"worker {partner} cannot be reached at {host}:{port} ({error!r})") from error
        self._keep(partner, link)

    def _admit(self, link: Link) -> None:
        self._keep(link.hear()[0], link)

    def _keep(self, partner: int, link: Link) -> None:
        link.limit(self._timeout)
        with self._changed:
            self.links[partner] = link
            self._changed.notify_all()

    def _wait_until(self, ready: Callable[[], bool]) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._failure or ready(), self._timeout):
                raise ClusterError(f"the other workers did not join within {self._timeout:g} seconds")
        self.check()

    def _listen(self) -> None:
        try:
            while (message := self._tracker.hear())[0] == "start":
                with self._changed:
                    _, self.rank, self._addresses = message
                    self.size = len(self._addresses)
                    self._changed.notify_all()
            self._stop(message[1])
        except LINK_ERRORS:
            self._stop("the tracker was lost: its process ended, or its machine cannot be reached")

    def _stop(self, failure: str) -> None:
        with self._changed:
            self._failure = self._failure or failure
            for link in self.links.values():
                link.cut()
            self._changed.notify_all()

    def _await_cause(self) -> None:
        """A partner who has gone may only have heard of another's failure first."""
        with self._changed:
            self._changed.wait_for(lambda: self._failure, _CAUSE_SECONDS)

    def check(self) -> None:
        """Raise the job's failure, if there is one."""
        if self._failure:
            raise ClusterError(f"the job has stopped: {self._failure}")

    def lose(self, partner: int, error: BaseException) -> NoReturn:
        """Raise the cause of an error on a link."""
        if isinstance(error, BlockingIOError):
            self.fail(f"waited {self._timeout:g} seconds for worker {partner}; if that is too short, raise the timeout")
        self._await_cause()
        self.fail(f"lost its link to worker {partner}, which may have left early; all must make the same calls")
        raise ClusterError(f"the job has stopped: {self._failure}") from None

    def say(self, text: str) -> None:
        """Have the tracker print a text."""
        self.check()
        self._tracker.tell("print", text[:_MOST_TEXT])

    def fail(self, what_happened: str) -> None:
        """End the job for all, unless it has ended."""
        if not self._failure:
            with suppress(OSError):
                self._tracker.tell("failed", what_happened[:_MOST_TEXT])
            self._stop(f"worker {self.rank} {what_happened}")

    def leave(self) -> None:
        with suppress(OSError):
            self._tracker.tell("finished")
        self._tracker.cut()
        self._listening.join()
        for link in (self._tracker, *self.links.values()):
            link.close()
