from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import hornbeam
from hornbeam.api.training.cross_validation import FoldModels
from hornbeam.automl.tuning import trials as trials_module

SMALL = {"max_depth": [2, 6], "min_child_weight": [1, 20], "colsample_bytree": [1], "eta": [0.3, 0.15]}


def tune(table, **arguments):
    search = arguments.get("strategy") == "search"
    if search:
        pytest.importorskip("optuna")
    defaults = {"metric": "mae", "rounds": 20, "log": None, "grid": {"eta": SMALL["eta"]} if search else SMALL}
    return hornbeam.tune(table, "y", **(defaults | arguments))


def untimed(result):
    return [replace(trial, seconds=0) for step in result.steps for trial in step.trials]


@pytest.fixture
def trained(monkeypatch):
    """The parameters and folds of each trial that is trained. Ctrl-C comes once there are `limit`."""

    class Calls(list):
        limit = None

    calls, validate = Calls(), trials_module.validate

    def counted(params, folds, *rest):
        if len(calls) == calls.limit:
            raise KeyboardInterrupt
        calls.append((params, folds))
        return validate(params, folds, *rest)

    monkeypatch.setattr(trials_module, "validate", counted)
    return calls


def test_each_step_builds_on_the_best_so_far_and_beats_the_baseline(sales, trained):
    lines = []
    result = tune(sales, rounds=None, group="customer", params={"target_transform": "log"}, log=lines.append)
    names = ["Baseline", "Tree size", "Gain of a split", "Sampling", "Learning rate"]
    assert [step.name for step in result.steps] == names
    for before, step in zip(result.steps, result.steps[1:], strict=False):
        assert step.best.score == min(trial.score for trial in [before.best, *step.trials])
        for trial in step.trials:
            assert {name for name, value in trial.parameters.items() - before.best.parameters.items()} <= {*step.varied}
            assert trial.test_curve[trial.rounds - 1] == trial.score == min(trial.test_curve)
    assert result.steps[-1].best.score < result.steps[0].best.score
    assert result.scores["MAE"] < min(result.baseline_scores["MAE"], result.constant_scores["MAE"])
    assert len({str(params) for params, _ in trained}) == len(trained)
    assert len({id(folds) for _, folds in trained}) == 1
    assert sum(line.startswith("  mae ") for line in lines) == len(untimed(result))
    assert "customer" not in result.model.booster.feature_names


@pytest.mark.parametrize("arguments", [{}, {"time": "day"}, {"strategy": "search", "trials": 4}])
def test_held_out_labels_change_the_score_but_not_the_search(sales, arguments):
    first, labels = tune(sales, **arguments), sales["y"].to_numpy().copy()
    errors = np.abs(first.held_out_predictions - labels[first.held_out_rows])
    assert first.scores["MAE"] == pytest.approx(errors.mean())
    labels[first.held_out_rows] += 100
    second = tune(sales.with_columns(y=labels), **arguments)
    assert untimed(second) == untimed(first)
    np.testing.assert_array_equal(second.held_out_predictions, first.held_out_predictions)
    assert second.scores["MAE"] > 90


def test_the_model_is_that_of_the_best_parameters_on_all_rows(sales):
    result = tune(sales, params={"subsample": 0.9})
    assert {trial.parameters["subsample"] for trial in untimed(result)} == {0.9}
    assert [trial.rounds for trial in result.steps[-1].trials] == [20, 40]
    matrix = hornbeam.DMatrix(result.dataset.features, sales["y"])
    expected = hornbeam.train(result.parameters, matrix, result.rounds).predict(matrix)
    np.testing.assert_array_equal(result.model.booster.predict(matrix), expected)


def test_gamma_follows_the_units_of_the_target(sales):
    small, large = (tune(sales.with_columns(pl.col("y") * factor)).steps[2] for factor in (1, 1000))
    gammas = [[trial.parameters["gamma"] for trial in step.trials] for step in (small, large)]
    assert gammas[0][-1] > 0
    assert gammas[1] == pytest.approx(np.array(gammas[0]) * 1e6, rel=0.2)


@pytest.mark.parametrize("arguments", [{}, {"strategy": "search", "trials": 4}])
def test_a_metric_that_rises_is_maximised(sales, arguments):
    table = sales.with_columns(y=pl.when(pl.col("y") > 4).then(pl.lit("high")).otherwise(pl.lit("low")))
    result = tune(table, metric="auc", **arguments)
    assert result.steps[-1].best.score == max(trial.score for trial in untimed(result) if not trial.pruned)
    assert result.scores["auc"] > 0.8
    assert result.constant_scores["auc"] == pytest.approx(0.5)


@pytest.mark.parametrize("arguments", [{}, {"strategy": "search", "trials": 14}])
def test_an_interrupted_search_resumes_to_the_same_result(sales, tmp_path, trained, arguments):
    whole = tune(sales, **arguments)
    n_trials = len(trained)
    assert any(trial.pruned for trial in untimed(whole)) == bool(arguments)
    trained.limit = 2 * n_trials - 3
    with pytest.raises(KeyboardInterrupt):
        tune(sales, state=tmp_path / "state", **arguments)
    trained.limit = None
    resumed = tune(sales, state=tmp_path / "state", params={"nthread": 1}, **arguments)
    assert len(trained) == 2 * n_trials
    assert untimed(resumed) == untimed(whole)
    assert resumed.scores == whole.scores


def test_a_state_refuses_other_data_or_settings_and_stays_whole(sales, tmp_path):
    state = tmp_path / "state"
    tune(sales, state=state, rounds=2)
    content = state.read_bytes()
    one_cell = sales.with_columns(sales["x"].clone().scatter(5, 0.123))
    for table, arguments, message in [
        (one_cell, {}, "other data"),
        (sales, {"time": "day"}, "other data"),
        (sales, {"rounds": 3}, "rounds=2, not 3"),
        (sales, {"params": {"seed": 1}}, "seed=None, not 1"),
        (sales, {"metric": "rmse"}, "eval_metric"),
    ]:
        with pytest.raises(ValueError, match=message):
            tune(table, state=state, **({"rounds": 2} | arguments))
    assert state.read_bytes() == content
    state.write_text("my notes")
    with pytest.raises(ValueError, match="not the state of a search"):
        tune(sales, state=state)
    assert state.read_text() == "my notes"


def test_the_budget_cuts_a_trial_short_and_counts_resumed_trials(sales, tmp_path, monkeypatch, trained):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr("hornbeam.automl.tuning.strategies.time", clock)
    monkeypatch.setattr(trials_module, "time", clock)
    update = FoldModels.update

    def a_second_long(*arguments):
        clock.now += 1
        update(*arguments)

    monkeypatch.setattr(FoldModels, "update", a_second_long)
    assert [step.name for step in tune(sales, strategy="search", seconds=65).steps] == ["Baseline", "Search"]
    assert clock.now == 65
    first = tune(sales, strategy="search", seconds=105, state=tmp_path / "state")
    rounds = [[(len(trial.test_curve), trial.pruned) for trial in step.trials] for step in first.steps[1:]]
    assert rounds == [[(20, False), (20, False), (5, True)], [(20, False), (40, False)]]
    assert clock.now == 65 + 105
    n_trained = len(trained)
    assert tune(sales, strategy="search", seconds=105, state=tmp_path / "state").steps == first.steps
    assert len(trained) == n_trained


def test_a_bad_label_in_a_held_out_row_is_found_before_the_search(sales, trained):
    row = int(tune(sales, rounds=1).held_out_rows[7])
    trained.clear()
    with pytest.raises(ValueError, match=f"row {row}"):
        tune(sales.with_columns(sales["y"].clone().scatter(row, -1.5)), params={"target_transform": "log"})
    assert not trained


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategy": "grid"}, "strategy"),
        ({"seconds": 5}, "limit the search strategy"),
        ({"strategy": "search", "seconds": -1}, "seconds"),
        ({"strategy": "search", "grid": SMALL}, "only for learning_rate"),
        ({"grid": {"max_dept": [2]}}, "did you mean 'max_depth'"),
        ({"grid": {"subsample": [2]}}, "subsample"),
        ({"grid": {"subsample": []}}, "must list"),
        ({"params": {"max_depth": 3}}, "both fixed"),
    ],
)
def test_bad_arguments_are_named_before_any_training(sales, trained, arguments, message):
    with pytest.raises(ValueError, match=message):
        tune(sales, **arguments)
    assert not trained


def test_numpy_counts_can_be_kept_in_the_state(sales, tmp_path):
    options = {"grid": SMALL, "state": tmp_path / "state", "log": None}
    first = hornbeam.tune(sales, "y", rounds=np.int64(3), nfold=np.int64(2), **options)
    assert hornbeam.tune(sales, "y", rounds=3, nfold=2, **options).steps == first.steps
