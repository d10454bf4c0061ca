"""Python functions on threads of their own. An executor would refuse them once the main thread has ended."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread


@contextmanager
def background_thread(function: Callable[[], None]) -> Iterator[None]:
    """Run a function on a new thread during the block. Leaving it waits for it, and raises what it raised."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            function()
            outcome.set_result(None)
        except BaseException as error:  # noqa: BLE001 (it is raised in the caller's thread)
            outcome.set_exception(error)

    thread = Thread(None, run, "hornbeam")
    thread.start()
    try:
        yield
    finally:
        thread.join()
    outcome.result()
