"""The Auto estimators and their rivals, all without settings: held-out loss, and CPU time on one thread."""

import argparse
import json
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.auto_contenders import EFFORTS, RIVALS, levels_as_text
from benchmarks.auto_tables import find_groups
from benchmarks.problem import Problem

_REFERENCE = "catboost"
_WARMING_ROWS = 400
_PREDICTIONS = 3


class Result(NamedTuple):
    loss: float
    fit_seconds: float
    predict_seconds: float
    """The median of three predictions of the held-out rows."""

    coverage: float | None
    """The share of held-out rows inside their 90% intervals, where there are any."""


def measure(contender: str, problem: Problem) -> Result:
    fit = (EFFORTS | RIVALS)[contender]
    if contender in RIVALS:
        problem = problem.converted(levels_as_text)
    if "catboost" not in contender:  # the others compile their code, or load it from a cache
        fit(problem.head(_WARMING_ROWS))(problem.held_out_features)
    start = time.process_time()
    predict = fit(problem)
    fit_seconds = time.process_time() - start
    predict_seconds = []
    for _ in range(_PREDICTIONS):
        start = time.process_time()
        predictions = predict(problem.held_out_features)
        predict_seconds.append(time.process_time() - start)
    loss = problem.loss(predictions[:, 1] if problem.n_classes == 2 else predictions)
    coverage = None
    if contender in EFFORTS and not problem.n_classes:
        lower, upper = predict.__self__.predict_interval(problem.held_out_features).T  # type: ignore[attr-defined]
        coverage = float(np.mean((lower <= problem.held_out_labels) & (problem.held_out_labels <= upper)))
    return Result(loss, fit_seconds, float(np.median(predict_seconds)), coverage)


def _result(path: Path | None, table: str, contender: str, problem: Problem) -> Result:
    """A rival's result comes from the file at ``path`` if it is there, and is otherwise added to it."""
    if path is None or contender not in RIVALS:
        return measure(contender, problem)
    known = json.loads(path.read_text()) if path.exists() else {}
    key = f"{contender} on {table}"
    if key not in known:
        known[key] = measure(contender, problem)
        path.write_text(json.dumps(known))
    return Result(*known[key])


def _ratios(result: Result, reference: Result) -> list[float]:
    return [ours / theirs for ours, theirs in zip(result[:3], reference[:3], strict=True)]


def _print_row(title: str, contender: str, ratios: list[float], rest: str) -> None:
    print(f"{title:16}{contender:16}{ratios[0]:8.3f}{ratios[1]:8.3f}{ratios[2]:8.2f}  {rest}", flush=True)


def _print_summary(contender: str, results: list[dict[str, Result]]) -> None:
    ratios = [_ratios(each[contender], each[_REFERENCE]) for each in results]
    rest = f"worst loss {max(each[0] for each in ratios):.3f}, slowest prediction {max(each[2] for each in ratios):.1f}"
    for rival in sorted(results[0].keys() & RIVALS.keys() - {contender}):
        rest += f", beats {rival} on {sum(each[contender].loss < each[rival].loss for each in results)}"
    _print_row(f"mean of {len(results)}", contender, list(map(geometric_mean, zip(*ratios, strict=True))), rest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--tables", type=Path, required=True, help="the folder of real tables")
    add("--groups", nargs="+", choices=("choosing", "others", "large"), default=["choosing", "others"])
    add("--cases", nargs="+", help="only these tables of the groups")
    add("--contenders", nargs="+", choices=EFFORTS | RIVALS, default=[*EFFORTS, *RIVALS])
    add("--rivals", type=Path, help="a JSON file that keeps the rivals' results from run to run")
    arguments = parser.parse_args()
    contenders = list(dict.fromkeys([_REFERENCE, *arguments.contenders]))
    groups = find_groups(arguments.tables)
    for group in arguments.groups:
        print(f"{group + ', as ratios to CatBoost':32}{'loss':>8}{'fit':>8}{'predict':>8}")
        results = []
        for table, load in groups[group].items():
            if arguments.cases and table not in arguments.cases:
                continue
            problem = load()
            results.append({name: _result(arguments.rivals, table, name, problem) for name in contenders})
            for name, result in results[-1].items():
                rest = f"{len(problem.labels):,} rows, loss {result.loss:.5g} in {result.fit_seconds:.2f} s"
                covered = "" if result.coverage is None else f", {result.coverage:.1%} covered"
                _print_row(table, name, _ratios(result, results[-1][_REFERENCE]), rest + covered)
        for name in contenders[1:] if results else ():
            _print_summary(name, results)


if __name__ == "__main__":
    main()
