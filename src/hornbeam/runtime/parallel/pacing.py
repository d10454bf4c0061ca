"""Long jobs run in turns or on another thread, because Python sees Ctrl-C only between calls into compiled code."""

import time
from threading import Event
from typing import Any

from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.parallel.background import meanwhile
from hornbeam.runtime.parallel.team import Team

_TURN_SECONDS = 0.2


def run_in_turns(threads: Team, work: Task, state: Any, n_items: int, first_share: int) -> None:
    """As ``Team.run``, for a task that adds ``state.first_item`` to its item.

    Each thread has ``first_share`` items in the first turn. Each later turn is sized by the pace of the last.
    """
    first = 0
    share = first_share
    while first < n_items:
        state.first_item = first
        count = min(share * threads.size, n_items - first)
        began = time.perf_counter()
        threads.run(work, state, count)
        first = first + count
        share = max(1, int(share * _TURN_SECONDS / (time.perf_counter() - began + 1e-6)))


def run_until_interrupted(threads: Team, work: Task, state: Any, n_items: int) -> None:
    """As ``Team.run``, for a task whose single items may be long. The caller waits in Python, where Ctrl-C reaches it.

    The task must read ``state.stop[0]`` often, and return early once it is not 0.
    """
    finished = Event()

    def run() -> None:
        try:
            threads.run(work, state, n_items)
        finally:
            finished.set()

    state.stop[0] = 0
    with meanwhile(run):
        try:
            while not finished.wait(_TURN_SECONDS):  # Windows cannot interrupt a wait that has no timeout
                pass
        finally:
            state.stop[0] = 1
