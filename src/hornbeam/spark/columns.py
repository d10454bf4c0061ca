"""From a DataFrame's columns, through Arrow batches, to the arguments of ``DMatrix``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, functions, types
from scipy.sparse import csr_array

from hornbeam.distributed.local_data import Part
from hornbeam.errors import unknown

VALIDATION = "validation"
_NUMBERS = (types.NumericType, types.BooleanType)
_SCALARS = (*_NUMBERS, types.StringType, types.DateType, types.TimestampType, types.TimestampNTZType)


@dataclass(frozen=True)
class Columns:
    """The user's names for what is read. In a batch, features are named by position, and fields by their roles."""

    features: str | Sequence[str]
    """A column of vectors or arrays, or a list of columns."""

    fields: Mapping[str, str]
    is_sparse: bool

    def select(self, frame: DataFrame) -> list[Column]:
        if isinstance(self.features, str):
            chosen = [_column(frame, self.features, (), "features_col; for plain columns, pass a list").alias("0")]
        else:
            chosen = [
                _column(frame, name, _SCALARS, "one of several features", allow_lists=False).alias(str(position))
                for position, name in enumerate(self.features)
            ]
        for role, name in self.fields.items():
            scalars = {VALIDATION: (types.BooleanType,), "qid": (types.NumericType, types.StringType)}.get(role)
            chosen.append(_column(frame, name, scalars or _NUMBERS, f"the {role} column", not scalars).alias(role))
        return chosen

    def read(self, batch: Any) -> Part:
        """A batch that has rows, as a part."""
        part = {role: _values(batch[role], name) for role, name in self.fields.items() if role != VALIDATION}
        if not isinstance(self.features, str):
            return part | {"data": pa.table(batch.columns[: len(self.features)], names=list(self.features))}
        matrix = _matrix(batch["0"], self.features)
        return part | {"data": csr_array(matrix) if self.is_sparse else _dense(matrix)}

    def split(self, batch: Any) -> list[Any]:
        """The rows to train on and, if there is a validation column, the others."""
        if VALIDATION not in self.fields:
            return [batch]
        _refuse_nulls(batch[VALIDATION], self.fields[VALIDATION])
        held_out = batch[VALIDATION].to_numpy(zero_copy_only=False)
        return [batch.filter(~held_out), batch.filter(held_out)]


def named(name: str) -> Column:
    """The column of this very name, dots and all."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _column(frame: DataFrame, name: str, scalars: tuple[type, ...], role: str, allow_lists: bool = True) -> Column:
    if name not in frame.columns:
        raise unknown("column", name, frame.columns)
    kind = frame.schema[name].dataType
    column = named(name)
    if isinstance(kind, scalars):
        is_id = role == "the qid column"  # Spark holds unsigned 64-bit ids as decimals, which a double would round
        return column.cast("double") if isinstance(kind, types.DecimalType) and not is_id else column
    if allow_lists and isinstance(kind, VectorUDT):
        return functions.unwrap_udt(column)
    if allow_lists and isinstance(kind, types.ArrayType) and isinstance(kind.elementType, _NUMBERS):
        return column if isinstance(kind.elementType, types.FloatType) else column.cast("array<double>")
    raise ValueError(f"the column {name!r} has the type {kind.simpleString()}, so it cannot be {role}")


def _refuse_nulls(column: Any, name: str) -> None:
    if column.null_count:
        raise ValueError(f"the column {name!r} holds nulls; fill them in, or drop those rows")


def _values(column: Any, name: str) -> Any:
    if pa.types.is_nested(column.type):
        return _dense(_matrix(column, name))
    _refuse_nulls(column, name)
    return column.to_numpy(zero_copy_only=False)


def _dense(matrix: Any) -> NDArray[Any]:
    return matrix if isinstance(matrix, np.ndarray) else np.asarray(matrix.toarray())


def _matrix(column: Any, name: str) -> Any:
    """Arrays or vectors as rows: sparse if any vector is. A dense vector has a null size and no indices."""
    _refuse_nulls(column, name)
    _, sizes, indices, lists = column.flatten() if pa.types.is_struct(column.type) else (None, None, None, column)
    values = lists.flatten().to_numpy(zero_copy_only=False)
    lengths = lists.value_lengths().to_numpy()
    is_sparse = np.zeros(len(lengths), bool) if sizes is None else sizes.is_valid().to_numpy(zero_copy_only=False)
    widths = lengths if sizes is None else np.where(is_sparse, sizes.fill_null(0).to_numpy(), lengths)
    if widths.min() != widths.max():
        raise ValueError(
            f"the column {name!r} has rows of {widths.min()} and of {widths.max()} values; make them equal"
        )
    shape = len(lengths), int(widths[0])
    if indices is None or not is_sparse.any():
        return values.reshape(shape)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    places = np.arange(len(values)) - np.repeat(starts[:-1], lengths)
    places[np.repeat(is_sparse, lengths)] = indices.flatten().to_numpy()
    matrix = csr_array((values, places, starts), shape)
    matrix.check_format()  # Spark's files can hold any indices, and SciPy's loops trust them
    return matrix
