"""Months, quarters and weeks are times, and a duration may leave out its hours."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam
from tests.data.text.routes import predict_by_command, train_by_command


def read(labels):
    return hornbeam.read_table(pl.DataFrame({"x": labels}), verbose=False)["x"]


@pytest.mark.parametrize(
    "labels",
    [
        ["2023-07", "2024-01"],
        ["2023/07", "2024/01"],
        ["2023M07", "2024M01"],
        ["7/2023", "01/2024"],
        ["07.2023", "01.2024"],
        ["Jul 2023", "JANUARY 2024"],
        ["2023-Jul", "Jan-2024"],
        ["2023年7月", "2024年1月"],
        ["2023Q3", "2024-Q1"],
        ["Q3 2023", "q1/2024"],
    ],
)
def test_a_period_is_its_first_day(labels):
    assert read([*labels, "-"]).to_list() == [dt.datetime(2023, 7, 1), dt.datetime(2024, 1, 1), None]


def test_a_week_starts_on_its_monday():
    assert read(["2020-W53", "2021W01"]).to_list() == [dt.datetime(2020, 12, 28), dt.datetime(2021, 1, 4)]


@pytest.mark.parametrize("labels", [["2009-10", "2010-11", "2011-12", "2012-13"], ["4711-01", "4711-02", "5200-03"]])
def test_seasons_and_part_numbers_stay_labels(labels):
    assert read(labels).cast(pl.String).to_list() == labels


def test_numbers_that_could_be_months_stay_numbers():
    assert read(["10.2000", "11.1999"]).to_list() == [10.2, 11.1999]


@pytest.mark.parametrize("spelling", ["%Y-%m", "%m.%Y", "%b %Y"])
def test_months_give_the_model_that_their_first_days_give(tmp_path, spelling):
    months = pd.date_range("2021-01-01", periods=39, freq="MS").repeat(5)
    labels = np.arange(len(months)) // 5
    predictions = []
    for form in ("%Y-%m-%d", spelling):
        frame = pd.DataFrame({"month": months.strftime(form)})
        booster = train_by_command(tmp_path, frame[:180], labels[:180], "--time", "month")
        predictions.append(predict_by_command(booster, frame[180:], tmp_path))
    np.testing.assert_array_equal(*predictions)
    np.testing.assert_allclose(predictions[1], 35, atol=0.5)


def as_on_a_stopwatch(seconds):
    hours, minutes = divmod(seconds // 60, 60)
    return f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"


@pytest.mark.parametrize("seconds", [range(2400, 5000, 37), [*range(30, 700, 13), 3723]])
def test_two_fields_are_minutes_and_seconds_beside_longer_durations(seconds):
    assert read(list(map(as_on_a_stopwatch, seconds))).dt.total_seconds().to_list() == list(seconds)


def test_times_of_day_may_leave_out_their_seconds():
    labels = [f"{hour}:30" for hour in range(1, 24)] + [f"{hour}:45:10" for hour in range(1, 24)]
    assert read(labels).gather([0, 23]).to_list() == [dt.time(1, 30), dt.time(1, 45, 10)]


def test_a_model_remembers_that_two_fields_are_minutes(tmp_path):
    seconds = np.arange(2400, 5000, 10)
    frame = pd.DataFrame({"finish": list(map(as_on_a_stopwatch, seconds.tolist()))})
    booster = train_by_command(tmp_path, frame, seconds)
    short = pd.DataFrame({"finish": ["45:00", "59:00"]})
    np.testing.assert_allclose(predict_by_command(booster, short, tmp_path), [2700, 3540], atol=30)
    np.testing.assert_allclose(booster.inplace_predict(short), [2700, 3540], atol=30)
