"""Finds a node's best split among a tile's entries.

A feature's entries become running sums, one for each value that the node has, after a first of
zero. That is a histogram with a bin per value, so the histogram method's code scores it.
"""

from typing import Any

from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.histogram import Planes
from hornbeam.learner.cpu.scan import locate, score_splits, sums_at
from hornbeam.learner.cpu.screen import Screen, may_win, screen_for
from hornbeam.learner.cpu.search import take_if_better
from hornbeam.learner.growth.exact.lists import LEARN, RIGHT, Entries, Lists, count_below, entries_of, partition_entries
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED, SPILLED, WIDE
from hornbeam.learner.growth.state import NONE
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import prefetch, unsigned

_AHEAD = 64


@helper
def _accumulate(
    state: Buffers, work: Any, column: Any, entries: Entries, form: int, sums: Planes, cells: Entries
) -> tuple[int, int]:
    """Write the running sums of the column that the entries begin with, and the cell that each ends at.

    Returns the number of the column's entries, and the place of the last sum.
    """
    integers = (state.integers[0], state.integers[1])
    common = column.cell + column.common
    at = last = first = second = place = 0
    sums[0][0], sums[1][0], cells[0], previous, limit = 0, 0, column.cell - 1, NONE, common
    for above_common in range(2):
        while at < len(entries) and entries[unsigned(at)] >> 32 < limit:
            cell = entries[unsigned(at)] >> 32
            if form != PACKED:  # so many rows do not fit in the second-level cache
                prefetch(integers[0], entries[unsigned(min(at + _AHEAD, len(entries) - 1))] & LOW_HALF)
            g, h = sums_at(integers, entries[unsigned(at)] & LOW_HALF, form == SPILLED)
            last = last + (cell != previous)
            previous = cell
            at = at + 1
            first = first + g
            sums[0][unsigned(last)], cells[unsigned(last)] = first, cell
            if form != PACKED:
                second += h
                sums[1][unsigned(last)] = second
        if not above_common:
            place = last = last + 1
            sums[0][last], sums[1][last], cells[last], limit = first, second, common, column.cell + column.n_values + 1
    rest = ((work.g << 32) + work.h if form == PACKED else work.g) - first, work.h - second
    for plane in range(1 if form == PACKED else 2):
        above = sums[plane][place : last + 1]
        amount = rest[plane]
        for i in range(len(above)):
            above[i] += amount
    return at, last


@helper
def _search_sums(lists: Lists, work: Any, position: int, last: int, screen: Screen, worker: int, best: Any) -> None:
    """Replace ``best`` if a feature has a better split.

    As in XGBoost, a column with missing values is first scanned upward, with those on the right. Any
    column is scanned downward, with them on the left. Of equal splits, the first found is kept.
    """
    state = lists.buffers
    column = lists.columns[position]
    cells = state.keys[worker]
    packed = state.form == PACKED
    count = last + (cells[last] < column.cell + column.n_values)
    sums = state.ordered[0, worker, :count], state.ordered[1, worker, :count]
    g, h = sums_at(sums, count - 1, packed)
    missing = (work.g - g, work.h - h)
    way = lists.default_direction
    has_missing = missing[0] != 0 or missing[1] != 0
    upward = way == RIGHT or (way == LEARN and column.has_missing and column.n_values > 1)
    for turn in range(0 if upward else 1, 1 if upward and (way == RIGHT or not has_missing) else 2):
        extra = missing if turn else (0, 0)
        if not may_win(state, sums, extra, screen):
            continue
        scores = state.scores[worker, :count]
        gain = score_splits(state, work, sums, extra, state.growth.directions[column.index], scores)
        if gain > 0 and gain >= best.gain / 2:  # else it is not worth locating
            at = locate(scores, gain, turn == 1)
            g, h = sums_at(sums, at, packed)
            side = (g + extra[0], h + extra[1])
            highest = cells[at] - column.cell
            take_if_better(state, work, position, gain, highest, side, turn, has_missing, cells[:0], best)


@helper
def _search_tile(lists: Lists, node: int, tile: int, worker: int) -> None:
    """Write a node's candidate for a tile. It may be left out if another tile has a clearly better one."""
    state = lists.buffers
    entries = entries_of(lists, node, tile)[0]
    work = state.growth.work[node]
    sums = (state.ordered[0, worker], state.ordered[1, worker])
    cells = state.keys[worker]
    best = state.growth.candidates[work.search, tile]
    mask = state.growth.masks[work.mask]
    best.gain = 0.0
    best.position = NONE
    to_beat = work.to_beat
    screen = screen_for(state, work, to_beat)
    while len(entries):
        position = lists.position_of[entries[0] >> 32]
        column = lists.columns[position]
        if not mask[column.index]:
            entries = entries[count_below(entries, column.cell + column.n_values + 1) :]
            continue
        if state.form == PACKED:  # separate calls become separate loops, free of these tests
            n_entries, last = _accumulate(state, work, column, entries, PACKED, sums, cells)
        elif state.form == SPILLED:
            n_entries, last = _accumulate(state, work, column, entries, SPILLED, sums, cells)
        else:
            n_entries, last = _accumulate(state, work, column, entries, WIDE, sums, cells)
        _search_sums(lists, work, position, last, screen, worker, best)
        entries = entries[n_entries:]
        if best.gain > to_beat:
            to_beat = best.gain
            screen = screen_for(state, work, best.gain)
    if to_beat > work.to_beat:
        work.to_beat = to_beat  # a race can only lose a hint


@task
def search_children(lists: Lists, item: int, worker: int) -> None:
    """An item is (tile, split). Its children are searched while their entries are in cache. At first, the root is."""
    growth = lists.buffers.growth
    tile, number = divmod(item, max(1, growth.n_splits))
    first = 0
    stop = 1
    if growth.n_splits:
        partition_entries(lists, growth.splits[number], tile, worker)
        first = growth.nodes[growth.splits[number]].left
        stop = first + 2
    for node in range(first, stop):
        if growth.work[node].search != NONE:
            _search_tile(lists, node, tile, worker)
