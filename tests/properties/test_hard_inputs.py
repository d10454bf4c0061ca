"""Inputs that invite a wrong answer without an error, on every route."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import hornbeam as xgb

pytestmark = pytest.mark.filterwarnings("ignore:.*XGBoost")

X = np.random.default_rng(0).normal(size=(400, 2))
Y = 2 * X[:, 0] + X[:, 1]
FRAME = pd.DataFrame(X, columns=["a", "b"])
STEPS = np.arange(400) % 4
METHODS = ["hist", "approx", "exact"]

UNITS = {
    "tiny target": (X, Y * 1e-30),
    "huge target": (X, Y * 1e36),
    "distant target": (X, Y - 1e13),
    "subnormal features": (X * 1e-310, Y),
    "huge features": (X * 1e300, Y),
    "distant features and target": (X + 1e13, Y + 1e9),
    "infinite features": (np.where(np.abs(X) > 2, X * np.inf, X + 1e9), Y),
    "integer dates": ((20180130 + STEPS)[:, None], STEPS % 2),
    "sparse integer dates": (scipy.sparse.csr_array((20180130 + STEPS)[:, None]), STEPS % 2),
    "ids of 16 digits": ((4 * 10**15 + STEPS)[:, None], STEPS % 2),
    "ids of 19 digits, far apart": ((2**62 + 10**6 * STEPS)[:, None], STEPS % 2),
    "milliseconds": (pd.DataFrame({"at": pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS, "ms")}), STEPS % 2),
}


def column(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def fitted(data, label, **fields):
    return xgb.train({"eta": 1, "lambda": 0}, xgb.DMatrix(data, label, **fields), 2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", UNITS)
def test_any_units_are_learned_alike_on_every_route(case, method):
    (data, label), params = UNITS[case], {"tree_method": method}
    matrix = xgb.DMatrix(data, label)
    booster = xgb.train(params, matrix, 30)
    expected = booster.predict(matrix)
    assert r2_score(label, expected.astype(float)) > 0.95
    assert r2_score(label, xgb.cv(params, matrix, 30, details=True).predictions.astype(float)) > 0.95
    assert_array_equal(booster.inplace_predict(data[:1]), expected[:1])
    assert_array_equal(xgb.Booster(model_file=booster.save_raw("json")).inplace_predict(data), expected)
    assert_array_equal(xgb.XGBRegressor(n_estimators=30, **params).fit(data, label).predict(data), expected)
    resumed = xgb.train({}, xgb.QuantileDMatrix(data, label), 10, xgb_model=booster[:20].save_raw())
    assert_array_equal(resumed.predict(matrix), expected)
    sums = booster.predict(matrix, pred_contribs=True).sum(axis=1, dtype=float)
    assert_allclose(sums, expected, rtol=0, atol=1e-3 * np.ptp(label))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("container", [np.array, pd.DataFrame, lambda array: array.astype(object)])
def test_integers_that_float64_would_merge_are_refused_in_training(container, method):
    data = container(np.column_stack([STEPS, -(2**60) + STEPS]))
    with pytest.raises(ValueError, match=r"column '?1'? holds integers such as -11529.*subtract a constant"):
        xgb.train({"tree_method": method}, xgb.QuantileDMatrix(data, STEPS))


@pytest.mark.parametrize(("trained", "given"), [("f4", "f8"), ("f8", "f4")])
def test_fractional_levels_match_in_either_precision(trained, given):
    doses = np.array([0.1, 0.2, 0.3, 0.7])
    booster, rows = fitted(column(doses.astype(trained)[STEPS], "category"), STEPS), doses.astype(given)
    for data in column(rows), column(rows, "category"), rows[:, None]:
        assert_allclose(booster.inplace_predict(data), [0, 1, 2, 3], atol=1e-5)


def test_a_level_is_itself_even_if_it_equals_the_missing_marker():
    labels = np.array([1, -999, 5, np.nan])
    booster = fitted(column(labels[STEPS], "category"), STEPS, missing=-999)
    for data in column(labels), column(labels, "category"), labels[:, None]:
        assert_allclose(booster.inplace_predict(data), [0, 1, 2, 3], atol=1e-5)


def test_numbers_among_text_match_as_integers_or_floats():
    booster = fitted(column(np.array([1, 2, 3, "many"], object)[STEPS]), STEPS)
    assert_allclose(booster.inplace_predict(column([1.0, 2.0, 3.0, "many"])), [0, 1, 2, 3], atol=1e-5)


@pytest.mark.parametrize("rows", [np.array([[10.0]]), np.array([[1], [2]], object)])
def test_numbers_that_spell_text_levels_are_not_taken_for_positions(rows):
    booster = fitted(np.array([1, 2, 10, "many"], object)[STEPS, None], STEPS)
    with pytest.raises(ValueError, match="may be positions or labels"):
        booster.inplace_predict(rows)


def test_feature_names_do_not_swap_a_frames_columns():
    with pytest.raises(ValueError, match="own names in another order"):
        xgb.DMatrix(FRAME[["b", "a"]], feature_names=["a", "b"])


def test_feature_weights_follow_their_columns_when_training_on():
    start = xgb.train({}, xgb.DMatrix(FRAME, Y), 0)
    swapped = xgb.DMatrix(FRAME[["b", "a"]], Y, feature_weights=[1, 0])
    assert xgb.train({"colsample_bytree": 0.5}, swapped, 5, xgb_model=start).get_score().keys() == {"b"}


def test_feature_types_do_not_land_on_other_columns_of_an_evaluation_set():
    frame, model = FRAME.assign(c=STEPS), xgb.XGBRegressor(n_estimators=5, feature_types=["q", "q", "c"])
    model.fit(frame, STEPS, eval_set=[(frame, STEPS), (frame[["c", "a", "b"]], STEPS)], verbose=False)
    assert model.evals_result()["validation_0"] == model.evals_result()["validation_1"]


def test_an_index_that_shows_rows_out_of_step_is_refused():
    frame = FRAME.sample(300, random_state=0)
    label, resorted = pd.Series(Y)[frame.index], frame.sort_values("a")
    for attempt in (
        lambda: xgb.DMatrix(resorted, label),
        lambda: xgb.QuantileDMatrix(resorted, label.to_numpy(), weight=label.abs()),
        lambda: xgb.XGBClassifier().fit(resorted, label > 0),
        lambda: xgb.XGBClassifier().fit(frame, label > 0, eval_set=[(resorted, label > 0)]),
        lambda: fitted(frame, label).inplace_predict(resorted, base_margin=label),
    ):
        with pytest.raises(ValueError, match=r"the index of \w+ lists the data's rows in another order"):
            attempt()


def test_a_fresh_index_leaves_rows_paired_by_position():
    frame = FRAME.sample(frac=1, random_state=0)
    label = pd.Series(Y)[frame.index]
    expected = fitted(frame, label).save_raw()
    assert fitted(frame.reset_index(drop=True), label).save_raw() == expected
    assert fitted(frame, label.reset_index(drop=True)).save_raw() == expected


def test_nan_in_a_list_of_text_is_no_class():
    with pytest.raises(ValueError, match="the first is nan, at row 399"):
        xgb.XGBClassifier().fit(X, ["yes", "no", "no"] * 133 + [np.nan])


def test_query_ids_are_neither_rounded_nor_invented():
    assert len(xgb.DMatrix(X, qid=(2**60 + STEPS).astype(object)).get_group()) == 4
    with pytest.raises(ValueError, match=r"qid is missing.*at row 399"):
        xgb.DMatrix(X, qid=["a", "b", "c"] * 133 + [np.nan])


@pytest.mark.parametrize("qid", [np.arange(400), STEPS])
def test_groups_without_a_pair_to_rank_are_refused(qid):
    with pytest.raises(ValueError, match="needs a group with two different labels"):
        xgb.XGBRanker().fit(X, STEPS % 2, qid=qid)


def test_quantities_that_became_text_are_read_as_numbers_unless_declared_levels():
    text = [" ", *X[1:, 0].round(3).astype(str).tolist()]
    for data in column(text), column([" ", *X[1:, 0]]), pl.DataFrame({"c": text}), np.column_stack([X[:, 0], text]):
        assert fitted(data, Y).feature_types[-1] == "float"
    for data in column(text, "category"), pl.DataFrame({"c": text}).cast(pl.Categorical):
        booster = fitted(data, Y)
        assert_array_equal(booster.predict(xgb.DMatrix(column(text))), booster.inplace_predict(data))
    assert fitted(column([f"{code:05}" for code in range(400)]), Y).feature_types == ["c"]


@pytest.mark.parametrize(("gap", "params"), [(np.nan, {}), (0, {"tree_method": "exact", "default_direction": "left"})])
def test_a_sparse_model_that_xgboost_would_misread_says_so(gap, params):
    data = scipy.sparse.csr_array(np.where(X > 1, gap, X * (STEPS > 0)[:, None]))
    booster = xgb.train(params, xgb.DMatrix(data, Y))
    with pytest.warns(UserWarning, match="zeros for missing values"):
        booster.save_raw()


def test_a_setting_of_another_objective_is_reported():
    with pytest.warns(UserWarning, match="multi:softprob makes no use of scale_pos_weight"):
        xgb.XGBClassifier(n_estimators=1, scale_pos_weight=9).fit(X, STEPS)
    with pytest.warns(UserWarning, match="reg:squarederror makes no use of quantile_alpha"):
        xgb.cv({"quantile_alpha": 0.9}, xgb.DMatrix(X, Y), 1)
    with warnings.catch_warnings(action="error"):
        xgb.train({"quantile_alpha": 0.9, "eval_metric": "quantile", "scale_pos_weight": 1}, xgb.DMatrix(X, Y), 1)


@pytest.mark.parametrize("params", [{"rate_drop": 0.3}, {"num_parallel_tree": 3, "subsample": 0.5}])
def test_early_stopping_in_cv_with_base_margins_keeps_the_models_that_it_scored(params):
    matrix = xgb.DMatrix(X, Y + 9 * STEPS + np.random.default_rng(1).normal(size=400), base_margin=9 * STEPS)
    result = xgb.cv(params, matrix, 200, early_stopping_rounds=3, details=True)
    scores = [model._scores(fold.test)["rmse"] for model, fold in zip(result.models, result.folds, strict=True)]
    assert len(result.table) < 100
    assert np.mean(scores) == pytest.approx(result.table["test-rmse-mean"].iloc[-1], rel=1e-5)
