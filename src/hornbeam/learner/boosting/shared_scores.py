"""A user's metric across workers, each of which can apply it only to its own rows.

The workers' values are averaged, which is right only for a mean over rows or over groups. So the metric is tried on
some rows, whole and in two parts, and refused if the parts do not average to the whole.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from hornbeam.data.info import Info
from hornbeam.data.matrix_data import MatrixData
from hornbeam.learner.boosting.custom import UserMatrix, UserMetric, custom_scores
from hornbeam.learner.objectives.base import Floats
from hornbeam.runtime.parallel.reducer import Reducer

_TRIED_ROWS = 256

MakeMatrix = Callable[[MatrixData], UserMatrix]
"""Puts some rows into the kind of matrix that the user's metric takes."""


def shared_scores(
    metric: UserMetric,
    predictions: Floats,
    matrix: UserMatrix,
    data: MatrixData,
    as_matrix: MakeMatrix,
    reducer: Reducer,
) -> dict[str, float]:
    """As ``custom_scores``. A metric that gives one value everywhere, as by ``allreduce``, is taken at its word."""
    if reducer.size == 1:
        return custom_scores(metric, predictions, matrix)
    own: dict[str, float] = {}
    if len(predictions):
        own = custom_scores(metric, predictions, matrix)
    else:  # it may take part in an exchange, or fail for want of rows
        with suppress(ValueError, ArithmeticError, LookupError), warnings.catch_warnings(action="ignore"):
            metric(predictions, matrix)
    found = [(scores, masses) for scores, masses in reducer.gather((own, _masses(data.info))) if masses[1]]
    if all(repr(scores) == repr(found[0][0]) for scores, _ in found):
        return found[0][0]
    reducer.agree({"the custom metric's names": list(own)} if own else {})
    result = {}
    masses = np.array([masses for _, masses in found])
    fitting = _fitting_masses(metric, predictions, data, as_matrix)
    for name in found[0][0]:
        fits = reducer.total(np.array(fitting.get(name, [True, True])), np.logical_and)
        if not fits.any():
            raise ValueError(
                f"the custom metric {name!r} is not a mean over rows, so the workers' values cannot be averaged; "
                "use a built-in metric, or combine sums inside the function with collective.allreduce"
            )
        result[name] = float(np.average([scores[name] for scores, _ in found], weights=masses[:, fits.argmax()]))
    return result


def _masses(info: Info) -> list[float]:
    """The weight of the rows or groups, and their number."""
    starts = info.group_starts
    weights = info.weight
    count = info.n_rows if starts is None else len(starts) - 1
    return [count if weights is None or len(weights) != count else float(weights.sum(dtype=np.float64)), count]


def _fitting_masses(
    metric: UserMetric, predictions: Floats, data: MatrixData, as_matrix: MakeMatrix
) -> dict[str, list[bool]]:
    """For each score that can be tried, whether each of the masses averages it rightly."""
    if data.info.group_starts is not None or len(predictions) < 3:
        return {}
    step = -(-len(predictions) // _TRIED_ROWS)
    sample = data.every(step)
    predictions = predictions[::step]
    rows = np.argsort(predictions.reshape(len(predictions), -1)[:, 0])  # unlike parts show more
    parts = np.split(rows, [len(rows) // 3])
    matrices = [as_matrix(sample.take(part)) for part in parts]
    masses = np.array([_masses(sample.info.take(part)) for part in parts]).T
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = custom_scores(metric, predictions[rows], as_matrix(sample.take(rows)))
            scores = [custom_scores(metric, predictions[parts[i]], matrices[i]) for i in range(2)]
    except ValueError as error:
        raise ValueError(f"across workers a custom metric must suit any rows, but on a few: {error}") from error
    with np.errstate(invalid="ignore"):
        means = {name: masses @ [each[name] for each in scores] / masses.sum(axis=1) for name in expected}
    is_known = masses.all(axis=1)
    return {name: list(np.isclose(means[name], value, 1e-5, 0) | ~is_known) for name, value in expected.items()}
