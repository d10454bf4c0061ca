"""Training across workers: the checks that all were given the same job, and the scores of a user's metric."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam.data.info import ROW_FIELDS, Info
from hornbeam.data.matrix_data import MatrixData
from hornbeam.data.text.labels import spelled
from hornbeam.learner.boosting.custom import UserMatrix, UserMetric, custom_scores
from hornbeam.learner.objectives.base import Floats
from hornbeam.learner.params.parse import Params
from hornbeam.model.model import Model
from hornbeam.model.tree import Tree
from hornbeam.runtime.parallel.reducer import Reducer

_MAY_DIFFER = ("nthread", "verbosity")  # between workers
_SAMPLED_IDS = 64

_TRIED_ROWS = 256

MakeMatrix = Callable[[MatrixData], UserMatrix]
"""Puts some rows into the kind of matrix that the user's metric takes."""


def shared_params(reducer: Reducer, params: Params, values: Mapping[str, Any], model: Model | None) -> Params:
    """The parameters with the job's reducer, once all workers are known to have the same ones and the same model."""
    if reducer.size == 1:
        return params
    shared = {name: repr(value) for name, value in values.items() if name not in _MAY_DIFFER}
    reducer.agree(
        {f"the parameter {name}": value for name, value in shared.items()}
        | {"which parameters are set": sorted(shared)}
        | {"the model to start from": model and f"{model.forest.n_rounds} rounds, {_digest(model.forest.trees)}"}
    )
    return replace(params, reducer=reducer, objective=params.objective.across(reducer))


def check_same_trees(trees: list[Tree], round_number: int, reducer: Reducer) -> None:
    """Raise an error if the workers' trees differ, as when a callback changed a parameter on only some of them."""
    reducer.agree({"the trees just grown": f"round {round_number}, {_digest(trees)}"})


def _digest(trees: Iterable[Tree]) -> str:
    return f"checksum {zlib.crc32(b''.join(tree.values.tobytes() for tree in trees)):08x}"


def match_fields(matrix: MatrixData, reducer: Reducer) -> None:
    """Check that the workers' matrices have the same fields, and give them to a matrix without rows."""
    info = matrix.info
    if not reducer.any(info.n_rows):
        raise ValueError("the data is empty: no worker has a row of it")
    if reducer.size == 1:
        return
    shapes = {name: None if (field := getattr(info, name)) is None else field.shape[1:] for name in ROW_FIELDS}
    own = {f"the field {name} (None if it is not set, else its shape in a row)": shapes[name] for name in shapes} | {
        "whether there are groups": info.group_starts is not None,
        "feature_weights": None if info.feature_weights is None else info.feature_weights.tolist(),
    }
    agreed = reducer.agree(own if info.n_rows else {})
    *row_shapes, has_groups, feature_weights = map(agreed.get, own)
    if not info.n_rows:
        fields: dict[str, Any] = {
            name: np.empty((0, *shape), np.float32)
            for name, shape in zip(ROW_FIELDS, row_shapes, strict=True)
            if shape is not None
        }
        fields["group_starts"] = np.zeros(1, np.int64) if has_groups else None
        fields["feature_weights"] = feature_weights and np.array(feature_weights, np.float32)
        matrix.info = Info(0, 0, **fields)
    if has_groups:
        _check_whole_groups(info, reducer)


def _check_whole_groups(info: Info, reducer: Reducer) -> None:
    """Refuse a query whose rows lie on several workers. Only a sample of the ids is compared.

    The sample has each worker's first and last id, so it finds a table that was cut within a query, as well as a
    shuffled one.
    """
    ids = [] if info.group_ids is None else list(map(spelled, info.group_ids.tolist()))
    sample = [ids[i] for i in np.linspace(0, len(ids) - 1, min(len(ids), _SAMPLED_IDS)).astype(np.intp)]
    others = {each for rank, theirs in enumerate(reducer.gather(sample)) if rank != reducer.rank for each in theirs}
    if shared := others.intersection(ids):
        raise ValueError(
            f"the qid {min(shared)} is on several workers, but a group must lie whole on one; "
            "partition the rows by qid, or if each worker numbers its own groups, pass their sizes as group"
        )


def shared_scores(
    metric: UserMetric,
    predictions: Floats,
    matrix: UserMatrix,
    data: MatrixData,
    as_matrix: MakeMatrix,
    reducer: Reducer,
) -> dict[str, float]:
    """As ``custom_scores``, across workers, each of which can apply the metric only to its own rows.

    If all get the same value, as when the metric calls ``allreduce``, that is the score. Otherwise their values are
    averaged. That is right only for a mean, so the metric is tried on some rows, whole and in two parts, and refused if
    the parts do not average to the whole.
    """
    if reducer.size == 1:
        return custom_scores(metric, predictions, matrix)
    own: dict[str, float] = {}
    if len(predictions):
        own = custom_scores(metric, predictions, matrix)
    else:  # it may take part in an exchange, or fail for want of rows
        with suppress(ValueError, ArithmeticError, LookupError), warnings.catch_warnings(action="ignore"):
            metric(predictions, matrix)
    found = [
        (scores, weightings) for scores, weightings in reducer.gather((own, _weightings(data.info))) if weightings[1]
    ]
    if all(repr(scores) == repr(found[0][0]) for scores, _ in found):
        return found[0][0]
    reducer.agree({"the custom metric's names": list(own)} if own else {})
    result = {}
    weightings = np.array([weightings for _, weightings in found])
    fitting = _weightings_that_fit(metric, predictions, data, as_matrix)
    for name in found[0][0]:
        fits = reducer.total(np.array(fitting.get(name, [True, True])), np.logical_and)
        if not fits.any():
            raise ValueError(
                f"the custom metric {name!r} is not a mean over rows, so the workers' values cannot be averaged; "
                "use a built-in metric, or combine sums inside the function with collective.allreduce"
            )
        result[name] = float(np.average([scores[name] for scores, _ in found], weights=weightings[:, fits.argmax()]))
    return result


def _weightings(info: Info) -> list[float]:
    """The two ways to weight a worker in an average: by the weight of its rows or groups, and by their number."""
    starts = info.group_starts
    weights = info.weight
    count = info.n_rows if starts is None else len(starts) - 1
    return [count if weights is None or len(weights) != count else float(weights.sum(dtype=np.float64)), count]


def _weightings_that_fit(
    metric: UserMetric, predictions: Floats, data: MatrixData, as_matrix: MakeMatrix
) -> dict[str, list[bool]]:
    """For each score that can be tried, whether each of the two ``_weightings`` averages it rightly."""
    if data.info.group_starts is not None or len(predictions) < 3:
        return {}
    step = -(-len(predictions) // _TRIED_ROWS)
    sample = data.every(step)
    predictions = predictions[::step]
    rows = np.argsort(predictions.reshape(len(predictions), -1)[:, 0])  # unlike parts show more
    parts = np.split(rows, [len(rows) // 3])
    matrices = [as_matrix(sample.take(part)) for part in parts]
    weightings = np.array([_weightings(sample.info.take(part)) for part in parts]).T
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = custom_scores(metric, predictions[rows], as_matrix(sample.take(rows)))
            scores = [custom_scores(metric, predictions[parts[i]], matrices[i]) for i in range(2)]
    except ValueError as error:
        raise ValueError(f"across workers a custom metric must suit any rows, but on a few: {error}") from error
    with np.errstate(invalid="ignore"):
        means = {name: weightings @ [each[name] for each in scores] / weightings.sum(axis=1) for name in expected}
    is_known = weightings.all(axis=1)
    return {name: list(np.isclose(means[name], value, 1e-5, 0) | ~is_known) for name, value in expected.items()}
