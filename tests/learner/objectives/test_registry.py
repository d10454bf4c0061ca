"""An objective says what its task and link are, and no other code guesses them from its name."""

import ast
from pathlib import Path

import numpy as np
import pytest

import hornbeam
from hornbeam.automl.any_model import as_table_model, shap_scale
from hornbeam.learner.boosting.stored import objective_of
from hornbeam.learner.objectives.base import LearningTask, LinkFunction, ObjectiveSettings
from hornbeam.learner.objectives.registry import OBJECTIVES, task_of

PACKAGE = Path(hornbeam.__file__).parent
TEXT_TESTS = {"startswith", "endswith", "find", "split", "partition", "match", "search"}
TASKS = {
    "reg": LearningTask.REGRESSION,
    "count": LearningTask.REGRESSION,
    "binary": LearningTask.BINARY,
    "multi": LearningTask.MULTICLASS,
    "rank": LearningTask.RANKING,
    "survival": LearningTask.SURVIVAL,
}
INVERSE_LINKS = {
    LinkFunction.IDENTITY: lambda margins: margins,
    LinkFunction.LOG: np.exp,
    LinkFunction.LOG1P: np.expm1,
    LinkFunction.LOGIT: lambda margins: 1 / (1 + np.exp(-margins)),
    LinkFunction.MULTINOMIAL_LOGIT: lambda margins: np.exp(margins) / np.exp(margins).sum(axis=0),
}


def texts_in(*nodes):
    found = (part.value for node in nodes for part in ast.walk(node) if isinstance(part, ast.Constant))
    return [text for text in found if isinstance(text, str)]


def inspects_a_name(node):
    """Whether it compares with an objective's name or a part of one, or lists such names to compare with later."""
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        texts = texts_in(*(entry for entry in node.elts if isinstance(entry, ast.Constant)))
    elif isinstance(node, ast.MatchValue):
        texts = texts_in(node)
    elif isinstance(node, ast.Compare):
        texts = texts_in(*(side for side in (node.left, *node.comparators) if isinstance(side, ast.Constant)))
        if "objective" in ast.unparse(node) and any(text in name for text in texts if text for name in OBJECTIVES):
            return True
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in TEXT_TESTS:
        texts = texts_in(*node.args)
        if "objective" in ast.unparse(node.func):
            return True
    else:
        return False
    return any(text.partition(":")[:2] in [(family, ":") for family in TASKS] for text in texts)


def guesses_in(source):
    return [ast.unparse(node) for node in ast.walk(ast.parse(source)) if inspects_a_name(node)]


@pytest.mark.parametrize(
    "source",
    [
        'name.startswith("rank:")',
        'model.objective.split(":")',
        '"logi" in objective',
        'name == "multi:softmax"',
        'LOG_LINKS = ("count:poisson", "survival:")',
    ],
)
def test_the_search_finds_a_guess(source):
    assert guesses_in(source)


def test_no_other_module_inspects_the_name_of_an_objective():
    owners = (PACKAGE / "learner" / "objectives", PACKAGE / "learner" / "params")
    others = [path for path in PACKAGE.rglob("*.py") if path.parent not in owners]
    assert not [f"{path}: {guess}" for path in others for guess in guesses_in(path.read_bytes())]


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_task_and_the_link_describe_the_predictions(name):
    assert task_of(name) is TASKS[name.partition(":")[0]]
    objective = OBJECTIVES[name](ObjectiveSettings(num_class=3, quantile_alpha=[0.3], expectile_alpha=[0.3]))
    margins = np.random.default_rng(0).normal(size=(objective.n_outputs or 1, 20)).astype(np.float32)
    if objective.predicts_classes:
        expected = margins.argmax(axis=0)[None] if len(margins) > 1 else margins > 0
    else:
        expected = margins if objective.predicts_margins else INVERSE_LINKS[objective.link](margins)
    np.testing.assert_allclose(objective.predict(margins, 1), expected, rtol=1e-5)


def test_an_unknown_objective_has_no_task():
    assert task_of("rank:nothing") is None
    assert task_of(None) is None


@pytest.mark.parametrize(
    ("library", "params", "link", "scale"),
    [
        ("xgboost", {"objective": "reg:logistic"}, LinkFunction.LOGIT, "the log odds"),
        ("xgboost", {"objective": "binary:logistic"}, LinkFunction.LOGIT, "the log odds of the class 1"),
        ("xgboost", {"objective": "reg:tweedie"}, LinkFunction.LOG, "the logarithm of the prediction"),
        ("xgboost", {"objective": "reg:squaredlogerror"}, LinkFunction.IDENTITY, "the prediction"),
        (
            "hornbeam",
            {"target_transform": "log", "target_shift": 2},
            LinkFunction.LOG,
            "the logarithm of (the prediction + 2)",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Hornbeam reloads this model exactly")
def test_a_saved_model_keeps_its_link(library, params, link, scale):
    trainer = pytest.importorskip(library)
    X = np.random.default_rng(0).normal(size=(50, 2))
    saved = trainer.train(params, trainer.DMatrix(X, X[:, 0] > 0), 1).save_raw()
    booster = hornbeam.Booster(model_file=saved)
    assert objective_of(booster._model).link is link
    assert shap_scale(as_table_model(booster)) == scale
