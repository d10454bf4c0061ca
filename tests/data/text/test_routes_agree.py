"""Two laws of reading: the route changes no prediction, and neither do a row's neighbours."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from tests.data.text.random_tables import random_table
from tests.data.text.routes import PREDICTORS, TRAINERS, on_every_route, predict_by_command

pytestmark = pytest.mark.filterwarnings("ignore:.*XGBoost would score it differently")

SEEDS = range(4)


@pytest.fixture(scope="module", params=[(trainer, seed) for trainer in TRAINERS for seed in SEEDS], ids=str)
def trained(request, tmp_path_factory):
    trainer, seed = request.param
    frame, y = random_table(seed)
    if trainer in ("command", "from disk"):  # a CSV file has no type for them
        frame = frame.drop(columns="durations", errors="ignore")
    booster = TRAINERS[trainer](frame[:240], y[:240], tmp_path_factory.mktemp("model"))
    assert booster.feature_names == list(frame.columns)
    return booster, frame[240:].reset_index(drop=True), y[240:]


def test_every_route_gives_the_same_prediction(trained, tmp_path):
    booster, frame, y = trained
    assert r2_score(y, on_every_route(booster, frame, tmp_path)) > 0.25


def test_a_prediction_does_not_depend_on_the_other_rows(trained, tmp_path):
    booster, frame, _ = trained
    together, random = booster.inplace_predict(frame), np.random.default_rng(0)
    alone = [booster.inplace_predict(frame[row : row + 1])[0] for row in range(len(frame))]
    np.testing.assert_array_equal(alone, together)
    for name in random.permutation([name for name in PREDICTORS if name != "SHAP"]):
        rows = random.choice(len(frame), random.integers(1, 4))
        np.testing.assert_array_equal(PREDICTORS[name](booster, frame.iloc[rows], tmp_path), together[rows], name)
    for row in range(4):
        assert predict_by_command(booster, frame[row : row + 1], tmp_path) == together[row]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("trainers", [("train", "batches"), ("command", "from disk")], ids=str)
def test_the_parts_of_a_table_give_the_model_of_the_whole(trainers, seed, tmp_path, monkeypatch):
    monkeypatch.setattr("hornbeam.automl.paging.PART_BYTES", 2000)
    monkeypatch.setattr("hornbeam.io.delimited._SAMPLE_CHARACTERS", 2000)
    frame, y = random_table(seed)
    whole, parts = (TRAINERS[name](frame.drop(columns="durations", errors="ignore"), y, tmp_path) for name in trainers)
    assert parts.save_raw("json") == whole.save_raw("json")
