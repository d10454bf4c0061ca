"""A table as bin codes on the device, with the cuts that the CPU would choose.

Features of one byte lie 32 to a *tile*, by row for histograms and again by column for partitions.
Features of two bytes lie by column only. Nothing is bundled: a GPU adds to 32 features at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.binning.binned import Binned
from hornbeam.data.binning.binner import Binner
from hornbeam.data.binning.layout import FEATURE, NARROW, WIDE
from hornbeam.data.binning.sketch import Sketch, Weights, categorical_has_missing
from hornbeam.data.table import Table
from hornbeam.learner.gpu.device import Device, DeviceArray
from hornbeam.learner.gpu.sketch import sketch_features
from hornbeam.learner.gpu.table import DeviceReader, DeviceTable, compared_value
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.intrinsics import signed
from hornbeam.runtime.jit.struct import Array
from hornbeam.runtime.parallel.team import Team

TILE_FEATURES = 32
TILE_WORDS = TILE_FEATURES // 4


class DeviceCodes(NamedTuple):
    words: DeviceArray
    """(tiles, rows, words) of uint32."""

    narrow_columns: DeviceArray
    """(narrow features, rows) of uint8."""

    wide_columns: DeviceArray
    """(wide features, rows) of uint16."""


class _DeviceEncoder(DeviceReader):
    narrow = Array(FEATURE)
    wide = Array(FEATURE)
    thresholds = Array(np.float64)  # (cells,)
    weights = Array(np.float32)  # (rows,), or empty
    level_is_seen = Array(np.uint8)  # (cells,)
    words = Array(np.uint32, 3)  # these three are those of DeviceCodes
    narrow_columns = Array(np.uint8, 2)
    wide_columns = Array(np.uint16, 2)


class DeviceBinner(Binner):
    """Bins a table on the device, where the codes then stay."""

    def __init__(self, table: Table, weights: Weights, team: Team, device: Device) -> None:
        self.n_rows = table.n_rows
        self._table = table
        self._values = DeviceTable(table, device, team)
        self._weights = device.upload(np.empty(0, np.float32) if weights is None else weights)
        self._team = team
        self._device = device

    def sketch(self, max_bin: int, size: int) -> Sketch:
        assert size == max_bin  # a GPU is never one of several workers
        schema = self._table.schema
        numeric = np.setdiff1d(np.arange(schema.n_features), list(schema.categories))
        groups = sketch_features(self._values, numeric, self._weights, max_bin, self._device, self._team)
        return Sketch(schema, self.n_rows, groups, categorical_has_missing(self._table), n_stored=None)

    def encode(self, bins: Binned) -> DeviceCodes:
        device = self._device
        features = bins.layout.features
        narrow = features[features["storage"] == NARROW]
        wide = features[features["storage"] == WIDE]
        codes = DeviceCodes(
            device.empty((-(-len(narrow) // TILE_FEATURES), self.n_rows, TILE_WORDS), np.uint32),
            device.empty((len(narrow), self.n_rows), np.uint8),
            device.empty((len(wide), self.n_rows), np.uint16),
        )
        encoder = _DeviceEncoder(self._values, bins.cuts.precise, weights=self._weights, **codes._asdict())
        encoder.narrow = device.upload(narrow)
        encoder.wide = device.upload(wide)
        encoder.thresholds = device.upload(bins.thresholds)
        encoder.level_is_seen = device.zeros(len(bins.thresholds), np.uint8)
        device.run(_encode, encoder, codes.words.size + codes.wide_columns.size)
        bins.level_is_seen[:] = device.download(encoder.level_is_seen)
        return codes


@helper
def _code(state: _DeviceEncoder, features: NDArray[np.void], column: int, row: int) -> Any:
    """A value's bin code. A category's level is also marked in ``level_is_seen``."""
    feature = features[column]
    value = compared_value(state, feature.index, row)
    if value != value:
        return signed(feature.n_bins)
    if feature.categorical:
        if len(state.weights) == 0 or state.weights[row] > 0:
            state.level_is_seen[feature.cell + signed(value)] = 1
        return signed(value)
    low = 0
    high = feature.n_bins - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if state.thresholds[feature.cell + middle] <= value else (low, middle)
    return low


@task
def _encode(state: _DeviceEncoder, item: int, worker: int) -> None:
    """Write one word of a tile, and its four codes in ``narrow_columns``. Later items write one wide code each."""
    if item >= state.words.size:
        column, row = divmod(item - state.words.size, state.n_rows)
        state.wide_columns[column, row] = _code(state, state.wide, column, row)
        return
    tile, row = divmod(item // TILE_WORDS, state.n_rows)
    at = item % TILE_WORDS
    word = 0
    first = TILE_FEATURES * tile + 4 * at
    for column in range(first, min(first + 4, len(state.narrow))):
        code = state.narrow_columns[column, row] = _code(state, state.narrow, column, row)
        word |= code << 8 * (column - first)
    state.words[tile, row, at] = word
