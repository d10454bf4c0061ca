import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from hornbeam.data.inputs.tables import to_numbers, to_table
from hornbeam.data.reader import READABLE_TYPES

NAN = np.nan
GRID = np.arange(12).reshape(4, 3)


def values(table):
    for array in [*table.columns.values(), table.dense, table.sparse]:
        assert array is None or array.dtype in READABLE_TYPES
    return np.column_stack([table.values(j) for j in range(table.schema.n_features)])


def labels(table, j=0):
    assert table.columns[j].dtype.kind == "i"
    known = table.schema.categories[j].labels.tolist()
    return [None if position < 0 else known[position] for position in table.columns[j]]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "g", "i1", "i8", "u1", "u2", "u4", "u8", ">f4", ">i2", ">u4", "O"])
def test_every_number_type_keeps_its_values(dtype):
    assert_array_equal(values(to_table(GRID.astype(dtype))), GRID)


@pytest.mark.parametrize("dtype", ["u2", "u4", "u8"])
def test_the_largest_unsigned_values_stay_positive(dtype):
    top = np.iinfo(dtype).max
    assert values(to_table(np.array([[top]], dtype))) == float(top)


@pytest.mark.parametrize("view", [lambda x: x, np.asfortranarray, lambda x: x[::-2, 1:], lambda x: x > 4])
def test_any_layout_is_borrowed(view):
    array = view(GRID.astype(np.float32))
    table = to_table(array)
    assert np.shares_memory(table.dense, array)
    assert_array_equal(values(table), array)


def test_masked_marked_and_none_are_missing_but_infinity_is_not():
    expected = [[1, NAN], [np.inf, 4]]
    assert_array_equal(values(to_table(np.ma.masked_equal([[1, 2], [np.inf, 4]], 2))), expected)
    assert_array_equal(values(to_table([[1, None], [np.inf, 4]])), expected)
    assert_array_equal(values(to_table(np.float32([[1, -9.9], [np.inf, 4]]), missing=-9.9)), expected)
    assert_array_equal(values(to_table(np.ma.masked_equal([[2**40 + 1, 2]], 2))), [[2**40 + 1, NAN]])


def test_a_list_may_mix_numbers_and_text():
    table = to_table([[1.5, "b"], [2, "a"]])
    assert table.values(0).tolist() == [1.5, 2]
    assert labels(table, 1) == ["b", "a"]


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("dtype", ["f4", "i8", "?"])
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_formats_read_as_their_dense_form(form, dtype, container):
    dense = (GRID * (GRID % 2)).astype(dtype)
    matrix = container(dense).asformat(form)
    assert_array_equal(values(to_table(matrix)), dense)
    assert matrix.dtype == dtype


@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_duplicates_are_summed_without_touching_the_users_matrix(dtype):
    matrix = sparse.csr_array((np.array([1, 2, 4], dtype), [2, 0, 2], [0, 3]), (1, 3))
    table = to_table(matrix)
    assert (table.sparse.indices.tolist(), table.sparse.data.tolist()) == ([0, 2], [2, 5])
    assert (matrix.indices.tolist(), matrix.data.tolist(), matrix.indptr.tolist()) == ([2, 0, 2], [1, 2, 4], [0, 3])


def test_a_million_sparse_columns_are_borrowed_and_not_listed():
    matrix = sparse.csr_array(([1.0], [999_999], [0, 1]), (1, 10**6))
    table = to_table(matrix)
    assert (table.schema.names, table.schema.types, table.columns) == (None, None, {})
    assert np.shares_memory(table.sparse.data, matrix.data)


TEXT = ["b", None, "é", "a", "b"]


@pytest.mark.parametrize(
    "data",
    [
        *(pd.Series(TEXT, dtype=kind) for kind in (object, "string[python]", "string[pyarrow]", "category")),
        pd.Series(TEXT, dtype=pd.ArrowDtype(pa.string())),
        pl.Series(TEXT),
        pl.Series(TEXT, dtype=pl.Categorical),
        pl.LazyFrame({"x": TEXT}),
        pa.array(TEXT, pa.string_view()),
        pa.table({"x": pa.chunked_array([TEXT[:2], TEXT[2:]])}),
        pa.record_batch({"x": TEXT}),
        np.array(TEXT, object)[:, None],
        np.ma.masked_equal([[label or "?"] for label in TEXT], "?"),
    ],
)
def test_text_is_categorical_with_sorted_levels(data):
    table = to_table(data)
    assert table.schema.categories[0].labels.tolist() == ["a", "b", "é"]
    assert table.schema.types == ("c",)
    assert labels(table) == TEXT


@pytest.mark.parametrize("n_levels", [3, 127, 128, 200, 256, 40_000])
@pytest.mark.parametrize("gap", [[], [None]])
def test_declared_levels_keep_their_order(n_levels, gap):
    declared = [f"L{i}" for i in range(n_levels)][::-1]
    rows = [declared[-1], declared[0], *gap]
    in_pandas = pd.DataFrame({"x": pd.Categorical(rows, declared)})
    for data in (in_pandas, pl.Series(rows, dtype=pl.Enum(declared)), pa.table(in_pandas)):
        table = to_table(data)
        assert table.schema.categories[0].labels.tolist() == declared
        assert labels(table) == rows


def test_arrow_dictionaries_may_differ_by_chunk_and_hold_null():
    chunks = [pa.array(part).dictionary_encode() for part in (["b", None], ["a", "b"])]
    assert labels(to_table(pa.chunked_array(chunks))) == ["b", None, "a", "b"]
    assert labels(to_table(pa.array(TEXT).dictionary_encode(null_encoding="encode"))) == TEXT


def test_a_slice_of_a_polars_categorical_has_only_its_own_levels():
    table = to_table(pl.Series(["q", "z", "m"], dtype=pl.Categorical)[1:])
    assert table.schema.categories[0].labels.tolist() == ["m", "z"]


@pytest.mark.parametrize(
    ("data", "feature_type"),
    [
        (pd.Series([1, None, 0], dtype="Int16"), "int"),
        (pd.Series([1, None, 0], dtype="UInt64"), "int"),
        (pd.Series([1, None, 0], dtype="Float32"), "float"),
        (pd.Series([1, None, 0], dtype="int64[pyarrow]"), "int"),
        (pd.Series([True, None, False], dtype="boolean"), "i"),
        (pd.Series([True, pd.NA, False], dtype=object), "i"),
        (pd.Series([Decimal(1), None, Decimal(0)]), "float"),
        (pd.Series([1, NAN, 0], dtype="Sparse[float]"), "float"),
        (pl.Series([1, None, 0]), "int"),
        (pl.Series([1, None, 0], dtype=pl.Int128), "int"),
        (pl.Series([True, None, False]), "i"),
        (pl.Series([Decimal(1), None, Decimal(0)]), "float"),
        (pa.table({"x": [1, None, 0]}), "int"),
        (pa.table({"x": [True, None, False]}), "i"),
        (pa.table({"x": [Decimal(1), None, Decimal(0)]}), "float"),
    ],
)
def test_nullable_columns(data, feature_type):
    table = to_table(data)
    assert_array_equal(values(table)[:, 0], [1, NAN, 0])
    assert table.schema.types == (feature_type,)


def test_decimals_equal_the_floats_they_spell():
    spelled = [f"{cents / 100:.2f}" for cents in range(1000)]
    for series in (pd.Series, pl.Series, pa.array):
        assert to_table(series([Decimal(text) for text in spelled])).values(0).tolist() == list(map(float, spelled))


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Tokyo"])
def test_unit_zone_and_library_do_not_change_a_time(unit, zone):
    times = pd.Series(pd.to_datetime(["2024-03-01 12:00:00.123", None, "1969-12-31 23:59:59.500"], utc=True))
    frame = times.dt.as_unit(unit).dt.tz_convert(zone).to_frame("t")
    for data in (frame, frame.astype(object), pl.from_pandas(frame), pa.table(frame)):
        table = to_table(data)
        assert_array_equal(table.values(0), [1709294400.123, NAN, -0.5])
        assert table.schema.kinds == {0: "datetime"}


@pytest.mark.parametrize(
    ("value", "kind", "seconds"),
    [
        (dt.date(1970, 1, 3), "datetime", 172_800),
        (dt.timedelta(minutes=-1.5), "duration", -90),
        (dt.time(1, 0, 30), "time of day", 3630),
    ],
)
@pytest.mark.parametrize("series", [pd.Series, pl.Series, pa.array])
def test_dates_durations_and_times_are_seconds(value, kind, seconds, series):
    table = to_table(series([value, None]))
    assert_array_equal(table.values(0), [seconds, NAN])
    assert table.schema.kinds == {0: kind}


def test_a_period_is_its_start():
    assert_array_equal(to_table(pd.Series(["1970-02", None], dtype="period[M]")).values(0), [31 * 86400, NAN])


def test_intervals_are_levels_in_their_own_order():
    cut = pd.Series(pd.cut([11, 3, 99], [2, 10, 20]))
    for data in (cut, cut.astype("interval[float64, right]")):
        table = to_table(data)
        assert table.schema.categories[0].labels.tolist() == ["(2, 10]", "(10, 20]"]
        assert labels(table) == ["(10, 20]", "(2, 10]", None]


def test_frames_are_borrowed():
    numbers = np.arange(5.0)
    for frame in (
        pd.DataFrame({"a": numbers, "b": list("vwxyz")}, copy=False),
        pd.DataFrame(numbers[:, None], copy=False),
        pl.DataFrame({"a": numbers}),
        pa.table({"a": numbers}),
    ):
        assert np.shares_memory(to_table(frame).stored(0), numbers)


def test_a_frame_of_one_block_keeps_its_column_order():
    frame = pd.DataFrame(GRID, columns=list("abc"))
    for order in ("cab", "cba", "ac"):
        assert_array_equal(values(to_table(frame[list(order)])), frame[list(order)].to_numpy())


def test_names_and_types_are_xgboosts(xgboost):
    frame = pd.DataFrame({"a": [1], 7: [1.5], "c": [True], "d": pd.Categorical(["x"]), "e": pd.array([1], "Int8")})
    nested = pd.DataFrame([[1.0, 2.0]], columns=pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]))
    for data in (frame, nested, pd.DataFrame(GRID)):
        theirs, schema = xgboost.DMatrix(data), to_table(data).schema
        assert (list(schema.names), list(schema.types)) == (theirs.feature_names, theirs.feature_types)


@pytest.mark.parametrize("top", [9, 15_000_000])
def test_only_the_codes_in_use_become_levels(top):
    table = to_table([[top, 1], [-1, 2], [3, 3], [NAN, 4]], missing=-1, feature_types=["c", "q"])
    assert table.schema.categories[0].coded
    assert table.schema.categories[0].labels.tolist() == [3, top]
    assert labels(table) == [top, None, 3, None]


def test_numbers_come_from_any_container():
    for data in ([1, 2], pd.Series([1, 2], dtype="category"), pl.Series([1, 2]), pa.array([1, 2]), range(1, 3)):
        assert to_numbers(data).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros(3), {}, r"shape is \(3,\)"),
        (np.zeros((0, 3)), {}, "0 rows and 3 columns"),
        (pd.DataFrame({"a": []}), {}, "0 rows"),
        ({"a": [1]}, {}, "not dict"),
        ("train.csv", {}, "read the file first"),
        (GRID * 1j, {}, "complex"),
        (pd.DataFrame({"a": [1], "b": [[1]]}), {}, "column 'b'"),
        (pl.DataFrame({"b": [[1]]}), {}, "column 'b'"),
        (pa.table({"b": [[1]]}), {}, "column 'b'"),
        (pd.DataFrame({"b": [dt.date.min, 1]}), {}, "column 'b'.*mixes"),
        (pd.DataFrame({"b": pd.Categorical([1, "1"])}), {}, "column 'b'.*same label"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "2 columns are named 'a'"),
        (sparse.csr_array(([1.0], [7], [0, 1]), (1, 3)), {}, "indices"),
        (sparse.csc_matrix(([1.0], [7], [0, 1]), (3, 1)), {}, "indices"),
        (GRID, {"feature_names": ["a"]}, "1 entries.*3 columns"),
        (GRID, {"feature_names": ["a", "b", 3]}, "strings"),
        (GRID, {"feature_types": ["q", "q", "cat"]}, "'cat'"),
        (GRID, {"missing": "NA"}, "missing must be a number"),
        ([[1], [-1]], {"feature_types": ["c"]}, "row 1 holds -1"),
        ([[1.5]], {"feature_types": ["c"]}, "row 0 holds 1.5"),
        ([[np.inf]], {"feature_types": ["c"]}, "row 0 holds inf"),
        ([["x"]], {"feature_types": ["q"]}, "holds text"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        to_table(data, **options)


@pytest.mark.parametrize("columns", [["float", "other float"], slice(None)], ids=["one type", "many"])
def test_pandas_is_read_alike_if_its_private_calls_change(monkeypatch, columns):
    times = pd.to_datetime(["2024-01-01", None, "2024-03-01"])
    frame = pd.DataFrame(
        {
            "float": [1.5, NAN, 3],
            "other float": [4.0, 5, 6],
            "int": [1, 2, 3],
            "nullable": pd.array([1, None, 3], "Int64"),
            "text": ["b", None, "a"],
            "object": pd.Series(["b", None, "a"], dtype=object),
            "category": pd.Categorical(["y", "x", None], ["y", "x"]),
            "arrow": pd.array([True, None, False], "bool[pyarrow]"),
            "time": times,
            "zoned": times.tz_localize("UTC"),
            "duration": times - times[0],
        }
    ).loc[:, columns]
    expected = to_table(frame)
    monkeypatch.delattr(type(frame._mgr), "iget_values")
    assert_array_equal(values(to_table(frame)), values(expected))
    assert repr(to_table(frame).schema) == repr(expected.schema)
