import flaml
import pytest

import hornbeam


@pytest.mark.parametrize("learner", ["xgboost", "xgb_limitdepth"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_automl_tunes_our_estimators(task, learner, table):
    X, y = table
    y = y if task == "regression" else y > 0
    automl = flaml.AutoML()
    automl.fit(X[:300], y[:300], task=task, estimator_list=[learner], max_iter=12, time_budget=600, seed=0, verbose=0)
    assert isinstance(automl.model.estimator, hornbeam.XGBModel)
    assert automl.score(X[300:], y[300:]) > 0.7
