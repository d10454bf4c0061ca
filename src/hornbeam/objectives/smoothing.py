"""The gradients that choose the splits under an absolute, quantile or pseudo-Huber loss.

The true gradient is little more than a residual's sign. Trees that are grown on it alone learn slowly, and cannot
tell rows that are a little too low from rows that are far too low. So the rounds take turns with gradients that are
smoothed over several widths. The smoothing biases nothing, since a line search on the true loss sets the leaves.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hornbeam.objectives.base import Floats, Gradients, Objective, Targets
from hornbeam.objectives.buckets import EDGES, PLACE_BITS, bits_of_size, bucket_of, size_of_bits, weight_by_bucket
from hornbeam.objectives.line_search import LOSS, LineSearch, row_slope
from hornbeam.objectives.order import weighted_quantiles
from hornbeam.objectives.outliers import band_shares, least_support
from hornbeam.runtime.elementary import HALF
from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import helper, summing_helper, task
from hornbeam.runtime.reducer import Reducer
from hornbeam.runtime.rows import block_of
from hornbeam.runtime.struct import Array, Int, Ref
from hornbeam.runtime.team import Team

_KINK = 2.0**-12  # the width of an absolute loss, as a share of the smallest label, or of the unit if that is less
_KINK_AT_ZERO = 2.0**-18  # the same where the median is 0, near which float32 margins are finer
_EXACT_ROUNDS = 10  # in the first rounds a leaf stays exactly on tied labels, so a model that stops early predicts them
_RESOLUTION = 2.0**-10  # the least residual that counts, as a share of that width
_MOST_RANGE = 2.0**40  # from the smallest label that counts up to the unit. Histograms grow with its logarithm
_LEAST, _LARGEST = 1e-38, 1e37  # of a width or a unit, so that its reciprocal and its multiples fit float32


_TURN = np.dtype([("of_mean", "f8"), ("of_geometric_mean", "f8"), ("is_tilted", "?")], align=True)
"""How one round smooths the loss. The width is the mean of the residuals' sizes times one factor, plus their geometric
mean times the other. A *tilted* round weighs the two signs of a residual by the quantile, as the true loss does."""

_TURNS = np.array(
    [
        (0, 0, True),  # the true gradient, which shows a gain wherever the loss can still fall
        (0, 2, True),  # uses the sizes of ordinary residuals, and outliers do not sway it
        (16, 0, True),  # nearly the residual itself, which tells distant rows from more distant ones
        (0.02, 0, False),  # gives little say to rows that have nearly arrived
        (0, 0, True),
        (0, 2, True),
        (16, 0, True),
        (2, 0, False),  # finds distant rows, on whichever side they are
    ],
    _TURN,
)


def _describe_loss(
    labels: Floats, weights: Floats | None, level: float, width: float | None, reducer: Reducer
) -> tuple[Any, ...]:
    """One output's ``LOSS``. The unit is the median distance from the median, among the labels that differ from it.

    Without a ``width``, the kink is rounded off over next to nothing. Tied labels then share out their gradients so
    that a group at its minimum has a sum of zero, and does not draw the same useless splits in every round.
    """
    median = np.float32(weighted_quantiles(labels, weights, [0.5], reducer)[0])
    deviations = weight_by_bucket(labels - median, weights, reducer)
    below = deviations[1:].cumsum()
    unit = EDGES[1 + below.searchsorted(below[-1] / 2)] if below[-1] else abs(float(median)) or 1.0
    sizes = EDGES[1:][weight_by_bucket(labels, weights, reducer)[1:] > 0]
    kink = (_KINK if median else _KINK_AT_ZERO) * max(sizes.min(initial=unit), unit / _MOST_RANGE)
    width = kink if width is None else width
    width, unit = np.clip([width, max(unit, width)], _LEAST, _LARGEST)
    first_bucket = bucket_of(_RESOLUTION * min(width, kink))
    return level, width, unit, first_bucket, least_support(deviations, unit), band_shares(deviations)


class SmoothedGradients(Gradients):
    """``levels`` has each output's quantile. A ``width`` makes the loss pseudo-Huber. Every hessian is the weight."""

    line_search = Ref(LineSearch)
    turns = Array(_TURN)
    turn = Int()
    block_sums = Array(np.float64, 3)  # (blocks, outputs, 2): weighted, of the residuals' sizes and of their bits
    block_buckets = Array(np.int64, 2)  # (blocks, outputs): that of the largest residual
    sums = Array(np.float64, 2)  # (outputs, 2): over all workers' blocks

    def __init__(
        self, objective: Objective, margins: Floats, targets: Targets, levels: Sequence[float], width: float | None
    ) -> None:
        weights, reducer = targets.weights, objective.reducer
        super().__init__(objective, margins, targets.labels, weights)
        losses = np.empty(len(margins), LOSS)
        for output, level in enumerate(levels):
            losses[output] = _describe_loss(targets.labels[output], weights, level, width, reducer)
        total_weight = reducer.sum(self.n_rows if weights is None else weights.sum(dtype=np.float64))
        self.line_search = LineSearch(losses, self.n_rows, weights, total_weight, reducer)
        self.turns = _TURNS
        self.block_sums = np.empty((self.n_blocks, len(margins), 2))
        self.block_buckets = np.empty((self.n_blocks, len(margins)), np.int64)
        self.sums = np.empty((len(margins), 2))
        self._reducer = reducer
        self._has_kink = width is None

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        threads.run(_find_residuals, self, self.n_blocks)
        threads.run(_join_blocks, self)
        self._reducer.reduce(self.sums)
        self._reducer.reduce(self.line_search.last_buckets, np.maximum)
        self.turn = round_number % len(_TURNS)
        self.line_search.keeps_ties = self._has_kink and round_number < _EXACT_ROUNDS
        self.run(threads)


@summing_helper
def _sum_sizes(residuals: Floats, weights: Floats, least_bits: np.int32) -> tuple[float, float, int]:
    """One block's two sums, and the bits of its largest residual."""
    sum_of_sizes = sum_of_bits = 0.0
    most_bits = least_bits
    for row in range(len(residuals)):
        i = unsigned(row)
        bits = max(np.int32(bits_of_size(residuals[i])), least_bits)
        most_bits = max(most_bits, bits)
        sum_of_sizes += np.float64(weights[i]) * abs(residuals[i])
        sum_of_bits += np.float64(weights[i]) * bits
    return sum_of_sizes, sum_of_bits, int(most_bits)


@task
def _find_residuals(state: SmoothedGradients, block: int, worker: int) -> None:
    start, count, weights = block_of(state, block)
    for output in range(len(state.margins)):
        margins, labels = state.margins[output, start:], state.labels[output, start:]
        residuals = state.line_search.residuals[output, start : start + count]
        for row in range(count):
            residuals[unsigned(row)] = labels[unsigned(row)] - margins[unsigned(row)]
        least_bits = np.int32(state.line_search.losses[output].first_bucket << PLACE_BITS)
        sums = state.block_sums[block, output]
        sums[0], sums[1], most_bits = _sum_sizes(residuals, weights, least_bits)
        state.block_buckets[block, output] = most_bits >> PLACE_BITS


@task
def _join_blocks(state: SmoothedGradients, item: int, worker: int) -> None:
    sums, last_buckets = state.sums, state.line_search.last_buckets
    for output in range(len(sums)):
        sums[output, 0] = sums[output, 1] = last_buckets[output] = 0
        for block in range(len(state.block_sums)):
            sums[output, 0] += state.block_sums[block, output, 0]
            sums[output, 1] += state.block_sums[block, output, 1]
            last_buckets[output] = max(last_buckets[output], state.block_buckets[block, output])


@helper
def _width_of_round(state: SmoothedGradients, output: int) -> np.float32:
    """A float's bits are nearly its logarithm, so the float with the mean bits is nearly the geometric mean.

    Both means end as float32, which hides the rounding that depends on how workers share the rows.
    """
    turn = state.turns[state.turn]
    total_weight = state.line_search.total_weight
    mean = min(state.sums[output, 0] / total_weight, _LARGEST)
    geometric_mean = min(size_of_bits(int(np.float32(state.sums[output, 1] / total_weight))), _LARGEST)
    width = np.float32(turn.of_mean * mean + turn.of_geometric_mean * geometric_mean)
    return np.float32(max(width, state.line_search.losses[output].width))


@task
def differentiate(state: SmoothedGradients, block: int, worker: int) -> None:
    start, count, weights = block_of(state, block)
    for output in range(len(state.margins)):
        loss, residuals = state.line_search.losses[output], state.line_search.residuals[output, start:]
        gradients, hessians = state.gradients[output, start:], state.hessians[output, start:]
        level = loss.level if state.turns[state.turn].is_tilted else HALF
        width, unit = _width_of_round(state, output), loss.unit
        for row in range(count):
            i = unsigned(row)
            gradients[i] = unit * row_slope(-residuals[i], width, level) * weights[i]
            hessians[i] = weights[i]
