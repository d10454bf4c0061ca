import numpy as np
import pytest

from hornbeam.data.reader import Reader
from hornbeam.data.schema import Schema
from hornbeam.data.table import Table
from hornbeam.forest.blocks import Pass
from hornbeam.runtime.team import team

VIEWS = {
    "by row": lambda matrix: matrix,
    "by column": np.asfortranarray,
    "reversed rows": lambda matrix: matrix[::-2],
    "some columns": lambda matrix: matrix[:, 1:-3],
    "three columns": lambda matrix: matrix[:, :3],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [263, 299])
def test_any_layout_reads_as_numpy_converts_it(view, dtype, n_rows):
    rng = np.random.default_rng(0)
    values = rng.choice([np.nan, np.inf, -np.inf, 0.1, 0.1 + 1e-12, *rng.normal(size=20)], (n_rows, 19))
    matrix = VIEWS[view](values.astype(dtype))
    table = Table(Schema(matrix.shape[1], missing=0.1), len(matrix), {1: np.arange(len(matrix))}, dense=matrix)
    features, kept = rng.permutation(np.delete(np.arange(matrix.shape[1]), slice(5, 12))), Pass()
    with team(2) as threads:
        kept.keep(Reader(table, features), 64, threads)
    wanted = np.array([table.values(j) for j in features], np.float32).clip(max=np.finfo(np.float32).max)
    np.testing.assert_array_equal(np.hstack(kept.blocks[:, :, :64])[:, : len(matrix)], wanted)
