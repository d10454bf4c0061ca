"""Where a column with more values than bins is cut."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hornbeam
from hornbeam.data.binning.summary import summarise
from tests.data.binning.columns import delays


def bins_of(values, limit, weights=None):
    """Each bin's lowest value, and its weight."""
    summary = summarise(values[None], None if weights is None else weights[None], limit)
    return summary.values[0], summary.weights[0]


@pytest.mark.parametrize("seed", range(30))
def test_every_bin_is_used_whatever_the_weights(seed):
    random = np.random.default_rng(seed)
    for limit in 2, 3, 16, 32, 256:
        count = limit + random.choice([1, 2, limit, 20 * limit])
        weights = 10 ** random.uniform(-1, 1, count)
        weights **= random.choice([0, 1, 5, 30])
        lowest, held = bins_of(np.arange(float(count)), limit, weights)
        assert lowest[0] == 0
        assert (np.diff(lowest) > 0).all()
        np.testing.assert_allclose(held, np.add.reduceat(weights, lowest.astype(int)))


@pytest.mark.parametrize("limit", [16, 32, 256])
@pytest.mark.parametrize("common", [0, 500, 999])
def test_a_common_value_has_a_bin_to_itself(common, limit):
    values = np.append(np.arange(1000.0), np.full(400, common))
    lowest, held = bins_of(values, limit)
    assert held[lowest == common].tolist() == [401]


@pytest.mark.parametrize(("limit", "end_share"), [(16, 0.02), (32, 0.006), (256, 0.0001)])
def test_both_tails_have_narrow_bins_and_the_body_keeps_most(limit, end_share):
    _, held = bins_of(np.arange(100_000.0), limit)
    assert held[0] < end_share * held.sum()
    assert np.abs(held - held[::-1]).max() <= 1
    assert held.max() < 1.4 * held.mean()


@pytest.mark.parametrize("limit", [16, 256])
def test_only_the_order_of_the_values_counts(limit):
    values = np.sort(np.random.default_rng(0).normal(size=20_000))
    stretched = np.concatenate([[-np.inf], np.exp(5 * values[1:-2]), [1e30, np.inf]])
    assert_array_equal(bins_of(stretched, limit)[1], bins_of(values, limit)[1])


def test_weights_count_as_repeated_rows_in_any_unit():
    random = np.random.default_rng(0)
    values = random.lognormal(size=5000)
    repeats = random.integers(0, 5, 5000)
    expected, _ = bins_of(values.repeat(repeats), 64)
    for unit in 1.0, 2.0**-100, 2.0**100:
        assert_array_equal(bins_of(values, 64, repeats * unit)[0], expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_long_tail_is_learned_as_well_as_with_a_bin_for_each_value(sign):
    random = np.random.default_rng(0)
    X = sign * delays(random, 100_000)[:, None]
    y = X[:, 0] + random.normal(0, 10, len(X))
    assert 256 < len(np.unique(X)) <= 1024

    def error(max_bin):
        model = hornbeam.train({"max_bin": max_bin, "lambda": 0}, hornbeam.DMatrix(X[::2], y[::2]), 30)
        return np.sqrt(np.mean((model.inplace_predict(X[1::2]) - y[1::2]) ** 2))

    assert error(256) < 1.02 * error(1024)
