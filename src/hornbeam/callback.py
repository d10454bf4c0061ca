"""Hooks into ``train``, with XGBoost's names."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from hornbeam.booster import Booster, Evals
from hornbeam.boosting.custom import UserMetric, find_directions
from hornbeam.dmatrix import DMatrix
from hornbeam.metrics.registry import METRICS
from hornbeam.params.readers import number, whole

EvalsLog = dict[str, dict[str, list[float]]]
"""``log[set name][metric name]`` has a score for each round so far."""


class TrainingCallback:
    """Base class of callbacks. ``epoch`` counts this call's rounds from 0, and True stops training."""

    EvalsLog: TypeAlias = EvalsLog

    def before_training(self, model: Booster) -> Booster:
        return model

    def after_training(self, model: Booster) -> Booster:
        return model

    def before_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        return False

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        return False


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every ``period``-th round, and of the last."""

    def __init__(
        self, rank: int = 0, period: int = 1, show_stdv: bool = False, logger: Callable[[str], None] | None = None
    ) -> None:
        """``rank`` and ``show_stdv`` have no effect on one machine and one model."""
        self.period = whole(1)("period", period)
        self._logger = logger or partial(print, flush=True)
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
        (epoch, log), self._unprinted = self._unprinted, None
        scores = [f"\t{name}-{metric}:{_text(values[-1])}" for name in log for metric, values in log[name].items()]
        if scores:
            self._logger(f"[{epoch}]" + "".join(scores))


def _text(score: float) -> str:
    """Five decimals, as XGBoost prints, unless that would hide the score."""
    return f"{score:.5f}" if score == 0 or 1e-4 <= abs(score) < 1e12 else f"{score:.5e}"


class EarlyStopping(TrainingCallback):
    """Stops once ``rounds`` rounds have passed without a score better by more than ``min_delta``.

    It watches the last metric of the last evaluation set, unless others are named. The model is
    cut at the best round, unless ``save_best`` is False.
    """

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
        self.metric_name, self.data_name, self.maximize, self.save_best = metric_name, data_name, maximize, save_best
        self.directions: dict[str, bool] = {}
        """Whether higher is better, for the custom metrics that have shown it."""

        self._best: tuple[int, float] | None = None  # the model's round, and its score
        self._sign = 0  # 1 if higher is better and -1 if lower is, once the metric is known

    def before_training(self, model: Booster) -> Booster:
        self._best, self._sign, self.directions = None, 0, {}
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        metrics = evals_log[_watched("evaluation set", self.data_name, evals_log)]
        name = _watched("metric", self.metric_name, metrics)
        score, current = metrics[name][-1], model.num_boosted_rounds() - 1
        if math.isnan(score):
            raise ValueError(f"early stopping watches {name}, which is NaN in round {current}")
        self._sign = self._sign or self._direction(name)
        if self._best is None or self._sign * (score - self._best[1]) > self.min_delta:
            model.best_iteration, model.best_score = self._best = current, score
        return bool(current - self._best[0] >= self.rounds)

    def _direction(self, name: str) -> int:
        if self.maximize is not None:
            return 1 if self.maximize else -1
        if name in self.directions:
            return 1 if self.directions[name] else -1
        if name.partition("@")[0] not in METRICS:
            raise ValueError(f"early stopping cannot tell whether a higher {name} is better; pass maximize")
        return 1 if METRICS[name.partition("@")[0]].maximize else -1

    def after_training(self, model: Booster) -> Booster:
        if self._best is not None and self.save_best:
            model = model[: self._best[0] + 1]
            model.best_iteration, model.best_score = self._best
        return model


def _watched(kind: str, name: str | None, present: dict[str, Any]) -> str:
    if not present:
        raise ValueError(f"early stopping needs at least one {kind}; see evals and eval_metric")
    if name is not None and name not in present:
        raise ValueError(f"early stopping watches the {kind} {name!r}, but there are only {', '.join(present)}")
    return next(reversed(present)) if name is None else name


class CallbackContainer:
    """Scores each round into ``history``, and runs the callbacks in their order.

    ``metric`` is a custom metric, which is given margins if ``output_margin`` is set.
    """

    def __init__(
        self, callbacks: Sequence[TrainingCallback], metric: UserMetric | None = None, output_margin: bool = True
    ) -> None:
        for callback in callbacks:
            if not isinstance(callback, TrainingCallback):
                raise ValueError(f"callbacks must be instances of hornbeam.callback.TrainingCallback, not {callback!r}")
        if metric is not None and not callable(metric):
            raise ValueError(f"a custom metric must be a function, not {metric!r}; names go in params' eval_metric")
        self.callbacks, self.metric, self.output_margin = list(callbacks), metric, output_margin
        self.history: EvalsLog = {}

    def before_training(self, model: Booster) -> Booster:
        for callback in self.callbacks:
            model = _returned(callback.before_training(model), model, callback)
        return model

    def after_training(self, model: Booster) -> Booster:
        for callback in self.callbacks:
            model = _returned(callback.after_training(model), model, callback)
        return model

    def before_iteration(self, model: Booster, epoch: int, dtrain: DMatrix, evals: Evals | None) -> bool:
        return any(callback.before_iteration(model, epoch, self.history) for callback in self.callbacks)

    def after_iteration(self, model: Booster, epoch: int, dtrain: DMatrix, evals: Evals | None) -> bool:
        """Every callback sees the round, even if an earlier one stops training."""
        if evals and not self.history:
            self._find_directions(model, evals[-1][0])
        for matrix, name in evals or ():
            history = self.history.setdefault(name, {})
            for metric, score in model.scores(matrix, self.metric, self.output_margin).items():
                history.setdefault(metric, []).append(score)
        stops = [callback.after_iteration(model, epoch, self.history) for callback in self.callbacks]
        return any(stops)

    def _find_directions(self, model: Booster, matrix: DMatrix) -> None:
        for callback in self.callbacks:
            if self.metric is not None and isinstance(callback, EarlyStopping) and callback.maximize is None:
                like = model.running_predictions(matrix, self.output_margin)
                callback.directions = find_directions(self.metric, like, matrix, self.output_margin)


def _returned(result: object, model: Booster, callback: TrainingCallback) -> Booster:
    if not isinstance(result, type(model)):
        raise ValueError(f"before_training and after_training must return the model; see {type(callback).__name__}")
    return result
