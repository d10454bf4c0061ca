import weakref
from dataclasses import replace
from itertools import combinations, pairwise, product
from math import factorial

import numpy as np
import pytest
from scipy import sparse

from hornbeam.data.schema import Categories, Schema
from hornbeam.data.table import Table
from hornbeam.model.forest import Forest
from hornbeam.model.prediction.predictor import predict_leaves, predict_margins
from hornbeam.model.shap.explain import explain
from hornbeam.model.shap.trees import shap_trees_of
from hornbeam.model.tree import LEAF, NODE, Tree, to_words
from hornbeam.runtime.parallel import interruptible
from tests.model.generated import random_forest, random_table, random_tree

KINDS = ["contributions", "approximate", "interactions"]


def covered_forest(seed):
    """Covers that differ by orders of magnitude, and whole subtrees that have none."""
    forest, rng = random_forest(seed), np.random.default_rng(seed)

    def cover(nodes, i):
        node = nodes[i]
        if node["left"] == LEAF:
            node["cover"] = rng.choice([0, 0, 1e-6, 1, 3, 10, 1e5])
        else:
            node["cover"] = cover(nodes, node["left"]) + cover(nodes, node["right"])
        return node["cover"]

    for tree in forest.trees:
        cover(tree.nodes, 0)
    return forest


def directions(tree, table, precise):
    """By split, whether each row goes left, as the predictor has it."""
    splits = np.flatnonzero(tree.nodes["left"] != LEAF)
    stumps = Forest(np.zeros(1, np.float32), precise=precise)
    for i in splits:
        nodes = tree.nodes[[i, i, i]]
        nodes["left"], nodes["right"] = [1, LEAF, LEAF], [2, LEAF, LEAF]
        stumps.add_round([Tree(nodes, np.zeros((3, 1), np.float32), tree.sets)])
    return dict(zip(splits, predict_leaves(stumps, table).T == 1, strict=True))


def expectation(tree, goes_left, known, i=0):
    """(rows or 1, width): the mean leaf when only some features are known."""
    node = tree.nodes[i]
    if node["left"] == LEAF:
        return tree.values[i][None].astype(np.float64) * tree.weight
    share = tree.nodes[node["left"]]["cover"] / node["cover"] if node["cover"] else 0.5
    left = goes_left[i][:, None] if node["feature"] in known else share
    below = [expectation(tree, goes_left, known, node[side]) for side in ("left", "right")]
    return left * below[0] + (1 - left) * below[1]


def brute_force(forest, table):
    """Shapley values and interaction values from their definitions, over every set of features."""
    n = table.schema.n_features
    sets = [frozenset(chosen) for size in range(n + 1) for chosen in combinations(range(n), size)]
    worth = {known: np.tile(forest.intercept.astype(np.float64), (table.n_rows, 1)) for known in sets}
    for tree in forest.trees:
        goes_left = directions(tree, table, forest.precise)
        for known in sets:
            worth[known][:, tree.output :][:, : tree.values.shape[1]] += expectation(tree, goes_left, known)
    values = np.zeros((table.n_rows, forest.n_outputs, n + 1))
    pairs = np.zeros((*values.shape, n + 1))
    values[..., n] = worth[frozenset()]
    for known in sets:
        size, others = len(known), sorted(set(range(n)) - known)
        for i in others:
            values[..., i] += (worth[known | {i}] - worth[known]) * factorial(size) * factorial(n - size - 1)
        for i, j in combinations(others, 2):
            joint = worth[known | {i, j}] - worth[known | {i}] - worth[known | {j}] + worth[known]
            pairs[..., i, j] += joint * factorial(size) * factorial(n - size - 2) / (2 * factorial(n - 1))
    values[..., :n] /= factorial(n)
    pairs = pairs + pairs.swapaxes(2, 3)
    pairs[..., range(n + 1), range(n + 1)] = values - pairs.sum(axis=3)
    return values, pairs


def chain(features, leaf_share, rng):
    """Each split sends the values below 0 to a leaf, which has a part of the cover."""
    nodes = np.zeros(2 * len(features) + 1, NODE)
    nodes["left"] = nodes["right"] = LEAF
    splits = nodes[:-1:2]
    splits["left"], splits["right"] = np.arange(1, len(nodes), 2), np.arange(2, len(nodes), 2)
    splits["feature"], nodes["cover"][::2] = features, (1 - leaf_share) ** np.arange(len(features) + 1)
    nodes["cover"][1::2] = splits["cover"] * leaf_share
    values = rng.normal(size=(len(nodes), 1)).astype(np.float32)
    return Tree(nodes, values, np.zeros(0, np.uint32))


def forest_of(tree):
    return Forest(np.zeros(1, np.float32), trees=[tree], round_starts=[0, 1])


@pytest.mark.parametrize(("seed", "kind"), [(0, "dense"), (1, "zeros"), (2, "holes")])
def test_values_equal_their_definitions(seed, kind):
    forest, table = covered_forest(seed), random_table(150, kind)
    values, pairs = brute_force(forest, table)
    np.testing.assert_allclose(explain(forest, table), values, atol=3e-6)
    np.testing.assert_allclose(explain(forest, table, "interactions"), pairs, atol=3e-6)


def test_paths_of_more_features_than_a_short_rule_integrates():
    rng = np.random.default_rng(0)
    forest = forest_of(chain([*range(11), 3, 7], 0.6, rng))
    table = Table(Schema(11), 20, dense=rng.normal(1.5, size=(20, 11)))
    values, pairs = brute_force(forest, table)
    np.testing.assert_allclose(explain(forest, table), values, atol=2e-6)
    np.testing.assert_allclose(explain(forest, table, "interactions"), pairs, atol=2e-6)


@pytest.mark.parametrize("leaf_share", [1e-6, 0.01, 0.5, 0.9])
def test_two_hundred_features_on_one_path_share_equally(leaf_share):
    """Only the last leaf is not 0, so for a row that reaches it all features are alike."""
    tree, n = chain(range(200), leaf_share, np.random.default_rng(0)), 200
    tree.values[:-1], tree.values[-1] = 0, 1
    table, mean = Table(Schema(n), 1, dense=np.ones((1, n))), (1 - leaf_share) ** n
    np.testing.assert_allclose(explain(forest_of(tree), table)[0, 0, :n], (1 - mean) / n, rtol=1e-4)
    pair = leaf_share * (1 - (1 - leaf_share) ** (n - 1)) / (2 * (n - 1))
    np.testing.assert_allclose(explain(forest_of(tree), table, "interactions")[0, 0, 0, 1:n], pair, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_very_deep_tree_adds_up(kind):
    rng = np.random.default_rng(0)
    forest = forest_of(chain(rng.integers(80, size=3000), 0.1, rng))
    table = Table(Schema(80), 40, dense=rng.normal(2.5, size=(40, 80)))
    totals = explain(forest, table, kind).reshape(40, -1).sum(axis=1)
    np.testing.assert_allclose(totals, predict_margins(forest, table)[0], atol=1e-4)  # 3,000 roundings


def test_a_huge_leaf_with_a_tiny_cover_blurs_no_other_row():
    rng = np.random.default_rng(0)
    tree, table = chain(range(5), 1e-7, rng), Table(Schema(5), 1, dense=np.ones((1, 5)))
    tree.values[1::2] *= 1e7
    np.testing.assert_allclose(explain(forest_of(tree), table), brute_force(forest_of(tree), table)[0], atol=2e-6)


@pytest.mark.parametrize("n_levels", [5, 700, 5000])
@pytest.mark.parametrize("kind", KINDS)
def test_sets_of_any_size(kind, n_levels):
    rng = np.random.default_rng(0)
    tree = replace(chain([0], 0.3, rng), sets=to_words(rng.random(n_levels) < 0.5))
    tree.nodes["categorical"], tree.nodes["set_words"] = True, len(tree.sets)
    schema = Schema(1, categories={0: Categories(np.arange(n_levels + 100))})
    table = Table(schema, n_levels + 101, {0: np.arange(-1, n_levels + 100)})
    totals = explain(forest_of(tree), table, kind).reshape(table.n_rows, -1).sum(axis=1)
    np.testing.assert_allclose(totals, predict_margins(forest_of(tree), table)[0], atol=1e-6)


def test_approximate_contributions_are_the_steps_in_the_mean():
    forest, table = covered_forest(3), random_table(70)
    expected = np.zeros((70, 3, 7))
    expected[..., 6] = forest.intercept
    for tree in forest.trees:
        goes_left, own = directions(tree, table, forest.precise), expected[:, tree.output :][:, : tree.values.shape[1]]
        means = [expectation(tree, goes_left, (), i)[0] for i in range(len(tree.nodes))]
        own[..., 6] += means[0]
        for row in range(70):
            path = [0]
            while path[-1] in goes_left:
                path.append(tree.nodes[path[-1]]["left" if goes_left[path[-1]][row] else "right"])
            for above, below in pairwise(path):
                own[row, :, tree.nodes[above]["feature"]] += means[below] - means[above]
    np.testing.assert_allclose(explain(forest, table, "approximate"), expected, atol=3e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_threads_batches_and_other_rows_change_nothing(kind, monkeypatch):
    forest, table = covered_forest(4), random_table(333)
    whole = explain(forest, table, kind, nthread=1)
    monkeypatch.setattr(interruptible, "_SLICE_SECONDS", 0)
    np.testing.assert_array_equal(explain(forest, table, kind, nthread=2), whole)
    for rows in (np.arange(0), np.array([200]), np.arange(300, 320)):
        np.testing.assert_array_equal(explain(forest, table.take(rows), kind), whole[rows])


@pytest.mark.parametrize("kind", KINDS)
def test_a_few_rows_of_a_large_forest_get_the_bits_that_they_have_in_a_batch(kind):
    forest, rng, table = Forest(np.zeros(1, np.float32)), np.random.default_rng(0), random_table(100)
    forest.add_round([random_tree(rng, 200, 1, 0) for _ in range(50)])
    assert len(shap_trees_of(forest).chunk_starts) > 3
    whole = explain(forest, table, kind, nthread=1)
    for nthread, rows in product((1, 2), ([3], [4], range(16), range(20, 37))):
        np.testing.assert_array_equal(explain(forest, table.take(np.array(rows)), kind, nthread=nthread), whole[rows])


def test_no_rows_or_results_are_held_after_a_call():
    forest, table = covered_forest(0), random_table(3)
    held = weakref.ref(table), weakref.ref(explain(forest, table))
    del table
    assert [reference() for reference in held] == [None, None]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rounds", [None, range(0), range(1), range(2, 5)])
def test_rounds_base_margins_and_offsets_add_up(kind, rounds):
    forest, table = covered_forest(5), random_table(40)
    start = np.random.default_rng(0).normal(size=(3, 40)).astype(np.float32)
    totals = explain(forest, table, kind, rounds, start).reshape(40, 3, -1).sum(axis=2)
    np.testing.assert_allclose(totals, predict_margins(forest, table, rounds, start).T, atol=1e-5)
    forest.offset = np.array([1e9, 0, -1e9])
    totals = explain(forest, table, kind, rounds).reshape(40, 3, -1).sum(axis=2)
    np.testing.assert_allclose(totals, predict_margins(forest, table, rounds).T, atol=1e-5, rtol=0)


def test_the_converted_trees_are_kept_until_the_trees_change():
    forest = covered_forest(6)
    converted = shap_trees_of(forest)
    assert shap_trees_of(forest) is converted
    del forest.trees[forest.round_starts[3] :], forest.round_starts[4:]
    assert len(shap_trees_of(forest).splits) == 6


def test_an_impossible_result_is_refused():
    table = Table(Schema(10**7), 100, sparse=sparse.csr_array((100, 10**7)))
    with pytest.raises(ValueError, match=r"interactions of shape \(100, 1, 10000001, 10000001\).*fewer rows"):
        explain(Forest(np.zeros(1, np.float32)), table, "interactions")
