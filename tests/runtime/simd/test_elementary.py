import numpy as np
import pytest

from hornbeam.runtime.jit.decorators import kernel
from hornbeam.runtime.simd.elementary import exp, log, log1p


@kernel
def _apply(x, out):
    for i in range(len(x)):
        out[0, i], out[1, i], out[2, i] = exp(x[i]), log(x[i]), log1p(x[i])


def apply(values):
    x = np.asarray(values, np.float32)
    out = np.empty((3, len(x)), np.float32)
    _apply(x, out)
    return out


@pytest.mark.parametrize(
    ("line", "exact", "low", "high", "ulps"),
    [(0, np.exp, -104, 88.7, 1.1), (1, np.log, 1e-45, 3e38, 1.0), (2, np.log1p, -0.9999, 3e38, 1.6)],
)
def test_errors_are_about_one_unit_in_the_last_place(line, exact, low, high, ulps):
    x = np.arange(0, 2**32, 1021, dtype=np.int64).astype(np.uint32).view(np.float32)
    x = x[(x >= low) & (x <= high)]
    wanted = exact(x.astype(np.float64))
    assert (abs(apply(x)[line] - wanted) / np.spacing(abs(wanted).astype(np.float32))).max() <= ulps


def test_the_ends_of_the_range():
    powers, logarithms, _ = apply([0, 1, np.inf, -np.inf, np.nan, 200, -200])
    np.testing.assert_array_equal(powers, np.float32([1, np.e, np.inf, 0, np.nan, np.inf, 0]))
    np.testing.assert_array_equal(logarithms, np.float32([-np.inf, 0, np.inf, np.nan, np.nan, np.log(200), np.nan]))
