"""A dense table's values on the device."""

from typing import Any

import numpy as np

from hornbeam.data.reader import READABLE_TYPES
from hornbeam.data.table import Table
from hornbeam.learner.gpu.block import load_aligned
from hornbeam.learner.gpu.device import Device, DeviceArray
from hornbeam.runtime.jit.decorators import helper
from hornbeam.runtime.jit.struct import Array, Int, Struct, address_of
from hornbeam.runtime.parallel.team import Team

_COLUMN = np.dtype(
    [("address", "i8"), ("stride", "i8"), ("type", "i8"), ("marker", "f8"), ("precise", "i8")], align=True
)
_TYPES = sorted(READABLE_TYPES, key=lambda dtype: (dtype.kind, dtype.itemsize))
_FLOAT32, _FLOAT64, _INT8, _INT16, _INT32, _INT64, _UINT8 = range(len(_TYPES))
_LARGEST32 = float(np.finfo(np.float32).max)
_LARGEST64 = float(np.finfo(np.float64).max)


class DeviceTable:
    """Copies to the device what is not there yet, in its own types."""

    def __init__(self, table: Table, device: Device, team: Team) -> None:
        if table.sparse is not None:
            raise ValueError("sparse data cannot be used with device='cuda'; use device='cpu', or make it dense")
        self.n_rows = table.n_rows
        self._device = device
        self._arrays: list[DeviceArray] = []  # keeps alive what the columns point to
        self._columns = np.zeros(table.schema.n_features, _COLUMN)
        if table.dense is not None:
            matrix = self._place(table.dense, team)
            self._columns[:] = _describe(matrix, table.missing_marker(-1, matrix.dtype))
            self._columns["address"] += np.arange(len(self._columns)) * matrix.strides[1]
        for j, column in table.columns.items():
            self._columns[j] = _describe(self._place(column, team), table.missing_marker(j, column.dtype))

    def _place(self, array: Any, team: Team) -> DeviceArray:
        if isinstance(array, np.ndarray):
            array = (
                self._device.upload(array.T, team).T if array.flags.f_contiguous else self._device.upload(array, team)
            )
        else:
            self._device.check_holds(array)
        self._arrays.append(array)
        return array

    def columns(self, precise: frozenset[int]) -> DeviceArray:
        """The columns of a ``DeviceReader``, which reads the features that are not ``precise`` as float32 would."""
        self._columns["precise"] = np.isin(np.arange(len(self._columns)), list(precise))
        return self._device.upload(self._columns)


def _describe(array: DeviceArray, marker: float) -> tuple[int, int, int, float, int]:
    return address_of(array), array.strides[0], _TYPES.index(array.dtype), marker, 0


class DeviceReader(Struct):
    """Base class for the state of a kernel that reads a table."""

    columns = Array(_COLUMN)
    n_rows = Int()

    def __init__(self, table: DeviceTable, precise: frozenset[int], **fields: Any) -> None:
        super().__init__(columns=table.columns(precise), n_rows=table.n_rows, **fields)
        self._table = table


@helper
def stored_value(state: DeviceReader, feature: int, row: int) -> float:
    """A value at full precision, with NaN for missing."""
    column = state.columns[feature]
    address = column.address + row * column.stride
    kind = column.type
    if kind == _FLOAT32:
        value = np.float64(load_aligned(address, np.float32))
    elif kind == _FLOAT64:
        value = load_aligned(address, np.float64)
    elif kind == _INT8:
        value = np.float64(load_aligned(address, np.int8))
    elif kind == _INT16:
        value = np.float64(load_aligned(address, np.int16))
    elif kind == _INT32:
        value = np.float64(load_aligned(address, np.int32))
    elif kind == _INT64:
        value = np.float64(load_aligned(address, np.int64))
    else:
        value = np.float64(load_aligned(address, np.uint8))
    return np.nan if value == column.marker else value


@helper
def compared_value(state: DeviceReader, feature: int, row: int) -> float:
    """A value as it is compared with thresholds: rounded and capped as the CPU's reader does."""
    value = stored_value(state, feature, row)
    largest = _LARGEST64
    if not state.columns[feature].precise:
        value = np.float64(np.float32(value))
        largest = _LARGEST32
    return min(value, largest)
