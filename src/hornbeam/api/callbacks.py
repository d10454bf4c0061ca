"""Hooks into ``train`` and ``cv``, with XGBoost's names."""

import math
import os
import pickle
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from hornbeam.api.booster import Booster, Evals
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.matrix import DMatrix
from hornbeam.data.inputs.xgboost_objects import refuse_xgboost_object
from hornbeam.learner.boosting.custom import UserMetric, find_directions
from hornbeam.learner.metrics.registry import METRICS
from hornbeam.learner.params.readers import number, whole
from hornbeam.model.formats.atomic import write_atomically
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.current import communicator_print, current_reducer

_PUBLIC_MODULE = "hornbeam.callback"  # where pickles find these classes

EvalsLog = dict[str, dict[str, list[Any]]]
"""``log[set name][metric name]`` has a score for each round so far. In ``cv``, it is (mean, standard deviation)."""


class TrainingCallback:
    """The base class for code of your own that runs during training.

    Override any of its four methods, and pass an instance in the ``callbacks`` of ``train``, ``cv`` or an estimator.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> class StopWhenGood(hornbeam.callback.TrainingCallback):
    ...     def after_iteration(self, model, epoch, evals_log):
    ...         return evals_log["train"]["rmse"][-1] < 1
    >>> booster = hornbeam.train({}, data, 100, [(data, "train")], verbose_eval=False, callbacks=[StopWhenGood()])
    >>> booster.num_boosted_rounds()
    7
    """

    __module__ = _PUBLIC_MODULE

    EvalsLog: TypeAlias = EvalsLog

    def before_training(self, model: Booster) -> Booster:
        """Run once, before the first round.

        Parameters
        ----------
        model : Booster
            The model in training. In ``cv``, it is an object whose ``cvfolds`` each have a booster as ``bst``.

        Returns
        -------
        Booster
            The model to train, which is usually the one that was given.
        """
        return model

    @with_entries_of(before_training)
    def after_training(self, model: Booster) -> Booster:
        """Run once, after the last round.

        Parameters
        ----------
        model
            As for ``TrainingCallback.before_training``.

        Returns
        -------
        Booster
            The model that training is to return, which is usually the one that was given.
        """
        return model

    @with_entries_of(before_training)
    def before_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        """Run before each round.

        Parameters
        ----------
        model
            As for ``TrainingCallback.before_training``.
        epoch : int
            The number of the round. It starts at 0 in each training, even one that continues from a model.
        evals_log : dict
            The scores so far, as ``evals_log[set name][metric name][epoch]``. In ``cv``, each is a pair of the folds'
            mean and standard deviation.

        Returns
        -------
        bool
            True stops training, without this round.
        """
        return False

    @with_entries_of(before_iteration)
    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        """Run after each round, once the evaluation sets have been scored.

        Parameters
        ----------
        model, epoch, evals_log
            As for ``TrainingCallback.before_iteration``.

        Returns
        -------
        bool
            True stops training after this round.
        """
        return False


class EarlyStopping(TrainingCallback):
    """Stop training once the score on an evaluation set no longer improves.

    It sets the model's ``best_iteration`` and ``best_score``. It offers more choices than the argument
    ``early_stopping_rounds``, which adds one of these callbacks.

    Parameters
    ----------
    rounds : int
        Training stops after this many rounds in a row without a better score.
    metric_name : str, optional
        The metric to watch. By default, it is the last one.
    data_name : str, optional
        The name of the evaluation set to watch. By default, it is the last one.
    maximize : bool, optional
        Whether a higher score is better. By default, this is known from a built-in metric's name, and found out by
        trying a custom metric.
    save_best : bool, default=True
        Whether to cut the model at the best round. If False, it keeps the later rounds too.
    min_delta : float, default=0.0
        A score counts as better only if it improves on the best by more than this.

    Raises
    ------
    ValueError
        During training, if there is no such evaluation set or metric, or if the score is NaN.

    Examples
    --------
    >>> import hornbeam
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> dtrain = hornbeam.DMatrix(X[:350], y[:350])
    >>> evals = [(hornbeam.DMatrix(X[350:], y[350:]), "valid")]
    >>> stopping = hornbeam.callback.EarlyStopping(rounds=10, save_best=False)
    >>> booster = hornbeam.train({}, dtrain, 500, evals, verbose_eval=False, callbacks=[stopping])
    >>> booster.num_boosted_rounds() - (booster.best_iteration + 1)
    10
    """

    __module__ = _PUBLIC_MODULE

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool = True,
        min_delta: float = 0.0,
    ) -> None:
        self.rounds = whole(1)("rounds", rounds)
        self.min_delta = number("of 0 or more", lambda value: value >= 0)("min_delta", min_delta)
        self.metric_name = metric_name
        self.data_name = data_name
        self.maximize = maximize
        self.save_best = save_best
        self.directions: dict[str, bool] = {}
        """Whether higher is better, for the custom metrics that have shown it."""

        self._best: tuple[int, float] | None = None  # the model's round, and its score
        self._best_trees: list[list[Tree]] = []  # as they were in the best round: later dropout reweights them
        self._sign = 0  # 1 if higher is better and -1 if lower is, once the metric is known

    def __getstate__(self) -> dict[str, Any]:
        """Trees that an interrupted training has left here stay out of a pickle, which names no inner class."""
        return vars(self) | {"_best": None, "_best_trees": []}

    def before_training(self, model: Booster) -> Booster:
        self._best = None
        self._sign = 0
        self.directions = {}
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        metrics = evals_log[_watched("evaluation set", self.data_name, evals_log)]
        name = _watched("metric", self.metric_name, metrics)
        score = _score_parts(metrics[name][-1])[0]
        current = model.num_boosted_rounds() - 1
        if math.isnan(score):
            raise ValueError(f"early stopping watches {name}, which is NaN in round {current}")
        self._sign = self._sign or self._direction(name)
        if self._best is None or self._sign * (score - self._best[1]) > self.min_delta:
            self._best = (current, score)
            self._best_trees = [each._model.forest.trees[:] for each in _boosters(model)]
        self._record_best(model)
        return bool(current - self._best[0] >= self.rounds)

    def _record_best(self, model: Booster) -> None:
        """This is done in every round, since a booster forgets its best one when its data or parameters change."""
        if self._best is not None:
            model.set_attr(best_iteration=self._best[0], best_score=self._best[1])

    def _direction(self, name: str) -> int:
        if self.maximize is not None:
            return 1 if self.maximize else -1
        if name in self.directions:
            return 1 if self.directions[name] else -1
        if name.partition("@")[0] not in METRICS:
            raise ValueError(
                f"early stopping cannot tell whether a higher {name} is better; pass maximize, "
                f"which an estimator takes in callbacks=[EarlyStopping({self.rounds}, maximize=...)]"
            )
        return 1 if METRICS[name.partition("@")[0]].maximize else -1

    def after_training(self, model: Booster) -> Booster:
        if self._best is not None and self._best[0] >= model.num_boosted_rounds():  # another callback cut the model
            self._best = None
        if self._best is not None and self.save_best:
            model = model[: self._best[0] + 1]
            for booster, trees in zip(_boosters(model), self._best_trees, strict=True):
                booster._model.forest.trees = trees
        self._record_best(model)
        self._best_trees = []
        return model


class TimeLimit(TrainingCallback):
    """Stop training when a time budget is spent.

    Parameters
    ----------
    seconds : float
        The budget, counted from the start of the first round, so binning is not part of it. The round in which the time
        runs out is finished.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> booster = hornbeam.train({}, data, 1_000_000, callbacks=[hornbeam.callback.TimeLimit(seconds=0.05)])
    >>> booster.num_boosted_rounds() < 1_000_000
    True
    """

    __module__ = _PUBLIC_MODULE

    def __init__(self, seconds: float) -> None:
        self.seconds = number("of 0 or more", lambda value: value >= 0)("seconds", seconds)

    def before_training(self, model: Booster) -> Booster:
        self._deadline = time.monotonic() + self.seconds
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        return bool(time.monotonic() >= self._deadline)


class EvaluationMonitor(TrainingCallback):
    """Print the scores of the evaluation sets during training.

    The argument ``verbose_eval`` adds one of these callbacks, so set that to False when you pass your own.

    Parameters
    ----------
    rank : int, default=0
        In a job across workers, the worker that prints.
    period : int, default=1
        The scores are printed once in this many rounds, and after the last.
    show_stdv : bool, default=False
        In ``cv``, whether to add the standard deviation of the folds' scores.
    logger : callable, optional
        A function that is given each line, such as ``logging.info``. By default, the lines are printed.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> monitor = hornbeam.callback.EvaluationMonitor(period=2)
    >>> booster = hornbeam.train({}, data, 4, [(data, "train")], verbose_eval=False, callbacks=[monitor])
    [0] train-rmse:3.20000
    [2] train-rmse:2.04800
    [3] train-rmse:1.63840
    """

    __module__ = _PUBLIC_MODULE

    def __init__(
        self, rank: int = 0, period: int = 1, show_stdv: bool = False, logger: Callable[[str], None] | None = None
    ) -> None:
        self.show_stdv = show_stdv
        self.printer_rank = rank
        self.period = whole(1)("period", period)
        self._logger = logger
        self._unprinted: tuple[int, EvalsLog] | None = None

    def before_training(self, model: Booster) -> Booster:
        self._unprinted = None
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        self._unprinted = epoch, evals_log
        if epoch % self.period == 0:
            self._print()
        return False

    def after_training(self, model: Booster) -> Booster:
        self._print()
        return model

    def _print(self) -> None:
        if self._unprinted is None:
            return
        epoch, log = self._unprinted
        self._unprinted = None
        scores = [f"\t{name}:{text}" for name, text in _latest_scores(log, self.show_stdv).items()]
        if scores and (current_reducer().size == 1 or current_reducer().rank == self.printer_rank):
            log_line = self._logger or communicator_print
            log_line(f"[{epoch}]" + "".join(scores))


class ProgressBar(TrainingCallback):
    """Show a bar with the rounds done, the time left and the latest scores.

    Parameters
    ----------
    **options : object
        Arguments for tqdm, which draws the bar, such as ``desc="Training"`` or ``leave=False``.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> booster = hornbeam.train({}, data, 100, callbacks=[hornbeam.callback.ProgressBar(desc="Training")])
    """

    __module__ = _PUBLIC_MODULE

    def __init__(self, **options: Any) -> None:
        self.options = options
        self.n_rounds: int | None = None
        self._bar: Any = None

    def before_training(self, model: Booster) -> Booster:
        from tqdm import tqdm

        self._bar = tqdm(**({"total": self.n_rounds, "unit": " rounds"} | self.options))
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        self._bar.set_postfix(_latest_scores(evals_log, show_stdv=False), refresh=False)
        self._bar.update()
        return False

    def after_training(self, model: Booster) -> Booster:
        self._bar.close()
        self._bar = None  # a bar cannot be pickled
        return model


class LearningRateScheduler(TrainingCallback):
    """Change the learning rate from round to round.

    Rate number ``i`` is set *after* round ``i``, so the first round uses the parameter ``learning_rate``.

    Parameters
    ----------
    learning_rates : callable or list of float
        A function from the round's number, counted from 0, to a rate, or a list with a rate for each round.

    Raises
    ------
    ValueError
        During training, if the list is shorter than the number of rounds.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> decay = hornbeam.callback.LearningRateScheduler(lambda epoch: 0.3 * 0.95 ** (epoch + 1))
    >>> booster = hornbeam.train({"learning_rate": 0.3}, data, 20, callbacks=[decay])
    """

    __module__ = _PUBLIC_MODULE

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not hasattr(learning_rates, "__len__"):
            raise ValueError(f"learning_rates must be a function or a list, not {learning_rates!r}")
        self.learning_rates = learning_rates

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise ValueError(f"learning_rates has {len(rates)} entries, and needs one for each round")
        model.set_param("learning_rate", rates(epoch) if callable(rates) else rates[epoch])
        return False


class TrainingCheckPoint(TrainingCallback):
    """Save the model at intervals, so that an interrupted training can go on.

    By default it writes ``model_100.ubj`` after round 100, counted from 0, then ``model_200.ubj``, and so on. A file is
    either whole or absent. In a job across workers, only the first worker writes. ``cv`` refuses this callback.

    Parameters
    ----------
    directory : path
        The folder for the files. It is made if it does not exist.
    name : str, default="model"
        The start of each file's name.
    as_pickle : bool, default=False
        Whether to write pickles, whose names end in ``.pkl``, in place of model files.
    interval : int, default=100
        The number of rounds from one file to the next.

    Attributes
    ----------
    default_format : {"ubj", "json"}
        The encoding of the model files, and the end of their names. It is "ubj" unless you set it, on the class or on
        an instance.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> saver = hornbeam.callback.TrainingCheckPoint("checkpoints", interval=10)
    >>> booster = hornbeam.train({}, data, 25, callbacks=[saver])
    >>> saver.latest().name
    'model_20.ubj'
    >>> hornbeam.train({}, data, 4, xgb_model=saver.latest()).num_boosted_rounds()
    25
    """

    __module__ = _PUBLIC_MODULE

    default_format = "ubj"

    def __init__(
        self, directory: str | os.PathLike[str], name: str = "model", as_pickle: bool = False, interval: int = 100
    ) -> None:
        self.directory = Path(directory).expanduser()
        self.name = name
        self.interval = whole(1)("interval", interval)
        self._as_pickle = as_pickle

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles from 0.2.0 hold the suffix in place of ``_as_pickle``."""
        vars(self).update({"_as_pickle": state.pop("_suffix", None) == ".pkl"} | state)

    @property
    def _suffix(self) -> str:
        return ".pkl" if self._as_pickle else f".{self.default_format}"

    def latest(self) -> Path | None:
        """Find the saved file that has the most rounds.

        Returns
        -------
        pathlib.Path or None
            The file, or None if there is none. Unless it is a pickle, you can pass it to ``train`` as ``xgb_model``.
        """
        pattern = re.compile(rf"{re.escape(self.name)}_(\d+){re.escape(self._suffix)}")
        found = {int(match[1]): path for path in self.directory.glob("*") if (match := pattern.fullmatch(path.name))}
        return found[max(found)] if found else None

    def before_training(self, model: Booster) -> Booster:
        if not isinstance(model, Booster):
            raise ValueError("TrainingCheckPoint saves one model, but cv trains several; see cv's details=True")
        self.directory.mkdir(parents=True, exist_ok=True)
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        number = model.num_boosted_rounds() - 1
        if number and number % self.interval == 0 and current_reducer().rank == 0:
            content = pickle.dumps(model) if self._as_pickle else bytes(model.save_raw(self.default_format))
            write_atomically(self.directory / f"{self.name}_{number}{self._suffix}", content)
        return False


class CallbackContainer:
    """Score each round and run a list of callbacks, as ``train`` does. Only a training loop of your own needs it.

    Parameters
    ----------
    callbacks : list of TrainingCallback
        The callbacks, which are run in this order.
    metric : callable, optional
        A further metric: ``metric(predictions, matrix)`` returns a name and a score, or a list of such pairs.
    output_margin : bool, default=True
        Whether ``metric`` is given margins. If False, it is given predictions, such as probabilities.

    Attributes
    ----------
    history : dict
        The scores so far, as ``history[set name][metric name][epoch]``.

    Examples
    --------
    >>> import hornbeam
    >>> data = hornbeam.DMatrix([[1], [2], [3], [4]], label=[0, 0, 8, 8], feature_names=["age"])
    >>> container = hornbeam.callback.CallbackContainer([hornbeam.callback.EvaluationMonitor()])
    >>> booster = container.before_training(hornbeam.Booster())
    >>> evals = [(data, "train")]
    >>> for epoch in range(2):
    ...     if container.before_iteration(booster, epoch, data, evals):
    ...         break
    ...     booster.update(data, epoch)
    ...     if container.after_iteration(booster, epoch, data, evals):
    ...         break
    [0] train-rmse:3.20000
    [1] train-rmse:2.56000
    >>> booster = container.after_training(booster)
    """

    __module__ = _PUBLIC_MODULE

    def __init__(
        self, callbacks: Sequence[TrainingCallback], metric: UserMetric | None = None, output_margin: bool = True
    ) -> None:
        for callback in callbacks:
            if not isinstance(callback, TrainingCallback):
                # It could be called, but one that tests for xgboost.Booster, as Optuna's does, would go wrong.
                refuse_xgboost_object(callback, "callback.TrainingCallback")
                raise ValueError(f"callbacks must be instances of hornbeam.callback.TrainingCallback, not {callback!r}")
        if metric is not None and not callable(metric):
            raise ValueError(f"a custom metric must be a function, not {metric!r}; names go in params' eval_metric")
        self.callbacks = list(callbacks)
        self.metric = metric
        self.output_margin = output_margin
        self.history: EvalsLog = {}

    def before_training(self, model: Booster, n_rounds: int | None = None) -> Booster:
        """Call each callback's ``before_training``.

        Parameters
        ----------
        model : Booster
            The model that is about to be trained.
        n_rounds : int, optional
            The number of rounds that are planned, from which a ``ProgressBar`` tells the time left.

        Returns
        -------
        Booster
            The model to train, as the last callback returned it.
        """
        for callback in self.callbacks:
            if isinstance(callback, ProgressBar):
                callback.n_rounds = n_rounds
            model = _check_returned(callback.before_training(model), model, callback)
        return model

    def after_training(self, model: Booster) -> Booster:
        """Call each callback's ``after_training``.

        Parameters
        ----------
        model : Booster
            The trained model.

        Returns
        -------
        Booster
            The model to keep, which early stopping may have cut.
        """
        for callback in self.callbacks:
            model = _check_returned(callback.after_training(model), model, callback)
        return model

    def before_iteration(self, model: Booster, epoch: int, dtrain: DMatrix, evals: Evals | None) -> bool:
        """Call each callback's ``before_iteration``, until one of them stops training.

        Parameters
        ----------
        model : Booster
            The model in training.
        epoch : int
            The number of the round, counted from 0.
        dtrain : DMatrix
            The training rows. They are not used, and are accepted because XGBoost takes them.
        evals : list of (DMatrix, str) pairs, or None
            The evaluation sets with their names, which are scored after each round.

        Returns
        -------
        bool
            True if training should stop.
        """
        return any(callback.before_iteration(model, epoch, self.history) for callback in self.callbacks)

    @with_entries_of(before_iteration)
    def after_iteration(self, model: Booster, epoch: int, dtrain: DMatrix, evals: Evals | None) -> bool:
        """Score the evaluation sets, and call each callback's ``after_iteration``.

        Every callback sees the round, even if an earlier one stops training.

        Parameters
        ----------
        model, epoch, dtrain, evals
            As for ``CallbackContainer.before_iteration``.

        Returns
        -------
        bool
            True if training should stop.
        """
        for name, scores in self._scores(model, evals).items():
            history = self.history.setdefault(name, {})
            for metric, score in scores.items():
                history.setdefault(metric, []).append(score)
        stops = [callback.after_iteration(model, epoch, self.history) for callback in self.callbacks]
        return any(stops)

    def _scores(self, model: Booster, evals: Evals | None) -> dict[str, dict[str, Any]]:
        if evals and not self.history:
            self._find_directions(model, evals[-1][0])
        return {name: model._scores(matrix, self.metric, self.output_margin) for matrix, name in evals or ()}

    def _find_directions(self, model: Booster, matrix: DMatrix) -> None:
        for callback in self.callbacks:
            if self.metric is not None and isinstance(callback, EarlyStopping) and callback.maximize is None:
                like = model._running_predictions(matrix, self.output_margin)
                own = find_directions(self.metric, like, matrix, matrix.get_label(), self.output_margin)
                callback.directions = current_reducer().agree(own)


def _score_parts(score: Any) -> tuple[float, ...]:
    """A score alone or, in ``cv``, with its standard deviation."""
    return score if isinstance(score, tuple) else (score,)


def _check_returned(result: object, model: Booster, callback: TrainingCallback) -> Booster:
    if not isinstance(result, type(model)):
        raise ValueError(f"before_training and after_training must return the model; see {type(callback).__name__}")
    return result


def _latest_scores(log: EvalsLog, show_stdv: bool) -> dict[str, str]:
    """The last round's scores as text, under names such as "test-rmse"."""
    return {
        f"{name}-{metric}": "+".join(map(_format_score, _score_parts(values[-1])[: 1 + show_stdv]))
        for name, metrics in log.items()
        for metric, values in metrics.items()
    }


def _format_score(score: float) -> str:
    """Five decimals, as XGBoost prints, unless that would hide the score."""
    return f"{score:.5f}" if score == 0 or 1e-4 <= abs(score) < 1e12 else f"{score:.5e}"


def _watched(kind: str, name: str | None, present: dict[str, Any]) -> str:
    if not present:
        raise ValueError(f"early stopping needs at least one {kind}; see evals and eval_metric")
    if name is not None and name not in present:
        raise ValueError(f"early stopping watches the {kind} {name!r}, but there are only {', '.join(present)}")
    return next(reversed(present)) if name is None else name


def _boosters(model: Any) -> list[Booster]:
    return [model] if isinstance(model, Booster) else [fold.bst for fold in model.cvfolds]
