from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hornbeam.automl.dataset import Dataset
from hornbeam.automl.fitting import fit
from hornbeam.automl.recipe import Budget
from hornbeam.automl.scores import score
from hornbeam.automl.target import TargetColumn
from hornbeam.data.inputs.tables import to_table


def dataset_of(x, labels):
    return Dataset(to_table(pl.DataFrame({"x": x})), labels, TargetColumn("y"), [])


def test_every_class_has_a_row_to_grow_on():
    labels = np.repeat([0.0, 1, 2, 3], [1000, 100, 2, 1])
    dataset = replace(dataset_of(np.arange(len(labels)) * 1.0, labels), target=TargetColumn("y", list("abcd")))
    assert np.bincount(labels[fit(dataset, {}, 1).held_out_rows].astype(int)).tolist() == [200, 20]


@pytest.mark.parametrize(("parameters", "rounds"), [({}, None), ({"max_depth": 2}, None), ({}, 5)])
def test_held_out_rows_have_no_say_in_the_scored_model(parameters, rounds):
    x = np.arange(200.0)
    labels = x + np.random.default_rng(0).normal(0, 30, 200)
    held_out = np.isin(x, fit(dataset_of(x, x), {}, 1).held_out_rows)
    plain, spoiled = (fit(dataset_of(x, y), parameters, rounds) for y in (labels, labels + 500 * held_out))
    np.testing.assert_array_equal(plain.held_out_rows, np.flatnonzero(held_out))
    np.testing.assert_array_equal(plain.held_out_predictions, spoiled.held_out_predictions)
    errors = plain.held_out_predictions - labels[held_out]
    assert plain.scores["MAE"] == pytest.approx(np.abs(errors).mean())
    saved = [result.model.booster.inplace_predict(x[:, None]).mean() for result in (plain, spoiled)]
    assert saved[1] - saved[0] == pytest.approx(100, rel=0.1)
    assert plain.model.booster.num_boosted_rounds() == plain.rounds
    assert all(curve[-1] < curve[0] for curve in plain.curves.values())
    assert (plain.coverage is None) == bool(parameters or rounds)


def test_the_recipe_gives_up_a_member_that_is_far_behind():
    x = np.random.default_rng(0).uniform(size=1500)
    result = fit(dataset_of(x, np.floor(x * 60) % 2), {})
    assert len(result.curves["validation, derived features, shallow"]) <= 100
    assert result.scores["RMSE"] < 0.25


@pytest.mark.parametrize(("parameters", "rounds"), [({"max_depth": 2}, None), ({}, 5)])
def test_an_effort_is_refused_where_the_recipe_is_not_used(parameters, rounds):
    x = np.arange(100.0)
    with pytest.raises(ValueError, match="--effort and --time-limit are for training without settings"):
        fit(dataset_of(x, x), parameters, rounds, budget=Budget("fast"))


def test_scores():
    scores, baseline = score(TargetColumn("y"), np.array([0.0, 4]), np.array([3.0, 0]), np.array([2.0]))
    assert scores == pytest.approx({"RMSE": 12.5**0.5, "MAE": 3.5})
    assert baseline == {"RMSE": 2, "MAE": 2}
    scores, baseline = score(
        TargetColumn("y", ["a", "b"]), np.array([0.0, 1]), np.array([0.2, 0.4]), np.array([0.0, 1])
    )
    assert scores == pytest.approx({"accuracy": 0.5, "log loss": -np.log(0.8 * 0.4) / 2})
    assert baseline["log loss"] == pytest.approx(np.log(2))


@pytest.mark.parametrize(("centre", "unit"), [(1.7e15, 1), (0, 1e100), (0, 1e-100)])
def test_scores_of_labels_that_float32_cannot_hold(centre, unit):
    labels = centre + unit * np.array([0.0, 4])
    scores, _ = score(TargetColumn("y"), labels, labels + unit * np.array([3, -4]), labels)
    assert scores == pytest.approx({"RMSE": 12.5**0.5 * unit, "MAE": 3.5 * unit}, abs=0, rel=1e-6)


def test_several_quantiles_are_refused_before_training():
    x = np.arange(100.0)
    with pytest.raises(ValueError, match="set up for 2 outputs"):
        fit(dataset_of(x, x), {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, 2)
