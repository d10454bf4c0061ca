"""The tables that every suite runs on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import generated
from benchmarks.problem import Problem

Load = Callable[[], Problem]
_SUFFIXES = (".parquet", ".csv")
_MOST_NUMBERED_CLASSES = 30


@dataclass(frozen=True)
class RealTable:
    stem: str
    target: str
    classify: bool = True
    drop: Sequence[str] = ()
    transform: Callable[[pd.Series], pd.Series] = lambda target: target
    depth: int = 6

    def problem(self, frame: pd.DataFrame) -> Problem:
        frame = frame.drop(columns=list(self.drop), errors="ignore").dropna(subset=self.target)
        target = self.transform(frame.pop(self.target))
        features = as_features(frame)
        if not self.classify:
            return Problem.split(features, target.to_numpy(), 0, self.depth)
        labels, classes = pd.factorize(target, sort=True)
        return Problem.split(features, labels, len(classes), self.depth)

    def load(self, path: Path) -> Problem:
        return self.problem(_read(path))


NOT_ON_THE_TIMETABLE = ("dep_time", "dep_delay", "arr_time", "air_time", "year", "time_hour")
_REAL = {
    "claims": RealTable("claims", "loss", classify=False, drop=["id"], transform=np.log, depth=8),
    "fremtpl2": RealTable("fremtpl2_freq", "ClaimNb", drop=["IDpol"], transform=lambda claims: claims > 0),
    "nycflights13": RealTable("nycflights13", "arr_delay", classify=False, drop=NOT_ON_THE_TIMETABLE),
    "airline": RealTable("airline_100k", "dep_delayed_15min"),
    "adult": RealTable("adult", "income"),
    "covertype": RealTable("covertype_93k", "Cover_Type"),
    "mnist": RealTable("mnist_5k", "label"),
    "california": RealTable("california_housing", "median_house_value", classify=False),
}
_GENERATED: dict[str, Load] = {
    "claims": lambda: _REAL["claims"].problem(generated.claims_table()),
    "tall": partial(generated.dense, 1_000_000, 28, missing=0.1),
    "wide": partial(generated.dense, 50_000, 500),
    "sparse": partial(generated.sparse, 200_000, 5_000),
}


def find_cases(tables: Path | None, extra: Path | None) -> dict[str, Load | str]:
    """Each case's loader or, if its table is absent, the reason to skip it."""
    cases: dict[str, Load | str] = {}
    files = _files(tables)
    for name, table in _REAL.items():
        absent = f"no {table.stem}.parquet or .csv in the --tables folder"
        cases[name] = partial(table.load, files[table.stem]) if table.stem in files else _GENERATED.get(name, absent)
    cases |= {name: load for name, load in _GENERATED.items() if name not in cases}
    return cases | {f"extra/{stem}": partial(_load_extra, path) for stem, path in _files(extra).items()}


def _files(folder: Path | None) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.iterdir()) if path.suffix.lower() in _SUFFIXES} if folder else {}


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
