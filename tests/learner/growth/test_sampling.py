"""Samples of rows and of features have the size asked for, nest, and differ from tree to tree."""

import numpy as np
import pytest

import hornbeam
from hornbeam.learner.growth import steps
from tests.learner.growth.plain import saved_trees
from tests.learner.growth.watching import watch_steps

N_FEATURES = 100


def masks_by_tree(monkeypatch, rounds, **params):
    """For each tree, the depth of every node that was searched and the features that it was offered."""
    trees = []

    def spy(progress):
        if progress.step == steps.FIND_SPLITS and progress.growth.n_nodes == 1:
            trees.append({})
        if progress.step == steps.FIND_SPLITS:
            growth = progress.growth
            for node in growth.searches[: growth.n_searches].tolist():
                offered = np.flatnonzero(growth.masks[growth.stats["mask"][node]])
                trees[-1][node] = growth.stats["depth"][node], frozenset(offered.tolist())

    watch_steps(monkeypatch, spy)
    X = np.random.default_rng(0).integers(0, 4, (1500, N_FEATURES))
    return trees, saved_trees(hornbeam.train(params, hornbeam.DMatrix(X, X.sum(axis=1)), rounds))


@pytest.mark.parametrize("policy", [{}, {"grow_policy": "lossguide"}])
def test_feature_samples_nest(monkeypatch, policy):
    rates = {"colsample_bytree": 0.4, "colsample_bylevel": 0.5, "colsample_bynode": 0.5}
    offers, trees = masks_by_tree(monkeypatch, 5, max_depth=7, **rates, **policy)
    for offered, tree in zip(offers, trees, strict=True):
        assert {len(features) for _, features in offered.values()} == {10}
        assert all(node.feature in offered[number][1] for number, node in enumerate(tree) if node.left != -1)
        levels = [set().union(*(features for depth, features in offered.values() if depth == d)) for d in range(7)]
        assert max(map(len, levels)) == 20
        assert 35 <= len(set().union(*levels)) <= 40


def test_every_feature_has_the_same_chance(monkeypatch):
    offers, trees = masks_by_tree(monkeypatch, 400, max_depth=2, colsample_bytree=0.25, learning_rate=0.01)
    samples = [offered[0][1] for offered in offers]
    assert len(set(samples)) == 400
    assert {len(sample) for sample in samples} == {25}
    assert all(
        node.feature in sample for tree, sample in zip(trees, samples, strict=True) for node in tree if node.left > 0
    )
    counts = np.bincount([feature for sample in samples for feature in sample], minlength=N_FEATURES)
    assert np.abs(counts - 100).max() < 4 * np.sqrt(400 * 0.25 * 0.75)


def test_a_tiny_rate_leaves_one_feature(monkeypatch):
    offers, _ = masks_by_tree(monkeypatch, 2, colsample_bynode=1e-6)
    assert {len(features) for offered in offers for _, features in offered.values()} == {1}


@pytest.mark.parametrize("rate", [0.01, 0.3, 0.9])
def test_row_samples_are_binomial(rate):
    n_rows = 20_000
    matrix = hornbeam.DMatrix(np.arange(n_rows)[:, None] % 2, np.arange(n_rows) % 2)
    trees = saved_trees(hornbeam.train({"subsample": rate, "learning_rate": 0.001}, matrix, 200))
    halves = np.array([[tree[1].cover, tree[2].cover] for tree in trees])
    deviations = (halves - rate * n_rows / 2) / np.sqrt(rate * (1 - rate) * n_rows / 2)
    assert abs(deviations.mean()) < 0.2
    assert deviations.std() == pytest.approx(1, abs=0.15)


def test_an_empty_sample_adds_nothing():
    X = np.arange(20.0)[:, None]
    booster = hornbeam.train({"subsample": 1e-9, "reg_lambda": 0, "base_score": 2}, hornbeam.DMatrix(X, X[:, 0]), 3)
    assert (booster.inplace_predict(X) == 2).all()
