"""Progress bars for the stages of a long job."""

import sys

from hornbeam.api.callbacks import ProgressBar, TrainingCallback


def stage_bars(stage: str | None, rounds: int | None = None) -> list[TrainingCallback]:
    """A bar that is drawn only on a terminal, and cleared afterwards. Without a stage there is none."""
    is_drawn = stage and sys.stderr and sys.stderr.isatty()  # asked here, since tqdm is slow to import
    return [ProgressBar(desc=stage, total=rounds, leave=False)] if is_drawn else []
