"""Splits and numbers in the terms of the user's table."""

import datetime as dt
import math
import re
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from hornbeam.data.schema import Schema
from hornbeam.model.formats.escapes import visible
from hornbeam.model.formats.feature_map import feature_name, feature_type
from hornbeam.model.nodes import Node
from hornbeam.model.tree import Tree, right_levels

_BETWEEN_TERMS = re.compile(r" (?=[+-] [0-9.e+-]+ scaled\()")  # of a projection's formula


def rounded(value: float) -> str:
    """About four digits, without an exponent where people would not write one."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def counted(count: int, one: str, several: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def shortened(text: str, width: int | None) -> str:
    """Visible text. If it is too long it loses its middle, since names often differ only at the end."""
    text = visible(text)
    if width is None or len(text) <= width:
        return text
    return f"{text[: width - width // 3 - 1]}…{text[-(width // 3) :]}"


def condition(schema: Schema, tree: Tree, node: Node, width: int | None = None) -> tuple[str, int]:
    """What a split asks, and the child for the answer yes. A name, and a list of labels, each fit the width."""
    name = _short_name(feature_name(schema, node.feature), width)
    if _splits_on_missing_alone(schema, tree, node):
        return f"{name} is missing", node.missing
    if node.categorical:
        levels = schema.categories[node.feature]
        positions = _known_right_levels(schema, tree, node)
        yes = node.right
        if levels.unknown_is_missing and 0 < len(levels.labels) - len(positions) < len(positions):
            positions = sorted(set(range(len(levels.labels))) - set(positions))
            yes = node.left
        labels = [shortened(_label(label), width) for label in levels.labels[positions].tolist()]
        return f"{name} is {labels[0]}" if len(labels) == 1 else f"{name} in {{{_listing(labels, width)}}}", yes
    if feature_type(schema, node.feature) == "i" and 0 < node.threshold <= 1:
        return f"{name} is true", node.right
    return f"{name} < {_threshold(schema, node)}", node.left


def _short_name(name: str, width: int | None) -> str:
    """A long projection keeps its first two terms. Without its middle, it would read as another formula."""
    terms = [name] if width is None or len(name) <= width else _BETWEEN_TERMS.split(name)
    return " ".join(shortened(term, width) for term in terms[:2]) + " + ..." * (len(terms) > 2)


def _known_right_levels(schema: Schema, tree: Tree, node: Node) -> list[int]:
    """The positions of the labels that a categorical split sends right."""
    positions = right_levels(tree, node.number)
    known: list[int] = positions[positions < len(schema.categories[node.feature].labels)].tolist()
    return known


def _splits_on_missing_alone(schema: Schema, tree: Tree, node: Node) -> bool:
    """Whether all present values go one way, and missing ones the other."""
    if not node.categorical:
        return node.threshold == (-math.inf if node.missing_left else math.inf)
    levels = schema.categories[node.feature]
    n_right = len(_known_right_levels(schema, tree, node))
    if node.missing_left:
        return levels.unknown_is_missing and n_right == len(levels.labels)
    return not n_right


def _label(label: Any) -> str:
    """A label, in quotes if its ends would be unclear."""
    text = str(label)
    return text if text and text == text.strip() and not set(text) & set(",{}") else f'"{text}"'


def _listing(labels: list[str], width: int | None) -> str:
    n_shown = (
        len(labels) if width is None else max(sum(end <= width for end in accumulate(len(x) + 2 for x in labels)), 1)
    )
    if n_shown + 1 >= len(labels):
        return ", ".join(labels)
    return ", ".join(labels[:n_shown]) + f", +{len(labels) - n_shown:,}\N{NO-BREAK SPACE}more"


def _threshold(schema: Schema, node: Node) -> str:
    """The fewest digits that are exact, or the date or time that the seconds stand for."""
    value = node.threshold
    kind = schema.kinds.get(node.feature)
    with suppress(OverflowError):  # a time beyond the calendar stays a number
        if kind == "datetime":
            return str(dt.datetime(1970, 1, 1) + dt.timedelta(seconds=value)).removesuffix(" 00:00:00")
        if kind:
            return "-" * (value < 0) + str(dt.timedelta(seconds=abs(value)))
    if feature_type(schema, node.feature) == "int" and abs(value) < 2**63:
        return str(math.ceil(value))
    shortest = float(str(np.float32(value))) if abs(value) < 2**24 and float(np.float32(value)) == value else value
    return repr(shortest).removesuffix(".0")
