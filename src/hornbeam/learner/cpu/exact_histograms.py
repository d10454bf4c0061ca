"""Under ``tree_method="exact"``, a column of few distinct values is *counted*: it has histograms in place of entries.

Its histograms have a bin for each value, so every split is still tried. A node's is built from its rows or found by
subtraction, which is several times faster than partitioning sorted entries. But each node pays for every value, so
whether a column is counted depends on how many leaves a tree may have. The trees are the same either way.

A row's *code* is its cell, counted from the column's first. A histogram holds a zero, the cumulative sum up to each
value, and the sum of the missing values, which is not read.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.presort import Presorted
from hornbeam.learner.cpu.jobs import add_cells
from hornbeam.learner.cpu.scoring import cells_between, sums_at
from hornbeam.learner.cpu.workspace import Cells, Planes, RowNumbers, Workspace
from hornbeam.learner.growth.fixed_point import LOW_HALF, PACKED, SPILLED, UNPACKED
from hornbeam.learner.growth.state import NONE, HistogramJob
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import signed, unsigned
from hornbeam.runtime.jit.struct import Array, Ref, Struct

_MOST_VALUES = 1 << 14  # a larger histogram leaves the cache
_CELLS_PER_ENTRY = 4  # in all the histograms of a tree; this also bounds their memory
_NODE_CELLS = 64  # a histogram's fixed cost, as a number of cells
_ROWS_PER_ENTRY = 4  # with more, nearly all rows have the commonest value, and the few entries are cheaper
_PADDING = 18  # the zero, the missing values, and cells that a vector may read past the end


def choose_counted(columns: NDArray[Any], n_rows: int, max_leaves: int) -> NDArray[np.bool_]:
    """Which of a ``Presorted``'s columns are cheaper to count."""
    n_entries = columns["stop"] - columns["start"]
    has_few_cells = (columns["n_values"] + _NODE_CELLS) * max_leaves <= _CELLS_PER_ENTRY * n_entries
    return np.asarray(has_few_cells & (columns["n_values"] <= _MOST_VALUES) & (_ROWS_PER_ENTRY * n_entries >= n_rows))


class CountedColumns(Struct):
    """The codes and the histograms of the counted columns."""

    workspace = Ref(Workspace)
    number_of = Array(np.int64)  # (features,): a column's number among the counted ones, or NONE
    codes = Array(np.uint16, 2)  # (counted columns, rows)
    first_cells = Array(np.int64)  # (counted columns,): where each begins in a slot
    histograms = Array(np.int64, 3)  # (planes, slots, cells)

    def __init__(self, presorted: Presorted, is_counted: NDArray[np.bool_], workspace: Workspace) -> None:
        columns = presorted.columns[is_counted]
        codes = np.empty((len(columns), len(workspace.flags)), np.uint16)
        for column, own in zip(columns, codes, strict=True):
            entries = presorted.entries[column["start"] : column["stop"]]
            own.fill(column["common"])
            own[entries & LOW_HALF] = (entries >> 32) - column["cell"]
        sizes = columns["n_values"] + _PADDING
        super().__init__(
            workspace=workspace,
            number_of=np.where(is_counted, np.cumsum(is_counted) - 1, NONE),
            codes=codes,
            first_cells=np.cumsum(sizes) - sizes,
            histograms=np.empty((2, len(workspace.growth.free_slots), sizes.sum()), np.int64),
        )


@helper
def rows_of(workspace: Workspace, node: int) -> RowNumbers:
    growth = workspace.growth
    return workspace.rows[growth.stats[node].depth & 1, growth.spans[0, node, 0] : growth.spans[0, node, 1]]


@helper
def histogram_of(counted: CountedColumns, position: int, node: int, thread: int) -> Planes:
    """A node's histogram of a column: in its slot, or if it has none, in the thread's scratch space."""
    workspace = counted.workspace
    slot = workspace.growth.stats[node].slot
    size = workspace.features[position].n_bins + 2
    if slot == NONE:
        return workspace.ordered[0, thread, :size], workspace.ordered[1, thread, :size]
    start = counted.first_cells[counted.number_of[position]]
    return cells_between((counted.histograms[0, slot], counted.histograms[1, slot]), start, start + size)


@helper
def _add_rows(rows: RowNumbers, codes: NDArray[np.uint16], integers: Planes, form: int, bins: Planes) -> None:
    for i in range(len(rows)):
        row = rows[i]
        code = codes[row]
        if form == PACKED:
            bins[0][code] += integers[0][row]
        else:
            gradient, hessian = sums_at(integers, row, form == SPILLED)
            bins[0][code] += gradient
            bins[1][code] += hessian


@helper
def _make_cumulative(cells: Cells) -> None:
    total = 0
    for i in range(len(cells)):
        total += cells[i]
        cells[i] = total


@helper
def make_histograms(counted: CountedColumns, position: int, job: HistogramJob, thread: int) -> None:
    """Build one node's histogram of a column, and subtract it for the sibling's, whose slot holds the parent's."""
    workspace = counted.workspace
    form = workspace.growth.form
    built = histogram_of(counted, position, job.built, thread)
    for plane in range(1 if form == PACKED else 2):
        built[plane].fill(0)
    rows = rows_of(workspace, job.built)
    codes = counted.codes[counted.number_of[position]]
    integers = workspace.integers[0], workspace.integers[1]
    bins = built[0][1:], built[1][1:]
    if form == PACKED:  # a constant argument gives each form a loop of its own
        _add_rows(rows, codes, integers, PACKED, bins)
    elif form == SPILLED:
        _add_rows(rows, codes, integers, SPILLED, bins)
    else:
        _add_rows(rows, codes, integers, UNPACKED, bins)
    for plane in range(1 if form == PACKED else 2):
        _make_cumulative(built[plane])
    if job.derived != NONE:
        add_cells(workspace, histogram_of(counted, position, job.derived, thread), built, True)


@helper
def neighbouring_codes(counted: CountedColumns, node: int) -> tuple[int, int]:
    """The nearest codes on each side of a node's split that have rows in the sample, with weight.

    Where a side has no value, its code is -1 or the number of values.
    """
    workspace = counted.workspace
    split = workspace.growth.stats[node].split
    codes = counted.codes[counted.number_of[split.position]]
    integers = workspace.integers[0], workspace.integers[1]
    low = -1
    high = signed(workspace.features[split.position].n_bins)
    for row in rows_of(workspace, node):
        code = signed(codes[row])
        is_nearer = unsigned(code - low - 1) < unsigned(high - low - 1)
        if is_nearer and sums_at(integers, row, workspace.growth.form != UNPACKED) != (0, 0):
            low, high = (code, high) if code <= split.bin else (low, code)
            if low + 1 == high:
                break
    return low, high
