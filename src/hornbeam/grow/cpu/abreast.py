"""Grows a round's trees side by side, each on one thread. Threads that share a small tree mostly wait."""

import math

import numpy as np
from numpy.typing import NDArray

from hornbeam.forest.tree import NODE, Tree
from hornbeam.grow.cpu.driver import Driver, take_turn
from hornbeam.grow.grower import Lines
from hornbeam.grow.steps import DONE, MEASURE
from hornbeam.runtime.intrinsics import call_task
from hornbeam.runtime.jit import task
from hornbeam.runtime.pacing import run_in_turns
from hornbeam.runtime.struct import Array, Int, Ref, Struct, struct_at
from hornbeam.runtime.team import Team


class Abreast(Struct):
    """A driver for each thread, with room for the largest tree, and a place for each output's tree."""

    first = Ref(Driver)
    addresses = Array(np.int64)
    take_turn = Int()
    first_item = Int()
    round_number = Int()
    keys = Array(np.int64, 2)  # (outputs, 2): of the rows' sample and the columns'
    sizes = Array(np.int64, 2)  # (outputs, 2): nodes, which are none if a gradient is not finite, and words of sets
    nodes = Array(NODE, 2)
    values = Array(np.float32, 3)
    sets = Array(np.uint32, 2)

    def __init__(self, drivers: list[Driver], lines: Lines, first_share: int) -> None:
        self.drivers, self._first_share = drivers, first_share
        n_outputs, growth = len(lines.margin), drivers[0].course.growth
        for driver in drivers:
            driver.buffers.take(*lines)
            driver.course.growth.make_room(whole_tree=True)
            driver.turn_time = math.inf
        super().__init__(
            first=drivers[0],
            addresses=np.array([driver.address for driver in drivers]),
            take_turn=take_turn.address,
            keys=np.zeros((n_outputs, 2), np.int64),
            sizes=np.empty((n_outputs, 2), np.int64),
            nodes=np.zeros((n_outputs, len(growth.nodes)), NODE),
            values=np.empty((n_outputs, *growth.values.shape), np.float32),
            sets=np.empty((n_outputs, len(growth.sets)), np.uint32),
        )
        self._node_bytes: NDArray[np.uint8] = self.nodes.view(np.uint8)

    def grow(self, team: Team) -> list[Tree]:
        """The trees, but for those whose gradients are not finite."""
        run_in_turns(team, _grow_tree, self, len(self.sizes), self._first_share)
        return [
            Tree(
                self._node_bytes[output, : n_nodes * NODE.itemsize].copy().view(NODE),
                self.values[output, :n_nodes].copy(),
                self.sets[output, :n_words].copy(),
                output,
            )
            for output, (n_nodes, n_words) in enumerate(self.sizes.tolist())
            if n_nodes
        ]


@task
def _grow_tree(state: Abreast, item: int, worker: int) -> None:
    output, driver = state.first_item + item, struct_at(state.addresses[worker], state.first)
    course, growth = driver.course, driver.course.growth
    driver.buffers.output, course.step, course.row_key = output, MEASURE, state.keys[output, 0]
    if len(growth.tree_mask):
        course.sampler.key = state.keys[output, 1]
        course.sampler.round_number = state.round_number
    if call_task(state.take_turn, state.addresses[worker], 0, 0):
        raise RuntimeError
    n_nodes, n_words = (growth.n_nodes, growth.n_set_words) if course.step == DONE else (0, 0)
    state.sizes[output, 0], state.sizes[output, 1] = n_nodes, n_words
    for node in range(n_nodes):
        state.nodes[output, node], state.values[output, node, 0] = growth.nodes[node], growth.values[node, 0]
    for word in range(n_words):
        state.sets[output, word] = growth.sets[word]
