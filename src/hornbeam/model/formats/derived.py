"""A model's derived features as part of the ``hornbeam`` attribute. docs/model-files.md specifies them.

The file's own list of features is what the trees read: the model's columns, and then the derived features.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.derived.features import (
    OPERATIONS,
    TIME_PARTS,
    DerivedFeature,
    DerivedFeatures,
    HasWord,
    Pair,
    Projection,
    ProseFeature,
    Scaling,
    TargetStatistic,
    TextScore,
    TimePart,
    Vocabulary,
    WordCount,
)
from hornbeam.data.schema import Schema
from hornbeam.model.formats.document import (
    Document,
    by_feature,
    list_of,
    member,
    numbers,
    parsed_to_float32,
    require,
    to_float32,
)


def write_derived(derived: DerivedFeatures, schema: Schema) -> Document:
    return {
        "has_names": schema.names is not None,
        "scalings": {j: {"centre": each.centre, "factor": each.factor} for j, each in derived.scalings.items()},
        "vocabularies": {
            j: {"terms": list(each.terms), "rarities": _shortest(each.rarities)}
            for j, each in derived.vocabularies.items()
        },
        "features": [_write_feature(feature) for feature in derived.features],
    }


def _write_feature(feature: DerivedFeature) -> Document:
    columns = list(feature.columns)
    if isinstance(feature, Pair):
        return {"kind": "pair", "columns": columns, "operation": feature.operation}
    if isinstance(feature, TimePart):
        return {"kind": "time_part", "columns": columns, "part": feature.part}
    if isinstance(feature, Projection):
        return {"kind": "projection", "columns": columns, "weights": list(feature.weights)}
    if isinstance(feature, TextScore):
        weights = _shortest(feature.weights)
        return {"kind": "text_score", "columns": columns, "output": feature.output, "weights": weights}
    if isinstance(feature, HasWord):
        return {"kind": "has_word", "columns": columns, "term": feature.term}
    if isinstance(feature, WordCount):
        return {"kind": "word_count", "columns": columns}
    keys = _shortest_keys(feature.keys.ravel())
    values = _shortest(feature.values)
    return {"kind": "target_statistic", "columns": columns, "output": feature.output, "keys": keys, "values": values}


def _shortest(values: NDArray[np.float32]) -> list[float]:
    """For finite numbers, those with the shortest text that gives the same float32."""
    import orjson

    shortest: list[float] = orjson.loads(orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY))
    return shortest


def _shortest_keys(keys: NDArray[np.float32]) -> list[float]:
    """Whole numbers, as most keys are, become integers."""
    is_whole = (np.abs(keys) < 2**24) & (keys == np.trunc(keys))
    listed: list[float] = np.where(is_whole, keys, 0).astype(np.int32).tolist()
    for i in np.flatnonzero(~is_whole).tolist():
        listed[i] = float(keys[i])
    return listed


def read_derived(document: Document, whole: Schema) -> tuple[Schema, DerivedFeatures | None]:
    """The model's columns and its derived features, from the schema of all that the file's trees read."""
    if not document:
        return whole, None
    entries = list_of(document, "features", dict)
    require(len(entries) > 0, "its entry for derived features lists no derived feature")
    n_columns = whole.n_features - len(entries)
    require(n_columns > 0, "it has more derived features than features")
    described = [*whole.categories, *whole.kinds, *whole.rules.notations, *whole.rules.empty]
    require(max(described, default=0) < n_columns, "a derived feature is described as a column")
    names = whole.names if member(document, "has_names", bool) else None
    schema = replace(
        whole, n_features=n_columns, names=names and names[:n_columns], types=whole.types and whole.types[:n_columns]
    )
    scalings = {j: _read_scaling(each) for j, each in by_feature(document, "scalings", dict, n_columns).items()}
    listed = by_feature(document, "vocabularies", dict, n_columns) if "vocabularies" in document else {}
    vocabularies = {j: _read_vocabulary(each) for j, each in listed.items()}
    features = [_read_feature(entry, n_columns, vocabularies) for entry in entries]
    of_prose = [feature for feature in features if isinstance(feature, ProseFeature)]
    require(
        {each.columns for each in of_prose} <= {(j,) for j in schema.prose},
        "a feature of prose should read one column of prose",
    )
    words = [each for each in of_prose if isinstance(each, HasWord)]
    require(len(set(words)) == len(words), "it has the same word as two derived features")
    scaled = {j for feature in features if isinstance(feature, Projection) for j in feature.columns}
    require(scaled <= scalings.keys(), "a projection reads a column that has no scaling")
    return schema, DerivedFeatures.of(features, scalings)


def _read_scaling(entry: Document) -> Scaling:
    scaling = Scaling(member(entry, "centre", float), member(entry, "factor", float))
    require(np.isfinite(to_float32(np.array([scaling.centre, scaling.factor]))).all(), "a scaling is not finite")
    return scaling


def _read_vocabulary(entry: Document) -> Vocabulary:
    terms = tuple(list_of(entry, "terms", str))
    _checked_term("".join(terms))
    require(len(set(terms)) == len(terms), "a vocabulary has the same term twice")
    return Vocabulary(terms, _for_each_term(entry, "rarities", len(terms)))


def _checked_term(term: str) -> str:
    require(not re.search("[\ud800-\udfff]", term), "a term is not valid Unicode")
    return term


def _for_each_term(entry: Document, key: str, n_terms: int) -> NDArray[np.float32]:
    values = parsed_to_float32(numbers(entry, key))
    require(len(values) == n_terms and np.isfinite(values).all(), f"{key} should have a finite number for each term")
    return values


def _read_feature(entry: Document, n_columns: int, vocabularies: Mapping[int, Vocabulary]) -> DerivedFeature:
    kind = member(entry, "kind", str)
    columns = tuple(list_of(entry, "columns", int))
    require(0 < len(columns) == len(set(columns)), "a derived feature reads no column, or one twice")
    require(min(columns) >= 0 and max(columns) < n_columns, "a derived feature reads a column that the model lacks")
    if kind == "pair":
        operation = member(entry, "operation", str)
        require(operation in OPERATIONS and len(columns) == 2, "a pair should have an operation and two columns")
        return Pair(operation, (columns[0], columns[1]))
    if kind == "time_part":
        part = member(entry, "part", str)
        require(part in TIME_PARTS and len(columns) == 1 + (part == "days_between"), "a part of a time is unknown")
        return TimePart(part, columns)
    if kind == "projection":
        weights = numbers(entry, "weights")
        is_sound = len(weights) == len(columns) and 0 < np.abs(to_float32(weights)).max() < math.inf
        require(is_sound, "a projection should have a finite weight for each column")
        return Projection(columns, tuple(weights.tolist()))
    if kind == "word_count":
        return WordCount(columns)
    if kind == "has_word":
        return HasWord(columns, _checked_term(member(entry, "term", str)))
    output = None if entry.get("output") is None else member(entry, "output", int)
    if kind == "text_score":
        require(columns[0] in vocabularies, "a text score reads a column that has no vocabulary")
        vocabulary = vocabularies[columns[0]]
        return TextScore(columns, output, vocabulary, _for_each_term(entry, "weights", len(vocabulary.terms)))
    require(kind == "target_statistic", f"it has a derived feature of the unknown kind {kind!r:.40}")
    keys = to_float32(numbers(entry, "keys"))
    values = parsed_to_float32(numbers(entry, "values"))
    require(len(keys) == len(values) * len(columns), "a target statistic should have a value for each key")
    require(np.isfinite(values).all(), "a target statistic is not finite")
    return TargetStatistic(columns, output, keys.reshape(-1, len(columns)), values)
