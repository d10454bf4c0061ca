"""Every float32 in a JSON file comes back with the same bits, here and in XGBoost."""

import json
from dataclasses import replace

import numpy as np
import pytest

import hornbeam as hb
from hornbeam.data.derived.features import DerivedFeatures
from hornbeam.model.formats.document import parsed_to_float32
from hornbeam.model.formats.files import dumps
from tests.model.formats.examples import load, model_with_derived_features

TWICE_ROUNDED = np.uint32(0x15AE43FD).view(np.float32)  # its shortest text is 7.038531e-26


def stump(value):
    """A model whose threshold, leaves, statistics, weight and base score are all the value."""
    X = np.float32([[np.nextafter(value, np.float32(-1))], [value]])
    booster = hb.train({"base_score": float(value)}, hb.DMatrix(X, [0, 1]), 1)
    (tree,) = booster._model.forest.trees
    nodes = tree.nodes.copy()
    nodes["gain"], nodes["cover"] = [1, value, value], value
    booster._model.forest.trees = [replace(tree, nodes=nodes, values=np.full_like(tree.values, value), weight=value)]
    return booster, X


def assert_holds(booster, X, value):
    (tree,) = booster._model.forest.trees
    found = [tree.nodes["threshold"][0], tree.nodes["gain"][1], *tree.nodes["cover"], *tree.values[:, 0], tree.weight]
    np.testing.assert_array_equal([*found, *booster._model.base_score], value)
    assert booster.predict(hb.DMatrix(X), pred_leaf=True).tolist() == [1, 2]


@pytest.mark.parametrize("value", [TWICE_ROUNDED, -TWICE_ROUNDED, np.nextafter(TWICE_ROUNDED, np.float32(1))])
def test_a_number_that_rounding_twice_would_move_comes_back(value):
    booster, X = stump(value)
    loaded = hb.Booster(model_file=booster.save_raw("json"))
    assert_holds(loaded, X, value)
    assert loaded.save_raw("ubj") == booster.save_raw("ubj")


def test_it_comes_back_through_xgboosts_text_too(xgboost):
    booster, X = stump(TWICE_ROUNDED)
    theirs = xgboost.Booster(model_file=booster.save_raw("json"))
    for kind in ("ubj", "json"):
        assert_holds(hb.Booster(model_file=theirs.save_raw(kind)), X, TWICE_ROUNDED)


def test_it_comes_back_in_a_derived_feature():
    model = model_with_derived_features()
    *others, statistic = model.derived.features
    statistic = replace(statistic, values=np.full_like(statistic.values, TWICE_ROUNDED))
    model.derived = DerivedFeatures.of([*others, statistic], model.derived.scalings)
    np.testing.assert_array_equal(load(dumps(model, "ubj")).derived.features[-1].values, TWICE_ROUNDED)


def test_text_beside_a_halfway_point_goes_to_its_own_side_and_on_it_to_the_even_number():
    texts = "[7.038531e-26, -7.038531e-26, 16777217.0, 16777219.0, 1e300, NaN]"
    wanted = [TWICE_ROUNDED, -TWICE_ROUNDED, 16777216, 16777220, np.inf, np.nan]
    np.testing.assert_array_equal(parsed_to_float32(np.array(json.loads(texts))), np.float32(wanted))
