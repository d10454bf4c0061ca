"""Cross-validation: a booster for each fold, all advancing a round at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.booster import Booster, Evals
from hornbeam.api.callbacks import CallbackContainer, EvalsLog, TrainingCallback
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import shallow_copy
from hornbeam.api.training.folds import Fold, Folds
from hornbeam.api.training.loop import (
    DEFAULT_ROUNDS,
    given_custom_metric,
    run_rounds,
    start_training,
    take_count,
    train,
    with_default_callbacks,
)
from hornbeam.errors import unsupported
from hornbeam.learner.boosting.custom import UserMetric, UserObjective
from hornbeam.learner.params.parse import UserParams, build_params, read_params
from hornbeam.runtime.parallel.current import current_reducer
from hornbeam.runtime.parallel.team import Team, team

Preprocess = Callable[[DMatrix, DMatrix, dict[str, Any]], tuple[DMatrix, DMatrix, UserParams]]


@dataclass(frozen=True)
class CrossValidation:
    """What ``cv`` returns with ``details=True``: the scores, the folds' models and their predictions.

    Attributes
    ----------
    table : pandas.DataFrame or dict of lists
        The scores of each round, as ``cv`` returns them without ``details``.
    models : list of Booster
        The model of each fold. With early stopping, each is cut at the round that has the best mean score.
    folds : Folds
        The folds, in the order of ``models``.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> result = hornbeam.cv({"max_depth": 2}, data, 20, nfold=5, details=True)
    >>> len(result.models), result.predictions.shape
    (5, (442,))
    """

    table: Any
    models: list[Booster]
    folds: Folds
    _tests: list[DMatrix]  # as fpreproc left them

    @cached_property
    def predictions(self) -> NDArray[Any]:
        """Each row's prediction by the last fold that held it out, or NaN if no fold did."""
        parts = [model.predict(test) for model, test in zip(self.models, self._tests, strict=True)]
        predictions = np.full((self.folds.n_rows, *parts[0].shape[1:]), np.nan, np.result_type(*parts))
        for fold, part in zip(self.folds, parts, strict=True):
            if len(part) != len(fold.test_rows):
                raise ValueError("fpreproc has changed the test rows, so there are no out-of-fold predictions")
            predictions[fold.test_rows] = part
        return predictions


@dataclass(frozen=True)
class FoldModel:
    """One fold's booster and matrices, under XGBoost's names."""

    bst: Booster
    dtrain: DMatrix
    dtest: DMatrix

    @property
    def sets(self) -> dict[str, DMatrix]:
        return {"train": self.dtrain, "test": self.dtest}


class FoldModels:
    """The model that callbacks see. What they set goes to every fold."""

    def __init__(self, cvfolds: list[FoldModel], threads: Team) -> None:
        self.cvfolds = cvfolds
        self._threads = threads

    def update(self, dtrain: Any, iteration: int, fobj: UserObjective | None) -> None:
        for fold in self.cvfolds:
            fold.bst._trainer_for(fold.dtrain, fobj, self._threads)  # all folds share one team of threads
            fold.bst.update(fold.dtrain, iteration, fobj)

    def set_param(self, params: UserParams | str, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def set_attr(self, **attributes: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)

    def attr(self, key: str) -> str | None:
        return self.cvfolds[0].bst.attr(key)

    def num_boosted_rounds(self) -> int:
        return self.cvfolds[0].bst.num_boosted_rounds()

    @property
    def best_iteration(self) -> int:
        return self.cvfolds[0].bst.best_iteration

    @property
    def best_score(self) -> float:
        return self.cvfolds[0].bst.best_score

    def __getitem__(self, rounds: slice) -> "FoldModels":
        return FoldModels([replace(fold, bst=fold.bst[rounds]) for fold in self.cvfolds], self._threads)


class _FoldCallbacks(CallbackContainer):
    """Each score is the folds' (mean, standard deviation)."""

    def _scores(self, model: Any, evals: Evals | None) -> dict[str, dict[str, Any]]:
        folds: list[FoldModel] = model.cvfolds
        if not self.history:
            self._find_directions(folds[0].bst, folds[0].dtest)
        scores = {}
        for name in ("train", "test"):
            each = [fold.bst._scores(fold.sets[name], self.metric, self.output_margin) for fold in folds]
            values = np.array([list(fold.values()) for fold in each])
            pairs = zip(values.mean(axis=0).tolist(), values.std(axis=0).tolist(), strict=True)
            scores[name] = dict(zip(each[0], pairs, strict=True))
        return scores


@with_entries_of(train, Folds)
def cv(
    params: UserParams,
    dtrain: DMatrix | Folds,
    num_boost_round: int | None = None,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: UserObjective | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Preprocess | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: UserMetric | None = None,
    feval: UserMetric | None = None,
    groups: Any = None,
    details: bool = False,
) -> Any:
    """Cross-validate parameters: train a model for each fold, and score them all after every round.

    Parameters
    ----------
    params
        As for ``train``.
    dtrain : DMatrix or Folds
        The rows, with their labels. The queries of a ranking matrix stay whole. ``Folds`` are split already, and keep
        their bins from one call to the next.
    num_boost_round
        As for ``train``.
    nfold, stratified, folds
        As for ``Folds``.
    metrics : str or list of str, default=()
        The metrics to report. If there are any, they take the place of the parameter ``eval_metric``.
    obj, maximize
        As for ``train``.
    early_stopping_rounds : int, optional
        Training stops after this many rounds without a better mean of the last metric on the held-out rows, and the
        table is cut at the best round. By default, all rounds are trained.
    fpreproc : callable, optional
        It is called for each fold as ``fpreproc(train, test, params)``, and returns the three as that fold should use
        them.
    as_pandas : bool, default=True
        Whether the table is a frame. If False, or if pandas is not installed, it is a dict of lists.
    verbose_eval : bool or int, optional
        True prints the scores after every round, and a number prints them once in that many rounds. By default, nothing
        is printed.
    show_stdv : bool, default=True
        Whether the printed scores have their standard deviations.
    seed
        As for ``Folds``.
    callbacks : list of TrainingCallback, optional
        Objects that are called before and after each round. Each score that they see is a pair of the folds' mean and
        standard deviation. The model that they see has ``cvfolds``, each with ``bst``, ``dtrain`` and ``dtest``.
    shuffle
        As for ``Folds``.
    custom_metric, feval
        As for ``train``.
    groups
        As for ``Folds``.
    details : bool, default=False
        Whether to return a ``CrossValidation``, which has the models and the out-of-fold predictions beside the table.

    Returns
    -------
    pandas.DataFrame, dict of lists, or CrossValidation
        The table has a row for each round. Its columns, such as ``train-rmse-mean`` and ``test-rmse-std``, hold the
        mean and the standard deviation of the folds' scores.

    Raises
    ------
    ValueError
        If a fold would train and test on the same row or group, or if it is called inside a job across workers.

    See Also
    --------
    hornbeam.cross_validate : Cross-validate on a file or a frame, without making a matrix.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> data = hornbeam.DMatrix(X, y)
    >>> table = hornbeam.cv({"max_depth": 2}, data, 500, nfold=5, early_stopping_rounds=10)
    >>> list(table.columns)
    ['train-rmse-mean', 'train-rmse-std', 'test-rmse-mean', 'test-rmse-std']
    >>> round(table["test-rmse-mean"].iloc[-1])
    56
    """
    if current_reducer().size > 1:
        raise unsupported("cv across workers; call train for each fold")
    values = read_params(params) | read_params({"eval_metric": metrics or None})
    n_rounds = take_count("num_boost_round", num_boost_round, values, DEFAULT_ROUNDS)
    early_stopping_rounds = take_count("early_stopping_rounds", early_stopping_rounds, values, 0)
    all_callbacks = with_default_callbacks(callbacks, verbose_eval, early_stopping_rounds, maximize, show_stdv)
    container = _FoldCallbacks(all_callbacks, given_custom_metric(custom_metric, feval), output_margin=obj is not None)
    if not isinstance(dtrain, Folds):
        dtrain = Folds(dtrain, nfold, stratified=stratified, folds=folds, groups=groups, shuffle=shuffle, seed=seed)
    elif stratified or folds is not None or groups is not None or nfold not in (3, len(dtrain)):
        raise ValueError("dtrain is already split; pass nfold, stratified, folds and groups to Folds")
    if fpreproc is None:
        fold_models = [FoldModel(Booster(values), fold.train, fold.test) for fold in dtrain]
    else:
        fold_models = [_preprocessed(fold, fpreproc, params, metrics) for fold in dtrain]
    with team(values.get("nthread")) as threads:
        model = train_folds(fold_models, n_rounds, obj, container, threads)
    n_kept = None if model.attr("best_iteration") is None else model.best_iteration + 1
    table = _table(container.history, [metric.name for metric in build_params(values).metrics], n_kept, as_pandas)
    if not details:
        return table
    return CrossValidation(table, [fold.bst for fold in model.cvfolds], dtrain, [fold.dtest for fold in model.cvfolds])


def _preprocessed(fold: Fold, fpreproc: Preprocess, params: UserParams, metrics: str | Sequence[str]) -> FoldModel:
    """The function gets matrices of its own, and the parameters as the user spelled them."""
    spelled = dict(params or {}) | {"eval_metric": read_params(params).get("eval_metric")}
    given = {name: value for name, value in spelled.items() if value is not None}
    train, test, own = fpreproc(shallow_copy(fold.train), shallow_copy(fold.test), given)
    return FoldModel(Booster(read_params(own) | read_params({"eval_metric": metrics or None})), train, test)


def train_folds(
    fold_models: list[FoldModel], n_rounds: int, obj: UserObjective | None, container: CallbackContainer, threads: Team
) -> FoldModels:
    """Add rounds to all folds in step, until a callback stops them."""
    model: Any = FoldModels(fold_models, threads)
    try:
        for number, fold in enumerate(fold_models):
            try:
                start_training(fold.bst, fold.dtrain, obj, fold.sets, threads)
            except ValueError as error:
                raise ValueError(f"fold {number}: {error}") from error
        model = container.before_training(model, n_rounds)
        run_rounds(model, fold_models[0].dtrain, n_rounds, obj, None, container)
        for fold in model.cvfolds:
            fold.bst._trainer_for(fold.dtrain, obj, threads).check_not_diverged()
        finished: FoldModels = container.after_training(model)  # type: ignore[assignment]
        return finished
    finally:
        for fold in fold_models:
            fold.bst.reset()


def _table(history: EvalsLog, built_in: list[str], n_rounds: int | None, as_pandas: bool) -> Any:
    """XGBoost's columns in its order, with custom metrics last. Without pandas, they are a dict of lists."""
    names = [(name, metric) for name, metrics in history.items() for metric in metrics]
    columns = {
        f"{name}-{metric}-{statistic}": [pair[i] for pair in history[name][metric][:n_rounds]]
        for name, metric in sorted(names, key=lambda pair: pair[1] not in built_in)
        for i, statistic in enumerate(("mean", "std"))
    }
    if not as_pandas or find_spec("pandas") is None:
        return columns
    import pandas as pd

    return pd.DataFrame(columns)
