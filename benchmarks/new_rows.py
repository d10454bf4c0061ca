"""What it costs AutoRegressor to validate on new ids and later rows, and how well its intervals then cover them.

Each table is fitted twice on one thread: as it is, and with its id or time as an ordinary number under another name.
That gives the same trees, but no further validation. The exit status is 1 if a coverage is far from 90%.
"""

import argparse
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import hornbeam

_N_NEW = 5000
_ACCEPTED = (0.83, 0.97)
Tables = tuple[pd.DataFrame, pd.DataFrame]  # the rows to train on, and new ones; the target is y


def customers(n_rows: int) -> Tables:
    """Six similar rows for each customer."""
    random, ids = np.random.default_rng(0), np.arange(n_rows + _N_NEW) // 6
    own = random.normal(size=(ids[-1] + 1, 9))[ids]
    frame = pd.DataFrame(own[:, :8] + random.normal(0, 0.05, (len(ids), 8)), columns=list("abcdefgh"))
    frame = frame.assign(customer_id=ids, y=2 * own[:, 0] + 1.5 * own[:, 8] + random.normal(0, 0.3, len(ids)))
    return frame[:n_rows], frame[n_rows:]


def demand(n_rows: int) -> Tables:
    """A year with a trend, and the 30 days that follow."""
    random = np.random.default_rng(0)
    days = np.concatenate([random.uniform(0, 365, n_rows), random.uniform(365, 395, _N_NEW)])
    frame = pd.DataFrame(random.normal(size=(len(days), 8)), columns=list("abcdefgh"))
    y = 20 * np.sin(2 * np.pi * days) + 0.3 * days + 5 * frame["a"] + random.normal(0, 5, len(days))
    frame = frame.assign(hour=days % 1 * 24, time=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), y=y)
    return frame[:n_rows], frame[n_rows:]


def _disguised(frame: pd.DataFrame) -> pd.DataFrame:
    if "time" in frame:
        frame = frame.assign(time=(frame["time"] - pd.Timestamp(0)).dt.total_seconds())
    return frame.rename(columns={"customer_id": "number", "time": "number"})


def _measure(known: pd.DataFrame, new: pd.DataFrame) -> tuple[float, float]:
    """The seconds of fitting, and the coverage of the new rows."""
    start = time.process_time()
    model = hornbeam.AutoRegressor(n_jobs=1).fit(known.drop(columns="y"), known["y"])
    seconds = time.process_time() - start
    lower, upper = model.predict_interval(new.drop(columns="y")).T
    return seconds, float(np.mean((lower <= new["y"]) & (new["y"] <= upper)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1200, 12_000, 120_000])
    sizes = parser.parse_args().rows
    _measure(*demand(300))  # loads the compiled code
    makers: list[Callable[[int], Tables]] = [customers, demand]
    coverages = []
    for make in makers:
        for n_rows in sizes:
            tables = make(n_rows)
            plain_seconds, plain_coverage = _measure(*map(_disguised, tables))
            seconds, coverage = _measure(*tables)
            coverages.append(coverage)
            print(
                f"{make.__name__:<10}{n_rows:>8,} rows  {plain_seconds:6.2f} s to {seconds:6.2f} s "
                f"({seconds / plain_seconds - 1:+.0%})  covered {plain_coverage:.1%} to {coverage:.1%}"
            )
    return int(not all(_ACCEPTED[0] <= coverage <= _ACCEPTED[1] for coverage in coverages))


if __name__ == "__main__":
    sys.exit(main())
