"""A table as people save it reads like the clean one, or is refused with the cause and the flag."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hornbeam.automl.dataset import read_dataset
from hornbeam.errors import settings_as
from hornbeam.io.source import ReadOptions

CLEAN = """city,area,income,listed,garden,price
Zürich,12.5,1234567,2024-01-31,true,1.5
Oslo,,950,2024-02-01,false,2.5
Oslo,40.25,12000,2023-12-25,true,3.5
"""
EXPECTED = pl.DataFrame(
    {
        "city": pl.Series(["Zürich", "Oslo", "Oslo"], dtype=pl.Enum(["Oslo", "Zürich"])),
        "area": [12.5, None, 40.25],
        "income": [1234567, 950, 12000],
        "listed": [datetime(2024, 1, 31), datetime(2024, 2, 1), datetime(2023, 12, 25)],
        "garden": [True, False, True],
    }
)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def swap(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def dated(*dates):
    return swap(CLEAN, "2024-01-31", dates[0], "2024-02-01", dates[1], "2023-12-25", dates[2])


@pytest.fixture(autouse=True)
def as_on_the_command_line():
    with settings_as("flags"):
        yield


@pytest.fixture
def read(tmp_path):
    def read(content, target="price", task=None, text=(), drop=(), **options):
        path = tmp_path / "my [1] table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(path, target, ReadOptions(**options), task=task, text=text, drop=drop)

    return read


@pytest.fixture
def column(read):
    def column(*values, separator=";", **options):
        rows = "".join(f"{value}{separator}{i}\n" for i, value in enumerate(values))
        return read(f"x{separator}price\n{rows}", task="regression", **options).features["x"]

    return column


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": swap(CLEAN, "\n", "\r\n"),
    "mac line ends": swap(CLEAN, "\n", "\r"),
    "tabs": swap(CLEAN, ",", "\t"),
    "decimal commas": GERMAN,
    "thousands points": swap(GERMAN, "1234567", "1.234.567", "12000", "12.000"),
    "thousands spaces": swap(GERMAN, "1234567", "1\u00a0234\u00a0567"),
    "quoted thousands": swap(CLEAN, "1234567", '"1,234,567"', "12000", '"12,000"'),
    "padding before quotes": swap(CLEAN, ",", " , ", "1234567 ", '"1,234,567"'),
    "currency": swap(CLEAN, "1234567", '"$1,234,567"', "950", "$950"),
    "title": "Flats\n\n" + CLEAN,
    "padded title": "Flats,,,,,\nExported,today,,,,\n,,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": swap(CLEAN, "\nOslo", "\n\n  \n,,,,,\nOslo") + ",,,,,\n\n",
    "empty last column": swap(CLEAN, "\n", ",\n"),
    "unnamed index": "," + CLEAN.rstrip().replace("\n", "\n7,"),
    "question mark": swap(CLEAN, ",,", ",?,"),
    "NA": swap(CLEAN, ",,", ",NA,"),
    "spreadsheet error": swap(CLEAN, ",,", ",#DIV/0!,"),
    "letter case": swap(CLEAN, "price", "PRICE", "false", "FALSE", "Oslo,40", "oslo,40"),
    "day first": dated("31/01/2024", "01/02/2024", "25/12/2023"),
    "month first": dated("1/31/24", "2/1/24", "12/25/23"),
    "month names": dated("31 Jan 2024", '"February 1, 2024"', "25-DEC-23"),
    "time zones": dated("2024-01-31T00:00:00Z", "2024-02-01 05:30+05:30", "12/24/2023 7:00 PM -0500"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_reads_like_the_clean_one(read, content):
    dataset = read(content)
    assert_frame_equal(dataset.features.cast({"income": pl.Int64}), EXPECTED)
    assert dataset.labels.tolist() == [1.5, 2.5, 3.5]


REFUSED = [
    (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding", {"encoding": "cp1252"}),
    (CLEAN + "Total,60,,,,9\n", "row 5 .*totals.*--totals drop", {"totals": "drop"}),
    (CLEAN + "Source: a survey\n", "row 5 has 1 fields.*--skip-footer", {"skip_footer": 1}),
    ("a,a,a,b,b,b\n" + CLEAN, "'a' 3 times.*--skip-rows", {"skip_rows": 1}),
    (swap(CLEAN, ",,", ",unknown,"), "'area', row 3: 'unknown' is not a number.*--missing", {"missing": ["unknown"]}),
]


@pytest.mark.parametrize(("content", "message", "options"), REFUSED)
def test_a_refusal_names_the_flag_that_mends_it(read, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(content)
    assert_frame_equal(read(content, **options).features, EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("a,price\n", "no rows of data"),
        (swap(CLEAN, "950", "9,50"), "row 3 has 7 fields"),
        (swap(CLEAN, ",950", ""), "row 3 has 5 fields"),
        (swap(CLEAN, "950", '"950'), "row 3 has an unmatched quote"),
        ("Title\n\n" + swap(CLEAN, "\nOslo,40.25", "\n\nOslo,forty"), "'area', row 7: 'forty'"),
        (swap(CLEAN, "2024-02-01", "2024-02-30"), "'listed', row 3: '2024-02-30' is not a date"),
        (swap(CLEAN, "price", "prize"), "did you mean 'prize'"),
        (swap(CLEAN, "2.5\n", "inf\n"), "row 3: 'inf' cannot be a target"),
        ("x,price\n1,5\n2,5\n", "at least two different values"),
        ("price\n1.5\n2.5\n", "no column to learn from"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_an_ambiguous_decimal_mark_is_not_guessed(column, read):
    with pytest.raises(ValueError, match=r"row 2.*'21\.558'.*--decimal"):
        column("21.558", "950")
    assert column("21.558", "950", decimal="comma").to_list() == [21558, 950]
    assert column("21.558", "950", decimal="point").to_list() == [21.558, 950]
    assert column("21.558", "950", separator=",").to_list() == [21.558, 950]
    assert read("x;price\n21.558;0,5\n950;1,5\n").features["x"].to_list() == [21558, 950]


def test_an_ambiguous_date_is_not_guessed(column):
    with pytest.raises(ValueError, match=r"01/02/2024.*--date-order"):
        column("01/02/2024", "03/04/2024")
    assert column("01/02/2024", "03/04/2024", date_order="day-first")[0] == datetime(2024, 2, 1)
    assert column("01/02/2024", "03/04/2024", date_order="month-first")[0] == datetime(2024, 1, 2)


@pytest.mark.parametrize(
    "values",
    [
        ("n.d.", "n.d.", "n.d.", "1", "2"),
        ("12 kg", "13 lb"),
        ("1", "2", "<5"),
        ("1.5", "2,5"),
        ("(5)", "(6)"),
        ("$1", "€2"),
    ],
)
def test_numbers_never_silently_become_text(column, values):
    with pytest.raises(ValueError, match="column 'x', row"):
        column(*values)
    assert column(*values, text=["x"]).to_list() == list(values)


def test_numbers_keep_their_value(column):
    assert column("50%", "12.5 %").to_list() == [0.5, 0.125]
    assert column("\u22121,5", "1,5e3", "１２").to_list() == [-1.5, 1500, 12]
    assert column("0.06-", "1,234.50-", "2.5").to_list() == [-0.06, -1234.5, 2.5]
    assert column("1-", "2-", "3+").to_list() == ["1-", "2-", "3+"]
    assert column(2**60 + 1, 1).to_list() == [2**60 + 1, 1]
    assert column("-200,0", "1,5", "-200", missing=["-200"]).to_list() == [None, 1.5, None]


def test_short_codes_that_differ_in_case_are_not_merged_unasked(column):
    with pytest.raises(ValueError, match="--case"):
        column("AA", "Aa", "AA")
    assert column("AA", "Aa", "AA", case="keep").to_list() == ["AA", "Aa", "AA"]
    assert column("AA", "Aa", "AA", case="fold").to_list() == ["AA"] * 3


def test_none_is_a_label_and_na_can_be(column):
    assert column("None", "NA", "EU").to_list() == ["None", None, "EU"]
    assert column("None", "NA", "EU", not_missing=["NA"]).to_list() == ["None", "NA", "EU"]


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["yes", "no", "YES"], None, ["no", "yes"]),
        (["TRUE", "FALSE"], None, ["FALSE", "TRUE"]),
        (["1", "-1"], None, [-1, 1]),
        (["3.0", "1.0", "2"], None, [1, 2, 3]),
        (["007", "012"], None, ["007", "012"]),
        (["1", "2", "7"], None, []),
        (["1", "2", "3"], "regression", []),
        (["10", "2", "7.5"], "classification", [2, 7.5, 10]),
    ],
)
def test_the_task_and_its_classes(read, labels, task, classes):
    rows = labels * 3 + labels[:1]
    dataset = read("x,price\n" + "".join(f"1,{label}\n" for label in rows), task=task)
    assert list(dataset.target.classes) == classes
    decoded = [classes[int(position)] for position in dataset.labels] if classes else dataset.labels.tolist()
    assert decoded == [row.replace("YES", "yes") if isinstance(decoded[0], str) else float(row) for row in rows]


def test_rows_without_a_target_are_left_out_and_counted(read):
    dataset = read("x,price\n1,0.5\n2,\n3,NA\n4,1.5\n")
    assert dataset.features["x"].to_list() == [1, 4]
    assert dataset.labels.tolist() == [0.5, 1.5]
    assert dataset.notes[0].startswith("Rows without a target left out: 2 (written 'NA'")


def test_a_file_without_a_header(read):
    dataset = read("1,a,0.5\n2,b,1.5\n", target="column_3", drop=["column_1"], no_header=True)
    assert dataset.features.to_dict(as_series=False) == {"column_2": ["a", "b"]}


def test_parquet_types(tmp_path):
    frame = pl.DataFrame(
        {
            "code": pl.Series(["1", "2"], dtype=pl.Categorical),
            "digits": ["1.5", "2"],
            "money": [Decimal("1.25"), None],
            "day": [date(2024, 1, 31), None],
            "wait": [timedelta(minutes=1), None],
            "nested": [[1], [2]],
            "y": [np.nan, 0.5],
        }
    )
    pl.concat([frame, frame.with_columns(y=pl.lit(1.5))]).write_parquet(tmp_path / "t.PARQUET")
    with pytest.raises(ValueError, match=r"'nested'.*--drop"):
        read_dataset(tmp_path / "t.PARQUET", "y", ReadOptions())
    dataset = read_dataset(tmp_path / "t.PARQUET", "y", ReadOptions(), drop=["nested"])
    assert dataset.features.row(1) == ("1", 1.5, 1.25, datetime(2024, 1, 31), timedelta(minutes=1))
    assert dataset.labels.tolist() == [0.5, 1.5, 1.5]


def test_real_files(shared_data):
    folder = shared_data / "messy"
    air = read_dataset(folder / "air_quality.csv", "CO(GT)", ReadOptions(missing=["-200"]))
    assert air.features.row(0)[:5] == (datetime(2004, 3, 10), "18.00.00", 1360, 150, 11.9)
    assert (len(air.labels), air.labels[0]) == (7674, 2.6)
    flats = read_dataset(folder / "beijing_flats_gbk.csv", "price", ReadOptions(encoding="gbk"))
    assert (flats.features.height, flats.features["CATE"][0]) == (16210, "朝阳")
    horses = read_dataset(folder / "horse_colic.csv", "column_24", ReadOptions(no_header=True))
    assert (horses.features.shape, horses.target.classes) == ((300, 27), [1, 2])
    assert {column.kind for column in horses.columns} == {"number"}
    with pytest.raises(ValueError, match=r"'POPULAÇÃO', row 18.*'461.748\(1\)' is not a number"):
        read_dataset(folder / "brazil_population.csv", "população", ReadOptions())
