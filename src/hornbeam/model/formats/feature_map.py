"""The names and types under which features are shown, which a feature map file may replace."""

import os
import re
from dataclasses import replace
from pathlib import Path

from hornbeam.data.derived.features import tree_schema
from hornbeam.data.schema import Schema
from hornbeam.model.model import Model

FeatureMap = str | os.PathLike[str] | None
_LINE = re.compile(r"\s*([0-9]{1,10})\s+(\S|\S.*\S)\s+(i|q|int|float|c)\s*")


def feature_name(schema: Schema, feature: int) -> str:
    return f"f{feature}" if schema.names is None else schema.names[feature]


def feature_type(schema: Schema, feature: int) -> str:
    return "q" if schema.types is None else schema.types[feature]


def shown_features(model: Model, path: FeatureMap) -> Schema:
    """All that the trees read. A feature map lists only the columns, and the derived features' formulas follow it."""
    return tree_schema(with_feature_map(model.schema, path), model.derived)


def with_feature_map(schema: Schema, path: FeatureMap) -> Schema:
    """The schema with a file's names and types, if there is a path. Each line has a number, a name and a type."""
    if not path:
        return schema
    types: dict[str, str] = {}
    for line in filter(str.strip, Path(path).expanduser().read_text(encoding="utf-8").split("\n")):
        match = _LINE.fullmatch(line)
        if match is None or int(match[1]) != len(types) or match[2] in types:
            raise ValueError(
                f"the feature map {path} should go on with the number {len(types)}, a new name, "
                f"and one of i, q, int, float and c, not with {line!r:.80}"
            )
        types[match[2]] = match[3]
    if len(types) != schema.n_features:
        raise ValueError(f"the feature map {path} has {len(types)} features, but the model has {schema.n_features}")
    return replace(schema, names=tuple(types), types=tuple(types.values()))
