"""Trials: cross-validating one setting after another on folds that are binned once, and storing the results."""

import hashlib
import json
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import EvalsLog, TrainingCallback
from hornbeam.api.training.folds import Folds
from hornbeam.automl.validation import Log, Problem, validate
from hornbeam.model.formats.atomic import write_atomically
from hornbeam.model.tree import LEAF, join_nodes

_FORMAT = "hornbeam tuning 3"
_WAY_OUT = "delete it to start afresh, or name another state file"

ShouldPrune = Callable[[int, float], bool]
"""Is called with each round's number, from 1, and score. True ends the trial."""


@dataclass(frozen=True)
class Trial:
    """One setting of the parameters that ``tune`` has cross-validated. Its scores are means over the folds.

    Attributes
    ----------
    parameters : dict
        The values of the parameters that the search may change.
    rounds : int
        The number of rounds at which the score was taken. With early stopping, that is the best number.
    score : float
        The metric on the held-out rows.
    spread : float
        The standard deviation of the folds' scores.
    seconds : float
        The time that the trial took.
    train_curve : list of float
        The metric on the training rows after each round. It may go on past the best round.
    test_curve : list of float
        The same on the held-out rows.
    pruned : bool
        Whether the trial was given up early, as unpromising or for lack of time.
    median_gain : float
        The median gain of the first fold's splits, which is the scale on which ``gamma`` matters.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> baseline = hornbeam.tune(patients, "target", rounds=5, log=None).steps[0].best
    >>> baseline.rounds, baseline.parameters["max_depth"]
    (5, 6)
    """

    parameters: dict[str, Any]
    rounds: int
    score: float
    spread: float
    seconds: float
    train_curve: list[float] = field(repr=False)
    test_curve: list[float] = field(repr=False)
    pruned: bool = False
    median_gain: float = 0.0


@dataclass(frozen=True)
class Step:
    """One stage of the search that ``tune`` makes.

    Attributes
    ----------
    name : str
        What the step is called in the log and the report.
    varied : tuple of str
        The parameters in which its trials differ.
    trials : list of Trial
        The settings that it compared.
    best : Trial
        The best setting so far, which may come from an earlier step.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> for step in hornbeam.tune(patients, "target", rounds=5, log=None).steps:
    ...     print(step.name, len(step.trials))
    Baseline 1
    Tree size 9
    Gain of a split 3
    Sampling 6
    Learning rate 2
    """

    name: str
    varied: tuple[str, ...]
    trials: list[Trial]
    best: Trial


class TrialStore:
    """The finished trials. With a ``path`` they are kept in that file, so that an interrupted search can go on."""

    def __init__(self, path: Path | None, problem: Problem, settings: Mapping[str, Any]) -> None:
        self.trials: list[Trial] = []
        self._path = path
        if path is not None:
            self._header = {"format": _FORMAT, "data": _digest(problem), "settings": json.loads(json.dumps(settings))}
            if path.exists():
                self._load(path)

    def find(self, parameters: Mapping[str, Any]) -> Trial | None:
        return next((trial for trial in self.trials if trial.parameters == parameters), None)

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        if self._path is not None:
            write_atomically(self._path, json.dumps(self._header | {"trials": self.trials}, default=asdict).encode())

    def _load(self, path: Path) -> None:
        try:
            stored = json.loads(path.read_bytes())
            header = {name: stored[name] for name in self._header}
            settings = dict(header["settings"])
            self.trials = [Trial(**trial) for trial in stored["trials"]]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is not the state of a search; name another state file") from None
        if header["format"] != _FORMAT:
            raise ValueError(f"{path} is from another version of Hornbeam; {_WAY_OUT}")
        ours = dict(self._header["settings"])
        for name in sorted(ours.keys() | settings.keys()):
            if settings.get(name) != ours.get(name):
                raise ValueError(
                    f"{path} is from a search with {name}={settings.get(name)}, not {ours.get(name)}; {_WAY_OUT}"
                )
        if header["data"] != self._header["data"]:
            raise ValueError(f"{path} is from a search on other data, groups or times; {_WAY_OUT}")


def _digest(problem: Problem) -> str:
    """A hash of every value that training sees. polars' own hashes may differ between processes."""
    dataset = problem.dataset
    digest = hashlib.sha256(
        repr((dataset.features.schema, dataset.target.name, dataset.target.classes, problem.splitter.kind)).encode()
    )
    for values in (*dataset.features, pl.Series(dataset.labels), pl.Series(problem.splitter.keys)):
        digest.update(np.packbits(values.is_null().to_numpy()).tobytes())
        digest.update(values.to_physical().drop_nulls().to_numpy().tobytes())
    for extra in (problem.splitter.together, dataset.weights, dataset.exposures, dataset.roles.is_validation):
        if extra is not None:
            digest.update(extra.tobytes())
    return digest.hexdigest()


class _CurveRecorder(TrainingCallback):
    def __init__(self, metric: str, should_prune: ShouldPrune | None) -> None:
        self._metric = metric
        self._should_prune = should_prune
        self.log: EvalsLog = {}
        self.pruned = False

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        self.log = evals_log
        self.pruned = self._should_prune is not None and self._should_prune(
            epoch + 1, evals_log["test"][self._metric][-1][0]
        )
        return self.pruned

    def curve(self, name: str) -> list[float]:
        return [mean for mean, _ in self.log[name][self._metric]]


@dataclass(frozen=True)
class TrialRunner:
    problem: Problem
    folds: Folds
    store: TrialStore
    rounds: int | None
    """For a trial at ``learning_rate``. None leaves it to early stopping."""

    learning_rate: float
    log: Log

    def run(self, parameters: dict[str, Any], should_prune: ShouldPrune | None = None) -> Trial:
        """A setting that was tried before is not trained again, but ``should_prune`` still gets its scores."""
        trial = self.store.find(parameters)
        if trial is None:
            trial = self._train(parameters, should_prune)
            self.store.add(trial)
        elif should_prune is not None:
            for number, score in enumerate(trial.test_curve, 1):
                should_prune(number, score)
        return trial

    def best(self, trials: Iterable[Trial]) -> Trial:
        """Pruned trials do not count, and the first of equal scores wins."""
        choose = max if self.problem.metric.maximize else min
        return choose((trial for trial in trials if not trial.pruned), key=lambda trial: trial.score)

    def log_trial(self, trial: Trial, shown: Iterable[str]) -> None:
        if self.log:
            outcome = f"{trial.rounds:>5} rounds {trial.seconds:6.1f} s{' (pruned)' if trial.pruned else ''}"
            setting = describe({name: trial.parameters[name] for name in shown})
            self.log(f"  {self.problem.metric.name} {trial.score:<10.6g}{outcome}  {setting}")

    def _train(self, parameters: dict[str, Any], should_prune: ShouldPrune | None) -> Trial:
        start = time.perf_counter()
        metric = self.problem.metric.name
        rounds = self.rounds and max(1, round(self.rounds * self.learning_rate / parameters["learning_rate"]))
        recorder = _CurveRecorder(metric, should_prune)
        result = validate(self.problem.params | parameters, self.folds, rounds, self.log, recorder)
        scores, spreads = (result.table[f"test-{metric}-{statistic}"] for statistic in ("mean", "std"))
        return Trial(
            parameters,
            rounds=len(scores),
            score=scores[-1],
            spread=spreads[-1],
            seconds=time.perf_counter() - start,
            train_curve=recorder.curve("train"),
            test_curve=recorder.curve("test"),
            pruned=recorder.pruned,
            median_gain=_median_gain(result.models[0]),
        )


def _median_gain(booster: Booster) -> float:
    nodes = join_nodes(booster._model.forest.trees)
    gains = nodes["gain"][nodes["left"] != LEAF]
    return float(np.median(gains)) if len(gains) else 0.0


def describe(parameters: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in parameters.items())


def two_digits(value: float) -> float:
    """Two significant digits, so that a printed setting is the one that was tried."""
    return float(f"{value:.2g}")
