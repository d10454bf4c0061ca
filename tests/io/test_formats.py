"""Workbooks, LIBSVM and frames read like the CSV of the same table, and identifiers are left out."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hornbeam
from hornbeam.automl.dataset import read_dataset
from hornbeam.io.source import ReadOptions

ROWS = [
    ["城市", "area", "rooms", "listed", "garden"],
    ["北京", 1e-12, 3, date(2024, 1, 31), True],
    [" Oslo ", "NA", 4, datetime(2024, 2, 1, 12), False],
    ["Oslo", 40.25, None, date(2023, 12, 25), True],
]
CSV = """城市,area,rooms,listed,garden
北京,1e-12,3,2024-01-31,true
Oslo,,4,2024-02-01 12:00,false
Oslo,40.25,,2023-12-25,true
"""


def write_workbook(path, sheets):
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


@pytest.fixture
def expected(tmp_path):
    (tmp_path / "t.csv").write_text(CSV)
    return hornbeam.read_table(tmp_path / "t.csv", verbose=False)


def test_a_workbook_reads_like_the_csv(tmp_path, expected, capsys):
    sheets = {"Flats": [["Flats for sale"], [], *ROWS], "Summed": [*ROWS, ["Total", 40.25]]}
    path = write_workbook(tmp_path / "t.xlsx", sheets)
    assert_frame_equal(hornbeam.read_table(path), expected, check_exact=True)
    printed = capsys.readouterr().out
    assert (
        "Read 3 rows with 5 columns:\n  boolean  'garden'\n  datetime 'listed'\n  number   'area', 'rooms'" in printed
    )
    assert "starts on row 3" in printed
    assert "The sheet 'Flats' is read" in printed
    assert_frame_equal(hornbeam.read_table(path, sheet="Summed"), expected)
    assert_frame_equal(hornbeam.read_table(path, sheet="Summed", skip_footer=1), expected)
    with pytest.raises(ValueError, match=r"no column 'price'.*sheet="):
        read_dataset(path, "price", ReadOptions())
    with pytest.raises(ValueError, match="no sheet 'Other'; it has 'Flats', 'Summed'"):
        hornbeam.read_table(path, sheet="Other")


def test_frames_and_tsv_read_like_the_csv(tmp_path, expected):
    (tmp_path / "t.tsv").write_text(CSV.replace(",", "\t"))
    for table in (str(tmp_path / "t.tsv"), expected, expected.to_arrow(), expected.to_pandas()):
        assert_frame_equal(hornbeam.read_table(table), expected, check_dtypes=False)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.xlsx", "a,b\n1,2\n", "not a readable workbook"),
        ("t.parquet", "a,b\n1,2\n", "not a readable Parquet"),
        ("t.csv", "^a$,b\n1,2\n", "rename the column"),
        ("t.libsvm", "a,b\n1,2\n", "as LIBSVM"),
        ("t.libsvm", "1 999999:1\n", "limit is 50,000 columns.*DMatrix"),
    ],
)
def test_a_faulty_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=message):
        hornbeam.read_table(tmp_path / name)


def test_libsvm(tmp_path):
    (tmp_path / "t.libsvm").write_text("1 qid:7 0:1.5 2:3\n0 qid:8 1:-2 # a remark\n")
    columns = hornbeam.read_table(tmp_path / "t.libsvm").to_dict(as_series=False)
    assert columns == {"label": [1, 0], "qid": [7, 8], "f0": [1.5, 0], "f1": [0, -2], "f2": [3, 0]}


def test_identifiers_are_left_out_unless_kept():
    count = np.arange(100)
    frame = pl.DataFrame(
        {"id": count, "policy": [f"P{i}" for i in count], "day": count, "shop_id": count % 7, "y": count / 3}
    )
    dataset = read_dataset(frame, "y", ReadOptions())
    assert dataset.features.columns == ["day", "shop_id"]
    assert "left out as identifiers: 'id', 'policy'; keep=" in dataset.notes[0]
    assert read_dataset(frame, "y", ReadOptions(keep=["ID"]), text=["policy"]).features.width == 4


def test_codes_that_resemble_exponents_are_text():
    assert hornbeam.read_table(pl.DataFrame({"code": ["E1", "E2"]}))["code"].dtype == pl.Enum


def test_a_real_workbook(shared_data):
    path = shared_data / "messy" / "manhattan_sales.xlsx"
    dataset = read_dataset(path, "SALE PRICE", ReadOptions(), text=["APARTMENT NUMBER", "TAX CLASS AT PRESENT"])
    assert (len(dataset.labels), dataset.labels[0]) == (579, 5615000)
    assert dataset.features["SALE DATE"][0] == datetime(2024, 5, 30)


@pytest.mark.parametrize("index", [np.arange(100) % 7, pd.date_range("2020-01-01", periods=100)], ids=["rows", "dates"])
def test_the_index_of_a_pandas_frame_is_no_feature_in_parquet_as_in_csv(tmp_path, index):
    frame = pd.DataFrame({"x": np.arange(100) / 8, "y": np.arange(100) / 4}, index)
    frame.to_csv(tmp_path / "t.csv"), frame.to_parquet(tmp_path / "t.parquet")
    from_csv, from_parquet = (read_dataset(tmp_path / name, "y", ReadOptions()) for name in ("t.csv", "t.parquet"))
    assert_frame_equal(from_parquet.features, from_csv.features)
    assert "__index_level_0__" in from_parquet.notes[0]
    assert read_dataset(tmp_path / "t.parquet", "y", ReadOptions(keep=["__index_level_0__"])).features.width == 2


def test_a_column_of_an_extension_type_is_refused_by_name(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=9, freq="M"), "x": 1.5, "y": np.arange(9) / 4})
    frame.to_parquet(path := tmp_path / "t.parquet")
    if pl.read_parquet_schema(path)["month"].is_integer():
        pytest.skip("this polars reads periods as their numbers")
    with pytest.raises(ValueError, match=r"column 'month' cannot be used.*period.*drop="):
        read_dataset(path, "y", ReadOptions())
    assert read_dataset(path, "y", ReadOptions(), drop=["month"]).features.columns == ["x"]


def test_a_cell_that_is_merged_down_belongs_to_each_of_its_rows(tmp_path):
    frame = pd.DataFrame({"shop": np.repeat(["north", "south"], 3), "day": np.arange(6), "y": np.arange(6) / 4})
    frame.set_index(["shop", "day"]).to_excel(tmp_path / "t.xlsx", engine="xlsxwriter")
    assert_frame_equal(*(hornbeam.read_table(table, verbose=False) for table in (tmp_path / "t.xlsx", frame)))


def test_long_nullable_integers_keep_their_digits():
    ids = [1234567890123456789, None, 1234567890123456790]
    assert hornbeam.read_table(pd.DataFrame({"id": pd.array(ids, "Int64")}), verbose=False)["id"].to_list() == ids
