"""A matrix may have no rows. It can be predicted, but not trained on or scored."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import hornbeam as hb

X = np.random.default_rng(0).normal(size=(60, 3))
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 2] > 0, "x", "y")})


@pytest.mark.parametrize("kind", [hb.DMatrix, hb.QuantileDMatrix])
@pytest.mark.parametrize("rows", [X, csr_array(X), FRAME, pl.DataFrame(X)], ids=["array", "sparse", "pandas", "polars"])
def test_it_gives_empty_predictions(kind, rows):
    full = kind(rows, X[:, :2])
    booster = hb.train({}, full, 2)
    empty = pickle.loads(pickle.dumps(kind(rows[:0], X[:0, :2], base_margin=np.empty(0))))
    assert (empty.num_row(), empty.num_col(), empty.feature_names) == (0, 3, full.feature_names)
    assert booster.predict(empty).shape == (0, 2)
    assert booster.predict(empty, pred_contribs=True).shape == (0, 2, 4)
    for use in (lambda: hb.train({}, empty, 1), lambda: booster.eval(empty)):
        with pytest.raises(ValueError, match=r"empty|no label"):
            use()
