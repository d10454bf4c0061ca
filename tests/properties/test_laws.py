"""Laws that hold for any data and any parameters."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam
from hornbeam.runtime.parallel import cpus
from tests.learner.growth.plain import count_same_trees, saved_trees
from tests.properties.random_cases import WITH_CHANCE, random_case, sampled_case

SEEDS = range(24)
ROUNDS = 4


def margins(problem, **params):
    return problem.train(hornbeam, ROUNDS, **params).inplace_predict(problem.X, predict_type="margin")


@pytest.mark.parametrize("seed", SEEDS)
def test_threads_change_no_bit(seed, monkeypatch):
    monkeypatch.setattr(cpus, "usable_cpus", lambda: 8)
    problem = sampled_case(seed, n_rows=40_000 if seed % 4 == 0 else None)
    assert problem.train(hornbeam, nthread=1).save_raw() == problem.train(hornbeam, nthread=3).save_raw()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_container_changes_no_prediction(seed):
    problem = sampled_case(seed)
    X = np.where(np.random.default_rng(seed).random(problem.X.shape) < (0.3, 0.93)[seed % 3 == 0], 0, problem.X)
    expected, types = margins(replace(problem, X=X)), problem.matrix(hornbeam).feature_types
    forms = np.asfortranarray(X, np.float64), pd.DataFrame(X), pl.DataFrame(X, orient="row"), scipy.sparse.csc_array(X)
    for form, kind in zip(forms, [hornbeam.QuantileDMatrix, hornbeam.DMatrix] * 2, strict=True):
        matrix = kind(form, problem.y, weight=problem.weights, feature_types=types)
        booster = hornbeam.train(problem.params, matrix, ROUNDS)
        assert_array_equal(booster.predict(matrix, output_margin=True), expected)
        assert_array_equal(booster.inplace_predict(scipy.sparse.csr_array(X), predict_type="margin"), expected)
        assert_array_equal(booster.inplace_predict(X[:1], predict_type="margin"), expected[:1])


@pytest.mark.parametrize("seed", [seed for seed in range(48) if random_case(seed, n_rows=100).levels])
def test_the_container_changes_no_prediction_for_a_level_without_weight(seed):
    problem, random = sampled_case(seed), np.random.default_rng(seed)
    X = np.nan_to_num(problem.X)
    column = X[:, max(problem.levels)]
    weights = np.where(column == random.choice(column), 0, random.integers(1, 4, len(X)))
    types, found = problem.matrix(hornbeam).feature_types, []
    for form in (X, scipy.sparse.csr_array(X)):
        matrix = hornbeam.DMatrix(form, problem.y, weight=weights, feature_types=types)
        found.append(hornbeam.train(problem.params, matrix, ROUNDS).predict(matrix, output_margin=True))
    assert_array_equal(*found)


def test_a_sparse_model_with_a_level_without_weight_is_not_passed_off_as_one_of_xgboost():
    X = np.arange(400)[:, None] % 4
    matrix = hornbeam.DMatrix(scipy.sparse.csr_array(X), X == 0, weight=X != 3, feature_types=["c"])
    with pytest.warns(UserWarning, match="sparse matrix's zeros"):
        hornbeam.train({}, matrix, 1).save_raw()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_units_of_features_change_no_prediction(seed):
    problem = sampled_case(seed)
    powers = np.random.default_rng(seed).choice([-300, -60, -1, 9, 100, 300], problem.X.shape[1])
    powers[list(problem.levels)] = 0
    assert_array_equal(margins(replace(problem, X=problem.X * 2.0**powers)), margins(problem))


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_predictions_follow_the_units_of_the_target(seed):
    problem, scale = sampled_case(seed), 2.0 ** (-70, -17, 3, 40, 80)[seed % 5]
    free = {"gamma": 0, "reg_alpha": 0, "max_delta_step": 0}
    assert_array_equal(margins(replace(problem, y=problem.y * scale), **free), margins(problem, **free) * scale)


@pytest.mark.parametrize("seed", SEEDS)
def test_whole_weights_are_repeated_rows(seed):
    problem = sampled_case(seed, n_rows=200)
    params = {name: value for name, value in problem.params.items() if name not in WITH_CHANCE}
    params["extra_trees"] = seed % 2 == 0  # with a classifier's hessians, approx merges bins, which moves the draws
    params["min_child_weight"] = 2.345  # a sum that lands on the limit would be decided by rounding
    counts = np.random.default_rng(seed).integers(0, 4, 200)
    rows = np.repeat(np.arange(200), counts)
    weighted = replace(problem, params=params, weights=counts)
    repeated = replace(weighted, X=problem.X[rows], y=problem.y[rows], weights=None)
    assert_allclose(*(each.train(hornbeam).inplace_predict(repeated.X) for each in (weighted, repeated)), atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_save_changes_nothing(seed):
    problem = sampled_case(seed)
    matrix, booster = problem.matrix(hornbeam), problem.train(hornbeam, 2)
    loaded = [hornbeam.Booster(model_file=booster.save_raw(encoding)) for encoding in ("json", "ubj")]
    for copy in *loaded, pickle.loads(pickle.dumps(booster)):
        assert_array_equal(copy.predict(matrix), booster.predict(matrix))
        assert hornbeam.train({}, matrix, 2, xgb_model=copy).save_raw() == problem.train(hornbeam, 4).save_raw()


@pytest.mark.parametrize("seed", SEEDS)
def test_shap_values_add_up_to_the_margin(seed):
    problem = sampled_case(seed)
    booster, X = problem.train(hornbeam, ROUNDS), problem.X[:70].copy()
    X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
    matrix = hornbeam.DMatrix(X)
    values = booster.predict(matrix, pred_contribs=True)
    assert_allclose(values.sum(axis=-1), booster.predict(matrix, output_margin=True), atol=2e-5)
    assert_allclose(booster.predict(matrix, pred_interactions=True).sum(axis=-1), values, atol=2e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_xgboost_scores_the_file_equally(xgboost, seed):
    problem = sampled_case(seed)
    booster = problem.train(hornbeam, ROUNDS)
    assert_allclose(
        booster.to_xgboost().predict(problem.matrix(xgboost)), booster.inplace_predict(problem.X), atol=1e-5
    )


def share_of_xgboosts_trees(xgboost, seed):
    """Trees may part only at a near-tie: anything else fails."""
    problem = random_case(seed).comparable_with(xgboost)
    ours, theirs = (saved_trees(problem.train(library, nthread=1)) for library in (hornbeam, xgboost))
    return count_same_trees(ours, theirs, problem.X, problem.params.get("gamma", 0)) / len(ours)


def test_random_problems_give_xgboosts_trees(xgboost):
    assert np.mean([share_of_xgboosts_trees(xgboost, seed) for seed in range(100)]) > 0.85


@pytest.mark.parametrize("seed", [345, 768, 886, 999])
def test_monotone_bounds_do_not_disorder_levels(xgboost, seed):
    """In these problems several levels' weights lie beyond a node's bound."""
    assert share_of_xgboosts_trees(xgboost, seed) == 1
