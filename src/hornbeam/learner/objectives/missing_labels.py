"""Several targets, some of whose labels are missing (NaN).

Each target is fitted as if it were alone, on the rows that have its label, so no objective has to know about NaN.
A missing label's gradient and hessian are zero.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.learner.objectives.base import Floats, LossGradients, Objective, TrainingLabels
from hornbeam.learner.objectives.line_search import LineSearch
from hornbeam.runtime.parallel.reducer import Reducer
from hornbeam.runtime.parallel.team import Team

_SAMPLE_ROWS = 1024

_Rows = NDArray[np.intp]


class UnlabelledTargetError(ValueError):
    """A target has nothing to learn from."""

    column: int
    """The target's number, by which an estimator finds its name."""


def has_missing_labels(labels: Floats, reducer: Reducer) -> bool:
    """Whether any worker's (targets, rows) labels have a NaN. A single target never has one."""
    return len(labels) > 1 and reducer.any(np.isnan(labels).any())


def label_weights(labels: Floats, weights: Floats | None) -> NDArray[np.float32]:
    """(targets, rows): the row's weight where there is a label, and 0 where there is none."""
    return np.where(np.isnan(labels), 0, 1 if weights is None else weights).astype(np.float32)


def check_targets_labelled(labels: Floats, weights: Floats | None, reducer: Reducer) -> None:
    """Refuse a target that has no label in any row that counts."""
    if not has_missing_labels(labels, reducer):
        return
    is_labelled = reducer.total(label_weights(labels, weights).any(axis=1), np.logical_or)
    if not is_labelled.all():
        column = int(is_labelled.argmin())
        rows = "every row" if weights is None else "every row whose weight is above 0"
        error = UnlabelledTargetError(f"column {column} of the label is missing in {rows}; leave that target out")
        error.column = column
        raise error


def with_gaps_filled(labels: Floats, reducer: Reducer) -> Floats:
    """The labels, with a sample of each target's own in place of its missing ones.

    That keeps each target's range and, roughly, its spread, which are all that the offset and the checks look at.
    """
    if not has_missing_labels(labels, reducer):
        return labels
    filled = labels.copy()
    for column in filled:
        is_missing = np.isnan(column)
        known = column[~is_missing]
        sample = reducer.concatenate(known[reducer.spaced(len(known), _SAMPLE_ROWS)])
        n_gaps = len(column) - len(known)
        first_gap, _ = reducer.place(n_gaps)
        column[is_missing] = sample[(first_gap + np.arange(n_gaps)) % len(sample)]
    return filled


def best_constants(objective: Objective, labels: Floats, weights: Floats | None) -> NDArray[np.float64]:
    """``objective.base_score``, of the labels that there are."""
    if not has_missing_labels(labels, objective.reducer):
        return objective.base_score(labels, weights)
    training = TrainingLabels(labels, weights)
    targets = [_one_target(training, output, rows) for output, rows in enumerate(_labelled_rows(labels))]
    return np.concatenate([objective.base_score(target.labels, target.weights) for target in targets])


def bind_objective(objective: Objective, margins: Floats, training: TrainingLabels) -> LossGradients:
    """``objective.bind``, for labels that may be missing."""
    if has_missing_labels(training.labels, objective.reducer):
        return _GradientsByTarget(objective, margins, training)
    return objective.bind(margins, training)


def _labelled_rows(labels: Floats) -> list[_Rows]:
    return [np.flatnonzero(~np.isnan(column)) for column in labels]


def _one_target(training: TrainingLabels, output: int, rows: _Rows) -> TrainingLabels:
    return replace(
        training,
        labels=training.labels[output, rows][None],
        weights=None if training.weights is None else training.weights[rows],
        offset=None if training.offset is None else training.offset[output : output + 1],
    )


class _GradientsByTarget(LossGradients):
    """Binds the objective once for each target, to a copy of the margins of that target's rows."""

    def __init__(self, objective: Objective, margins: Floats, training: TrainingLabels) -> None:
        super().__init__(objective, margins, training.labels, training.weights)
        self._rows = _labelled_rows(training.labels)
        self._targets = [
            objective.bind(margins[output, rows][None], _one_target(training, output, rows))
            for output, rows in enumerate(self._rows)
        ]
        if searches := [target.line_search for target in self._targets if target.line_search]:
            self.line_search = _LineSearchByTarget(searches, self._rows, objective.reducer)

    def compute(self, threads: Team, round_number: int, seed: int) -> None:
        self.gradients.fill(0)
        self.hessians.fill(0)
        for output, (target, rows) in enumerate(zip(self._targets, self._rows, strict=True)):
            target.margins[0] = self.margins[output].take(rows)
            target.compute(threads, round_number, seed)
            self.gradients[output][rows] = target.gradients[0]
            self.hessians[output][rows] = target.hessians[0]


class _LineSearchByTarget(LineSearch):
    """Has no rows of its own: it hands each tree to the search of the tree's target."""

    def __init__(self, searches: list[LineSearch], rows: list[_Rows], reducer: Reducer) -> None:
        losses = np.concatenate([search.losses for search in searches], dtype=searches[0].losses.dtype)
        super().__init__(losses, 0, None, max(search.total_weight for search in searches), reducer)
        self._searches = searches
        self._rows = rows

    def find_steps(
        self, nodes: NDArray[Any], leaves: NDArray[np.float32], output: int, penalties: tuple[float, float], team: Team
    ) -> None:
        search = self._searches[output]
        search.least_evidence = self.least_evidence
        search.find_steps(nodes, leaves.take(self._rows[output]), 0, penalties, team)
        self.nodes = nodes
        self.leaves = leaves
        self.output = output
        self.steps = search.steps
