"""Absolute, pseudo-Huber and quantile losses, which grow only linearly with a residual.

Their own curvature is next to nothing, so a Newton step would be far too long. Each round takes a width from the
size of the residuals, smooths the loss over it, and uses the curvature of a parabola that lies above the result.
"""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.objectives.base import Floats, Gradients, Link, Objective, ObjectiveSettings, Targets, weighted_mean
from hornbeam.objectives.order import weighted_quantiles
from hornbeam.objectives.pointwise import Pair, gradient_task
from hornbeam.objectives.regression import AtLevels, Regression
from hornbeam.runtime.elementary import HALF, ONE, TWO, ZERO, clip, exp
from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import helper, task
from hornbeam.runtime.reducer import Reducer
from hornbeam.runtime.rows import Rows, block_of
from hornbeam.runtime.struct import Array
from hornbeam.runtime.team import Team

_FAR = np.float32(1e18)  # in widths; its square fits float32
_LEAST_WIDTH = np.float32(1e-36)
_KINK = np.float32(0.04)  # the share of the width over which a quantile's kink is smoothed, as in XGBoost
_LEAST_CURVATURE = np.float32(3e-4)
_SAMPLE_ROWS = 1024
_LANES = 64


@helper
def smooth_absolute(margin: np.float32, label: np.float32, option: np.float32, width: np.float32) -> Pair:
    widths = clip((margin - label) / max(width, _LEAST_WIDTH), -_FAR, _FAR)
    curvature = ONE / np.float32(math.sqrt(ONE + widths * widths))
    return width * (widths * curvature), curvature


@helper
def smooth_pinball(margin: np.float32, label: np.float32, level: np.float32, width: np.float32) -> Pair:
    x = (margin - label) / max(_KINK * width, _LEAST_WIDTH)
    size = abs(x)
    power = exp(-TWO * min(size, np.float32(10)))
    near = size < np.float32(0.05)  # where 1 - power would cancel
    tanh = size * (ONE - size * size / np.float32(3)) if near else (ONE - power) / (ONE + power)
    slope = (-tanh if x < ZERO else tanh) + (ONE - TWO * level)
    return HALF * width * slope, HALF / _KINK * max(tanh / size if size > ZERO else ONE, _LEAST_CURVATURE)


class _Roots(Rows):
    margins = Array(np.float32, 2)
    labels = Array(np.float32, 2)
    sums = Array(np.float64, 2)  # (outputs, blocks)
    lanes = Array(np.float64, 2)  # (blocks, _LANES): in float32, the width would depend on how workers share the rows


@task
def _sum_roots(state: _Roots, item: int, worker: int) -> None:
    """Adds the weighted roots of the residuals' sizes in fixed lanes, so that any machine gets the same sum."""
    start, count, weights = block_of(state, item)
    lanes = state.lanes[item]
    for output in range(len(state.margins)):
        margins, labels, total = state.margins[output, start:], state.labels[output, start:], 0.0
        for lane in range(_LANES):
            lanes[unsigned(lane)] = 0
        for first in range(0, count, _LANES):
            for lane in range(min(_LANES, count - first)):
                i = unsigned(first + lane)
                lanes[unsigned(lane)] += weights[i] * np.float32(math.sqrt(abs(margins[i] - labels[i])))
        for lane in range(_LANES):
            total += lanes[unsigned(lane)]
        state.sums[output, item] = total


class _Smoothed(Gradients):
    """The width is the squared mean root of the residuals' sizes, as in XGBoost."""

    def __init__(self, objective: Objective, margins: Floats, targets: Targets) -> None:
        super().__init__(objective, margins, targets.labels, targets.weights)
        self._roots = roots = _Roots(_sum_roots, self.n_rows, targets.weights)
        roots.margins, roots.labels, roots.sums = margins, targets.labels, np.empty((len(margins), self.n_blocks))
        roots.lanes, self._reducer = np.empty((self.n_blocks, _LANES)), objective.reducer
        mass = self.n_rows if targets.weights is None else targets.weights.sum(dtype=np.float64)
        self._mass = self._reducer.total(mass)

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        self._roots.run(threads)
        self.scales[:] = (self._reducer.total(np.add.reduce(self._roots.sums, 1)) / self._mass) ** 2
        self.run(threads)


class _Widened(Gradients):
    """The width is the user's slope, unless most residuals dwarf it. Outliers do not sway it."""

    def __init__(self, objective: Objective, margins: Floats, targets: Targets) -> None:
        super().__init__(objective, margins, targets.labels, targets.weights)
        self._slope, self._reducer = abs(objective.settings.huber_slope), objective.reducer
        self._sample = _sample_rows(self.n_rows, targets.weights, self._reducer)
        self._sampled_labels = targets.labels[:, self._sample]

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        self.scales[:] = _widened(self._slope, self.margins[:, self._sample] - self._sampled_labels, self._reducer)
        self.run(threads)


def _sample_rows(n_rows: int, weights: Floats | None, reducer: Reducer) -> NDArray[np.intp]:
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    return rows[reducer.spaced(len(rows), _SAMPLE_ROWS)].copy()


def _widened(slope: float, residuals: Floats, reducer: Reducer) -> NDArray[np.float64]:
    """For each output, the slope, or a quarter of the upper quartile of the residuals' sizes if that is more."""
    residuals = reducer.concatenate(residuals)
    rank = residuals.shape[1] * 3 // 4
    return np.maximum(np.partition(abs(residuals), rank)[:, rank] / 4, slope, dtype=np.float64)


class AbsoluteError(Regression):
    name = "reg:absoluteerror"
    default_metric = "mae"
    gradient_task = gradient_task(smooth_absolute)
    row_by_row = False

    def bind(self, margins: Floats, targets: Targets) -> Gradients:
        return _Smoothed(self, margins, targets)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return np.concatenate([weighted_quantiles(column, weights, [0.5], self.reducer) for column in labels])


class PseudoHuberError(AbsoluteError):
    name = "reg:pseudohubererror"
    default_metric = "mphe"
    block: ClassVar = {"pseudo_huber_param": ("huber_slope",)}

    def bind(self, margins: Floats, targets: Targets) -> Gradients:
        return _Widened(self, margins, targets)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        """One step from the median, which reaches the mean if the slope is wide."""
        medians = super().base_score(labels, weights)
        residuals = labels - medians[:, None]
        sample = _sample_rows(labels.shape[1], weights, self.reducer)
        widths = _widened(abs(self.settings.huber_slope), residuals[:, sample], self.reducer)
        curvatures = (1.0 if weights is None else weights) / np.sqrt(1 + (residuals / widths[:, None]) ** 2)
        return medians + weighted_mean(residuals, curvatures, self.reducer)


@task
def _sort_outputs(state: Link, item: int, worker: int) -> None:
    """An insertion sort of whole lines, so that it has no branch."""
    start, count, _ = block_of(state, item)
    for output in range(len(state.margins)):
        margins, highs = state.margins[output, start:], state.outputs[output, start:]
        for row in range(count):
            highs[unsigned(row)] = margins[unsigned(row)]
        for earlier in range(output):
            lows = state.outputs[earlier, start:]
            for row in range(count):
                i = unsigned(row)
                lows[i], highs[i] = min(lows[i], highs[i]), max(lows[i], highs[i])


class QuantileError(AtLevels):
    """Several quantiles are sorted in each row, so that they never cross."""

    name = "reg:quantileerror"
    default_metric = "quantile"
    gradient_task = gradient_task(smooth_pinball)
    row_by_row = False
    block: ClassVar = {"quantile_loss_param": ("quantile_alpha",)}

    def __init__(self, settings: ObjectiveSettings) -> None:
        super().__init__(settings, settings.quantile_alpha)
        self.link_task = _sort_outputs if len(self.levels) > 1 and self.ascends else None

    def bind(self, margins: Floats, targets: Targets) -> Gradients:
        return _Smoothed(self, margins, targets)

    def base_score(self, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
        return weighted_quantiles(labels[0], weights, self.levels, self.reducer)

    def predict(self, margins: Floats, nthread: int | None) -> Floats:
        if self.link_task and margins.dtype == np.float64:
            return np.sort(margins, axis=0)
        return super().predict(margins, nthread)
