"""Absolute, quantile and pseudo-Huber losses: held-out loss beside LightGBM's, and speed beside XGBoost's.

    python -m benchmarks.robust_losses --tables FOLDER

The libraries take turns in one process, with kernels already compiled. Time runs from the user's table to the model.
The loss is computed here, on a held-out fifth of the rows. LightGBM has no pseudo-Huber loss.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks import generated, report
from benchmarks.cases import NOT_ON_THE_TIMETABLE, RealTable
from benchmarks.libraries import LIBRARIES, Settings
from benchmarks.measure import Measurement
from benchmarks.problem import Problem

_CLAIMS = RealTable("claims", "loss", classify=False, drop=["id"])
_SEVERITIES = RealTable("fremtpl2_sev", "ClaimAmount", classify=False, drop=["IDpol", "ClaimNb"])
_OTHERS = {
    "nycflights13": RealTable("nycflights13", "arr_delay", classify=False, drop=NOT_ON_THE_TIMETABLE),
    "california": RealTable("california_housing", "median_house_value", classify=False),
    "ames": RealTable("ames", "Sale_Price", classify=False),
    "wine": RealTable("wine_quality", "quality", classify=False),
}
CASES = ("claims", "severities", *_OTHERS)


@dataclass(frozen=True)
class Loss:
    parameters: dict[str, Any]
    of_residuals: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    rivals: tuple[str, ...] = ("xgboost", "lightgbm")


def _pinball(level: float, residuals: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum(level * residuals, (level - 1) * residuals)


LOSSES = {
    "absolute": Loss({"objective": "reg:absoluteerror"}, np.abs),
    **{
        f"quantile-{level}": Loss({"objective": "reg:quantileerror", "quantile_alpha": level}, partial(_pinball, level))
        for level in (0.1, 0.5, 0.9)
    },
    "huber": Loss({"objective": "reg:pseudohubererror"}, lambda residuals: np.hypot(1, residuals) - 1, ("xgboost",)),
}


def _load(case: str, folder: Path, claims: Path | None) -> Problem:
    if case == "claims":
        return _CLAIMS.load(claims) if claims else _CLAIMS.problem(generated.claims_table())
    if case == "severities":
        amounts, policies = (pd.read_parquet(folder / f"fremtpl2_{part}.parquet") for part in ("sev", "freq"))
        return _SEVERITIES.problem(amounts.merge(policies, on="IDpol"))
    return _OTHERS[case].load(folder / f"{_OTHERS[case].stem}.parquet")


def measure(library: str, problem: Problem, loss: Loss, settings: Settings) -> Measurement:
    start = time.perf_counter()
    predict = LIBRARIES[library].train(problem.with_parameters(**loss.parameters), settings)
    seconds = time.perf_counter() - start
    residuals = problem.held_out_labels.astype(np.float64) - predict(problem.held_out_features)
    return Measurement(seconds, None, None, float(loss.of_residuals(residuals).mean()))


def _compare(problem: Problem, loss: Loss, settings: Settings, repeats: int) -> str:
    """One line of the table."""
    runs: dict[str, list[Measurement]] = {library: [] for library in ("hornbeam", *loss.rivals)}
    for each in [replace(settings, rounds=2)] + [settings] * repeats:
        for library, measurements in runs.items():
            measurements.append(measure(library, problem, loss, each))
    found = {library: report.typical(measurements[1:]) for library, measurements in runs.items()}
    own, xgboost, lightgbm = found["hornbeam"], found["xgboost"], found.get("lightgbm")
    cells = [
        *(f"{each.loss:.6g}" if each else "-" for each in (own, lightgbm, xgboost)),
        f"{own.loss / lightgbm.loss - 1:+.2%}" if lightgbm else "-",
        *(f"{each.seconds:.3f}" if each else "-" for each in (own, lightgbm, xgboost)),
        f"{xgboost.seconds / own.seconds:.2f}x",
    ]
    return "".join(f"{cell:>13}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--claims", type=Path, metavar="FILE", help="a claims table (default: a generated one)")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=list(LOSSES))
    parser.add_argument("--threads", type=int, default=Settings.threads)
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported (default: 3)")
    arguments = parser.parse_args()
    titles = "loss", "LightGBM", "XGBoost", "vs LightGBM", "seconds", "LightGBM", "XGBoost", "vs XGBoost"
    for case in arguments.cases:
        problem = _load(case, arguments.tables, arguments.claims)
        print("\n{}: {:,} x {}".format(case, *problem.features.shape))
        print(f"  {'':14}" + "".join(f"{title:>13}" for title in titles))
        for name in arguments.losses:
            line = _compare(problem, LOSSES[name], Settings(arguments.threads), arguments.repeats)
            print(f"  {name:14}{line}", flush=True)


if __name__ == "__main__":
    main()
