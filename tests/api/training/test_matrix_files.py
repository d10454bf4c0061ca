import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hornbeam as xgb

RNG = np.random.default_rng(0)
X = RNG.integers(0, 4, (60, 3)).astype(np.float32)
Y = X[:, 0] + 2 * X[:, 1]
FRAME = pd.DataFrame(
    {
        "城市": np.array(["a", "é", None, "d"])[X[:, 0].astype(int)],
        "code": pd.Categorical(X[:, 1].astype(int) * 10),
        "day": pd.date_range("2020-01-01", periods=60),
    }
)


@pytest.mark.filterwarnings("ignore:.*Text file")
@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("1 0:1.5 3:2\n0 1:-1 # remark\n2 2:7\n", "format=libsvm"),
        ("1 qid:1 1:1.5\n0 qid:1 2:3\n2 qid:5 1:7\n", "format=libsvm&indexing_mode=1"),
        ("1,2.5,3\n0,,4\n", "format=csv&label_column=0"),
        ("1,2.5,3\n0,1e3,4\n", "format=csv"),
    ],
)
def test_text_is_read_as_xgboost_reads_it(xgboost, tmp_path, text, query):
    (tmp_path / "rows.txt").write_text(text)
    ours, theirs = (lib.DMatrix(f"{tmp_path}/rows.txt?{query}") for lib in (xgb, xgboost))
    np.testing.assert_array_equal(ours.get_data().toarray(), theirs.get_data().toarray())
    np.testing.assert_array_equal(ours.get_label(), theirs.get_label())
    np.testing.assert_array_equal(ours.get_group(), theirs.get_group())


def test_a_libsvm_file_need_not_reach_the_models_last_column(tmp_path):
    booster = xgb.train({}, xgb.DMatrix(sparse.csr_array(X), Y), 5)
    for text in ("0 0:3\n", "0 0:3 9:1\n"):
        (tmp_path / "test").write_text(text)
        assert booster.predict(xgb.DMatrix(f"{tmp_path}/test?format=libsvm")) == booster.inplace_predict([[3, 0, 0]])


@pytest.mark.filterwarnings("ignore:Hornbeam reloads")
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {"missing": 3, "weight": Y + 1, "base_margin": Y / 2, "feature_names": ["a", "b", "c"]}),
        (X, {"feature_types": ["c", "q", "c"], "qid": X[:, 2].astype(int)}),
        (sparse.csr_array(X), {"group": [20, 40], "weight": [1, 2]}),
        (FRAME, {}),
    ],
)
def test_a_binary_file_trains_the_same_model(tmp_path, data, options):
    matrix = xgb.DMatrix(data, Y, **options)
    matrix.save_binary(tmp_path / "train.buffer")
    loaded = xgb.DMatrix(tmp_path / "train.buffer")
    assert xgb.train({}, loaded, 3).save_raw() == xgb.train({}, matrix, 3).save_raw()
    assert loaded.get_group().tolist() == matrix.get_group().tolist()


@pytest.mark.parametrize(
    "change", [{"column 0": np.full(60, 9)}, {"column 2": np.zeros(5)}, {"label": np.array([None] * 60)}]
)
def test_a_damaged_binary_file_is_refused(tmp_path, change):
    xgb.DMatrix(FRAME, Y).save_binary(tmp_path / "good")
    with np.load(tmp_path / "good") as arrays:
        np.savez(tmp_path / "bad.npz", **(dict(arrays) | change))
    with pytest.raises(ValueError, match="not a file from Hornbeam's save_binary"):
        xgb.DMatrix(tmp_path / "bad.npz")


@pytest.mark.parametrize(
    ("content", "query", "message"),
    [
        (b"1 0:1\n", "", r"add \?format=libsvm"),
        (pickle.dumps([1]), "", "not a file from"),
        (b"1,2\n", "?format=libsvm", "as libsvm"),
        (b"y,a\n1,2\n", "?format=csv", "without a header"),
        (b"1,2\n", "?format=csv&label_column=2", "from 0 to 1"),
        (b"1,2\n", "?format=csv&label=0", "label_column"),
    ],
)
def test_an_unreadable_file_is_explained(tmp_path, content, query, message):
    (tmp_path / "rows").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        xgb.DMatrix(f"{tmp_path}/rows{query}")


def test_categories_are_listed_as_in_xgboost(xgboost):
    frame = FRAME[["城市", "code"]].replace("é", "b").astype("category").assign(size=Y)
    booster = xgb.train({}, xgb.DMatrix(frame, Y), 2)
    for source in (booster, xgb.DMatrix(frame, feature_types=booster.get_categories())):
        ours, theirs = (
            each.get_categories(export_to_arrow=True).to_arrow() for each in (source, xgboost.DMatrix(frame))
        )
        assert [(n, v and v.to_pylist()) for n, v in ours] == [(n, v and v.to_pylist()) for n, v in theirs]
    assert xgb.DMatrix(X).get_categories().empty()
