"""``DMatrix``: XGBoost's methods, over the ``MatrixData`` that training and prediction take from it."""

import numbers
import os
from collections.abc import Iterable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix.export import bin_edges, count_present, present_values
from hornbeam.api.matrix.pickling import pack, take_earlier_form, unpack
from hornbeam.api.matrix.reading import check_split_mode, listed, read_data
from hornbeam.data.batches import DataIter
from hornbeam.data.categories import FeatureCategories
from hornbeam.data.info import FLOAT_FIELDS
from hornbeam.data.inputs.tables import with_names, with_titles, with_types
from hornbeam.data.matrix_data import DEFAULT_MAX_BIN, MatrixData
from hornbeam.model.formats.matrix_files import write_binary
from hornbeam.runtime.parallel.current import current_reducer

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


class DMatrix:
    """A copy of the features, with labels, weights and the like, to train on or to predict.

    Parameters
    ----------
    data : array, sparse matrix, frame, path or DataIter
        The features, of shape (n_rows, n_features). A frame may be from pandas, polars or Arrow. A path names a
        file from ``save_binary``, or text, as in ``"train.txt?format=libsvm"`` and
        ``"train.csv?format=csv&label_column=0"``. A ``DataIter`` is gathered in memory or, if it has a
        ``cache_prefix``, is held as an ``ExtMemQuantileDMatrix`` holds it.
    label : array-like of shape (n_rows,) or (n_rows, n_targets), optional
        What the model is to predict.
    weight : array-like of shape (n_rows,) or (n_groups,), optional
        How much each row, or each group of rows, counts.
    base_margin : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        The margins that boosting starts from, in place of the model's base score.
    missing : float, optional
        A value that means missing. NaN always does.
    silent : bool, default=False
        Has no effect.
    feature_names : list of str, optional
        By default, a frame's own.
    feature_types : list of str, optional
        ``"c"`` makes a feature categorical, and ``"q"``, ``"float"``, ``"int"`` and ``"i"`` are numeric.
    nthread : int, optional
        The threads for work on this matrix outside training. By default, all.
    group : array-like of shape (n_groups,), optional
        For ranking: the number of consecutive rows in each group.
    qid : array-like of shape (n_rows,), optional
        For ranking, in place of ``group``: each row's query. The rows may be in any order.
    label_lower_bound, label_upper_bound : array-like of shape (n_rows,), optional
        For ``survival:aft``: the range in which each row's time lies.
    feature_weights : array-like of shape (n_features,), optional
        How likely each feature is to be drawn when columns are sampled.
    enable_categorical : bool, default=True
        Has no effect: text and categorical columns are always categorical.
    data_split_mode : int, default=0
        Must be 0, since workers can share data only by rows.

    Examples
    --------
    >>> train = DMatrix(frame.drop(columns="price"), label=frame["price"])
    >>> booster = hornbeam.train({"max_depth": 4}, train, 100)
    """

    __module__ = "hornbeam"  # the name by which pickles find the class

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
        fields = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "group": group,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
            "feature_weights": feature_weights,
        }
        is_on_disk = isinstance(data, DataIter) and bool(data.cache_prefix)
        self._data = read_data(
            data,
            "disk" if is_on_disk else "copy",
            fields,
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types,
            nthread=nthread,
        )
        if is_on_disk and current_reducer().size == 1:
            self._data.bin_at_once()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_data": pack(self._data)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._data = unpack(state["_data"]) if "_data" in state else take_earlier_form(vars(self))

    @property
    def nthread(self) -> int | None:
        """The number of threads for work on this matrix outside training. None means all."""
        return self._data.nthread

    @nthread.setter
    def nthread(self, nthread: int | None) -> None:
        self._data.nthread = nthread

    @property
    def max_bin(self) -> int:
        """The most bins for a feature, where the parameters of training do not set ``max_bin``."""
        return self._data.max_bin

    @max_bin.setter
    def max_bin(self, max_bin: int) -> None:
        self._data.max_bin = checked_max_bin(max_bin, None)

    @property
    def feature_names(self) -> list[str] | None:
        """The columns' names, or None."""
        names = self._data.schema.names
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, feature_names: Iterable[str] | None) -> None:
        self._data.rename(partial(with_names, feature_names=listed(feature_names)))

    @property
    def feature_types(self) -> list[str] | None:
        """The columns' types, or None. ``"c"`` marks a categorical one."""
        types = self._data.schema.types
        return None if types is None else list(types)

    @feature_types.setter
    def feature_types(self, feature_types: Iterable[str] | None) -> None:
        self._data.rename(partial(with_types, feature_types=listed(feature_types)))

    def num_row(self) -> int:
        """The number of rows."""
        return self._data.n_rows

    def num_col(self) -> int:
        """The number of features."""
        return self._data.schema.n_features

    def num_nonmissing(self) -> int:
        """The number of values that are not missing. In a sparse matrix, only stored entries count."""
        return sum(map(count_present, self._data.source.blocks()))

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
        """Set the fields that are given, which mean what they do in the constructor. ``[]`` clears a numeric one."""
        info = self._data.info.updated(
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
            self._data.rename(partial(with_titles, names=listed(feature_names), types=listed(feature_types)))
        self._data.set_info(info)

    def get_float_info(self, field: str) -> NDArray[Any]:
        """A copy of a field of numbers, such as ``"label"``. It is empty if the field is not set."""
        values = getattr(self._data.info, _known(field, FLOAT_FIELDS))
        return np.empty(0, np.float32) if values is None else np.array(values)

    def set_float_info(self, field: str, data: Any) -> None:
        """Set a field of numbers by its name."""
        self.set_info(**{_known(field, FLOAT_FIELDS): data})

    set_float_info_npy2d = set_float_info

    def get_uint_info(self, field: str) -> NDArray[np.uint32]:
        """For ``"group_ptr"``: where each group starts, and then the number of rows."""
        _known(field, ("group_ptr",))
        starts = self._data.info.group_starts
        return np.empty(0, np.uint32) if starts is None else starts.astype(np.uint32)

    def set_uint_info(self, field: str, data: Any) -> None:
        """Set the groups, as ``"group"``, ``"group_ptr"`` or ``"qid"``."""
        if _known(field, ("group", "group_ptr", "qid")) == "group_ptr":
            field = "group"
            data = np.diff(np.asarray(data, np.int64))
        self.set_info(**{field: data})

    def get_label(self) -> NDArray[Any]:
        """A copy of the labels, which is empty if there are none."""
        return self.get_float_info("label")

    def set_label(self, label: Any) -> None:
        """Set the labels, of shape (n_rows,) or (n_rows, n_targets)."""
        self.set_info(label=label)

    def get_weight(self) -> NDArray[np.float32]:
        """A copy of the weights, which is empty if there are none."""
        return self.get_float_info("weight")

    def set_weight(self, weight: Any) -> None:
        """Set a weight for each row, or for each group."""
        self.set_info(weight=weight)

    def get_base_margin(self) -> NDArray[Any]:
        """A copy of the margins that boosting starts from, which is empty if there are none."""
        return self.get_float_info("base_margin")

    def set_base_margin(self, margin: Any) -> None:
        """Set the margins that boosting starts from, in place of the model's base score."""
        self.set_info(base_margin=margin)

    def get_group(self) -> NDArray[np.uint32]:
        """The number of rows in each group."""
        return np.diff(self.get_uint_info("group_ptr"))

    def set_group(self, group: Any) -> None:
        """Set the number of rows in each group, for ranking."""
        self.set_info(group=group)

    def get_data(self) -> "csr_matrix":
        """The values that are not missing, as float32. A level is given by its code or position."""
        return present_values(self._data.table())

    def get_categories(self, export_to_arrow: bool = False) -> FeatureCategories:
        """The levels of the categorical features. ``to_arrow`` works whatever ``export_to_arrow`` says."""
        return FeatureCategories(self._data.schema)

    def get_quantile_cut(self) -> tuple[NDArray[np.uint64], NDArray[Any]]:
        """The edges of the latest bins.

        Returns
        -------
        starts : ndarray of shape (n_features + 1,)
            Feature ``j`` has ``edges[starts[j]:starts[j + 1]]``.
        edges : ndarray
            A numeric feature's go from minus to plus infinity. A categorical feature has the codes or positions
            of its levels. They are float32 unless a feature needs more.
        """
        binned = self._data.latest_bins()
        return bin_edges(binned.cuts, binned.schema)

    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Write all that the matrix holds, for ``DMatrix(fname)`` to read. The format is not XGBoost's."""
        write_binary(fname, self._data.table(), self._data.info)

    def slice(self, rindex: Any, allow_groups: bool = False) -> "DMatrix":
        """Copy some rows.

        Parameters
        ----------
        rindex : array-like of int
            The rows' numbers, counted from 0.
        allow_groups : bool, default=False
            Whether to accept a matrix that has groups. The result has none.

        Returns
        -------
        DMatrix
        """
        if self._data.info.group_starts is not None and not allow_groups:
            raise ValueError("slicing drops the groups; pass allow_groups=True, and set them again on the result")
        rows = np.asarray(rindex)
        if rows.ndim != 1 or not rows.size or rows.dtype.kind not in "iu":
            raise ValueError(f"rindex must list row numbers, but it has shape {rows.shape} and type {rows.dtype}")
        outside = rows[(rows < 0) | (rows >= self.num_row())]
        if len(outside):
            raise ValueError(f"rindex holds {outside[0]}, but the rows are numbered 0 to {self.num_row() - 1}")
        return matrix_of(self._data.take(rows))


def matrix_of(data: MatrixData) -> DMatrix:
    """A ``DMatrix`` around data that has already been read."""
    matrix = object.__new__(DMatrix)
    matrix._data = data
    return matrix


def shallow_copy(matrix: DMatrix) -> DMatrix:
    """A matrix that shares the values and bins of another, but whose fields can be set apart."""
    result = object.__new__(type(matrix))
    vars(result).update(vars(matrix), _data=copy(matrix._data))
    return result


def require_matrix(data: object, role: str, advice: str = "") -> None:
    if not isinstance(data, DMatrix):
        raise ValueError(f"{role} must be a DMatrix, not {type(data).__name__}{advice}")


def checked_max_bin(max_bin: int | None, ref: DMatrix | None) -> int:
    """The argument, or else that of the matrix ``ref``, or else the default."""
    if ref is not None and not isinstance(ref, DMatrix):
        raise ValueError(f"ref must be the training DMatrix, not {type(ref).__name__}")
    if max_bin is None:
        max_bin = DEFAULT_MAX_BIN if ref is None else ref.max_bin
    if not isinstance(max_bin, numbers.Integral) or max_bin < 2:
        raise ValueError(f"max_bin must be a whole number of at least 2, not {max_bin!r}")
    return int(max_bin)


def _known(field: str, fields: tuple[str, ...]) -> str:
    if field not in fields:
        raise ValueError(f"the field must be one of {', '.join(fields)}, not {field!r}")
    return field
