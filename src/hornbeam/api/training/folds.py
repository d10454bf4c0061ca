"""A matrix split for cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import require_matrix
from hornbeam.data.info import Info
from hornbeam.learner.params.readers import whole
from hornbeam.runtime.optional import require

_Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Fold:
    train: DMatrix
    test: DMatrix
    train_rows: _Rows
    test_rows: _Rows


class Folds:
    """The folds of a matrix, which ``cv`` takes in its place. Each is binned once, however often it is used.

        folds = Folds(DMatrix(X, y), 5)
        tables = [cv({"max_depth": depth}, folds, 100) for depth in (4, 6, 8)]

    The arguments are those of ``cv``. A fold's bins come from its own training rows alone.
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
            splits = _even_splits(self.n_rows, together, nfold, np.random.RandomState(seed) if shuffle else None)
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


def _even_splits(
    n_rows: int, groups: _Rows | None, n_folds: int, random: np.random.RandomState | None
) -> Iterator[tuple[_Rows, _Rows]]:
    """XGBoost's folds, of rows or of whole groups, with the rows left in the matrix's order."""
    n_units = n_rows if groups is None else int(groups.max()) + 1
    n_folds = whole(2, n_units)("nfold", n_folds)
    order = np.arange(n_units) if random is None else random.permutation(n_units)
    for part in np.array_split(order, n_folds):
        held_out = np.zeros(n_units, bool)
        held_out[part] = True
        held_out = held_out if groups is None else held_out[groups]
        yield np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _fold(data: DMatrix, split: Any, queries: _Rows | None, together: _Rows | None) -> Fold:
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


def slice_with_queries(data: DMatrix, rows: _Rows, queries: _Rows | None) -> DMatrix:
    """As ``data.slice``, but rows stay in their queries, which are ``data._data.info.group_numbers``."""
    part = data.slice(rows, allow_groups=True)
    if queries is not None:
        part.set_info(qid=queries[rows])
    return part
