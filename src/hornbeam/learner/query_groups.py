"""Rows in groups, such as the results of one query, and their ranking within each group.

A row has three numbers besides its own. Its *place* counts the rows group after group, so a group has the places from
``starts[group]`` to ``starts[group + 1]``. Its *position* is its place less the start of its group. Its *rank* is the
place that it would have if each group were sorted by descending score.

Kernels work on batches of whole groups, which do not depend on the number of threads.
"""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import refuse_labels
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import reinterpret, unsigned
from hornbeam.runtime.jit.struct import Array, Struct
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team
from hornbeam.runtime.simd.elementary import ZERO
from hornbeam.runtime.simd.sorting import SORT_SCRATCH, sort_parts

_BATCH_ROWS = 256
_LOW_HALF = 0xFFFFFFFF
_HIGHEST_GRADE = 31


class QueryGroups(Struct):
    """Without ``starts``, all rows are one group. Empty groups are left out."""

    starts = Array(np.int64)  # (groups + 1,)
    batches = Array(np.int64)  # (batches + 1,): the first group of each, and then the number of groups
    rows = Array(np.int64)  # by place
    labels = Array(np.float32)  # by place
    scores = Array(np.float32)  # by row
    keys = Array(np.int64)  # by rank: the high half orders the scores, and the low half is a position
    scratch = Array(np.int64, 2)  # (threads, SORT_SCRATCH)

    def __init__(
        self,
        labels: NDArray[Any],
        weights: NDArray[Any] | None,
        starts: NDArray[np.int64] | None,
        order: NDArray[np.intp] | None,
    ) -> None:
        n_rows = len(labels)
        starts = np.array([0, n_rows]) if starts is None else starts[np.append(np.diff(starts) > 0, True)]
        firsts = np.flatnonzero(np.diff(starts[:-1] // _BATCH_ROWS, prepend=-1))
        super().__init__(starts=starts, batches=np.append(firsts, len(starts) - 1), keys=np.empty(n_rows, np.int64))
        self.rows = np.arange(n_rows) if order is None else order.astype(np.int64)
        self.labels = labels[self.rows]
        self.scratch = np.empty((0, SORT_SCRATCH), np.int64)
        self.sizes = np.diff(starts)
        self.n_batches = len(firsts)
        self._labels_by_row = labels
        self.weights = np.ones(len(self.sizes)) if weights is None else self._of_each_group(weights[self.rows])

    def _of_each_group(self, weights: NDArray[Any]) -> NDArray[np.float64]:
        firsts = weights[self.starts[:-1]]
        if (differs := weights != firsts.repeat(self.sizes)).any():
            raise ValueError(
                f"in ranking, a weight belongs to a whole group, but that of row {self.rows[differs.argmax()]} "
                "differs from others in its group; give one weight for each group"
            )
        return np.asarray(firsts, np.float64)

    def rank(self, scores: NDArray[np.float32], threads: Team) -> None:
        """Fill ``keys``: highest score first, and equal scores in the order of their rows."""
        if len(self.scratch) < threads.size:
            self.scratch = np.empty((threads.size, SORT_SCRATCH), np.int64)
        self.scores = scores
        threads.run(_rank, self, self.n_batches)

    def total(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Each group's sum of values that are listed by place."""
        return np.asarray(np.add.reduceat(values, self.starts[:-1], dtype=np.float64))

    @cached_property
    def positions(self) -> NDArray[np.int64]:
        """Each place's distance from the start of its group."""
        return np.asarray(np.arange(len(self.rows)) - self.starts[:-1].repeat(self.sizes))

    @cached_property
    def ideal_order(self) -> NDArray[np.int64]:
        """The places of each group, by descending label."""
        self.rank(self._labels_by_row, Team(1))
        return np.asarray((self.keys & _LOW_HALF) + self.starts[:-1].repeat(self.sizes))

    def label_counts(self) -> NDArray[np.int64]:
        """(2, places): how many rows of its group have a higher label than a row, and how many an equal one."""
        is_first = (np.diff(self.labels[self.ideal_order], prepend=np.float32(0)) != 0) | (self.positions == 0)
        firsts = np.flatnonzero(is_first)
        lengths = np.diff(firsts, append=len(is_first))
        counts = np.empty((2, len(is_first)), np.int64)
        counts[0, self.ideal_order] = self.positions[firsts].repeat(lengths)
        counts[1, self.ideal_order] = lengths.repeat(lengths)
        return counts

    def discounted_gains(self, exponential: bool, top_k: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """NDCG's gains by place, its discounts by position, and each group's best sum over ``top_k`` positions."""
        gains = np.exp2(self.labels, dtype=np.float64) - 1 if exponential else self.labels.astype(np.float64)
        discounts = 1 / np.log2(np.arange(self.sizes.max(initial=0)) + 2)
        kept = np.where(np.arange(len(discounts)) < top_k, discounts, 0)
        return gains, discounts, self.total(gains[self.ideal_order] * kept[self.positions])


def require_groups(name: str, starts: NDArray[np.int64] | None, reducer: Reducer) -> None:
    """On one machine, rows without groups are a single one. It cannot span workers."""
    if starts is None and reducer.size > 1:
        raise ValueError(f"{name} across workers needs groups, each whole on one worker; pass qid or group")


def check_grades(name: str, labels: NDArray[Any], exponential: bool) -> None:
    """Refuse labels that have no gain in NDCG."""
    refuse_labels(name, labels, labels < 0, "of 0 or more")
    if exponential:
        refuse_labels(name, labels, labels > _HIGHEST_GRADE, f"up to {_HIGHEST_GRADE}, unless ndcg_exp_gain is False")


@task
def _rank(groups: QueryGroups, item: int, worker: int) -> None:
    """Write the sorted ``keys`` of one batch of groups."""
    scores = groups.scores
    for group in range(groups.batches[item], groups.batches[item + 1]):
        start = groups.starts[group]
        stop = groups.starts[group + 1]
        keys = groups.keys[start:stop]
        rows = groups.rows[start:stop]
        for i in range(len(keys)):
            bits = np.int64(reinterpret(ZERO - scores[unsigned(rows[i])], np.int32))  # both zeros become +0
            keys[i] = ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | i
        sort_parts(keys, 0, len(keys), len(keys), groups.scratch[worker])


@helper
def position_at(groups: QueryGroups, rank: int) -> int:
    """The position of the row that holds a rank."""
    return np.int64(groups.keys[unsigned(rank)] & _LOW_HALF)  # type: ignore[return-value]


@helper
def end_of_ties(groups: QueryGroups, rank: int, stop: int) -> int:
    """The next rank with a lower score, or ``stop``."""
    end = rank + 1
    while end < stop and not (groups.keys[end] ^ groups.keys[rank]) >> 32:
        end += 1
    return end
