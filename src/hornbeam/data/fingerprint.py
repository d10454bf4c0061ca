"""A fast checksum, which shows that borrowed values or an iterator's batches have changed. It is not cryptographic."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.hashing import HASH_MIXER
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.parallel.team import team

_PIECE_BYTES = 1 << 23  # for one thread at a time; strided values are gathered first


@kernel
def _sum_words(words: NDArray[np.uint64]) -> np.uint64:
    """A sum of words, each mixed with its place so that a shuffle shows. The loop vectorises."""
    total = np.uint64(0)
    key = np.uint64(0)
    for i in range(len(words)):
        key += HASH_MIXER
        mixed = words[i] ^ key
        total += (mixed & np.uint64(0xFFFFFFFF)) * (mixed >> np.uint64(32)) + words[i]
    return total


def _digest(piece: NDArray[Any]) -> tuple[np.uint64, bytes]:
    memory = piece.ravel("K").view(np.uint8).data.toreadonly()  # read-only, so that one signature serves
    whole = len(memory) // 8 * 8
    return _sum_words(np.frombuffer(memory[:whole], np.uint64)), bytes(memory[whole:])


def _pieces(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    if abs(array.strides[0]) < abs(array.strides[-1]):
        array = array.T
    step = max(1, _PIECE_BYTES * len(array) // max(array.nbytes, 1))
    for start in range(0, len(array), step):
        yield array[start : start + step]


def fingerprint(table: Table, nthread: int | None = 1) -> int:
    """A number that changes when a value in the host's memory does."""
    arrays = list(table.columns.values())
    if table.dense is not None and not table.is_on_gpu:
        arrays.append(table.dense)
    if table.sparse is not None:
        arrays += [table.sparse.data, table.sparse.indices, table.sparse.indptr]
    with team(nthread if sum(array.nbytes for array in arrays) > 4 * _PIECE_BYTES else 1) as threads:
        return hash(tuple(threads.map(_digest, [piece for array in arrays for piece in _pieces(array)])))
