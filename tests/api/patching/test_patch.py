"""The patch lasts as long as its process, so each test runs a program."""

import pickle
import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest

import hornbeam
from tests.model.derived_models import as_numbers, flats, with_derived_features

PATCH = "import hornbeam, sys\nhornbeam.patch_xgboost()\n"
PROBE = """
def probe(*_):
    import xgboost.callback
    return xgboost.callback.TrainingCallback.__module__ == "hornbeam.callback"
"""


@pytest.fixture
def run(tmp_path):
    def run_program(*parts):
        (tmp_path / "program.py").write_text("\n".join(map(dedent, parts)))
        done = subprocess.run(
            [sys.executable, "program.py"], cwd=tmp_path, capture_output=True, text=True, check=False, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run_program


def test_nothing_is_patched_by_default(run):
    code = "import hornbeam, sys; print('xgboost' in sys.modules, any('patching' in entry for entry in sys.path))"
    assert run(code) == ["False False"]


def test_tools_find_the_package_and_its_version(run):
    code = """
    import importlib.metadata, importlib.util, xgboost
    finders, path = sys.meta_path[:], sys.path[:]
    hornbeam.patch_xgboost()
    print(finders == sys.meta_path, path == sys.path, xgboost is sys.modules["xgboost"])
    print(xgboost.__version__, importlib.metadata.version("xgboost"), importlib.util.find_spec("xgboost").name)
    print(hornbeam.__version__, importlib.util.find_spec("xgboost.libpath"), hasattr(xgboost, "absent"))
    """
    assert run(PATCH, code) == ["True True True", "3.5.0 3.5.0 xgboost", f"{hornbeam.__version__} None False"]


def test_the_patch_imports_no_other_package(run):
    code = """
    import hornbeam, sys
    before = set(sys.modules)
    hornbeam.patch_xgboost()
    import xgboost.callback, xgboost.compat, xgboost.plotting, xgboost.training
    print(sorted({name.split(".")[0] for name in set(sys.modules) - before} - {"hornbeam"}))
    """
    assert run(code) == ["['xgboost']"]


def test_every_stand_in_holds_our_own_objects(run):
    code = """
    import xgboost
    from importlib import import_module
    for part in "callback collective core dask interpret objective plotting sklearn spark tracker training".split():
        ours, theirs = import_module(f"hornbeam.{part}"), import_module(f"xgboost.{part}")
        names = getattr(ours, "__all__", [name for name in dir(ours) if name.istitle()])
        assert all(getattr(theirs, name) is getattr(ours, name) for name in names), part
    from xgboost import *
    from xgboost.config import get_config
    print(XGBRanker is hornbeam.XGBRanker, train is hornbeam.train, get_config is hornbeam.get_config)
    print(Booster, XGBRanker)
    try:
        from xgboost.core import _LIB
    except ImportError as error:
        print("to_onnx" in str(error))
    """
    assert run(PATCH, code) == [
        "True True True",
        "<class 'xgboost.core.Booster'> <class 'xgboost.sklearn.XGBRanker'>",
        "True",
    ]


def test_pickles_open_without_the_patch_and_to_xgboost_copies(run, tmp_path):
    code = """
    import pickle, joblib, numpy as np
    X = np.arange(40.0).reshape(20, 2)
    model = hornbeam.XGBClassifier(n_estimators=3).fit(X, X[:, 0] > 15)
    copy = model.to_xgboost()
    print(type(copy), copy is not model, type(model.get_booster().to_xgboost()))
    saved = [copy, model.get_booster(), type(model), X, model.predict_proba(X)]
    open("saved.pkl", "wb").write(pickle.dumps(saved))
    joblib.dump(saved, "saved.joblib")
    """
    assert run(PATCH, code) == ["<class 'xgboost.sklearn.XGBClassifier'> True <class 'xgboost.core.Booster'>"]
    joblib = pytest.importorskip("joblib")
    for saved in pickle.loads((tmp_path / "saved.pkl").read_bytes()), joblib.load(tmp_path / "saved.joblib"):
        model, booster, kind, X, expected = saved
        assert type(model) is kind is hornbeam.XGBClassifier
        assert type(booster) is hornbeam.Booster
        np.testing.assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.usefixtures("xgboost")
def test_it_is_too_late_after_the_real_one_is_imported(run):
    code = """
    import hornbeam, xgboost
    try:
        hornbeam.patch_xgboost()
    except RuntimeError as error:
        print(str(error).startswith("the real XGBoost has already been imported"))
    print(xgboost.Booster is hornbeam.Booster)
    """
    assert run(code) == ["True", "False"]


def test_it_reaches_new_processes_and_joblibs_old_ones(run):
    code = """
    if __name__ == "__main__":
        import multiprocessing, os, hornbeam
        from joblib import Parallel, delayed
        Parallel(2)(delayed(os.getpid)() for _ in range(2))
        hornbeam.patch_xgboost()
        print(Parallel(2)(delayed(probe)() for _ in range(2)))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(probe))
    """
    assert run(PROBE, code) == ["[True, True]", "True"]


@pytest.mark.parametrize("is_connected_first", [True, False])
def test_it_reaches_a_dask_cluster_that_inherits_nothing(run, is_connected_first):
    code = f"""
    import hornbeam, os, subprocess, sys

    def start(program, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{{program}}", *options]
        return subprocess.Popen([*command, "--host=127.0.0.1", "--no-dashboard", "--scheduler-file=cluster.json"])

    processes = [start("scheduler", "--port=0", "--dashboard-address=127.0.0.1:0"), start("worker", "--no-nanny")]
    try:
        if not {is_connected_first}:
            hornbeam.patch_xgboost()
        from distributed import Client
        with Client(scheduler_file="cluster.json", timeout=120) as client:
            client.wait_for_workers(1)
            hornbeam.patch_xgboost()
            print(client.submit(probe).result(), client.run_on_scheduler(probe))
    finally:
        for process in processes:
            process.kill()
    """
    assert run(PROBE, code) == ["True True"]


def test_the_real_xgboosts_objects_get_an_error_that_names_the_patch(xgboost):
    X = np.arange(40.0).reshape(20, 2)
    y = X[:, 0]
    theirs = xgboost.DMatrix(X, y)
    ours = hornbeam.DMatrix(X, y)
    model = hornbeam.XGBRegressor(n_estimators=1).fit(X, y)

    class Watcher(xgboost.callback.TrainingCallback):
        pass

    for call in [
        lambda: hornbeam.train({}, theirs),
        lambda: hornbeam.train({}, ours, evals=[(theirs, "valid")]),
        lambda: hornbeam.cv({}, theirs),
        lambda: hornbeam.XGBRegressor().fit(theirs, y),
        lambda: model.predict(theirs),
        lambda: model.get_booster().predict(theirs),
        lambda: hornbeam.train({}, ours, callbacks=[Watcher()]),
        lambda: hornbeam.cv({}, ours, callbacks=[Watcher()]),
        lambda: hornbeam.XGBRegressor(callbacks=[Watcher()]).fit(X, y),
    ]:
        with pytest.raises(ValueError, match=r"of the real XGBoost.*hornbeam\.patch_xgboost\(\)"):
            call()


@pytest.mark.parametrize("has_labels", [True, False])
def test_shap_explains_derived_features_by_column_or_refuses(run, tmp_path, has_labels):
    frame = flats()[0] if has_labels else flats()[0].assign(town=as_numbers(flats()[0])[:, 3])
    with_derived_features(frame).save_model(tmp_path / "model.json")
    frame.to_pickle(tmp_path / "frame.pkl")
    code = """
    import numpy as np, pandas, pytest, shap
    booster, frame = hornbeam.Booster(model_file="model.json"), pandas.read_pickle("frame.pkl")
    explainer, matrix = shap.TreeExplainer(booster), hornbeam.DMatrix(frame)
    explained = explainer(frame)
    print(np.array_equal(np.c_[explained.values, explained.base_values], booster.predict(matrix, pred_contribs=True)))
    pairs = booster.predict(matrix, pred_interactions=True)[:, :-1, :-1]
    print(np.array_equal(explainer.shap_interaction_values(frame), pairs))
    rows, estimator = np.ones((5, 4)), hornbeam.XGBRegressor()
    estimator.load_model("model.json")
    for walk in (
        lambda: shap.TreeExplainer(booster, rows),
        lambda: shap.TreeExplainer(model=booster, data=rows, feature_perturbation="tree_path_dependent"),
        lambda: shap.TreeExplainer(estimator, rows),
        lambda: shap.Explainer(booster, rows),
        lambda: explainer.model.predict(rows),
    ):
        with pytest.raises(ValueError, match="cannot compute this model's derived features"):
            walk()
    """
    assert run(PATCH, code) == ["True", "True"]


def test_shap_with_background_data_adds_up_to_our_margins_or_refuses(run):
    code = """
    import numpy as np, pandas, pytest, shap
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (300, 2)).astype(float)
    y = X.sum(axis=1) + 20 * (X[:, 1] == 4)
    for params, labels, missing in [
        ({"rate_drop": 0.4}, y, np.nan),
        ({}, y + 1e9, np.nan),
        ({"objective": "reg:squaredlog1perror"}, y, np.nan),
        ({"objective": "multi:softprob", "num_class": 3, "rate_drop": 0.4}, y % 3, np.nan),
        ({}, y, 4),
    ]:
        matrix = hornbeam.DMatrix(X, labels, missing=missing)
        booster = hornbeam.train(params | {"max_depth": 3}, matrix, 6)
        margins = booster.predict(matrix, output_margin=True)[:40]
        explained = shap.TreeExplainer(booster, X[:40])(X[:40])
        np.testing.assert_allclose(explained.values.sum(axis=1) + explained.base_values, margins, rtol=0, atol=1e-4)
        np.testing.assert_allclose(explained.base_values[0], margins.mean(axis=0), rtol=0, atol=1e-4)
    timestamps = X + 1.7e9
    booster = hornbeam.train({}, hornbeam.DMatrix(timestamps, y), 2)
    with pytest.raises(ValueError, match="cannot split in float64"):
        shap.TreeExplainer(booster, timestamps[:40])
    booster = hornbeam.train({"objective": "count:poisson"}, hornbeam.DMatrix(X, y), 2)
    booster._model.metadata.exposure_feature = 1
    with pytest.raises(ValueError, match="cannot apply the exposure"):
        shap.TreeExplainer(booster, X[:40])
    booster = hornbeam.train({}, hornbeam.DMatrix(X, y, base_margin=X[:, 0]), 2)
    with pytest.raises(ValueError, match="set_default_base_margin"):
        shap.TreeExplainer(booster, X[:40])
    frame = pandas.DataFrame({"size": X[:, 0], "shop": (X[:, 1] + 8).astype(int).astype(str)})
    booster = hornbeam.train({}, hornbeam.DMatrix(frame, y), 2)
    for explainer in (shap.TreeExplainer, shap.Explainer):
        explained = explainer(booster, frame[:40])(frame)
        totals = explained.values.sum(axis=1) + explained.base_values
        np.testing.assert_allclose(totals, booster.inplace_predict(frame), rtol=0, atol=1e-4)
    print("done")
    """
    assert run(PATCH, code) == ["done"]
