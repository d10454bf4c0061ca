"""Editors, type checkers and ``help`` see every estimator's keyword arguments."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest

import hornbeam
from hornbeam.learner.params.table import ALIASES, READERS, WITHOUT_EFFECT
from hornbeam.sklearn.keywords import EstimatorKeywords, FurtherKeywords

LOCAL = [*hornbeam.sklearn.__all__, "AutoClassifier", "AutoRegressor"]
ON_DASK = [f"dask.Dask{name}" for name in hornbeam.sklearn.__all__ if name != "XGBModel"]
ON_SPARK = [f"spark.SparkXGB{kind}" for kind in ("Classifier", "Ranker", "Regressor")]
ALL = [*LOCAL, *ON_DASK, *ON_SPARK]


def estimator(name):
    package, _, name = name.rpartition(".")
    return getattr(getattr(hornbeam, package) if package else hornbeam, name)


def defaults(kind):
    return {name: each.default for name, each in inspect.signature(kind).parameters.items() if name != "kwargs"}


@pytest.fixture(scope="module")
def mypy_report(tmp_path_factory):
    """What mypy says of each line of a program. It reads only the estimators' modules, which is quick."""
    lines = ["import hornbeam.dask, hornbeam.spark", "from hornbeam import *"]
    lines += [f"reveal_type({'hornbeam.' * ('.' in name)}{name})" for name in ALL]
    lines += ["XGBRegressor(max_depth=3, eta=0.1)", "XGBRegressor(max_depth='deep')", "XGBRegressor(max_dept=3)"]
    folder = tmp_path_factory.mktemp("typed")
    (folder / "program.py").write_text("\n".join(lines))
    package = Path(hornbeam.__file__).parent
    sources = [package / name for name in ("__init__.py", "sklearn", "dask", "spark", "distributed/estimator.py")]
    options = ["--follow-imports=skip", "--no-site-packages", f"--cache-dir={os.devnull}"]
    command = [sys.executable, "-m", "mypy", *options, "program.py", *sources]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout
    return {line: re.findall(rf"^program.py:{n}: (.*)", output, re.MULTILINE) for n, line in enumerate(lines, 1)}


@pytest.mark.parametrize("name", ALL)
def test_mypy_sees_each_keyword_of_the_signature(mypy_report, name):
    (revealed,) = next(notes for line, notes in mypy_report.items() if re.search(rf"[(.]{name}\)", line))
    seen = set(re.findall(r"(\w+)(?:'\?)?: ", revealed))
    assert {"eval_metric", "random_state"} <= defaults(estimator(name)).keys() <= seen


def test_mypy_finds_a_wrong_type_and_a_misspelt_name(mypy_report):
    assert not mypy_report["XGBRegressor(max_depth=3, eta=0.1)"]
    assert "incompatible type" in mypy_report["XGBRegressor(max_depth='deep')"][0]
    assert "Unexpected keyword" in mypy_report["XGBRegressor(max_dept=3)"][0]


def test_the_typed_keywords_are_those_of_the_base_class_and_of_train():
    named = get_type_hints(hornbeam.XGBModel.__init__)
    typed = get_type_hints(EstimatorKeywords)
    further = {*FurtherKeywords.__annotations__, "nthread"}
    assert {name: typed[name] for name in typed.keys() - further} == {
        name: named[name] for name in named.keys() - {"objective", "kwargs", "return"}
    }
    assert further - WITHOUT_EFFECT == {*READERS, *ALIASES} - {*named, "lambda", "gpu_id"}


@pytest.mark.parametrize("name", [*LOCAL, *ON_DASK])
def test_a_signature_has_the_defaults_that_apply(name):
    kind = estimator(name)
    assert defaults(kind) == kind().get_params()


@pytest.mark.parametrize("name", ON_SPARK)
def test_a_spark_signature_has_every_param(name):
    kind = estimator(name)
    given = kind(**defaults(kind))
    unused = set() if name.endswith("Ranker") else {"qid_col"}
    assert {re.sub("(?=[A-Z])", "_", param.name).lower() for param in given.params} - unused == defaults(kind).keys()
    assert defaults(kind)["num_workers"] == 1
    assert "same model" in given.explainParam("cache_prefix")


@pytest.mark.parametrize("name", ["XGBRFClassifier", "dask.DaskXGBRFClassifier"])
def test_help_has_the_class_s_own_defaults_and_the_shared_entries(name):
    text = estimator(name).__doc__
    assert 'objective : str or callable, default="binary:logistic"' in text
    assert re.findall(r"^subsample : .*", text, re.MULTILINE) == ["subsample : float, default=0.8"]
    assert all(f"\n{entry} : " in text for entry in ("max_depth", "best_score", "classes_"))


def test_the_estimators_are_exported_if_scikit_learn_is_there():
    assert set(LOCAL) <= set(hornbeam.__all__)
    script = """
import pydoc, sys
sys.modules["sklearn"] = None
from hornbeam import *
pydoc.render_doc("hornbeam")
print("train" in dir(), "XGBRegressor" in dir())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True", "False"]
