"""One model, bit for bit, whatever the threads, the memory, the process or the other callers."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hornbeam
from hornbeam.learner.cpu import grower, workspace
from tests.learner.growth.problems import VARIED, make_problem, mixed_table

OPTIONS = {
    "default": {},
    "sampled": {"subsample": 0.6, "colsample_bytree": 0.8, "colsample_bylevel": 0.8, "colsample_bynode": 0.7},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 60, "max_depth": 0, "colsample_bylevel": 0.5},
    "deep": {"max_depth": 13, "reg_alpha": 0.5},
    "random thresholds": {"extra_trees": True},
    "classes": {"objective": "multi:softprob", "num_class": 3, "max_depth": 4},
}


def mixed_matrix(n_rows, weighted=False):
    """Two columns are copies of others, so that gains tie."""
    X, types, y = mixed_table(n_rows)
    weights = np.random.default_rng(0).lognormal(0, 4, n_rows) if weighted else None
    X = X[:, [*range(X.shape[1]), 0, 48]]
    return hornbeam.DMatrix(X, np.digitize(y, [0, 1.5]), weight=weights, feature_types=[*types, "q", "q"])


def model_bytes(matrix, **params):
    return bytes(hornbeam.train({"max_bin": 600} | params, matrix, 3).save_raw())


@pytest.mark.parametrize(("case", "weighted"), [*((case, False) for case in OPTIONS), ("default", True)])
def test_the_thread_count_changes_no_bit(many_cpus, case, weighted):
    models = {model_bytes(mixed_matrix(17_000, weighted), nthread=n, **OPTIONS[case]) for n in (1, 2, 3, 8)}
    assert len(models) == 1


def test_the_thread_count_changes_no_bit_of_a_tall_table(many_cpus):
    """Its bins come from merged sketches, and its sums spill."""
    X = np.random.default_rng(0).normal(size=(400_000, 3))
    y = X[:, 0] * X[:, 1] > X[:, 2]
    params = {"objective": "binary:logistic", "max_bin": 256}
    assert len({model_bytes(hornbeam.DMatrix(X, y), nthread=n, **params) for n in (1, 2, 3, 8)}) == 1


@pytest.mark.parametrize("case", OPTIONS)
def test_the_size_of_shards_changes_no_bit(many_cpus, monkeypatch, case):
    matrix = mixed_matrix(9000)
    expected = model_bytes(matrix, nthread=2, **OPTIONS[case])
    monkeypatch.setattr(workspace, "_SHARD_ROWS", 700)  # some are then empty
    monkeypatch.setattr(workspace, "_LEAF_ROWS", 0)
    assert model_bytes(matrix, nthread=2, **OPTIONS[case]) == expected


@pytest.mark.parametrize("case", ["default", "sampled", "lossguide", "deep"])
def test_growing_trees_one_to_a_thread_changes_no_bit(many_cpus, monkeypatch, case):
    def train(per_thread):
        monkeypatch.setattr(grower.CpuGrower, "_prefers_tree_per_thread", lambda *_: per_thread)
        schedule = hornbeam.callback.LearningRateScheduler([0.3, 0.1])
        return hornbeam.train(params, matrix, 2, callbacks=[schedule]).save_raw()

    matrix = mixed_matrix(5000)
    params = OPTIONS["classes"] | {"max_bin": 600, "nthread": 2, "num_parallel_tree": 2} | OPTIONS[case]
    assert train(True) == train(False)


@pytest.mark.parametrize("case", ["deep", "lossguide"])
def test_running_out_of_histograms_changes_no_bit(many_cpus, monkeypatch, case):
    matrix = mixed_matrix(9000)
    expected = model_bytes(matrix, nthread=3, **OPTIONS[case])
    monkeypatch.setattr(workspace, "HISTOGRAM_BYTES", 0)
    monkeypatch.setattr(workspace, "_PARTIAL_BYTES", 0)
    assert model_bytes(matrix, nthread=3, **OPTIONS[case]) == expected


def assert_margins_are_predictions(params, matrix):
    booster = hornbeam.Booster(params, [matrix])
    for number in range(4):
        booster.update(matrix, number)
    margins = booster._trainer_for(matrix).training_set.margins
    assert margins.std() > 0
    np.testing.assert_array_equal(margins.T.squeeze(), booster.predict(matrix, output_margin=True))


@pytest.mark.parametrize("case", VARIED)
def test_training_margins_are_predictions(case):
    problem = make_problem(5, **VARIED[case])
    assert_margins_are_predictions(problem.params, problem.matrix(hornbeam))


@pytest.mark.parametrize("case", OPTIONS)
def test_training_margins_are_predictions_in_every_storage(many_cpus, case):
    assert_margins_are_predictions({"max_bin": 600, "nthread": 3} | OPTIONS[case], mixed_matrix(7000))


def test_concurrent_callers_get_their_own_models(many_cpus):
    def train(seed):
        return model_bytes(matrix, seed=seed, subsample=0.7, nthread=2)

    matrix = mixed_matrix(5000)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(train, range(8)))
    assert together == [train(seed) for seed in range(8)]
    assert len(set(together)) == 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_trains_the_same_model(many_cpus):
    def child():
        os._exit(model_bytes(mixed_matrix(9000), nthread=3) != expected)

    expected = model_bytes(mixed_matrix(9000), nthread=3)
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize(("n_histograms", "n_drivers"), [(8, 2), (7, 0)])
def test_trees_grow_one_to_a_thread_only_if_each_threads_histograms_fit(
    many_cpus, monkeypatch, n_histograms, n_drivers
):
    made, make = [], grower.CpuGrower._one_thread_driver
    monkeypatch.setattr(grower.CpuGrower, "_one_thread_driver", lambda *given: made.append(1) or make(*given))
    monkeypatch.setattr(workspace, "HISTOGRAM_BYTES", n_histograms * 8 * 3 * 256)
    features = np.random.default_rng(0).normal(size=(2000, 3))
    hornbeam.train({"nthread": 2}, hornbeam.DMatrix(features, features[:, :2]), 1)
    assert len(made) == n_drivers
