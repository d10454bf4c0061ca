"""The callback that changes the learning rate."""

from collections.abc import Callable, Sequence

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks.base import EvalsLog, TrainingCallback


class LearningRateScheduler(TrainingCallback):
    """Takes a function of the epoch, or a list. As in XGBoost, entry ``i`` is set *after* round ``i``."""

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
