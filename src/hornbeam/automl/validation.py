"""Cross-validation of a raw table. ``tune`` reads its table, and scores each setting, in the same way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.callbacks import TrainingCallback
from hornbeam.api.matrix import DMatrix
from hornbeam.api.training import train
from hornbeam.api.training.cross_validation import CrossValidation, cv
from hornbeam.api.training.folds import Folds
from hornbeam.automl.dataset import Dataset, read_dataset
from hornbeam.automl.fitting import check_queries, dataset_parameters, is_ranking, settled_task
from hornbeam.automl.new_rows import NEW_ROWS_STAGE, describe, key_splits
from hornbeam.automl.progress import stage_bars
from hornbeam.automl.roles import RoleNames
from hornbeam.data.splitting.splitter import Splitter
from hornbeam.io.source import ReadOptions
from hornbeam.learner.metrics.base import Metric
from hornbeam.learner.params.parse import build_params, read_params
from hornbeam.learner.params.readers import whole

Log = Callable[[str], None] | None
"""Is given each line of progress. None also hides the progress bars."""

LEARNING_RATE = 0.1
_MOST_ROUNDS = 5000
_PATIENCE = 20  # rounds at LEARNING_RATE; a lower rate waits longer


@dataclass(frozen=True)
class Problem:
    """A table, the way to split it, and the parameters that the user has fixed."""

    dataset: Dataset
    splitter: Splitter
    params: dict[str, Any]

    @property
    def metric(self) -> Metric:
        """The last one, as in early stopping."""
        return build_params(self.params).metrics[-1]

    @property
    def weight_unit(self) -> float:
        """The rows' mean weight if that is below 1, as with short exposures. ``min_child_weight`` is tuned in it."""
        weights = self.dataset.as_rates(self.params).weights
        return 1.0 if weights is None else min(1.0, float(weights.mean()))

    def matrix(self) -> DMatrix:
        matrix = self.dataset.as_rates(self.params).matrix(self.params.get("nthread"))
        if self.splitter.kind == "group" and is_ranking(self.params):  # or else auc would be taken within each group
            matrix.set_info(qid=self.splitter.keys)
        train(self.params, matrix, 0)  # finds a bad label now, even in a held-out row, and names its row in the table
        return matrix


@dataclass(frozen=True)
class Validation:
    """What ``cross_validate`` returns.

    Attributes
    ----------
    metric : str
        The name of the metric, such as "rmse".
    score : float
        The mean of ``fold_scores``.
    fold_scores : list of float
        The metric on the held-out rows of each fold.
    rounds : int
        The number of boosting rounds at which the scores were taken.
    table : dict of lists
        The scores after each round, as the columns of ``cv``'s table, such as ``test-mae-mean``.
    predictions : ndarray
        The out-of-fold prediction for each row that has a target. With ``time``, the first period has NaN. The rows of
        an ``eval_set`` come last, and then only they have predictions.
    new_row_scores : dict of str to float
        If the table has a time or an id that repeats, the metric on the latest rows and on rows with new ids. Each key
        describes its rows. It is empty if you chose the folds, as with ``group`` or ``time``.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> result = hornbeam.cross_validate(patients, "target", rounds=20)
    >>> result.metric, len(result.fold_scores), result.predictions.shape
    ('rmse', 5, (442,))
    """

    metric: str
    score: float
    fold_scores: list[float]
    rounds: int
    table: dict[str, list[float]] = field(repr=False)
    predictions: NDArray[Any] = field(repr=False)
    new_row_scores: dict[str, float]


def cross_validate(
    data: Any,
    target: str,
    *,
    metric: str | None = None,
    params: Mapping[str, Any] | None = None,
    rounds: int | None = None,
    nfold: int = 5,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    eval_set: Any = None,
    log: Log = None,
    **reading: Any,
) -> Validation:
    """Score one setting of the parameters on a file or a frame, by cross-validation.

    The table is read as ``read_table`` reads it, and columns of identifiers are left out. Without ``group`` or
    ``time``, the rows are split at random, class by class, and rows that repeat one another share a fold.

    Parameters
    ----------
    data : path or frame
        A file that ``read_table`` reads, or a pandas, polars or Arrow table.
    target : str
        The name of the column to predict. Its values show whether the task is regression or classification.
    metric : str, optional
        The metric by which models are compared and reported, such as "mae" or "auc". It does not change the objective.
        By default, it is the objective's own.
    params : dict, optional
        Parameters as for ``train``. ``learning_rate`` is 0.1 unless it is given, and ``seed`` also chooses the folds.
    rounds : int, optional
        The number of boosting rounds. By default, early stopping chooses it, up to 5,000.
    nfold : int, default=5
        The number of folds.
    group : str, optional
        A column whose equal values stay in one fold, such as a customer's id. It is not used as a feature.
    time : str, optional
        A column of dates or numbers. The rows are cut into periods, and each is predicted from the earlier ones. It
        cannot be combined with ``group``.
    weight : str, optional
        A column with each row's weight, in training and in the scores. It is not used as a feature.
    exposure : str, optional
        A column to which the target is in proportion, such as a policy's years. The folds score the rates, and the
        predictions are totals.
    eval_set : path or frame, optional
        A table with the same columns, which is scored in place of folds and is never trained on.
    log : callable, optional
        Any function, such as ``print``, switches on progress bars in a terminal. By default, there are none.
    **reading : object
        How to read the table. ``task`` is ``"regression"`` or ``"classification"``, where the target leaves that in
        doubt. ``drop`` lists columns to leave out, and ``text`` lists columns that are categorical although they look
        like numbers. The options of ``read_table``, such as ``encoding``, are taken too.

    Returns
    -------
    Validation
        It has the ``score``, the ``fold_scores``, the number of ``rounds`` and the out-of-fold ``predictions``.

    Raises
    ------
    ValueError
        If the table cannot be read or lacks a column that is named, or if ``params`` sets the number of rounds or early
        stopping.

    See Also
    --------
    hornbeam.cv : Cross-validate on a matrix, with more control.
    hornbeam.tune : Search for good parameters.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> patients = load_diabetes(as_frame=True).frame
    >>> result = hornbeam.cross_validate(patients, "target", metric="mae", params={"max_depth": 3})
    >>> round(result.score)
    46
    """
    roles = RoleNames(weight, exposure, group, time)
    return validate_problem(read_problem(data, target, metric, params, roles, eval_set, **reading), nfold, rounds, log)


def validate_problem(problem: Problem, nfold: int, rounds: int | None, log: Log) -> Validation:
    matrix = problem.matrix()
    metric = problem.metric.name
    roles = problem.dataset.roles
    own_split = roles.own_split
    folds = Folds(matrix, folds=[own_split] if own_split else problem.splitter.folds(whole(2)("nfold", nfold)))
    params = {"learning_rate": LEARNING_RATE} | problem.params
    result = validate(params, folds, rounds, log)
    scores = [model._scores(each.test)[metric] for model, each in zip(result.models, folds, strict=True)]
    means = result.table[f"test-{metric}-mean"]
    new_row_scores = {} if roles.decide_folds else _score_new_rows(problem, matrix, params, len(means), log)
    predictions = roles.totals(result.predictions)
    return Validation(metric, means[-1], scores, len(means), result.table, predictions, new_row_scores)


def _score_new_rows(
    problem: Problem, matrix: DMatrix, params: dict[str, Any], rounds: int, log: Log
) -> dict[str, float]:
    """The mean metric over each key's splits. One whose test rows have a single label is left out: it has no AUC."""
    found = {}
    labels = problem.dataset.labels
    for key, splits in key_splits(matrix, problem.splitter):
        if splits := [(training, test) for training, test in splits if np.ptp(labels[test])]:
            scores = []
            for training, test in splits:
                bars = stage_bars(NEW_ROWS_STAGE if log else None, rounds)
                model = train(params, matrix.slice(training), rounds, callbacks=bars)
                scores.append(model._scores(matrix.slice(test))[problem.metric.name])
            found[describe(key.kind, key.name, sum(len(test) for _, test in splits))] = float(np.mean(scores))
    return found


def validate(
    params: dict[str, Any], folds: Folds, rounds: int | None, log: Log, *callbacks: TrainingCallback
) -> CrossValidation:
    """``cv`` for ``rounds``, or else until more stop helping."""
    patience = round(_PATIENCE * max(1, LEARNING_RATE / (params["learning_rate"] or LEARNING_RATE)) ** 0.5)
    result: CrossValidation = cv(
        params,
        folds,
        _MOST_ROUNDS if rounds is None else whole(1)("rounds", rounds),
        early_stopping_rounds=patience if rounds is None else None,
        callbacks=[*callbacks, *stage_bars("Validating" if log else None, rounds)],
        as_pandas=False,
        details=True,
    )
    return result


def read_problem(
    data: Any,
    target: str,
    metric: str | None,
    params: Mapping[str, Any] | None,
    roles: RoleNames,
    validation: Any = None,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
    **options: Any,
) -> Problem:
    """The column of groups is no feature. The column of times is one, unless it is in ``drop``."""
    values = _read_fixed_params(metric, params)
    task = settled_task(task, values, roles)
    dataset = read_dataset(
        data, target, ReadOptions(**options), task=task, drop=drop, text=text, roles=roles, validation=validation
    )
    seed = abs(values.get("seed", 0))
    if (groups := dataset.roles.groups) is not None:
        splitter = Splitter("group", groups.astype(np.int64), seed)
    else:
        matrix = dataset.matrix(values.get("nthread"))
        splitter = dataset.roles.splitter(matrix._data, bool(dataset.target.classes), seed)
    values = dataset_parameters(values, dataset)
    check_queries(values, dataset)
    return Problem(dataset, splitter, values)


def _read_fixed_params(metric: str | None, params: Mapping[str, Any] | None) -> dict[str, Any]:
    values = read_params(params)
    for name in ("num_boost_round", "early_stopping_rounds", "disable_default_eval_metric"):
        if values.get(name):
            raise ValueError(f"{name} cannot be among the parameters here; see rounds and metric")
    if metric is not None:
        others = [name for name in values.get("eval_metric", ()) if name != metric]
        values |= read_params({"eval_metric": [*others, metric]})
    return values
