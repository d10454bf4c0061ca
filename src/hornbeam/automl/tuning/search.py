"""Optuna's search over all the parameters at once, with pruning and a time budget.

Optuna keeps no storage of its own. To resume, the seeded study is played again from the start:
it asks for the same settings, and the finished ones are answered from the state.
"""

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from hornbeam.automl.tuning.result import Step, Trial
from hornbeam.automl.tuning.staged import rate_step
from hornbeam.automl.tuning.trials import Runner, tidy
from hornbeam.runtime.optional import require

_REPORT_EVERY = 10  # rounds
_RANDOM_TRIALS = 8  # before the sampler starts to follow the scores


def import_optuna() -> Any:
    return require("optuna", "the search strategy")


def search_steps(
    runner: Runner, baseline: Trial, rates: Sequence[float], n_trials: int | None, seconds: float | None
) -> list[Step]:
    """Up to ``n_trials`` settings and then the other learning rates, all in about ``seconds`` with the baseline."""
    optuna = import_optuna()
    budget = seconds or math.inf
    ranges = _space(optuna, baseline, runner.folds.n_rows)
    space = {name: each for name, each in ranges.items() if name not in runner.task.params}
    study = _study(optuna, runner, baseline)
    trials: list[Trial] = []
    best = baseline
    spent = baseline.seconds
    while space and len(trials) != n_trials and (left := budget - spent - _reserve(best, rates, budget)) > 0:
        if runner.log and not trials:
            runner.log("Search")
        start = time.perf_counter()
        trials.append(_next_trial(optuna, study, space, runner, baseline, start + left))
        runner.announce(trials[-1], space)
        best = runner.best([best, trials[-1]])
        spent += max(trials[-1].seconds, time.perf_counter() - start)
    steps = [Step("Search", tuple(space), trials, best)] if trials else []
    return steps + rate_step(runner, rates, best) if _reserve(best, rates, budget) else steps


def _reserve(best: Trial, rates: Sequence[float], budget: float) -> float:
    """The seconds that the other learning rates should take, or 0 if that is over half the budget."""
    seconds = best.seconds * sum(rates[0] / rate for rate in rates[1:])
    return seconds if seconds <= budget / 2 else 0


def _next_trial(
    optuna: Any, study: Any, space: dict[str, Any], runner: Runner, baseline: Trial, deadline: float
) -> Trial:
    asked = study.ask(space)
    drawn = {name: value if isinstance(value, int) else tidy(value) for name, value in asked.params.items()}
    trial = runner.run(baseline.parameters | drawn, partial(_give_up, asked, deadline))
    if trial.pruned:
        study.tell(asked, state=optuna.trial.TrialState.PRUNED)
    else:
        study.tell(asked, trial.score)
    return trial


def _space(optuna: Any, baseline: Trial, n_rows: int) -> dict[str, Any]:
    """The learning rate stays fixed, so that trials can be compared round by round."""
    between = optuna.distributions.FloatDistribution
    return {
        "max_depth": optuna.distributions.IntDistribution(2, 10),
        "min_child_weight": between(0.5, min(200, max(2, n_rows / 20)), log=True),
        "gamma": between(0, 1.5 * baseline.median_gain),
        "subsample": between(0.5, 1),
        "colsample_bytree": between(0.2, 1),
        "reg_lambda": between(0.1, 100, log=True),
    }


def _study(optuna: Any, runner: Runner, baseline: Trial) -> Any:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(
            direction="maximize" if runner.task.metric.maximize else "minimize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=runner.task.splitter.seed % 2**32),
            # Shallow trees start slowly, so none is judged in the first half of the baseline's rounds.
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=baseline.rounds // 2),
        )
    finally:
        optuna.logging.set_verbosity(verbosity)


def _give_up(asked: Any, deadline: float, number: int, score: float) -> bool:
    if number % _REPORT_EVERY == 0:
        asked.report(score, number)
        if asked.should_prune():
            return True
    return time.perf_counter() >= deadline
