"""A model's metadata as the ``extras`` of the ``hornbeam`` attribute. docs/model-files.md specifies them."""

import re
import sys
from dataclasses import asdict
from typing import Any

from hornbeam.model.classes import Classes
from hornbeam.model.formats.document import DamagedModelError, Document, by_feature, list_of, member, require
from hornbeam.model.formats.rules import read_notation
from hornbeam.model.metadata import ErrorBands, IntervalErrors, LabelLimit, LaterTimeErrors, Metadata, NewIdErrors

_KEYS = frozenset({
    "parameters", "log_shift", "needs_base_margin", "zeros_apart", "ceilings", "table", "intervals", "estimator",
    "exposure", "weight", "time", "never_negative",
})  # fmt: skip
_LABEL_DTYPE = re.compile(r"[<>|]?[biufOUSMm]\d{0,6}(\[\w+\])?")


def write_metadata(metadata: Metadata) -> Document:
    """All but the parameters, which are stored with the digest of the trees. Defaults are left out."""
    extras = dict(metadata.unrecognized)
    classes = metadata.classes
    if metadata.log_shift is not None:
        extras["log_shift"] = metadata.log_shift
    if metadata.ceilings:
        extras["ceilings"] = metadata.ceilings
    if metadata.sparse_zeros_differ:
        extras["zeros_apart"] = True
    if metadata.needs_base_margin:
        extras["needs_base_margin"] = True
    roles = {"exposure": metadata.exposure_feature, "weight": metadata.weight_name, "time": metadata.time_name}
    extras |= {role: column for role, column in roles.items() if column is not None}
    if metadata.never_negative:
        extras["never_negative"] = {"raises_training_rows": metadata.raises_training_rows}
    if metadata.intervals is not None:
        extras["intervals"] = _write_intervals(metadata.intervals)
    if metadata.target_name is not None:
        labels = [] if classes is None else classes.tolist()
        notation = None if metadata.target_notation is None else asdict(metadata.target_notation)
        extras["table"] = {"target": {"name": metadata.target_name, "classes": labels, "notation": notation}}
    if classes is not None and classes.dtype is not None:
        extras["classes"] = {"labels": classes.labels, "type": classes.dtype}
    if metadata.estimator_settings:
        extras["estimator"] = metadata.estimator_settings
    return extras


def read_metadata(extras: Document, n_features: int, n_outputs: int) -> Metadata:
    metadata = Metadata(
        parameters=member(extras, "parameters", dict, {}),
        log_shift=_number(extras, "log_shift") if "log_shift" in extras else None,
        needs_base_margin=member(extras, "needs_base_margin", bool, False),
        sparse_zeros_differ=member(extras, "zeros_apart", bool, False),
        ceilings=by_feature(extras, "ceilings", float, n_features) if "ceilings" in extras else {},
        intervals=_read_intervals(member(extras, "intervals", dict), n_features) if "intervals" in extras else None,
        exposure_feature=member(extras, "exposure", int) if "exposure" in extras else None,
        weight_name=member(extras, "weight", str) if "weight" in extras else None,
        time_name=member(extras, "time", str) if "time" in extras else None,
        never_negative="never_negative" in extras,
        raises_training_rows=member(member(extras, "never_negative", dict, {}), "raises_training_rows", bool, False),
        estimator_settings=member(extras, "estimator", dict, {}),
        unrecognized={key: value for key, value in extras.items() if key not in _KEYS},
    )
    if metadata.exposure_feature is not None:
        require(0 <= metadata.exposure_feature < n_features, "its exposure is not among its features")
    for name, value in metadata.estimator_settings.items():
        require(isinstance(value, int | float | str), f"its estimator's {name:.40} should be a number or text")
    if "table" in extras:
        target = member(member(extras, "table", dict), "target", dict)
        metadata.target_name = member(target, "name", str)
        if target.get("notation") is not None:
            metadata.target_notation = read_notation(member(target, "notation", dict))
        if labels := member(target, "classes", list):
            metadata.classes = _read_classes(labels, None, n_outputs)
    if isinstance(extras.get("classes"), dict):  # an estimator's entry, which has the labels' type too
        entry = metadata.unrecognized.pop("classes")
        metadata.classes = _read_classes(member(entry, "labels", list), member(entry, "type", str), n_outputs)
    return metadata


def _read_classes(labels: list[Any], dtype: str | None, n_outputs: int) -> Classes:
    n_classes = max(n_outputs, 2)
    require(len(labels) == n_classes, f"it should have {n_classes} classes, and lists {len(labels)}")
    kinds = set(map(type, labels))
    require(kinds == {str} or kinds <= {int, float, bool}, "its classes should be all text or all numbers")
    require(dtype is None or bool(_LABEL_DTYPE.fullmatch(dtype)), f"its classes have the unknown type {dtype!r:.40}")
    classes = Classes(tuple(labels), dtype)
    try:
        _ = classes.array
    except (TypeError, ValueError, OverflowError):
        raise DamagedModelError(f"its classes are not of their type {dtype!r}") from None
    return classes


def _write_intervals(intervals: IntervalErrors) -> Document:
    entry = {"trees": intervals.n_trees} | _write_bands(intervals.usual)
    if intervals.keys:
        entry["keys"] = [_write_key(key) for key in intervals.keys]
    return entry


def _write_key(key: NewIdErrors | LaterTimeErrors) -> Document:
    entry: Document = {"feature": key.feature, "includes": key.includes}
    if isinstance(key, NewIdErrors):
        return entry | {"known": key.known} | _write_bands(key.bands)
    horizons = [{"horizon": horizon} | _write_bands(bands) for horizon, bands in key.horizons.items()]
    return entry | {"date_digits": key.date_digits, "last": key.last, "horizons": horizons}


def _write_bands(bands: ErrorBands) -> Document:
    return {name: value for name, value in asdict(bands).items() if value is not None}


def _read_intervals(entry: Document, n_features: int) -> IntervalErrors:
    keys = [_read_key(key) for key in list_of(entry, "keys", dict)]
    features = {key.feature for key in keys}
    require(all(0 <= j < n_features for j in features), "a key of its intervals is not among its features")
    require(all(features.issuperset(key.includes) for key in keys), "a key of its intervals includes an unknown one")
    return IntervalErrors(member(entry, "trees", int), _read_bands(entry), keys)


def _read_key(entry: Document) -> NewIdErrors | LaterTimeErrors:
    feature = member(entry, "feature", int)
    includes = list_of(entry, "includes", int)
    if "last" not in entry:
        return NewIdErrors(feature, includes, list_of(entry, "known", float), _read_bands(entry))
    horizons = {member(each, "horizon", float): _read_bands(each) for each in list_of(entry, "horizons", dict)}
    require(bool(horizons), "the time axis of its intervals has no horizons")
    date_digits = member(entry, "date_digits", int, 0)
    require(0 <= date_digits <= 14, "the time axis of its intervals has too many digits for a date")
    return LaterTimeErrors(feature, includes, date_digits, member(entry, "last", float), horizons)


def _read_bands(entry: Document) -> ErrorBands:
    edges = list_of(entry, "edges", float)
    errors = [list_of({"errors": band}, "errors", float) for band in list_of(entry, "errors", list)]
    limits = [
        LabelLimit(member(limit, "label", float), list_of(limit, "shares", float))
        for limit in list_of(entry, "limits", dict)
    ]
    require(len(errors) == len(edges) + 1 and all(errors), "its intervals should have errors for each band")
    require(len(limits) in (0, 2), "its intervals should have two limits or none")
    require(all(len(limit.shares) == len(errors) for limit in limits), "its intervals lack a share for each band")
    return ErrorBands(edges, errors, limits, _number(entry, "log_shift") if "log_shift" in entry else None)


def _number(parent: Document, key: str) -> float:
    value = parent[key]
    is_finite = isinstance(value, int | float) and abs(value) <= sys.float_info.max
    require(is_finite, f"{key} should be a finite number, not {value!r:.40}")
    return float(value)
