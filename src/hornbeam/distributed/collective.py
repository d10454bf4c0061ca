"""Joining and leaving a job, and the operations that users call inside one. ``hornbeam.collective`` is its front."""

import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import matrix_of
from hornbeam.data.info import Info
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.schema import Schema
from hornbeam.data.sources import TableSource
from hornbeam.data.table import Table
from hornbeam.errors import ClusterError, unknown, unsupported
from hornbeam.runtime.parallel.current import current_job, current_reducer

_Value = TypeVar("_Value")
_TIMEOUT_SECONDS = 1800
_REQUIRED = ("dmlc_tracker_uri", "dmlc_tracker_port", "secret")
_OPTIONAL = ("dmlc_task_id", "dmlc_timeout", "dmlc_worker_port", "dmlc_communicator", "dmlc_retry", "dmlc_nccl_path")


@dataclass
class Config:
    """Network settings, for Dask and Spark. Times are in seconds.

    ``timeout`` is how long a worker waits for a living one (half an hour by default), and ``tracker_timeout``
    how long all may take to join. ``worker_port`` may be a function, which each worker calls. ``retry`` has no effect.
    """

    __module__ = "hornbeam.collective"  # the name by which pickles find the class

    retry: int | None = None
    timeout: int | None = None
    tracker_host_ip: str | None = None
    tracker_port: int | None = None
    tracker_timeout: int | None = None
    worker_port: Callable[[], int] | int | None = None

    def get_comm_config(self, args: dict[str, Any]) -> dict[str, Any]:
        """Add the settings that all workers share to the tracker's ``worker_args``."""
        settings = {"dmlc_retry": self.retry, "dmlc_timeout": self.timeout}
        args.update({name: value for name, value in settings.items() if value is not None})
        return args

    def update_worker_args(self, args: dict[str, Any]) -> dict[str, Any]:
        """On a worker, add its port."""
        if self.worker_port is not None:
            args["dmlc_worker_port"] = self.worker_port() if callable(self.worker_port) else self.worker_port
        return args


class Op(IntEnum):
    """How ``allreduce`` combines entries."""

    MAX = 0
    MIN = 1
    SUM = 2
    BITWISE_AND = 3
    BITWISE_OR = 4
    BITWISE_XOR = 5


_OPERATIONS: tuple[np.ufunc, ...] = (np.maximum, np.minimum, np.add, np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def init(**args: Any) -> None:
    """Join the job of a tracker's ``worker_args``, and wait for its other workers. With no arguments, stay alone.

    ``dmlc_task_id`` orders the ranks, ``dmlc_timeout`` limits each wait, and ``dmlc_worker_port`` fixes the port.
    """
    from hornbeam.distributed.communicator import Communicator  # few programs need the network's modules
    from hornbeam.distributed.reducer import NetworkReducer, partners_of

    given = {name.lower(): value for name, value in args.items() if value is not None}
    for name in given.keys() - {*_REQUIRED, *_OPTIONAL}:
        raise unknown("communicator argument", name, _REQUIRED + _OPTIONAL)
    if (kind := given.pop("dmlc_communicator", "rabit")) != "rabit":
        raise unsupported(f"the {kind} communicator")
    if current_job.reducer is not None:
        raise ValueError("this thread already belongs to a job; leave its context, or call finalize")
    if not given:
        return
    if lacking := [name for name in _REQUIRED if name not in given]:
        raise ValueError(f"the communicator lacks {', '.join(lacking)}; pass all of the tracker's worker_args()")
    if not 0 < (timeout := float(given.get("dmlc_timeout") or _TIMEOUT_SECONDS)) < threading.TIMEOUT_MAX:
        raise ValueError(f"dmlc_timeout must be a number of seconds above 0, not {timeout:g}")
    communicator = Communicator(str(given["secret"]).encode(), timeout)
    task_id = str(given.get("dmlc_task_id", ""))
    own_port = int(given.get("dmlc_worker_port", 0))
    communicator.join(given["dmlc_tracker_uri"], int(given["dmlc_tracker_port"]), task_id, own_port, partners_of)
    current_job.reducer = NetworkReducer(communicator)


def finalize() -> None:
    """Leave the job."""
    reducer = current_job.reducer
    current_job.reducer = None
    if reducer is not None:
        reducer.leave()


class CommunicatorContext:
    """``init`` and ``finalize`` around a block. An error in the block ends the job for all."""

    def __init__(self, **args: Any) -> None:
        self.args = args

    def __enter__(self) -> dict[str, Any]:
        init(**self.args)
        return self.args

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            current_reducer().abort(error)
        finalize()


def get_rank() -> int:
    """This worker's number, from 0."""
    return current_reducer().rank


def get_world_size() -> int:
    """The number of workers."""
    return current_reducer().size


def is_distributed() -> bool:
    """Whether this thread belongs to a job."""
    return current_job.reducer is not None


def get_processor_name() -> str:
    """This machine's name."""
    return socket.gethostname()


def broadcast(data: _Value, root: int) -> _Value:
    """Worker ``root``'s value: numbers, text, bytes, arrays, or lists, tuples and dicts of those."""
    reducer = current_reducer()
    if root not in range(reducer.size):
        raise ValueError(f"root must be a rank from 0 to {reducer.size - 1}, not {root!r}")
    reducer.agree({"the call": f"broadcast from worker {root}"})
    return reducer.merge([data] if reducer.rank == root else [], lambda left, right: left + right)[0]


def allreduce(data: NDArray[Any], op: Op) -> NDArray[Any]:
    """A new array that combines all workers' entries."""
    operation = Op(op)
    reducer = current_reducer()
    if not isinstance(data, np.ndarray) or data.dtype.kind not in ("biu" if operation > Op.SUM else "biuf"):
        raise ValueError(f"allreduce needs a NumPy array of numbers that suit {operation.name}, not {data!r:.60}")
    reducer.agree({"the call": f"allreduce by {operation.name} of {data.dtype} in the shape {data.shape}"})
    return reducer.total(data, _OPERATIONS[operation])


def signal_error() -> NoReturn:
    """End the job for all workers, and raise ``ClusterError`` here."""
    error = ClusterError("signal_error was called")
    current_reducer().abort(error)
    raise error


def traffic() -> tuple[int, int]:
    """The bytes that this worker has sent since it joined, and the exchanges that it has taken part in."""
    reducer = current_job.reducer
    return (0, 0) if reducer is None else (reducer.n_bytes_sent, reducer.n_exchanges)


def empty_matrix() -> DMatrix:
    """What a worker without rows trains or evaluates on. It takes its columns and fields from the other workers."""
    return matrix_of(MatrixData(TableSource(Table(Schema(0), 0)), Info(0, 0)))
