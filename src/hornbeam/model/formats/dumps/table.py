"""Trees as a pandas table, with a row for each split and for each value of a leaf."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.schema import Schema
from hornbeam.model.formats.document import runs, split_runs, starts_of
from hornbeam.model.formats.dumps.nodes import Nodes
from hornbeam.model.tree import Tree
from hornbeam.runtime.optional import require


def trees_table(schema: Schema, trees: list[Tree]) -> Any:
    """The columns are made with the splits' rows above the leaves', and then put in the order of the nodes' numbers."""
    pandas = require("pandas", "trees_to_dataframe")
    nodes = Nodes(schema, trees)
    of_row = np.concatenate([nodes.splits, nodes.leaves.repeat(nodes.values.lengths)])
    owners = nodes.tree[of_row]
    n_splits = len(nodes.splits)
    n_values = len(nodes.values.values)
    firsts = starts_of(np.array([len(tree.nodes) for tree in trees], np.int64))[owners]
    order = np.argsort(firsts + nodes.number[of_row], kind="stable")
    ids = pandas.array([f"{i}-{node}" for i, tree in enumerate(trees) for node in range(len(tree.nodes))], "string")

    def column(of_splits: NDArray[Any], of_leaves: Any) -> NDArray[Any]:
        return np.take(np.concatenate([of_splits, np.broadcast_to(of_leaves, n_values)]), order)

    def children(numbers: NDArray[Any]) -> Any:
        return ids.take(column(firsts[:n_splits] + numbers, -1), allow_fill=True)

    outputs = np.array([tree.output for tree in trees], np.int64)
    is_vector = np.array([tree.values.shape[1] > 1 for tree in trees], bool)[owners[:n_splits]]
    targets = column(outputs[owners[:n_splits]], runs(outputs[nodes.tree[nodes.leaves]], nodes.values.lengths))
    rounded_up = np.ceil(nodes.threshold) + 0.0  # adding 0.0 turns -0.0 into 0.0
    thresholds = np.where(nodes.is_whole, rounded_up, nodes.threshold)
    codes = np.full(n_splits, None)
    codes[nodes.categorical] = np.fromiter(split_runs(nodes.codes.values.tolist(), nodes.codes.lengths), object)
    columns = {
        "Tree": pandas.array(owners[order], "Int64"),
        "Target": pandas.arrays.IntegerArray(targets, column(is_vector, False)),
        "Node": pandas.array(nodes.number[of_row][order], "Int64"),
        "ID": ids.take((firsts + nodes.number[of_row])[order]),
        "Feature": pandas.array(column(nodes.names(), np.array("Leaf", object)), "string"),
        "Split": pandas.array(
            column(np.where(nodes.categorical | nodes.is_indicator, np.nan, thresholds), np.nan), "Float64"
        ),
        "Yes": children(nodes.yes),
        "No": children(nodes.no),
        "Missing": children(nodes.missing),
        "Gain": pandas.array(column(nodes.gain, nodes.values.values), "Float64"),
        "Cover": pandas.array(nodes.cover[of_row][order], "Float64"),
        "Category": column(codes, None),
    }
    return pandas.DataFrame(columns)
