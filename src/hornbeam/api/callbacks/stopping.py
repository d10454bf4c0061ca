"""The callbacks that end training."""

import math
import time
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks.base import EvalsLog, TrainingCallback, score_parts
from hornbeam.learner.metrics.registry import METRICS
from hornbeam.learner.params.readers import number, whole
from hornbeam.model.tree import Tree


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
        self.metric_name = metric_name
        self.data_name = data_name
        self.maximize = maximize
        self.save_best = save_best
        self.directions: dict[str, bool] = {}
        """Whether higher is better, for the custom metrics that have shown it."""

        self._best: tuple[int, float] | None = None  # the model's round, and its score
        self._best_trees: list[list[Tree]] = []  # as they then were: dropout changes their weights
        self._sign = 0  # 1 if higher is better and -1 if lower is, once the metric is known

    def before_training(self, model: Booster) -> Booster:
        self._best = None
        self._sign = 0
        self.directions = {}
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        metrics = evals_log[_watched("evaluation set", self.data_name, evals_log)]
        name = _watched("metric", self.metric_name, metrics)
        score = score_parts(metrics[name][-1])[0]
        current = model.num_boosted_rounds() - 1
        if math.isnan(score):
            raise ValueError(f"early stopping watches {name}, which is NaN in round {current}")
        self._sign = self._sign or self._direction(name)
        if self._best is None or self._sign * (score - self._best[1]) > self.min_delta:
            self._best = (current, score)
            self._best_trees = [each._model.forest.trees[:] for each in _boosters(model)]
        self._mark(model)
        return bool(current - self._best[0] >= self.rounds)

    def _mark(self, model: Booster) -> None:
        """This is done in every round, since a booster forgets its best one when its data or parameters change."""
        if self._best is not None:
            model.set_attr(best_iteration=self._best[0], best_score=self._best[1])

    def _direction(self, name: str) -> int:
        if self.maximize is not None:
            return 1 if self.maximize else -1
        if name in self.directions:
            return 1 if self.directions[name] else -1
        if name.partition("@")[0] not in METRICS:
            raise ValueError(f"early stopping cannot tell whether a higher {name} is better; pass maximize")
        return 1 if METRICS[name.partition("@")[0]].maximize else -1

    def after_training(self, model: Booster) -> Booster:
        if self._best is not None and self._best[0] >= model.num_boosted_rounds():  # another has cut it shorter
            self._best = None
        if self._best is not None and self.save_best:
            model = model[: self._best[0] + 1]
            for booster, trees in zip(_boosters(model), self._best_trees, strict=True):
                booster._model.forest.trees = trees
        self._mark(model)
        self._best_trees = []
        return model


def _watched(kind: str, name: str | None, present: dict[str, Any]) -> str:
    if not present:
        raise ValueError(f"early stopping needs at least one {kind}; see evals and eval_metric")
    if name is not None and name not in present:
        raise ValueError(f"early stopping watches the {kind} {name!r}, but there are only {', '.join(present)}")
    return next(reversed(present)) if name is None else name


def _boosters(model: Any) -> list[Booster]:
    return [model] if isinstance(model, Booster) else [fold.bst for fold in model.cvfolds]


class TimeLimit(TrainingCallback):
    """Stops after the round during which ``seconds`` have passed since the first one began."""

    def __init__(self, seconds: float) -> None:
        self.seconds = number("of 0 or more", lambda value: value >= 0)("seconds", seconds)

    def before_training(self, model: Booster) -> Booster:
        self._deadline = time.monotonic() + self.seconds
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        return bool(time.monotonic() >= self._deadline)
