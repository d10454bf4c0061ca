import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.automl.derivation.constraints import Constraints
from hornbeam.automl.derivation.drawing import FeatureCounts, FeatureDrawer
from hornbeam.data.derived.features import Pair, Projection, TargetStatistic
from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.params.parse import build_params
from hornbeam.runtime.parallel.team import Team

N_ROWS = 600
SPLIT = np.arange(500), np.arange(500, N_ROWS)


def make_frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(N_ROWS, 3)), columns=list("abc"))
    frame["shop"] = pd.Categorical(random.integers(0, 40, N_ROWS).astype(str))
    frame["kind"] = pd.Categorical(random.choice(["x", "y", "z", None], N_ROWS))
    return frame, (frame["a"] - frame["b"] + frame["shop"].cat.codes % 3).to_numpy()


def drawn(frame, labels, units=None, left_out=(), weight=None):
    units = np.arange(N_ROWS) if units is None else units
    random = np.random.default_rng(1)
    matrix = hb.DMatrix(frame, labels, weight=weight)
    drawer = FeatureDrawer(
        matrix,
        {},
        build_params({}).objective,
        units,
        left_out,
        (),
        Constraints(TreeSettings(), matrix._data.schema),
        random,
    )
    derived = drawer.draw(FeatureCounts(6, 6, 4), SPLIT[0], random)
    return derived, drawer.tables(derived, SPLIT, random, Team(1))


def place_of(derived, columns):
    return next(place for place, each in derived.of_kind(TargetStatistic).items() if each.columns == columns)


def test_a_statistic_is_the_weighted_mean_shrunk_towards_the_average():
    frame, labels = make_frame()
    weights = np.random.default_rng(2).uniform(0.5, 1.5, N_ROWS).astype(np.float32)
    derived, _ = drawn(frame, labels, weight=weights)
    statistic = derived.features[place_of(derived, (3,))]
    deviations = (labels - np.average(labels, weights=weights)) / labels.std()
    for (position,), value in zip(statistic.keys, statistic.values, strict=True):
        own = frame["shop"].cat.codes.to_numpy() == position
        assert value == pytest.approx((weights * deviations)[own].sum() / (weights[own].sum() + 10), abs=1e-4)
    assert len(derived.features[place_of(derived, (4,))].keys) == 3  # a missing level has no entry


def statistics_after_swapping(first, second, units=None):
    """Of the shop, before and after two labels change places. That leaves their mean and spread as they were."""
    frame, labels = make_frame()
    swapped = labels.copy()
    swapped[[first, second]] = labels[[second, first]]
    found = []
    for own in labels, swapped:
        derived, tables = drawn(frame, own, units)
        found.append(np.concatenate([table.values(5 + place_of(derived, (3,))) for table in tables]))
    return found


def test_no_statistic_reads_a_test_label():
    np.testing.assert_allclose(*statistics_after_swapping(510, 520), atol=1e-6)


def test_a_statistic_reads_neither_the_label_of_its_row_nor_those_of_its_repeats():
    before, after = statistics_after_swapping(10, 520, units=np.arange(N_ROWS) // 5)
    np.testing.assert_allclose(before[10:15], after[10:15], atol=1e-6)
    assert np.abs(before - after).max() > 0.01


def test_the_ridge_direction_is_found_from_the_training_rows():
    frame, labels = make_frame()
    derived, _ = drawn(frame, np.where(np.arange(N_ROWS) < 500, labels, 50 * frame["c"]))
    weights = np.array(derived.features[-1].weights)
    np.testing.assert_allclose(weights * np.sign(weights[0]), [1, -1, 0], atol=0.12)


def test_columns_that_are_left_out_take_no_part_in_arithmetic():
    derived, _ = drawn(*make_frame(), left_out=[0])
    arithmetic = derived.of_kind(Pair) | derived.of_kind(Projection)
    assert {j for feature in arithmetic.values() for j in feature.columns} == {1, 2}
