"""The kernels for features that keep only their stored entries: adding rows to a histogram, and applying a split."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.partition import SplitRule, goes_right
from hornbeam.learner.cpu.workspace import LOOK_AHEAD, Cells, FeatureRecord, RowNumbers, Workspace
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import prefetch_far, signed, unsigned
from hornbeam.runtime.jit.subroutines import subroutine


@subroutine
def add_sparse_rows(
    starts: Cells, cells: NDArray[np.int32], rows: RowNumbers, count: int, integers: Cells, raw: Cells
) -> int:
    """Add rows to ``raw``, at the cells of their stored entries. Returns the sum of the rows' integers.

    Row ``i`` has the entries ``cells[starts[i] : starts[i + 1]]``.
    """
    total = 0
    for i in range(count):
        ahead = rows[unsigned(i + LOOK_AHEAD)]
        row = rows[unsigned(i)]
        prefetch_far(starts, ahead)
        prefetch_far(integers, ahead)
        prefetch_far(cells, starts[rows[unsigned(min(i + LOOK_AHEAD // 2, count - 1))]])
        value = integers[row]
        total += value
        for entry in range(starts[row], starts[unsigned(row + 1)]):
            raw[unsigned(cells[unsigned(entry)])] += value
    return total


@helper
def _first_entry_from(rows: RowNumbers, low: int, high: int, row: int) -> int:
    """The first place from ``low`` up to ``high`` whose row number is at least ``row``, by bisection."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < row else (low, middle)
    return low


@helper
def _entries_in_shard(workspace: Workspace, feature: FeatureRecord, shard: int) -> tuple[int, int]:
    """The range of ``workspace.column_rows`` that holds a feature's entries in a shard."""
    rows = workspace.column_rows
    low = workspace.column_starts[feature.column]
    high = workspace.column_starts[feature.column + 1]
    low = _first_entry_from(rows, low, high, workspace.shard_starts[shard])
    return low, _first_entry_from(rows, low, high, workspace.shard_starts[shard + 1])


@helper
def set_flags(workspace: Workspace, feature: FeatureRecord, rule: SplitRule, shard: int) -> SplitRule:
    """Mark in ``workspace.flags`` the shard's rows that go the other way from the rows without an entry.

    Returns the numeric rule that splits the flags as ``rule`` splits the feature.
    """
    rows = workspace.column_rows
    cells = workspace.column_cells
    flags = workspace.flags
    low, high = _entries_in_shard(workspace, feature, shard)
    absent_goes_right = goes_right(signed(feature.absent_code), rule, feature.categorical)
    for entry in range(low, high):
        flags[rows[entry]] = (
            goes_right(signed(cells[entry] - feature.raw), rule, feature.categorical) != absent_goes_right
        )
    return 1 - absent_goes_right, 1, rule[2]


@helper
def clear_flags(workspace: Workspace, feature: FeatureRecord, shard: int) -> None:
    """Undo ``set_flags``."""
    rows = workspace.column_rows
    flags = workspace.flags
    low, high = _entries_in_shard(workspace, feature, shard)
    for entry in range(low, high):
        flags[rows[entry]] = 0
