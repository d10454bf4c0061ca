"""The GPU must grow the CPU's model, bit for bit."""

import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from tests.data.binning.columns import delays
from tests.docs.reader import follow_page
from tests.gpu.tables import mixed, numbers
from tests.learner.objectives.cases import CASES, labels_for

pytestmark = pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")


def assert_same_model(device, params, X, y, rounds=3, **info):
    cpu, gpu = (hb.train(params | {"device": name}, hb.DMatrix(X, y, **info), rounds) for name in ("cpu", device))
    assert len(cpu._model.forest.trees[0].nodes) > 3
    assert gpu.save_raw("json") == cpu.save_raw("json")


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 11, "min_child_weight": 0, "lambda": 0},
        {"alpha": 3, "max_delta_step": 0.7, "gamma": 2, "min_child_weight": 20},
        {"grow_policy": "lossguide", "max_leaves": 23, "max_depth": 0},
        {"subsample": 0.6, "colsample_bytree": 0.9, "seed": 3},
        {"colsample_bylevel": 0.7, "colsample_bynode": 0.7},
        {"monotone_constraints": (1, -1, 1), "interaction_constraints": [[0, 1], [1, 2, 3]]},
        {"subsample": 0.3, "sampling_method": "gradient_based"},
        {"max_bin": 700},
        {"max_bin": 5},
        {"extra_trees": True, "max_depth": 8, "colsample_bynode": 0.7, "subsample": 0.6},
        {"extra_trees": True, "max_bin": 700, "grow_policy": "lossguide", "max_leaves": 23, "max_depth": 0},
        {"extra_trees": True, "max_bin": 3, "monotone_constraints": (1, -1, 1, -1), "num_parallel_tree": 2},
    ],
    ids=str,
)
def test_numbers(cuda, params):
    assert_same_model(cuda, params, *numbers())


@pytest.mark.parametrize(
    "params",
    [{}, {"max_cat_to_onehot": 1, "max_cat_threshold": 6}, {"max_cat_to_onehot": 1000}, {"extra_trees": True}],
    ids=str,
)
def test_categories_and_precise_columns(cuda, params):
    assert_same_model(cuda, params, *mixed())


@pytest.mark.parametrize("layout", [np.asfortranarray, lambda X: X[::-1, ::2], lambda X: X.astype(np.float64)])
def test_several_tiles_in_any_layout(cuda, layout):
    X, y = numbers(1500, 70)
    assert_same_model(cuda, {"max_depth": 4}, layout(X), y, missing=1.0)


def test_few_rows_and_outliers_use_wide_sums(cuda):
    assert_same_model(cuda, {}, *numbers(300))
    X, y = numbers()
    y[7] = 1e9
    assert_same_model(cuda, {"lambda": 0}, X, y)


def test_random_thresholds_of_several_tiles_with_zero_and_negative_hessians(cuda):
    X, y = numbers(1500, 70)
    hessians = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], len(y), p=[0.15, 0.35, 0.5])
    cpu, gpu = (
        hb.train({"extra_trees": True, "device": name}, hb.DMatrix(X, y), 2, obj=lambda fit, _: (fit - y, hessians))
        for name in ("cpu", cuda)
    )
    assert len(cpu._model.forest.trees[0].nodes) > 15
    assert gpu.save_raw("json") == cpu.save_raw("json")


def test_weights(cuda):
    X, y = numbers(40_000, 4)
    assert_same_model(cuda, {"max_depth": 3}, X, y, weight=np.random.default_rng(2).integers(0, 9, len(y)) / 4)


@pytest.mark.parametrize("n_rows", [20_000, 40_000])  # one block, and two
def test_long_tails_with_ties(cuda, n_rows):
    random = np.random.default_rng(0)
    X = np.column_stack([delays(random, n_rows), np.minimum(random.lognormal(size=n_rows), 50)])
    y = X.sum(axis=1)
    X[::100, 1] = np.nan
    assert_same_model(cuda, {"max_depth": 8, "lambda": 0}, X, y)


def test_sums_beyond_32_bits(cuda):
    X, y = numbers(700_000, 4)
    X[:, 3] = X[:, 3] > 2  # one cell takes nearly every row
    assert_same_model(cuda, {"max_depth": 2}, X, y, rounds=1)


@pytest.mark.parametrize(
    ("params", "classes"),
    [
        ({"objective": "binary:logistic", "scale_pos_weight": 2}, [0]),
        ({"objective": "multi:softprob", "num_class": 3}, [-1, 1]),
    ],
    ids=["logistic", "softmax"],
)
def test_objectives(cuda, params, classes):
    X, y = numbers()
    assert_same_model(cuda, params, X, np.digitize(y, classes), weight=np.linspace(1, 2, len(y)))


@pytest.mark.parametrize(
    "case", ["quantiles", "cox", "expectiles", "squared_log", "squared_log1p", "normal", "poisson", "aft"]
)
def test_objectives_that_need_the_host_or_constants(cuda, case):
    X, y = numbers()
    labels = {"label": None} | labels_for(case, np.exp(y / 4))
    assert_same_model(cuda, CASES[case] | {"max_depth": 3}, X, labels.pop("label"), **labels)


@pytest.mark.parametrize(
    "way", [{"monotone_constraints": (1, -1), "num_parallel_tree": 2}, {"rate_drop": 0.5, "subsample": 0.7}], ids=str
)
def test_refitted_leaves(cuda, way):
    assert_same_model(cuda, {"objective": "reg:absoluteerror", "max_depth": 3} | way, *numbers(1500), rounds=4)


def test_rotated_features(cuda):
    X, y = numbers(200)
    flags = 1.0 * np.hstack([X > -0.5, X > 0.5])
    assert_same_model(cuda, {"objective": "reg:absoluteerror", "max_depth": 2}, flags, y, rounds=27)


def test_scores_and_training_on(cuda):
    (X, y), held_out = numbers(), hb.DMatrix(*numbers(500, seed=1))
    histories = []
    for device in ("cpu", cuda):
        train, history = hb.QuantileDMatrix(X, y), {}
        first = hb.train({"device": device}, train, 2)
        evals = [(train, "train"), (held_out, "held_out")]
        hb.train({"device": device}, train, 2, evals=evals, evals_result=history, verbose_eval=False, xgb_model=first)
        histories.append(history)
    assert histories[0] == histories[1]


def test_constant_columns_give_one_leaf(cuda):
    booster = hb.train({"device": cuda}, hb.DMatrix(np.ones((10, 2)), np.arange(10.0)), 1)
    assert len(booster._model.forest.trees[0].nodes) == 1


def test_sparse_data_is_refused(cuda):
    with pytest.raises(ValueError, match="sparse data cannot be used with device='cuda'"):
        hb.train({"device": cuda}, hb.DMatrix(scipy.sparse.eye(5).tocsr(), np.arange(5)), 1)


def test_no_gpu_is_a_clear_error(without_gpu):
    with pytest.raises(ValueError, match="device='cuda'"):
        hb.train({"device": "cuda"}, hb.DMatrix(*numbers(10)), 1)


def test_trees_that_outgrow_their_first_arrays(cuda):
    params, (X, y) = {"max_depth": 0, "min_child_weight": 0, "lambda": 0}, numbers(1500)
    assert len(hb.train(params, hb.DMatrix(X, y), 1)._model.forest.trees[0].nodes) > 2048
    assert_same_model(cuda, params, X, y, rounds=2)


def test_the_manuals_example(cuda, tmp_path):
    names = follow_page("docs/gpu.md", tmp_path)
    on_the_cpu = hb.train({}, hb.DMatrix(names["X"], names["y"]), 10)
    np.testing.assert_array_equal(names["predictions"], on_the_cpu.inplace_predict(names["X_new"]))


@pytest.mark.parametrize("objective", ["count:poisson", "reg:squaredlog1perror", "reg:normal", "binary:logistic"])
def test_amounts_far_from_zero_and_a_scarce_class_give_the_cpus_model(cuda, objective):
    X, y = numbers()
    labels = y >= np.sort(y)[-12] if objective == "binary:logistic" else 1.7e9 + 1000 * y.astype(float)
    assert_same_model(cuda, {"objective": objective, "max_depth": 3}, X, labels)


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:absoluteerror"])
def test_missing_labels(cuda, objective):
    X, y = numbers(600)
    labels = np.stack([y, -y], axis=1)
    labels[::3, 0] = labels[::2, 1] = np.nan
    assert_same_model(cuda, {"objective": objective, "max_depth": 3}, X, labels, rounds=2)
