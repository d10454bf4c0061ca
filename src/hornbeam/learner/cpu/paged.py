"""The rows of a binned table on disk. The team works on one page at a time, which has shards of its own.

Each page has its own integers, row numbers and spans, which stay in memory. The pages' histograms
and spans are added up, so the policy and the search see one shard that holds every row.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.encode import Codes
from hornbeam.data.binning.layout import NARROW, WIDE
from hornbeam.data.binning.pages import Pages
from hornbeam.learner.cpu.partition import partition_shard
from hornbeam.learner.cpu.rows import build_parts, count_slots, measure_layer, round_layer, search_sums
from hornbeam.learner.cpu.workspace import Workspace, plan_shards, row_fields
from hornbeam.learner.growth.fixed_point import PACKED, GradientSummary, Units, total_summary
from hornbeam.learner.growth.grower import Grower
from hornbeam.learner.growth.sampling import key_from
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import Growth
from hornbeam.model.tree import LEAF
from hornbeam.runtime.parallel.team import Team

_Lines = NDArray[np.float32]


class PagedGrower(Grower):
    def __init__(self, binned: Binned, team: Team) -> None:
        super().__init__(binned, team, PagedRows)

    def _prepare(self, settings: TreeSettings, gradient: Any) -> None:
        if gradient.ndim > 1:
            raise ValueError(
                "multi_strategy='multi_output_tree' cannot train on pages on disk; "
                "leave it out, or use a QuantileDMatrix"
            )
        super()._prepare(settings, gradient)


class PagedRows:
    """See ``grower.Rows``."""

    def __init__(self, binned: Binned, settings: TreeSettings, team: Team) -> None:
        self._pages: Pages = binned.codes
        self._team = team
        self._n_rows = binned.n_rows
        self._n_tiles = len(binned.layout.tiles)
        first = replace(binned, n_rows=self._pages.rows[0].stop, codes=self._pages.codes[0])
        shards = plan_shards(first.n_rows, settings, team.size)
        n_slots = count_slots(binned)
        most_batch = n_slots // (4 * shards.n_parts + 4) + 1
        self._n_shards = shards.n_shards
        self.growth = Growth(binned, settings, shards.n_spans, self._n_tiles, n_slots, most_batch)
        self._state = Workspace(first, self.growth, shards, team.size, len(self.growth.jobs))
        self._sums = np.empty((2, len(self.growth.jobs), self._state.partials.shape[2]), np.int64)
        self._spans = np.zeros((len(self._pages.rows), shards.n_spans, 1, 2), np.int64)  # they grow with the tree
        self._all_spans = np.zeros((1, 1, 2), np.int64)
        self._fields = [
            codes._asdict() | row_fields(rows.stop - rows.start, shards)
            for codes, rows in zip(self._pages.codes, self._pages.rows, strict=True)
        ]
        self._n_steps = 0

    def _turn_to(self, page: int) -> Workspace:
        for name, array in self._fields[page].items():
            setattr(self._state, name, array)
        self.growth.spans = self._spans[page]
        return self._state

    def _visit(self, needed: Callable[[Codes], Iterable[NDArray[Any]]]) -> Iterator[Workspace]:
        """Steps go to and fro, so that each begins with the pages that the system is likeliest to have kept."""
        return map(self._turn_to, self._pages.visit(needed, self._n_steps % 2 == 1))

    def _sum_spans(self, nodes: slice) -> None:
        self._all_spans[0, nodes] = self._spans[:, :, nodes].sum(axis=(0, 1))
        self.growth.spans = self._all_spans

    def summarise(self, gradient: _Lines, hessian: _Lines, margin: _Lines) -> GradientSummary:
        for page, (fields, rows) in enumerate(zip(self._fields, self._pages.rows, strict=True)):
            fields.update(gradients=gradient[None, rows], hessians=hessian[None, rows], margins=margin[None, rows])
            measure_layer(self._turn_to(page), gradient[rows], hessian[rows], margin[rows], team=self._team)
        return total_summary(self._n_rows, np.hstack([fields["summary"] for fields in self._fields]))

    def quantise_gradients(self, units: Units, row_key: int, keep_below: int) -> list[int]:
        totals = [
            round_layer(self._turn_to(page), units, key_from(row_key, rows.start), keep_below, self._team)
            for page, rows in enumerate(self._pages.rows)
        ]
        self._sum_spans(slice(0, 1))
        return [sum(column) for column in zip(*totals, strict=True)]

    def find_splits(self) -> None:
        state = self._state
        n_jobs = self.growth.n_jobs
        n_parts = self._state.n_parts
        if not n_jobs * self._n_tiles:
            return
        n_planes = 1 if state.form == PACKED else 2
        sums = self._sums[:n_planes, :n_jobs]
        parts = state.partials[:n_planes, : n_jobs * n_parts]
        sums.fill(0)
        self._n_steps += 1
        for _ in self._visit(lambda codes: (codes.words, codes.row_starts, codes.row_cells)):
            build_parts(state, self._team)
            for part in range(n_parts):
                sums += parts[:, part::n_parts]
        self.growth.spans = self._all_spans
        search_sums(state, self._sums, self._team)

    def partition(self) -> None:
        growth = self.growth
        n_nodes = self.growth.n_nodes
        if (lacking := n_nodes - self._spans.shape[2]) > 0:
            self._spans = np.pad(self._spans, ((0, 0), (0, 0), (0, lacking), (0, 0)))
            self._all_spans = np.zeros((1, n_nodes, 2), np.int64)
        splits = growth.splits[: growth.n_splits] if growth.n_splits else self._last_splits()
        used = growth.features[list(set(growth.stats["split"]["position"][splits].tolist()))]
        narrow, wide = (used["column"][used["storage"] == storage].tolist() for storage in (NARROW, WIDE))

        def columns(codes: Codes) -> list[NDArray[Any]]:
            return [*(codes.narrow_columns[j] for j in narrow), *(codes.wide_columns[j] for j in wide)]

        for state in self._visit(columns):
            self._team.run(partition_shard, state, self._n_shards)
        self._sum_spans(slice(growth.nodes["left"][splits[0]] if growth.n_splits else n_nodes, n_nodes))

    def _last_splits(self) -> NDArray[np.intp]:
        """Those whose children's rows were never gathered."""
        left = self.growth.nodes["left"][: self.growth.n_nodes]
        return np.flatnonzero((left != LEAF) & (self.growth.stats["has_span"][left] == 0))
