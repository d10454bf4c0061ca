"""From anything a user may pass as features to a ``Table``."""

import math
import numbers
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.gpu_arrays import as_cupy, is_gpu_array, to_host
from hornbeam.data.inputs.columns import InputColumn, from_array
from hornbeam.data.inputs.conform import conform, find_columns
from hornbeam.data.inputs.frames import Frame, open_frame
from hornbeam.data.inputs.levels import as_codes, as_numbers, label_values
from hornbeam.data.inputs.long_integers import check_matrix, check_told_apart
from hornbeam.data.inputs.xgboost_objects import refuse_xgboost_object
from hornbeam.data.reader import READABLE_TYPES
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.data.text.reading import Reading

_FEATURE_TYPES = ("float", "int", "i", "q", "c")
_SURROGATE = re.compile("[\ud800-\udfff]")


def to_table(
    data: Any,
    *,
    missing: float | None = math.nan,
    feature_names: Iterable[str] | None = None,
    feature_types: Iterable[str] | None = None,
) -> Table:
    """Describe an array, a sparse matrix or a frame. The result borrows its memory where it can."""
    table = _read(data, _checked_missing(missing), None, False)
    if feature_names is not None:
        own = table.schema.names
        table = with_names(table, feature_names)
        if own is not None and own != table.schema.names and set(own) == set(table.schema.names or ()):
            raise ValueError(
                "feature_names has the frame's own names in another order, and would put them on the wrong columns; "
                "leave it out, or reorder the frame"
            )
    elif table.schema.names is not None:
        _check_names(table.schema.names)
    return table if feature_types is None else with_types(table, feature_types)


def to_model_table(
    data: Any, schema: Schema, *, missing: float | None = math.nan, by_name: bool = True, reading: Reading | None = None
) -> Table:
    """``conform(to_table(data), schema)``, but the columns that the model does not use are never read."""
    table = _read(data, _checked_missing(missing), schema, by_name)
    return conform(table, schema, by_name=by_name, reading=reading)


def to_numbers(data: Any) -> NDArray[Any]:
    """Labels, weights and the like as an array of any shape, with NaN for missing. It may be borrowed."""
    if _is_sparse(data):
        data = data.toarray()
    data = to_host(data)
    frame = open_frame(data)
    if frame is None:
        array = as_array(data)
        return _plain_numbers(from_array(array.reshape(-1))).reshape(array.shape)
    columns = [_plain_numbers(frame.column(j)) for j in range(frame.shape[1])]
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def with_names(table: Table, feature_names: Iterable[str] | None) -> Table:
    """The table under other names, or under none."""
    names = None
    if feature_names is not None:
        given = _one_for_each_column("feature_names", feature_names, table)
        if not all(issubclass(kind, str) for kind in set(map(type, given))):
            wrong = next(name for name in given if not isinstance(name, str))
            raise ValueError(f"feature_names must be strings, but one is {wrong!r}")
        names = tuple(map(str, given))
        _check_names(names)
    return replace(table, schema=replace(table.schema, names=names))


def with_types(table: Table, feature_types: Iterable[str] | None) -> Table:
    """The table under XGBoost's ``feature_types``. One string serves for every column."""
    schema = table.schema
    if feature_types is None:
        return table if schema.categories else replace(table, schema=replace(schema, types=None))
    if isinstance(feature_types, str):
        feature_types = [feature_types] * schema.n_features
    types = _one_for_each_column("feature_types", feature_types, table)
    distinct = set(types)
    for unknown in distinct.difference(_FEATURE_TYPES):
        raise ValueError(f"feature_types may hold {', '.join(_FEATURE_TYPES)}, but not {unknown!r}")
    columns = dict(table.columns)
    categories = dict(schema.categories)
    for j in schema.categories:
        if types[j] != "c":
            columns[j] = as_numbers(table, j, f"feature_types calls it {types[j]!r}")
            del categories[j]
    for j in np.flatnonzero(np.array(types) == "c").tolist() if "c" in distinct else ():
        if j not in categories:
            columns[j], categories[j] = as_codes(table, j)
        elif not categories[j].declared:
            categories[j] = replace(categories[j], declared=True)
    return replace(table, columns=columns, schema=replace(schema, types=types, categories=categories))


def with_titles(table: Table, names: Iterable[str] | None, types: Iterable[str] | None) -> Table:
    """The table under those of names and types that are given."""
    table = table if names is None else with_names(table, names)
    return table if types is None else with_types(table, types)


def _one_for_each_column(name: str, values: Iterable[str], table: Table) -> tuple[str, ...]:
    entries = (values,) if isinstance(values, str) else tuple(values)
    if len(entries) != table.schema.n_features:
        raise ValueError(f"{name} has {len(entries)} entries, but the data has {table.schema.n_features} columns")
    return entries


def _check_names(names: Sequence[str]) -> None:
    if _SURROGATE.search("".join(names)):  # a model file could not hold it
        raise ValueError(f"the name {next(filter(_SURROGATE.search, names))!r} is not valid Unicode; rename the column")
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"{count} columns are named {name!r}; give each column its own name")


def _checked_missing(missing: Any) -> float:
    if missing is not None and not isinstance(missing, float | numbers.Real):
        raise ValueError(f"missing must be a number, not {missing!r}")
    return math.nan if missing is None else float(missing)


def _plain_numbers(column: InputColumn) -> NDArray[Any]:
    if column.kind is not None:
        raise ValueError(f"it holds values of the kind {column.kind}; convert them to numbers")
    if column.categories is None:
        return column.values
    if column.categories.is_text:
        raise ValueError(f"it holds text, such as {column.categories.labels[0]!r}; convert it to numbers")
    return label_values(column.categories, column.values)


def _is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def as_array(data: Any) -> NDArray[Any]:
    """An array that keeps any mask, and the numbers and NaN in a list with text."""
    if isinstance(data, np.ma.MaskedArray):
        return data
    array = np.asarray(data)
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):  # NumPy made text of a list's numbers too
        return np.array(data, object)
    return array


def _read(data: Any, missing: float, model: Schema | None, by_name: bool) -> Table:
    """``model`` is the schema of the model that will predict the rows, if that is known."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        raise ValueError(f"the data is a path ({data!r}); read the file first, as with polars.read_csv")
    if _is_sparse(data):
        return _from_sparse(data, missing, may_train=model is None)
    if is_gpu_array(data):
        return _from_gpu(as_cupy(data), missing)
    frame = open_frame(data)
    if frame is None:
        array = as_array(data)
        if array.ndim == 0:
            refuse_xgboost_object(data, "DMatrix")
            raise ValueError(f"the data must be an array, a sparse matrix or a frame, not {type(data).__name__}")
        _check_shape(array.shape)
        if array.dtype.kind not in "OUST":
            matrix = from_array(array)
            kinds = {} if matrix.kind is None else dict.fromkeys(range(array.shape[1]), matrix.kind)
            if matrix.exact is None:
                return Table(Schema(array.shape[1], kinds=kinds, missing=missing), len(array), dense=matrix.values)
        frame = Frame(None, array.shape, lambda j: from_array(array[:, j]))
    _check_shape(frame.shape)
    return from_frame(frame, missing, model, by_name)


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"the data must have rows and columns, but its shape is {shape}; "
            "use reshape(1, -1) for one row or reshape(-1, 1) for one column"
        )
    if 0 in shape:
        raise ValueError(f"the data is empty: it has {shape[0]} rows and {shape[1]} columns")


def from_frame(frame: Frame, missing: float = math.nan, model: Schema | None = None, by_name: bool = False) -> Table:
    """With the schema of a ``model``, and ``by_name``, only that model's columns are converted."""
    names = frame.names
    (n_rows, n_columns) = frame.shape
    if frame.matrix is not None:
        matrix = from_array(frame.matrix)
        schema = Schema(n_columns, names, (matrix.feature_type,) * n_columns, missing=missing)
        return Table(schema, n_rows, dense=matrix.values)
    chosen: Sequence[int] = range(n_columns)
    if by_name and model is not None and model.names is not None and names is not None and model.names != names:
        chosen = find_columns(names, model.names, model.rules.merges_names)
        names = model.names
    columns = {}
    types = []
    categories = {}
    kinds = {}
    for j, source in enumerate(chosen):
        try:
            column = frame.column(source)
        except ValueError as error:
            raise ValueError(f"{Schema(n_columns, names).describe(j)} cannot be used: {error}") from error
        if column.exact is not None and model is None:
            check_told_apart(Schema(n_columns, names).describe(j), column.exact())
        elif column.exact is not None and model is not None and j in model.categories:
            column = column.as_exact_levels()
        columns[j] = column.values
        types.append(column.feature_type)
        if column.categories is not None:
            categories[j] = column.categories
        if column.kind is not None:
            kinds[j] = column.kind
    typed = names is not None or categories
    return Table(
        Schema(len(chosen), names, tuple(types) if typed else None, categories, kinds, missing), n_rows, columns
    )


def _from_gpu(matrix: Any, missing: float) -> Table:
    _check_shape(matrix.shape)
    if matrix.dtype.kind not in "fiub":
        raise ValueError(f"an array on a GPU must hold real numbers, not {matrix.dtype}")
    if matrix.dtype not in READABLE_TYPES:
        matrix = matrix.astype(np.promote_types(matrix.dtype, np.float32))
    return Table(Schema(matrix.shape[1], missing=missing), len(matrix), dense=matrix)


def _from_sparse(data: Any, missing: float, may_train: bool) -> Table:
    from scipy.sparse import csr_array

    _check_shape(data.shape)
    if data.dtype.kind not in "fiub":
        raise ValueError(f"a sparse matrix must hold real numbers, not {data.dtype}")
    if data.shape[1] >= 2**31:
        raise ValueError(f"the data has {data.shape[1]} columns, and the limit is {2**31 - 1}")
    if data.format in ("csr", "csc"):  # their indices are unchecked so far, and compiled code trusts them
        data = type(data)(data)
        data.check_format(full_check=True)
    matrix = csr_array(data)
    if may_train and matrix.dtype.kind in "iu":
        check_matrix(matrix)
    matrix.data = matrix.data.astype(np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64, copy=False)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Table(Schema(matrix.shape[1], missing=missing), matrix.shape[0], sparse=matrix)
