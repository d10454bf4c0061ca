"""Trees in Graphviz's dot language."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hornbeam.model.formats.dumps.nodes import Nodes
from hornbeam.model.formats.escapes import dot_escaped


@dataclass(frozen=True)
class DotStyle:
    """The defaults give XGBoost's dump, which colours an edge by whether missing values take it."""

    questions: Sequence[tuple[str, int]] | None = None
    """For each split, its wording and the child for the answer yes."""

    colors: tuple[str, str] = ("#0000FF", "#FF0000")
    colors_mean_answers: bool = False
    graph: Mapping[str, Any] = field(default_factory=dict)
    splits: Mapping[str, Any] = field(default_factory=dict)
    leaves: Mapping[str, Any] = field(default_factory=dict)


def dump_dot(nodes: Nodes, with_stats: bool, style: DotStyle | None = None) -> list[str]:
    style = style or DotStyle()
    if style.questions is None:  # only this format does not round a threshold up for integers
        labels = nodes.names(dot_escaped) + nodes.conditions("<{}".format, ":{{{}}}".format, ",", round_up=False)
        left_is_yes = ~nodes.categorical
    else:
        labels = np.array([dot_escaped(text) for text, _ in style.questions], object)
        left_is_yes = nodes.left == [yes for _, yes in style.questions]
    ways = 2 * left_is_yes + (nodes.missing == nodes.left)
    edges = np.array(
        [_edge(style, is_yes, is_missing) for is_yes in (False, True) for is_missing in (False, True)], object
    )
    children = nodes.numerals[nodes.left], edges[ways], nodes.numerals[nodes.right], edges[3 - ways]
    stats = nodes.statistics("\n{}=", with_stats)
    of_leaf = _attributes(style.leaves)
    of_split = _attributes(style.splits)
    bodies = nodes.by_tree(
        [
            f'\n    {number} [ label="leaf={value}{stat}" {of_leaf}]\n'
            for number, stat, value in zip(*nodes.at(nodes.leaves, stats), nodes.leaf_texts(), strict=True)
        ],
        [
            f'\n    {number} [ label="{label}{stat}" {of_split}]\n'
            f"    {number} -> {left} {to_left}\n    {number} -> {right} {to_right}\n"
            for number, stat, label, left, to_left, right, to_right in zip(
                *nodes.at(nodes.splits, stats), labels, *children, strict=True
            )
        ],
    )
    graph = f"    graph [ {_attributes(style.graph)}]\n" if style.graph else ""
    return [f"digraph {{\n    graph [ rankdir=TB ]\n{graph}{body}}}" for body in bodies]


def _edge(style: DotStyle, is_yes: bool, is_missing: bool) -> str:
    color = style.colors[not (is_yes if style.colors_mean_answers else is_missing)]
    return f'[label="{"yes" if is_yes else "no"}{", missing" * is_missing}" color="{dot_escaped(color)}"]'


def _attributes(values: Mapping[str, Any]) -> str:
    for name in values:
        if not re.fullmatch(r"\w+", name):
            raise ValueError(f"{name!r} is not the name of a Graphviz attribute")
    return "".join(f'{name}="{dot_escaped(str(value))}" ' for name, value in values.items())
