"""What is not a sound model is refused, with the cause."""

import json
import pickle
import tracemalloc

import pytest

from hornbeam.model.formats.files import dumps
from tests.model.formats.examples import FIXTURES, fixture, load, model_with_derived_features
from tests.model.formats.mutations import count_loadable

pytestmark = pytest.mark.filterwarnings("error")

TREES = "gradient_booster/model"
TREE = f"{TREES}/trees/1"


def change(parent, path, value):
    *steps, last = path.split("/")
    for step in steps:
        parent = parent[int(step) if isinstance(parent, list) else step]
    parent[int(last) if isinstance(parent, list) else last] = value


def edited(case, changes):
    document = json.loads(fixture(f"{case}.json"))
    for path, value in changes.items():
        change(document["learner"], path, value)
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("case", "path", "value", "cause"),
    [
        ("logistic", f"{TREE}/left_children/1", 0, "node 1 of tree 1 has a child that is the root"),
        ("logistic", f"{TREE}/left_children/1", 1, "cycle"),
        ("logistic", f"{TREE}/right_children/0", 99, "node 0 of tree 1 has a child .* outside"),
        ("logistic", f"{TREE}/right_children/0", -1, "outside"),
        ("logistic", f"{TREE}/left_children/0", -1, "cut off from the root"),
        ("logistic", f"{TREE}/left_children/0", 1.5, "left_children should hold 32-bit integers"),
        ("logistic", f"{TREE}/left_children/0", 2**32 + 1, "32-bit integers"),
        ("logistic", f"{TREE}/left_children/0", {}, "only numbers"),
        ("logistic", f"{TREE}/split_indices/0", 4, "not among the model's 4"),
        ("logistic", f"{TREE}/split_indices/0", -1, "not among the model's 4"),
        ("logistic", f"{TREE}/split_conditions/0", float("nan"), "threshold of NaN"),
        ("targets", f"{TREE}/split_conditions/14", 1e39, "leaf's value is infinite"),
        ("logistic", f"{TREE}/default_left", [0], "default_left of tree 1 has 1 items"),
        ("logistic", f"{TREE}/tree_param/num_nodes", "200000000", "not 200000000"),
        ("logistic", f"{TREE}/tree_param/num_nodes", "9" * 12, "num_nodes should be a whole number"),
        ("logistic", f"{TREE}/tree_param/num_nodes", "0", "no nodes"),
        ("logistic", f"{TREES}/tree_info/2", 1, "tree 2 adds to an output"),
        ("logistic", f"{TREES}/iteration_indptr/1", 7, "rounds"),
        ("logistic", f"{TREES}/gbtree_model_param/num_trees", "4", "declares 4 trees and holds 3"),
        ("logistic", "learner_model_param/num_class", "2000000000", "num_class should be"),
        ("logistic", "learner_model_param/base_score", "[1,2]", "base_score should be"),
        ("targets", "learner_model_param/base_score", "inf", "intercept is infinite"),
        ("logistic", "feature_names", ["a"], "4 feature names"),
        ("logistic", "feature_types", list("cccc"), "both as a number and as a category"),
        ("logistic", "gradient_booster/name", "gblinear", "'gblinear'.*only tree models"),
        ("dropout", f"{TREES}/weight_drop", [1.0], "weight_drop"),
        ("vectors", f"{TREES}/tree_info/0", 1, "tree 0 adds to an output"),
        ("vectors", f"{TREE}/leaf_weights", [1.0, 2.0], "leaf weight that is not there"),
        ("codes", f"{TREE}/categories_segments/0", 1000, "category segment"),
        ("codes", f"{TREE}/categories_sizes/0", -1, "category segment"),
        ("codes", f"{TREE}/categories_nodes/0", 99, "outside its tree"),
        ("codes", f"{TREE}/split_type/0", 0, "both as a number"),
        ("codes", f"{TREE}/categories_nodes/0", 1, "disagrees with split_type"),
        ("codes", f"{TREE}/categories/0", -5, "negative"),
        ("labels", f"{TREE}/categories/0", 2**31 - 1, "no label"),
        ("labels", f"{TREES}/cats/enc/2/offsets/1", 999, "offsets"),
        ("labels", f"{TREES}/cats/enc/3/values/0", 3, "same category label twice"),
    ],
)
def test_a_damaged_field_is_named(case, path, value, cause):
    with pytest.raises(ValueError, match=cause):
        load(edited(case, {path: value}))


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("features", [], "lists no derived feature"),
        ("features", [{}] * 8, "more derived features than features"),
        ("features", [{}] * 5, "described as a column"),
        ("features/0/kind", "cube", "unknown kind 'cube'"),
        ("features/0/columns", [0, 4], "a column that the model lacks"),
        ("features/0/columns", [-1, 0], "a column that the model lacks"),
        ("features/0/columns", [0, 1, 2], "an operation and two columns"),
        ("features/0/operation", "^", "an operation and two columns"),
        ("features/1/columns", [0, 0], "or one twice"),
        ("features/1/columns", [0, 1], "no scaling"),
        ("features/1/weights", [1], "a finite weight for each column"),
        ("features/1/weights", [1, 1e39], "a finite weight for each column"),
        ("features/2/values/0", float("nan"), "not finite"),
        ("features/3/keys", [1], "a value for each key"),
        ("scalings/0/factor", 1e39, "a scaling is not finite"),
    ],
)
def test_a_damaged_derived_feature_is_named(path, value, cause):
    document = json.loads(dumps(model_with_derived_features(), "json"))
    attributes = document["learner"]["attributes"]
    entry = json.loads(attributes["hornbeam"])
    change(entry["lasting"]["derived"], path, value)
    attributes["hornbeam"] = json.dumps(entry)
    with pytest.raises(ValueError, match=cause):
        load(json.dumps(document).encode())


def test_a_cycle_apart_from_the_root_is_refused():
    with pytest.raises(ValueError, match="node 1 of tree 1 is a split that is in a cycle"):
        load(edited("logistic", {f"{TREE}/left_children/0": 3, f"{TREE}/left_children/1": 1}))


def test_a_huge_leaf_width_is_refused_before_it_costs_memory():
    data = edited("vectors", {f"{TREE}/tree_param/size_leaf_vector": "10000000", f"{TREE}/base_weights": []})
    load(fixture("vectors.json"))  # compiling takes memory too
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="damaged"):
            load(data)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_huge_code_costs_no_memory():
    model = load(edited("codes", {f"{TREE}/categories/0": 2**31 - 1}))
    assert max(len(tree.sets) for tree in model.forest.trees) < 10


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (pickle.dumps({"learner": 1}), "a pickle"),
        (b"booster[0]:\n0:leaf=1\n", "a dump"),
        (b"0:[f0<0.5] yes=1,no=2", "a dump"),
        (b'[\n  { "nodeid": 0, "leaf": 1 }]', "a dump"),
        (b'{ "nodeid": 0, "leaf": 1 }', "a dump"),
        (b'{"name": "x"}', r"without a 'learner'.*'name'"),
        (b'{"learner": {"learner_train_param": {}}}', "save_config"),
        (b"binf\0\0\0?", "old binary format"),
        ((FIXTURES / "old-binary-1.7.6.model").read_bytes(), "old binary format"),
        (b"a,b\n1,2\n", "data that begins b'a,b"),
        (fixture("labels.json")[:-200], "cut short"),
        (fixture("labels.ubj")[:-2000], "cut short"),
        (fixture("labels.ubj") + b"x", "more follows"),
        (b'{"a":' + b"[" * 200_000, "nested"),
        (b"{i\x01a" + b"[" * 200_000, "nested"),
        (b"{i\x01a[$d#L\x7f" + b"\xff" * 7, "length"),
        (b"{i\x01a[#L\x7f" + b"\xff" * 7, "length"),
        (b"{i\x01a[$Z#L\x00" + b"\xff" * 7, "array of numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_data_is_told_from_a_model(data, cause):
    with pytest.raises(ValueError, match=cause):
        load(data)


def test_mutated_files_predict_safely_or_are_refused():
    assert 100 < count_loadable(1500) < 1000
