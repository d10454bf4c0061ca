"""The matrix that keeps a copy of its features. The other kinds derive from it."""

import numbers
import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix.export import bin_edges, count_present, present_values
from hornbeam.api.matrix.fields import FieldAccess
from hornbeam.data.binning.binned import Binned
from hornbeam.data.categories import FeatureCategories
from hornbeam.data.info import Info
from hornbeam.data.inputs.conform import conform, extend
from hornbeam.data.inputs.frames import check_same_order
from hornbeam.data.inputs.tables import to_table, with_names, with_titles, with_types
from hornbeam.data.parts.batches import Batches, DataIter
from hornbeam.data.parts.outline import Outline, outline_of
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.learner.backends.cpu import CPU, Processor
from hornbeam.model.formats.matrix_files import read_matrix, write_binary
from hornbeam.model.prediction.running import RunningMargins
from hornbeam.runtime.parallel.team import Team, team

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_DEFAULT_MAX_BIN = 256

FOR_ITERATORS: dict[type, type] = {}
"""The subclass that a class makes in its place when it is given a ``DataIter``. ``batched`` fills it in."""


class DMatrix(FieldAccess):
    """A copy of the features, with labels, weights and the like.

        train = DMatrix(frame, label=y)

    ``data`` is a NumPy array, a SciPy sparse matrix, or a pandas, polars or Arrow frame. Text and
    categorical columns are always categorical, whatever ``enable_categorical`` says. ``silent``
    has no effect. It may also name a file: one from ``save_binary``, or text, as in
    ``"train.txt?format=libsvm"`` and ``"train.csv?format=csv&label_column=0"``. A ``DataIter`` is
    gathered in memory or, if it has a ``cache_prefix``, gives an ``ExtMemQuantileDMatrix``.
    """

    max_bin = _DEFAULT_MAX_BIN
    _fitted: tuple[Schema, Schema] | None = None  # the table's schema, and what was fitted to it

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: int = 0,
    ) -> None:
        check_split_mode(data_split_mode)
        fields: dict[str, Any] = {}
        batches = open_batches(data, missing, feature_names, feature_types) if isinstance(data, DataIter) else None
        if batches is not None:
            table = batches.gather()
        elif isinstance(data, str | os.PathLike):
            table, fields = read_matrix(data, missing)
            table = with_titles(table, feature_names, feature_types)
        else:
            table = to_table(data, missing=missing, feature_names=feature_names, feature_types=feature_types)
        check_same_order(data, label=label, weight=weight, base_margin=base_margin, qid=qid)
        check_same_order(data, label_lower_bound=label_lower_bound, label_upper_bound=label_upper_bound)
        info = batches.info if batches else Info(table.n_rows, table.schema.n_features).updated(**fields)
        info = info.updated(
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
        )
        self.nthread = nthread
        self._hold(table if batches else self._secure(table), info, nthread)

    def __new__(cls, data: Any = None, *arguments: Any, **options: Any) -> Self:
        kind: Any = cls
        if isinstance(data, DataIter) and (cls is not DMatrix or data.cache_prefix):
            kind = FOR_ITERATORS.get(cls, cls)
        return object.__new__(kind)  # type: ignore[no-any-return]

    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]  # help() takes the class's signature from __new__

    @staticmethod
    def _without_rows() -> "DMatrix":
        matrix = DMatrix.__new__(DMatrix)
        matrix._hold(Table(Schema(0), 0), Info(0, 0), None)
        return matrix

    def _secure(self, table: Table) -> Table:
        """Guard against later changes to the user's memory."""
        return table.copy()

    def _hold(self, table: Table, info: Info, nthread: int | None) -> None:
        self._table = table
        self.info = info
        self.nthread = nthread
        self._bins: tuple[tuple[int, Schema, Processor], Binned] | None = None

    @property
    def table(self) -> Table:
        """The feature values."""
        return self._table

    @property
    def schema(self) -> Schema:
        return self._table.schema

    def fitted_schema(self) -> Schema:
        """The schema of a model that is first trained on these rows. It says how their text is parsed."""
        if self._fitted is None or self._fitted[0] is not self.schema:
            self._fitted = self.schema, self._outline().fitted_schema()
        return self._fitted[1]

    def is_fitted_to(self, schema: Schema) -> bool:
        """Whether a model's schema came from these very rows, so that they have nothing to add to it."""
        return schema is self.schema or (self._fitted is not None and self._fitted == (self.schema, schema))

    def _outline(self) -> Outline:
        return outline_of(self._table)

    def binned(self, max_bin: int, team: Team, schema: Schema | None = None, processor: Processor = CPU) -> Binned:
        """The bins for training, in the terms of ``schema`` if one is given. The last result is kept."""
        key = (max_bin, schema or self.fitted_schema(), processor)
        bins = self._bins
        return bins[1] if bins is not None and bins[0] == key else self._bin(self.table, team, *key)

    def _bin(self, table: Table, team: Team, max_bin: int, schema: Schema, processor: Processor) -> Binned:
        self._bins = None  # frees the old bins first
        binned = processor.bin(conform(table, schema), self.info.row_weights, max_bin, team)
        self._bins = (max_bin, schema, processor), binned
        return binned

    def extended(self, schema: Schema) -> Schema:
        """A model's schema, with the new levels that training on these rows would add."""
        return extend(schema, self.table)

    def running_margins(self, schema: Schema, margins: NDArray[np.float32], processor: Processor) -> RunningMargins:
        """Get ready to add trees to the margins of these rows, which must suit the schema."""
        return processor.running_margins(conform(self.table, schema), margins)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_table": self.table, "_bins": None, "_fitted": None}

    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        feature_weights: Any = None,
    ) -> None:
        """Set the fields that are given. An empty list clears a numeric field."""
        info = self.info.updated(
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
        )
        if feature_names is not None or feature_types is not None:
            self._retitle(partial(with_titles, names=_listed(feature_names), types=_listed(feature_types)))
        if info.row_weights is not self.info.row_weights:
            self._bins = None
        self.info = info

    def _retitle(self, change: Callable[[Table], Table]) -> None:
        self._table = change(self.table)
        self._bins = None

    @property
    def feature_names(self) -> list[str] | None:
        return None if self.schema.names is None else list(self.schema.names)

    @feature_names.setter
    def feature_names(self, feature_names: Iterable[str] | None) -> None:
        self._retitle(partial(with_names, feature_names=_listed(feature_names)))

    @property
    def feature_types(self) -> list[str] | None:
        return None if self.schema.types is None else list(self.schema.types)

    @feature_types.setter
    def feature_types(self, feature_types: Iterable[str] | None) -> None:
        self._retitle(partial(with_types, feature_types=_listed(feature_types)))

    def num_row(self) -> int:
        return self._table.n_rows

    def num_col(self) -> int:
        return self.schema.n_features

    def num_nonmissing(self) -> int:
        """The number of values that are not missing. In a sparse matrix, only stored entries count."""
        return count_present(self.table)

    def get_data(self) -> "csr_matrix":
        """The values that are not missing, as float32. A level is given by its code or position."""
        return present_values(self.table)

    def get_categories(self, export_to_arrow: bool = False) -> FeatureCategories:
        """The levels of the categorical features. ``to_arrow`` works whatever ``export_to_arrow`` says."""
        return FeatureCategories(self.schema)

    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Write all that the matrix holds, for ``DMatrix(fname)`` to read. The format is not XGBoost's."""
        write_binary(fname, self.table, self.info)

    def twin(self) -> "DMatrix":
        """A matrix that shares these values and bins, but whose fields can be set apart."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def get_quantile_cut(self) -> tuple[NDArray[np.uint64], NDArray[Any]]:
        """``(starts, edges)``: feature ``j`` has ``edges[starts[j]:starts[j + 1]]``.

        Those are the edges of its latest bins, from minus to plus infinity, or the codes or
        positions of its levels. They are float32 unless a feature needs more.
        """
        max_bin, schema, processor = self._bins[0] if self._bins else (self.max_bin, self.fitted_schema(), CPU)
        with team(self.nthread) as threads:
            return bin_edges(self.binned(max_bin, threads, schema, processor).cuts, schema)

    def slice(self, rindex: Any, allow_groups: bool = False) -> "DMatrix":
        """A ``DMatrix`` of the rows with the given numbers. It has no groups."""
        if self.info.group_starts is not None and not allow_groups:
            raise ValueError("slicing drops the groups; pass allow_groups=True, and set them again on the result")
        rows = np.asarray(rindex)
        if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
            raise ValueError(f"rindex must list row numbers, but it has shape {rows.shape} and type {rows.dtype}")
        outside = rows[(rows < 0) | (rows >= self.num_row())]
        if len(outside):
            raise ValueError(f"rindex holds {outside[0]}, but the rows are numbered 0 to {self.num_row() - 1}")
        part = DMatrix.__new__(DMatrix)
        part._hold(self.table.take(rows), self.info.take(rows), self.nthread)
        part.max_bin = self.max_bin
        return part


def check_split_mode(data_split_mode: int) -> None:
    if data_split_mode != 0:
        raise ValueError(f"data_split_mode is {data_split_mode!r}, but data can be split by rows only (0)")


def checked_max_bin(max_bin: int | None, ref: DMatrix | None) -> int:
    if ref is not None and not isinstance(ref, DMatrix):
        raise ValueError(f"ref must be the training DMatrix, not {type(ref).__name__}")
    if max_bin is None:
        max_bin = _DEFAULT_MAX_BIN if ref is None else ref.max_bin
    if not isinstance(max_bin, numbers.Integral) or max_bin < 2:
        raise ValueError(f"max_bin must be a whole number of at least 2, not {max_bin!r}")
    return int(max_bin)


def open_batches(
    source: DataIter, missing: float | None, names: Iterable[str] | None, types: Iterable[str] | None
) -> Batches:
    return Batches(source, missing, partial(with_titles, names=_listed(names), types=_listed(types)))


def _listed(titles: Iterable[str] | None) -> Iterable[str] | None:
    """In a form that can be read once for each batch."""
    return titles if titles is None or isinstance(titles, str) else tuple(titles)


def require_matrix(data: object, role: str, advice: str = "") -> None:
    if not isinstance(data, DMatrix):
        raise ValueError(f"{role} must be a DMatrix, not {type(data).__name__}{advice}")
