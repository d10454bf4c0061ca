"""The callbacks that show how training goes."""

from collections.abc import Callable
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks.base import EvalsLog, TrainingCallback, score_parts
from hornbeam.learner.params.readers import whole
from hornbeam.runtime.parallel.current import communicator_print, current_reducer


class EvaluationMonitor(TrainingCallback):
    """Prints the scores of every ``period``-th round, and of the last."""

    def __init__(
        self, rank: int = 0, period: int = 1, show_stdv: bool = False, logger: Callable[[str], None] | None = None
    ) -> None:
        """``show_stdv`` adds the spread of ``cv``'s folds. Of several workers, that of ``rank`` prints."""
        self.show_stdv = show_stdv
        self.printer_rank = rank
        self.period = whole(1)("period", period)
        self._logger = logger or communicator_print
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
        (epoch, log) = self._unprinted
        self._unprinted = None
        scores = [f"\t{name}:{text}" for name, text in _latest(log, self.show_stdv).items()]
        if scores and (current_reducer().size == 1 or current_reducer().rank == self.printer_rank):
            self._logger(f"[{epoch}]" + "".join(scores))


class ProgressBar(TrainingCallback):
    """Shows the rounds done, the time left and the latest scores. ``options`` go to tqdm."""

    def __init__(self, **options: Any) -> None:
        self.options = options
        self.n_rounds: int | None = None
        self._bar: Any = None

    def before_training(self, model: Booster) -> Booster:
        from tqdm import tqdm

        self._bar = tqdm(**({"total": self.n_rounds, "unit": " rounds"} | self.options))
        return model

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        self._bar.set_postfix(_latest(evals_log, show_stdv=False), refresh=False)
        self._bar.update()
        return False

    def after_training(self, model: Booster) -> Booster:
        self._bar.close()
        self._bar = None  # a bar cannot be pickled
        return model


def _latest(log: EvalsLog, show_stdv: bool) -> dict[str, str]:
    """The last round's scores as text, under names such as "test-rmse"."""
    return {
        f"{name}-{metric}": "+".join(map(_text, score_parts(values[-1])[: 1 + show_stdv]))
        for name, metrics in log.items()
        for metric, values in metrics.items()
    }


def _text(score: float) -> str:
    """Five decimals, as XGBoost prints, unless that would hide the score."""
    return f"{score:.5f}" if score == 0 or 1e-4 <= abs(score) < 1e12 else f"{score:.5e}"
