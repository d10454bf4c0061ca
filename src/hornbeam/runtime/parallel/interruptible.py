"""Two ways to run a long task so that Ctrl-C can stop it. Python sees a signal only between compiled calls."""

import time
from threading import Event
from typing import Any

from hornbeam.runtime.jit.decorators import Task
from hornbeam.runtime.parallel.background import background_thread
from hornbeam.runtime.parallel.team import Team

_SLICE_SECONDS = 0.2


def run_in_time_slices(threads: Team, work: Task, state: Any, n_items: int, first_share: int) -> None:
    """As ``Team.run``, in several calls of about 0.2 seconds. The task must add ``state.first_item`` to its item.

    Each thread has ``first_share`` items in the first call. Each later call is sized by the speed of the one before.
    """
    first = 0
    share = first_share
    while first < n_items:
        state.first_item = first
        count = min(share * threads.size, n_items - first)
        began = time.perf_counter()
        threads.run(work, state, count)
        first = first + count
        share = max(1, int(share * _SLICE_SECONDS / (time.perf_counter() - began + 1e-6)))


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
    with background_thread(run):
        try:
            while not finished.wait(_SLICE_SECONDS):  # Windows cannot interrupt a wait that has no timeout
                pass
        finally:
            state.stop[0] = 1
