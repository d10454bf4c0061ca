"""The tables that every suite runs on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import generated
from benchmarks.access_requests import access_requests
from benchmarks.problem import Problem

Load = Callable[[], Problem]
_SUFFIXES = (".parquet", ".csv")
_MOST_NUMBERED_CLASSES = 30
_KDD_NORMAL = 11  # the class of connections that are no attack


@dataclass(frozen=True)
class RealTable:
    stem: str
    target: str
    classify: bool = True
    drop: Sequence[str] = ()
    transform: Callable[[pd.Series], pd.Series] = lambda target: target

    def problem(self, frame: pd.DataFrame) -> Problem:
        frame = frame.drop(columns=list(self.drop), errors="ignore").dropna(subset=self.target)
        target = self.transform(frame.pop(self.target))
        features = as_features(frame)
        if not self.classify:
            return Problem.split(features, target.to_numpy(), 0)
        labels, classes = pd.factorize(target, sort=True)
        return Problem.split(features, labels, len(classes))

    def load(self, path: Path) -> Problem:
        return self.problem(_read(path))


NOT_ON_THE_TIMETABLE = ("dep_time", "dep_delay", "arr_time", "air_time", "year", "time_hour")
_REAL = {
    "claims": RealTable("claims", "loss", classify=False, drop=["id"], transform=np.log),
    "fremtpl2": RealTable("fremtpl2_freq", "ClaimNb", drop=["IDpol"], transform=lambda claims: claims > 0),
    "nycflights13": RealTable("nycflights13", "arr_delay", classify=False, drop=NOT_ON_THE_TIMETABLE),
    "airline": RealTable("airline_100k", "dep_delayed_15min"),
    "adult": RealTable("adult", "income"),
    "covertype": RealTable("covertype_93k", "Cover_Type"),
    "mnist": RealTable("mnist_5k", "label"),
    "california": RealTable("california_housing", "median_house_value", classify=False),
    "ames": RealTable("ames", "Sale_Price", classify=False, transform=np.log),
    "higgs": RealTable("higgs_7k", "label"),
    "kddcup": RealTable("kddcup99_10pct", "target", transform=lambda kind: kind == _KDD_NORMAL),
    "bike": RealTable("bike", "target", classify=False),
    "happiness": RealTable("happiness", "target"),
    "protein": RealTable("protein", "target", classify=False),
    "vote2016": RealTable("vote2016", "target"),
}
# The code is never profiled on these tables, so they show its speed on tables that it was not tuned to.
_UNSEEN_REGRESSIONS = ("abalone", "airfoil", "chem97", "concrete", "cpu_act", "loan_rates")
_UNSEEN_BINARY = ("caravan", "coupon", "credit_default", "credit_g", "phoneme", "spambase")
_UNSEEN_MULTICLASS = ("cmc", "hpc", "satimage", "steel")
UNSEEN = (*_UNSEEN_REGRESSIONS, *_UNSEEN_BINARY, *_UNSEEN_MULTICLASS)
_REAL |= {name: RealTable(name, "target", classify=name not in _UNSEEN_REGRESSIONS) for name in UNSEEN}
_GENERATED: dict[str, Load] = {
    "claims": lambda: _REAL["claims"].problem(generated.claims_table()),
    "tall": partial(generated.dense, 1_000_000, 28, missing=0.1),
    "wide": partial(generated.dense, 50_000, 500),
    "sparse": partial(generated.sparse, 200_000, 5_000),
    "bag-of-words": partial(generated.bag_of_words, 160_000, 5_000),
    "tiny": partial(generated.mixed, 1_000, 5),
    "huge": partial(generated.mixed, 10_000_000, 8),
    "widest": partial(generated.dense, 3_000, 5_000),
    "classes": partial(generated.classes, 16_000, 16, 26),
    "shallow": partial(generated.mixed, 300_000, 40),
    "deep": partial(generated.mixed, 150_000, 20),
    "lossguide": partial(generated.dense, 200_000, 30),
    "sampled": partial(generated.dense, 200_000, 60),
    "by-node": partial(generated.mixed, 100_000, 80),
    "levels": partial(generated.many_levels, 300_000),
    "access": access_requests,
    "pandas": lambda: generated.mixed(200_000, 50).converted(_as_pandas),
    "polars": lambda: generated.mixed(60_000, 100).converted(_as_pandas).converted(pl.from_pandas),
    "one-thread": partial(generated.dense, 100_000, 24),
}
_PARAMETERS: dict[str, dict[str, Any]] = {
    "claims": {"max_depth": 8},
    "shallow": {"max_depth": 3},
    "deep": {"max_depth": 14},
    "lossguide": {"max_depth": 0, "max_leaves": 255, "grow_policy": "lossguide"},
    "sampled": {"subsample": 0.5, "colsample_bytree": 0.5},
    "by-node": {"max_depth": 8, "subsample": 0.8, "colsample_bynode": 0.3},
}
ONE_THREAD = "one-thread"


def find_cases(tables: Path | None, extra: Path | None) -> dict[str, Load | str]:
    """Each case's loader or, if its table is absent, the reason to skip it."""
    cases: dict[str, Load | str] = {}
    files = _files(tables)
    for name, table in _REAL.items():
        absent = f"no {table.stem}.parquet or .csv in the --tables folder"
        cases[name] = partial(table.load, files[table.stem]) if table.stem in files else _GENERATED.get(name, absent)
    cases |= {name: load for name, load in _GENERATED.items() if name not in cases}
    for name, parameters in _PARAMETERS.items():
        cases[name] = partial(_load_with, cases[name], parameters)
    return cases | {f"extra/{stem}": partial(_load_extra, path) for stem, path in _files(extra).items()}


def _load_with(load: Any, parameters: dict[str, Any]) -> Problem:
    problem: Problem = load()
    return problem.with_parameters(**parameters)


def _as_pandas(features: Any) -> pd.DataFrame:
    return pd.DataFrame(features, dtype=np.float64).add_prefix("f")


def _files(folder: Path | None) -> dict[str, Path]:
    """The tables in a folder and in its subfolder ``accuracy``, by name."""
    paths = [*folder.glob("accuracy/*"), *folder.iterdir()] if folder else []
    return {path.stem: path for path in sorted(paths) if path.suffix.lower() in _SUFFIXES}


def _read(path: Path) -> pd.DataFrame:
    return pd.read_parquet(path) if path.suffix.lower() == ".parquet" else pd.read_csv(path, low_memory=False)


def _load_extra(path: Path) -> Problem:
    """The target is the column ``target``, or else the last. Text or a few whole numbers are classes."""
    frame = _read(path)
    name = "target" if "target" in frame else frame.columns[-1]
    target = frame[name].dropna()
    classify = target.dtype.kind not in "iuf" or (
        target.nunique() <= _MOST_NUMBERED_CLASSES and (target % 1 == 0).all()
    )
    return RealTable(path.stem, name, classify).problem(frame)


def as_features(frame: pd.DataFrame) -> object:
    """A frame of categoricals and float32 that every library accepts, or an array if all are numbers."""
    columns = {}
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "mM":
            values = (column - column.min()).dt.total_seconds().astype(np.float32)
        else:
            values = column.astype(np.float32 if column.dtype.kind in "biuf" else "category")
        columns[f"f{position}"] = values  # LightGBM and XGBoost refuse some characters in names
    features = pd.DataFrame(columns)
    return features if "category" in map(str, features.dtypes) else np.ascontiguousarray(features, np.float32)
