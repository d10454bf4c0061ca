"""Derived features in the graph have the bits of Hornbeam's own."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import hornbeam as xgb
from hornbeam.api.onnx.derived import add_derived
from hornbeam.api.onnx.graph import Graph
from hornbeam.api.onnx.trees import FeatureMatrix
from hornbeam.data.derived.computing import derived_values
from hornbeam.data.derived.features import OPERATIONS, DerivedFeatures, Pair, Projection, Scaling
from hornbeam.data.inputs.tables import to_table
from hornbeam.runtime.parallel.team import Team
from tests.api.onnx.scoring import assert_agrees, outputs_of
from tests.model.derived_models import as_numbers, flats, statistic, with_derived_features

LARGEST = np.finfo(np.float32).max
ODD = [0.0, -0.0, 1, 0.1, np.nan, -np.nan, np.inf, -np.inf, 1e300, -1e300, LARGEST, 1e-42, 1e20]


def graph_of(derived, n_columns):
    """From the columns to the derived features alone."""
    graph = Graph(["columns"])
    graph.add_input("columns", np.float64, n_columns, "")
    numbers = np.arange(n_columns, n_columns + len(derived))
    columns = FeatureMatrix("columns", np.arange(n_columns), np.zeros(n_columns, np.intp))
    matrix = add_derived(graph, columns, derived, numbers.tolist())
    values = graph.apply("Gather", matrix.tensor, matrix.columns_of(numbers), axis=1)
    graph.add_output("derived", values, np.float64, (len(derived),))
    return graph.finish()


@pytest.mark.parametrize("n_rows", [0, 1, None])
def test_every_kind_of_feature_has_the_same_bits(n_rows):
    rng = np.random.default_rng(0)
    rows = np.vstack(
        [list(product(ODD, repeat=3)), rng.normal(size=(3000, 3)) * 10.0 ** rng.integers(-2, 3, (3000, 3))]
    )
    rows = np.hstack([rows, rng.normal(size=(len(rows), 9))])
    keys = [0, 1, 0.1, np.nan, LARGEST, -np.inf]
    features = [Pair(operation, columns) for operation in OPERATIONS for columns in [(0, 1), (2, 0)]]
    for size in (1, 2, 2, 5, 12):
        columns = tuple(rng.permutation(12)[:size].tolist())
        features.append(Projection(columns, tuple(rng.normal(size=size))))
    for columns in [(0,), (2,), (1, 0), (1, 2), (0, 1, 2)]:
        chosen = rng.permutation(list(product(keys, repeat=len(columns))))[1:]
        features.append(statistic(columns, chosen, rng.normal(size=len(chosen))))
    features.append(statistic((1,), [-0.0], [3]))
    scalings = {j: Scaling(rng.normal(), rng.lognormal()) for j in range(12)}
    derived = DerivedFeatures.of([features[i] for i in rng.permutation(len(features))], scalings)
    (found,) = outputs_of(graph_of(derived, 12), rows[:n_rows])
    np.testing.assert_array_equal(found, derived_values(to_table(rows), derived, Team(1)).T[:n_rows])


def test_a_statistic_without_keys_is_zero():
    (found,) = outputs_of(graph_of(DerivedFeatures((statistic((0, 1), [], []),)), 2), np.eye(2))
    assert found.tolist() == [[0], [0]]


def as_given(frame):
    return frame.assign(town=frame.town.astype(object).fillna(""))


def test_an_unknown_label_has_the_statistics_of_a_missing_one():
    frame = flats()[0]
    frame = frame.assign(town=frame.town.cat.rename_categories({"Bath": "Wick"}))
    assert_agrees(with_derived_features(), frame, as_given(frame))


def test_a_value_that_means_missing_is_missing_in_derived_features():
    rows = np.nan_to_num(as_numbers(flats()[0]), nan=-999)
    booster = with_derived_features(as_numbers(flats()[0]))
    booster._model.schema = xgb.train({}, xgb.DMatrix(rows, flats()[1], missing=-999), 0)._model.schema
    assert_agrees(booster, rows)


def test_only_the_features_that_a_slice_uses_are_computed():
    frame = flats()[0]
    booster = with_derived_features(labels=frame.price / frame.area > 2, max_depth=1)[:1]
    operators = {node.op_type for node in booster.to_onnx().graph.node}
    assert "Div" in operators
    assert not operators & {"LabelEncoder", "Sqrt"}
    assert_agrees(booster, frame, as_given(frame))


@pytest.mark.parametrize("is_frame", [True, False])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_an_auto_model_predicts_the_same(n_classes, is_frame):
    frame, target = flats()
    odd = pd.concat([frame, frame], ignore_index=True).astype({"rooms": float})
    odd.loc[300::3, "price"] = np.inf
    odd.loc[301::5, "area"] = np.resize([0, -np.inf, np.nan], 60).astype("f4")
    odd.loc[302::4, "rooms"] = 17
    odd["town"] = odd.town.cat.add_categories("Wick").mask((odd.index > 300) & (odd.index % 7 == 0), "Wick")
    training, rows, given = (frame, odd, as_given(odd)) if is_frame else map(as_numbers, (frame, odd, odd))
    if n_classes:
        model = xgb.AutoClassifier(n_jobs=1).fit(training, pd.qcut(target, n_classes, labels=False))
        expected = model.predict_proba(rows)
    else:
        model = xgb.AutoRegressor(n_jobs=1).fit(training, target)
        expected = model.predict(rows)[:, None]
    assert {Pair, Projection} <= set(map(type, model.get_booster()._model.derived.features))
    np.testing.assert_allclose(outputs_of(model.to_onnx(), given)[-1], expected, rtol=0, atol=1e-5)
