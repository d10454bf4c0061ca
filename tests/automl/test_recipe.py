"""What the portfolio, its blend and its derived features must do for a user."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import log_loss

import hornbeam as hb
from hornbeam.automl import members, portfolio, recipe
from hornbeam.automl.blending import blend, prediction_cost
from hornbeam.cli.main import main
from hornbeam.learner.params.parse import build_params
from hornbeam.model.nodes import reachable_nodes


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def oblique(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5)) + 3 * random.normal(size=(n_rows, 1))
    return X, np.sin(X[:, 0] - X[:, 1]) + random.normal(0, 0.2, n_rows)


def many_levels(n_rows, seed, effect=1):
    random = np.random.default_rng(seed)
    codes = random.integers(0, [300, 40, 8], (n_rows, 3))
    frame = pd.DataFrame({name: [f"{name}-{code}" for code in codes[:, j]] for j, name in enumerate(["a", "b", "c"])})
    frame["x"] = random.normal(size=n_rows)
    return frame, effect * np.random.default_rng(9).normal(size=300)[codes[:, 0]] + random.normal(size=n_rows)


@pytest.fixture(scope="module")
def on_oblique():
    return {effort: hb.AutoRegressor(effort=effort).fit(*oblique(500)) for effort in ("fast", "default", "best")}


def test_derived_features_learn_a_difference_of_correlated_columns(on_oblique):
    errors = {effort: rmse(model, *oblique(3000, 1)) for effort, model in on_oblique.items()}
    assert max(errors["default"], errors["best"]) < min(0.26, 0.75 * errors["fast"])


def test_only_derived_features_that_a_tree_uses_are_kept(on_oblique):
    assert on_oblique["fast"].get_booster()._model.derived is None
    model = on_oblique["default"].get_booster()._model
    nodes, _ = reachable_nodes(model.forest.trees)
    assert set(nodes["feature"][nodes["left"] >= 0]) >= set(range(5, 5 + len(model.derived)))
    assert on_oblique["default"].features(oblique(3)[0]).shape == (3, 5 + len(model.derived))


def test_an_unseen_level_scores_near_the_average():
    frame, y = many_levels(3000, 0)
    model = hb.AutoRegressor().fit(frame, y)
    new, new_y = many_levels(2000, 1)
    assert rmse(model, new, new_y) < 1.1
    unseen = new.assign(a="never seen")
    assert model.features(unseen)["mean_target(a)"].to_list() == [0] * len(new)
    assert abs(model.predict(unseen).mean() - y.mean()) < 0.15


@pytest.mark.parametrize("seed", range(2))
def test_noise_with_many_levels_gives_a_constant_and_honest_intervals(seed):
    frame, y = many_levels(2500, seed, effect=0)
    new, new_y = many_levels(4000, 10 + seed, effect=0)
    model = hb.AutoRegressor().fit(frame, y)
    assert rmse(model, new, new_y) < 1.005 * new_y.std()
    lower, upper = model.predict_interval(new).T
    assert np.mean((lower <= new_y) & (new_y <= upper)) == pytest.approx(0.9, abs=0.025)
    classifier = hb.AutoClassifier().fit(frame, y > 0)
    assert log_loss(new_y > 0, classifier.predict_proba(new)) < 1.005 * np.log(2)


def test_the_command_reports_a_constants_score_on_noise(tmp_path, capsys):
    frame, y = many_levels(2000, 0, effect=0)
    frame.assign(y=y).to_csv(tmp_path / "noise.csv", index=False)
    assert main(["train", str(tmp_path / "noise.csv"), "--target", "y", "--model", str(tmp_path / "m.json")]) == 0
    words = next(line for line in capsys.readouterr().out.splitlines() if "RMSE" in line).split()
    assert float(words[1]) == pytest.approx(float(words[-1].rstrip(")")), rel=0.01)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_threads_change_no_byte_and_the_seed_does(n_classes):
    frame, y = many_levels(700, 0)
    frame["z"] = y + np.random.default_rng(1).normal(size=len(y))
    kind = hb.AutoClassifier if n_classes else hb.AutoRegressor
    labels = np.digitize(y, [-1, 1]) if n_classes else y
    settings = [{"n_jobs": 1}, {"n_jobs": 3}, {"n_jobs": 3, "random_state": 1}]
    one, three, reseeded = (kind(**each).fit(frame, labels).get_booster() for each in settings)
    assert one.save_raw() == three.save_raw()
    assert one.inplace_predict(frame).tolist() != reseeded.inplace_predict(frame).tolist()


def test_a_sparse_matrix_gets_no_derived_features():
    X, y = oblique(300)
    model = hb.AutoRegressor().fit(csr_array(X), y)
    assert model.get_booster()._model.derived is None
    assert rmse(model, csr_array(X), y) < 0.7 * y.std()


def test_a_time_limit_keeps_the_best_model_so_far(monkeypatch):
    readings = iter(range(10**6))  # a clock that gains a second at each look, of which there is one in each round
    clock = SimpleNamespace(monotonic=lambda: next(readings))
    monkeypatch.setattr(members, "time", clock)
    monkeypatch.setattr(recipe, "time", clock)
    X, y = oblique(500)
    trained = recipe.train_by_recipe({}, hb.DMatrix(X, y), recipe.Budget(time_limit=12), curves=True)
    assert next(readings) < 20
    assert list(trained.curves) == ["training, random thresholds", "validation, random thresholds"]
    assert np.std(trained.booster.inplace_predict(X) - y) < 0.9 * y.std()


def test_any_time_limit_gives_a_model_with_intervals():
    X, y = oblique(500)
    model = hb.AutoRegressor(time_limit=1e-6).fit(X, y)
    assert model.get_booster().num_boosted_rounds() == 10  # one for each fold
    lower, upper = model.predict_interval(X).T
    assert np.mean((lower <= y) & (y <= upper)) > 0.85


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"effort": "fastest"}, "effort.*fast"),
        ({"time_limit": 0}, "time_limit.*above 0"),
        ({"time_limit": "soon"}, "soon"),
    ],
)
def test_a_bad_budget_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        hb.AutoRegressor(**settings).fit(*oblique(50))


def test_a_model_past_the_size_limit_keeps_fewer_folds(monkeypatch, on_oblique):
    whole = prediction_cost(on_oblique["default"].get_booster()._model.forest)
    monkeypatch.setitem(portfolio.EFFORTS, "default", replace(portfolio.EFFORTS["default"], most_size=whole / 3))
    model = hb.AutoRegressor().fit(*oblique(500))
    assert whole / 6 < prediction_cost(model.get_booster()._model.forest) <= whole / 3
    assert rmse(model, *oblique(3000, 1)) < 0.28


def test_the_blend_leaves_out_a_useless_member_and_mends_overconfidence():
    random = np.random.default_rng(0)
    log_odds = random.normal(-2, 1.5, 20_000)
    matrix = hb.DMatrix(log_odds[:, None], random.random(len(log_odds)) < 1 / (1 + np.exp(-log_odds)))
    values = {"objective": "binary:logistic"}
    errors = random.normal(0, 0.3, len(log_odds))
    overconfident = -1 + 1.5 * (log_odds + 1)
    margins = [(overconfident + errors)[None], (overconfident - errors)[None], 9 - log_odds[None]]
    result = blend(hb.train(values, matrix, 0)._model, build_params(values), matrix._data, margins)
    assert result.shares == pytest.approx([0.5, 0.5, 0], abs=0.1)
    assert result.shares[2] == 0
    assert result.calibration.slope == pytest.approx(1 / 1.5, abs=0.05)
    assert np.mean(1 / (1 + np.exp(-result.margins))) == pytest.approx(matrix.get_label().mean(), rel=0.1)


def test_the_auc_of_a_class_of_three_rows_can_judge():
    X, y = oblique(300)
    labels = y >= np.sort(y)[-3]
    assert hb.AutoClassifier(eval_metric="auc").fit(X, labels).predict_proba(X).shape == (300, 2)


def test_larger_tables_have_fewer_folds_unless_a_class_is_rare():
    n_folds = portfolio.EFFORTS["default"].n_folds
    assert [n_folds(n_rows, 10, ()) for n_rows in (100, 1200, 6000, 30_000, 10**7)] == [10, 10, 4, 2, 1]
    assert [n_folds(n_rows, 10, (n_rows - 60, 60)) for n_rows in (100_000, 10**6)] == [10, 2]


def test_fractions_under_a_logistic_loss_get_intervals():
    X, y = oblique(600)
    fractions = 1 / (1 + np.exp(-y))
    model = hb.AutoRegressor(objective="reg:logistic").fit(X[:300], fractions[:300])
    lower, upper = model.predict_interval(X[300:]).T
    assert np.mean((lower <= fractions[300:]) & (fractions[300:] <= upper)) == pytest.approx(0.9, abs=0.07)


def test_a_quantile_is_learned_and_several_outputs_are_refused():
    model = hb.AutoRegressor(objective="reg:quantileerror", quantile_alpha=0.8).fit(*oblique(800))
    X, y = oblique(3000, 1)
    assert np.mean(y <= model.predict(X)) == pytest.approx(0.8, abs=0.06)
    with pytest.raises(ValueError, match="reg:normal is set up for 2 outputs"):
        hb.AutoRegressor(objective="reg:normal").fit(X, y)


def test_targets_with_missing_labels_are_scored():
    X, y = oblique(400)
    labels = np.column_stack([y, X[:, 2]])
    labels[::3, 0] = labels[1::3, 1] = np.nan
    assert hb.AutoRegressor().fit(X[:300], labels[:300]).score(X[300:], labels[300:]) > 0.7


def test_tuning_copes_with_short_exposures():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.uniform(18, 80, 600), "years": random.uniform(0.01, 0.2, 600)})
    frame["claims"] = random.poisson(frame["years"] * 600 / frame["age"])
    result = hb.tune(frame, "claims", exposure="years", rounds=10)
    assert result.scores["Poisson deviance"] < result.constant_scores["Poisson deviance"]
