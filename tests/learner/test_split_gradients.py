"""Vector leaves whose splits are chosen by ``split_grad`` or ``multi_projection_ratio``."""

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.objective import TreeObjective

VECTORS = {"multi_strategy": "multi_output_tree", "max_depth": 3}
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(20, size=(2000, 4)).astype("f4")
Y = np.sin(X / 4) @ RANDOM.normal(size=(4, 8)) + RANDOM.normal(0, 0.1, (2000, 8))


class Squared(TreeObjective):
    def __init__(self, reduce):
        self.reduce = reduce

    def __call__(self, iteration, y_pred, dtrain):
        return y_pred - dtrain.get_label().reshape(y_pred.shape), np.ones_like(y_pred)

    def split_grad(self, iteration, grad, hess):
        return self.reduce(iteration, grad, hess)


def first(n_outputs):
    return Squared(lambda _, grad, hess: (grad[:, :n_outputs], hess[:, :n_outputs]))


def train(params, rounds=5, labels=Y, **options):
    return hb.train(VECTORS | params, hb.DMatrix(X, labels), rounds, **options)


def error(booster):
    return np.sqrt(np.mean((booster.inplace_predict(X) - Y) ** 2))


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_split_gradients_choose_the_splits_and_all_gradients_set_the_leaves(n_outputs):
    params = {"base_score": 0, "eta": 0.5, "lambda": 2}
    booster = train(params, 1, obj=first(n_outputs))
    leaves = booster.predict(hb.DMatrix(X), pred_leaf=True).ravel()
    alone = train(params, 1, Y[:, :n_outputs])
    np.testing.assert_array_equal(leaves, alone.predict(hb.DMatrix(X), pred_leaf=True).ravel())
    wanted = [0.5 * Y[leaves == leaf].sum(axis=0) / ((leaves == leaf).sum() + 2) for leaf in leaves]
    np.testing.assert_allclose(booster.inplace_predict(X), wanted, atol=1e-6)


def test_all_gradients_as_split_gradients_give_the_usual_model():
    params = {"base_score": 0, "alpha": 3, "max_delta_step": 0.5, "num_parallel_tree": 2}
    usual = train(params)
    same = train(params, obj=first(8))
    matrix = hb.DMatrix(X)
    np.testing.assert_allclose(*(each.predict(matrix, pred_contribs=True) for each in (same, usual)), atol=1e-5)


def test_each_round_may_have_another_number_of_split_gradients():
    changing = Squared(lambda i, grad, hess: (grad[:, : i % 3], hess[:, : i % 3]) if i % 3 else None)
    history = {}
    matrix = hb.DMatrix(X, Y)
    booster = hb.train(VECTORS, matrix, 7, [(matrix, "own")], obj=changing, evals_result=history, verbose_eval=False)
    assert (np.diff(history["own"]["rmse"]) < 0).all()
    assert history["own"]["rmse"][-1] == pytest.approx(error(booster), rel=1e-5)


@pytest.mark.parametrize("way", [{}, {"objective": "reg:absoluteerror"}, {"rate_drop": 0.05}], ids=str)
def test_a_projection_learns_almost_as_well(way):
    full = train(way, 60)
    projected = train(way | {"multi_projection_ratio": 0.25}, 60)
    assert error(full) != error(projected) < 1.3 * error(full)


def test_a_projected_gain_estimates_the_full_one():
    labels = (X[:, :1] > 9) * np.arange(1.0, 9)

    def gain(**params):
        return train(params | {"max_depth": 1}, 1, labels)._model.forest.trees[0].nodes["gain"][0]

    gains = [gain(multi_projection_ratio=0.5, seed=seed) for seed in range(100)]
    assert np.mean(gains) == pytest.approx(gain(), rel=0.15)


@pytest.mark.parametrize("way", [{"multi_projection_ratio": 0.3}, {"sampling_method": "gradient_based"}], ids=str)
def test_neither_threads_nor_a_save_change_the_model(way):
    params = way | {"subsample": 0.5, "seed": -1}
    resumed = hb.train({"nthread": 3}, hb.DMatrix(X, Y), 2, xgb_model=train(params | {"nthread": 3}, 2).save_raw())
    assert resumed.save_raw() == train(params | {"nthread": 1}, 4).save_raw()


def test_xgboost_loads_a_projected_model(xgboost):
    booster = train({"multi_projection_ratio": 0.25})
    there = xgboost.Booster(model_file=booster.save_raw())
    np.testing.assert_allclose(there.inplace_predict(X), booster.inplace_predict(X), atol=1e-5)


@pytest.mark.newest_xgboost
@pytest.mark.parametrize("ratio", [0.125, 0.5])
@pytest.mark.parametrize("form", ["json", "ubj"])
def test_a_projected_model_of_xgboost_loads_and_goes_back(xgboost, ratio, form):
    theirs = xgboost.train(VECTORS | {"multi_projection_ratio": ratio}, xgboost.DMatrix(X, Y), 30)
    here = hb.Booster(model_file=theirs.save_raw(form))
    for booster in (here, xgboost.Booster(model_file=here.save_raw(form))):
        np.testing.assert_allclose(booster.inplace_predict(X), theirs.inplace_predict(X), atol=1e-5)
    assert error(train({"multi_projection_ratio": ratio}, 30)) < 1.1 * error(here)


@pytest.mark.parametrize(
    ("params", "objective", "message"),
    [
        ({"multi_strategy": "one_output_per_tree"}, first(2), "split_grad needs multi_strategy"),
        ({"multi_strategy": "one_output_per_tree", "multi_projection_ratio": 0.5}, None, "needs multi_strategy"),
        ({"multi_projection_ratio": 0.5}, first(2), "use one of them"),
        ({"multi_projection_ratio": 0}, None, "above 0"),
        ({"multi_projection_ratio": 0.5, "monotone_constraints": (1,)}, None, "monotone_constraints on vector leaves"),
        ({}, Squared(lambda _, grad, hess: (grad[:9], hess[:9])), r"two arrays of one shape, \(2000,\)"),
        ({}, Squared(lambda _, grad, hess: grad), r"split_grad must return \(gradient, hessian\)"),
        ({}, Squared(lambda _, grad, hess: (grad * np.nan, hess)), "row 0 has the gradient nan"),
    ],
)
def test_what_is_refused(params, objective, message):
    with pytest.raises(ValueError, match=message):
        train(params, obj=objective)
