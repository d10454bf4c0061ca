import cProfile
import pstats

import numpy as np
import pytest

import hornbeam as xgb
from hornbeam.learner.cpu.grower import CpuGrower
from hornbeam.model.prediction.running_margins import RunningMargins
from tests.gpu.conftest import cuda  # noqa: F401

RNG = np.random.default_rng(0)
X = RNG.integers(0, 30, (600, 4)) / 10
Y = 2 * X[:, 0] + X[:, 1] + RNG.normal(0, 1, 600)
TASKS = [({}, Y), ({"objective": "binary:logistic"}, Y > 4), ({}, np.c_[Y, Y * X[:, 2]])]
DROPOUT = {"booster": "dart", "rate_drop": 0.3, "max_depth": 3}


def weights_of(booster):
    return [tree.weight for tree in booster._model.forest.trees]


@pytest.mark.filterwarnings("ignore:.*dart")
@pytest.mark.parametrize(("task", "labels"), TASKS)
@pytest.mark.parametrize(
    "params",
    [
        {"num_parallel_tree": 3},
        {"booster": "dart", "rate_drop": 1},
        {"rate_drop": 1, "normalize_type": "forest", "num_parallel_tree": 2},
        {"rate_drop": 1, "skip_drop": 1},
    ],
)
def test_without_chance_the_model_is_xgboosts(xgboost, task, labels, params):
    ours, theirs = (lib.train(task | params | {"max_depth": 3}, lib.DMatrix(X, labels), 5) for lib in (xgb, xgboost))
    np.testing.assert_allclose(ours.inplace_predict(X), theirs.inplace_predict(X), atol=1e-4)
    reloaded = xgboost.Booster(model_file=ours.save_raw())
    np.testing.assert_allclose(ours.inplace_predict(X), reloaded.inplace_predict(X), atol=1e-5)


def test_parallel_trees_draw_their_own_samples():
    matrix = xgb.DMatrix(X, np.c_[Y, -Y])
    booster = xgb.train({"num_parallel_tree": 3, "subsample": 0.5}, matrix, 2)
    assert len(set(booster.get_dump())) == 12
    assert booster.predict(matrix, pred_leaf=True, strict_shape=True).shape == (600, 2, 2, 3)


@pytest.mark.parametrize(
    "params",
    [
        DROPOUT,
        DROPOUT | {"sample_type": "weighted", "skip_drop": 0.3, "max_depth": 10, "min_child_weight": 0},
        {"one_drop": 1, "num_parallel_tree": 2, "subsample": 0.7},
    ],
)
def test_a_saved_model_trains_on_identically(params):
    matrix = xgb.DMatrix(X, Y)
    resumed = xgb.train({}, matrix, 6, xgb_model=xgb.train(params, matrix, 6).save_raw("json"))
    whole = xgb.train(params, matrix, 12)
    assert resumed.save_raw() == whole.save_raw()
    assert min(weights_of(whole)) < 1


def test_dropout_fits_the_margins_that_training_predictions_give():
    matrix, seen = xgb.DMatrix(X, Y), []
    booster = xgb.train(DROPOUT, matrix, 12)
    expected = booster.predict(matrix, training=True)
    assert np.abs(expected - booster.predict(matrix)).max() > 0.01
    booster.update(matrix, fobj=lambda margins, _: seen.append(margins) or (margins - Y, np.ones(600)))
    np.testing.assert_allclose(seen[0], expected, atol=1e-5)


def test_dropout_is_the_same_past_its_memory_and_on_a_gpu(monkeypatch, cuda):  # noqa: F811
    matrix, params = xgb.DMatrix(X, Y), DROPOUT | {"one_drop": 1, "max_depth": 2}
    expected = xgb.train(params, matrix, 4).save_raw()
    assert xgb.train(params | {"device": cuda}, matrix, 4).save_raw() == expected
    monkeypatch.setattr("hornbeam.learner.boosting.dropout._MOST_KEPT_BYTES", 700)
    assert xgb.train(params, matrix, 4).save_raw() == expected


def test_early_stopping_restores_the_weights_of_the_best_round():
    train, valid, params = xgb.DMatrix(X[:300], Y[:300]), xgb.DMatrix(X[300:], Y[300:]), DROPOUT | {"max_depth": 8}
    booster = xgb.train(params, train, 200, [(valid, "valid")], early_stopping_rounds=5, verbose_eval=False)
    assert weights_of(booster) == weights_of(xgb.train(params, train, booster.best_iteration + 1))
    assert booster.best_score == pytest.approx(np.sqrt(np.mean((booster.predict(valid) - Y[300:]) ** 2)), rel=1e-5)


@pytest.mark.filterwarnings("ignore:.*updater")
@pytest.mark.parametrize(("task", "labels"), TASKS)
@pytest.mark.parametrize(
    "update",
    [
        {"updater": "refresh", "reg_alpha": 0.5, "max_delta_step": 1.5},
        {"updater": "refresh", "refresh_leaf": 0},
        {"updater": "refresh,prune", "gamma": 3},
        {"updater": "prune", "max_depth": 2},
    ],
)
def test_an_update_matches_xgboosts(xgboost, task, labels, update):
    old = xgboost.train(task | {"max_depth": 3}, xgboost.DMatrix(X[:300], labels[:300]), 5).save_raw()
    params = task | update | {"process_type": "update"}
    ours, theirs = (lib.train(params, lib.DMatrix(X[300:], labels[300:]), 4, xgb_model=old) for lib in (xgb, xgboost))
    assert ours.num_boosted_rounds() == 4
    np.testing.assert_allclose(ours.inplace_predict(X), theirs.inplace_predict(X), atol=1e-4)
    for kind in ("total_gain", "total_cover"):
        assert ours.get_score(importance_type=kind) == pytest.approx(theirs.get_score(importance_type=kind), rel=1e-3)


def test_an_update_takes_all_rounds_by_default_and_is_then_forgotten():
    matrix = xgb.DMatrix(X, Y)
    old = xgb.train({}, matrix, 15)
    new = xgb.train({"process_type": "update", "updater": "refresh"}, matrix, xgb_model=old)
    np.testing.assert_allclose(new.predict(matrix), old.predict(matrix), atol=1e-4)
    for source in (new, new.save_raw()):
        assert xgb.train({}, matrix, 2, xgb_model=source).num_boosted_rounds() == 17


@pytest.mark.parametrize(
    ("params", "has_model", "message"),
    [
        ({"process_type": "update"}, True, "need each other"),
        ({"updater": "prune"}, True, "need each other"),
        ({"process_type": "update", "updater": "prune"}, False, "xgb_model"),
        ({"process_type": "update", "updater": "prune"}, True, "past the model's 2 rounds"),
        ({"process_type": "update", "updater": "refresh", "monotone_constraints": (1, 0, 0, 0)}, True, "refresh_leaf"),
    ],
)
def test_an_impossible_update_is_refused(params, has_model, message):
    matrix = xgb.DMatrix(X, Y)
    with pytest.raises(ValueError, match=message):
        xgb.train(params, matrix, 3, xgb_model=xgb.train({}, matrix, 2) if has_model else None)


def test_scores_are_right_after_ctrl_c_during_an_evaluation(monkeypatch):
    def add_and_stop(*arguments):
        add(*arguments)
        raise KeyboardInterrupt

    known, unseen, booster = xgb.DMatrix(X[:300], Y[:300]), xgb.DMatrix(X, Y), xgb.Booster()
    booster.update(known)
    add = RunningMargins.add
    with monkeypatch.context() as patch:
        patch.setattr(RunningMargins, "add", add_and_stop)
        with pytest.raises(KeyboardInterrupt):
            booster.eval(unseen)
    assert booster.eval(unseen) == booster.copy().eval(unseen)


@pytest.mark.parametrize("per_thread", [False, True])
def test_the_kind_of_tree_can_change_between_rounds(monkeypatch, per_thread):
    if not per_thread:
        monkeypatch.setattr(CpuGrower, "_prefers_tree_per_thread", lambda *_: False)
    matrix, booster, counts = xgb.DMatrix(X, np.c_[Y, -Y, Y * Y]), xgb.Booster({"nthread": 1}), []
    for strategy in ["multi_output_tree", "one_output_per_tree"] * 2:
        booster.set_param("multi_strategy", strategy)
        booster.update(matrix)
        counts.append(len(booster.get_dump()))
    assert counts == [1, 4, 5, 8]
    reloaded = xgb.Booster(model_file=booster.save_raw())
    np.testing.assert_array_equal(reloaded.predict(matrix), booster._running_predictions(matrix, False))


def test_a_dropped_tree_costs_few_python_calls():
    def calls(rate):
        profile = cProfile.Profile()
        profile.runcall(xgb.train, {"rate_drop": rate, "max_depth": 1}, matrix, 200)
        return pstats.Stats(profile).total_calls

    matrix, n_dropped = xgb.DMatrix(X, Y), sum(range(200))
    xgb.train(DROPOUT, matrix, 5)  # it loads the kernels
    assert calls(1) - calls(1e-9) < 3 * n_dropped


@pytest.mark.parametrize("params", [{"max_depth": 12}, {"multi_strategy": "multi_output_tree"}])
def test_dropout_keeps_the_margins_of_many_rows_leaves_and_outputs(params):
    features, labels = np.random.default_rng(1).normal(size=(2, 9000, 2))
    train, valid, log = xgb.DMatrix(features, labels), xgb.DMatrix(features[:5000], labels[:5000]), {}
    sets = {"train": train, "valid": valid}
    watched = [(matrix, name) for name, matrix in sets.items()]
    booster = xgb.train(DROPOUT | params, train, 8, watched, evals_result=log, verbose_eval=False)
    for name, matrix in sets.items():
        errors = booster.predict(matrix) - matrix.get_label()
        assert log[name]["rmse"][-1] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-6)
