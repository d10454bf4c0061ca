import json
import re
from pathlib import Path

import numpy as np
import pytest

from hornbeam.learner.growth.settings import TreeSettings
from hornbeam.learner.metrics.registry import METRICS
from hornbeam.learner.objectives.registry import OBJECTIVES
from hornbeam.learner.params.parse import build_params, read_params
from hornbeam.learner.params.table import ALIASES, READERS, WITHOUT_EFFECT


def parse(params):
    return build_params(read_params(params))


def test_defaults():
    params = parse(None)
    assert (params.tree, params.objective.name) == (TreeSettings(), "reg:squarederror")
    assert [metric.name for metric in params.metrics] == ["rmse"]
    assert parse({"disable_default_eval_metric": 1}).metrics == ()
    assert parse({"num_class": 3}).objective.name == "multi:softmax"


def test_aliases_text_and_numpy_values_become_plain_values():
    given = {"eta": "0.5", "learning_rate": 0.5, "lambda": np.float32(2), "max_depth": 3.0, "random_state": np.int64(7)}
    values = read_params(given | {"gamma": None, "base_score": "[5E-1]", "silent": 1})
    assert json.loads(json.dumps(values)) == values
    assert build_params(values).tree == TreeSettings(learning_rate=0.5, reg_lambda=2, max_depth=3, seed=7)
    assert build_params(values).base_score == [0.5]


def test_in_a_list_metrics_add_up_and_other_entries_replace():
    params = parse([("eval_metric", "mae"), ("eta", 0.1), ("eval_metric", ("rmse", "mae")), ("eta", 0.2)])
    assert ([metric.name for metric in params.metrics], params.tree.learning_rate) == (["mae", "rmse"], 0.2)


@pytest.mark.parametrize(
    "params",
    [
        {"monotone_constraints": "(0,0)", "interaction_constraints": "[]"},
        {"monotone_constraints": {"x1": 0}, "interaction_constraints": ""},
        {"tree_method": "hist", "device": "cpu", "booster": "gbtree", "num_parallel_tree": 1, "rate_drop": 0},
        {"objective": "reg:linear", "tweedie_variance_power": 1.2, "verbosity": 0, "max_cached_hist_node": 9},
    ],
)
def test_what_changes_nothing_is_accepted(params):
    assert (parse(params).tree, parse(params).objective.name) == (TreeSettings(), "reg:squarederror")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_dept": 1}, "did you mean 'max_depth'"),
        ({"eta": 0.01, "learning_rate": 0.9}, "eta=0.01 and learning_rate=0.9"),
        ({"learning_rate": np.nan}, "learning_rate must be a finite number"),
        ({"n_estimators": -5}, "n_estimators must be a whole number"),
        ({"subsample": 0}, "subsample must be .* above 0"),
        ({"max_depth": 2.5}, "max_depth .* not 2.5"),
        ({"max_depth": [3, 4]}, "max_depth"),
        ({"max_bin": 1}, "max_bin"),
        ({"base_score": "high"}, "base_score"),
        ({"objective": "binary"}, "one of .*binary:logistic"),
        ({"objective": "multi:softprob"}, "needs num_class"),
        ({"objective": "binary:logistic", "num_class": 2}, "num_class=2 does not suit"),
        ({"eval_metric": "rmsee"}, "did you mean 'rmse'"),
        ({"eval_metric": "error@half"}, "needs a number"),
        ({"eval_metric": "auc@3"}, "takes no number"),
        ({"eval_metric": len}, "name"),
        ({"missing": -999}, "pass it to DMatrix"),
        (5, "dict or a list"),
    ],
)
def test_errors_name_the_cause(params, message):
    with pytest.raises(ValueError, match=message):
        parse(params)


@pytest.mark.parametrize(
    "pair",
    [
        ("device", "sycl"),
        ("booster", "gblinear"),
    ],
)
def test_a_missing_feature_is_refused_and_not_ignored(pair):
    with pytest.raises(ValueError, match="does not support"):
        parse([pair])


def test_the_manual_lists_every_name():
    manual = "".join(page.read_text() for page in (Path(__file__).parents[3] / "docs").glob("*.md"))
    assert {*READERS, *ALIASES, *WITHOUT_EFFECT, *OBJECTIVES, *METRICS} <= set(re.findall(r"`([\w:-]+)", manual))
