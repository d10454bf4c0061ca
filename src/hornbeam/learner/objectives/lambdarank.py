"""LambdaMART's gradients: each pair of rows with different labels moves the better one up and the other down.

A pair's *lambda* is its logistic gradient times what the metric would change if the two swapped ranks.
For the ranks ``a < b``, all three metrics make that change ``spread * |upper[a] + lower[b]|``, where the
spread is the difference of the two gains, or 1 for ``rank:pairwise``. So one kernel serves them all.

``query_groups.py`` defines places and positions. A rank here counts from the start of its group.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import LEAST_HESSIAN, LossGradients
from hornbeam.learner.objectives.logistic import sigmoid
from hornbeam.learner.query_groups import QueryGroups, position_at
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import atomic_load, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref
from hornbeam.runtime.simd.elementary import ONE, TWO, ZERO, exp, log1p

PAIRWISE, NDCG, MAP = range(3)
LANES = 16  # loops run on to a multiple of this, into padding, so that short groups are vectorised too

# Each thread has a (N_TERMS, ranks) table of these terms, for the group that it is working on.
_MARGIN, _GAIN, _UPPER, _LOWER = range(4)
N_TERMS = 4

_Table = NDArray[np.float32]
_Sums = tuple[_Table, _Table, _Table]  # by rank: gradients, hessians, and the sizes of the lambdas
_LEAST_DISTANCE = np.float32(0.01)
_GOLDEN_RATIO = 0x9E3779B9  # steps of it spread a row's partners evenly from one draw
_SAMPLES_BETWEEN_CHECKS = 1 << 16


class PairGradients(LossGradients):
    """The state of ``differentiate_pairs``."""

    groups = Ref(QueryGroups)
    metric = Int()  # PAIRWISE, NDCG or MAP
    n_pairs = Int()  # the top ranks that are paired with all others, or each row's number of drawn partners
    normalizes = Int()
    normalizes_scores = Int()
    gains = Array(np.float32)  # by place
    discounts = Array(np.float32)  # by position, for NDCG
    inverse_ideals = Array(np.float32)  # by group: 1 over the best DCG, or over the number of relevant rows
    group_weights = Array(np.float32)  # by group
    tables = Array(np.float32, 3)  # (threads, N_TERMS, ranks)
    ranks = Array(np.int64, 2)  # (threads, positions)
    stop = Array(np.int64)  # one entry, which Ctrl-C sets

    # Each is (threads, ranks). If they were slices of one array, LLVM would fear overlap and not vectorise.
    gradient_sums = Array(np.float32, 2)
    hessian_sums = Array(np.float32, 2)
    lambda_sums = Array(np.float32, 2)

    # Empty unless partners are drawn
    draws = Array(np.uint32)  # by place
    ideal_order = Array(np.int64)  # see QueryGroups.ideal_order
    label_counts = Array(np.int64, 2)  # see QueryGroups.label_counts

    # Empty unless position bias is estimated. Index 0 is for the better row of a pair, and 1 for the worse.
    inverse_biases = Array(np.float32, 2)  # (2, positions), and 0 where there is no estimate
    position_losses = Array(np.float32, 2)  # (2, places)


@helper
def _fill_table(state: PairGradients, group: int, table: _Table, ranks: NDArray[np.int64]) -> None:
    """Write a group's terms to ``table``, by rank, and the rank of each of its positions to ``ranks``."""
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
        table[_MARGIN, i] = margins[unsigned(groups.rows[place])]
        table[_GAIN, i] = gain
        table[_UPPER, i] = upper * scale
        table[_LOWER, i] = lower * scale
        ranks[unsigned(position)] = rank


@helper
def _pair_lambda(
    lead: np.float32, spread: np.float32, change: np.float32, ignores_gains: bool, by_distance: bool
) -> tuple[np.float32, np.float32, np.float32]:
    """A pair's lambda, its hessian and its weight. ``lead`` is the better row's margin less the other's."""
    weight = abs(change) * (np.float32(spread != ZERO) if ignores_gains else abs(spread))
    weight /= abs(lead) + _LEAST_DISTANCE if by_distance else ONE
    misorder_probability = sigmoid(-lead)
    return (
        misorder_probability * weight,
        max(misorder_probability * (ONE - misorder_probability), LEAST_HESSIAN) * weight * TWO,
        weight,
    )


@helper
def _add_pairs_of_rank(
    table: _Table, sums: _Sums, source: int, count: int, ignores_gains: bool, by_distance: bool
) -> None:
    """Pair the rank ``source`` with the first ``count`` ranks, and add to their ``sums``, but not to its own.

    So each pair is worked out twice. In return no sum runs across lanes, which would depend on the processor.
    """
    margins = table[_MARGIN]
    gains = table[_GAIN]
    uppers = table[_UPPER]
    lowers = table[_LOWER]
    gradients, hessians, lambdas = sums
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
        lambda_, hessian, _ = _pair_lambda(sign * (margins[i] - margin), spread, change, ignores_gains, by_distance)
        gradients[i] -= sign * lambda_
        hessians[i] += hessian
        lambdas[i] += lambda_


@helper
def _clear(sums: _Sums, start: int, stop: int) -> None:
    gradients, hessians, lambdas = sums
    for rank in range(start, stop):
        gradients[unsigned(rank)] = hessians[unsigned(rank)] = lambdas[unsigned(rank)] = ZERO


@helper
def _add_top_pairs(state: PairGradients, size: int, table: _Table, sums: _Sums, by_distance: bool) -> None:
    """Pair each top rank with all ranks. Whatever lands in the padding is cleared, or never read."""
    n_top = min(state.n_pairs, size)
    for source in range(size - 1, -1, -1):
        if atomic_load(state.stop, 0):
            return
        if source == n_top - 1:
            _clear(sums, n_top, n_top + LANES)
        reach = size if source < n_top else n_top
        _add_pairs_of_rank(table, sums, source, -(-reach // LANES) * LANES, state.metric == PAIRWISE, by_distance)


@helper
def _add_pair(
    state: PairGradients,
    start: int,
    pair: tuple[int, int],
    table: _Table,
    sums: _Sums,
    by_distance: bool,
    done: np.float32,
) -> None:
    """Add a pair of ranks' lambda to ``sums``, corrected for position bias, less the share already ``done``."""
    first = min(pair[0], pair[1])
    second = max(pair[0], pair[1])
    better = first + (second - first) * (table[_GAIN, first] < table[_GAIN, second])  # avoids a branch
    worse = first + second - better
    lead = table[_MARGIN, better] - table[_MARGIN, worse]
    spread = table[_GAIN, better] - table[_GAIN, worse]
    change = table[_UPPER, first] + table[_LOWER, second]
    share = ONE
    lambda_, hessian, weight = _pair_lambda(lead, spread, change, state.metric == PAIRWISE, by_distance)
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
    gradients, hessians, lambdas = sums
    lambda_ = lambda_ * (share - done)
    hessian = hessian * (share - done)
    gradients[better] -= lambda_
    gradients[worse] += lambda_
    hessians[better] += hessian
    hessians[worse] += hessian
    lambdas[better] += TWO * lambda_


@helper
def _add_sampled_pairs(
    state: PairGradients, start: int, size: int, table: _Table, sums: _Sums, ranks: NDArray[np.int64], by_distance: bool
) -> None:
    """Pair each row with partners drawn from those that have another label."""
    for position in range(size):
        place = unsigned(start + position)
        n_better = state.label_counts[0, place]
        n_equal = state.label_counts[1, place]
        draw = np.int64(state.draws[place])
        for sample in range(state.n_pairs if n_equal < size else 0):
            if not sample % _SAMPLES_BETWEEN_CHECKS and atomic_load(state.stop, 0):
                return
            choice = (((draw + sample * _GOLDEN_RATIO) & 0xFFFFFFFF) * (size - n_equal)) >> 32
            partner = state.ideal_order[unsigned(start + choice + n_equal * (choice >= n_better))] - start
            _add_pair(state, start, (ranks[position], ranks[unsigned(partner)]), table, sums, by_distance, ZERO)


@helper
def _unbias(
    state: PairGradients, start: int, size: int, table: _Table, sums: _Sums, ranks: NDArray[np.int64], by_distance: bool
) -> None:
    """Correct those pairs of ``_add_top_pairs`` whose positions both have an estimate."""
    for position in range(min(state.inverse_biases.shape[1], size)):
        if atomic_load(state.stop, 0):
            return
        for other in range(position):
            first = ranks[position]
            second = ranks[other]
            if min(first, second) < state.n_pairs and table[_GAIN, first] != table[_GAIN, second]:
                _add_pair(state, start, (first, second), table, sums, by_distance, ONE)


@helper
def _normalization(state: PairGradients, lambdas: _Table) -> np.float32:
    """The factor that keeps a group with many pairs from outweighing the others."""
    if not state.normalizes:
        return ONE
    if len(state.draws):
        return ONE / np.float32(state.n_pairs)
    total = 0.0
    for lambda_ in lambdas:
        total += lambda_
    return log1p(np.float32(total)) / np.float32(total * np.log(2)) if total > 1e-30 else ONE


@task
def differentiate_pairs(state: PairGradients, item: int, worker: int) -> None:
    """Write the gradients and hessians of the rows in one batch of groups."""
    groups = state.groups
    table = state.tables[worker]
    ranks = state.ranks[worker]
    sums = state.gradient_sums[worker], state.hessian_sums[worker], state.lambda_sums[worker]
    for group in range(groups.batches[item], groups.batches[item + 1]):
        start = groups.starts[group]
        size = groups.starts[group + 1] - groups.starts[group]
        _fill_table(state, group, table, ranks)
        by_distance = state.normalizes_scores != 0 and table[_MARGIN, 0] != table[_MARGIN, size - 1]
        _clear(sums, 0, size + LANES)
        if len(state.draws):
            _add_sampled_pairs(state, start, size, table, sums, ranks, by_distance)
        else:
            _add_top_pairs(state, size, table, sums, by_distance)
            _unbias(state, start, size, table, sums, ranks, by_distance)
        scale = _normalization(state, sums[2][:size]) * state.group_weights[group]
        for position in range(size):
            row = unsigned(groups.rows[start + position])
            rank = unsigned(ranks[position])
            state.gradients[0, row] = sums[0][rank] * scale
            state.hessians[0, row] = max(sums[1][rank], ZERO) * scale
