"""The approximate method cuts at the quantiles of each tree's hessians."""

import numpy as np
import pytest

import hornbeam
from hornbeam.data.binning.binned import cell_thresholds
from hornbeam.data.binning.encode import encode_table
from hornbeam.data.binning.layout import NARROW, SPARSE, WIDE
from hornbeam.data.binning.recut import Recutter
from hornbeam.data.binning.transpose import to_columns
from hornbeam.runtime.parallel.team import Team
from tests.learner.cpu.test_exact import training_margins
from tests.learner.growth.plain import count_same_trees, saved_trees
from tests.learner.growth.problems import make_problem, mixed_table

N_ROWS = 20_000
WEIGHTS = {
    "even": lambda X, random: np.ones(len(X)),
    "spread": lambda X, random: random.lognormal(0, 3, len(X)),
    "in a narrow band": lambda X, random: np.where(np.abs(X[:, 0] - 1) < 0.05, 1, 1e-9),
    "on the last rows": lambda X, random: X[:, 0] > 3,
}


def recut(matrix, weights, max_bin):
    recutter = Recutter(matrix._data.table(), matrix._data.binned(max_bin, Team(1)), max_bin, Team(2))
    recutter.recut(weights.astype(np.float32))
    return recutter.binned


def cuts_of(binned, feature):
    return binned.thresholds[feature["cell"] :][: feature["n_bins"] - 1]


@pytest.mark.parametrize("max_bin", [8, 256])
@pytest.mark.parametrize("kind", WEIGHTS)
def test_rank_error_is_within_a_bin(kind, max_bin):
    random = np.random.default_rng(0)
    X = random.normal(size=(N_ROWS, 5)).astype(np.float32)
    X[:, 1] = np.round(200 * X[:, 1])
    X[::2, 2], X[::3, 3], X[100:, 4] = 0, np.nan, np.maximum(X[100:, 4], 1)
    weights = WEIGHTS[kind](X, random).astype(np.float32).astype(float)
    binned = recut(hornbeam.DMatrix(X), weights, max_bin)
    for feature in binned.layout.features:
        present = ~np.isnan(X[:, feature["index"]])
        values, cuts = X[present, feature["index"]], cuts_of(binned, feature)
        assert (np.diff(cuts) > 0).all()
        assert np.isin(cuts, values[values > values.min()]).all()
        assert 0.7 * max_bin <= len(cuts) + 1 <= max_bin
        shares = weights[present] * ~np.isin(values, [values.min(), *cuts]) / weights[present].sum()
        assert np.bincount(np.searchsorted(cuts, values, "right"), shares).max() <= (1 + 1e-9) / (len(cuts) + 1)


@pytest.mark.parametrize("max_bin", [9, 300])
def test_new_codes_are_those_of_a_fresh_encoding(max_bin):
    X, types, _ = mixed_table(12_000)
    matrix = hornbeam.DMatrix(X, feature_types=types)
    first = matrix._data.binned(max_bin, Team(1))
    binned = recut(matrix, np.random.default_rng(0).lognormal(0, 2, 12_000), max_bin)
    assert set(binned.layout.features["storage"]) == {NARROW, WIDE, SPARSE}
    assert not np.array_equal(binned.thresholds, first.thresholds)
    np.testing.assert_array_equal(first.thresholds, cell_thresholds(first.layout, first.cuts))
    table = matrix._data.table()
    by_column = to_columns(table.sparse, Team(1))
    codes, _ = encode_table(table, by_column, None, first.cuts, binned.layout, binned.thresholds, Team(1))
    for ours, fresh in zip(binned.codes, codes, strict=True):
        np.testing.assert_array_equal(ours, fresh)
    for feature in binned.layout.features[~binned.layout.features["categorical"]]:
        assert feature["absent_code"] == np.count_nonzero(cuts_of(binned, feature) <= 0)


def test_each_tree_is_cut_by_its_own_hessians():
    X = np.arange(1000.0)[:, None]
    bands = iter([100, 800])

    def objective(margins, _):
        start = next(bands)
        hessians = (X[:, 0] >= start) & (X[:, 0] < start + 100)
        return np.where(X[:, 0] < start + 50, 1.0, -1.0) * hessians, hessians * 1.0

    params = {"tree_method": "approx", "max_bin": 4, "max_depth": 1, "base_score": 0}
    booster = hornbeam.train(params, hornbeam.DMatrix(X, X), 2, obj=objective)
    assert [tree[0].threshold for tree in saved_trees(booster)] == [150, 850]


@pytest.mark.parametrize("seed", [0, 2])
def test_constant_hessians_keep_the_first_cuts(seed):
    problem = make_problem(seed, values=(5, 700, 3000), max_bin=16)
    assert problem.train(hornbeam, tree_method="approx").get_dump() == problem.train(hornbeam).get_dump()


def test_trees_are_xgboosts_where_bins_coincide(xgboost):
    same = 0
    for seed in range(8):
        problem = make_problem(seed, levels=(3, 9), tree_method="approx").comparable_with(xgboost)
        same += count_same_trees(*(saved_trees(problem.train(library)) for library in (hornbeam, xgboost)), problem.X)
    assert same >= 22


@pytest.mark.parametrize("missing", [np.nan, 0.0])
def test_margins_are_predictions_on_any_number_of_threads(many_cpus, missing):
    X, types, y = mixed_table(9000)
    params = {"tree_method": "approx", "objective": "binary:logistic", "max_bin": 40, "subsample": 0.8}
    matrix = hornbeam.DMatrix(X, y > 1, feature_types=types, missing=missing)
    (predictions, booster), (_, other) = (training_margins(params | {"nthread": n}, matrix, 4) for n in (1, 4))
    np.testing.assert_allclose(predictions, booster.predict(matrix.slice(np.arange(9000))), rtol=1e-6)
    assert booster.save_raw() == other.save_raw()


def test_a_float64_column_keeps_its_precision():
    seconds = 1.7e9 + np.arange(2000.0)[:, None] / 20
    y = seconds[:, 0] % 50 < 25
    booster = hornbeam.train(
        {"tree_method": "approx", "objective": "binary:logistic"}, hornbeam.DMatrix(seconds, y), 20
    )
    assert np.mean((booster.inplace_predict(seconds) > 0.5) == y) > 0.995


def test_held_out_loss_is_as_good_as_xgboosts(xgboost):
    problem = make_problem(3, values=(2, 3000, 9000, 20_000), n_rows=30_000, tree_method="approx", max_bin=32)
    X, y, losses = problem.X, problem.y, []
    for library in (hornbeam, xgboost):
        booster = library.train(problem.params, library.DMatrix(X[:15_000], y[:15_000]), 40)
        losses.append(-np.log(np.abs(1 - y[15_000:] - booster.inplace_predict(X[15_000:]))).mean())
    assert losses[0] <= 1.01 * losses[1]
