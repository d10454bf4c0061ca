"""What each release stored opens whole, and predicts as it did there."""

import json
import pickle
import tarfile

import numpy as np
import pandas as pd
import pytest

import hornbeam
from tests.model.formats.examples import FIXTURES
from tests.model.formats.fixtures.write_releases import command, raw_frame, target, typed_frame

MODELS = ["Booster", "XGBRegressor", "XGBClassifier", "AutoRegressor", "AutoClassifier"]


@pytest.fixture(scope="module", params=["0.1.0", "0.2.0"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with tarfile.open(FIXTURES / f"hornbeam-{request.param}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def opened(folder, name, form):
    if form == "pickle":
        return pickle.loads((folder / f"{name}.pickle").read_bytes())
    model = getattr(hornbeam, name)()
    model.load_model(folder / f"{name}.ubj")
    return model


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("form", ["file", "pickle"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_as_before_and_after_another_save(folder, name, form):
    model, frame = opened(folder, name, form), raw_frame() if name.startswith("Auto") else typed_frame()
    for each in model, pickle.loads(pickle.dumps(model)):
        predict = each.inplace_predict if name == "Booster" else getattr(each, "predict_proba", each.predict)
        assert predict(frame).tolist() == expected(folder, name)
        if name == "AutoRegressor":
            np.testing.assert_allclose(each.predict_interval(frame, 0.8), expected(folder, "intervals"), rtol=1e-6)


def test_the_commands_model_reads_its_file_as_before_on_every_route(folder, tmp_path):
    before = pd.read_csv(folder / "command.csv")["prediction"]
    command("predict", folder / "command.json", folder / "german.csv", "--output", tmp_path / "now.csv")
    assert pd.read_csv(tmp_path / "now.csv")["prediction"].equals(before)
    cells = pd.read_csv(folder / "german.csv", sep=";", dtype=str)
    np.testing.assert_allclose(
        hornbeam.Booster(model_file=folder / "command.json").inplace_predict(cells), before, 1e-6
    )


def test_a_matrix_trains_the_same_model(folder):
    wanted = hornbeam.train({}, hornbeam.DMatrix(typed_frame(), target()), 3).save_raw()
    for matrix in hornbeam.DMatrix(folder / "matrix.buffer"), pickle.loads((folder / "matrix.pickle").read_bytes()):
        assert hornbeam.train({}, matrix, 3).save_raw() == wanted
