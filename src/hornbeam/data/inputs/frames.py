"""The columns of pandas, polars and Arrow frames, without a copy wherever the type allows.

These three are read through their own calls, which alone reach category codes. Narwhals brings
every other frame to Arrow. No library is imported unless the user's data comes from it.
"""

import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.inputs.columns import (
    DeclaredLevels,
    InputColumn,
    declared_levels,
    from_array,
    from_distinct,
    from_sorted_text,
    from_text,
    position_type,
    recode,
)
from hornbeam.data.schema import Categories


class Frame(NamedTuple):
    """Columns are converted on demand, so that those a model does not use cost nothing."""

    names: tuple[str, ...] | None
    shape: tuple[int, int]
    column: Callable[[int], InputColumn]
    matrix: NDArray[Any] | None = None
    """All the columns, if they already lie in one array of numbers."""


def _is_instance(data: Any, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple(getattr(library, name) for name in classes))


def open_frame(data: Any) -> Frame | None:
    """A frame or a series of any known library, or None for other data."""
    if _is_instance(data, "pandas", "DataFrame", "Series"):
        return _open_pandas(data if data.ndim == 2 else data.to_frame())
    if _is_instance(data, "polars", "DataFrame", "Series", "LazyFrame"):
        frame = data.to_frame() if _is_instance(data, "polars", "Series") else data
        frame = frame.collect() if _is_instance(data, "polars", "LazyFrame") else frame
        return Frame(tuple(frame.columns), frame.shape, lambda j: from_polars(frame.to_series(j)))
    if _is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return Frame(tuple(data.schema.names), data.shape, lambda j: _from_arrow(data.column(j)))
    if _is_instance(data, "pyarrow", "Array", "ChunkedArray"):
        return Frame(None, (len(data), 1), lambda _: _from_arrow(data))
    if isinstance(data, np.ndarray | list | tuple):
        return None
    import narwhals

    wrapped = narwhals.from_native(data, pass_through=True)
    if isinstance(wrapped, narwhals.LazyFrame):
        wrapped = wrapped.collect()
    return open_frame(wrapped.to_arrow()) if isinstance(wrapped, narwhals.DataFrame) else None


def check_same_order(data: Any, **fields: Any) -> None:
    """Rows are paired by position. Refuse a pandas field whose index shows the frame's rows in another order.

    An index of 0, 1, ... shows nothing, since ``reset_index`` and a new Series give one to rows in any order.
    """
    if not _is_instance(data, "pandas", "DataFrame", "Series"):
        return
    for name, field in fields.items():
        if _is_instance(field, "pandas", "DataFrame", "Series") and _is_reordered(data.index, field.index):
            raise ValueError(
                f"the index of {name} lists the data's rows in another order, but rows are paired by position; "
                f"use {name}.loc[data.index], or {name}.to_numpy() if the positions are right"
            )


def _is_reordered(index: Any, other: Any) -> bool:
    import pandas as pd

    if len(index) != len(other) or index.equals(other) or any(map(pd.RangeIndex(len(index)).equals, (index, other))):
        return False
    return bool(index.nlevels == other.nlevels and index.is_unique and other.is_unique and index.isin(other).all())


def _remembered(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Cache a function of a pandas index, which is immutable but has no hash, while the index lives."""
    results: dict[int, Any] = {}

    def remembered(index: Any) -> Any:
        key = id(index)
        if key not in results:
            results[key] = convert(index)
            weakref.finalize(index, results.pop, key, None)
        return results[key]

    return remembered


@_remembered
def _pandas_levels(index: Any) -> DeclaredLevels:
    return declared_levels(_pandas_array(index.array))


def _open_pandas(frame: Any) -> Frame:
    labels = frame.columns.tolist()
    if frame.columns.nlevels > 1:
        labels = [" ".join(map(str, parts)) for parts in labels]
    # A Series for each column would cost more than predicting a row, so the frame's block manager is read.
    # It is private. If a version of pandas changes it, the public calls give the same values.
    try:
        values_of = frame._mgr.iget_values
        dtypes = [block.dtype for block in frame._mgr.blocks]
    except AttributeError:
        values_of = partial(_pandas_values, frame)
        dtypes = list(set(frame.dtypes))
    matrix = frame.to_numpy() if len(dtypes) == 1 and _is_plain_number(dtypes[0]) else None
    return Frame(tuple(map(str, labels)), frame.shape, lambda j: _from_pandas(values_of(j)), matrix)


def _pandas_values(frame: Any, position: int) -> Any:
    series = frame.iloc[:, position]
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def _is_plain_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub" and dtype != np.uint64


def _from_pandas(values: Any) -> InputColumn:
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return from_array(values)
    import pandas as pd

    if isinstance(values, pd.Categorical):
        levels: DeclaredLevels = _pandas_levels(values.dtype.categories)
        return levels.column(values.codes)
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return _from_arrow(values.__arrow_array__())
    if isinstance(values.dtype, pd.IntervalDtype):
        return _from_pandas(pd.Categorical(values))
    if isinstance(values.dtype, pd.StringDtype) or (
        isinstance(values, np.ndarray) and pd.api.types.infer_dtype(values) == "string"
    ):
        positions, distinct = pd.factorize(values)
        return from_distinct(positions, distinct.tolist())
    column = from_array(_pandas_array(values))
    if isinstance(values.dtype, pd.SparseDtype) and values.dtype.kind in "iu":
        return column.with_exact(lambda: [None if pd.isna(value) else value for value in values])
    return column


def _pandas_array(values: Any) -> NDArray[Any]:
    """The NumPy form of a pandas array: times in UTC, and nullable numbers masked."""
    import pandas as pd

    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.to_timestamp()
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        values = values.tz_convert(None)
    if isinstance(values, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        return np.ma.MaskedArray(values.to_numpy(values.dtype.numpy_dtype, na_value=0), values.isna())
    return np.asarray(values)


def from_polars(series: Any) -> InputColumn:
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.Categorical):  # its codes come from a pool that other columns share
        used = series.unique().drop_nulls().sort()  # faster here than in Python
        pool_codes = used.to_physical().to_numpy()
        column = from_text(np.arange(len(used)), used.to_list(), declared=True)
        in_pool = np.full(int(pool_codes.max(initial=0)) + 1, -1, column.values.dtype)
        in_pool[pool_codes] = column.values
        return column._replace(values=recode(_polars_codes(series), in_pool))
    if is_plain_text := isinstance(dtype, pl.String):
        dtype = pl.Enum(series.unique().drop_nulls().sort())
        series = series.cast(dtype)
    if isinstance(dtype, pl.Enum):
        levels = DeclaredLevels(Categories(dtype.categories.to_numpy(), declared=not is_plain_text))
        codes = _polars_codes(series)
        signed = position_type(len(levels.categories.labels))
        return levels.column(codes.view(signed) if codes.itemsize == signed.itemsize else codes.astype(signed))
    if dtype == pl.Time:  # NumPy has no such type, and Python's objects have no nanoseconds
        return from_array(series.cast(pl.Duration("ns")).to_numpy())._replace(kind="time of day")
    if dtype.is_nested() or type(dtype).__name__ == "Extension":  # such as a pandas period, which is stored as a count
        raise ValueError(f"values of type {dtype} are not numbers, times or text")
    if dtype.is_decimal() or dtype == pl.Int128:
        column = InputColumn(series.cast(pl.Float64).to_numpy(), "int" if dtype.is_integer() else "float")
        return column.with_exact(series.to_list)
    if isinstance(dtype, pl.Boolean) and series.has_nulls():
        return InputColumn(series.cast(pl.Float32).to_numpy(), "i")
    column = from_array(series.to_numpy())
    return column._replace(feature_type="int").with_exact(series.to_list) if dtype.is_integer() else column


def _polars_codes(series: Any) -> NDArray[Any]:
    import polars as pl

    codes = series.to_physical()
    return np.asarray((codes.cast(pl.Int32).fill_null(-1) if series.has_nulls() else codes).to_numpy())


def _from_arrow(array: Any) -> InputColumn:
    import pyarrow as pa
    import pyarrow.compute

    kind = array.type
    types = pa.types
    if types.is_nested(kind):
        raise ValueError(f"values of type {kind} are not numbers, times or text")
    if types.is_dictionary(kind):
        positions, labels = _arrow_dictionary(array)
        if labels.null_count:
            valid = labels.is_valid().to_numpy(zero_copy_only=False)
            positions = recode(positions, np.where(valid, valid.cumsum() - 1, -1))
            labels = labels.drop_null()
        return declared_levels(labels.to_numpy(zero_copy_only=False)).column(positions)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        text = array.cast(pa.large_string()) if types.is_string_view(kind) else array
        positions, labels = _arrow_dictionary(text.dictionary_encode())
        if not len(labels):
            return from_distinct(positions, [])
        order = pyarrow.compute.array_sort_indices(labels)
        return from_sorted_text(positions, order.to_numpy(), labels.take(order).to_numpy(False), declared=False)
    if types.is_decimal(kind):  # through text, since Arrow's direct cast is not correctly rounded
        floats = array.cast(pa.string()).cast(pa.float64())
        return from_array(floats.to_numpy(zero_copy_only=False)).with_exact(array.to_pylist)
    if types.is_boolean(kind) and array.null_count:
        return InputColumn(array.cast(pa.float32()).to_numpy(zero_copy_only=False), "i")
    column = from_array(array.to_numpy(zero_copy_only=False))
    return column._replace(feature_type="int").with_exact(array.to_pylist) if types.is_integer(kind) else column


def _arrow_dictionary(array: Any) -> tuple[NDArray[Any], Any]:
    """The positions, with -1 for missing, and the one dictionary that all chunks then share."""
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.unify_dictionaries().combine_chunks()
    indices = array.indices
    if not pa.types.is_signed_integer(indices.type):
        indices = indices.cast(pa.int32())
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy(), array.dictionary
