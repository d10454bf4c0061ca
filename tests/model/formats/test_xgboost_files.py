"""Files pass both ways between XGBoost and Hornbeam."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest

from hornbeam.data.inputs.conform import conform
from hornbeam.data.inputs.tables import to_table
from hornbeam.data.schema import Categories, Schema
from hornbeam.model.formats.files import dumps
from hornbeam.model.prediction.predictor import predict_leaves
from tests.model.formats.examples import (
    VERSIONS,
    facts,
    fixture,
    fixture_names,
    load,
    margins,
    model_with_every_addition,
    simple_model,
    stump,
)

pd = pytest.importorskip("pandas")

from tests.model.formats.fixtures.write_xgboost import frame, table  # noqa: E402

VALUES, TARGETS = table()
FILES = [(version, name) for version in VERSIONS for name in fixture_names(version)]
ENCODINGS = ("json", "ubj")


def case_of(version, name):
    """The input and the expected results of a fixture."""
    case = name.split(".")[0]
    return frame(VALUES) if case == "labels" else VALUES, json.loads(fixture(f"{case}.expected", version))


def in_xgboost(xgboost, model, encoding):
    return xgboost.Booster(model_file=bytearray(dumps(model, encoding, warn=False)))


@pytest.mark.parametrize(("version", "name"), FILES)
def test_a_file_from_xgboost_predicts_as_it_did_there(version, name):
    model, (data, expected) = load(fixture(name, version)), case_of(version, name)
    np.testing.assert_allclose(margins(model, data), expected["margins"], rtol=1e-6, atol=1e-6)
    leaves = predict_leaves(model.forest, conform(to_table(data), model.schema))
    np.testing.assert_array_equal(leaves, expected["leaves"])
    assert model.forest.n_rounds == 3
    assert model.schema.absent_is_missing
    assert facts(load(dumps(model, name.split(".")[1]))) == facts(model)


@pytest.mark.parametrize(("version", "name"), FILES)
def test_xgboost_predicts_the_same_from_our_copy(xgboost, version, name):
    model, (data, expected) = load(fixture(name, version)), case_of(version, name)
    if model.objective == "count:poisson":  # 3.5 leaves out a block that 3.4 needs
        model.objective_block = {"poisson_regression_param": {"max_delta_step": "0.7"}}
    booster = in_xgboost(xgboost, model, name.split(".")[1])
    matrix = xgboost.DMatrix(data, feature_types=booster.feature_types)
    theirs = booster.predict(matrix, output_margin=True).reshape(len(data), -1)
    np.testing.assert_allclose(theirs, expected["margins"], rtol=1e-6, atol=1e-6)
    assert booster.num_boosted_rounds() == 3


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_pass_through_xgboost_loses_nothing(xgboost, encoding):
    model = model_with_every_addition()
    loaded = load(in_xgboost(xgboost, model, encoding).save_raw(encoding))
    loaded.objective_block = model.objective_block  # which differs between XGBoost's versions
    assert facts(loaded) == facts(model)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "text", "ascii"])
def test_xgboost_matches_our_labels_by_value(xgboost, encoding, dtype):
    if dtype in ("text", "ascii"):
        labels = np.array(["zz", "é", "b", "日本"] if dtype == "text" else ["zz", "z", "B", "a"], object)
    else:
        labels = np.array([min(np.iinfo(dtype).max, 2**63 - 1), 5, np.iinfo(dtype).min, 1], dtype)
    model = simple_model(Schema(2, ("x", "c"), categories={1: Categories(labels)}), [stump(1, levels=[1, 2])])
    data = pd.DataFrame({"x": np.zeros(5), "c": pd.Categorical.from_codes([0, 1, 2, 3, -1], labels[[1, 0, 3, 2]])})
    expected = np.float32(0.5) + np.array([2.1, -1, -1, 2.1, 2.1], np.float32)
    np.testing.assert_array_equal(in_xgboost(xgboost, model, encoding).inplace_predict(data), expected)
    np.testing.assert_array_equal(margins(model, data)[:, 0], expected)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_xgboost_loads_a_model_without_trees(xgboost, encoding):
    model = simple_model(Schema(4), [])
    assert facts(load(dumps(model, encoding))) == facts(model)
    assert (in_xgboost(xgboost, model, encoding).inplace_predict(VALUES) == 0.5).all()


def test_a_slice_by_xgboost_keeps_only_what_is_still_true(xgboost):
    model = model_with_every_addition()
    with pytest.warns(UserWarning, match="another program has changed"):
        sliced = load(in_xgboost(xgboost, model, "ubj")[:6].save_raw())
    assert sliced.metadata == replace(model.metadata, parameters={})
    assert (sliced.schema.names, sliced.schema.kinds) == (model.schema.names, {0: "datetime"})
    assert sliced.schema.missing == -999
    assert sliced.schema.categories[3].labels.tolist() == [2.5, -0.1, np.inf]
    assert (sliced.forest.offset, sliced.forest.precise, sliced.forest.intercept[0]) == (None, frozenset(), 1e9)


def test_features_renamed_in_xgboost_keep_their_new_names(xgboost):
    booster = in_xgboost(xgboost, simple_model(Schema(2, ("x[0]", "y")), [stump(0)]), "json")
    assert booster.feature_names == ["x_0_", "y"]
    booster.feature_names = ["a", "b"]
    assert load(booster.save_raw()).schema.names == ("a", "b")


def test_a_model_that_xgboost_trained_on_predicts_as_it_does_there(xgboost):
    schema = Schema(4, types=tuple("qqcc"), categories={j: Categories(np.array([1, 0]), coded=True) for j in (2, 3)})
    start = in_xgboost(xgboost, simple_model(schema, [stump(2, levels=[0]), stump(0)]), "json")
    matrix = xgboost.DMatrix(VALUES, TARGETS["number"], feature_types=list("qqcc"))
    booster = xgboost.train({"max_cat_to_onehot": 1}, matrix, 2, xgb_model=start)
    with warnings.catch_warnings(action="error"):
        model = load(booster.save_raw())
    np.testing.assert_array_equal(margins(model, VALUES)[:, 0], booster.predict(matrix))
    assert model.schema.absent_is_missing


def test_scalar_and_vector_trees_mix(xgboost):
    matrix = xgboost.DMatrix(VALUES, TARGETS["pair"])
    booster = xgboost.train({"multi_strategy": "multi_output_tree"}, matrix, 2)
    document = json.loads(booster.save_raw("json"))
    trees = document["learner"]["gradient_booster"]["model"]
    scalar = json.loads(fixture("targets.json"))["learner"]["gradient_booster"]["model"]["trees"][0]
    trees["trees"][1], trees["tree_info"][1] = scalar, 1
    model = load(json.dumps(document).encode())
    reached = predict_leaves(model.forest, to_table(VALUES))[:, 1]
    expected = booster.predict(matrix, iteration_range=(0, 1))
    expected[:, 1] += np.float32(scalar["split_conditions"])[reached]
    np.testing.assert_array_equal(margins(load(dumps(model, "ubj")), VALUES), expected)
