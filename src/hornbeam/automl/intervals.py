"""Prediction intervals, from the errors that models made on rows that they were not trained on.

Errors usually grow with the prediction, so predictions are divided into bands, each with its own
errors. Within a band this is conformal prediction: of n errors, the k-th has on average a share
k / (n + 1) of new ones below it. A log target's errors are taken on that scale, so its intervals also grow with the
prediction inside a band.

That fails where many labels equal the least or the greatest, as zeros of claims do: an end that lands a
hair's breadth inside misses them all. Such a label is therefore the end itself.

A row with an id that training never saw, or from after the training period, has larger errors than the others.
Those are measured and kept apart.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.automl.new_rows import KeyTest, TestedSplit, pooled
from hornbeam.data.inputs.conform import conform
from hornbeam.data.inputs.tables import to_model_table
from hornbeam.data.splitting.key_columns import KeyColumn, even_times
from hornbeam.data.table import Table
from hornbeam.learner.params.readers import number
from hornbeam.model.metadata import ErrorBands, IntervalErrors, LabelLimit, LaterTimeErrors, NewIdErrors
from hornbeam.model.model import Model

_Floats = NDArray[np.float64]

_MOST_BANDS = 10
_FEWEST_ROWS = 400  # of a band
_MOST_ERRORS = 399  # kept for a band, at even steps of a 400th
_COVERAGE = number("between 0 and 1", lambda value: 0 < value < 1)
_FEWEST_KNOWN = 100  # rows with known ids; with fewer, the errors of all rows serve for them
_FEWEST_IDS = 100  # of a band, among rows with new ids
_FEW_IDS = 30  # are too few to show in which direction a new one is likelier to differ
_MOSTLY = 0.9  # of the rows
_HORIZONS = ((0, 0.35), (0.15, 0.6), (0.45, 1))  # near, middle and far, as quantiles; they overlap to have more rows


def store_errors(
    model: Model, labels: NDArray[Any], folds: Sequence[TestedSplit], sets: NDArray[np.intp], tests: Sequence[KeyTest]
) -> None:
    """Keep what ``intervals`` needs in the model's metadata.

    ``folds`` are the random ones. ``sets`` has a number for each row, which rows that repeat one another share.
    """
    rows, predictions = pooled(folds)
    is_known = np.ones(len(rows), bool)
    for test in tests:
        if test.key.kind == "id":
            is_known &= ~_was_new(test.key, folds)
    if np.count_nonzero(is_known) >= _FEWEST_KNOWN:
        rows = rows[is_known]
        predictions = predictions[is_known]
    log_shift = model.metadata.log_shift if model.metadata.exposure_feature is None else None
    usual = _error_set(labels[rows], predictions, log_shift, len(np.unique(sets[rows])) // _FEWEST_ROWS)
    keys = [
        _stored_key(test, [later.key for later in tests[place + 1 :]], labels, usual)
        for place, test in enumerate(tests)
    ]
    model.metadata.intervals = IntervalErrors(len(model.forest.trees), usual, keys)


def has_intervals(model: Model) -> bool:
    return model.metadata.intervals is not None


def intervals(model: Model, features: Any, predictions: NDArray[Any], coverage: float) -> _Floats:
    """(rows, 2) lower and upper ends, which miss about as many rows on either side.

    ``features`` are the rows that were predicted, as ``inplace_predict`` took them, or their ``Table``.
    """
    ends = _measured_intervals(model, features, predictions, _COVERAGE("coverage", coverage))
    return np.maximum(ends, 0) if model.metadata.never_negative else ends


def _measured_intervals(model: Model, features: Any, predictions: NDArray[Any], coverage: float) -> _Floats:
    stored = model.metadata.intervals
    if stored is None and model.forest.n_outputs > 1 and not model.n_classes:
        raise ValueError("a model of several targets has no intervals; fit an AutoRegressor to each target")
    if stored is None:
        raise ValueError("only a regression from AutoRegressor, or `hornbeam train` without parameters, has intervals")
    if stored.n_trees != len(model.forest.trees):
        raise ValueError("the model has been cut or trained on since its intervals were measured; fit it again")
    usual = _ends(stored.usual, predictions, coverage)
    if not stored.keys:
        return usual
    table = conform(features, model.schema) if isinstance(features, Table) else to_model_table(features, model.schema)
    found = usual.copy()
    is_changed = np.zeros(len(usual), bool)
    # The rows whose interval already includes the errors of a new value of each key.
    is_allowed_for = {entry.feature: np.zeros(len(usual), bool) for entry in stored.keys}
    for entry in stored.keys:
        values = table.values(entry.feature)
        if isinstance(entry, LaterTimeErrors):
            values = even_times(values, entry.date_digits)
            is_new = values > entry.last
        else:
            is_new = ~np.isin(values, entry.known)
        rows = np.flatnonzero(is_new & ~is_allowed_for[entry.feature])
        if not len(rows):
            continue
        if isinstance(entry, LaterTimeErrors):
            own = _later_ends(entry.horizons, values[rows] - entry.last, predictions[rows], coverage)
        else:
            own = _ends(entry.bands, predictions[rows], coverage)
        found[rows] = np.where(is_changed[rows, None], _joined(found[rows], own, usual[rows], predictions[rows]), own)
        is_changed[rows] = True
        for feature in entry.includes:
            is_allowed_for[feature][rows] = True
    return found


# Measuring


def _was_new(key: KeyColumn, tested: Sequence[TestedSplit]) -> NDArray[np.bool_]:
    """For the test rows of all splits, whether the id was missing, or in none of the split's training rows."""
    return np.concatenate([~np.isin(key.values[each.test_rows], key.values[each.train_rows]) for each in tested])


def _stored_key(
    test: KeyTest, later_ids: Sequence[KeyColumn], labels: NDArray[Any], usual: ErrorBands
) -> NewIdErrors | LaterTimeErrors:
    """What tells a new row by this key, and its errors.

    Those include the errors of another id if that was new too, as the customers of a new shop are.
    """
    key = test.key
    tested = test.tested
    includes = [other.feature for other in later_ids if _was_new(other, tested).mean() >= _MOSTLY]
    present = key.values[~np.isnan(key.values)]
    if key.kind == "time":
        horizons = _by_horizon(key, tested, labels, usual)
        return LaterTimeErrors(key.feature, includes, key.date_digits, float(present.max()), horizons)
    rows, predictions = pooled(tested)
    known = np.unique(present)
    ids = np.nan_to_num(key.values[rows], nan=np.inf)
    n_ids = len(known) + int(np.isinf(ids).sum())  # a row without an id is like one with its own
    shifts = (ids, _excess(labels[rows], predictions, usual)) if len(known) < _FEW_IDS else None
    bands = _error_set(labels[rows], predictions, usual.log_shift, n_ids // _FEWEST_IDS, shifts)
    return NewIdErrors(key.feature, includes, known.tolist(), bands)


def _by_horizon(
    key: KeyColumn, tested: Sequence[TestedSplit], labels: NDArray[Any], usual: ErrorBands
) -> dict[float, ErrorBands]:
    """The errors of forward splits, by how long after its training rows a row came."""
    rows, predictions = pooled(tested)
    origins = np.repeat(np.arange(len(tested)), [len(each.test_rows) for each in tested])
    horizons = key.values[rows] - np.array([key.values[each.train_rows].max() for each in tested])[origins]
    excess = _excess(labels[rows], predictions, usual)
    sets: dict[float, ErrorBands] = {}
    for shares in _HORIZONS if len(rows) >= _FEWEST_ROWS else [(0, 1)]:
        least, most = np.quantile(horizons, shares, method="nearest")
        chosen = (least <= horizons) & (horizons <= most)
        horizon = float(np.median(horizons[chosen]))
        shifts = origins[chosen], excess[chosen]
        errors = _error_set(labels[rows[chosen]], predictions[chosen], usual.log_shift, _MOST_BANDS, shifts)
        sets.setdefault(horizon, errors)
    return sets


def _excess(labels: NDArray[Any], predictions: NDArray[Any], usual: ErrorBands) -> _Floats:
    """How far each row's error lies above the usual median."""
    medians = np.array([np.median(errors) for errors in usual.errors])
    excess: _Floats = _errors(labels, predictions, usual.log_shift) - medians[_bands(usual.edges, predictions)]
    return excess


def _errors(labels: NDArray[Any], predictions: NDArray[Any], log_shift: float | None) -> _Floats:
    if log_shift is None:
        return np.asarray(labels.astype(np.float64) - predictions)
    return np.log(_shifted(labels, log_shift) / _shifted(predictions, log_shift))


def _shifted(values: NDArray[Any], log_shift: float) -> _Floats:
    """The values plus the shift. That is positive, but for the rounding of a prediction to float32."""
    return np.maximum(values.astype(np.float64) + log_shift, float(np.finfo(np.float32).tiny))


def _error_set(
    labels: NDArray[Any],
    predictions: NDArray[Any],
    log_shift: float | None,
    most_bands: int,
    shifts: tuple[NDArray[Any], _Floats] | None = None,
) -> ErrorBands:
    """The errors in each band. Rows that err alike say no more than one does, so they allow fewer bands.

    ``shifts`` has each row's group, which is a forward split or an id, and its ``_excess``. A few groups show how far
    the target shifts, but not which way it will shift next. So each of their errors counts twice: as it is, and with
    its group's shift reversed.
    """
    edges = _band_edges(predictions.astype(np.float64), most_bands)
    bands = _bands(edges, predictions)
    errors = _errors(labels, predictions, log_shift)
    kept = []
    for band in range(len(edges) + 1):
        own = errors[bands == band]
        if shifts is not None:
            groups, excess = (values[bands == band] for values in shifts)
            own = np.concatenate([own, own - 2 * _group_medians(excess, groups)])
        kept.append(_thinned(own))
    limits = [_limit(labels, bands, extreme) for extreme in (np.min, np.max)]
    return ErrorBands(edges, kept, limits, log_shift)


def _group_medians(values: _Floats, groups: NDArray[Any]) -> _Floats:
    """For each value, the median of its group."""
    distinct, places = np.unique(groups, return_inverse=True)
    return np.array([np.median(values[groups == group]) for group in distinct])[places]


def _limit(labels: NDArray[Any], bands: NDArray[np.intp], extreme: Callable[..., Any]) -> LabelLimit:
    """The least or the greatest label, and the share of each band's other rows that have it too."""
    label = extreme(labels)
    shares = np.maximum(np.bincount(bands, labels == label) - 1, 0) / np.bincount(bands)
    outer = extreme([float(label), float(str(label))])  # a float32 may stand for the decimal beside it
    return LabelLimit(float(outer), shares.round(4).tolist())


def _band_edges(predictions: _Floats, most_bands: int) -> list[float]:
    """About as many rows lie between each two. Where many predictions are equal, bands merge."""
    count = min(len(predictions) // _FEWEST_ROWS, most_bands, _MOST_BANDS)
    edges: list[float] = []
    below = 0
    for edge in np.quantile(predictions, np.arange(1, count) / max(count, 1)).tolist():
        rank = int(np.count_nonzero(predictions < edge))
        if min(rank - below, len(predictions) - rank) >= _FEWEST_ROWS // 2:
            edges.append(edge)
            below = rank
    return edges


def _bands(edges: list[float], predictions: NDArray[Any]) -> NDArray[np.intp]:
    return np.searchsorted(edges, predictions, "right")


def _thinned(errors: _Floats) -> list[float]:
    count = min(len(errors), _MOST_ERRORS)
    chosen = np.quantile(errors, np.arange(1, count + 1) / (count + 1), method="weibull")
    return [float(f"{error:.6g}") for error in chosen]


# Applying


def _ends(stored: ErrorBands, predictions: NDArray[Any], coverage: float) -> _Floats:
    """(rows, 2) ends, from one set of errors."""
    tail = (1 - coverage) / 2
    ends = []
    for errors in stored.errors:
        rank = int(tail * (len(errors) + 1) + 1e-9)
        if not rank:
            most = np.floor(1000 - 2000 / (min(map(len, stored.errors)) + 1)) / 1000
            raise ValueError(f"this model's errors support a coverage of at most {most:g}, not {coverage:g}")
        ends.append((errors[rank - 1], errors[-rank]))
    bands = _bands(stored.edges, predictions)
    if stored.log_shift is None:
        found: _Floats = predictions[:, None] + np.array(ends)[bands]
    else:
        found = _shifted(predictions, stored.log_shift)[:, None] * np.exp(ends)[bands] - stored.log_shift
    for side, limit in enumerate(stored.limits):
        rows = (np.array(limit.shares) > tail)[bands]
        inward = (np.maximum, np.minimum)[side]
        found[rows] = inward(found[rows], limit.label)
        found[rows, side] = limit.label
    return found


def _later_ends(
    sets: dict[float, ErrorBands], horizons: _Floats, predictions: NDArray[Any], coverage: float
) -> _Floats:
    """(rows, 2) ends, interpolated between the horizons that were measured. Beyond the last, they go on widening."""
    ends = np.stack([_ends(each, predictions, coverage) for each in sets.values()])  # (sets, rows, 2)
    ends[..., 0] = np.minimum.accumulate(ends[..., 0])  # a longer wait never makes a prediction surer
    ends[..., 1] = np.maximum.accumulate(ends[..., 1])
    found: _Floats = ends[0].copy()
    for step, (start, stop) in enumerate(pairwise(sets), 1):
        progress = ((horizons - start) / (stop - start)).clip(0, 1 if step < len(sets) - 1 else None)
        found += progress[:, None] * (ends[step] - ends[step - 1])
    return found


def _joined(first: _Floats, second: _Floats, usual: _Floats, predictions: NDArray[Any]) -> _Floats:
    """The ends for rows that are new in two ways. What each way adds to the usual errors adds up as variances do."""
    outward = np.array([-1.0, 1.0])
    squares = [np.maximum(outward * (ends - predictions[:, None]), 0) ** 2 for ends in (first, second, usual)]
    reach = np.sqrt(np.maximum(squares[0] + squares[1] - squares[2], 0))
    ends = [first, second, predictions[:, None] + outward * reach]
    joined: _Floats = outward * np.max(outward * np.stack(ends), axis=0)
    return joined
