"""Claim counts with an exposure: ``hornbeam train --exposure`` against a hand-set XGBoost, on the same held-out rows.

The table is freMTPL2freq, as Parquet. The exit status is 1 if Hornbeam's Poisson deviance is the higher, or if its
actual over expected is more than 2% from 1. A fifth of the policies with each number of claims is held out: in a plain
random fifth, chance alone moves that ratio by about 1.5%, for any model.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import xgboost
from sklearn.metrics import mean_poisson_deviance

import hornbeam
from hornbeam.cli.main import main as run_command

_SETTING = {"objective": "count:poisson", "eta": 0.1, "max_depth": 5, "nthread": 1}


def by_hornbeam(training: pl.DataFrame, held_out: pl.DataFrame) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        table, model = f"{folder}/policies.parquet", f"{folder}/model.json"
        training.write_parquet(table)
        flags = ["--target", "ClaimNb", "--exposure", "Exposure", "--drop", "IDpol", "--model", model]
        if run_command(["train", table, *flags]):
            sys.exit(1)
        return hornbeam.Booster(model_file=model).inplace_predict(held_out)


def by_xgboost(training: pl.DataFrame, held_out: pl.DataFrame) -> np.ndarray:
    """A tenth of the training rows chooses the rounds, and the model is then trained on them all."""
    rate = float(training["ClaimNb"].sum()) / float(training["Exposure"].sum())
    texts = [name for name, dtype in training.schema.items() if not dtype.is_numeric()]
    levels = [
        pl.col(name).cast(pl.String).cast(pl.Enum(training[name].cast(pl.String).unique().sort())) for name in texts
    ]

    def matrix(rows: pl.DataFrame) -> xgboost.DMatrix:
        features = rows.drop("IDpol", "ClaimNb", "Exposure").with_columns(levels)
        offset = (rows["Exposure"] * rate).log()
        return xgboost.DMatrix(
            features.to_pandas(), rows["ClaimNb"], base_margin=offset, enable_categorical=True, nthread=1
        )

    tenth = training.height // 10
    watched = [(matrix(training[:tenth]), "validation")]
    trial = xgboost.train(
        _SETTING, matrix(training[tenth:]), 2000, evals=watched, early_stopping_rounds=30, verbose_eval=False
    )
    return xgboost.train(_SETTING, matrix(training), trial.best_iteration + 1).predict(matrix(held_out))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="chooses the held-out rows")
    arguments = parser.parse_args()
    policies = pl.read_parquet(arguments.table)
    policies = policies[np.random.default_rng(arguments.seed).permutation(policies.height)]
    is_held_out = pl.int_range(pl.len()).over("ClaimNb") % 5 == 2
    held_out, training = policies.filter(is_held_out), policies.filter(~is_held_out)
    claims = held_out["ClaimNb"].to_numpy()
    deviance, ratio = {}, {}
    for name, predict in (("Hornbeam", by_hornbeam), ("XGBoost", by_xgboost)):
        began = time.perf_counter()
        predictions = predict(training, held_out).astype(np.float64)
        deviance[name] = mean_poisson_deviance(claims, predictions)
        ratio[name] = claims.sum() / predictions.sum()
        seconds = time.perf_counter() - began
        print(f"{name:<9} deviance {deviance[name]:.5f}  actual/expected {ratio[name]:.4f}  {seconds:.0f} s")
    return int(deviance["Hornbeam"] > deviance["XGBoost"] or abs(ratio["Hornbeam"] - 1) > 0.02)


if __name__ == "__main__":
    sys.exit(main())
