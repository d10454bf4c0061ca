import numpy as np
import pandas as pd
import xgboost
from skforecast.model_selection import TimeSeriesFold, backtesting_forecaster
from skforecast.recursive import ForecasterRecursive

DAYS = pd.date_range("2020-01-01", periods=210)


def test_a_weekly_pattern_is_forecast_and_backtested():
    series = pd.Series(np.arange(len(DAYS)) % 7 * 10 + np.random.default_rng(0).normal(size=len(DAYS)), DAYS)
    forecaster = ForecasterRecursive(xgboost.XGBRegressor(n_estimators=50), lags=7)
    forecaster.fit(series[:-14])
    assert (forecaster.predict(14) - series[-14:]).abs().mean() < 2
    folds = TimeSeriesFold(steps=14, initial_train_size=182, refit=True)
    errors, _ = backtesting_forecaster(forecaster, series, folds, "mean_absolute_error", n_jobs=2)
    assert errors.iloc[0, 0] < 3


def test_a_categorical_exogenous_variable_is_used_as_one():
    offers = pd.DataFrame({"offer": pd.Categorical(np.random.default_rng(0).choice(list("abc"), len(DAYS)))}, DAYS)
    series = offers["offer"].map({"a": 10.0, "b": 50.0, "c": 20.0}).astype(float)
    forecaster = ForecasterRecursive(xgboost.XGBRegressor(n_estimators=50), lags=2)
    forecaster.fit(series[:-14], exog=offers[:-14])
    assert forecaster.estimator.get_booster().feature_types[-1] == "c"
    np.testing.assert_allclose(forecaster.predict(14, exog=offers[-14:]), series[-14:], atol=0.1)
