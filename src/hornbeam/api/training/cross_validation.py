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
from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import shallow_copy
from hornbeam.api.training.folds import Fold, Folds
from hornbeam.api.training.loop import (
    DEFAULT_ROUNDS,
    given_custom_metric,
    run_rounds,
    start_training,
    take_count,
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
    """What ``cv(..., details=True)`` returns."""

    table: Any
    models: list[Booster]
    """One for each fold, cut at the best round if training stopped early."""

    folds: Folds
    _tests: list[DMatrix]  # as fpreproc left them

    @cached_property
    def predictions(self) -> NDArray[Any]:
        """For each row, that of the last fold to hold it out, or NaN if none does."""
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
    """Cross-validate: train a model for each fold, and score them all after every round.

    Parameters
    ----------
    params, num_boost_round, obj, maximize, callbacks, custom_metric, feval
        As for ``train``.
    dtrain : DMatrix or Folds
        ``Folds`` are split already, and keep their bins from one call to the next.
    nfold : int, default=3
    stratified : bool, default=False
        Give each fold the same shares of the classes.
    folds : scikit-learn splitter, or list of (train rows, test rows), optional
    metrics : str or list of str, optional
        They take the place of ``eval_metric``.
    early_stopping_rounds : int, optional
        Watch the mean of the last metric, and cut the table at the best round.
    fpreproc : callable, optional
        ``fpreproc(train, test, params)`` returns the three as one fold should use them.
    as_pandas : bool, default=True
        If False, or without pandas, the table is a dict of lists.
    verbose_eval : bool or int, optional
        Print the scores every so many rounds.
    show_stdv : bool, default=True
        Print their standard deviations too.
    seed : int, default=0
        The seed for shuffling the rows.
    shuffle : bool, default=True
    groups : array of shape (n_rows,), optional
        Rows with the same entry stay in one fold, as those of the matrix's own groups do.
    details : bool, default=False
        Return a ``CrossValidation``, which has the models and out-of-fold predictions beside the table.

    Returns
    -------
    pandas.DataFrame
        It has a row for each round, and columns such as ``test-rmse-mean`` and ``test-rmse-std``.

    Examples
    --------
    >>> table = cv({"eta": 0.1}, DMatrix(X, y), 500, nfold=5, early_stopping_rounds=20)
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
