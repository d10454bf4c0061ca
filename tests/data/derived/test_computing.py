import operator

import numpy as np
import pytest
from scipy.sparse import csr_array

from hornbeam.data.derived import computing
from hornbeam.data.derived.computing import derived_values, parts_with_derived, with_derived
from hornbeam.data.derived.features import DerivedFeatures, Pair, Projection, Scaling, TargetStatistic, tree_schema
from hornbeam.data.derived.shares import column_shares
from hornbeam.data.inputs.tables import to_table
from hornbeam.data.schema import Schema
from hornbeam.runtime.parallel.team import Team, team

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
KEYS = np.array([[a, b] for a in (0, 1, 2, np.nan) for b in (-1, 0, 3)], np.float32)
DERIVED = DerivedFeatures(
    (
        *(Pair(operation, (0, 1)) for operation in OPERATORS),
        TargetStatistic((2, 3), None, KEYS, np.arange(1, 13, dtype=np.float32)),
        Projection((0, 1, 3), (1.0, -0.25, 0.5)),
        TargetStatistic((3,), 2, np.array([[3], [0]], np.float32), np.array([-1, 1], np.float32)),
        TargetStatistic((2,), None, np.empty((0, 1), np.float32), np.empty(0, np.float32)),
    ),
    {0: Scaling(0.5, 2.0), 1: Scaling(-1.0, 0.125), 3: Scaling(0.0, 1.0)},
)


def rows(n_rows):
    random = np.random.default_rng(n_rows)
    X = np.column_stack([random.normal(size=(n_rows, 2)), random.integers(-1, 4, (n_rows, 2))]).astype(np.float32)
    odd = random.choice(np.array([np.nan, np.inf, -np.inf, 0, -0.0, 3e38, 1e-45], np.float32), X.shape)
    return np.where(random.random(X.shape) < 0.2, odd, X)


def plainly(feature, X):
    """One feature, as its docstring describes it."""
    X = np.minimum(X, np.finfo(np.float32).max)
    if isinstance(feature, Pair):
        values = OPERATORS[feature.operation](*X.T[list(feature.columns)])
        return np.where(np.isfinite(values), values, np.nan)
    if isinstance(feature, Projection):
        total = 0
        for j, weight in zip(feature.columns, feature.weights, strict=True):
            scaling = DERIVED.scalings[j]
            distance = np.nan_to_num((X[:, j].astype(float) - scaling.centre) * scaling.factor).clip(-1e30, 1e30)
            total += weight * distance / np.sqrt(1 + (distance / 3) ** 2)
        return total
    known = {str(key + 0): value for key, value in zip(feature.keys, feature.values, strict=True)}
    return np.array([known.get(str(key + 0), 0) for key in X[:, list(feature.columns)]])


@pytest.mark.parametrize("n_rows", [1, 17, 256, 700])
def test_each_kind_is_what_its_description_says(n_rows):
    X = rows(n_rows)
    found = derived_values(to_table(X), DERIVED, Team(1))
    with np.errstate(all="ignore"):
        expected = [plainly(feature, X) for feature in DERIVED.features]
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("convert", [np.asfortranarray, lambda X: X.astype(float), csr_array, lambda X: X[::-1][::-1]])
def test_the_form_of_the_rows_and_the_threads_change_no_bit(convert):
    X = rows(900)
    with team(3) as threads:
        found = derived_values(to_table(convert(X)), DERIVED, threads)
    np.testing.assert_array_equal(found, derived_values(to_table(X), DERIVED, Team(1)))


def test_a_marker_of_missing_values_holds_for_the_columns_only():
    table = to_table(np.array([[-9.0, 1], [-8, 1]]), missing=-9)
    whole = with_derived(table, DerivedFeatures((Pair("-", (0, 1)),)), (), Team(1))
    np.testing.assert_array_equal([whole.values(0), whole.values(2)], [[np.nan, -8], [np.nan, -9]])


def test_a_precise_column_keeps_its_digits():
    table = to_table(np.array([[2.0**40 + 1, 1]]))
    assert with_derived(table, DerivedFeatures((Pair("-", (0, 1)),)), {0}, Team(1)).values(0) == 2**40 + 1


def test_parts_make_up_the_whole(monkeypatch):
    monkeypatch.setattr(computing, "_PART_CELLS", 1)
    table = to_table(rows(9000))
    parts = list(parts_with_derived(table, DERIVED, (), 2))
    assert [part.n_rows for _, part in parts] == [4096, 4096, 808]
    whole = with_derived(table, DERIVED, (), Team(1))
    for own_rows, part in parts:
        np.testing.assert_array_equal(part.dense, whole.dense[own_rows])


def test_names_are_formulas_that_clash_with_nothing():
    names = tree_schema(Schema(4, ("a", "b", "a + b", "d")), DERIVED).names
    assert names[4:6] == ("a + b #2", "a - b")
    assert names[8:11] == (
        "mean_target(a + b, d)",
        "1 scaled(a) + 0.5 scaled(d) - 0.25 scaled(b)",
        "share_of_class_2(d)",
    )


def test_shares_are_equal_but_for_a_projection():
    shares = column_shares(DERIVED, 4).toarray()
    np.testing.assert_array_equal(shares[:4], np.eye(4))
    np.testing.assert_allclose(
        shares[7:11], [[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5], [4 / 7, 1 / 7, 0, 2 / 7], [0, 0, 0, 1]]
    )
