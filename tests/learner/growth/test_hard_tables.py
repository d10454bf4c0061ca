"""Tables on which integer sums, float32 or a sketch could lose what float64 would learn."""

import numpy as np
import pytest
import scipy.sparse

import hornbeam
from tests.learner.growth.plain import plain_boost, saved_trees
from tests.learner.growth.problems import Problem, make_problem, mixed_table


def fitted(X, y, rounds=20, weight=None, **params):
    return hornbeam.train(params, hornbeam.DMatrix(X, y, weight=weight), rounds).inplace_predict(X)


def margins_of_both(problem, rounds):
    booster = problem.train(hornbeam, rounds)
    return booster.predict(problem.matrix(hornbeam), output_margin=True), plain_boost(problem, rounds)[1]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors, dtype=np.float64)))


@pytest.mark.parametrize("n_rows", [5000, 300_000])
def test_an_outlier_of_1e9_does_not_blur_the_other_rows(n_rows):
    problem = make_problem(2, values=(2, 7, 20), n_rows=n_rows, missing=0, min_child_weight=1)
    problem.X[0, 1], problem.y[0] = 99, 1e9
    ours, plain = margins_of_both(problem, 4)
    assert rms((plain - problem.y)[1:]) < 0.8 * rms(problem.y[1:] - 0.5)
    np.testing.assert_allclose(ours, plain, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("n_rows", [1500, 5000])
def test_the_other_rows_are_learned_after_a_start_that_an_outlier_dragged_away(n_rows):
    problem = make_problem(2, values=(2, 7, 20), n_rows=n_rows, missing=0, min_child_weight=1, base_score=1e9 / n_rows)
    problem.X[0, 1], problem.y[0] = 99, 1e9
    ours, plain = (rms((margins - problem.y)[1:]) for margins in margins_of_both(problem, 70))
    assert plain < 0.6 * problem.y[1:].std()
    assert ours == pytest.approx(plain, rel=0.01)


@pytest.mark.parametrize("penalty", [0, 1])
@pytest.mark.parametrize("seed", [2, 3], ids=["squared error", "logistic"])
def test_weights_from_a_millionth_to_a_million(seed, penalty):
    """The weight follows a feature, so that some leaves hold only light rows."""
    problem = make_problem(seed, values=(13, 3, 7), n_rows=20_000, missing=0, max_depth=9)
    problem.params |= {"reg_lambda": penalty, "min_child_weight": penalty}
    power = np.unique(problem.X[:, 0], return_inverse=True)[1] - 6
    problem.weights = (10.0**power).astype(np.float32)
    ours, plain = margins_of_both(problem, 2)
    errors = [rms((ours - plain)[power == each]) for each in range(-6, 7)]
    assert max(errors) < 0.01


def test_a_class_of_one_in_a_hundred_thousand():
    random = np.random.default_rng(0)
    X = random.integers(0, 30, (500_000, 3)).astype(np.float32)
    y = np.zeros(len(X), np.float32)
    y[np.flatnonzero((X[:, 0] == 29) & (X[:, 1] < 2))[:5]] = 1
    params = {"objective": "binary:logistic", "base_score": 1e-5, "max_depth": 2, "min_child_weight": 0}
    ours, plain = margins_of_both(Problem(X, y, None, params), 5)
    assert ours[y == 1].min() > np.median(ours) + 3
    np.testing.assert_allclose(ours, plain, atol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_a_flag_set_in_two_rows_of_a_million(container):
    random = np.random.default_rng(0)
    X = np.zeros((1_000_000, 2), np.float32)
    X[:, 0], X[[123_456, 876_543], 1] = random.integers(0, 4, len(X)), 1
    y = (X[:, 0] + 20 * X[:, 1] + random.normal(size=len(X))).astype(np.float32)
    params = {"base_score": 1.5, "max_depth": 3, "learning_rate": 0.7}
    ours = fitted(container(X), y, 4, **params)
    assert ours[X[:, 1] == 1].min() > 12
    np.testing.assert_allclose(ours, plain_boost(Problem(X, y, None, params | {"objective": ""}), 4)[1], atol=2e-3)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: x + 10**12,
        lambda x: x + 1.7e9,
        lambda x: x * 1e-50,
        lambda x: (x + 1) * 1e300,
        lambda x: 1 + x * 1e-11,
        lambda x: np.select([x == 0, x == 99], [-np.inf, np.inf], x),
        lambda x: np.select([x == 0, x == 99], [-np.inf, np.inf], x + 1e12),
        lambda x: scipy.sparse.csr_array(x * 1e-50),
    ],
    ids=["ids", "timestamps", "tiny", "huge", "close", "infinities", "ids and infinities", "tiny and sparse"],
)
@pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")
def test_only_the_order_of_values_matters(disguise):
    random = np.random.default_rng(0)
    X = random.integers(0, 100, (3000, 2))
    y = np.sin(X[:, 0]) + 3 * (X[:, 1] == 99) - 3 * (X[:, 1] == 0)
    booster = hornbeam.train({}, hornbeam.DMatrix(disguise(X), y), 10)
    for each in booster, hornbeam.Booster(model_file=booster.save_raw("json")):
        np.testing.assert_array_equal(each.inplace_predict(disguise(X)), fitted(X, y, 10))


@pytest.mark.parametrize("value", [np.inf, -np.inf, 3.4e38, 1e300, 0.0, -5.0])
def test_one_value_is_told_from_missing(value):
    X = np.tile([value, np.nan], 50)[:, None]
    np.testing.assert_allclose(fitted(X, np.arange(100) % 2, 40), np.arange(100) % 2, atol=1e-3)


@pytest.mark.parametrize("missing", [np.nan, 0.0])
@pytest.mark.parametrize("n_rows", [3000, 40_000])
def test_dense_and_sparse_give_the_same_predictions(n_rows, missing):
    X, types, y = mixed_table(n_rows)
    matrices = [hornbeam.DMatrix(data, y, feature_types=types, missing=missing) for data in (X, X.toarray())]
    boosters = [hornbeam.train({"max_bin": 600}, matrix, 4) for matrix in matrices]
    first, *others = [booster.predict(matrix) for booster in boosters for matrix in matrices]
    assert rms(first - y) < 0.7 * y.std()
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("X", [np.ones((1, 3)), np.ones((50, 2)), np.zeros((50, 2)), np.full((5000, 2), np.nan)])
def test_features_that_cannot_split_give_the_mean(X, container):
    y = np.arange(len(X)) % 2 + 3.0
    predictions = fitted(container(X), y, 3, colsample_bynode=0.5)
    np.testing.assert_allclose(predictions, y.mean(), rtol=1e-6)


def test_constant_and_missing_columns_change_nothing():
    problem = make_problem(2)
    padded = np.insert(problem.X, [0, 2, 6], [7, np.nan, 0], axis=1)
    np.testing.assert_array_equal(fitted(padded, problem.y), fitted(problem.X, problem.y))


@pytest.mark.parametrize("n_rows", [2, 3000])
def test_a_constant_target_is_never_split(n_rows):
    matrix = hornbeam.DMatrix(np.random.default_rng(0).random((n_rows, 3)), np.full(n_rows, 0.7))
    booster = hornbeam.train({"base_score": 0.1, "reg_lambda": 0, "min_child_weight": 0}, matrix, 3)
    assert [len(tree) for tree in saved_trees(booster)] == [1, 1, 1]


def test_rows_without_weight_change_nothing():
    problem = make_problem(2, n_rows=1000)
    X, y = np.vstack([problem.X, problem.X[:20] * 1.01]), np.append(problem.y, np.full(20, 1e6))
    np.testing.assert_allclose(
        fitted(X, y, weight=np.arange(1020) < 1000)[:1000], fitted(X[:1000], y[:1000]), atol=1e-5
    )


@pytest.mark.parametrize("grow_policy", ["depthwise", "lossguide"])
def test_without_limits_every_row_gets_a_leaf(grow_policy):
    y = np.random.default_rng(0).permutation(2000).astype(np.float32)
    params = {"max_depth": 0, "max_bin": 2000, "reg_lambda": 0, "learning_rate": 1, "grow_policy": grow_policy}
    np.testing.assert_allclose(fitted(np.arange(2000.0)[:, None], y, 1, **params), y, atol=0.02)
