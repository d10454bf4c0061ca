"""Partitions a node's rows by a split, for training and for updating the margins of an evaluation set.

Row numbers go from ``source`` to ``target``, which is as long. The left child's fill it from the front and the right
child's from the back, so their counts need not be known first. With AVX-512, 16 rows are moved at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.intrinsics import call_llvm, has_wide_vectors, intrinsic, signed, unsigned
from hornbeam.runtime.jit.lazy_imports import types
from hornbeam.runtime.simd.lanes import I32, Lanes

GATHER_ROWS = 256  # rows whose codes are gathered into a buffer before they are compared in vectors
_WIDTH = 16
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


def _in_range(builder: Any, keys: Lanes, first: Any, length: Any, words: Any) -> Lanes:
    return Lanes(builder, builder.icmp_unsigned("<", (keys - first).value, keys.like(length)))


def _in_set(builder: Any, keys: Lanes, first: Any, length: Any, words: Any) -> Lanes:
    """Look each code up in a bitset of at most 512 bits. This needs AVX-512, which the caller checks for."""
    operands = [Lanes.load(builder, words, _WIDTH).value, (keys >> 5).value]
    own = Lanes(builder, call_llvm(builder, "llvm.x86.avx512.permvar.si.512", keys.value.type, operands))
    return ((own >> (keys & 31)) & 1) >= 1


def _make_vector_partition(choose: Callable[..., Lanes]) -> Any:
    """An intrinsic like ``partition_rows`` for ``rows[at : at + 16]``, whose codes are ``codes[at : at + 16]``.

    It writes one vector, with the left rows first and the right rows last, to both ends of the free space
    ``target[front:back]``, whose length is a multiple of 16. It returns how many rows go right.
    """

    def define(_: Any, rows: Any, codes: Any, at: Any, rule: Any, target: Any, front: Any, back: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def pointer(position: int, index: Any) -> Any:
                array = context.make_array(signature.args[position])(context, builder, arguments[position])
                return builder.gep(array.data, [index])

            def compressed(mask: Lanes, rest: Any) -> Lanes:  # straight to memory would be very slow on Zen 4
                name = "llvm.experimental.vector.compress.v16i32"
                operands = [numbers.value, mask.value, rest]
                return Lanes(builder, call_llvm(builder, name, numbers.value.type, operands))

            numbers, keys = (Lanes.load(builder, pointer(position, arguments[2]), _WIDTH) for position in (0, 1))
            keys = Lanes(builder, builder.zext(keys.value, numbers.value.type))
            first, length = (builder.trunc(builder.extract_value(arguments[3], i), I32) for i in range(2))
            words = context.make_array(rule[2])(context, builder, builder.extract_value(arguments[3], 2)).data
            chosen = choose(builder, keys, first, length, words)
            rights = compressed(chosen, numbers.like(0))
            both = compressed(~chosen, rights.shuffle(rights, range(_WIDTH)[::-1]).value)
            both.store(pointer(4, arguments[5]))
            both.store(builder.gep(pointer(4, arguments[6]), [I32(-_WIDTH)]))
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
    """As ``partition_rows``, but faster where there is AVX-512. The order of a child's rows may then differ.

    ``codes`` is scratch space of shape (GATHER_ROWS,). ``in_order`` promises that the rows' numbers are consecutive.
    """
    if not has_wide_vectors():
        return partition_rows(column, rule, is_set, source, target)
    n_leftover = len(source) % _WIDTH
    is_large_set = is_set and rule[1] > 32 * _WIDTH
    n_right = partition_rows(column, rule, is_set, source[:n_leftover], target)
    for start in range(n_leftover, len(source), GATHER_ROWS):
        rows = source[start : start + GATHER_ROWS]
        if is_large_set:
            for i in range(len(rows)):
                codes[unsigned(i)] = goes_right(signed(column[rows[unsigned(i)]]), rule, True)
        else:
            _gather(column, rows, in_order, codes)
        for i in range(0, len(rows), _WIDTH):
            front = start + i - n_right
            back = len(source) - n_right
            if is_set and not is_large_set:
                n_right += _partition_by_set(rows, codes, i, rule, target, front, back)
            else:
                n_right += _partition_by_range(rows, codes, i, (1, 1, rule[2]) if is_set else rule, target, front, back)
    return n_right
