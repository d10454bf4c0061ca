"""The rows of a binned table on a GPU: a ``RowStore`` for the loop of ``growth/steps.py``."""

import numpy as np

from hornbeam.data.binning.binned import Binned
from hornbeam.learner.gpu.binned import TILE_FEATURES
from hornbeam.learner.gpu.device import Device
from hornbeam.learner.gpu.grow import histogram, partition
from hornbeam.learner.gpu.grow.quantise import quantise_gradients, summarise_gradients
from hornbeam.learner.gpu.grow.search import choose_candidate, search_at_random, search_categorical, search_numeric
from hornbeam.learner.gpu.grow.workspace import (
    ENTRY,
    SHARED_SETTINGS,
    DeviceWorkspace,
    HostEntries,
    describe_jobs,
    describe_splits,
    place_features,
    write_spans,
)
from hornbeam.learner.growth.fixed_point import PACKED, UNPACKED, GradientSummary, Units, total_summary
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.growth.state import Growth
from hornbeam.learner.growth.steps import GradientArrays, RowStore
from hornbeam.runtime.parallel.team import Team

_HISTOGRAM_BYTES = 2 << 30
_BLOCKS_PER_PROCESSOR = 6  # two waves of the three that its shared memory holds
_LEAST_CHUNK_ROWS = 2048  # fewer would not repay clearing and passing on a tile's cells


class GpuRowStore(RowStore):
    """Each step launches kernels, and copies to the host only what the policy reads."""

    def __init__(self, binned: Binned, settings: TreeSettings, team: Team, device: Device) -> None:
        self._device = device
        self._n_rows = binned.n_rows
        self._n_cells = place_features(binned.layout.features)[1]
        n_slots = max(4, min(_HISTOGRAM_BYTES, device.free_bytes() // 4) // (16 * self._n_cells + 1))
        growth = Growth(binned, settings, 1, 1, n_slots // 2, most_batch=n_slots // 4)
        super().__init__(growth, team)
        self._state = DeviceWorkspace(binned, growth, device)
        entries = np.empty(max(2 * growth.max_leaves, 2 * len(growth.searches)), ENTRY)
        self._host = HostEntries(growth=growth, entries=entries, n_sent=np.empty(len(growth.splits), np.int64))
        self._has_masks = settings.masks_features
        growth.spans[0, 0] = 0, binned.n_rows

    def set_arrays(self, arrays: GradientArrays) -> None:
        self._state.gradient, self._state.hessian, self._state.margin = arrays

    def summarise(self) -> GradientSummary:
        state = self._state
        self._device.launch(summarise_gradients, state, state.summary.shape[1])
        self._summary = total_summary(self._n_rows, self._device.download(state.summary))
        return self._summary

    def quantise_gradients(self) -> list[int]:
        growth = self.growth
        units = Units(growth.form, growth.gradient_unit, growth.hessian_unit)
        state = self._state
        device = self._device
        state.form, state.gradient_unit, state.hessian_unit = units
        state.row_key = growth.row_key
        state.keep_below = growth.keep_below
        largest = max(self._summary.max_gradient / units.gradient, self._summary.max_hessian / units.hessian) + 1
        safe_rows = self._n_rows if units.form == PACKED else int((2**31 - 1) / largest)
        state.may_overflow = safe_rows < min(self._n_rows, _LEAST_CHUNK_ROWS)
        self._most_chunk_rows = self._n_rows if state.may_overflow else safe_rows
        device.clear(state.totals)
        device.launch(quantise_gradients, state, state.summary.shape[1])
        return list(device.download(state.totals).tolist())

    def find_splits(self) -> None:
        growth = self.growth
        state = self._state
        device = self._device
        if not growth.n_jobs:
            return
        if growth.n_nodes == 1:
            for name in SHARED_SETTINGS:
                setattr(state, name, getattr(growth, name))
        if self._has_masks:
            device.copy_in(state.masks, growth.masks[: growth.n_searches])
        self._build_histograms()
        n_searches = growth.n_searches
        search = search_at_random if growth.extra_trees else search_numeric
        device.launch(search, state, n_searches * -(-len(state.numeric) // TILE_FEATURES))
        device.launch(search_categorical, state, n_searches * len(state.categorical))
        device.launch(choose_candidate, state, n_searches)
        device.copy_out(growth.candidates[:n_searches], state.candidates)
        if len(state.categorical):
            device.copy_out(growth.candidate_sets[:n_searches], state.candidate_sets)

    def _build_histograms(self) -> None:
        growth = self.growth
        state = self._state
        device = self._device
        host = self._host
        n_blocks = _BLOCKS_PER_PROCESSOR * device.n_processors
        chunk_rows = max(_LEAST_CHUNK_ROWS, -(-growth.n_job_rows * len(state.words) // n_blocks))
        state.chunk_rows = host.chunk_rows = min(chunk_rows, self._most_chunk_rows)
        self._team.run(describe_jobs, host)
        state.n_entries = growth.n_jobs
        device.copy_in(state.entries, host.entries[: growth.n_jobs + growth.n_searches])
        n_pieces = growth.n_jobs * -(-self._n_cells // histogram.SWEEP_CELLS)
        device.launch(histogram.clear_built, state, n_pieces)
        for half in range(2 if state.form == UNPACKED else 1):
            state.half = half
            device.launch(histogram.add_narrow, state, host.n_chunks * len(state.words))
            device.launch(histogram.add_wide, state, host.n_chunks * len(state.wide))
        device.launch(histogram.subtract_built, state, n_pieces if growth.n_nodes > 1 else 0)

    def partition(self) -> None:
        growth = self.growth
        state = self._state
        device = self._device
        host = self._host
        state.chunk_rows = host.chunk_rows = partition.CHUNK_ROWS
        self._team.run(describe_splits, host)
        state.n_entries = growth.n_splits or growth.n_nodes
        if state.n_entries > len(state.entries):
            state.entries = device.empty(2 * state.n_entries, ENTRY)
        device.copy_in(state.entries, host.entries[: state.n_entries])
        if growth.n_set_words:
            if len(state.sets) < len(growth.sets):
                state.sets = device.empty(len(growth.sets), np.uint32)
            device.copy_in(state.sets, growth.sets[: growth.n_set_words])
        if not growth.n_splits:
            device.run(partition.add_leaves, state, self._n_rows)
            return
        device.clear(state.n_sent)
        device.launch(partition.partition, state, host.n_chunks)
        device.copy_out(host.n_sent[: growth.n_splits], state.n_sent)
        self._team.run(write_spans, host)
