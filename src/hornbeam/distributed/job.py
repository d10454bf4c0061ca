"""What Spark and Dask share: starting a tracker, taking part in a training job, and sending a model to tasks."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import EvalsLog
from hornbeam.api.training import train
from hornbeam.config import config_context
from hornbeam.distributed.collective import CommunicatorContext, Config, get_rank
from hornbeam.distributed.local_data import LocalData
from hornbeam.distributed.tracker import RabitTracker
from hornbeam.errors import ClusterError


class TrainingOutput(NamedTuple):
    booster: Booster
    """It is pickled as its file's bytes."""

    history: EvalsLog


def checked_config(config: Config | None) -> Config:
    if config is not None and not isinstance(config, Config):
        raise ValueError(f"coll_cfg must be a hornbeam.collective.Config, not {type(config).__name__}")
    return config or Config()


def start_tracker(n_workers: int, host: str, config: Config, timeout: int = 0) -> RabitTracker:
    """Start a tracker at the engine's own address ``host``, unless ``config`` names another."""
    host = config.tracker_host_ip or host
    port = config.tracker_port or 0
    tracker = RabitTracker(n_workers, host, port, sortby="task", timeout=config.tracker_timeout or timeout)
    tracker.start()
    return tracker


@dataclass(frozen=True)
class WorkerArgs:
    """What a task needs to join a job. Engines log a task's arguments, so the secret is not in its ``repr``."""

    arguments: dict[str, Any] = field(repr=False)
    config: Config

    def run(self, number: int, n_threads: int, work: Callable[[], TrainingOutput]) -> TrainingOutput | None:
        """Take part as worker ``number``. All get the same model, so only the first returns it."""
        arguments = self.config.update_worker_args(self.config.get_comm_config(dict(self.arguments)))
        with config_context(nthread=n_threads), CommunicatorContext(**arguments, dmlc_task_id=number):
            trained = work()
            return None if get_rank() else trained


def train_local(
    evals: Sequence[tuple[int, str]], arguments: dict[str, Any], data_sets: Sequence[LocalData]
) -> TrainingOutput:
    """``train`` on the first data set. ``evals`` pairs the positions of those to score with their names."""
    matrices = [local.take_matrix() for local in data_sets]
    history: EvalsLog = {}
    watched = [(matrices[position], name) for position, name in evals]
    return TrainingOutput(train(dtrain=matrices[0], evals=watched, evals_result=history, **arguments), history)


def first_cause(errors: Iterable[BaseException]) -> BaseException:
    """The error of the worker that failed, rather than the others' reports of it."""
    return min(errors, key=lambda error: isinstance(error, ClusterError))


class SerializedBooster:
    """A copy of a model, for the tasks that predict. A worker's process loads it once, however many batches it gets."""

    def __init__(self, booster: Booster) -> None:
        self._content = pickle.dumps(booster)

    def load(self, n_threads: int) -> Booster:
        """The model, which other tasks share: do not change it."""
        return _load_booster(self._content, n_threads)


@lru_cache(maxsize=2)
def _load_booster(content: bytes, n_threads: int) -> Booster:
    booster: Booster = pickle.loads(content)
    booster.set_param("nthread", n_threads)
    return booster
