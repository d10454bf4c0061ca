from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn import inspection as reference

import hornbeam
from hornbeam.automl.any_model import as_table_model
from hornbeam.data.inputs.tables import to_model_table
from hornbeam.reporting import inspection
from hornbeam.reporting.losses import Loss
from hornbeam.reporting.outcomes import Outcomes


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    x = random.normal(size=(900, 3))
    weights = np.where(x[:, 1] > 0, 10.0, 1.0)
    y = 2 * x[:, 0] * (x[:, 1] > 0) + x[:, 1] + random.normal(size=900) / 4
    estimator = hornbeam.XGBRegressor(n_estimators=20, max_depth=3).fit(x, y)
    model = as_table_model(estimator)
    table = to_model_table(x, model.booster._model.schema, missing=np.nan, by_name=False)
    return estimator, model, table, x, Outcomes(y, estimator.predict(x), weights, np.ones(900))


def test_partial_dependence_is_that_of_scikit_learn(fitted):
    estimator, model, table, x, outcomes = fitted
    (grid,) = inspection.grids(pl.Series(x[:, 0]), outcomes.weights)
    expected = reference.partial_dependence(
        estimator, x, [0], sample_weight=outcomes.weights, custom_values={0: grid.points.to_numpy()}, method="brute"
    )
    found = inspection.partial_dependence(model, table, outcomes.weights, 0, grid)
    np.testing.assert_allclose(found.T, expected["average"], atol=1e-5)


def test_permutation_importance_is_that_of_scikit_learn_but_for_chance(fitted):
    estimator, model, table, x, outcomes = fitted
    found = inspection.permutation_importance(model, table, np.ones(900), outcomes, Loss("squared error"), [0, 1, 2])
    settings = {"scoring": "neg_mean_squared_error", "n_repeats": 20, "random_state": 0}
    expected = reference.permutation_importance(
        estimator, x, outcomes.labels, sample_weight=outcomes.weights, **settings
    )
    np.testing.assert_allclose(found.rises, expected.importances_mean, rtol=0.08, atol=0.005)
    assert (found.rises[:2] > 5 * found.errors[:2]).all()


def test_a_costly_model_is_permuted_on_fewer_rows(fitted, monkeypatch):
    _, model, table, _, outcomes = fitted
    monkeypatch.setattr(inspection, "_WORK", 26 * 3 * 200)  # 20 trees and 3 features, for 3 columns of 200 rows
    found = inspection.permutation_importance(model, table, np.ones(900), outcomes, Loss("squared error"), [0, 1, 2])
    assert found.n_rows == 200


def test_a_grid_has_the_heaviest_levels_and_the_missing_value():
    column = pl.Series(["a", "a", None, "b"], dtype=pl.Enum(["a", "b"]))
    (grid,) = inspection.grids(column, np.array([1, 1, 1, 5.0]))
    assert grid.points.to_list() == ["b", "a", None]
    assert np.concatenate(grid.sources).tolist() == [3, 0, 2]


def test_a_period_of_a_datetime_has_whole_days():
    column = pl.Series([datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(24 * 30)])
    periods, hours, weekdays = inspection.grids(column, np.ones(len(column)))
    assert [len(rows) % 24 for rows in periods.sources] == [0] * 20
    assert set(column.gather(hours.sources[7]).dt.hour()) == {7}
    assert (weekdays.points[0], weekdays.sources[0][0]) == ("Mon", 0)
