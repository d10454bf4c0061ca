"""The GPU must predict the CPU's bits, and explain as the CPU does."""

import pickle

import numpy as np
import pytest

import hornbeam as hb
from tests.gpu.tables import mixed, numbers


@pytest.fixture(scope="module", params=["numbers", "mixed", "classes"])
def trained(request):
    X, y = mixed() if request.param == "mixed" else numbers()
    params = {"objective": "multi:softprob", "num_class": 3} if request.param == "classes" else {}
    booster = hb.train(
        params, hb.DMatrix(X, np.digitize(y, [-1, 1]) if params else y + 1e9 * (request.param == "mixed")), 5
    )
    return booster, X[:300]


def on_both(booster, device, **options):
    model, X = booster
    moved = model.copy()
    moved.set_param("device", device)
    return (one.predict(hb.DMatrix(X), **options) for one in (moved, model))


@pytest.mark.parametrize(
    "options", [{}, {"pred_leaf": True}, {"output_margin": True, "iteration_range": (1, 4)}], ids=str
)
def test_predictions(cuda, trained, options):
    np.testing.assert_array_equal(*on_both(trained, cuda, **options), strict=True)


@pytest.mark.parametrize(
    "options",
    [{"pred_contribs": True}, {"pred_contribs": True, "approx_contribs": True}, {"pred_interactions": True}],
    ids=str,
)
def test_explanations(cuda, trained, options):
    np.testing.assert_allclose(*on_both(trained, cuda, **options), rtol=0, atol=2e-6, strict=True)


def test_a_pickle_needs_no_gpu(cuda):
    X, y = numbers(200)
    booster = hb.train({"device": cuda}, hb.DMatrix(X, y), 2)
    assert b"cuda" not in pickle.dumps(booster)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(booster)).inplace_predict(X), booster.inplace_predict(X))


@pytest.fixture(params=["cupy", "torch"])
def to_gpu(request, real_gpu):
    library = pytest.importorskip(request.param)
    return library.asarray if request.param == "cupy" else lambda array: library.asarray(array, device="cuda")


@pytest.mark.parametrize("matrix", [hb.DMatrix, hb.QuantileDMatrix])
def test_features_on_the_gpu_stay_there(to_gpu, matrix, monkeypatch):
    X, y = numbers()
    expected = hb.train({}, hb.DMatrix(X[:, 1:], y), 3)
    monkeypatch.setattr("hornbeam.data.table.to_host", None)
    features, labels = to_gpu(X)[:, 1:], to_gpu(y)
    evals = [(matrix(features[:500], labels[:500]), "part")]
    booster = hb.train({"device": "cuda"}, matrix(features, labels), 3, evals=evals, verbose_eval=False)
    assert booster.save_raw() == expected.save_raw()
    np.testing.assert_array_equal(booster.inplace_predict(features).get(), expected.inplace_predict(X[:, 1:]))


def test_the_cpu_takes_arrays_from_the_gpu(to_gpu):
    X, y = numbers()
    X[:, 3] = abs(X[:, 3])
    types = ["q", "q", "q", "c", "q", "q"]
    expected, booster = (hb.train({}, hb.DMatrix(data, y, feature_types=types), 3) for data in (X, to_gpu(X)))
    assert booster.save_raw() == expected.save_raw()
    np.testing.assert_array_equal(booster.inplace_predict(to_gpu(X)).get(), expected.inplace_predict(X))


def test_too_little_memory_is_a_clear_error(real_gpu):
    pool = pytest.importorskip("cupy").get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + (1 << 20))
    try:
        with pytest.raises(MemoryError, match=r"the GPU has too little memory: .* MiB more are needed"):
            hb.train({"device": "cuda"}, hb.DMatrix(*numbers(1_000_000, 12)), 1)
    finally:
        pool.set_limit(0)
