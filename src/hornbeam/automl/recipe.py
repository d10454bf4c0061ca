"""Training without settings.

Deep and shallow trees suit different tables, and err differently on the same one. Each kind is
cross-validated until more rounds stop helping, and the out-of-fold predictions decide its share.
The result is the average of the folds' models, as one forest. benchmarks/auto.py measures it.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import EvalsLog, ProgressBar, TrainingCallback
from hornbeam.api.matrix import DMatrix
from hornbeam.api.training import train
from hornbeam.api.training.cross_validation import CrossValidation, cv
from hornbeam.api.training.folds import Folds
from hornbeam.automl.intervals import store_errors
from hornbeam.automl.new_rows import NEW_ROWS_STAGE, KeyTest, TestedSplit, validate_keys
from hornbeam.data.splitting.splitter import Split, Splitter
from hornbeam.learner.boosting.start import less_offset
from hornbeam.learner.boosting.tracked import TrackedSet
from hornbeam.learner.metrics.base import Metric
from hornbeam.learner.params.parse import Params, build_params, read_params
from hornbeam.model.averaging import average
from hornbeam.runtime.parallel.team import team

LEFT_TO_THE_USER = frozenset({
    "objective", "num_class", "eval_metric", "target_transform", "target_shift", "seed", "nthread", "device",
})  # fmt: skip
"""The parameters that say what to learn and where, but not how."""

DEEP = {"max_depth": 8, "learning_rate": 0.1, "colsample_bynode": 0.6, "min_child_weight": 3}
SHALLOW = {"max_depth": 3, "learning_rate": 0.12, "colsample_bynode": 0.5, "subsample": 0.6, "min_child_weight": 0.1}
_FOLDS = 5
_LARGE = 100_000  # with more rows than this, one split is enough, and it validates on a tenth
_MOST_ROUNDS = 3000
_PATIENCE = 25
_TRIAL_ROUNDS = 100
_MOST_LAG = 0.12  # shallow trees are stopped if, after _TRIAL_ROUNDS, their score trails by this share
_DEEP_SHARES = (0.5, 0.25, 0.75, 0.0, 1.0)  # the deep trees' shares to try; the first wins a tie
_SPEED_UP = 2  # the models that test new rows get this many times fewer rounds, at a higher learning rate
_THINNING = 4  # in a large table, they are also trained on only one row in this many

Curves = dict[str, list[float]]
"""A score after each round, under names such as "validation, depth 8"."""


@dataclass(frozen=True)
class TrainedModel:
    booster: Booster
    curves: Curves
    key_tests: Sequence[KeyTest] = ()


@dataclass(frozen=True)
class _TreeKind:
    """Deep or shallow trees, with the rounds and the share of the average that validation chose for them."""

    parameters: dict[str, Any]
    rounds: int
    share: float


class _StopIfFarBehind(TrainingCallback):
    def __init__(self, metric: Metric, to_beat: float) -> None:
        self._metric = metric
        self._to_beat = to_beat

    def after_iteration(self, model: Booster, epoch: int, evals_log: EvalsLog) -> bool:
        lead = evals_log["test"][self._metric.name][-1][0] - self._to_beat
        lag = -lead if self._metric.maximize else lead
        return bool(epoch == _TRIAL_ROUNDS and lag > _MOST_LAG * abs(self._to_beat))


def stage_bars(stage: str | None, rounds: int | None = None) -> list[TrainingCallback]:
    """A bar that is drawn only on a terminal, and cleared afterwards. Without a stage there is none."""
    is_drawn = stage and sys.stderr and sys.stderr.isatty()  # asked here, since tqdm is slow to import
    return [ProgressBar(desc=stage, total=rounds, leave=False)] if is_drawn else []


def train_by_recipe(
    parameters: Mapping[str, Any], matrix: DMatrix, stage: str | None = None, test_keys: bool | None = None
) -> TrainedModel:
    """``parameters`` are among ``LEFT_TO_THE_USER``. A ``stage`` labels the progress bars.

    ``test_keys`` is whether to test on new ids and later rows. By default a regression does, for its intervals.
    """
    values = _with_loss(read_params(parameters))
    matrix = _with_even_weights(matrix)
    params = build_params(values)
    booster = train(values, matrix, 0)
    is_classes = params.objective.task.is_classification
    metric = params.metrics[-1]
    splitter = Splitter.at_random(matrix._data, is_classes, abs(params.tree.seed))
    folds = Folds(matrix, folds=_splits(splitter))

    def grow(kind: Mapping[str, Any], *callbacks: TrainingCallback) -> CrossValidation:
        all_callbacks = [*callbacks, *stage_bars(stage and f"{stage}, depth {kind['max_depth']}")]
        result: CrossValidation = cv(
            {**values, **kind}, folds, _MOST_ROUNDS,
            early_stopping_rounds=_PATIENCE, callbacks=all_callbacks, as_pandas=False, details=True,
        )  # fmt: skip
        return result

    deep = grow(DEEP)
    shallow = grow(SHALLOW, _StopIfFarBehind(metric, deep.table[f"test-{metric.name}-mean"][-1]))
    validated = matrix.slice(np.concatenate([fold.test_rows for fold in folds]))
    share, margins = _choose_share(booster, params, validated, _margins(deep), _margins(shallow))
    chosen = [(kind, run, part) for kind, run, part in ((DEEP, deep, share), (SHALLOW, shallow, 1 - share)) if part]
    forests = [each._model.forest for _, run, _ in chosen for each in run.models]
    shares = [part / len(folds) for _, run, part in chosen for _ in run.models]
    booster._model.forest = average(forests, shares, booster._model.forest)
    tests = []
    if not is_classes if test_keys is None else test_keys:
        kinds = [_TreeKind(values | kind, run.models[0].num_boosted_rounds(), part) for kind, run, part in chosen]
        predict = partial(_quick_predictions, kinds, params, matrix.num_row() > _LARGE, stage)
        tests = validate_keys(matrix, splitter, predict, for_intervals=not is_classes)
    if not is_classes:
        ends = np.cumsum([len(fold.test_rows) for fold in folds])
        parts = np.split(_predictions(params, margins), ends[:-1])
        tested = [TestedSplit(fold.train_rows, fold.test_rows, part) for fold, part in zip(folds, parts, strict=True)]
        store_errors(booster._model, matrix.get_label(), tested, splitter.units()[1], tests)
    curves = {
        f"{name}, depth {kind['max_depth']}": run.table[f"{column}-{metric.name}-mean"]
        for kind, run in ((DEEP, deep), (SHALLOW, shallow))
        for name, column in (("training", "train"), ("validation", "test"))
    }
    return TrainedModel(booster, curves, tests)


def _quick_predictions(
    kinds: Sequence[_TreeKind], params: Params, is_large: bool, stage: str | None, training: DMatrix, test: DMatrix
) -> NDArray[Any]:
    """Predictions for ``test`` by a cheaper approximation of the recipe's model, trained on ``training``."""
    if is_large:
        draws = np.random.default_rng(abs(params.tree.seed)).permutation(training.num_row())
        kept = np.sort(draws[::_THINNING])
        if np.ptp(training.get_label()[kept]):
            training = training.slice(kept)
    margins = []
    for kind in kinds:
        rounds = math.ceil(kind.rounds / _SPEED_UP)
        rate = kind.parameters["learning_rate"] * kind.rounds / rounds
        bars = stage_bars(stage and NEW_ROWS_STAGE, rounds)
        model = train(kind.parameters | {"learning_rate": rate}, training, rounds, callbacks=bars)
        margins.append(kind.share * model.predict(test, output_margin=True, strict_shape=True).T)
    return _predictions(params, np.ascontiguousarray(np.sum(margins, axis=0)))


def _predictions(params: Params, margins: NDArray[Any]) -> NDArray[Any]:
    """From (outputs, rows) margins, in the shape that ``Booster.predict`` gives."""
    values = params.objective.predict(margins, params.nthread)
    return values[0] if len(values) == 1 else values.T


def _with_loss(values: dict[str, Any]) -> dict[str, Any]:
    """MAE asks for medians, which a log target comes near by itself."""
    if values.get("eval_metric", [])[-1:] == ["mae"] and values.get("target_transform") != "log":
        return {"objective": "reg:absoluteerror"} | values
    return values


def _with_even_weights(matrix: DMatrix) -> DMatrix:
    """The recipe's penalties suit weights of about 1. Rows without weight take no part."""
    if (weights := matrix._data.info.row_weights) is None:
        return matrix
    rows = np.flatnonzero(weights)
    part = matrix.slice(rows)
    part.set_weight(weights[rows] / weights[rows].mean(dtype=np.float64))
    return part


def _splits(splitter: Splitter) -> list[Split]:
    """Stratified folds. The only row of a class, with its repeats, is always trained on."""
    counts = np.bincount(splitter.keys[splitter.units()[0]])
    is_alone = counts[splitter.keys] == 1
    others = np.flatnonzero(~is_alone)
    alone = np.flatnonzero(is_alone)
    if not len(others):
        raise ValueError("validation needs two rows (of one class, if there are classes), and each has only 1 sample")
    splitter = splitter.take(others)
    n_sets = int(counts[counts > 1].sum())
    splits = splitter.folds(2 * _FOLDS)[:1] if len(others) > _LARGE else splitter.folds(min(_FOLDS, n_sets))
    return [(np.concatenate([others[kept], alone]), others[held]) for kept, held in splits]


def _margins(run: CrossValidation) -> NDArray[Any]:
    """(outputs, rows), out of fold, in the order of the folds."""
    pairs = zip(run.models, run.folds, strict=True)
    return np.concatenate([model.predict(fold.test, output_margin=True, strict_shape=True) for model, fold in pairs]).T


def _choose_share(
    start: Booster, params: Params, matrix: DMatrix, deep: NDArray[Any], shallow: NDArray[Any]
) -> tuple[float, NDArray[Any]]:
    """The deep trees' share that scores best, and the margins that it gives."""
    tracked = TrackedSet(start._model, params, matrix._data)
    metric = params.metrics[-1]

    def blend(share: float) -> NDArray[Any]:
        return np.ascontiguousarray(share * deep + (1 - share) * shallow)

    def loss(share: float) -> float:
        tracked.margins[:] = less_offset(blend(share), start._model.forest.offset)
        return tracked.score((metric,), threads)[0] * (-1 if metric.maximize else 1)

    with team(params.nthread) as threads:
        best = min(_DEEP_SHARES, key=loss)
    return best, blend(best)
