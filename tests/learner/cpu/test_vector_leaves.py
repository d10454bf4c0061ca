import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import hornbeam as hb

VECTOR = {"multi_strategy": "multi_output_tree", "max_depth": 4}


def targets(n_rows):
    random = np.random.default_rng(0)
    X = random.integers(0, 40, (n_rows, 6)).astype(np.float32)
    y = np.sin(X / 5) @ random.normal(size=(6, 3)) + random.normal(size=(n_rows, 3)) / 3
    X[random.random(X.shape) < 0.1] = np.nan
    return X, y


@pytest.mark.parametrize(
    ("n_rows", "params"),
    [
        (500, {"min_child_weight": 9}),
        (9000, {"alpha": 2, "gamma": 30}),
        (9000, {"grow_policy": "lossguide", "max_leaves": 9}),
        (120_000, {}),
    ],
    ids=str,
)
def test_the_same_trees_as_xgboost(xgboost, n_rows, params):
    X, y = targets(n_rows)
    ours, theirs = (m.train(VECTOR | params, m.DMatrix(X, y), 3) for m in (hb, xgboost))
    assert len(ours._model.forest.trees) == 3
    np.testing.assert_allclose(ours.inplace_predict(X), theirs.inplace_predict(X), atol=2e-4)
    reread = xgboost.Booster(model_file=ours.save_raw())
    np.testing.assert_allclose(reread.inplace_predict(X), ours.inplace_predict(X), atol=1e-6)


def test_copies_of_one_target_give_its_own_trees():
    X, y = targets(6000)
    matrix = scipy.sparse.csr_matrix(np.where(X > 36, X, 0))
    params = VECTOR | {"subsample": 0.7, "colsample_bynode": 0.7}
    single, double = (hb.train(params, hb.DMatrix(matrix, y[:, columns]), 3) for columns in ([0], [0, 0]))
    np.testing.assert_allclose(double.inplace_predict(matrix).T, [single.inplace_predict(matrix)] * 2, atol=1e-4)


def test_levels_are_split_into_sets_and_training_margins_are_predictions():
    random = np.random.default_rng(1)
    codes = random.integers(-1, 300, 9000)
    frame, classes = pd.DataFrame({"town": pd.Categorical.from_codes(codes, range(300))}), codes % 4
    matrix, history = hb.DMatrix(frame, classes), {}
    params = VECTOR | {"objective": "multi:softprob", "num_class": 4}
    evals = [(matrix, "own"), (hb.DMatrix(frame, classes), "walked")]
    booster = hb.train(params, matrix, 4, evals=evals, evals_result=history, verbose_eval=False)
    assert history["own"] == history["walked"]
    assert (booster.predict(matrix).argmax(axis=1) == classes).mean() > 0.99


def test_threads_change_no_bit():
    matrix = hb.DMatrix(*targets(20_000))
    assert len({bytes(hb.train(VECTOR | {"nthread": n}, matrix, 3).save_raw()) for n in (1, 2)}) == 1
