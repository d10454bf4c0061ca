"""Deferred exceptions: a Ctrl-C during a compilation, and what Python raises when compiled code calls it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_waiting: dict[bool, BaseException] = {}
"""The key is whether it was raised on the main thread. A Ctrl-C always is, and must not fail other threads' calls."""


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """Put off Ctrl-C until the block ends. An import of Numba that is cut short cannot be repeated."""
    handler = signal.getsignal(signal.SIGINT)
    caught = list[Any]()
    if not (on_main_thread() and callable(handler)):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


def keep(error: BaseException) -> None:
    """Hold an exception until compiled code has returned."""
    _waiting.setdefault(on_main_thread(), error)


def is_failing() -> bool:
    """Whether a call that this thread may be serving is bound to fail."""
    return on_main_thread() in _waiting


def take() -> BaseException | None:
    """What was held for a call of this thread, whose workers may have failed too."""
    of_others = _waiting.pop(False, None)
    return _waiting.pop(on_main_thread(), of_others)
