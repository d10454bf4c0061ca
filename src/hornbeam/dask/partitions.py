"""Dask's arrays and frames, partition by partition."""

import math
from typing import Any

import dask.array as da
import dask.dataframe as dd
from dask.delayed import delayed
from distributed import Client, get_client

from hornbeam.distributed.local_data import Part, count_rows
from hornbeam.errors import unsupported

_ADVICE = "take both from one frame, or give them the same partitions"


def client_or_default(client: Client | None) -> Any:
    if client is not None and not isinstance(client, Client):
        raise ValueError(f"the first argument must be a distributed.Client or None, not {type(client).__name__}")
    found = client or get_client()
    if found.asynchronous:
        raise unsupported("asynchronous clients; use Client(asynchronous=False)")
    return found


def lazy_parts(data: Any, **fields: Any) -> list[Any]:
    """For each partition of the data, a delayed ``Part`` with the fields that are not None."""
    columns = {"data": _partitions("data", data, data)}
    columns |= {name: _partitions(name, values, data) for name, values in fields.items() if values is not None}
    for name, partitions in columns.items():
        if len(partitions) != len(columns["data"]):
            raise ValueError(f"{name} has {len(partitions)} partitions, but data has {len(columns['data'])}; {_ADVICE}")
    rows = zip(*columns.values(), strict=True)
    return [delayed(_part)(number, **dict(zip(columns, row, strict=True))) for number, row in enumerate(rows)]


def _partitions(name: str, values: Any, data: Any) -> list[Any]:
    """Graphs are not optimised one by one: each would get its own copy of a shuffle, with another order of rows."""
    if isinstance(values, dd.DataFrame | dd.Series):
        return list(values.to_delayed(optimize_graph=False))  # type: ignore[no-untyped-call]
    if not isinstance(values, da.Array):
        raise ValueError(
            f"{name} must be a Dask array or frame, not {type(values).__name__}; "
            "see dask.array.from_array and dask.dataframe.from_pandas"
        )
    chunks: dict[int, Any] = {axis: -1 for axis in range(1, values.ndim) if values.numblocks[axis] > 1}
    if isinstance(data, da.Array) and not math.isnan(data.shape[0] + values.shape[0]):
        if len(values) != len(data):
            raise ValueError(f"{name} has {len(values)} entries, but the data has {len(data)} rows")
        chunks[0] = data.chunks[0]
    return list((values.rechunk(chunks) if chunks else values).to_delayed(optimize_graph=False).ravel())


def _part(number: int, /, **part: Any) -> Part:
    data = part["data"]
    n_rows = count_rows(part)
    for name, values in part.items():
        if values.shape[0] != n_rows:
            raise ValueError(f"partition {number} has {n_rows} rows of data, but {len(values)} of {name}; {_ADVICE}")
        if hasattr(data, "iloc") and hasattr(values, "iloc") and not data.index.equals(values.index):
            raise ValueError(
                f"in partition {number}, data and {name} have different indexes, so their rows may not match; "
                "take both from one frame, or reset both indexes to match them by position"
            )
    return part
