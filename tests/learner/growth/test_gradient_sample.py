import numpy as np
import pytest

import hornbeam as hb
from hornbeam.learner.growth.sampling import GradientSampler
from hornbeam.runtime.parallel.team import team


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.95])
def test_the_sample_has_the_size_asked_for_and_unbiased_sums(rate):
    gradient = np.random.default_rng(0).lognormal(0, 2, 100_000).astype(np.float32)
    with team(2) as threads:
        sampler = GradientSampler(gradient, threads)
        kept, kept_hessian = sampler.sample(gradient, np.ones_like(gradient), rate, 7)
    assert np.count_nonzero(kept_hessian) == pytest.approx(rate * len(gradient), rel=0.04)
    assert kept.sum() == pytest.approx(gradient.sum(), rel=0.02)
    assert kept_hessian.sum() == pytest.approx(len(gradient), rel=0.15)
    large = gradient > sampler.threshold
    np.testing.assert_array_equal(kept[large], gradient[large])


def test_it_learns_as_well_as_xgboost(xgboost):
    random = np.random.default_rng(1)
    X = random.normal(size=(30_000, 5))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] + random.logistic(size=len(X)) / 4 > 0
    params = {"objective": "binary:logistic", "sampling_method": "gradient_based", "subsample": 0.2}
    ours, theirs = (
        float(
            m.train(params, m.DMatrix(X[:15_000], y[:15_000]), 25).eval(m.DMatrix(X[15_000:], y[15_000:])).split(":")[1]
        )
        for m in (hb, xgboost)
    )
    assert ours < 1.02 * theirs


def test_a_vector_leafs_outputs_keep_the_same_rows_by_their_joint_size():
    gradient = np.random.default_rng(2).normal(size=(2, 100_000)).astype(np.float32)
    gradient[0, :50] = gradient[1, 50:100] = 1000
    with team(2) as threads:
        kept, kept_hessian = GradientSampler(gradient, threads).sample(gradient, np.ones_like(gradient), 0.2, 7)
    np.testing.assert_array_equal(*kept_hessian)
    np.testing.assert_array_equal(kept[:, :100], gradient[:, :100])
    assert np.count_nonzero(kept_hessian[0]) == pytest.approx(20_000, rel=0.04)
    np.testing.assert_allclose(abs(kept).sum(axis=1), abs(gradient).sum(axis=1), rtol=0.02)
