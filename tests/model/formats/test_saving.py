"""A save and a load change nothing, and a failed save harms nothing."""

import errno
import json
import os
import subprocess
import sys
import threading
import warnings
from dataclasses import replace

import numpy as np
import pytest

import hornbeam
from hornbeam.data.schema import Categories, Schema
from hornbeam.model.formats import atomic, ubjson
from hornbeam.model.formats.atomic import write_atomically
from hornbeam.model.formats.files import dumps, save
from hornbeam.model.model import Model
from hornbeam.model.prediction.predictor import predict_leaves, predict_margins
from tests.model.display.models import of_trees
from tests.model.formats.examples import FIXTURES, facts, load, model_with_every_addition, simple_model, stump
from tests.model.generated import SCHEMA, random_forest, random_table

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("encoding", ["json", "ubj"])
def test_every_addition_survives(encoding):
    model = model_with_every_addition()
    assert facts(load(dumps(model, encoding, warn=False))) == facts(model)


def test_format_version_1_stays_readable():
    assert facts(load(FIXTURES / "hornbeam-1.json")) == facts(model_with_every_addition())


@pytest.mark.parametrize("gain", [2.0**200, 2.0**-200])
def test_gains_beyond_float32_survive(gain):
    model = simple_model(Schema(2), [stump(0), stump(1)])
    model.forest.trees[0].nodes["gain"][0], model.forest.trees[1].nodes["gain"][0] = gain, 3 * gain
    assert facts(load(dumps(model, "json"))) == facts(model)


def test_a_newer_format_is_refused():
    newer = (FIXTURES / "hornbeam-1.json").read_bytes().replace(b'format\\":1', b'format\\":3')
    with pytest.raises(ValueError, match=r"format version 3.*upgrade Hornbeam"):
        load(newer)


@pytest.mark.parametrize("encoding", ["json", "ubj"])
@pytest.mark.parametrize("seed", range(3))
def test_random_forests_predict_the_same_bits(encoding, seed):
    forest, table = random_forest(seed), random_table(300)
    forest.trees[-1].nodes["left"][forest.trees[-1].nodes["right"][0]] = -1  # prunes a whole branch
    model = Model(SCHEMA, forest, "reg:squarederror", {}, np.zeros(3, np.float32))
    loaded = load(dumps(model, encoding, warn=False)).forest
    np.testing.assert_array_equal(predict_margins(loaded, table), predict_margins(forest, table))
    np.testing.assert_array_equal(predict_leaves(loaded, table), predict_leaves(forest, table))


def test_ubjson_with_other_frames_reads_the_same():
    """A tree with keys in another order, or a shorter kind of length, leaves the quick path."""
    model = simple_model(Schema(2), [stump(0), stump(1)])
    data = dumps(model, "ubj")
    usual, short = b"parents[$l#L" + (3).to_bytes(8), b"parents[$l#i\x03"
    for changed in (data.replace(usual, short, 1), short.join(data.rsplit(usual, 1))):
        assert changed != data
        assert facts(load(changed)) == facts(model)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (simple_model(Schema(1, ("id",)), [stump(0, 2**24 + 1)], precise=frozenset([0])), r"float64 \('id'\)"),
        (simple_model(Schema(1), [], offset=np.array([1e9])), "far from zero"),
        (simple_model(Schema(1, categories={0: Categories(np.array([2**24]), coded=True)}), []), "category codes"),
    ],
)
def test_a_model_that_xgboost_would_score_differently_says_so(tmp_path, model, cause):
    with pytest.warns(UserWarning, match=f"XGBoost would score it differently.*{cause}"):
        save(model, tmp_path / "model.json")


def test_a_float64_feature_that_no_split_uses_draws_no_warning():
    with warnings.catch_warnings(record=True, action="always") as caught:
        dumps(simple_model(Schema(2), [stump(0)], precise=frozenset([1])), "json")
    assert not caught


def test_the_name_chooses_the_encoding_and_a_load_ignores_it(tmp_path):
    model = simple_model(Schema(1), [stump(0)])
    save(model, tmp_path / "a.json")
    save(model, str(tmp_path / "a.model"))
    assert json.loads((tmp_path / "a.json").read_text())["learner"]
    assert facts(load((tmp_path / "a.model").replace(tmp_path / "a.json"))) == facts(model)


def test_the_reserved_attribute_is_refused():
    with pytest.raises(ValueError, match="reserved"):
        dumps(replace(simple_model(Schema(1), []), attributes={"hornbeam": "mine"}), "json")


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_write_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    script = (
        "import resource, sys; from hornbeam.model.formats.atomic import write_atomically;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); write_atomically(sys.argv[1], bytes(2000))"
    )
    child = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=False)
    assert child.stderr.splitlines()[-1] == f"OSError: [Errno {errno.EFBIG}] {os.strerror(errno.EFBIG)}: '{path}'"
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_a_link_and_permissions_outlive_a_write(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_a_missing_folder_is_reported_under_the_given_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        write_atomically(tmp_path / "absent" / "model.json", b"")


def test_json_keeps_every_float32_here_and_in_xgboost(xgboost):
    bits = np.random.default_rng(0).integers(2**32, size=2000, dtype=np.uint32).view(np.float32)
    thresholds = [
        *bits[np.isfinite(bits)].tolist(),
        *(10.0 ** np.arange(-45, 39)).astype("f4").tolist(),
        np.inf,
        -np.inf,
    ]
    booster = of_trees(Schema(1), [stump(0, threshold) for threshold in thresholds])
    text = booster.save_raw("json")
    for content in (text, xgboost.Booster(model_file=text).save_raw()):
        trees = hornbeam.Booster(model_file=content)._model.forest.trees
        assert [tree.nodes["threshold"][0] for tree in trees] == thresholds


def many_trees(n_copies=200):
    """More nodes than are joined at a time, and than one thread hashes. The last tree has a branch pruned."""
    forest = random_forest(0)
    for tree in forest.trees[:] * n_copies:
        forest.add_round([tree])
    last = replace(forest.trees[-1], nodes=forest.trees[-1].nodes.copy())
    last.nodes["left"][last.nodes["right"][0]] = -1
    forest.add_round([last])
    return Model(SCHEMA, forest, "reg:squarederror", {}, np.zeros(3, np.float32))


@pytest.mark.parametrize("encoding", ["json", "ubj"])
def test_a_large_model_has_one_file_whatever_the_threads(encoding, monkeypatch):
    model, table = many_trees(), random_table(50)
    data = dumps(model, encoding, warn=False)
    np.testing.assert_array_equal(predict_margins(load(data).forest, table), predict_margins(model.forest, table))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert dumps(model, encoding, warn=False) == data


def test_both_encodings_hold_the_same_trees():
    """The standard library reads the JSON, so this checks the compiled writers against each other."""
    model = many_trees(1)
    model.forest.trees[3].nodes["cover"][:3] = np.nan, np.inf, -np.inf
    listed = json.loads(dumps(model, "json", warn=False))["learner"]["gradient_booster"]["model"]["trees"]
    records = ubjson.decode(dumps(model, "ubj", warn=False))["learner"]["gradient_booster"]["model"]["trees"]
    assert [tree["id"] for tree in listed] == list(range(records.size))
    assert [tree["tree_param"]["num_nodes"] for tree in listed] == records.nested("tree_param", "num_nodes")
    np.testing.assert_array_equal(listed[3]["sum_hessian"][:3], [np.nan, np.inf, -np.inf])
    for key in listed[0].keys() - {"id", "tree_param"}:
        for tree, array in zip(listed, records.column(key).split(), strict=True):
            np.testing.assert_array_equal(np.array(tree[key], array.dtype), array, key)


@pytest.mark.parametrize("encoding", ["json", "ubj"])
def test_labels_survive_among_very_many_features_and_beside_equal_ones(encoding):
    towns = Categories(np.array(["a", "b", "c"], object))
    n_features = 70_000
    schema = Schema(n_features, categories=dict.fromkeys([0, 1, n_features - 1], towns))
    trees = [stump(1, levels=[2]), stump(1, levels=[0, 1])]
    trees[1].nodes["feature"][0] = n_features - 1
    loaded = load(dumps(simple_model(schema, trees), encoding))
    assert {j: levels.labels.tolist() for j, levels in loaded.schema.categories.items()} == {
        j: ["a", "b", "c"] for j in schema.categories
    }
    assert [tree.sets.tolist() for tree in loaded.forest.trees] == [[0b100], [0b011]]


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """An open file. Where the system would replace it all the same, it is made to refuse, as Windows does."""
    (tmp_path / "model.json").write_bytes(b"old")
    replace = os.replace

    def replace_unless_open(draft, target):
        if not file.closed:
            raise PermissionError(errno.EACCES, "Access is denied", str(draft))
        replace(draft, target)

    if sys.platform != "win32":
        monkeypatch.setattr(os, "replace", replace_unless_open)
        monkeypatch.setattr(atomic, "_OPEN_FILES_ARE_LOCKED", True)
    with (tmp_path / "model.json").open("rb") as file:
        yield file


def test_a_save_waits_for_a_reader_on_windows(reader, tmp_path):
    threading.Timer(0.1, reader.close).start()
    write_atomically(reader.name, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"new"]


def test_a_reader_that_stays_on_windows_is_named_as_the_cause(reader, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_LOCKED_SECONDS", 0.05)
    with pytest.raises(PermissionError, match=r"open elsewhere.*model\.json"):
        write_atomically(reader.name, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
