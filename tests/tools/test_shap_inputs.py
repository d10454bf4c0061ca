"""shap reads columns and categories as ``predict`` does, with background data and without."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import shap
import xgboost
from scipy import sparse

import hornbeam

SMALL = {"n_estimators": 10, "max_depth": 3}
CODES = np.arange(200) % 4
SIZES = np.random.default_rng(0).normal(size=200)
Y = SIZES + np.array([0, 10, 3, 20])[CODES]

every_explainer = pytest.mark.parametrize(
    "make_explainer",
    [
        lambda model, _: shap.TreeExplainer(model),
        lambda model, rows: shap.TreeExplainer(model, rows[:50]),
        lambda model, rows: shap.Explainer(model, rows[:50]),
    ],
    ids=["no background", "background", "masker"],
)


def shops(labels, codes=CODES):
    return pd.DataFrame({"size": SIZES, "shop": pd.Categorical.from_codes(codes, labels)})


def assert_adds_up(explainer, rows, predictions):
    explanation = explainer(rows)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, predictions, atol=1e-4)
    if explainer.data is not None:
        np.testing.assert_allclose(explanation.base_values, predictions[:50].mean(), atol=1e-4)
        np.testing.assert_allclose(explainer.model.predict(rows), predictions, atol=1e-4)


@every_explainer
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("names", [["c", "a", "b"], ["id", "b", "c", "a"], ["a", "b", "c", "id"]])
def test_values_follow_the_frames_columns(make_explainer, n_classes, names, table):
    X, y = table
    model = xgboost.XGBClassifier(**SMALL).fit(X, pd.qcut(y, n_classes, labels=False))
    given = X.assign(id="unused")[names]
    order = [[*X.columns, "id"].index(name) for name in names]
    usual = make_explainer(model, X)
    explainer = make_explainer(model, given)

    explanation = explainer(given[:20])
    assert explanation.feature_names == names
    with_id = np.insert(usual.shap_values(X[:20]), 3, 0, axis=1)
    np.testing.assert_array_equal(explanation.values, with_id[:, order])
    np.testing.assert_array_equal(explainer.shap_values(X=X[:20]), with_id[:, :3])
    if explainer.data is None:  # shap has no interactions against background data
        pairs = np.insert(np.insert(usual.shap_interaction_values(X[:20]), 3, 0, axis=1), 3, 0, axis=2)
        np.testing.assert_array_equal(explainer.shap_interaction_values(given[:20]), pairs[:, order][:, :, order])


@every_explainer
def test_a_column_that_an_auto_model_left_out_gets_nothing(make_explainer, table):
    X, y = table
    X = X.reset_index(names="id")
    model = hornbeam.AutoRegressor(effort="fast").fit(X, y)
    explainer = make_explainer(model.get_booster(), X)
    assert_adds_up(explainer, X, model.predict(X))
    assert not explainer.shap_values(X)[:, 0].any()


@every_explainer
def test_columns_that_cannot_be_matched_are_refused_by_name(make_explainer, table):
    X, y = table
    model = xgboost.XGBRegressor(**SMALL).fit(X, y)
    explainer = make_explainer(model, X)
    with pytest.raises(ValueError, match="lacks 1 of the model's 3 columns: 'c'"):
        explainer(X.rename(columns={"c": "d"}))
    reordered = X[["c", "b", "a"]]
    for rows in (xgboost.DMatrix(reordered), pl.DataFrame(reordered.to_dict("list")), reordered.iloc[0]):
        with pytest.raises(ValueError, match="has the columns 'c', 'b', 'a'"):
            explainer.shap_values(rows)


def test_an_array_is_refused_after_background_data_in_another_order(table):
    X, y = table
    reordered = X[["c", "b", "a"]]
    explainer = shap.TreeExplainer(xgboost.XGBRegressor(**SMALL).fit(X, y), reordered[:50])
    with pytest.raises(ValueError, match="order of these rows' columns is unclear"):
        explainer(reordered.to_numpy())


@every_explainer
def test_rows_without_the_models_names_are_read_by_position(make_explainer, table):
    X, y = table
    model = xgboost.XGBRegressor(**SMALL).fit(X, y)
    for rows in (X.to_numpy(), X.add_prefix("plotted ")):
        assert_adds_up(make_explainer(model, rows), rows, model.predict(X))


def test_one_row_and_an_array_are_explained_against_a_frame(table):
    X, y = table
    explainer = shap.TreeExplainer(xgboost.XGBRegressor(**SMALL).fit(X, y), X[:50])
    assert explainer(X[:2].to_numpy()).feature_names == ["a", "b", "c"]
    for row in (X.iloc[0], X.to_numpy()[0]):
        np.testing.assert_array_equal(explainer.shap_values(row), explainer.shap_values(X[:1])[0], strict=True)


@every_explainer
@pytest.mark.parametrize("labels", [[1, 2, 3, 4], [3, 2, 1, 0], [0.5, 1.5, 2.5, 7.0], ["w", "z", "y", "x"]])
def test_levels_are_matched_by_label(make_explainer, labels):
    X = shops(labels, np.where(SIZES > 1.5, -1, CODES))
    model = xgboost.XGBRegressor(**SMALL).fit(X, Y)
    unknown = "v" if isinstance(labels[0], str) else 9
    for shop in (
        X["shop"],
        np.asarray(X["shop"]),
        X["shop"].cat.reorder_categories(labels[::-1]),
        X["shop"].cat.rename_categories({labels[1]: unknown}),
    ):
        rows = X.assign(shop=shop)
        explainer = make_explainer(model, rows)
        assert_adds_up(explainer, rows, model.predict(rows))
        assert_adds_up(pickle.loads(pickle.dumps(explainer)), rows, model.predict(rows))


@pytest.mark.parametrize("labels", [[10, 30, 20, 40], ["w", "z", "y", "x"]])
def test_codes_that_cannot_be_labels_are_accepted(labels):
    X = shops(labels)
    model = xgboost.XGBRegressor(**SMALL).fit(X, Y)
    for rows in (X.assign(shop=CODES), np.c_[SIZES, CODES]):
        assert_adds_up(shap.TreeExplainer(model, rows[:50]), rows, model.predict(X))


def test_numbers_that_may_be_codes_or_labels_are_refused():
    model = xgboost.XGBRegressor(**SMALL).fit(shops([1, 2, 3, 4]), Y)
    with pytest.raises(ValueError, match=r"column 'shop' holds .* positions or labels"):
        shap.TreeExplainer(model, np.c_[SIZES, CODES + 1][:50])


@every_explainer
@pytest.mark.parametrize("unknown", [0, 7])
def test_an_unknown_bare_code_is_missing(make_explainer, unknown):
    X = np.c_[SIZES, np.where(CODES == 3, np.nan, 2 * CODES + 1)]
    model = xgboost.XGBRegressor(**SMALL, feature_types=["q", "c"]).fit(X, Y)
    X[::3, 1] = unknown
    assert_adds_up(make_explainer(model, X), X, model.predict(X))


@every_explainer
def test_a_levels_code_is_not_taken_for_the_value_that_means_missing(make_explainer):
    X = shops(["w", "x", "y", "z"]).assign(size=SIZES.round())
    model = xgboost.XGBRegressor(**SMALL, missing=1).fit(X, Y)
    assert_adds_up(make_explainer(model, X), X, model.predict(X))


@every_explainer
def test_an_entry_that_a_sparse_matrix_does_not_store_is_zero(make_explainer):
    X = np.c_[SIZES, CODES - 1]
    model = xgboost.XGBRegressor(**SMALL).fit(X, Y)
    rows = sparse.csr_matrix(X)
    assert_adds_up(make_explainer(model, rows), rows, model.predict(rows))


@every_explainer
def test_a_number_just_below_a_threshold_is_rounded_as_in_predict(make_explainer):
    model = xgboost.XGBRegressor(**SMALL).fit(np.c_[SIZES, CODES], Y)
    rows = np.c_[SIZES, (CODES + 1) / 2 - 1e-7]
    assert_adds_up(make_explainer(model, rows), rows, model.predict(rows))
