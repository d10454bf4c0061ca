"""Takes back splits, from the leaves up."""

from dataclasses import replace

import numpy as np

from hornbeam.model.tree import LEAF, Tree


def prune(tree: Tree, gamma: float, max_depth: int, learning_rate: float) -> Tree:
    """Undo each split of two leaves that gains less than ``gamma``, or whose leaves lie below ``max_depth``.

    A depth of 0 is no limit. The new leaf is the node's base weight times the learning rate. As in
    XGBoost, the old leaves keep their numbers, unreachable.
    """
    nodes = tree.nodes.copy()
    values = tree.values.copy()
    left = nodes["left"]
    right = nodes["right"]
    levels = []
    level = np.zeros(1, np.int32)
    while len(splits := level[left[level] != LEAF]):
        levels.append(splits)
        level = np.concatenate([left[splits], right[splits]])
    for depth, splits in reversed(list(enumerate(levels, 1))):
        is_last = (left[left[splits]] == LEAF) & (left[right[splits]] == LEAF)
        undone = splits[is_last & ((nodes["gain"][splits] < gamma) | (0 < max_depth < depth))]
        left[undone] = right[undone] = LEAF
        for field in ("feature", "missing_left", "categorical", "threshold", "set_start", "set_words", "gain"):
            nodes[field][undone] = 0
        values[undone] *= learning_rate
    return replace(tree, nodes=nodes, values=values)
