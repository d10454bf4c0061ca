"""Draws the derived features of one model, and computes them for its training and test rows.

Every fold of every member draws its own. That costs no more than the same ones would, and the average of the models
gains from their differences. A short pilot model says which columns are promising.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.matrix import DMatrix
from hornbeam.api.training import train
from hornbeam.automl.derivation.constraints import Constraints
from hornbeam.automl.derivation.numeric import NumericFeatures, fit_scaling
from hornbeam.automl.derivation.prose import ProseFeatures
from hornbeam.automl.derivation.target_statistics import INNER_FOLDS, Target, TargetStatistics, as_read
from hornbeam.automl.derivation.times import choose_time_parts
from hornbeam.data.derived.computing import with_derived
from hornbeam.data.derived.features import DerivedFeature, DerivedFeatures, ProseFeature, TargetStatistic
from hornbeam.data.splitting.splitter import Rows, Split
from hornbeam.data.table import Table
from hornbeam.learner.objectives.base import Objective
from hornbeam.learner.objectives.regression import SquaredError
from hornbeam.model.importance import importances
from hornbeam.runtime.parallel.team import Team

_Floats = NDArray[np.float64]

_PILOT = {"max_depth": 5, "learning_rate": 0.25, "colsample_bynode": 0.5}
_PILOT_ROUNDS = 25
_PILOT_ROWS = 50_000
_LEAST_GAIN_SHARE = 1e-6  # so that a column that the pilot did not use can still be drawn
_SAMPLE_ROWS = 8192  # from which scalings and directions are estimated
_MOST_NUMERIC_COLUMNS = 256
_FEWEST_VALUES = 3  # of a column in a pair or a projection
_MANY_COLUMNS = 40
_MOST_COMPONENTS = 24
_MOST_OUTPUTS = (
    10  # the first targets or the commonest classes, which get target statistics and ridge directions of their own
)


@dataclass(frozen=True)
class FeatureCounts:
    """How many derived features of each kind a model draws. It also gets the statistics of single categoricals."""

    pairs: int
    random_projections: int
    crosses: int
    crosses_numbers: bool = False
    """Whether crosses may take numeric columns that have few values, such as an hour."""

    principal_components: int = 3

    def for_width(self, n_columns: int) -> "FeatureCounts":
        """A wide table gets more, so that they are not lost among its columns."""
        growth = min(3, max(1, n_columns / _MANY_COLUMNS))
        return replace(
            self,
            pairs=round(self.pairs * growth),
            random_projections=round(self.random_projections * growth),
            principal_components=min(max(self.principal_components, n_columns // 5), _MOST_COMPONENTS),
        )


class FeatureDrawer:
    """Draws derived features for the rows of ``matrix``, which is dense.

    ``values`` are the training parameters, and ``objective`` is theirs. Rows with the same number in ``units`` repeat
    one another. Columns in ``left_out`` take no part in pairs and projections, and those in ``datetimes`` get
    features of their own, as columns of prose do.
    """

    def __init__(
        self,
        matrix: DMatrix,
        values: Mapping[str, Any],
        objective: Objective,
        units: Rows,
        left_out: Collection[int],
        datetimes: Sequence[int],
        constraints: Constraints,
        random: np.random.Generator,
    ) -> None:
        self._table = table = matrix._data.table()
        self._units = units
        self._constraints = constraints
        shuffled = random.permutation(table.n_rows)
        odds, self._precise = _run_pilot(
            matrix, {**values, **constraints.parameters()}, np.sort(shuffled[:_PILOT_ROWS])
        )
        self._sample_rows = np.sort(shuffled[:_SAMPLE_ROWS])
        sample = table.take(self._sample_rows)
        unsuitable = {*table.schema.categories, *self._precise, *left_out, *constraints.monotone_columns}
        numeric = [j for j in np.argsort(-odds, kind="stable").tolist() if j not in unsuitable]
        columns = tuple(sorted(numeric[:_MOST_NUMERIC_COLUMNS]))
        samples = dict(zip(columns, as_read(sample, columns), strict=True))
        n_values = {j: len(np.unique(column)) for j, column in samples.items()}
        scalings = {j: fit_scaling(column) for j, column in samples.items() if n_values[j] >= _FEWEST_VALUES}
        self._scalings = {j: scaling for j, scaling in scalings.items() if scaling is not None}
        self._numeric = NumericFeatures(sample, self._scalings, odds) if len(self._scalings) > 1 else None
        targets = _standard_targets(matrix._data.info.label, objective)
        self._time_parts = choose_time_parts(table, datetimes, [target.values for target in targets])
        self._sample_targets = np.array([target.values[self._sample_rows] for target in targets])
        weights = matrix._data.info.row_weights
        row_weights = np.ones(table.n_rows) if weights is None else weights.astype(np.float64)
        self._statistics = TargetStatistics(table, targets, row_weights, odds, n_values)
        self._prose = {j: ProseFeatures(j, texts, targets, row_weights, random) for j, texts in table.texts.items()}
        # ``tables`` takes the features of prose from the terms that were just found, so no text is read again.
        self._table = replace(table, texts=dict.fromkeys(table.texts, np.full(table.n_rows, None)))

    def draw(
        self, counts: FeatureCounts | None, train_rows: Rows, random: np.random.Generator
    ) -> DerivedFeatures | None:
        """None if the table has no columns that suit. Without ``counts``, only datetimes and prose give features."""
        features: list[DerivedFeature] = [*self._time_parts]
        for prose in self._prose.values():
            features += prose.features(train_rows)
        if counts is not None:
            features += self._statistics.of_single_columns()
            features += self._statistics.of_crosses(counts.crosses, counts.crosses_numbers, random)
        if counts is not None and self._numeric is not None:
            features += self._numeric.pairs(counts.pairs, random)
            features += self._numeric.random_projections(counts.random_projections, random)
            features += self._numeric.principal_components(counts.principal_components)
            is_training = np.isin(self._sample_rows, train_rows, kind="table")
            features += self._numeric.ridge_directions(self._sample_targets, is_training)
        return DerivedFeatures.of(list(filter(self._constraints.allows, features)), self._scalings)

    def tables(
        self, derived: DerivedFeatures, split: Split, random: np.random.Generator, threads: Team
    ) -> tuple[Table, Table]:
        """The training and the test rows as the trees read them, but with no row's own label in its features."""
        train_rows, test_rows = split
        training, test = (with_derived(self._table.take(rows), derived, self._precise, threads) for rows in split)
        assert training.dense is not None
        assert test.dense is not None
        inner_folds = (random.permutation(self._table.n_rows) % INNER_FOLDS)[self._units[train_rows]]
        for place, statistic in derived.of_kind(TargetStatistic).items():
            feature = self._table.schema.n_features + place
            values = self._statistics.without_own_labels(statistic, train_rows, inner_folds, test_rows)
            training.dense[:, feature], test.dense[:, feature] = values
        for place, of_prose in derived.of_kind(ProseFeature).items():
            feature = self._table.schema.n_features + place
            of_rows = self._prose[of_prose.columns[0]].without_own_labels(of_prose, train_rows, inner_folds)
            training.dense[:, feature] = of_rows[train_rows]
            test.dense[:, feature] = of_rows[test_rows]
        return training, test


def _run_pilot(matrix: DMatrix, values: Mapping[str, Any], rows: Rows) -> tuple[_Floats, frozenset[int]]:
    """Each column's odds of being drawn, which are the square root of its gain, and the columns that need float64."""
    is_part_enough = len(rows) < matrix.num_row() and np.ptp(np.asarray(matrix._data.info.label)[rows]) != 0
    pilot = train({**values, **_PILOT}, matrix.slice(rows) if is_part_enough else matrix, _PILOT_ROUNDS)._model
    gains = np.zeros(matrix.num_col())
    of_used = importances(pilot)["total_gain"]
    gains[list(of_used)] = list(of_used.values())
    return np.sqrt(gains / (gains.sum() or 1) + _LEAST_GAIN_SHARE), pilot.forest.precise


def _standard_targets(labels: Any, objective: Objective) -> list[Target]:
    """What the statistics measure, from (rows,) or (rows, targets) labels.

    For several classes, that is whether a row has each class. Where the loss is not squared error, it is the label's
    rank, since a few large labels would decide a mean.
    """
    if objective.n_classes:
        commonest = np.argsort(-np.bincount(labels.astype(np.intp)), kind="stable")[:_MOST_OUTPUTS]
        return [Target(label, _standardised(labels == label)) for label in sorted(commonest.tolist())]
    columns = labels.reshape(len(labels), -1).T[:_MOST_OUTPUTS]
    return [Target(None, _standardised(own if type(objective) is SquaredError else _ranks(own))) for own in columns]


def _ranks(labels: NDArray[Any]) -> _Floats:
    ordered = np.sort(labels)
    return np.where(np.isnan(labels), np.nan, ordered.searchsorted(labels) + ordered.searchsorted(labels, "right"))


def _standardised(values: NDArray[Any]) -> _Floats:
    """A missing label counts as an average one."""
    deviations = np.nan_to_num(values - np.nanmean(values, dtype=np.float64))
    deviations /= np.abs(deviations).max() or 1  # so that the squares of tiny labels do not vanish
    return np.asarray(deviations / (deviations.std() or 1), np.float64)
