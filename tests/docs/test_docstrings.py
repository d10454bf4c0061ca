"""Every public call describes its arguments and its result, and has an example that runs."""

import inspect
import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest

import hornbeam
from hornbeam.api.docstrings import with_entries_of
from hornbeam.api.training.cross_validation import CrossValidation
from hornbeam.api.training.folds import Fold
from hornbeam.automl.new_rows import NewRowScores
from hornbeam.automl.predicting import WrittenPredictions
from hornbeam.automl.tuning.trials import Step, Trial
from hornbeam.automl.tuning.tune import Tuning
from hornbeam.automl.validation import Validation
from hornbeam.data.categories import FeatureCategories
from hornbeam.reporting.exploring import Exploration
from tests.docs.docstrings import failures_of_example, problems_of, public_objects, with_members

pytest.importorskip("distributed")
pytest.importorskip("pyspark")

# A module directly in the package is public if it lists its names.
_PARTS = [part.name for part in pkgutil.iter_modules(hornbeam.__path__, "hornbeam.") if "__" not in part.name]
MODULES = ["hornbeam", *(name for name in _PARTS if hasattr(import_module(name), "__all__"))]
# Public calls return these, although no public module has their names.
RESULTS = [
    CrossValidation,
    Exploration,
    FeatureCategories,
    Fold,
    NewRowScores,
    Step,
    Trial,
    Tuning,
    Validation,
    WrittenPredictions,
]


def all_public():
    """Each object once, under the first name that it is found by."""
    found = {f"{module}.{name}": thing for module in MODULES for name, thing in public_objects(module).items()}
    for result in RESULTS:
        found |= with_members(result)
    first_names = {}
    for name, thing in found.items():
        first_names.setdefault(thing, name)
    return {name: thing for thing, name in first_names.items()}


PUBLIC = all_public()
del PUBLIC["hornbeam.load_ipython_extension"]  # only IPython calls it
EXAMPLES = {name: thing.__doc__ for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")}
del EXAMPLES["hornbeam.patch_xgboost"]  # it changes its process for good


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_complete(name):
    is_member = name.rpartition(".")[0] not in ("", *MODULES)
    assert problems_of(PUBLIC[name], is_member) == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failures = failures_of_example(EXAMPLES[name], name)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    assert not failures, failures


def test_the_example_of_the_patch_runs_in_a_new_process(tmp_path):
    (tmp_path / "example.txt").write_text(inspect.getdoc(hornbeam.patch_xgboost))
    subprocess.run([sys.executable, "-m", "doctest", "example.txt"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "name",
    [
        "hornbeam.tune",
        "hornbeam.Booster.predict",
        "hornbeam.Booster.best_score",
        "hornbeam.objective.Objective.__call__",
        "hornbeam.config_context",
        "hornbeam.XGBClassifier.predict_proba",
        "hornbeam.AutoRegressor",
        "hornbeam.dask.train",
        "hornbeam.spark.SparkXGBRegressor",
        "CrossValidation.predictions",
        "Exploration.summary",
    ],
)
def test_every_kind_of_public_name_is_found(name):
    assert name in PUBLIC


def scaled(value, factor=2, limit=None) -> float:
    """Multiply a number.

    Parameters
    ----------
    value : float
        The number.
    factor : float, default=2
        What to multiply it by.
    limit : float, optional
        The greatest result.

    Returns
    -------
    float
        The product.

    Examples
    --------
    >>> 3 * 2
    6
    """


@pytest.mark.parametrize(
    ("right", "wrong", "problems"),
    [
        ("The number.", "Any number.", []),
        ("value : float", "values : float", ["value has no entry", "values is not an argument"]),
        ("value : float", "value", ["value lacks a type or a meaning"]),
        ("    The number.\n", "", ["value lacks a type or a meaning"]),
        ("value : float", "value : float, optional", ["value does not state the signature's default"]),
        ("default=2", "default=3", ["factor does not state the signature's default"]),
        (", default=2", "", ["factor does not state the signature's default"]),
        ("optional", "default=10", ["limit does not state the signature's default"]),
        ("Returns", "Notes", ["it has no section Returns"]),
        (">>> ", "", ["it has no example"]),
    ],
)
def test_a_gap_is_noticed(right, wrong, problems, monkeypatch):
    monkeypatch.setattr(scaled, "__doc__", inspect.getdoc(scaled).replace(right, wrong))
    assert problems_of(scaled) == problems


@pytest.mark.parametrize(("example", "cause"), [(">>> 3 * 2\n7", "Got:"), (">>> hornbeam.train", "NameError")])
def test_a_wrong_example_is_noticed(example, cause):
    assert cause in failures_of_example(example, "example")


def test_a_pointer_is_replaced_by_the_entries_that_it_names():
    @with_entries_of(scaled)
    def halved():
        """Halve a number.

        Parameters
        ----------
        limit, value
            As for ``scaled``.
        """

    assert halved.__doc__.endswith(
        "-\nlimit : float, optional\n    The greatest result.\nvalue : float\n    The number."
    )


def test_the_package_works_without_docstrings():
    subprocess.run([sys.executable, "-OO", "-c", "import hornbeam; hornbeam.tune, hornbeam.AutoClassifier"], check=True)
