import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator

import hornbeam as hb
from hornbeam.cli.main import main


def raw_table(n_rows, seed):
    """The noise grows with the signal."""
    random = np.random.default_rng(seed)
    size, day = random.uniform(0, 3, n_rows), random.integers(0, 300, n_rows)
    shop = random.choice(list("abcde"), n_rows)
    frame = pd.DataFrame(
        {
            "customer_id": np.arange(n_rows) + seed * n_rows,
            "ticket": [f"T-{seed}-{row}" for row in range(n_rows)],
            "size": size,
            "shop": shop,
            "day": (np.datetime64("2024-01-01") + day).astype(str),
        }
    )
    mean = 10 * np.exp(size) + 40 * (shop == "b") + 30 * (day > 150)
    return frame, mean * random.gamma(25, 1 / 25, n_rows), mean


@pytest.fixture(scope="module")
def fitted():
    frame, y, _ = raw_table(3000, 0)
    return hb.AutoRegressor().fit(frame, y)


def test_it_takes_a_raw_frame(fitted):
    frame, _, mean = raw_table(1000, 1)
    assert np.abs(fitted.predict(frame) / mean - 1).mean() < 0.05
    assert fitted.get_booster().feature_names == ["size", "shop", "day"]
    assert fitted.get_booster()._model.schema.kinds == {2: "datetime"}
    assert "'customer_id', 'ticket'" in fitted.notes_[0]
    assert (fitted.feature_importances_ > 0).tolist() == [False, False, True, True, True]
    shuffled = pl.DataFrame(frame[["day", "shop", "size"]].to_dict("list"))
    np.testing.assert_array_equal(fitted.predict(shuffled), fitted.predict(frame))


@pytest.mark.parametrize("shift", [0, 5])
def test_a_log_targets_intervals_cover_its_largest_predictions(shift):
    random = np.random.default_rng(0)
    X = random.normal(size=(23_000, 2))
    y = np.exp(3 + 1.2 * X[:, 0] + 0.3 * random.normal(size=len(X))) - shift
    model = hb.AutoRegressor(effort="fast", target_transform="log", target_shift=shift).fit(X[:3000], y[:3000])
    lower, upper = pickle.loads(pickle.dumps(model)).predict_interval(X[3000:], 0.9).T
    inside = (lower <= y[3000:]) & (y[3000:] <= upper)
    assert inside.mean() == pytest.approx(0.9, abs=0.025)
    assert inside[X[3000:, 0] > 2].mean() > 0.8  # errors in the target's own units cover under half of these
    assert lower.min() > -shift


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_new_rows_both_small_and_large(fitted, coverage):
    frame, y, mean = raw_table(8000, 2)
    lower, upper = fitted.predict_interval(frame, coverage).T
    inside, is_large = (lower <= y) & (y <= upper), mean > np.median(mean)
    assert inside.mean() == pytest.approx(coverage, abs=0.025)
    assert [inside[is_large].mean(), inside[~is_large].mean()] == pytest.approx([coverage] * 2, abs=0.04)
    assert (upper - lower)[is_large].mean() > 2 * (upper - lower)[~is_large].mean()


def test_intervals_that_cannot_be_trusted_are_refused(fitted):
    frame = raw_table(5, 3)[0]
    with pytest.raises(ValueError, match=r"at most 0\.995"):
        fitted.predict_interval(frame, 0.9999)
    with pytest.raises(ValueError, match="between 0 and 1"):
        fitted.predict_interval(frame, 90)
    with pytest.raises(ValueError, match="cut or trained on"):
        hb.AutoRegressor().load_model(fitted.get_booster()[:5]).predict_interval(frame)


def test_one_file_serves_the_estimator_and_the_command(fitted, tmp_path):
    frame, (model, table, out) = raw_table(50, 4)[0], (str(tmp_path / name) for name in ("m.json", "t.csv", "o.csv"))
    fitted.save_model(model)
    for again in (hb.AutoRegressor().load_model(model), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(again.predict_interval(frame), fitted.predict_interval(frame))
    frame.to_csv(table, index=False)
    assert main(["predict", model, table, "--output", out]) == 0
    np.testing.assert_allclose(pl.read_csv(out)["prediction"], fitted.predict(frame), rtol=1e-6)
    with pytest.raises(ValueError, match="cannot load"):
        hb.AutoClassifier().load_model(model)


@pytest.mark.parametrize("task", ["plain", "log", "binary", "three classes"])
@pytest.mark.parametrize("effort", ["fast", "default"])
def test_xgboost_scores_the_model_alike(xgboost, task, effort):
    frame, y, _ = raw_table(300, 5)
    frame = frame[["size", "shop"]].astype({"shop": "category"})
    if task in ("plain", "log"):
        model = hb.AutoRegressor(effort=effort, target_transform="log" if task == "log" else None).fit(frame, y)
        expected = model.predict(frame)
    else:
        labels = np.array(["low", "mid", "top"])[np.digitize(y, [80] if task == "binary" else [60, 120])]
        model = hb.AutoClassifier(effort=effort).fit(frame, labels)
        assert model.score(frame, labels) > 0.75
        expected = model.predict_proba(frame)[:, 1] if task == "binary" else model.predict_proba(frame)
    if effort == "fast":
        found = model.get_booster().to_xgboost().inplace_predict(frame)
    else:
        with pytest.raises(ValueError, match=r"cannot compute the model's derived features .*effort='fast'"):
            model.get_booster().to_xgboost()
        theirs = xgboost.Booster(model_file=model.get_booster().save_raw())
        found = theirs.inplace_predict(model.features(frame).to_pandas())
    np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_metric_chooses_between_mean_and_median():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(2000, 2)), random.lognormal(size=2000)
    for transform in (None, "log"):
        for metric, expected in (("rmse", y.mean()), ("mae", np.median(y))):
            model = hb.AutoRegressor(eval_metric=metric, target_transform=transform).fit(X, y)
            assert model.predict(X).mean() == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("counts", [(40, 1), (30, 30, 1)])
def test_a_class_may_have_one_row(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    model = hb.AutoClassifier().fit(labels[:, None] * 1.0, labels)
    assert model.predict_proba(np.zeros((1, 1))).shape == (1, len(counts))
    assert model.predict(np.zeros((1, 1))) == [0]


def test_weights_count_whatever_their_scale():
    X, y = np.zeros((200, 1)), np.tile([0.0, 1], 100)
    X[:100] = 1
    weights = 1 + 3 * y
    small, large = (hb.AutoRegressor().fit(X, y + X[:, 0], weights * scale).predict(X) for scale in (2**-20, 2**20))
    np.testing.assert_array_equal(small, large)
    np.testing.assert_allclose(small, 0.8 + X[:, 0], atol=0.1)


def test_awkward_pandas_columns():
    rows = np.arange(120)
    frame = pd.DataFrame(
        {
            0: pd.Categorical(rows % 3),
            "mixed": np.array(["a", "b", "c", 1, None] * 24, object),
            "nullable": pd.array([None, *rows[1:] % 7], "Int64"),
            "flag": pd.array([None, *(rows[1:] % 2 == 0)], "boolean"),
            "when": pd.date_range("2024-01-01", periods=120, tz="Asia/Tokyo"),
            "took": pd.to_timedelta(rows % 11, unit="s"),
        }
    )
    model = hb.AutoRegressor().fit(frame, 10.0 * (rows % 3 == 1))
    assert sorted(model.get_booster()._model.schema.categories) == [0, 1]
    assert model.score(frame, 10.0 * (rows % 3 == 1)) > 0.99


@pytest.mark.parametrize("estimator", [hb.AutoRegressor(), hb.AutoClassifier()], ids=str)
def test_scikit_learns_own_checks_of_the_interface(estimator):
    for instance, check in estimator_checks_generator(estimator, legacy=False):
        check(instance)


def test_the_command_needs_no_scikit_learn(tmp_path):
    frame, y, _ = raw_table(100, 6)
    frame.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    script = "import sys; sys.modules.update(sklearn=None, pandas=None); from hornbeam.cli.main import main; main()"
    command = [sys.executable, "-c", script, "train", "t.csv", "--target", "y", "--model", "m.json"]
    assert "90% prediction intervals" in subprocess.check_output(command, cwd=tmp_path, text=True)
    assert hb.AutoRegressor().load_model(tmp_path / "m.json").score(frame, y) > 0.7


@pytest.mark.parametrize(("metric", "common", "sign"), [(None, 0, 1), ("mae", 0.1, 1), ("mae", 0.7, -1)])
def test_intervals_cover_a_target_that_mostly_has_its_least_or_greatest_value(metric, common, sign):
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 2))
    y = common + sign * (random.random(12_000) < 0.1) * np.exp(0.7 * X[:, 0]) * random.gamma(2, 100, 12_000)
    lower, upper = hb.AutoRegressor(eval_metric=metric).fit(X[:4000], y[:4000]).predict_interval(X[4000:]).T
    assert 0.92 < np.mean((lower <= y[4000:]) & (y[4000:] <= upper)) < 0.97  # only one side can miss


def test_a_model_whose_intervals_have_no_limits_still_gives_them():
    X = np.random.default_rng(0).normal(size=(500, 2))
    model = hb.AutoRegressor().fit(X[:, :1], X.sum(axis=1))
    expected = model.predict_interval(X[:, :1])
    model.get_booster()._model.metadata.intervals.usual.limits.clear()
    loaded = hb.AutoRegressor().load_model(model.get_booster().save_raw())
    np.testing.assert_array_equal(loaded.predict_interval(X[:, :1]), expected)


@pytest.mark.parametrize("kind", [hb.AutoRegressor, hb.AutoClassifier])
def test_labels_in_another_order_than_their_rows_are_refused(kind):
    frame = pd.DataFrame({"x": np.arange(50.0), "y": np.arange(50) % 2}, np.arange(50) + 100)
    with pytest.raises(ValueError, match="index of y lists the data's rows in another order"):
        kind().fit(frame[["x"]][::-1], frame["y"])


def test_a_loaded_classifier_of_margins_gives_probabilities():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = hb.XGBClassifier(objective="binary:logitraw", n_estimators=5).fit(X, X[:, 0] > 0)
    np.testing.assert_array_equal(hb.AutoClassifier().load_model(model).predict_proba(X), model.predict_proba(X))
