"""A short run of the fuzzer, and what long runs have found."""

import io
import json
import zipfile

import numpy as np
import pytest

import hornbeam as xgb
from tests.faults.fuzzing import fuzz, labelled, sound_matrices
from tests.model.formats.examples import fixture
from tests.model.formats.test_damaged_files import TREES, edited


@pytest.mark.parametrize(("kind", "count"), [("models", 300), ("matrices", 100)])
def test_damaged_files_work_or_are_refused(kind, count):
    counts, findings = fuzz(kind, range(count))
    assert not findings
    assert count / 10 < counts["loaded"] < count / 2


@pytest.mark.parametrize("value", [1e300, 10**400, "\ud800"], ids=["float", "integer", "text"])
def test_an_objective_that_could_not_be_saved_again_is_refused(value):
    with pytest.raises(ValueError, match="its objective has a number out of range"):
        xgb.Booster(model_file=edited("logistic", {"objective/ti+": [value]}))


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_text_that_is_not_unicode_is_named_when_saving(form):
    booster = xgb.Booster(model_file=edited("logistic", {"attributes/note": "half \ud800"}))
    with pytest.raises(ValueError, match=r"not valid Unicode, near .*half \\ud800"):
        booster.save_raw(form)


def test_a_feature_name_that_is_not_unicode_is_refused():
    with pytest.raises(ValueError, match="a feature's name is not valid Unicode"):
        xgb.Booster(model_file=edited("labels", {"feature_names/0": "\ud800"}))


def test_a_file_cannot_ask_for_billions_of_trees_a_round():
    with pytest.raises(ValueError, match="num_parallel_tree should be a whole number from 0 to 1,048,576"):
        xgb.Booster(model_file=edited("logistic", {f"{TREES}/gbtree_model_param/num_parallel_tree": "200000000"}))
    document = json.loads(xgb.Booster(model_file=fixture("logistic.json")).save_raw("json"))
    entry = json.loads(document["learner"]["attributes"]["hornbeam"])
    entry["exact"]["extras"]["parameters"]["num_parallel_tree"] = 2**31 - 1
    document["learner"]["attributes"]["hornbeam"] = json.dumps(entry)
    with pytest.raises(ValueError, match="num_parallel_tree must be a whole number from 1 to 1048576"):
        xgb.Booster(model_file=json.dumps(document).encode())


def test_leaves_of_unequal_rounds_have_no_strict_shape():
    matrix = labelled(np.arange(24.0)[:, None], "")
    booster = xgb.train({"num_parallel_tree": 2}, matrix, 1, xgb_model=xgb.train({}, matrix, 1))
    assert booster.predict(matrix, pred_leaf=True).shape == (24, 3)
    with pytest.raises(ValueError, match="leave out strict_shape"):
        booster.predict(matrix, pred_leaf=True, strict_shape=True)


def header_with(**changes):
    def change(part):
        text, saved = json.dumps(json.loads(np.load(io.BytesIO(part)).tobytes()) | changes), io.BytesIO()
        np.save(saved, np.frombuffer(text.encode(), np.uint8))
        return saved.getvalue()

    return change


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("label.npy", lambda part: part.replace(b"24,), }" + b" " * 12, b"24000000000000,), }"), "declare more bytes"),
        ("label.npy", lambda part: part.replace(b"{", b"\x02", 1), "save_binary"),
        ("header.npy", header_with(missing=10**400), "too large"),
        ("header.npy", header_with(types=["float", "c", 2**70]), "feature_types may hold"),
        ("header.npy", header_with(categories={1: [list("abc"), True]}), "levels are not"),
        ("header.npy", header_with(categories={1: [list("aab"), False]}), "levels are not"),
    ],
)
def test_a_damaged_matrix_is_refused(member, change, cause, tmp_path):
    with zipfile.ZipFile(io.BytesIO(sound_matrices()[-1])) as source, zipfile.ZipFile(tmp_path / "m", "w") as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)) if name == member else source.read(name))
    with pytest.raises(ValueError, match=cause):
        xgb.DMatrix(tmp_path / "m")


def test_an_archive_of_an_unknown_version_is_refused(tmp_path):
    data = bytearray(sound_matrices()[0])
    data[data.index(b"PK\x01\x02") + 6] = 100
    (tmp_path / "m").write_bytes(data)
    with pytest.raises(ValueError, match="zip file version"):
        xgb.DMatrix(tmp_path / "m")
