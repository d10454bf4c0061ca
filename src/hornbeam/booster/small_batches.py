"""Predicts small arrays of floats in buffers made beforehand, since setting up costs more than their trees do.

Whatever is unusual is left to the general route, which gives the same bits and has all the errors.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.start import NEEDS_BASE_MARGIN
from hornbeam.forest.batch import FEW_ROWS, Batch
from hornbeam.forest.model import Model
from hornbeam.forest.predictor import Prepared, prepare
from hornbeam.objectives.base import Link, Objective
from hornbeam.params.parse import Params
from hornbeam.runtime.rows import BLOCK_ROWS

# More of these repay the general route's set-up.
_MOST_ROWS, _MOST_CELLS = BLOCK_ROWS // 2, 1 << 17
_MOST_ROWS_WITH_LEVELS = 256
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class _Scorer:
    """The buffers for one caller at a time."""

    def __init__(self, model: Model, objective: Objective, prepared: Prepared, n_rows: int) -> None:
        self.made_for, self._objective = (prepared, model.schema, objective), objective
        self.batch = Batch(prepared, model.forest.intercept, model.schema.n_features, n_rows)
        self._cells = self.batch.rows.reshape(-1).data
        self._positions = [  # a bare array holds the positions of text labels, and other labels themselves
            (feature, {i: i for i in range(len(levels.labels))} if levels.is_text else levels.position_of)
            for feature, levels in model.schema.categories.items()
        ]
        is_plain = type(objective).predict is Objective.predict and not objective.predicts_margins
        self._is_plain = is_plain and not objective.log_shift
        self._outputs = self.batch.margins
        if self._is_plain and objective.link_task:
            link = Link(objective.link_task, self.batch.margins)
            self.batch.follow_with(objective.link_task, link)
            self._outputs = link.outputs

    def predict(self, data: NDArray[Any], raw: bool, nthread: int | None) -> NDArray[Any]:
        batch, cells, n_rows = self.batch, self._cells, len(data)
        batch.rows[:n_rows] = data
        for feature, position_of in self._positions:
            for at in range(feature, data.size, data.shape[1]):
                if not math.isnan(value := cells[at]):
                    cells[at] = position_of[value]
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
        """(rows, outputs) values, or None if the general route is needed."""
        forest, schema = model.forest, model.schema
        if data.shape[1:] != (schema.n_features,) or not (n_rows := len(data)) or data.dtype not in _FLOATS:
            return None
        if n_rows > FEW_ROWS:
            most_rows = _MOST_ROWS_WITH_LEVELS if schema.categories else _MOST_ROWS
            if n_rows > most_rows or data.size > _MOST_CELLS or params.device != "cpu":
                return None
        if NEEDS_BASE_MARGIN in model.extras or not math.isnan(schema.missing):
            return None
        if forest.precise or forest.offset is not None or schema.kinds:
            return None
        prepared = prepare(forest, rounds)
        try:
            scorer = self._idle.pop()
        except IndexError:
            scorer = None
        if (
            scorer is None
            or scorer.made_for != (prepared, schema, params.objective)
            or scorer.batch.intercept is not forest.intercept
            or len(scorer.batch.rows) < n_rows
        ):
            scorer = _Scorer(model, params.objective, prepared, n_rows)
        try:
            return scorer.predict(data, raw, params.nthread)
        except KeyError:  # a level that the model lacks
            return None
        finally:
            self._idle.append(scorer)
