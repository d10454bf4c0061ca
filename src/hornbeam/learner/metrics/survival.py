"""Scores of survival models."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.metrics.mean import Mean, Terms, add_terms, mean_task
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.learner.objectives.cox import RiskSets
from hornbeam.learner.objectives.log_times import LIKELIHOODS, Likelihood
from hornbeam.runtime.jit.decorators import Task, helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import ONE, ZERO, clip, log

_MOST_SURPRISE = np.float32(-math.log(1e-12))  # XGBoost's bound
_LEAST_TIME = np.finfo(np.float32).tiny
_MOST_TIME = np.finfo(np.float32).max


@helper
def _log_hazard_of_event(hazard: float, label: float, option: float) -> float:
    return np.float64(log(np.float32(hazard))) if label > 0 else 0.0


class _LogHazards(Mean):
    work = mean_task(_log_hazard_of_event)


class CoxLikelihood(Metric):
    """A mean over the events. As in XGBoost, it leaves weights out."""

    def bind(self, predictions: NDArray[np.float32], truth: EvaluationLabels) -> Scorer:
        truth.require_one_machine(self.name)
        n_events = np.count_nonzero(truth.labels > 0)
        if len(predictions) != 1 or not n_events:
            raise ValueError(f"{self.name} needs a single output and an event, which is a label above 0")
        sets = RiskSets(predictions[0], truth.labels[0])
        mean_log_hazard = _LogHazards(self.name, None, self.settings).bind(predictions, EvaluationLabels(truth.labels))

        def score(threads: Team) -> float:
            sets.run(threads)
            log_totals = float(np.add.reduce(sets.n_events[1:] * np.log(sets.totals[1:])))
            return (log_totals - mean_log_hazard(threads) * predictions.size) / int(n_events)

        return score


@helper
def _itself(value: float, label: float, option: float) -> float:
    return value


def _likelihood_task(likelihood: Likelihood) -> Task:
    def sum_surprises(state: Terms, item: int, worker: int) -> None:
        start, count, _ = block_of(state, item)
        times = state.predictions[0, start:]
        lowers = state.labels[0, start:]
        uppers = state.labels[1, start:]
        terms = state.scratch[worker, 0]
        scale = np.float32(state.options[0])
        log_scale = log(scale)
        for row in range(count):
            i = unsigned(row)
            margin = log(clip(times[i], _LEAST_TIME, _MOST_TIME))
            lower = lowers[i]
            upper = uppers[i]
            surprise = min(likelihood((lower - margin) / scale, (upper - margin) / scale)[0], _MOST_SURPRISE)
            terms[i] = surprise + (lower + log_scale if lower == upper else ZERO)  # to a density of the time itself
        state.sums[item] = 0
        add_terms(_itself, terms, lowers, 0.0, 0.0, state, item)

    return Task(sum_surprises, likelihood.__name__)


@task
def _sum_hits(state: Terms, item: int, worker: int) -> None:
    start, count, _ = block_of(state, item)
    times = state.predictions[0, start:]
    lowers = state.labels[0, start:]
    uppers = state.labels[1, start:]
    terms = state.scratch[worker, 0]
    for row in range(count):
        i = unsigned(row)
        margin = log(times[i])
        terms[i] = ONE if (lowers[i] <= margin) & (margin <= uppers[i]) else ZERO
    state.sums[item] = 0
    add_terms(_itself, terms, lowers, 0.0, 0.0, state, item)


_TASKS = {name: _likelihood_task(likelihood) for name, likelihood in LIKELIHOODS.items()}


class _OfBounds(Mean):
    takes_bounds = True

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        """The objective has checked the bounds."""


class AftLikelihood(_OfBounds):
    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        super().__init__(name, argument, settings)
        self.work = _TASKS[settings.aft_loss_distribution]

    @property
    def option(self) -> float:
        return self.settings.aft_loss_distribution_scale


class IntervalAccuracy(_OfBounds):
    work = _sum_hits
    maximize = True
