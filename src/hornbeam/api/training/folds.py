"""A matrix split into folds, or into training and held-out rows. A ``Splitter`` chooses the rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import require_matrix
from hornbeam.data.info import Info
from hornbeam.data.inputs.xgboost_objects import refuse_xgboost_object
from hornbeam.data.splitting.splitter import Rows, Splitter
from hornbeam.learner.params.readers import number, whole
from hornbeam.runtime.optional import require

TakeRows = Callable[[DMatrix, Rows], DMatrix]
"""Makes a matrix, without groups, of some rows of another."""

_FRACTION = number("between 0 and 1", lambda value: 0 < value < 1)


@dataclass(frozen=True)
class Fold:
    """One of the ``Folds`` of a matrix: the rows to train on, and the rows that are held out.

    Attributes
    ----------
    train : DMatrix
        A copy of the rows to train on.
    test : DMatrix
        A copy of the rows that are held out.
    train_rows : ndarray of int
        The numbers of the training rows in the whole matrix.
    test_rows : ndarray of int
        The numbers of the held-out rows in the whole matrix.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> [fold.test_rows.tolist() for fold in hornbeam.Folds(data, 2, shuffle=False)]
    [[0, 1], [2, 3]]
    """

    train: DMatrix
    test: DMatrix
    train_rows: Rows
    test_rows: Rows


class Folds:
    """A matrix that is split into folds once, for several calls of ``cv``.

    Pass it to ``cv`` in place of the matrix. Each fold holds a copy of its rows, and keeps its bins from one call to
    the next. The bins come from the fold's own training rows alone. Iterating gives each ``Fold``, and ``len`` counts
    them.

    Parameters
    ----------
    data : DMatrix
        The rows to split, with their labels. The queries of a ranking matrix stay whole.
    nfold : int, default=3
        The number of folds, which is at least 2.
    stratified : bool, default=False
        Whether to give each fold the same shares of the classes. It needs scikit-learn, and cannot be combined with
        groups.
    folds : scikit-learn splitter, or list of (train rows, test rows), optional
        Splits of your own, such as ``TimeSeriesSplit()``. ``nfold``, ``stratified``, ``shuffle`` and ``seed`` are then
        not used.
    groups : array-like of shape (n_rows,), optional
        An id for each row, such as a customer's. Rows with the same id stay in one fold.
    shuffle : bool, default=True
        Whether to assign the rows to the folds at random. If False, they are taken in their order.
    seed : int, default=0
        The seed for shuffling.

    Raises
    ------
    ValueError
        If a fold would train and test on the same row or group.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> folds = hornbeam.Folds(data, 5)
    >>> tables = {depth: hornbeam.cv({"max_depth": depth}, folds, 20) for depth in (2, 6)}
    >>> min(tables, key=lambda depth: tables[depth]["test-rmse-mean"].min())
    2
    """

    def __init__(
        self,
        data: DMatrix,
        nfold: int = 3,
        *,
        stratified: bool = False,
        folds: Any = None,
        groups: Any = None,
        shuffle: bool = True,
        seed: int = 0,
    ) -> None:
        refuse_xgboost_object(data, "DMatrix")
        require_matrix(data, "dtrain")
        self.n_rows = data.num_row()
        queries = data._data.info.group_numbers
        together = queries
        if groups is not None:
            together = Info(self.n_rows, data.num_col()).updated(qid=groups).group_numbers
        if folds is None and stratified:
            if together is not None:
                raise ValueError("stratified folds would split the groups; pass folds=StratifiedGroupKFold() instead")
            require("sklearn", "stratified cv", "scikit-learn")
            from sklearn.model_selection import StratifiedKFold

            folds = StratifiedKFold(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
        if folds is None:
            n_units = self.n_rows if together is None else int(together.max()) + 1
            n_folds = whole(2, n_units)("nfold", nfold)
            splits = Splitter.of_groups(self.n_rows, together, seed).xgboost_folds(n_folds, shuffle)
        elif hasattr(folds, "get_n_splits"):
            splits = folds.split(np.empty((self.n_rows, 0)), data._data.info.label, together)
        else:
            splits = folds
        self._folds = [_fold(data, split, queries, together) for split in splits]
        if not self._folds:
            raise ValueError("folds is empty; an iterator of splits can be used only once")

    def __iter__(self) -> Iterator[Fold]:
        return iter(self._folds)

    def __len__(self) -> int:
        return len(self._folds)


def _slice(matrix: DMatrix, rows: Rows) -> DMatrix:
    return matrix.slice(rows, allow_groups=True)


def hold_out(
    matrix: DMatrix, fraction: float, seed: int, stratify: bool, take: TakeRows = _slice
) -> tuple[DMatrix, DMatrix]:
    """The rows to train on, and those that ``validation_fraction`` holds out.

    Queries stay whole, as do rows that repeat one another, and every class keeps a training row.
    """
    fraction = _FRACTION("validation_fraction", fraction)
    info = matrix._data.info
    seed = seed % 2**64
    queries = info.group_numbers
    if queries is None:
        splitter = Splitter.at_random(matrix._data, stratify and info.label is not None and info.label.ndim == 1, seed)
    else:
        splitter = Splitter.of_groups(info.n_rows, queries, seed)
    kept, held = splitter.hold_out_fraction(fraction)
    if not len(held):
        raise ValueError(f"validation_fraction finds nothing to hold out of these {info.n_rows} rows; use more data")
    return slice_with_queries(matrix, kept, queries, take), slice_with_queries(matrix, held, queries, take)


def _fold(data: DMatrix, split: Any, queries: Rows | None, together: Rows | None) -> Fold:
    try:
        train_rows, test_rows = map(np.asarray, split)
    except (TypeError, ValueError):
        raise ValueError(f"folds must be a splitter, or list (train rows, test rows), not {split!r:.60}") from None
    train, test = (slice_with_queries(data, rows, queries) for rows in (train_rows, test_rows))
    units = np.arange(data.num_row()) if together is None else together
    if (shared := np.isin(units[test_rows], units[train_rows], kind="table")).any():
        what = "it" if together is None else "its group"
        raise ValueError(f"a fold tests on row {test_rows[shared.argmax()]}, but also trains on {what}")
    return Fold(train, test, train_rows, test_rows)


def slice_with_queries(data: DMatrix, rows: Rows, queries: Rows | None, take: TakeRows = _slice) -> DMatrix:
    """As ``data.slice``, but rows stay in their queries, which are ``data._data.info.group_numbers``."""
    part = take(data, rows)
    if queries is not None:
        part.set_info(qid=queries[rows])
    return part
