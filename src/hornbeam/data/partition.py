"""Partitions a node's rows by a split, for training and for updating the margins of an evaluation set.

Row numbers go from ``source`` to ``target``, which is as long. The left child's fill it from the front and the right
child's from the back, so their counts need not be known first. With AVX-512, 16 rows are moved at once,
and with AVX2, 8.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hornbeam.runtime.jit import machine
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import I8, call_llvm, intrinsic, signed, unsigned
from hornbeam.runtime.jit.lazy_imports import cgutils, types
from hornbeam.runtime.simd.lanes import I32, I64, Lanes

GATHER_ROWS = 256  # rows whose codes are gathered into a buffer before they are compared in vectors
_Rows = NDArray[np.uint32]

SplitRule = tuple[int, int, NDArray[np.uint32]]
"""Which bin codes go right: ``(first, length, bitset)``.

For a numeric split, those in the range of ``length`` codes from ``first``. For a categorical split, where ``is_set``
is passed along, those whose bits are set; ``length`` is then the number of codes.
"""


@helper
def categorical_rule(
    levels: NDArray[np.uint32], n_levels: int, missing_right: bool, words: NDArray[np.uint32]
) -> SplitRule:
    """The rule that sends right the levels in the bitset ``levels``. Code ``n_levels`` stands for missing.

    Writes the rule's bitset to ``words``, of shape (at least n_levels // 32 + 1,).
    """
    last = n_levels >> 5
    bit = n_levels & 31
    for word in range(last + 1):
        words[word] = levels[word] if word < len(levels) else 0
    words[last] = words[last] & ((1 << bit) - 1) | signed(missing_right) << bit
    return 0, n_levels + 1, words


@helper
def goes_right(code: int, rule: SplitRule, is_set: bool) -> int:
    first, length, words = rule
    if is_set:
        return signed((words[unsigned(code >> 5)] >> (code & 31)) & 1)  # type: ignore[no-any-return]
    return signed(unsigned(code - first) < unsigned(length))  # type: ignore[no-any-return]


@helper
def partition_rows(column: NDArray[Any], rule: SplitRule, is_set: bool, source: _Rows, target: _Rows) -> int:
    """Write ``source``'s rows to ``target`` and return how many go right. ``column`` has a code for every row.

    Each row is written at both ends of the free space, and only one end moves on, so no branch can be mispredicted.
    """
    n_right = 0
    last = len(target) - 1
    for i in range(len(source)):
        row = source[unsigned(i)]
        target[unsigned(i - n_right)] = target[unsigned(last - n_right)] = row
        n_right += goes_right(signed(column[row]), rule, is_set)
    return n_right


def _count_lanes() -> int:
    """How many row numbers a vector holds, or 1 for a processor on which vectors are not known to be faster."""
    target = machine.target()
    if target.has_avx512:
        return 16
    return 8 if target.triple.startswith("x86_64") else 1


@intrinsic
def _n_lanes(_: Any) -> Any:
    """``_count_lanes`` as a constant."""
    return types.int64(), lambda context, builder, signature, arguments: I64(_count_lanes())


def _in_range(builder: Any, keys: Lanes, first: Any, length: Any, words: Any) -> Lanes:
    return Lanes(builder, builder.icmp_unsigned("<", (keys - first).value, keys.like(length)))


def _in_set(builder: Any, keys: Lanes, first: Any, length: Any, words: Any) -> Lanes:
    """Look each code up in a bitset that fits one vector."""
    own_words = Lanes.load(builder, words, keys.count).permute(keys >> 5)
    return (own_words << (~keys & 31)) < 0  # the code's bit becomes the sign


def _order_by_compressing(builder: Any, rows: Lanes, goes_right: Lanes) -> Lanes:
    """The left rows, and then the right rows in reverse, by AVX-512. Straight to memory would be slow on Zen 4."""

    def compressed(mask: Lanes, rest: Any) -> Lanes:
        name = "llvm.x86.avx512.mask.compress.v16i32"
        return Lanes(builder, call_llvm(builder, name, rows.value.type, [rows.value, rest, mask.value]))

    rights = compressed(goes_right, rows.like(0))
    return compressed(~goes_right, rights.shuffle(rights, range(rows.count)[::-1]).value)


def _order_by_table(builder: Any, rows: Lanes, goes_right: Lanes) -> Lanes:
    """The same order, from a table that lists the lanes for each pattern of left and right."""
    lanes = range(rows.count)
    orders = bytearray()
    for pattern in range(1 << rows.count):
        orders += bytes(lane for lane in lanes if not pattern >> lane & 1)
        orders += bytes(lane for lane in reversed(lanes) if pattern >> lane & 1)
    name = builder.module.get_unique_name("lane_orders")
    table = cgutils.global_constant(builder.module, name, ir.Constant(ir.ArrayType(I8, len(orders)), orders))
    entry = builder.gep(table, [I64(0), builder.mul(goes_right.bits(), I64(rows.count))])
    return rows.permute(Lanes.load(builder, entry, rows.count).widened(I32))


def _make_vector_partition(choose: Callable[..., Lanes]) -> Any:
    """An intrinsic like ``partition_rows`` for one vector of rows from ``rows[at]``, with codes from ``codes[at]``.

    It writes one vector, with the left rows first and the right rows last, to both ends of the free space
    ``target[front:back]``, whose length is a multiple of the vector's. It returns how many rows go right.
    """

    def define(_: Any, rows: Any, codes: Any, at: Any, rule: Any, target: Any, front: Any, back: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def pointer(position: int, index: Any) -> Any:
                array = context.make_array(signature.args[position])(context, builder, arguments[position])
                return builder.gep(array.data, [index])

            n_lanes = _count_lanes()
            numbers = Lanes.load(builder, pointer(0, arguments[2]), n_lanes)
            keys = Lanes.load(builder, pointer(1, arguments[2]), n_lanes).widened(I32)
            first, length = (builder.trunc(builder.extract_value(arguments[3], i), I32) for i in range(2))
            words = context.make_array(rule[2])(context, builder, builder.extract_value(arguments[3], 2)).data
            chosen = choose(builder, keys, first, length, words)
            ordered = (_order_by_compressing if n_lanes == 16 else _order_by_table)(builder, numbers, chosen)
            ordered.store(pointer(4, arguments[5]))
            ordered.store(builder.gep(pointer(4, arguments[6]), [I32(-n_lanes)]))
            return builder.ctpop(chosen.bits())

        return types.int64(rows, codes, types.int64, rule, target, types.int64, types.int64), emit

    return intrinsic(define)


_partition_by_range = _make_vector_partition(_in_range)
_partition_by_set = _make_vector_partition(_in_set)


@helper
def _gather(column: NDArray[Any], rows: _Rows, in_order: bool, codes: NDArray[Any]) -> None:
    """Write ``column[rows]`` to the start of ``codes``."""
    if in_order:
        own = column[rows[0] :]
        for i in range(len(rows)):
            codes[unsigned(i)] = own[unsigned(i)]
    else:
        for i in range(len(rows)):
            codes[unsigned(i)] = column[rows[unsigned(i)]]


@helper
def partition_many_rows(
    column: NDArray[Any], rule: SplitRule, is_set: bool, source: _Rows, target: _Rows, codes: Any, in_order: bool
) -> int:
    """As ``partition_rows``, but in vectors. The order of a child's rows may differ.

    ``codes`` is scratch space of shape (GATHER_ROWS,). ``in_order`` promises that the rows' numbers are consecutive.
    """
    n_lanes = _n_lanes()
    if n_lanes == 1:
        return partition_rows(column, rule, is_set, source, target)
    n_leftover = len(source) % n_lanes
    is_large_set = is_set and rule[1] > 32 * n_lanes
    n_right = partition_rows(column, rule, is_set, source[:n_leftover], target)
    for start in range(n_leftover, len(source), GATHER_ROWS):
        rows = source[start : start + GATHER_ROWS]
        if is_large_set:
            for i in range(len(rows)):
                codes[unsigned(i)] = goes_right(signed(column[rows[unsigned(i)]]), rule, True)
        else:
            _gather(column, rows, in_order, codes)
        for i in range(0, len(rows), n_lanes):
            front = start + i - n_right
            back = len(source) - n_right
            if is_set and not is_large_set:
                n_right += _partition_by_set(rows, codes, i, rule, target, front, back)
            else:
                n_right += _partition_by_range(rows, codes, i, (1, 1, rule[2]) if is_set else rule, target, front, back)
    return n_right
