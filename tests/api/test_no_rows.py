"""Predicting for no rows gives an empty result of the usual shape, and training on none is an error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import hornbeam as hb
from hornbeam import interpret

X = np.random.default_rng(0).normal(size=(90, 3))
CLASSES = np.digitize(X[:, 0], [-0.5, 0.5])
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.array(["x", "y", "z"])[CLASSES]})
OBJECTIVES = [
    {},
    {"objective": "count:poisson"},
    {"objective": "multi:softprob", "num_class": 3},
    {"objective": "multi:softmax", "num_class": 3},
    {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
    {"target_transform": "log", "target_shift": 1, "rate_drop": 1},
]
MODES = ["output_margin", "pred_leaf", "pred_contribs", "pred_interactions", "training", "validate_features"]


def assert_empty_like(found, usual):
    assert (found.shape, found.dtype) == ((0, *usual.shape[1:]), usual.dtype)


@pytest.mark.parametrize("params", OBJECTIVES)
@pytest.mark.parametrize("strict_shape", [False, True])
def test_a_booster(params, strict_shape):
    matrix = hb.DMatrix(X, CLASSES)
    booster = hb.train(params, matrix, 2)
    for options in [*({mode: True} for mode in MODES), {"pred_contribs": True, "approx_contribs": True}]:
        options["strict_shape"] = strict_shape
        assert_empty_like(booster.predict(hb.DMatrix(X[:0]), **options), booster.predict(matrix, **options))
    usual = booster.inplace_predict(X, strict_shape=strict_shape)
    for rows in (X[:0], csr_array(X[:0]), pd.DataFrame(X[:0]), pl.DataFrame(X)[:0]):
        assert_empty_like(booster.inplace_predict(rows, strict_shape=strict_shape), usual)
    assert_empty_like(booster.inplace_predict(X[:0], base_margin=np.empty(0), strict_shape=strict_shape), usual)


@pytest.mark.parametrize("rows", [X, FRAME])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (hb.XGBRegressor(n_estimators=2), X[:, :2]),
        (hb.XGBClassifier(n_estimators=2), np.array(["no", "yes"])[CLASSES % 2]),
        (hb.XGBClassifier(n_estimators=2, objective="multi:softmax"), CLASSES),
        (hb.XGBRFClassifier(n_estimators=2), CLASSES),
        (hb.AutoRegressor(), X[:, 0]),
        (hb.AutoRegressor(reading={"case": "keep"}), X[:, 0]),
        (hb.AutoClassifier(), CLASSES),
    ],
)
def test_an_estimator(model, y, rows):
    model.fit(rows, y)
    for name in ("predict", "predict_proba", "apply", "predict_interval"):
        if method := getattr(model, name, None):
            assert_empty_like(method(rows[:0]), method(rows))
    with pytest.raises(ValueError, match=r"0 sample|empty|0 class|no rows"):
        model.fit(rows[:0], y[:0])


def test_the_columns_are_checked_all_the_same():
    booster = hb.train({}, hb.DMatrix(FRAME, CLASSES), 1)
    with pytest.raises(ValueError, match="lacks 1 of the model's 3 columns"):
        booster.inplace_predict(FRAME[["a", "b"]][:0])
    with pytest.raises(ValueError, match="has 2 columns, but the model has 3"):
        booster.inplace_predict(X[:0, :2])
    with pytest.raises(ValueError, match="empty"):
        hb.train({}, hb.DMatrix(FRAME[:0], CLASSES[:0]), 1)


def test_shap_values_of_no_rows():
    model = hb.XGBClassifier(n_estimators=2).fit(FRAME, CLASSES)
    found, usual = (interpret.shap_values(model, rows) for rows in (FRAME[:0], FRAME))
    assert_empty_like(found[0], usual[0])
    assert_empty_like(found[1], usual[1])
