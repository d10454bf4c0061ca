import subprocess
import sys

import numpy as np
import pytest

from hornbeam.data.splitting.splitter import Splitter

KEYS = np.random.default_rng(0).integers(0, 40, 1000)


@pytest.mark.parametrize("kind", ["random", "group"])
def test_every_row_is_tested_once(kind):
    folds = Splitter(kind, KEYS, 0).folds(4)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(1000))
    assert all(sorted([*train, *test]) == list(range(1000)) and 220 < len(test) < 280 for train, test in folds)


def test_classes_are_spread_evenly_and_the_seed_matters():
    classes = (KEYS == 0).astype(np.int64)
    folds = Splitter("random", classes, 0).folds(4)
    assert np.ptp([classes[test].sum() for _, test in folds]) <= 1
    assert set(folds[0][1]) != set(Splitter("random", classes, 1).folds(4)[0][1])


def test_groups_stay_whole_and_time_runs_forward():
    groups, times = Splitter("group", KEYS, 0), Splitter("time", KEYS, 0)
    assert all(set(KEYS[train]).isdisjoint(KEYS[test]) for train, test in [*groups.folds(3), groups.hold_out_fifth()])
    assert all(KEYS[train].max() < KEYS[test].min() for train, test in [*times.folds(3), times.hold_out_fifth()])
    assert 170 < len(times.hold_out_fifth()[1]) < 230


@pytest.mark.parametrize(("kind", "units"), [("group", "2 groups"), ("time", "2 different times")])
def test_too_few_units_are_refused(kind, units):
    with pytest.raises(ValueError, match=units):
        Splitter(kind, KEYS % 2, 0).folds(3)


def test_uneven_groups_give_even_folds_and_about_a_fifth_to_hold_out():
    splitter = Splitter("group", np.repeat(range(8), [1560, 550, 300, 195, 140, 105, 85, 65]), 0)
    assert len(splitter.hold_out_fifth()[1]) == 550
    assert [len(test) for _, test in splitter.folds(2)] == [1560, 1440]


@pytest.mark.parametrize("sizes", [[750] * 4, [100, 150, 250, 400, 700, 1400], [2000, 5, 5, 5], [5, 5, 5, 2000]])
def test_few_or_uneven_times_each_give_a_period(sizes):
    years = np.repeat(range(len(sizes)), sizes)
    splitter = Splitter("time", years, 0)
    for train, test in [*splitter.folds(3), splitter.hold_out_fifth()]:
        assert years[train].max() + 1 == years[test].min()


def test_holding_rows_out_needs_no_polars():
    program = (
        "import sys, numpy, hornbeam; from hornbeam.api.training.folds import hold_out;"
        "rows = numpy.arange(50.0); parts = hold_out(hornbeam.DMatrix(rows[:, None], rows), 0.2, 0, False);"
        "print([part.num_row() for part in parts], 'polars' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[40, 10] False"
