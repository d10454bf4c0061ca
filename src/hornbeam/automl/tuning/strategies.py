"""The two ways to choose the settings to try.

"staged" tries a small grid at a time, each starting from the best setting so far. "search" is Optuna's, over all the
parameters at once, with pruning and a time budget. Optuna keeps no storage of its own: to resume, the seeded study is
run again from the start, so it asks for the same settings, and the ``TrialStore`` answers for the finished ones.
"""

import math
import time
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

from hornbeam.automl.tuning.trials import Step, Trial, TrialRunner, two_digits
from hornbeam.errors import unknown
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.params.parse import read_params
from hornbeam.learner.params.table import ALIASES
from hornbeam.model.display.words import counted
from hornbeam.runtime.optional import require

Grid = Mapping[str, Sequence[Any]]

GRID: Grid = {
    "max_depth": (4, 6, 8),
    "min_child_weight": (1.0, 10.0, 100.0),
    "gamma": (),  # see _GAMMA_SHARES
    "subsample": (1.0, 0.7),
    "colsample_bytree": (1.0, 0.6, 0.3),
    "learning_rate": (0.1, 0.03),  # every step but the last uses the first
}
STEPS = {
    "Tree size": ("max_depth", "min_child_weight"),
    "Gain of a split": ("gamma",),
    "Sampling": ("subsample", "colsample_bytree"),
}
_GAMMA_SHARES = (0, 0.5, 1.5)  # of the median gain, because gamma is in the units of the loss
_REPORT_EVERY = 10  # rounds
_RANDOM_TRIALS = 8  # before the sampler starts to follow the scores


def read_grid(given: Grid, fixed: Mapping[str, Any], weight_unit: float) -> dict[str, list[Any]]:
    """The values to try of each parameter. One that the user has fixed has only that value."""
    usual = {**GRID, "min_child_weight": [two_digits(weight_unit * value) for value in GRID["min_child_weight"]]}
    grid = {name: [fixed[name]] if name in fixed else list(values) for name, values in usual.items()}
    for spelling, values in given.items():
        name = ALIASES.get(spelling, spelling)
        if name not in GRID:
            raise unknown("grid parameter", name, GRID)
        if name in fixed:
            raise ValueError(f"{name} is both fixed at {fixed[name]} and in the grid; give one")
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values) or None in values:
            raise ValueError(f"the grid's {spelling} must list some values, not {values!r}")
        grid[name] = list(dict.fromkeys(read_params({name: value})[name] for value in values))
    if 0 in grid["learning_rate"]:
        raise ValueError("nothing is learned at a learning_rate of 0")
    return grid


def baseline(runner: TrialRunner) -> Step:
    """XGBoost's defaults, at the first learning rate."""
    defaults = {name: runner.problem.params.get(name, getattr(TreeSettings, name)) for name in GRID}
    if runner.log:
        runner.log("Baseline")
    trial = runner.run(defaults | {"learning_rate": runner.learning_rate})
    runner.log_trial(trial, GRID)
    return Step("Baseline", (), [trial], trial)


def staged_steps(runner: TrialRunner, grid: Grid, best: Trial) -> list[Step]:
    steps = []
    for name, varied in STEPS.items():
        values = {**grid, "gamma": grid["gamma"] or [two_digits(share * best.median_gain) for share in _GAMMA_SHARES]}
        steps += _grid_step(runner, name, {parameter: values[parameter] for parameter in varied}, best)
        best = steps[-1].best if steps else best
    return steps + rate_step(runner, grid["learning_rate"], best)


def rate_step(runner: TrialRunner, rates: Sequence[float], best: Trial) -> list[Step]:
    return _grid_step(runner, "Learning rate", {"learning_rate": rates}, best)


def _grid_step(runner: TrialRunner, name: str, grid: Grid, best: Trial) -> list[Step]:
    """The step that tries every combination, or none if there is nothing new to try."""
    settings = [best.parameters | dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    if all(setting == best.parameters for setting in settings):
        return []
    if runner.log:
        runner.log(f"{name}: {counted(len(settings), 'setting')}")
    trials = []
    for setting in settings:
        trials.append(runner.run(setting))
        runner.log_trial(trials[-1], grid)
    return [Step(name, tuple(grid), trials, runner.best([best, *trials]))]


def import_optuna() -> Any:
    return require("optuna", "the search strategy")


def search_steps(
    runner: TrialRunner, baseline: Trial, rates: Sequence[float], n_trials: int | None, seconds: float | None
) -> list[Step]:
    """Up to ``n_trials`` settings and then the other learning rates, all in about ``seconds`` with the baseline."""
    optuna = import_optuna()
    budget = seconds or math.inf
    ranges = _space(optuna, baseline, runner.folds.n_rows, runner.problem.weight_unit)
    space = {name: each for name, each in ranges.items() if name not in runner.problem.params}
    study = _study(optuna, runner, baseline)
    trials: list[Trial] = []
    best = baseline
    spent = baseline.seconds
    while (
        space
        and len(trials) != n_trials
        and (left := budget - spent - _seconds_for_other_rates(best, rates, budget)) > 0
    ):
        if runner.log and not trials:
            runner.log("Search")
        start = time.perf_counter()
        trials.append(_next_trial(optuna, study, space, runner, baseline, start + left))
        runner.log_trial(trials[-1], space)
        best = runner.best([best, trials[-1]])
        spent += max(trials[-1].seconds, time.perf_counter() - start)
    steps = [Step("Search", tuple(space), trials, best)] if trials else []
    return steps + rate_step(runner, rates, best) if _seconds_for_other_rates(best, rates, budget) else steps


def _seconds_for_other_rates(best: Trial, rates: Sequence[float], budget: float) -> float:
    """The seconds that the other learning rates should take, or 0 if that is over half the budget."""
    seconds = best.seconds * sum(rates[0] / rate for rate in rates[1:])
    return seconds if seconds <= budget / 2 else 0


def _next_trial(
    optuna: Any, study: Any, space: dict[str, Any], runner: TrialRunner, baseline: Trial, deadline: float
) -> Trial:
    optuna_trial = study.ask(space)
    drawn = {
        name: value if isinstance(value, int) else two_digits(value) for name, value in optuna_trial.params.items()
    }
    trial = runner.run(baseline.parameters | drawn, partial(_should_prune, optuna_trial, deadline))
    if trial.pruned:
        study.tell(optuna_trial, state=optuna.trial.TrialState.PRUNED)
    else:
        study.tell(optuna_trial, trial.score)
    return trial


def _space(optuna: Any, baseline: Trial, n_rows: int, weight_unit: float) -> dict[str, Any]:
    """The learning rate stays fixed, so that trials can be compared round by round."""
    between = optuna.distributions.FloatDistribution
    return {
        "max_depth": optuna.distributions.IntDistribution(2, 10),
        "min_child_weight": between(0.5 * weight_unit, min(200, max(2, n_rows / 20)) * weight_unit, log=True),
        "gamma": between(0, 1.5 * baseline.median_gain),
        "subsample": between(0.5, 1),
        "colsample_bytree": between(0.2, 1),
        "reg_lambda": between(0.1, 100, log=True),
    }


def _study(optuna: Any, runner: TrialRunner, baseline: Trial) -> Any:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(
            direction="maximize" if runner.problem.metric.maximize else "minimize",
            sampler=optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS, seed=runner.problem.splitter.seed % 2**32
            ),
            # Shallow trees start slowly, so none is judged in the first half of the baseline's rounds.
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=baseline.rounds // 2),
        )
    finally:
        optuna.logging.set_verbosity(verbosity)


def _should_prune(optuna_trial: Any, deadline: float, number: int, score: float) -> bool:
    if number % _REPORT_EVERY == 0:
        optuna_trial.report(score, number)
        if optuna_trial.should_prune():
            return True
    return time.perf_counter() >= deadline
