"""Weights by group may be given before the groups."""

import pickle

import numpy as np
import pytest

import hornbeam as hb

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(600, 3))
Y = RANDOM.integers(4, size=600)
WEIGHTS = RANDOM.lognormal(size=30)
SIZES = [20] * 30


def model(matrix):
    return hb.train({"objective": "rank:ndcg"}, matrix, 3).save_raw()


@pytest.mark.parametrize("kind", [hb.DMatrix, hb.QuantileDMatrix])
@pytest.mark.parametrize("groups", [{"group": SIZES}, {"qid": np.arange(600) // 20}], ids=["group", "qid"])
def test_the_order_does_not_change_the_model(kind, groups):
    in_constructor = kind(X, Y, weight=WEIGHTS)
    by_setter = kind(X, Y)
    by_setter.set_weight(WEIGHTS)
    for matrix in (in_constructor, by_setter, pickle.loads(pickle.dumps(by_setter))):
        matrix.set_info(**groups)
        assert model(matrix) == model(kind(X, Y, weight=WEIGHTS, **groups)) != model(kind(X, Y, **groups))


def test_weights_that_fit_nothing_are_refused():
    matrix = hb.DMatrix(X, Y, weight=WEIGHTS)
    for use in (model, lambda each: hb.train({}, each, 1), lambda each: each.slice([0, 1])):
        with pytest.raises(ValueError, match="weight has 30 entries, but the data has 600 rows and no groups"):
            use(matrix)
    with pytest.raises(ValueError, match="600 rows in 2 groups"):
        matrix.set_group([300, 300])
    with pytest.raises(ValueError, match="weight has 601 entries"):
        matrix.set_weight(np.ones(601))
