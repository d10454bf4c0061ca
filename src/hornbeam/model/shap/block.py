"""One thread's block of rows, and the test of a split on one of them.

Each algorithm, exact or approximate, is a *method*: a task ``(block, output, n_rows)`` that adds one
output's SHAP values to the block's sums.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.model.shap.trees import NUMERIC, POINT, SPLIT, TERM, ShapTrees
from hornbeam.model.tree import is_in_set
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import intrinsic
from hornbeam.runtime.jit.lazy_imports import struct_types
from hornbeam.runtime.jit.struct import Array, Int, Struct
from hornbeam.runtime.simd.alignment import aligned_zeros

TREE_ARRAYS = ("terms", "term_starts", "splits", "means", "points", "bitsets")


class ShapTreeFields(Struct):
    """The arrays of ``ShapTrees``, which all threads read, on the CPU or a GPU."""

    terms = Array(TERM)
    term_starts = Array(np.int64)
    splits = Array(SPLIT)
    means = Array(np.float32, 2)
    points = Array(POINT)
    bitsets = Array(np.uint32)
    pairs = Array(np.int32, 2)  # empty unless interactions are wanted
    pair_indices = Array(np.int32, 2)


class ShapBlock(ShapTreeFields):
    """The trees' arrays, and a thread's own for ``width`` rows."""

    end = Int()  # the row after those in ``values``
    values = Array(np.float32, 2)  # (columns, width): the values of the features that the trees use
    sums = Array(np.float32, 2)  # (columns, width): their contributions
    pair_sums = Array(np.float32, 2)  # (pairs, width): the interactions, before they are halved

    def __init__(self, shap_trees: ShapTrees, width: int, interactions: bool) -> None:
        super().__init__(**{name: getattr(shap_trees, name) for name in TREE_ARRAYS})
        self.values, self.sums = aligned_zeros(2, len(shap_trees.features), width)
        if interactions:
            self.pairs, self.pair_indices = shap_trees.pairs
            self.pair_sums = aligned_zeros(len(self.pairs), width)


@helper
def goes_left(split: Any, bitsets: NDArray[np.uint32], value: np.float32) -> bool:
    if split.set_words == NUMERIC:  # without a branch on the value, which would often be mispredicted
        return bool((value < split.threshold) | (np.isnan(value) & (split.missing_left != 0)))
    if np.isnan(value):
        return bool(split.missing_left)
    level = int(value)
    if not 0 <= level >> 5 < split.set_words:
        return True
    return not is_in_set(bitsets, split.set_start, level)


@intrinsic
def shap_block_at(_: Any, address: Any) -> Any:
    """The block whose ``address`` this is."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return struct_types.type_of(ShapBlock)(address), emit
