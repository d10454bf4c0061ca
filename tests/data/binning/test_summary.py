import numpy as np
import pytest

from hornbeam.data.binning.summary import merge, summarise

N_ROWS = 100_000
SHAPES = {
    "normal": lambda random: random.normal(size=N_ROWS),
    "heavy tails": lambda random: random.standard_cauchy(N_ROWS) ** 3,
    "sorted": lambda random: np.arange(N_ROWS, dtype=float),
    "reversed": lambda random: -np.arange(N_ROWS, dtype=float),
    "periodic": lambda random: np.arange(N_ROWS) % 4096.0,
    "mostly zero": lambda random: random.normal(size=N_ROWS) * (random.random(N_ROWS) < 0.1),
    "many ties": lambda random: random.zipf(1.3, N_ROWS).astype(float),
}
WEIGHTS = {
    "equal": lambda random: None,
    "skewed": lambda random: random.lognormal(0, 3, N_ROWS),
    "rising": lambda random: np.geomspace(1e-6, 1e6, N_ROWS),
}


def line_of(summary):
    kept = ~np.isnan(summary.values[0])
    return summary.values[0, kept], summary.weights[0, kept]


def true_weights(values, weights, kept):
    """The weight of each entry's rows, and of those among them that lie above its value."""
    weights = np.ones(len(values)) if weights is None else weights
    entry = np.searchsorted(kept, values, "right") - 1
    return np.bincount(entry, weights), np.bincount(entry, weights * (values > kept[entry]))


@pytest.mark.parametrize("limit", [2, 16, 256])
@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_no_entry_of_several_values_is_heavy(shape, weighting, limit):
    random = np.random.default_rng(0)
    values, weights = SHAPES[shape](random), WEIGHTS[weighting](random)
    summary = summarise(values[None], None if weights is None else weights[None], limit)
    kept, kept_weights = line_of(summary)
    held, above = true_weights(values, weights, kept)
    assert (kept[0], summary.highest[0]) == (values.min(), values.max())
    assert np.isin(kept, values).all()
    assert len(kept) == limit
    assert summary.is_thinned[0]
    np.testing.assert_allclose(kept_weights, held, rtol=1e-9)
    assert held[above > 0].max() <= 3.2 / (limit - 1) * held.sum()


@pytest.mark.parametrize("weighting", WEIGHTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_merging_adds_only_the_parts_own_error(shape, weighting):
    random = np.random.default_rng(1)
    values, weights = SHAPES[shape](random), WEIGHTS[weighting](random)
    blocks = [np.s_[None, start : start + 4096] for start in range(0, N_ROWS, 4096)]
    merged = merge([summarise(values[rows], None if weights is None else weights[rows], 512) for rows in blocks], 64)
    kept, kept_weights = line_of(merged)
    held, above = true_weights(values, weights, kept)
    assert merged.highest[0] == values.max()
    assert np.abs(kept_weights.cumsum() - held.cumsum()).max() <= 3.2 / 511 * held.sum()
    assert above.max() <= (3.2 / 63 + 3.2 / 511) * held.sum()
    assert len(kept) == 64


@pytest.mark.parametrize("count", [1, 2, 255, 256])
def test_few_values_are_all_kept_however_light(count):
    random = np.random.default_rng(count)
    distinct = np.sort(random.normal(size=count))
    values = random.permutation(np.append(distinct, np.full(20_000, distinct[0])))[None]
    weights = 10 ** random.uniform(-9, 9, values.shape)
    parts = [summarise(values[:, start::7].copy(), weights[:, start::7].copy(), 256) for start in range(7)]
    for summary in summarise(values, weights, 256), merge(parts, 256):
        np.testing.assert_array_equal(line_of(summary)[0], distinct)
        assert not summary.is_thinned[0]


def test_missing_and_weightless_entries_are_left_out():
    values = np.array([[np.nan, 9, -0.0, 0.0, np.inf, -np.inf], [np.nan] * 6])
    summary = summarise(values, np.array([[1.0, 0, 2, 3, 4, 5]]), 4)
    np.testing.assert_array_equal(summary.values, [[-np.inf, 0, np.inf, np.nan], [np.nan] * 4])
    np.testing.assert_array_equal(summary.weights, [[5, 5, 4, 0], [0] * 4])
    np.testing.assert_array_equal(summary.highest, [np.inf, np.nan])


@pytest.mark.parametrize("n_distinct", [1, 2, 300, 1021, 1022, 1023, 5000])
def test_counting_few_values_gives_what_sorting_them_does(n_distinct):
    """Weights, even of 1, take the other way."""
    random = np.random.default_rng(n_distinct)
    values = random.choice([*random.normal(size=n_distinct - 1), 0.0, -0.0, np.nan, np.inf], (2, 30_000))
    for counted, from_sorting in zip(
        summarise(values, None, 256), summarise(values, np.ones((1, 30_000)), 256), strict=True
    ):
        np.testing.assert_array_equal(counted, from_sorting)
