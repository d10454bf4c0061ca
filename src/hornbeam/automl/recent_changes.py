"""Finds a change that begins in the latest period of the training rows, such as a new price or a new promotion.

No fold that predicts later rows from earlier ones can learn such a change. Where those folds have little else to learn,
they choose only a few rounds, and the final model would miss most of it. So the recipe then adds a fold that can.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.members import MemberTrainer
from hornbeam.automl.portfolio import Member
from hornbeam.data.splitting.splitter import Split

_BLOCKS = 30  # the latest period is cut into these, and every third is tested
_LEAST_GAIN = 0.1  # as a share of the loss; early stopping on few rows gains less than this by chance


def split_within(last_fold: Split, times: NDArray[np.int64]) -> Split:
    """A fold that trains on the earlier rows and on most of the latest period, and tests on the rest of that period."""
    latest = last_fold[1][np.argsort(times[last_fold[1]], kind="stable")]
    blocks = np.arange(len(latest)) * min(_BLOCKS, len(latest)) // len(latest)
    is_tested = blocks % 3 == 1
    return np.sort(np.concatenate([last_fold[0], latest[~is_tested]])), np.sort(latest[is_tested])


def shows_change(trainer: MemberTrainer, member: Member, last_fold: Split, within: Split, deadline: float) -> bool:
    """Whether the latest rows improve a model, and move its margins more than all the features do without them."""
    without, with_latest = (
        trainer.cross_validate(member, [(rows, within[1])], math.inf, deadline, None, curves=False)
        for rows in (last_fold[0], within[0])
    )
    change = np.mean(np.square(with_latest.margins - without.margins))
    is_better = with_latest.loss < without.loss - _LEAST_GAIN * abs(without.loss)
    return is_better and bool(change > without.margins.var(axis=1).mean())
