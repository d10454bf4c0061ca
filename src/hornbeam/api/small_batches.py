"""Predicts small batches in buffers made beforehand, since setting up costs more than their trees do.

Whatever is unusual is left to the general route, which gives the same bits and has all the errors.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.computing import with_derived
from hornbeam.data.inputs.matching import labels_overlap_positions, takes_positions
from hornbeam.data.schema import NO_RULES, Categories
from hornbeam.data.table import Table
from hornbeam.learner.objectives.base import InverseLink, Objective
from hornbeam.learner.params.parse import Params
from hornbeam.model.model import Model
from hornbeam.model.prediction.predictor import Predictor, predictor_for
from hornbeam.model.prediction.small_batches import FEW_ROWS, SmallBatchPredictor
from hornbeam.runtime.parallel.row_blocks import BLOCK_ROWS
from hornbeam.runtime.parallel.team import team

# More of these repay the general route's set-up.
_MOST_ROWS = BLOCK_ROWS // 2
_MOST_CELLS = 1 << 17
_MOST_LOOKUPS = 64  # more values of a feature are quicker to search for all at once
_EXACT_IN_FLOAT32 = 2**24
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def _width(model: Model) -> int:
    """The number of features that the trees read."""
    return model.schema.n_features + (0 if model.derived is None else len(model.derived))


def _suits(model: Model, params: Params, n_rows: int) -> bool:
    """Whether the batch is small, and its margins are only the intercept and the leaves of float32 splits."""
    if n_rows > FEW_ROWS and (n_rows > _MOST_ROWS or n_rows * _width(model) > _MOST_CELLS or params.device != "cpu"):
        return False
    if model.metadata.needs_base_margin or model.metadata.exposure_feature is not None:
        return False
    return n_rows > 0 and not model.forest.precise and model.forest.offset is None


class _Levels:
    """A categorical column of a bare array, which holds the positions of text labels, and other labels themselves."""

    def __init__(self, column: NDArray[np.float64], levels: Categories) -> None:
        self._column = column
        self._cells = column.data
        self._position_of: dict[Any, int] = {}  # where it stays empty, the general route decides
        if takes_positions(levels):
            self._position_of = {i: i for i in range(len(levels.labels))}
        elif not levels.is_text and (
            levels.coded or not labels_overlap_positions(levels.position_of, len(levels.labels))
        ):
            self._position_of = {
                label: at for label, at in levels.position_of.items() if not abs(label) >= _EXACT_IN_FLOAT32
            }

    @cached_property
    def _sorted(self) -> NDArray[np.float64]:
        """The labels that a float can equal, ascending, and below them their positions. Both end in NaN."""
        pairs = sorted(pair for pair in self._position_of.items() if float(pair[0]) == pair[0])
        return np.array([*pairs, (math.nan, math.nan)]).T.copy()

    def to_positions(self, n_rows: int) -> None:
        """Change the first rows in place. A level that the model lacks raises ``KeyError``."""
        if n_rows <= _MOST_LOOKUPS:
            cells = self._cells
            position_of = self._position_of
            for row in range(n_rows):
                if not math.isnan(value := cells[row]):
                    cells[row] = position_of[value]
            return
        values = self._column[:n_rows]
        labels = self._sorted[0]
        positions = self._sorted[1]
        places = labels.searchsorted(values)
        if not ((labels.take(places) == values) | np.isnan(values)).all():
            raise KeyError
        values[:] = positions.take(places)


class _Scorer:
    """The buffers for one caller at a time."""

    def __init__(self, model: Model, objective: Objective, predictor: Predictor, n_rows: int) -> None:
        self.made_for = (predictor, model.schema, objective)
        self._objective = objective
        self.batch = SmallBatchPredictor(predictor, model.forest.intercept, _width(model), n_rows)
        rows = self.batch.rows
        categories = model.schema.categories if model.derived is None else {}  # ``with_derived`` gives positions
        self._levels = [_Levels(rows[:, j], own) for j, own in categories.items()]
        is_plain = type(objective).predict is Objective.predict and not objective.predicts_margins
        self._is_plain = is_plain and not objective.log_shift
        self._outputs = self.batch.margins
        if self._is_plain and objective.inverse_link_kernel:
            link = InverseLink(objective.inverse_link_kernel, self.batch.margins)
            self.batch.run_after_each(objective.inverse_link_kernel, link)
            self._outputs = link.outputs

    def predict(self, data: NDArray[Any], raw: bool, nthread: int | None) -> NDArray[Any]:
        batch = self.batch
        n_rows = len(data)
        batch.rows[:n_rows] = data
        for levels in self._levels:
            levels.to_positions(n_rows)
        batch.run(n_rows, nthread)
        values = (batch.margins if raw else self._outputs)[:, :n_rows]
        return (values if raw or self._is_plain else self._objective.predict(values.copy(), 1)).T.copy()


class SmallBatches:
    """Lends buffers to any number of threads, and makes new ones when the model has changed."""

    def __init__(self) -> None:
        self._idle: list[_Scorer] = []

    def predict(
        self, model: Model, params: Params, data: NDArray[Any], rounds: range | None, raw: bool
    ) -> NDArray[Any] | None:
        """(rows, outputs) values for a bare array, or None if the general route is needed."""
        schema = model.schema
        if data.shape[1:] != (schema.n_features,) or data.dtype not in _FLOATS or not _suits(model, params, len(data)):
            return None
        if not math.isnan(schema.missing) or schema.kinds or model.derived is not None:
            return None
        if schema.rules is not NO_RULES and (schema.rules.numeric_markers or schema.rules.percentages):
            return None
        return self._score(model, params, data, rounds, raw)

    def predict_with_derived(
        self, model: Model, params: Params, table: Table, rounds: range | None, raw: bool
    ) -> NDArray[Any] | None:
        """Likewise for a table that conforms to a model with derived features."""
        if not _suits(model, params, table.n_rows):
            return None
        with team(params.nthread if table.n_rows > FEW_ROWS else 1) as threads:
            features = with_derived(table, model.derived, (), threads).dense
        return self._score(model, params, np.asarray(features), rounds, raw)

    def _score(
        self, model: Model, params: Params, data: NDArray[Any], rounds: range | None, raw: bool
    ) -> NDArray[Any] | None:
        forest = model.forest
        schema = model.schema
        n_rows = len(data)
        predictor = predictor_for(forest, rounds)
        try:
            scorer = self._idle.pop()
        except IndexError:
            scorer = None
        if (
            scorer is None
            or scorer.made_for != (predictor, schema, params.objective)
            or scorer.batch.intercept is not forest.intercept
            or len(scorer.batch.rows) < n_rows
        ):
            scorer = _Scorer(model, params.objective, predictor, n_rows)
        try:
            values = scorer.predict(data, raw, params.nthread)
        except KeyError:  # a level that the model lacks
            values = None
        self._idle.append(scorer)  # not after Ctrl-C, which may have left it half set up
        if values is not None and model.metadata.never_negative and not raw:
            np.maximum(values, 0, out=values)
        return values
