"""Trees as text, JSON or dot, character for character as XGBoost prints them."""

import json
import math

from hornbeam.data.schema import Schema
from hornbeam.forest.nodes import Node, walk
from hornbeam.forest.tree import Tree
from hornbeam.formats.dump_dot import dump_dot
from hornbeam.formats.dump_nodes import condition_text, leaf_text, question, statistics, threshold_text
from hornbeam.formats.escapes import escaped


def dump_trees(schema: Schema, trees: list[Tree], dump_format: str, with_stats: bool) -> list[str]:
    writers = {"text": _dump_text, "json": _dump_json, "dot": dump_dot}
    if dump_format not in writers:
        raise ValueError(f"dump_format must be one of {', '.join(writers)}, not {dump_format!r}")
    return [writers[dump_format](schema, tree, with_stats) for tree in trees]


def join_dumps(dumps: list[str], dump_format: str) -> str:
    """The trees' dumps as one file."""
    if dump_format == "json":
        return "[\n" + ",\n".join(dumps) + "\n]"
    return "".join(f"booster[{number}]:\n{dump}" for number, dump in enumerate(dumps))


def _dump_text(schema: Schema, tree: Tree, with_stats: bool) -> str:
    lines = []
    for node in walk(tree):
        indent = "\t" * node.depth
        if node.is_leaf:
            line = f"leaf={leaf_text(tree, node)}"
        else:
            asked = question(schema, tree, node)
            condition = condition_text(asked)
            line = f"[{escaped(asked.name)}{condition}] yes={asked.yes},no={asked.no}"
            if condition:
                line += f",missing={node.missing}"
            else:
                indent = ""  # XGBoost does not indent an indicator
        if with_stats:
            line += "".join(f",{name}={value}" for name, value in statistics(node).items())
        lines.append(f"{indent}{node.number}:{line}\n")
    return "".join(lines)


def _dump_json(schema: Schema, tree: Tree, with_stats: bool) -> str:
    parts, depth = [], 0  # the depth is the number of lists of children that are open
    after_leaf = False
    for node in walk(tree):
        if after_leaf:
            parts += [*_closers(depth, node.depth), ", "]
        depth, after_leaf = node.depth, node.is_leaf
        stats = "".join(f', "{name}": {value}' for name, value in statistics(node).items()) if with_stats else ""
        parts.append("\n" * (depth > 0) + "  " * (depth + 1) + f'{{ "nodeid": {node.number}, ')
        if node.is_leaf:
            parts.append(f'"leaf": {leaf_text(tree, node, whole=True)} {stats}{" " * with_stats}}}')
        else:
            parts.append(f'{_json_split(schema, tree, node)} {stats}, "children": [')
    return "".join(parts + _closers(depth, 0))


def _closers(depth: int, wanted: int) -> list[str]:
    return ["\n" + "  " * level + "]}" for level in range(depth, wanted, -1)]


def _json_split(schema: Schema, tree: Tree, node: Node) -> str:
    asked = question(schema, tree, node)
    start, branches = (
        f'"depth": {node.depth}, "split": "{escaped(asked.name)}"',
        f'"yes": {asked.yes}, "no": {asked.no}',
    )
    if asked.codes is not None:
        condition = json.dumps(asked.codes)
    elif asked.threshold is not None:
        condition = threshold_text(asked.threshold)
        condition = condition.replace("inf", "1e999") if math.isinf(asked.threshold) else condition  # JSON has no inf
    else:
        return f"{start}, {branches}"
    return f'{start}, "split_condition": {condition}, {branches}, "missing": {node.missing}'
