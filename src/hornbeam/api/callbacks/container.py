"""Runs the callbacks around each round."""

from collections.abc import Sequence
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.booster.rounds import Evals
from hornbeam.api.callbacks.base import EvalsLog, TrainingCallback
from hornbeam.api.callbacks.progress import ProgressBar
from hornbeam.api.callbacks.stopping import EarlyStopping
from hornbeam.api.matrix import DMatrix
from hornbeam.learner.boosting.custom import UserMetric, find_directions
from hornbeam.runtime.parallel.current import current_reducer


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
        self.callbacks = list(callbacks)
        self.metric = metric
        self.output_margin = output_margin
        self.history: EvalsLog = {}

    def before_training(self, model: Booster, n_rounds: int | None = None) -> Booster:
        for callback in self.callbacks:
            if isinstance(callback, ProgressBar):
                callback.n_rounds = n_rounds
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


def _returned(result: object, model: Booster, callback: TrainingCallback) -> Booster:
    if not isinstance(result, type(model)):
        raise ValueError(f"before_training and after_training must return the model; see {type(callback).__name__}")
    return result
