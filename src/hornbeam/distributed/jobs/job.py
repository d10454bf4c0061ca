"""A training job, from the tracker to the model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import EvalsLog
from hornbeam.api.training import train
from hornbeam.collective import CommunicatorContext, Config, get_rank
from hornbeam.config import config_context
from hornbeam.distributed.jobs.share import Share
from hornbeam.errors import ClusterError
from hornbeam.tracker import RabitTracker


class Trained(NamedTuple):
    booster: Booster
    """It is pickled as its file's bytes."""

    history: EvalsLog


def checked_config(config: Config | None) -> Config:
    if config is not None and not isinstance(config, Config):
        raise ValueError(f"coll_cfg must be a hornbeam.collective.Config, not {type(config).__name__}")
    return config or Config()


def start_tracker(n_workers: int, host: str, config: Config, timeout: int = 0) -> RabitTracker:
    """At the engine's own address ``host``, unless the user has chosen another."""
    place = config.tracker_host_ip or host, config.tracker_port or 0
    tracker = RabitTracker(n_workers, *place, sortby="task", timeout=config.tracker_timeout or timeout)
    tracker.start()
    return tracker


@dataclass(frozen=True)
class Ticket:
    """Admits a task to a job. Engines log a task's arguments, so the secret is not in its ``repr``."""

    arguments: dict[str, Any] = field(repr=False)
    config: Config

    def run(self, number: int, n_threads: int, work: Callable[[], Trained]) -> Trained | None:
        """Take part as worker ``number``. All get the same model, so only the first returns it."""
        arguments = self.config.update_worker_args(self.config.get_comm_config(dict(self.arguments)))
        with config_context(nthread=n_threads), CommunicatorContext(**arguments, dmlc_task_id=number):
            trained = work()
            return None if get_rank() else trained


def train_shares(evals: Sequence[tuple[int, str]], arguments: dict[str, Any], shares: Sequence[Share]) -> Trained:
    """``train`` on the first share. ``evals`` names shares by their positions."""
    matrices = [share.take_matrix() for share in shares]
    history: EvalsLog = {}
    watched = [(matrices[position], name) for position, name in evals]
    return Trained(train(dtrain=matrices[0], evals=watched, evals_result=history, **arguments), history)


def first_cause(errors: Iterable[BaseException]) -> BaseException:
    """The error of the worker that failed, rather than the others' reports of it."""
    return min(errors, key=lambda error: isinstance(error, ClusterError))
