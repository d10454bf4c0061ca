"""Finds the best split of each feature from a node's histogram, and then the best of the node.

Each lane tries some of a feature's splits, and writes its best to shared memory. They are the splits that the CPU
tries, and ties are settled in the CPU's order.

The levels of a categorical feature are not sorted: a thread finds its level's rank, and the sums on each side, by
looking at all the others. It gives up once the level is too far from both ends, which most soon are.
"""

from typing import Any

from hornbeam.learner.gpu.binned import TILE_FEATURES
from hornbeam.learner.gpu.block import ThreadBlock, device_kernel, sync
from hornbeam.learner.gpu.grow.workspace import DeviceWorkspace
from hornbeam.learner.growth.gain import EMPTY, is_better, level_evidence, level_key, levels_to_try
from hornbeam.learner.growth.sampling import draw_bin
from hornbeam.learner.growth.state import NONE, gain_of, rules_of
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed

_LANES = 512
"""Shared memory is arrays with a word for each lane. The first six hold the fields of a ``_LaneSplit``."""

_SHARED_ARRAYS = 11
_SUM_GRADIENT, _SUM_HESSIAN, _COUNT, _NEGATIVE, _EVIDENCE = (_LANES * array for array in range(6, _SHARED_ARRAYS))
_LATE = 1 << 20  # added to the order of the splits that the CPU tries in its second pass, from the top down

_LaneSplit = tuple[float, int, int, int, int, int]
"""A lane's best: gain; its turn in the CPU's order, which settles ties; bin, missing_left and two left sums."""

_NO_SPLIT: _LaneSplit = 0.0, 0, 0, 0, 0, 0


@helper
def _better(split: _LaneSplit, other: _LaneSplit) -> _LaneSplit:
    return split if split[0] > other[0] or (split[0] == other[0] and split[1] < other[1]) else other


@helper
def _try_split(
    state: DeviceWorkspace,
    stats: Any,
    best: _LaneSplit,
    order: int,
    bin_index: int,
    missing_left: int,
    left: tuple[int, int],
    direction: int = 0,
) -> _LaneSplit:
    """The better of ``best`` and the split whose left side has the (gradient, hessian) sums ``left``."""
    gradient, hessian = left
    gain = gain_of(state, stats, gradient, hessian, direction)  # type: ignore[arg-type]
    return _better((gain, order, bin_index, missing_left, gradient, hessian), best)


@helper
def _store_split(block: ThreadBlock, lane: int, split: _LaneSplit) -> None:
    """Write a lane's best split to shared memory."""
    block.floats[lane] = split[0]
    for field, word in enumerate(split[1:]):
        block.longs[(1 + field) * _LANES + lane] = word


@helper
def _reduce_splits(block: ThreadBlock, lanes: range, position: int, ordered: bool, found: Any) -> None:
    """Write the best of some lanes' splits to ``found``, as a feature's candidate."""
    best = _NO_SPLIT
    words = block.longs
    for lane in lanes:
        rest = words[_LANES + lane], words[2 * _LANES + lane], words[3 * _LANES + lane], words[4 * _LANES + lane]
        best = _better((block.floats[lane], *rest, words[5 * _LANES + lane]), best)
    found.gain, _, found.bin, found.missing_left, found.left_gradient, found.left_hessian = best
    found.position = position if found.gain > 0 else NONE
    found.ordered = ordered


@helper
def _cell_sums(state: DeviceWorkspace, slot: int, place: Any, code: int) -> tuple[int, int]:
    """The gradient and hessian in one bin of a feature's histogram."""
    cell = place.cell + code * place.stride
    return state.histograms[slot, 0, cell], state.histograms[slot, 1, cell]


_CATEGORICAL_THREADS = 128


@helper
def _write_keys(state: DeviceWorkspace, block: ThreadBlock, entry: Any, place: Any, keys: Any) -> None:
    """Write the sort ``keys`` of this thread's levels, and their totals to its lane of shared memory."""
    stats = entry.stats
    rules = rules_of(state, stats)  # type: ignore[arg-type]
    mean = stats.sum_gradient * state.gradient_unit / (stats.sum_hessian * state.hessian_unit)
    evidence = 0.0
    total_gradient = total_hessian = count = n_negative = 0
    for level in range(block.thread, len(keys), block.size):
        gradient, hessian = _cell_sums(state, entry.slot, place, level)
        scaled_gradient = gradient * state.gradient_unit
        scaled_hessian = hessian * state.hessian_unit
        key = keys[level] = (
            level_key(scaled_gradient, scaled_hessian, level, rules, state.max_step) if gradient | hessian else EMPTY
        )
        total_gradient = total_gradient + gradient
        total_hessian = total_hessian + hessian
        count = count + (key != EMPTY)
        n_negative = n_negative + (key < 0)
        evidence += level_evidence(scaled_gradient, scaled_hessian, mean, state.reg_lambda, state.noise)
    words = block.longs
    lane = block.thread
    words[_SUM_GRADIENT + lane] = total_gradient
    words[_SUM_HESSIAN + lane] = total_hessian
    words[_COUNT + lane] = count
    words[_NEGATIVE + lane] = n_negative
    block.floats[_EVIDENCE + lane] = evidence


@helper
def _try_one_hot(
    state: DeviceWorkspace, entry: Any, place: Any, level: int, missing: tuple[int, int], best: _LaneSplit
) -> _LaneSplit:
    """The better of ``best`` and the one-hot splits that send one level right."""
    stats = entry.stats
    gradient, hessian = _cell_sums(state, entry.slot, place, level)
    has_missing = missing != (0, 0)
    left_gradient = stats.sum_gradient - gradient
    left_hessian = stats.sum_hessian - hessian
    best = _try_split(state, stats, best, 2 * level, level, 1 if has_missing else NONE, (left_gradient, left_hessian))
    return _try_split(
        state, stats, best, 2 * level + 1, level, 0, (left_gradient - missing[0], left_hessian - missing[1])
    )


@helper
def _try_partitions(
    state: DeviceWorkspace,
    entry: Any,
    place: Any,
    keys: Any,
    key: int,
    ends: tuple[int, int],
    missing: tuple[int, int],
    best: _LaneSplit,
) -> _LaneSplit:
    """The better of ``best`` and the splits that send a level right with those below, or left with those above."""
    stats = entry.stats
    has_missing = missing != (0, 0)
    n_below = 0
    n_above = 0
    for other in keys:
        n_below = n_below + (other < key)
        n_above = n_above + (key < other < EMPTY)
        if n_below >= ends[0] and n_above >= ends[1]:
            return best
    low_gradient = low_hessian = high_gradient = high_hessian = 0
    for level in range(len(keys)):
        gradient, hessian = _cell_sums(state, entry.slot, place, level)
        low = keys[level] <= key
        high = keys[level] >= key
        low_gradient = low_gradient + gradient * low
        low_hessian = low_hessian + hessian * low
        high_gradient = high_gradient + gradient * high
        high_hessian = high_hessian + hessian * high
    if n_below < ends[0]:
        left = (stats.sum_gradient - low_gradient, stats.sum_hessian - low_hessian)
        best = _try_split(state, stats, best, n_below, key, 1 if has_missing else NONE, left)
    if n_above < ends[1]:
        left = (high_gradient, high_hessian)
        best = _try_split(state, stats, best, _LATE + n_above, key - 1, 0 if has_missing else NONE, left)
    return best


@device_kernel(_CATEGORICAL_THREADS, 8 * _SHARED_ARRAYS * _LANES)
def search_categorical(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Write a categorical feature's best split to ``found``. A block is (search, categorical feature)."""
    search, number = divmod(block.index, len(state.categorical))
    entry = state.entries[state.n_entries + search]
    position = state.categorical[number]
    feature = state.features[position]
    place = state.places[position]
    n_levels = feature.n_bins if state.masks[entry.stats.mask, feature.index] else 0
    keys = state.keys[search, place.key : place.key + n_levels]
    lanes = range(min(block.size, n_levels))
    _write_keys(state, block, entry, place, keys)
    sync(block)
    missing = (entry.stats.sum_gradient, entry.stats.sum_hessian)
    count = 0
    n_negative = 0
    evidence = 0.0
    best = _NO_SPLIT
    for lane in lanes:
        missing = missing[0] - block.longs[_SUM_GRADIENT + lane], missing[1] - block.longs[_SUM_HESSIAN + lane]
        count = count + block.longs[_COUNT + lane]
        n_negative = n_negative + block.longs[_NEGATIVE + lane]
        evidence += block.floats[_EVIDENCE + lane]
    ordered = n_levels >= state.max_cat_to_onehot and (state.trusts_sets != 0 or evidence > 0)
    ends = levels_to_try(n_levels, count, n_negative, state.max_cat_threshold)
    for level in range(block.thread, n_levels, block.size):
        if not ordered:
            best = _try_one_hot(state, entry, place, level, missing, best)
        elif keys[level] != EMPTY:
            best = _try_partitions(state, entry, place, keys, keys[level], ends, missing, best)
    _store_split(block, block.thread, best)
    sync(block)
    if block.thread == 0:
        _reduce_splits(block, lanes, position, ordered, state.found[search, position])


@helper
def _write_set(state: DeviceWorkspace, block: ThreadBlock, search: int, split: Any) -> None:
    """Set the bits of the levels that go right, in ``candidate_sets``."""
    n_levels = state.features[split.position].n_bins
    keys = state.keys[search, state.places[split.position].key :]
    for word in range(block.thread, (n_levels + 31) >> 5, block.size):
        bits = 0
        for level in range(32 * word, min(n_levels, 32 * word + 32)):
            key = level if keys[level] == EMPTY else keys[level]
            bits |= signed(key <= split.bin if split.ordered else level == split.bin) << (level & 31)
        state.candidate_sets[search, word] = bits


_SEGMENTS = _LANES // TILE_FEATURES
_LOWEST, _HIGHEST = _COUNT, _NEGATIVE  # a numeric feature's use of these shared arrays
_NO_BIN = 1 << 32  # above every bin


@helper
def _segment(state: DeviceWorkspace, entry: Any, group: int, lane: int) -> tuple[int, int, int]:
    """A lane's feature, and its range of bins: none if there is no such feature, or the node may not use it."""
    number = group * TILE_FEATURES + lane % TILE_FEATURES
    position = state.numeric[min(number, len(state.numeric) - 1)]
    feature = state.features[position]
    n_bins = feature.n_bins if number < len(state.numeric) and state.masks[entry.stats.mask, feature.index] else 0
    length = -(-n_bins // _SEGMENTS)
    return position, lane // TILE_FEATURES * length, min(n_bins, (lane // TILE_FEATURES + 1) * length)


@helper
def _sum_bins(state: DeviceWorkspace, entry: Any, position: int, start: int, stop: int) -> tuple[int, int, int, int]:
    """The gradient and hessian in a range of bins, and the lowest and highest of them that have any hessian."""
    gradient = 0
    hessian = 0
    lowest = _NO_BIN
    highest = NONE
    for bin_index in range(start, stop):
        cell_gradient, cell_hessian = _cell_sums(state, entry.slot, state.places[position], bin_index)
        gradient = gradient + cell_gradient
        hessian = hessian + cell_hessian
        if cell_hessian:
            lowest = min(lowest, bin_index)
            highest = bin_index
    return gradient, hessian, lowest, highest


@helper
def _scan_segment(state: DeviceWorkspace, block: ThreadBlock, entry: Any, group: int, lane: int) -> _LaneSplit:
    """The best split in a lane's range of bins, once every lane's sums are in shared memory."""
    position, start, stop = _segment(state, entry, group, lane)
    stats = entry.stats
    gradient = 0
    hessian = 0
    missing_gradient = stats.sum_gradient
    missing_hessian = stats.sum_hessian
    best = _NO_SPLIT
    for other in range(lane % TILE_FEATURES, _LANES, TILE_FEATURES):
        other_gradient = block.longs[_SUM_GRADIENT + other]
        other_hessian = block.longs[_SUM_HESSIAN + other]
        gradient = gradient + other_gradient * (other < lane)
        hessian = hessian + other_hessian * (other < lane)
        missing_gradient = missing_gradient - other_gradient
        missing_hessian = missing_hessian - other_hessian
    has_missing = missing_gradient != 0 or missing_hessian != 0
    direction = state.directions[state.features[position].index]
    if has_missing and direction and start == 0 < stop:
        best = _try_split(state, stats, best, _LATE + 1, -1, 1, (missing_gradient, missing_hessian), direction)
    for bin_index in range(start, stop):
        cell_gradient, cell_hessian = _cell_sums(state, entry.slot, state.places[position], bin_index)
        gradient = gradient + cell_gradient
        hessian = hessian + cell_hessian
        best = _try_split(
            state, stats, best, bin_index, bin_index, 0 if has_missing else NONE, (gradient, hessian), direction
        )
        if has_missing:
            left = (gradient + missing_gradient, hessian + missing_hessian)
            best = _try_split(state, stats, best, _LATE - bin_index, bin_index, 1, left, direction)
    return best


@device_kernel(_LANES, 8 * _SHARED_ARRAYS * _LANES)
def search_numeric(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Write numeric features' best splits to ``found``.

    A block is (search, group of 32 features). A lane is one segment of one feature's bins.
    """
    search, group = divmod(block.index, -(-len(state.numeric) // TILE_FEATURES))
    entry = state.entries[state.n_entries + search]
    for lane in range(block.thread, _LANES, block.size):
        position, start, stop = _segment(state, entry, group, lane)
        gradient, hessian, _, _ = _sum_bins(state, entry, position, start, stop)
        block.longs[_SUM_GRADIENT + lane] = gradient
        block.longs[_SUM_HESSIAN + lane] = hessian
    sync(block)
    for lane in range(block.thread, _LANES, block.size):
        _store_split(block, lane, _scan_segment(state, block, entry, group, lane))
    sync(block)
    for column in range(block.thread, min(TILE_FEATURES, len(state.numeric) - group * TILE_FEATURES), block.size):
        position = state.numeric[group * TILE_FEATURES + column]
        _reduce_splits(block, range(column, _LANES, TILE_FEATURES), position, False, state.found[search, position])


@helper
def _try_drawn_bin(state: DeviceWorkspace, block: ThreadBlock, entry: Any, group: int, column: int) -> _LaneSplit:
    """A feature's split under ``extra_trees``, once its lanes' sums and ranges are in shared memory."""
    stats = entry.stats
    words = block.longs
    position, _, length = _segment(state, entry, group, column)
    feature = state.features[position]
    missing = stats.sum_gradient, stats.sum_hessian
    lowest = _NO_BIN
    highest = NONE
    for lane in range(column, _LANES, TILE_FEATURES):
        missing = missing[0] - words[_SUM_GRADIENT + lane], missing[1] - words[_SUM_HESSIAN + lane]
        lowest = min(lowest, words[_LOWEST + lane])
        highest = max(highest, words[_HIGHEST + lane])
    has_missing = missing != (0, 0)
    at = draw_bin(state.threshold_key, entry.number, feature.index, lowest, highest, has_missing)
    if at == NONE:
        return _NO_SPLIT
    n_whole = at // length  # the segments below the drawn bin's
    gradient, hessian, _, _ = _sum_bins(state, entry, position, n_whole * length, at + 1)
    for lane in range(column, n_whole * TILE_FEATURES, TILE_FEATURES):
        gradient = gradient + words[_SUM_GRADIENT + lane]
        hessian = hessian + words[_SUM_HESSIAN + lane]
    direction = state.directions[feature.index]
    best = _try_split(state, stats, _NO_SPLIT, 0, at, 0 if has_missing else NONE, (gradient, hessian), direction)
    if not has_missing:
        return best
    at, left = (-1, missing) if at == highest else (at, (gradient + missing[0], hessian + missing[1]))
    return _try_split(state, stats, best, 1, at, 1, left, direction)


@device_kernel(_LANES, 8 * _SHARED_ARRAYS * _LANES)
def search_at_random(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """As ``search_numeric``, under ``extra_trees``. The lanes only add up bins, and one thread tries each feature."""
    search, group = divmod(block.index, -(-len(state.numeric) // TILE_FEATURES))
    entry = state.entries[state.n_entries + search]
    for lane in range(block.thread, _LANES, block.size):
        position, start, stop = _segment(state, entry, group, lane)
        gradient, hessian, lowest, highest = _sum_bins(state, entry, position, start, stop)
        block.longs[_SUM_GRADIENT + lane] = gradient
        block.longs[_SUM_HESSIAN + lane] = hessian
        block.longs[_LOWEST + lane] = lowest
        block.longs[_HIGHEST + lane] = highest
    sync(block)
    for column in range(block.thread, min(TILE_FEATURES, len(state.numeric) - group * TILE_FEATURES), block.size):
        position = state.numeric[group * TILE_FEATURES + column]
        _store_split(block, column, _try_drawn_bin(state, block, entry, group, column))
        _reduce_splits(block, range(column, column + 1), position, False, state.found[search, position])


@device_kernel(TILE_FEATURES, 8 * 3 * TILE_FEATURES)
def choose_candidate(state: DeviceWorkspace, block: ThreadBlock) -> None:
    """Write a node's best split to ``candidates``.

    A block is a search. Each thread finds the best of its features, and then all find the best of those.
    """
    search = block.index
    found = state.found[block.index]
    best = NONE
    gain = 0.0
    index = NONE
    for position in range(block.thread, len(found), block.size):
        other_gain = found[position].gain
        other = signed(state.features[position].index)
        if is_better(other_gain, other, gain, index):
            best = position
            gain = other_gain
            index = other
    word = 3 * block.thread
    block.longs[word] = best
    block.floats[word + 1] = gain
    block.longs[word + 2] = index
    sync(block)
    best = NONE
    gain = 0.0
    index = NONE
    for word in range(0, 3 * block.size, 3):
        if is_better(block.floats[word + 1], block.longs[word + 2], gain, index):
            best = block.longs[word]
            gain = block.floats[word + 1]
            index = block.longs[word + 2]
    if best == NONE:
        state.candidates[search].position = NONE
        return
    if block.thread == 0:
        state.candidates[search] = found[best]
    if state.features[best].categorical:
        _write_set(state, block, search, found[best])
