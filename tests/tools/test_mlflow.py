import json
import os
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import hornbeam
from tests.model.derived_models import as_numbers, flats, with_derived_features

REAL_XGBOOST = Path(sys.prefix) / "newest-xgboost"
CODES = np.arange(200) % 4
SERVER = """
import json, sys, mlflow.pyfunc, pandas
predictions = mlflow.pyfunc.load_model(sys.argv[1]).predict(pandas.DataFrame(json.load(sys.stdin)))
print(json.dumps([predictions.tolist(), "hornbeam" in sys.modules]))
"""


@pytest.fixture(scope="module", autouse=True)
def _local_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{folder}/runs.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("tests", artifact_location=str(folder)))


@pytest.fixture
def autolog():
    yield mlflow.xgboost.autolog
    mlflow.xgboost.autolog(disable=True)


def last_run():
    return mlflow.get_run(mlflow.last_active_run().info.run_id)


def serve(folder, X):
    """The predictions of a new process, which has the real XGBoost and no patch, and whether Hornbeam made them."""
    done = subprocess.run(
        [sys.executable, "-c", SERVER, folder],
        input=json.dumps(X.to_dict("list")),
        env=os.environ | {"PYTHONPATH": str(REAL_XGBOOST)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def check_logged_model(X, expected, kind):
    logged = mlflow.last_logged_model()
    assert type(mlflow.xgboost.load_model(logged.model_uri)) is kind
    np.testing.assert_array_equal(mlflow.pyfunc.load_model(logged.model_uri).predict(X), expected)
    requirements = (Path(logged.artifact_location) / "requirements.txt").read_text()
    assert "xgboost==3.5.0" in requirements.split()
    assert "hornbeam" not in requirements
    if not (REAL_XGBOOST / "xgboost").is_dir():
        pytest.skip("XGBoost 3.5.0 needs Python 3.12")
    predictions, used_hornbeam = serve(logged.artifact_location, X)
    assert not used_hornbeam
    np.testing.assert_allclose(predictions, expected, atol=1e-5)


def test_autolog_records_train(autolog, table):
    X, y = table
    autolog()
    scores = {}
    evals = [(xgboost.DMatrix(X[300:], y[300:]), "valid")]
    matrix = xgboost.DMatrix(X[:300], y[:300])
    booster = xgboost.train({"max_depth": 3}, matrix, 200, evals=evals, early_stopping_rounds=2, evals_result=scores)
    run = last_run()
    assert {"max_depth": "3", "num_boost_round": "200"}.items() <= run.data.params.items()
    assert run.data.metrics["best_iteration"] == booster.best_iteration
    history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "valid-rmse")
    assert [metric.value for metric in history] == [*scores["valid"]["rmse"], booster.best_score]
    assert len(run.inputs.dataset_inputs) == 2
    assert mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/feature_importance_weight.json") == booster.get_score()
    check_logged_model(X, booster.predict(xgboost.DMatrix(X)), hornbeam.Booster)


def test_autolog_records_fit(autolog, table):
    X, y = table
    autolog()
    labels = np.digitize(y, [-1, 1])
    model = xgboost.XGBClassifier(n_estimators=5, learning_rate=0.2).fit(X, labels, eval_set=[(X, labels)])
    run = last_run()
    assert {"learning_rate": "0.2", "num_boost_round": "5"}.items() <= run.data.params.items()
    assert run.data.metrics["validation_0-mlogloss"] == model.evals_result()["validation_0"]["mlogloss"][-1]
    check_logged_model(X, model.predict(X), hornbeam.XGBClassifier)


def test_autolog_records_hornbeams_own_train_until_it_is_disabled(autolog, table):
    autolog(log_models=False)
    hornbeam.train({"max_depth": 5}, hornbeam.DMatrix(*table))
    autolog(disable=True)
    hornbeam.train({"max_depth": 4}, hornbeam.DMatrix(*table))
    assert last_run().data.params["max_depth"] == "5"


def check_served_by_hornbeam(folder, X, expected):
    requirements = (Path(folder) / "requirements.txt").read_text().splitlines()
    address = Path(hornbeam.__file__).parents[2].as_uri()
    assert [line.replace(" ", "") for line in requirements if "hornbeam" in line] == [f"hornbeam@{address}"]
    assert serve(folder, X) == [expected.tolist(), True]


def test_a_model_that_xgboost_would_score_differently_brings_hornbeam(table):
    X, y = table
    model = xgboost.XGBClassifier(n_estimators=5).fit(X, np.where(y > 0, "yes", "no"))
    mlflow.xgboost.log_model(model, name="model")
    check_served_by_hornbeam(mlflow.last_logged_model().artifact_location, X, model.predict(X))


def test_a_pipeline_brings_hornbeam(table, tmp_path):
    X, y = table
    pipeline = make_pipeline(xgboost.XGBRegressor(n_estimators=5)).fit(X, y)
    trusted = ["xgboost.core.Booster", "xgboost.sklearn.XGBRegressor"]
    mlflow.sklearn.save_model(pipeline, tmp_path / "model", serialization_format="skops", skops_trusted_types=trusted)
    check_served_by_hornbeam(tmp_path / "model", X, pipeline.predict(X))


def test_other_estimators_are_logged_as_before(table, tmp_path):
    mlflow.sklearn.save_model(Ridge().fit(*table), tmp_path / "model", pip_requirements=[])
    assert not (tmp_path / "model" / "code").exists()


def test_hornbeam_is_never_inferred_by_its_bare_name(monkeypatch):
    # MLflow finds Hornbeam among a pickle's imports only if the install is not editable, and this one is.
    monkeypatch.setattr(mlflow.utils.environment, "_infer_requirements", lambda *_, **__: ["hornbeam==0.2.0", "numpy"])
    address = Path(hornbeam.__file__).parents[2].as_uri()
    assert mlflow.models.infer_pip_requirements("model", "sklearn") == [f"hornbeam @ {address}", "numpy"]


@pytest.mark.parametrize(("missing", "has_patch"), [(np.nan, False), (-1.0, True)])
def test_a_value_that_means_missing_needs_hornbeam(missing, has_patch, table, tmp_path):
    model = xgboost.XGBRegressor(n_estimators=2, missing=missing).fit(*table)
    mlflow.xgboost.save_model(model, tmp_path / "model", pip_requirements=[])
    assert (tmp_path / "model" / "code" / "xgboost.py").exists() == has_patch


@pytest.mark.parametrize("flavor", ["xgboost", "sklearn"])
def test_derived_features_bring_hornbeam(flavor, tmp_path):
    X = flats()[0].assign(town=as_numbers(flats()[0])[:, 3])
    booster = with_derived_features(X)
    if flavor == "xgboost":
        mlflow.xgboost.save_model(booster, tmp_path / "model")
    else:
        model = hornbeam.AutoRegressor().load_model(booster)
        mlflow.sklearn.save_model(model, tmp_path / "model", serialization_format="cloudpickle")
    check_served_by_hornbeam(tmp_path / "model", X, booster.inplace_predict(X))


@pytest.mark.parametrize(
    ("name", "column", "has_patch"),
    [
        ("town", np.array(list("abcd"))[CODES], True),
        ("town", pd.Categorical.from_codes(CODES, list("abcd")), True),
        ("day", pd.to_datetime(CODES, unit="D"), True),
        ("wait", pd.to_timedelta(CODES, unit="s"), True),
        ("age_<25", CODES, True),
        ("dose", pd.Categorical(CODES / 2), True),
        ("lift", pd.Categorical(CODES > 1), True),
        ("note", [None] * len(CODES), True),
        ("shop", pd.Categorical(CODES.astype(np.int8)), True),
        ("count", pd.array(CODES, dtype="Int64"), False),
        ("age_>25", CODES > 1, False),
    ],
)
def test_a_column_that_xgboost_cannot_read_needs_hornbeam(name, column, has_patch, tmp_path):
    model = xgboost.XGBRegressor(n_estimators=2).fit(pd.DataFrame({"code": CODES % 2, name: column}), CODES)
    reloaded = xgboost.Booster(model_file=model.get_booster().save_raw())
    for folder, saved in (("estimator", model), ("booster", reloaded)):
        mlflow.xgboost.save_model(saved, tmp_path / folder, pip_requirements=[])
        assert (tmp_path / folder / "code" / "xgboost.py").exists() == has_patch


def test_a_model_of_plain_text_is_served_by_hornbeam(tmp_path):
    X = pd.DataFrame({"town": np.array(list("abcd"))[CODES], "age_<25": CODES % 2})
    model = xgboost.XGBRegressor(n_estimators=2).fit(X, CODES)
    mlflow.xgboost.save_model(model, tmp_path / "model")
    check_served_by_hornbeam(tmp_path / "model", X, model.predict(X))


def test_an_auto_model_that_left_out_a_column_needs_hornbeam(table, tmp_path):
    X, y = table
    X = X.reset_index(names="id")
    model = hornbeam.AutoRegressor(effort="fast").fit(X, y)
    for folder, saved in (("estimator", model), ("booster", model.get_booster())):
        mlflow.xgboost.save_model(saved, tmp_path / folder, pip_requirements=[])
        assert (tmp_path / folder / "code" / "xgboost.py").exists()
        np.testing.assert_array_equal(mlflow.pyfunc.load_model(tmp_path / folder).predict(X), model.predict(X))
