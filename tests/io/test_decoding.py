"""A file's rows and header are decoded alike in every format, whole or in parts."""

import bz2
import csv
import gzip
import lzma
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import hornbeam
from hornbeam.cli.main import main
from hornbeam.io import compression, delimited
from hornbeam.io.formats import check_output, memory_to_train, read_parts, read_source, write_table
from hornbeam.io.source import ReadOptions


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(delimited, "_SAMPLE_CHARACTERS", 500)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    return pl.DataFrame({"x": random.normal(size=200).round(2), "z": random.integers(0, 99, 200)})


def decoded(path, **options):
    """The file's cells and notes, which a read in parts must give too."""
    whole = read_source(path, ReadOptions(**options))
    parts = list(read_parts(path, ReadOptions(**options), 300))
    assert_frame_equal(pl.concat(part.frame for part in parts), whole.frame)
    assert pl.concat(part.rows for part in parts).equals(whole.rows)
    assert sorted(parts[-1].notes) == sorted(whole.notes)
    return whole.frame, " ".join(whole.notes)


@pytest.fixture
def decode(tmp_path):
    def decode(text, **options):
        (tmp_path / "t.csv").write_text(text)
        return decoded(tmp_path / "t.csv", **options)

    return decode


WRITERS = {
    "t.csv": pl.DataFrame.write_csv,
    "quoted.csv": lambda frame, path: frame.to_pandas().to_csv(path, index=False, quoting=csv.QUOTE_ALL),
    "t.xlsx": pl.DataFrame.write_excel,
    "t.jsonl": pl.DataFrame.write_ndjson,
}


@pytest.mark.parametrize("names", [["x", "z"], ["x"]])
@pytest.mark.parametrize("name", WRITERS)
def test_a_row_without_values_gets_its_prediction(table, tmp_path, name, names):
    booster = hornbeam.train({}, hornbeam.DMatrix(table[names], table["x"]), 3)
    is_empty = pl.int_range(200).is_in([0, 1, *range(50, 150, 10), 198, 199])
    new = table.select(pl.when(~is_empty).then(pl.col(names)))
    WRITERS[name](new, tmp_path / name)
    hornbeam.predict_file(booster, tmp_path / name, tmp_path / "out.parquet")
    np.testing.assert_array_equal(pl.read_parquet(tmp_path / "out.parquet")["prediction"], booster.inplace_predict(new))
    parts = read_parts(tmp_path / name, ReadOptions(), 100, booster._model.schema)
    assert sum(part.frame.height for part in parts) == 200


def test_a_blank_line_is_no_record(table, tmp_path):
    schema = hornbeam.train({}, hornbeam.DMatrix(table, table["x"]), 1)._model.schema
    (path := tmp_path / "t.csv").write_text("\nx,z\n\n1,2\n  \n,\n3,4\n\n\n")
    assert read_source(path, ReadOptions(), schema).frame.rows() == [("1", "2"), (None, None), ("3", "4")]
    assert read_source(path, ReadOptions()).frame.rows() == [("1", "2"), ("3", "4")]
    path.write_text("\n,\n1,2\n,")
    assert read_source(path, ReadOptions(no_header=True), schema).frame["column_1"].to_list() == [None, "1", None]


NAMES = "town,area,rooms,price\n"
VALUES = "".join(f"{['Oslo', 'Alta'][i % 2]},{40.5 + i},{i % 4 + 1},{1000 + i * i}\n" for i in range(40))


@pytest.mark.parametrize(
    "rows",
    [
        ",1,2,3",
        "1,2,3,4",
        "0,1,2,3",
        "(1),(2),(3),(4)",
        "A,1,2,3",
        "-1,-2,-3,-4",
        ",m²,,EUR",
        ",,,$",
        ",m2,,EUR",
        ",[m2],,\n,1,2,3",
    ],
)
def test_further_rows_of_the_header_are_left_out(decode, rows):
    clean, _ = decode(NAMES + VALUES)
    frame, notes = decode(f"{NAMES}{rows}\n{VALUES}")
    assert_frame_equal(frame, clean)
    assert "Row 2 " in notes
    assert decode(f"{NAMES}{rows}\n{VALUES}", header_rows=1)[0].height > 40
    assert_frame_equal(decode(f"{NAMES}{rows}\n{VALUES}" * 3)[0], pl.concat([clean] * 3))


def test_column_numbers_above_few_rows_are_put_to_the_user(decode):
    text = "name,a,b,c\n,1,2,3\nx,4,1,7\ny,2,2,9\n"
    with pytest.raises(ValueError, match=r"row 2 .* may number the columns.*header_rows=2.*header_rows=1"):
        decode(text)
    assert decode(text, header_rows=2)[0]["name"].to_list() == ["x", "y"]


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1,2,3\n4,5,6\n7,8,9\n",
        "a,b,c\n1,2,3\n10,20,30\n100,200,300\n",
        "0,1,2\n5,1,1\n0,1,2\n3,3,1\n",
        "name,a,b\nA,1,2\nB,3,1\nC,2,2\n",
        NAMES + "Oslo,1,2,3\n" + VALUES,
        "a,b,c\n1,2,\n" + "0.5,1.5,2.5\n" * 50,
        NAMES + ",NA,?,\n" + VALUES,
        "profit\n(5.25)\n" + "17.5\n" * 20,
        "a,b\n($5.00),($7.00)\n" + "$3.00,$9.50\n" * 20,
        NAMES + "Oslo,big,few,high\n" + VALUES,
    ],
)
def test_a_first_row_of_values_is_kept(decode, text):
    assert decode(text)[0].height == text.count("\n") - 1


def test_joined_files_lose_their_headers(decode):
    frame, notes = decode(f"\ufeff{NAMES}{VALUES}" * 2)
    assert frame.height == 80
    assert "Repeats of the header are left out (1 row): 42." in notes
    with pytest.raises(ValueError, match="row 42 repeats the header with the columns in another order"):
        decode(NAMES + VALUES + "town,rooms,area,price\n" + VALUES)


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r", "_x000D_\n"])
def test_a_line_break_is_the_same_in_a_workbook_and_a_csv(tmp_path, line_break):
    frame = pl.DataFrame({f"floor{line_break}area": [f"a{line_break}b", "c"], "y": ["d", "e"]})
    frame.to_pandas().to_excel(tmp_path / "t.xlsx", index=False, engine="xlsxwriter")
    (tmp_path / "t.csv").write_bytes(frame.write_csv().replace("_x000D_", "\r").encode())
    for name in "t.csv", "t.xlsx":
        assert decoded(tmp_path / name)[0].to_dict(as_series=False) == {"floor\narea": ["a\nb", "c"], "y": ["d", "e"]}


def test_a_cell_that_is_merged_down_in_ods_belongs_to_each_of_its_rows(tmp_path):
    def cell(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'

    def row(*cells, repeats=1):
        return f'<table:table-row table:number-rows-repeated="{repeats}">{"".join(cells)}</table:table-row>'

    covered = "<table:covered-table-cell/>"
    twice = 'table:number-columns-repeated="2"'
    rows = [
        row("<table:table-cell/>", repeats=2),
        row(cell("a"), cell("b"), cell("shop")),
        row(cell("p", twice), cell("north", 'table:number-rows-spanned="3"')),
        row(cell("q", twice), covered, repeats=2),
        row(cell("r", twice), "<table:table-cell/>"),
    ]
    other = row(cell("x", 'table:number-rows-spanned="9"'))
    sheets = (
        f'<table:table table:name="A">{other}</table:table><table:table table:name="B">{"".join(rows)}</table:table>'
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        body = f"<office:body><office:spreadsheet>{sheets}</office:spreadsheet></office:body>"
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    assert decoded(tmp_path / "t.ods", sheet="B")[0]["shop"].to_list() == ["north", "north", "north", None]


def zipped(data, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"export/{path.stem}", data)
        archive.writestr(f"__MACOSX/export/._{path.stem}", b"\0")


COMPRESSORS = {
    ".gz": lambda data, path: path.write_bytes(gzip.compress(data)),
    ".BZ2": lambda data, path: path.write_bytes(bz2.compress(data)),
    ".xz": lambda data, path: path.write_bytes(lzma.compress(data)),
    ".zip": zipped,
}
FORMATS = {
    "t.csv": pl.DataFrame.write_csv,
    "t.tsv": lambda frame, path: frame.write_csv(path, separator="\t"),
    "t.jsonl": pl.DataFrame.write_ndjson,
    "t.feather": lambda frame, path: frame.to_pandas().to_feather(path),
    "t.arrow": pl.DataFrame.write_ipc,
    "t.parquet": pl.DataFrame.write_parquet,
    "t.xlsx": pl.DataFrame.write_excel,
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_read_plain_or_compressed(table, tmp_path, name):
    FORMATS[name](table, plain := tmp_path / name)
    assert_frame_equal(decoded(plain)[0].cast(table.schema), table)
    for suffix, compress in COMPRESSORS.items():
        compress(plain.read_bytes(), packed := tmp_path / (name + suffix))
        assert_frame_equal(decoded(packed)[0].cast(table.schema), table)
        assert memory_to_train(packed) == memory_to_train(plain)


def test_compressed_libsvm(tmp_path):
    (tmp_path / "t.libsvm.bz2").write_bytes(bz2.compress(b"1 0:1.5\n0 1:2\n"))
    assert decoded(tmp_path / "t.libsvm.bz2")[0].rows() == [(1, 1.5, 0), (0, 0, 2)]


def test_the_size_of_a_large_compressed_file_is_estimated(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "_SAMPLE_BYTES", 1 << 20)
    text = pl.DataFrame({"x": np.random.default_rng(0).random(200_000)}).write_csv().encode()
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text, 1))
    assert compression.plain_size(tmp_path / "t.csv.gz") == pytest.approx(len(text), rel=0.3)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.BZ2", "t.csv.xz", "t.csv.zip", "t.jsonl", "t.feather"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2 - 3], lambda data: b"a,b\n1,2\n"])
def test_a_damaged_file_gives_one_line(table, tmp_path, capsys, name, damage):
    path = tmp_path / name
    if name in FORMATS:
        FORMATS[name](table, path)
    else:
        COMPRESSORS[path.suffix](table.write_csv().encode(), path)
    path.write_bytes(damage(path.read_bytes()))
    assert main(["train", str(path), "--target", "x", "--model", str(tmp_path / "m.json")]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert f"{name} is not a readable" in line


def test_an_archive_of_several_tables_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("train.csv", "a\n1\n")
        archive.writestr("test.csv", "a\n1\n")
    with pytest.raises(ValueError, match=r"holds 'train.csv', 'test.csv'; unpack it"):
        decoded(tmp_path / "t.zip")
    with pytest.raises(ValueError, match=r"a .tar archive cannot be read; unpack it"):
        decoded(tmp_path / "t.tar.gz")


def test_late_json_lines_have_their_say_in_the_types(tmp_path):
    (tmp_path / "t.ndjson").write_text("\ufeff" + '{"a":1,"b":2}\n' * 300 + '{}\n{"b":"NA","a":1.5,"c":"x"}\n')
    frame, _ = decoded(tmp_path / "t.ndjson")
    assert frame[[0, -2, -1]].rows() == [(1, "2", None), (None, None, None), (1.5, "NA", "x")]


def test_a_faulty_json_line_is_named(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a":1}\n\n{"a":NaN}\n')
    with pytest.raises(ValueError, match=r"line 3.*JSON has no NaN; write null"):
        decoded(tmp_path / "t.jsonl")


def test_a_folder_of_parquet_parts_is_one_table(table, tmp_path):
    folder = tmp_path / "run=7" / "sales [1].parquet"
    towns = ["007", "New%20York", "__HIVE_DEFAULT_PARTITION__"]
    for number, part in enumerate(table.iter_slices(10)):
        (partition := folder / f"town={towns[number // 12 + number // 18]}").mkdir(parents=True, exist_ok=True)
        part.cast({"z": pl.Int32 if number else pl.Int64}).write_parquet(partition / f"part.{number}.snappy.parquet")
        (partition / f".part.{number}.snappy.parquet.crc").write_bytes(b"crc")
    (folder / "_SUCCESS").touch()
    (folder / "_temporary").mkdir()
    table.write_parquet(folder / "_temporary" / "part.0.parquet")
    expected = table.with_columns(town=pl.Series(["007"] * 120 + ["New York"] * 60 + [None] * 20))
    assert_frame_equal(decoded(folder)[0], expected)
    assert memory_to_train(folder) == 40 * 600
    with pytest.raises(ValueError, match="would become a part of the input"):
        check_output(folder / "out.parquet", [folder])
    table.write_parquet(folder / "other.parquet")
    with pytest.raises(ValueError, match=r"is not one table.*'town'"):
        decoded(folder)
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="folder without Parquet files"):
        decoded(tmp_path / "empty")


@pytest.mark.parametrize("name", ["o.csv.gz", "o.tsv.bz2", "o.csv.xz", "o.csv.zip", "o.jsonl.gz", "o.feather"])
def test_an_output_is_what_its_name_says(table, tmp_path, name):
    check_output(tmp_path / name, [])
    write_table(table.iter_slices(70), tmp_path / name)
    assert_frame_equal(decoded(tmp_path / name)[0].cast(table.schema), table)


@pytest.mark.parametrize("name", ["model.json.gz", "page.html.xz", "o.parquet.gz", "o.csv.zst"])
def test_an_output_that_would_not_be_compressed_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="only a table of text is compressed"):
        check_output(tmp_path / name, [])


@pytest.mark.parametrize("row", [0, 500])
@pytest.mark.parametrize("cell", ["x" * 140_000, 'a, "b"\n' * 20_000 + "c"], ids=["plain", "quoted"])
def test_a_long_cell_is_read_in_any_row(decode, row, cell):
    frame = pl.DataFrame({"text": ["a"] * 600, "y": ["1", None] * 300})
    frame[row, "text"] = cell
    limit = csv.field_size_limit()
    assert_frame_equal(decode(frame.write_csv())[0], frame)
    assert csv.field_size_limit() == limit


def unquoted_table(separator, layout, titles):
    """A table of 100 rows that is saved without quoting. ``titles`` replaces the titles of some rows."""
    lines = [layout.split()]
    for i in range(100):
        cells = {"id": str(i), "title": titles.get(i, f"item {i % 5}"), "y": str(i % 7 * 1.5)}
        cells["label"] = ["good", "bad"][i % 2]
        cells["name"] = f"{chr(97 + i % 26)}{chr(97 + i // 26)}"
        lines.append([cells[name] for name in layout.split()])
    return "".join(separator.join(line) + "\n" for line in lines)


@pytest.mark.parametrize("separator", ["\t", ",", ", ", ";"])
@pytest.mark.parametrize("layout", ["id title y", "title id y", "id y title", "title label"])
@pytest.mark.parametrize(("first", "last"), [(10, 60), (70, 71), (80, 99)])
def test_stray_quotes_do_not_merge_rows(tmp_path, separator, layout, first, last):
    path = tmp_path / "t.csv"
    path.write_text(unquoted_table(separator, layout, {first: '"Great film', last: 'Monitor 27"'}))
    message = f"row {first + 2} has a quote, in '\"Great film', that makes one cell of {last - first + 1} lines"
    with pytest.raises(ValueError, match=message):
        read_source(path, ReadOptions())
    with pytest.raises(ValueError, match=message):
        list(read_parts(path, ReadOptions(), 300))


@pytest.mark.parametrize("layout", ["id title y", "name title"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("item 0\t0.0\n", "item 0\t0.0\n\n"),
        lambda text: text.replace("item 1", '"two\nlines"', 1),
    ],
    ids=["Windows line ends", "blank lines", "beside prose"],
)
def test_stray_quotes_are_noticed_in_untidy_files(decode, layout, change):
    with pytest.raises(ValueError, match="that makes one cell of"):
        decode(change(unquoted_table("\t", layout, {10: '"Great film', 60: 'Monitor 27"'})))


@pytest.mark.parametrize("layout", ["id title y", "title id y", "id y title"])
@pytest.mark.parametrize("title", ['Monitor 27"', 'a 27" monitor'])
def test_a_quote_that_opens_no_cell_is_text(decode, layout, title):
    frame = decode(unquoted_table("\t", layout, {10: title, 60: title}))[0]
    assert frame.height == 100
    assert frame["title"][10] == frame["title"][60] == title


@pytest.mark.parametrize("layout", ["id title y", "title id y", "title label", "name title"])
@pytest.mark.parametrize(
    "prose",
    [
        "Dear Sir,\nthank you",
        "Thanks\nAnn, Oslo",
        "Flat 2, Rose Court\n12, High Street",
        "12 Main St, Apt 4\nSpringfield, IL, USA\nring, then wait",
        "red, green, blue\none, two, three\nup, down, left\nthe end",
    ],
)
def test_quoted_prose_may_have_as_many_commas_as_a_row(decode, layout, prose):
    for rows in [10], range(100):
        frame = decode(unquoted_table(",", layout, dict.fromkeys(rows, f'"{prose}"')))[0]
        assert frame.height == 100
        assert frame["title"][10] == prose


def test_a_number_in_one_of_many_cells_of_prose_makes_no_row(decode):
    titles = dict.fromkeys(range(100), '"Good.\nWould buy again."') | {10: '"It cost 1,200\nand broke"'}
    assert decode(unquoted_table(",", "title y", titles))[0].height == 100


def test_stray_quotes_are_noticed_below_many_quoted_addresses(decode):
    addresses = '1,"12 Main St, Apt 4\nSpringfield, IL",2.5\n' * 300
    rows = unquoted_table(",", "id title y", {10: '"Great film', 60: 'Monitor 27"'}).partition("\n")[2]
    with pytest.raises(ValueError, match="row 312 has a quote"):
        decode(f"id,title,y\n{addresses}{rows}")


def test_a_wide_table_loses_its_padding(decode):
    rows = [[f"{i}x{j}" if (i + j) % 7 else None for j in range(150)] for i in range(5)]
    lines = [[f"c{j}" for j in range(150)], *([f" {cell or ''} " for cell in row] for row in rows)]
    assert decode("\n".join(map(",".join, lines)))[0].rows() == list(map(tuple, rows))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_gives_an_error_that_names_the_output_and_leaves_the_old_file(tmp_path):
    """One large part fails as it is set aside, and small ones when they are joined."""
    program = """
import resource, sys, numpy, pathlib, polars
from hornbeam.io.formats import write_table
table = polars.DataFrame({"x": numpy.random.default_rng(0).random(50_000)})
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for path in map(pathlib.Path, sys.argv[1:]):
    for n_rows in 50_000, 5000:
        try:
            write_table(table.iter_slices(n_rows), path)
        except OSError as error:
            print(error)
"""
    names = ["o.parquet", "o.feather", "o.csv.gz", "o.csv.zip"]
    for name in names:
        (tmp_path / name).write_text("old")
    done = subprocess.run(
        [sys.executable, "-c", program, *names], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert not done.stderr
    for line, name in zip(done.stdout.splitlines(), np.repeat(names, 2), strict=True):
        assert name in line
        assert "File too large" in line
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(names, "old")
