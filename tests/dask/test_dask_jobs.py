import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy.sparse import csr_matrix
from sklearn.base import clone

import hornbeam
from hornbeam import collective
from hornbeam import dask as on_dask
from hornbeam.api.callbacks import TrainingCallback, TrainingCheckPoint
from hornbeam.dask.placing import balance
from hornbeam.distributed.job import WorkerArgs
from tests.data.text.random_tables import text_table
from tests.data.text.routes import train_by_command
from tests.distributed.examples import run_skipped_examples
from tests.distributed.jobs import coarse_table
from tests.docs.reader import follow_page
from tests.model.derived_models import flats, with_derived_features

X, SIGNAL = coarse_table(3000)
PARAMS = {"objective": "binary:logistic", "max_depth": 4}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    places = {"host": "127.0.0.1", "local_directory": str(tmp_path_factory.mktemp("dask"))}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        patch.dict(os.environ),  # Dask sets OMP_NUM_THREADS in this process too
        LocalCluster(n_workers=2, threads_per_worker=1, **places, **quiet) as cluster,
        Client(cluster) as client,
    ):
        yield client


def array(values, sizes=(700, 800, 900, 600)):
    return da.from_array(values, (sizes, *values.shape[1:]))


def town_frame():
    """The last partition alone has the town "york" and the class "rare"."""
    frame = pd.DataFrame(X[:, :3], columns=["a", "b", "c"], index=np.arange(len(X)) * 2)
    towns = np.where(X[:, 3] > 0, "leeds", "bath").astype(object)
    towns[-300:] = "york"
    labels = np.where(SIGNAL > 0, "high", "low").astype(object)
    labels[-200:] = "rare"
    return frame.assign(town=towns, label=labels)


@pytest.mark.parametrize("sizes", [(700, 800, 900, 600), (0, 2999, 0, 1), (3000,)])
def test_the_model_is_that_of_one_machine(client, sizes):
    fields = {"label": SIGNAL > 0, "weight": 1 + np.arange(len(X)) % 3, "base_margin": np.nan_to_num(X[:, 0])}
    whole, history = hornbeam.DMatrix(X, **fields), {}
    expected = hornbeam.train(PARAMS, whole, 6, [(whole, "own")], evals_result=history, verbose_eval=False)
    matrix = on_dask.DaskDMatrix(client, array(X, sizes), **{name: array(each) for name, each in fields.items()})
    output = on_dask.train(client, PARAMS, matrix, 6, evals=[(matrix, "own")], verbose_eval=False)
    assert output["booster"].get_dump(with_stats=True) == expected.get_dump(with_stats=True)
    assert output["history"]["own"]["logloss"] == pytest.approx(history["own"]["logloss"])
    np.testing.assert_array_equal(on_dask.predict(client, output, matrix).compute(), expected.predict(whole))


def test_every_worker_takes_part_and_the_scores_reach_the_client(client):
    def count_workers(predictions, matrix):
        return "workers", collective.get_world_size()

    matrix = on_dask.DaskQuantileDMatrix(client, da.from_array(X, (500, 2)), array(SIGNAL), max_bin=4)
    output = on_dask.train(None, {}, matrix, 3, evals=[(matrix, "own")], custom_metric=count_workers, verbose_eval=0)
    assert output["history"]["own"]["workers"] == [2, 2, 2]
    assert max(output["booster"].trees_to_dataframe().groupby("Feature")["Split"].nunique()) <= 4


def test_predictions_have_the_shapes_of_one_machine(client):
    frame = town_frame()
    features, classes = frame.drop(columns="label"), frame["label"].astype("category").cat.codes
    whole = hornbeam.DMatrix(features, classes)
    booster = hornbeam.train({"objective": "multi:softprob", "num_class": 3}, whole, 2)
    spread = dd.from_pandas(features, 4)
    for options in ({}, {"pred_leaf": True}, {"pred_contribs": True}, {"iteration_range": (0, 1)}):
        lazy, expected = on_dask.predict(client, booster, spread, **options), booster.predict(whole, **options)
        assert lazy.shape[1:] == expected.shape[1:]
        np.testing.assert_allclose(lazy.compute(), expected, atol=1e-6)
    some = on_dask.inplace_predict(client, booster, spread[spread["town"] == "york"]).compute()
    york = features[features["town"] == "york"]
    pd.testing.assert_frame_equal(some, pd.DataFrame(booster.inplace_predict(york), york.index))


def test_a_class_and_a_category_on_one_worker(client):
    frame = town_frame()
    features, spread = frame.drop(columns="label"), dd.from_pandas(frame, 4)
    expected = hornbeam.XGBClassifier(n_estimators=4).fit(features, frame["label"])
    model = clone(on_dask.DaskXGBClassifier(n_estimators=4, coll_cfg=collective.Config(timeout=200)))
    model.client = client
    model = pickle.loads(pickle.dumps(model.fit(spread.drop(columns="label"), spread["label"])))
    assert model.classes_.tolist() == ["high", "low", "rare"]
    np.testing.assert_array_equal(model.predict_proba(spread).compute(), expected.predict_proba(features))
    assert model.predict(spread).compute().tolist() == expected.predict(features).tolist()
    np.testing.assert_array_equal(model.apply(spread).compute(), expected.apply(features))


def test_rows_on_disk_give_the_same_model(client, tmp_path):
    def trained(cache_prefix):
        matrix = on_dask.DaskQuantileDMatrix(client, array(X), array(SIGNAL > 0), cache_prefix=cache_prefix)
        held = on_dask.DaskDMatrix(
            client, array(X[:99], (99,)), array(SIGNAL[:99] > 0, (99,)), cache_prefix=cache_prefix
        )
        output = on_dask.train(client, PARAMS, matrix, 3, evals=[(held, "held")], verbose_eval=False)
        return output["booster"].get_dump(with_stats=True), output["history"]["held"]["logloss"]

    (trees, scores), (expected_trees, expected_scores) = trained(tmp_path), trained(None)
    assert trees == expected_trees
    assert scores == pytest.approx(expected_scores)
    with pytest.raises(OSError, match=r"cannot write pages to .*absent"):
        trained(tmp_path / "absent" / "pages")
    assert not client.list_datasets()


def test_a_classifier_with_rows_on_disk(client, tmp_path):
    frame = town_frame()
    spread = dd.from_pandas(frame, 4)
    expected = hornbeam.XGBClassifier(n_estimators=3).fit(frame.drop(columns="label"), frame["label"])
    model = clone(on_dask.DaskXGBClassifier(n_estimators=3, cache_prefix=tmp_path))
    model.fit(spread.drop(columns="label"), spread["label"])
    np.testing.assert_array_equal(model.predict_proba(spread).compute(), expected.predict_proba(frame))
    model.save_model(tmp_path / "model.json")
    with pytest.raises(OSError, match="cannot write pages"):
        model.set_params(cache_prefix=tmp_path / "absent" / "pages").fit(array(X), array(SIGNAL > 0))


def test_early_stopping_on_rows_that_one_worker_has(client):
    options = {"n_estimators": 100, "learning_rate": 0.8, "early_stopping_rounds": 2}
    held, target = coarse_table(200, seed=1)
    expected = hornbeam.XGBRegressor(**options).fit(X, SIGNAL, eval_set=[(held, target)], verbose=False)
    model = on_dask.DaskXGBRegressor(**options)
    model.fit(array(X), array(SIGNAL), eval_set=[(array(held, (200,)), array(target, (200,)))], verbose=False)
    assert model.best_iteration == expected.best_iteration < 20
    assert model.evals_result()["validation_0"]["rmse"] == pytest.approx(
        expected.evals_result()["validation_0"]["rmse"]
    )
    held_out = on_dask.DaskXGBRegressor(**options, validation_fraction=0.2).fit(array(X), array(SIGNAL))
    assert held_out.best_iteration < 20


def test_random_thresholds_are_those_of_one_machine(client):
    ours = on_dask.DaskXGBRegressor(n_estimators=3, extra_trees=True).fit(array(X), array(SIGNAL))
    expected = hornbeam.train({"extra_trees": True}, hornbeam.DMatrix(X, SIGNAL), 3)
    assert ours.get_booster().get_dump() == expected.get_dump()


def test_a_random_forest_is_one_round(client):
    model = clone(on_dask.DaskXGBRFClassifier(n_estimators=3)).fit(array(X), array(SIGNAL > 0))
    assert (model.subsample, model.get_booster().num_boosted_rounds(), len(model.get_booster().get_dump())) == (
        0.8,
        1,
        3,
    )
    assert model.score(array(X), array(SIGNAL > 0)) > 0.7


def test_queries_that_span_partitions_are_kept_whole(client):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(qid=np.arange(len(X)) % 100)
    grades = pd.Series(np.digitize(SIGNAL, [0, 1, 2]))
    expected = hornbeam.XGBRanker(n_estimators=3).fit(frame, grades).predict(frame)
    spread = dd.from_pandas(frame, 4)
    model = on_dask.DaskXGBRanker(n_estimators=3).fit(spread, dd.from_pandas(grades, 4))
    np.testing.assert_allclose(model.predict(spread).compute(), expected, atol=1e-6)


def test_labels_stay_with_their_rows_after_a_shuffle(client):
    frame = pd.DataFrame({"x": np.arange(2000) % 50, "key": np.arange(2000)}).eval("y = x * 2.0")
    spread = dd.from_pandas(frame, 5).shuffle("key", ignore_index=True)
    parts = client.gather(on_dask.DaskDMatrix(client, spread[["x"]], spread["y"]).parts)
    assert sum(len(part["data"]) for part in parts) == 2000
    assert all((part["data"]["x"] * 2 == part["label"]).all() for part in parts)


def test_sparse_blocks_and_multiple_labels(client):
    values, labels = csr_matrix(np.where(np.abs(X) > 0.7, X, 0)), np.column_stack([SIGNAL > 0, X[:, 1] > 0])
    blocks = array(values.toarray()).map_blocks(csr_matrix)
    expected = hornbeam.XGBClassifier(n_estimators=2).fit(values, labels)
    model = on_dask.DaskXGBClassifier(n_estimators=2).fit(blocks, array(labels))
    np.testing.assert_array_equal(model.predict_proba(blocks).compute(), expected.predict_proba(values))


def test_two_jobs_at_once(client):
    matrix = on_dask.DaskDMatrix(client, array(X), array(SIGNAL > 0))
    with ThreadPoolExecutor(2) as pool:
        outputs = list(pool.map(lambda n_rounds: on_dask.train(client, PARAMS, matrix, n_rounds), (2, 3)))
    assert [output["booster"].num_boosted_rounds() for output in outputs] == [2, 3]


def test_the_manuals_example(client, tmp_path):
    names = follow_page("docs/dask.md", tmp_path, client=client)
    assert names["predictions"].mean() == pytest.approx(names["prices"].mean(), rel=0.01)


def test_bad_input_is_named(client):
    frame, labels = dd.from_pandas(pd.DataFrame(X), 4), pd.Series(SIGNAL)
    for data, label, message in [
        (X, None, "data must be a Dask array or frame"),
        (array(X), array(SIGNAL)[1:], "label has 2999 entries"),
        (frame, dd.from_pandas(labels, 3), "label has 3 partitions"),
        (frame, array(SIGNAL), "rows of data, but"),
        (frame, dd.from_pandas(labels[::-1], 4, sort=False), "different indexes"),
        (array(X)[:0], array(SIGNAL)[:0], "the data is empty"),
        (array(X), array(np.where(np.arange(len(X)) == 2999, 7, 0)), "the first is 7"),
    ]:
        with pytest.raises(ValueError, match=message) as caught:
            on_dask.train(client, PARAMS, on_dask.DaskDMatrix(client, data, label), 2)
        assert not isinstance(caught.value, collective.ClusterError)


def test_a_killed_worker_stops_the_job_and_a_checkpoint_resumes_it(client, tmp_path):
    class Kill(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 3 and collective.get_rank() == 1:
                os.kill(os.getpid(), 9)  # SIGKILL, whose name Windows lacks

    matrix, checkpoint = (
        on_dask.DaskDMatrix(client, array(X), array(SIGNAL > 0)),
        TrainingCheckPoint(tmp_path, interval=2),
    )
    with pytest.raises(collective.ClusterError, match="was lost"):
        on_dask.train(client, PARAMS, matrix, 6, callbacks=[checkpoint, Kill()])
    resumed = on_dask.train(client, PARAMS, matrix, 3, xgb_model=checkpoint.latest())["booster"]
    expected = hornbeam.train(PARAMS, hornbeam.DMatrix(X, SIGNAL > 0), 6)
    np.testing.assert_array_equal(resumed.inplace_predict(X), expected.inplace_predict(X))


def test_parts_move_only_from_a_worker_with_too_many():
    assert balance([5, 5, 5, 5], ["b", "a", "a", "b"], {"a": 1, "b": 1}) == list("baab")
    assert balance([5, 5, 5, 5], ["a"] * 4, {"a": 1, "b": 1}) == list("aabb")
    assert balance([5, 5, 5, 5], ["a", "a", "", "c"], {"a": 3, "b": 1}) == list("aaab")


def test_the_secret_is_not_among_a_task_s_printed_arguments():
    assert "hush" not in repr(WorkerArgs({"secret": "hush"}, collective.Config()))


@pytest.mark.filterwarnings("ignore:.*XGBoost would score it differently")
def test_text_is_read_as_on_one_machine(client, tmp_path):
    rows, y = text_table()
    parts = dd.from_pandas(rows.assign(y=y), 4)
    model = on_dask.DaskXGBRegressor(n_estimators=5).fit(parts[list(rows)], parts["y"]).get_booster()
    expected = hornbeam.XGBRegressor(n_estimators=5).fit(rows, y).get_booster()
    assert model._model.schema.rules == expected._model.schema.rules
    np.testing.assert_allclose(model.inplace_predict(rows), expected.inplace_predict(rows), rtol=1e-5)
    by_command = train_by_command(tmp_path, rows, y)
    shouted = parts[list(rows)].assign(towns=parts["towns"].str.upper())
    np.testing.assert_array_equal(
        on_dask.predict(client, by_command, shouted).compute(), by_command.inplace_predict(rows)
    )


def test_workers_compute_derived_features(client):
    booster, frame = with_derived_features(), flats()[0]
    parts = dd.from_pandas(frame, npartitions=3)
    np.testing.assert_array_equal(on_dask.inplace_predict(client, booster, parts), booster.inplace_predict(frame))
    contributions = on_dask.predict(client, booster, parts, pred_contribs=True).compute()
    np.testing.assert_array_equal(contributions, booster.predict(hornbeam.DMatrix(frame), pred_contribs=True))


@pytest.mark.parametrize("name", on_dask.__all__)
def test_the_docstring_s_example(client, name):
    run_skipped_examples(getattr(on_dask, name), client=client)
