"""One thread's block of rows, and the test of a split on one of them.

A *method* is a task ``(block, output, n_rows)`` that adds one output's SHAP values to the block's sums.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.shap.layout import NUMERIC, POINT, SPLIT, TERM, ShapLayout
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import intrinsic, unsigned
from hornbeam.runtime.jit.lazy_imports import struct_types
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.simd.alignment import aligned_zeros

LAYOUT_ARRAYS = ("terms", "term_starts", "splits", "means", "points", "words")


class LayoutFields(Struct):
    """What all threads read, on the CPU or a GPU."""

    terms = Array(TERM)
    term_starts = Array(np.int64)
    splits = Array(SPLIT)
    means = Array(np.float32, 2)
    points = Array(POINT)
    words = Array(np.uint32)
    pairs = Array(np.int32, 2)  # empty unless interactions are wanted
    pair_places = Array(np.int32, 2)


class Block(LayoutFields):
    """The layout's arrays, and a thread's own. The last axis of each of those is the rows."""

    end = Int()  # of the rows that were last read
    values = Array(np.float32, 2)  # by line: the features
    sums = Array(np.float32, 2)  # by line: the contributions
    pair_sums = Array(np.float32, 2)  # by pair: the interactions, both halves together

    def __init__(self, layout: ShapLayout, width: int, interactions: bool) -> None:
        super().__init__(**{name: getattr(layout, name) for name in LAYOUT_ARRAYS})
        self.values, self.sums = aligned_zeros(2, len(layout.features), width)
        if interactions:
            self.pairs, self.pair_places = layout.pairs
            self.pair_sums = aligned_zeros(len(self.pairs), width)


@helper
def goes_left(split: Any, words: NDArray[np.uint32], value: np.float32) -> bool:
    if split.set_words == NUMERIC:  # no branch on the value, which the processor could not foresee
        return bool((value < split.threshold) | (np.isnan(value) & (split.missing_left != 0)))
    if np.isnan(value):
        return bool(split.missing_left)
    level = int(value)
    if not 0 <= level >> 5 < split.set_words:
        return True
    return not words[unsigned(split.set_start + (level >> 5))] >> (level & 31) & 1


@intrinsic
def block_at(_: Any, address: Any) -> Any:
    """The block whose ``address`` this is."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return struct_types.type_of(Block)(address), emit
