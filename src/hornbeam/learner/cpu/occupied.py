"""Finds the range of bins that a node's rows occupy in a numeric feature, from its cumulative cells.

A bin is occupied if its sum of hessians is not zero. Hessians may be negative, so the cumulative sums need not rise,
and a binary search would not do. The cells are instead compared a vector at a time, inward from each end. One vector
is usually enough, so the branches are well predicted.
"""

from typing import Any

from hornbeam.learner.cpu.workspace import Planes
from hornbeam.learner.growth.fixed_point import LOW_HALF
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import element_pointer, highest_bit, intrinsic, lowest_bit, unsigned
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.simd.lanes import Lanes

_WIDTH = 8  # cells compared at once; a histogram has padding for those past its end


@intrinsic
def _differing(_: Any, cells: Any, start: Any, mask: Any, value: Any) -> Any:
    """A bit for each of ``_WIDTH`` cells from ``start``, set if the cell differs from ``value`` within ``mask``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = Lanes.load(builder, element_pointer(context, builder, signature, arguments), _WIDTH)
        return ((lanes ^ arguments[3]) & arguments[2]).is_nonzero().bits()

    return types.int64(cells, types.int64, types.int64, types.int64), emit


@helper
def occupied_bins(cells: Planes, packed: bool) -> tuple[int, int]:
    """The lowest and the highest occupied bin. If there is none, the first is the greater."""
    sums = cells[0] if packed else cells[1]
    hessian_bits = LOW_HALF if packed else -1
    n_bins = len(sums)
    # The cells below the lowest occupied bin are zero.
    start = 0
    found = _differing(sums, 0, hessian_bits, 0)
    while not found and start + _WIDTH < n_bins:
        start += _WIDTH
        found = _differing(sums, start, hessian_bits, 0)
    lowest = start + lowest_bit(found)  # beyond the last bin, if none is occupied
    # The cells from the highest occupied bin on equal the last.
    total = sums[unsigned(n_bins - 1)]
    start = max(n_bins - 1 - _WIDTH, 0)
    found = _differing(sums, start, hessian_bits, total) & ((1 << min(n_bins, _WIDTH)) - 1)
    while not found and start:
        start = max(start - _WIDTH, 0)
        found = _differing(sums, start, hessian_bits, total)
    return lowest, start + highest_bit(found) + 1
