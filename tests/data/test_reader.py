import numpy as np
import pytest

from hornbeam.data.reader import TableReader, read_block
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.runtime.jit.decorators import task
from hornbeam.runtime.jit.struct import Array, Ref, Struct
from hornbeam.runtime.parallel.team import team

VIEWS = {
    "by row": lambda matrix: matrix,
    "by column": np.asfortranarray,
    "reversed rows": lambda matrix: matrix[::-2],
    "some columns": lambda matrix: matrix[:, 1:-3],
    "three columns": lambda matrix: matrix[:, :3],
}


class Reading(Struct):
    reader = Ref(TableReader)
    blocks = Array(np.float32, 3)


@task
def read_item(state: Reading, item, worker):
    read_block(state.reader, 64 * item, min(64, state.reader.n_rows - 64 * item), state.blocks[item])


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [263, 299])
def test_any_layout_reads_as_numpy_converts_it(view, dtype, n_rows):
    rng = np.random.default_rng(0)
    values = rng.choice([np.nan, np.inf, -np.inf, 0.1, 0.1 + 1e-12, *rng.normal(size=20)], (n_rows, 19))
    matrix = VIEWS[view](values.astype(dtype))
    table = Table(Schema(matrix.shape[1], missing=0.1), len(matrix), {1: np.arange(len(matrix))}, dense=matrix)
    features = rng.permutation(np.delete(np.arange(matrix.shape[1]), slice(5, 12)))
    blocks = np.empty((-(-len(matrix) // 64), len(features), 64), np.float32)
    with team(2) as threads:
        threads.run(read_item, Reading(reader=TableReader(table, features), blocks=blocks), len(blocks))
    wanted = np.array([table.values(j) for j in features], np.float32).clip(max=np.finfo(np.float32).max)
    np.testing.assert_array_equal(np.hstack(blocks)[:, : len(matrix)], wanted)
