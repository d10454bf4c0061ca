"""Finds the target statistics of a block of rows, in hash tables.

A key stands for itself by a 64-bit hash of its values. Two keys with one hash are too unlikely to allow for.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import TargetStatistic
from hornbeam.data.hashing import HASH_MIXER
from hornbeam.runtime.jit.decorators import helper, kernel
from hornbeam.runtime.jit.intrinsics import reinterpret, signed, unsigned
from hornbeam.runtime.jit.struct import Array, Struct

_Hashes = NDArray[np.uint64]

_EMPTY = np.uint64(0)  # no hash is this, since all are made odd
_NAN_BITS = np.uint32(0x7FC00000)
_SLOTS_PER_KEY = 3  # at the least, so that most searches end at their first slot

_LOOKUP = np.dtype(
    [
        ("place", "i8"),  # among the derived features
        ("first_column", "i8"),  # its columns are ``columns[first_column:stop_column]``
        ("stop_column", "i8"),
        ("first_slot", "i8"),
        ("n_slots", "i8"),  # a power of two
    ]
)


class Lookups(Struct):
    """A hash table for each target statistic, end to end. An empty slot has the value 0, as an unseen key does."""

    tables = Array(_LOOKUP)
    columns = Array(np.int64)
    slot_hashes = Array(np.uint64)
    slot_values = Array(np.float32)

    def __init__(self, statistics: Mapping[int, TargetStatistic]) -> None:
        """``statistics`` are listed by their place among the derived features."""
        sizes = [_n_slots(len(each.keys)) for each in statistics.values()]
        super().__init__(
            tables=np.empty(len(statistics), _LOOKUP),
            columns=np.array([j for each in statistics.values() for j in each.columns], np.int64),
            slot_hashes=np.zeros(sum(sizes), np.uint64),
            slot_values=np.zeros(sum(sizes), np.float32),
        )
        first_column = 0
        first_slot = 0
        for number, (place, statistic) in enumerate(statistics.items()):
            stop_column = first_column + len(statistic.columns)
            slots = slice(first_slot, first_slot + sizes[number])
            self.tables[number] = place, first_column, stop_column, first_slot, sizes[number]
            values = np.ascontiguousarray(statistic.values)
            _insert(hashes_of(statistic.keys.T), values, self.slot_hashes[slots], self.slot_values[slots])
            first_column = stop_column
            first_slot = slots.stop


def _n_slots(n_keys: int) -> int:
    return 1 << (_SLOTS_PER_KEY * n_keys).bit_length()


def hash_table(hashes: _Hashes, values: NDArray[np.float32]) -> tuple[_Hashes, NDArray[np.float32]]:
    """The hash and the value in each slot of one table, for ``find_slot``. ``hashes`` are odd."""
    slot_hashes = np.zeros(_n_slots(len(hashes)), np.uint64)
    slot_values = np.zeros(len(slot_hashes), np.float32)
    _insert(hashes, values, slot_hashes, slot_values)
    return slot_hashes, slot_values


def hashes_of(columns: NDArray[np.float32]) -> _Hashes:
    """A hash of each row of a (columns, rows) array. Equal rows have equal hashes."""
    hashes = np.zeros(columns.shape[1], np.uint64)
    _hash_columns(np.ascontiguousarray(columns), hashes)
    return hashes


@kernel
def _hash_columns(columns: NDArray[np.float32], hashes: _Hashes) -> None:
    for column in range(len(columns)):
        _mix_in(columns[column], hashes)


@helper
def _mix_in(values: NDArray[np.float32], hashes: _Hashes) -> None:
    """Add one more column's values to ``hashes``. All kinds of NaN count as one value, and so do 0 and -0."""
    for row in range(len(hashes)):
        value = values[row] + np.float32(0)
        bits = reinterpret(value, np.uint32) if value == value else _NAN_BITS
        mixed = (hashes[row] ^ (np.uint64(bits) << np.uint64(1))) * HASH_MIXER
        mixed = (mixed ^ (mixed >> np.uint64(32))) * HASH_MIXER
        hashes[row] = mixed | np.uint64(1)


@helper
def find_slot(key_hash: np.uint64, slot_hashes: _Hashes) -> int:
    """The slot that has this hash, or else the empty one where it belongs."""
    mask = len(slot_hashes) - 1
    slot: int = signed(key_hash >> np.uint64(32)) & mask
    while (slot_hashes[unsigned(slot)] != key_hash) & (slot_hashes[unsigned(slot)] != _EMPTY):
        slot = (slot + 1) & mask
    return slot


@kernel
def _insert(
    hashes: _Hashes, values: NDArray[np.float32], slot_hashes: _Hashes, slot_values: NDArray[np.float32]
) -> None:
    """Fill the two arrays of an empty table."""
    for entry in range(len(hashes)):
        slot = find_slot(hashes[entry], slot_hashes)
        slot_hashes[slot] = hashes[entry]
        slot_values[slot] = values[entry]


@helper
def look_up(lookups: Lookups, block: NDArray[np.float32], hashes: _Hashes, derived: NDArray[np.float32]) -> None:
    """Write each target statistic to its line of ``derived``, from the columns in ``block``.

    Both are (lines, rows). ``hashes`` is scratch space, as long as the number of rows to do.
    """
    for table in lookups.tables:
        hashes.fill(0)
        for column in lookups.columns[table.first_column : table.stop_column]:
            _mix_in(block[column], hashes)
        slot_hashes = lookups.slot_hashes[table.first_slot : table.first_slot + table.n_slots]
        slot_values = lookups.slot_values[table.first_slot :]
        out = derived[table.place]
        for row in range(len(hashes)):
            out[row] = slot_values[unsigned(find_slot(hashes[row], slot_hashes))]
