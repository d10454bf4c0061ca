import io
import pickle

import numpy as np
import pytest

import hornbeam as xgb
from hornbeam import callback
from hornbeam.runtime.parallel.cpus import thread_count
from tests.oracle import rates_for

RNG = np.random.default_rng(0)
X = RNG.integers(0, 20, (300, 3))
Y = X[:, 0] + RNG.normal(size=300)


def test_a_schedule_acts_as_in_xgboost(xgboost):
    def train(lib):
        schedule = lib.callback.LearningRateScheduler(rates_for(lib, [0.3, 0.9, 0.1, 0]))
        return lib.train({"max_depth": 2}, lib.DMatrix(X, Y), 3, callbacks=[schedule])

    ours, theirs = train(xgb), train(xgboost)
    np.testing.assert_allclose(ours.inplace_predict(X), theirs.inplace_predict(X), atol=1e-4)
    with pytest.raises(ValueError, match="1 entries"):
        xgb.train({}, xgb.DMatrix(X, Y), 3, callbacks=[callback.LearningRateScheduler([0.1])])


def test_training_resumes_from_the_latest_checkpoint(tmp_path):
    matrix, params = xgb.DMatrix(X, Y), {"subsample": 0.6, "rate_drop": 0.2}
    saver = callback.TrainingCheckPoint(tmp_path / "new", interval=5)
    assert saver.latest() is None
    xgb.train(params, matrix, 13, callbacks=[saver])
    done = xgb.Booster(model_file=saver.latest()).num_boosted_rounds()
    resumed = xgb.train(params, matrix, 18 - done, xgb_model=saver.latest(), callbacks=[saver])
    assert resumed.save_raw() == xgb.train(params, matrix, 18).save_raw()
    assert {path.name for path in saver.directory.iterdir()} == {"model_5.ubj", "model_10.ubj", "model_15.ubj"}


def test_a_checkpoint_may_be_a_pickle(tmp_path):
    saver = callback.TrainingCheckPoint(tmp_path, "a+b", as_pickle=True, interval=2)
    booster = xgb.train({}, xgb.DMatrix(X, Y), 3, callbacks=[saver])
    assert pickle.loads(saver.latest().read_bytes()).get_dump() == booster.get_dump()


def test_a_time_limit_ends_training_each_time(monkeypatch):
    class Tick(callback.TrainingCallback):
        now = 0

        def after_iteration(self, model, epoch, evals_log):
            self.now += 1

    clock, limit = Tick(), callback.TimeLimit(3.5)
    monkeypatch.setattr("hornbeam.api.callbacks.time.monotonic", lambda: clock.now)
    assert xgb.train({}, xgb.DMatrix(X, Y), 50, callbacks=[clock, limit]).num_boosted_rounds() == 4
    assert len(xgb.cv({}, xgb.DMatrix(X, Y), 50, callbacks=[clock, limit])) == 4


def test_the_bar_counts_rounds_and_shows_scores():
    screen = io.StringIO()
    table = xgb.cv({}, xgb.DMatrix(X, Y), 7, callbacks=[callback.ProgressBar(file=screen)])
    assert "7/7" in screen.getvalue()
    assert f"test-rmse={table['test-rmse-mean'][6]:.5f}" in screen.getvalue()


def test_a_configuration_lasts_for_its_block(xgboost):
    before = xgb.get_config()
    assert before.keys() == xgboost.get_config().keys()
    with pytest.raises(KeyError), xgb.config_context(nthread=1, verbosity=0):  # noqa: PT012
        assert (thread_count(None), xgb.get_config()["verbosity"]) == (1, 0)
        raise KeyError
    for wrong, message in [({"verbose": 0}, "did you mean 'verbosity'"), ({"nthread": 1, "verbosity": 9}, "0 to 3")]:
        with pytest.raises(ValueError, match=message):
            xgb.set_config(**wrong)
    assert xgb.get_config() == before
    assert xgb.build_info()["numpy"] == np.__version__


def test_the_best_round_outlasts_a_change_of_the_data_during_training():
    class Reweigh(callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            known.set_weight(np.ones(200))

    known, unseen, log = xgb.DMatrix(X[:200], Y[:200]), xgb.DMatrix(X[200:], Y[200:]), {}
    hooks = [Reweigh(), callback.EarlyStopping(3, save_best=False)]
    booster = xgb.train({}, known, 99, [(unseen, "v")], callbacks=hooks, evals_result=log, verbose_eval=False)
    assert booster.best_iteration == np.argmin(log["v"]["rmse"]) == booster.num_boosted_rounds() - 4


@pytest.mark.parametrize("save_best", [False, True])
def test_a_second_stopper_does_not_mark_a_round_that_the_first_cut_off(save_best):
    known, unseen = xgb.DMatrix(X[:200], Y[:200]), xgb.DMatrix(X[200:], Y[200:])
    hooks = [callback.EarlyStopping(3), callback.EarlyStopping(3, data_name="known", save_best=save_best)]
    booster = xgb.train({}, known, 99, [(known, "known"), (unseen, "unseen")], callbacks=hooks, verbose_eval=False)
    assert booster.best_iteration == booster.num_boosted_rounds() - 1 < 90


def test_checkpoints_follow_default_format(tmp_path):
    saver = callback.TrainingCheckPoint(tmp_path, interval=2)
    saver.default_format = "json"
    xgb.train({}, xgb.DMatrix([[0.0], [1.0]], [0, 1]), 3, callbacks=[saver])
    assert saver.latest().name == "model_2.json"
    assert saver.latest().read_bytes().startswith(b'{"')
