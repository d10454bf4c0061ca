"""LambdaMART's gradients: each pair of rows with different labels pushes the better one up and the other down.

A push is the pair's logistic gradient times what the metric would change if the two swapped ranks.
For the ranks ``a < b``, all three metrics make that change ``spread * |upper[a] + lower[b]|``, where the
spread is the difference of the two gains, or 1 for ``rank:pairwise``. So one kernel serves them all.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import LEAST_HESSIAN, LossGradients
from hornbeam.learner.objectives.logistic import sigmoid
from hornbeam.learner.query_groups import Groups, position_at
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import atomic_load, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref
from hornbeam.runtime.simd.elementary import ONE, TWO, ZERO, exp, log1p

PAIRWISE, NDCG, MAP = range(3)
LANES = 16  # loops run on to a multiple of this, into padding, so that short groups are vectorised too

# A worker's table has these lines, with an entry for each rank in the group at hand.
_MARGIN, _GAIN, _UPPER, _LOWER = range(4)
N_LINES = 4

_Table = NDArray[np.float32]
_Sums = tuple[_Table, _Table, _Table]  # by rank: gradients, hessians, and the sizes of the pushes
_LEAST_DISTANCE = np.float32(0.01)
_GOLDEN_RATIO = 0x9E3779B9  # steps of it spread a row's partners evenly from one draw
_TURNS_BETWEEN_CHECKS = 1 << 16


class Pairs(LossGradients):
    groups = Ref(Groups)
    metric = Int()
    n_pairs = Int()  # the top ranks that are paired with all others, or each row's number of drawn partners
    normalizes = Int()
    normalizes_scores = Int()
    gains = Array(np.float32)  # by place
    discounts = Array(np.float32)  # by position, for NDCG
    inverse_ideals = Array(np.float32)  # by group: 1 over the best DCG, or over the number of relevant rows
    group_weights = Array(np.float32)
    tables = Array(np.float32, 3)  # (workers, lines, ranks)
    ranks = Array(np.int64, 2)  # (workers, positions)
    stop = Array(np.int64)  # one entry, which Ctrl-C sets

    # Each is (workers, ranks). As lines of one array, LLVM could not tell them apart, and would not vectorise.
    gradient_sums = Array(np.float32, 2)
    hessian_sums = Array(np.float32, 2)
    push_sums = Array(np.float32, 2)

    # Empty unless partners are drawn
    draws = Array(np.uint32)  # by place
    ideal = Array(np.int64)
    rivals = Array(np.int64, 2)

    # Empty unless position bias is estimated. Line 0 is for the better row of a pair, and line 1 for the worse.
    inverse_biases = Array(np.float32, 2)  # (2, positions), and 0 where there is no estimate
    position_losses = Array(np.float32, 2)  # (2, places)


@helper
def _fill_table(state: Pairs, group: int, table: _Table, ranks: NDArray[np.int64]) -> None:
    groups = state.groups
    scale = state.inverse_ideals[group]
    hits = ZERO
    reciprocals = ZERO
    start = groups.starts[group]
    margins = state.margins[0]
    for rank in range(groups.starts[group + 1] - start):
        i = unsigned(rank)
        position = position_at(groups, start + rank)
        place = unsigned(start + position)
        gain = state.gains[place]
        upper = ONE
        lower = ZERO
        if state.metric == NDCG:
            upper = state.discounts[i]
            lower = -state.discounts[i]
        elif state.metric == MAP:
            share = ONE / np.float32(rank + 1)
            upper = (hits + ONE - gain) * share - reciprocals
            lower = reciprocals - (hits + gain) * share
            hits = hits + gain
            reciprocals = reciprocals + gain * share
        table[_MARGIN, i], table[_GAIN, i] = margins[unsigned(groups.rows[place])], gain
        table[_UPPER, i], table[_LOWER, i], ranks[unsigned(position)] = upper * scale, lower * scale, rank


@helper
def _push(lead: Any, spread: Any, change: Any, is_flat: bool, by_distance: bool) -> tuple[Any, Any, Any]:
    """A pair's push, its hessian and its weight. ``lead`` is the better row's margin less the other's."""
    weight = abs(change) * (np.float32(spread != ZERO) if is_flat else abs(spread))
    weight /= abs(lead) + _LEAST_DISTANCE if by_distance else ONE
    wrong = sigmoid(-lead)
    return wrong * weight, max(wrong * (ONE - wrong), LEAST_HESSIAN) * weight * TWO, weight


@helper
def _push_many(table: _Table, sums: _Sums, source: int, count: int, is_flat: bool, by_distance: bool) -> None:
    """Add one rank's pushes to the first ``count`` ranks, and none to itself.

    So each pair is worked out twice. In return no sum runs across lanes, which would depend on the processor.
    """
    margins = table[_MARGIN]
    gains = table[_GAIN]
    uppers = table[_UPPER]
    lowers = table[_LOWER]
    gradients, hessians, pushes = sums
    margin = margins[source]
    gain = gains[source]
    upper = uppers[source]
    lower = lowers[source]
    for rank in range(count):
        i = unsigned(rank)
        spread = gains[i] - gain
        if_above = uppers[i] + lower
        if_below = upper + lowers[i]
        sign = ONE if spread > ZERO else -ONE
        change = if_above if rank < source else if_below
        push, hessian, _ = _push(sign * (margins[i] - margin), spread, change, is_flat, by_distance)
        gradients[i] -= sign * push
        hessians[i] += hessian
        pushes[i] += push


@helper
def _wipe(sums: _Sums, start: int, stop: int) -> None:
    gradients, hessians, pushes = sums
    for rank in range(start, stop):
        gradients[unsigned(rank)] = hessians[unsigned(rank)] = pushes[unsigned(rank)] = ZERO


@helper
def _push_top(state: Pairs, size: int, table: _Table, sums: _Sums, by_distance: bool) -> None:
    """Pair each top rank with all ranks. Whatever lands in the padding is wiped, or never read."""
    n_top = min(state.n_pairs, size)
    for source in range(size - 1, -1, -1):
        if atomic_load(state.stop, 0):
            return
        if source == n_top - 1:
            _wipe(sums, n_top, n_top + LANES)
        reach = size if source < n_top else n_top
        _push_many(table, sums, source, -(-reach // LANES) * LANES, state.metric == PAIRWISE, by_distance)


@helper
def _push_pair(state: Pairs, start: int, pair: Any, table: _Table, sums: _Sums, by_distance: bool, done: Any) -> None:
    """Add a pair of ranks' pushes, corrected for the bias of their positions, less the share already ``done``."""
    first = min(pair[0], pair[1])
    second = max(pair[0], pair[1])
    better = first + (second - first) * (table[_GAIN, first] < table[_GAIN, second])  # a branch would be guessed wrong
    worse = first + second - better
    lead = table[_MARGIN, better] - table[_MARGIN, worse]
    spread = table[_GAIN, better] - table[_GAIN, worse]
    change = table[_UPPER, first] + table[_LOWER, second]
    share = ONE
    push, hessian, weight = _push(lead, spread, change, state.metric == PAIRWISE, by_distance)
    if state.inverse_biases.size:
        high = position_at(state.groups, start + better)
        low = position_at(state.groups, start + worse)
        if max(high, low) < state.inverse_biases.shape[1]:
            of_high = state.inverse_biases[0, high]
            of_low = state.inverse_biases[1, low]
            loss = (max(lead, ZERO) + log1p(exp(-abs(lead)))) * weight
            state.position_losses[0, start + high] += loss * of_low
            state.position_losses[1, start + low] += loss * of_high
            share = of_high * of_low if of_high > ZERO and of_low > ZERO else ONE
    (gradients, hessians, pushes) = sums
    push = push * (share - done)
    hessian = hessian * (share - done)
    gradients[better] -= push
    gradients[worse] += push
    hessians[better] += hessian
    hessians[worse] += hessian
    pushes[better] += TWO * push


@helper
def _push_drawn(state: Pairs, start: int, size: int, table: _Table, sums: _Sums, ranks: Any, by_distance: bool) -> None:
    """Pair each row with partners drawn from those that have another label."""
    for position in range(size):
        place = unsigned(start + position)
        n_better = state.rivals[0, place]
        n_equal = state.rivals[1, place]
        draw = np.int64(state.draws[place])
        for turn in range(state.n_pairs if n_equal < size else 0):
            if not turn % _TURNS_BETWEEN_CHECKS and atomic_load(state.stop, 0):
                return
            choice = (((draw + turn * _GOLDEN_RATIO) & 0xFFFFFFFF) * (size - n_equal)) >> 32
            partner = state.ideal[unsigned(start + choice + n_equal * (choice >= n_better))] - start
            _push_pair(state, start, (ranks[position], ranks[unsigned(partner)]), table, sums, by_distance, ZERO)


@helper
def _unbias(state: Pairs, start: int, size: int, table: _Table, sums: _Sums, ranks: Any, by_distance: bool) -> None:
    """Correct those pairs of ``_push_top`` whose positions both have an estimate."""
    for position in range(min(state.inverse_biases.shape[1], size)):
        if atomic_load(state.stop, 0):
            return
        for other in range(position):
            first = ranks[position]
            second = ranks[other]
            if min(first, second) < state.n_pairs and table[_GAIN, first] != table[_GAIN, second]:
                _push_pair(state, start, (first, second), table, sums, by_distance, ONE)


@helper
def _scale(state: Pairs, pushes: _Table) -> Any:
    """The factor that keeps a group with many pairs from outweighing the others."""
    if not state.normalizes:
        return ONE
    if len(state.draws):
        return ONE / np.float32(state.n_pairs)
    total = 0.0
    for push in pushes:
        total += push
    return log1p(np.float32(total)) / np.float32(total * np.log(2)) if total > 1e-30 else ONE


@task
def push_pairs(state: Pairs, item: int, worker: int) -> None:
    groups = state.groups
    table = state.tables[worker]
    ranks = state.ranks[worker]
    sums = state.gradient_sums[worker], state.hessian_sums[worker], state.push_sums[worker]
    for group in range(groups.batches[item], groups.batches[item + 1]):
        start = groups.starts[group]
        size = groups.starts[group + 1] - groups.starts[group]
        _fill_table(state, group, table, ranks)
        by_distance = state.normalizes_scores != 0 and table[_MARGIN, 0] != table[_MARGIN, size - 1]
        _wipe(sums, 0, size + LANES)
        if len(state.draws):
            _push_drawn(state, start, size, table, sums, ranks, by_distance)
        else:
            _push_top(state, size, table, sums, by_distance)
            _unbias(state, start, size, table, sums, ranks, by_distance)
        scale = _scale(state, sums[2][:size]) * state.group_weights[group]
        for position in range(size):
            row = unsigned(groups.rows[start + position])
            rank = unsigned(ranks[position])
            state.gradients[0, row] = sums[0][rank] * scale
            state.hessians[0, row] = max(sums[1][rank], ZERO) * scale
