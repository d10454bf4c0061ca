"""scikit-learn's own checks of an estimator."""

from sklearn.utils.estimator_checks import parametrize_with_checks

import hornbeam as xgb

WEIGHTS = ("check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data")


def expected_failures(estimator):
    reason = "it asks for 1e-7, and predictions are float32; test_estimators.py checks to that precision"
    if isinstance(estimator, xgb.XGBRFRegressor | xgb.XGBRFClassifier):
        reason = "a weighted row is sampled once, and its copies one by one"
    return dict.fromkeys(WEIGHTS, reason) | {"check_regressor_multioutput": "predictions are float32, as XGBoost's are"}


@parametrize_with_checks(
    [
        xgb.XGBRegressor(n_estimators=10),
        xgb.XGBClassifier(n_estimators=10),
        xgb.XGBRFRegressor(n_estimators=10),
        xgb.XGBRFClassifier(n_estimators=10),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learns_check(estimator, check):
    check(estimator)
