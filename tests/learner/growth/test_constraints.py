"""Monotone and interaction constraints, and the weights of features."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.model.tree import LEAF


def wavy(n_rows=4000, missing=0.0):
    """A target that rises and falls in every column, on few enough values that bins coincide with XGBoost's."""
    random = np.random.default_rng(0)
    X = random.integers(0, 60, (n_rows, 5)).astype(np.float32) / 10
    y = (
        X[:, 0]
        - X[:, 1]
        + 2 * np.sin(2 * X).sum(axis=1)
        + X[:, 2] * np.cos(X[:, 0] + X[:, 3])
        + random.normal(size=n_rows)
    )
    X[random.random(X.shape) < missing] = np.nan
    return X, y - 6 * np.isnan(X[:, 0])


def paths(booster):
    """The set of features on the way to each leaf."""
    for tree in booster._model.forest.trees:
        waiting = [(0, frozenset())]
        while waiting:
            number, features = waiting.pop()
            node = tree.nodes[number]
            if node["left"] == LEAF:
                yield features
            else:
                waiting += [(node[side], features | {int(node["feature"])}) for side in ("left", "right")]


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"grow_policy": "lossguide", "max_leaves": 40, "alpha": 1, "max_delta_step": 2},
        {"multi_strategy": "multi_output_tree"},
    ],
    ids=str,
)
def test_monotone_on_dense_sweeps(params, missing):
    X, y = wavy(missing=missing)
    labels = np.column_stack([y, -y]) if "multi_strategy" in params else y
    booster = hb.train(params | {"monotone_constraints": (1, -1)}, hb.DMatrix(X, labels), 30)
    for feature, direction in ((0, 1), (1, -1), (2, 0)):
        sweep = np.repeat(X[:200], 140, axis=0)
        sweep[:, feature] = np.tile(np.linspace(-0.5, 6.5, 140), 200)
        steps = np.diff(booster.inplace_predict(sweep).reshape(200, 140, -1), axis=1)
        assert (steps.min() < 0, steps.max() > 0) == (direction <= 0, direction >= 0)


@pytest.mark.parametrize(
    "params", [{"monotone_constraints": "(1,-1,0,1,0)"}, {"interaction_constraints": "[[0, 1], [0, 2, 3]]"}], ids=str
)
def test_the_same_predictions_as_xgboost(xgboost, params):
    X, y = wavy(missing=0.1)
    ours, theirs = (m.train(params | {"max_depth": 4}, m.DMatrix(X, y), 5).inplace_predict(X) for m in (hb, xgboost))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_interactions_stay_within_groups():
    X, y = wavy()
    params = {"interaction_constraints": [["a", "b"], ["a", "c", "d"]], "colsample_bynode": 0.8}
    found = set(paths(hb.train(params, hb.DMatrix(pd.DataFrame(X, columns=list("abcde")), y), 40)))
    assert all(path <= {0, 1} or path <= {0, 2, 3} or path == {4} for path in found)
    assert {frozenset({0, 1}), frozenset({0, 2, 3}), frozenset({4})} <= found


def test_every_spelling_of_a_constraint_gives_one_model():
    X, y = wavy(500)
    matrix = hb.DMatrix(pd.DataFrame(X, columns=list("abcde")), y)
    spellings = [
        (0, 1, 0, -1, 0),
        [0, 1, 0, -1],
        "(0,1,0,-1,0)",
        {"b": 1, "d": -1},
        {1: 1, 3: -1},
        np.array([0, 1, 0, -1, 0]),
    ]
    assert (
        len({hb.train({"monotone_constraints": given}, matrix, 3).predict(matrix).tobytes() for given in spellings})
        == 1
    )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"monotone_constraints": (2,)}, "only 1"),
        ({"monotone_constraints": (1, 0, 0)}, "3 entries for 2 columns"),
        ({"monotone_constraints": {"agee": 1}}, "age"),
        ({"monotone_constraints": {"town": 1}}, "'town', which is categorical"),
        ({"interaction_constraints": [[0, 2]]}, "column 2, but the data has 2"),
        ({"interaction_constraints": ["age", "town"]}, "list of groups"),
        ({"interaction_constraints": "[[0, 1"}, "list of groups"),
    ],
    ids=str,
)
def test_bad_constraints_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        hb.train(params, hb.DMatrix(pd.DataFrame({"age": [1, 2, 3], "town": list("xyx")}), [1, 2, 3]), 1)


def test_features_are_drawn_in_proportion_to_their_weights():
    X, y = wavy(300)
    matrix = hb.DMatrix(X, y, feature_weights=[0, 1, 1, 2, 4])
    booster = hb.train({"colsample_bytree": 0.2, "max_depth": 1, "eta": 0.001}, matrix, 1600)
    roots = np.bincount([tree.nodes["feature"][0] for tree in booster._model.forest.trees])
    assert roots[0] == 0
    np.testing.assert_allclose(roots[1:], [200, 200, 400, 800], rtol=0.2)


@pytest.mark.parametrize(
    ("name", "strict", "free"),
    [("monotone_constraints", "(-1,1)", "(0,0)"), ("interaction_constraints", "[[0],[1]]", "")],
)
def test_a_constraint_can_be_lifted_for_training_on(xgboost, name, strict, free):
    def train(lib):
        matrix = lib.DMatrix(X, y)
        first = lib.train({name: strict, "max_depth": 3}, matrix, 2)
        return lib.train({name: free, "max_depth": 3}, matrix, 3, xgb_model=first)

    X, y = wavy()
    ours = train(hb)
    np.testing.assert_allclose(ours.inplace_predict(X), train(xgboost).inplace_predict(X), atol=1e-4)
    assert name.encode() not in ours.save_raw()
