"""What a raw column's text is taken for."""

import cProfile
import datetime as dt
import pstats

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam
from hornbeam.io import cells
from tests.data.text.routes import run, table, train_by_command

THIS_YEAR = dt.date.today().year


def read(*labels, repeats=1, **options):
    return hornbeam.read_table(pl.DataFrame({"x": list(labels) * repeats}), verbose=False, **options)["x"][
        : len(labels)
    ]


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (["23.4 kmpl", "17 kmpl"], [23.4, 17]),
        (["80km/h", "120 km/h"], [80, 120]),
        (["21 °C", "-3.5°C", "4 ℃"], [21, -3.5, 4]),
        (["74 bhp", "103.52 BHP", "null bhp", "0"], [74, 103.52, None, 0]),
        (["1 day", "2 days", "30 Days"], [1, 2, 30]),
        (["1.234,5 m²", "80 m2"], [1234.5, 80]),
        (["1,200 sq ft", "950 sq ft"], [1200, 950]),
        (["6.5 l/100km", "8 l/100km"], [6.5, 8]),
        (["-$5", "$-6", "$ -", "7"], [-5, -6, None, 7]),
        (["($950.25)", "(1,200)", "$3.50"], [-950.25, -1200, 3.5]),
        (["€1.5M", "€500K", "€0"], [1_500_000, 500_000, 0]),
        (["USD 1,200.50", "USD 3"], [1200.5, 3]),
        (["12,34,567", "1'234.5", "1 234"], [1234567, 1234.5, 1234]),
    ],
)
def test_a_number_may_have_a_unit(labels, values):
    assert read(*labels).to_list() == values


@pytest.mark.parametrize(
    "labels",
    [
        ["23.4 kmpl", "17 kmpl", "17.3 km/kg"],
        ["80km/h", "90km/h", "50mph"],
        ["21 °C", "70 °F"],
        ["1.5 m", "2 m", "180 cm"],
        [f"{number} {unit}" for number in range(1, 30) for unit in ("miles", "kilometres")],
        ["1.5 m", "2 m", "500000"],
        ["5 MWh", "7 mWh"],
        ["5 Mbps", "7 Mbps", "9 MBps", *(f"{number} MBps" for number in range(10, 50))],
        [f"{number}{unit}" for number in range(1, 90) for unit in "KM"],
        ["5%", "7%", "0.05"],
        ["1.5k", "12k", "800"],
    ],
)
@pytest.mark.parametrize("repeats", [1, 100])
def test_mixed_units_are_refused(labels, repeats):
    with pytest.raises(ValueError, match=r"'x', row \d+.*(another unit|has no).*text="):
        read(*labels, repeats=repeats)


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "4", "1", "2", "2A", "1C"],
        ["1", "2", "4", "2A"],
        ["0", "1", "2", "3+"],
        ["2", "3", "4", "5more"],
        [*(f"{number:02}" for number in range(1, 96)), "2A", "2B"],
    ],
)
def test_numbers_among_many_other_codes_are_categories(labels, capsys):
    column = hornbeam.read_table(pl.DataFrame({"x": labels * 150}))["x"]
    assert column.dtype == pl.Enum
    assert column.to_list() == labels * 150
    assert "are taken as categories: 'x'" in capsys.readouterr().out


@pytest.mark.parametrize(
    "labels",
    [
        ["1st", "2nd", "3rd"],
        ["1 Low", "2 Medium", "3 High"],
        ["1A", "1B", "2A", "2B"],
        ["2WD", "4WD"],
        ["2WD", "4WD", "AWD"],
        ["1Story", "2Story", "1.5Fin", "SFoyer"],
        ["1am", "2am", "1pm"],
        ["1 month", "6 months", "1 year"],
        ["010xx", "899xx"],
        ["6E2001", "6E2002"],
    ],
)
def test_names_that_start_with_a_number_are_labels(labels):
    assert read(*labels, repeats=30).to_list() == labels


@pytest.mark.parametrize("stray", ["unknown", "2A", "<5", "12 kg?"])
@pytest.mark.parametrize("n_values", [4, 400])
def test_a_few_stray_words_among_numbers_are_refused(stray, n_values):
    with pytest.raises(ValueError, match=r"'x', row 1 \(and 2 more\)"):
        read(*[stray] * 3, *(str(row % n_values + 1) for row in range(1000)))


@pytest.mark.parametrize("form", ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d %H:%M"])
@pytest.mark.parametrize(
    ("start", "end", "step"), [("2023", "2024-12-31", "D"), ("2015", "2024", "MS"), ("1995", "2005", "W")]
)
def test_a_short_year_in_front_is_not_taken_for_a_day(form, start, end, step):
    days = pd.date_range(start, end, freq=step)
    with pytest.raises(ValueError, match=r"date_order='year-first'"):
        read(*days.strftime(form))
    assert read(*days.strftime(form), date_order="year-first").to_list() == days.tolist()


@pytest.mark.parametrize("form", ["%d/%m/%y", "%m/%d/%y", "%d-%b-%y"])
@pytest.mark.parametrize(("first", "last"), [(-90, -18), (-75, -60), (-4, -2), (-30, 0), (-3, 12), (-99, -1)])
def test_short_years_fall_in_their_century(form, first, last):
    days = pd.date_range(str(THIS_YEAR + first), f"{THIS_YEAR + last}-12-31", freq="11D")
    assert read(*days.strftime(form)).to_list() == days.tolist()


def test_short_years_that_could_be_far_ahead_or_long_ago_are_refused():
    days = pd.date_range(str(THIS_YEAR - 2), str(THIS_YEAR + 30), freq="50D")
    with pytest.raises(ValueError, match=r"may be in 19\d\d or in 20\d\d; write the years in full"):
        read(*days.strftime("%m/%d/%y"))


def test_a_birth_date_alone_keeps_its_century(tmp_path):
    born = pd.date_range("1940", "2005", freq="60D")
    booster = train_by_command(tmp_path, table(born=born.strftime("%m/%d/%y")), born.year)
    np.testing.assert_allclose(booster.inplace_predict(table(born=["3/25/55", "1/2/03"])), [1955, 2003], atol=1)
    typed = hornbeam.train({}, hornbeam.DMatrix(table(born=born), born.year))
    with pytest.raises(ValueError, match="'3/25/55' may be in either century"):
        typed.inplace_predict(table(born=["3/25/55"]))


def test_dates_are_those_of_the_standard_library():
    random = np.random.default_rng(0)
    stamps = [dt.datetime(1900, 1, 1) + dt.timedelta(microseconds=int(tick)) for tick in random.integers(0, 6e15, 300)]
    for form in (
        "%Y-%m-%dT%H:%M:%S.%f",
        "%d.%m.%Y %H:%M",
        "%B %d, %Y, %I:%M:%S %p",
        "%d %b %Y",
        "%Y年%m月%d日",
        "%Y%m%dT%H%M%S",
        "%Y-%m-%dT%H",
        "%a, %d %b %Y %H:%M:%S",
        "%Y-%m-%d %H:%M:%S,%f",
    ):
        labels = [stamp.strftime(form) for stamp in stamps]
        assert read(*labels).to_list() == [dt.datetime.strptime(label, form) for label in labels]


def test_converting_plain_numbers_beforehand_changes_nothing(monkeypatch):
    random = np.random.default_rng(0)
    pieces = ["7", "-12", "+3", "007", "0.5", "1.250", "12.25", ".5", "5.", "1e3", "1,5", "?", "NA", "-", "nan", "inf"]
    columns = [random.choice(random.choice(pieces, 3), 30).tolist() for _ in range(300)]

    def outcome(labels):
        try:
            return hornbeam.read_table(pl.DataFrame({"x": labels, "y": 1}), verbose=False).to_dict(as_series=False)
        except ValueError as error:
            return str(error)

    quick = list(map(outcome, columns))
    monkeypatch.setattr(cells, "_plain_numbers", lambda *arguments: [])
    assert list(map(outcome, columns)) == quick


def test_from_disk_a_column_is_judged_by_all_its_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("hornbeam.automl.paging.PART_BYTES", 2000)
    monkeypatch.setattr("hornbeam.io.delimited._SAMPLE_CHARACTERS", 2000)
    rows = np.arange(1200)
    late_codes = np.where((rows > 600) & (rows % 2 == 0), "2A", (rows % 4 + 1).astype(str))
    frame = table(customer_id=rows % 300, name=[f"N{row % 300}" for row in rows], code=late_codes, row_id=rows)
    booster = train_by_command(tmp_path, frame, rows % 7, "--external-memory")
    assert dict(zip(booster.feature_names, booster.feature_types, strict=True)) == {
        "customer_id": "int",
        "name": "c",
        "code": "c",
    }


def test_a_wide_file_takes_little_work_for_each_column(tmp_path):
    values = np.random.default_rng(0).normal(size=(60, 500)).round(3)
    pd.DataFrame(values).add_prefix("c").to_csv(path := tmp_path / "wide.csv", index=False)
    for _ in range(2):  # the first time imports and compiles
        with cProfile.Profile() as profile:
            run("train", path, "--target", "c0", "--rounds", 2, "--model", tmp_path / "model.json")
            run("predict", tmp_path / "model.json", path, "--output", tmp_path / "out.csv")
    assert pstats.Stats(profile).total_calls < 1200 * 500


def test_a_zone_may_have_a_name():
    noon = dt.datetime(2022, 8, 13, 12)
    assert (
        read("2022-08-13 07:00:00 EST", "2022-08-13 14:00 CEST", "2022-08-13 12:00:00 +0000 UTC").to_list()
        == [noon] * 3
    )


def test_times_of_day_and_durations_are_read():
    spans = pd.to_timedelta(np.arange(30) * 2777, "s")
    assert read(*spans.astype(str)).to_list() == spans.tolist()
    assert read(*(pd.Timestamp(0) + spans).strftime("%H:%M:%S")).to_list() == (pd.Timestamp(0) + spans).time.tolist()


@pytest.mark.parametrize("classes", [["1080p", "480p", "720p"], ["1 star", "2 stars", "5 stars"]])
def test_classes_that_look_like_quantities_keep_their_spelling(classes, tmp_path):
    table(x=np.arange(90) % 3, y=classes * 30).to_csv(path := tmp_path / "t.csv", index=False)
    assert f"classification of 'y' into {classes[0]!r}" in run(
        "train", path, "--target", "y", "--rounds", 1, "--model", tmp_path / "m.json"
    )


def test_a_marker_is_the_number_as_written():
    assert read("5%", "-200.0%", missing=["-200"]).to_list() == [0.05, None]
