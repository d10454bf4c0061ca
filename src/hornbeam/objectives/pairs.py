"""LambdaMART's gradients: each pair of rows with different labels pushes the better one up and the other down.

A push is the pair's logistic gradient times what the metric would change if the two swapped ranks.
For the ranks ``a < b``, all three metrics make that change ``spread * |upper[a] + lower[b]|``, where the
spread is the difference of the two gains, or 1 for ``rank:pairwise``. So one kernel serves them all.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.objectives.base import LEAST_HESSIAN, Gradients
from hornbeam.objectives.logistic import sigmoid
from hornbeam.runtime.elementary import ONE, TWO, ZERO, exp, log1p
from hornbeam.runtime.groups import Groups, position_at
from hornbeam.runtime.intrinsics import unsigned
from hornbeam.runtime.jit import helper, task
from hornbeam.runtime.struct import Array, Int, Ref

PAIRWISE, NDCG, MAP = range(3)
LANES = 16  # loops run on to a multiple of this, into padding, so that short groups are vectorised too

# A worker's table has these lines, with an entry for each rank in the group at hand.
_MARGIN, _GAIN, _UPPER, _LOWER, _GRADIENT, _HESSIAN, _PUSH = range(7)
N_LINES = 7

_Table = NDArray[np.float32]
_LEAST_DISTANCE = np.float32(0.01)
_GOLDEN_RATIO = 0x9E3779B9  # steps of it spread a row's partners evenly from one draw


class Pairs(Gradients):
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

    # Empty unless partners are drawn
    draws = Array(np.uint32)  # by place
    ideal = Array(np.int64)
    rivals = Array(np.int64, 2)

    # Empty unless position bias is estimated. Line 0 is for the better row of a pair, and line 1 for the worse.
    inverse_biases = Array(np.float32, 2)  # (2, positions), and 0 where there is no estimate
    position_losses = Array(np.float32, 2)  # (2, places)


@helper
def _fill_table(state: Pairs, group: int, table: _Table, ranks: NDArray[np.int64]) -> None:
    groups, scale, hits, reciprocals = state.groups, state.inverse_ideals[group], ZERO, ZERO
    start, margins = groups.starts[group], state.margins[0]
    for rank in range(groups.starts[group + 1] - start):
        i, position = unsigned(rank), position_at(groups, start + rank)
        place = unsigned(start + position)
        gain, upper, lower = state.gains[place], ONE, ZERO
        if state.metric == NDCG:
            upper, lower = state.discounts[i], -state.discounts[i]
        elif state.metric == MAP:
            share = ONE / np.float32(rank + 1)
            upper = (hits + ONE - gain) * share - reciprocals
            lower = reciprocals - (hits + gain) * share
            hits, reciprocals = hits + gain, reciprocals + gain * share
        table[_MARGIN, i], table[_GAIN, i] = margins[unsigned(groups.rows[place])], gain
        table[_UPPER, i], table[_LOWER, i], ranks[unsigned(position)] = upper * scale, lower * scale, rank
        table[_GRADIENT, i] = table[_HESSIAN, i] = table[_PUSH, i] = ZERO


@helper
def _push(lead: Any, spread: Any, change: Any, is_flat: bool, by_distance: bool) -> tuple[Any, Any, Any]:
    """A pair's push, its hessian and its weight. ``lead`` is the better row's margin less the other's."""
    weight = abs(change) * (np.float32(spread != ZERO) if is_flat else abs(spread))
    weight /= abs(lead) + _LEAST_DISTANCE if by_distance else ONE
    wrong = sigmoid(-lead)
    return wrong * weight, max(wrong * (ONE - wrong), LEAST_HESSIAN) * weight * TWO, weight


@helper
def _push_many(table: _Table, source: int, count: int, is_flat: bool, by_distance: bool) -> None:
    """Add one rank's pushes to the first ``count`` ranks, and none to itself.

    So each pair is worked out twice. In return no sum runs across lanes, which would depend on the processor.
    """
    margins, gains, uppers, lowers = table[_MARGIN], table[_GAIN], table[_UPPER], table[_LOWER]
    gradients, hessians, pushes = table[_GRADIENT], table[_HESSIAN], table[_PUSH]
    margin, gain, upper, lower = margins[source], gains[source], uppers[source], lowers[source]
    for rank in range(count):
        i = unsigned(rank)
        spread, if_above, if_below = gains[i] - gain, uppers[i] + lower, upper + lowers[i]
        sign, change = ONE if spread > ZERO else -ONE, if_above if rank < source else if_below
        push, hessian, _ = _push(sign * (margins[i] - margin), spread, change, is_flat, by_distance)
        gradients[i] -= sign * push
        hessians[i] += hessian
        pushes[i] += push


@helper
def _push_top(state: Pairs, size: int, table: _Table, by_distance: bool) -> None:
    """Pair each top rank with all ranks. Whatever lands in the padding is wiped, or never read."""
    n_top = min(state.n_pairs, size)
    for turn in range(size):
        source = size - 1 - turn
        if source == n_top - 1:
            for line in range(_GRADIENT, N_LINES):
                table[line, n_top : n_top + LANES].fill(ZERO)
        reach = size if source < n_top else n_top
        _push_many(table, source, -(-reach // LANES) * LANES, state.metric == PAIRWISE, by_distance)


@helper
def _push_pair(state: Pairs, start: int, first: int, second: int, table: _Table, by_distance: bool) -> None:
    """Add the pushes of one pair of ranks to both, corrected for the bias of their positions."""
    better, worse = (first, second) if table[_GAIN, first] > table[_GAIN, second] else (second, first)
    lead, spread = table[_MARGIN, better] - table[_MARGIN, worse], table[_GAIN, better] - table[_GAIN, worse]
    change = table[_UPPER, min(first, second)] + table[_LOWER, max(first, second)]
    push, hessian, weight = _push(lead, spread, change, state.metric == PAIRWISE, by_distance)
    high, low = position_at(state.groups, start + better), position_at(state.groups, start + worse)
    if max(high, low) < state.inverse_biases.shape[1]:
        of_high, of_low = state.inverse_biases[0, high], state.inverse_biases[1, low]
        loss = (max(lead, ZERO) + log1p(exp(-abs(lead)))) * weight
        state.position_losses[0, start + high] += loss * of_low
        state.position_losses[1, start + low] += loss * of_high
        if of_high > ZERO and of_low > ZERO:
            push, hessian = push * of_high * of_low, hessian * of_high * of_low
    table[_GRADIENT, better] -= push
    table[_GRADIENT, worse] += push
    table[_HESSIAN, better] += hessian
    table[_HESSIAN, worse] += hessian
    table[_PUSH, better] += TWO * push


@helper
def _push_singly(state: Pairs, start: int, size: int, table: _Table, ranks: Any, by_distance: bool) -> None:
    """Go through drawn partners, or through the top ranks' pairs, one by one."""
    is_drawn = len(state.draws) > 0
    for rank in range(size if is_drawn else min(state.n_pairs, size)):
        place, count, n_better, n_equal = start + position_at(state.groups, start + rank), size - rank - 1, 0, 0
        if is_drawn:
            n_better, n_equal = state.rivals[0, place], state.rivals[1, place]
            count = state.n_pairs if n_equal < size else 0
        for turn in range(count):
            partner = rank + 1 + turn
            if is_drawn:
                choice = (((np.int64(state.draws[place]) + turn * _GOLDEN_RATIO) & 0xFFFFFFFF) * (size - n_equal)) >> 32
                partner = ranks[state.ideal[start + choice + (n_equal if choice >= n_better else 0)] - start]
            if table[_GAIN, rank] != table[_GAIN, partner]:
                _push_pair(state, start, rank, partner, table, by_distance)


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
    groups, table, ranks = state.groups, state.tables[worker], state.ranks[worker]
    for group in range(groups.batches[item], groups.batches[item + 1]):
        start, size = groups.starts[group], groups.starts[group + 1] - groups.starts[group]
        _fill_table(state, group, table, ranks)
        by_distance = state.normalizes_scores != 0 and table[_MARGIN, 0] != table[_MARGIN, size - 1]
        if len(state.draws) or state.inverse_biases.size:
            _push_singly(state, start, size, table, ranks, by_distance)
        else:
            _push_top(state, size, table, by_distance)
        scale = _scale(state, table[_PUSH, :size]) * state.group_weights[group]
        for position in range(size):
            row, rank = unsigned(groups.rows[start + position]), unsigned(ranks[position])
            state.gradients[0, row] = table[_GRADIENT, rank] * scale
            state.hessians[0, row] = table[_HESSIAN, rank] * scale
