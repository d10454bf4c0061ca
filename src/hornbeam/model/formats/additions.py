"""What Hornbeam adds to XGBoost's format, in one attribute. docs/model-files.md specifies it.

XGBoost keeps attributes when it trains on or slices a model. So the entry has a part that stays
true then, about the columns and the target, and a part that holds only for the very trees that it
was written with.
"""

import json
import math
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import NO_RULES, Categories, ReadingRules
from hornbeam.model.formats import json_text
from hornbeam.model.formats.document import Document, by_feature, integers, list_of, member, numbers, plain, require
from hornbeam.model.formats.labels import portable_names, spelled_types
from hornbeam.model.formats.rules import needs_format_2, read_rules, take_rules_of_format_1, write_rules
from hornbeam.model.model import Model

ATTRIBUTE = "hornbeam"
FORMAT_VERSION = 2
OWN_OBJECTIVE = "own_objective"  # among the extras of a file that shows XGBoost another one, for the sake of its link
_EXTRAS_OF_THE_TREES = ("parameters",)


@dataclass(eq=False)
class Lasting:
    """What stays true whatever happens to the trees. The defaults describe a file from XGBoost."""

    missing: float = math.nan
    names: dict[int, str] = field(default_factory=dict)
    kinds: dict[int, str] = field(default_factory=dict)
    label_types: dict[int, str] = field(default_factory=dict)
    rules: ReadingRules = NO_RULES
    extras: Document = field(default_factory=dict)


@dataclass(eq=False)
class Exact:
    """What holds only for trees with this digest. The defaults describe a file from XGBoost."""

    digest: str | None = None
    intercept: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    precise: frozenset[int] = frozenset()
    thresholds: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    gain_exponent: int = 0
    coded: dict[int, Categories] = field(default_factory=dict)
    absent_is_missing: bool = True
    extras: Document = field(default_factory=dict)


def write_additions(model: Model, digest: str, thresholds: NDArray[np.float64], gain_exponent: int) -> str:
    """The attribute's text. ``thresholds`` are those of the splits on precise features, in order."""
    schema = model.schema
    forest = model.forest
    names = model.schema.names or ()
    lasting = {
        "missing": float(schema.missing),
        "names": {
            j: name for j, (name, kept) in enumerate(zip(names, portable_names(names), strict=True)) if name != kept
        },
        "kinds": {int(j): kind for j, kind in schema.kinds.items()},
        "label_types": {int(j): name for j, name in spelled_types(schema).items()},
        "extras": {key: value for key, value in model.extras.items() if key not in _EXTRAS_OF_THE_TREES},
    }
    if rules := write_rules(schema.rules):
        lasting["rules"] = rules
    exact = {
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
        "extras": {key: value for key, value in model.extras.items() if key in _EXTRAS_OF_THE_TREES},
    }
    version = 2 if needs_format_2(schema.rules) else 1  # the lowest that gives right results
    text = json.dumps({"format": version, "lasting": lasting, "exact": exact}, separators=(",", ":"))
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


def read_lasting(entry: Document, n_features: int) -> Lasting:
    if not entry:
        return Lasting()
    part = member(entry, "lasting", dict)
    extras = plain(member(part, "extras", dict))
    return Lasting(
        missing=member(part, "missing", float),
        names=by_feature(part, "names", str, n_features),
        kinds=by_feature(part, "kinds", str, n_features),
        label_types=by_feature(part, "label_types", str, n_features),
        rules=take_rules_of_format_1(extras) or read_rules(member(part, "rules", dict, {}), n_features),
        extras=extras,
    )


def read_exact(entry: Document, n_features: int, n_outputs: int) -> Exact:
    if not entry:
        return Exact()
    part = member(entry, "exact", dict)
    intercept = numbers(part, "intercept")
    offset = numbers(part, "offset")
    precise = list_of(part, "precise", int)
    require(len(intercept) == n_outputs and len(offset) in (0, n_outputs), "its intercept does not fit its outputs")
    require(np.isfinite(offset).all(), "its offset is infinite or NaN")
    require(all(0 <= j < n_features for j in precise), "a float64 feature is not among its features")
    require(abs(member(part, "gain_exponent", int)) <= 1100, "its gain_exponent is out of range")
    return Exact(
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
