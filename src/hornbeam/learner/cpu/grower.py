"""The CPU's growers, for ``tree_method="hist"`` and ``"approx"``."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.recut import Recutter
from hornbeam.data.table import Table
from hornbeam.learner.cpu.driver import SLICE_NANOSECONDS, Driver, row_nanoseconds, run_time_slice
from hornbeam.learner.cpu.row_store import CpuRowStore, VectorRowStore, is_all_in_memory
from hornbeam.learner.cpu.workspace import most_sharers
from hornbeam.learner.growth.grower import Grower, differ_only_in_rate, not_finite
from hornbeam.learner.growth.sampling import sample_keys
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.steps import DONE, SUMMARISE, GradientArrays
from hornbeam.model.tree import NODE, Tree
from hornbeam.runtime.jit.decorators import task
from hornbeam.runtime.jit.intrinsics import call_task
from hornbeam.runtime.jit.struct import Array, Int, Ref, Struct, struct_at
from hornbeam.runtime.parallel.interruptible import run_in_time_slices
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.parallel.team import Team

_WAITING_NANOSECONDS = 60_000  # what each thread adds to a tree that threads share, by waiting for the others
_ROUND_BYTES = 64 << 20  # the most that ``TreePerThread`` may reserve for a round's largest possible trees


class CpuGrower(Grower):
    """All threads usually work on one tree. With several outputs and a small table, each grows whole trees."""

    def __init__(self, binned: Binned, team: Team, reducer: Reducer = ALONE) -> None:
        super().__init__(binned, team, partial(_make_store, binned, team, reducer), reducer=reducer)
        self._planned: TreeSettings | None = None
        self._per_thread: TreePerThread | None = None

    def grow_trees(
        self, settings: TreeSettings, arrays: GradientArrays, round_number: int, parallel_tree: int = 0
    ) -> list[Tree]:
        if settings is not self._planned:
            self._plan(settings, arrays)
        if self._per_thread is None:
            return super().grow_trees(settings, arrays, round_number, parallel_tree)
        outputs = range(len(arrays.margins))
        if settings.subsample < 1 or settings.masks_features or settings.extra_trees:
            self._per_thread.keys[:] = [
                sample_keys(settings, round_number, output, parallel_tree) for output in outputs
            ]
            self._per_thread.round_number = round_number
        trees = self._per_thread.grow(self._team)
        if len(trees) < len(outputs):
            raise not_finite(arrays, round_number)
        return trees

    def _plan(self, settings: TreeSettings, arrays: GradientArrays) -> None:
        """Choose how threads share the trees. Every round must pass the same arrays."""
        if not differ_only_in_rate(self._planned, settings):
            self._per_thread = None
            if self._prefers_tree_per_thread(settings, len(arrays.margins)):
                drivers = [self._one_thread_driver(settings) for _ in range(self._team.size)]
                self._per_thread = TreePerThread(drivers, arrays, self._trees_per_slice(settings))
        for driver in self._per_thread.drivers if self._per_thread else ():
            driver.progress.growth.learning_rate = settings.learning_rate
        self._planned = settings

    def _prefers_tree_per_thread(self, settings: TreeSettings, n_outputs: int) -> bool:
        """Whether threads would be busier with a tree each than with a share of every tree."""
        binned = self._binned
        n_threads = self._team.size
        if n_outputs == 1 or settings.samples_by_gradient or settings.multi_strategy == "multi_output_tree":
            return False
        if not is_all_in_memory(binned, self._reducer) or n_threads > most_sharers(binned):
            return False
        leaf_bytes = 2 * (NODE.itemsize + 4 * binned.layout.set_words)
        round_bytes = n_outputs * settings.limits(binned.n_rows)[1] * leaf_bytes
        rows_time = binned.n_rows * row_nanoseconds(binned)
        busy_if_shared = rows_time / (rows_time + _WAITING_NANOSECONDS * n_threads)
        busy_if_apart = n_outputs / (math.ceil(n_outputs / n_threads) * n_threads)
        is_busier = busy_if_apart > busy_if_shared + 0.05
        return is_busier and round_bytes <= _ROUND_BYTES and self._trees_per_slice(settings) > 0

    def _trees_per_slice(self, settings: TreeSettings) -> int:
        """How many trees a thread may grow before Python must have the chance to see Ctrl-C."""
        binned = self._binned
        rows_time = 3 * binned.n_rows * row_nanoseconds(binned)
        cells_time = settings.limits(binned.n_rows)[1] * len(binned.thresholds)
        return int(2 * SLICE_NANOSECONDS / (rows_time + cells_time + 1))

    def _one_thread_driver(self, settings: TreeSettings) -> Driver:
        store = CpuRowStore(self._binned, settings, Team(1), n_sharers=self._team.size)
        self._configure(store, settings)
        assert store.driver is not None
        return store.driver


def _make_store(binned: Binned, team: Team, reducer: Reducer, settings: TreeSettings, n_outputs: int) -> CpuRowStore:
    if n_outputs == 1:
        return CpuRowStore(binned, settings, team, reducer)
    return VectorRowStore(binned, settings, team, reducer, n_outputs)


class ApproxGrower(CpuGrower):
    """The histogram method, on bins that are cut again for each tree, at quantiles weighted by its hessians.

    Hessians that equal the sample weights, as squared error's do, keep the first cuts.
    """

    def __init__(
        self, table: Table, weights: NDArray[np.float32] | None, max_bin: int, binned: Binned, team: Team
    ) -> None:
        self._recutter = Recutter(table, binned, max_bin, team)
        self._cut_by = np.ones(table.n_rows, np.float32) if weights is None else weights.astype(np.float32)
        super().__init__(self._recutter.binned, team)

    def _prefers_tree_per_thread(self, settings: TreeSettings, n_outputs: int) -> bool:
        return False  # the trees would need a set of cuts each

    def _set_arrays(self, arrays: GradientArrays) -> None:
        hessians = arrays.hessians
        if not np.array_equal(hessians, self._cut_by) and np.isfinite(hessians).all():
            self._cut_by[:] = hessians
            self._recutter.recut(hessians)
        super()._set_arrays(arrays)


class TreePerThread(Struct):
    """Grows a round's trees at the same time, each on one thread. Threads that share a small tree mostly wait."""

    first_driver = Ref(Driver)  # gives compiled code the type of them all
    driver_addresses = Array(np.int64)  # (threads,)
    run_time_slice = Int()  # that task's address
    first_item = Int()  # the output that this time slice starts at; ``run_in_time_slices`` sets it
    round_number = Int()
    keys = Array(np.int64, 2)  # (outputs, 3): those of ``sample_keys``

    # The finished trees, which ``_grow_tree`` writes.
    sizes = Array(np.int64, 2)  # (outputs, 2): the nodes, or 0 if a gradient is not finite; and the words of sets
    nodes = Array(NODE, 2)  # (outputs, nodes)
    values = Array(np.float32, 3)  # (outputs, nodes, 1)
    sets = Array(np.uint32, 2)  # (outputs, words)

    def __init__(self, drivers: list[Driver], arrays: GradientArrays, trees_per_slice: int) -> None:
        self.drivers = drivers
        self._trees_per_slice = trees_per_slice
        n_outputs = len(arrays.margins)
        growth = drivers[0].progress.growth
        for driver in drivers:  # none may need Python before its tree is finished
            driver.workspace.set_arrays(*arrays)
            driver.progress.growth.make_room(whole_tree=True)
            driver.slice_time = math.inf
        super().__init__(
            first_driver=drivers[0],
            driver_addresses=np.array([driver.address for driver in drivers]),
            run_time_slice=run_time_slice.address,
            keys=np.zeros((n_outputs, 3), np.int64),
            sizes=np.empty((n_outputs, 2), np.int64),
            nodes=np.zeros((n_outputs, len(growth.nodes)), NODE),
            values=np.empty((n_outputs, *growth.values.shape), np.float32),
            sets=np.empty((n_outputs, len(growth.sets)), np.uint32),
        )
        self._node_bytes: NDArray[np.uint8] = self.nodes.view(np.uint8)

    def grow(self, team: Team) -> list[Tree]:
        """The trees of the outputs whose gradients are finite."""
        run_in_time_slices(team, _grow_tree, self, len(self.sizes), self._trees_per_slice)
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
def _grow_tree(trees: TreePerThread, item: int, thread: int) -> None:
    """Grow one output's tree with this thread's driver, and copy it out."""
    output = trees.first_item + item
    driver = struct_at(trees.driver_addresses[thread], trees.first_driver)
    progress = driver.progress
    growth = progress.growth
    driver.workspace.output = output
    progress.step = SUMMARISE
    growth.row_key = trees.keys[output, 0]
    growth.threshold_key = trees.keys[output, 2]
    if len(growth.tree_mask):
        progress.column_sampler.key = trees.keys[output, 1]
        progress.column_sampler.round_number = trees.round_number
    if call_task(trees.run_time_slice, trees.driver_addresses[thread], 0, 0):
        raise RuntimeError
    n_nodes = growth.n_nodes if progress.step == DONE else 0
    n_words = growth.n_set_words if progress.step == DONE else 0
    trees.sizes[output, 0] = n_nodes
    trees.sizes[output, 1] = n_words
    for node in range(n_nodes):
        trees.nodes[output, node] = growth.nodes[node]
        trees.values[output, node, 0] = growth.values[node, 0]
    for word in range(n_words):
        trees.sets[output, word] = growth.sets[word]
