import inspect
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from hornbeam.api.matrix import DMatrix, QuantileDMatrix
from hornbeam.data.fingerprint import fingerprint
from hornbeam.data.inputs.conform import extend
from hornbeam.data.inputs.tables import to_table
from hornbeam.data.schema import Notation, ReadingRules
from hornbeam.runtime.parallel.team import team

X = np.array([[1, 0], [np.nan, 5], [3, 6], [4, 5]], np.float32)
Y = np.array([0, 1, 1, 0], np.float32)


@pytest.fixture
def threads():
    with team(1) as borrowed:
        yield borrowed


@pytest.mark.parametrize("kind", [DMatrix, QuantileDMatrix])
def test_the_constructors_take_xgboosts_arguments(kind, xgboost):
    def describe(cls):
        return [(p.name, p.kind, p.default) for p in inspect.signature(cls).parameters.values()]

    assert describe(kind) == describe(getattr(xgboost, kind.__name__))


@pytest.mark.parametrize(
    "data", [X, sparse.csr_matrix(X), pd.DataFrame({"a": X[:, 0], "b": pd.Categorical([*"uvuw"])})]
)
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"label": Y, "weight": Y + 1, "base_margin": -Y, "label_lower_bound": Y, "feature_weights": [1, 2]},
        {"label": np.c_[Y, -Y], "base_margin": np.c_[Y, Y + 2]},
        {"label": Y[:, None], "qid": [2, 2, 2, 7], "weight": [1, 2]},
        {"group": [1, 3], "missing": 3},
    ],
)
def test_the_getters_agree_with_xgboost(data, fields, xgboost):
    ours, theirs = DMatrix(data, **fields), xgboost.DMatrix(data, **fields)
    for getter in ("get_label", "get_weight", "get_base_margin", "get_group", "num_row", "num_col", "num_nonmissing"):
        assert_array_equal(getattr(ours, getter)(), getattr(theirs, getter)(), getter)
    for field in ("label_lower_bound", "label_upper_bound", "feature_weights"):
        assert_array_equal(ours.get_float_info(field), theirs.get_float_info(field))
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(ours.get_data(), part), getattr(theirs.get_data(), part))


def test_wide_labels_keep_their_precision():
    assert DMatrix(X, 1e9 + np.arange(4))._data.info.label.tolist() == [1e9, 1e9 + 1, 1e9 + 2, 1e9 + 3]
    assert DMatrix(X, Y > 0)._data.info.label.dtype == np.float32


@pytest.mark.parametrize(
    "qid", [[9, 2, 9, 9], ["q", "b", "q", "q"], pd.Series([2**60 + 1, 2**60, 2**60 + 1, 2**60 + 1])]
)
def test_unsorted_queries_are_grouped(qid):
    info = DMatrix(X, qid=qid, weight=[5, 7])._data.info
    assert (info.group_starts.tolist(), info.group_order.tolist()) == ([0, 1, 4], [1, 0, 2, 3])
    assert info.row_weights.tolist() == [7, 5, 7, 7]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"label": np.zeros(8)}, "label has 8 entries, but the data has 4 rows"),
        ({"label": [0, np.nan, 1, np.inf]}, "2 of 4 entries.*row 1"),
        ({"label": pd.array([0, 1, None, 1], "Int64")}, "row 2"),
        ({"label": [*"abab"]}, "label.*text"),
        ({"label": np.zeros((4, 1, 2))}, "dimensions"),
        ({"weight": [1, 1, -2, 1]}, "negative.*-2.0, at row 2"),
        ({"weight": [1, 1, 1e300, 1]}, "row 2"),
        ({"weight": [0, 0, 0, 0]}, "zero throughout"),
        ({"weight": [1] * 5}, "5 entries.*4 rows"),
        ({"weight": [1, 1, 1], "group": [2, 2]}, "3 entries.*2 groups"),
        ({"base_margin": [1, 2, 3]}, "3 entries"),
        ({"group": [1, 2]}, "add up to 3"),
        ({"group": [5, -1]}, "not a count"),
        ({"group": [4], "qid": [1, 1, 1, 1]}, "not both"),
        ({"qid": ["a", None, "a", "a"]}, "qid is missing.*row 1"),
        ({"label_upper_bound": [1, np.inf, np.nan, 1]}, "row 2"),
        ({"feature_weights": [1, 1, 1]}, "3 entries.*2 columns"),
    ],
)
def test_bad_fields_are_named(fields, message):
    with pytest.raises(ValueError, match=message):
        DMatrix(X, **fields)


def test_setters_replace_and_clear_and_a_refusal_changes_nothing():
    matrix = DMatrix(X, Y, weight=Y)
    matrix.set_float_info("base_margin", np.arange(8))
    matrix.set_uint_info("group_ptr", [0, 1, 4])
    matrix.set_weight([])
    with pytest.raises(ValueError, match="feature_names"):
        matrix.set_info(label=1 - Y, feature_names=["a"])
    assert matrix._data.info.weight is None
    assert matrix._data.info.base_margin.tolist() == [[0, 1], [2, 3], [4, 5], [6, 7]]
    assert matrix.get_group().tolist() == [1, 3]
    assert_array_equal(matrix.get_label(), Y)


def test_types_can_be_set_and_set_back():
    matrix = DMatrix(X)
    matrix.feature_names, matrix.feature_types = ["a", "b"], ["q", "c"]
    assert matrix._data.schema.categories[1].labels.tolist() == [0, 5, 6]
    assert matrix.get_data().toarray()[:, 1].tolist() == [0, 5, 6, 5]
    matrix.feature_types = "float"
    assert (matrix.feature_names, matrix.feature_types, matrix._data.schema.categories) == (
        ["a", "b"],
        ["float"] * 2,
        {},
    )
    assert_array_equal(matrix._data.table().values(1), X[:, 1])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, lambda x: pd.DataFrame(x, copy=False)])
def test_a_dmatrix_owns_its_values(container):
    values, label = X.copy(), Y.copy()
    data = container(values)
    matrix = DMatrix(data, label)
    (data.data if sparse.issparse(data) else values)[:] = label[:] = matrix.get_label()[:] = 9
    assert_array_equal(matrix._data.table().values(0), X[:, 0])
    assert_array_equal(matrix.get_label(), Y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_slice_takes_rows_with_their_fields(container):
    matrix = DMatrix(container(X), Y, weight=[2, 3], group=[1, 3], feature_types=["q", "c"])
    part = matrix.slice([2, 0, 2], allow_groups=True)
    assert (part._data.table().values(0).tolist(), part._data.table().values(1).tolist()) == ([3, 1, 3], [2, 0, 2])
    assert (part.get_label().tolist(), part.get_weight().tolist()) == ([1, 0, 1], [3, 2, 3])
    with pytest.raises(ValueError, match="allow_groups"):
        matrix.slice([0])
    with pytest.raises(ValueError, match="holds 4"):
        matrix.slice([4], allow_groups=True)


def test_bins_are_kept_until_what_they_depend_on_changes(threads):
    matrix = QuantileDMatrix(X, Y, max_bin=16)
    first = matrix._data.binned(16, threads)
    matrix.set_label(1 - Y)
    assert matrix._data.binned(16, threads, matrix._data.schema) is first
    matrix.set_weight([1, 1, 0, 1])
    assert matrix._data.binned(16, threads).cuts.of(0).tolist() == [4]
    assert len(matrix._data.binned(2, threads).cuts.of(1)) == 1


def test_bins_can_follow_a_models_schema(threads):
    matrix = DMatrix(pd.DataFrame({"b": ["v", "a"], "a": [1.0, 2.0]}))
    schema = extend(to_table(pd.DataFrame({"a": [0.0], "b": ["v"]})).schema, matrix._data.table())
    binned = matrix._data.binned(256, threads, schema)
    assert binned.schema is schema
    assert binned.cuts.of(0).tolist() == [2]


def test_cuts_are_xgboosts_but_for_the_open_end(xgboost):
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": pd.Categorical([*"uvuw"])})
    starts, edges = QuantileDMatrix(frame).get_quantile_cut()
    their_starts, their_edges = xgboost.QuantileDMatrix(frame).get_quantile_cut()
    assert_array_equal(starts, their_starts)
    their_edges[their_starts[1:3] - 1] = np.inf
    assert_array_equal(edges, their_edges)


def test_a_quantile_matrix_borrows_and_notices_a_change(threads):
    data = X.copy()
    matrix = QuantileDMatrix(data)
    assert np.shares_memory(matrix._data.table().dense, data)
    data[0, 0] = 2
    assert matrix._data.binned(256, threads).cuts.of(0).tolist() == [3, 4]
    for use in (matrix._data.table, lambda: matrix._data.binned(8, threads), lambda: pickle.dumps(matrix)):
        with pytest.raises(ValueError, match="has changed"):
            use()


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[::-1, 1:], lambda x: x.T[::2]])
def test_the_fingerprint_shows_every_edit_and_swap(dtype, view):
    data = view(np.arange(35).reshape(7, 5).astype(dtype))
    table = to_table(data)
    seen = [fingerprint(table)]
    for place in np.ndindex(data.shape):
        data[place] += 1
        seen.append(fingerprint(table))
    data[[0, 2]] = data[[2, 0]]
    assert len({*seen, fingerprint(table)}) == data.size + 2


@pytest.mark.parametrize("kind", [DMatrix, QuantileDMatrix])
def test_both_kinds_pickle(kind, threads):
    matrix = kind(X[::-1], Y, feature_names=["a", "b"], feature_types=["q", "c"])
    restored = pickle.loads(pickle.dumps(matrix))
    assert (type(restored), restored.feature_names) == (kind, ["a", "b"])
    assert_array_equal(restored.get_data().toarray(), matrix.get_data().toarray())
    assert_array_equal(restored.get_label(), Y)
    assert restored._data.binned(256, threads).cuts.of(0).tolist() == [3, 4]


@pytest.mark.parametrize("kind", [DMatrix, QuantileDMatrix])
def test_a_pickle_keeps_everything_and_names_only_the_public_class(kind):
    table = to_table(pd.DataFrame({"share": X[:, 0], "town": [*"uvuw"]}))
    rules = ReadingRules({0: Notation(unit="%", largest=4.0)}, markers=("?",))
    matrix = kind(replace(table, schema=replace(table.schema, rules=rules)), Y, qid=[*"abab"], nthread=1)
    matrix.max_bin = 7
    matrix.note = "mine"
    pickled = pickle.dumps(matrix, protocol=2)
    assert re.findall(rb"chornbeam[\w.]*\n\w+", pickled) == [f"chornbeam\n{kind.__name__}".encode()]
    restored = pickle.loads(pickled)
    assert (restored.max_bin, restored.nthread, restored.note) == (7, 1, "mine")
    assert restored._data.schema.rules == rules
    assert restored._data.schema.categories[1].labels.tolist() == [*"uvw"]
    assert restored._data.info.group_ids.tolist() == ["a", "b"]
    assert type(restored._data.source) is type(matrix._data.source)
