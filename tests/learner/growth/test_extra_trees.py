"""``extra_trees``: each node tries one random threshold of each numeric feature."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hornbeam
from hornbeam.learner.growth import fixed_point
from tests.learner.growth.plain import PlainGrower, count_same_trees, plain_boost, saved_trees
from tests.learner.growth.problems import VARIED, make_problem
from tests.learner.growth.watching import force_units

ROUNDS = 3
EXTRA = {"extra_trees": True}
VECTOR = {"multi_strategy": "multi_output_tree"}
CASES = {name: VARIED[name] for name in ("default", "all penalties", "lossguide", "sets", "sparse", "many bins")} | {
    "deep": {"max_depth": 8, "min_child_weight": 1, "n_rows": 1500},
    "mostly missing": {"values": (1, 2, 3, 9), "missing": 0.6},
    "exact": {"tree_method": "exact", "values": (1, 2, 20, 250, 3000)},
    "exact and sparse": {"tree_method": "exact", **VARIED["sparse"]},
}


@pytest.mark.parametrize("case", CASES)
def test_trees_are_the_plain_growers(case):
    same = 0
    for seed in range(12, 16):
        problem = make_problem(seed, **CASES[case], **EXTRA)
        problem.params["seed"] = seed
        trees = saved_trees(problem.train(hornbeam, ROUNDS))
        assert len(trees[0]) > 3
        same += count_same_trees(trees, plain_boost(problem, ROUNDS)[0], problem.X, problem.params.get("gamma", 0))
    assert same >= 0.75 * 4 * ROUNDS


@pytest.mark.parametrize("wrong", [{"seed": 1}, {"extra_trees": False}], ids=str)
def test_the_comparison_notices_other_thresholds(wrong):
    problem = make_problem(0, **EXTRA)
    with pytest.raises(AssertionError):
        count_same_trees(saved_trees(problem.train(hornbeam, **wrong)), plain_boost(problem, ROUNDS)[0], problem.X)


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("hessians", [(0, 0, 0, 1), (-1, 0, 1, 1, 1)], ids=str)
def test_zero_and_negative_hessians(method, hessians):
    """Whole numbers add up exactly, so that many bins have a sum of zero."""
    problem = make_problem(2, values=(20, 90, 250), n_rows=1200, missing=[0, 0.2, 0], tree_method=method, **EXTRA)
    pairs = np.array([problem.y, np.random.default_rng(0).choice(hessians, len(problem.y))], np.float64)
    booster = hornbeam.train(problem.params, problem.matrix(hornbeam), ROUNDS, obj=lambda *_: tuple(pairs))
    expected = [PlainGrower(problem.X, problem.params).grow(pairs, number)[0] for number in range(ROUNDS)]
    assert min(map(len, expected)) > 9
    assert count_same_trees(saved_trees(booster), expected, problem.X) == ROUNDS


@pytest.mark.parametrize("way", [{}, {"tree_method": "approx"}, {"tree_method": "exact"}, VECTOR], ids=str)
def test_each_boundary_within_the_weighted_rows_is_equally_likely(way):
    """The rows of the two lowest and the two highest values are in the bins, but have no hessian."""
    X = np.repeat(np.append(np.arange(8), np.nan), 20)[:, None]
    counts = np.isnan(X) | ((X >= 2) & (X <= 5))
    pair = [np.tile(each * counts, 2 if way is VECTOR else 1) for each in (np.nan_to_num(X, nan=20), 1.0)]
    params = EXTRA | way | {"max_depth": 1, "lambda": 0, "num_parallel_tree": 400}
    booster = hornbeam.train(params, hornbeam.DMatrix(X, pair[0]), 1, obj=lambda *_: pair)
    leaves = booster.predict(hornbeam.DMatrix(np.arange(2.0, 6)[:, None]), pred_leaf=True)
    n_with_lowest = (leaves == leaves[0]).sum(axis=0)
    assert_allclose(np.bincount(n_with_lowest, minlength=5)[1:], 100, atol=30)


@pytest.mark.parametrize("form", [fixed_point.SPILLED, fixed_point.UNPACKED])
@pytest.mark.parametrize("method", ["hist", "exact"])
def test_each_form_of_sums_gives_the_same_trees(monkeypatch, form, method):
    problem = make_problem(2, tree_method=method, max_depth=7, **EXTRA)
    packed = problem.train(hornbeam).save_raw()
    force_units(monkeypatch, form)
    assert problem.train(hornbeam).save_raw() == packed


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_vector_leaves_of_copies_of_one_target_give_its_own_trees(seed):
    problem = make_problem(seed, levels=(3,), **EXTRA)
    copies = replace(problem, y=np.column_stack([problem.y, problem.y])).train(hornbeam, **VECTOR)
    expected = problem.train(hornbeam).inplace_predict(problem.X)
    assert_allclose(copies.inplace_predict(problem.X).T, [expected] * 2, atol=1e-4)


def test_each_round_output_and_parallel_tree_draws_its_own_threshold():
    X = np.arange(5000.0)[:, None]
    params = EXTRA | {"max_depth": 1, "max_bin": 5000, "eta": 0, "num_parallel_tree": 2}
    booster = hornbeam.train(params, hornbeam.DMatrix(X, np.tile(X, 2)), 2)
    assert len({tree[0].threshold for tree in saved_trees(booster)}) == 8


@pytest.mark.parametrize(
    "way", [{}, {"tree_method": "exact"}, VECTOR, {"objective": "reg:absoluteerror"}, {"rate_drop": 0.3}], ids=str
)
def test_monotone_constraints_hold(way):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 3))
    y = np.sin(3 * X[:, :2]) + X[:, :1] - X[:, 1:2] + X[:, 2:]
    X[random.random(X.shape) < 0.1] = np.nan
    booster = hornbeam.train(EXTRA | way | {"monotone_constraints": (1, -1, 0)}, hornbeam.DMatrix(X, y), 20)
    for feature, direction in enumerate((1, -1)):
        rows = np.repeat(X[:30], 50, axis=0)
        rows[:, feature] = np.tile(np.linspace(-3, 3, 50), 30)
        steps = direction * np.diff(booster.inplace_predict(rows).reshape(30, 50, 2), axis=1)
        assert steps.min() >= -1e-6
        assert steps.sum(axis=1).min() > 0.5


@pytest.mark.parametrize("method", ["hist", "exact"])
@pytest.mark.parametrize("direction", [1, -1])
def test_missing_values_are_parted_from_the_others_under_either_constraint(method, direction):
    """Only that split gains all of the sum of squares, which is 25."""
    X = np.tile([1, 2, np.nan, np.nan], 25)[:, None]
    params = EXTRA | {"tree_method": method, "monotone_constraints": (direction,), "eta": 0, "lambda": 0}
    trees = saved_trees(hornbeam.train(params, hornbeam.DMatrix(X, np.isnan(X)), 20))
    assert max(tree[0].gain for tree in trees) == pytest.approx(25)


def test_categorical_features_are_searched_in_full():
    problem = make_problem(0, values=(), levels=(3, 9, 40))
    assert_array_equal(*(problem.train(hornbeam, **way).inplace_predict(problem.X) for way in ({}, EXTRA)))


def test_the_configuration_keeps_it_and_xgboost_takes_that(xgboost):
    booster = make_problem(2, **EXTRA).train(hornbeam)
    restored = hornbeam.Booster()
    restored.load_config(booster.save_config())
    assert json.loads(restored.save_config())["learner"]["gradient_booster"]["tree_train_param"]["extra_trees"] == "1"
    with warnings.catch_warnings(action="error"):
        theirs = booster.to_xgboost()
        theirs.load_config(booster.save_config())
        theirs.update(make_problem(2).matrix(xgboost), ROUNDS)
    assert theirs.num_boosted_rounds() == ROUNDS + 1


def test_an_estimator_takes_it_and_does_not_hand_it_to_xgboosts(xgboost):
    problem = make_problem(2)
    model = hornbeam.XGBRegressor(n_estimators=ROUNDS, **problem.params, **EXTRA).fit(problem.X, problem.y)
    assert_array_equal(model.predict(problem.X), problem.train(hornbeam, **EXTRA).inplace_predict(problem.X))
    theirs = model.to_xgboost()
    assert "extra_trees" not in theirs.get_params()
    assert_allclose(theirs.predict(problem.X), model.predict(problem.X), atol=1e-5)
