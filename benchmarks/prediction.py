"""Times prediction from one model file, which XGBoost trains, in each library: python -m benchmarks.prediction."""

import pickle
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.problem import Problem, take
from benchmarks.saved import SHAPES, Job, run

_SINGLE_ROWS, _LOADED_TREES = 1000, 1000
_SMALL_BATCHES, _SMALL_CALLS = (20, 200, 1000), 20


def _jobs(library: str, file: Path, batch: Any, with_loading: bool) -> dict[str, Job]:
    module = import_module(library)
    booster = module.Booster(model_file=file)
    if library == "hessboost":  # its own API, timed on batches only
        return {"inplace_predict": Job(booster.predict, lambda: [batch])}
    head = take(batch, np.arange(min(_SINGLE_ROWS, batch.shape[0])))
    jobs = {
        "inplace_predict": Job(booster.inplace_predict, lambda: [batch]),
        "predict": Job(booster.predict, lambda: [module.DMatrix(batch, enable_categorical=True)]),
    }
    if isinstance(head, np.ndarray | pd.DataFrame):
        frame = pd.DataFrame(head)
        rows = np.ascontiguousarray(frame.apply(_codes), np.float32)[:, None]
        jobs["NumPy row"] = Job(partial(booster.inplace_predict, validate_features=False), lambda: list(rows))
        jobs["frame row"] = Job(booster.inplace_predict, lambda: [frame.iloc[[i]] for i in range(len(frame))[::20]])
        for size in _SMALL_BATCHES:
            places = np.arange(_SMALL_CALLS * size).reshape(-1, size) % len(frame)
            jobs[f"{size} NumPy rows"] = Job(jobs["NumPy row"].call, partial(list, rows[places, 0]))
            jobs[f"{size} frame rows"] = Job(booster.inplace_predict, partial(list, [frame.iloc[i] for i in places]))
    if with_loading:
        jobs["pickle and predict"] = Job(
            lambda data: pickle.loads(pickle.dumps(booster)).inplace_predict(data), lambda: [head]
        )
        jobs["load and predict"] = Job(
            lambda data: module.Booster(model_file=file).inplace_predict(data), lambda: [head]
        )
    return jobs


def _codes(column: pd.Series) -> pd.Series:
    """A column as a bare array holds it: text by its position, and other labels as themselves."""
    if column.dtype != "category" or column.cat.categories.dtype.kind in "iuf":
        return column.astype(np.float32)
    return column.cat.codes.where(column.notna())


def _all_jobs(problem: Problem, file: Path, shape: str, n_rows: int) -> Iterator[tuple[str, dict[str, Job]]]:
    batch = take(problem.held_out_features, np.arange(n_rows) % len(problem.held_out_labels))
    libraries = ["xgboost", "hornbeam", *filter(find_spec, ["hessboost"])]
    jobs = {library: _jobs(library, file, batch, SHAPES[shape][0] == _LOADED_TREES) for library in libraries}
    for kind in jobs["xgboost"]:
        yield kind, {library: own[kind] for library, own in jobs.items() if kind in own}


def main(argv: Sequence[str] | None = None) -> None:
    run(_all_jobs, __doc__, 50_000, argv)


if __name__ == "__main__":
    main()
