"""Exported trees give Hornbeam's margins, bit for bit."""

from dataclasses import replace

import numpy as np
import pytest

import hornbeam as xgb
from hornbeam.api.onnx.export import to_onnx
from hornbeam.data.schema import Categories, Schema
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model
from hornbeam.model.prediction.predictor import predict_margins
from hornbeam.model.tree import LEAF, NODE, Tree, to_words
from tests.api.onnx.scoring import outputs_of
from tests.model.generated import LEVELS, NUMBERS, PRECISE, SCHEMA, random_forest, random_table

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4))
Y = X[:, 0] * X[:, 1] + X[:, 2]
X[RANDOM.random(X.shape) < 0.1] = np.nan


def exported(schema, forest):
    return to_onnx(Model(schema, forest, "reg:squarederror", {}, forest.intercept))


def assert_identical(booster, rows):
    np.testing.assert_array_equal(
        *outputs_of(booster.to_onnx(), rows), booster.inplace_predict(rows, strict_shape=True)
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_forests_agree_on_infinities_and_on_either_side_of_each_threshold(seed):
    forest, table = random_forest(seed), random_table(3000)
    with np.errstate(over="ignore", invalid="ignore"):
        halfway = (NUMBERS + np.nextafter(NUMBERS.astype(np.float32), np.float32(-np.inf))) / 2
    edges = [*halfway, *np.nextafter(halfway, np.inf), *np.nextafter(halfway, -np.inf), 1e300, -1e300]
    table.dense[:1500, :LEVELS] = np.random.default_rng(seed).choice(edges, (1500, LEVELS))
    table.dense[:50, PRECISE] = np.inf
    table.dense[:, LEVELS] = np.where(table.columns[LEVELS] < 0, np.nan, 2 * table.columns[LEVELS])
    (found,) = outputs_of(exported(SCHEMA, forest), table.dense)
    np.testing.assert_array_equal(found, predict_margins(forest, table).T)


@pytest.mark.parametrize("seed", range(4))
def test_small_sets_over_equal_leaves_keep_their_own_way_for_missing_values(seed):
    """ONNX Runtime merges neighbouring tests of small sets that lead to equal leaves."""
    random = np.random.default_rng(seed)
    forest, table = random_forest(seed), random_table(2000)
    for i, tree in enumerate(forest.trees):
        tree.nodes["feature"], tree.nodes["categorical"], tree.nodes["set_words"] = LEVELS, True, 1
        tree.nodes["set_start"] = np.arange(len(tree.nodes))
        sets = random.integers(2**8, size=len(tree.nodes)).astype(np.uint32)
        forest.trees[i] = replace(tree, sets=sets, values=np.sign(tree.values))
    table.columns[LEVELS][:] = random.integers(-1, 10, 2000)
    table.dense[:, LEVELS] = np.where(table.columns[LEVELS] < 0, np.nan, 2 * table.columns[LEVELS])
    np.testing.assert_array_equal(*outputs_of(exported(SCHEMA, forest), table.dense), predict_margins(forest, table).T)


@pytest.mark.parametrize(
    ("params", "labels"),
    [
        ({"booster": "dart", "rate_drop": 0.3}, Y),
        ({"num_parallel_tree": 3, "subsample": 0.6}, Y),
        ({"tree_method": "exact", "gamma": 3}, Y),
        ({"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 100}, Y),
        ({"min_child_weight": 1000}, Y),
        ({}, np.c_[Y, -Y, Y**2]),
        ({"multi_strategy": "multi_output_tree"}, np.c_[Y, -Y, Y**2]),
        ({"max_depth": 1}, Y[:, None] + np.arange(70)),
        ({}, 1.7e9 + Y),
    ],
)
def test_each_kind_of_forest_agrees(params, labels):
    assert_identical(xgb.train(params, xgb.DMatrix(X, labels), 25), X)


def test_pruned_trees_agree():
    matrix = xgb.DMatrix(X, Y)
    pruning = {"process_type": "update", "updater": "prune", "gamma": 5}
    pruned = xgb.train(pruning, matrix, 5, xgb_model=xgb.train({}, matrix, 5))
    assert_identical(pruned, X)
    assert_identical(xgb.Booster(model_file=pruned.save_raw()), X)


def test_thousands_of_trees_do_not_drift():
    assert_identical(xgb.train({"max_depth": 2}, xgb.DMatrix(X, 1000 * Y), 3000), X)


def test_a_model_without_trees_gives_its_base_score():
    assert_identical(xgb.train({}, xgb.DMatrix(X, np.c_[Y, 1 + Y]), 0), X)


@pytest.mark.parametrize("n_rows", [0, 1])
def test_few_rows_are_scored(n_rows):
    booster = xgb.train({}, xgb.DMatrix(X, Y), 3)
    np.testing.assert_array_equal(
        outputs_of(booster.to_onnx(), X[:n_rows])[0][:, 0], booster.inplace_predict(X)[:n_rows]
    )


def test_a_split_lists_only_its_smaller_side():
    nodes = np.zeros(3, NODE)
    nodes["left"], nodes["right"] = (1, LEAF, LEAF), (2, LEAF, LEAF)
    nodes["categorical"][0], nodes["set_words"][0] = True, 2000
    tree = Tree(nodes, np.array([[0], [1], [2]], np.float32), to_words(np.arange(64_000) != 7))
    schema = Schema(1, categories={0: Categories(np.arange(64_003), coded=True)})
    one, many = (exported(schema, Forest(np.zeros(1, np.float32), trees=[tree] * count)) for count in (1, 101))
    assert many.ByteSize() - one.ByteSize() < 100 * 200
    assert outputs_of(many, np.array([7, 8, 63_999, 64_002]))[0].ravel().tolist() == [101, 202, 202, 101]
