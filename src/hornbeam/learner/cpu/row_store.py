"""The histogram method's rows on the CPU: some pages, and a reducer that joins them to other workers' pages.

Every step has the same plan. The kernels run on one page after another, their integer results are added up, and the
reducer adds those of the other workers. Integer sums are exact, so the tree does not depend on where its rows lie,
and every worker makes the same choices without being told them.

A table in memory is one page, and one machine has a reducer that does nothing. With both, nothing is left to add up,
and ``driver.py`` takes the steps without returning to Python.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.encode import Codes
from hornbeam.data.binning.layout import NARROW, WIDE
from hornbeam.data.binning.pages import Pages
from hornbeam.learner.cpu import vector_leaves
from hornbeam.learner.cpu.driver import Driver, run_time_slice
from hornbeam.learner.cpu.jobs import BUILD_PARTS, JOIN_PARTS, run_job
from hornbeam.learner.cpu.partition import partition_shard
from hornbeam.learner.cpu.quantise import quantise_gradients, summarise_gradients
from hornbeam.learner.cpu.workspace import Shards, Workspace, count_slots, page_fields, plan_shards
from hornbeam.learner.growth.fixed_point import PACKED, GradientSummary, total_summary
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import MOST_BATCH, Growth, lengthened
from hornbeam.learner.growth.steps import GradientArrays, RowStore
from hornbeam.model.tree import LEAF
from hornbeam.runtime.parallel.reducer import ALONE, Reducer
from hornbeam.runtime.parallel.team import Team

_Needed = Callable[[Codes], Iterable[NDArray[Any]]]
"""Which of a page's arrays a step will read, so that they can be fetched from disk ahead of time."""


class OnePage:
    """A table in memory, with the attributes of ``Pages``."""

    def __init__(self, binned: Binned) -> None:
        self.rows = [slice(0, binned.n_rows)]
        self.codes = [binned.codes]

    def visit(self, needed: _Needed, backwards: bool) -> Iterable[int]:
        return (0,)


def is_all_in_memory(binned: Binned, reducer: Reducer) -> bool:
    """Whether this process holds every row of the table, as one page."""
    return reducer.size == 1 and not isinstance(binned.codes, Pages)


class CpuRowStore(RowStore):
    """Owns the ``Growth`` and the workspaces, and runs each step's tasks on them.

    If it has a ``driver``, that runs the tasks, and the methods for the four steps here are never called. If pages are
    on disk, only their bin codes lie there. Their quantised gradients, row numbers and spans stay in memory.

    ``n_outputs`` is the number of values in a leaf; see ``VectorRowStore``. ``n_sharers`` is the number of stores that
    divide the memory for histograms among them.
    """

    def __init__(
        self,
        binned: Binned,
        settings: TreeSettings,
        team: Team,
        reducer: Reducer = ALONE,
        n_outputs: int = 1,
        n_sharers: int = 1,
    ) -> None:
        self._reducer = reducer
        self._pages = binned.codes if isinstance(binned.codes, Pages) else OnePage(binned)
        self._is_all_in_memory = is_all_in_memory(binned, reducer)
        self._n_tiles = len(binned.layout.tiles)
        self._n_cells = len(binned.thresholds)
        first_row, self._n_all_rows = reducer.place(binned.n_rows)
        page_rows = max(rows.stop - rows.start for rows in self._pages.rows)
        self._shards = shards = self._plan_shards(page_rows, settings, team.size)
        has_driver = self._is_all_in_memory and n_outputs == 1

        # Without a driver, every job of a step is built in parts, and their memory limits the batch. Workers must
        # agree on the batch, though their numbers of parts differ.
        n_slots = count_slots(binned, n_outputs * n_sharers)
        most_batch = MOST_BATCH if has_driver else n_slots // (4 * max(reducer.gather(shards.n_parts)) + 4) + 1
        n_spans = shards.n_spans if self._is_all_in_memory else 1  # see ``_visit``
        whole_table = replace(binned, n_rows=self._n_all_rows)
        growth = Growth(whole_table, settings, n_spans, self._n_tiles, n_slots, most_batch, n_outputs)
        super().__init__(growth, team)

        partial_jobs = 0 if has_driver else len(growth.jobs)
        self.workspaces = [
            Workspace(binned, growth, shards, team.size, page_rows, partial_jobs) for _ in range(n_outputs)
        ]
        for workspace in self.workspaces[1:]:
            workspace.share_scratch(self.workspaces[0])
        self._page_fields = [
            page_fields(codes, first_row + rows.start, rows.stop - rows.start, shards, n_outputs)
            for codes, rows in zip(self._pages.codes, self._pages.rows, strict=True)
        ]
        self._arrays: GradientArrays | None = None
        self._backwards = False
        self._set_page(0)
        self.driver = Driver(binned, self.progress, self.workspaces[0], team) if has_driver else None
        if not self._is_all_in_memory:
            growth.spans[0, 0] = 0, self._n_all_rows
            self._page_spans = np.zeros((len(self._pages.rows), shards.n_spans, 1, 2), np.int64)
            self._sums = np.empty(n_outputs * 2 * len(growth.jobs) * self._n_cells, np.int64)

    def _plan_shards(self, page_rows: int, settings: TreeSettings, n_threads: int) -> Shards:
        return plan_shards(page_rows, settings, n_threads)

    def take_steps(self) -> None:
        if self.driver is None:
            super().take_steps()
        else:
            self._team.run_nested(run_time_slice, self.driver)

    def set_arrays(self, arrays: GradientArrays) -> None:
        if arrays is not self._arrays:
            self._arrays = arrays
            self._slice_arrays(arrays)

    def _slice_arrays(self, arrays: GradientArrays) -> None:
        """Give each workspace its output's share of the current page's rows."""
        rows = self._pages.rows[self._page]
        for output, workspace in enumerate(self.workspaces):
            index = (None, rows) if arrays.gradients.ndim == 1 else (None, output, rows)
            workspace.set_arrays(arrays.gradients[index], arrays.hessians[index], arrays.margins[index])

    def _set_page(self, page: int) -> None:
        self._page = page
        for workspace, fields in zip(self.workspaces, self._page_fields[page], strict=True):
            workspace.set_page(fields)
        if self._arrays is not None:
            self._slice_arrays(self._arrays)

    def _visit(self, needed: _Needed | None = None) -> Iterator[int]:
        """Point the workspaces at each page in turn. ``needed`` is None if nothing is to be fetched from disk.

        During a visit, ``growth.spans`` are those of the page's shards. Between visits, the policy finds a single
        span there for each node, as long as the node's rows on all pages and workers.
        """
        if self._is_all_in_memory:
            yield 0
            return
        growth = self.growth
        counts = growth.spans
        self._page_spans = lengthened(self._page_spans, len(growth.nodes), axis=2)
        for page in self._pages.visit(needed, self._backwards) if needed else range(len(self._pages.rows)):
            if page != self._page:
                self._set_page(page)
            growth.spans = self._page_spans[page]
            yield page
        growth.spans = counts

    def summarise(self) -> GradientSummary:
        for _ in self._visit():
            for workspace in self.workspaces:
                self._team.run(summarise_gradients, workspace, self._shards.n_shards)
        n_outputs = len(self.workspaces)
        blocks = [fields[output]["summary"] for output in range(n_outputs) for fields in self._page_fields]
        own = total_summary(n_outputs * self._n_all_rows, np.hstack(blocks))
        if self._reducer.size == 1 or not math.isfinite(own.sum_gradient + own.sum_hessian):
            return own  # only this worker can name the row that is not finite, and its error stops the others
        return total_summary(own.n_rows, np.array(self._reducer.gather(own[1:])).T)

    def quantise_gradients(self) -> list[int]:
        return list(self._quantise_outputs()[0].tolist())

    def _quantise_outputs(self) -> NDArray[np.int64]:
        """(outputs, 4): what ``quantise_gradients`` returns, for each output."""
        totals = np.zeros((len(self.workspaces), 4), np.int64)
        for _ in self._visit():
            for output, workspace in enumerate(self.workspaces):
                self._team.run(quantise_gradients, workspace, self._shards.n_shards)
                totals[output] += workspace.totals.sum(axis=0)
        self._reducer.reduce(totals)
        return totals

    def find_splits(self) -> None:
        n_items = self.growth.n_jobs * self._n_tiles
        if not n_items:
            return
        if self._is_all_in_memory:
            self._build_parts()
        else:
            self._sum_histograms()
        self._search(n_items)

    def _build_parts(self) -> None:
        """Write the current page's parts of each job's histogram to the workspaces' ``partials``."""
        for workspace in self.workspaces:
            workspace.phase = BUILD_PARTS
            self._team.run(run_job, workspace, self.growth.n_jobs * self._n_tiles * self._shards.n_parts)

    def _sum_histograms(self) -> None:
        """Write each job's histogram over all parts, pages and workers to the workspaces' ``summands``."""
        n_jobs = self.growth.n_jobs
        n_parts = self._shards.n_parts
        n_planes = 1 if self.growth.form == PACKED else 2
        shape = len(self.workspaces), n_planes, n_jobs, self._n_cells
        sums = self._sums[: math.prod(shape)].reshape(shape)  # without gaps, so that it can be sent as it lies
        sums.fill(0)
        self._backwards = not self._backwards  # start from the pages read last, which the system may still hold
        for _ in self._visit(_codes_by_row):
            self._build_parts()
            for output, workspace in enumerate(self.workspaces):
                for part in range(n_parts):
                    sums[output] += workspace.partials[:n_planes, part : n_jobs * n_parts : n_parts, : self._n_cells]
        self._reducer.reduce(sums)
        for workspace, own in zip(self.workspaces, sums, strict=True):
            workspace.summands = own
            workspace.n_summands = 1

    def _search(self, n_items: int) -> None:
        self.workspaces[0].phase = JOIN_PARTS
        self._team.run(run_job, self.workspaces[0], n_items)

    def partition(self) -> None:
        for _ in self._visit(self._codes_by_column(self._splits_to_apply())):
            self._team.run(partition_shard, self.workspaces[0], self._shards.n_shards)
        self._count_children()

    def _splits_to_apply(self) -> NDArray[np.int64]:
        """The batch of splits; or in a finished tree, the splits whose rows were never partitioned."""
        growth = self.growth
        if growth.n_splits:
            return growth.splits[: growth.n_splits]
        left = growth.nodes["left"][: growth.n_nodes]
        return np.flatnonzero((left != LEAF) & (growth.stats["has_span"][left] == 0))

    def _codes_by_column(self, splits: NDArray[np.int64]) -> _Needed | None:
        """What partitioning reads of a page on disk: the dense columns that some splits test."""
        if isinstance(self._pages, OnePage):
            return None
        used = self.growth.features[list(set(self.growth.stats["split"]["position"][splits].tolist()))]
        narrow = used["column"][used["storage"] == NARROW].tolist()
        wide = used["column"][used["storage"] == WIDE].tolist()
        return lambda codes: [codes.narrow_columns[j] for j in narrow] + [codes.wide_columns[j] for j in wide]

    def _count_children(self) -> None:
        """Tell the policy how many rows the batch's children have on all pages and workers."""
        growth = self.growth
        if growth.n_splits and not self._is_all_in_memory:
            children = growth.nodes["left"][growth.splits[: growth.n_splits], None] + np.arange(2)
            spans = self._page_spans[:, :, children].sum(axis=(0, 1))
            growth.spans[0, children, 0] = 0
            growth.spans[0, children, 1] = self._reducer.total(spans[..., 1] - spans[..., 0])


def _codes_by_row(codes: Codes) -> tuple[NDArray[Any], ...]:
    return codes.words, codes.row_starts, codes.row_cells


class VectorRowStore(CpuRowStore):
    """Grows a tree whose leaves are vectors. Its arrays are (outputs, rows), and all outputs share one pair of units.

    Histograms are built for each output as for a tree of its own. ``vector_leaves.py`` searches them together.
    """

    def __init__(self, binned: Binned, settings: TreeSettings, team: Team, reducer: Reducer, n_outputs: int) -> None:
        super().__init__(binned, settings, team, reducer, n_outputs)
        self._vector = vector_leaves.VectorWorkspace(self.workspaces)

    def _plan_shards(self, page_rows: int, settings: TreeSettings, n_threads: int) -> Shards:
        """A part costs a pass over every cell, which few rows do not repay. All outputs must have the same spans."""
        n_threads = n_threads if page_rows > self._n_cells else 1
        return plan_shards(page_rows, settings, n_threads)._replace(spans_per_shard=1)

    def quantise_gradients(self) -> list[int]:
        """The policy needs only the hessians' sum over all outputs, so it is told that the gradients' is 0."""
        totals = self._quantise_outputs()
        self._vector.sums = totals[:, None, :2].copy()
        self._team.run(vector_leaves.set_roots, self._vector)
        return [0, *totals[:, 1:].sum(axis=0).tolist()]

    def _search(self, n_items: int) -> None:
        self._team.run(vector_leaves.search_job, self._vector, n_items)

    def partition(self) -> None:
        """A candidate does not hold each output's sums, so those of the left children are added up from their rows."""
        vector = self._vector
        n_outputs = len(self.workspaces)
        if vector.stats.shape[1] < len(self.growth.nodes):
            vector.stats = lengthened(vector.stats, len(self.growth.nodes), axis=1)
        vector.splits = self._splits_to_apply()
        vector.sums = np.zeros((n_outputs, len(vector.splits), 2), np.int64)
        for _ in self._visit(self._codes_by_column(vector.splits)):
            self._team.run(vector_leaves.partition_splits, vector, self._shards.n_shards)
            self._team.run(vector_leaves.sum_left_children, vector, n_outputs)
        self._reducer.reduce(vector.sums)
        self._team.run(vector_leaves.set_children, vector)
        self._count_children()
        if not self.growth.n_splits:
            for _ in self._visit():
                self._team.run(vector_leaves.add_leaves, vector, n_outputs)
