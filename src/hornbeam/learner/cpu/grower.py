"""Grows a round's trees side by side, each on one thread. Threads that share a small tree mostly wait."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.recut import Recutter
from hornbeam.data.table import Table
from hornbeam.learner.cpu.driver import TURN_NANOSECONDS, Driver, row_nanoseconds, take_turn
from hornbeam.learner.cpu.rows import most_sharers, place_in_memory
from hornbeam.learner.growth.grower import GradientArrays, Grower, differ_only_in_rate, not_finite, sample_keys
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import Growth
from hornbeam.learner.growth.steps import DONE, MAKE_ROOM, SUMMARISE, advance
from hornbeam.model.tree import NODE, Tree
from hornbeam.runtime.jit.decorators import task
from hornbeam.runtime.jit.intrinsics import call_task
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct, struct_at
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.team import Team


class TreePerThread(Struct):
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

    def __init__(self, drivers: list[Driver], lines: GradientArrays, first_share: int) -> None:
        self.drivers = drivers
        self._first_share = first_share
        n_outputs = len(lines.margins)
        growth = drivers[0].progress.growth
        for driver in drivers:
            driver.workspace.take(*lines)
            driver.progress.growth.make_room(whole_tree=True)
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
        run_in_time_slices(team, _grow_tree, self, len(self.sizes), self._first_share)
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
def _grow_tree(state: TreePerThread, item: int, worker: int) -> None:
    output = state.first_item + item
    driver = struct_at(state.addresses[worker], state.first)
    progress = driver.progress
    growth = driver.progress.growth
    driver.workspace.output, progress.step, progress.row_key = output, SUMMARISE, state.keys[output, 0]
    if len(growth.tree_mask):
        progress.sampler.key = state.keys[output, 1]
        progress.sampler.round_number = state.round_number
    if call_task(state.take_turn, state.addresses[worker], 0, 0):
        raise RuntimeError
    n_nodes, n_words = (growth.n_nodes, growth.n_set_words) if progress.step == DONE else (0, 0)
    state.sizes[output, 0], state.sizes[output, 1] = n_nodes, n_words
    for node in range(n_nodes):
        state.nodes[output, node], state.values[output, node, 0] = growth.nodes[node], growth.values[node, 0]
    for word in range(n_words):
        state.sets[output, word] = growth.sets[word]


_MEETING_NANOSECONDS = 60_000  # what each thread costs a shared tree, beside a pass over the rows
_ABREAST_BYTES = 64 << 20  # the room for a round's largest possible trees


class CpuGrower(Grower):
    def __init__(self, binned: Binned, team: Team) -> None:
        super().__init__(binned, team, None)
        self._planned: TreeSettings | None = None
        self._per_thread: TreePerThread | None = None
        self._lines: GradientArrays | None = None

    def grow_each(
        self, settings: TreeSettings, lines: GradientArrays, round_number: int, parallel: int = 0
    ) -> list[Tree]:
        if settings is not self._planned:
            self._plan(settings, lines)
        if self._per_thread is None:
            return super().grow_each(settings, lines, round_number, parallel)
        outputs = range(len(lines.margins))
        if settings.subsample < 1 or settings.masks_features:
            self._per_thread.keys[:] = [sample_keys(settings, round_number, output, parallel) for output in outputs]
            self._per_thread.round_number = round_number
        trees = self._per_thread.grow(self._team)
        if len(trees) < len(outputs):
            raise not_finite(lines, round_number)
        return trees

    def _plan(self, settings: TreeSettings, lines: GradientArrays) -> None:
        """The lines are the same arrays in every round."""
        if not differ_only_in_rate(self._planned, settings):
            self._per_thread = None
            if self._prefers_tree_per_thread(settings, len(lines.margins)):
                drivers = [self._lone_driver(settings) for _ in range(self._team.size)]
                self._per_thread = TreePerThread(drivers, lines, self._trees_a_turn(settings))
        for driver in self._per_thread.drivers if self._per_thread else ():
            driver.progress.growth.learning_rate = settings.learning_rate
        self._planned = settings

    def _prefers_tree_per_thread(self, settings: TreeSettings, n_outputs: int) -> bool:
        """Whether threads would be busier with a tree each than with a share of every tree."""
        binned = self._binned
        n_threads = self._team.size
        if n_outputs == 1 or settings.by_gradient or settings.multi_strategy == "multi_output_tree":
            return False
        if n_threads > most_sharers(binned):
            return False
        leaf_bytes = 2 * (NODE.itemsize + 4 * binned.layout.set_words)
        n_leaves = settings.limits(binned.n_rows)[1]
        stats = binned.n_rows * row_nanoseconds(binned)
        turns = -(-n_outputs // n_threads)
        is_busier = n_outputs / (turns * n_threads) > 0.05 + stats / (stats + _MEETING_NANOSECONDS * n_threads)
        return is_busier and n_outputs * n_leaves * leaf_bytes <= _ABREAST_BYTES and self._trees_a_turn(settings) > 0

    def _trees_a_turn(self, settings: TreeSettings) -> int:
        """How many a thread may grow before Python must have the chance to see Ctrl-C."""
        binned = self._binned
        stats = 3 * binned.n_rows * row_nanoseconds(binned) + settings.limits(binned.n_rows)[1] * len(binned.thresholds)
        return int(2 * TURN_NANOSECONDS / (stats + 1))

    def _lone_driver(self, settings: TreeSettings) -> Driver:
        workspace = place_in_memory(self._binned, settings, 1, n_sharers=self._team.size)
        return Driver(self._binned, self._new_progress(workspace.growth, settings), workspace, Team(1))

    def _place(self, settings: TreeSettings, gradient: Any) -> Growth:
        if gradient.ndim > 1:
            return super()._place(settings, gradient)
        self._workspace = place_in_memory(self._binned, settings, self._team.size)
        return self._workspace.growth

    def _prepare(self, settings: TreeSettings, gradient: Any) -> None:
        super()._prepare(settings, gradient)
        self._driver = Driver(self._binned, self._progress, self._workspace, self._team) if gradient.ndim == 1 else None
        self._lines = None

    def _take_steps(self, lines: GradientArrays) -> None:
        driver = self._driver
        progress = self._progress
        if driver is None:
            super()._take_steps(lines)
            return
        if lines is not self._lines:
            self._lines = lines
            driver.workspace.take(*lines)
        while (step := progress.step) < DONE:
            if step == MAKE_ROOM:
                progress.growth.make_room()
                self._team.run(advance, progress)
            else:
                self._team.run_nested(take_turn, driver)


class ApproxGrower(CpuGrower):
    """Hessians that equal the sample weights, as squared error's do, keep the first cuts. So do vector leaves."""

    def __init__(
        self, table: Table, weights: NDArray[np.float32] | None, max_bin: int, binned: Binned, team: Team
    ) -> None:
        self._recutter = Recutter(table, binned, max_bin, team)
        self._cut_by = np.ones(table.n_rows, np.float32) if weights is None else weights.astype(np.float32)
        super().__init__(self._recutter.binned, team)

    def _prefers_tree_per_thread(self, settings: TreeSettings, n_outputs: int) -> bool:
        return False  # the trees would need a set of cuts each

    def _take_steps(self, lines: GradientArrays) -> None:
        hessian = lines.hessians
        if hessian.ndim == 1 and not np.array_equal(hessian, self._cut_by) and np.isfinite(hessian).all():
            self._cut_by[:] = hessian
            self._recutter.recut(hessian)
        super()._take_steps(lines)
