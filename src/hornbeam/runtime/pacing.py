"""Long jobs run in turns, because Python sees Ctrl-C only between calls into compiled code."""

import time
from typing import Any

from hornbeam.runtime.jit import Task
from hornbeam.runtime.team import Team

_TURN_SECONDS = 0.2


def run_in_turns(threads: Team, work: Task, state: Any, n_items: int, first_share: int) -> None:
    """As ``Team.run``, for a task that adds ``state.first_item`` to its item.

    Each thread has ``first_share`` items in the first turn. Each later turn is sized by the pace of the last.
    """
    first, share = 0, first_share
    while first < n_items:
        state.first_item, count, began = first, min(share * threads.size, n_items - first), time.perf_counter()
        threads.run(work, state, count)
        first, share = first + count, max(1, int(share * _TURN_SECONDS / (time.perf_counter() - began + 1e-6)))
