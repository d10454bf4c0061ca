"""The best step for each leaf under an absolute, quantile or pseudo-Huber loss, from one pass over the rows.

The pass makes a histogram of each leaf's residuals, with a *cell* for each sign in each bucket of ``buckets.py``. So a
step of any size is found to within a fraction of itself, and later rounds take up the rest. A cell stands for its
rows by their mean, which is exact for a single row and for ties. Its sums are integers, so they are the same on any
threads or workers.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.forest.tree import LEAF, NODE
from hornbeam.objectives.buckets import N_BUCKETS, PLACE_BITS, bits_of_size, size_of_bits
from hornbeam.objectives.outliers import supported_step
from hornbeam.runtime.elementary import ONE, TWO, ZERO, clip
from hornbeam.runtime.intrinsics import signed, unsigned
from hornbeam.runtime.jit import helper, summing_helper, task
from hornbeam.runtime.reducer import Reducer
from hornbeam.runtime.rows import Rows, block_of
from hornbeam.runtime.struct import Array, Float, Int
from hornbeam.runtime.team import Team

LOSS = np.dtype(
    [
        ("level", "f4"),  # the quantile, or 0.5
        ("width", "f4"),  # over which the kink at zero is rounded off
        ("unit", "f4"),  # a factor on the loss, which gives gradients the labels' unit
        ("first_bucket", "i4"),  # residuals in this bucket or below count as zero
        ("least_support", "f4", (2, N_BUCKETS)),  # see outliers.py
        ("band_shares", "f4", (2, N_BUCKETS)),  # likewise
    ],
    align=True,
)
"""One output's loss. For a residual r, it is unit x sqrt(r^2 + width^2), tilted by the level."""

_FAR = np.float32(1e18)  # in widths; its square fits float32
_WEIGHT_BITS = 61 - PLACE_BITS  # all the weights add up to less than 2 to this power, so that no sum overflows
_STEP_TOLERANCE = 1 << 16  # in a float32's last place, which makes it less than 1% of the step
_BATCH_BYTES = 16 << 20  # of histograms. A tree with more nodes takes several passes
_NODES_AN_ITEM = 8

_Unsigned = NDArray[np.uint32]
_Means = NDArray[np.float32]
_Masses = NDArray[np.float64]


@helper
def row_slope(excess: np.float32, width: np.float32, level: np.float32) -> np.float32:
    """The derivative of a row's loss, in units, where its margin lies ``excess`` above its label."""
    widths = clip(excess * (ONE / width), -_FAR, _FAR)
    return widths / np.float32(math.sqrt(ONE + widths * widths)) * TWO * (ONE - level if excess > ZERO else level)


class LineSearch(Rows):
    """The objective fills ``residuals``, ``last_buckets`` and ``keeps_ties`` before each round.

    The caller of ``find_steps``, who knows the features, sets ``least_evidence``.
    """

    losses = Array(LOSS)  # for each output
    residuals = Array(np.float32, 2)  # (outputs, rows): the labels less the margins
    last_buckets = Array(np.int64)  # for each output, that of the largest residual on any worker
    keeps_ties = Int()  # whether a leaf whose minimum lies exactly on tied labels stays there, despite the width
    total_weight = Float()  # of all workers' rows
    least_evidence = Float()  # see outliers.py
    weight_scale = Float()  # a power of two, by which weights become integers
    row_masses = Array(np.int64)  # those integers, laid out as the weights are

    nodes = Array(NODE)  # from here on, of the tree in hand
    leaves = Array(np.float32)  # each row's node
    output = Int()
    reg_lambda = Float()
    reg_alpha = Float()
    steps = Array(np.float64)  # for each node

    first_node = Int()  # from here on, of the pass in hand
    n_nodes = Int()
    node_size = Int()  # the numbers in one histogram. A cell has two: its weight, and its sum of weight x place
    n_parts = Int()
    histograms = Array(np.int64, 2)  # (parts, nodes x node_size), zero between passes
    cells = Array(np.uint32, 2)  # (workers, block_rows): where each row's cell is in those
    places = Array(np.uint32, 2)  # (workers, block_rows): each row's place in its bucket
    means = Array(np.float32, 2)  # (workers, cells): of those cells of one leaf that have rows, ascending in size
    masses = Array(np.float64, 2)  # (workers, cells): their weights

    def __init__(
        self, losses: NDArray[Any], n_rows: int, weights: NDArray[Any] | None, total_weight: float, reducer: Reducer
    ) -> None:
        super().__init__(_fill_histograms, n_rows, weights)
        self.losses = losses
        self.residuals = np.empty((len(losses), n_rows), np.float32)
        self.last_buckets = np.zeros(len(losses), np.int64)
        self.total_weight = total_weight
        self.weight_scale = math.ldexp(1, _WEIGHT_BITS - math.frexp(total_weight)[1])
        self.row_masses = np.ceil(self.weights * np.float64(self.weight_scale)).astype(np.int64)
        self.histograms = np.zeros((0, 0), np.int64)
        self.means = np.empty((0, 0), np.float32)
        self._first_buckets: list[int] = losses["first_bucket"].tolist()
        self._reducer = reducer

    def find_steps(
        self, nodes: NDArray[Any], leaves: NDArray[np.float32], output: int, penalties: tuple[float, float], team: Team
    ) -> None:
        """Write ``steps``, which are without the learning rate. ``penalties`` are lambda and alpha."""
        self.nodes = nodes
        self.leaves = leaves
        self.output = output
        self.reg_lambda, self.reg_alpha = penalties
        self.steps = np.zeros(len(nodes))
        self.node_size = 4 * max(1, int(self.last_buckets[output]) - self._first_buckets[output] + 1)
        batch = _BATCH_BYTES // (8 * self.node_size)
        for first_node in range(0, len(nodes), batch):
            self.first_node = first_node
            self.n_nodes = min(batch, len(nodes) - first_node)
            self._make_room(team.size)
            team.run(_fill_histograms, self, self.n_parts)
            if self._reducer.size > 1:
                self._sum_over_workers()
            team.run(_find_steps, self, -(-self.n_nodes // _NODES_AN_ITEM))

    def _make_room(self, n_threads: int) -> None:
        """A thread gets histograms of its own only if it has enough rows to repay adding them to the others'."""
        size = (self.n_nodes + 1) * self.node_size
        self.n_parts = min(n_threads, 1 + 2 * self.n_rows // size)
        n_parts, room = self.histograms.shape
        if n_parts < self.n_parts or room < size:
            self.histograms = np.zeros((self.n_parts, 2 * size), np.int64)
        if len(self.means) < n_threads:
            self.cells, self.places = np.empty((2, n_threads, self.block_rows), np.uint32)
            self.means = np.empty((n_threads, 2 * N_BUCKETS), np.float32)
            self.masses = np.empty((n_threads, 2 * N_BUCKETS))

    def _sum_over_workers(self) -> None:
        """Leave the sum of all workers' parts in the first part."""
        parts = self.histograms[: self.n_parts, : self.n_nodes * self.node_size].reshape(self.n_parts, self.n_nodes, -1)
        is_leaf = self.nodes["left"][self.first_node :][: self.n_nodes] == LEAF
        parts[0, is_leaf] = self._reducer.total(parts[:, is_leaf].sum(axis=0))
        parts[1:, is_leaf] = 0


@helper
def _find_cells(search: LineSearch, start: int, count: int, cells: _Unsigned, places: _Unsigned) -> None:
    """Write where some rows' ``cells`` are, and the rows' ``places`` in them. This loop runs in vectors.

    Rows of nodes outside the pass go to one more histogram, after the others, which nothing reads.
    """
    residuals, leaves = search.residuals[search.output, start:], search.leaves[start:]
    least_bits = np.int32(search.losses[search.output].first_bucket << PLACE_BITS)
    first_node, n_nodes, node_size = search.first_node, np.uint32(search.n_nodes), search.node_size
    for row in range(count):
        i = unsigned(row)
        bits = max(np.int32(bits_of_size(residuals[i]) - least_bits), np.int32(0))
        node = min(np.uint32(np.int32(leaves[i]) - first_node), n_nodes)
        cells[i] = node * node_size + 4 * (bits >> PLACE_BITS) + 2 * (residuals[i] < ZERO)
        places[i] = bits & ((1 << PLACE_BITS) - 1)


@task
def _fill_histograms(search: LineSearch, part: int, worker: int) -> None:
    histograms, cells, places = search.histograms[part], search.cells[worker], search.places[worker]
    masses_of_cells, places_of_cells = histograms, histograms[1:]
    n_blocks = -(-search.n_rows // search.block_rows)
    for block in range(part * n_blocks // search.n_parts, (part + 1) * n_blocks // search.n_parts):
        start, count, _ = block_of(search, block)
        masses = search.row_masses[block * search.weight_step :]
        _find_cells(search, start, count, cells, places)
        for row in range(count):
            i = unsigned(row)
            cell, mass, place = cells[i], masses[i], places[i]
            masses_of_cells[cell] += mass
            places_of_cells[cell] += mass * place
    unread = search.n_nodes * search.node_size
    histograms[unread : unread + search.node_size].fill(0)


@helper
def _take_cells(search: LineSearch, node: int, filled: _Unsigned, means: _Means, masses: _Masses) -> int:
    """Write the ``means`` and ``masses`` of a leaf's cells that have rows, count them, and clear its histograms.

    ``filled`` is scratch space, for those cells' numbers.
    """
    start = (node - search.first_node) * search.node_size
    histogram = search.histograms[0, start : start + search.node_size]
    for part in range(1, search.n_parts):
        other = search.histograms[part, start : start + search.node_size]
        for i in range(len(other)):
            histogram[unsigned(i)] += other[unsigned(i)]
        other.fill(0)
    count = 0
    for cell in range(len(histogram) // 2):  # with no branch to mispredict
        filled[unsigned(count)] = cell
        count += histogram[unsigned(2 * cell)] != 0
    first_bucket, weight_unit = search.losses[search.output].first_bucket, 1 / search.weight_scale
    for i in range(count):
        cell = signed(filled[unsigned(i)])
        mass = np.float64(histogram[unsigned(2 * cell)])
        bits = ((first_bucket + (cell >> 1)) << PLACE_BITS) + signed(histogram[unsigned(2 * cell + 1)] / mass)
        sign = np.float32((cell > 1) * (1 - 2 * (cell & 1)))
        means[unsigned(i)] = sign * size_of_bits(bits)
        masses[unsigned(i)] = mass * weight_unit
    histogram.fill(0)
    return count


@summing_helper
def _slope_at(step: np.float32, loss: Any, means: _Means, masses: _Masses) -> float:
    """The derivative of a leaf's loss after a step, in units."""
    width, level, total = loss.width, loss.level, 0.0
    for i in range(len(means)):
        total += masses[unsigned(i)] * row_slope(step - means[unsigned(i)], width, level)
    return total


@helper
def _pull_of_ties(slope: float, level: np.float32, means: _Means, masses: _Masses) -> float:
    """How hard the rows with a residual of zero resist a step down a ``slope``, if the loss has no width."""
    tied = 0.0
    for cell in range(min(2, len(means))):
        tied += masses[cell] if means[cell] == 0 else 0.0
    return float(2 * tied * (1 - level if slope < 0 else level))


@helper
def _step_at_kink(sign: np.float32, fall: float, means: _Means, masses: _Masses) -> int:
    """The bits of the best step if the loss has no width: each row that a step passes takes 2 off its ``fall``."""
    cell = 0
    while cell < len(means) - 1:
        fall -= 2 * masses[unsigned(cell)] * (sign * means[unsigned(cell)] > 0)
        if fall <= 0:
            break
        cell += 1
    return bits_of_size(means[cell])


@helper
def _bisect(sign: np.float32, guess: int, least_fall: float, loss: Any, means: _Means, masses: _Masses) -> int:
    """The bits of the longest step in one direction at which the loss still falls faster than ``least_fall``.

    Trials keep near the ``guess`` until it proves wrong, so two of them mostly suffice.
    """
    low = signed(loss.first_bucket) << PLACE_BITS
    high = ((bits_of_size(means[-1]) >> PLACE_BITS) + 1) << PLACE_BITS
    guess, reach = max(guess, low), _STEP_TOLERANCE // 2
    while high - low > _STEP_TOLERANCE:
        trial = min(max((low + high) >> 1, guess - reach), guess + reach)
        falls = -sign * _slope_at(sign * size_of_bits(trial), loss, means, masses) > least_fall
        low, high = (trial, high) if falls else (low, trial)
        if not low <= guess <= high:
            reach = min(8 * reach, 1 << 31)
    return guess if low <= guess <= high else low


@helper
def _best_step(search: LineSearch, means: _Means, masses: _Masses) -> float:
    """As for a Newton step, alpha is taken off the slope, and lambda shrinks the step by total / (total + lambda)."""
    loss = search.losses[search.output]
    slope, least_fall = _slope_at(ZERO, loss, means, masses), search.reg_alpha / loss.unit
    held = _pull_of_ties(slope, loss.level, means, masses) if search.keeps_ties else 0.0
    if abs(slope) <= least_fall + held:
        return 0.0
    sign = ONE if slope < 0 else -ONE
    bits = _bisect(sign, _step_at_kink(sign, abs(slope) - least_fall, means, masses), least_fall, loss, means, masses)
    if bits >> PLACE_BITS <= loss.first_bucket:
        return 0.0
    total = 0.0
    for mass in masses:
        total += mass
    step = sign * size_of_bits(bits)
    if search.reg_lambda:
        step = supported_step(step, min(search.reg_lambda, 1.0), search.least_evidence, total, loss, means, masses)
    return float(step * (total / (total + search.reg_lambda)))


@task
def _find_steps(search: LineSearch, item: int, worker: int) -> None:
    means, masses = search.means[worker], search.masses[worker]
    start = search.first_node + item * _NODES_AN_ITEM
    for node in range(start, min(start + _NODES_AN_ITEM, search.first_node + search.n_nodes)):
        count = _take_cells(search, node, search.cells[worker], means, masses) if search.nodes[node].left == LEAF else 0
        if count:
            search.steps[node] = _best_step(search, means[:count], masses[:count])
