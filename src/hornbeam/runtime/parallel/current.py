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
    """Print a line where the job's tracker runs. Outside a job, it is printed here.

    Parameters
    ----------
    msg : object
        What to print. It is turned into text, without any white space at its ends.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.communicator_print(f"worker {collective.get_rank()} has read its rows")
    worker 0 has read its rows
    """
    if current_job.reducer is None:
        print(str(msg).strip(), flush=True)  # noqa: T201
    else:
        current_job.reducer.print_on_tracker(str(msg).strip())
