"""``tree_method="exact"``: every gap between two values of a node's rows is tried as a split.

The table is sorted once into *entries* (``data/binning/presort.py``). An entry is an int64, with a cell in its high
half and a row number in its low half. Each distinct value of each feature has a cell. The rows with a feature's
commonest value have no entries.

The features are divided into tiles of about equally many entries. A node has one range of entries in each tile, which a
stable partition divides between its children. So a node costs time only for its own entries, however deep the tree or
sparse the table.

A feature's entries in a node are added up into a histogram with a bin for each value, which ``scoring.py`` then scores.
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
from hornbeam.data.partition import partition_rows
from hornbeam.data.table import Table
from hornbeam.learner.cpu.partition import add_to_margins
from hornbeam.learner.cpu.quantise import quantise_gradients, summarise_gradients
from hornbeam.learner.cpu.scoring import best_screened_split, cells_between, sums_at
from hornbeam.learner.cpu.screen import OVERRUN, Screen, raise_ceilings, screen_for, write_ceilings
from hornbeam.learner.cpu.search import raise_to_beat, take_if_better
from hornbeam.learner.cpu.workspace import Planes, Shards, Workspace, page_fields
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED, SPILLED, UNPACKED, GradientSummary, total_summary
from hornbeam.learner.growth.sampling import draw_bin
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import NONE, Growth, NodeStats, SplitCandidate, lengthened
from hornbeam.learner.growth.steps import GradientArrays, RowStore
from hornbeam.model.pruning import prune
from hornbeam.model.tree import LEAF
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import prefetch, unsigned
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct
from hornbeam.runtime.jit.subroutines import subroutine
from hornbeam.runtime.parallel.team import Team

Entries = NDArray[np.int64]
ColumnRecord: TypeAlias = Any
"""One element of an array of ``data.binning.presort.COLUMN``."""

LEARN, LEFT, RIGHT = range(3)
DIRECTIONS = {"learn": LEARN, "left": LEFT, "right": RIGHT}

_AHEAD = 64  # entries between the prefetch of a row's integer and its use
_CLEARANCE = 1e-6  # XGBoost's, in a threshold that parts all values from the missing ones
_MOST_TILES = 32
_LEAST_TILE_ENTRIES = 4096


def sort_table(table: Table, team: Team) -> tuple[Presorted, Binned]:
    """A table's entries, and the table as the policy sees it: a bin for each value, with no cuts and no codes."""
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
    tile = columns["start"] // max(_LEAST_TILE_ENTRIES, len(presorted.entries) // _MOST_TILES)
    firsts = np.flatnonzero(np.diff(tile, prepend=-1))
    tiles = np.zeros(len(firsts), TILE)
    tiles["first"], tiles["stop"] = firsts, np.append(firsts, len(columns))[1:]
    has_missing = np.zeros(len(columns), bool)
    starts = np.zeros(len(columns) + 1, np.int64)
    has_missing[columns["index"]] = columns["has_missing"]
    precise = columns["index"][columns["precise"]]
    cuts = Cuts(np.empty(0), starts, np.full(len(columns), np.nan), has_missing, frozenset(precise.tolist()))
    layout = BinLayout(features, tiles)
    no_levels = np.empty(0, np.uint8)
    return presorted, Binned(schema, table.n_rows, cuts, layout, presorted.values, no_levels, NO_CODES)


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
        self._n_tiles = len(binned.layout.tiles)
        self._gamma = settings.gamma
        super().__init__(Growth(binned, replace(settings, gamma=0), 1, self._n_tiles, 0), team)
        one_shard = Shards(1, 1, 1)
        self._workspace = Workspace(binned, self.growth, one_shard, team.size, binned.n_rows)
        self._workspace.set_page(page_fields(binned.codes, 0, binned.n_rows, one_shard)[0])
        self._entries = SortedEntries(
            presorted, self._workspace, default_direction=DIRECTIONS[direction], absent_is_zero=absent_is_zero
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
def count_below(entries: Entries, cell: int) -> int:
    """How many entries are of lower cells."""
    low = 0
    high = len(entries)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if entries[middle] >> 32 < cell else (low, middle)
    return low


@helper
def partition_entries(sorted_entries: SortedEntries, node: int, tile: int, thread: int) -> None:
    """Write the children's ``entries`` and ``ranges`` in a tile, keeping their order.

    Each entry is written to both sides, and one keeps it, so there is no branch to mispredict.
    """
    source, start, stop = entries_of(sorted_entries, node, tile)
    target = sorted_entries.entries[start:stop]
    held = sorted_entries.held[thread]
    goes_right = sorted_entries.goes_right[sorted_entries.thread_of[node]]
    n_right = 0
    for i in range(len(source)):
        entry = source[i]
        target[unsigned(i - n_right)] = held[unsigned(n_right)] = entry
        n_right += goes_right[unsigned(entry & LOW_HALF)]
    right = target[len(target) - n_right :]
    for i in range(n_right):
        right[i] = held[i]
    ranges = sorted_entries.ranges[sorted_entries.workspace.growth.nodes[node].left :]
    ranges[0, tile, 0], ranges[0, tile, 1] = start, stop - n_right
    ranges[1, tile, 0], ranges[1, tile, 1] = stop - n_right, stop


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
    at = last = place = 0
    first = second = 0  # the sums so far, in each plane
    sums[0][0] = sums[1][0] = 0
    cells[0] = column.cell - 1
    previous = NONE
    limit = common
    for above_common in range(2):
        while at < len(entries) and entries[unsigned(at)] >> 32 < limit:
            cell = entries[unsigned(at)] >> 32
            if form != PACKED:  # there may be more rows than fit in the second-level cache
                prefetch(integers[0], entries[unsigned(min(at + _AHEAD, len(entries) - 1))] & LOW_HALF)
            gradient, hessian = sums_at(integers, entries[unsigned(at)] & LOW_HALF, form == SPILLED)
            last = last + (cell != previous)
            previous = cell
            at = at + 1
            first = first + gradient
            sums[0][unsigned(last)] = first
            cells[unsigned(last)] = cell
            if form != PACKED:
                second += hessian
                sums[1][unsigned(last)] = second
        if not above_common:
            place = last = last + 1
            sums[0][last], sums[1][last] = first, second
            cells[last] = common
            limit = column.cell + column.n_values + 1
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
    last: int,
    screen: Screen,
    thread: int,
    best: SplitCandidate,
) -> None:
    """Replace ``best`` if a feature has a better split.

    As in XGBoost, a column with missing values is first scanned upward, with those on the right. Any
    column is scanned downward, with them on the left. Of equal splits, the first found is kept.
    """
    workspace = sorted_entries.workspace
    column = sorted_entries.columns[position]
    cells = workspace.keys[thread]
    packed = workspace.growth.form == PACKED
    count = last + (cells[last] < column.cell + column.n_values)
    sums = workspace.ordered[0, thread, :count], workspace.ordered[1, thread, :count]
    gradient, hessian = sums_at(sums, count - 1, packed)
    missing = (stats.sum_gradient - gradient, stats.sum_hessian - hessian)
    direction = sorted_entries.default_direction
    has_missing = missing[0] != 0 or missing[1] != 0
    upward = direction == RIGHT or (direction == LEARN and column.has_missing and column.n_values > 1)
    starts = 0, 0
    if workspace.growth.extra_trees:
        starts = _drawn_places(workspace.growth, stats, column.index, sums, has_missing)
        count = 1
        if starts[0] == NONE:
            return
    ceilings = sorted_entries.ceilings[thread]
    for scan in range(0 if upward else 1, 1 if upward and (direction == RIGHT or not has_missing) else 2):
        extra = missing if scan else (0, 0)
        start = starts[1] if scan else starts[0]
        sides = cells_between(sums, start, start + count)
        if scan and has_missing:
            ceilings[:count].fill(0)
            top = raise_ceilings(workspace.growth, sides, missing, screen, ceilings)
        else:
            top = write_ceilings(workspace.growth, sides, screen, ceilings)
        monotone = workspace.growth.directions[column.index]
        screened = screen, ceilings, top
        gain, at = best_screened_split(workspace, stats, sides, extra, monotone, scan == 1, screened, thread)
        if gain > 0:
            raise_to_beat(stats, gain)
            at += start
            gradient, hessian = sums_at(sums, at, packed)
            side = (gradient + extra[0], hessian + extra[1])
            highest = cells[at] - column.cell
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
        position = sorted_entries.position_of[entries[0] >> 32]
        column = sorted_entries.columns[position]
        if not mask[column.index]:
            entries = entries[count_below(entries, column.cell + column.n_values + 1) :]
            continue
        if workspace.growth.form == PACKED:  # a constant argument gives each form a loop of its own
            n_entries, last = _accumulate(workspace, stats, column, entries, PACKED, sums, cells)
        elif workspace.growth.form == SPILLED:
            n_entries, last = _accumulate(workspace, stats, column, entries, SPILLED, sums, cells)
        else:
            n_entries, last = _accumulate(workspace, stats, column, entries, UNPACKED, sums, cells)
        _search_sums(sorted_entries, stats, position, last, screen, thread, best)
        entries = entries[n_entries:]


@task
def search_children(sorted_entries: SortedEntries, item: int, thread: int) -> None:
    """Partition one split's entries in one tile, and search its children while those are in cache.

    Items are numbered by (tile, split). Before the first split, the root is searched.
    """
    growth = sorted_entries.workspace.growth
    tile, number = divmod(item, max(1, growth.n_splits))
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
    below = above = count_below(entries, highest_left + 1)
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
def _goes_right(value: float, threshold: float, missing_right: bool) -> bool:
    return (value >= threshold) | (missing_right & (value != value))


@task
def route_rows(sorted_entries: SortedEntries, item: int, thread: int) -> None:
    """Write a split's threshold and its direction for missing values, and partition its rows.

    An item is a place in ``growth.splits``. Once the tree is finished, it is a node, whose split is done now if it was
    not before.
    """
    workspace = sorted_entries.workspace
    growth = workspace.growth
    node = growth.splits[item] if growth.n_splits else item
    stats = growth.stats[node]
    record = growth.nodes[node]
    values = growth.thresholds
    if record.left == LEAF or growth.stats[record.left].has_span:
        return
    column = sorted_entries.columns[stats.split.position]
    entries = entries_of(sorted_entries, node, sorted_entries.tile_of[stats.split.position])[0]
    entries = entries[count_below(entries, column.cell) : count_below(entries, column.cell + column.n_values + 1)]
    low, high = _neighbours(workspace, stats, column, entries)
    threshold = record.threshold = _threshold(values, column, low, high)
    if sorted_entries.default_direction != LEARN:
        record.missing_left = sorted_entries.default_direction == LEFT
    elif stats.split.missing_left == NONE and sorted_entries.absent_is_zero and not column.has_missing:
        record.missing_left = threshold > 0
    start = growth.spans[0, node, 0]
    stop = growth.spans[0, node, 1]
    missing_right = not record.missing_left
    source = workspace.rows[stats.depth & 1, start:stop]
    target = workspace.rows[1 - (stats.depth & 1), start:stop]
    goes_right = sorted_entries.goes_right[thread]
    common_goes_right = _goes_right(values[column.cell + column.common], threshold, missing_right)
    for i in range(len(source)):
        goes_right[source[i]] = common_goes_right
    for i in range(len(entries)):
        value = values[unsigned(entries[i] >> 32)]
        goes_right[unsigned(entries[i] & LOW_HALF)] = _goes_right(value, threshold, missing_right)
    spans = growth.spans[0, record.left :]
    sorted_entries.thread_of[node] = thread
    middle = stop - partition_rows(goes_right, (1, 1, workspace.sets[thread]), False, source, target)
    spans[0, 0], spans[0, 1] = start, middle
    spans[1, 0], spans[1, 1] = middle, stop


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
