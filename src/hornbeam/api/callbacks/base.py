"""What every callback is given, and may do."""

from typing import Any, TypeAlias

from hornbeam.api.booster import Booster

EvalsLog = dict[str, dict[str, list[Any]]]
"""``log[set name][metric name]`` has a score for each round so far. In ``cv``, it is (mean, standard deviation)."""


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


def score_parts(score: Any) -> tuple[float, ...]:
    """A score alone or, in ``cv``, with its standard deviation."""
    return score if isinstance(score, tuple) else (score,)
