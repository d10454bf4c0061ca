"""The ids that put rows into ranking queries, read so that different ids stay different."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.gpu_arrays import to_host
from hornbeam.data.inputs.columns import from_array
from hornbeam.data.inputs.frames import open_frame
from hornbeam.data.inputs.tables import as_array, to_numbers


class QueryIds(NamedTuple):
    """Both arrays have an entry for each row, which is NaN where the id is missing."""

    ids: NDArray[Any]
    """The ids themselves, which mean the same in every batch and on every worker."""

    keys: NDArray[Any]
    """Numbers that sort and tie as the ids do, such as the position of a text among all texts."""


def read_query_ids(data: Any) -> QueryIds:
    """Copy a column of numbers, times or text."""
    data = to_host(data)
    frame = open_frame(data)
    if frame is not None and frame.shape[1] == 1:
        column = frame.column(0)
    elif frame is None and np.ndim(data) == 1:
        column = from_array(as_array(data))
    else:
        column = from_array(to_numbers(data))
    values = column.values[:, 0] if column.values.shape[1:] == (1,) else np.atleast_1d(column.values)
    if column.categories is not None:
        labels = column.categories.labels
        if (values < 0).any():
            return QueryIds(np.append(labels, np.nan)[values], np.where(values < 0, np.nan, values))
        return QueryIds(labels[values], values.copy())
    may_be_rounded = column.kind is not None or _beyond_whole_numbers(values).any()
    if not may_be_rounded or values.ndim > 1 or np.isnan(values).any():
        values = values.copy()
        return QueryIds(values, values)
    ids = _exact_ids(data)
    return QueryIds(ids, np.unique(ids, return_inverse=True)[1])


def _beyond_whole_numbers(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which values are floats so large that their type cannot hold the next whole number."""
    if values.dtype.kind != "f":
        return np.zeros(values.shape, np.bool_)
    return np.asarray(abs(values) >= 2 ** (np.finfo(values.dtype).nmant + 1))


def _exact_ids(data: Any) -> NDArray[Any]:
    """Long integers, decimals or times in their own type. Floats that long have lost their last digits already."""
    ids = np.asarray(data, object if isinstance(data, list | tuple) else None).flatten()
    floats = np.array([each if isinstance(each, float) else 0.0 for each in ids]) if ids.dtype == object else ids
    if (rounded := _beyond_whole_numbers(floats)).any():
        row = rounded.argmax()
        raise ValueError(
            f"qid is {floats[row]:.0f} in row {row}, which is too long for {floats.dtype} to tell from nearby ids; "
            "give the ids as 64-bit integers or as text, and never pass them through a float type"
        )
    return ids


def join_query_ids(batches: list[NDArray[Any]]) -> NDArray[Any]:
    """The ids of all batches. NumPy alone would join signed and unsigned integers as floats."""
    has_one_kind = len({ids.dtype.kind for ids in batches}) == 1
    return np.concatenate(batches, dtype=None if has_one_kind else object)


def check_not_reused(batches: list[NDArray[Any]], queries: NDArray[np.intp]) -> None:
    """Refuse an id that recurs in a later batch, unless its query simply goes on from the end of the previous one.

    Such an id may be a scattered query, or a new one in a file that counts from 0 again, and nothing shows which.
    ``queries`` has the number of each row's query.
    """
    advice = (
        "If each batch numbers its own queries, give their sizes as group, or make the ids differ between batches. "
        "If equal ids do mean one query, leave qid out of the batches, and call set_info(qid=...) on the matrix"
    )
    is_seen = np.zeros(queries.max() + 1, np.bool_)
    if len(is_seen) == 1 and len(batches) > 1:
        raise ValueError(f"all {len(batches)} batches have only the qid {batches[0][0]}. {advice}")
    start = 0
    for number, ids in enumerate(batches):
        own = queries[start : start + len(ids)]
        is_reused = is_seen[own]
        if start and own[0] == queries[start - 1]:
            is_reused &= own != own[0]
        if is_reused.any():
            raise ValueError(
                f"the qid {ids[is_reused.argmax()]} of batch {number} also occurs in an earlier batch. {advice}"
            )
        is_seen[own] = True
        start += len(ids)
