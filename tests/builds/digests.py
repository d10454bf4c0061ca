"""Hashes of models and of what they predict, which no processor, system or compiler may change.

`python -m tests.builds.digests [NAME ...]` prints them as JSON, for the named problems or for all.
"""

import hashlib
import json
import pickle
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import hornbeam
from tests.learner.objectives.cases import CASES, labels_for

METHODS = {
    "hist": {"eval_metric": ["rmse", "mae", "rmsle", "mape"]},
    "many bins": {"max_bin": 1024, "max_depth": 9},
    "approx": {"tree_method": "approx"},
    "dart": {"booster": "dart", "rate_drop": 0.3},
    "lossguide": {"grow_policy": "lossguide", "max_leaves": 20, "subsample": 0.6, "colsample_bytree": 0.7},
    "gradient sample": {"subsample": 0.3, "sampling_method": "gradient_based"},
    "constraints": {"monotone_constraints": "(1)", "alpha": 1},
}


def bell_shaped(random, *shape):
    """Made by arithmetic alone. Normal numbers need the C library's `exp` and `log`, which differ between systems."""
    return 2 * (random.random(shape) + random.random(shape) + random.random(shape)) - 3


def problems():
    """Names, parameters, tables and the other arguments of ``DMatrix``."""
    random = np.random.default_rng(0)
    X = bell_shaped(random, 70_000, 9)
    y = 0.05 + np.square(1 + (X[:, 0] * X[:, 1] + X[:, 2] + bell_shaped(random, len(X))) / 8)
    X[random.random(X.shape) < 0.05] = np.nan
    X[:, 5] = random.integers(0, 4, len(X))
    yield "large", {}, X.astype(np.float32), {"label": y}
    yield "tiny", {}, X[:300], {"label": y[:300]}
    X = X[:6000]
    y = y[:6000]
    frame = pd.DataFrame(X).add_prefix("x").assign(kind=pd.Categorical((y * 20).astype(int) % 50))
    for kind, table in {"frame": frame, "sparse": csr_array(np.where(X > 1.3, X, 0))}.items():
        for name, params in METHODS.items():
            yield f"{name}, {kind}", params, table, {"label": y, "weight": 1 + np.arange(len(y)) % 3}
    yield "exact", {"tree_method": "exact"}, X, {"label": y}
    for name, params in CASES.items():
        yield name, params, X, labels_for(name, y)
    yield "logistic", {"objective": "binary:logistic", "eval_metric": ["auc", "aucpr", "logloss"]}, X, {"label": y > 1}
    classes = np.digitize(y, [0.8, 1, 1.2])
    for strategy in ("one_output_per_tree", "multi_output_tree"):
        params = {"objective": "multi:softprob", "num_class": 4, "multi_strategy": strategy}
        yield strategy, params, frame, {"label": classes}
    yield "ranking", {"objective": "rank:ndcg"}, X, {"label": classes, "qid": np.arange(len(y)) // 20}


def saved_and_loaded(booster, name):
    with TemporaryDirectory() as folder:
        booster.save_model(path := Path(folder, name))
        return path.read_bytes(), hornbeam.Booster(model_file=path)


def results_of_model(booster, table):
    """The model's files, and the predictions and SHAP values of the models that are loaded from them."""
    as_json, from_json = saved_and_loaded(booster, "modèle.json")
    as_ubjson, from_ubjson = saved_and_loaded(booster, "modèle.ubj")
    unpickled = pickle.loads(pickle.dumps(booster))
    some = hornbeam.DMatrix(table[:100])
    return {
        "JSON": as_json,
        "UBJSON": as_ubjson,
        "predictions": from_json.inplace_predict(table).tobytes() + unpickled.inplace_predict(table[:1]).tobytes(),
        "contributions": from_ubjson.predict(some, pred_contribs=True).tobytes(),
        "approximate": booster.predict(some, pred_contribs=True, approx_contribs=True).tobytes(),
        "interactions": booster.predict(some, pred_interactions=True).tobytes(),
    }


def results_of_training(params, table, fields):
    matrix = hornbeam.DMatrix(table, **fields)
    evals = [(matrix, "training"), (hornbeam.DMatrix(table, **fields), "copy")]
    scores = {}
    booster = hornbeam.train(params, matrix, 8, evals=evals, evals_result=scores, verbose_eval=False)
    return results_of_model(booster, table) | {"scores": repr(scores).encode()}


def results_of_auto(effort):
    """A raw table, with text to parse and a sum for the derived features to find."""
    random = np.random.default_rng(1)
    X = bell_shaped(random, 400, 4)
    town = random.integers(0, 12, len(X))
    y = X[:, 0] + X[:, 1] - X[:, 2] + town % 3 + X[:, 3] / 4
    frame = pd.DataFrame(X[:, :3]).add_prefix("x")
    frame["town"] = [f"Ö{number}" for number in town]
    frame["day"] = [f"2024-03-{number:02}" for number in random.integers(1, 29, len(X))]
    model = hornbeam.AutoRegressor(effort=effort).fit(frame, y)
    return {
        "JSON": saved_and_loaded(model.get_booster(), "auto.json")[0],
        "predictions": model.predict(frame).tobytes(),
        "intervals": model.predict_interval(frame).tobytes(),
    }


def digests(names):
    jobs = {name: partial(results_of_training, *problem) for name, *problem in problems()}
    jobs |= {f"auto, {effort}": partial(results_of_auto, effort) for effort in ("fast", "default")}
    return {
        f"{name}: {part}": hashlib.sha256(result).hexdigest()
        for name in names or jobs
        for part, result in jobs[name]().items()
    }


def differences(expected, found):
    """The names of the results that differ, given the JSON of two runs."""
    expected, found = json.loads(expected), json.loads(found)
    assert list(found) == list(expected) != []
    return [name for name in expected if found[name] != expected[name]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    json.dump(digests(sys.argv[1:]), sys.stdout)
