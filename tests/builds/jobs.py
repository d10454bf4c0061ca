"""What test_instruction_sets.py runs in processes that compile for one processor or another."""

import hashlib
import json
import pickle
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import hornbeam
from hornbeam.cli import warmup
from hornbeam.cli.main import main
from hornbeam.runtime.jit.decorators import Kernel, Task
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


def kernels():
    return {entry.cache.name: entry for entry in warmup.cpu_entry_points() if isinstance(entry, Kernel)}


def save_signatures(path):
    """The argument types of each ``@kernel``, which only running it shows."""
    warmup.rehearse()
    Path(path).write_bytes(pickle.dumps({name: list(entry.addresses) for name, entry in kernels().items()}))


def compile_everything(path):
    """The warm-up, with saved argument types in place of its small jobs, so that no compiled code runs."""

    def compile_kernels():
        signatures = pickle.loads(Path(path).read_bytes())
        for name, entry in kernels().items():
            for signature in signatures[name]:
                entry.address_of(signature, "kernel", signature)

    with (
        mock.patch.object(warmup, "rehearse", compile_kernels),
        mock.patch.object(Kernel, "__call__", None),  # this machine may be unable to run the code
        mock.patch.object(Task, "call", None),
    ):
        assert main(["warmup"]) == 0


def problems():
    """Names, parameters, tables and the other arguments of ``DMatrix``."""
    random = np.random.default_rng(0)
    X = random.normal(size=(70_000, 9))
    y = np.exp((X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=len(X))) / 4)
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


def print_digests():
    """A hash of each problem's model, scores, predictions and SHAP values."""
    warnings.simplefilter("ignore")
    digests = {}
    for name, params, table, fields in problems():
        matrix = hornbeam.DMatrix(table, **fields)
        evals = [(matrix, "training"), (hornbeam.DMatrix(table, **fields), "copy")]
        scores = {}
        booster = hornbeam.train(params, matrix, 8, evals=evals, evals_result=scores, verbose_eval=False)
        some = hornbeam.DMatrix(table[:100])
        results = {
            "model": bytes(booster.save_raw()),
            "scores": repr(scores).encode(),
            "predictions": booster.inplace_predict(table).tobytes() + booster.inplace_predict(table[:1]).tobytes(),
            "contributions": booster.predict(some, pred_contribs=True).tobytes(),
            "approximate": booster.predict(some, pred_contribs=True, approx_contribs=True).tobytes(),
            "interactions": booster.predict(some, pred_interactions=True).tobytes(),
        }
        digests |= {f"{name}: {part}": hashlib.sha256(result).hexdigest() for part, result in results.items()}
    json.dump(digests, sys.stdout)
