"""Matrices made from batches give what the same rows give in memory."""

import errno
import gc
import inspect
import json
import pickle
import signal
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import hornbeam as xgb
from hornbeam.data.binning import binner

N_ROWS = 70_000  # two blocks and a bit, and as many pages
ENDS = (0, 1, 1, 900, 32_768, 40_001, N_ROWS)
VECTOR_LEAVES = {"multi_strategy": "multi_output_tree"}
KINDS = pytest.mark.parametrize("kind", [xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(binner, "PAGE_BYTES", 1)


class Listed(xgb.DataIter):
    def __init__(self, batches, cache_prefix=None):
        super().__init__(cache_prefix=cache_prefix)
        self.batches, self.at, self.n_runs = batches, 0, 0

    def reset(self):
        self.at = 0

    def next(self, input_data):
        self.n_runs += self.at == 0
        if self.at == len(self.batches):
            return False
        input_data(**self.batches[self.at])
        self.at += 1
        return True


def split(ends=ENDS, cache_prefix=None, **fields):
    return Listed([{name: values[a:b] for name, values in fields.items()} for a, b in pairwise(ends)], cache_prefix)


def fit(matrix, rounds=3, xgb_model=None, **params):
    return xgb.train({"max_depth": 4} | params, matrix, rounds, xgb_model=xgb_model)


def assert_same(first, second):
    assert any(" yes=" in tree for tree in first.get_dump())
    assert json.loads(first.save_raw("json")) == json.loads(second.save_raw("json"))


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = random.normal(size=(N_ROWS, 20)).astype(np.float32)
    X[:, 1], X[:, 2], X[:, 3], X[:, 4] = X[:, 1].round(), np.sort(X[:, 2]), 7, np.arange(N_ROWS) > N_ROWS - 3
    y = X[:, 0] * X[:, 1] + X[:, 2] + 50 * X[:, 4] + X[:, 19] + random.normal(size=N_ROWS)
    X[:, 0][random.random(N_ROWS) < 0.1], X[:40_000, 5], X[:, 6] = np.nan, np.nan, np.nan
    return X, y


@KINDS
def test_the_model_does_not_depend_on_batches_or_threads(kind, table):
    X, y = table
    whole = xgb.DMatrix(X, y)
    expected = fit(whole)
    for ends, nthread in ((ENDS, 3), ((0, N_ROWS), 1), (range(0, N_ROWS + 1, 2000), 2)):
        matrix = kind(split(ends, data=X, label=y), nthread=nthread)
        assert_same(fit(matrix, nthread=nthread), expected)
    assert isinstance(matrix, kind)
    assert matrix.num_nonmissing() == whole.num_nonmissing()
    for found, wanted in zip(matrix.get_quantile_cut(), whole.get_quantile_cut(), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("n_rows", [2, 300, 32_768, 32_769])
def test_tables_of_about_one_block(n_rows, table):
    X, y = (array[:n_rows] for array in table)
    paged = xgb.ExtMemQuantileDMatrix(split((0, 1, n_rows), data=X, label=y))
    assert_same(fit(paged, min_child_weight=0), fit(xgb.DMatrix(X, y), min_child_weight=0))


@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.5, "colsample_bynode": 0.5, "num_parallel_tree": 2},
        {"subsample": 0.5, "sampling_method": "gradient_based"},
        {"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0},
        {"max_depth": 12, "max_bin": 700, "monotone_constraints": (0, 0, 1) + (0,) * 17},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
        {"rate_drop": 0.5, "one_drop": 1},
        {"extra_trees": True},
        {"objective": "reg:normal"},
        {"objective": "reg:normal", "subsample": 0.5, "sampling_method": "gradient_based", **VECTOR_LEAVES},
        {"objective": "reg:normal", **VECTOR_LEAVES, "multi_projection_ratio": 0.5},
    ],
    ids=lambda params: list(params)[-1],
)
def test_parameters_work_on_pages(params, table):
    X, y = table
    assert_same(fit(xgb.ExtMemQuantileDMatrix(split(data=X, label=y)), **params), fit(xgb.DMatrix(X, y), **params))


@KINDS
def test_weights_margins_and_precise_columns(kind, table):
    random = np.random.default_rng(1)
    X, y = table[0].astype(np.float64), (table[1] > 0) + (table[1] > 2) * 1
    X[:, 2], X[::7, 19] = 1.7e9 + X[:, 2], -999
    weight = np.exp(5 * random.normal(size=N_ROWS)) * (np.arange(N_ROWS) > 33_000)
    fields = {"data": X, "label": y, "weight": weight, "base_margin": random.normal(size=(N_ROWS, 3))}
    params = {"objective": "multi:softprob", "num_class": 3}
    matrix, whole = kind(split(**fields), missing=-999), xgb.DMatrix(**fields, missing=-999)
    with pytest.warns(UserWarning, match="XGBoost"):
        assert_same(booster := fit(matrix, **params), fit(whole, **params))
    np.testing.assert_array_equal(booster.predict(matrix), booster.predict(whole))


@KINDS
@pytest.mark.parametrize("missing", [None, 0])
def test_sparse_batches(kind, missing):
    random = np.random.default_rng(2)
    shares = np.resize([0.5, 0.1, 0.02, 0.001, 0], 30)
    X = sparse.csr_array(random.normal(size=(N_ROWS, 30)) * (random.random((N_ROWS, 30)) < shares))
    y = X @ (1 / np.sqrt(shares + 0.001))
    matrix, whole = kind(split(data=X, label=y), missing=missing), xgb.DMatrix(X, y, missing=missing)
    assert_same(fit(matrix), fit(whole))
    assert history(whole, kind(split(data=X, label=y), missing=missing, ref=whole)) == history(whole, whole)


def towns():
    random = np.random.default_rng(3)
    number = (N_ROWS - np.arange(N_ROWS)) // 9000 + random.integers(0, 4, N_ROWS)
    town = np.array([f"town {i}" for i in range(12)], object)[number]
    town[:900], size = None, random.integers(0, 9, N_ROWS)
    return {"town": town, "size": size, "code": 10 * number}, np.sin(number) + size / 9


@KINDS
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_levels_and_types_that_differ_between_batches(kind, library):
    columns, y = towns()

    def frame(rows):
        part = {name: values[rows].tolist() for name, values in columns.items()}
        part["size"] = [
            None if 900 <= i < 950 else size for i, size in zip(range(N_ROWS)[rows], part["size"], strict=True)
        ]
        return pl.DataFrame(part) if library == "polars" else pd.DataFrame(part).astype({"code": "category"})

    batches = [{"data": frame(slice(a, b)), "label": y[a:b]} for a, b in pairwise(ENDS)]
    matrix, whole = kind(Listed(batches)), xgb.DMatrix(frame(slice(None)), y)
    booster, expected = fit(matrix), fit(whole)
    assert booster.get_dump(with_stats=True) == expected.get_dump(with_stats=True)
    assert matrix.get_categories().to_arrow() == whole.get_categories().to_arrow()
    np.testing.assert_array_equal(booster.predict(matrix), expected.predict(whole))
    assert history(whole, matrix) == history(whole, whole)


def test_names_and_types_apply_to_every_batch():
    columns, y = towns()
    X, titles = np.column_stack([columns["code"], columns["size"]]), {"feature_names": "ab", "feature_types": "cq"}
    titles = {name: list(letters) for name, letters in titles.items()}
    expected, later = fit(xgb.DMatrix(X, y, **titles)), xgb.ExtMemQuantileDMatrix(split(data=X, label=y))
    later.set_info(**titles)
    assert_same(fit(later), expected)
    assert_same(fit(xgb.QuantileDMatrix(split(data=X, label=y), **titles)), expected)
    assert_same(fit(xgb.DMatrix(split(data=X, label=y), **titles)), expected)


@pytest.mark.parametrize("form", ["group", "qid", "text"])
def test_groups(form, table):
    X, y = table[0][:3000], (table[1][:3000] > 1) * 1.0
    qid, ends = np.arange(3000) // 10, (0, 1000, 3000) if form == "group" else (0, 1005, 3000)
    weight = np.random.default_rng(4).random(300) + 0.5
    if form == "group":
        source = split(ends, data=X, label=y)
        for batch, part in zip(source.batches, (weight[:100], weight[100:]), strict=True):
            batch.update(group=[10] * len(part), weight=part)
    else:
        ids = pd.Series([f"q{i:03}" for i in qid]) if form == "text" else qid
        source = split(ends, data=X, label=y, qid=ids, weight=weight.repeat(10))
    expected = fit(xgb.DMatrix(X, y, qid=qid, weight=weight), objective="rank:ndcg")
    assert_same(fit(xgb.ExtMemQuantileDMatrix(source), objective="rank:ndcg"), expected)


def history(train, valid):
    scores = {}
    xgb.train({}, train, 4, [(train, "train"), (valid, "valid")], evals_result=scores, verbose_eval=False)
    return scores


@KINDS
def test_evaluation_does_not_run_the_iterator_every_round(kind, table):
    X, y = table
    train, source = kind(split(data=X, label=y)), split(data=X + 0.01, label=y)
    valid = kind(source, ref=train)
    assert history(train, valid) == history(xgb.DMatrix(X, y), xgb.DMatrix(X + 0.01, y))
    assert source.n_runs == 4


@pytest.mark.parametrize("option", ["output_margin", "pred_leaf", "pred_contribs", "strict_shape"])
def test_predictions_are_exact_for_any_model(option, table):
    X, y = table
    booster, matrix = fit(xgb.DMatrix(X[::9] * 1.01, y[::9])), xgb.ExtMemQuantileDMatrix(split(data=X), max_bin=4)
    np.testing.assert_array_equal(*(booster.predict(each, **{option: True}) for each in (matrix, xgb.DMatrix(X))))


@KINDS
def test_training_on_adds_new_levels(kind):
    columns, y = towns()
    frame = pd.DataFrame(columns)
    start = fit(xgb.DMatrix(frame[:5000], y[:5000]))
    assert_same(fit(kind(split(data=frame, label=y)), xgb_model=start), fit(xgb.DMatrix(frame, y), xgb_model=start))


def test_training_on_finds_new_codes_in_any_block():
    columns, y = towns()
    X = sparse.csr_array(np.column_stack([np.sort(columns["code"]), columns["size"]]))
    start = fit(xgb.DMatrix(X[:5000], y[:5000], feature_types=["c", "q"]))
    matrix = xgb.ExtMemQuantileDMatrix(split(data=X, label=y))
    matrix.feature_types = ["c", "q"]
    assert_same(fit(matrix, xgb_model=start), fit(xgb.DMatrix(X, y, feature_types=["c", "q"]), xgb_model=start))


def test_an_iterator_may_reuse_its_memory(table):
    X, y = table
    features, labels = np.empty_like(X[:7000]), np.empty(7000)

    class Reusing(Listed):
        def next(self, input_data):
            def copy_in(data, label):
                features[:], labels[:] = data, label
                input_data(data=features, label=labels)

            return super().next(copy_in)

    source, expected = Reusing(split(range(0, N_ROWS + 1, 7000), data=X, label=y).batches), fit(xgb.DMatrix(X, y))
    for kind in (xgb.DMatrix, xgb.ExtMemQuantileDMatrix):
        assert_same(fit(kind(source)), expected)


@pytest.mark.parametrize("change", ["value", "label", "level", "fewer", "more"])
def test_other_data_the_second_time_is_an_error(change):
    def batch(value=1.0, label=1.0, level="b"):
        return {"data": pd.DataFrame({"x": [0.0, value], "kind": ["a", level]}), "label": [0.0, label]}

    source = Listed([batch(), batch()])
    matrix = xgb.QuantileDMatrix(source)
    booster = fit(matrix)
    others = {"value": [batch(value=2.0)], "label": [batch(label=2.0)], "level": [batch(level="c")]}
    source.batches[1:] = (others | {"fewer": [], "more": [batch(), batch()]})[change]
    with pytest.raises(ValueError, match="the iterator has given other data"):
        booster.predict(matrix)
    with pytest.raises(ValueError, match="the iterator has given other data"):
        matrix.feature_names = ["y", "sort"]


ONES = np.ones((2, 2))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"data": np.ones((2, 3))}, "batch 1: the data has 3 columns here, but 2"),
        ({}, {"data": sparse.csr_array(ONES)}, "batch 1: some rows come as a sparse matrix"),
        ({}, {"label": [1, 2]}, "batch 1: label is given for some batches only"),
        ({"label": [1, 2, 3]}, {"label": [1]}, "batch 0: label has 3 entries, but the data has 2 rows"),
        ({"label": [1, 2]}, {"label": [1, np.nan]}, "label is missing or infinite .* at row 3"),
        ({"label": [1, 2]}, {"label": ONES}, r"batch 1: label has the shape \(2, 2\)"),
        ({"group": [1]}, {"group": [3]}, "batch 0: the sizes in group add up to 1"),
        ({"qid": [5, 5], "weight": [1]}, {"qid": [2, 2], "weight": [3]}, "give a weight per row"),
        ({"labels": [1, 2]}, {}, "batch 0: input_data takes label, .* but not 'labels'"),
        ({"feature_names": ["a", "b"]}, {"feature_names": ["b", "a"]}, "column 'b' where earlier rows have column 'a'"),
        ({"data": pl.DataFrame({"a": [1]})}, {"data": pl.DataFrame({"a": ["x"]})}, "column 'a' holds text here"),
        ({"data": pd.DataFrame(ONES, [5, 7]), "label": pd.Series([0, 1], [7, 5])}, {}, "batch 0: the index of label"),
        ({"data": 2**60 + np.arange(40).reshape(20, 2)}, {"data": np.full((1, 2), 2**60)}, "too long for float64"),
        ({"data": ONES[:0]}, {"data": ONES[:0]}, "the iterator gave no rows"),
    ],
)
def test_batches_that_do_not_fit_together(first, second, message):
    with pytest.raises(ValueError, match=message):
        xgb.QuantileDMatrix(Listed([{"data": ONES} | first, {"data": ONES} | second]))


def test_a_last_batch_that_returns_false_is_not_dropped_silently():
    class Hasty(Listed):
        def next(self, input_data):
            return super().next(input_data) and self.at < len(self.batches)

    with pytest.raises(ValueError, match=r"batch 1: .* called input_data 1 times and returned False"):
        xgb.DMatrix(Hasty([{"data": ONES}] * 2))


def test_what_needs_the_whole_table(table, tmp_path):
    X, y = (array[:500] for array in table)
    source = split((0, 200, 500), tmp_path / "cache", data=X, label=np.column_stack([y, -y]))
    for params in ({"tree_method": "approx"}, {"tree_method": "exact"}):
        assert_same(fit(xgb.QuantileDMatrix(source), **params), fit(xgb.DMatrix(X, np.column_stack([y, -y])), **params))
        with pytest.raises(ValueError, match="use a QuantileDMatrix"):
            fit(xgb.DMatrix(source), **params)
    with pytest.raises(ValueError, match="takes a DataIter, not ndarray"):
        xgb.ExtMemQuantileDMatrix(X)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(xgb.QuantileDMatrix(source))


@pytest.mark.parametrize("name", ["DataIter", "ExtMemQuantileDMatrix"])
def test_the_signatures_are_xgboosts(name, xgboost):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters.values() for module in (xgb, xgboost))
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


def files_in(folder):
    """This process's open files there, named or not."""
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    return [link.stat() for link in links if str(link.readlink()).startswith(str(folder))]


@on_linux
def test_pages_are_private_and_go_with_the_matrix(table, tmp_path):
    matrix = xgb.ExtMemQuantileDMatrix(split(cache_prefix=str(tmp_path / "cache"), data=table[0], label=table[1]))
    booster = fit(matrix)
    (file,) = files_in(tmp_path)
    assert file.st_size > 30 * N_ROWS
    assert (file.st_mode & 0o077, file.st_nlink, [*tmp_path.iterdir()]) == (0, 0, [])
    del matrix
    gc.collect()
    assert booster.num_boosted_rounds() == 3
    assert not files_in(tmp_path)


@on_linux
@pytest.mark.parametrize("failing_run", [2, 3])
def test_pages_are_removed_after_an_error(failing_run, table, tmp_path):
    class Failing(Listed):
        def next(self, input_data):
            if self.n_runs == failing_run and self.at == 5:
                raise KeyError("the source broke")
            return super().next(input_data)

    with pytest.raises(KeyError, match="the source broke") as kept:
        xgb.ExtMemQuantileDMatrix(Failing(split(data=table[0]).batches, tmp_path))
    assert kept.traceback
    assert not files_in(tmp_path)


@on_linux
def test_a_disk_without_room_is_a_clear_error(table, tmp_path):
    import resource

    source = split(cache_prefix=tmp_path, data=table[0])
    xgb.ExtMemQuantileDMatrix(source)  # the kernel cache must be written before the limit is set
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"cannot write pages to '{tmp_path}'.*cache_prefix") as error:
            xgb.ExtMemQuantileDMatrix(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert error.value.errno == errno.EFBIG
    assert not files_in(tmp_path)


def test_a_missing_folder_is_refused_before_any_reading(tmp_path):
    source = Listed([{"data": ONES}], tmp_path / "absent" / "cache")
    with pytest.raises(FileNotFoundError, match="absent"):
        xgb.ExtMemQuantileDMatrix(source)
    assert source.n_runs == 0
