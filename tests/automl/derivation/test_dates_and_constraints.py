import pickle

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.automl.derivation.times import choose_time_parts
from hornbeam.automl.recipe import Budget, train_by_recipe
from hornbeam.data.inputs.tables import to_table


def hourly(start, n_days, seed=0):
    times = pd.date_range(start, periods=24 * n_days, freq="h")
    mean = 10 + 8 * np.sin(times.hour.to_numpy() / 24 * 2 * np.pi) + 6 * (times.day_of_week.to_numpy() >= 5)
    return pd.DataFrame({"when": times}), mean + np.random.default_rng(seed).normal(size=len(times)), mean


def test_hours_and_weekdays_carry_over_into_the_new_year():
    model = hb.AutoRegressor().fit(*hourly("2023-11-01", 61)[:2])
    later, _, mean = hourly("2024-01-01", 31)
    assert np.abs(model.predict(later) - mean).mean() < 0.6
    assert set(model.features(later).columns) == {"when", "hour(when)", "weekday(when)"}
    np.testing.assert_array_equal(model.predict(later.astype(str)), model.predict(later))


@pytest.fixture(scope="module")
def orders():
    random = np.random.default_rng(0)
    placed = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1200 * 86_400, 1500), unit="s")
    wait = random.uniform(0, 10, len(placed))
    frame = pd.DataFrame({"placed": placed, "sent": placed + pd.to_timedelta(wait.round(3), unit="D")})
    mean = 3 * (wait > 5) + 2 * (placed.month == 12) + 2 * (placed.day > 25)
    frame.loc[::50, "sent"] = pd.NaT
    return frame, mean, hb.AutoRegressor().fit(frame[:1000], (mean + random.normal(0, 0.2, len(mean)))[:1000])


def test_spans_months_and_days_are_learned_and_saved(orders):
    frame, mean, model = orders
    assert np.abs(model.predict(frame[1000:]) - mean[1000:]).mean() < 0.2
    loaded = pickle.loads(pickle.dumps(model.get_booster()))
    np.testing.assert_array_equal(loaded.inplace_predict(frame), model.predict(frame))


def test_onnx_computes_the_parts_of_times(orders):
    onnxruntime = pytest.importorskip("onnxruntime")
    frame, _, model = orders
    seconds = {name: (frame[[name]] - pd.Timestamp(0)).apply(lambda span: span.dt.total_seconds()) for name in frame}
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    found = session.run(None, {name: values.to_numpy() for name, values in seconds.items()})[-1]
    np.testing.assert_allclose(found.ravel(), model.predict(frame), atol=1e-5)


def tangled(n_rows=700):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(n_rows, 4)), columns=list("abcd"))
    frame["level"] = random.integers(0, 5, n_rows)
    frame["shop"] = pd.Categorical(random.choice(list("pqrs"), n_rows))
    y = np.sin(2 * frame["a"] - frame["b"]) + frame["a"] + frame["c"] * frame["d"] - frame["level"] % 3
    return frame, y + frame["shop"].cat.codes * frame["c"]


def test_monotone_constraints_hold_through_derived_features():
    frame, y = tangled()
    booster = train_by_recipe({"monotone_constraints": {"a": 1, "level": -1}}, hb.DMatrix(frame, y), Budget()).booster
    assert booster._model.derived is not None
    for name, grid in ("a", np.linspace(-3, 3, 25)), ("level", range(4, -1, -1)):
        curves = np.array([booster.inplace_predict(frame[:100].assign(**{name: value})) for value in grid])
        assert np.diff(curves, axis=0).min() > -1e-5
        assert (curves[-1] - curves[0]).mean() > 0.1


def test_interaction_constraints_hold_through_derived_features():
    frame, y = tangled()
    groups = [["a", "b"], ["b", "c", "d"]]
    booster = train_by_recipe({"interaction_constraints": groups}, hb.DMatrix(frame, y), Budget()).booster
    assert any(len(feature.columns) > 1 for feature in booster._model.derived.features)
    rows = frame[:200]
    others = frame[200:400].set_index(rows.index)

    def interaction(first, second):
        changes = [[], [first], [second], [first, second]]
        neither, one, other, both = (booster.inplace_predict(rows.assign(**others[names])) for names in changes)
        return np.abs(both - one - other + neither).max()

    assert max(interaction("a", "c"), interaction("shop", "c"), interaction("level", "shop")) < 1e-4
    assert min(interaction("a", "b"), interaction("c", "d")) > 0.3


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        (lambda times: 0, set()),
        (lambda times: 8 * (times.day == 1), {"day"}),
        (lambda times: 40 * (times.month == 12), {"month", "season"}),
    ],
)
def test_a_slow_cycle_is_derived_only_if_it_recurs(effect, expected):
    times = pd.date_range("2021-03-01", periods=1000)
    n_right = 0
    for seed in range(30):
        wandering_trend = np.random.default_rng(seed).normal(0.2, 1, len(times)).cumsum()
        target = np.asarray(wandering_trend + 10 * (times.day_of_week == 6) + effect(times))
        parts = choose_time_parts(to_table(pd.DataFrame({"when": times})), [0], [target])
        n_right += {feature.part for feature in parts} == {"weekday", *expected}
    assert n_right >= 24  # each of the two tests errs about one time in twenty


@pytest.mark.parametrize(("holiday_effect", "expected"), [(0, {"weekday"}), (-20, {"weekday", "day"})])
def test_the_day_is_derived_to_set_holidays_apart(holiday_effect, expected):
    times = pd.date_range("2021-03-01", periods=200)
    target = np.random.default_rng(0).normal(size=len(times))
    target[[33, 125]] += holiday_effect
    parts = choose_time_parts(to_table(pd.DataFrame({"when": times})), [0], [target])
    assert {feature.part for feature in parts} == expected
