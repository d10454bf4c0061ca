from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from hornbeam.data.schema import Categories, Schema
from hornbeam.data.table import Table
from hornbeam.model.forest import Forest
from hornbeam.model.prediction.evaluation_update import PartitionPredictor
from hornbeam.model.prediction.masks import MOST_COMPARISONS, MaskPlan
from hornbeam.model.prediction.predictor import Predictor, predict_leaves, predict_margins, predictor_for
from hornbeam.model.prediction.running_margins import RunningMargins
from hornbeam.model.tree import LEAF, NODE, Tree
from hornbeam.runtime.parallel.team import team
from tests.model.generated import LEVELS, N_LEVELS, NUMBERS, PRECISE, random_forest, random_table, random_tree


def use_masks(monkeypatch, wanted):
    monkeypatch.setattr(Predictor, "plan_for", lambda own, _, threads: MaskPlan(own.flat, threads) if wanted else None)


@pytest.fixture(params=["walk", "masks"])
def each_form(request, monkeypatch):
    use_masks(monkeypatch, request.param == "masks")


def slow_leaf(tree, row):
    i = 0
    while (node := tree.nodes[i])["left"] != LEAF:
        value = row[node["feature"]]
        if np.isnan(value):
            left = node["missing_left"]
        elif node["categorical"]:
            word, bit = divmod(int(value), 32)
            left = word >= node["set_words"] or not int(tree.sets[node["set_start"] + word]) >> bit & 1
        else:
            value = min(value, np.finfo(np.float32).max.item())  # an infinite threshold is above every value
            left = (value if node["feature"] == PRECISE else np.float32(value)) < node["threshold"]
        i = node["left"] if left else node["right"]
    return i


@pytest.mark.usefixtures("each_form")
@pytest.mark.parametrize(
    ("n_rows", "kind"), [(0, "dense"), (1, "dense"), (1100, "dense"), (600, "zeros"), (600, "holes")]
)
def test_leaves_and_margins_equal_a_plain_walk(n_rows, kind):
    forest, table = random_forest(0), random_table(n_rows, kind)
    rows = np.column_stack([table.values(j) for j in range(6)])
    leaves = np.array([[slow_leaf(tree, row) for tree in forest.trees] for row in rows], int).reshape(n_rows, 12)
    margins = np.tile(forest.intercept, (n_rows, 1))
    for tree, reached in zip(forest.trees, leaves.T, strict=True):
        margins[:, tree.output :][:, : tree.values.shape[1]] += tree.values[reached] * np.float32(tree.weight)
    for nthread in (1, 2):
        np.testing.assert_array_equal(predict_leaves(forest, table, nthread=nthread), leaves)
        np.testing.assert_array_equal(predict_margins(forest, table, nthread=nthread), margins.T)


@pytest.mark.usefixtures("each_form")
@pytest.mark.parametrize("kind", ["dense", "zeros", "holes"])
@pytest.mark.parametrize("precise", [frozenset(), frozenset([PRECISE])])
def test_running_margins_equal_each_prefix_of_the_forest(kind, precise):
    forest, table = replace(random_forest(1), precise=precise), random_table(1300, kind)
    running = RunningMargins(table, predict_margins(forest, table, range(0)))
    with team(2) as threads:
        for i in range(forest.n_rounds):
            running.add(forest.trees_of(range(i, i + 1)), precise, threads)
            np.testing.assert_array_equal(running.margins, predict_margins(forest, table, range(i + 1)))


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("n_rows", [1, 17, 1300, 20_000])
def test_partitioning_gives_the_margins_of_a_prediction(n_rows, width):
    rng, forest, table = np.random.default_rng(0), Forest(np.zeros(3, np.float32)), random_table(n_rows)
    table.columns[LEVELS][::9] = N_LEVELS  # a level that the model does not know
    margins = predict_margins(forest, table)
    with team(2) as threads:
        predictor = PartitionPredictor(table, margins, threads)
        for n_splits in (0, 1, 5, 40, 900):
            forest.add_round(trees := [random_tree(rng, n_splits, width, output) for output in (1, 0, 1)])
            predictor.add(trees, threads)
            np.testing.assert_array_equal(margins, predict_margins(forest, table))


def test_masks_equal_the_walk_for_any_number_of_leaves(monkeypatch):
    rng, forest, table = np.random.default_rng(0), Forest(np.zeros(1, np.float32)), random_table(700)
    forest.add_round([random_tree(rng, n_splits, 1, 0) for n_splits in [*range(34), 255, 256, 257, 5000]])
    results = []
    for wanted in (False, True):
        use_masks(monkeypatch, wanted)
        results.append(np.c_[predict_leaves(forest, table), predict_margins(forest, table)[0]])
    np.testing.assert_array_equal(*results)


def balanced_forest(depth):
    """One full tree that sends the value ``i`` to leaf ``i``."""
    nodes, inner = np.zeros(2 ** (depth + 1) - 1, NODE), np.arange(2**depth - 1)
    nodes["left"] = nodes["right"] = LEAF
    nodes["left"][inner], nodes["right"][inner] = 2 * inner + 1, 2 * inner + 2
    nodes["threshold"][inner] = np.concatenate([(np.arange(2**d) + 0.5) * 2 ** (depth - d) for d in range(depth)])
    tree = Tree(nodes, np.ones((len(nodes), 1), np.float32), np.empty(0, np.uint32))
    return Forest(np.zeros(1, np.float32), trees=[tree], round_starts=[0, 1])


@pytest.mark.usefixtures("each_form")
def test_every_leaf_of_the_largest_tree_that_masks_allow():
    values = np.random.default_rng(0).permutation(2**16)[:2000]
    leaves = predict_leaves(balanced_forest(16), Table(Schema(1), len(values), {0: values}))
    np.testing.assert_array_equal(leaves[:, 0], 2**16 - 1 + values)


def test_masks_are_planned_once_and_only_when_they_repay_it():
    small, huge = predictor_for(random_forest(0)), predictor_for(balanced_forest(17))
    with team(1) as threads:
        assert small.plan_for(500, threads) is None
        plan = small.plan_for(100_000, threads)
        assert plan is not None
        assert small.plan_for(500, threads) is plan
        assert small.plan_for(2, threads) is None
        assert huge.plan_for(10**9, threads) is None


def test_too_many_distinct_comparisons_are_left_to_the_walk():
    trees = [balanced_forest(12).trees[0] for _ in range(70)]
    for i, tree in enumerate(trees):
        tree.nodes["feature"] = i
    predictor = Predictor(trees, frozenset())
    with team(1) as threads:
        assert len(MaskPlan(predictor.flat, threads).order) == MOST_COMPARISONS
        assert predictor.plan_for(10**9, threads) is None


def test_a_base_margin_replaces_intercept_and_offset():
    forest, table = random_forest(2), random_table(50)
    whole, early = predict_margins(forest, table), predict_margins(forest, table, range(2))
    forest.offset = np.full(3, 1e9)
    np.testing.assert_array_equal(predict_margins(forest, table, range(2, 6), early), whole)
    np.testing.assert_array_equal(predict_margins(forest, table), whole.astype(np.float64) + 1e9)


def test_slices_and_cuts_predict_like_ranges():
    forest, table = random_forest(3), random_table(50)
    odd, early = predict_margins(forest, table, range(1, 6, 2)), predict_margins(forest, table, range(4))
    np.testing.assert_array_equal(predict_margins(forest.sliced(range(1, 6, 2)), table), odd)
    predict_margins(forest, table)
    del forest.trees[8:], forest.round_starts[5:]
    np.testing.assert_array_equal(predict_margins(forest, table), early)
    with pytest.raises(ValueError, match="the model has 4"):
        predict_margins(forest, table, range(5))


@pytest.mark.parametrize("unknown_is_missing", [True, False])
def test_adopted_levels_go_where_unknown_ones_went(unknown_is_missing):
    old = Schema(6, categories={LEVELS: Categories(np.arange(N_LEVELS) * 2, True, unknown_is_missing)})
    new = Schema(6, categories={LEVELS: Categories(np.arange(2 * N_LEVELS), True, unknown_is_missing)})
    forest, table = random_forest(4), random_table(400)
    codes = np.random.default_rng(0).integers(2 * N_LEVELS, size=400)
    positions = np.where(codes % 2, -1 if unknown_is_missing else N_LEVELS, codes // 2)
    before = predict_leaves(forest, replace(table, schema=old, columns={LEVELS: positions}))
    forest.adopt(old, new)
    np.testing.assert_array_equal(predict_leaves(forest, replace(table, schema=new, columns={LEVELS: codes})), before)


def test_making_features_precise_changes_no_leaf():
    forest, table = random_forest(5), random_table(2000)
    finite = NUMBERS[1:-1]
    middles = (finite + np.nextafter(finite.astype(np.float32), np.float32(-np.inf))) / 2
    edges = [*middles, *np.nextafter(middles, np.inf), *np.nextafter(middles, -np.inf), -1e300, 1e300, *NUMBERS]
    table.dense[:, :3] = np.random.default_rng(0).choice(edges, (2000, 3))
    before = predict_leaves(forest, table)
    forest.make_precise(frozenset([0, 1, 2]))
    assert forest.precise == {0, 1, 2, PRECISE}
    np.testing.assert_array_equal(predict_leaves(forest, table), before)


@pytest.mark.usefixtures("each_form")
def test_a_forest_of_many_nodes_on_a_wide_sparse_table():
    """Enough nodes for several batches of the flat, on features that collide in its hash table."""
    rng, forest, narrow = np.random.default_rng(0), Forest(np.zeros(1, np.float32)), random_table(200)
    forest.add_round([random_tree(rng, 100, 1, 0) for _ in range(100)])
    spread = np.arange(6) * 2**17
    wide_forest = Forest(forest.intercept)
    wide_forest.add_round([replace(tree, nodes=tree.nodes.copy()) for tree in forest.trees])
    for tree in wide_forest.trees:
        tree.nodes["feature"] = spread[tree.nodes["feature"]]
    entries = sparse.coo_array(narrow.dense)
    matrix = sparse.csr_array((entries.data, (entries.row, spread[entries.col])), (200, 2**20))
    schema = Schema(2**20, categories={spread[LEVELS]: narrow.schema.categories[LEVELS]})
    wide = Table(schema, 200, {spread[LEVELS]: narrow.columns[LEVELS]}, sparse=matrix)
    one_by_one = [predict_leaves(Forest(forest.intercept, trees=[tree]), narrow) for tree in forest.trees]
    np.testing.assert_array_equal(predict_leaves(wide_forest, wide), np.hstack(one_by_one))
