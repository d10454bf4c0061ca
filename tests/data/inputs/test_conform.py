from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from hornbeam.data.inputs.conform import conform, extend
from hornbeam.data.inputs.tables import to_model_table, to_table
from hornbeam.data.schema import MAX_LEVELS, Categories, Schema

NAN = np.nan


def column(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def positions(data, schema, **options):
    return conform(to_table(data, **options), schema).columns[0].tolist()


TEXT = to_table(column(["a", "b", "c"])).schema
TENS = to_table(column([10, 20, 30], "category")).schema
CODES = to_table([[0], [5], [15_000_000]], feature_types=["c"]).schema
NUMBER = to_table(column([1.5])).schema
TIME = to_table(column(["2020-01-01"], "datetime64[s]")).schema


def test_an_equal_table_is_not_copied():
    table = to_table(column(["c", "a", "b"]))
    result = conform(table, TEXT)
    assert result.schema is TEXT
    assert result.columns[0] is table.columns[0]


@pytest.mark.parametrize("convert", [to_model_table, lambda data, schema: conform(to_table(data), schema)])
def test_columns_are_matched_by_name(convert):
    frame = pd.DataFrame({"a[0]": [1.0, 2.0], "b<1": ["u", "v"], "t": pd.to_datetime([0, 9], unit="s")})
    schema = to_table(frame).schema
    result = convert(frame.assign(extra="z").iloc[::-1, ::-1], schema)
    assert [result.values(j).tolist() for j in range(3)] == [[2, 1], [1, 0], [9, 0]]
    with pytest.raises(ValueError, match="lacks 1 of the model's 3 columns: 'b<1'"):
        convert(frame.drop(columns="b<1"), schema)


def test_unused_columns_are_not_read():
    assert to_model_table(pd.DataFrame({"tags": [[1, 2]], "x": [3.0]}), NUMBER).values(0) == 3


def test_a_repeated_name_is_refused():
    with pytest.raises(ValueError, match="several columns are named 'x'"):
        to_model_table(pd.DataFrame([[1, 2]], columns=["x", "x"]), NUMBER)


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_named_matrices_are_reordered(container):
    table = to_table(container([[1.0, 2.0, 3.0]]), feature_names=list("abc"))
    result = conform(table, Schema(2, ("c", "a")))
    assert [result.values(j)[0] for j in range(2)] == [3, 1]
    assert result.sparse is None or result.sparse.indices.tolist() == [0, 1]
    assert conform(table, Schema(3, ("c", "b", "a")), by_name=False).values(0) == 1


@pytest.mark.parametrize("width", [2, 4])
def test_the_number_of_columns_must_agree(width):
    with pytest.raises(ValueError, match=f"has {width} columns, but the model has 3"):
        conform(to_table(np.zeros((1, width))), Schema(3))


@pytest.mark.parametrize(
    ("data", "schema", "expected"),
    [
        (column(["c", "new", None, "a"]), TEXT, [2, -1, -1, 0]),
        (column(["c", "a"], pd.CategoricalDtype(["z", "c", "b", "a"])), TEXT, [2, 0]),
        (pl.DataFrame({"x": ["b"]}), TEXT, [1]),
        ([[2], [0], [NAN], [3], [-1]], TEXT, [2, 0, -1, -1, -1]),
        (column([30, 10, 40]), TENS, [2, 0, -1]),
        (column(["30", "10.0", "?", "40"]), TENS, [2, 0, -1, -1]),
        (column([30, NAN], "category"), TENS, [2, -1]),
        (column([0, 1], "category"), TENS, [-1, -1]),
        ([[30.0], [NAN], [np.inf]], TENS, [2, -1, -1]),
        ([[15_000_000], [1], [0]], CODES, [2, -1, 0]),
        (column([5, 6], "category"), CODES, [1, -1]),
    ],
)
def test_levels_are_matched_by_label(data, schema, expected):
    assert positions(data, schema) == expected


def test_declared_codes_are_positions_among_text_labels():
    assert positions([[2], [1]], TEXT, feature_types=["c"], feature_names=["x"]) == [2, 1]


def test_long_identifiers_are_matched_exactly():
    ids = [2**60, 2**60 + 1]
    assert positions(column(ids[::-1]), to_table(column(ids, "category")).schema) == [1, 0]


def test_a_model_of_numbers_reads_integer_levels_by_value():
    assert_array_equal(conform(to_table(column([30, None, 10], "category")), NUMBER).values(0), [30, NAN, 10])


@pytest.mark.parametrize("schema", [TEXT, TENS, CODES, NUMBER, TIME])
@pytest.mark.parametrize(
    "data",
    [
        *(column([None, None], kind) for kind in (object, float, "category", "string", "Int64", "datetime64[ns]")),
        column([None, None], pd.CategoricalDtype(["q"])),
        *(pl.DataFrame({"x": [None, None]}, {"x": kind}) for kind in (pl.Null, pl.String, pl.Categorical)),
        *(pa.table({"x": pa.nulls(2, kind)}) for kind in (pa.null(), pa.string())),
    ],
)
def test_a_column_of_nulls_is_missing_whatever_its_type(data, schema):
    assert np.isnan(conform(to_table(data), schema).values(0)).all()


@pytest.mark.parametrize(
    ("data", "schema", "message"),
    [
        (column([0, 1]), TEXT, "holds numbers"),
        (column([0, 1], "category"), TEXT, "holds numbers"),
        ([[0.5]], TEXT, "holds numbers"),
        (column(["ten"]), TENS, "'ten' is not a number"),
        (column(["a"]), CODES, "'a' is not a number"),
        (column(["a"]), NUMBER, "'a' is not a number"),
        ([[0], [2]], TENS, "positions or labels"),
        (column([1.5e9]), TIME, "kind number.*kind datetime"),
        (column(["1.5e9"]), TIME, "is not a date"),
        (column([1], "timedelta64[s]"), TIME, "kind duration"),
        (column([1], "datetime64[s]"), NUMBER, "kind datetime"),
    ],
)
def test_ambiguous_columns_are_refused(data, schema, message):
    with pytest.raises(ValueError, match=f"column 'x'.*{message}|column 0 .*{message}"):
        conform(to_table(data), schema)


def test_an_unknown_code_is_a_level_apart_in_a_model_from_xgboost():
    schema = Schema(1, categories={0: Categories(np.arange(128), coded=True, unknown_is_missing=False)}, missing=999)
    assert positions([[3], [500], [NAN], [999], [-2]], schema) == [3, 128, -1, -1, 128]
    assert positions([[3], [500], [999]], schema, feature_types=["c"]) == [3, 128, -1]


def test_missing_is_the_callers_or_else_the_models():
    schema, data = Schema(1, missing=-999), [[-999], [7]]
    assert_array_equal(conform(to_table(data), schema).values(0), [NAN, 7])
    assert_array_equal(conform(to_table(data, missing=7), schema).values(0), [-999, NAN])


@pytest.mark.parametrize("feature_types", [None, ["c"]])
def test_the_model_decides_what_an_absent_entry_means(feature_types):
    data = sparse.csr_array([[0.0], [5.0]])
    assert positions(data, CODES, feature_types=feature_types) == [0, 1]
    assert positions(data, replace(CODES, absent_is_missing=True), feature_types=feature_types) == [-1, 1]


@pytest.mark.parametrize(
    ("schema", "data", "labels", "expected"),
    [
        (TEXT, column(["c", "A", None]), ["a", "b", "c", "A"], [2, 3, -1]),
        (TENS, column([15.0, 10.0]), [10, 20, 30, 15], [3, 0]),
        (CODES, [[2.0], [5.0]], [0, 5, 15_000_000, 2], [3, 1]),
    ],
)
def test_new_levels_follow_the_models(schema, data, labels, expected):
    extended = extend(schema, to_table(data))
    assert extended.categories[0].labels.tolist() == labels
    assert extended.categories[0].labels.dtype == schema.categories[0].labels.dtype
    assert positions(data, extended) == expected


def test_a_schema_without_new_levels_stays_itself():
    assert extend(TEXT, to_table(column(["b"]))) is TEXT


@pytest.mark.parametrize("data", [[[1.5]], column([-4], "category")])
def test_new_codes_must_be_codes(data):
    with pytest.raises(ValueError, match="whole numbers"):
        extend(CODES, to_table(data))


def test_only_training_limits_the_levels():
    table = to_table(np.arange(MAX_LEVELS + 1)[:, None], feature_types=["c"])
    assert (conform(table, CODES).columns[0] >= 0).sum() == 2
    with pytest.raises(ValueError, match="limit"):
        extend(CODES, table)


@pytest.mark.parametrize("name", ["adult", "ames", "fremtpl2_freq", "military", "nycflights13"])
def test_a_real_table_reads_the_same_through_every_library(name, shared_data):
    path = shared_data / f"{name}.parquet"
    table = to_table(pd.read_parquet(path))
    rows = slice(100, 400)
    for batch in (pd.read_parquet(path).iloc[rows, ::-1], pl.read_parquet(path)[rows], pq.read_table(path)[rows]):
        result = to_model_table(batch, table.schema)
        for j in range(table.schema.n_features):
            assert_array_equal(result.values(j), table.values(j)[rows])


def test_declared_codes_and_numeric_labels_are_not_confused():
    labelled = column([1, 2, 3], "category")
    with pytest.raises(ValueError, match="holds 1, 2, which may be positions or labels"):
        positions([[1], [2]], to_table(labelled).schema, feature_types=["c"])
    with pytest.raises(ValueError, match=r"bare codes \(0, 1, 2\) may be their positions or labels"):
        positions(labelled, to_table([[0], [1], [2]], feature_types=["c"]).schema)
    assert positions(labelled, to_table([[1], [2], [3]], feature_types=["c"]).schema) == [0, 1, 2]
    assert positions(column([1, 2]), to_table(labelled).schema) == [0, 1]
