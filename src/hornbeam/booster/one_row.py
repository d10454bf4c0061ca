"""Predicts a few plain NumPy rows in some microseconds each, with everything else made beforehand.

Whatever is unusual is left to the general route, which gives the same bits and has all the errors.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.start import NEEDS_BASE_MARGIN
from hornbeam.forest.model import Model
from hornbeam.forest.predictor import Prepared, prepare
from hornbeam.forest.walk import RowWalk, walk_row
from hornbeam.objectives.base import Link, Objective
from hornbeam.runtime.team import Team

_MOST_ROWS = 12  # more repay the general route's set-up
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class _OneRow:
    """The buffers for one caller at a time."""

    def __init__(self, model: Model, objective: Objective, prepared: Prepared) -> None:
        self.made_for = prepared, model.schema, objective
        self.walk = RowWalk(prepared.layout, model.forest.intercept, model.schema.n_features)
        self._objective, self._caller = objective, Team(1)
        self._row, self._margins = self.walk.row, self.walk.margins
        self._positions = [  # a bare array holds the positions of text labels, and other labels themselves
            (feature, {i: i for i in range(len(levels.labels))} if levels.is_text else levels.position_of)
            for feature, levels in model.schema.categories.items()
        ]
        is_plain = type(objective).predict is Objective.predict and not objective.predicts_margins
        is_plain = is_plain and not objective.log_shift
        self._outputs: NDArray[Any] | None = self._margins if is_plain else None
        if is_plain and objective.link_task:
            self._link = Link(objective.link_task, self._margins)
            self._link.run(self._caller)  # gives it its buffers
            self.walk.next_function, self.walk.next_state = objective.link_task.address, self._link.address
            self._outputs = self._link.outputs

    def predict(self, data: NDArray[Any], raw: bool) -> NDArray[Any]:
        row = self._row
        row[...] = data
        if self._positions:
            values = row[0].data
            for feature, position_of in self._positions:
                if not math.isnan(value := values[feature]):
                    values[feature] = position_of[value]
        self._caller.run(walk_row, self.walk)
        outputs = self._margins if raw else self._outputs
        return (self._objective.predict(self._margins, 1) if outputs is None else outputs).T.copy()


class OneRowPool:
    """Lends buffers to any number of threads, and makes new ones when the model has changed."""

    def __init__(self) -> None:
        self._idle: list[_OneRow] = []

    def predict(
        self, model: Model, objective: Objective, data: NDArray[Any], rounds: range | None, raw: bool
    ) -> NDArray[Any] | None:
        """(rows, outputs) values, or None if the general route is needed."""
        forest, schema = model.forest, model.schema
        if data.shape[1:] != (schema.n_features,) or not 0 < len(data) <= _MOST_ROWS or data.dtype not in _FLOATS:
            return None
        if NEEDS_BASE_MARGIN in model.extras or not math.isnan(schema.missing):
            return None
        if forest.precise or forest.offset is not None or schema.kinds:
            return None
        prepared = prepare(forest, rounds)
        try:
            one = self._idle.pop()
        except IndexError:
            one = None
        if one is None or one.made_for != (prepared, schema, objective) or one.walk.intercept is not forest.intercept:
            one = _OneRow(model, objective, prepared)
        try:
            if len(data) == 1:
                return one.predict(data, raw)
            return np.concatenate([one.predict(row, raw) for row in data])
        except KeyError:  # a level that the model lacks
            return None
        finally:
            self._idle.append(one)
