"""Cox's partial likelihood, with Breslow's rule for ties.

A label is the time of an event or, negated, the time at which the row was censored. As in XGBoost, a weight
multiplies its row's derivatives, and leaves the risk sets alone.

Where the features nearly decide the order of the events, the likelihood is highest at margins of hundreds or more,
which have no exponential in float32. So the loss has a square penalty on the part of a margin beyond ``_FREE_RANGE``.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import (
    Floats,
    InverseLink,
    LearningTask,
    LossGradients,
    Objective,
    TrainingLabels,
    elementwise_inverse_link,
)
from hornbeam.learner.objectives.log_link import LogLink
from hornbeam.learner.objectives.quantiles import ascending_order
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import unsigned
from hornbeam.runtime.jit.struct import Array, Ref, Struct
from hornbeam.runtime.parallel.row_blocks import block_of
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import ONE, ZERO, clip, exp

_SATURATED = np.float32(80)
_ROOM = np.float32(7)  # the margins from _SATURATED to the end of float32's normal numbers
_FREE_RANGE = np.float32(60)
_LEAST_HESSIAN_SHARE = 0.25  # of the gradient's size. It keeps leaves within 4, and lets four early events form one
_MOST_PARTS = 8
_ROWS_PER_TIME = 4  # in each part, at least, or joining the parts costs more than threads save


class RiskSets(Struct):
    """The distinct times of events, numbered from 1. A row is at risk at those up to its ``last_time``."""

    hazards = Array(np.float32)  # (rows,)
    last_time = Array(np.uint32)  # (rows,)
    n_events = Array(np.float64)  # (times,)
    parts = Array(np.float64, 2)  # (parts, times): the sum of the hazards in each range of rows, by their last time
    totals = Array(np.float64)  # (times,): the sum of the hazards of the rows at risk
    cumulative = Array(np.float64, 2)  # (times, 2): the running sums of events / total, and of events / total²

    def __init__(self, hazards: Floats, labels: Floats) -> None:
        super().__init__(hazards=hazards, last_time=np.empty(len(labels), np.uint32))
        order = ascending_order(abs(labels))
        ordered = labels[order]
        is_new = np.concatenate([[True], abs(ordered[1:]) != abs(ordered[:-1])])
        n_events = np.add.reduceat(ordered > 0, np.flatnonzero(is_new), dtype=np.int64)
        self.last_time[order] = (n_events > 0).cumsum()[is_new.cumsum() - 1]
        self.n_events = np.append(0.0, n_events[n_events > 0])
        n_times = len(self.n_events)
        self.parts = np.empty((min(max(len(labels) // (_ROWS_PER_TIME * n_times + 4096), 1), _MOST_PARTS), n_times))
        self.totals = np.empty(n_times)
        self.cumulative = np.zeros((n_times, 2))

    def run(self, threads: Team) -> None:
        """Fill ``totals`` and ``cumulative`` from the hazards as they are."""
        threads.run(_sum_by_time, self, len(self.parts))
        threads.run(_accumulate, self)


@task
def _sum_by_time(risk_sets: RiskSets, part: int, worker: int) -> None:
    """Write ``parts[part]``."""
    hazards = risk_sets.hazards
    last_time = risk_sets.last_time
    sums = risk_sets.parts[part]
    n_parts = len(risk_sets.parts)
    sums.fill(0)
    for row in range(len(hazards) * part // n_parts, len(hazards) * (part + 1) // n_parts):
        sums[last_time[unsigned(row)]] += hazards[unsigned(row)]


@task
def _accumulate(risk_sets: RiskSets, item: int, worker: int) -> None:
    """Write ``totals`` and ``cumulative`` from ``parts``. There is one item."""
    parts = risk_sets.parts
    totals = risk_sets.totals
    n_events = risk_sets.n_events
    cumulative = risk_sets.cumulative
    total = first_order = second_order = 0.0
    for time in range(len(totals) - 1, -1, -1):
        for part in range(len(parts)):
            total += parts[part, unsigned(time)]
        totals[unsigned(time)] = total
    for time in range(1, len(totals)):
        i = unsigned(time)
        inverse = 1 / totals[i]
        first_order = first_order + n_events[i] * inverse
        second_order = second_order + n_events[i] * inverse * inverse
        cumulative[i, 0] = first_order
        cumulative[i, 1] = second_order


@helper
def _hazard(margin: np.float32) -> np.float32:
    """exp(margin), with what lies beyond ``_SATURATED`` squeezed into float32's range so that the order stays."""
    inside = clip(margin, -_SATURATED, _SATURATED)
    excess = clip(margin - inside, np.float32(-1e30), np.float32(1e30))
    return exp(inside + excess * _ROOM / (abs(excess) + _ROOM))


_HAZARDS = elementwise_inverse_link(_hazard)


class _CoxGradients(LossGradients):
    risk_sets = Ref(RiskSets)

    def __init__(self, objective: Objective, margins: Floats, training: TrainingLabels) -> None:
        super().__init__(objective, margins, training.labels, training.weights)
        self._hazards = InverseLink(_HAZARDS, margins)
        self.risk_sets = RiskSets(self._hazards.outputs[0], training.labels[0])

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        self._hazards.run(threads)
        self.risk_sets.run(threads)
        self.run(threads)


@task
def _differentiate(state: _CoxGradients, item: int, worker: int) -> None:
    """Write a block's gradients and hessians, once the risk sets are summed."""
    start, count, weights = block_of(state, item)
    hazards = state.risk_sets.hazards[start:]
    last_time = state.risk_sets.last_time[start:]
    cumulative = state.risk_sets.cumulative
    labels = state.labels[0, start:]
    gradients = state.gradients[0, start:]
    hessians = state.hessians[0, start:]
    margins = state.margins[0, start:]
    for row in range(count):
        i = unsigned(row)
        hazard = np.float64(hazards[i])
        expected = hazard * cumulative[last_time[i], 0]
        gradient = expected - (ONE if labels[i] > ZERO else ZERO)
        hessian = max(expected - hazard * hazard * cumulative[last_time[i], 1], abs(gradient) * _LEAST_HESSIAN_SHARE)
        excess = margins[i] - clip(margins[i], -_FREE_RANGE, _FREE_RANGE)
        gradients[i] = (gradient + excess) * weights[i]
        hessians[i] = (hessian + (ONE if excess != ZERO else ZERO)) * weights[i]


class Cox(LogLink):
    """Predicts hazard ratios."""

    name = "survival:cox"
    task = LearningTask.SURVIVAL
    default_metric = "cox-nloglik"
    gradient_kernel = _differentiate
    inverse_link_kernel = _HAZARDS
    row_by_row = False
    works_across_workers = False

    @property
    def n_outputs(self) -> int:
        return 1

    def bind(self, margins: Floats, training: TrainingLabels) -> LossGradients:
        return _CoxGradients(self, margins, training)

    def check_learnable(self, labels: Floats) -> None:
        if not (labels > 0).any():
            raise ValueError(f"{self.name} needs an event, a label above 0, but all {labels.size} rows are censored")

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.ones(1)  # the loss is the same for any constant
