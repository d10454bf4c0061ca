"""``hornbeam export``."""

from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import hornbeam as xgb
from hornbeam.cli.main import main
from tests.api.onnx.scoring import outputs_of

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({"size": RANDOM.normal(size=300).round(2), "shop": RANDOM.choice(["north", "south"], 300)})
Y = FRAME["size"] + (FRAME.shop == "north")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export():
    assert main(["export", "model.json", "--output", "model.onnx"]) == 0
    return onnx.load("model.onnx")


def test_a_trained_classifier_gives_what_predict_writes():
    FRAME.assign(sold=np.where(Y > 0.5, "yes", "no")).to_csv("table.csv", index=False)
    assert main(["train", "table.csv", "--target", "sold", "--model", "model.json", "--rounds", "5"]) == 0
    assert main(["predict", "model.json", "table.csv", "--output", "out.csv", "--probabilities"]) == 0
    expected = pd.read_csv("out.csv")
    labels, probabilities = outputs_of(export(), FRAME)
    assert labels.tolist() == expected.prediction.tolist()
    np.testing.assert_allclose(probabilities, expected[["probability_no", "probability_yes"]], atol=1e-6)


@pytest.mark.parametrize("kind", [xgb.XGBClassifier, xgb.XGBRegressor, xgb.Booster])
def test_a_file_is_exported_as_the_object_that_saved_it(kind):
    if kind is xgb.Booster:
        model = booster = xgb.train({"objective": "binary:logistic"}, xgb.DMatrix(FRAME, Y > 0), 6)
    else:
        model = kind(n_estimators=6).fit(FRAME, Y > 0)
        booster = model.get_booster()
    booster.best_iteration = 2
    model.save_model("model.json")
    for found, expected in zip(outputs_of(export(), FRAME), outputs_of(model.to_onnx(), FRAME), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("output", "cause"),
    [("model.json", "also an input"), ("link.onnx", "also an input"), ("a.csv", ".onnx"), ("old.onnx", "empty name")],
)
def test_a_refusal_changes_no_file(capsys, output, cause):
    xgb.train({}, xgb.DMatrix(FRAME.rename(columns={"size": ""}), Y), 1).save_model("model.json")
    Path("link.onnx").symlink_to("model.json")
    Path("old.onnx").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["export", "model.json", "--output", output]) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
