"""The job that the calling thread belongs to, if any."""

import threading
from typing import TYPE_CHECKING

from hornbeam.runtime.parallel.reducer import ALONE, Reducer

if TYPE_CHECKING:
    from hornbeam.distributed.network.reducer import NetworkReducer


class _Joined(threading.local):
    reducer: "NetworkReducer | None" = None


joined = _Joined()


def current_reducer() -> Reducer:
    """What the API hands to inner code."""
    return joined.reducer or ALONE
