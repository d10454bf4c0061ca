"""Pickles, copies, configurations, and fixtures loaded through the Booster."""

import copy
import json
import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest

import hornbeam as xgb
from hornbeam.model.formats import files
from tests.model.display.models import table, trained
from tests.model.formats.examples import FIXTURES, VERSIONS, facts, fixture, fixture_names, model_with_every_addition
from tests.model.formats.fixtures import write_xgboost
from tests.oracle import as_written_by

PARAMS = {"eta": 0.125, "max_depth": 3, "subsample": 0.5, "seed": 7, "eval_metric": ["mae", "rmse"]}
COPIERS = [copy.copy, copy.deepcopy, xgb.Booster.copy, lambda booster: pickle.loads(pickle.dumps(booster))]


@pytest.mark.parametrize("version", VERSIONS)
def test_xgboosts_files_predict_as_they_did_there(version):
    values, _ = write_xgboost.table()
    for name in fixture_names(version):
        case = name.partition(".")[0]
        booster = pickle.loads(pickle.dumps(xgb.Booster(model_file=fixture(name, version))))
        data = write_xgboost.frame(values) if case == "labels" else values
        margins = booster.inplace_predict(data, predict_type="margin", strict_shape=True)
        np.testing.assert_allclose(margins, json.loads(fixture(f"{case}.expected", version))["margins"], atol=1e-5)


def test_a_model_trained_in_format_1_still_predicts_and_keeps_its_parameters():
    """The file is never to be written again. One full step fitted 1 + 10 * (town is York) + 2 * (size is 1)."""
    booster = xgb.Booster(model_file=FIXTURES / "hornbeam-1-trained.ubj")
    rows = pd.DataFrame({"town": ["Ely", "York", "York"], "size": [1, 0, 1]})
    assert booster.inplace_predict(rows).tolist() == [3, 11, 13]
    assert json.loads(booster.save_config())["learner"]["gradient_booster"]["tree_train_param"]["lambda"] == "0.0"


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copy_trains_on_as_the_original_would(copier):
    booster = trained(2, **PARAMS)
    booster.note = ["mine"]
    twin = copier(booster)
    twin.update(xgb.DMatrix(*table()))
    assert twin.save_raw() == trained(3, **PARAMS).save_raw()
    assert (booster.num_boosted_rounds(), twin.note) == (2, ["mine"])


@pytest.mark.parametrize("copier", COPIERS)
def test_a_booster_without_a_model_is_copied(copier):
    booster = xgb.Booster(PARAMS)
    booster.set_attr(note="x")
    assert (copier(booster).save_config(), copier(booster).attributes()) == (booster.save_config(), {"note": "x"})


@pytest.mark.filterwarnings("error")
def test_a_pickle_keeps_every_addition_and_names_no_inner_class():
    model = model_with_every_addition()
    model.metadata.parameters = {"eta": 0.1}
    booster = xgb.Booster(model_file=files.dumps(model, "ubj", warn=False))
    data = pickle.dumps(booster)
    assert facts(pickle.loads(data)._model) == facts(booster._model)
    assert sum("GLOBAL" in code.name for code, _, _ in pickletools.genops(data)) == 1


@pytest.mark.parametrize(
    "params",
    [
        {},
        PARAMS,
        {"base_score": 2, "max_cat_to_onehot": 4, "max_bin": 9},
        {"objective": "multi:softprob", "num_class": 20},
    ],
)
def test_a_configuration_carries_all_that_shapes_the_trees(params):
    frame, target = table()
    matrix, first, second = xgb.DMatrix(frame, target.round().clip(0)), xgb.Booster(params), xgb.Booster({"gamma": 50})
    second.load_config(first.save_config())
    assert second.save_config() == first.save_config()
    for booster in (first, second):
        booster.update(matrix)
    assert first.get_dump() == second.get_dump()


def test_configurations_pass_both_ways(xgboost):
    ours, theirs = trained(**PARAMS), xgboost.train(PARAMS, xgboost.DMatrix(*table()), 3)
    loaded_here, loaded_there = xgb.Booster(model_file=theirs), ours.to_xgboost()
    loaded_here.load_config(theirs.save_config())
    loaded_there.load_config(as_written_by(xgboost, ours.save_config()))
    for booster in (ours, theirs, loaded_here, loaded_there):
        learner = json.loads(booster.save_config())["learner"]
        tree = learner["gradient_booster"]["tree_train_param"]
        assert (tree["eta"], tree["max_depth"], learner["generic_param"]["seed"]) == ("0.125", "3", "7")
        assert [metric["name"] for metric in learner["metrics"]] == ["mae", "rmse"]
        assert json.loads(learner["learner_model_param"]["base_score"]) == pytest.approx([table()[1].mean()])
        assert learner["gradient_booster"]["gbtree_model_param"]["num_trees"] == "3"


@pytest.mark.parametrize("config", ["", "[]", "{}", '{"learner": 1}', None])
def test_other_text_is_not_a_configuration(config):
    with pytest.raises(ValueError, match="save_config returns"):
        trained().load_config(config)


def test_feature_types_change_unless_the_trees_depend_on_them():
    booster = trained()
    booster.feature_types = ["q", "q", "q", "c"]
    assert xgb.Booster(model_file=booster.save_raw()).feature_types == ["q", "q", "q", "c"]
    with pytest.raises(ValueError, match="feature 3 is categorical"):
        booster.feature_types = ["q"] * 4


def test_a_booster_without_a_model_keeps_its_parameters_through_a_load():
    features = np.random.default_rng(0).normal(size=(300, 2))
    matrix = xgb.DMatrix(features, features[:, 0] > 0)
    file = xgb.train({"eta": 0.5, "max_depth": 2, "objective": "binary:logistic"}, matrix, 2).save_raw()
    booster = xgb.Booster({"eta": 0.01, "objective": "reg:squarederror"})
    booster.load_model(file)
    assert xgb.Booster(model_file=booster.save_raw()).save_config() == booster.save_config()
    booster.update(matrix)
    assert booster.save_raw() == xgb.train({"eta": 0.01}, matrix, 1, xgb_model=file).save_raw()


@pytest.mark.parametrize("caught", [xgb.core.XGBoostError, FileNotFoundError])
def test_an_absent_model_file_is_caught_under_either_name(tmp_path, caught):
    with pytest.raises(caught, match=r"absent\.json"):
        xgb.Booster(model_file=tmp_path / "absent.json")


@pytest.mark.parametrize(
    "params",
    [
        {"multi_strategy": "multi_output_tree"},
        {"monotone_constraints": [-1, 0, 1], "interaction_constraints": [[0, 1], [2]]},
    ],
    ids=str,
)
def test_a_configuration_trains_the_same_model_in_either_library(xgboost, params):
    features = np.random.default_rng(0).integers(0, 30, (300, 3)) / 10
    labels, params = features[:, :2] * features[:, 1:], params | {"max_depth": 3}
    expected = xgb.train(params, xgb.DMatrix(features, labels), 1)
    for lib in xgb, xgboost:
        booster = lib.Booster(cache=[matrix := lib.DMatrix(features, labels)])
        booster.load_config(as_written_by(xgboost, expected.save_config()))
        booster.update(matrix, 0)
        np.testing.assert_allclose(booster.inplace_predict(features), expected.inplace_predict(features), atol=1e-4)


def test_the_cache_starts_a_model_only_for_a_method_that_needs_one():
    frame, target = table()
    booster = xgb.Booster(cache=[matrix := xgb.DMatrix(frame, target)])
    with pytest.raises(ValueError, match="no model yet"):
        _ = booster._model
    np.testing.assert_allclose(booster.predict(matrix), target.mean(), rtol=1e-6)


def test_an_ellipsis_stands_for_all_rounds_or_for_an_end():
    booster = trained()
    booster.best_iteration = 0
    assert booster[...].get_dump() == booster.get_dump()
    assert booster[...].attributes() == {}
    assert booster[1:...].get_dump() == booster[1:].get_dump()
    assert booster[...:2].get_dump() == booster[:2].get_dump()


def test_a_configuration_carries_position_biases():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    clicks = xgb.DMatrix(rows, rows[:, 0] + rows[::-1, 1] > 1, qid=np.arange(200) // 10)
    params = {"objective": "rank:ndcg", "lambdarank_unbiased": True, "lambdarank_num_pair_per_sample": 4}

    def biases(booster):
        return json.loads(booster.save_config())["learner"]["objective"]["ti+"]

    first, second = xgb.train(params, clicks, 3), xgb.train(params, clicks, 1)
    assert biases(first) == json.loads(first.save_raw("json"))["learner"]["objective"]["ti+"]
    assert len(biases(first)) == 4
    assert biases(first) != biases(second)
    second.load_config(first.save_config())
    assert biases(second) == biases(first)

    unstarted = xgb.Booster()
    unstarted.load_config(first.save_config())
    assert biases(unstarted) == biases(first)
    unstarted.update(clicks)
    assert unstarted.get_dump() != first[:1].get_dump()
