"""Rows that a user's iterator hands over in batches, as often as it is run."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.blocks import in_blocks, join_tables
from hornbeam.data.fingerprint import fingerprint
from hornbeam.data.info import ROW_FIELDS, Info, check_group_sizes, margins_by_row, read_floats
from hornbeam.data.inputs.conform import conform
from hornbeam.data.inputs.frames import check_same_order
from hornbeam.data.inputs.tables import to_table
from hornbeam.data.partial_schema import PartialSchema, partial_schema_of
from hornbeam.data.query_ids import check_not_reused, join_query_ids, read_query_ids
from hornbeam.data.table import Table

_OF_THE_ROWS = (*ROW_FIELDS, "qid")
FIELDS = (*_OF_THE_ROWS, "group", "feature_weights")


class DataIter(ABC):
    """The base class for handing a table to a matrix in batches. Your subclass defines ``reset`` and ``next``.

    A matrix runs through the batches several times, so every run must give the same batches in the same order. All
    batches have the same columns and the same fields.

    Parameters
    ----------
    cache_prefix : str, optional
        A folder, or a name inside one, in which a matrix on disk keeps its temporary file. The folder must exist. By
        default, ``ExtMemQuantileDMatrix`` uses the system's temporary folder, and ``DMatrix`` stays in memory.
    release_data : bool, default=True
        It has no effect, since no batch is ever kept.
    on_host : bool, default=True
        It has no effect, since the cache is never on a GPU.
    min_cache_page_bytes : int, optional
        It has no effect, and is accepted because XGBoost takes it.

    Examples
    --------
    >>> import hornbeam
    >>> import pandas as pd
    >>> pd.DataFrame({"area": [48, 75], "price": [90, 310]}).to_csv("may.csv", index=False)
    >>> pd.DataFrame({"area": [52, 61], "price": [120, 180]}).to_csv("june.csv", index=False)
    >>> class Files(hornbeam.DataIter):
    ...     def reset(self):
    ...         self.paths = ["may.csv", "june.csv"]
    ...
    ...     def next(self, input_data):
    ...         if not self.paths:
    ...             return False
    ...         flats = pd.read_csv(self.paths.pop(0))
    ...         input_data(data=flats[["area"]], label=flats["price"])
    ...         return True
    >>> hornbeam.QuantileDMatrix(Files()).num_row()
    4
    """

    __module__ = "hornbeam"  # the name by which pickles find the class

    cache_prefix: str | None = None

    _is_one_table = False
    """Set where the batches are known to be parts of one table, so that equal values of ``qid`` mean one query."""

    def __init__(
        self,
        cache_prefix: str | None = None,
        release_data: bool = True,
        *,
        on_host: bool = True,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix = cache_prefix
        self.on_host = on_host
        self.min_cache_page_bytes = min_cache_page_bytes

    @abstractmethod
    def reset(self) -> None:
        """Go back to the first batch. It is called before and after each run through the batches."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Hand over the next batch, if there is one.

        Parameters
        ----------
        input_data : callable
            Call it once with the batch, as in ``input_data(data=X, label=y)``. It also takes the keywords of
            ``DMatrix.set_info``.

        Returns
        -------
        bool
            True after a batch was handed over. When none is left, return False without calling ``input_data``.
        """


class _Batch(NamedTuple):
    table: Table
    fields: dict[str, NDArray[Any]]
    digest: int


class Batches:
    """An iterator that has been run once, to learn its schema and fields. Later runs must match that one."""

    def __init__(self, source: DataIter, missing: float | None, rename: Callable[[Table], Table]) -> None:
        """``rename`` gives each batch the names and types that were set on the whole."""
        self._source = source
        self._missing = missing
        self._rename = rename
        self._digests: list[int] = []
        fields: list[dict[str, NDArray[Any]]] = []

        def remember(numbered: tuple[int, _Batch]) -> tuple[int, _Batch]:
            number, batch = numbered
            with _in_batch(number):
                _check_same_fields(fields[0] if fields else batch.fields, batch.fields)
            fields.append(batch.fields)
            self._digests.append(batch.digest)
            return numbered

        self.partial_schema = _partial_schema(map(remember, self._run()))
        self.schema = self.partial_schema.schema
        self.n_rows = self.partial_schema.n_rows
        self.is_sparse = self.partial_schema.is_sparse
        query_ids = [own["qid"] for own in fields if "qid" in own]
        self.info = Info(self.n_rows, self.schema.n_features).updated(**_joined_fields(fields))
        if query_ids and not source._is_one_table and (queries := self.info.group_numbers) is not None:
            check_not_reused(query_ids, queries)

    def renamed(self, change: Callable[[Table], Table]) -> "Batches":
        """The same rows under other names or types."""
        result = copy(self)
        result._rename = lambda table: change(self._rename(table))
        result.partial_schema = _partial_schema(result._run_again())
        result.schema = result.partial_schema.schema
        return result

    def blocks(self) -> Iterator[Table]:
        """Run the iterator again. A block is valid until the next is asked for."""
        return in_blocks(self._tables())

    def gather(self) -> Table:
        """All rows, in memory."""
        return join_tables([table.copy() for table in self._tables()])

    def _tables(self) -> Iterator[Table]:
        for _, batch in self._run_again():
            yield conform(batch.table, self.schema)
            del batch  # so that two batches are never held at once

    def _run_again(self) -> Iterator[tuple[int, _Batch]]:
        digests = iter(self._digests)
        for number, batch in self._run():
            if batch.digest != next(digests, None):
                raise _changed(f"batch {number} is not what it was the first time")
            yield number, batch
            del batch
        if next(digests, None) is not None:
            raise _changed("it ended earlier than the first time")

    def _run(self) -> Iterator[tuple[int, _Batch]]:
        """The batches that have rows. As in XGBoost, the iterator is left at its start."""
        given: list[dict[str, Any]] = []

        def input_data(*, data: Any, **fields: Any) -> None:
            given.append(fields | {"data": data})

        self._source.reset()
        for number in count():
            goes_on = bool(self._source.next(input_data))
            if len(given) != goes_on:
                raise ValueError(
                    f"batch {number}: the iterator's next method called input_data {len(given)} times and returned "
                    f"{goes_on}; it must call it once and return True, or not at all and return False"
                )
            if not goes_on:
                break
            if getattr(given[0]["data"], "shape", (1,))[:1] != (0,):
                yield number, self._read(number, **given.pop())
            given.clear()
        self._source.reset()

    def _read(
        self,
        number: int,
        /,
        data: Any,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        **fields: Any,
    ) -> _Batch:
        with _in_batch(number):
            for unknown in fields.keys() - FIELDS:
                raise ValueError(f"input_data takes {', '.join(FIELDS)}, but not {unknown!r}")
            table = to_table(data, missing=self._missing, feature_names=feature_names, feature_types=feature_types)
            given = {name: value for name, value in fields.items() if value is not None}
            check_same_order(data, **{name: given[name] for name in given.keys() & _OF_THE_ROWS})
            table = table.on_host()
            fields = _read_fields(given, table.n_rows)
            return _Batch(self._rename(table), fields, _digest(table, fields))


@contextmanager
def _in_batch(number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"batch {number}: {error}") from error


def _partial_schema(batches: Iterator[tuple[int, _Batch]]) -> PartialSchema:
    partial_schema = None
    for number, batch in batches:
        with _in_batch(number):
            partial_schema = partial_schema_of(batch.table, partial_schema)
        del batch
    if partial_schema is None:
        raise ValueError("the iterator gave no rows; its next method must call input_data and return True")
    return partial_schema


def _changed(how: str) -> ValueError:
    return ValueError(
        f"the iterator has given other data: {how}. It is run several times, and after reset it must give "
        "the same batches in the same order: seed any shuffling, and leave its files alone"
    )


def _read_fields(given: dict[str, Any], n_rows: int) -> dict[str, NDArray[Any]]:
    """Copies of the right lengths. Their values are checked once they are joined."""
    fields = {
        name: read_query_ids(value).ids if name == "qid" else read_floats(name, value) for name, value in given.items()
    }
    if "base_margin" in fields:
        fields["base_margin"] = margins_by_row(fields["base_margin"], n_rows)
    if "group" in fields:
        check_group_sizes(fields["group"], n_rows)
    for name in fields.keys() & _OF_THE_ROWS:
        length = len(fields[name])
        if length != n_rows and not (name == "weight" and length == _count_groups(fields)):
            raise ValueError(f"{name} has {length} entries, but the data has {n_rows} rows")
    return fields


def _count_groups(fields: dict[str, NDArray[Any]]) -> int | None:
    return len(set(fields["qid"].tolist())) if "qid" in fields else len(fields["group"]) if "group" in fields else None


def _check_same_fields(first: dict[str, NDArray[Any]], fields: dict[str, NDArray[Any]]) -> None:
    for name in (first.keys() ^ fields.keys()) - {"feature_weights"}:
        raise ValueError(f"{name} is given for some batches only; give it for all or for none")
    for name in first.keys() & fields.keys():
        if first[name].shape[1:] != fields[name].shape[1:]:
            raise ValueError(f"{name} has the shape {fields[name].shape}, but {first[name].shape} in the first batch")


def _joined_fields(batches: list[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    """The fields of all rows. They are removed from ``batches``, so that each is freed once it is copied."""
    feature_weights = [fields.pop("feature_weights") for fields in batches if "feature_weights" in fields]
    if not all(np.array_equal(weights, feature_weights[0]) for weights in feature_weights[1:]):
        raise ValueError("feature_weights differs between batches; give it once, or the same each time")
    if "qid" in batches[0] and any(
        len(fields.get("weight", fields["qid"])) != len(fields["qid"]) for fields in batches
    ):
        ids = join_query_ids([np.unique(fields["qid"]) for fields in batches])
        if not (ids[1:] > ids[:-1]).all():
            raise ValueError("weights by group need each qid in one batch, in ascending order; give a weight per row")
    joined = {}
    for name in list(batches[0]):
        parts = [fields.pop(name) for fields in batches]
        joined[name] = join_query_ids(parts) if name == "qid" else np.concatenate(parts)
    return joined | ({"feature_weights": feature_weights[0]} if feature_weights else {})


def _digest(table: Table, fields: dict[str, NDArray[Any]]) -> int:
    schema = table.schema
    levels = tuple((j, *categories.labels.tolist()) for j, categories in schema.categories.items())
    sums = tuple(
        (
            name,
            tuple(values.ravel().tolist())
            if values.dtype.hasobject
            else zlib.crc32(values.ravel().view(np.uint8).data),
        )
        for name, values in sorted(fields.items())
    )
    arrays = [*table.columns.values(), table.dense, None if table.sparse is None else table.sparse.data]
    forms = tuple(array.dtype for array in arrays if array is not None)
    return hash((table.n_rows, schema.n_features, schema.names, schema.types, forms, fingerprint(table), levels, sums))
