"""Scores of survival models."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.metrics.base import EvaluationLabels, Metric, Scorer
from hornbeam.learner.metrics.elementwise import ElementwiseMetric, TermSums, add_terms, elementwise_sum
from hornbeam.learner.objectives.aft import LIKELIHOODS, Likelihood
from hornbeam.learner.objectives.base import LossSettings
from hornbeam.learner.objectives.cox import RiskSets
from hornbeam.runtime.jit.decorators import Task, helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import ONE, ZERO, clip, log

_MOST_LOSS = np.float32(-math.log(1e-12))  # XGBoost's bound
_LEAST_TIME = np.finfo(np.float32).tiny
_MOST_TIME = np.finfo(np.float32).max


@helper
def _log_hazard_of_event(hazard: float, label: float, parameter: float) -> float:
    return np.float64(log(np.float32(hazard))) if label > 0 else 0.0


class _LogHazards(ElementwiseMetric):
    kernel = elementwise_sum(_log_hazard_of_event)


class CoxLikelihood(Metric):
    """A mean over the events. As in XGBoost, it leaves weights out."""

    def bind(self, predictions: NDArray[np.float32], evaluation: EvaluationLabels) -> Scorer:
        evaluation.require_one_machine(self.name)
        n_events = np.count_nonzero(evaluation.labels > 0)
        if len(predictions) != 1 or not n_events:
            raise ValueError(f"{self.name} needs a single output and an event, which is a label above 0")
        risk_sets = RiskSets(predictions[0], evaluation.labels[0])
        mean_log_hazard = _LogHazards(self.name, None, self.settings).bind(
            predictions, EvaluationLabels(evaluation.labels)
        )

        def score(threads: Team) -> float:
            risk_sets.run(threads)
            log_totals = float(np.add.reduce(risk_sets.n_events[1:] * np.log(risk_sets.totals[1:])))
            return (log_totals - mean_log_hazard(threads) * predictions.size) / int(n_events)

        return score


@helper
def _itself(value: float, label: float, parameter: float) -> float:
    return value


def _likelihood_kernel(likelihood: Likelihood) -> Task:
    """The kernel that writes a block's negative log likelihood under one distribution."""

    def sum_losses(state: TermSums, item: int, worker: int) -> None:
        start, count, _ = block_of(state, item)
        times = state.predictions[0, start:]
        lowers = state.labels[0, start:]
        uppers = state.labels[1, start:]
        terms = state.scratch[worker, 0]
        scale = np.float32(state.parameters[0])
        log_scale = log(scale)
        for row in range(count):
            i = unsigned(row)
            margin = log(clip(times[i], _LEAST_TIME, _MOST_TIME))
            lower = lowers[i]
            upper = uppers[i]
            loss = min(likelihood((lower - margin) / scale, (upper - margin) / scale)[0], _MOST_LOSS)
            terms[i] = loss + (lower + log_scale if lower == upper else ZERO)  # to a density of the time itself
        state.sums[item] = 0
        add_terms(_itself, terms, lowers, 0.0, 0.0, state, item)

    return Task(sum_losses, likelihood.__name__)


@task
def _sum_hits(state: TermSums, item: int, worker: int) -> None:
    """Write the weight of a block's rows whose predicted time lies within their bounds."""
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


_LIKELIHOOD_KERNELS = {name: _likelihood_kernel(likelihood) for name, likelihood in LIKELIHOODS.items()}


class _OfBounds(ElementwiseMetric):
    takes_bounds = True

    def check(self, labels: NDArray[np.floating[Any]], n_outputs: int) -> None:
        """The objective has checked the bounds."""


class AftLikelihood(_OfBounds):
    def __init__(self, name: str, argument: float | None, settings: LossSettings) -> None:
        super().__init__(name, argument, settings)
        self.kernel = _LIKELIHOOD_KERNELS[settings.aft_loss_distribution]

    @property
    def parameter(self) -> float:
        return self.settings.aft_loss_distribution_scale


class IntervalAccuracy(_OfBounds):
    kernel = _sum_hits
    maximize = True
