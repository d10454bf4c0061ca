"""Times what Hornbeam adds to XGBoost, against a rival or the plain path: python -m benchmarks.features --tables DIR.

The jobs are derived features, prose, dates, columns of text, ONNX export, the files of an Auto model, the command, and
the patched import. Each job's result is checked.
"""

import argparse
import contextlib
import io
import os
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import hornbeam
from hornbeam.cli.main import main as run_command

_SIZES = (1, 100, 20_000)
_SHAP_SIZES = (1, 100)
_TRAINING_ROWS = 2000
_SECONDS_PER_JOB = 0.15
_same = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)


class Job(NamedTuple):
    name: str
    ours: Callable[[], Any]
    rival_name: str
    rival: Callable[[], Any]
    check: Callable[[Any, Any], None] = _same
    """Raises if our result or the rival's is wrong."""


def _rows(frame: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    return frame.iloc[np.arange(n_rows) % len(frame)].reset_index(drop=True)


def _split(table: pd.DataFrame, target: str) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """The features and labels to train on, and the other rows' features."""
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    n_rows = min(_TRAINING_ROWS, len(table) * 4 // 5)
    features = table.drop(columns=target)
    return features[:n_rows], table[target][:n_rows], features[n_rows:]


def _agree(ours: Any, theirs: Any) -> None:
    """Two models of the same table must predict much the same. One row says little, so it need only be finite."""
    if np.shape(ours) != np.shape(theirs) or not np.isfinite([ours, theirs]).all():
        raise AssertionError(f"the predictions are not finite, or their shapes {np.shape(ours)} differ")
    if len(ours) > 1 and (correlation := np.corrcoef(np.ravel(ours), np.ravel(theirs))[0, 1]) < 0.7:
        raise AssertionError(f"the two models' predictions have a correlation of {correlation:.2f}")


def _same_totals(ours: Any, theirs: Any) -> None:
    _same(ours.sum(axis=-1), theirs.sum(axis=-1), atol=1e-2)


def _explain(library: Any, booster: Any, rows: Any) -> Any:
    return booster.predict(library.DMatrix(rows), pred_contribs=True)


def _derived(tables: Path, folder: Path) -> Iterator[Job]:
    """An Auto model of numbers. XGBoost runs the same trees, and is handed the derived features for free."""
    xgboost, catboost = import_module("xgboost"), import_module("catboost")
    X, y, new = _split(pd.read_parquet(tables / "accuracy/airfoil.parquet"), "target")
    rival = catboost.CatBoostRegressor(verbose=0, allow_writing_files=False)
    model = hornbeam.AutoRegressor()
    yield Job("fit", lambda: model.fit(X, y).predict(new), "CatBoost", lambda: rival.fit(X, y).predict(new), _agree)
    booster = model.get_booster()
    theirs = xgboost.Booster(model_file=booster.save_raw())
    theirs.feature_names = None
    for size in _SIZES:
        rows = _rows(new, size)
        ready = model.features(rows).to_numpy().astype(np.float32)
        same_trees = partial(theirs.inplace_predict, ready)
        yield Job(f"Auto, {size}", partial(model.predict, rows), "CatBoost", partial(rival.predict, rows), _agree)
        yield Job(f"Booster, array, {size}", partial(booster.inplace_predict, rows.to_numpy()), "XGBoost", same_trees)
        if size in _SHAP_SIZES:
            explain = partial(_explain, hornbeam, booster, rows)
            yield Job(f"SHAP, {size}", explain, "XGBoost", partial(_explain, xgboost, theirs, ready), _same_totals)
    yield from _files(model, rival, new, folder)
    ready = model.features(new).to_numpy().astype(np.float32)
    same_trees = partial(lambda rows: pickle.loads(pickle.dumps(theirs)).inplace_predict(rows), ready)
    yield Job("pickle, predict", lambda: pickle.loads(pickle.dumps(model)).predict(new), "XGBoost", same_trees)
    yield from _export(model, rival, new, folder)


def _files(model: Any, rival: Any, rows: pd.DataFrame, folder: Path) -> Iterator[Job]:
    def through_file(saved: Any, name: str) -> Any:
        saved.save_model(str(folder / name))
        return type(saved)().load_model(str(folder / name)).predict(rows)

    def through_pickle(saved: Any) -> Any:
        return pickle.loads(pickle.dumps(saved)).predict(rows)

    def check(ours: Any, theirs: Any) -> None:
        _same(ours, model.predict(rows))
        _same(theirs, rival.predict(rows))

    by_file = partial(through_file, model, "model.ubj"), "CatBoost", partial(through_file, rival, "model.cbm")
    yield Job("save, load, predict", *by_file, check)
    yield Job("pickle, predict", partial(through_pickle, model), "CatBoost", partial(through_pickle, rival), check)


def _export(model: Any, rival: Any, rows: pd.DataFrame, folder: Path) -> Iterator[Job]:
    onnx = import_module("onnx")

    def check(*_: Any) -> None:
        for name in ("ours.onnx", "theirs.onnx"):
            onnx.checker.check_model(folder / name)

    def export() -> None:
        onnx.save(model.to_onnx(), folder / "ours.onnx")

    yield Job("ONNX export", export, "CatBoost", partial(rival.save_model, str(folder / "theirs.onnx"), "onnx"), check)


def _prose(tables: Path, folder: Path) -> Iterator[Job]:
    X, y, new = _split(pd.read_parquet(tables / "food_reviews.parquet", columns=["review", "score"]), "score")
    model = hornbeam.AutoClassifier().fit(X, y == "great")
    trees = import_module("xgboost").XGBClassifier(n_estimators=50, learning_rate=0.2, max_depth=4)
    rival = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), min_df=5), trees).fit(X["review"], y == "great")
    for size in (*_SIZES[:-1], len(new)):  # no text is repeated, since a repeat would cost Hornbeam nothing
        rows = _rows(new, size)
        theirs = partial(rival.predict_proba, rows["review"])
        yield Job(f"Auto, {size}", partial(model.predict_proba, rows), "TF-IDF, XGBoost", theirs, _agree)


def _dates(tables: Path, folder: Path) -> Iterator[Job]:
    """Dates as text, which the model parses and takes apart, against doing that with pandas."""
    hours = pd.read_parquet(tables / "nycflights13.parquet", columns=["time_hour"])["time_hour"].value_counts()
    table = pd.DataFrame({"when": hours.index.strftime("%Y-%m-%d %H:%M"), "flights": hours.to_numpy()})
    X, y, new = _split(table.sort_values("when"), "flights")

    def calendar(rows: pd.DataFrame) -> Any:
        times = pd.to_datetime(rows["when"], format="%Y-%m-%d %H:%M").dt
        return np.column_stack([times.hour, times.day_of_week, times.day, times.month])

    model = hornbeam.AutoRegressor().fit(X, y)
    rival = import_module("xgboost").XGBRegressor(n_estimators=len(model.get_booster().get_dump()), learning_rate=0.03)
    rival.fit(calendar(X), y)
    for size in (*_SIZES[:-1], len(new)):
        rows = _rows(new, size)
        theirs = partial(lambda rows: rival.predict(calendar(rows)), rows)
        yield Job(f"Auto, {size}", partial(model.predict, rows), "pandas, XGBoost", theirs, _agree)


def _text_columns(tables: Path, folder: Path) -> Iterator[Job]:
    """Columns of plain strings. XGBoost needs them as categories, and that conversion is on its clock."""
    table = pd.read_parquet(tables / "adult.parquet")
    texts = [name for name in table if table[name].dtype == "category"]
    X, y, new = _split(table.astype(dict.fromkeys(texts, "str")), "income")
    y = y == y.iloc[0]
    texts.remove("income")
    types = {name: table[name].dtype for name in texts}
    plain = hornbeam.XGBClassifier().fit(X, y)
    theirs = import_module("xgboost").XGBClassifier(enable_categorical=True).fit(X.astype(types), y)
    model = hornbeam.AutoClassifier().fit(X, y)
    X = X.fillna("none")
    rival = import_module("catboost").CatBoostClassifier(300, cat_features=texts, verbose=0, allow_writing_files=False)
    rival.fit(X, y)
    for size in _SIZES:
        rows = _rows(new, size)
        converted = partial(lambda rows: theirs.predict_proba(rows.astype(types)), rows)
        yield Job(f"XGBClassifier, {size}", partial(plain.predict_proba, rows), "XGBoost", converted, _agree)
        filled = partial(rival.predict_proba, rows.fillna("none"))
        yield Job(f"Auto, {size}", partial(model.predict_proba, rows), "CatBoost", filled, _agree)
    yield from _command(model, new, folder)


def _command(model: Any, new: pd.DataFrame, folder: Path) -> Iterator[Job]:
    """The command, in this process, against the same steps by pandas and the estimator."""
    saved, source, output = (str(folder / name) for name in ("model.ubj", "rows.csv", "out.csv"))
    model.save_model(saved)

    def by_command() -> Any:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if run_command(["predict", saved, source, "--output", output, "--probabilities"]):
                raise RuntimeError("hornbeam predict failed")
        return pd.read_csv(output).to_numpy()[:, -2:].astype(float)

    def by_estimator() -> Any:
        loaded = hornbeam.AutoClassifier().load_model(saved)
        pd.DataFrame(loaded.predict_proba(pd.read_csv(source))).to_csv(output, index=False)
        return pd.read_csv(output).to_numpy()

    for size in _SIZES:
        _rows(new, size).to_csv(source, index=False)
        yield Job(f"hornbeam predict, {size}", by_command, "pandas, Auto", by_estimator)


def _patched_import(tables: Path, folder: Path) -> Iterator[Job]:
    def run(code: str) -> str:
        # Both keep their bytecode, as an installed package does, whatever the environment says.
        settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
        return subprocess.check_output([sys.executable, "-c", code], env=settings, text=True)

    def check(ours: str, theirs: str) -> None:
        if (ours, theirs) != ("False\n", "True\n"):
            raise AssertionError("XGBoost's own library must be loaded without the patch, and only then")

    for name in ("Booster", "XGBRegressor"):
        code = f"import sys, xgboost; xgboost.{name}(); print('xgboost.libpath' in sys.modules)"
        patched = partial(run, f"import hornbeam; hornbeam.patch_xgboost(); {code}")
        yield Job(f"new process, {name}", patched, "XGBoost", partial(run, code), check)


_GROUPS = {"derived": _derived, "prose": _prose, "dates": _dates, "text": _text_columns, "import": _patched_import}


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The median seconds of as many calls as fit in a moment, after one to warm up, and the last result."""
    call()
    seconds: list[float] = []
    while sum(seconds) < _SECONDS_PER_JOB:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, required=True, help="the folder of real tables")
    parser.add_argument("--groups", nargs="+", choices=_GROUPS, default=list(_GROUPS))
    arguments = parser.parse_args(argv)
    print(f"{'job, and rows':40}{'Hornbeam, ms':>13}{'rival, ms':>11}{'speed':>8}  rival")
    for group in arguments.groups:
        with TemporaryDirectory() as folder:
            for job in _GROUPS[group](arguments.tables, Path(folder)):
                ours, our_result = _timed(job.ours)
                theirs, their_result = _timed(job.rival)
                job.check(our_result, their_result)
                times = f"{1e3 * ours:13.3f}{1e3 * theirs:11.3f}{theirs / ours:7.2f}x"
                print(f"{f'{group}: {job.name}':40}{times}  {job.rival_name}", flush=True)


if __name__ == "__main__":
    main()
