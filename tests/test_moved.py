"""Old pickles find their classes through one table, and new ones name only what is public."""

import pickle
import pickletools
import tarfile

import numpy as np
import pandas as pd
import pytest

import hornbeam
from hornbeam import callback
from hornbeam.moved import IN_PLACE, MOVED
from tests.model.formats.examples import FIXTURES

X = np.random.default_rng(0).normal(size=(200, 2))
IS_HIGH = X.sum(axis=1) > 0
_ADDS_NOTHING = ("MEMOIZE", "FRAME")


def names_in(data):
    """The classes and functions of Hornbeam that a pickle names, without the package's own name."""
    names, memo, pushed = set(), [], []
    for code, argument, _ in pickletools.genops(data):
        if code.name == "MEMOIZE":
            memo.append(pushed[-1])
        elif code.name == "STACK_GLOBAL":
            names.add(f"{pushed[-2]}.{pushed[-1]}")
        if code.name not in _ADDS_NOTHING:
            pushed.append(memo[argument] if code.name.endswith("BINGET") else argument)
    return {name.removeprefix("hornbeam.") for name in names if name.startswith("hornbeam.")}


@pytest.mark.parametrize("name", [*MOVED, *IN_PLACE])
def test_an_old_name_is_found(name):
    module, _, kind = f"hornbeam.{name}".rpartition(".")
    if name.startswith("dask."):
        pytest.importorskip("distributed")
    new_name = MOVED.get(name, "").partition(":")[2]
    assert pickle.loads(f"c{module}\n{kind}\n.".encode()).__name__ == (new_name or kind)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_the_table_has_every_name_in_a_releases_pickles(release):
    with tarfile.open(FIXTURES / f"hornbeam-{release}.tar.xz") as archive:
        pickles = [archive.extractfile(name).read() for name in archive.getnames() if name.endswith(".pickle")]
    assert {"booster.Booster"} < set().union(*map(names_in, pickles)) <= {*MOVED, *IN_PLACE}


@pytest.mark.parametrize("name", [*hornbeam.sklearn.__all__, "AutoClassifier", "AutoRegressor"])
def test_a_fitted_estimators_pickle_names_public_classes_and_holds_the_model_file(name):
    estimator = getattr(hornbeam, name)(**({} if name.startswith("Auto") else {"n_estimators": 2}))
    queries = {"group": [len(X)]} if name == "XGBRanker" else {}
    data = pickle.dumps(estimator.fit(pd.DataFrame(X, columns=["a", "b"]), IS_HIGH * 1, **queries))
    assert names_in(data) == {name, "Booster"}
    assert estimator.get_booster().save_raw() in data


class Interrupt(callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if epoch == 2:
            raise KeyboardInterrupt


def test_callbacks_are_pickled_by_their_public_names_even_after_an_interrupt(tmp_path):
    callbacks = [
        callback.EarlyStopping(5),
        callback.EvaluationMonitor(),
        callback.LearningRateScheduler([0.1] * 9),
        callback.TimeLimit(1000),
        callback.TrainingCheckPoint(tmp_path),
    ]
    estimator = hornbeam.XGBClassifier(n_estimators=9, validation_fraction=0.2, callbacks=[*callbacks, Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, IS_HIGH)
    estimator.set_params(callbacks=[*callbacks, callback.ProgressBar(disable=True)])
    data = pickle.dumps(estimator)
    assert names_in(data) == {"XGBClassifier", *(f"callback.{type(each).__name__}" for each in estimator.callbacks)}
    assert pickle.loads(data).fit(X, IS_HIGH).best_score == estimator.fit(X, IS_HIGH).best_score


def test_a_tuned_models_pickle_names_public_classes_and_keeps_the_labels():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "size": np.where(IS_HIGH, "high", "low")})
    model = hornbeam.tune(table, "size", strategy="search", trials=1, rounds=3, log=None).model
    data = pickle.dumps(model)
    assert names_in(data) == {"TableModel", "Booster"}
    loaded = pickle.loads(data)
    assert (loaded.target.name, loaded.target.classes) == ("size", ["high", "low"])
    assert loaded.predict(table[["a", "b"]], True).equals(model.predict(table[["a", "b"]], True))


def test_a_dask_estimators_pickle_names_public_classes():
    pytest.importorskip("distributed")
    estimator = hornbeam.dask.DaskXGBRFClassifier(coll_cfg=hornbeam.collective.Config(timeout=5))
    assert names_in(pickle.dumps(estimator)) == {"dask.DaskXGBRFClassifier", "collective.Config"}
