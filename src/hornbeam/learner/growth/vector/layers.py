"""Each output's sums and weights in each node.

The policy sees a node's cover, summed over the outputs, and the gains. The rest is kept here.
"""

from typing import Any

import numpy as np

from hornbeam.learner.cpu.buffers import Buffers
from hornbeam.learner.cpu.partition import add_leaf, follow_split
from hornbeam.learner.growth.fixed_point import LOW_HALF, WIDE
from hornbeam.learner.growth.gain import Rules, child_bounds, leaf_score, leaf_weight
from hornbeam.learner.growth.state import WORK, Growth, leaf_value
from hornbeam.model.tree import LEAF
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Ref, Struct, struct_at


class Layers(Struct):
    """The layers share the first one's rows and scratch, and have their own gradients and histograms."""

    growth = Ref(Growth)
    first = Ref(Buffers)
    addresses = Array(np.int64)
    work = Array(WORK, 2)  # (outputs, nodes); only the sums, the bounds and the score are set
    covers = Array(np.int64, 2)  # from here on by worker: of each split's side, over all outputs
    projections = Array(np.float64, 2)
    missing = Array(np.int64, 3)  # (workers, outputs, 2)


@helper
def layer_at(state: Layers, output: int) -> Buffers:
    return struct_at(state.addresses[output], state.first)  # type: ignore[no-any-return]


@helper
def layer_rules(growth: Growth, work: Any) -> Rules:
    """No output has a least hessian of its own."""
    return growth.reg_lambda, growth.reg_alpha, -np.inf, work.lower, work.upper


@helper
def weight_of(growth: Growth, work: Any, g: int, h: int) -> float:
    return leaf_weight(g * growth.unit_g, h * growth.unit_h, layer_rules(growth, work))


@helper
def _set_node(growth: Growth, work: Any, sums: tuple[int, int], lower: float, upper: float) -> None:
    (work.g, work.h) = sums
    work.lower = lower
    work.upper = upper
    weight = weight_of(growth, work, work.g, work.h)
    work.score = leaf_score(work.g * growth.unit_g, work.h * growth.unit_h, weight, layer_rules(growth, work))


@helper
def _sum_rows(layer: Buffers, node: int) -> tuple[int, int]:
    growth = layer.growth
    first = layer.integers[0]
    second = layer.integers[1]
    wide = layer.form == WIDE
    g = 0
    h = 0
    for spans in growth.spans:
        for row in layer.rows[growth.work[node].depth & 1, spans[node, 0] : spans[node, 1]]:
            g, h = (g + first[row], h + second[row]) if wide else (g + (first[row] >> 32), h + (first[row] & LOW_HALF))
    return g, h


@helper
def _divide(state: Layers, output: int, node: int) -> None:
    """Give a partitioned node's children their sums. Weights in the wrong order both become the node's."""
    growth = state.growth
    works = state.work[output]
    work = works[node]
    child = growth.nodes[node].left
    direction = growth.directions[growth.nodes[node].feature]
    g, h = _sum_rows(layer_at(state, output), child)
    left = weight_of(growth, work, g, h)
    right = weight_of(growth, work, work.g - g, work.h - h)
    own = growth.values[node, output] = weight_of(growth, work, work.g, work.h)
    bounds = child_bounds(
        layer_rules(growth, work), (left + right) / 2 if (right - left) * direction >= 0 else own, direction
    )
    _set_node(growth, works[child], (g, h), bounds[0], bounds[1])
    _set_node(growth, works[child + 1], (work.g - g, work.h - h), bounds[2], bounds[3])


@helper
def _is_last_split(growth: Growth, node: int) -> bool:
    left = growth.nodes[node].left
    return bool(left != LEAF and not growth.work[left].has_span)


@task
def sum_root(state: Layers, output: int, worker: int) -> None:
    totals = layer_at(state, output).totals
    growth = state.growth
    g = 0
    h = 0
    for shard in range(len(totals)):
        g = g + totals[shard, 0]
        h = h + totals[shard, 1]
    _set_node(growth, state.work[output, 0], (g, h), -growth.max_step, growth.max_step)


@task
def partition_last(state: Layers, shard: int, worker: int) -> None:
    """The policy leaves out the splits whose children are leaves, but their rows must be summed too."""
    for node in range(state.growth.n_nodes):
        if _is_last_split(state.growth, node):
            follow_split(state.first, node, shard, worker, False)


@task
def sum_children(state: Layers, output: int, worker: int) -> None:
    """Divide the batch of splits. When there is none, divide the last ones and add the leaves to the margins."""
    growth = state.growth
    layer = layer_at(state, output)
    for turn in range(growth.n_splits or growth.n_nodes):
        node = growth.splits[turn] if growth.n_splits else turn
        if growth.n_splits or _is_last_split(growth, node):
            _divide(state, output, node)
        elif growth.nodes[node].left == LEAF:
            work = state.work[output, node]
            value = growth.values[node, output] = np.float32(
                leaf_value(growth, node, weight_of(growth, work, work.g, work.h))
            )
            add_leaf(layer, node, growth.spans, value)
