"""The matrices that are binned as they are made, and keep no copy of the features."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from typing import Any

from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix.matrix import DMatrix, checked_max_bin
from hornbeam.api.matrix.reading import check_split_mode, read_data
from hornbeam.data.batches import DataIter
from hornbeam.runtime.parallel.current import current_reducer


@with_entries_of(DMatrix)
class QuantileDMatrix(DMatrix):
    """A ``DMatrix`` that saves memory, because it makes no copy of the features.

    It refers to your own array or frame, so do not change that while you use the matrix: the next use of the values
    would be an error. Models and predictions are the same as with a ``DMatrix``.

    The features are binned at once. Binning waits for training inside a job across workers, and also where CuPy is
    installed, since training may then choose a GPU.

    Parameters
    ----------
    data : array, sparse matrix, frame, path or DataIter
        The features, in any form that ``DMatrix`` takes. From a ``DataIter``, the matrix keeps only the bins, in
        memory, and runs the iterator again to predict.
    label, weight, base_margin, missing, silent, feature_names, feature_types, nthread
        As for ``DMatrix``.
    max_bin : int, optional
        The greatest number of bins for a feature, which is at least 2. By default it is that of ``ref``, or else 256.
    ref : DMatrix, optional
        The training matrix, if this one is an evaluation set. An evaluation set needs no bins, so none are made.
    group, qid, label_lower_bound, label_upper_bound, feature_weights, enable_categorical
        As for ``DMatrix``.
    max_quantile_batches : int, optional
        It has no effect, and is accepted because XGBoost takes it.
    data_split_mode
        As for ``DMatrix``.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> dtrain = hornbeam.QuantileDMatrix(X[:350], y[:350], max_bin=64)
    >>> dvalid = hornbeam.QuantileDMatrix(X[350:], y[350:], ref=dtrain)
    >>> booster = hornbeam.train({}, dtrain, 20, evals=[(dvalid, "valid")], verbose_eval=False)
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
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        data_split_mode: int = 0,
    ) -> None:
        max_bin = checked_max_bin(max_bin, ref)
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
        self._data = read_data(
            data,
            "borrow",
            fields,
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types,
            nthread=nthread,
        )
        self._data.max_bin = max_bin
        if ref is None and current_reducer().size == 1 and (isinstance(data, DataIter) or not _gpu_may_train()):
            self._data.bin_at_once()


@with_entries_of(QuantileDMatrix)
class ExtMemQuantileDMatrix(QuantileDMatrix):
    """A matrix that keeps its bins on disk, for tables that are larger than memory.

    It gives exactly the model that the same rows give in memory. Its temporary file has no name, and is gone once the
    matrix or the process is. It trains on the CPU with ``tree_method="hist"``. It cannot be sliced, cross-validated,
    saved or pickled.

    Parameters
    ----------
    data : DataIter
        It gives the features and the labels in batches. Its ``cache_prefix`` chooses the folder for the file.
    missing, nthread, max_bin, ref, enable_categorical, max_quantile_batches
        As for ``QuantileDMatrix``.
    cache_host_ratio : float, optional
        It has no effect, and is accepted because XGBoost takes it.

    Raises
    ------
    ValueError
        If ``data`` is not a ``DataIter``, or gives other batches when it is run again.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> class Batches(hornbeam.DataIter):
    ...     def reset(self):
    ...         self.start = 0
    ...
    ...     def next(self, input_data):
    ...         if self.start >= len(X):
    ...             return False
    ...         rows = slice(self.start, self.start + 100)
    ...         input_data(data=X[rows], label=y[rows])
    ...         self.start += 100
    ...         return True
    >>> data = hornbeam.ExtMemQuantileDMatrix(Batches(cache_prefix="pages"))
    >>> hornbeam.train({}, data, 5)
    <hornbeam.Booster: reg:squarederror, 5 rounds, 10 features>
    """

    __module__ = "hornbeam"  # the name by which pickles find the class

    def __init__(
        self,
        data: DataIter,
        *,
        missing: float | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        cache_host_ratio: float | None = None,
    ) -> None:
        if not isinstance(data, DataIter):
            raise ValueError(f"ExtMemQuantileDMatrix takes a DataIter, not {type(data).__name__}; or use a DMatrix")
        max_bin = checked_max_bin(max_bin, ref)
        self._data = read_data(data, "disk", {}, missing=missing, nthread=nthread)
        self._data.max_bin = max_bin
        if ref is None and current_reducer().size == 1:
            self._data.bin_at_once()


@cache
def _gpu_may_train() -> bool:
    return find_spec("cupy") is not None
