"""Optuna's search over all the parameters at once, with pruning and a time budget.

Optuna keeps no storage of its own. To resume, the seeded study is played again from the start:
it asks for the same settings, and the finished ones are answered from the state.
"""

import math
import time
from functools import partial
from typing import Any

from hornbeam.optional import require
from hornbeam.workflow.tuning.result import Step, Trial
from hornbeam.workflow.tuning.trials import Runner, tidy

_REPORT_EVERY = 10  # rounds
_RANDOM_TRIALS = 8  # before the sampler starts to follow the scores


def import_optuna() -> Any:
    return require("optuna", "the search strategy")


def search_step(runner: Runner, baseline: Trial, n_trials: int | None, seconds: float | None) -> list[Step]:
    """Up to ``n_trials`` settings, until they and the baseline have taken ``seconds``."""
    optuna = import_optuna()
    space = {name: each for name, each in _space(optuna, baseline).items() if name not in runner.task.params}
    if not space:
        return []
    study = _study(optuna, runner, baseline)
    if runner.log:
        runner.log("Search")
    trials: list[Trial] = []
    left = (seconds or math.inf) - baseline.seconds
    while left > 0 and len(trials) != n_trials:
        start, asked = time.perf_counter(), study.ask(space)
        drawn = {name: value if isinstance(value, int) else tidy(value) for name, value in asked.params.items()}
        trial = runner.run(baseline.parameters | drawn, partial(_give_up, asked, start + left))
        if trial.pruned:
            study.tell(asked, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(asked, trial.score)
        trials.append(trial)
        runner.announce(trial, space)
        left -= max(trial.seconds, time.perf_counter() - start)
    return [Step("Search", tuple(space), trials, runner.best([baseline, *trials]))] if trials else []


def _space(optuna: Any, baseline: Trial) -> dict[str, Any]:
    """The learning rate stays fixed, so that trials can be compared round by round."""
    between = optuna.distributions.FloatDistribution
    return {
        "max_depth": optuna.distributions.IntDistribution(2, 10),
        "min_child_weight": between(0.5, 200, log=True),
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
