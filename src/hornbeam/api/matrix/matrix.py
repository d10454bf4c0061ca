"""``DMatrix``: XGBoost's methods, over the ``MatrixData`` that training and prediction take from it."""

import numbers
import os
from collections.abc import Iterable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.docstrings import with_entries_of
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
    """A table of features, with its labels, weights and groups, to train on or to predict.

    The matrix copies the values, so later changes to your array or frame do not affect it. ``QuantileDMatrix`` avoids
    that copy. Text and categorical columns become categorical features, and dates become seconds.

    Parameters
    ----------
    data : array, sparse matrix, frame, path or DataIter
        The features, of shape (n_rows, n_features). A frame may be from pandas, polars or Arrow. An entry that a sparse
        matrix does not store is zero. A path names a file from ``save_binary``, or a file of numbers, as in
        ``"train.txt?format=libsvm"`` and ``"train.csv?format=csv&label_column=0"``. A ``DataIter`` is gathered in
        memory or, if it has a ``cache_prefix``, is held as an ``ExtMemQuantileDMatrix`` holds it.
    label : array-like of shape (n_rows,) or (n_rows, n_targets), optional
        The numbers that the model is to predict. Classes are numbered from 0. Only training and scoring need labels.
    weight : array-like of shape (n_rows,) or (n_groups,), optional
        How much each row, or each group of rows, counts. No weight may be negative. By default, all count equally.
    base_margin : array-like of shape (n_rows,) or (n_rows, n_outputs), optional
        Each row's starting margin, in place of the model's base score. The logarithm of an exposure is a common one.
    missing : float, optional
        A value that means missing, as NaN and null always do. A model remembers the one that it was trained with.
    silent : bool, default=False
        It has no effect, and is accepted because XGBoost takes it.
    feature_names : list of str, optional
        The names of the columns. By default, a frame's own names are used, and an array has none.
    feature_types : list of str, optional
        Each column's type. ``"c"`` makes a column categorical, and ``"q"``, ``"float"``, ``"int"`` and ``"i"`` are
        numeric. By default, the types follow from the data.
    nthread : int, optional
        The number of threads for work on this matrix outside training. By default, all usable CPUs are used.
    group : array-like of shape (n_groups,), optional
        For ranking, the number of consecutive rows in each query. The sizes must add up to the number of rows.
    qid : array-like of shape (n_rows,), optional
        For ranking, each row's query, as a number or text. It takes the place of ``group``, and the rows may be in any
        order.
    label_lower_bound : array-like of shape (n_rows,), optional
        For the objective ``survival:aft``, the earliest time at which each row's event may have happened.
    label_upper_bound : array-like of shape (n_rows,), optional
        For ``survival:aft``, the latest such time. It is infinite for an event that has not yet happened.
    feature_weights : array-like of shape (n_features,), optional
        Each feature's relative chance of being drawn by the ``colsample`` parameters. By default, the chances are
        equal.
    enable_categorical : bool, default=True
        It has no effect, since categorical columns are always accepted.
    data_split_mode : int, default=0
        It must be 0, since workers can share data only by rows.

    Raises
    ------
    ValueError
        If the input cannot be read, or a field has the wrong length or a value that is not allowed. The message names
        the column, row or value.

    Examples
    --------
    >>> import hornbeam
    >>> import pandas as pd
    >>> flats = pd.DataFrame({"area": [48, 75, None], "town": ["Ayr", "Bath", "Ayr"], "price": [90, 310, 120]})
    >>> data = hornbeam.DMatrix(flats[["area", "town"]], label=flats["price"])
    >>> data.num_row(), data.feature_names, data.feature_types
    (3, ['area', 'town'], ['float', 'c'])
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
        """The number of threads for work on this matrix outside training. None stands for all usable CPUs."""
        return self._data.nthread

    @nthread.setter
    def nthread(self, nthread: int | None) -> None:
        self._data.nthread = nthread

    @property
    def max_bin(self) -> int:
        """The greatest number of bins for a feature, unless the training parameters set ``max_bin``."""
        return self._data.max_bin

    @max_bin.setter
    def max_bin(self, max_bin: int) -> None:
        self._data.max_bin = checked_max_bin(max_bin, None)

    @property
    def feature_names(self) -> list[str] | None:
        """The names of the columns, or None if they have none. Assign a list to rename them."""
        names = self._data.schema.names
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, feature_names: Iterable[str] | None) -> None:
        self._data.rename(partial(with_names, feature_names=listed(feature_names)))

    @property
    def feature_types(self) -> list[str] | None:
        """The types of the columns, or None if they are not known. ``"c"`` marks a categorical one."""
        types = self._data.schema.types
        return None if types is None else list(types)

    @feature_types.setter
    def feature_types(self, feature_types: Iterable[str] | None) -> None:
        self._data.rename(partial(with_types, feature_types=listed(feature_types)))

    def num_row(self) -> int:
        """Count the rows.

        Returns
        -------
        int
            The number of rows.
        """
        return self._data.n_rows

    def num_col(self) -> int:
        """Count the columns.

        Returns
        -------
        int
            The number of features. The label is not among them.
        """
        return self._data.schema.n_features

    def num_nonmissing(self) -> int:
        """Count the values that are not missing.

        Returns
        -------
        int
            Their number over all rows and columns. In a sparse matrix, only the stored entries count.
        """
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
        """Set or replace the labels, the weights or other fields.

        A field that is not given stays as it is. An empty list clears any field but the names and types.

        Parameters
        ----------
        label, weight, base_margin, group, qid, label_lower_bound, label_upper_bound
            As for ``DMatrix``.
        feature_names : list of str, optional
            New names for the columns.
        feature_types : list of str, optional
            New types for the columns, in which ``"c"`` marks a categorical one.
        feature_weights
            As for ``DMatrix``.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3]])
        >>> data.set_info(label=[0, 1, 1], weight=[2, 1, 1])
        >>> data.get_weight()
        array([2., 1., 1.], dtype=float32)
        """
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
        """Return a field of numbers by its name.

        Parameters
        ----------
        field : str
            One of "label", "weight", "base_margin", "label_lower_bound", "label_upper_bound" and "feature_weights".

        Returns
        -------
        ndarray
            A copy of the field, which is empty if the field is not set.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.get_float_info("label")
        array([0., 0., 8., 8.])
        """
        values = getattr(self._data.info, _known(field, FLOAT_FIELDS))
        return np.empty(0, np.float32) if values is None else np.array(values)

    @with_entries_of(get_float_info)
    def set_float_info(self, field: str, data: Any) -> None:
        """Set a field of numbers by its name.

        Parameters
        ----------
        field
            As for ``DMatrix.get_float_info``.
        data : array-like
            The values, in the shape that the constructor takes. An empty list clears the field.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.set_float_info("weight", [1, 1, 2, 2])
        """
        self.set_info(**{_known(field, FLOAT_FIELDS): data})

    set_float_info_npy2d = set_float_info

    def get_uint_info(self, field: str) -> NDArray[np.uint32]:
        """Return the row at which each query starts.

        Parameters
        ----------
        field : {"group_ptr"}
            The name of the field, of which there is only this one.

        Returns
        -------
        ndarray of shape (n_groups + 1,)
            The first row of each group, and then the number of rows. It is empty if the matrix has no groups.

        Examples
        --------
        >>> import hornbeam
        >>> hornbeam.DMatrix([[1], [2], [3]], group=[2, 1]).get_uint_info("group_ptr")
        array([0, 2, 3], dtype=uint32)
        """
        _known(field, ("group_ptr",))
        starts = self._data.info.group_starts
        return np.empty(0, np.uint32) if starts is None else starts.astype(np.uint32)

    def set_uint_info(self, field: str, data: Any) -> None:
        """Set the queries for ranking, in one of three forms.

        Parameters
        ----------
        field : {"group", "group_ptr", "qid"}
            Whether ``data`` has each group's size, each group's first row followed by the number of rows, or each row's
            query.
        data : array-like of int
            The values in that form.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.set_uint_info("group_ptr", [0, 3, 4])
        >>> data.get_group()
        array([3, 1], dtype=uint32)
        """
        if _known(field, ("group", "group_ptr", "qid")) == "group_ptr":
            field = "group"
            data = np.diff(np.asarray(data, np.int64))
        self.set_info(**{field: data})

    def get_label(self) -> NDArray[Any]:
        """Return the labels.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            A copy of the labels, which is empty if there are none.
        """
        return self.get_float_info("label")

    def set_label(self, label: Any) -> None:
        """Set or replace the labels.

        Parameters
        ----------
        label : array-like of shape (n_rows,) or (n_rows, n_targets)
            The numbers that the model is to predict. An empty list clears them.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.set_label([0, 0, 1, 1])
        """
        self.set_info(label=label)

    def get_weight(self) -> NDArray[np.float32]:
        """Return the weights.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_groups,)
            A copy of the weights, which is empty if there are none.
        """
        return self.get_float_info("weight")

    def set_weight(self, weight: Any) -> None:
        """Set or replace the weights.

        Parameters
        ----------
        weight : array-like of shape (n_rows,) or (n_groups,)
            How much each row, or each group of rows, counts. No weight may be negative. An empty list clears them.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.set_weight([1, 1, 0.5, 2])
        """
        self.set_info(weight=weight)

    def get_base_margin(self) -> NDArray[Any]:
        """Return the margins that the rows start from.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            A copy of the margins, which is empty if there are none.
        """
        return self.get_float_info("base_margin")

    def set_base_margin(self, margin: Any) -> None:
        """Set the margins that the rows start from, in place of the model's base score.

        Parameters
        ----------
        margin : array-like of shape (n_rows,) or (n_rows, n_outputs)
            The margins, such as another model's or the logarithm of an exposure. An empty list clears them.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> booster = hornbeam.train({}, data, 3)
        >>> data.set_base_margin(booster.predict(data, output_margin=True))
        >>> correction = hornbeam.train({}, data)
        """
        self.set_info(base_margin=margin)

    def get_group(self) -> NDArray[np.uint32]:
        """Return the sizes of the queries for ranking.

        Returns
        -------
        ndarray of shape (n_groups,)
            The number of rows in each group. It is empty if the matrix has no groups.
        """
        return np.diff(self.get_uint_info("group_ptr"))

    def set_group(self, group: Any) -> None:
        """Divide the rows into queries for ranking.

        Parameters
        ----------
        group : array-like of shape (n_groups,)
            The number of consecutive rows in each group. The sizes must add up to the number of rows.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.set_group([3, 1])
        """
        self.set_info(group=group)

    def get_data(self) -> "csr_matrix":
        """Return the values of the features.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_rows, n_features)
            The values that are not missing, as float32. A level is given by its code, or by its position among the
            column's levels.

        Raises
        ------
        ValueError
            If the matrix is kept on disk.

        Examples
        --------
        >>> import hornbeam
        >>> hornbeam.DMatrix([[1, 2], [3, 4]]).get_data().toarray()
        array([[1., 2.],
               [3., 4.]], dtype=float32)
        """
        return present_values(self._data.table())

    def get_categories(self, export_to_arrow: bool = False) -> FeatureCategories:
        """Return the levels of the categorical features.

        Parameters
        ----------
        export_to_arrow : bool, default=False
            It has no effect, since the result's ``to_arrow`` always works.

        Returns
        -------
        FeatureCategories
            Its ``to_arrow()`` lists each feature's levels, and ``empty()`` tells whether no feature is categorical.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.get_categories().empty()
        True
        """
        return FeatureCategories(self._data.schema)

    def get_quantile_cut(self) -> tuple[NDArray[np.uint64], NDArray[Any]]:
        """Return the edges of the bins into which training divides each feature.

        These are the bins that were made last. If there are none yet, they are made now, by the matrix's ``max_bin``.

        Returns
        -------
        starts : ndarray of shape (n_features + 1,)
            Feature ``j`` has ``edges[starts[j]:starts[j + 1]]``.
        edges : ndarray
            A numeric feature's edges go from minus to plus infinity. A categorical feature has the codes or positions
            of its levels. They are float32, unless a feature needs float64.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> starts, edges = data.get_quantile_cut()
        >>> edges[starts[0] : starts[1]]
        array([-inf,   2.,   3.,   4.,  inf], dtype=float32)
        """
        binned = self._data.latest_bins()
        return bin_edges(binned.cuts, binned.schema)

    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Save the features and all fields in a file that ``DMatrix(fname)`` reads. XGBoost cannot read it.

        Parameters
        ----------
        fname : path
            The file to write.
        silent : bool, default=True
            It has no effect, and is accepted because XGBoost takes it.

        Raises
        ------
        ValueError
            If the matrix is kept on disk.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.save_binary("train.buffer")
        >>> hornbeam.DMatrix("train.buffer").num_row()
        4
        """
        write_binary(fname, self._data.table(), self._data.info)

    def slice(self, rindex: Any, allow_groups: bool = False) -> "DMatrix":
        """Copy some of the rows into a new matrix.

        Parameters
        ----------
        rindex : array-like of int
            The numbers of the rows, counted from 0.
        allow_groups : bool, default=False
            Whether to accept a matrix that has groups. The result has none.

        Returns
        -------
        DMatrix
            Those rows in the order given, with their labels, weights and other fields.

        Raises
        ------
        ValueError
            If ``rindex`` is empty or names a row that does not exist, if the matrix has groups and ``allow_groups`` is
            False, or if the matrix is kept on disk.

        Examples
        --------
        >>> import hornbeam
        >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
        >>> data.slice([3, 0]).get_label()
        array([8., 0.])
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


with_entries_of(DMatrix)(DMatrix.set_info)  # not a decorator, since the class does not exist yet at the method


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
