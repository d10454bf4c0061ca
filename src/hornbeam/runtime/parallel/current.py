"""The job across workers that the calling thread belongs to, if any."""

import threading
from abc import ABC, abstractmethod
from typing import Any

from hornbeam.runtime.parallel.reducer import ALONE, Reducer


class JobReducer(Reducer, ABC):
    """The ``Reducer`` of a worker that has joined a job. ``distributed.reducer`` implements it."""

    n_bytes_sent = 0
    n_exchanges = 0

    @abstractmethod
    def print_on_tracker(self, text: str) -> None:
        """Have the job's tracker print a line."""

    @abstractmethod
    def leave(self) -> None:
        """Tell the tracker that this worker has finished, and close its connections."""


class _CurrentJob(threading.local):
    reducer: JobReducer | None = None


current_job = _CurrentJob()


def current_reducer() -> Reducer:
    """The job's reducer or, outside a job, the one that changes nothing."""
    return current_job.reducer or ALONE


def communicator_print(msg: Any) -> None:
    """Print where the tracker runs or, outside a job, here."""
    if current_job.reducer is None:
        print(str(msg).strip(), flush=True)  # noqa: T201
    else:
        current_job.reducer.print_on_tracker(str(msg).strip())
