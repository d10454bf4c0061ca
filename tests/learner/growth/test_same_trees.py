"""Where bins coincide, the trees are XGBoost's and the plain grower's, near-ties aside."""

import numpy as np
import pytest

import hornbeam
from tests.learner.growth.plain import count_same_trees, plain_boost, saved_trees
from tests.learner.growth.problems import VARIED, make_problem

ROUNDS = 3


def share_of_same_trees(options, seeds, expected_trees, xgboost=None):
    same = 0
    for seed in seeds:
        problem = make_problem(seed, **options)
        problem = problem.comparable_with(xgboost) if xgboost else problem
        trees = saved_trees(problem.train(hornbeam, ROUNDS))
        assert len(trees[0]) > 3
        same += count_same_trees(trees, expected_trees(problem), problem.X, options.get("gamma", 0))
    return same / (ROUNDS * len(seeds))


@pytest.mark.parametrize("case", VARIED)
def test_trees_are_xgboosts(xgboost, case):
    def expected(problem):
        return saved_trees(problem.train(xgboost, ROUNDS, nthread=1))

    assert share_of_same_trees(VARIED[case], range(12), expected, xgboost) >= 0.9


@pytest.mark.parametrize("case", VARIED)
def test_trees_are_the_plain_growers(case):
    assert share_of_same_trees(VARIED[case], range(12, 16), lambda problem: plain_boost(problem, ROUNDS)[0]) >= 0.75


@pytest.mark.parametrize("wrong", [{"reg_lambda": 2}, {"gamma": 8}, {"learning_rate": 0.31}, {"max_depth": 3}])
def test_the_comparison_notices_other_settings(wrong):
    problem = make_problem(0)
    with pytest.raises(AssertionError):
        count_same_trees(saved_trees(problem.train(hornbeam, **wrong)), plain_boost(problem, ROUNDS)[0], problem.X)


@pytest.mark.parametrize(("gamma", "n_nodes"), [(5.33, 3), (5.34, 1)])
def test_gamma_is_twice_the_papers(gamma, n_nodes):
    """Each side has G = 4 or -4 and H = 5, so the paper's gain is (16/6 + 16/6) / 2."""
    matrix = hornbeam.DMatrix(np.repeat([[0.0], [1.0]], 5, axis=0), np.repeat([-0.8, 0.8], 5))
    assert len(saved_trees(hornbeam.train({"gamma": gamma, "base_score": 0}, matrix, 1))[0]) == n_nodes


def test_levels_wider_than_a_batch_keep_their_numbers(xgboost):
    problem = make_problem(2, n_rows=40_000, max_depth=12, min_child_weight=12)
    ours, theirs = (saved_trees(problem.train(library, 1))[0] for library in (hornbeam, xgboost))
    children = [node.left for node in ours if node.left != -1]
    assert len(children) > 1000
    assert children == list(range(1, len(ours), 2))
    assert len(ours) == pytest.approx(len(theirs), rel=0.01)
    count_same_trees([ours], [theirs], problem.X)
