"""Scripts as widely read tutorials write them, with only the import changed."""

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split

import hornbeam as xgb
from hornbeam.sklearn import XGBClassifier


def test_iris_and_its_dumps(tmp_path):
    iris = load_iris()
    X_train, X_test, y_train, y_test = train_test_split(iris.data, iris.target, test_size=0.2, random_state=42)
    model = XGBClassifier(use_label_encoder=False)
    model.fit(X_train, y_train, eval_metric="logloss")
    assert accuracy_score(y_test, model.predict(X_test)) > 0.95

    model._Booster.dump_model(tmp_path / "dump.txt", with_stats=True)
    assert (tmp_path / "dump.txt").read_text().count("booster[") == len(model._Booster.get_dump()) == 300
    assert model._Booster.get_dump()[0].startswith("0:[f2<")
    assert model._Booster.trees_to_dataframe().Tree.nunique() == 300


def test_early_stopping_and_metrics_as_arguments_of_fit(capsys):
    X, y = load_iris(return_X_y=True)
    model = XGBClassifier(nthread=2, seed=27, silent=True, missing=None, objective="binary:logistic")
    sets = [(X[::2], y[::2]), (X[1::2], y[1::2])]
    model.fit(*sets[0], early_stopping_rounds=3, eval_metric=["logloss", "error"], eval_set=sets, verbose=True)
    assert model.best_score == pytest.approx(1 - model.score(*sets[1]))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(model.evals_result()["validation_1"]["error"]) == model.best_iteration + 4


@pytest.mark.parametrize("count", ["n_estimators", "num_boost_round", "num_round"])
def test_a_round_count_under_any_name(count):
    model = xgb.XGBRegressor(objective="reg:linear", silent=1, **{count: 7}).fit(np.eye(9), np.arange(9))
    assert model.get_booster().num_boosted_rounds() == model.get_num_boosting_rounds() == 7
