"""Flights in each hour, predicted for the following month: from the timestamp alone, and with hand-made columns."""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd

from hornbeam.cli.main import main as run_command

_MONTHS = (4, 6, 8, 10, 11, 12)


def hourly_counts(folder: Path) -> pd.DataFrame:
    departures = pd.read_parquet(folder / "nycflights13.parquet", columns=["time_hour"])["time_hour"]
    counts = departures.value_counts().sort_index().asfreq("h", fill_value=0)
    return pd.DataFrame({"when": counts.index, "flights": counts.to_numpy()})


def with_calendar(table: pd.DataFrame) -> pd.DataFrame:
    times = table["when"].dt
    return table.assign(hour=times.hour, weekday=times.day_of_week, day=times.day, month=times.month)


def rmse_in(month: int, table: pd.DataFrame, *flags: str) -> float:
    """Of a model from ``hornbeam train``, on all earlier months."""
    months = 12 * (table["when"].dt.year - 2013) + table["when"].dt.month
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        table[months < month].to_parquet("past.parquet", index=False)
        table[months == month].to_parquet("next.parquet", index=False)
        train = ["train", "past.parquet", "--target", "flights", "--task", "regression", "--model", "model.ubj", *flags]
        if run_command(train) or run_command(["predict", "model.ubj", "next.parquet", "--output", "out.csv"]):
            raise RuntimeError("a command failed")
        predictions = pd.read_csv("out.csv")["prediction"].to_numpy()
    return float(np.sqrt(np.mean((predictions - table["flights"][months == month]) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, required=True, help="the folder of real tables")
    table = hourly_counts(parser.parse_args().tables)
    print(f"{'month':>5}{'timestamp':>11}{'hand-made':>11}{'ratio':>7}{'no features':>13}")
    ratios = []
    for month in _MONTHS:
        alone = rmse_in(month, table)
        by_hand = rmse_in(month, with_calendar(table))
        ratios.append(alone / by_hand)
        print(
            f"{month:5}{alone:11.2f}{by_hand:11.2f}{ratios[-1]:7.3f}{rmse_in(month, table, '--effort', 'fast'):13.2f}"
        )
    print(f"The geometric mean of the ratios is {geometric_mean(ratios):.3f}.")


if __name__ == "__main__":
    main()
