"""Tests a way of training on rows of a new id, and on rows later than any that it was trained on.

Random folds say nothing of either: each of their test rows has training rows of its own customer, and of the hours
before and after it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.automl.dataset import Dataset
from hornbeam.automl.roles import Roles
from hornbeam.data.splitting.key_columns import KeyColumn, find_key_columns
from hornbeam.data.splitting.splitter import Rows, Split, Splitter
from hornbeam.model.display.words import counted

NEW_ROWS_STAGE = "Validating on new rows"
_ID_FOLDS = 4
_ORIGINS = (5, 6, 7, 8, 9)  # in tenths of the rows; a model is trained up to each, and predicts all later rows
_LATEST_SHARE = 0.2  # of the rows, which are scored
_ENOUGH_TO_SCORE = 5000  # rows; the remaining folds of an id would change its score little

Predict = Callable[[Rows, Rows], NDArray[Any]]
"""Trains on the first rows of a matrix, and predicts the second."""


@dataclass(frozen=True)
class TestedSplit:
    """A split, and the predictions for its test rows."""

    train_rows: Rows
    test_rows: Rows
    predictions: NDArray[Any]


@dataclass(frozen=True)
class KeyTest:
    key: KeyColumn
    tested: list[TestedSplit]


@dataclass(frozen=True)
class NewRowScores:
    """How well a model predicted the rows with an id that was new to it, or the latest rows.

    Scores from a random split are too good for such rows, so ``tune`` and the Auto estimators measure these as well.

    Attributes
    ----------
    kind : {"id", "time"}
        Whether the rows had new ids, or were the latest.
    column : str
        The name of the column of ids or times.
    n_rows : int
        The number of rows that were scored.
    scores : dict of str to float
        The model's scores on those rows, by name.
    constant_scores : dict of str to float
        The scores of a constant prediction on the same rows.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> import pandas as pd
    >>> patients["seen"] = pd.date_range("2024-01-01", periods=len(patients))
    >>> result = hornbeam.tune(patients, "target", rounds=5, log=None)
    >>> [(each.kind, each.column) for each in result.new_row_scores]
    [('time', 'seen')]
    """

    kind: str
    column: str
    n_rows: int
    scores: dict[str, float]
    constant_scores: dict[str, float]

    @property
    def title(self) -> str:
        """A phrase that says which rows were scored."""
        return describe(self.kind, self.column, self.n_rows)


def describe(kind: str, column: str, n_rows: int) -> str:
    if kind == "time":
        return f"the latest {counted(n_rows, 'row')} by {column!r}, predicted from earlier ones"
    return f"{counted(n_rows, 'row')} whose {column!r} was new to the model"


def validate_keys(
    matrix: DMatrix, splitter: Splitter, roles: Roles, predict: Predict, for_intervals: bool = False
) -> list[KeyTest]:
    """A test for each key of the matrix. A score needs fewer splits than intervals.

    With an exposure, ``predict`` gives rates, and the tests hold totals.
    """
    tests = []
    for key, splits in key_splits(matrix, splitter, for_intervals, roles.names.time):
        tested = [TestedSplit(train, test, roles.totals(predict(train, test), test)) for train, test in splits]
        tests.append(KeyTest(key, tested))
    return tests


def key_splits(
    matrix: DMatrix, splitter: Splitter, for_intervals: bool = False, time: str | None = None
) -> Iterator[tuple[KeyColumn, list[Split]]]:
    """Each key that has a split whose training rows differ in their labels, as most objectives need."""
    labels = matrix.get_label()
    origins = _ORIGINS if for_intervals else _ORIGINS[-2:]
    for key in find_key_columns(matrix._data, time):
        if splits := [(train, test) for train, test in _splits(key, splitter, origins) if np.ptp(labels[train])]:
            yield key, splits if for_intervals else [splits[number] for number in _scored(key, splits)]


def score_key(test: KeyTest, dataset: Dataset, params: Mapping[str, Any]) -> NewRowScores:
    numbers = _scored(test.key, [(each.train_rows, each.test_rows) for each in test.tested])
    tested = [test.tested[number] for number in numbers]
    test_rows, predictions = pooled(tested)
    train_rows = np.concatenate([each.train_rows for each in tested])
    scores = dataset.score((train_rows, test_rows), predictions, params)
    return NewRowScores(test.key.kind, test.key.name, len(test_rows), *scores)


def pooled(tested: Sequence[TestedSplit]) -> tuple[Rows, NDArray[Any]]:
    """The test rows of all splits, and their predictions."""
    return np.concatenate([each.test_rows for each in tested]), np.concatenate([each.predictions for each in tested])


def _splits(key: KeyColumn, splitter: Splitter, origins: Sequence[int]) -> list[Split]:
    """Forward splits, or folds of whole ids. A row without an id is like one with a new id."""
    is_missing = np.isnan(key.values)
    distinct, ranks = np.unique(key.values[~is_missing], return_inverse=True)
    if key.kind == "time":
        timed = np.flatnonzero(~is_missing)
        forward = Splitter("time", ranks, splitter.seed).forward_splits(origins)
        return [(timed[earlier], timed[later]) for earlier, later in forward]
    groups = len(distinct) + splitter.units()[1]
    groups[~is_missing] = ranks
    return Splitter("group", groups, splitter.seed).folds(min(_ID_FOLDS, len(distinct)))


def _scored(key: KeyColumn, splits: Sequence[Split]) -> list[int]:
    """The positions of the splits that give the score: the one that tests the latest fifth, or enough of an id's."""
    sizes = np.array([len(test) for _, test in splits])
    if key.kind == "time":
        return [int(np.abs(sizes - _LATEST_SHARE * sum(map(len, splits[0]))).argmin())]
    return np.flatnonzero(sizes.cumsum() - sizes < _ENOUGH_TO_SCORE).tolist()
