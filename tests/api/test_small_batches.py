import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import hornbeam as xgb
from hornbeam.api.small_batches import SmallBatches
from hornbeam.runtime.jit.struct import Int

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(300, 2)), RNG.integers(5, size=300) * 3]
Y = X[:, 0] + X[:, 1] ** 2 + X[:, 2] % 2
X[RNG.random(X.shape) < 0.1] = np.nan
X[:2, 0] = np.inf, -np.inf
CLASSES = np.digitize(Y, [0.5, 2])
TASKS = {
    "reg:squarederror": ({}, np.c_[Y, -Y]),
    "binary:logistic": ({}, Y > 1),
    "binary:logitraw": ({}, Y > 1),
    "multi:softprob": ({"num_class": 3}, CLASSES),
    "multi:softmax": ({"num_class": 3}, CLASSES),
}


def matrix(labels=Y, **info):
    return xgb.DMatrix(X, labels, feature_types=["q", "q", "c"], **info)


def in_general(booster, rows, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SmallBatches, "predict", lambda *_: None)
        patch.setattr(SmallBatches, "predict_with_derived", lambda *_: None)
        return booster.inplace_predict(rows, **options)


def one_by_one(booster, rows, **options):
    return np.concatenate([booster.inplace_predict(row[None], **options) for row in rows])


@pytest.mark.parametrize("objective", TASKS)
@pytest.mark.parametrize("options", [{}, {"predict_type": "margin"}, {"strict_shape": True, "iteration_range": (1, 3)}])
def test_plain_rows_skip_the_general_route_and_give_its_bits(monkeypatch, objective, options):
    params, labels = TASKS[objective]
    booster = xgb.train(params | {"objective": objective}, matrix(labels), 40)
    for rows in (X[:40], X[:40].astype(np.float32)):
        wanted = in_general(booster, rows, **options)
        with monkeypatch.context() as patch:
            patch.delattr("hornbeam.api.booster.model_table")
            np.testing.assert_array_equal(one_by_one(booster, rows, **options), wanted, strict=True)
            for n in (5, 40, 9):
                np.testing.assert_array_equal(booster.inplace_predict(rows[:n], **options), wanted[:n], strict=True)


@pytest.mark.parametrize("nthread", [1, 2])
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob"])
def test_batches_of_changing_sizes_give_the_general_routes_bits(monkeypatch, objective, nthread):
    params, labels = TASKS[objective]
    booster = xgb.train(params | {"objective": objective, "nthread": nthread}, xgb.DMatrix(np.c_[X, X], labels), 80)
    rows = np.tile(X, (7, 2)) + RNG.normal(size=(2100, 6))
    wanted = in_general(booster.copy(), rows)
    monkeypatch.delattr("hornbeam.api.prediction.predict_margins")
    parts = [slice(i, i + n) for i, n in enumerate([20, 33, 1, 129, 2048, 9, 257, 128, 513, 8, 100, 1025, 385])]
    for form in (np.asarray, np.asfortranarray, pd.DataFrame, xgb.DMatrix):
        predict = booster.predict if form is xgb.DMatrix else booster.inplace_predict
        for part, result in [(part, predict(form(rows[part]))) for part in parts]:
            np.testing.assert_array_equal(result, wanted[part], strict=True)


@pytest.mark.parametrize("labels", [[7, 3, 30], [0.5, -1.0, 2.25], [2**53, 1, 5], ["c", "a", "b"]])
@pytest.mark.parametrize("stranger", [np.nan, 2.0**53, 1e30, -3])
def test_levels_in_a_long_batch_mean_what_they_do_on_the_general_route(labels, stranger):
    frame = pd.DataFrame({"x": X[:, 1], "kind": pd.Categorical.from_codes(CLASSES, labels)})
    booster = xgb.train({}, xgb.DMatrix(frame, Y), 5)
    rows = np.c_[X[:, 1], CLASSES if isinstance(labels[0], str) else np.take(labels, CLASSES)]
    rows[::50, 1] = stranger
    np.testing.assert_array_equal(booster.inplace_predict(rows), in_general(booster, rows))


def test_a_model_without_splits_predicts_a_batch():
    for rounds in (0, 2):
        booster = xgb.train({"gamma": 1e9}, matrix(), rounds)
        np.testing.assert_array_equal(booster.inplace_predict(X[:200]), in_general(booster, X[:200]))


@pytest.mark.parametrize("missing", [np.nan, 3, None])
def test_unknown_levels_and_markers_mean_what_they_do_in_a_batch(missing):
    booster, rows = xgb.train({}, matrix(), 5), np.c_[X[:30, :2], np.arange(30) / 2 - 1]
    wanted = in_general(booster, rows, missing=missing)
    np.testing.assert_array_equal(one_by_one(booster, rows, missing=missing), wanted)


def test_an_array_holds_the_positions_of_text_labels():
    frame = pd.DataFrame({"x": X[:, 1], "kind": pd.Categorical.from_codes(CLASSES, ["c", "a", "b"])})
    booster = xgb.train({}, xgb.DMatrix(frame, Y), 5)
    np.testing.assert_array_equal(one_by_one(booster, np.c_[X[:, 1], CLASSES]), booster.inplace_predict(frame))


def test_a_row_sees_every_change_to_the_model():
    booster, data = xgb.train({}, matrix(), 2), matrix()
    other = xgb.train({"objective": "binary:logistic"}, matrix(Y > 1), 3).save_raw()
    for change in (booster.reset, lambda: booster.update(data), lambda: booster.load_model(other)):
        change()
        np.testing.assert_array_equal(one_by_one(booster, X[:20]), in_general(booster, X[:20]))
        np.testing.assert_array_equal(booster.inplace_predict(X[:20]), in_general(booster, X[:20]))
    assert pickle.loads(pickle.dumps(booster)).inplace_predict(X[:1]) == booster.inplace_predict(X[:1])


def test_a_row_is_refused_as_a_batch_is():
    booster = xgb.train({}, matrix(base_margin=Y), 2)
    with pytest.raises(ValueError, match="trained with a base_margin"):
        booster.inplace_predict(X[:1])
    with pytest.raises(ValueError, match="has 1 columns"):
        xgb.train({}, matrix(), 2).inplace_predict(X[:1, :1])


def test_threads_do_not_share_buffers():
    booster = xgb.train({"objective": "binary:logistic"}, matrix(Y > 1), 50)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: one_by_one(booster, X), range(8)):
            np.testing.assert_array_equal(result, booster.inplace_predict(X))
        sizes = range(10, 250)
        for n, result in zip(sizes, pool.map(lambda n: booster.inplace_predict(X[-n:]), sizes), strict=True):
            np.testing.assert_array_equal(result, booster.inplace_predict(X)[-n:])


def test_ctrl_c_while_buffers_are_set_up_spoils_no_later_batch(monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    booster = xgb.train({}, matrix(), 5)
    booster.inplace_predict(X[:4]), booster.inplace_predict(X[:2])
    with monkeypatch.context() as patch:
        patch.setattr(Int, "__set__", stop)
        with pytest.raises(KeyboardInterrupt):
            booster.inplace_predict(X[:4])
    np.testing.assert_array_equal(booster.inplace_predict(X[9:13]), in_general(booster, X[9:13]))


def test_an_array_that_may_hold_codes_or_labels_is_refused_by_a_model_from_xgboost(xgboost):
    months = pd.DataFrame({"month": pd.Categorical(np.arange(120) % 12 + 1)})
    theirs = xgboost.train({}, xgboost.DMatrix(months, np.arange(120) % 2, enable_categorical=True), 3)
    booster = xgb.Booster(model_file=theirs.save_raw())
    for rows in np.array([[6.0]]), np.tile([[6.0], [9.0]], (50, 1)), months.to_numpy(float):
        with pytest.raises(ValueError, match="may be positions or labels"):
            booster.inplace_predict(rows)
    np.testing.assert_allclose(booster.inplace_predict(months.astype(int)), theirs.inplace_predict(months), atol=1e-6)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_rows_with_derived_features_skip_the_general_route_and_give_its_bits(monkeypatch, n_classes):
    towns = np.array(["a", "b", "c", "d", None])[RNG.integers(5, size=300)]
    frame = pd.DataFrame({"x": X[:, 0].clip(-9, 9), "z": X[:, 1], "town": towns})
    labels = Y + (towns == "b")
    if n_classes:
        booster = xgb.AutoClassifier().fit(frame, np.digitize(labels, [1, 2][: n_classes - 1])).get_booster()
    else:
        booster = xgb.AutoRegressor().fit(frame, labels.clip(0)).get_booster()
    assert booster._model.derived is not None
    frame.loc[0, "town"] = "new"
    frame.loc[1, "x"] = np.inf
    for options in ({}, {"predict_type": "margin", "iteration_range": (1, 3)}):
        wanted = in_general(booster, frame, **options)
        with monkeypatch.context() as patch:
            patch.delattr("hornbeam.api.prediction.predict_margins")
            for n in (1, 2, 8, 300, 9):
                np.testing.assert_array_equal(booster.inplace_predict(frame[:n], **options), wanted[:n], strict=True)
