"""Trains the recipe's members again once validation has chosen their rounds.

Several random folds need no such step, since their models have seen all rows between them. But folds in the order of
time leave out the latest rows, a single fold leaves out claims that a model of counts cannot spare, and the target
statistics of a fold that is tested on the user's validation set include its labels.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

from hornbeam.automl.members import MemberTrainer, TrainedMember

_MOST_MODELS = 3  # of a member; they differ only in their seeds, so more would add little


def refit(
    trainer: MemberTrainer,
    members: Sequence[TrainedMember],
    shares: Sequence[float],
    n_models: int,
    deadline: float,
    stage: str | None,
) -> list[TrainedMember]:
    """The members with new forests from all the trainer's rows. Past the deadline, one with a share gets only one."""
    refitted = []
    for trained, share in zip(members, shares, strict=True):
        if share:
            models = [trainer.train_on_all_rows(trained, stage)]
            while len(models) < min(n_models, _MOST_MODELS) and time.monotonic() < deadline:
                models.append(trainer.train_on_all_rows(trained, stage))
            forests, derived = map(list, zip(*models, strict=True))
            refitted.append(replace(trained, forests=forests, derived=derived))
        else:
            refitted.append(trained)
    return refitted
