"""Exported models read their inputs as Hornbeam reads a table."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hornbeam as xgb
from tests.api.onnx.scoring import assert_agrees, input_types, outputs_of

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(5, size=600)
SIZES = RANDOM.normal(size=600)
Y = np.array([3, -2, 5, 0, 9])[CODES] + SIZES
HOLES = np.arange(600) % 7 == 0
Y[HOLES] += 20


def levels(labels):
    return pd.Categorical.from_codes(np.where(HOLES, -1, CODES), labels)


def trained(rows, **options):
    return xgb.train({}, xgb.DMatrix(rows, Y, **options), 8)


@pytest.mark.parametrize("labels", [["Ayr", "bath", "Köln", "東京", "a b"], ["a", "a ", " a", "", "b "]])
def test_text_goes_in_as_strings_and_an_unknown_label_is_missing(labels):
    booster = trained(pd.DataFrame({"town": levels(labels), "size": SIZES, "unused": 1}))
    assert input_types(booster) == {"town": object, "size": np.float32, "unused": np.float32}
    for towns in ([*labels, "Wick", "AYR", "  Ayr ", "a b ", "b", ""], [""], ["", ""], ["Ayr"]):
        assert_agrees(booster, pd.DataFrame({"town": towns, "size": 0.5, "unused": 1}))
    assert outputs_of(booster.to_onnx(), {"town": [], "size": [], "unused": []})[0].shape == (0, 1)


@pytest.mark.parametrize(
    ("labels", "unknown", "dtype"),
    [
        ([10, 20, 30, -40, 50], 35, np.float32),
        ([0.1, 0.2, 0.0, 1.5, 7.3], 0.15, np.float32),
        ([1, 1 + 1e-9, 2, 3, 4], 8.5, np.float64),
        ([2**24 + i for i in range(5)], 2**24 + 5, np.float64),
        ([2**60 + i for i in range(5)], 2**60 + 5, object),
    ],
)
def test_levels_that_are_numbers_go_in_as_their_labels(labels, unknown, dtype):
    booster = trained(pd.DataFrame({"shop": levels(labels)}))
    assert input_types(booster) == {"shop": dtype}
    shops = [*labels, unknown, np.nan]
    rows = pd.DataFrame({"shop": pd.Categorical.from_codes([*range(6), -1], shops[:-1])})
    assert len(set(booster.inplace_predict(rows))) == 6
    assert_agrees(booster, rows, {"shop": list(map(str, shops)) if dtype is object else shops})


def test_booleans_are_zero_and_one():
    rows = pd.DataFrame({"plain": CODES > 2, "declared": pd.Categorical(CODES % 2 == 0)})
    assert_agrees(trained(rows), rows)


def test_times_are_seconds_and_long_numbers_are_float64():
    seconds = np.where(HOLES, np.nan, 1.7e9 + CODES)
    rows = pd.DataFrame(
        {"when": pd.to_datetime(seconds, unit="s"), "wait": pd.to_timedelta(SIZES.round(), "s"), "id": 1e12 + SIZES}
    )
    booster = trained(rows)
    assert set(input_types(booster).values()) == {np.float64}
    assert_agrees(booster, rows, rows.assign(when=seconds, wait=SIZES.round()))


@pytest.mark.parametrize("missing", [-999, 0, 0.1, np.inf])
@pytest.mark.parametrize("start", [0, 1e12])
def test_the_models_own_missing_value_is_missing(missing, start):
    rows = np.where(HOLES[:, None], missing, np.c_[CODES + 1, start + SIZES])
    booster = trained(rows, missing=missing, feature_types=["c", "q"])
    assert input_types(booster) == {"features": np.float64 if start else np.float32}
    assert_agrees(booster, rows)
    frame = pd.DataFrame({"shop": levels([-999, 0, 1, 2, 3]), "size": rows[:, 1]})
    assert_agrees(trained(frame, missing=missing), frame)


def test_a_raw_tables_rules_are_followed():
    towns = np.array(["Ayr", "St Ives", "Köln", "hull", "YORK"], object)[CODES]
    rows = pd.DataFrame(
        {
            "town": np.where(HOLES, "n/a", towns),
            "share": [f"{size:.0f}%" for size in 50 + 10 * SIZES],
            "depth": np.where(HOLES, -200, CODES),
        }
    )
    model = xgb.AutoRegressor(reading={"missing": ["-200"]}).fit(rows, Y)
    for respell in (str, str.upper, str.lower, str.title, " {} ".format):
        rows["town"] = np.where(HOLES, "n/a", list(map(respell, towns)))
        (found,) = outputs_of(model.to_onnx(), rows.assign(share=(50 + 10 * SIZES).round() / 100))
        np.testing.assert_array_equal(found[:, 0], model.predict(rows))


def test_any_name_will_do():
    inner = [name for node in trained(pd.DataFrame({"a": SIZES})).to_onnx().graph.node for name in node.output]
    names = ["größe [m²]", "a/b:0", " ", "line\nbreak", "rows", "predictions", "predictions_", "base_margin"]
    names += [f"{name.split('_')[0]}_{number}" for name in inner[:2] for number in range(40, 90)]
    rows = pd.DataFrame(RANDOM.normal(size=(600, len(names))), columns=names)
    booster = trained(rows, base_margin=SIZES)
    assert list(input_types(booster)) == [*names, "base_margin_"]
    (found,) = outputs_of(booster.to_onnx(), rows, base_margin_=SIZES)
    np.testing.assert_array_equal(found[:, 0], booster.inplace_predict(rows, base_margin=SIZES))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"a": SIZES, "": SIZES}, "column 1 has an empty name"),
        ({"a": pd.Series(np.array(["x", "\udc80"], object)[CODES % 2], dtype=object)}, "column 'a', the label"),
    ],
)
def test_text_that_onnx_cannot_hold_is_refused(columns, cause):
    booster = trained(pd.DataFrame(columns))
    with pytest.raises(ValueError, match=cause):
        booster.to_onnx()


def test_text_in_an_array_gives_an_input_for_each_column():
    rows = np.array([[f"town {code}", size] for code, size in zip(CODES, SIZES, strict=True)], object)
    assert_agrees(trained(rows), rows, {"f0": rows[:, 0], "f1": rows[:, 1]})


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_a_model_of_sparse_rows_takes_them_dense(missing):
    dense = np.c_[np.zeros((600, 3000)), CODES, HOLES, np.maximum(SIZES, 0)]
    rows = sparse.csr_array(dense)
    assert_agrees(trained(rows, missing=missing), rows, dense)


def test_xgboosts_models_predict_as_they_do_there(xgboost):
    frame = pd.DataFrame({"town": levels(list("abcde")), "size": SIZES})
    codes = np.c_[np.where(HOLES, np.nan, CODES), SIZES]
    for rows, types in ((frame, None), (codes, ["c", "q"])):
        matrix = xgboost.DMatrix(rows, Y, feature_types=types, enable_categorical=True)
        theirs = xgboost.train({"max_cat_to_onehot": 1}, matrix, 8)
        codes[:100:3, 0] = 5 if types else codes[:100:3, 0]  # XGBoost sends an unknown code left
        (found,) = outputs_of(xgb.Booster(model_file=theirs).to_onnx(), rows)
        np.testing.assert_allclose(found[:, 0], theirs.inplace_predict(rows), atol=1e-5)
