"""What Hornbeam adds to XGBoost's format, in one attribute. docs/model-files.md specifies it.

XGBoost keeps attributes when it trains on a model or slices it, so the entry may outlive the trees that it was written
for. It therefore has two parts. "lasting" describes the columns and the target, and stays true. "exact" describes the
trees, and is used only if they still have the digest that it records.
"""

import json
import math
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import NO_RULES, Categories, ReadingRules
from hornbeam.model.formats import json_text
from hornbeam.model.formats.derived import write_derived
from hornbeam.model.formats.document import Document, by_feature, integers, list_of, member, numbers, plain, require
from hornbeam.model.formats.labels import portable_names, types_stored_as_text
from hornbeam.model.formats.metadata import write_metadata
from hornbeam.model.formats.rules import needs_format_2, read_rules, take_rules_of_format_1, write_rules
from hornbeam.model.model import Model

ATTRIBUTE = "hornbeam"
FORMAT_VERSION = 2


@dataclass(eq=False)
class DataAdditions:
    """The part "lasting", which stays true whatever happens to the trees. The defaults describe a file from XGBoost."""

    missing: float = math.nan
    names: dict[int, str] = field(default_factory=dict)
    kinds: dict[int, str] = field(default_factory=dict)
    label_types: dict[int, str] = field(default_factory=dict)
    rules: ReadingRules = NO_RULES
    derived: Document = field(default_factory=dict)
    own_objective: Document = field(default_factory=dict)
    """The model's objective, where the file shows XGBoost another one that has the same link."""

    extras: Document = field(default_factory=dict)


@dataclass(eq=False)
class TreeAdditions:
    """The part "exact", which holds only for trees with this digest. The defaults describe a file from XGBoost."""

    digest: str | None = None
    intercept: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    precise: frozenset[int] = frozenset()
    thresholds: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    gain_exponent: int = 0
    coded: dict[int, Categories] = field(default_factory=dict)
    absent_is_missing: bool = True
    extras: Document = field(default_factory=dict)


def write_additions(
    model: Model, digest: str, thresholds: NDArray[np.float64], gain_exponent: int, own_objective: Document | None
) -> str:
    """The attribute's text. ``thresholds`` are those of the splits on precise features, in order."""
    schema = model.schema
    forest = model.forest
    names = schema.names or ()
    extras = write_metadata(model.metadata)
    if own_objective is not None:
        extras["own_objective"] = own_objective
    of_data = {
        "missing": float(schema.missing),
        "names": {
            j: name for j, (name, kept) in enumerate(zip(names, portable_names(names), strict=True)) if name != kept
        },
        "kinds": {int(j): kind for j, kind in schema.kinds.items()},
        "label_types": {int(j): name for j, name in types_stored_as_text(schema).items()},
        "extras": extras,
    }
    if rules := write_rules(schema.rules):
        of_data["rules"] = rules
    if model.derived is not None:
        of_data["derived"] = write_derived(model.derived, schema)
    of_trees = {
        "digest": digest,
        "intercept": forest.intercept.tolist(),
        "offset": [] if forest.offset is None else forest.offset.tolist(),
        "precise": sorted(map(int, forest.precise)),
        "thresholds": thresholds.tolist(),
        "gain_exponent": gain_exponent,
        "coded": {
            int(j): {"codes": levels.labels.astype(np.int64).tolist(), "unknown_is_missing": levels.unknown_is_missing}
            for j, levels in schema.categories.items()
            if levels.coded
        },
        "absent_is_missing": schema.absent_is_missing,
        "extras": {"parameters": model.metadata.parameters},
    }
    reads_only_trees = model.derived is None and model.metadata.exposure_feature is None
    intervals = model.metadata.intervals
    has_log_errors = intervals is not None and intervals.usual.log_shift is not None
    is_format_1_enough = reads_only_trees and not has_log_errors and not needs_format_2(schema.rules)
    version = 1 if is_format_1_enough else 2
    text = json.dumps({"format": version, "lasting": of_data, "exact": of_trees}, separators=(",", ":"))
    return text.replace("%", "%25").replace("\\", "%5C")  # XGBoost garbles a backslash before a "u"


def read_additions(attributes: dict[str, str]) -> Document:
    """The entry as a document, which is empty for a file that Hornbeam did not write."""
    if ATTRIBUTE not in attributes:
        return {}
    entry = member(
        {ATTRIBUTE: json_text.decode(unquote_to_bytes(attributes[ATTRIBUTE].encode(errors="replace")))}, ATTRIBUTE, dict
    )
    version = member(entry, "format", int)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"the model has Hornbeam's format version {version}, and this Hornbeam reads up to version "
            f"{FORMAT_VERSION}; upgrade Hornbeam to load it"
        )
    require(version >= 1, f"Hornbeam has no format version {version}")
    return entry


def read_data_additions(entry: Document, n_features: int) -> DataAdditions:
    if not entry:
        return DataAdditions()
    part = member(entry, "lasting", dict)
    extras = plain(member(part, "extras", dict))
    own_objective = member(extras, "own_objective", dict, {})
    extras.pop("own_objective", None)
    return DataAdditions(
        missing=member(part, "missing", float),
        names=by_feature(part, "names", str, n_features),
        kinds=by_feature(part, "kinds", str, n_features),
        label_types=by_feature(part, "label_types", str, n_features),
        rules=take_rules_of_format_1(extras) or read_rules(member(part, "rules", dict, {}), n_features),
        derived=member(part, "derived", dict, {}),
        own_objective=own_objective,
        extras=extras,
    )


def read_tree_additions(entry: Document, n_features: int, n_outputs: int) -> TreeAdditions:
    if not entry:
        return TreeAdditions()
    part = member(entry, "exact", dict)
    intercept = numbers(part, "intercept")
    offset = numbers(part, "offset")
    precise = list_of(part, "precise", int)
    require(len(intercept) == n_outputs and len(offset) in (0, n_outputs), "its intercept does not fit its outputs")
    require(np.isfinite(offset).all(), "its offset is infinite or NaN")
    require(all(0 <= j < n_features for j in precise), "a float64 feature is not among its features")
    require(abs(member(part, "gain_exponent", int)) <= 1100, "its gain_exponent is out of range")
    return TreeAdditions(
        digest=member(part, "digest", str),
        intercept=intercept,
        offset=offset if len(offset) else None,
        precise=frozenset(precise),
        thresholds=numbers(part, "thresholds"),
        gain_exponent=part["gain_exponent"],
        coded={j: _coded_levels(levels) for j, levels in by_feature(part, "coded", dict, n_features).items()},
        absent_is_missing=member(part, "absent_is_missing", bool),
        extras=plain(member(part, "extras", dict)),
    )


def _coded_levels(levels: Document) -> Categories:
    codes = integers(levels, "codes")
    require(len(np.unique(codes)) == len(codes), "it has the same category code twice")
    return Categories(codes, coded=True, unknown_is_missing=member(levels, "unknown_is_missing", bool))
