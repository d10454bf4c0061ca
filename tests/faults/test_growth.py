"""Memory follows the work done. ``benchmarks/growth.py`` has the timings, and the table of 2**31 cells."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import hornbeam as xgb
from hornbeam.learner.cpu import workspace
from hornbeam.learner.growth import state
from hornbeam.runtime.parallel import interruptible

RANDOM = np.random.default_rng(0)
VECTORS = {"multi_strategy": "multi_output_tree"}


def peak_bytes(job):
    """It counts what is reserved, touched or not."""
    job()
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("params", "n_outputs"), [({}, 1), ({"tree_method": "exact"}, 1), (VECTORS, 10)])
def test_unlimited_depth_reserves_nothing_for_nodes_that_are_not_grown(params, n_outputs, monkeypatch):
    monkeypatch.setattr(workspace, "HISTOGRAM_BYTES", 1 << 20)
    features = RANDOM.integers(0, 2, (200_000, 2)).astype(np.float32)
    matrix = xgb.DMatrix(features, np.tile(features[:, :1], n_outputs))
    params = params | {"nthread": 1}  # with more, the peak depends on whether their scratch arrays happen to overlap
    limited, unlimited = (peak_bytes(lambda d=d: xgb.train(params | {"max_depth": d}, matrix, 1)) for d in (10, 0))
    assert unlimited < 1.1 * limited


@pytest.mark.parametrize(
    ("params", "n_outputs"), [({}, 1), ({"grow_policy": "lossguide"}, 1), ({"tree_method": "exact"}, 1), (VECTORS, 2)]
)
def test_making_room_for_nodes_and_working_in_turns_change_no_bit(params, n_outputs, monkeypatch):
    def results():
        booster = xgb.train(params | {"max_depth": 14}, xgb.DMatrix(features, labels), 2)
        return booster.save_raw(), booster.inplace_predict(features).tobytes()

    features, labels = RANDOM.normal(size=(70_000, 3)), RANDOM.normal(size=(70_000, n_outputs))
    monkeypatch.setattr(state, "_FIRST_NODES", 1 << 15)
    expected = results()
    monkeypatch.setattr(state, "_FIRST_NODES", 2)
    monkeypatch.setattr(interruptible, "_SLICE_SECONDS", 0)
    assert results() == expected


@pytest.mark.parametrize("weighted", [False, True])
def test_long_sparse_columns_are_binned_as_dense_ones(weighted):
    features = RANDOM.normal(size=(70_000, 4)) * (RANDOM.random((70_000, 4)) < [0.01, 0.1, 0.1, 0.6])
    features[:40_000, 1] = 0
    labels, weights = features.sum(axis=1), RANDOM.integers(0, 3, len(features)) if weighted else None
    dense, sparse = (
        xgb.train({}, xgb.DMatrix(kind(features), labels, weight=weights), 2).inplace_predict(features)
        for kind in (np.asarray, scipy.sparse.csr_array)
    )
    np.testing.assert_array_equal(dense, sparse)


def test_a_thousand_small_fits_leak_neither_memory_nor_threads_nor_files(start, finish):
    script = """
        import gc, os, numpy as np, hornbeam as xgb
        from benchmarks.measure import release_memory, resident
        features = np.random.default_rng(0).normal(size=(4200, 2))
        for count in 50, 1000:
            for _ in range(count):
                matrix = xgb.DMatrix(features, features[:, 0])
                booster = xgb.train({"max_depth": 2}, matrix, 2, [(matrix, "train")], verbose_eval=False)
                booster.inplace_predict(features), booster.inplace_predict(features[:1])
            release_memory()
            n_threads, n_files = len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
            print(resident("VmRSS"), len(gc.get_objects()), n_threads, n_files)
    """
    before, after = np.array(finish(start(script)), float).reshape(2, 4)
    assert (after - before <= [2, 200, 1, 0]).all(), (before, after)  # MiB, objects, threads and files
