"""Joining and leaving a job, and the operations that users call inside one. ``hornbeam.collective`` is its front."""

import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.docstrings import with_entries_of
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
    """Network settings for training on Dask or Spark.

    Parameters
    ----------
    retry : int, optional
        It has no effect, and is accepted because XGBoost takes it.
    timeout : int, optional
        The number of seconds that a worker waits for another that is alive but does not answer. By default, it waits
        for half an hour.
    tracker_host_ip : str, optional
        The address at which the tracker listens, which all workers must be able to reach. By default, it follows from
        the cluster.
    tracker_port : int, optional
        The tracker's port. By default, the system chooses a free one.
    tracker_timeout : int, optional
        The number of seconds within which all workers must join. By default, they have ten minutes.
    worker_port : int or callable, optional
        The port at which each worker listens, or a function that each worker calls to get its port. By default, the
        system chooses a free one.

    Examples
    --------
    >>> from hornbeam import collective
    >>> config = collective.Config(timeout=120, worker_port=9100)
    >>> config.update_worker_args(config.get_comm_config({}))
    {'dmlc_timeout': 120, 'dmlc_worker_port': 9100}
    """

    __module__ = "hornbeam.collective"  # the name by which pickles find the class

    retry: int | None = None
    timeout: int | None = None
    tracker_host_ip: str | None = None
    tracker_port: int | None = None
    tracker_timeout: int | None = None
    worker_port: Callable[[], int] | int | None = None

    def get_comm_config(self, args: dict[str, Any]) -> dict[str, Any]:
        """Add the settings that all workers share to the arguments for joining a job.

        Parameters
        ----------
        args : dict
            The tracker's ``worker_args()``. The dict is changed in place.

        Returns
        -------
        dict
            The same dict, with ``dmlc_retry`` and ``dmlc_timeout`` if those settings are given.
        """
        args.update(_given(dmlc_retry=self.retry, dmlc_timeout=self.timeout))
        return args

    @with_entries_of(get_comm_config)
    def update_worker_args(self, args: dict[str, Any]) -> dict[str, Any]:
        """Add this worker's port to the arguments for joining a job. Call it on the worker.

        Parameters
        ----------
        args
            As for ``Config.get_comm_config``.

        Returns
        -------
        dict
            The same dict, with ``dmlc_worker_port`` if ``worker_port`` is given.
        """
        if self.worker_port is not None:
            args["dmlc_worker_port"] = self.worker_port() if callable(self.worker_port) else self.worker_port
        return args


class Op(IntEnum):
    """The ways in which ``allreduce`` can combine the workers' entries.

    ``MAX``, ``MIN`` and ``SUM`` take any real numbers. ``BITWISE_AND``, ``BITWISE_OR`` and ``BITWISE_XOR`` take only
    integers and booleans.

    Examples
    --------
    >>> import numpy as np
    >>> from hornbeam import collective
    >>> collective.allreduce(np.array([3, 7]), collective.Op.MAX)
    array([3, 7])
    """

    MAX = 0
    MIN = 1
    SUM = 2
    BITWISE_AND = 3
    BITWISE_OR = 4
    BITWISE_XOR = 5


_OPERATIONS: tuple[np.ufunc, ...] = (np.maximum, np.minimum, np.add, np.bitwise_and, np.bitwise_or, np.bitwise_xor)


def init(
    *,
    dmlc_task_id: str | int | None = None,
    dmlc_timeout: float | None = None,
    dmlc_worker_port: int | None = None,
    **args: Any,
) -> None:
    """Make this thread a worker of a job, and wait until the other workers have joined.

    Prefer ``CommunicatorContext``, which also leaves the job, and tells the other workers of an error.

    Parameters
    ----------
    dmlc_task_id : str or int, optional
        This worker's name or number, by which the tracker orders the ranks.
    dmlc_timeout : float, optional
        The number of seconds to wait for a worker that is alive but does not answer. By default, it is 1,800.
    dmlc_worker_port : int, optional
        The port at which this worker listens for the others. By default, the system chooses a free one.
    **args : object
        The tracker's ``worker_args()``. With no arguments at all, the thread joins no job and works alone.

    Raises
    ------
    ValueError
        If an argument is unknown or lacking, or if this thread already belongs to a job.
    ClusterError
        If the tracker cannot be reached, or the other workers do not join in time.

    Examples
    --------
    >>> import hornbeam
    >>> tracker = hornbeam.RabitTracker(n_workers=1)
    >>> tracker.start()
    >>> hornbeam.collective.init(**tracker.worker_args())
    >>> hornbeam.collective.is_distributed()
    True
    >>> hornbeam.collective.finalize()
    """
    from hornbeam.distributed.communicator import Communicator  # few programs need the network's modules
    from hornbeam.distributed.reducer import NetworkReducer, partners_of

    args = _given(dmlc_task_id=dmlc_task_id, dmlc_timeout=dmlc_timeout, dmlc_worker_port=dmlc_worker_port, **args)
    given = {name.lower(): value for name, value in args.items()}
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


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def finalize() -> None:
    """Leave the job that ``init`` joined, and close this worker's connections. Outside a job, it does nothing.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.finalize()
    >>> collective.is_distributed()
    False
    """
    reducer = current_job.reducer
    current_job.reducer = None
    if reducer is not None:
        reducer.leave()


@with_entries_of(init)
class CommunicatorContext:
    """A ``with`` block inside which this thread is a worker of a job.

    Inside the block, ``train`` and an estimator's ``fit`` learn from the rows of all workers, and every worker gets the
    same model. An error in the block ends the job for all. The example of ``RabitTracker`` has two workers.

    Parameters
    ----------
    dmlc_task_id, dmlc_timeout, dmlc_worker_port, **args
        As for ``init``.

    Examples
    --------
    >>> import hornbeam
    >>> tracker = hornbeam.RabitTracker(n_workers=1)
    >>> tracker.start()
    >>> with hornbeam.collective.CommunicatorContext(**tracker.worker_args(), dmlc_task_id=0):
    ...     booster = hornbeam.train({}, hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8]))
    >>> tracker.wait_for()
    """

    def __init__(
        self,
        *,
        dmlc_task_id: str | int | None = None,
        dmlc_timeout: float | None = None,
        dmlc_worker_port: int | None = None,
        **args: Any,
    ) -> None:
        self.args = args | _given(
            dmlc_task_id=dmlc_task_id, dmlc_timeout=dmlc_timeout, dmlc_worker_port=dmlc_worker_port
        )

    def __enter__(self) -> dict[str, Any]:
        init(**self.args)
        return self.args

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            current_reducer().abort(error)
        finalize()


def get_rank() -> int:
    """Return this worker's number in its job.

    Returns
    -------
    int
        The rank, counted from 0. Outside a job, it is 0.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.get_rank()
    0
    """
    return current_reducer().rank


def get_world_size() -> int:
    """Count the workers of this thread's job.

    Returns
    -------
    int
        The number of workers. Outside a job, it is 1.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.get_world_size()
    1
    """
    return current_reducer().size


def is_distributed() -> bool:
    """Tell whether this thread is a worker of a job.

    Returns
    -------
    bool
        True once it has joined a job, even a job of one worker, and until it leaves.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.is_distributed()
    False
    """
    return current_job.reducer is not None


def get_processor_name() -> str:
    """Return the name of the machine that this worker runs on.

    Returns
    -------
    str
        The host name.

    Examples
    --------
    >>> from hornbeam import collective
    >>> message = f"worker {collective.get_rank()} runs on {collective.get_processor_name()}"
    """
    return socket.gethostname()


def broadcast(data: _Value, root: int) -> _Value:
    """Send one worker's value to all workers. Every worker must make the call.

    Parameters
    ----------
    data : object
        The value to send: a number, text, bytes or an array, or lists, tuples and dicts of those. It is ignored on the
        other workers.
    root : int
        The rank of the worker that sends.

    Returns
    -------
    object
        The value from worker ``root``. Outside a job, that is ``data``.

    Raises
    ------
    ValueError
        If no worker has the rank ``root``.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.broadcast({"max_depth": 4}, root=0)
    {'max_depth': 4}
    """
    reducer = current_reducer()
    if root not in range(reducer.size):
        raise ValueError(f"root must be a rank from 0 to {reducer.size - 1}, not {root!r}")
    reducer.agree({"the call": f"broadcast from worker {root}"})
    return reducer.merge([data] if reducer.rank == root else [], lambda left, right: left + right)[0]


def allreduce(data: NDArray[Any], op: Op) -> NDArray[Any]:
    """Combine the arrays of all workers, entry by entry. Every worker must make the call.

    Parameters
    ----------
    data : ndarray
        This worker's numbers. All workers pass the same shape and type.
    op : Op
        How to combine the entries, such as ``Op.SUM``.

    Returns
    -------
    ndarray
        A new array, which is the same on every worker. Outside a job, it equals ``data``.

    Raises
    ------
    ValueError
        If ``data`` is not a NumPy array of numbers that suit ``op``, or if the workers' calls differ.

    Examples
    --------
    >>> import numpy as np
    >>> from hornbeam import collective
    >>> own_labels = np.array([1.0, 2.0, 6.0])
    >>> total, count = collective.allreduce(np.array([own_labels.sum(), len(own_labels)]), collective.Op.SUM)
    >>> print(total / count)  # the mean over all workers
    3.0
    """
    operation = Op(op)
    reducer = current_reducer()
    if not isinstance(data, np.ndarray) or data.dtype.kind not in ("biu" if operation > Op.SUM else "biuf"):
        raise ValueError(f"allreduce needs a NumPy array of numbers that suit {operation.name}, not {data!r:.60}")
    reducer.agree({"the call": f"allreduce by {operation.name} of {data.dtype} in the shape {data.shape}"})
    return reducer.total(data, _OPERATIONS[operation])


def signal_error() -> NoReturn:
    """End the job for all workers, because this one cannot go on.

    Raises
    ------
    ClusterError
        Always. The other workers raise one too.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.signal_error()
    Traceback (most recent call last):
        ...
    hornbeam.errors.ClusterError: signal_error was called
    """
    error = ClusterError("signal_error was called")
    current_reducer().abort(error)
    raise error


def traffic() -> tuple[int, int]:
    """Measure how much this worker has used the network since it joined its job.

    Returns
    -------
    n_bytes : int
        The bytes that it has sent. Outside a job, this is 0.
    n_exchanges : int
        The exchanges that it has taken part in. Outside a job, this is 0.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.traffic()
    (0, 0)
    """
    reducer = current_job.reducer
    return (0, 0) if reducer is None else (reducer.n_bytes_sent, reducer.n_exchanges)


def empty_matrix() -> DMatrix:
    """Make the matrix that a worker without rows trains or evaluates on.

    Returns
    -------
    DMatrix
        A matrix without rows. In training, it takes its columns and fields from the other workers.

    Examples
    --------
    >>> from hornbeam import collective
    >>> collective.empty_matrix().num_row()
    0
    """
    return matrix_of(MatrixData(TableSource(Table(Schema(0), 0)), Info(0, 0)))
