import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import hornbeam as hb
from hornbeam.data.splitting import repeats, scanning
from hornbeam.data.splitting.key_columns import find_key_columns
from hornbeam.data.splitting.repeats import find_repeats
from hornbeam.data.splitting.splitter import Splitter

RANDOM = np.random.default_rng(0)
TOWN = RANDOM.integers(0, 200, 2000)
NOISE = RANDOM.normal(size=2000)
FLAGS = RANDOM.integers(0, 2, (2000, 2))
DAYS = pd.date_range("2024-01-01", periods=100)


def data_of(*arguments):
    return hb.DMatrix(*arguments)._data


@pytest.mark.parametrize("form", [np.asarray, csr_array, pd.DataFrame])
def test_repeats_are_found_across_blocks_and_beyond_the_sample(form, monkeypatch):
    monkeypatch.setattr(scanning, "_BLOCK_ROWS", 64)
    monkeypatch.setattr(repeats, "_SAMPLE_ROWS", 100)
    random = np.random.default_rng(1)
    X = random.normal(size=(200, 6))
    X[:, 0], X[::2, 1], X[::3, 2] = 0, np.nan, 0
    rows = np.concatenate([np.arange(200), random.integers(0, 200, 300)])
    X = X[rows]
    X[200:, :2] *= np.where(np.isnan(X[200:, :2]) | (X[200:, :2] == 0), -1, 1)  # other bits for the same values
    np.testing.assert_array_equal(find_repeats(data_of(form(X), rows % 2)), rows)


def test_rows_that_differ_only_in_an_id_of_their_own_are_repeats():
    frame = pd.DataFrame({"a": NOISE[TOWN], "b": NOISE[TOWN + 200], "order_id": np.arange(2000)})
    assert len(set(find_repeats(data_of(frame, TOWN % 2)))) == 200
    assert find_repeats(data_of(frame.rename(columns={"order_id": "c"}), TOWN % 2)) is None


@pytest.mark.parametrize(
    ("features", "labels"),
    [
        (FLAGS, NOISE),
        (FLAGS, FLAGS[:, 0] ^ FLAGS[:, 1]),
        (FLAGS, FLAGS.all(axis=1) & (NOISE > 1.5)),
        (FLAGS.repeat(10, axis=1), NOISE > 0),
        (np.arange(120)[:, None] % 12, np.arange(120) % 12),
        (np.column_stack([TOWN, FLAGS]), TOWN + FLAGS @ [0.5, 0.25]),
        (pd.DataFrame({"town": TOWN.astype(str)}), NOISE[TOWN]),
        (np.column_stack([TOWN, NOISE, np.zeros((2000, 5))]), NOISE[TOWN]),
        (np.eye(200)[TOWN], NOISE > 0),
        (pd.DataFrame({"town": TOWN.astype(str)}), TOWN % 2),
        (pd.DataFrame({"town": TOWN.astype(str), "size": NOISE[TOWN], "height": NOISE[TOWN + 200]}), NOISE),
        (pd.DataFrame({"town_id": TOWN, "size": NOISE[TOWN], "height": NOISE[TOWN + 200]}), NOISE > 0),
    ],
)
def test_rows_that_are_equal_by_nature_are_no_repeats(features, labels):
    assert find_repeats(data_of(features, labels)) is None


@pytest.mark.parametrize("n_rows", [100, 2000])
@pytest.mark.parametrize("column", [np.arange, lambda n_rows: np.resize(TOWN[:-1] % 3, n_rows)], ids=["line", "source"])
def test_copies_that_differ_in_one_column_are_known_by_their_labels(column, n_rows):
    rows = np.tile(np.arange(n_rows), 3)
    X = np.column_stack([np.random.default_rng(4).normal(size=(n_rows, 3))[rows], column(len(rows))])
    np.testing.assert_array_equal(find_repeats(data_of(X, NOISE[rows])), rows)


def test_copies_among_common_features_are_known_by_their_labels():
    rows = np.tile(np.arange(500), 3)
    np.testing.assert_array_equal(find_repeats(data_of(np.column_stack([FLAGS, TOWN % 5])[rows], NOISE[rows])), rows)


def test_repeats_stay_together_and_classes_are_spread_evenly():
    rows = np.random.default_rng(2).integers(0, 400, 1500)
    labels = (rows < 20) * 1.0
    splitter = Splitter.at_random(data_of(np.column_stack([NOISE[rows], NOISE[rows + 400]]), labels), True, 0)
    for train, test in [*splitter.folds(5), splitter.hold_out_fifth(), splitter.hold_out_fraction(0.2)]:
        assert set(rows[train]).isdisjoint(rows[test])
        assert len(train) + len(test) == 1500
        assert len(test) == pytest.approx(300, abs=30)
        assert len(set(rows[test][labels[test] == 1])) == pytest.approx(4, abs=1)


def test_a_class_whose_only_row_repeats_is_trained_on():
    X = np.tile(np.random.default_rng(3).normal(size=(40, 3)), (3, 1))
    labels = np.tile(np.arange(40) == 0, 3)
    assert hb.AutoClassifier().fit(X, labels).predict_proba(X).shape == (120, 2)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"birth_date": DAYS}, []),
        ({"DOB": DAYS, "visit": DAYS}, ["visit"]),
        ({"signed_up": DAYS - pd.Timedelta(days=400), "ordered": DAYS, "dueDate": DAYS.shift(30)}, ["ordered"]),
        ({"period_end": DAYS}, ["period_end"]),
        ({"timestamp": 1_700_000_000 + np.arange(100), "took": DAYS - DAYS[0]}, ["timestamp"]),
        ({"time": 1.7e12 + np.arange(100), "lap_time": 90 + NOISE[:100]}, ["time"]),
        ({"day": DAYS.strftime("%Y%m%d").astype(int)}, ["day"]),
        ({"day": DAYS.day, "time": np.arange(100), "sales_to_date": np.arange(100)}, []),
        ({"exported": DAYS[0], "cancelled": DAYS.where(np.arange(100) < 20)}, []),
        ({"row_id": np.arange(100), "sex_id": TOWN[:100] % 2, "key": NOISE[TOWN[:100] % 9]}, []),
        (
            {"userId": TOWN[:100] % 30, "shop_id": (TOWN[:100] % 5).astype(str), "day": DAYS},
            ["day", "shop_id", "userId"],
        ),
    ],
)
def test_the_time_axis_and_the_ids_are_found(columns, expected):
    frame = pd.DataFrame({"x": NOISE[:100]} | columns)
    assert [key.name for key in find_key_columns(data_of(frame))] == expected


def test_a_stray_date_does_not_end_the_training_period():
    days = DAYS.where(np.arange(100) != 7, pd.Timestamp("2200-01-01"))
    [key] = find_key_columns(data_of(pd.DataFrame({"day": days})))
    assert np.nanmax(key.values) == DAYS[-1].timestamp()


def test_a_split_that_would_train_on_one_class_is_left_out():
    frame = pd.DataFrame({"day": DAYS, "shop_id": np.arange(100) // 25, "y": np.arange(100) >= 85})
    assert [each.kind for each in hb.tune(frame, "y", rounds=1, log=None).new_row_scores] == ["time", "id"]
