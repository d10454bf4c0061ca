"""The vector operations of ``masks.py``. A mask has one bit for each of the 512 rows of a block.

It is 16 words of 32 bits, and row ``16 * j + i`` is bit ``j`` of word ``i``. So no bit ever
crosses lanes, and plain vector IR is quick on any instruction set. Masks lie end to end in an
array of words, and a *slot* is the position of a mask's first word.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from hornbeam.runtime.jit.intrinsics import intrinsic
from hornbeam.runtime.jit.lazy_imports import cgutils, types
from hornbeam.runtime.simd.lanes import I32, I64, Lanes

MASK_WORDS = 16
MASK_ROWS = 32 * MASK_WORDS
CODE_BITS = 16


def _define(write: Callable[..., None], *kinds: Any) -> Any:
    """An intrinsic's definition. ``write`` gets the builder, arrays as pointers, and integers in 64 bits."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def plain(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            return context.cast(builder, value, kind, types.int64) if isinstance(kind, types.Integer) else value

        write(builder, *map(plain, kinds, arguments))

    return types.void(*kinds), emit


def _load(builder: Any, pointer: Any, index: Any) -> Lanes:
    return Lanes.load(builder, builder.gep(pointer, [index]), MASK_WORDS)


def _filled(builder: Any, word: int) -> Lanes:
    return Lanes(builder, ir.Constant(ir.VectorType(I32, MASK_WORDS), [word] * MASK_WORDS))


def _xor_over(builder: Any, masks: Any, first: Any, stop: Any, step: Any, slot_of: Callable[[Any], Any]) -> Lanes:
    total = cgutils.alloca_once_value(builder, _filled(builder, 0).value)
    with cgutils.for_range_slice(builder, first, stop, step) as (index, _):
        builder.store((_load(builder, masks, slot_of(index)) ^ Lanes(builder, builder.load(total))).value, total)
    return Lanes(builder, builder.load(total))


@intrinsic
def compare_column(_: Any, masks: Any, slot: Any, column: Any, threshold: Any, n_rows: Any) -> Any:
    """Set a mask to the rows where ``value >= threshold``. It reads 128 rows at a time, until it has ``n_rows``."""

    def write(builder: Any, masks: Any, slot: Any, column: Any, threshold: Any, n_rows: Any) -> None:
        mask = cgutils.alloca_once_value(builder, _filled(builder, 0).value)
        with cgutils.for_range_slice(builder, I64(0), n_rows, I64(8 * MASK_WORDS)) as (row, _):
            byte = _filled(builder, 0)  # a byte at a time, so that few constants take up registers
            for bit in range(8):
                passed = _load(builder, builder.gep(column, [row]), I64(bit * MASK_WORDS)) >= threshold
                byte |= passed.select(_filled(builder, 1 << bit), 0)
            first = builder.trunc(builder.udiv(row, I64(MASK_WORDS)), I32)
            builder.store((byte << first | Lanes(builder, builder.load(mask))).value, mask)
        Lanes(builder, builder.load(mask)).store(builder.gep(masks, [slot]))

    return _define(write, masks, slot, column, threshold, n_rows)


@intrinsic
def choose_bits(_: Any, masks: Any, slot: Any, left: Any, right: Any, if_unequal: Any, if_equal: Any) -> Any:
    """``masks[slot] = where(masks[left] != masks[right], masks[if_unequal], masks[if_equal])``, bit by bit."""

    def write(builder: Any, masks: Any, slot: Any, *others: Any) -> None:
        left, right, if_unequal, if_equal = (_load(builder, masks, other) for other in others)
        (if_equal ^ (left ^ right) & (if_unequal ^ if_equal)).store(builder.gep(masks, [slot]))

    return _define(write, masks, slot, left, right, if_unequal, if_equal)


@intrinsic
def xor_listed(_: Any, masks: Any, slot: Any, slots: Any, first: Any, stop: Any) -> Any:
    """Set a mask to the exclusive or of those at ``slots[first:stop]``."""

    def write(builder: Any, masks: Any, slot: Any, slots: Any, first: Any, stop: Any) -> None:
        def slot_of(index: Any) -> Any:
            return builder.zext(builder.load(builder.gep(slots, [index])), I64)

        _xor_over(builder, masks, first, stop, I64(1), slot_of).store(builder.gep(masks, [slot]))

    return _define(write, masks, slot, slots, first, stop)


@intrinsic
def find_codes(_: Any, masks: Any, n_leaves: Any, codes: Any) -> Any:
    """Write the Gray code of each row's leaf, given that mask ``k`` has the rows at leaf ``k`` or later.

    From one leaf to the next, the code changes only in the lowest bit that is set in ``k``. That
    gives a mask for each bit of the code, and transposing those gives a uint16 for each row.
    """

    def write(builder: Any, masks: Any, n_leaves: Any, codes: Any) -> None:
        stop = builder.mul(n_leaves, I64(MASK_WORDS))
        bit_masks = [
            _xor_over(builder, masks, I64(MASK_WORDS << bit), stop, I64(2 * MASK_WORDS << bit), lambda slot: slot)
            for bit in range(CODE_BITS)
        ]
        for distance, low_bits in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
            for i in range(CODE_BITS):
                if not i & distance:
                    moved = (bit_masks[i] >> distance ^ bit_masks[i + distance]) & low_bits
                    bit_masks[i], bit_masks[i + distance] = (
                        bit_masks[i] ^ moved << distance,
                        bit_masks[i + distance] ^ moved,
                    )
        for i, bit_mask in enumerate(bit_masks):
            bit_mask.store(builder.gep(codes, [I64(2 * MASK_WORDS * i)]))

    return _define(write, masks, n_leaves, codes)


@intrinsic
def add_leaf_values(_: Any, sums: Any, row: Any, values: Any, codes: Any, first: Any) -> Any:
    """Add ``values[codes[first + 2 * i]]`` to ``sums[row + i]``, for 16 rows. Gathers are often slower than this."""

    def write(builder: Any, sums: Any, row: Any, values: Any, codes: Any, first: Any) -> None:
        for start in range(0, MASK_WORDS, 4):
            found = ir.Constant(ir.VectorType(ir.FloatType(), 4), None)
            for i in range(4):
                code = builder.load(builder.gep(codes, [builder.add(first, I64(2 * (start + i)))]))
                found = builder.insert_element(
                    found, builder.load(builder.gep(values, [builder.zext(code, I64)])), I32(i)
                )
            target = builder.gep(sums, [builder.add(row, I64(start))])
            (Lanes.load(builder, target, 4) + Lanes(builder, found)).store(target)

    return _define(write, sums, row, values, codes, first)
