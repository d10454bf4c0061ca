import json
import pickle
import re

import numpy as np
import polars as pl
import pytest

import hornbeam as hb
from hornbeam.automl.dataset import read_dataset
from hornbeam.automl.roles import RoleNames
from hornbeam.automl.scores import score
from hornbeam.automl.target import TargetColumn
from hornbeam.cli.main import main
from hornbeam.io.source import ReadOptions
from hornbeam.learner.params.parse import build_params

pytestmark = pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")


def make_policies(n_rows, seed=0):
    random = np.random.default_rng(seed)
    years, age, power = random.uniform(0.05, 2, n_rows), random.random(n_rows), random.random(n_rows)
    region = random.choice(["north", "south", "east"], n_rows)
    claims = random.poisson(years * np.exp(2 * (age - power) + 0.5 * (region == "north") - 0.5))
    return pl.DataFrame({"years": years, "age": age, "power": power, "region": region, "claims": claims})


@pytest.fixture(scope="module")
def policies():
    return make_policies(1500)


@pytest.fixture(scope="module")
def priced(policies):
    return hb.AutoRegressor(exposure="years").fit(policies.drop("claims"), policies["claims"])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, policies):
    monkeypatch.chdir(tmp_path)
    policies.write_csv("t.csv")

    def run(line, status=0):
        code = main(line.split())
        output = capsys.readouterr()
        assert code == status, output.err
        return output.err if status else output.out

    return run


def figure(output, name):
    return float(re.search(rf"{name} +(\S+)", output)[1])


def test_predictions_are_in_proportion_to_the_exposure(priced, policies):
    assert priced.predict(policies).sum() == pytest.approx(policies["claims"].sum(), rel=1e-4)
    new = make_policies(5000, 1)
    predictions = priced.predict(new)
    assert priced.get_booster()._model.objective == "count:poisson"
    assert priced.get_booster()._model.derived is not None
    np.testing.assert_allclose(priced.predict(new.with_columns(pl.col("years") * 3)), 3 * predictions, rtol=1e-5)
    assert new["claims"].sum() / predictions.sum() == pytest.approx(1, abs=0.08)
    assert np.corrcoef(np.log(predictions / new["years"]), new["age"] - new["power"])[0, 1] > 0.85
    lower, upper = priced.predict_interval(new).T
    assert lower.min() == 0
    assert 0.86 < np.mean((lower <= new["claims"].to_numpy()) & (new["claims"].to_numpy() <= upper)) < 0.98


def test_every_route_applies_the_exposure(priced, policies, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    frame = policies.drop("claims").head(50)
    expected = priced.predict(frame)
    with pytest.warns(UserWarning, match="does not multiply by 'years'"):
        priced.save_model(tmp_path / "m.json")
    assert json.loads(json.loads((tmp_path / "m.json").read_text())["learner"]["attributes"]["hornbeam"])["format"] == 2
    booster = hb.Booster(model_file=tmp_path / "m.json")
    matrix = hb.DMatrix(frame, enable_categorical=True)
    hb.predict_file(tmp_path / "m.json", frame, tmp_path / "p.csv")
    session = onnxruntime.InferenceSession(priced.to_onnx().SerializeToString())
    feed = {each.name: each.to_numpy().astype(object if each.name == "region" else "f")[:, None] for each in frame}
    for found in (
        booster.inplace_predict(frame),
        booster.predict(matrix),
        pickle.loads(pickle.dumps(priced)).predict(frame),
        pl.read_csv(tmp_path / "p.csv")["prediction"],
        np.exp(booster.predict(matrix, pred_contribs=True).sum(axis=1)),
        np.exp(booster.predict(matrix, pred_interactions=True).sum(axis=(1, 2))),
        session.run(None, feed)[0][:, 0],
    ):
        np.testing.assert_allclose(found, expected, rtol=2e-4)
    with pytest.raises(ValueError, match="exposure of 1"):
        booster.to_xgboost()


def test_dask_applies_the_exposure(priced, policies):
    distributed = pytest.importorskip("distributed")
    from dask.dataframe import from_pandas

    from hornbeam.dask import inplace_predict

    frame = policies.drop("claims").to_pandas()
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        found = inplace_predict(client, priced.get_booster(), from_pandas(frame, 2)).compute()
    np.testing.assert_array_equal(found, priced.predict(frame))


def test_an_array_has_its_exposure_where_the_frame_had_it(policies):
    frame = policies.select("years", "age")
    model = hb.AutoRegressor(exposure="years", effort="fast").fit(frame, policies["claims"])
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(model.predict(frame.to_numpy()), model.predict(frame))
    found = model.get_booster().inplace_predict(frame.select("age", "years").to_numpy()[:3])
    np.testing.assert_array_equal(found, model.predict(frame)[:3])


@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie"])
@pytest.mark.parametrize("flags", ["", "--external-memory"])
def test_an_exposure_trains_as_an_offset_does(run, policies, objective, flags):
    policies = policies.with_columns(pl.col("age", "power").round(1))  # or else the weights would move the bins
    policies.write_csv("t.csv")
    line = f"train t.csv --target claims --exposure years --objective {objective} --model m.json {flags}"
    run(f"{line} --rounds 5 --max-depth 2 --drop region --param base_score=1")
    offset = hb.DMatrix(policies.select("age", "power"), policies["claims"], base_margin=policies["years"].log())
    expected = hb.train({"objective": objective, "eta": 0.1, "max_depth": 2}, offset, 5).predict(offset)
    found = hb.Booster(model_file="m.json").inplace_predict(policies)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("value", [0.0, -1.0, None, np.inf])
def test_a_bad_exposure_is_refused(priced, policies, value):
    bad = policies.with_columns(policies["years"].clone().scatter(3, value))
    with pytest.raises(ValueError, match=r"'years'.*(exposure|missing)"):
        hb.cross_validate(bad, "claims", exposure="years")
    with pytest.raises(ValueError, match="'years' is the model's exposure"):
        priced.predict(bad)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--exposure years --objective reg:squarederror", "needs a log link"),
        ("--exposure years --param target_transform=log", "leave out target_transform"),
        ("--exposure years --task classification", "for counts and amounts"),
        ("--exposure years --weight years", "both the weight and the exposure"),
        ("--weight claims", "both the target and the weight"),
        ("--weight region", "needs numbers"),
        ("--validation t.csv --external-memory", "--validation needs the table in memory"),
    ],
)
def test_refusals(run, flags, message):
    assert message in run(f"train t.csv --target claims --model m.json {flags}", 1)


def test_amounts_get_tweedie_and_an_objective_settles_the_task(run, policies):
    policies.with_columns(pl.col("claims") * 812.5).write_csv("amounts.csv")
    assert "Tweedie deviance" in run("train amounts.csv --target claims --exposure years --rounds 3 --model m.json")
    policies.with_columns(pl.col("claims").clip(0, 3)).write_csv("few.csv")
    output = run(
        "train few.csv --target claims --param objective=count:poisson --rounds 3 --metric rmsle --model m.json"
    )
    assert all(part in output for part in ("regression of 'claims'.", "Poisson deviance", "actual/expected", "rmsle"))


@pytest.mark.parametrize("flags", ["--effort fast", "--eta 0.3", "--external-memory"])
def test_weights_count_in_training_and_in_the_scores(run, flags):
    x = np.random.default_rng(0).random(900)
    weights = np.tile([1000, 1, 0], 300)
    pl.DataFrame({"x": x, "w": weights, "y": x + 10 * (weights < 1000)}).write_csv("w.csv")
    output = run(f"train w.csv --target y --weight w --model m.json {flags}")
    assert "weight of 0 left out: 300" in output
    assert figure(output, "MAE") < 1.5  # it is 5 without the weights
    booster = hb.Booster(model_file="m.json")
    assert booster.feature_names == ["x"]
    assert np.median(abs(booster.inplace_predict(x[:, None]) - x)) < 0.3


def test_scores_agree_with_scikit_learn(policies):
    metrics = pytest.importorskip("sklearn.metrics")
    labels, years, weights = (policies[name].to_numpy().astype(float) for name in ("claims", "years", "age"))
    roles = {"weights": weights, "training_weights": weights, "exposures": years, "training_exposures": years}
    for name, objective, power in (("Poisson", "count:poisson", 1), ("Tweedie", "reg:tweedie", 1.5)):
        params = build_params({"objective": objective})
        scores, constant = score(TargetColumn("y"), labels, years, labels, **roles, params=params)
        expected = metrics.mean_tweedie_deviance(labels, years, sample_weight=weights, power=power)
        assert scores[f"{name} deviance"] == pytest.approx(expected)
        assert scores["actual/expected"] == pytest.approx(labels @ weights / (years @ weights))
        assert constant["actual/expected"] == pytest.approx(1)


@pytest.mark.parametrize("flags", ["--effort fast", "--eta 0.3"])
def test_groups_are_held_out_whole(run, sales, flags):
    sales.with_columns(y=pl.col("size").mul(1000).sin()).write_csv("s.csv")  # only memorising a customer helps
    line = f"train s.csv --target y --model m.json {flags}"
    assert figure(run(f"{line} --drop customer"), "RMSE") < 0.4 < figure(run(f"{line} --group customer"), "RMSE")
    assert "customer" not in hb.Booster(model_file="m.json").feature_names


@pytest.mark.parametrize("flags", ["--effort fast", "--rounds 60"])
def test_the_latest_rows_are_scored_and_then_trained_on(run, flags):
    random = np.random.default_rng(0)
    week, x = random.permutation(600), random.random(600)
    frame = pl.DataFrame({"week": week, "x": x, "y": 5 * x + 10 * (week >= 560)})
    frame.write_csv("s.csv")
    output = run(f"train s.csv --target y --time week --model m.json {flags}")
    assert "120 held-out rows, the latest by 'week'" in output
    assert figure(output, "RMSE") > 5
    latest = frame.filter(pl.col("week") >= 580)
    assert (latest["y"] - hb.Booster(model_file="m.json").inplace_predict(latest)).mean() < 4


def test_no_model_is_trained_on_the_validation_set(run, policies):
    shifted = make_policies(300, 1).with_columns(pl.col("claims") + 20 * (pl.col("region") == "east"))
    shifted.write_csv("v.csv")
    east = shifted.filter(pl.col("region") == "east")
    common = "t.csv --target claims --exposure years --validation v.csv"
    for line in (f"train {common}", f"train {common} --eta 0.3", f"tune {common} --rounds 2"):
        output = run(f"{line} --model m.json")
        booster = hb.Booster(model_file="m.json")
        assert "trained on all 1,500 rows" in output
        assert booster.inplace_predict(east).mean() < 2
        errors = abs(booster.inplace_predict(shifted) - shifted["claims"].to_numpy())
        assert figure(output, "MAE") == pytest.approx(errors.mean(), rel=1e-3)
    assert "One fold" in run(f"cv {common}")
    assert "v.csv" in run(f"train {common} --model v.csv", 1)
    shifted.drop("age").write_csv("v.csv")
    assert "in the validation set, the file has no column 'age'" in run(f"cv {common}", 1)


def test_out_of_fold_predictions_are_totals(policies):
    result = hb.cross_validate(policies, "claims", exposure="years", nfold=2, params={"max_depth": 2})
    assert result.predictions.sum() == pytest.approx(policies["claims"].sum(), rel=0.08)
    assert np.corrcoef(result.predictions, policies["years"])[0, 1] > 0.3


@pytest.mark.parametrize("as_input", [lambda frame: frame, pl.DataFrame.to_numpy])
def test_eval_set_of_the_estimators(policies, as_input):
    X = as_input(policies.select("age", "power"))
    y = (policies["age"] > policies["power"]).to_numpy()
    agreeing = hb.AutoClassifier(effort="fast").fit(X[:300], y[:300], np.ones(300), eval_set=[(X[300:], y[300:])])
    contrary = hb.AutoClassifier(effort="fast").fit(X[:300], y[:300], eval_set=[(X[300:], ~y[300:])])
    assert agreeing.score(X, y) > 0.9
    assert np.ptp(contrary.predict_proba(X)[:, 1]) < 0.01
    with pytest.raises(ValueError, match="eval_set's y has 5 entries"):
        agreeing.fit(X, y, eval_set=[(X, y[:5])])


def test_roles_of_the_estimators(sales):
    X, y = sales.drop("y"), sales["y"]
    by_name = hb.AutoRegressor(effort="fast", weight="day", group="customer").fit(X, y)
    by_array = hb.AutoRegressor(effort="fast", group="customer").fit(X.drop("day"), y, X["day"])
    np.testing.assert_array_equal(by_name.predict(X.drop("day", "customer")), by_array.predict(X))
    assert hb.AutoClassifier(effort="fast", time="day").fit(X, X["x"] > 0.5).score(X, X["x"] > 0.5) > 0.95
    with pytest.raises(ValueError, match="X must be a frame"):
        by_name.fit(X.drop("shop").to_numpy(), y)


def test_constraints_hold(policies):
    model = hb.AutoRegressor(exposure="years", monotone_constraints={"age": 1}, interaction_constraints=[["age"]])
    model.fit(policies.drop("claims")[:400], policies["claims"][:400])
    by_age = np.array([model.predict(policies.with_columns(age=pl.lit(age))) for age in np.linspace(0, 1, 8)])
    assert (np.diff(by_age, axis=0) >= 0).all()
    assert np.ptp(by_age[-1] / by_age[0]) < 1e-2 < (by_age[-1] - by_age[0]).min()


def test_a_target_that_is_never_negative_gets_no_negative_predictions():
    onnxruntime = pytest.importorskip("onnxruntime")
    X = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    model = hb.AutoRegressor(effort="fast").fit(X, np.maximum(X.sum(axis=1), 0))
    booster = hb.Booster(model_file=model.get_booster().save_raw())
    margins = booster.inplace_predict(X, predict_type="margin")
    assert margins.min() < 0
    exported = onnxruntime.InferenceSession(model.to_onnx().SerializeToString()).run(None, {"features": X})[0][:, 0]
    for found in (model.predict(X), booster.inplace_predict(X), booster.predict(hb.DMatrix(X, missing=-99)), exported):
        assert found.min() == 0
        np.testing.assert_allclose(found, np.maximum(margins, 0), atol=1e-4)
    assert model.predict_interval(X).min() == 0
    assert hb.AutoRegressor(effort="fast").fit(X, X[:, 0]).predict(X).min() < -1


def test_several_targets_with_missing_labels():
    X = np.random.default_rng(0).normal(size=(400, 3))
    Y = np.column_stack([X[:, 0], 5 + X[:, 1]])
    gappy = Y.copy()
    gappy[::3, 0] = gappy[1::3, 1] = np.nan
    model = hb.AutoRegressor(effort="fast").fit(X, gappy)
    assert abs(model.predict(X) - Y).mean() < 0.2
    with pytest.raises(ValueError, match="several targets has no intervals"):
        model.predict_interval(X)


def test_threshold(run, policies):
    policies.with_columns(pl.col("claims") > 0).write_csv("c.csv")
    assert "auc" in run("train c.csv --target claims --rounds 9 --metric auc --model m.json")
    run("predict m.json c.csv --output p.csv --probabilities --threshold 0.3")
    found = pl.read_csv("p.csv")
    assert (found["prediction"] == (found["probability_true"] >= 0.3)).all()
    assert (found["prediction"] != (found["probability_true"] >= 0.5)).any()
    assert "from 0 to 1" in run("predict m.json c.csv --output p.csv --threshold 30", 1)
    run("train t.csv --target years --rounds 2 --model m.json")
    assert "two classes" in run("predict m.json t.csv --output p.csv --threshold 0.3", 1)


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_a_change_within_the_latest_period_is_learned(seed):
    random = np.random.default_rng(seed)
    X = pl.DataFrame({"day": np.arange(730), "x": random.normal(size=730)})
    y = 100 + 30 * (np.arange(730) > 640) + random.normal(size=730)
    model = hb.AutoRegressor(time="day").fit(X[:700], y[:700])
    assert model.predict(X[700:]).mean() == pytest.approx(130, abs=3)


def test_noise_over_time_is_not_taken_for_a_change():
    random = np.random.default_rng(0)
    X = pl.DataFrame({"day": np.arange(2000), "x": random.normal(size=2000)})
    assert hb.AutoRegressor(time="day").fit(X, random.normal(size=2000)).predict(X).std() < 0.1


def test_a_validation_sets_exposure_is_in_the_unit_of_training(run, policies):
    in_months = policies.with_columns(pl.format("{} months", (12 * pl.col("years")).ceil()).alias("years"))
    in_days = policies.with_columns(pl.format("{} days", (365 * pl.col("years")).ceil()).alias("years"))
    in_months.write_csv("t.csv")
    in_days.write_csv("v.csv")
    assert "another unit" in run("cv t.csv --target claims --exposure years --validation v.csv", 1)
    with pytest.raises(ValueError, match=r"in the validation set.*another unit"):
        hb.AutoRegressor(exposure="years").fit(
            in_months.drop("claims"), policies["claims"], eval_set=[(in_days.drop("claims"), policies["claims"])]
        )


@pytest.mark.parametrize(
    "spell",
    [lambda i: f"TEMP-{i}" if i == 3 else str(536_000 + i), lambda i: str(89_440_000_000_000_000_000 + i)],
    ids=["one code among numbers", "twenty digits"],
)
def test_any_ids_make_groups(policies, spell):
    numbers = np.arange(len(policies)) % 90
    table = policies.with_columns(customer=pl.Series(list(map(spell, numbers.tolist()))))
    groups = read_dataset(table, "claims", ReadOptions(), roles=RoleNames(group="customer")).roles.groups
    assert len(set(groups)) == len(set(zip(groups, numbers, strict=True))) == 90


def test_a_marker_of_missing_values_in_the_target_is_refused(policies):
    X, y = policies.select("age"), policies["age"].to_numpy() + 20
    with pytest.raises(ValueError, match="y is -200 in 150 rows"):
        hb.AutoRegressor(reading={"missing": [-200]}).fit(X, np.where(np.arange(len(y)) % 10, y, -200))
    signs = np.sign(policies["age"].to_numpy() - 0.5)
    assert hb.AutoRegressor(effort="fast", reading={"missing": [-1]}).fit(X, signs).score(X, signs) > 0.9
