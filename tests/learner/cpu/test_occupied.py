"""The range of a node's bins, against NumPy's."""

import numpy as np
import pytest

from hornbeam.learner.cpu.occupied import occupied_bins
from hornbeam.runtime.jit.decorators import kernel


@kernel
def write_range(cells, n_bins, packed, out):
    out[0], out[1] = occupied_bins((cells[0, :n_bins], cells[1, :n_bins]), packed)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("n_bins", [1, 2, 7, 8, 9, 10, 16, 17, 18, 33, 256])
def test_the_range_is_that_of_the_bins_with_any_hessian(packed, n_bins):
    random = np.random.default_rng(n_bins)
    for n_occupied in [0, 1, 2, 3, 20] * 20:
        hessians = np.zeros(n_bins, np.int64)
        hessians[random.integers(n_bins, size=n_occupied)] = random.choice([1, 5] if packed else [1, -1, 2**32])
        hessians *= 1 if packed else random.choice([-1, 1], n_bins)
        cells = random.integers(-1, 2, (2, n_bins + 16))  # the gradients, and other features' cells beyond the end
        if packed:
            cells[0, :n_bins] = (cells[0, :n_bins] << 32) + hessians.cumsum()
        else:
            cells[1, :n_bins] = hessians.cumsum()
        write_range(cells, n_bins, packed, found := np.zeros(2, np.int64))
        if hessians.any():
            assert found.tolist() == np.flatnonzero(hessians)[[0, -1]].tolist()
        else:
            assert found[0] > found[1]
