"""Training under each objective, and with a validation AUC each round, from the user's table to the model.

    python -m benchmarks.objectives --tables FOLDER

Both libraries take turns in one process, with kernels already compiled. XGBoost scores both models from their
files, on a held-out fifth of the rows, by the objective's own metric; for AUC the loss is 1 - AUC,
and for a ranker it is the reciprocal of NDCG or MAP.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import generated, report
from benchmarks.cases import as_features
from benchmarks.libraries import Settings
from benchmarks.measure import Measurement
from benchmarks.problem import Problem, take

LIBRARIES = ("hornbeam", "xgboost")
_MOST_PAID = 200_000  # without a cap, a few claims of millions decide the held-out score
Table = tuple[Any, dict[str, Any]]
"""Features, and the other arguments of ``DMatrix``."""


@cache
def _claims(folder: Path) -> tuple[Any, pd.DataFrame]:
    policies, claims = (pd.read_parquet(folder / f"fremtpl2_{part}.parquet") for part in ("freq", "sev"))
    policies["amount"] = policies.IDpol.map(claims.groupby("IDpol").ClaimAmount.sum()).fillna(0).clip(upper=_MOST_PAID)
    return as_features(policies.drop(columns=["IDpol", "ClaimNb", "Exposure", "amount"])), policies


def _per_year(column: str) -> Callable[[Path], Table]:
    def load(folder: Path) -> Table:
        features, policies = _claims(folder)
        return features, {"label": policies[column] / policies.Exposure, "weight": policies.Exposure}

    return load


def _severity(folder: Path) -> Table:
    features, policies = _claims(folder)
    rows = np.flatnonzero(policies.amount)
    return take(features, rows), {"label": policies.amount[rows]}


def _flights(target: Callable[[pd.DataFrame], Any]) -> Callable[[Path], Table]:
    def load(folder: Path) -> Table:
        frame = pd.read_parquet(folder / "nycflights13.parquet").dropna(subset="arr_delay")
        timetable = ["month", "day", "sched_dep_time", "sched_arr_time", "carrier", "origin", "dest", "distance"]
        return as_features(frame[timetable]), {"label": target(frame)}

    return load


def _flchain(as_bounds: bool) -> Callable[[Path], Table]:
    def load(folder: Path) -> Table:
        frame = pd.read_parquet(folder / "flchain.parquet").query("futime > 0")
        days, died = frame.pop("futime"), pd.factorize(frame.pop("death"), sort=True)[0] > 0
        bounds = {"label_lower_bound": days, "label_upper_bound": np.where(died, days, np.inf)}
        return as_features(frame.drop(columns="chapter")), bounds if as_bounds else {"label": days.where(died, -days)}

    return load


def _veterans(folder: Path) -> Table:
    frame = pd.read_parquet(folder / "veterans_lung_cancer.parquet")
    bounds = {f"label_{end}_bound": frame.pop(f"Survival_label_{end}_bound") for end in ("lower", "upper")}
    return as_features(frame), bounds


def _queries(generate: bool, binary: bool = False) -> Callable[[Path], Table]:
    def load(folder: Path) -> Table:
        features, grades, sizes = generated.queries(2000, 50) if generate else _real_queries(folder)
        return features, {"label": grades > 1 if binary else grades, "qid": np.arange(len(sizes)).repeat(sizes)}

    return load


def _real_queries(folder: Path) -> tuple[Any, Any, Any]:
    from sklearn.datasets import load_svmlight_file

    parts = [load_svmlight_file(folder / f"rank.{part}.libsvm", n_features=300) for part in ("train", "test")]
    sizes = np.concatenate([np.loadtxt(folder / f"rank.{part}.query", int) for part in ("train", "test")])
    features = np.vstack([rows.toarray() for rows, _ in parts], dtype=np.float32)
    return features, np.concatenate([grades for _, grades in parts]), sizes


@dataclass(frozen=True)
class Case:
    objective: str
    load: Callable[[Path], Table]
    options: dict[str, Any] = field(default_factory=dict)


_DELAY, _LATE = _flights(lambda frame: frame.arr_delay), _flights(lambda frame: frame.arr_delay > 15)
CASES = {
    "absolute": Case("reg:absoluteerror", _DELAY),
    "huber": Case("reg:pseudohubererror", _DELAY),
    "quantiles": Case("reg:quantileerror", _DELAY, {"quantile_alpha": [0.1, 0.5, 0.9]}),
    "expectile": Case("reg:expectileerror", _DELAY, {"expectile_alpha": 0.8}),
    "squared-log": Case("reg:squaredlogerror", _flights(lambda frame: frame.air_time / 60)),
    "poisson": Case("count:poisson", _per_year("ClaimNb")),
    "tweedie": Case("reg:tweedie", _per_year("amount"), {"max_depth": 4, "min_child_weight": 1000}),
    "gamma": Case("reg:gamma", _severity, {"max_depth": 4, "min_child_weight": 100}),
    "hinge": Case("binary:hinge", _LATE),
    "multi-label": Case("binary:logistic", _flights(lambda frame: frame[["dep_delay", "arr_delay"]] > 15)),
    "cox": Case("survival:cox", _flchain(as_bounds=False)),
    "aft": Case("survival:aft", _flchain(as_bounds=True)),
    "aft-veterans": Case("survival:aft", _veterans, {"max_depth": 2}),
    "ndcg": Case("rank:ndcg", _queries(generate=False)),
    "pairwise": Case("rank:pairwise", _queries(generate=False)),
    "map": Case("rank:map", _queries(generate=False, binary=True)),
    "ndcg-large": Case("rank:ndcg", _queries(generate=True)),
    "ndcg-mean": Case("rank:ndcg", _queries(generate=True), {"lambdarank_pair_method": "mean"}),
    "map-unbiased": Case("rank:map", _queries(generate=True, binary=True), {"lambdarank_unbiased": True}),
    "auc": Case("binary:logistic", _LATE, {"eval_metric": "auc"}),
}


def _split(table: Table) -> tuple[Table, Table]:
    features, info = table
    problem = Problem.split(features, np.arange(len(features)), 0)
    parts: list[tuple[Any, Any]]
    parts = [(problem.features, problem.labels), (problem.held_out_features, problem.held_out_labels)]
    if "qid" in info:  # whole queries, in order
        parts = [(features[rows], rows) for rows in map(np.flatnonzero, (info["qid"] % 5, info["qid"] % 5 == 0))]
    kept, held_out = (
        (part, {name: np.asarray(values, np.float32)[rows.astype(int)] for name, values in info.items()})
        for part, rows in parts
    )
    return kept, held_out


def _measure(library: str, case: Case, tables: tuple[Table, Table], settings: Settings) -> Measurement:
    module, judge = import_module(library), import_module("xgboost")
    (features, info), (new_features, new_info) = tables
    parameters = {"objective": case.objective, "eta": settings.eta, "nthread": settings.threads} | case.options
    validates, start = "eval_metric" in parameters, time.perf_counter()
    matrix = module.QuantileDMatrix(features, **info, nthread=settings.threads)
    evals = [(module.QuantileDMatrix(new_features, **new_info, ref=matrix), "held_out")] if validates else []
    booster = module.train(parameters, matrix, settings.rounds, evals=evals, verbose_eval=False)
    seconds = time.perf_counter() - start
    scorer = judge.Booster(parameters, model_file=booster.save_raw())
    score = float(scorer.eval(judge.DMatrix(new_features, **new_info)).rpartition(":")[2])
    return Measurement(seconds, None, None, 1 / score if "qid" in info else 1 - score if validates else score)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported (default: 3)")
    arguments, results = parser.parse_args(), {}
    for name in arguments.cases:
        case, runs = CASES[name], dict[str, list[Measurement]]()
        tables = _split(case.load(arguments.tables))
        for settings in [Settings(rounds=2)] + [Settings()] * arguments.repeats:
            for library in LIBRARIES:
                runs.setdefault(library, []).append(_measure(library, case, tables, settings))
        results[name] = {library: measurements[1:] for library, measurements in runs.items()}
        print(
            "\n{}: {:,} x {}".format(name, *tables[0][0].shape), report.case_table(results[name], "xgboost"), sep="\n"
        )
    print("\n" + report.summary_table(report.summarise(results, "xgboost")))


if __name__ == "__main__":
    main()
