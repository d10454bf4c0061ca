"""A job of one task on each worker that has rows, with its tracker on the scheduler."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypedDict

from cloudpickle import dumps, loads
from distributed import Client, get_client, get_worker, secede, wait
from distributed.comm.addressing import get_address_host

from hornbeam import collective
from hornbeam.api.booster import Booster, ModelSource, as_booster
from hornbeam.api.callbacks import EvalsLog, TrainingCallback
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.training import train as train_on_one_machine
from hornbeam.collective import Config
from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.partitions import client_or_default
from hornbeam.dask.placing import place
from hornbeam.distributed.job import TrainingOutput, WorkerArgs, checked_config, first_cause, start_tracker, train_local
from hornbeam.distributed.local_data import LocalData, Part
from hornbeam.errors import ClusterError
from hornbeam.learner.boosting.custom import UserMetric, UserObjective
from hornbeam.learner.params.parse import UserParams, read_params
from hornbeam.tracker import RabitTracker

Work = Callable[[list[LocalData]], TrainingOutput]

_POLL_SECONDS = 1
_CAUSE_SECONDS = 5  # after one task has failed, the others have this long to report
_COLLECTING_SECONDS = 50  # a limit on fetching the model, since its worker may be lost after finishing
_trackers: dict[str, RabitTracker] = {}  # on the scheduler


class TrainReturnT(TypedDict):
    """What ``train`` returns: the model, and the scores as ``history[set name][metric name][round]``."""

    booster: Booster
    history: EvalsLog


class CommunicatorContext(collective.CommunicatorContext):
    """Join a distributed training job from a task of your own on a Dask worker.

    ``train`` and the estimators do this for you. It is ``hornbeam.collective.CommunicatorContext``, except that the
    task's id is the name of its Dask worker unless you give one.

    Parameters
    ----------
    **args
        The result of a running tracker's ``worker_args()``, and any other argument of ``hornbeam.collective.init``.

    Examples
    --------
    Here ``client`` is a running ``dask.distributed.Client`` whose workers are on this machine.

    >>> import hornbeam
    >>> def count_workers(arguments):
    ...     with hornbeam.dask.CommunicatorContext(**arguments):
    ...         return hornbeam.collective.get_world_size()
    >>> tracker = hornbeam.RabitTracker(n_workers=1, host_ip="127.0.0.1")  # doctest: +SKIP
    >>> tracker.start()  # doctest: +SKIP
    >>> client.submit(count_workers, tracker.worker_args()).result()  # doctest: +SKIP
    1
    >>> tracker.wait_for()  # doctest: +SKIP
    """

    def __init__(self, **args: Any) -> None:
        super().__init__(**{"dmlc_task_id": get_worker().name} | args)


@with_entries_of(train_on_one_machine)
def train(
    client: Client | None,
    params: UserParams,
    dtrain: DaskDMatrix,
    num_boost_round: int | None = None,
    *,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
    obj: UserObjective | None = None,
    feval: UserMetric | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: ModelSource | None = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: UserMetric | None = None,
    coll_cfg: Config | None = None,
) -> TrainReturnT:
    """Train one model on the rows of all workers of a Dask cluster.

    It works like ``hornbeam.train``. Custom objectives, custom metrics and callbacks run on the workers, and the scores
    are printed on the scheduler.

    Parameters
    ----------
    client : distributed.Client or None
        The cluster's client, or None for the current one. It must not be asynchronous.
    params
        As for ``train``.
    dtrain : DaskDMatrix
        The rows to train on.
    num_boost_round : int, optional
        The number of rounds to add. The default is 10.
    evals : list of (DaskDMatrix, str) pairs, optional
        The evaluation sets and their names. Each is scored after every round.
    obj, feval, maximize, early_stopping_rounds
        As for ``train``.
    evals_result : None, optional
        It is refused on Dask, because the scores are returned as "history".
    verbose_eval, xgb_model
        As for ``train``.
    callbacks : list of TrainingCallback, optional
        Objects that are called before and after each round. Each worker gets its own copies.
    custom_metric
        As for ``train``.
    coll_cfg : hornbeam.collective.Config, optional
        The network settings for the workers, such as ports and time-outs.

    Returns
    -------
    dict
        "booster" is the model, and "history" holds the scores, as ``history[set name][metric name][round]``.

    Raises
    ------
    hornbeam.collective.ClusterError
        If the cluster has no workers, or one is lost during training.

    Examples
    --------
    Here ``client`` is a running ``dask.distributed.Client``.

    >>> import dask.array as da
    >>> from hornbeam import dask as dxgb
    >>> X = da.random.default_rng(0).uniform(size=(1000, 3), chunks=(250, 3))
    >>> matrix = dxgb.DaskDMatrix(client, X, 10 * X[:, 0])  # doctest: +SKIP
    >>> watched = [(matrix, "train")]  # doctest: +SKIP
    >>> output = dxgb.train(client, {"max_depth": 3}, matrix, 20, evals=watched, verbose_eval=False)  # doctest: +SKIP
    >>> len(output["history"]["train"]["rmse"])  # doctest: +SKIP
    20
    """
    if evals_result is not None:
        raise ValueError('on Dask, the scores are in the result\'s "history"; leave out evals_result')
    for pair in [(dtrain, ""), *(evals or ())]:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], DaskDMatrix)):
            raise ValueError(f"dtrain must be a DaskDMatrix, and evals (DaskDMatrix, name) pairs, not {pair!r:.120}")
    matrices = list(dict.fromkeys([dtrain, *(matrix for matrix, _ in evals or ())]))
    arguments = {
        "params": read_params(params),
        "num_boost_round": num_boost_round,
        "obj": obj,
        "feval": feval,
        "maximize": maximize,
        "early_stopping_rounds": early_stopping_rounds,
        "verbose_eval": verbose_eval,
        "callbacks": callbacks,
        "custom_metric": custom_metric,
        "xgb_model": None if xgb_model is None else as_booster(xgb_model),  # a path is the client's, so it is read here
    }
    work = partial(train_local, [(matrices.index(matrix), name) for matrix, name in evals or ()], arguments)
    booster, history = run_job(client_or_default(client), matrices, work, coll_cfg)
    return {"booster": booster, "history": history}


def run_job(client: Any, matrices: Sequence[DaskDMatrix], work: Work, config: Config | None) -> TrainingOutput:
    """Call ``work`` on each worker with its rows of each matrix."""
    config = checked_config(config)
    threads = client.nthreads()
    job = f"hornbeam-{uuid.uuid4().hex}"
    if not threads:
        raise ClusterError("the cluster has no workers; see Client.wait_for_workers")
    placed = [place(client, matrix, threads) for matrix in matrices]
    addresses = list(dict.fromkeys(address for parts in placed for address in parts))
    # Pickled here, since workers in one process must not share callbacks.
    packed = dumps((work, [(matrix.options, matrix.cache_prefix) for matrix in matrices]))
    worker_args = WorkerArgs(client.run_on_scheduler(_start_tracker, job, len(addresses), config), config)
    tasks: dict[str, Any] = {}
    with ExitStack() as cleanup:
        cleanup.callback(lambda: client.cancel(list(tasks.values())))
        cleanup.callback(client.run_on_scheduler, _free_tracker, job)
        for number, address in enumerate(addresses):
            own: list[Iterable[Part]] = []
            for position, (matrix, parts) in enumerate(zip(matrices, placed, strict=True)):
                futures = parts.get(address, [])
                if matrix.cache_prefix is None or not futures:
                    own.append(futures)
                else:
                    name = f"{job}-{number}-{position}"
                    client.publish_dataset(futures, name=name)
                    cleanup.callback(client.unpublish_dataset, name)
                    own.append(_PublishedParts(name))
            task = partial(_run_worker, worker_args, number, threads[address], packed)
            tasks[address] = client.submit(task, own, key=f"{job}-{number}", workers=[address], retries=0)
        return _outcome(client, tasks)


class _PublishedParts:
    """Parts that a task fetches one at a time, by the name under which their futures are published.

    Futures among a task's arguments would all be in memory for as long as it runs. These Dask may keep on disk.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __iter__(self) -> Iterator[Part]:
        for future in get_client().get_dataset(self._name):
            yield future.result()


def _start_tracker(job: str, n_workers: int, config: Config, dask_scheduler: Any) -> dict[str, Any]:
    address = dask_scheduler.address
    host = "127.0.0.1" if address.startswith("inproc:") else get_address_host(address)
    _trackers[job] = start_tracker(n_workers, host, config)
    return _trackers[job].worker_args()


def _free_tracker(job: str) -> None:
    _trackers.pop(job).free()


def _run_worker(
    worker_args: WorkerArgs, number: int, n_threads: int, packed: bytes, parts: list[Iterable[Part]]
) -> TrainingOutput | None:
    secede()  # frees Dask's thread, or two jobs could each hold one that the other waits for
    work, settings = loads(packed)

    def read_and_train() -> TrainingOutput:
        """Reading is part of the job, so that a full disk on this worker stops the others."""
        output: TrainingOutput = work(
            [LocalData.from_parts(own, *each) for own, each in zip(parts, settings, strict=True)]
        )
        return output

    return worker_args.run(number, n_threads, read_and_train)


def _outcome(client: Any, tasks: dict[str, Any]) -> TrainingOutput:
    """Dask would wait for ever for a lost worker to come back and run its task, so the workers are watched."""
    futures = list(tasks.values())
    while not _finish_within(futures, _POLL_SECONDS):
        present = client.nthreads()
        for address in [address for address, task in tasks.items() if address not in present and not task.done()]:
            raise ClusterError(f"the job has stopped: the worker {address} was lost; it may have run out of memory")
        if any(task.status == "error" for task in futures):
            _finish_within(futures, _CAUSE_SECONDS)
            break
    if errors := [task.exception() for task in futures if task.status == "error"]:
        raise first_cause(errors)
    trained: TrainingOutput = futures[0].result(_COLLECTING_SECONDS)
    return trained


def _finish_within(futures: list[Any], seconds: float) -> bool:
    with suppress(TimeoutError):
        wait(futures, seconds)
        return True
    return False
