"""Every way to train on a raw table, and every way to predict one."""

import contextlib
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import hornbeam
from hornbeam import interpret
from hornbeam.cli.main import main


class Batches(hornbeam.DataIter):
    def __init__(self, frame, labels=None, size=70):
        super().__init__()
        self._frame, self._labels, self._size = frame, labels, size

    def reset(self):
        self._start = 0

    def next(self, input_data):
        rows = slice(self._start, self._start + self._size)
        self._start = rows.stop
        if has_rows := rows.start < len(self._frame):
            input_data(data=self._frame[rows], label=None if self._labels is None else self._labels[rows])
        return has_rows


def run(*words):
    """A command's output. Its error is raised."""
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        status = main(list(map(str, words)))
    if status:
        raise ValueError(errors.getvalue())
    return output.getvalue()


def train_by_command(folder, frame, labels, *flags):
    frame.assign(y=labels).to_csv(folder / "train.csv", index=False)
    model = folder / "model.json"
    run(
        "train",
        folder / "train.csv",
        "--target",
        "y",
        "--task",
        "regression",
        "--model",
        model,
        "--rounds",
        30,
        "--eta",
        0.5,
        *flags,
    )
    return hornbeam.Booster(model_file=model)


def predict_by_command(booster, frame, folder, *flags):
    booster.save_model(folder / "scored.ubj")
    frame.to_csv(folder / "rows.csv", index=False)
    run("predict", folder / "scored.ubj", folder / "rows.csv", "--output", folder / "out.parquet", *flags)
    return pl.read_parquet(folder / "out.parquet")["prediction"].to_numpy()


def _loaded(kind, booster):
    estimator = kind()
    estimator.load_model(booster.save_raw("json"))
    return estimator


def _by_predict_file(booster, frame, folder):
    hornbeam.predict_file(booster, frame, folder / "out.parquet")
    return pl.read_parquet(folder / "out.parquet")["prediction"].to_numpy()


def _by_parquet(booster, frame, folder):
    frame.to_parquet(folder / "rows.parquet", index=False)
    return _by_predict_file(booster, folder / "rows.parquet", folder)


def _by_shap(booster, frame, folder):
    values, bias = interpret.shap_values(booster, frame)
    return values.sum(axis=1, dtype=np.float64) + bias


def _by_features(booster, frame, folder):
    return booster.inplace_predict(_loaded(hornbeam.AutoRegressor, booster).features(frame))


TRAINERS = {
    "train": lambda frame, y, folder: hornbeam.train({}, hornbeam.DMatrix(frame, y), 30),
    "batches": lambda frame, y, folder: hornbeam.train({}, hornbeam.ExtMemQuantileDMatrix(Batches(frame, y)), 30),
    "XGBRegressor": lambda frame, y, folder: hornbeam.XGBRegressor(n_estimators=30).fit(frame, y).get_booster(),
    "Auto": lambda frame, y, folder: hornbeam.AutoRegressor().fit(frame, y).get_booster(),
    "command": lambda frame, y, folder: train_by_command(folder, frame, y),
    "from disk": lambda frame, y, folder: train_by_command(folder, frame, y, "--external-memory"),
}

PREDICTORS = {
    "inplace_predict": lambda booster, frame, folder: booster.inplace_predict(frame),
    "DMatrix": lambda booster, frame, folder: booster.predict(hornbeam.DMatrix(frame)),
    "batches": lambda booster, frame, folder: booster.predict(hornbeam.DMatrix(Batches(frame))),
    "polars": lambda booster, frame, folder: booster.inplace_predict(pl.from_pandas(frame)),
    "Arrow": lambda booster, frame, folder: booster.inplace_predict(pa.Table.from_pandas(frame)),
    "pickle": lambda booster, frame, folder: pickle.loads(pickle.dumps(booster)).inplace_predict(frame),
    "XGBRegressor": lambda booster, frame, folder: _loaded(hornbeam.XGBRegressor, booster).predict(frame),
    "Auto": lambda booster, frame, folder: _loaded(hornbeam.AutoRegressor, booster).predict(frame),
    "features": _by_features,
    "SHAP": _by_shap,
    "predict_file": _by_predict_file,
    "Parquet": _by_parquet,
    "command": predict_by_command,
}


def on_every_route(booster, frame, folder):
    """The predictions, once all routes are seen to agree on them."""
    found = booster.inplace_predict(frame)
    for name, predict in PREDICTORS.items():
        tolerance = 1e-4 * np.abs(found).max() if name == "SHAP" else 0
        np.testing.assert_allclose(predict(booster, frame, folder), found, rtol=0, atol=tolerance, err_msg=name)
    return found


def table(**columns):
    return pd.DataFrame(columns)
