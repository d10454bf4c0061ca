import pickle
import warnings

import numpy as np
import pytest

import hornbeam as hb

LOG = {"target_transform": "log", "max_depth": 3}


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 3)).astype(np.float32)
    return X, np.exp(5 + 0.6 * X[:, 0] + 0.8 * random.normal(size=len(X))).astype(np.float32)


@pytest.mark.parametrize("shift", [0, 200])
@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
def test_under_mae_it_is_training_on_the_logarithm(data, shift, objective):
    X, y = data
    matrix, log = hb.DMatrix(X, y), {}
    params = LOG | {"target_shift": shift, "eval_metric": "mae", "objective": objective}
    model = hb.train(params, matrix, 10, [(matrix, "all")], evals_result=log, verbose_eval=False)
    by_hand = hb.train({"max_depth": 3, "objective": objective}, hb.DMatrix(X, np.log(y.astype(float) + shift)), 10)
    predictions = model.predict(matrix)
    np.testing.assert_allclose(predictions + shift, np.exp(by_hand.predict(matrix)), rtol=1e-4)
    assert log["all"]["mae"][-1] == pytest.approx(np.abs(predictions - y).mean(), rel=1e-5)
    np.testing.assert_array_equal(model.inplace_predict(X[:1]), predictions[:1])
    shap = model.predict(matrix, pred_contribs=True)
    np.testing.assert_allclose(shap.sum(axis=1), np.log(predictions + shift), rtol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_under_rmse_it_predicts_the_mean(data, weighted):
    X, y = data
    weights = np.where(y > 200, 3.0, 1.0) if weighted else None
    matrix = hb.DMatrix(X, y, weight=weights)

    def ratio(metric, rounds):
        predictions = hb.train(LOG | {"eval_metric": metric}, matrix, 30).predict(matrix, iteration_range=(0, rounds))
        return np.average(predictions, weights=weights) / np.average(y, weights=weights)

    assert ratio("rmse", 30) == pytest.approx(1, abs=0.01)
    assert ratio("rmse", 12) == pytest.approx(1, abs=0.03)
    assert ratio("mae", 30) < 0.85


def test_cv_and_the_estimator_score_on_the_original_scale(data):
    X, y = data
    params = LOG | {"target_shift": 1, "eval_metric": "mae"}
    result = hb.cv(params, hb.DMatrix(X, y), 10, details=True, as_pandas=False)
    assert result.table["test-mae-mean"][-1] == pytest.approx(np.abs(result.predictions - y).mean(), rel=1e-4)
    pytest.importorskip("sklearn")
    expected = hb.train(params, hb.DMatrix(X, y), 10).inplace_predict(X)
    np.testing.assert_array_equal(hb.XGBRegressor(n_estimators=10, **params).fit(X, y).predict(X), expected)


def test_a_reloaded_model_trains_on_alike(data):
    matrix, params = hb.DMatrix(*data), LOG | {"target_shift": 3}
    half = hb.train(params, matrix, 4)
    with pytest.warns(UserWarning, match="target_shift=3"):
        file = half.save_raw()
    for source in (file, pickle.loads(pickle.dumps(half))):
        whole = hb.train({}, matrix, 4, xgb_model=source)
        assert whole._model.objective == "reg:squarederror"
        np.testing.assert_array_equal(whole.predict(matrix), hb.train(params, matrix, 8).predict(matrix))
    with pytest.raises(ValueError, match="target_shift=3"):
        half.to_xgboost()


def test_xgboost_scores_an_unshifted_model_alike(data, xgboost):
    X, y = data
    model = hb.train(LOG | {"objective": "reg:quantileerror", "quantile_alpha": 0.8}, hb.DMatrix(X, y), 8)
    with warnings.catch_warnings(action="error"):
        theirs = model.to_xgboost()
    np.testing.assert_allclose(theirs.inplace_predict(X), model.inplace_predict(X), rtol=1e-5)
    back = hb.Booster(model_file=theirs[:3].save_raw())
    np.testing.assert_allclose(back.inplace_predict(X), model[:3].inplace_predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (LOG | {"target_shift": -50}, "above 50.*larger target_shift"),
        ({"target_shift": 1}, "needs target_transform"),
        (LOG | {"objective": "reg:gamma"}, "does not suit"),
        (LOG | {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, "one quantile_alpha"),
    ],
)
def test_unsuitable_settings_are_refused(data, params, message):
    with pytest.raises(ValueError, match=message):
        hb.train(params, hb.DMatrix(*data), 1)


FAR_FROM_ZERO = [
    LOG,
    LOG | {"eval_metric": "mae"},
    LOG | {"target_shift": 1e12},
    LOG | {"objective": "reg:absoluteerror"},
    LOG | {"objective": "reg:quantileerror", "quantile_alpha": 0.5},
    {"objective": "count:poisson"},
    {"objective": "reg:gamma"},
    {"objective": "reg:tweedie"},
]


@pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")
@pytest.mark.parametrize(("centre", "unit"), [(1.7e9, 1000), (1, 1e-7), (1e-20, 1e-26)])
@pytest.mark.parametrize("params", FAR_FROM_ZERO, ids=str)
def test_labels_whose_float32_logarithms_are_equal_are_learned(data, params, centre, unit):
    X = data[0][:1000]
    y = centre + unit * X[:, 0].astype(np.float64)
    params = params | {"target_shift": 600 * centre} if "target_shift" in params else params
    matrix, log = hb.DMatrix(X, y), {}
    metrics = {"eval_metric": ["mae", params.get("eval_metric", "rmse")]}
    half = hb.train(params | metrics, matrix, 20).save_raw()
    model = hb.train({}, matrix, 20, [(matrix, "all")], evals_result=log, verbose_eval=False, xgb_model=half)
    predictions = model.inplace_predict(X)
    assert 1 - np.mean((predictions - y) ** 2) / y.var() > 0.99
    assert log["all"]["mae"][-1] == pytest.approx(abs(predictions - y).mean(), rel=1e-3, abs=0)
    np.testing.assert_array_equal(predictions, hb.train(params | metrics, matrix, 40).predict(matrix))


def test_only_one_of_several_columns_need_be_far_from_zero(data):
    X = data[0][:1000]
    labels = np.column_stack([1.7e9 + 1000 * X[:, 0].astype(np.float64), 5.0 * (X[:, 1] > 0)])
    predictions = hb.train({"objective": "count:poisson"}, hb.DMatrix(X, labels), 40).inplace_predict(X)
    assert (np.mean((predictions - labels) ** 2, axis=0) < 0.01 * labels.var(axis=0)).all()


def test_the_scale_of_the_margins_cannot_change(data):
    matrix = hb.DMatrix(*data)
    with pytest.raises(ValueError, match="fitted to the labels themselves"):
        hb.train(LOG, matrix, 1, xgb_model=hb.train({}, matrix, 1))
    with pytest.raises(ValueError, match="custom objective"):
        hb.train(LOG, matrix, 1, obj=lambda margins, _: (margins, np.ones_like(margins)))
