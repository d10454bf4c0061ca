"""``tree_method="exact"``: every gap between two values of a node's rows is tried as a split.

The table is sorted once into *entries* (``data/binning/presort.py``). An entry is an int64, with a cell in its high
half and a row number in its low half. Each distinct value of each feature has a cell. The rows with a feature's
commonest value have no entries.

The features are divided into tiles of about equally many entries. A node has one range of entries in each tile, which a
stable partition divides between its children. So a node costs time only for its own entries, however deep the tree or
sparse the table.

A feature's entries in a node are added up into a histogram with a bin for each value, which ``scoring.py`` then scores.
A column of few values is *counted* instead (``exact_histograms.py``), and is a tile by itself.
"""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned, check_row_count
from hornbeam.data.binning.cuts import Cuts
from hornbeam.data.binning.encode import NO_CODES
from hornbeam.data.binning.layout import FEATURE, TILE, BinLayout
from hornbeam.data.binning.presort import COLUMN, Presorted, presort
from hornbeam.data.binning.transpose import bisect_left
from hornbeam.data.partition import SplitRule, goes_right, partition_many_rows
from hornbeam.data.table import Table
from hornbeam.learner.cpu.exact_histograms import (
    CountedColumns,
    choose_counted,
    histogram_of,
    make_histograms,
    neighbouring_codes,
    rows_of,
)
from hornbeam.learner.cpu.partition import add_to_margins
from hornbeam.learner.cpu.quantise import quantise_gradients, summarise_gradients
from hornbeam.learner.cpu.scoring import best_screened_split, cells_between, sums_at
from hornbeam.learner.cpu.screen import OVERRUN, Screen, screen_for
from hornbeam.learner.cpu.search import raise_to_beat, take_if_better
from hornbeam.learner.cpu.workspace import Planes, RowNumbers, Shards, Workspace, page_fields
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED, SPILLED, UNPACKED, GradientSummary, total_summary
from hornbeam.learner.growth.sampling import draw_bin
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import NONE, Growth, NodeStats, SplitCandidate, lengthened
from hornbeam.learner.growth.steps import GradientArrays, RowStore
from hornbeam.model.pruning import prune
from hornbeam.model.tree import LEAF
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import prefetch, signed, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel.team import Team

Entries = NDArray[np.int64]
ColumnRecord: TypeAlias = Any
"""One element of an array of ``data.binning.presort.COLUMN``."""

LEARN, LEFT, RIGHT = range(3)
DIRECTIONS = {"learn": LEARN, "left": LEFT, "right": RIGHT}

_AHEAD = 64  # entries between the prefetch of a row's integer and its use
_UNROLLED = 8  # entries that are added up after one test of their cells
_CLEARANCE = 1e-6  # XGBoost's, in a threshold that parts all values from the missing ones
_MOST_TILES = 32
_LEAST_TILE_ENTRIES = 4096


def sort_table(table: Table, team: Team) -> tuple[Presorted, Binned]:
    """A table's entries, and the table as the policy sees it: a bin for each value, with no cuts, tiles or codes."""
    schema = table.schema
    check_row_count(table.n_rows)
    if schema.categories:
        raise ValueError(
            f"{schema.describe(min(schema.categories))} is categorical, and tree_method='exact' splits only "
            "numbers; use tree_method='hist' or 'approx', or encode the column as numbers"
        )
    presorted = presort(table, np.arange(schema.n_features), None, team)
    columns = presorted.columns
    features = np.zeros(schema.n_features, FEATURE)
    features["index"] = columns["index"]
    features["cell"] = columns["cell"]
    features["absent_code"] = -1
    features["n_bins"] = columns["n_values"]
    features["n_codes"] = columns["n_values"] + columns["has_missing"]
    has_missing = np.zeros(len(columns), bool)
    starts = np.zeros(len(columns) + 1, np.int64)
    has_missing[columns["index"]] = columns["has_missing"]
    precise = columns["index"][columns["precise"]]
    cuts = Cuts(np.empty(0), starts, np.full(len(columns), np.nan), has_missing, frozenset(precise.tolist()))
    layout = BinLayout(features, np.empty(0, TILE))
    no_levels = np.empty(0, np.uint8)
    return presorted, Binned(schema, table.n_rows, cuts, layout, presorted.values, no_levels, NO_CODES)


def _plan_tiles(columns: NDArray[Any], is_counted: NDArray[np.bool_]) -> NDArray[Any]:
    n_entries = np.where(is_counted, 0, columns["stop"] - columns["start"])
    tile = (np.cumsum(n_entries) - n_entries) // max(_LEAST_TILE_ENTRIES, n_entries.sum() // _MOST_TILES)
    begins_tile = (np.diff(tile, prepend=-1) > 0) | is_counted
    begins_tile[1:] |= is_counted[:-1]
    firsts = np.flatnonzero(begins_tile)
    tiles = np.zeros(len(firsts), TILE)
    tiles["first"] = firsts
    tiles["stop"] = np.append(firsts, len(columns))[1:]
    return tiles


class ExactRowStore(RowStore):
    """As in XGBoost, a tree grows without regard to ``gamma``, and is then pruned."""

    def __init__(
        self,
        binned: Binned,
        settings: TreeSettings,
        team: Team,
        presorted: Presorted,
        direction: str,
        absent_is_zero: bool,
    ) -> None:
        """``direction`` is the parameter ``default_direction``. ``absent_is_zero`` holds only for a sparse table."""
        self._n_rows = binned.n_rows
        is_counted = choose_counted(presorted.columns, binned.n_rows, settings.limits(binned.n_rows)[1])
        tiles = _plan_tiles(presorted.columns, is_counted)
        binned = replace(binned, layout=BinLayout(binned.layout.features, tiles))
        self._n_tiles = len(tiles)
        self._gamma = settings.gamma
        super().__init__(Growth(binned, replace(settings, gamma=0), 1, self._n_tiles, 0), team)
        one_shard = Shards(1, 1, 1)
        self._workspace = Workspace(binned, self.growth, one_shard, team.size, binned.n_rows)
        self._workspace.set_page(page_fields(binned.codes, 0, binned.n_rows, one_shard)[0])
        if is_counted.any():  # only now, or the workspace would keep slots for the cells of all columns
            self.growth.free_slots = np.empty(self.growth.max_leaves, np.int64)
        self._entries = SortedEntries(
            presorted,
            self._workspace,
            counted=CountedColumns(presorted, is_counted, self._workspace),
            has_entries=not is_counted.all(),
            default_direction=DIRECTIONS[direction],
            absent_is_zero=absent_is_zero,
        )

    def set_arrays(self, arrays: GradientArrays) -> None:
        self._workspace.set_arrays(*(array[None] for array in arrays))

    def summarise(self) -> GradientSummary:
        self._team.run(summarise_gradients, self._workspace)
        return total_summary(self._n_rows, self._workspace.summary)

    def quantise_gradients(self) -> list[int]:
        self._team.run(quantise_gradients, self._workspace)
        return list(self._workspace.totals[0].tolist())

    def find_splits(self) -> None:
        self._team.run(search_children, self._entries, self._n_tiles * max(1, self.growth.n_splits))

    def partition(self) -> None:
        growth = self.growth
        n_nodes = self.growth.n_nodes
        sorted_entries = self._entries
        if len(sorted_entries.ranges) < (size := len(growth.nodes)):
            sorted_entries.ranges = lengthened(sorted_entries.ranges, size)
            sorted_entries.thread_of = lengthened(sorted_entries.thread_of, size)
        self._team.run(route_rows, self._entries, growth.n_splits or n_nodes)
        if growth.n_splits:
            return
        self._entries.leaves = np.flatnonzero(growth.nodes["left"][:n_nodes] == LEAF)
        if self._gamma:
            pruned = prune(growth.tree(0), self._gamma, 0, growth.learning_rate)
            growth.nodes[:n_nodes] = pruned.nodes
            growth.values[:n_nodes] = pruned.values
            if growth.numbers_leaves:
                growth.values[:n_nodes, 0] = np.arange(n_nodes)
        self._team.run(add_leaves, self._entries)


class SortedEntries(Struct):
    """The entries, and where each node's are."""

    workspace = Ref(Workspace)
    columns = Array(COLUMN)  # (features,), in the order of the layout's
    position_of = Array(np.int32)  # (cells,): the column that each belongs to
    tile_of = Array(np.int64)  # (features,)
    counted = Ref(CountedColumns)
    has_entries = Int()  # whether any column is not counted
    default_direction = Int()
    absent_is_zero = Int()

    root_entries = Array(np.int64)  # (entries,): never written, so the next tree finds them sorted
    entries = Array(np.int64)  # (entries,): those of all other nodes
    ranges = Array(np.int64, 3)  # (nodes, tiles, 2): where a node's entries start and stop
    held = Array(np.int64, 2)  # (threads, entries): a right child's, until the left child's are counted
    ceilings = Array(np.float32, 2)  # (threads, bins): those of a feature's splits

    goes_right = Array(np.uint8, 2)  # (threads, rows): each thread has its own, so no two write to one cache line
    thread_of = Array(np.int64)  # (nodes,): the thread whose ``goes_right`` has that node's rows
    leaves = Array(np.int64)  # of the tree as it was before pruning

    def __init__(self, presorted: Presorted, workspace: Workspace, **fields: Any) -> None:
        columns = presorted.columns
        tiles = workspace.tiles
        n_nodes = len(workspace.growth.nodes)
        ranges = np.empty((n_nodes, len(tiles), 2), np.int64)
        n_threads = len(workspace.gains)
        ranges[0, :, 0] = columns["start"][tiles["first"]]
        ranges[0, :, 1] = columns["stop"][tiles["stop"] - 1]
        super().__init__(
            workspace=workspace,
            columns=columns,
            position_of=np.repeat(np.arange(len(columns), dtype=np.int32), columns["n_values"] + 1),
            tile_of=np.repeat(np.arange(len(tiles)), tiles["stop"] - tiles["first"]),
            root_entries=presorted.entries,
            entries=np.empty_like(presorted.entries),
            ranges=ranges,
            held=np.empty((n_threads, np.diff(ranges[0]).max(initial=0) + 16), np.int64),
            ceilings=np.empty((n_threads, workspace.gains.shape[1] + OVERRUN), np.float32),
            goes_right=np.empty((n_threads, len(workspace.flags)), np.uint8),
            thread_of=np.empty(n_nodes, np.int64),
            **fields,
        )


@helper
def entries_of(sorted_entries: SortedEntries, node: int, tile: int) -> tuple[Entries, int, int]:
    """A node's entries in a tile, and where they start and stop."""
    start = sorted_entries.ranges[node, tile, 0]
    stop = sorted_entries.ranges[node, tile, 1]
    return (sorted_entries.entries if node else sorted_entries.root_entries)[start:stop], start, stop


@helper
def count_below(ascending: NDArray[Any], limit: float) -> int:
    return bisect_left(ascending, limit, 0, len(ascending))


@helper
def _entries_between(entries: Entries, first_cell: int, stop_cell: int) -> Entries:
    return entries[count_below(entries, first_cell << 32) : count_below(entries, stop_cell << 32)]


@helper
def partition_entries(sorted_entries: SortedEntries, node: int, tile: int, thread: int) -> None:
    """Write the children's ``entries`` and ``ranges`` in a tile, keeping their order.

    Each entry is written to both sides, and one keeps it, so there is no branch to mispredict.
    """
    source, start, stop = entries_of(sorted_entries, node, tile)
    target = sorted_entries.entries[start:stop]
    held = sorted_entries.held[thread]
    sides = sorted_entries.goes_right[sorted_entries.thread_of[node]]
    n_right = 0
    for i in range(len(source)):
        entry = source[i]
        target[unsigned(i - n_right)] = held[unsigned(n_right)] = entry
        n_right += sides[unsigned(entry & LOW_HALF)]
    right = target[len(target) - n_right :]
    for i in range(n_right):
        right[i] = held[i]
    ranges = sorted_entries.ranges[sorted_entries.workspace.growth.nodes[node].left :]
    ranges[0, tile, 0], ranges[0, tile, 1] = start, stop - n_right
    ranges[1, tile, 0], ranges[1, tile, 1] = stop - n_right, stop


_SoFar = tuple[int, int, int, int]
"""The place of the last sum, its cell, and that sum in each plane."""


@helper
def _add_entry(entry: int, so_far: _SoFar, integers: Planes, form: int, sums: Planes, cells: Entries) -> _SoFar:
    cell = entry >> 32
    gradient, hessian = sums_at(integers, entry & LOW_HALF, form == SPILLED)
    last = so_far[0] + (cell != so_far[1])
    sums[0][unsigned(last)] = so_far[2] + gradient
    cells[unsigned(last)] = cell
    if form == PACKED:
        return last, cell, so_far[2] + gradient, 0
    sums[1][unsigned(last)] = so_far[3] + hessian
    return last, cell, so_far[2] + gradient, so_far[3] + hessian


@helper
def _accumulate(
    workspace: Workspace,
    stats: NodeStats,
    column: ColumnRecord,
    entries: Entries,
    form: int,
    sums: Planes,
    cells: Entries,
) -> tuple[int, int]:
    """Make the histogram of the column that ``entries`` begins with.

    ``sums`` gets a zero, and then a cumulative sum for each value in the node. ``cells`` gets the cell of each. The
    commonest value's share is what the entries leave of the node's sums. Returns the number of the column's entries,
    and the place of the last sum.
    """
    integers = (workspace.integers[0], workspace.integers[1])
    common = column.cell + column.common
    at = place = 0
    so_far = 0, NONE, 0, 0
    sums[0][0] = sums[1][0] = 0
    cells[0] = column.cell - 1
    limit = common << 32
    for above_common in range(2):
        while at + _UNROLLED <= len(entries) and entries[unsigned(at + _UNROLLED - 1)] < limit:
            for i in range(_UNROLLED):
                if form != PACKED:  # there may be more rows than fit in the second-level cache
                    prefetch(integers[0], entries[unsigned(min(at + i + _AHEAD, len(entries) - 1))] & LOW_HALF)
                so_far = _add_entry(entries[unsigned(at + i)], so_far, integers, form, sums, cells)
            at += _UNROLLED
        while at < len(entries) and entries[unsigned(at)] < limit:
            so_far = _add_entry(entries[unsigned(at)], so_far, integers, form, sums, cells)
            at += 1
        if not above_common:
            place = so_far[0] + 1
            so_far = place, common, so_far[2], so_far[3]
            sums[0][place], sums[1][place] = so_far[2], so_far[3]
            cells[place] = common
            limit = (column.cell + column.n_values + 1) << 32
    last, _, first, second = so_far
    rest = (
        ((stats.sum_gradient << 32) + stats.sum_hessian if form == PACKED else stats.sum_gradient) - first,
        stats.sum_hessian - second,
    )
    for plane in range(1 if form == PACKED else 2):
        above = sums[plane][place : last + 1]
        amount = rest[plane]
        for i in range(len(above)):
            above[i] += amount
    return at, last


@helper
def _is_occupied(sums: Planes, place: int, packed: bool) -> bool:
    """Whether the hessians of the rows with one value add up to anything. ``sums`` is that of ``_accumulate``."""
    return sums_at(sums, place, packed)[1] != sums_at(sums, place - 1, packed)[1]


@subroutine
def _drawn_places(growth: Growth, stats: NodeStats, feature: int, sums: Planes, has_missing: bool) -> tuple[int, int]:
    """The place in ``sums`` of the split that ``extra_trees`` tries, for each scan. Both are NONE if there is none.

    The bins of the draw are the values that the node's rows occupy, so rows without weight change nothing.
    """
    packed = growth.form == PACKED
    n_values = 0
    for place in range(1, len(sums[0])):
        n_values += _is_occupied(sums, place, packed)
    rank = draw_bin(growth.threshold_key, growth.searches[stats.search], feature, 0, n_values - 1, has_missing)
    if rank == NONE:
        return NONE, NONE
    drawn = 0
    n_passed = 0
    while n_passed <= rank:
        drawn += 1
        n_passed += _is_occupied(sums, drawn, packed)
    return drawn, drawn if n_passed < n_values else 0  # missing values cannot join all the others on the left


@helper
def _search_sums(
    sorted_entries: SortedEntries,
    stats: NodeStats,
    position: int,
    sums: Planes,
    cells: Entries,
    screen: Screen,
    thread: int,
    best: SplitCandidate,
) -> None:
    """Replace ``best`` if a feature has a better split.

    ``sums`` has a zero, and then the cumulative sums of values. ``cells`` has the cell of each, or is empty if no
    value is left out.

    As in XGBoost, a column with missing values is first scanned upward, with those on the right. Any
    column is scanned downward, with them on the left. Of equal splits, the first found is kept.
    """
    workspace = sorted_entries.workspace
    column = sorted_entries.columns[position]
    packed = workspace.growth.form == PACKED
    count = len(sums[0])
    gradient, hessian = sums_at(sums, count - 1, packed)
    missing = (stats.sum_gradient - gradient, stats.sum_hessian - hessian)
    direction = sorted_entries.default_direction
    has_missing = missing[0] != 0 or missing[1] != 0
    scans_upward = direction == RIGHT or (direction == LEARN and column.has_missing and column.n_values > 1)
    starts = 0, 0
    if workspace.growth.extra_trees:
        starts = _drawn_places(workspace.growth, stats, column.index, sums, has_missing)
        count = 1
        if starts[0] == NONE:
            return
    ceilings = sorted_entries.ceilings[thread]
    for scan in range(0 if scans_upward else 1, 1 if scans_upward and (direction == RIGHT or not has_missing) else 2):
        extra = missing if scan else (0, 0)
        start = starts[1] if scan else starts[0]
        sides = cells_between(sums, start, start + count)
        monotone = workspace.growth.directions[column.index]
        gain, at = best_screened_split(workspace, stats, sides, extra, monotone, scan == 1, screen, ceilings, thread)
        if gain > 0:
            raise_to_beat(stats, gain)
            at += start
            gradient, hessian = sums_at(sums, at, packed)
            side = (gradient + extra[0], hessian + extra[1])
            highest = cells[at] - column.cell if len(cells) else at - 1
            take_if_better(workspace, stats, position, gain, highest, side, scan, has_missing, cells[:0], best)


@helper
def _search_tile(sorted_entries: SortedEntries, node: int, tile: int, thread: int) -> None:
    """As ``search.search_tile``, from the entries."""
    workspace = sorted_entries.workspace
    entries = entries_of(sorted_entries, node, tile)[0]
    stats = workspace.growth.stats[node]
    sums = (workspace.ordered[0, thread], workspace.ordered[1, thread])
    cells = workspace.keys[thread]
    best = workspace.growth.candidates[stats.search, tile]
    mask = workspace.growth.masks[stats.mask]
    best.gain = 0.0
    best.position = NONE
    screen = screen_for(workspace.growth, stats)
    while len(entries):
        position = signed(sorted_entries.position_of[entries[0] >> 32])
        column = sorted_entries.columns[position]
        if not mask[column.index]:
            entries = entries[count_below(entries, (column.cell + column.n_values + 1) << 32) :]
            continue
        if workspace.growth.form == PACKED:  # a constant argument gives each form a loop of its own
            n_entries, last = _accumulate(workspace, stats, column, entries, PACKED, sums, cells)
        elif workspace.growth.form == SPILLED:
            n_entries, last = _accumulate(workspace, stats, column, entries, SPILLED, sums, cells)
        else:
            n_entries, last = _accumulate(workspace, stats, column, entries, UNPACKED, sums, cells)
        present = cells_between(sums, 0, last + (cells[last] < column.cell + column.n_values))
        _search_sums(sorted_entries, stats, position, present, cells, screen, thread, best)
        entries = entries[n_entries:]


@task
def search_children(sorted_entries: SortedEntries, item: int, thread: int) -> None:
    """Search one split's children in one tile.

    Items are numbered by (tile, split). Before the first split, the root is searched.
    """
    workspace = sorted_entries.workspace
    tile, number = divmod(item, max(1, workspace.growth.n_splits))
    if sorted_entries.counted.number_of[workspace.tiles[tile].first] == NONE:
        _search_entries(sorted_entries, tile, number, thread)
    elif number < workspace.growth.n_jobs:  # the slots never run out, so no split has two jobs
        _search_counted(sorted_entries, tile, number, thread)


@subroutine
def _search_counted(sorted_entries: SortedEntries, tile: int, job_number: int, thread: int) -> None:
    """Make and search the histograms of a job, for a counted column."""
    workspace = sorted_entries.workspace
    growth = workspace.growth
    job = growth.jobs[job_number]
    position = workspace.tiles[tile].first
    index = sorted_entries.columns[position].index
    if len(growth.tree_mask) == 0 or growth.tree_mask[index]:
        make_histograms(sorted_entries.counted, position, job, thread)
    for node in (job.built, job.derived):
        if node == NONE or growth.stats[node].search == NONE:
            continue
        stats = growth.stats[node]
        best = growth.candidates[stats.search, tile]
        best.gain = 0.0
        best.position = NONE
        if growth.masks[stats.mask, index]:
            sums = histogram_of(sorted_entries.counted, position, node, thread)
            present = cells_between(sums, 0, len(sums[0]) - 1)
            no_cells = workspace.keys[thread, :0]
            _search_sums(sorted_entries, stats, position, present, no_cells, screen_for(growth, stats), thread, best)


@subroutine
def _search_entries(sorted_entries: SortedEntries, tile: int, number: int, thread: int) -> None:
    """Partition one split's entries in a tile, and search its children while those are in cache."""
    growth = sorted_entries.workspace.growth
    first = 0
    stop = 1
    if growth.n_splits:
        partition_entries(sorted_entries, growth.splits[number], tile, thread)
        first = growth.nodes[growth.splits[number]].left
        stop = first + 2
    for node in range(first, stop):
        if growth.stats[node].search != NONE:
            _search_tile(sorted_entries, node, tile, thread)


@helper
def _row_sums(workspace: Workspace, entry: int) -> tuple[int, int]:
    return sums_at((workspace.integers[0], workspace.integers[1]), entry & LOW_HALF, workspace.growth.form != UNPACKED)


@helper
def _neighbours(workspace: Workspace, stats: NodeStats, column: ColumnRecord, entries: Entries) -> tuple[int, int]:
    """The nearest cells on each side of a node's split that have rows in the sample, with weight.

    Where a side has no value, its cell lies outside the column's values.
    """
    highest_left = column.cell + stats.split.bin
    common = column.cell + column.common
    below = above = count_below(entries, (highest_left + 1) << 32)
    while below and _row_sums(workspace, entries[below - 1]) == (0, 0):
        below -= 1
    while above < len(entries) and _row_sums(workspace, entries[above]) == (0, 0):
        above += 1
    low = entries[below - 1] >> 32 if below else column.cell - 1
    high = entries[above] >> 32 if above < len(entries) else column.cell + column.n_values
    if low < common < high:
        rest_gradient = stats.sum_gradient
        rest_hessian = stats.sum_hessian
        for entry in entries:
            gradient, hessian = _row_sums(workspace, entry)
            rest_gradient = rest_gradient - gradient
            rest_hessian = rest_hessian - hessian
        if rest_gradient or rest_hessian:
            return (common, high) if common <= highest_left else (low, common)
    return low, high


@helper
def _rounded(value: float, column: ColumnRecord) -> float:
    return value if column.precise else np.float64(np.float32(value))


@helper
def _threshold(values: NDArray[np.float64], column: ColumnRecord, low: int, high: int) -> float:
    """Midway between the values of two cells. If only one cell has a value, the threshold lies well beyond it."""
    has_low = low >= column.cell
    has_high = high < column.cell + column.n_values
    lower = values[low] if has_low else np.nan
    upper = values[high] if has_high else np.inf
    if has_low and has_high:
        threshold = _rounded(lower / 2 + upper / 2, column)
    else:
        clearance = _rounded(abs(lower if has_low else upper) + _CLEARANCE, column)
        threshold = _rounded(lower + clearance if has_low else upper - clearance, column)
    return float(threshold if threshold > lower or not has_low else upper)


@helper
def _set_threshold(sorted_entries: SortedEntries, node: int, low: int, high: int, thread: int) -> SplitRule:
    """Write a split's threshold, between two cells, and its direction for missing values.

    Returns which cells go right, counted from the column's first.
    """
    growth = sorted_entries.workspace.growth
    split = growth.stats[node].split
    record = growth.nodes[node]
    column = sorted_entries.columns[split.position]
    threshold = record.threshold = _threshold(growth.thresholds, column, low, high)
    if sorted_entries.default_direction != LEARN:
        record.missing_left = sorted_entries.default_direction == LEFT
    elif split.missing_left == NONE and sorted_entries.absent_is_zero and not column.has_missing:
        record.missing_left = threshold > 0
    first = count_below(growth.thresholds[column.cell :][: column.n_values], threshold)
    return first, column.n_values - first + (not record.missing_left), sorted_entries.workspace.sets[thread]


@helper
def _partition_node(workspace: Workspace, node: int, codes: NDArray[Any], rule: SplitRule, thread: int) -> None:
    """Write the rows and the spans of a node's children. ``codes`` has one for each row of the table."""
    growth = workspace.growth
    start = growth.spans[0, node, 0]
    stop = growth.spans[0, node, 1]
    target = workspace.rows[1 - (growth.stats[node].depth & 1), start:stop]
    gathered = workspace.gathered_codes[thread]
    middle = stop - partition_many_rows(codes, rule, False, rows_of(workspace, node), target, gathered, False)
    spans = growth.spans[0, growth.nodes[node].left :]
    spans[0, 0], spans[0, 1] = start, middle
    spans[1, 0], spans[1, 1] = middle, stop


@helper
def _mark_rows(sides: NDArray[np.uint8], rows: RowNumbers, side: int) -> None:
    for i in range(len(rows)):
        sides[rows[i]] = side


@subroutine
def _route_by_codes(sorted_entries: SortedEntries, node: int, thread: int) -> None:
    workspace = sorted_entries.workspace
    counted = sorted_entries.counted
    position = workspace.growth.stats[node].split.position
    cell = sorted_entries.columns[position].cell
    low, high = neighbouring_codes(counted, node)
    rule = _set_threshold(sorted_entries, node, cell + low, cell + high, thread)
    _partition_node(workspace, node, counted.codes[counted.number_of[position]], rule, thread)
    if sorted_entries.has_entries and workspace.growth.n_splits:
        for side in range(2):
            child = workspace.growth.nodes[node].left + side
            _mark_rows(sorted_entries.goes_right[thread], rows_of(workspace, child), side)


@subroutine
def _route_by_entries(sorted_entries: SortedEntries, node: int, thread: int) -> None:
    """All rows are first given the side of the commonest value. Then the entries of the other side correct that."""
    workspace = sorted_entries.workspace
    stats = workspace.growth.stats[node]
    column = sorted_entries.columns[stats.split.position]
    entries = entries_of(sorted_entries, node, sorted_entries.tile_of[stats.split.position])[0]
    entries = _entries_between(entries, column.cell, column.cell + column.n_values + 1)
    low, high = _neighbours(workspace, stats, column, entries)
    rule = _set_threshold(sorted_entries, node, low, high, thread)
    sides = sorted_entries.goes_right[thread]
    common_side = goes_right(column.common, rule, False)
    _mark_rows(sides, rows_of(workspace, node), common_side)
    edges = 0, rule[0], rule[0] + rule[1], column.n_values + 1  # of the cells that go left, right and left
    for run in range(3):
        if run & 1 != common_side:
            for entry in _entries_between(entries, column.cell + edges[run], column.cell + edges[run + 1]):
                sides[unsigned(entry & LOW_HALF)] = run & 1
    _partition_node(workspace, node, sides, (1, 1, rule[2]), thread)


@task
def route_rows(sorted_entries: SortedEntries, item: int, thread: int) -> None:
    """Write a split's threshold and its direction for missing values, and partition its rows.

    An item is a place in ``growth.splits``. Once the tree is finished, it is a node, whose split is done now if it was
    not before.
    """
    workspace = sorted_entries.workspace
    growth = workspace.growth
    node = growth.splits[item] if growth.n_splits else item
    left = growth.nodes[node].left
    if left == LEAF or growth.stats[left].has_span:
        return
    sorted_entries.thread_of[node] = thread
    if sorted_entries.counted.number_of[growth.stats[node].split.position] == NONE:
        _route_by_entries(sorted_entries, node, thread)
    else:
        _route_by_codes(sorted_entries, node, thread)


@task
def add_leaves(sorted_entries: SortedEntries, item: int, thread: int) -> None:
    """Add to each grown leaf's rows its value, or that of the ancestor that pruning left in its place."""
    workspace = sorted_entries.workspace
    growth = workspace.growth
    for leaf in sorted_entries.leaves:
        node = leaf
        while node and growth.nodes[growth.stats[node].parent].left == LEAF:
            node = growth.stats[node].parent
        add_to_margins(workspace, leaf, growth.spans, growth.values[node, 0])
