"""Whole models under each objective: against XGBoost, in any unit, and on bad labels."""

import json

import numpy as np
import pytest
from scipy import stats

import hornbeam as hb
from tests.learner.objectives.cases import CASES, NEW_IN_XGBOOST_3_5, labels_for
from tests.model.formats.examples import VERSIONS, fixture
from tests.oracle import as_written_by

pytestmark = pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")


def table(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(40, size=(n_rows, 4)).astype("f4")
    return X, np.exp(X[:, 0] / 20 + np.sin(X[:, 1] / 5) + rng.normal(0, 0.3, n_rows))


def last_score(booster, matrix):
    return float(booster.eval(matrix).rpartition(":")[2])


def r_squared(predictions, y):
    return 1 - np.mean((predictions.T.astype("f8") - y) ** 2) / y.var()


def oracle_cases(*cases):
    return [
        pytest.param(case, marks=pytest.mark.newest_xgboost if case in NEW_IN_XGBOOST_3_5 else ()) for case in cases
    ]


@pytest.mark.parametrize("case", oracle_cases(*CASES))
def test_xgboost_scores_our_model_equally_and_we_score_its(xgboost, case, tmp_path):
    (X, y), weights = table(), np.linspace(0.5, 2, 2000)
    ours, theirs = (module.DMatrix(X, weight=weights, **labels_for(case, y)) for module in (hb, xgboost))
    history, metric = {}, "aft-nloglik" if case == "aft" else None  # as the default there, it ignores its parameters
    params = CASES[case] | {"eval_metric": metric}
    if case == "squared_log":  # from its own start, XGBoost 3.5 predicts below -1 and scores NaN
        params["base_score"] = 0.5
    watched = {"evals": [(theirs, "all")], "evals_result": history, "verbose_eval": False}
    for trained in (hb.train(CASES[case], ours, 5), xgboost.train(params, theirs, 5, **watched)):
        trained.save_model(tmp_path / "model.json")
        here, there = (
            hb.Booster(model_file=tmp_path / "model.json"),
            xgboost.Booster(model_file=tmp_path / "model.json"),
        )
        np.testing.assert_allclose(here.predict(ours), there.predict(theirs), rtol=1e-5)
        np.testing.assert_array_equal(here.inplace_predict(X[:1]), here.predict(ours)[:1])
        there.load_config(as_written_by(xgboost, here.save_config()))
    assert last_score(here, ours) == pytest.approx(*[scores[-1] for scores in history["all"].values()], rel=1e-5)


@pytest.mark.parametrize("case", oracle_cases("tweedie", "expectile", "squared_log1p"))
def test_the_trees_are_those_of_xgboost(xgboost, case):
    (X, y), weights = table(), np.linspace(0.5, 2, 2000)
    margins = []
    for module in (hb, xgboost):
        matrix = module.DMatrix(X, weight=weights, **labels_for(case, y))
        margins.append(module.train(CASES[case] | {"max_depth": 3}, matrix, 8).predict(matrix, output_margin=True))
    np.testing.assert_allclose(*margins, atol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_neither_threads_nor_a_save_change_the_model(case):
    X, y = table(20_000)
    matrix, params = hb.DMatrix(X, **labels_for(case, y)), CASES[case] | {"subsample": 0.8}
    begun = hb.train(params | {"nthread": 3}, matrix, 2).save_raw()
    resumed = hb.train({"nthread": 3}, matrix, 2, xgb_model=begun)
    assert resumed.save_raw() == hb.train(params | {"nthread": 1}, matrix, 4).save_raw()


ADDITIVE = ["absolute", "huber", "quantile", "quantiles", "expectile", "squared_log", "squared_log1p"]
UNITS = [(case, factor, 0) for case in [*ADDITIVE, "poisson", "gamma", "tweedie", "aft"] for factor in (1e-5, 1e25)]
UNITS += [(case, 1, 1e9) for case in ADDITIVE] + [("expectiles", 1e25, 0), ("expectiles", 1e-5, 0)]
UNITS += [("huber", 1, 5000), ("huber", 2000, 0), ("squared_log", 1, 1e5), ("squared_log", 1e4, 0)]


@pytest.mark.parametrize(("case", "factor", "shift"), UNITS)
def test_labels_in_any_unit_are_learned(case, factor, shift):
    X = np.random.default_rng(1).normal(size=(400, 2))
    y = (2 * X[:, 0] + X[:, 1] + 10) * factor + shift
    labels = {"label_lower_bound": y, "label_upper_bound": y} if case == "aft" else {"label": y}
    matrix = hb.DMatrix(X, **labels)
    booster = hb.Booster(model_file=hb.train(CASES[case], matrix, 50).save_raw())
    assert r_squared(booster.predict(matrix), y) > 0.95


@pytest.mark.parametrize(("n_rows", "noise", "params"), [(20_000, 0.1, {}), (2000, 0, {"eta": 1, "reg_lambda": 0})])
def test_cox_stays_finite_and_in_order_when_the_features_decide_the_times(n_rows, noise, params):
    rng = np.random.default_rng(0)
    X, X_new = rng.normal(size=(2, n_rows, 5))
    times = np.exp(X[:, 0] + X[:, 1] + noise * rng.normal(size=n_rows))
    matrix = hb.DMatrix(X, np.where(rng.random(n_rows) < 0.3, -times, times))
    booster = hb.train(CASES["cox"] | params, matrix, 100)
    assert abs(booster.inplace_predict(X_new, predict_type="margin")).max() < 80
    assert stats.spearmanr(booster.inplace_predict(X_new), X_new[:, 0] + X_new[:, 1]).statistic < -0.99
    assert last_score(booster, matrix) < last_score(booster[:10], matrix)


@pytest.mark.parametrize("case", ["poisson", "gamma", "tweedie", "aft", "cox"])
def test_no_margin_gives_a_prediction_of_zero_or_infinity(case):
    X, y = table(9)
    booster = hb.train(CASES[case], hb.DMatrix(X, **labels_for(case, y)), 0)
    predictions = booster.inplace_predict(X, base_margin=[-2000, -1999, -200, -79, 0, 79, 200, 1999, 2000])
    assert (np.isfinite(predictions) & (predictions > 0)).all()
    np.testing.assert_allclose(predictions[3:6], np.exp([-79, 0, 79]), rtol=1e-6)
    if case == "cox":
        assert (np.diff(predictions) > 0).all()


def test_outliers_do_not_widen_the_huber_slope():
    X = np.random.default_rng(2).normal(size=(400, 2))
    y = 2 * X[:, 0] + X[:, 1]
    booster = hb.train({"objective": "reg:pseudohubererror"}, hb.DMatrix(X, np.append(y[:-8], [1e9] * 8)), 30)
    assert r_squared(booster.inplace_predict(X), y) > 0.95


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_quantiles_cover_their_share_and_never_cross(seed):
    """There are so many new rows that their sampling error, of 0.002, is small beside the tolerance."""
    (X, y), (X_new, y_new), levels = table(5000, seed), table(50_000, seed=1), [0.1, 0.5, 0.6, 0.9]
    params = {"objective": "reg:quantileerror", "quantile_alpha": np.array(levels), "max_depth": 3}
    booster = hb.train(params, hb.DMatrix(X, y), 100)
    margins, quantiles = booster.inplace_predict(X, predict_type="margin"), booster.inplace_predict(X_new)
    np.testing.assert_allclose((y[:, None] <= margins).mean(axis=0), levels, atol=0.005)
    np.testing.assert_allclose((y_new[:, None] <= quantiles).mean(axis=0), levels, atol=0.03)
    assert (np.diff(quantiles) >= 0).all()


@pytest.mark.parametrize("case", ["absolute", "huber", "squared_log", "squared_log1p", "poisson", "hinge"])
def test_each_column_of_labels_gets_the_model_it_would_get_alone(case):
    X, y = table()
    labels = np.column_stack([labels_for(case, amounts)["label"] for amounts in (y, 1000 / y)])
    together, *alone = (
        hb.train(CASES[case], hb.DMatrix(X, part), 3).inplace_predict(X) for part in (labels, *labels.T)
    )
    np.testing.assert_allclose(together, np.column_stack(alone), rtol=1e-6)


@pytest.mark.parametrize("name", ["reg:squarederror", "reg:squaredlogerror", "reg:gamma"])
def test_files_have_the_block_that_xgboost_2_requires(name):
    saved = json.loads(hb.train({"objective": name}, hb.DMatrix(*table(50)), 1).save_raw("json"))
    assert saved["learner"]["objective"] == {"name": name, "reg_loss_param": {"scale_pos_weight": "1"}}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_poisson_file_of_any_version_loads_and_goes_back(xgboost, version):
    from tests.model.formats.fixtures.write_xgboost import table

    booster, X = hb.Booster(), table()[0]
    booster.load_model(fixture("poisson.json", version))
    wanted = np.exp(json.loads(fixture("poisson.expected", version))["margins"])[:, 0]
    np.testing.assert_allclose(booster.inplace_predict(X), wanted, rtol=2e-6)
    np.testing.assert_allclose(xgboost.Booster(model_file=booster.save_raw()).inplace_predict(X), wanted, rtol=2e-6)


@pytest.mark.parametrize(
    ("params", "info", "message"),
    [
        (CASES["poisson"], {"label": [1, -2, -3]}, "from 0 to.* 2 of them; the first is -2, in row 1"),
        (CASES["tweedie"], {"label": [0, 0, 0]}, "a label above 0"),
        (CASES["gamma"], {"label": [1, 2, 0]}, "above 0.* row 2"),
        (CASES["squared_log"], {"label": [-1, 2, 0]}, "above -1.* row 0"),
        (CASES["squared_log1p"], {"label": [-1, 2, 0]}, "above -1.* row 0"),
        (CASES["squared_log1p"] | {"base_score": -1}, {"label": [1, 2, 0]}, "base_score must be above -1"),
        (CASES["normal"], {"label": np.eye(3)}, "3 columns.* takes 1"),
        ({"eval_metric": "normal-nloglik"}, {"label": [1, 2, 0]}, "needs the objective reg:normal"),
        (CASES["hinge"], {"label": [-1, 1, 1]}, "0 or 1.* row 0"),
        (CASES["hinge"], {"label": [1, 1, 1]}, "more than one class"),
        (CASES["cox"], {"label": [-1, -2, 0]}, "all 3 rows are censored"),
        (CASES["quantiles"], {"label": np.eye(3)}, "3 columns.* takes 1"),
        (CASES["expectiles"], {"label": 1e9 + np.arange(3)}, "subtract that"),
        (CASES["expectiles"], {"label": 1e-7 * np.arange(3)}, "scale the labels up"),
        (CASES["aft"], {"label_lower_bound": 1.7e9 + np.arange(3), "label_upper_bound": [1.7e9 + 9] * 3}, "durations"),
        (CASES["aft"], {"label": [1, 2, 3]}, "label_lower_bound"),
        (CASES["aft"], {"label_lower_bound": [1, 3, 0], "label_upper_bound": [1, 2, 0]}, r"2 rows.*\[3, 2\], in row 1"),
        (CASES["aft"], {"label_lower_bound": [1, 3, 2], "label_upper_bound": [np.inf] * 3}, "open at the same end"),
        (CASES["aft"] | {"eval_metric": "rmse"}, {}, "rmse does not suit survival:aft"),
        (CASES["poisson"] | {"base_score": 0}, {"label": [1, 2, 3]}, "base_score must be above 0"),
        ({"objective": "reg:quantileerror"}, {}, "needs quantile_alpha"),
        (CASES["quantile"] | {"quantile_alpha": [0.9, 0.1]}, {"label": [1, 2, 3]}, "must ascend"),
        (CASES["quantile"] | {"quantile_alpha": 50}, {}, "from 0 to 1"),
    ],
)
def test_unsuitable_labels_and_parameters_are_refused(params, info, message):
    with pytest.raises(ValueError, match=message):
        hb.train(params, hb.DMatrix(np.eye(3), **info), 1)
