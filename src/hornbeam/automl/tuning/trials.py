"""Cross-validates one setting after another on folds that are binned once."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import EvalsLog, TrainingCallback
from hornbeam.api.training.folds import Folds
from hornbeam.automl.fitting.validation import Log, Task, validate
from hornbeam.automl.tuning.result import Trial
from hornbeam.automl.tuning.state import State
from hornbeam.model.tree import LEAF, join_nodes

GiveUp = Callable[[int, float], bool]
"""Is told each round's number, from 1, and score. True ends the trial."""


class _Watch(TrainingCallback):
    def __init__(self, metric: str, give_up: GiveUp | None) -> None:
        self._metric = metric
        self._give_up = give_up
        self.log: EvalsLog = {}
        self.gave_up = False

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        self.log = evals_log
        self.gave_up = self._give_up is not None and self._give_up(epoch + 1, evals_log["test"][self._metric][-1][0])
        return self.gave_up

    def curve(self, name: str) -> list[float]:
        return [mean for mean, _ in self.log[name][self._metric]]


@dataclass(frozen=True)
class Runner:
    task: Task
    folds: Folds
    state: State
    rounds: int | None
    """For a trial at ``learning_rate``. None leaves it to early stopping."""

    learning_rate: float
    log: Log

    def run(self, parameters: dict[str, Any], give_up: GiveUp | None = None) -> Trial:
        """A setting that was tried before is not trained again, but ``give_up`` still hears its scores."""
        trial = self.state.find(parameters)
        if trial is None:
            trial = self._train(parameters, give_up)
            self.state.add(trial)
        elif give_up is not None:
            for number, score in enumerate(trial.test_curve, 1):
                give_up(number, score)
        return trial

    def best(self, trials: Iterable[Trial]) -> Trial:
        """Of equals, the first."""
        choose = max if self.task.metric.maximize else min
        return choose((trial for trial in trials if not trial.pruned), key=lambda trial: trial.score)

    def announce(self, trial: Trial, shown: Iterable[str]) -> None:
        if self.log:
            outcome = f"{trial.rounds:>5} rounds {trial.seconds:6.1f} s{' (pruned)' if trial.pruned else ''}"
            setting = describe({name: trial.parameters[name] for name in shown})
            self.log(f"  {self.task.metric.name} {trial.score:<10.6g}{outcome}  {setting}")

    def _train(self, parameters: dict[str, Any], give_up: GiveUp | None) -> Trial:
        start = time.perf_counter()
        metric = self.task.metric.name
        rounds = self.rounds and max(1, round(self.rounds * self.learning_rate / parameters["learning_rate"]))
        watch = _Watch(metric, give_up)
        result = validate(self.task.params | parameters, self.folds, rounds, self.log, watch)
        scores, spreads = (result.table[f"test-{metric}-{statistic}"] for statistic in ("mean", "std"))
        measured = time.perf_counter() - start, watch.curve("train"), watch.curve("test"), watch.gave_up
        return Trial(parameters, len(scores), scores[-1], spreads[-1], *measured, _median_gain(result.models[0]))


def _median_gain(booster: Booster) -> float:
    nodes = join_nodes(booster._model.forest.trees)
    gains = nodes["gain"][nodes["left"] != LEAF]
    return float(np.median(gains)) if len(gains) else 0.0


def describe(parameters: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in parameters.items())


def tidy(value: float) -> float:
    """Two significant digits, so that a printed setting is the one that was tried."""
    return float(f"{value:.2g}")
