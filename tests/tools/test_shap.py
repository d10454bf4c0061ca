import numpy as np
import pandas as pd
import pytest
import shap
import xgboost


@pytest.fixture(params=["regression", "binary", "multiclass", "booster"])
def fit(request, table):
    _, y = table

    def fit_to(X):
        if request.param == "booster":
            return xgboost.train({"max_depth": 3}, xgboost.DMatrix(X, y, enable_categorical=True), 10)
        if request.param == "regression":
            return xgboost.XGBRegressor(n_estimators=10, max_depth=3).fit(X, y)
        labels = np.digitize(y, [0] if request.param == "binary" else [-1, 1.5])
        return xgboost.XGBClassifier(n_estimators=10, max_depth=3).fit(X, labels)

    return fit_to


def predict(model, X, **kind):
    """The booster's own values, with the classes on the last axis as shap has them."""
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    values = np.moveaxis(booster.predict(xgboost.DMatrix(X), strict_shape=True, **kind), 1, -1)
    return values[..., 0] if values.shape[-1] == 1 else values


@pytest.mark.parametrize("has_categories", [False, True])
def test_tree_explainer_gives_the_boosters_values(fit, table, has_categories):
    X, _ = table
    X = X.assign(a=pd.qcut(X["a"], 6, labels=list("dbface"))) if has_categories else X.mask(X > 1.8)
    model = fit(X)
    explainer = shap.TreeExplainer(model)
    explanation = explainer(X)
    expected = predict(model, X, pred_contribs=True)
    np.testing.assert_allclose(explanation.values, expected[:, :-1], atol=1e-5)
    np.testing.assert_allclose(explanation.base_values, expected[:, -1], atol=1e-5)
    pairs = predict(model, X[:20], pred_interactions=True)
    np.testing.assert_allclose(explainer.shap_interaction_values(X[:20]), pairs[:, :-1, :-1], atol=1e-5)


def test_values_against_background_data_add_up_to_the_margin(fit, table):
    """Here shap walks the trees itself, as it has read them from the model's bytes."""
    X, _ = table
    model = fit(X)
    explainer = shap.Explainer(model, X[:50])
    explanation = explainer(X[50:100])
    assert isinstance(explainer, shap.TreeExplainer)
    margins = predict(model, X[:100], output_margin=True)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, margins[50:], atol=1e-4)
    np.testing.assert_allclose(explanation.base_values[0], margins[:50].mean(axis=0), atol=1e-4)
