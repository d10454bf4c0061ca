import optuna
import pytest
import xgboost
from optuna_integration import XGBoostPruningCallback

ROUNDS = 8


def with_train(trial, X, y, rate):
    scores = {}
    matrix = xgboost.DMatrix(X, y)
    callbacks = [XGBoostPruningCallback(trial, "valid-rmse")]
    xgboost.train({"eta": rate}, matrix, ROUNDS, [(matrix, "valid")], evals_result=scores, callbacks=callbacks)
    return scores["valid"]["rmse"][-1]


def with_cv(trial, X, y, rate):
    callbacks = [XGBoostPruningCallback(trial, "test-rmse")]
    return xgboost.cv({"eta": rate}, xgboost.DMatrix(X, y), ROUNDS, callbacks=callbacks)["test-rmse-mean"].iloc[-1]


def with_fit(trial, X, y, rate):
    callbacks = [XGBoostPruningCallback(trial, "validation_0-rmse")]
    model = xgboost.XGBRegressor(n_estimators=ROUNDS, learning_rate=rate, callbacks=callbacks)
    return model.fit(X, y, eval_set=[(X, y)]).evals_result()["validation_0"]["rmse"][-1]


@pytest.mark.parametrize("score", [with_train, with_cv, with_fit])
def test_a_poor_trial_is_pruned(score, table):
    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1, n_warmup_steps=2))
    study.optimize(lambda trial: score(trial, *table, [0.3, 0.001][trial.number]), n_trials=2)
    good, poor = study.trials
    assert (good.state.name, len(good.intermediate_values)) == ("COMPLETE", ROUNDS)
    assert good.intermediate_values[ROUNDS - 1] == pytest.approx(good.value)
    assert (poor.state.name, len(poor.intermediate_values)) == ("PRUNED", 3)
