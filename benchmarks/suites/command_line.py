"""Time of a new process from a CSV file to a model file: `hornbeam train`, or a script for XGBoost that does as much.

Each fits four fifths of the rows with learning curves, and then all of them. Memory is not that process's.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.libraries import Library, Settings, xgboost_parameters
from benchmarks.problem import Problem
from benchmarks.suites import Job

LIBRARIES = ("hornbeam", "xgboost")
_SCRIPT = """
import json, sys
import numpy as np, polars as pl, xgboost as xgb
table, model, rounds, params = sys.argv[1], sys.argv[2], int(sys.argv[3]), json.loads(sys.argv[4])
X = pl.read_csv(table, infer_schema_length=10_000).with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
y, held_out = X.pop("target"), np.random.default_rng(0).random(len(X)) < 0.2
known = xgb.QuantileDMatrix(X[~held_out], y[~held_out], enable_categorical=True)
unseen = xgb.QuantileDMatrix(X[held_out], y[held_out], ref=known, enable_categorical=True)
xgb.train(params, known, rounds, evals=[(known, "training"), (unseen, "validation")], verbose_eval=False)
xgb.train(params, xgb.QuantileDMatrix(X, y, enable_categorical=True), rounds).save_model(model)
"""


def prepare(library: Library, problem: Problem, settings: Settings) -> Job:
    import pandas as pd
    import polars as pl

    import hornbeam

    problem, folder = problem.converted(lambda features: pd.DataFrame(features).add_prefix("x")), TemporaryDirectory()
    table, model = (str(Path(folder.name, name)) for name in ("table.csv", "model.json"))
    labels = problem.labels.astype(int) if problem.n_classes else problem.labels
    pl.from_pandas(problem.features.assign(target=labels)).write_csv(table)
    parameters = xgboost_parameters(problem, settings)
    if library.module == "xgboost":
        command = ["-c", _SCRIPT, table, model, str(settings.rounds), json.dumps(parameters)]
    else:
        command = [
            "-m",
            "hornbeam",
            "train",
            table,
            "--target=target",
            f"--model={model}",
            f"--rounds={settings.rounds}",
        ]
        command += [f"--task={'classification' if problem.n_classes else 'regression'}"]
        command += [f"--param={name}={value}" for name, value in parameters.items()]

    def held_out_loss() -> float:
        with folder:
            return problem.loss(hornbeam.Booster(model_file=model).inplace_predict(problem.held_out_features))

    def job() -> Callable[[], float]:
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return held_out_loss

    return job
