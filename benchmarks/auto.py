"""The Auto estimators against CatBoost, both without settings: held-out loss, and CPU time on one thread."""

import argparse
import json
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import hornbeam
from benchmarks.auto_tables import LEFT_OUT_OF_CHOOSING, USED_IN_CHOOSING
from benchmarks.problem import Problem, take

CASES = USED_IN_CHOOSING | LEFT_OUT_OF_CHOOSING
Result = tuple[float, float]  # the loss, and the seconds of fitting


def _measure(model: Any, problem: Problem, prepare: Callable[[Any], Any] = lambda features: features) -> Result:
    features, held_out = prepare(problem.features), prepare(problem.held_out_features)
    start = time.process_time()
    model.fit(features, problem.labels)
    seconds = time.process_time() - start
    predictions = model.predict_proba(held_out) if problem.n_classes else model.predict(held_out)
    return problem.loss(predictions[:, 1] if problem.n_classes == 2 else predictions), seconds


def run_hornbeam(problem: Problem) -> tuple[Result, str]:
    """Also how many held-out rows of a regression lie in their 90% intervals."""
    model = (hornbeam.AutoClassifier if problem.n_classes else hornbeam.AutoRegressor)(n_jobs=1)
    model.fit(take(problem.features, np.arange(300)), problem.labels[:300])  # loads the compiled code
    result = _measure(model, problem)
    if problem.n_classes:
        return result, ""
    (lower, upper), labels = model.predict_interval(problem.held_out_features).T, problem.held_out_labels
    return result, f"  {np.mean((lower <= labels) & (labels <= upper)):.1%} covered"


def run_catboost(problem: Problem) -> Result:
    """CatBoost must be told which columns are categorical, and takes no missing value in them."""
    catboost, features = import_module("catboost"), problem.features
    names = list(features.select_dtypes("category")) if hasattr(features, "iloc") else []
    kind = catboost.CatBoostClassifier if problem.n_classes else catboost.CatBoostRegressor
    model = kind(cat_features=names, thread_count=1, verbose=False, allow_writing_files=False)

    def as_text(frame: Any) -> Any:
        return frame.assign(**{name: frame[name].astype(object).map(str) for name in names}) if names else frame

    return _measure(model, problem, as_text)


def _known(path: Path | None, name: str, problem: Problem) -> Result:
    known = json.loads(path.read_text()) if path and path.exists() else {}
    if name not in known:
        known[name] = run_catboost(problem)
        if path:
            path.write_text(json.dumps(known))
    return known[name][0], known[name][1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, required=True, help="the folder of real tables")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--catboost", type=Path, help="a JSON file that keeps CatBoost's results from run to run")
    arguments, ratios = parser.parse_args(), {}
    print(f"{'':28}{'rows':>7}{'loss':>11}{'CatBoost':>11}{'ratio':>7}{'seconds':>9}{'CatBoost':>9}{'ratio':>7}")
    for name in arguments.cases:
        problem = CASES[name].load(arguments.tables)
        (loss, seconds), covered = run_hornbeam(problem)
        their_loss, their_seconds = _known(arguments.catboost, name, problem)
        ratios[name] = loss / their_loss, seconds / their_seconds
        print(
            f"{name:28}{len(problem.labels):7,}{loss:11.5g}{their_loss:11.5g}{ratios[name][0]:7.3f}"
            f"{seconds:9.2f}{their_seconds:9.2f}{ratios[name][1]:7.3f}{covered}"
        )
    for title, names in {"all": CASES, "left out of choosing": LEFT_OUT_OF_CHOOSING}.items():
        if measured := [ratios[name] for name in names if name in ratios]:
            of_loss, of_time = map(geometric_mean, zip(*measured, strict=True))
            print(f"{'geometric mean, ' + title:57}{of_loss:7.3f}{of_time:25.3f}")


if __name__ == "__main__":
    main()
