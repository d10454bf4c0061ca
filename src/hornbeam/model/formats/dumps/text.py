"""Trees as text or JSON, and the choice among the formats."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.model.formats.dumps.dot import dump_dot
from hornbeam.model.formats.dumps.nodes import Nodes, by_distinct
from hornbeam.model.formats.escapes import escaped
from hornbeam.model.tree import Tree

_TREES_AT_ONCE = 500


def dump_trees(schema: Schema, trees: list[Tree], dump_format: str, with_stats: bool) -> list[str]:
    writers = {"text": _dump_text, "json": _dump_json, "dot": dump_dot}
    if dump_format not in writers:
        raise ValueError(f"dump_format must be one of {', '.join(writers)}, not {dump_format!r}")
    groups = (Nodes(schema, trees[start : start + _TREES_AT_ONCE]) for start in range(0, len(trees), _TREES_AT_ONCE))
    return [dump for nodes in groups for dump in writers[dump_format](nodes, with_stats)]


def join_dumps(dumps: list[str], dump_format: str) -> str:
    """The trees' dumps as one file."""
    if dump_format == "json":
        return "[\n" + ",\n".join(dumps) + "\n]"
    return "".join(f"booster[{number}]:\n{dump}" for number, dump in enumerate(dumps))


def _dump_text(nodes: Nodes, with_stats: bool) -> list[str]:
    indents = np.array(["\t" * depth for depth in range(nodes.depth.max() + 1)], object)[nodes.depth]
    indents[nodes.splits[nodes.is_indicator]] = ""  # as in XGBoost
    stats = nodes.statistics(",{}=", with_stats)
    leaves = zip(*nodes.at(nodes.leaves, indents, stats), nodes.leaf_texts(), strict=True)
    questions = nodes.names(escaped), nodes.conditions("<{}".format, ":{{{}}}".format, ",")
    answers = nodes.numerals[nodes.yes], nodes.numerals[nodes.no], nodes.for_missing(",missing=")
    splits = zip(*nodes.at(nodes.splits, indents, stats), *questions, *answers, strict=True)
    return nodes.by_tree(
        [f"{indent}{number}:leaf={value}{stat}\n" for number, indent, stat, value in leaves],
        [
            f"{indent}{number}:[{name}{condition}] yes={yes},no={no}{missing}{stat}\n"
            for number, indent, stat, name, condition, yes, no, missing in splits
        ],
    )


def _dump_json(nodes: Nodes, with_stats: bool) -> list[str]:
    depths = range(nodes.depth.max() + 1)
    indents = np.array(["\n" * (depth > 0) + "  " * (depth + 1) for depth in depths], object)[nodes.depth]
    stats = nodes.statistics(', "{}": ', with_stats)
    space = " " * with_stats
    leaves = zip(*nodes.at(nodes.leaves, indents, stats), nodes.leaf_texts(whole=True), _closers(nodes), strict=True)
    conditions = nodes.conditions(
        lambda text: f', "split_condition": {text.replace("inf", "1e999")}',  # JSON has no infinity
        ', "split_condition": [{}]'.format,
        ", ",
    )
    answers = nodes.numerals[nodes.yes], nodes.numerals[nodes.no], nodes.for_missing(', "missing": ')
    places = nodes.at(nodes.splits, indents, stats, nodes.numerals[nodes.depth])
    splits = zip(*places, nodes.names(escaped), conditions, *answers, strict=True)
    return nodes.by_tree(
        [
            f'{indent}{{ "nodeid": {number}, "leaf": {value} {stat}{space}}}{closers}'
            for number, indent, stat, value, closers in leaves
        ],
        [
            f'{indent}{{ "nodeid": {number}, "depth": {depth}, "split": "{name}"{condition}, '
            f'"yes": {yes}, "no": {no}{missing} {stat}, "children": ['
            for number, indent, stat, depth, name, condition, yes, no, missing in splits
        ],
    )


def _closers(nodes: Nodes) -> NDArray[np.object_]:
    """What follows each leaf: the ends of the lists of children that it completes, and a comma if the tree goes on."""

    def between(depth: int, following: int) -> str:
        return "".join("\n" + "  " * indent + "]}" for indent in range(depth, following, -1)) + ", " * (following > 0)

    base = int(nodes.depth.max()) + 1
    pairs = (nodes.depth * base + np.roll(nodes.depth, -1))[nodes.leaves]
    return by_distinct(pairs, lambda each: [between(*divmod(pair, base)) for pair in each.tolist()])
