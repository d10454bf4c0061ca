"""Pickles that XGBoost 1.7 to 3.5 wrote, their configurations, and live estimators of the XGBoost that is installed."""

import io
import json
import pickle
import subprocess
import sys
import tarfile
from functools import cache

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV

import hornbeam as hb
from hornbeam import interpret
from hornbeam.interop import as_booster
from hornbeam.model.formats import ubjson
from tests.model.formats.examples import FIXTURES
from tests.model.formats.fixtures import write_pickles as cases
from tests.model.formats.fixtures.write_pickles import BOOSTERS, ESTIMATORS, FRAME, SMALL, X, Y, predictions

VERSIONS = ["1.7.6", "2.0.3", "2.1.4", "3.0.5", "3.4.1", "3.5.0"]
every_version = pytest.mark.parametrize("version", VERSIONS)


class Renaming(pickle.Unpickler):
    """Does for one pickle what ``patch_xgboost`` does for a process, since other tests here import XGBoost."""

    def find_class(self, module, name):
        return super().find_class(module.replace("xgboost", "hornbeam"), name)


@cache
def files(version):
    with tarfile.open(FIXTURES / f"xgboost-pickles-{version}.tar.xz") as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def opened(version, name):
    return Renaming(io.BytesIO(files(version)[f"{name}.pickle"])).load()


def assert_as_xgboost(found, version, name):
    np.testing.assert_allclose(found[:40], json.loads(files(version)[f"{name}.json"]), rtol=1e-5, atol=2e-6)


def tree_params(booster):
    return json.loads(booster.save_config())["learner"]["gradient_booster"]["tree_train_param"]


def with_config(version, replacements):
    """A booster from XGBoost's pickle, with some strings of its configuration replaced."""

    class Raw(hb.Booster):
        def __setstate__(self, state):
            self.state = state

    class Reading(pickle.Unpickler):
        def find_class(self, module, name):
            return Raw if name == "Booster" else super().find_class(module, name)

    data = bytes(Reading(io.BytesIO(files(version)["booster.pickle"])).load().state["handle"])
    for key, (old, new) in replacements.items():
        assert key.encode() + ubjson.encode(old) in data
        data = data.replace(key.encode() + ubjson.encode(old), key.encode() + ubjson.encode(new))
    booster = object.__new__(hb.Booster)
    booster.__setstate__({"handle": bytearray(data)})
    return booster


@every_version
@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.filterwarnings("error")
def test_an_estimator_predicts_the_same_and_its_clone_trains_by_its_parameters(version, name):
    kind, params, rows, labels, options = ESTIMATORS[name]
    model = opened(version, name)
    assert type(model) is getattr(hb, kind)
    assert_as_xgboost(predictions(model, rows), version, name)
    assert_as_xgboost(predictions(pickle.loads(pickle.dumps(model)), rows), version, name)
    assert model.get_params().items() >= params.items()
    fresh = getattr(hb, kind)(**params).fit(rows, labels, **options)
    refitted = clone(model).fit(rows, labels, **options)
    np.testing.assert_array_equal(predictions(refitted, rows), predictions(fresh, rows))


@every_version
def test_what_a_fit_left_is_kept(version):
    stopped = opened(version, "stopped")
    scores = stopped.evals_result()["validation_0"]["rmse"]
    assert stopped.best_iteration == np.argmin(scores) == stopped.get_booster().num_boosted_rounds() - 3
    assert stopped.best_score == pytest.approx(min(scores))
    classifier = opened(version, "multiclass")
    assert classifier.classes_.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(classifier.predict(X), classifier.predict_proba(X).argmax(axis=1))
    assert opened(version, "constrained").feature_names_in_.tolist() == ["size", "depth", "age"]
    assert_as_xgboost(as_booster(opened(version, "missing")).inplace_predict(cases.WITH_GAPS), version, "missing")


@every_version
def test_a_model_without_labels_reads_a_frames_codes_on_every_route(version):
    model = opened(version, "categorical")
    booster = hb.Booster(model_file=model.get_booster().save_raw())
    assert_as_xgboost(booster.predict(hb.DMatrix(FRAME)), version, "categorical")
    assert_as_xgboost(booster.predict(hb.DMatrix(FRAME), pred_contribs=True).sum(axis=1), version, "categorical")
    values, bias = interpret.shap_values(model, FRAME)
    assert_as_xgboost(values.sum(axis=1) + bias, version, "categorical")
    assert model.apply(FRAME).shape == (120, 3)
    if version < "3.1":
        with pytest.raises(ValueError, match="colour"):  # plain text has no codes
            model.predict(FRAME.astype({"colour": str}))


@every_version
def test_callbacks_run_again(version, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = opened(version, "callbacks")
    assert_as_xgboost(model.predict(X), version, "callbacks")
    _, _, checkpoint, stopping = model.callbacks
    assert (checkpoint.name, checkpoint.interval, stopping.rounds, stopping.save_best) == ("kept", 9, 2, True)
    refitted = clone(model).fit(X, Y, **cases.WATCHED)
    assert [line[:3] for line in capsys.readouterr().out.splitlines()] == ["[0]", "[2]"]
    fresh = hb.XGBRegressor(**SMALL, callbacks=[hb.callback.LearningRateScheduler([0.5, 0.4, 0.3])]).fit(X, Y)
    np.testing.assert_array_equal(refitted.predict(X), fresh.predict(X))


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_an_estimator_that_xgboost_loaded_from_a_file(version):
    model = opened(version, "loaded")
    assert_as_xgboost(model.predict_proba(X), version, "loaded")
    assert clone(model).fit(X, cases.GRADES).score(X, cases.GRADES) > 0.9


@every_version
def test_an_estimator_that_was_not_fitted(version):
    model = opened(version, "unfitted")
    assert not model.__sklearn_is_fitted__()
    assert model.fit(X, cases.IS_HIGH).get_booster().num_boosted_rounds() == 3


@every_version
def test_an_estimator_from_a_gpu_works_without_one(version, monkeypatch):
    def refuse(device):
        raise ValueError("there is no GPU")

    monkeypatch.setattr("hornbeam.sklearn.from_xgboost.backend_for", refuse)
    with pytest.warns(UserWarning, match="now 'cpu': there is no GPU"):
        model = opened(version, "gpu")
    assert_as_xgboost(model.predict_proba(X), version, "gpu")
    assert (model.tree_method, model.device) == ("hist", "cpu")
    assert not {"gpu_id", "predictor", "use_label_encoder"} & model.get_params().keys()
    assert clone(model).fit(X, cases.IS_HIGH).score(X, cases.IS_HIGH) > 0.8

    monkeypatch.setattr("hornbeam.sklearn.from_xgboost.backend_for", str)
    assert opened(version, "gpu").device == ("cuda:0" if version < "2" else "cuda:1")


@pytest.mark.parametrize(
    ("version", "replacements"),
    [
        ("1.7.6", {"gpu_id": ("-1", "1"), "predictor": ("auto", "gpu_predictor"), "tree_method": ("hist", "gpu_hist")}),
        ("2.0.3", {"device": ("cpu", "cuda:1"), "tree_method": ("hist", "gpu_hist")}),
        ("3.5.0", {"device": ("cpu", "cuda:0")}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_booster_from_a_gpu_works_without_one(version, replacements):
    booster = with_config(version, replacements | {"updater": ("grow_quantile_histmaker", "grow_gpu_hist")})
    assert_as_xgboost(booster.inplace_predict(X), version, "booster")
    assert tree_params(hb.train({}, hb.DMatrix(X, Y), 1, xgb_model=booster))["eta"] == "0.125"


def test_a_training_setting_that_hornbeam_lacks_does_not_stop_predictions():
    with pytest.warns(UserWarning, match="would train on with default parameters: .*subsample"):
        booster = with_config("2.1.4", {"subsample": ("1", "0")})
    assert_as_xgboost(booster.inplace_predict(X), "2.1.4", "booster")


@every_version
@pytest.mark.parametrize("name", BOOSTERS)
@pytest.mark.filterwarnings("error")
def test_a_booster_predicts_the_same_and_trains_on_by_its_configuration(version, name):
    params, labels = BOOSTERS[name]
    booster = opened(version, name)
    assert_as_xgboost(booster.predict(hb.DMatrix(X)), version, name)
    assert booster.note == "set by its user"
    if version < "2":  # its default for a small table
        params = {"tree_method": "exact"} | params
    if version < "3.5" and params.get("objective") == "count:poisson":  # its default for this objective
        params = params | {"max_delta_step": 0.7}
    bare = hb.Booster(model_file=booster.save_raw())
    bare._values = {name: bare._values[name] for name in ("objective", "num_class")}
    expected = hb.train(params, hb.DMatrix(X, labels), 2, xgb_model=bare)
    assert hb.train({}, hb.DMatrix(X, labels), 2, xgb_model=booster).get_dump() == expected.get_dump()


@every_version
def test_a_linear_model_is_refused_by_name(version):
    with pytest.raises(ValueError, match="gblinear"):
        opened(version, "linear")


def through_a_pickle(model):
    return Renaming(io.BytesIO(pickle.dumps(model))).load()


RAW_SCORES = ["binary:logitraw", "rank:pairwise", "reg:squarederror", "count:poisson"]


@pytest.mark.parametrize("objective", [*RAW_SCORES, "binary:logistic", "binary:hinge", "reg:logistic"])
def test_a_calibrated_classifier_predicts_the_same(xgboost, objective):
    theirs = CalibratedClassifierCV(xgboost.XGBClassifier(**SMALL, objective=objective), cv=2).fit(X, cases.IS_HIGH)
    ours = through_a_pickle(theirs)
    for model in (ours, pickle.loads(pickle.dumps(ours))):
        np.testing.assert_allclose(model.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_a_classifier_keeps_its_raw_scores_until_it_is_fitted_again(xgboost):
    theirs = xgboost.XGBClassifier(**SMALL, objective="binary:logitraw").fit(X, cases.IS_HIGH)
    ours = through_a_pickle(theirs)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-6)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    with pytest.raises(ValueError, match="compares raw scores"):
        ours.to_onnx()
    new = hb.XGBClassifier(**SMALL, objective="binary:logitraw").fit(X, cases.IS_HIGH)
    np.testing.assert_array_equal(ours.fit(X, cases.IS_HIGH).predict_proba(X), new.predict_proba(X))


def test_a_pickled_classifier_compares_raw_scores_with_a_half(xgboost):
    theirs = xgboost.XGBClassifier(**SMALL, objective="binary:logitraw").fit(X, cases.IS_HIGH)
    offsets = 0.25 - theirs.predict(X, output_margin=True, base_margin=np.zeros(len(X)))
    assert not theirs.predict(X, base_margin=offsets).any()
    assert not through_a_pickle(theirs).predict(X, base_margin=offsets).any()


def test_a_regressor_of_raw_scores_opens(xgboost):
    theirs = xgboost.XGBRegressor(**SMALL, objective="binary:logitraw").fit(X, cases.IS_HIGH)
    np.testing.assert_allclose(through_a_pickle(theirs).predict(X), theirs.predict(X), atol=2e-6)


def test_a_pickle_from_before_ubjson_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match=r"1\.5 or earlier.*save_model"):
        object.__new__(hb.Booster).__setstate__({"handle": bytearray(b'{"Config":{}}')})


@every_version
def test_every_configuration_loads(version):
    configs = {name.removesuffix(".config"): text for name, text in files(version).items() if name.endswith(".config")}
    loaded = {name: hb.Booster() for name in configs}
    for name, config in configs.items():
        loaded[name].load_config(config.decode())
    assert loaded["default"]._values.keys() <= {"max_cat_to_onehot", "tree_method"}
    assert loaded["regressor"]._values.items() >= {"learning_rate": 0.2, "subsample": 0.7, "seed": 5}.items()
    assert loaded["multiclass"]._values.items() >= {"objective": "multi:softprob", "num_class": 3}.items()
    assert loaded["booster_exact"]._params.tree_method == "exact"
    loaded["booster_exact"].set_param("tree_method", "hist")
    assert loaded["booster_exact"]._params.tree_method == "hist"


OPENING = """
import json, pickle, sys
import hornbeam, joblib, numpy as np
hornbeam.patch_xgboost()
from sklearn.base import clone
from tests.model.formats.fixtures.write_pickles import GRADES, X
for folder in sys.argv[1:]:
    search = joblib.load(f"{folder}/search.joblib")
    expected = json.load(open(f"{folder}/search.json"))
    np.testing.assert_allclose(search.best_estimator_[-1].predict_proba(search.best_estimator_[0].transform(X[:40])),
                               expected, atol=2e-6)
    assert clone(search.best_estimator_[-1]).fit(X, GRADES).get_booster().num_boosted_rounds() == 2
    if "3." in folder[-5:-3]:
        np.testing.assert_allclose(search.predict_proba(X[:40]), expected, atol=2e-6)
        clone(search).fit(X, GRADES)
    assert isinstance(pickle.load(open(f"{folder}/callbacks.pickle", "rb")), hornbeam.XGBRegressor)
    print(folder)
"""


def test_searches_over_pipelines_open_under_the_patch(tmp_path):
    """Those of XGBoost 1.7 and 2.0 hold objects of scikit-learn 1.3, so only their steps are used."""
    for version in VERSIONS:
        (tmp_path / version).mkdir()
        for name, content in files(version).items():
            (tmp_path / version / name).write_bytes(content)
    folders = [str(tmp_path / version) for version in VERSIONS]
    run = subprocess.run([sys.executable, "-c", OPENING, *folders], check=False, capture_output=True, text=True)
    assert run.stdout.split() == folders, run.stderr


@pytest.mark.parametrize("name", ESTIMATORS)
def test_loading_a_live_estimator_keeps_its_parameters(xgboost, name):
    kind, params, rows, labels, options = ESTIMATORS[name]
    fresh = getattr(hb, kind)(**params).fit(rows, labels, **options)
    for source in (getattr(xgboost, kind)(**params).fit(rows, labels, **options), fresh):
        model = getattr(hb, kind)()
        model.load_model(source)
        np.testing.assert_allclose(predictions(model, rows), predictions(source, rows), rtol=1e-5, atol=2e-6)
        refitted = clone(model).fit(rows, labels, **options)
        np.testing.assert_array_equal(predictions(refitted, rows), predictions(fresh, rows))


def test_a_live_estimators_callbacks_are_converted_and_its_idle_arguments_dropped(xgboost):
    stopping = xgboost.callback.EarlyStopping(rounds=4, min_delta=0.5)
    with pytest.warns(UserWarning, match="num_leaves"):
        theirs = xgboost.XGBRegressor(**SMALL, num_leaves=9, callbacks=[stopping]).fit(X, Y, **cases.WATCHED)
    model = hb.XGBRegressor(max_depth=5)
    with pytest.warns(UserWarning, match="made no use of num_leaves"):
        model.load_model(theirs)
    assert (model.n_estimators, model.max_depth) == (3, 5)
    assert isinstance(model.callbacks[0], hb.callback.EarlyStopping)
    assert (model.callbacks[0].rounds, model.callbacks[0].min_delta) == (4, 0.5)
    assert clone(model).fit(X, Y, **cases.WATCHED).best_iteration < 3


def test_loading_a_live_booster_keeps_its_configuration(xgboost):
    theirs = xgboost.train({"eta": 0.1, "max_depth": 3}, xgboost.DMatrix(X, Y), 2)
    assert tree_params(hb.Booster(model_file=theirs)).items() >= {"eta": "0.1", "max_depth": "3"}.items()
    ours = hb.train({"eta": 0.2}, hb.DMatrix(X, Y), 2)
    assert tree_params(hb.Booster(model_file=ours.to_xgboost()))["eta"] == "0.2"


def test_predicting_a_matrix_of_the_real_xgboost_names_the_patch(xgboost):
    with pytest.raises(ValueError, match="patch_xgboost"):
        opened("3.5.0", "booster").predict(xgboost.DMatrix(X))
