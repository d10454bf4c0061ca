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
from hornbeam.api.callbacks import EvalsLog
from hornbeam.collective import Config
from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.dask.partitions import client_or_default
from hornbeam.dask.placing import place
from hornbeam.distributed.job import TrainingOutput, WorkerArgs, checked_config, first_cause, start_tracker, train_local
from hornbeam.distributed.local_data import LocalData, Part
from hornbeam.errors import ClusterError
from hornbeam.learner.params.parse import UserParams, read_params
from hornbeam.tracker import RabitTracker

Work = Callable[[list[LocalData]], TrainingOutput]

_POLL_SECONDS = 1
_CAUSE_SECONDS = 5  # after one task has failed, the others have this long to report
_COLLECTING_SECONDS = 50  # a limit on fetching the model, since its worker may be lost after finishing
_trackers: dict[str, RabitTracker] = {}  # on the scheduler


class TrainReturnT(TypedDict):
    booster: Booster
    history: EvalsLog


class CommunicatorContext(collective.CommunicatorContext):
    """For a task of your own on a Dask worker. Ranks follow the workers' names."""

    def __init__(self, **args: Any) -> None:
        super().__init__(**{"dmlc_task_id": get_worker().name} | args)


def train(
    client: Client | None,
    params: UserParams,
    dtrain: DaskDMatrix,
    num_boost_round: int | None = None,
    *,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
    xgb_model: ModelSource | None = None,
    coll_cfg: Config | None = None,
    **arguments: Any,
) -> TrainReturnT:
    """As ``hornbeam.train``, whose other keywords it takes. The scores are returned as ``"history"``.

    Callbacks, objectives and metrics run on the workers. If a worker is lost, it raises ``ClusterError``.
    """
    if "evals_result" in arguments:
        raise ValueError('on Dask, the scores are in the result\'s "history"; leave out evals_result')
    for pair in [(dtrain, ""), *(evals or ())]:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], DaskDMatrix)):
            raise ValueError(f"dtrain must be a DaskDMatrix, and evals (DaskDMatrix, name) pairs, not {pair!r:.120}")
    matrices = list(dict.fromkeys([dtrain, *(matrix for matrix, _ in evals or ())]))
    arguments |= {"params": read_params(params), "num_boost_round": num_boost_round}
    arguments["xgb_model"] = None if xgb_model is None else as_booster(xgb_model)  # a path is the client's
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
