"""Reordering a sparse matrix's entries, against SciPy."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from hornbeam.data.binning.transpose import to_columns
from hornbeam.runtime.parallel.team import Team


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_other_values", [0, 1, 100_000])
def test_columns_are_those_of_scipy(n_other_values, dtype, n_threads):
    random = np.random.default_rng(0)
    matrix = scipy.sparse.csr_array(random.random((10_000, 60)) < np.linspace(0, 0.9, 60), dtype=dtype)
    matrix.data[matrix.nnz - n_other_values :] = random.normal(size=n_other_values)
    columns, expected = to_columns(matrix, Team(n_threads)), matrix.tocsc()
    assert columns.is_uniform == (n_other_values == 0)
    assert_array_equal(columns.starts, expected.indptr)
    assert_array_equal(columns.rows, expected.indices)
    assert_array_equal(columns.values_at(np.arange(matrix.nnz)), expected.data)
