"""Margins and leaf numbers on the device: a thread walks one row through every tree, in order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.learner.gpu.device import Device
from hornbeam.learner.gpu.table import DeviceReader, DeviceTable, compared_value
from hornbeam.model.forest import Forest
from hornbeam.model.prediction.ranks import check_precision, distinct_thresholds
from hornbeam.model.prediction.running_margins import RunningMargins
from hornbeam.model.tree import LEAF, NODE, Tree, is_in_set, join_nodes
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array
from hornbeam.runtime.parallel.team import Team, team

_TREE = np.dtype([(name, "i8") for name in ("root", "first_value", "first_word", "width", "output")], align=True)


class _Walk(DeviceReader):
    trees = Array(_TREE)  # (trees,): where each starts in the next three
    nodes = Array(NODE)
    values = Array(np.float32)
    sets = Array(np.uint32)
    margins = Array(np.float32, 2)  # (outputs, rows), or empty
    leaves = Array(np.int32, 2)  # (rows, trees), or empty


def _walk(
    trees: list[Tree], precise: frozenset[int], table: DeviceTable, device: Device, **results: NDArray[Any]
) -> None:
    if not trees:
        return
    walk = _Walk(table, precise, **{name: device.upload(result) for name, result in results.items()})
    sizes = np.array([(len(tree.nodes), tree.values.size, len(tree.sets)) for tree in trees])
    outputs = [(tree.values.shape[1], tree.output) for tree in trees]
    walk.trees = device.upload(np.hstack([sizes.cumsum(axis=0) - sizes, outputs]).view(_TREE)[:, 0])
    walk.nodes = device.upload(join_nodes(trees))
    walk.sets = device.upload(np.concatenate([t.sets for t in trees]))
    walk.values = device.upload(np.concatenate([tree.weighted_values for tree in trees], axis=None))
    device.run(_walk_row, walk, table.n_rows)
    for name, result in results.items():
        device.copy_out(result, getattr(walk, name))


def run_trees(
    forest: Forest, rounds: range | None, table: Table, nthread: int | None, device: Device, **results: NDArray[Any]
) -> None:
    """Add to ``margins``, or fill ``leaves``."""
    check_precision(table, distinct_thresholds(forest.trees_of(rounds), forest.precise))
    with team(nthread) as threads:
        _walk(forest.trees_of(rounds), forest.precise, DeviceTable(table, device, threads), device, **results)


class DeviceMargins(RunningMargins):
    """The table stays on the device."""

    def __init__(self, table: Table, margins: NDArray[np.float32], device: Device) -> None:
        with team(1) as thread:
            self.margins = margins
            self._device = device
            self._values = DeviceTable(table, device, thread)

    def add(self, trees: list[Tree], precise: frozenset[int], threads: Team) -> None:
        _walk(trees, precise, self._values, self._device, margins=self.margins)


@helper
def _goes_left(state: _Walk, tree: Any, node: Any, row: int) -> bool:
    value = compared_value(state, node.feature, row)
    if value != value:
        return bool(node.missing_left)
    if not node.categorical:
        return bool(value < node.threshold)
    level = int(value)
    return level >> 5 >= node.set_words or not is_in_set(state.sets, tree.first_word + node.set_start, level)


@task
def _walk_row(state: _Walk, row: int, worker: int) -> None:
    """Add to a row's ``margins``, or write its ``leaves``."""
    for position in range(len(state.trees)):
        tree = state.trees[position]
        number = 0
        while state.nodes[tree.root + number].left != LEAF:
            node = state.nodes[tree.root + number]
            number = node.left if _goes_left(state, tree, node, row) else node.right
        if len(state.leaves):
            state.leaves[row, position] = number
        for k in range(tree.width if len(state.margins) else 0):
            state.margins[tree.output + k, row] += state.values[tree.first_value + number * tree.width + k]
