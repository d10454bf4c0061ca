"""A tree in Graphviz's dot language."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hornbeam.data.schema import Schema
from hornbeam.forest.nodes import Node, walk
from hornbeam.forest.tree import Tree
from hornbeam.formats.dump_nodes import condition_text, leaf_text, question, statistics
from hornbeam.formats.escapes import dot_escaped

Wording = Callable[[Schema, Tree, Node], tuple[str, int]]
"""Gives a split's question, and the child for the answer yes."""


def _xgboost_wording(schema: Schema, tree: Tree, node: Node) -> tuple[str, int]:
    asked = question(schema, tree, node)
    if asked.threshold is not None:
        asked = asked._replace(threshold=node.threshold)  # only this format does not round it up for integers
    return asked.name + condition_text(asked), node.right if node.categorical else node.left


@dataclass(frozen=True)
class DotStyle:
    """The defaults give XGBoost's dump, which colours an edge by whether missing values take it."""

    wording: Wording = _xgboost_wording
    colors: tuple[str, str] = ("#0000FF", "#FF0000")
    colors_mean_answers: bool = False
    graph: Mapping[str, Any] = field(default_factory=dict)
    splits: Mapping[str, Any] = field(default_factory=dict)
    leaves: Mapping[str, Any] = field(default_factory=dict)


def dump_dot(schema: Schema, tree: Tree, with_stats: bool, style: DotStyle | None = None) -> str:
    style = style or DotStyle()
    parts = ["digraph {\n    graph [ rankdir=TB ]\n"]
    parts += [f"    graph [ {_attributes(style.graph)}]\n"] if style.graph else []
    for node in walk(tree):
        stats = "".join(f"\n{name}={value}" for name, value in statistics(node).items()) if with_stats else ""
        if node.is_leaf:
            label = f"leaf={leaf_text(tree, node)}"
            parts.append(f'\n    {node.number} [ label="{label}{stats}" {_attributes(style.leaves)}]\n')
            continue
        label, yes = style.wording(schema, tree, node)
        parts.append(f'\n    {node.number} [ label="{dot_escaped(label)}{stats}" {_attributes(style.splits)}]\n')
        for child in (node.left, node.right):
            answer = ("yes" if child == yes else "no") + ", missing" * (child == node.missing)
            color = style.colors[child != (yes if style.colors_mean_answers else node.missing)]
            parts.append(f'    {node.number} -> {child} [label="{answer}" color="{dot_escaped(color)}"]\n')
    return "".join(parts) + "}"


def _attributes(values: Mapping[str, Any]) -> str:
    for name in values:
        if not re.fullmatch(r"\w+", name):
            raise ValueError(f"{name!r} is not the name of a Graphviz attribute")
    return "".join(f'{name}="{dot_escaped(str(value))}" ' for name, value in values.items())
