"""Staged tuning of the claims look-alike: hornbeam.tune, and the same grid through XGBoost and GridSearchCV.

Both start from one pandas frame, model log(loss), choose by MAE on the same folds, and train each setting once
for the same number of rounds. Both end with the same three fits: the baseline and the best setting without the
held-out rows, and the best with them. Each finished piece goes to the record, from which a later run goes on.
"""

import argparse
import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hornbeam
from benchmarks.generated import claims_table
from benchmarks.libraries import Settings
from hornbeam.data.splitting.splitter import Splitter

_FOLDS = 3


@dataclass
class Record:
    path: Path
    deadline: float

    def subroutine(self, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What the work gave and how long it took, now or in an earlier run."""
        pieces: dict[str, dict[str, Any]] = json.loads(self.path.read_text()) if self.path.exists() else {}
        if name not in pieces:
            if (start := time.perf_counter()) > self.deadline:
                raise SystemExit(f"Paused after {len(pieces)} pieces; run the same command again.")
            pieces[name] = work()
            pieces[name]["seconds"] = time.perf_counter() - start
            self.path.write_text(json.dumps(pieces, indent=1))
        return pieces[name]


def tune_hornbeam(table: pd.DataFrame, settings: Settings) -> dict[str, Any]:
    params = {"target_transform": "log", "nthread": settings.threads}
    result = hornbeam.tune(table, "loss", metric="mae", params=params, rounds=settings.rounds, nfold=_FOLDS, log=None)
    grids = [[{name: trial.parameters[name] for name in step.varied} for trial in step.trials] for step in result.steps]
    return {
        "start": result.steps[0].best.parameters,
        "grids": grids,
        "best": result.steps[-1].best.parameters,
        "baseline": result.baseline_scores["MAE"],
        "tuned": result.scores["MAE"],
    }


def tune_xgboost(table: pd.DataFrame, settings: Settings, ours: dict[str, Any], record: Record) -> dict[str, Any]:
    """A GridSearchCV for each setting, so that none is repeated in a later step, and the run can pause."""
    from sklearn.metrics import make_scorer
    from sklearn.model_selection import GridSearchCV
    from xgboost import XGBRegressor

    features, logs = table.drop(columns="loss"), np.log(table["loss"].to_numpy())
    splitter = Splitter("random", np.zeros(len(table), np.int64), seed=0)
    searched, held_out = splitter.hold_out_fifth()
    known, folds = features.iloc[searched], splitter.take(searched).folds(_FOLDS)
    seconds = {}

    def estimator(setting: dict[str, Any]) -> Any:
        rounds = round(settings.rounds * ours["start"]["learning_rate"] / setting["learning_rate"])
        return XGBRegressor(n_estimators=rounds, n_jobs=settings.threads, enable_categorical=True, **setting)

    def validated(setting: dict[str, Any]) -> float:
        scorer = make_scorer(_error, greater_is_better=False)
        search = GridSearchCV(estimator(setting), {}, scoring=scorer, cv=folds, refit=False, error_score="raise")
        return -float(search.fit(known, logs[searched]).best_score_)

    def tested(setting: dict[str, Any]) -> float:
        model = estimator(setting).fit(known, logs[searched])
        return _error(logs[held_out], model.predict(features.iloc[held_out]))

    def final(setting: dict[str, Any]) -> None:
        estimator(setting).fit(features, logs)

    def timed(work: Callable[[dict[str, Any]], float | None], setting: dict[str, Any]) -> Any:
        name = f"xgboost {work.__name__} {setting}"
        piece = record.subroutine(name, lambda: {"error": work(setting)})
        seconds[name] = piece["seconds"]
        return piece["error"]

    best = ours["start"]
    for grid in ours["grids"]:
        best = min([best, *(best | change for change in grid)], key=partial(timed, validated))
    timed(final, best)
    errors = {"baseline": timed(tested, ours["start"]), "tuned": timed(tested, best)}
    return errors | {"best": best, "seconds": sum(seconds.values())}


def _error(logs: Any, predicted_logs: Any) -> float:
    return float(np.mean(np.abs(np.exp(logs) - np.exp(predicted_logs))))


def compare(table: pd.DataFrame, settings: Settings, record: Record) -> dict[str, dict[str, Any]]:
    ours = record.subroutine("hornbeam", partial(tune_hornbeam, table, settings))
    return {"hornbeam": ours, "xgboost": tune_xgboost(table, settings, ours, record)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    add = parser.add_argument
    add("record", type=Path, help="a JSON file; use a new one for another table or other settings")
    add("--table", type=Path, help="a Parquet file with a column `loss` (default: a generated one)")
    add("--rounds", type=int, default=Settings.rounds)
    add("--threads", type=int, default=Settings.threads)
    add("--pause-after", type=float, default=math.inf, metavar="SECONDS", help="start no piece after this long")
    arguments = parser.parse_args()
    table = pd.read_parquet(arguments.table).drop(columns="id", errors="ignore") if arguments.table else claims_table()
    if not arguments.record.exists():
        tune_hornbeam(table.head(20_000), Settings(arguments.threads, rounds=1))  # loads or compiles the kernels
    record = Record(arguments.record, time.perf_counter() + arguments.pause_after)
    results = compare(table, Settings(arguments.threads, arguments.rounds), record)
    for name, result in results.items():
        print("{}: {seconds:.1f} s, held-out MAE {baseline:.1f} -> {tuned:.1f}, {best}".format(name, **result))
    print(f"Speed: {results['xgboost']['seconds'] / results['hornbeam']['seconds']:.2f}x")


if __name__ == "__main__":
    main()
