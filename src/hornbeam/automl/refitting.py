"""Trains the recipe's members again once validation has chosen their rounds.

Several random folds need no such step, since their models have seen all rows between them. But folds in the order of
time leave out the latest rows, a single fold leaves out claims that a model of counts cannot spare, and the target
statistics of a fold that is tested on the user's validation set include its labels.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hornbeam.api.training import train
from hornbeam.automl.members import MemberTrainer, TrainedMember, _RisingRate
from hornbeam.automl.progress import stage_bars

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
    everything = np.arange(trainer._table.n_rows), np.arange(1)  # the test row is never scored
    refitted = []
    for trained, share in zip(members, shares, strict=True):
        member = trained.member
        rounds = trained.forests[0].n_rounds
        forests = []
        derived = []
        for number in range(min(n_models, _MOST_MODELS) if share else 0):
            if number and time.monotonic() >= deadline:
                break
            fold, features = trainer._prepare(member, everything)
            rising_rate = _RisingRate(trainer._effort, member.parameters["learning_rate"])
            bars = stage_bars(stage and f"{stage}, {member.name}", rounds)
            forests.append(train(fold.bst._values, fold.dtrain, rounds, callbacks=[rising_rate, *bars])._model.forest)
            derived.append(features)
        refitted.append(replace(trained, forests=forests, derived=derived) if share else trained)
    return refitted
