"""A progress bar over boosting rounds. It is drawn only on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from hornbeam.callback import TrainingCallback


class _Advance(TrainingCallback):
    def __init__(self, bar: Any) -> None:
        super().__init__()
        self._bar = bar

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        for metrics in evals_log.values():
            self._bar.set_postfix({name: history[-1] for name, history in metrics.items()}, refresh=False)
        self._bar.update()
        return False


@contextmanager
def progress_bar(stage: str, rounds: int | None) -> Iterator[TrainingCallback]:
    with tqdm(desc=stage, total=rounds, unit=" rounds", leave=False, disable=None) as bar:
        yield _Advance(bar)
