"""From a raw table to a tuned model.

A fifth of the rows is set aside. The search cross-validates on the others, the best setting and the
baseline are scored on that fifth, and the model that is kept is trained on all rows.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.matrix import DMatrix
from hornbeam.api.training import train
from hornbeam.api.training.folds import Folds, slice_with_queries
from hornbeam.automl.fitting.job import check_one_output, predicting_after
from hornbeam.automl.fitting.new_rows import score_key, validate_keys
from hornbeam.automl.fitting.recipe import stage_bars
from hornbeam.automl.fitting.validation import Log, Task, read_task
from hornbeam.automl.model import TableModel
from hornbeam.automl.scores import score
from hornbeam.automl.tuning.result import Step, Trial, Tuning
from hornbeam.automl.tuning.search import import_optuna, search_steps
from hornbeam.automl.tuning.staged import Grid, baseline, read_grid, staged_steps
from hornbeam.automl.tuning.state import State
from hornbeam.automl.tuning.trials import Runner
from hornbeam.data.splitting.splitter import Rows
from hornbeam.learner.params.readers import choice, number, whole

_DEFAULT_TRIALS = 30


@dataclass(frozen=True)
class Plan:
    """How to search. The fields are ``tune``'s arguments."""

    strategy: str = "staged"
    nfold: int = 3
    rounds: int | None = None
    grid: Grid = field(default_factory=dict)
    trials: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        choice("staged", "search")("strategy", self.strategy)
        positive = number("above 0", lambda x: x > 0)
        for name, read in (("nfold", whole(2)), ("rounds", whole(1)), ("trials", whole(1)), ("seconds", positive)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, read(name, getattr(self, name)))
        if self.strategy == "staged" and (self.trials or self.seconds):
            raise ValueError("trials and seconds limit the search strategy; the staged one runs its whole grid")
        if self.strategy == "search":
            if set(self.grid) - {"eta", "learning_rate"}:
                raise ValueError("the search strategy takes a grid only for learning_rate; fix others as parameters")
            import_optuna()


def tune(
    data: Any,
    target: str,
    *,
    strategy: str = "staged",
    metric: str | None = None,
    params: Mapping[str, Any] | None = None,
    rounds: int | None = None,
    grid: Grid | None = None,
    trials: int | None = None,
    seconds: float | None = None,
    nfold: int = 3,
    group: str | None = None,
    time: str | None = None,
    state: str | os.PathLike[str] | None = None,
    log: Log = print,
    **reading: Any,
) -> Tuning:
    """Find good parameters for a raw frame or file, and train a model with them.

        result = tune("claims.csv", "loss", metric="mae", params={"target_transform": "log"})
        result.model.save("claims.json")

    ``strategy`` is "staged", which tries the values in ``grid``, or "search", which is Optuna's and ends
    after ``trials`` or ``seconds``. What is in ``params`` stays fixed. Finished trials go to the file
    ``state``, from which the same call resumes. The other arguments are those of ``cross_validate``.
    """
    plan = Plan(strategy, nfold, rounds, grid or {}, trials, seconds)
    task = read_task(data, target, metric, params, group, time, **reading)
    if log:
        log("\n".join(task.dataset.account(inferred=reading.get("task") is None)))
    return tune_task(task, plan, None if state is None else Path(state).expanduser(), log)


def tune_task(task: Task, plan: Plan, state: Path | None, log: Log) -> Tuning:
    check_one_output(task.params)
    everything = task.matrix()
    (searched, held_out) = task.splitter.hold_out_fifth()
    known, unseen = (
        slice_with_queries(everything, rows, everything._data.info.group_numbers) for rows in (searched, held_out)
    )
    of_constant = train(task.params, known, 0)._scores(unseen)  # fails now if the metric cannot score these rows
    steps = _search(task, plan, known, searched, state, log)
    first = steps[0].best
    best = steps[-1].best

    def fit(trial: Trial, matrix: DMatrix) -> Booster:
        bars = stage_bars("Training" if log else None, trial.rounds)
        return train(task.params | trial.parameters, matrix, trial.rounds, callbacks=bars)

    if log:
        log(f"Scoring on {len(held_out):,} held-out rows, and training on all rows")
    tuned = fit(best, known)
    untuned = tuned if best == first else fit(first, known)
    dataset = task.dataset
    metric = task.metric
    predictions = tuned.predict(unseen)
    labels = dataset.labels[held_out]
    training_labels = dataset.labels[searched]
    scores, constant_scores = score(dataset.target, labels, predictions, training_labels)
    baseline_scores, _ = score(dataset.target, labels, untuned.predict(unseen), training_labels)
    if metric.name not in ("rmse", "mae", "logloss", "mlogloss", "error", "merror"):  # which `score` covers
        constant_scores[metric.name] = of_constant[metric.name]
        scores[metric.name] = tuned._scores(unseen)[metric.name]
        baseline_scores[metric.name] = untuned._scores(unseen)[metric.name]
    predict = predicting_after(task.params | best.parameters, best.rounds, progress=bool(log))
    tests = validate_keys(everything, task.splitter, predict) if task.splitter.kind == "random" else []
    return Tuning(
        model=TableModel(fit(best, everything), dataset.target),
        parameters=task.params | best.parameters,
        rounds=best.rounds,
        metric=metric.name,
        maximize=metric.maximize,
        steps=steps,
        dataset=dataset,
        held_out_rows=held_out,
        held_out_predictions=predictions,
        scores=scores,
        baseline_scores=baseline_scores,
        constant_scores=constant_scores,
        new_row_scores=[score_key(test, dataset.target, dataset.labels) for test in tests],
    )


def _search(task: Task, plan: Plan, matrix: DMatrix, rows: Rows, path: Path | None, log: Log) -> list[Step]:
    grid = read_grid(plan.grid, task.params)
    rates = grid["learning_rate"]
    settings = {name: value for name, value in task.params.items() if name != "nthread"}
    settings |= {"strategy": plan.strategy, "nfold": plan.nfold, "rounds": plan.rounds, "grid": grid}
    state = State(path, task, settings)
    folds = Folds(matrix, folds=task.splitter.take(rows).folds(plan.nfold))
    runner = Runner(task, folds, state, plan.rounds, rates[0], log)
    if log and state.trials:
        log(f"Resuming from {path}: {len(state.trials):,} trials are done.")
    first = baseline(runner)
    if plan.strategy == "staged":
        return [first, *staged_steps(runner, grid, first.best)]
    n_trials = plan.trials or (None if plan.seconds else _DEFAULT_TRIALS)
    return [first, *search_steps(runner, first.best, rates, n_trials, plan.seconds)]
