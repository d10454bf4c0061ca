import numpy as np
import pandas as pd
import pytest

from hornbeam.data.derived.computing import derived_values
from hornbeam.data.derived.features import DerivedFeatures, TimePart
from hornbeam.data.inputs.tables import to_table
from hornbeam.runtime.parallel.team import Team

BY_PANDAS = {
    "hour": lambda times: times.hour + times.minute / 60 + times.second / 3600,
    "weekday": lambda times: times.day_of_week,
    "day": lambda times: times.day,
    "month": lambda times: times.month,
    "season": lambda times: (times.month - 3) % 12 // 3,
}


def computed(feature, *seconds):
    return derived_values(to_table(np.column_stack(seconds)), DerivedFeatures((feature,)), Team(1))[0]


@pytest.mark.parametrize("part", BY_PANDAS)
def test_every_day_of_five_centuries_is_as_in_pandas(part):
    days = np.arange(-100_000, 100_000)
    seconds = days * 86_400 + np.random.default_rng(0).choice([0, 1, 43_210, 86_399], len(days))
    expected = BY_PANDAS[part](pd.to_datetime(seconds, unit="s"))
    np.testing.assert_allclose(computed(TimePart(part, (0,)), seconds.astype(float)), expected, rtol=1e-7)
    assert np.isnan(computed(TimePart(part, (0,)), [np.nan, np.inf, -np.inf])).all()


def test_a_span_keeps_its_seconds():
    found = computed(TimePart("days_between", (0, 1)), [1.7e9, 1.7e9, np.nan], [1.7e9 + 27, 1.7e9 - 86_400, 0])
    np.testing.assert_allclose(found, [27 / 86_400, -1, np.nan])
