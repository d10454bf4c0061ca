import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import hornbeam as xgb
from hornbeam.api.callbacks import EarlyStopping, TrainingCallback

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Y = 2 * X[:, 0] + X[:, 1]
NOISY = Y + RNG.normal(0, 2, 400)
TASKS = {
    "regression": ({}, Y),
    "two targets": ({}, np.c_[Y, -X[:, 0]]),
    "binary": ({"objective": "binary:logistic"}, NOISY > 0),
    "multiclass": ({"objective": "multi:softprob", "num_class": 3}, np.digitize(NOISY, [-1, 1])),
}


def r_squared(predictions, labels):
    return 1 - np.mean((predictions - labels) ** 2) / np.var(labels)


def stop_early(params=None, labels=NOISY, **options):
    log, valid = {}, xgb.DMatrix(X[200:], labels[200:])
    train = xgb.DMatrix(X[:200], labels[:200])
    return xgb.train(params, train, 200, [(valid, "valid")], evals_result=log, verbose_eval=False, **options), log[
        "valid"
    ]


@pytest.mark.filterwarnings("ignore:Hornbeam reloads")
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-5, 0), (1e25, 0), (1, 1e9)])
def test_the_units_of_the_target_do_not_matter(scale, shift):
    matrix, log = xgb.DMatrix(X, Y * scale + shift), {}
    booster = xgb.train({}, matrix, 30, [(matrix, "train")], evals_result=log, verbose_eval=False)
    predictions = xgb.Booster(model_file=booster.save_raw()).predict(matrix)
    assert predictions.dtype == (np.float64 if shift else np.float32)
    errors = (predictions.astype(float) - shift) / scale - Y
    assert r_squared(Y + errors, Y) > 0.99
    assert log["train"]["rmse"][-1] / scale == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


def test_a_large_base_margin_keeps_its_precision():
    matrix = xgb.DMatrix(X, Y + 1e9, base_margin=X[:, 1] + 1e9)
    assert r_squared(xgb.train({}, matrix, 30).predict(matrix) - 1e9, Y) > 0.99


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "reg:logistic"])
def test_predictions_and_scores_are_xgboosts_where_bins_coincide(xgboost, objective):
    params = {"objective": objective, "max_depth": 3, "eval_metric": ["rmse", "mae", "auc"]}
    weights, results = np.random.default_rng(1).uniform(0.5, 2, 400), []
    for library in (xgb, xgboost):
        matrix, log = library.DMatrix(X.round(1).astype("f4"), NOISY > 0, weight=weights), {}
        booster = library.train(params, matrix, 8, evals=[(matrix, "a")], evals_result=log, verbose_eval=False)
        results.append(np.concatenate([booster.predict(matrix), *log["a"].values()]))
    np.testing.assert_allclose(*results, atol=1e-5)


@pytest.mark.parametrize("task", TASKS)
def test_kept_margins_score_as_fresh_ones_do(task):
    params, labels = TASKS[task]
    train, twin, log = xgb.DMatrix(X, labels), xgb.DMatrix(X, labels), {}
    booster = xgb.train(params | {"subsample": 0.5}, train, 6, [(train, "a"), (twin, "b")], evals_result=log)
    assert log["a"] == log["b"]
    assert booster._scores(twin) == {name: history[-1] for name, history in log["a"].items()}


@pytest.mark.parametrize("task", TASKS)
def test_five_rounds_and_five_more_are_ten(task, tmp_path):
    params, labels = TASKS[task]
    params, matrix = params | {"subsample": 0.6, "colsample_bytree": 0.5, "eta": 0.2, "seed": 3}, xgb.DMatrix(X, labels)
    half, whole = xgb.train(params, matrix, 5), xgb.train(params | {"nthread": 1}, matrix, 10).save_raw()
    half.save_model(tmp_path / "half.json")
    for source in (half, tmp_path / "half.json", bytes(half.save_raw())):
        assert xgb.train({}, matrix, 5, xgb_model=source).save_raw() == whole
    assert half.num_boosted_rounds() == 5


def test_training_on_learns_new_levels():
    first, second = (pd.DataFrame({"kind": list(levels) * 50}) for levels in ("bc", "ac"))
    booster = xgb.train({}, xgb.DMatrix(first, [1, 2] * 50), 20)
    booster = xgb.train({}, xgb.DMatrix(second, [9, 2] * 50), 30, xgb_model=booster)
    np.testing.assert_allclose(booster.inplace_predict(second)[:2], [9, 2], atol=0.01)


def test_training_on_with_coarser_data_predicts_what_it_learned():
    booster = xgb.train({}, xgb.DMatrix(X + 1e9, Y), 1)
    train, twin, log = xgb.DMatrix(X, Y), xgb.DMatrix(X, Y), {}
    xgb.train({}, train, 5, [(train, "a"), (twin, "b")], evals_result=log, xgb_model=booster)
    assert log["a"] == log["b"]


def test_early_stopping_cuts_the_model_and_keeps_the_history():
    booster, log = stop_early(early_stopping_rounds=5)
    best = int(np.argmin(log["rmse"]))
    assert (booster.best_iteration, booster.num_boosted_rounds(), len(log["rmse"])) == (best, best + 1, best + 6)
    assert booster.best_score == min(log["rmse"]) == booster._scores(xgb.DMatrix(X[200:], NOISY[200:]))["rmse"]


@pytest.mark.parametrize(("maximize", "choose"), [(None, np.argmax), (False, np.argmin)])
def test_early_stopping_follows_the_last_metric_in_its_direction(maximize, choose):
    params = {"objective": "binary:logistic", "eval_metric": ["logloss", "auc"]}
    booster, log = stop_early(params, NOISY > 0, early_stopping_rounds=5, maximize=maximize)
    assert booster.best_iteration == choose(log["auc"])


def test_a_callback_can_keep_all_rounds_and_be_used_again():
    callback = EarlyStopping(rounds=3, save_best=False)
    (first, log), (second, _) = stop_early(callbacks=[callback]), stop_early(callbacks=[callback])
    assert first.num_boosted_rounds() == len(log["rmse"]) == first.best_iteration + 4
    assert first.save_raw() == second.save_raw()


def test_an_early_stopped_model_trains_on():
    stopped, _ = stop_early(early_stopping_rounds=3)
    longer = xgb.train({}, xgb.DMatrix(X, NOISY), 4, xgb_model=stopped)
    assert longer.num_boosted_rounds() == stopped.best_iteration + 5
    assert not hasattr(longer, "best_iteration")


def test_the_monitor_prints_each_period_and_the_last_round(capsys):
    matrix, log = xgb.DMatrix(X, Y), {"stale": {}}
    xgb.train({}, matrix, 6, [(matrix, "my-set")], evals_result=log, verbose_eval=4)
    assert capsys.readouterr().out == "".join(f"[{i}]\tmy-set-rmse:{log['my-set']['rmse'][i]:.5f}\n" for i in (0, 4, 5))
    assert list(log) == ["my-set"]


def test_a_callback_can_change_parameters_and_stop():
    class Freeze(TrainingCallback):
        def before_iteration(self, model, epoch, evals_log):
            model.set_param("eta", 0.3 if epoch < 2 else 0)
            return epoch == 4

    matrix = xgb.DMatrix(X, Y)
    booster = xgb.train({}, matrix, callbacks=[Freeze()])
    assert booster.num_boosted_rounds() == 4
    np.testing.assert_array_equal(booster.predict(matrix), xgb.train({}, matrix, 2).predict(matrix))


def test_an_interrupt_carries_the_finished_rounds():
    class Interrupt(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 2:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        xgb.train({}, xgb.DMatrix(X, Y), callbacks=[Interrupt()])
    assert caught.value.booster.save_raw() == xgb.train({}, xgb.DMatrix(X, Y), 3).save_raw()


def test_the_round_count_may_be_a_parameter():
    matrix = xgb.DMatrix(X, Y)
    calls = [({}, None), ({"n_estimators": 3}, None), ({"num_boost_round": 4}, 4), ({}, 0)]
    assert [xgb.train(params, matrix, count).num_boosted_rounds() for params, count in calls] == [10, 3, 4, 0]


def test_a_trained_booster_holds_no_data():
    matrix = xgb.DMatrix(X, Y)
    booster = xgb.train({}, matrix, 2, [(matrix, "train")], verbose_eval=False)
    booster.eval(matrix)
    held = [weakref.ref(part) for part in (matrix, matrix._data.info, matrix._data.table())]
    del matrix
    gc.collect()
    assert [part() for part in held] == [None] * 3


@pytest.mark.parametrize(
    ("params", "fields", "options", "message"),
    [
        ({}, {"label": None}, {}, "no label"),
        ({"objective": "binary:logistic"}, {"label": np.ones(400)}, {}, "more than one class.* 400 rows"),
        ({"objective": "binary:logistic"}, {}, {}, "from 0 to 1"),
        ({"objective": "reg:logistic", "base_score": 2}, {"label": Y > 0}, {}, "must be a probability"),
        ({}, {"label": Y * 1e-50}, {}, "scale them up"),
        ({}, {"weight": np.full(400, 1 / 400)}, {}, "weights are too small for min_child_weight"),
        ({}, {"base_margin": X}, {}, "base_margin has 2 columns"),
        ({"num_target": 2}, {}, {}, "label has 1 columns"),
        ({"base_score": [1, 2]}, {}, {}, "base_score has 2 entries"),
        ({"n_estimators": 3}, {}, {"num_boost_round": 10}, "num_boost_round is 10, but params asks for 3"),
        ({}, {}, {"num_boost_round": -1}, "num_boost_round must be"),
        ({"eta": 2.5}, {}, {}, "diverged"),
        ({"eta": 1e30}, {}, {}, "diverged"),
        ({}, {}, {"early_stopping_rounds": 2}, "needs an evaluation set"),
        ({}, {}, {"evals": [(X, Y)]}, r"\(DMatrix, name\) pairs"),
        ({}, {}, {"evals": [(xgb.DMatrix(X[:, :1], Y), "v")], "num_boost_round": 0}, "'v'.* 1 columns"),
        ({"eval_metric": "auc"}, {}, {"evals": [(xgb.DMatrix(X, Y * 0), "v")], "num_boost_round": 0}, "two classes"),
        ({}, {"base_margin": Y}, {"evals": [(xgb.DMatrix(X, Y), "v")]}, "'v'.* base_margin"),
        ({}, {}, {"callbacks": [print]}, "TrainingCallback"),
        ({}, {}, {"obj": "reg:squarederror"}, "must be a function"),
    ],
)
def test_errors_name_the_cause(params, fields, options, message):
    with pytest.raises(xgb.core.XGBoostError, match=message):
        xgb.train(params, xgb.DMatrix(X, **{"label": Y} | fields), **options)


def test_training_on_keeps_the_one_value_that_stands_for_missing():
    x = np.resize([0.0, 1, 2, np.nan], (40, 1))
    y, marked = np.isnan(x[:, 0]), np.nan_to_num(x, nan=-999)
    first = xgb.train({}, xgb.DMatrix(marked, y, missing=-999), 2)
    with pytest.raises(ValueError, match="trained with missing=-999, but this data has missing=-1"):
        xgb.train({}, xgb.DMatrix(np.nan_to_num(x, nan=-1), y, missing=-1), 2, xgb_model=first)
    expected = xgb.train({}, xgb.DMatrix(x, y), 4).inplace_predict(x)
    for matrix in (xgb.DMatrix(x, y), xgb.DMatrix(marked, y), xgb.DMatrix(marked, y, missing=-999)):
        np.testing.assert_array_equal(xgb.train({}, matrix, 2, xgb_model=first).inplace_predict(marked), expected)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", range(6))
def test_early_stopping_finds_the_direction_of_a_metric_that_ignores_the_order(seed, sign):
    def bias(predictions, matrix):
        return "bias", sign * float(abs(predictions.sum() - matrix.get_label().sum()))

    labels = NOISY + 5 + np.random.default_rng(seed).normal(size=len(NOISY))
    booster, log = stop_early({"base_score": 0.5}, labels, early_stopping_rounds=5, custom_metric=bias)
    assert booster.best_iteration == np.argmin(np.abs(log["bias"])) > 0


def test_early_stopping_does_not_guess_a_direction_from_ties():
    def miscoverage(predictions, matrix):
        return "miscoverage", float(abs(np.mean(matrix.get_label() <= predictions) - 0.1))

    params = {"objective": "reg:quantileerror", "quantile_alpha": 0.1}
    with pytest.raises(ValueError, match=r"cannot tell.*EarlyStopping\(5, maximize"):
        stop_early(params, early_stopping_rounds=5, custom_metric=miscoverage)
