import io
import json

import numpy as np
import pandas as pd
import pytest

import hornbeam as xgb
from hornbeam.data.schema import Schema
from hornbeam.model.importance import MEANINGS
from tests.model.display.models import AWKWARD, awkward, chain, of_trees, table, trained
from tests.model.formats.examples import VERSIONS, fixture, fixture_names, stump

FORMATS = ("text", "json", "dot")
FILES = [(v, name) for v in VERSIONS for name in fixture_names(v) if name.endswith(".ubj")]


def assert_reads_alike(ours, theirs, fmap=""):
    for dump_format in FORMATS:
        for stats in (False, True):
            assert ours.get_dump(fmap, stats, dump_format) == theirs.get_dump(fmap, stats, dump_format)
    for kind in MEANINGS:
        scores, wanted = ours.get_score(fmap, kind), theirs.get_score(fmap, kind)
        assert list(scores) == list(wanted)
        assert scores == pytest.approx(wanted, rel=1e-5)
    assert ours.get_fscore(fmap) == theirs.get_fscore(fmap)
    if not fmap:
        pd.testing.assert_frame_equal(ours.trees_to_dataframe(), theirs.trees_to_dataframe(), rtol=1e-7, atol=0)


@pytest.mark.filterwarnings("ignore:.*WARNING")
@pytest.mark.parametrize(("version", "name"), FILES)
def test_xgboosts_files_read_as_they_do_there(xgboost, version, name):
    ours = xgb.Booster(model_file=fixture(name, version))
    readable_there = version == "3.4.1" or (version != "3.5.0" and "vectors" not in name)
    data = bytearray(fixture(name, version)) if readable_there else ours.save_raw()
    assert_reads_alike(ours, xgboost.Booster(model_file=data))


@pytest.mark.parametrize("params", [{}, {"grow_policy": "lossguide", "max_leaves": 30, "max_depth": 0}, {"gamma": 1e9}])
def test_our_models_read_as_they_do_in_xgboost(xgboost, params):
    ours = trained(**params)
    assert_reads_alike(ours, ours.to_xgboost())


def test_long_vector_leaves_read_as_they_do_in_xgboost(xgboost):
    frame, target = table()
    matrix = xgboost.DMatrix(frame, target[:, None] * np.arange(5))
    theirs = xgboost.train({"multi_strategy": "multi_output_tree", "max_depth": 3}, matrix, 2)
    assert_reads_alike(xgb.Booster(model_file=theirs), theirs)


def test_a_feature_map_gives_names_and_types(xgboost, tmp_path):
    (path := tmp_path / "map.txt").write_text('0\tar"e\\a\tint\n1 beds q\n\n2\tflag\ti\n3\tplace\tc\n')
    ours = trained()
    assert_reads_alike(ours, ours.to_xgboost(), path)
    assert set(ours.trees_to_dataframe(path).Feature) == {'ar"e\\a', "beds", "flag", "place", "Leaf"}


@pytest.mark.parametrize("dump_format", FORMATS)
def test_a_dump_file_equals_xgboosts(xgboost, tmp_path, dump_format):
    ours, stream = trained(), io.StringIO()
    ours.to_xgboost().dump_model(tmp_path / "theirs", with_stats=True, dump_format=dump_format)
    for target in (tmp_path / "ours", stream):
        ours.dump_model(target, with_stats=True, dump_format=dump_format)
    assert (tmp_path / "ours").read_text() == stream.getvalue() == (tmp_path / "theirs").read_text()


@pytest.mark.parametrize("feature", ["size", "rooms"])
@pytest.mark.parametrize("bins", [None, 3])
def test_split_histograms_equal_xgboosts(xgboost, feature, bins):
    ours = trained()
    wanted = ours.to_xgboost().get_split_value_histogram(feature, bins=bins)
    pd.testing.assert_frame_equal(ours.get_split_value_histogram(feature, bins=bins), wanted, atol=1e-7)
    np.testing.assert_allclose(ours.get_split_value_histogram(feature, bins=bins, as_pandas=False), wanted, atol=1e-7)


def test_a_save_changes_no_dump_or_score():
    booster = trained()
    assert_reads_alike(booster, loaded := xgb.Booster(model_file=booster.save_raw()))
    assert booster.get_score(importance_type="gain") == loaded.get_score(importance_type="gain")


def test_any_depth_can_be_read():
    booster = chain(3000)
    assert booster.get_dump()[0].endswith("\t" * 3000 + "6000:leaf=6000\n")
    assert booster.get_dump(dump_format="json")[0].count("]}") == 3000
    assert booster.get_dump(dump_format="dot")[0].count("->") == 6000
    assert (len(booster.trees_to_dataframe()), booster.get_fscore()) == (6001, {"f0": 3000})


def test_float64_and_infinite_thresholds_are_valid_json():
    thresholds = [1_700_000_040.5, np.inf, -np.inf]
    booster = of_trees(Schema(1), [stump(0, threshold) for threshold in thresholds], precise=frozenset([0]))
    dumps = [json.loads(dump, parse_constant=pytest.fail) for dump in booster.get_dump(dump_format="json")]
    assert [dump["split_condition"] for dump in dumps] == thresholds


def test_awkward_names_stay_text():
    booster = awkward()
    assert [json.loads(dump)["split"] for dump in booster.get_dump(dump_format="json")] == [*AWKWARD, "label"]
    assert list(booster.get_score()) == [*AWKWARD, "label"]
    for dump in booster.get_dump():
        assert [line.lstrip("\t").isprintable() for line in dump.splitlines()] == [True] * 3
    assert booster.get_split_value_histogram(r"$\frac$").Count.tolist() == [1]


def test_a_model_without_trees_is_empty():
    booster = trained(rounds=0)
    assert (booster.get_dump(), booster.get_score(), booster.trees_to_dataframe().shape) == ([], {}, (0, 12))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda booster: booster.get_dump(dump_format="xml"), "text, json, dot"),
        (lambda booster: booster.get_score(importance_type="shap"), "total_gain"),
        (lambda booster: booster.get_split_value_histogram("room"), "did you mean 'rooms'"),
        (lambda booster: booster.get_split_value_histogram("town"), "categorical"),
    ],
)
def test_errors_name_the_cause(action, message):
    with pytest.raises(ValueError, match=message):
        action(trained())


@pytest.mark.parametrize(
    ("text", "message"),
    [("0 a q\n", "has 1 features"), ("1 a q\n", "number 0"), ("0 a q\n1 a q\n", "a new name"), ("0 a x\n", "'0 a x'")],
)
def test_a_wrong_feature_map_is_refused(tmp_path, text, message):
    (path := tmp_path / "map.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        trained().get_dump(path)
