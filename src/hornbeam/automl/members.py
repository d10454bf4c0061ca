"""Trains one member of the portfolio: a model for each fold, until more rounds stop helping."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import CallbackContainer, EvalsLog, TrainingCallback
from hornbeam.api.matrix import DMatrix
from hornbeam.api.matrix.matrix import matrix_of
from hornbeam.api.training import train
from hornbeam.api.training.cross_validation import FoldModel, train_folds
from hornbeam.automl.derivation.constraints import Constraints
from hornbeam.automl.derivation.drawing import FeatureDrawer
from hornbeam.automl.portfolio import Effort, Member
from hornbeam.automl.progress import stage_bars
from hornbeam.data.derived.features import DerivedFeatures
from hornbeam.data.info import Info
from hornbeam.data.inputs.conform import conform
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.schema import Schema
from hornbeam.data.sources import TableSource
from hornbeam.data.splitting.splitter import Rows, Split
from hornbeam.data.table import Table
from hornbeam.learner.metrics.base import Metric
from hornbeam.learner.params.parse import build_params
from hornbeam.model.forest import Forest
from hornbeam.runtime.parallel.team import team

_STEP = 5  # rounds between two looks at the validation score
_PATIENCE = 15  # rounds without improvement, or else this share of the rounds so far
_PATIENT_SHARE = 0.15
_LEAST_IMPROVEMENT = 3e-4  # as a share of the loss
_OVERSHOOT = 1.15  # an average of several folds' models overfits later than one of them, so it gets more rounds
_SPEED_UP = 2  # of the learning rate, in a quick model
_TRIAL_ROUNDS = 100
_LEAST_SHARED_CELLS = 250_000  # of a fold's table, for threads to share its trees
_MOST_LAG = 0.25  # a member is given up if, after _TRIAL_ROUNDS, its loss is worse than the best by this share


@dataclass(frozen=True)
class TrainedMember:
    member: Member
    forests: list[Forest]
    """One for each fold. Each reads the columns and then its own derived features."""

    derived: list[DerivedFeatures | None]
    margins: NDArray[Any]
    """(outputs, rows), out of fold, in the order of the folds."""

    loss: float
    """The metric, negated if a higher one is better."""

    curves: dict[str, list[float]]
    """The metric after each round, for "training" and "validation", if they were asked for."""


class _EarlyStopping(TrainingCallback):
    """Stops all folds together. It keeps the number of rounds to use, and the validation margins at that round."""

    def __init__(self, metric: Metric, to_beat: float, deadline: float, keeps_curves: bool) -> None:
        self._metric = metric
        self._to_beat = to_beat
        self._deadline = deadline
        self._first_loss = math.nan
        self._best_rounds = 0
        self.loss = math.inf
        self.rounds = 0
        self.margins: list[NDArray[Any]] = []
        self.curves: dict[str, list[float]] = {"training": [], "validation": []} if keeps_curves else {}

    def after_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        folds: list[FoldModel] = model.cvfolds
        rounds = epoch + 1
        for curve, name in zip(self.curves.values(), ("train", "test"), strict=False):
            curve.append(self._score(folds, name))
        is_late = time.monotonic() >= self._deadline
        if rounds % _STEP and rounds > 1 and not is_late:
            return False
        loss = self._score(folds, "test") * (-1 if self._metric.maximize else 1)
        if rounds == 1:
            self._first_loss = loss
        if rounds == 1 or loss < self.loss - self._tolerance():
            self.loss = loss
            self._best_rounds = rounds
        if rounds <= self._best_rounds * (_OVERSHOOT if len(folds) > 1 else 1):
            self.rounds = rounds
            self.margins = [fold.bst._running_predictions(fold.dtest, output_margin=True).copy() for fold in folds]
        is_hopeless = rounds == _TRIAL_ROUNDS and self.loss - self._to_beat > _MOST_LAG * abs(self._to_beat)
        return is_late or is_hopeless or rounds - self._best_rounds >= max(_PATIENCE, _PATIENT_SHARE * rounds)

    def _score(self, folds: Sequence[FoldModel], name: str) -> float:
        return sum(fold.bst._scores(fold.sets[name])[self._metric.name] for fold in folds) / len(folds)

    def _tolerance(self) -> float:
        """A smaller improvement does not count. It is less where the features explain little of the loss."""
        if self._metric.maximize:  # such as an AUC, whose last thousandths matter
            return 0.0
        return _LEAST_IMPROVEMENT * min(abs(self.loss), 10 * (self._first_loss - self.loss))


class _RisingRate(TrainingCallback):
    """Follows ``Effort.rate_factor``. Setting a parameter is slow, so it is done only when the rate changes."""

    def __init__(self, effort: Effort, first_rate: float) -> None:
        self._effort = effort
        self._first_rate = first_rate

    def before_iteration(self, model: Any, epoch: int, evals_log: EvalsLog) -> bool:
        factor = self._effort.rate_factor(epoch)
        if epoch and factor != self._effort.rate_factor(epoch - 1):
            model.set_param("learning_rate", self._first_rate * factor)
        return False


class MemberTrainer:
    """Trains members on splits of one matrix, which is read by ``schema``.

    ``values`` are the parameters that say what to learn. Rows with the same number in ``units`` repeat one another.
    No pair or projection reads the columns in ``left_out``.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        effort: Effort,
        matrix: DMatrix,
        schema: Schema,
        units: Rows,
        left_out: Sequence[int],
    ) -> None:
        self._effort = effort
        self._values = values
        self._params = build_params(values)
        self._seed = abs(self._params.tree.seed)
        self._info = matrix._data.info
        self._table = _settled(conform(matrix._data.table(), schema))
        self._units = units
        self._left_out = left_out
        self._datetimes = sorted(
            j for j, kind in schema.kinds.items() if kind == "datetime" and j not in schema.categories
        )
        self._constraints = Constraints(self._params.tree, schema)
        self._n_models = 0

    @cached_property
    def _drawer(self) -> FeatureDrawer:
        matrix = self._matrix(self._table.on_host(), self._info)
        random = np.random.default_rng(self._seed)
        return FeatureDrawer(
            matrix,
            self._values,
            self._params.objective,
            self._units,
            self._left_out,
            self._datetimes,
            self._constraints,
            random,
        )

    def cross_validate(
        self, member: Member, splits: Sequence[Split], to_beat: float, deadline: float, stage: str | None, curves: bool
    ) -> TrainedMember:
        """``to_beat`` is the best loss of earlier members, and ``deadline`` a reading of ``time.monotonic``."""
        folds, derived = zip(*(self._prepare(member, split) for split in splits), strict=True)
        stopping = _EarlyStopping(self._params.metrics[-1], to_beat, deadline, curves)
        rising_rate = _RisingRate(self._effort, member.parameters["learning_rate"])
        callbacks = CallbackContainer([rising_rate, stopping, *stage_bars(stage and f"{stage}, {member.name}")])
        with team(1 if self._is_small(folds[0].dtrain) else self._params.nthread) as threads:
            train_folds(list(folds), self._effort.most_rounds, None, callbacks, threads)
        forests = [fold.bst._model.forest.sliced(range(stopping.rounds)) for fold in folds]
        margins = np.concatenate([own.reshape(len(own), -1) for own in stopping.margins]).T
        kept = {name: curve[: stopping.rounds] for name, curve in stopping.curves.items()}
        return TrainedMember(member, forests, list(derived), margins, stopping.loss, kept)

    def predict_split(self, trained: TrainedMember, split: Split, stage: str | None) -> NDArray[Any]:
        """The (outputs, rows) margins of a split's test rows, from one quick model that is like a member's.

        Its steps add up to the same length, but they are fewer and longer.
        """
        length = sum(map(self._effort.rate_factor, range(trained.forests[0].n_rounds)))  # in first steps
        rounds = math.ceil(min(length / _SPEED_UP, trained.forests[0].n_rounds))
        rate = trained.member.parameters["learning_rate"] * length / rounds
        fold, _ = self._prepare(trained.member.changed(learning_rate=rate), split)
        booster = train(fold.bst._values, fold.dtrain, rounds, callbacks=stage_bars(stage, rounds))
        return booster.predict(fold.dtest, output_margin=True, strict_shape=True).T

    def train_on_all_rows(self, trained: TrainedMember, stage: str | None) -> tuple[Forest, DerivedFeatures | None]:
        """One more model of a member, with the rounds that validation chose for it."""
        member = trained.member
        rounds = trained.forests[0].n_rounds
        fold, derived = self._prepare(member, (np.arange(self._table.n_rows), np.arange(1)))  # no test row is scored
        rising_rate = _RisingRate(self._effort, member.parameters["learning_rate"])
        bars = stage_bars(stage and f"{stage}, {member.name}", rounds)
        return train(fold.bst._values, fold.dtrain, rounds, callbacks=[rising_rate, *bars])._model.forest, derived

    def _is_small(self, matrix: DMatrix) -> bool:
        """Whether one thread grows a tree sooner than several, which would mostly wait for each other.

        With several outputs, the threads can take a tree each.
        """
        has_one_output = self._params.objective.n_classes <= 1 and np.asarray(self._info.label).ndim == 1
        return has_one_output and matrix.num_row() * matrix.num_col() < _LEAST_SHARED_CELLS

    def _prepare(self, member: Member, split: Split) -> tuple[FoldModel, DerivedFeatures | None]:
        """A booster and its two matrices. Each model gets a seed of its own."""
        self._n_models += 1
        random = np.random.default_rng([self._seed, self._n_models])
        derived = None
        all_derive = (self._datetimes or self._table.texts) and self._effort.derives
        if (member.derives or all_derive) and self._table.sparse is None:
            derived = self._drawer.draw(member.derives, split[0], random)
        if derived is None:
            tables = self._table.take(split[0]), self._table.take(split[1])
        else:
            with team(self._params.nthread) as threads:
                tables = self._drawer.tables(derived, split, random, threads)
        training, test = (self._matrix(table, self._info.take(rows)) for table, rows in zip(tables, split, strict=True))
        constraints = self._constraints.parameters(derived.features if derived else ())
        booster = Booster({**self._values, **constraints, **member.parameters, "seed": int(random.integers(2**31))})
        return FoldModel(booster, training, test), derived

    def _matrix(self, table: Table, info: Info) -> DMatrix:
        info = replace(info, n_features=table.schema.n_features)
        return matrix_of(MatrixData(TableSource(table), info, self._params.nthread))


def _settled(table: Table) -> Table:
    """A table that has been read, under a schema that leaves the model of a fold nothing to decide about its text."""
    own = table.schema
    categories = {j: replace(levels, declared=True) for j, levels in own.categories.items()}
    schema = Schema(own.n_features, None, None, categories, {}, own.missing, own.absent_is_missing)
    return replace(table, schema=schema)
