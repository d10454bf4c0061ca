import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import SparkSession, functions

import hornbeam
from hornbeam import collective
from hornbeam.api.callbacks import TrainingCallback, TrainingCheckPoint
from hornbeam.spark import SparkXGBClassifier, SparkXGBRanker, SparkXGBRegressor, SparkXGBRegressorModel, stage
from tests.data.text.random_tables import text_table
from tests.distributed.examples import run_skipped_examples
from tests.distributed.jobs import coarse_table
from tests.docs.reader import follow_page
from tests.docs.stand_ins import flats_table
from tests.model.derived_models import flats, with_derived_features

X, SIGNAL = coarse_table(2000)
ROWS = np.arange(len(X))
NAMES = ["a", "b", "c", "d", "e", "f.g"]
TABLE = pd.DataFrame(X, columns=NAMES).assign(
    row=ROWS,
    label=SIGNAL,
    yes=(SIGNAL > 0).astype(int),
    kind=np.where(ROWS >= 1800, 3, SIGNAL > 0),  # only the second partition has class 3 and "york"; none has class 2
    town=np.where(ROWS >= 1700, "york", np.where(X[:, 3] > 0, "leeds", "bath")),
    weight=1.0 + ROWS % 3,
    margin=np.nan_to_num(X[:, 0]),
    held=ROWS < 300,
    query=ROWS % 50,
    grade=np.digitize(SIGNAL, [0, 1, 2]),
)
SMALL = {"num_workers": 2, "n_estimators": 4, "max_depth": 3}
LOCAL = {"n_estimators": 4, "max_depth": 3}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("the Spark tests need Java 17 or later; install it, as with `apt install default-jre-headless`")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # short jobs start sooner
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "400",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": str(tmp_path_factory.mktemp("events")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def frame(spark):
    """Two partitions, of the first thousand rows and the second."""
    rows = spark.sparkContext.parallelize(TABLE.to_dict("split")["data"], 2)
    return spark.createDataFrame(rows, list(TABLE.columns)).cache()


def outputs(model, frame, *names):
    rows = sorted(model.transform(frame).select("row", *names).collect())
    return [np.array([getattr(row[name], "values", row[name]) for row in rows]) for name in names]


def dump(model):
    return model.get_booster().get_dump(with_stats=True)


def test_weights_margins_early_stopping_and_contributions(frame):
    options = {"n_estimators": 60, "learning_rate": 0.8, "early_stopping_rounds": 2}
    kept, held = TABLE[~TABLE["held"]], TABLE[TABLE["held"]]
    watched = {"sample_weight_eval_set": [held["weight"]], "base_margin_eval_set": [held["margin"]], "verbose": False}
    watched["eval_set"] = [(held[NAMES], held["label"])]
    expected = hornbeam.XGBRegressor(**options)
    expected.fit(kept[NAMES], kept["label"], kept["weight"], base_margin=kept["margin"], **watched)
    columns = {"weight_col": "weight", "base_margin_col": "margin", "validation_indicator_col": "held"}
    estimator = SparkXGBRegressor(features_col=NAMES, pred_contrib_col="shap", num_workers=2, **columns, **options)
    model = estimator.fit(frame)
    assert dump(model) == dump(expected)
    assert model.get_booster().best_iteration == expected.best_iteration < 20
    scores = model.training_summary.validation_objective_history["rmse"]
    assert scores == pytest.approx(expected.evals_result()["validation_0"]["rmse"])
    assert len(model.training_summary.train_objective_history["rmse"]) == len(scores)
    predictions, shap = outputs(model, frame, "prediction", "shap")
    np.testing.assert_array_equal(predictions, expected.predict(TABLE[NAMES], base_margin=TABLE["margin"]))
    np.testing.assert_allclose(shap.sum(axis=1), predictions, atol=1e-4)


def test_rows_on_disk_give_the_same_model(frame, tmp_path):
    columns = {"features_col": ["a", "b", "town"], "label_col": "kind", "validation_indicator_col": "held"}
    estimator = SparkXGBClassifier(weight_col="weight", **columns, **SMALL)
    in_memory = estimator.fit(frame)
    on_disk = estimator.setParams(cache_prefix=tmp_path).fit(frame)
    assert dump(on_disk) == dump(in_memory)
    assert on_disk.training_summary == in_memory.training_summary
    with pytest.raises(OSError, match=r"cannot write pages to .*absent"):
        estimator.setParams(cache_prefix=tmp_path / "absent" / "pages").fit(frame)


def test_extra_trees_reaches_the_workers(frame):
    estimator = SparkXGBClassifier(features_col=["a", "b"], label_col="kind", **SMALL)
    assert dump(estimator.fit(frame)) != dump(estimator.setParams(extra_trees=True).fit(frame))


def test_a_class_and_a_category_on_one_worker(frame):
    names = ["a", "b", "town"]
    whole = hornbeam.DMatrix(TABLE[names], TABLE["kind"])
    expected = hornbeam.train({"objective": "multi:softprob", "num_class": 4, "max_depth": 3}, whole, 4)
    estimator = SparkXGBClassifier(features_col=names, label_col="kind", pred_contrib_col="shap", **SMALL)
    model = estimator.setParams(launch_tracker_on_driver=False).fit(frame)
    assert dump(model) == expected.get_dump(with_stats=True)
    labels, chances, raw, shap = outputs(model, frame, "prediction", "probability", "rawPrediction", "shap")
    np.testing.assert_allclose(chances, expected.predict(whole), atol=1e-6)
    np.testing.assert_array_equal(labels, chances.argmax(axis=1))
    np.testing.assert_allclose(shap.sum(axis=2), raw, atol=1e-4)


@pytest.mark.parametrize("n_rows", [1000, 1001])
def test_an_empty_or_tiny_partition(frame, n_rows):
    rows = frame.where(frame.row >= len(X) - n_rows).withColumn("features", functions.array(*NAMES[:5]))
    expected = hornbeam.XGBClassifier(**LOCAL).fit(X[-n_rows:, :5], TABLE["yes"][-n_rows:])
    model = SparkXGBClassifier(label_col="yes", **SMALL).fit(rows)
    assert dump(model) == dump(expected)
    np.testing.assert_array_equal(*outputs(model, rows, "prediction"), expected.predict(X[-n_rows:, :5]))


def test_columns_of_other_types_with_nulls(frame):
    types = {
        "price": "cast(a * 20 as int) * 0.25BD",
        "large": "cast(b * 20 as long) + 1000000000000",
        "flag": "c > 0",
        "day": "date_add(date'2020-01-01', cast(d * 20 as int))",
        "time": "timestamp_seconds(cast(e * 20 as int))",
        "place": "if(row < 1000, null, town)",
    }
    rows = frame.replace(np.nan, None).withColumns({name: functions.expr(code) for name, code in types.items()})
    whole = rows.withColumn("price", rows.price.cast("double")).select(*types).toArrow()
    expected = hornbeam.XGBRegressor(n_estimators=8).fit(whole, SIGNAL)
    model = SparkXGBRegressor(features_col=list(types), num_workers=2, n_estimators=8).fit(rows)
    np.testing.assert_array_equal(*outputs(model, rows, "prediction"), expected.predict(whole))


def test_partitions_that_a_barrier_cannot_take_are_shuffled(frame):
    rows = frame.repartition(3).coalesce(2)
    expected = hornbeam.XGBRegressor(**LOCAL).fit(TABLE[NAMES], SIGNAL)
    assert dump(SparkXGBRegressor(features_col=NAMES, **SMALL).fit(rows)) == dump(expected)


@pytest.mark.parametrize("options", [{}, {"enable_sparse_data_optim": True, "missing": 0.0}])
def test_sparse_and_dense_vectors_in_one_column(spark, options):
    values = np.where(np.abs(X) > 0.7, X, 0).astype(float)[:600]
    vectors = [Vectors.sparse(6, {j: each[j] for j in each.nonzero()[0].tolist()}) for each in values]
    vectors[::3] = map(Vectors.dense, values[::3])
    rows = spark.createDataFrame(zip(range(600), vectors, SIGNAL.tolist(), strict=False), ["row", "features", "label"])
    expected = hornbeam.XGBRegressor(**LOCAL, missing=options.get("missing")).fit(values, SIGNAL[:600])
    model = SparkXGBRegressor(**SMALL, **options).fit(rows)
    np.testing.assert_array_equal(*outputs(model, rows, "prediction"), expected.predict(values))


@pytest.mark.parametrize("ids", ["query", "lpad(query, 6, '0')", "cast(query + 18000000000000000000 as decimal(20))"])
def test_queries_that_span_partitions_are_kept_whole(frame, ids):
    frame = frame.selectExpr("* except (query)", f"{ids} as query")
    expected = hornbeam.XGBRanker(**LOCAL).fit(TABLE[NAMES], TABLE["grade"], qid=TABLE["query"])
    model = SparkXGBRanker(features_col=NAMES, label_col="grade", qid_col="query", **SMALL).fit(frame)
    np.testing.assert_allclose(*outputs(model, frame, "prediction"), expected.predict(TABLE[NAMES]), atol=1e-6)


def test_a_pipeline_is_tuned_saved_and_loaded(frame, tmp_path):
    classifier = SparkXGBClassifier(label_col="yes", eta=0.5, coll_cfg=collective.Config(timeout=200), **SMALL)
    pipeline = Pipeline(
        stages=[VectorAssembler(inputCols=NAMES[:5], outputCol="features", handleInvalid="keep"), classifier]
    )
    grid = ParamGridBuilder().addGrid(classifier.max_depth, [1, 5]).build()
    evaluator = BinaryClassificationEvaluator(labelCol="yes")
    tuned = CrossValidator(estimator=pipeline, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, seed=0).fit(
        frame
    )
    assert 0.7 < tuned.avgMetrics[0] < tuned.avgMetrics[1]
    tuned.save(str(tmp_path / "tuned"))
    loaded = CrossValidatorModel.load(str(tmp_path / "tuned"))
    assert isinstance(loaded.bestModel, PipelineModel)
    assert loaded.getEstimator().getStages()[1].extractParamMap().keys() == classifier.extractParamMap().keys()
    assert loaded.getEstimator().getStages()[1].getOrDefault("coll_cfg") == collective.Config(timeout=200)
    expected = hornbeam.XGBClassifier(n_estimators=4, max_depth=5, eta=0.5).fit(X[:, :5], TABLE["yes"])
    np.testing.assert_allclose(*outputs(loaded, frame, "probability"), expected.predict_proba(X[:, :5]), atol=1e-6)
    with pytest.raises(ValueError, match="not Hornbeam's SparkXGBRegressorModel"):
        SparkXGBRegressorModel.load(str(tmp_path / "tuned"))


def test_the_manuals_example(spark, tmp_path):
    table = flats_table(400)
    flats = spark.createDataFrame(table.to_dict("split")["data"], list(table.columns))
    scored = follow_page("docs/spark.md", tmp_path, flats=flats, folder=str(tmp_path / "model"))["scored"]
    assert scored.corr("price", "prediction") > 0.9


def test_bad_input_is_named(frame):
    nulls = frame.withColumn("label", functions.when(frame.row < 1999, frame.label))
    ragged = frame.withColumn("features", functions.array_repeat("a", (frame.row % 2 + 1).cast("int")))
    for kind, options, rows, message in [
        (SparkXGBRegressor, {"max_dept": 3}, frame, "did you mean 'max_depth'"),
        (SparkXGBRegressor, {"n_jobs": 3}, frame, "spark.task.cpus"),
        (SparkXGBRegressor, {"label_col": "labels"}, frame, "unknown column 'labels'"),
        (SparkXGBRegressor, {"features_col": "a"}, frame, "pass a list"),
        (SparkXGBRegressor, {"num_workers": 3}, frame, "only 2 tasks at once"),
        (SparkXGBRegressor, {"early_stopping_rounds": 3}, frame, "validation_indicator_col"),
        (SparkXGBRegressor, {"enable_sparse_data_optim": True}, frame, "missing=0.0"),
        (SparkXGBRanker, {}, frame, "needs a qid_col"),
        (SparkXGBRegressor, {}, nulls, "'label' holds nulls"),
        (SparkXGBRegressor, {"features_col": "features"}, ragged, "rows of 1 and of 2 values"),
        (SparkXGBRegressor, {}, frame.where("row < 0"), "the data is empty"),
        (SparkXGBClassifier, {}, frame, "StringIndexer"),
    ]:
        with pytest.raises(ValueError, match=message) as caught:
            kind(**SMALL | {"features_col": NAMES} | options).fit(rows)
        assert not isinstance(caught.value, collective.ClusterError)
    with pytest.raises(ValueError, match="callbacks holds code"):
        SparkXGBRegressor(callbacks=[TrainingCallback()]).write()


def test_a_killed_worker_stops_the_job_and_a_checkpoint_resumes_it(spark, frame, tmp_path, monkeypatch):
    class Kill(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 3 and collective.get_rank() == 1:
                os.kill(os.getpid(), 9)  # SIGKILL, whose name Windows lacks

    trackers, start_tracker = [], stage.start_tracker
    monkeypatch.setattr(stage, "start_tracker", lambda *given: trackers.append(start_tracker(*given)) or trackers[-1])
    checkpoint, options = TrainingCheckPoint(tmp_path, interval=2), {"features_col": NAMES, "num_workers": 2}
    with pytest.raises(collective.ClusterError, match="lost") as caught:
        SparkXGBRegressor(n_estimators=6, callbacks=[checkpoint, Kill()], **options).fit(frame)
    SparkXGBRegressor(n_estimators=3, xgb_model=checkpoint.latest(), **options).save(str(tmp_path / "rest"))
    resumed = SparkXGBRegressor.load(str(tmp_path / "rest")).fit(frame)
    assert dump(resumed) == dump(hornbeam.XGBRegressor(n_estimators=6).fit(TABLE[NAMES], SIGNAL))

    events = Path(spark.conf.get("spark.eventLog.dir")).rglob("events_*")
    written = "".join(path.read_text() for path in events) + str(spark.conf.getAll) + str(caught.value.__cause__)
    assert "MapInArrow" in written
    assert [tracker.worker_args()["secret"] in written for tracker in trackers] == [False, False]


@pytest.mark.filterwarnings("ignore:.*XGBoost would score it differently")
def test_text_is_read_as_on_one_machine(spark):
    rows, y = text_table()
    frame = spark.createDataFrame(rows.assign(label=y, row=np.arange(len(y))))
    model = SparkXGBRegressor(features_col=list(rows), **SMALL).fit(frame)
    found = model.transform(frame).toPandas().sort_values("row")["prediction"]
    np.testing.assert_allclose(found, hornbeam.XGBRegressor(**LOCAL).fit(rows, y).predict(rows), rtol=1e-5)


def test_tasks_compute_derived_features(spark):
    booster, frame = with_derived_features(), flats()[0].dropna(subset="town").astype({"town": str})
    model = SparkXGBRegressorModel(booster)
    model.setParams(features_col=list(frame), pred_contrib_col="contributions")
    found = model.transform(spark.createDataFrame(frame)).toPandas()
    np.testing.assert_array_equal(found.prediction, booster.inplace_predict(frame))
    expected = booster.predict(hornbeam.DMatrix(frame), pred_contribs=True)
    np.testing.assert_array_equal([row.toArray() for row in found.contributions], expected)


@pytest.mark.parametrize("name", hornbeam.spark.__all__)
def test_the_docstring_s_example(spark, name):
    run_skipped_examples(getattr(hornbeam.spark, name), spark=spark)
