"""A sparse matrix gives the trees of the dense table with the same values."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import hornbeam
from hornbeam.data.binning.layout import MOST_SHORT_CELLS, SPARSE

N_ROWS = 9000


def random_table(n_columns, density, draw_values):
    """Its first columns are common, its first rows are empty, and one row is full."""
    random = np.random.default_rng(0)
    is_stored = random.random((N_ROWS, n_columns)) < np.maximum(density, 0.5 ** np.arange(n_columns))
    is_stored[:20], is_stored[20] = False, True
    X = np.where(is_stored, draw_values(random, is_stored.shape), 0).astype(np.float32)
    return X, np.nan_to_num(X) @ random.normal(size=n_columns) + random.normal(size=N_ROWS)


def ones(random, shape):
    return 1


def constant_columns(random, shape):
    return random.choice([-2, 1, 3, np.nan], shape[1])


def counts(random, shape):
    return np.where(random.random(shape) < 0.01, np.nan, random.integers(-1, 2 + np.arange(shape[1]) % 5, shape))


def measurements(random, shape):
    return np.where(random.random(shape) < 0.01 * (np.arange(shape[1]) % 2), np.nan, random.normal(size=shape))


def assert_same_trees(X, y, params=None, **options):
    """Returns the sparse matrix's tiles."""
    params = {"nthread": 3, "max_depth": 5} | (params or {})
    matrices = [hornbeam.DMatrix(table, y, **options) for table in (X, scipy.sparse.csr_array(X))]
    dense, sparse = (hornbeam.train(params, matrix, 4) for matrix in matrices)
    assert_array_equal(sparse.predict(matrices[1]), dense.predict(matrices[0]))
    tiles = matrices[1]._data.latest_bins().layout.tiles
    return tiles[tiles["storage"] == SPARSE]


@pytest.mark.parametrize("missing", [np.nan, 0, 3])
@pytest.mark.parametrize("density", [0.002, 0.1])
@pytest.mark.parametrize("draw_values", [ones, constant_columns, counts, measurements])
def test_any_values(draw_values, density, missing):
    tiles = assert_same_trees(*random_table(300, density, draw_values), missing=missing)
    assert draw_values in (counts, measurements) or tiles["n_indicators"].sum() > 50


@pytest.mark.parametrize("draw_values", [ones, constant_columns, counts])
def test_rows_without_weight_give_no_bins(draw_values):
    X, y = random_table(40, 0.05, draw_values)
    weights = np.random.default_rng(1).integers(0, 3, N_ROWS) * (X[:, 9] == 0) * (X[:, 1] != 0)
    assert_same_trees(X, y, weight=weights)


def test_a_tile_of_too_many_cells_for_16_bits():
    tiles = assert_same_trees(*random_table(400, 0.025, measurements))
    assert tiles["n_raw"].max() > MOST_SHORT_CELLS


def test_approx_may_move_zero_into_the_upper_of_two_bins():
    X, y = random_table(30, 0.1, measurements)
    hessians = np.where(X[:, 8] < 0, 50.0, 1.0)

    def objective(margins, _):
        return hessians * (margins - y), hessians

    params = {"tree_method": "approx", "max_bin": 2}
    matrices = [hornbeam.DMatrix(table, y) for table in (X, scipy.sparse.csr_array(X))]
    dense, sparse = (hornbeam.train(params, matrix, 4, obj=objective).inplace_predict(X) for matrix in matrices)
    assert_array_equal(sparse, dense)
