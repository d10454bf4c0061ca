"""From a user's table to cuts and codes."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import hornbeam
from hornbeam.data.binning.layout import NARROW, SPARSE, WIDE
from hornbeam.data.binning.summary import summarise
from hornbeam.runtime.parallel.team import Team


def binned_of(X, max_bin=256, n_threads=1, **options):
    return hornbeam.DMatrix(X, **options)._data.binned(max_bin, Team(n_threads))


def codes_of(binned, index):
    """One feature's codes, from whichever storage has them."""
    (feature,), codes = binned.layout.features[binned.layout.features["index"] == index], binned.codes
    if feature["storage"] != SPARSE:
        return (codes.narrow_columns if feature["storage"] == NARROW else codes.wide_columns)[feature["column"]]
    entries = slice(*codes.column_starts[feature["column"] :][:2])
    column = np.full(binned.n_rows, feature["absent_code"])
    column[codes.column_rows[entries]] = codes.column_cells[entries] - feature["raw"]
    return column


def assert_codes_count_the_cuts(binned, X):
    for index, values in enumerate(X.T):
        cuts = binned.cuts.of(index)
        expected = np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values, "right"))
        np.testing.assert_array_equal(codes_of(binned, index), expected)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("max_bin", [2, 16, 17, 18, 33, 255, 256, 257, 272, 273, 1000, 5000])
def test_a_code_counts_the_cuts_at_or_below_a_value(max_bin, container):
    random = np.random.default_rng(max_bin)
    X = random.normal(size=(6001, 4)).astype(np.float32)
    X[:, 2:] *= random.random((len(X), 2)) < 0.05
    X[::50, 1::2], X[1, 1::2], X[2, 1::2] = np.nan, np.inf, -np.inf
    binned = binned_of(container(X), max_bin, 3)
    assert len(binned.cuts.of(0)) == max_bin - 1
    assert np.diff(binned.cuts.starts).max() < max_bin
    assert (SPARSE in binned.layout.features["storage"]) == (container is not np.asarray)
    assert_codes_count_the_cuts(binned, X)


@pytest.mark.parametrize("weighted", [False, True])
def test_bins_of_a_tall_table_are_those_of_one_sort_in_any_order(weighted):
    random, n_rows = np.random.default_rng(0), 300_000
    rising = np.arange(n_rows)
    X = np.column_stack([random.lognormal(size=n_rows), rising, rising % 32768, rising * 7919 % 50_000])
    weights = (random.exponential(size=n_rows) * (1 + rising / 1000)).astype(np.float32) if weighted else None
    binned = binned_of(X.astype(np.float32), weight=weights)
    for index in range(4):
        held = np.bincount(codes_of(binned, index), weights)
        assert len(held) == 256
        column = X[None, :, index].astype(np.float32).astype(float)
        unmerged = summarise(column, None if weights is None else weights[None].astype(float), 256).weights[0]
        errors_in_bins = np.abs(held.cumsum() - unmerged.cumsum()) / unmerged
        assert errors_in_bins[1:-1].max() < 0.4  # in the narrow bins of the tails too


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_every_value_has_a_bin_when_there_are_at_most_max_bin(container):
    X = np.zeros((200_000, 1), np.float32)
    X[np.random.default_rng(0).choice(len(X), 256, replace=False), 0] = [*range(1, 256), np.nan]
    np.testing.assert_array_equal(binned_of(container(X)).cuts.of(0), np.arange(1, 256))


@pytest.mark.parametrize(("n_values", "n_bins", "storage"), [(256, 256, WIDE), (3000, 255, NARROW)])
def test_only_inexact_bins_give_way_to_the_missing_code(n_values, n_bins, storage):
    (feature,) = binned_of(np.append(np.arange(n_values), np.nan)[:, None]).layout.features
    assert (feature["n_bins"], feature["storage"]) == (n_bins, storage)


@pytest.mark.parametrize("n_rows", [3000, 100_000])
def test_the_missing_code_fits_in_a_byte_at_no_cost_to_the_tails(n_rows):
    values = np.minimum(np.random.default_rng(0).normal(size=n_rows), 2)  # the last bin holds one value
    cuts = binned_of(values[:, None]).cuts.of(0)
    with_missing = binned_of(np.append(values, np.nan)[:, None])
    assert with_missing.layout.features["storage"] == NARROW
    (dropped,) = np.setdiff1d(cuts, with_missing.cuts.of(0))
    assert abs(dropped) < 1.5


def test_a_chance_pair_in_a_tail_does_not_make_a_column_precise():
    seconds = 1.7e9 + 6400.0 * np.arange(1000)  # float32 has steps of 128 here
    pair = np.append(seconds, seconds[-1] + 1)
    cluster = np.append(seconds, seconds[-1] + np.arange(1, 20))
    assert not binned_of(pair[:, None]).cuts.precise
    assert binned_of(cluster[:, None]).cuts.precise == {0}


def test_only_columns_that_float32_would_blur_are_precise():
    random = np.random.default_rng(0)
    steps = random.integers(0, 200, 5000)
    blurred = [steps + 1e12, 1.7e9 + random.uniform(0, 3600, 5000), random.normal(size=5000) * 1e-50]
    twice_computed = np.where(random.random(5000) < 0.5, steps % 50 * 0.1, steps % 50 / 10)
    X = np.column_stack([*blurred, random.normal(size=5000), steps, twice_computed])
    binned = binned_of(X)
    assert binned.cuts.precise == {0, 1, 2}
    assert np.diff(binned.cuts.starts).tolist() == [199, 255, 255, 255, 199, 49]
    assert_codes_count_the_cuts(binned, X[:, :3])


@pytest.mark.parametrize("missing", [np.nan, 7])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "i2", "i4", "i8", "u1"])
def test_every_type_and_layout_gives_the_same_codes(dtype, missing):
    X = np.random.default_rng(0).integers(0, 100, (1500, 3)).astype(dtype)
    views = X, np.asfortranarray(X), X.repeat(2, axis=0)[::2], X[::-1, ::-1].copy()[::-1, ::-1]
    for data in *views, pd.DataFrame(X), scipy.sparse.csr_array(X), scipy.sparse.csc_array(X):
        binned = binned_of(data, missing=missing)
        np.testing.assert_array_equal(binned.cuts.of(0), np.setdiff1d(np.arange(1, 100), missing))
        assert_codes_count_the_cuts(binned, np.where(missing == X, np.nan, X))


def test_a_level_is_seen_only_in_rows_with_weight():
    frame = pd.DataFrame({"kind": pd.Categorical(["a", "c", "d", None], categories=list("abcd"))})
    binned = binned_of(frame, weight=[1, 0, 1, 1])
    assert binned.schema.categories[0].labels[binned.level_is_seen == 1].tolist() == ["a", "d"]


def test_sparse_storage_follows_the_stored_entries():
    X = scipy.sparse.random_array((20_000, 50_000), density=5e-5, format="csr", rng=np.random.default_rng(0))
    assert sum(array.nbytes for array in binned_of(X).codes) < 40 * X.nnz


def test_too_many_bins_are_refused():
    with pytest.raises(ValueError, match=r"70,000 bins.*lower max_bin"):
        binned_of(np.arange(70_000.0)[:, None], 100_000)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.int32, np.int64, np.float32, np.float64])
def test_every_type_and_layout_is_sketched_in_place(dtype, order):
    X = np.random.default_rng(0).integers(-100, 100, (33_000, 19)).astype(dtype, order=order)[::-1]
    X[:-1, 3] = X[:-1, 3] * (X[:-1, 3] != 7)
    X[-1, 3] = 7  # its only missing value is in the last block
    cuts = binned_of(X, n_threads=2, missing=7).cuts
    assert cuts.has_missing.all()
    for index, values in enumerate(X.T):
        np.testing.assert_array_equal(cuts.of(index), np.setdiff1d(values, [7])[1:])


@pytest.mark.parametrize("missing", [np.nan, 0, 0.1])
@pytest.mark.parametrize("max_bin", [8, 256])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tallied_and_sorted_sparse_columns_have_the_cuts_of_dense_ones(dtype, max_bin, missing):
    random = np.random.default_rng(0)
    n_values = np.array([1, 2, 3, 30, 47, 48, 49, 50, 300])
    X = ((1 + random.integers(0, n_values, (40_000, len(n_values)))) / 10).astype(dtype)
    X[:, 2:] *= random.random((len(X), len(n_values) - 2)) < 0.02
    X[:5, 3] = np.nan
    weights = random.integers(0, 4, len(X))
    dense, sparse = (binned_of(t, max_bin, 2, missing=missing, weight=weights) for t in (X, scipy.sparse.csr_array(X)))
    for field in "values", "starts", "ceilings", "has_missing":
        np.testing.assert_array_equal(getattr(sparse.cuts, field), getattr(dense.cuts, field))
