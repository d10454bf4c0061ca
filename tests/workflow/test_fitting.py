from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest

import hornbeam
from hornbeam.workflow.columns import Column, Kind
from hornbeam.workflow.dataset import Dataset
from hornbeam.workflow.fitting import GROWING, HELD_OUT, fit, split_rows
from hornbeam.workflow.scores import score
from hornbeam.workflow.source import ReadOptions
from hornbeam.workflow.target import Target


def test_every_class_has_a_row_to_grow_on():
    labels = np.repeat([0.0, 1, 2, 3], [1000, 100, 2, 1])
    parts = split_rows(labels, stratify=True, seed=0)
    assert set(labels[parts == GROWING]) == {0, 1, 2, 3}
    assert np.bincount(labels[parts == HELD_OUT].astype(int)).tolist() == [200, 20]


@pytest.mark.parametrize("rounds", [None, 5])
def test_held_out_rows_have_no_say_in_the_scored_model(monkeypatch, rounds):
    labels = np.arange(200.0)
    dataset = Dataset(pl.DataFrame({"x": labels}), labels, [Column("x", Kind.NUMBER)], Target("y"), ReadOptions(), [])
    seen, train = [], hornbeam.train

    def spy(params, matrix, *arguments, evals=(), **options):
        seen.append({label for data in (matrix, *(data for data, _ in evals)) for label in data.get_label()})
        return train(params, matrix, *arguments, evals=evals, **options)

    monkeypatch.setattr(hornbeam, "train", spy)
    result = fit(dataset, {}, rounds, lambda *_: nullcontext(hornbeam.callback.TrainingCallback()))
    assert seen == [set(labels[split_rows(labels, False, 0) != HELD_OUT]), set(labels)]
    assert result.held_out_rows == 40
    assert result.model.booster.num_boosted_rounds() == result.rounds


def test_scores():
    scores, baseline = score(Target("y"), np.array([0.0, 4]), np.array([3.0, 0]), np.array([2.0]))
    assert scores == pytest.approx({"RMSE": 12.5**0.5, "MAE": 3.5})
    assert baseline == {"RMSE": 2, "MAE": 2}
    scores, baseline = score(Target("y", ["a", "b"]), np.array([0.0, 1]), np.array([0.2, 0.4]), np.array([0.0, 1]))
    assert scores == pytest.approx({"accuracy": 0.5, "log loss": -np.log(0.8 * 0.4) / 2})
    assert baseline["log loss"] == pytest.approx(np.log(2))
