"""Which worker trains on which partitions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import getitem
from typing import Any

import numpy as np
from distributed import wait
from pandas.util import hash_array

from hornbeam.dask.matrix import DaskDMatrix
from hornbeam.distributed.local_data import Part


def place(client: Any, matrix: DaskDMatrix, threads: Mapping[str, int]) -> dict[str, list[Any]]:
    """Futures of parts, by the address of their worker. ``threads`` has each worker's count."""
    if not matrix.num_row():
        raise ValueError("the data is empty: no partition has a row")
    parts = [part for part, size in zip(matrix.parts, matrix.sizes, strict=True) if size]
    if matrix.has_queries and len(threads) > 1:
        split = client.map(_split_by_query, parts, n_workers=len(threads))
        return {
            address: client.map(getitem, split, [number] * len(split), workers=address, allow_other_workers=True)
            for number, address in enumerate(sorted(threads))
        }
    wait(parts)  # those of a lost worker are computed again
    holders = client.who_has(parts)
    placed = defaultdict(list)
    owners = balance([size for size in matrix.sizes if size], [holders[part.key] for part in parts], threads)
    for part, owner in zip(parts, owners, strict=True):
        placed[owner].append(part)
    return placed


def balance(sizes: Sequence[int], holders: Sequence[Sequence[str]], threads: Mapping[str, int]) -> list[str]:
    """An owner for each part. A part stays where it is, unless that worker already has its fair number of rows."""
    rows_per_thread = sum(sizes) / sum(threads.values())
    room = {address: count * rows_per_thread for address, count in sorted(threads.items())}
    owners: dict[int, str] = {}
    for may_move in (False, True):
        for number, size in enumerate(sizes):
            local = [address for address in holders[number] if room.get(address, 0) >= size / 2]
            if number not in owners and (local or may_move):
                owners[number] = max(local or room, key=room.__getitem__)
                room[owners[number]] -= size
    return [owners[number] for number in range(len(sizes))]


def _split_by_query(part: Part, n_workers: int) -> list[Part]:
    ids = np.asarray(part["qid"]).ravel()
    # Equal ids must hash alike although partitions differ in dtype. Adding 0.0 turns -0.0 into 0.0.
    alike = ids.astype(np.float64) + 0.0 if ids.dtype.kind in "biuf" else ids.astype(object)
    owners = hash_array(alike) % np.uint64(n_workers)
    chosen = [np.flatnonzero(owners == number) for number in range(n_workers)]
    by_position = {name: values.iloc if hasattr(values, "iloc") else values for name, values in part.items()}
    return [{name: values[rows] for name, values in by_position.items()} for rows in chosen]
