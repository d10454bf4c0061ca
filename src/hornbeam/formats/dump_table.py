"""Trees as a pandas table, with a row for each split and for each value of a leaf."""

from collections.abc import Iterator
from typing import Any

from hornbeam.data.schema import Schema
from hornbeam.forest.nodes import walk
from hornbeam.forest.tree import Tree
from hornbeam.formats.dump_nodes import question
from hornbeam.runtime.optional import require

_COLUMNS = {
    "Tree": "Int64", "Target": "Int64", "Node": "Int64", "ID": "string", "Feature": "string", "Split": "Float64",
    "Yes": "string", "No": "string", "Missing": "string", "Gain": "Float64", "Cover": "Float64", "Category": "object",
}  # fmt: skip


def trees_table(schema: Schema, trees: list[Tree]) -> Any:
    pandas = require("pandas", "trees_to_dataframe")
    rows = [row for number, tree in enumerate(trees) for row in _rows(schema, tree, number)]
    return pandas.DataFrame(rows, columns=list(_COLUMNS), dtype=object).astype(_COLUMNS)


def _rows(schema: Schema, tree: Tree, number: int) -> Iterator[tuple[Any, ...]]:
    values = tree.values.tolist()
    for node in sorted(walk(tree)):
        place = node.number, f"{number}-{node.number}"
        if node.is_leaf:
            for output, value in enumerate(values[node.number], tree.output):
                yield number, output, *place, "Leaf", None, None, None, None, value, node.cover, None
        else:
            asked = question(schema, tree, node)
            children = [f"{number}-{child}" for child in (asked.yes, asked.no, node.missing)]
            target = tree.output if len(values[0]) == 1 else None
            threshold = None if asked.threshold is None else float(asked.threshold)
            yield number, target, *place, asked.name, threshold, *children, node.gain, node.cover, asked.codes
