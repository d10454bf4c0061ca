"""Unless max_cat_to_onehot is given, levels are split into sets only where they stand out from the noise."""

import numpy as np
import pytest

import hornbeam
from tests.learner.growth.plain import saved_trees


def matrix_of(n_levels, effect, n_rows=20_000, seed=0):
    """The levels' effects are the same for every seed."""
    random = np.random.default_rng(seed)
    levels = random.permutation(n_rows) % n_levels
    y = effect * np.random.default_rng(99).normal(size=n_levels)[levels] + random.normal(size=n_rows)
    return hornbeam.DMatrix(levels[:, None], y, feature_types=["c"])


def splits_into_sets(booster):
    """Whether the last tree's root has more than one level on each side."""
    return len(saved_trees(booster)[-1][0].levels) > 1


@pytest.mark.parametrize(
    ("n_levels", "effect", "params", "expected"),
    [
        (65, 0, {}, False),
        (300, 0, {}, False),
        (300, 0.5, {}, True),
        (3000, 1, {}, True),
        (20, 0, {}, False),
        (20, 0.5, {}, True),
        (300, 0, {"max_cat_threshold": 300}, False),
        (300, 0, {"max_cat_to_onehot": 4}, True),
        (300, 0.5, {"max_cat_to_onehot": 301}, False),
    ],
)
def test_when_levels_are_split_into_sets(n_levels, effect, params, expected):
    matrix = matrix_of(n_levels, effect)
    booster = hornbeam.train(params, matrix, 1)
    assert splits_into_sets(booster) == expected
    reloaded = hornbeam.Booster(model_file=booster.save_raw())
    assert splits_into_sets(hornbeam.train({}, matrix, 1, xgb_model=reloaded)) == expected


@pytest.mark.parametrize(("effect", "rival"), [(0, 4), (1, 10_000)], ids=["noise", "signal"])
def test_the_default_beats_the_wrong_fixed_choice(effect, rival):
    train, test = matrix_of(1000, effect), matrix_of(1000, effect, seed=1)
    ours, fixed = (
        hornbeam.train(params, train, 10)._scores(test)["rmse"] for params in ({}, {"max_cat_to_onehot": rival})
    )
    assert ours < 0.99 * fixed
