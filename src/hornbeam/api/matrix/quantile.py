"""The matrices that are binned as they are made, and keep no copy of the features."""

from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from typing import Any

from hornbeam.api.matrix.matrix import DMatrix, checked_max_bin
from hornbeam.api.matrix.reading import check_split_mode, read_data
from hornbeam.data.batches import DataIter
from hornbeam.runtime.parallel.current import current_reducer


class QuantileDMatrix(DMatrix):
    """A matrix that is binned at once and makes no copy of the features.

    It borrows the user's memory, so its predictions are exact. Using values that have changed since is an error.
    From a ``DataIter`` it keeps only the bins, and runs the iterator again to predict. Binning waits for training
    across workers, and also where CuPy is installed, since training may then choose a GPU.

    Parameters
    ----------
    data, label, weight, base_margin, missing, silent, feature_names, feature_types, nthread
        As for ``DMatrix``.
    max_bin : int, optional
        The most bins for a feature. By default that of ``ref``, or else 256.
    ref : DMatrix, optional
        The training matrix. It marks this one as an evaluation set, which needs no bins.
    group, qid, label_lower_bound, label_upper_bound, feature_weights, enable_categorical, data_split_mode
        As for ``DMatrix``.
    max_quantile_batches : int, optional
        Has no effect.

    Examples
    --------
    >>> train = QuantileDMatrix(X, y)
    >>> valid = QuantileDMatrix(X_valid, y_valid, ref=train)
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


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """A matrix whose bins lie in pages on disk, for tables larger than memory.

    It gives the model that the same rows give in memory, bit for bit. The pages are in a private file without a
    name, which is gone once the matrix or the process is.

    Parameters
    ----------
    data : DataIter
        Gives the features and labels in batches. Its ``cache_prefix`` chooses the folder for the pages.
    missing : float, optional
        A value that means missing. NaN always does.
    nthread : int, optional
        The threads for binning. By default, all.
    max_bin : int, optional
        The most bins for a feature. By default that of ``ref``, or else 256.
    ref : DMatrix, optional
        The training matrix. It marks this one as an evaluation set, which needs no bins.
    enable_categorical, max_quantile_batches, cache_host_ratio
        Have no effect.

    Examples
    --------
    >>> train = ExtMemQuantileDMatrix(Files("train", cache_prefix="scratch/pages"))
    >>> valid = ExtMemQuantileDMatrix(Files("valid", cache_prefix="scratch/pages"), ref=train)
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
