"""SHAP values on the device, by the CPU's own methods: each thread is a block of one row.

The threads' scratch is interleaved, so that a warp's reads and writes fall side by side.
"""

from collections import namedtuple
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.learner.gpu.device import Device
from hornbeam.learner.gpu.table import DeviceReader, DeviceTable, compared_value
from hornbeam.model.shap.approximate import approximate_row
from hornbeam.model.shap.block import ShapTreeFields
from hornbeam.model.shap.exact import PATH_NODE, PathBlock, integrate_terms
from hornbeam.model.shap.explain import Kind, halve_pairs, set_to_zero, write_block
from hornbeam.model.shap.trees import ShapTrees
from hornbeam.runtime.jit.decorators import helper, task
from hornbeam.runtime.jit.struct import Array, Int
from hornbeam.runtime.parallel.team import team
from hornbeam.runtime.simd.vectors import zeros

_OWN = ("values", "sums", "pair_sums", "flags", "reaches", "expectations", "chunk_sums", "path", "inverses")
_Block = namedtuple("_Block", (*ShapTreeFields._fields, *_OWN))  # type: ignore[misc]
_ROWS_PER_PROCESSOR = 1024


class _DeviceShapJob(DeviceReader, ShapTreeFields):
    features = Array(np.intp)
    rank_starts = Array(np.int64)  # by feature: a precise feature is read as its rank among these steps
    rank_steps = Array(np.float64)

    values = Array(np.float32, 2)  # a block's own arrays, with a column for each thread
    sums = Array(np.float32, 2)
    pair_sums = Array(np.float32, 2)
    flags = Array(np.float32, 2)
    reaches = Array(np.float32, 2)
    expectations = Array(np.float32, 2)
    chunk_sums = Array(np.float32, 2)
    path = Array(PATH_NODE, 2)
    inverses = Array(np.float32, 2)

    approximate = Int()
    feature_stride = Int()
    first_row = Int()
    result = Array(np.float32, 3)  # (rows of a batch, outputs, cells)


def fill_values(
    shap_trees: ShapTrees, table: Table, kind: Kind, result: NDArray[Any], nthread: Any, device: Device
) -> None:
    """Write all of ``result`` but the bias, in batches of rows that fit the device."""
    model = PathBlock(shap_trees, 1, kind == "interactions")
    features = shap_trees.features.tolist()
    with team(nthread) as threads:
        values = DeviceTable(table, device, threads)
    job = _DeviceShapJob(values, frozenset(shap_trees.ranks), features=device.upload(shap_trees.features))
    for name in ShapTreeFields._fields:
        if name in vars(model):
            setattr(job, name, device.upload(getattr(model, name)))
    steps = [shap_trees.ranks.get(feature, np.empty(0)) for feature in features]
    job.rank_starts = device.upload(np.cumsum([0, *map(len, steps)]))
    job.rank_steps = device.upload(np.concatenate(steps))
    job.approximate = kind == "approximate"
    job.feature_stride = 1 if result.ndim == 3 else result.shape[2] + 1
    own = {name: getattr(model, name) for name in _OWN if name in vars(model)}
    row_bytes = sum(array.nbytes for array in own.values()) + 4 * result[0].size
    n_rows = max(1, min(table.n_rows, _ROWS_PER_PROCESSOR * device.n_processors, device.free_bytes() // 2 // row_bytes))
    for name, array in own.items():
        setattr(job, name, device.zeros((len(array), n_rows), array.dtype))
    job.result = device.zeros((n_rows, result.shape[1], result[0, 0].size), np.float32)
    for first in range(0, table.n_rows, n_rows):
        job.first_row = first
        batch = result[first : first + n_rows]
        device.run(_explain_row, job, len(batch))
        if batch.dtype == np.float32:
            device.copy_out(batch, job.result)
        else:
            batch[:] = device.download(job.result[: len(batch)]).reshape(batch.shape)


@helper
def _block_of(job: _DeviceShapJob, thread: int) -> Any:
    own = slice(thread, thread + 1)
    shared = job.terms, job.term_starts, job.splits, job.means, job.points, job.bitsets, job.pairs, job.pair_indices
    columns = job.values[:, own], job.sums[:, own], job.pair_sums[:, own], job.flags[:, own], job.reaches[:, own]
    rest = job.expectations[:, own], job.chunk_sums[:, own], job.path[:, thread], job.inverses[:, thread]
    return _Block(*(shared + columns + rest))  # type: ignore[call-arg]


@helper
def _read(job: _DeviceShapJob, position: int, row: int) -> float:
    """A row's value of one of the model's features, as the trees compare it."""
    value = compared_value(job, job.features[position], row)
    low = first = job.rank_starts[position]
    high = job.rank_starts[position + 1]
    if low == high or value != value:
        return value
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if job.rank_steps[middle] <= value else (low, middle)
    return float(low - first)


@task
def _explain_row(state: _DeviceShapJob, thread: int, worker: int) -> None:
    """Write ``result[thread]``, the values of one row of the batch."""
    block = _block_of(state, thread)
    for position in range(len(state.features)):
        block.values[position, 0] = _read(state, position, state.first_row + thread)
    for output in range(state.result.shape[1]):
        set_to_zero(block.sums)
        set_to_zero(block.pair_sums)
        if state.approximate:
            approximate_row(block, output)
        else:
            integrate_terms(block, output, zeros(1))
        halve_pairs(block)
        write_block(state, block, state.result, thread, 1, output)  # type: ignore[arg-type]
