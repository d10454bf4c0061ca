"""A node as all of XGBoost's dumps describe it."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.data.schema import Schema
from hornbeam.forest.nodes import Node
from hornbeam.forest.tree import Tree, right_levels
from hornbeam.formats.feature_map import feature_name, feature_type

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Question(NamedTuple):
    """What a split asks. It has a threshold, or codes, or for an indicator neither."""

    name: str
    yes: int
    no: int
    threshold: int | float | None = None
    codes: list[int] | None = None


def question(schema: Schema, tree: Tree, node: Node) -> Question:
    name, kind = feature_name(schema, node.feature), feature_type(schema, node.feature)
    if node.categorical:
        levels, positions = schema.categories[node.feature], known_right_levels(schema, tree, node)
        codes = sorted(map(int, levels.labels[positions])) if levels.coded else positions
        return Question(name, node.right, node.left, codes=codes)
    if kind == "i":  # XGBoost takes an indicator to be present or absent
        return Question(name, node.right if node.missing_left else node.left, node.missing)
    whole = kind == "int" and math.isfinite(node.threshold)
    return Question(name, node.left, node.right, math.ceil(node.threshold) if whole else node.threshold)


def known_right_levels(schema: Schema, tree: Tree, node: Node) -> list[int]:
    """The positions of the labels that a categorical split sends right."""
    positions = right_levels(tree, node.number)
    known: list[int] = positions[positions < len(schema.categories[node.feature].labels)].tolist()
    return known


def threshold_text(threshold: float) -> str:
    """The nine digits that identify a float32, or all that a float64 needs."""
    return repr(threshold) if isinstance(threshold, int) or not is_float32(threshold) else f"{threshold:.9g}"


def is_float32(value: float) -> bool:
    return math.isinf(value) or (abs(value) <= _FLOAT32_MAX and float(np.float32(value)) == value)


def statistics(node: Node) -> dict[str, str]:
    """A split's gain and any node's cover."""
    values = {"cover": node.cover} if node.is_leaf else {"gain": node.gain, "cover": node.cover}
    return {name: f"{value:.9g}" for name, value in values.items()}


def leaf_text(tree: Tree, node: Node, whole: bool = False) -> str:
    """A leaf's value. Unless it is wanted whole, a long vector loses its middle."""
    values = [f"{value:.9g}" for value in tree.values[node.number].tolist()]
    if len(values) > 3 and not whole:
        values[2:-1] = ["..."]
    return values[0] if len(values) == 1 else f"[{', '.join(values)}]"


def condition_text(asked: Question) -> str:
    """What follows the feature's name in the text and dot formats."""
    if asked.codes is not None:
        return f":{{{','.join(map(str, asked.codes))}}}"
    return "" if asked.threshold is None else f"<{threshold_text(asked.threshold)}"
