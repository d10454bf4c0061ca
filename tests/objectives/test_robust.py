"""Absolute, quantile and pseudo-Huber losses reach their minima, however the trees are grown and constrained."""

import numpy as np
import pytest
from scipy import optimize

import hornbeam as hb
from hornbeam.forest.tree import LEAF
from hornbeam.objectives import line_search

pytestmark = pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")

ABSOLUTE = {"objective": "reg:absoluteerror"}
HUBER = {"objective": "reg:pseudohubererror"}
MEDIAN = {"objective": "reg:quantileerror", "quantile_alpha": 0.5}
QUANTILES = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]}
EACH_LOSS = pytest.mark.parametrize("loss", [ABSOLUTE, HUBER, QUANTILES], ids=["absolute", "huber", "quantiles"])


def fitted(params, X, y, rounds=100, **fields):
    """(rows, outputs) predictions for the training rows."""
    matrix = hb.DMatrix(np.reshape(X, (len(y), -1)).astype(float), y, **fields)
    return hb.train(params, matrix, rounds).predict(matrix, strict_shape=True)


def flagged(share, noise=10.0, n_rows=1000):
    flag = np.arange(n_rows) < share * n_rows
    return flag, 1000 * flag + noise * np.random.default_rng(0).normal(size=n_rows)


def with_noise_columns(flag):
    return np.column_stack([flag, np.random.default_rng(1).normal(size=(len(flag), 2))])


def smooth_table(n_rows=3000):
    random = np.random.default_rng(2)
    X = random.normal(size=(n_rows, 3))
    return X, X[:, 0] + np.sin(3 * X[:, 1]) - X[:, 2] + random.lognormal(0, 1, n_rows)


def quantile(values, level):
    return np.quantile(values, level, method="inverted_cdf")


@pytest.mark.parametrize(("rounds", "tolerance"), [(10, 0), (1000, 1e-3)])
def test_mostly_zero_labels_have_a_median_of_zero(rounds, tolerance):
    y = np.tile([0, 0, 0, 100, 100], 20)
    np.testing.assert_allclose(fitted(ABSOLUTE, np.ones(100), y, rounds), 0, atol=tolerance)


@pytest.mark.parametrize("start", [{}, {"base_score": 1e4}], ids=str)
def test_lognormal_labels_get_their_median(start):
    y = np.random.default_rng(0).lognormal(0, 2, 2001)
    np.testing.assert_allclose(fitted(ABSOLUTE | start, np.ones(2001), y), np.median(y), rtol=1e-4)


@pytest.mark.parametrize(
    ("loss", "share"), [(ABSOLUTE, 0.05), (MEDIAN, 0.05), (HUBER, 0.2), (HUBER, 0.05), (ABSOLUTE, 0.003)], ids=str
)
@pytest.mark.parametrize("unit", [1, 1e-20, 1e20])
def test_a_distant_minority_is_split_off(loss, share, unit):
    flag, y = flagged(share)
    found = fitted(loss, flag, y * unit)[:, 0] / unit
    for rows in (flag, ~flag):
        np.testing.assert_allclose(found[rows], np.median(y[rows]), atol=3)


def test_a_minority_without_noise_gets_every_quantile():
    flag, y = flagged(0.03, noise=0)
    np.testing.assert_allclose(fitted(QUANTILES, flag, y), np.column_stack([y] * 3), atol=0.01)


@pytest.mark.parametrize("noise", [0, 10])
def test_auto_finds_a_distant_minority_under_mae(noise):
    flag, y = flagged(0.03, noise)
    model = hb.AutoRegressor(eval_metric="mae").fit(flag[:, None].astype(float), y)
    np.testing.assert_allclose(model.predict(np.array([[0.0], [1.0]])), [0, 1000], atol=0.1 + noise)


@pytest.mark.parametrize("slope", [1e-3, 1, -5, 1e3, 1e50])
def test_pseudo_huber_is_minimised_at_the_given_slope(slope):
    random = np.random.default_rng(0)
    groups = [random.lognormal(centre, 2, 501) for centre in (0, 4)]
    found = fitted(HUBER | {"huber_slope": slope}, np.arange(2).repeat(501), np.concatenate(groups))[::501, 0]
    wanted = [optimize.brentq(lambda m, y=y: ((m - y) / np.hypot(slope, m - y)).sum(), 0, 1e6) for y in groups]
    np.testing.assert_allclose(found, wanted, rtol=5e-3)


@EACH_LOSS
def test_rarer_groups_beyond_a_distant_one_are_reached(loss):
    group = np.arange(4).repeat([900, 60, 25, 15])
    y = np.array([0, 1e3, 3e3, 1e5])[group]
    np.testing.assert_allclose(fitted(loss, group, y) - y[:, None], 0, atol=1)


@EACH_LOSS
def test_a_distant_minority_is_split_further(loss):
    random = np.random.default_rng(0)
    flag, x = np.arange(3000) < 300, random.integers(5, size=3000)
    truth = flag * (1e6 + 200 * x)
    found = fitted(loss, np.column_stack([flag, x]), truth + random.normal(size=3000))
    np.testing.assert_allclose(found - truth[:, None], 0, atol=2)


def test_groups_of_unlike_scales_each_get_their_quantiles():
    random = np.random.default_rng(0)
    groups = [scale * random.lognormal(0, 2, 101) for scale in (1e-6, 1, 1e6)]
    found = fitted(QUANTILES, np.arange(3).repeat(101), np.concatenate(groups), 200)[::101]
    np.testing.assert_allclose(found, [quantile(y, [0.1, 0.5, 0.9]) for y in groups], rtol=0.01)


def test_groups_that_rest_on_ties_leave_the_splits_to_the_others():
    """A tree of depth 6 can split off only six of these columns, and the last group has the least weight."""
    random = np.random.default_rng(0)
    sizes, shares = [401] * 16 + [41], [*np.linspace(0.02, 0.45, 16), 0.7]
    groups = [random.lognormal(5, 1, n) * (random.random(n) < share) for n, share in zip(sizes, shares, strict=True)]
    found = fitted(ABSOLUTE, np.eye(17).repeat(sizes, axis=0), np.concatenate(groups))[np.cumsum(sizes) - 1, 0]
    np.testing.assert_allclose(found, list(map(np.median, groups)), atol=0.1)


@pytest.mark.parametrize("way", [{}, {"tree_method": "exact"}, {"grow_policy": "lossguide", "max_leaves": 6}], ids=str)
@pytest.mark.parametrize("spread", [0, 0.5])
def test_more_one_hot_groups_than_a_tree_has_splits_each_get_their_quantiles(way, spread):
    random = np.random.default_rng(0)
    groups = random.uniform(0, 900, (20, 1)) * random.lognormal(0, spread, (20, 51))
    found = fitted(QUANTILES | way, np.eye(20).repeat(51, axis=0), groups.ravel(), 1500)[::51]
    np.testing.assert_allclose(found, [quantile(y, [0.1, 0.5, 0.9]) for y in groups], atol=0.05)


def test_neither_threads_nor_a_save_nor_the_seed_change_the_rotation_of_features():
    X, y = smooth_table()
    matrix = hb.DMatrix(np.column_stack([column > cut for column in X.T for cut in (-1, 0, 0.5, 1)]), y)
    resumed = hb.train({"nthread": 2}, matrix, 8, xgb_model=hb.train(QUANTILES | {"nthread": 3}, matrix, 28).save_raw())
    whole = hb.train(QUANTILES | {"nthread": 1, "seed": 5}, matrix, 36)
    np.testing.assert_array_equal(resumed.predict(matrix), whole.predict(matrix))


WAYS_OF_GROWING = [
    {"subsample": 0.5},
    {"subsample": 0.3, "sampling_method": "gradient_based"},
    {"tree_method": "approx"},
    {"tree_method": "exact"},
    {"tree_method": "exact", "gamma": 100},
    {"grow_policy": "lossguide", "max_leaves": 4},
    {"num_parallel_tree": 3, "colsample_bynode": 0.7},
    {"multi_strategy": "multi_output_tree"},
    {"monotone_constraints": (1, 1, -1)},
    {"interaction_constraints": [[0], [1, 2]]},
    {"lambda": 5, "alpha": 10, "min_child_weight": 20},
    {"rate_drop": 0.01},
]


@pytest.mark.parametrize("way", WAYS_OF_GROWING, ids=str)
def test_every_way_of_growing_reaches_a_minority_and_keeps_the_margins(way):
    flag, y = flagged(0.05)
    matrix, log = hb.DMatrix(with_noise_columns(flag), y), {}
    booster = hb.train(QUANTILES | way, matrix, 60, [(matrix, "own")], evals_result=log, verbose_eval=False)
    np.testing.assert_allclose(np.median(booster.predict(matrix)[flag], axis=0), 1000, atol=30)
    afresh = hb.Booster(model_file=booster.save_raw()).scores(matrix)
    assert log["own"]["quantile"][-1] == pytest.approx(afresh["quantile"], rel=1e-5)


@pytest.mark.parametrize("way", WAYS_OF_GROWING, ids=str)
def test_neither_threads_nor_a_save_change_a_refitted_model(way):
    X, y = smooth_table(20_000)
    matrix, params = hb.DMatrix(X, y, weight=np.linspace(0, 2, len(y))), QUANTILES | {"max_depth": 3} | way
    begun = hb.train(params | {"nthread": 3}, matrix, 2).save_raw()
    resumed = hb.train({"nthread": 2}, matrix, 3, xgb_model=begun)
    assert resumed.save_raw() == hb.train(params | {"nthread": 1}, matrix, 5).save_raw()


def test_several_targets_each_get_their_own_scale():
    flag, y = flagged(0.051)
    labels = np.column_stack([y * 1e-6, y * -1e6])
    np.testing.assert_allclose(fitted(ABSOLUTE, flag, labels)[0], np.median(labels[flag], axis=0), rtol=1e-4)


def test_a_base_margin_is_taken_off_the_labels():
    flag, y = flagged(0.051)
    found = fitted(ABSOLUTE, flag, np.zeros(1000), base_margin=y)[0] - y[0]
    np.testing.assert_allclose(found, -np.median(y[flag]), rtol=1e-4)


def test_a_log_target_gets_the_medians():
    flag, y = flagged(0.051)
    labels = np.exp(y / 50)
    found = fitted(ABSOLUTE | {"target_transform": "log"}, flag, labels)[[0, -1], 0]
    np.testing.assert_allclose(found, [np.median(labels[flag]), np.median(labels[~flag])], rtol=1e-3)


@EACH_LOSS
def test_weights_count_as_repeated_rows(loss):
    random = np.random.default_rng(0)
    group, counts = random.integers(3, size=300), random.integers(4, size=300)
    y = np.where(counts, random.lognormal(3 * group, 1), 1e9)
    repeated = fitted(loss, group.repeat(counts), y.repeat(counts), 20)
    np.testing.assert_allclose(fitted(loss, group, y, 20, weight=counts).repeat(counts, axis=0), repeated, rtol=1e-5)


@EACH_LOSS
@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_refitted_leaves_are_monotone_and_never_raise_the_loss(loss, strategy):
    X, y = smooth_table()
    params, matrix, log = loss | {"monotone_constraints": (1, 1, -1), "multi_strategy": strategy}, hb.DMatrix(X, y), {}
    booster = hb.train(params, matrix, 20, [(matrix, "own")], evals_result=log, verbose_eval=False)
    (losses,) = log["own"].values()
    assert (np.diff(losses) < 0).all()
    for feature, direction in enumerate((1, 1, -1)):
        moved = X + 0.3 * direction * (np.arange(3) == feature)
        assert (booster.inplace_predict(moved) >= booster.inplace_predict(X)).all()


@pytest.mark.parametrize(
    ("params", "step"),
    [
        ({}, 300),
        ({"eta": 0.5}, 150),
        ({"lambda": 1}, 300 * 50 / 51),
        ({"max_delta_step": 7}, 7),
        ({"alpha": 2500}, 200),  # the unit is 96, so it outweighs 26 of the 50 rows' pull, and the step passes 12
        ({"alpha": 5000}, 0),
    ],
    ids=str,
)
def test_a_leaf_is_the_median_less_the_penalties(params, step):
    y = np.repeat([100, 200, 300, 400, 500], 10)
    given = ABSOLUTE | {"eta": 1, "lambda": 0, "base_score": 0} | params
    np.testing.assert_allclose(fitted(given, np.ones(50), y, 1), step, rtol=1e-6)


@pytest.mark.parametrize("loss", [ABSOLUTE, HUBER], ids=["absolute", "huber"])
@pytest.mark.parametrize("outlier", [100, 1e9])
def test_scattered_outliers_are_not_chased(loss, outlier):
    random = np.random.default_rng(0)
    X, X_new = random.normal(size=(2, 4000, 4))
    y = np.where(random.random(4000) < 0.03, outlier, 2 * X[:, 0] + X[:, 1] + random.normal(0, 0.3, 4000))
    errors = hb.train(loss, hb.DMatrix(X, y), 100).inplace_predict(X_new) - (2 * X_new[:, 0] + X_new[:, 1])
    assert np.quantile(abs(errors), 0.99) < 2
    assert abs(errors).max() < 1e4


@pytest.mark.parametrize("loss", [ABSOLUTE, HUBER, MEDIAN], ids=["absolute", "huber", "median"])
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("share", "mean_error"), [(0.03, 0.25), (0.1, 0.4), (0.2, 0.9)])
def test_heavy_contamination_moves_no_prediction_far(loss, seed, share, mean_error):
    random = np.random.default_rng(seed)
    X, X_new = random.normal(size=(2, 4000, 4))
    y = np.where(random.random(4000) < share, 1e6, 2 * X[:, 0] + X[:, 1] + random.normal(0, 0.3, 4000))
    errors = abs(hb.train(loss, hb.DMatrix(X, y), 100).inplace_predict(X_new) - (2 * X_new[:, 0] + X_new[:, 1]))
    assert errors.mean() < mean_error
    assert errors.max() < 50


@pytest.mark.parametrize("loss", [ABSOLUTE, HUBER], ids=["absolute", "huber"])
def test_a_distant_group_is_reached_among_scattered_outliers(loss):
    flag, y = flagged(0.03, n_rows=2000)
    y = np.where(flag | (np.random.default_rng(3).random(2000) < 0.15), y + 1e6, y)
    found = fitted(loss, with_noise_columns(flag), y)[:, 0]
    np.testing.assert_allclose([np.median(found[flag]), np.median(found[~flag])], [1e6 + 1000, 0], atol=10)


def test_a_group_of_mostly_distant_labels_gets_its_median():
    group = np.arange(3).repeat(101)
    y = 1e6 * (np.tile(np.arange(101), 3) < np.array([20, 30, 70])[group]) + np.random.default_rng(0).normal(size=303)
    np.testing.assert_allclose(fitted(ABSOLUTE, group, y)[::101, 0], np.median(y.reshape(3, -1), axis=1), atol=0.2)


def test_a_tree_too_large_for_one_pass_gets_the_same_leaves(monkeypatch):
    matrix = hb.DMatrix(*smooth_table())
    whole = hb.train(ABSOLUTE, matrix, 3).save_raw()
    monkeypatch.setattr(line_search, "_BATCH_BYTES", 100_000)
    assert hb.train(ABSOLUTE, matrix, 3).save_raw() == whole


@EACH_LOSS
def test_refreshing_refits_the_leaves_to_new_labels(loss):
    flag, y = flagged(0.05)
    X = flag[:, None].astype(float)
    old, update = hb.train(loss, hb.DMatrix(X, y), 40), {"process_type": "update", "updater": "refresh"}
    moved = hb.DMatrix(X, y + 5000 * flag)
    np.testing.assert_allclose(hb.train(update, moved, xgb_model=old).predict(moved)[0], 6000, atol=30)
    kept = hb.train(update | {"refresh_leaf": 0}, moved, xgb_model=old)
    np.testing.assert_array_equal(kept.predict(moved), old.predict(moved))


def test_a_pruned_split_gets_the_mean_of_its_leaves():
    X, y = smooth_table()
    matrix = hb.DMatrix(X, y)
    deep = hb.train(ABSOLUTE | {"max_depth": 3}, matrix, 1)
    stump = hb.train({"process_type": "update", "updater": "prune", "max_depth": 1}, matrix, xgb_model=deep)
    sides = stump.predict(matrix, pred_leaf=True).ravel()
    assert (stump.model.forest.trees[0].nodes["left"][1:3] == LEAF).all()
    for side in (1, 2):
        np.testing.assert_allclose(
            stump.predict(matrix)[sides == side], deep.predict(matrix)[sides == side].mean(), 1e-5
        )


def test_a_custom_objective_keeps_its_newton_steps():
    X, y = smooth_table()

    def squared_error(margins, matrix):
        return margins - matrix.get_label(), np.ones(len(margins))

    models = [hb.train(loss | {"base_score": 0}, hb.DMatrix(X, y), 3, obj=squared_error) for loss in ({}, ABSOLUTE)]
    np.testing.assert_array_equal(*(model.inplace_predict(X) for model in models))
