"""Hornbeam has each public name of the installed XGBoost, unless docs/differences.md says that it stays out."""

import importlib
import inspect
import json
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import hornbeam
from hornbeam.learner.metrics.registry import METRICS
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.learner.params.table import ALIASES, READERS, WITHOUT_EFFECT

PAGE = Path(__file__).parents[1] / "docs" / "differences.md"
OPERATORS = ("__call__", "__getitem__", "__iter__", "__len__")
FITTED_ATTRIBUTES = ("classes_",)  # properties in XGBoost, which Hornbeam sets in ``fit``
EXTRAS = {"dask": "distributed", "spark": "pyspark"}

# XGBoost cannot list its metrics. These are the ones that the source of 3.5.0 registers.
XGBOOST_METRICS = (
    *("rmse", "rmsle", "mae", "mape", "mphe", "quantile", "expectile", "normal-nloglik", "poisson-nloglik"),
    *("gamma-nloglik", "gamma-deviance", "tweedie-nloglik", "cox-nloglik", "aft-nloglik", "logloss", "error"),
    *("interval-regression-accuracy", "mlogloss", "merror", "auc", "aucpr", "ams", "pre", "map", "ndcg"),
)


def unexplained(names):
    """The names that are not in the first column of the page's last table. ``Class.name`` may be there as ``name``."""
    section = PAGE.read_text().partition("## What stays out")[2]
    listed = {name for cell in re.findall(r"^\|([^|]+)", section, re.MULTILINE) for name in re.findall("`(.+?)`", cell)}
    return sorted({name for name in names if name not in listed and name.rpartition(".")[2] not in listed})


def public_names(module):
    defined = (name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__)
    return getattr(module, "__all__", None) or [name for name in defined if not name.startswith("_")]


def named_arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}


def accepted_arguments(function):
    """Its own, and those of whatever it hands its ``**kwargs`` to."""
    name = function.__qualname__
    own = named_arguments(function)
    if name.startswith("SparkXGB"):
        return own | {re.sub("(?=[A-Z])", "_", each).lower() for each in dir(function)}  # featuresCol is features_col
    if name == "DaskQuantileDMatrix":
        return own | named_arguments(function.__base__)
    if function.__module__.startswith("hornbeam.dask") and inspect.isfunction(function):
        on_one_machine = getattr(hornbeam, name, None) or getattr(hornbeam.Booster, name, function)
        return own | named_arguments(on_one_machine)
    return own


def lacking_arguments(name, theirs, ours):
    if not (inspect.isfunction(theirs) or inspect.isclass(theirs)) or not callable(ours):
        return []
    try:
        wanted = named_arguments(theirs)
    except ValueError:  # a class whose constructor is Python's own
        return []
    if name.startswith("SparkXGB") and inspect.isclass(ours) and not name.endswith("Model"):
        return [f"{name}({each})" for each in wanted - accepted_arguments(ours) - set(dir(ours()))]
    return [f"{name}({each})" for each in wanted - accepted_arguments(ours) - {"self"}]


def lacking_in_class(name, theirs, ours):
    lacking = []
    for member in dir(theirs):
        if (member.startswith("_") and member not in OPERATORS) or member in FITTED_ATTRIBUTES:
            continue
        if member not in dir(ours):
            lacking.append(f"{name}.{member}")
        elif member not in OPERATORS:
            lacking += lacking_arguments(f"{name}.{member}", getattr(theirs, member), getattr(ours, member))
    return lacking


def lacking_in_module(theirs, ours):
    lacking = []
    for name in public_names(theirs):
        if not hasattr(ours, name):
            lacking.append(name)
            continue
        lacking += lacking_arguments(name, getattr(theirs, name), getattr(ours, name))
        if inspect.isclass(getattr(theirs, name)):
            lacking += lacking_in_class(name, getattr(theirs, name), getattr(ours, name))
    return lacking


def submodules(package):
    return {module.name for module in pkgutil.iter_modules(package.__path__) if not module.name.startswith("_")}


def test_the_search_finds_a_name_a_method_and_an_argument():
    class Theirs:
        __all__ = ("Matrix", "absent")

        class Matrix:
            def slice(self, rindex, unheard_of): ...
            def transpose(self): ...

    class Ours:
        Matrix = hornbeam.DMatrix

    found = lacking_in_module(Theirs(), Ours)
    assert unexplained([*found, "gblinear"]) == ["Matrix.slice(unheard_of)", "Matrix.transpose", "absent"]


def test_submodules(xgboost):
    assert not unexplained(f"xgboost.{name}" for name in submodules(xgboost) - submodules(hornbeam))


def test_names_methods_and_arguments(xgboost):
    lacking = lacking_in_module(xgboost, hornbeam)
    for name in (submodules(xgboost) & submodules(hornbeam)) - EXTRAS.keys():
        if unexplained([f"xgboost.{name}"]):
            lacking += lacking_in_module(*(importlib.import_module(f"{top}.{name}") for top in ("xgboost", "hornbeam")))
    assert not unexplained(lacking)


@pytest.mark.parametrize("name", EXTRAS)
def test_names_methods_and_arguments_for_clusters(xgboost, name):
    pytest.importorskip(EXTRAS[name])
    modules = (importlib.import_module(f"{top}.{name}") for top in ("xgboost", "hornbeam"))
    assert not unexplained(lacking_in_module(*modules))


def objectives_of(xgboost):
    """Its error for an unknown objective lists them all."""
    with pytest.raises(xgboost.core.XGBoostError) as error:
        xgboost.train({"objective": "unknown"}, xgboost.DMatrix(np.eye(2), [0, 1]), 1)
    names = re.findall(r"Objective candidate: (\S+)", str(error.value))
    assert len(names) > 20
    return names


def configurations(xgboost):
    """XGBoost's own, under each objective, booster and way of finding splits."""
    matrix = xgboost.DMatrix(np.eye(4), [1] * 4, label_lower_bound=[1] * 4, label_upper_bound=[2] * 4)
    choices = [{"objective": name} for name in objectives_of(xgboost)]
    choices += [{"booster": "dart"}, {"tree_method": "exact"}, {"tree_method": "approx"}]
    for choice in choices:
        params = {"quantile_alpha": 0.5, "expectile_alpha": 0.5, "base_score": 0.5, "verbosity": 0} | choice
        params["num_class"] = 2 * choice.get("objective", "").startswith("multi:")
        yield json.loads(xgboost.train(params, matrix, 1, [(matrix, "own")], verbose_eval=False).save_config())[
            "learner"
        ]


def settings_in(part):
    for name, value in part.items() if isinstance(part, dict) else enumerate(part):
        yield from settings_in(value) if isinstance(value, dict | list) else [name]


def test_objectives(xgboost):
    assert not unexplained(set(objectives_of(xgboost)) - OBJECTIVES.keys())


@pytest.mark.filterwarnings("ignore:.*WARNING")
def test_parameters(xgboost):
    names = {name for learner in configurations(xgboost) for name in settings_in(learner) if isinstance(name, str)}
    assert {"eta", "rate_drop", "huber_slope"} <= names
    assert not unexplained(names - {"name", *READERS, *ALIASES, *WITHOUT_EFFECT})
    assert not unexplained(xgboost.get_config().keys() - hornbeam.get_config().keys())


@pytest.mark.filterwarnings("ignore:.*WARNING")
def test_metrics(xgboost):
    defaults = {metric["name"].partition("@")[0] for each in configurations(xgboost) for metric in each["metrics"]}
    assert "rmse" in defaults
    assert not unexplained({*XGBOOST_METRICS, *defaults} - METRICS.keys())
