"""A model that was trained with a base margin, told what to use where there is none."""

import pickle

import numpy as np
import pytest
from sklearn.inspection import partial_dependence, permutation_importance

import hornbeam as hb
from hornbeam import interpret

_rng = np.random.default_rng(0)
X = _rng.normal(size=(400, 3)).astype(np.float32)
EXPOSURE = _rng.uniform(0.2, 2, 400)
CLAIMS = _rng.poisson(EXPOSURE * np.exp(X[:, 0]))


@pytest.fixture
def model():
    estimator = hb.XGBRegressor(objective="count:poisson", n_estimators=10, max_depth=2, base_score=2)
    return estimator.fit(X, CLAIMS, base_margin=np.log(EXPOSURE))


@pytest.mark.parametrize(
    ("params", "label", "default"),
    [
        ({}, CLAIMS, 0),
        ({}, CLAIMS + 1e9, 1e9 + 0.25),
        ({}, np.column_stack([CLAIMS, X[:, 1]]), [1, -2]),
        ({"objective": "count:poisson"}, CLAIMS, -0.7),
        ({"objective": "reg:squaredlog1perror"}, CLAIMS, 0.3),
        ({"target_transform": "log", "target_shift": 1}, CLAIMS, 0.3),
        ({"objective": "binary:logistic"}, CLAIMS > 0, -3),
        ({"objective": "binary:logitraw"}, CLAIMS > 0, -3),
        ({"objective": "multi:softprob", "num_class": 3}, CLAIMS.clip(0, 2), [0.5, 0, -1]),
        ({"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.8]}, CLAIMS, 0),
    ],
)
@pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")
def test_the_default_is_that_margin_in_every_row(params, label, default):
    n_outputs = hb.train(params, hb.DMatrix(X, label), 0)._model.forest.n_outputs
    constant = np.full((len(X), n_outputs), default, np.float64)
    booster = hb.train(params, hb.DMatrix(X, label, base_margin=constant + X[:, [1]] / 4), 3)
    expected, shifted = (booster.inplace_predict(X, base_margin=constant + shift) for shift in (0, 1))
    booster.set_default_base_margin(default)
    for each in (booster, hb.Booster(model_file=booster.save_raw()), pickle.loads(pickle.dumps(booster))):
        np.testing.assert_array_equal(each.inplace_predict(X), expected)
        np.testing.assert_array_equal(each.inplace_predict(X[:1]), expected[:1])
        np.testing.assert_array_equal(each.inplace_predict(X, base_margin=constant + 1), shifted)
    objective = booster._params.objective
    np.testing.assert_allclose(objective.to_margin(booster._model.base_score), constant[0], rtol=1e-6, atol=1e-5)


def test_tools_that_pass_only_features(model):
    with pytest.raises(ValueError, match="set_default_base_margin"):
        partial_dependence(model, X, [0])
    assert model.set_default_base_margin(0) is model
    curve = partial_dependence(model, X, [0], grid_resolution=5)["average"][0]
    assert curve[-1] > 4 * curve[0]
    importance = permutation_importance(model, X, CLAIMS / EXPOSURE, sample_weight=EXPOSURE, random_state=0)
    assert importance.importances_mean.argmax() == 0
    values, bias = interpret.shap_values(model, X)
    np.testing.assert_allclose(np.exp(values.sum(axis=1) + bias), model.predict(X), rtol=1e-5)


def test_xgboost_predicts_the_same(model):
    pytest.importorskip("xgboost")
    model.set_default_base_margin(-0.5)
    np.testing.assert_allclose(model.to_xgboost().predict(X), model.predict(X), rtol=1e-5)


def test_onnx_has_no_input_for_the_margin(model):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(model.set_default_base_margin(-0.5).to_onnx().SerializeToString())
    np.testing.assert_allclose(session.run(None, {"features": X})[0][:, 0], model.predict(X), rtol=1e-5)


def test_a_new_default_replaces_the_old_but_not_in_copies(model):
    booster = model.set_default_base_margin(0).get_booster()
    copy = booster.copy()
    before = booster.inplace_predict(X[:2])
    booster.set_default_base_margin(1)
    np.testing.assert_allclose(booster.inplace_predict(X[:2]), np.e * before, rtol=1e-5)
    np.testing.assert_array_equal(copy.inplace_predict(X[:2]), before)


def test_none_and_further_training_end_the_default(model):
    booster = model.set_default_base_margin(0).get_booster()
    trained_on = hb.train({}, hb.DMatrix(X, CLAIMS, base_margin=np.log(EXPOSURE)), 1, xgb_model=booster)
    booster.set_default_base_margin(None)
    for each in (booster, trained_on):
        with pytest.raises(ValueError, match="trained with a base_margin"):
            each.inplace_predict(X)


@pytest.mark.parametrize("margin", [np.nan, -np.inf, 365, -365, np.log(EXPOSURE), "none"])
def test_a_bad_default_changes_nothing(model, margin):
    before = model.get_booster().save_raw()
    with pytest.raises(ValueError, match="default base margin"):
        model.set_default_base_margin(margin)
    assert model.get_booster().save_raw() == before
